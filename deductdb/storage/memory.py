"""Relations that live in this process: loaded files and registered objects."""

import math
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, partial
from itertools import count
from typing import Any, cast

from deductdb.analysis.catalog import Column, ColumnType, PendingWarning, Table
from deductdb.storage.coded import StreamedColumn, converted_column, dictionary_values
from deductdb.storage.reader import Batch
from deductdb.storage.spellings import standard
from deductdb.values.kinds import Row, Value
from deductdb.values.nested import NestedList, Record

_TYPE_OF_KINDS: dict[frozenset[type], ColumnType] = {
    frozenset({bool}): "boolean",
    frozenset({int}): "integer",
    frozenset({float}): "float",
    frozenset({int, float}): "number",
    frozenset({Decimal}): "decimal",
    frozenset({str}): "text",
    frozenset({bytes}): "bytes",
    frozenset({tuple}): "list",
    frozenset({NestedList}): "list",
    frozenset({tuple, NestedList}): "list",
    frozenset({Record}): "record",
}
_serials = count()


class MemoryTable:
    """Named columns of values, which must not change afterwards.

    `types` says what the values stand for, such as dates. By default it is inferred from them.
    """

    def __init__(
        self,
        names: Sequence[str],
        columns: Sequence[Sequence[Value]],
        types: Sequence[ColumnType] | None = None,
        column_warnings: Mapping[str, PendingWarning] | None = None,
        from_file: bool = False,
    ) -> None:
        self.from_file = from_file
        """Text that looks like dates or timestamps then stands for them."""
        self.names = tuple(names)
        self.columns = tuple(columns)
        self.size = len(columns[0]) if columns else 0
        self.serial = next(_serials)
        self._types = types
        self._column_warnings = column_warnings or {}
        self._respelled: dict[tuple[ColumnType, ...], MemoryTable] = {}

    @cached_property
    def kinds(self) -> tuple[frozenset[type], ...]:
        return tuple(map(kinds_in, self.columns))

    @cached_property
    def types(self) -> tuple[ColumnType, ...]:
        return tuple(self._types or map(type_of_kinds, self.kinds))

    def read_as(self, types: tuple[ColumnType, ...]) -> "MemoryTable":
        """The table with these column types, and its text in their standard spellings."""
        if types != self.types and types not in self._respelled:
            columns = [
                column if new == old else converted_column(column, partial(_standard, new))
                for column, old, new in zip(self.columns, self.types, types, strict=True)
            ]
            self._respelled[types] = MemoryTable(self.names, columns, types, None, self.from_file)
        return self._respelled.get(types, self)

    def describe(self, name: str) -> Table:
        columns = tuple(
            Column(column, kind, warning=self._column_warnings.get(column))
            for column, kind in zip(self.names, self.types, strict=True)
        )
        return Table(name, columns, size=self.size)

    def rows(self) -> Iterator[Row]:
        return zip(*self.columns, strict=True)

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        """One batch of all the rows, unless the columns are streamed."""
        chosen = [self.columns[index] for index in columns]
        if not self.columns or not isinstance(first := self.columns[0], StreamedColumn):
            return iter([Batch(self.size, chosen)])
        streams = (cast(StreamedColumn, column).pieces() for column in chosen)
        return (Batch(size, pieces) for size, *pieces in zip(first.sizes, *streams, strict=True))


@dataclass(frozen=True, slots=True)
class HeldTable(Table):
    """A table that brings its own rows, and so needs no name in the catalog."""

    rows: MemoryTable = field(kw_only=True)


class SuppliedTable(Table):
    """A table whose rows each snapshot is given under its name, in `Store.supplied`."""

    __slots__ = ()


def _standard(kind: ColumnType, values: Sequence[Value]) -> list[Value]:
    return [standard(value, kind) for value in values]


def kinds_in(column: Sequence[object]) -> frozenset[type]:
    """The Python types in a column, nulls aside."""
    if isinstance(column, StreamedColumn):
        return frozenset[type]().union(*map(kinds_in, column.pieces()))
    column = dictionary_values(column)
    values = column[:1] if isinstance(column, array) else column
    return frozenset(map(type, values)) - {type(None)}


def type_of_kinds(kinds: Iterable[type]) -> ColumnType:
    return _TYPE_OF_KINDS.get(frozenset(kinds), "any")


def are_values(objects: Sequence[Any], kinds: frozenset[type]) -> bool:
    """Whether a column needs no conversion, found without a Python call for each cell."""
    try:
        if kinds == {str}:
            "".join(filter(None, objects)).encode()
        elif kinds == {int}:
            array("q", filter(None, objects))
        else:
            return kinds <= {float} and not math.isnan(sum(filter(None, objects)))
    except (UnicodeEncodeError, OverflowError):
        return False
    return True
