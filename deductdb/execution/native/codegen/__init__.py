"""Writes each branch of a plan as one kernel: nested loops with no rows stored in between.

This is data-centric code generation. `branch` opens a loop or a test for each operator, with
`scans` and `expressions`; one of the `sinks` writes the innermost body; `compiler` compiles the
text.
"""
