"""The code of the functors that a program declares: Python functions, or C in shared libraries."""

import ctypes
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from deductdb.errors import ProgramError, UsageError
from deductdb.souffle.functions import bytes_of, float_value, symbol_of, text_of, unsigned, wrapped
from deductdb.souffle.translation.records import EMPTY_RECORD
from deductdb.souffle.translation.schema import (
    FLOAT,
    KINDS,
    NUMBER,
    SYMBOL,
    UNSIGNED,
    FunctorSignature,
    Schema,
)
from deductdb.values.evaluate import WithFastPath
from deductdb.values.kinds import Failure, Row, Value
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
    signature: FunctorSignature, schema: Schema, find: Callable[[], Implementations]
) -> WithFastPath:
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
        value = _from_python(result, signature.result.kind, schema)
        if value is None:
            cause = f"the result {result!r:.60} is not of the type {signature.result.name}"
            raise failure(cause, f"@{name}", *values)
        return value

    def fast_path() -> tuple[int, int] | None:
        function = find().get(name)
        return function.fast_path() if isinstance(function, WithFastPath) else None

    return WithFastPath(call, fast_path)


def _from_python(result: Any, kind: str, schema: Schema) -> Value:
    """None if the result is not of this kind. It has no recursion, since records nest deeply."""
    done: list[Value] = []
    # With no kind, an entry stands for a record: what goes before its fields, and their number.
    pending: list[tuple[Any, str | None]] = [(result, kind)]
    while pending:
        part, own = pending.pop()
        if own is None:
            label, size = part
            start = len(done) - size
            done[start:] = [(*label, *done[start:])]
        elif own in KINDS:
            if (value := _primitive(part, own)) is None:
                return None
            done.append(value)
        elif shape := _shape(part, own, schema):
            label, kinds = shape
            pending.append(((label, len(kinds)), None))
            pending += reversed(list(zip(part[len(label) :], kinds, strict=True)))
        else:
            return None
    return done[0]


def _shape(value: object, kind: str, schema: Schema) -> tuple[Row, list[str]] | None:
    """What stands before the fields of a record or a branch, and their kinds, if the value fits."""
    if not isinstance(value, tuple | list):
        return None
    label: Row
    if constructor := schema.records.get(kind):
        if not value:
            return (), []
        label = () if constructor.types else EMPTY_RECORD
    elif value and isinstance(value[0], str):
        constructor, label = schema.branches.get(value[0]), (str(value[0]),)
    if not constructor or constructor.kind != kind:
        return None
    kinds = [each.kind for each in constructor.types]
    return (label, kinds) if len(value) == len(label) + len(kinds) else None


def _primitive(result: Any, kind: str) -> Value:
    if kind in (NUMBER, UNSIGNED):
        return wrapped(int(result)) if hasattr(result, "__index__") else None
    if kind == FLOAT:
        # A NaN inside a record reaches the functor as text, and may come back so.
        is_float = hasattr(result, "__float__") or result in ("nan", "-nan")
        return float_value(float(result)) if is_float else None
    return symbol_of(result) if isinstance(result, str | bytes) else None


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
    if {NUMBER, UNSIGNED}.issuperset(kinds):
        return WithFastPath(function, partial(_direct_call, function))
    return lambda *values: function(*(bytes_of(v) if isinstance(v, str) else v for v in values))


def _direct_call(function: Any) -> tuple[int, int]:
    from deductdb.execution.native.runtime.values.foreign import call_foreign

    return call_foreign.address, ctypes.cast(function, ctypes.c_void_p).value or 0
