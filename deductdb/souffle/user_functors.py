"""The code of the functors that a program declares: Python functions, or C in shared libraries."""

import ctypes
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from deductdb.errors import ProgramError, UsageError
from deductdb.souffle.functions import bytes_of, float_value, symbol_of, text_of, unsigned, wrapped
from deductdb.souffle.translation.schema import (
    FLOAT,
    NUMBER,
    SYMBOL,
    UNSIGNED,
    FunctorSignature,
    Schema,
)
from deductdb.values.kinds import Failure, Value
from deductdb.values.show import failure

Implementations = Mapping[str, Callable[..., object]]

_C_TYPES = {
    NUMBER: ctypes.c_int64,
    UNSIGNED: ctypes.c_uint64,
    FLOAT: ctypes.c_double,
    SYMBOL: ctypes.c_char_p,
}
_TO_PYTHON: Mapping[str, Callable[[Any], object]] = {
    NUMBER: int,
    UNSIGNED: unsigned,
    FLOAT: float,
    SYMBOL: text_of,
}
_SUFFIX = {"darwin": ".dylib", "win32": ".dll"}.get(sys.platform, ".so")


def adapter(
    signature: FunctorSignature, find: Callable[[], Implementations]
) -> Callable[..., Value]:
    """Converts arguments and checks results. As in Soufflé, code is looked for only on a call."""
    name = signature.declaration.name.text
    converters = [_TO_PYTHON.get(each.kind, lambda value: value) for each in signature.parameters]

    def call(*values: Value) -> Value:
        if not (function := find().get(name)):
            cause = "no library (-l) or Python function (--functors, db.function) defines it"
            raise Failure(f"the functor {name} is called, but {cause}")
        arguments = [convert(value) for convert, value in zip(converters, values, strict=True)]
        try:
            result = function(*arguments)
        except Exception as error:
            raise failure(f"{error!r} was raised", f"@{name}", *values) from error
        value = _from_python(result, signature.result.kind)
        if value is None:
            cause = f"the result {result!r:.60} is not of the type {signature.result.name}"
            raise failure(cause, f"@{name}", *values)
        return value

    return call


def _from_python(result: Any, kind: str) -> Value:
    """None if the result is not of this kind."""
    if kind in (NUMBER, UNSIGNED):
        return wrapped(int(result)) if hasattr(result, "__index__") else None
    if kind == FLOAT:
        return float_value(float(result)) if hasattr(result, "__float__") else None
    if kind == SYMBOL:
        return symbol_of(result) if isinstance(result, str | bytes) else None
    return tuple(result) if isinstance(result, tuple | list) else None


def load_implementations(
    schema: Schema, scripts: Sequence[Path], libraries: Sequence[str], folders: Sequence[Path]
) -> Implementations:
    """From the files of `--functors`, and then from the libraries of `-l` and `-L`."""
    found: dict[str, Callable[..., object]] = {}
    for script in scripts:
        found |= {n: f for n, f in _run(script).items() if n in schema.functors and callable(f)}
    missing = [name for name in schema.functors if name not in found]
    for library in _libraries(libraries, folders) if missing else ():
        for name in missing:
            if name not in found and hasattr(library, name):
                found[name] = _foreign(getattr(library, name), schema.functors[name])
    return found


def _run(script: Path) -> dict[str, Any]:
    try:
        return runpy.run_path(str(script))
    except Exception as error:
        raise UsageError(f"cannot load the functors of {script}: {error!r}") from error


def _libraries(names: Sequence[str], folders: Sequence[Path]) -> list[ctypes.CDLL]:
    """With no name given, Soufflé takes the library `functors`, if there is one."""
    loaded = []
    for name in filter(None, names or ["functors"]):
        file = f"lib{name}{_SUFFIX}"
        paths = [folder.absolute() / file for folder in folders or [Path()]]
        path = next(filter(Path.is_file, paths), None)
        try:
            loaded += [ctypes.CDLL(str(path or file))] if path or names else []
        except OSError as error:
            hint = "-L names the folder that holds it"
            raise UsageError(f"cannot load the library {name}: {error}", hint=hint) from None
    return loaded


def _foreign(function: Any, signature: FunctorSignature) -> Callable[..., object]:
    declaration = signature.declaration
    kinds = [each.kind for each in (*signature.parameters, signature.result)]
    if declaration.stateful or not _C_TYPES.keys() >= set(kinds):
        raise ProgramError(
            "stateful functors in shared libraries are not supported in Soufflé programs",
            declaration.name.position,
            "they need Soufflé's own tables; write this one in Python, and give it with --functors",
        )
    *function.argtypes, function.restype = [_C_TYPES[kind] for kind in kinds]
    return lambda *values: function(*(bytes_of(v) if isinstance(v, str) else v for v in values))
