"""What a column holds where its type does not say: dates, timestamps, numbers or numerals.

SQLite declares no type for the columns that `insert` makes, and a file's dates are text. The first
rows tell which of these a column holds.
"""

import re
from collections.abc import Sequence

from deductdb.analysis.catalog import Column, ColumnType, Table
from deductdb.analysis.mismatches import DATES, Kind
from deductdb.storage import tables
from deductdb.storage.coded import picked
from deductdb.storage.connection import Connection
from deductdb.storage.fitting import NUMBER_TEXT
from deductdb.storage.store import Store
from deductdb.storage.stored import StoredColumn, StoredTable
from deductdb.values.kinds import Value

Columns = Sequence[tuple[Table, Column]]

_STORAGE_CLASSES = {"numbers": ("integer", "real"), "text": ("text",), "bytes": ("blob",)}
_DATED = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d|$)")
_FIRST_ROWS = 50


def meant(column: Column) -> ColumnType:
    return column.meant if isinstance(column, StoredColumn) else "any"


def is_untyped(column: Column) -> bool:
    return isinstance(column, StoredColumn) and column.type == "any"


def is_dated(column: Column) -> bool:
    """Whether it is declared to hold dates or timestamps."""
    return column.type in DATES or meant(column) in DATES


def first_values(store: Store, table: Table, column: Column) -> list[Value]:
    """Those of the first rows, other than null."""
    if rows := store.in_memory(table):
        values = picked(rows.columns[table.columns.index(column)], range(_FIRST_ROWS))
        return [value for value in values if value is not None]
    with store.reading() as connection:
        return _first_stored(connection, table, column)


def _first_stored(connection: Connection, table: Table, column: Column) -> list[Value]:
    """A view gives none, since even its first row may be costly."""
    if not isinstance(table, StoredTable) or table.is_view or connection.dialect == "generic":
        return []
    return tables.first_values(connection, table, column, _FIRST_ROWS)


def date_type(column: Column, values: Sequence[Value]) -> ColumnType:
    """`date` or `timestamp` if the column holds such text, and otherwise its own type."""
    found = [_DATED.match(value) if isinstance(value, str) else None for value in values]
    has_time = {bool(each[1]) for each in found if each}
    if has_time and (is_dated(column) or (all(found) and len(has_time) == 1)):
        return "timestamp" if True in has_time else "date"
    return meant(column) if meant(column) in DATES else column.type


def is_numeral(value: Value) -> bool:
    return isinstance(value, str) and NUMBER_TEXT.fullmatch(value) is not None


def holds_kind(connection: Connection, columns: Columns, kind: Kind) -> bool:
    """Whether any of these columns of SQLite has a value of this kind now."""
    return connection.dialect == "sqlite" and any(
        tables.holds_kind(connection, table, column, storage_class)
        for table, column in columns
        if isinstance(table, StoredTable) and isinstance(column, StoredColumn)
        if (column.declared, kind) != ("text", "numbers")
        for storage_class in _STORAGE_CLASSES[kind]
    )


def holds_other_kind(connection: Connection, columns: Columns, kind: Kind) -> bool | None:
    """Whether SQLite's columns hold only numbers where text is sought, or numerals for a number.

    It is None while they may yet come to, because they hold neither.
    """
    other: Kind = "text" if kind == "numbers" else "numbers"
    types = ("any", "text") if other == "text" else ("any", "integer", "float", "number")
    if not all(isinstance(each, StoredColumn) and each.type in types for _, each in columns):
        return False
    if other == "text":
        # Most such columns hold numbers or names, which shows without reading all their rows.
        values = [value for pair in columns for value in _first_stored(connection, *pair)]
        if not any(map(is_numeral, values)):
            is_view = any(isinstance(each, StoredTable) and each.is_view for each, _ in columns)
            return False if values or is_view else None
    if holds_kind(connection, columns, kind):
        return False
    return holds_kind(connection, columns, other) or None
