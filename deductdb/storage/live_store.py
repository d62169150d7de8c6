"""The table that lists a database's live tables. docs/storage.md describes it."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from deductdb.storage import rule_store, tables
from deductdb.storage.connection import Connection
from deductdb.storage.stored import StoredColumn, StoredTable, from_clause, quote

LIVE = "deductdb_live"
INDEX_PREFIX = f"{LIVE}_"

_DEFINITION = (
    f"CREATE TABLE IF NOT EXISTS {LIVE} (name TEXT PRIMARY KEY, query TEXT NOT NULL,"
    " parameters TEXT NOT NULL, stamp TEXT NOT NULL, index_name TEXT NOT NULL)"
)


class LiveEntry(NamedTuple):
    name: str
    query: str
    parameters: str
    stamp: str
    """A random text that changes whenever deductdb changes the table's rows."""
    index_name: str
    """The name of the table's index, by which it is known under any name."""


def new_stamp() -> str:
    return os.urandom(8).hex()


def new_index_name() -> str:
    return INDEX_PREFIX + new_stamp()


def name_of(table: StoredTable) -> str:
    return f"{table.schema}.{table.name}" if table.schema else table.name


def read_entries(connection: Connection) -> list[LiveEntry]:
    statement = f"SELECT name, query, parameters, stamp, index_name FROM {LIVE} ORDER BY name"
    return [LiveEntry(*map(str, row)) for row in connection.rows(statement)]


def write_entries(connection: Connection, entries: Sequence[LiveEntry]) -> None:
    """Replaces them all. Without any, the database is of format 1 again."""
    rule_store.mark_revision(connection, rule_store.LIVE_FORMAT if entries else rule_store.FORMAT)
    if not entries:
        connection.execute(f"DROP TABLE IF EXISTS {LIVE}")
        return
    connection.execute(_DEFINITION)
    connection.execute(f"DELETE FROM {LIVE}")
    statement = f"INSERT INTO {LIVE} VALUES {tables.placeholders(connection, 5)}"
    connection.cursor().executemany(statement, entries)


def restamp(connection: Connection, name: str) -> str:
    stamp, marker = new_stamp(), tables.placeholders(connection, 1)
    connection.execute(f"UPDATE {LIVE} SET stamp = {marker} WHERE name = {marker}", [stamp, name])
    return stamp


def is_marked(connection: Connection, table: StoredTable) -> bool:
    """Whether it is the table that was made live, and not a later one of the same name."""
    return bool(tables.mark_of(connection, table) or _own_indexes(connection, table))


def present_name(connection: Connection, entry: LiveEntry) -> str | None:
    """The name of the table that has the entry's index, which differs after a rename.

    Other schemas are not searched, since they may hold copies.
    """
    schema, dot, _ = entry.name.partition(".")
    qualifier = schema if dot and tables.is_schema(connection, schema) else None
    if connection.dialect == "sqlite":
        master = f"{quote(qualifier or 'main')}.sqlite_master"
        statement = f"SELECT tbl_name FROM {master} WHERE type = 'index' AND name = ?"
        rows = connection.rows(statement, [entry.index_name])
    else:
        index = ".".join(quote(part) for part in (qualifier, entry.index_name) if part)
        statement = (
            "SELECT relname::text FROM pg_index JOIN pg_class ON oid = indrelid"
            " WHERE indexrelid = to_regclass(%s::text)"
        )
        rows = connection.rows(statement, [index])
    return next((f"{qualifier}.{name}" if qualifier else str(name) for (name,) in rows), None)


def _own_indexes(connection: Connection, table: StoredTable) -> list[str]:
    if connection.dialect == "sqlite":
        schema = quote(table.schema or "main")
        rows = connection.rows(f"PRAGMA {schema}.index_list({quote(table.name)})")
        return [f"{schema}.{quote(row[1])}" for row in rows if row[1].startswith(INDEX_PREFIX)]
    statement = (
        "SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class ON oid = indexrelid"
        " WHERE indrelid = %s::text::regclass AND starts_with(relname::text, %s)"
    )
    arguments = [from_clause(table), INDEX_PREFIX]
    return [name for (name,) in connection.rows(statement, arguments)]


def add_index(connection: Connection, table: StoredTable, column: StoredColumn, index: str) -> None:
    """Lets an update find the rows that it removes. A B-tree of PostgreSQL refuses long text."""
    if any(index in each for each in _own_indexes(connection, table)):
        return
    drop_index(connection, table)
    name, key = quote(index), quote(column.name)
    if connection.dialect == "sqlite":
        name = f"{quote(table.schema or 'main')}.{name}"
        connection.execute(f"CREATE INDEX {name} ON {quote(table.name)} ({key})")
    else:
        method = "hash" if column.type in ("text", "bytes") else "btree"
        target = from_clause(table)
        connection.execute(f"CREATE INDEX {name} ON {target} USING {method} ({key})")


def drop_index(connection: Connection, table: StoredTable) -> None:
    for name in _own_indexes(connection, table):
        connection.execute(f"DROP INDEX {name}")
