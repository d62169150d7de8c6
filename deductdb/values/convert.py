"""Python objects to values, and back."""

import math
import operator
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from itertools import repeat
from numbers import Integral
from typing import Any
from uuid import UUID

from deductdb.errors import DataError
from deductdb.values.compare import as_decimal, canonical, sort_key
from deductdb.values.kinds import MAX_INT, MIN_INT, Row, Value
from deductdb.values.nested import NestedList, Record, list_of, record_of

_CONTAINERS = (list, tuple, Set, Mapping, range)


def to_value(obj: object) -> Value:
    """Booleans become 0 and 1, dates and times ISO text (in UTC if zoned), and UUIDs text.

    A list, a tuple or a set becomes a list, in order for a set, and a mapping a record.
    """
    if obj is None:
        return None
    if type(obj) is int:
        return _integer(obj)
    if isinstance(obj, str):
        return _text(obj)
    if isinstance(obj, float | Decimal):
        return _fractional(obj)
    if isinstance(obj, int | Integral) and not hasattr(obj, "dtype"):
        return _integer(operator.index(obj))
    if isinstance(obj, bytes | bytearray | memoryview):
        return bytes(obj)
    if isinstance(obj, datetime):
        return _timestamp(obj)
    if isinstance(obj, date | time):
        return obj.isoformat()
    if isinstance(obj, UUID):
        return str(obj)
    if isinstance(obj, Enum):
        return obj.name
    if isinstance(obj, _CONTAINERS):
        return _compound(obj)
    return _numpy_value(obj)


def _compound(outermost: Any) -> Value:
    done: dict[int, Value] = {}
    begun: set[int] = set()
    levels: list[tuple[object, Iterator[Any], list[Value]]] = [(None, iter([outermost]), [])]
    while True:
        container, members, values = levels[-1]
        for member in members:
            if isinstance(member, NestedList | Record):
                values.append(member)
            elif not isinstance(member, _CONTAINERS):
                values.append(canonical(to_value(member)))
            elif id(member) in done:
                values.append(done[id(member)])
            elif id(member) in begun:
                raise DataError(f"a {type(member).__name__} that holds itself is not a value")
            else:
                begun.add(id(member))
                inner = member.values() if isinstance(member, Mapping) else member
                levels.append((member, iter(inner), []))
                break
        else:
            levels.pop()
            if not levels:
                return values[0]
            done[id(container)] = _filled(container, values)
            levels[-1][2].append(done[id(container)])


def _filled(container: object, values: list[Value]) -> Value:
    if not isinstance(container, Mapping):
        return list_of(sorted(values, key=sort_key) if isinstance(container, Set) else values)
    for key in container:
        if not isinstance(key, str):
            raise DataError(f"the fields of a record are named by text, not by {reprlib.repr(key)}")
    return record_of(dict(zip(map(_text, container), values, strict=True)))


def _text(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise DataError(f"the text {reprlib.repr(text)} is not valid Unicode") from None
    return str.__str__(text)


def _integer(number: int) -> int:
    if not MIN_INT <= number <= MAX_INT:
        raise DataError(f"the integer {Decimal(number):.25g} does not fit 64 bits")
    return int(number)


def _fractional(number: float | Decimal) -> float | Decimal:
    if isinstance(number, Decimal) and number.is_finite():
        return number
    if number.is_nan() if isinstance(number, Decimal) else math.isnan(number):
        raise DataError("NaN is not a value", hint="give None for a missing value")
    return float(number)


def _timestamp(moment: datetime) -> str | None:
    if moment != moment:  # pandas' NaT
        return None
    return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat(" ")


def _numpy_value(obj: Any) -> Value:
    kind = getattr(getattr(obj, "dtype", None), "kind", None)
    if kind and obj.shape:
        return _compound(list(obj))
    if kind not in ("b", "i", "u", "f", "M"):
        raise DataError(
            f"{reprlib.repr(obj)}, of type {type(obj).__name__}, is not a value",
            hint="give None, a number, text, bytes, a date, a time, a UUID, a list or a dict",
        )
    if kind == "M" and not obj.dtype.name.endswith("[D]"):
        exact, obj = obj, obj.astype("datetime64[us]")
        if obj < exact:  # A datetime has no nanoseconds.
            return str(exact.astype("datetime64[ns]")).replace("T", " ")
    return to_value(float(obj) if kind == "f" else obj.item())


_FROM_TEXT: Mapping[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "timestamptz": datetime.fromisoformat,
    "uuid": UUID,
}

CONVERTED_TYPES = frozenset({"boolean", "decimal", *_FROM_TEXT})
"""The column types for which `from_value` may give something other than the value itself."""


def from_rows(rows: Sequence[Row], types: Sequence[str]) -> Sequence[tuple[Any, ...]]:
    """Rows of Python objects, for rows of values with these column types."""
    if not rows or CONVERTED_TYPES.isdisjoint(types):
        return rows
    columns = (
        map(from_value, column, repeat(kind)) if kind in CONVERTED_TYPES else column
        for column, kind in zip(zip(*rows, strict=True), types, strict=True)
    )
    return list(zip(*columns, strict=True))


def from_value(value: Value, column_type: str) -> object:
    """The Python object for a value of such a column. One that does not fit is left as it is."""
    if isinstance(value, str) and column_type in _FROM_TEXT:
        try:
            return _FROM_TEXT[column_type](value)
        except ValueError:
            return value
    if column_type == "boolean" and value in (0, 1):
        return bool(value)
    if column_type == "decimal" and isinstance(value, int | float):
        return as_decimal(value)
    return value
