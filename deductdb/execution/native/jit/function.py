"""Functions that are compiled instead of interpreted."""

import ctypes
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

SYMBOL_PREFIX = "deductdb_"


class Kernel(Generic[P, R]):
    """A function of the runtime. Calling it from Python runs its machine code without the GIL."""

    def __init__(self, function: Callable[P, R], inlined: bool) -> None:
        self.function = function
        self.name = function.__name__
        self.inlined = inlined
        self.parameters = dict(function.__annotations__)
        self.result = self.parameters.pop("return")

    @cached_property
    def address(self) -> int:
        from deductdb.execution.native.jit.library import runtime_library

        return runtime_library().code.address(self.name)

    @cached_property
    def _entry(self) -> Callable[..., int]:
        return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(self.parameters))(
            self.address
        )

    def __call__(self, *arguments: P.args, **_: P.kwargs) -> R:
        returned = self._entry(*arguments)
        result: Any = self.result and self.result(returned)
        return result  # type: ignore[no-any-return]


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    return Kernel(function, inlined=False)


def inlined(function: Callable[P, R]) -> Kernel[P, R]:
    """A kernel that is copied into its callers, and that Python cannot call."""
    return Kernel(function, inlined=True)
