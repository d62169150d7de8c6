"""The inner loops, which numba compiles to machine code and keeps between processes.

numba notices a change only in a kernel's own file. After editing a part that another file's kernel
calls, delete the `.nbi` files in `__pycache__`.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

from deductdb.cache import is_private
from deductdb.forking import hold_during_fork

_Function = TypeVar("_Function", bound=Callable[..., Any])
_compiled: Any = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)

wide = cast(Callable[[int], int], np.int64)
"""Keeps a function from being compiled again for each literal or narrower integer."""

hold_during_fork(global_compiler_lock._lock)
hold_during_fork(ffi.lib._lock._lock)


def kernel(function: _Function) -> _Function:
    """Compiles a function on its first call. It runs without the interpreter's lock."""
    with suppress(RuntimeError):  # No folder can be written.
        cached = _compiled(function, nogil=True, cache=True)
        folder = Path(cached.stats.cache_path)
        # numba's cache holds pickles. Beside the source, it is as trusted as that is.
        if folder.is_relative_to(Path(__file__).parent) or is_private(folder):
            return cast(_Function, cached)
    return cast(_Function, _compiled(function, nogil=True))


def inner(function: _Function) -> _Function:
    """Compiles a helper of a kernel that neither allocates nor returns an array.

    Reference counting is off, as it would cost more than the work.
    """
    return cast(_Function, _compiled(function, _nrt=False, no_cpython_wrapper=True))


def inlined(function: _Function) -> _Function:
    """A part of a kernel that returns arrays."""
    return cast(_Function, _compiled(function, inline="always"))
