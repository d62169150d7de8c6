"""The data structures and loops that the code of every rule shares, written as kernels.

Nothing here raises. A kernel that cannot go on records why in `RunState.stop` and leaves every
structure whole; all loops then end at their next `spend`.
"""
