"""Columns of Python objects, from formats that say which kind each value is."""

import json
from collections.abc import Sequence
from typing import Any

from deductdb.analysis.catalog import ColumnType
from deductdb.values.convert import to_value
from deductdb.values.kinds import MAX_INT, MIN_INT, Value

_TYPES: dict[frozenset[type], ColumnType] = {
    frozenset({bool}): "boolean",
    frozenset({int}): "integer",
    frozenset({float}): "float",
    frozenset({int, float}): "number",
    frozenset({str}): "text",
}


def column_values(objects: list[Any], kinds: set[type]) -> Sequence[Value]:
    """The values of some of a column's objects. Their kinds are added to `kinds`."""
    found = set(map(type, objects)) - {type(None)}
    if not _are_values(objects, found):
        objects = list(map(_simplified, objects))
        found = set(map(type, objects)) - {type(None)}
        objects = list(map(to_value, objects))
    kinds |= found
    return objects


def column_type(kinds: set[type]) -> ColumnType:
    return _TYPES.get(frozenset(kinds), "any")


def _are_values(objects: list[Any], kinds: set[type]) -> bool:
    filled = list(filter(None, objects))
    if kinds == {int}:
        return min(filled, default=0) >= MIN_INT and max(filled, default=0) <= MAX_INT
    if kinds == {float}:
        return (total := sum(filled)) == total
    return kinds <= {str} and all(map(str.isascii, filled))


def _simplified(obj: object) -> object:
    """NaN is a missing value. What no kind of value can hold is kept as text."""
    if isinstance(obj, list | dict):
        return json.dumps(obj, ensure_ascii=False, separators=(",", ":"), default=str)
    if isinstance(obj, int) and not MIN_INT <= obj <= MAX_INT:
        return str(obj)
    return obj if obj == obj else None
