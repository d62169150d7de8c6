"""Changes to ordinary tables. Each needs a link on which a write is open."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from math import isqrt
from typing import Any

from deductdb.analysis.catalog import Column, ColumnType
from deductdb.errors import DataError
from deductdb.storage.connection import Link
from deductdb.storage.fitting import Misfit, fitted
from deductdb.storage.spellings import uuid_spellings
from deductdb.storage.stored import StoredColumn, StoredTable, from_clause, quote, value_sql
from deductdb.values.compare import canonical
from deductdb.values.kinds import Row, Value
from deductdb.values.show import show_value

ANSWER_MARK = "deductdb_answer"
COPY_MARK = "deductdb_copy"
"""Names for a constraint that always holds, by which `materialize` knows its own tables.

Unlike an entry in a list of such tables, it goes when the table is dropped. A copy has the name
of the predicate that it was made from.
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
_SAMPLED_ROWS = 50
_SEARCHABLE_IN_POSTGRES = {"int2": int, "int4": int, "int8": int, "text": str, "varchar": str}
_WRITERS_LOCK = int.from_bytes(b"deductdb")


def placeholders(link: Link, count: int) -> str:
    return f"({', '.join(['?' if link.dialect == 'sqlite' else '%s'] * count)})"


def _escaped(link: Link, sql: str) -> str:
    """Text for a statement that has placeholders."""
    return sql if link.dialect == "sqlite" else sql.replace("%", "%%")


def exclude_other_writers(link: Link) -> None:
    """Waits for, and then holds off, the other transactions that call this.

    SQLite has only one writer at a time anyway.
    """
    if link.dialect == "postgresql":
        link.execute(f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})")


def create(link: Link, name: str, columns: Sequence[Column], mark: str | None = None) -> None:
    parts = definitions(link, columns)
    if mark:
        parts.append(_mark_sql(mark))
    schema, dot, rest = name.partition(".")
    target = f"{quote(schema)}.{quote(rest)}" if dot and _is_schema(link, schema) else quote(name)
    link.execute(f"CREATE TABLE {target} ({', '.join(parts)})")


def definitions(link: Link, columns: Sequence[Column]) -> list[str]:
    return [f"{quote(column.name)} {_declared(link, column.type)}".strip() for column in columns]


def _declared(link: Link, column_type: ColumnType) -> str:
    in_sqlite, in_postgres = _DECLARED.get(column_type, ("TEXT", column_type))
    return in_sqlite if link.dialect == "sqlite" else in_postgres


def _is_schema(link: Link, name: str) -> bool:
    if link.dialect == "sqlite":
        return any(schema == name for _, schema, _ in link.rows("PRAGMA database_list"))
    return bool(link.rows("SELECT 1 FROM pg_namespace WHERE nspname = %s", [name]))


def _mark_sql(mark: str) -> str:
    return f"CONSTRAINT {mark} CHECK (1 = 1)"


def mark_of(link: Link, table: StoredTable) -> str | None:
    if table.query:
        return None
    if link.dialect == "sqlite":
        master = f"{quote(table.schema or 'main')}.sqlite_master"
        statement = f"SELECT sql FROM {master} WHERE type = 'table' AND name = ?"
        texts = [sql for (sql,) in link.rows(statement, [table.name])]
    else:
        statement = "SELECT conname::text FROM pg_constraint WHERE conrelid = %s::text::regclass"
        texts = [_mark_sql(name) for (name,) in link.rows(statement, [from_clause(table)])]
    marks = (ANSWER_MARK, COPY_MARK)
    return next((mark for mark in marks for text in texts if _mark_sql(mark) in text), None)


def drop(link: Link, table: StoredTable) -> None:
    link.execute(f"DROP TABLE {from_clause(table)}")


def empty(link: Link, table: StoredTable) -> None:
    link.execute(f"DELETE FROM {from_clause(table)}")


def count(link: Link, table: StoredTable) -> int:
    return int(link.rows(f"SELECT count(*) FROM {from_clause(table)}")[0][0])


def sample(link: Link, table: StoredTable, column: Column) -> list[Value]:
    """A few of a column's values, other than null."""
    value = value_sql(column)
    rows = f"SELECT {value} FROM {from_clause(table)} AS t WHERE {value} IS NOT NULL"
    return [found for (found,) in link.rows(f"{rows} LIMIT {_SAMPLED_ROWS}")]


def append(
    link: Link,
    table: StoredTable,
    columns: Sequence[StoredColumn],
    data: Sequence[Sequence[Value]],
    rows_before: int = 0,
) -> None:
    """Inserts a list of values for each column. `rows_before` numbers the rows in messages."""
    width = len(columns)
    cells: list[object] = [None] * (width * len(data[0]))
    for index, (column, values) in enumerate(zip(columns, data, strict=True)):
        try:
            cells[index::width] = fitted(values, column, link.dialect)
        except Misfit as misfit:
            raise DataError(
                f"row {rows_before + misfit.index + 1:,}: {table.name} cannot hold "
                f"{show_value(values[misfit.index]):.80} in its {column.type} column {column.name}"
            ) from None
    names = ", ".join(quote(column.name) for column in columns)
    start = _escaped(link, f"INSERT INTO {from_clause(table)} ({names}) VALUES ")
    # Many rows in each statement take half the time of one in each.
    done = 0
    most = max(_VALUES_PER_INSERT[link.dialect] // width, 1)
    for rows in (most, isqrt(most), 1):
        step = rows * width
        groups = [cells[at : at + step] for at in range(done, len(cells) - step + 1, step)]
        if groups:
            statement = start + ", ".join([placeholders(link, width)] * rows)
            link.cursor().executemany(statement, groups)
            done += len(groups) * step


def absent(link: Link, table: StoredTable, rows: Collection[Row]) -> list[Row]:
    """Each of these rows that the table lacks, once. Nulls are alike."""
    wanted = {_canonical(row): row for row in rows}
    found = {row for row, _ in _matches(link, table, columns_of(table), wanted.keys(), [])}
    return [row for key, row in wanted.items() if key not in found]


def delete(
    link: Link, table: StoredTable, columns: Sequence[StoredColumn], rows: Collection[Row]
) -> int:
    """Deletes each row that has one of these rows' values in the columns. Nulls are alike.

    Values are compared here, because the database would go by affinity and collation.
    """
    if link.dialect == "postgresql":
        key, tests = ["tableoid::bigint", "ctid::text"], ["tableoid = %s::oid", "ctid = %s::tid"]
    else:
        key = [table.rowid] if table.rowid else [quote(column.name) for column in table.columns]
        tests = [f"{part} IS ?" for part in key]
    wanted = set(map(_canonical, rows))
    doomed = dict.fromkeys(found for _, found in _matches(link, table, columns, wanted, key))
    statement = f"DELETE FROM {_escaped(link, from_clause(table))} WHERE {' AND '.join(tests)}"
    link.cursor().executemany(statement, list(doomed))
    return len(doomed)


def columns_of(table: StoredTable) -> list[StoredColumn]:
    return [column for column in table.columns if isinstance(column, StoredColumn)]


def _canonical(row: Row) -> Row:
    return tuple(map(canonical, row))


def _matches(
    link: Link,
    table: StoredTable,
    columns: Sequence[StoredColumn],
    wanted: Collection[Row],
    key: Sequence[str],
) -> Iterator[tuple[Row, tuple[Any, ...]]]:
    """The values and the key of each stored row that is wanted, at least once."""
    width = len(columns)
    outputs = ", ".join([*map(value_sql, columns), *key])
    select = f"SELECT {outputs} FROM {from_clause(table)} AS t"
    for test, values in _searches(link, columns, wanted) if wanted else ():
        statement = f"{_escaped(link, select)} WHERE {test}" if values else select
        with closing(link.execute(statement, values)) as cursor:
            for row in cursor:
                if (found := _canonical(row[:width])) in wanted:
                    yield found, row[width:]


def _searches(
    link: Link, columns: Sequence[StoredColumn], wanted: Collection[Row]
) -> list[tuple[str, list[Value]]]:
    """Tests on one column, with their values, that between them pass every wanted row."""
    for index, column in sorted(enumerate(columns), key=lambda pair: not pair[1].indexed):
        values = list({row[index] for row in wanted})
        if column.respelled:
            if column.type != "uuid":
                continue
            values = [each for value in values for each in uuid_spellings(value)]
        kinds = {int, float, str, bytes}
        if link.dialect == "postgresql":
            kinds &= {_SEARCHABLE_IN_POSTGRES.get(column.declared)}
        if set(map(type, values)) <= kinds and (
            column.indexed or len(values) <= _VALUES_PER_SEARCH
        ):
            collation = f" COLLATE {column.collation}" if column.collation else ""
            name = _escaped(link, f"t.{quote(column.name)}{collation}")
            starts = range(0, len(values), _VALUES_PER_SEARCH)
            parts = [values[start : start + _VALUES_PER_SEARCH] for start in starts]
            return [(f"{name} IN {placeholders(link, len(part))}", part) for part in parts]
    return [("", [])]
