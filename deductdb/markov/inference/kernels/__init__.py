"""The inner loops, which numba compiles to machine code and keeps between processes.

numba notices a change only in a kernel's own file. After editing a part that another file's kernel
calls, delete the `.nbi` files in `__pycache__`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])
_compiled: Any = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)

wide = cast(Callable[[int], int], np.int64)
"""Keeps a function from being compiled again for each literal or narrower integer."""


def kernel(function: _Function) -> _Function:
    """Compiles a function on its first call. It runs without the interpreter's lock."""
    try:
        return cast(_Function, _compiled(function, nogil=True, cache=True))
    except RuntimeError:  # No folder can be written.
        return cast(_Function, _compiled(function, nogil=True))


def inner(function: _Function) -> _Function:
    """Compiles a helper of a kernel that neither allocates nor returns an array.

    Reference counting is off, as it would cost more than the work.
    """
    return cast(_Function, _compiled(function, _nrt=False, no_cpython_wrapper=True))


def inlined(function: _Function) -> _Function:
    """A part of a kernel that returns arrays."""
    return cast(_Function, _compiled(function, inline="always"))
