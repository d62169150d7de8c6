"""What a SQLite database says of its tables."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from deductdb.analysis.catalog import ColumnType
from deductdb.storage.connection import Connection, TableName
from deductdb.storage.stored import (
    COUNTED_ROWS,
    SUSPECT_MARK,
    SUSPECT_WARNING,
    UNKNOWN_SIZE,
    StoredColumn,
    StoredTable,
    from_clause,
    quote,
)

_AFFINITY_WORDS = (
    ("integer", ("int",)),
    ("text", ("char", "clob", "text")),
    ("blob", ("blob",)),
    ("real", ("real", "floa", "doub")),
)
_TYPE_OF_AFFINITY: dict[str, ColumnType] = {"integer": "integer", "text": "text", "real": "float"}
_MEANT: dict[str, ColumnType] = {"date": "date", "char(32)": "uuid"}
_BUILT_IN_COLLATIONS = ("BINARY", "NOCASE", "RTRIM")
_EXACT_READING = "+{} COLLATE BINARY"
_HIDDEN = 1
_SMALLEST_ROW_BYTES = 10


@contextmanager
def text_as(kind: Callable[[bytes], object], connection: Connection) -> Iterator[None]:
    factory, connection.driver.text_factory = connection.driver.text_factory, kind
    try:
        yield
    finally:
        connection.driver.text_factory = factory


def fingerprint(connection: Connection, schemas: list[str]) -> Hashable:
    """A hash of the definitions, as stored in the database's encoding."""
    statement = "SELECT CAST(group_concat(sql, ';') AS BLOB) FROM {}.sqlite_master"
    return hash(tuple((name, *connection.rows(statement.format(quote(name)))) for name in schemas))


def schema_of(connection: Connection, table: StoredTable, schemas: list[str]) -> str:
    """The schema in which SQLite finds the table."""
    return table.schema or _definition(connection, table.name, schemas)[0]


def table_names(connection: Connection, schemas: list[str]) -> dict[str, TableName]:
    names: dict[str, TableName] = {}
    for schema in schemas:
        for (name,) in connection.rows(
            f"SELECT name FROM {quote(schema)}.sqlite_master"
            " WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_'"
        ):
            names.setdefault(name, (None, name))
            if schema not in ("main", "temp"):
                names[f"{schema}.{name}"] = (schema, name)
    return names


def describe(connection: Connection, name: TableName, schemas: list[str]) -> StoredTable:
    qualifier, table = name
    schema, page, definition = _definition(connection, table, [qualifier] if qualifier else schemas)
    described = [
        row for row in _pragma(connection, schema, "table_xinfo", table) if row[-1] != _HIDDEN
    ]
    if not page:
        view = StoredTable(table, (), qualifier)
        return _computed(connection, view, [row[1:3] for row in described])
    indexes = _pragma(connection, schema, "index_list", table)
    collations = _index_collations(connection, schema, indexes)
    keys = [column for _, column, _, _, _, key, _ in described if key]
    if len(keys) == 1 and not any(origin == "pk" for _, _, _, origin, _ in indexes):
        collations[keys[0]] = "BINARY"
    collated = "collate" in definition.lower()
    columns = tuple(
        _column(column, declared, collations.get(column), collated)
        for _, column, declared, *_ in described
    )
    # Of tables, only those WITHOUT ROWID are also indexes.
    rowid = None if _pragma(connection, schema, "index_info", table) else _rowid_name(columns)
    size = _size(connection, from_clause(StoredTable(table, (), schema)), schema, rowid)
    return StoredTable(table, columns, qualifier, size, rowid=rowid)


def describe_query(connection: Connection, name: str, query: str) -> StoredTable:
    described = connection.execute(f"SELECT * FROM ({query}) LIMIT 0").description
    declared = [(column[0], "") for column in described]
    return _computed(connection, StoredTable(name, (), query=query), declared)


def _computed(
    connection: Connection, view: StoredTable, declared: Sequence[tuple[str, ...]]
) -> StoredTable:
    """A view, a virtual table or a query. SQLite's plans hint at its size and its indexes."""
    select = f"SELECT 1 FROM {from_clause(view)} AS t"
    size = max(_sizes_read_by(connection, select), default=UNKNOWN_SIZE)

    def is_indexed(name: str) -> bool:
        steps = connection.rows(f"EXPLAIN QUERY PLAN {select} WHERE t.{quote(name)} = ?", [None])
        return not any("SCAN" in step or "AUTOMATIC" in step for *_, step in steps)

    columns = tuple(
        StoredColumn(name, indexed=is_indexed(name), reading=_EXACT_READING, meant=_meant(kind))
        for name, kind in declared
    )
    return replace(view, columns=columns, size=size, is_view=True)


def _sizes_read_by(connection: Connection, select: str) -> Iterator[int]:
    schemas = {number: name for number, name, _ in connection.rows("PRAGMA database_list")}
    # The listing shows blobs as text that need not be UTF-8.
    with text_as(bytes, connection):
        program = connection.rows(f"EXPLAIN {select}")
    for page, number in {row[3:5] for row in program if row[1] == b"OpenRead"}:
        schema = schemas[number]
        owner = f"SELECT tbl_name FROM {quote(schema)}.sqlite_master WHERE rootpage = ?"
        for (table,) in connection.rows(owner, [page]):
            yield describe(connection, (schema, table), []).size


def _definition(connection: Connection, table: str, schemas: list[str]) -> tuple[str, int, str]:
    """The table's schema, its root page (none if it is a view or virtual) and its SQL."""
    statement = (
        "SELECT rootpage, sql FROM {}.sqlite_master"
        " WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE"
    )
    return next(
        (schema, page, sql)
        for schema in schemas
        for page, sql in connection.rows(statement.format(quote(schema)), [table])
    )


def _pragma(
    connection: Connection, schema: str, pragma: str, subject: str
) -> list[tuple[Any, ...]]:
    return connection.rows(f"PRAGMA {quote(schema)}.{pragma}({quote(subject)})")


def _index_collations(
    connection: Connection, schema: str, indexes: list[tuple[Any, ...]]
) -> dict[str, str]:
    """For each column that leads an index of all rows, the collation of that index."""
    collations: dict[str, str] = {}
    for _, index, _, _, partial in indexes:
        _, _, column, _, collation, _ = _pragma(connection, schema, "index_xinfo", index)[0]
        usable = not partial and collation.upper() in _BUILT_IN_COLLATIONS
        if usable and collations.get(column) != "BINARY":
            collations[column] = collation.upper()
    return collations


def _column(name: str, declared: str, index: str | None, collated: bool) -> StoredColumn:
    declared = declared.lower()
    # An index may have a collation that its table does not mention.
    collated |= index not in (None, "BINARY")
    affinity = next(
        (kind for kind, words in _AFFINITY_WORDS if any(word in declared for word in words)),
        "numeric" if declared not in ("", "any") else "blob",
    )
    # Dates and UUIDs have numeric affinity too, and are text.
    numeric = declared.startswith(("numeric", "number", "decimal", "bool"))
    return StoredColumn(
        name,
        _TYPE_OF_AFFINITY.get(affinity, "number" if numeric else "any"),
        indexed=index is not None,
        warning=SUSPECT_WARNING if declared == SUSPECT_MARK else None,
        declared=affinity,
        reading=_EXACT_READING if collated else "+{}",
        collation=(index or "BINARY") if collated else None,
        meant=_meant(declared),
    )


def _meant(declared: str) -> ColumnType:
    """A timestamp may be declared with more, as in `TIMESTAMP(6) WITH TIME ZONE`."""
    declared = declared.lower()
    is_timestamp = declared.startswith(("datetime", "timestamp"))
    return "timestamp" if is_timestamp else _MEANT.get(declared, "any")


def _rowid_name(columns: tuple[StoredColumn, ...]) -> str | None:
    taken = {column.name.lower() for column in columns}
    return next((name for name in ("rowid", "_rowid_", "oid") if name not in taken), None)


def _size(connection: Connection, table: str, schema: str, rowid: str | None) -> int:
    [(counted,)] = connection.rows(
        f"SELECT count(*) FROM (SELECT 1 FROM {table} LIMIT {COUNTED_ROWS})"
    )
    if counted < COUNTED_ROWS:
        return int(counted)
    [(pages,)] = connection.rows(f"PRAGMA {quote(schema)}.page_count")
    [(page_size,)] = connection.rows(f"PRAGMA {quote(schema)}.page_size")
    size = pages * page_size // _SMALLEST_ROW_BYTES
    if rowid:
        ends = (f"(SELECT {end}({rowid}) FROM {table})" for end in ("min", "max"))
        [(first, last)] = connection.rows(f"SELECT {', '.join(ends)}")
        size = min(size, last - first + 1)
    return max(int(size), COUNTED_ROWS)
