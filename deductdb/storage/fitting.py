"""Converts values for the column that is to store them, and refuses those it would change."""

import re
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial
from math import nan
from types import NoneType
from typing import Any

from deductdb.analysis.catalog import ColumnType
from deductdb.storage.coded import CodedColumn, built, converted_column
from deductdb.storage.connection import Connection
from deductdb.storage.spellings import BEYOND_PYTHON, parsed, standard
from deductdb.storage.stored import StoredColumn, StoredTable, from_clause
from deductdb.values.compare import as_decimal, canonical
from deductdb.values.kinds import Value

_Conversion = Callable[[Any], object]
"""Gives what to send to the database, or None for a value that does not fit."""

NUMBER_TEXT = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
"""The text that a SQLite column of numeric affinity turns into a number."""

_NANOSECONDS = re.compile(r"\.\d{6}0*[1-9]")
_HINTS: dict[ColumnType, str] = {
    "date": "give a date with no time of day, or text such as 2024-02-29",
    "time": "give a time with no zone, to the microsecond at most",
    "timestamp": "give a datetime or ISO text with no zone, to the microsecond at most",
    "timestamptz": "give a datetime or ISO text, to the microsecond at most",
}
_MAY_ROUND = {"float4", "numeric", "money", "time", "timestamp", "timestamptz", "varchar", "bpchar"}
_LIMITED_TYPE = """
    SELECT format_type(atttypid, atttypmod) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = %s::text::regclass AND attname = %s
      AND (atttypmod != -1 OR typtype = 'd' OR typname IN ('float4', 'money'))
"""


class Misfit(Exception):
    """The value at `index` cannot be stored in its column."""

    def __init__(self, index: int, hint: str | None = None) -> None:
        self.index = index
        self.hint = hint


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
    return None if NUMBER_TEXT.fullmatch(text) else text


def _temporal(kind: ColumnType, text: str) -> Value:
    """PostgreSQL would cut off a time of day, an offset or nanoseconds, and interpret "today".

    It would also put a time with no zone in the session's zone, where queries take it as UTC.
    """
    if BEYOND_PYTHON.fullmatch(text) and kind != "time":
        return text
    moment = parsed(text, kind)
    if moment is None or _NANOSECONDS.search(text):
        return None
    if kind != "timestamptz" and getattr(moment, "tzinfo", None):
        return None
    if kind == "date" and isinstance(moment, datetime) and moment.time() != datetime.min.time():
        return None
    return standard(text, kind)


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
    **{kind: {str: partial(_temporal, kind)} for kind in _HINTS},
}


def fitted(
    connection: Connection, table: StoredTable, column: StoredColumn, values: Sequence[Value]
) -> Sequence[object]:
    """The values to send to the database. Raises Misfit."""
    if isinstance(values := built(values), CodedColumn):
        with suppress(Misfit):  # The rows themselves then tell which is the first not to fit.
            return converted_column(values, partial(fitted, connection, table, column))
        values = list(values)
    sent = converted(values, column, connection.dialect)
    if connection.dialect == "postgresql" and column.declared in _MAY_ROUND:
        for (limited,) in connection.rows(_LIMITED_TYPE, [from_clause(table), column.name]):
            _refuse_rounding(connection, column, limited, sent)
    return sent


def _refuse_rounding(
    connection: Connection, column: StoredColumn, limited: str, values: Sequence[Any]
) -> None:
    """Has PostgreSQL cast the values to a type of limited precision, and compares the results."""
    distinct = [value for value in dict.fromkeys(values) if value is not None]
    source = "CAST(v AS numeric)" if column.declared == "money" else "v"
    stored = column.reading.replace("{}", f"CAST({source} AS {limited})").replace("%", "%%")
    statement = f"SELECT {stored} FROM unnest(%s::text[]) WITH ORDINALITY AS t(v, n) ORDER BY n"
    results = connection.rows(statement, [list(map(str, distinct))])
    for value, (result,) in zip(distinct, results, strict=True):
        if canonical(result) != canonical(value):
            hint = f"as {limited} it would become {result!s:.80}; give that, or widen the column"
            raise Misfit(values.index(value), hint)


def converted(values: Sequence[Value], column: StoredColumn, dialect: str) -> Sequence[object]:
    """The values in the kinds that the column's type takes. Raises Misfit."""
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
    results = [conversions.get(type(value), _refused)(value) for value in values]
    for index, result in enumerate(results):
        if result is None and values[index] is not None:
            raise Misfit(index, _HINTS.get(column.type))
    return results
