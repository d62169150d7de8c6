"""The table that every reader returns, and helpers to build its columns."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any

from deductdb.analysis.catalog import ColumnType, PendingWarning
from deductdb.errors import DataError
from deductdb.immutable import immutable
from deductdb.storage.memory import are_values, kinds_in
from deductdb.values.convert import to_value
from deductdb.values.kinds import MAX_INT, MIN_INT, Value

_STRING_OR_CONSTANT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|NaN|Infinity')
_JSON_SPELLINGS = {"NaN": "null", "Infinity": "1e999"}


@immutable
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


def overflow_warning(place: str, name: str) -> PendingWarning:
    """For a column of numbers in which integers that are too large have been kept as text."""
    return PendingWarning(
        f"{place}: column {name} holds integers beyond signed 64 bits, which are kept as text",
        "order its values by to_float, which rounds them, or by to_text",
    )


def column_values(objects: list[Any], kinds: set[type], place: str) -> Sequence[Value]:
    """The values of some of a column's objects. Their kinds are added to `kinds`."""
    if not are_values(objects, found := kinds_in(objects)):
        objects = list(map(_simplified, objects))
        found = kinds_in(objects)
        try:
            objects = list(map(to_value, objects))
        except DataError as error:
            raise DataError(f"{place}, {error.message}", hint=error.hint) from None
    kinds |= found
    return objects


def _simplified(obj: object) -> object:
    """NaN is a missing value. What no kind of value can hold is kept as text."""
    if isinstance(obj, list | dict):
        return _json_text(obj)
    if isinstance(obj, int) and not MIN_INT <= obj <= MAX_INT:
        return str(obj)
    return obj if obj == obj else None


def _json_text(obj: object) -> str:
    """Python writes NaN and Infinity, which are not JSON."""
    text = json.dumps(obj, ensure_ascii=False, separators=(",", ":"), default=str)
    if "NaN" in text or "Infinity" in text:
        return _STRING_OR_CONSTANT.sub(lambda match: _JSON_SPELLINGS.get(match[0], match[0]), text)
    return text
