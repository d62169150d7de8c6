"""Values as a column takes them. One that the database would turn into another is refused."""

import re
from array import array
from collections.abc import Callable, Sequence
from decimal import Decimal
from math import nan
from types import NoneType
from typing import Any

from deductdb.storage.connection import DialectName
from deductdb.storage.stored import StoredColumn
from deductdb.values.compare import as_decimal, canonical
from deductdb.values.kinds import Value

_Conversion = Callable[[Any], object]
"""Gives what to send to the database, or None for a value that does not fit."""

_NUMBER_TEXT = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)


class Misfit(Exception):
    """The value at `index` cannot be stored in its column."""

    def __init__(self, index: int) -> None:
        self.index = index


def _same(value: Value) -> Value:
    return value


def _refused(value: Value) -> None:
    return None


def _plain_number(number: Decimal) -> Value:
    plain = canonical(number)
    return None if isinstance(plain, Decimal) else plain


def _exact_float(number: int | Decimal) -> float | None:
    return float(number) if canonical(float(number)) == canonical(number) else None


def _whole(number: float | Decimal) -> int | None:
    plain = canonical(number)
    return plain if isinstance(plain, int) else None


def _truth(number: int | float | Decimal) -> bool | None:
    return bool(number) if number in (0, 1) else None


def _unlike_a_number(text: str) -> str | None:
    return None if _NUMBER_TEXT.fullmatch(text) else text


_SQLITE_NUMBERS: dict[type, _Conversion] = {int: _same, float: _same, Decimal: _plain_number}
_FLOATS: dict[type, _Conversion] = {int: _exact_float, float: _same, Decimal: _exact_float}
_TEXT: dict[type, _Conversion] = {str: _same}

_BY_AFFINITY: dict[str, dict[type, _Conversion]] = {
    "integer": _SQLITE_NUMBERS,
    "real": _FLOATS,
    "numeric": {**_SQLITE_NUMBERS, str: _unlike_a_number},
    "text": _TEXT,
    "blob": {**_SQLITE_NUMBERS, str: _same, bytes: _same},
}
_BY_POSTGRES_TYPE: dict[str, dict[type, _Conversion]] = {
    "integer": {int: _same, float: _whole, Decimal: _whole},
    "float": _FLOATS,
    "decimal": {int: _same, float: as_decimal, Decimal: _same},
    "boolean": dict.fromkeys((int, float, Decimal), _truth),
    "bytes": {bytes: _same},
}


def fitted(values: Sequence[Value], column: StoredColumn, dialect: DialectName) -> Sequence[object]:
    """Raises Misfit."""
    if dialect == "postgresql":
        conversions = _BY_POSTGRES_TYPE.get(column.type, _TEXT)
    else:
        conversions = _SQLITE_NUMBERS if column.type == "number" else _BY_AFFINITY[column.declared]
    kinds = set(map(type, values[:1] if isinstance(values, array) else values))
    if all(conversions.get(kind) is _same for kind in kinds - {NoneType}):
        if dialect == "sqlite" and NoneType in kinds:
            # SQLite stores NaN as null, and the driver binds it much faster than None.
            return [nan if value is None else value for value in values]
        return values
    converted = [conversions.get(type(value), _refused)(value) for value in values]
    for index, value in enumerate(converted):
        if value is None and values[index] is not None:
            raise Misfit(index)
    return converted
