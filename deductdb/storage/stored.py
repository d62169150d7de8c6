"""Tables of a database, with what it takes to read their values exactly."""

from dataclasses import dataclass

from deductdb.analysis.catalog import Column, ColumnType, PendingWarning, Table

UNKNOWN_SIZE = 1000
COUNTED_ROWS = 2000
"""A table up to this size is counted. The size of a larger one is estimated."""

SUSPECT_MARK = "deductdb_suspect_text"
"""Marks an imported column that was read as text, but seemed to hold numbers or dates.

It is the column's declared type in SQLite, where it has text affinity, and its comment in
PostgreSQL.
"""
SUSPECT_WARNING = PendingWarning(
    "it was imported as text, but seemed to hold numbers, dates or truth values",
    "import the file into a new table with --null (null=) for its missing values, "
    "or with --text (text=) if text is right",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredColumn(Column):
    declared: str = ""
    """The SQLite affinity, or the name of the PostgreSQL type."""
    reading: str = "{}"
    """SQL for the value of the column `{}`, free of its affinity, collation or special type."""
    collation: str | None = None
    """The collation under which to search the column, if it has to be named."""
    meant: ColumnType = "any"
    """The type that its SQLite declaration suggests, such as `date` for DATE."""
    respelled: bool = False
    """Whether `reading` normalises the text, so that it may differ from what is stored."""


@dataclass(frozen=True, slots=True)
class StoredTable(Table):
    is_view: bool = False
    """It is a view, a foreign table or a query, and cannot be written."""
    has_policies: bool = False
    """Row-level security decides which of its rows are seen."""
    rowid: str | None = None
    """A name for SQLite's row id, if there is one."""
    query: str | None = None
    """The SELECT that stands for it, if it is one that the user registered."""

    @property
    def is_computed(self) -> bool:
        """Whether its rows may change without a write."""
        return self.is_view or self.has_policies


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def from_clause(table: Table) -> str:
    if isinstance(table, StoredTable) and table.query:
        return f"({table.query})"
    return ".".join(quote(part) for part in (table.schema, table.name) if part is not None)


def value_sql(column: Column, alias: str = "t") -> str:
    assert isinstance(column, StoredColumn)
    return column.reading.replace("{}", f"{alias}.{quote(column.name)}")


def select_values(table: Table, columns: list[Column]) -> str:
    values = ", ".join(f"{value_sql(column)} AS c" for column in columns)
    return f"SELECT {values or 1} FROM {from_clause(table)} AS t"
