"""Writes each branch of a plan as one kernel: nested loops with no rows stored in between."""
