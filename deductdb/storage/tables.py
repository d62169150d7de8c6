"""Creating tables, and inserting and deleting their rows. Each change needs an open write."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, nullcontext
from math import isqrt
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from deductdb.analysis.catalog import Column, ColumnType
from deductdb.errors import DataError
from deductdb.storage.connection import Connection
from deductdb.storage.fitting import Misfit, fitted
from deductdb.storage.spellings import uuid_spellings
from deductdb.storage.sqlite.schema import text_as
from deductdb.storage.stored import (
    SUSPECT_MARK,
    StoredColumn,
    StoredTable,
    from_clause,
    quote,
    select_values,
    value_sql,
)
from deductdb.values.compare import canonical
from deductdb.values.kinds import Row, Value
from deductdb.values.show import show_value

if TYPE_CHECKING:
    from deductdb.storage.generic.connection import GenericConnection

ANSWER_MARK = "deductdb_answer"
COPY_MARK = "deductdb_copy"
"""Names of a CHECK constraint that always holds, with which `materialize` marks its own tables.

Unlike an entry in a registry, the mark is dropped with the table. COPY_MARK is for a table that
is named after the predicate it was made from, whose rules must ignore it.
"""

_DECLARED: dict[ColumnType, tuple[str, str]] = {
    "any": ("", "text"),
    "integer": ("INTEGER", "bigint"),
    "boolean": ("INTEGER", "boolean"),
    "float": ("REAL", "double precision"),
    "number": ("NUMERIC", "double precision"),
    "decimal": ("NUMERIC", "numeric"),
    "bytes": ("BLOB", "bytea"),
}
"""For SQLite and for PostgreSQL. SQLite holds the other types as text."""

_VALUES_PER_INSERT = {"sqlite": 4000, "postgresql": 900}
_VALUES_PER_SEARCH = 5000
_MOST_SQLITE_VARIABLES = 32_766
_SAMPLED_ROWS = 50
_SEARCHABLE_IN_POSTGRES = {"int2": int, "int4": int, "int8": int, "text": str, "varchar": str}


def placeholders(connection: Connection, count: int) -> str:
    return f"({', '.join(['?' if connection.dialect == 'sqlite' else '%s'] * count)})"


def _escaped(connection: Connection, sql: str) -> str:
    """Escapes SQL for use in a statement that has placeholders."""
    return sql if connection.dialect == "sqlite" else sql.replace("%", "%%")


def lock(connection: Connection, table: StoredTable) -> None:
    """Keeps other writers off a table until the transaction ends. SQLite has only one anyway."""
    if connection.dialect == "postgresql":
        connection.execute(f"LOCK TABLE {from_clause(table)} IN EXCLUSIVE MODE")


def create(
    connection: Connection, name: str, columns: Sequence[Column], mark: str | None = None
) -> None:
    in_sqlite = connection.dialect == "sqlite"
    parts = []
    for column in columns:
        kind = SUSPECT_MARK if column.warning and in_sqlite else sql_type(connection, column.type)
        parts.append(f"{quote(column.name)} {kind}".strip())
    if mark:
        parts.append(_mark_sql(mark))
    schema, dot, rest = name.partition(".")
    target = (
        f"{quote(schema)}.{quote(rest)}" if dot and is_schema(connection, schema) else quote(name)
    )
    connection.execute(f"CREATE TABLE {target} ({', '.join(parts)})")
    for column in columns:
        if column.warning and not in_sqlite:
            name = f"{target}.{quote(column.name)}"
            connection.execute(f"COMMENT ON COLUMN {name} IS '{SUSPECT_MARK}'")


def sql_type(connection: Connection, column_type: ColumnType) -> str:
    in_sqlite, in_postgres = _DECLARED.get(column_type, ("TEXT", column_type))
    return in_sqlite if connection.dialect == "sqlite" else in_postgres


def is_schema(connection: Connection, name: str) -> bool:
    if connection.dialect == "sqlite":
        return any(schema == name for _, schema, _ in connection.rows("PRAGMA database_list"))
    return bool(connection.rows("SELECT 1 FROM pg_namespace WHERE nspname = %s", [name]))


def _mark_sql(mark: str) -> str:
    return f"CONSTRAINT {mark} CHECK (1 = 1)"


def mark_of(connection: Connection, table: StoredTable) -> str | None:
    if table.query or connection.dialect == "generic":
        return None
    if connection.dialect == "sqlite":
        texts = [sqlite_definition(connection, table)]
    else:
        statement = "SELECT conname::text FROM pg_constraint WHERE conrelid = %s::text::regclass"
        texts = [_mark_sql(name) for (name,) in connection.rows(statement, [from_clause(table)])]
    marks = (ANSWER_MARK, COPY_MARK)
    return next((mark for mark in marks for text in texts if _mark_sql(mark) in text), None)


def sqlite_definition(connection: Connection, table: StoredTable) -> str:
    master = f"{quote(table.schema or 'main')}.sqlite_master"
    statement = f"SELECT sql FROM {master} WHERE type = 'table' AND name = ?"
    return "".join(sql for (sql,) in connection.rows(statement, [table.name]))


def count(connection: Connection, table: StoredTable) -> int:
    return int(connection.rows(f"SELECT count(*) FROM {from_clause(table)}")[0][0])


def sample(connection: Connection, table: StoredTable, column: Column) -> list[Value]:
    """A few of a column's values, other than null."""
    if connection.dialect == "generic":
        return cast("GenericConnection", connection).sample(table, column, _SAMPLED_ROWS)
    value = value_sql(column)
    rows = f"SELECT {value} FROM {from_clause(table)} AS t WHERE {value} IS NOT NULL"
    return [found for (found,) in connection.rows(f"{rows} LIMIT {_SAMPLED_ROWS}")]


def first_values(
    connection: Connection, table: StoredTable, column: Column, rows: int
) -> list[Value]:
    """A column's values in this many rows, other than null."""
    statement = f"{select_values(table, [column])} LIMIT {rows}"
    with text_as(_lenient, connection) if connection.dialect == "sqlite" else nullcontext():
        return [value for (value,) in connection.rows(statement) if value is not None]


def _lenient(text: bytes) -> str:
    """The query may never read the rows whose text is damaged."""
    return text.decode(errors="replace")


def holds_kind(connection: Connection, table: StoredTable, column: Column, kind: str) -> bool:
    """Whether a SQLite column has a value of a storage class, such as `text`."""
    test = f"typeof({quote(column.name)}) = ?"
    return bool(connection.rows(f"SELECT 1 FROM {from_clause(table)} WHERE {test} LIMIT 1", [kind]))


def append(
    connection: Connection,
    table: StoredTable,
    columns: Sequence[StoredColumn],
    data: Sequence[Sequence[Value]],
    rows_before: int = 0,
    key: Sequence[str] = (),
) -> None:
    """Inserts a list of values for each column. `rows_before` numbers the rows in messages.

    Given the columns of a unique `key`, it updates the rows whose key is already there.
    """
    width = len(columns)
    sent = []
    for column, values in zip(columns, data, strict=True):
        try:
            sent.append(fitted(connection, table, column, values))
        except Misfit as misfit:
            raise DataError(
                f"row {rows_before + misfit.index + 1:,}: {table.name} cannot hold "
                f"{show_value(values[misfit.index]):.80} in its {column.type} column {column.name}",
                hint=misfit.hint,
            ) from None
    names = ", ".join(quote(column.name) for column in columns)
    start = _escaped(connection, f"INSERT INTO {from_clause(table)} ({names}) VALUES ")
    end = _escaped(connection, _upsert_clause(columns, key)) if key else ""
    # Many rows in each statement take half the time of one in each.
    done = 0
    most = max(_VALUES_PER_INSERT[connection.dialect] // width, 1)
    for rows in (most, isqrt(most), 1):
        if starts := range(done, len(data[0]) - rows + 1, rows):
            statement = start + ", ".join([placeholders(connection, width)] * rows) + end
            connection.modify(table, statement, (_cells(sent, at, rows) for at in starts))
            done += len(starts) * rows


def _cells(columns: Sequence[Sequence[object]], start: int, count: int) -> list[object]:
    """The values of some rows, row after row."""
    cells: list[object] = [None] * (len(columns) * count)
    for index, column in enumerate(columns):
        cells[index :: len(columns)] = column[start : start + count]
    return cells


def _upsert_clause(columns: Sequence[Column], key: Sequence[str]) -> str:
    others = [quote(column.name) for column in columns if column.name not in key]
    changes = ", ".join(f"{name} = excluded.{name}" for name in others)
    action = f"UPDATE SET {changes}" if others else "NOTHING"
    return f" ON CONFLICT ({', '.join(map(quote, key))}) DO {action}"


def absent(connection: Connection, table: StoredTable, rows: Collection[Row]) -> list[Row]:
    """Each of these rows that the table lacks, once. Null matches null."""
    wanted = {_canonical(row): row for row in rows}
    found = {row for row, _ in _matches(connection, table, columns_of(table), wanted.keys(), [])}
    return [row for key, row in wanted.items() if key not in found]


def copies(connection: Connection, table: StoredTable, rows: Collection[Row]) -> Counter[Row]:
    """How often the table holds each of these rows, by its canonical values."""
    wanted = set(map(_canonical, rows))
    return Counter(row for row, _ in _matches(connection, table, columns_of(table), wanted, []))


class Deletion(NamedTuple):
    deleted: int
    complete: bool
    """Each of the given rows was found in the table."""
    overtaken: bool
    """Another transaction changed a row between the search and the DELETE."""


def delete(
    connection: Connection,
    table: StoredTable,
    columns: Sequence[StoredColumn],
    rows: Collection[Row],
) -> Deletion:
    """Deletes each row that has one of these rows' values in the columns. Null matches null.

    Values are compared here, because the database would go by affinity and collation.
    """
    wanted = set(map(_canonical, rows))
    identity = _row_identity(connection, table)
    found = {key: row for row, key in _matches(connection, table, columns, wanted, identity)}
    tests = list(_identity_tests(connection, identity, list(found)))
    source = f"FROM {_escaped(connection, from_clause(table))} WHERE"
    deleted = sum(
        connection.modify(table, f"DELETE {source} {test}", [keys]) for test, keys in tests
    )
    gone = deleted
    if deleted < len(found):  # A trigger or a policy may have spared rows.
        counts = (connection.rows(f"SELECT count(*) {source} {test}", keys) for test, keys in tests)
        gone = len(found) - sum(left for [(left,)] in counts)
    complete = len(set(found.values())) == len(wanted)
    if connection.dialect == "sqlite":  # Its own count lacks the rows that a cascade reached first.
        return Deletion(gone, complete, overtaken=False)
    return Deletion(deleted, complete, overtaken=gone > deleted)


def _row_identity(connection: Connection, table: StoredTable) -> list[str]:
    """SQL for values that tell a row from every other."""
    if connection.dialect == "postgresql":
        return ["tableoid::bigint", "ctid::text"]
    if table.rowid:
        return [table.rowid]
    schema = f"{quote(table.schema)}." if table.schema else ""
    index = connection.rows(f"PRAGMA {schema}index_xinfo({quote(table.name)})")
    # A primary key is unique under its own collation, which need not be the column's.
    key = [
        f"{quote(name)} COLLATE {quote(order)}" for *_, name, _, order, is_key in index if is_key
    ]
    return key or [f"quote({quote(column.name)})" for column in table.columns]


def _identity_tests(
    connection: Connection, identity: Sequence[str], keys: Sequence[Row]
) -> Iterator[tuple[str, list[object]]]:
    """Conditions that select these rows, with their arguments.

    They are as few as can be, since a foreign key is checked at the end of each statement.
    """
    if not keys:
        return
    if connection.dialect == "postgresql":
        pairs = "SELECT * FROM unnest(%s::bigint[]::oid[], %s::text[]::tid[])"
        partitions, places = map(list, zip(*keys, strict=True))
        test = f"ctid = ANY (%s::text[]::tid[]) AND (tableoid, ctid) IN ({pairs})"
        yield test, [places, partitions, places]
    elif len(identity) == 1 and all(isinstance(key, int) for (key,) in keys):
        yield f"{identity[0]} IN ({', '.join(str(key) for (key,) in keys)})", []
    else:
        step = _MOST_SQLITE_VARIABLES // len(identity)
        for start in range(0, len(keys), step):
            part = keys[start : start + step]
            values = ", ".join([placeholders(connection, len(identity))] * len(part))
            test = f"({', '.join(identity)}) IN (SELECT * FROM (VALUES {values}))"
            yield test, [value for key in part for value in key]


def columns_of(table: StoredTable) -> list[StoredColumn]:
    return [column for column in table.columns if isinstance(column, StoredColumn)]


def _canonical(row: Row) -> Row:
    return tuple(map(canonical, row))


def _matches(
    connection: Connection,
    table: StoredTable,
    columns: Sequence[StoredColumn],
    wanted: Collection[Row],
    key: Sequence[str],
) -> Iterator[tuple[Row, tuple[Any, ...]]]:
    """Each stored row whose values are in `wanted`: those values, and its `key` expressions."""
    width = len(columns)
    outputs = ", ".join([*map(value_sql, columns), *key])
    select = f"SELECT {outputs} FROM {from_clause(table)} AS t"
    for test, values in _searches(connection, columns, wanted) if wanted else ():
        statement = f"{_escaped(connection, select)} WHERE {test}" if values else select
        with closing(connection.execute(statement, values)) as cursor:
            for row in cursor:
                if (found := _canonical(row[:width])) in wanted:
                    yield found, row[width:]


def _searches(
    connection: Connection, columns: Sequence[StoredColumn], wanted: Collection[Row]
) -> list[tuple[str, list[Value]]]:
    """IN conditions on one column, with their arguments, that together select every wanted row.

    They may select other rows too. An empty condition stands for a full scan.
    """
    for index, column in sorted(enumerate(columns), key=lambda pair: not pair[1].indexed):
        values = list({row[index] for row in wanted})
        if column.respelled:
            if column.type != "uuid":
                continue
            values = [each for value in values for each in uuid_spellings(value)]
        kinds = {int, float, str, bytes}
        if connection.dialect == "postgresql":
            kinds &= {_SEARCHABLE_IN_POSTGRES.get(column.declared)}
        if set(map(type, values)) <= kinds and (
            column.indexed or len(values) <= _VALUES_PER_SEARCH
        ):
            collation = f" COLLATE {column.collation}" if column.collation else ""
            name = _escaped(connection, f"t.{quote(column.name)}{collation}")
            starts = range(0, len(values), _VALUES_PER_SEARCH)
            parts = [values[start : start + _VALUES_PER_SEARCH] for start in starts]
            return [(f"{name} IN {placeholders(connection, len(part))}", part) for part in parts]
    return [("", [])]
