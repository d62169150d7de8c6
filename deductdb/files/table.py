"""The table that every reader returns, and helpers to build its columns."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from deductdb.analysis.catalog import ColumnType, PendingWarning
from deductdb.errors import DataError
from deductdb.values.convert import to_value
from deductdb.values.kinds import MAX_INT, MIN_INT, Value

_TYPES: dict[frozenset[type], ColumnType] = {
    frozenset({bool}): "boolean",
    frozenset({int}): "integer",
    frozenset({float}): "float",
    frozenset({int, float}): "number",
    frozenset({str}): "text",
}


@dataclass(frozen=True, slots=True)
class FileTable:
    names: tuple[str, ...]
    types: tuple[ColumnType, ...]
    size: int
    batches: Callable[[], Iterator[list[Sequence[Value]]]]
    """The rows, some thousands at a time, as one sequence for each column."""
    named: bool = True
    """False where the file has no header, and the names are made up."""
    column_warnings: Mapping[str, PendingWarning] = field(default_factory=dict)


def named_columns(
    place: str, names: Collection[str], wanted: Collection[str], optional: Collection[str] = ()
) -> set[str]:
    """The names that an option lists, in any letter case. The `optional` ones may be absent."""
    known = {name.casefold() for name in names}
    for name in wanted:
        if name.casefold() not in known:
            hint = f"the columns are {', '.join(names)}"
            raise DataError(f"{place}: there is no column {name!r}", hint=hint)
    folded = {name.casefold() for name in (*wanted, *optional)}
    return {name for name in names if name.casefold() in folded}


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
