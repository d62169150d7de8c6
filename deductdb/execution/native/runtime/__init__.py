"""The data structures and loops that the code of every rule shares, written as kernels.

From the bottom up: `worker` and `buffers`; `values`; `bitmaps` and `rows`; `evaluation`.

Nothing here raises. A kernel that cannot go on records why in `RunState.stop` and leaves every
structure consistent; all loops then end at their next `spend`.
"""
