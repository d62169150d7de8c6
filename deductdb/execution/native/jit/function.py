"""Functions that are compiled instead of interpreted."""

import ctypes
from collections.abc import Callable
from inspect import CO_COROUTINE, CO_VARARGS, CO_VARKEYWORDS
from typing import Any, Generic, ParamSpec, TypeVar

from deductdb.execution.native.jit.memory import Pointer

P = ParamSpec("P")
R = TypeVar("R")

SYMBOL_PREFIX = "deductdb_"
_UNSUPPORTED_FLAGS = CO_COROUTINE | CO_VARARGS | CO_VARKEYWORDS


class Kernel(Generic[P, R]):
    """A compiled function. Once its library is loaded, Python can call it, without the GIL."""

    address: int
    _entry: Callable[..., Any]

    def __init__(self, function: Callable[P, R], inlined: bool) -> None:
        self.name = function.__name__
        self.inlined = inlined
        self.parameters = dict(function.__annotations__)
        code = function.__code__
        annotated = list(self.parameters) == [*code.co_varnames[: code.co_argcount], "return"]
        if (
            not annotated
            or function.__defaults__
            or code.co_kwonlyargcount
            or code.co_flags & _UNSUPPORTED_FLAGS
        ):
            raise SyntaxError(f"the kernel {self.name} needs plain parameters, all types annotated")
        self.result = self.parameters.pop("return")
        for kind in (*self.parameters.values(), self.result or int):
            if not (
                kind in (int, bool, float) or isinstance(kind, type) and issubclass(kind, Pointer)
            ):
                raise SyntaxError(f"the kernel {self.name} cannot take or give {kind}")

    def bind(self, address: int) -> None:
        kinds = (self.result, *self.parameters.values())
        types = (ctypes.c_double if kind is float else ctypes.c_int64 for kind in kinds)
        self.address, self._entry = address, ctypes.CFUNCTYPE(*types)(address)

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        if keywords or len(arguments) != len(self.parameters):
            raise TypeError(f"{self.name} takes {len(self.parameters)} arguments, by position")
        returned = self._entry(*arguments)
        result: Any = self.result and self.result(returned)
        return result  # type: ignore[no-any-return]


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    return Kernel(function, inlined=False)


def inlined(function: Callable[P, R]) -> Kernel[P, R]:
    """A kernel that is copied into its callers, and that Python cannot call."""
    return Kernel(function, inlined=True)
