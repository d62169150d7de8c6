"""A small subset of Python that compiles to machine code.

The runtime and the code of each rule are both written in it. Its values are wrapping 64-bit
integers, doubles and typed pointers; `//` and `%` truncate, as in C. It has assignments, `if`,
`while`, `for` over `range`, and calls to other kernels and to intrinsics.
"""
