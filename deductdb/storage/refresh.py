"""Replacing the rows of a materialized table, without losing what its users have attached to it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from deductdb.analysis.catalog import ColumnType, Table
from deductdb.errors import ConstraintError, UsageError
from deductdb.immutable import immutable
from deductdb.storage import tables
from deductdb.storage.connection import Connection
from deductdb.storage.fitting import Misfit, converted
from deductdb.storage.live_store import INDEX_PREFIX
from deductdb.storage.stored import (
    SUSPECT_MARK,
    StoredColumn,
    StoredTable,
    from_clause,
    quote,
)
from deductdb.values.compare import canonical
from deductdb.values.kinds import Row, Value

_POSTGRES_DEPENDENTS = f"""
    WITH t AS (SELECT * FROM pg_class WHERE oid = %s::text::regclass)
    SELECT pg_describe_object(classid, objid, 0) FROM pg_depend, t
    WHERE refclassid = 'pg_class'::regclass AND refobjid = t.oid AND deptype != 'i'
      AND NOT (classid = 'pg_constraint'::regclass
               AND objid IN (SELECT oid FROM pg_constraint WHERE conname::text IN (%s, %s)))
    UNION SELECT 'its row-level security' FROM t WHERE relrowsecurity OR relforcerowsecurity
    UNION SELECT 'its grants' FROM t JOIN pg_attribute ON attrelid = t.oid
          WHERE relacl IS NOT NULL OR attacl IS NOT NULL
    UNION SELECT 'its NOT NULL' FROM t JOIN pg_attribute ON attrelid = t.oid
          WHERE attnum > 0 AND attnotnull
    UNION SELECT 'its owner' FROM t WHERE pg_get_userbyid(relowner) != current_user
    UNION SELECT 'its storage options' FROM t WHERE reloptions IS NOT NULL
    UNION SELECT 'its comments' FROM t JOIN pg_description
          ON objoid = t.oid AND classoid = 'pg_class'::regclass AND description != '{SUSPECT_MARK}'
    ORDER BY 1
"""
_POSTGRES_REFERENCES = """
    SELECT k.oid, conrelid::regclass::text, row_security_active(conrelid),
           child.attname::text, parent.attname::text
    FROM pg_constraint k, unnest(conkey, confkey) AS pair(own, other),
         pg_attribute child, pg_attribute parent
    WHERE contype = 'f' AND confrelid = %s::text::regclass AND conrelid != confrelid
      AND (child.attrelid, child.attnum) = (conrelid, own)
      AND (parent.attrelid, parent.attnum) = (confrelid, other)
"""
_SQLITE_REFERENCES = """
    SELECT k.id, t.name, 0, k."from",
           (SELECT name FROM pragma_table_info(:table, :schema)
            WHERE coalesce(name = k."to" COLLATE NOCASE, pk = k.seq + 1))
    FROM {schema}.sqlite_master AS t, pragma_foreign_key_list(t.name, :schema) AS k
    WHERE t.type = 'table' AND k."table" = :table COLLATE NOCASE AND t.name != :table
"""
_QUOTED_NAME = re.compile(r'"[^"]*"')
_SQLITE_CLAUSE = re.compile(
    r"\b(PRIMARY\s+KEY|NOT\s+NULL|CHECK|DEFAULT|COLLATE|REFERENCES|STRICT)\b", re.IGNORECASE
)
_NUMBERS = {"integer", "float", "number", "decimal"}


@immutable
class _ForeignKey:
    child: str
    """SQL for the table that refers."""
    partly_hidden: bool
    """Row-level security hides some of its rows from us, but not from a cascade."""
    columns: dict[str, str]
    """For each column of the parent, the child's column that refers to it."""


def dependents(connection: Connection, table: StoredTable) -> list[str]:
    """What DROP TABLE would take along, in words."""
    if connection.dialect == "postgresql":
        marks = tables.ANSWER_MARK, tables.COPY_MARK
        rows = connection.rows(_POSTGRES_DEPENDENTS, [from_clause(table), *marks])
        return [name for (name,) in rows if INDEX_PREFIX not in name]
    return _sqlite_clauses(connection, table) + [
        name
        for schema in (table.schema or "main", "temp")
        for (name,) in connection.rows(
            f"SELECT type || ' ' || name FROM {quote(schema)}.sqlite_master"
            " WHERE type IN ('index', 'trigger') AND tbl_name = ? COLLATE NOCASE",
            [table.name],
        )
        if INDEX_PREFIX not in name
    ]


def _sqlite_clauses(connection: Connection, table: StoredTable) -> list[str]:
    """The constraints and defaults in a table's definition, other than our own mark."""
    definition = _QUOTED_NAME.sub("", tables.sqlite_definition(connection, table))
    for mark in (tables.ANSWER_MARK, tables.COPY_MARK):
        definition = definition.replace(f"{mark} CHECK", "")
    return sorted({f"its {clause.upper()}" for clause in _SQLITE_CLAUSE.findall(definition)})


def can_hold(connection: Connection, column: StoredColumn, values: Sequence[Value]) -> bool:
    try:
        converted(values, column, connection.dialect)
    except Misfit:
        return False
    return True


def widen(
    connection: Connection,
    table: StoredTable,
    column: StoredColumn,
    kind: ColumnType,
    values: Sequence[Value],
) -> bool:
    """Lets a column hold these values of a type, or says that it cannot: SQLite alters no types."""
    fits = can_hold(connection, column, values)
    if connection.dialect == "sqlite":
        return fits
    if fits and (column.type == kind or {column.type, kind} <= _NUMBERS):
        return True
    name, new_type = quote(column.name), tables.sql_type(connection, kind)
    if {column.type, kind} <= _NUMBERS:
        # Only numeric holds what neither a bigint nor a float does.
        new_type, using = "numeric" if column.type == "float" else new_type, ""
    elif _foreign_keys(connection, table):
        return False
    else:
        connection.execute(f"DELETE FROM {from_clause(table)}")
        using = " USING NULL"
    connection.execute(f"ALTER TABLE {from_clause(table)} ALTER {name} TYPE {new_type}{using}")
    return True


def refuse_referred(connection: Connection, table: StoredTable) -> None:
    for key in _foreign_keys(connection, table):
        raise UsageError(
            f"{table.name} cannot be replaced, as a foreign key of {key.child} refers to it",
            hint="choose another name",
        )


def drop(connection: Connection, table: StoredTable) -> None:
    """SQLite would cascade a DROP TABLE to the rows that refer to it."""
    refuse_referred(connection, table)
    connection.execute(f"DROP TABLE {from_clause(table)}")


def make_room(
    connection: Connection,
    table: StoredTable,
    gone: Sequence[Row],
    new: Iterable[Row],
    *,
    everything: bool,
) -> tuple[list[str], int]:
    """Removes rows. Gives the key on which to upsert the new ones, if any, and how many went.

    Deleting a row would cascade to the rows that refer to it. So in a table that foreign keys
    refer to, a row stays if a new one has its key, and no row that is referred to may go.
    """
    keys, columns = _foreign_keys(connection, table) if gone else [], tables.columns_of(table)
    if not keys:
        if everything:
            return [], connection.execute(f"DELETE FROM {from_clause(table)}").rowcount
        return [], tables.delete(connection, table, columns, gone).deleted if gone else 0
    names = {name for key in keys for name in key.columns}
    places = [place for place, column in enumerate(columns) if column.name in names]

    def key_of(row: Row) -> Row:
        return tuple(canonical(row[place]) for place in places)

    kept = set(map(key_of, new))
    stale = [row for row in gone if None in key_of(row) or key_of(row) not in kept]
    deleted = 0
    if stale:
        before = [_referring_rows(connection, table, key) for key in keys]
        deleted = tables.delete(connection, table, columns, stale).deleted
        for key, count in zip(keys, before, strict=True):
            if key.partly_hidden or _referring_rows(connection, table, key) < count:
                raise ConstraintError(
                    f"the answer lacks rows of {table.name} that {key.child} "
                    f"{'may refer' if key.partly_hidden else 'refers'} to",
                    hint="delete those rows first, with the rows that refer to them",
                )
    return list(keys[0].columns), len(gone) - len(stale) + deleted


def _referring_rows(connection: Connection, table: StoredTable, key: _ForeignKey) -> int:
    test = " AND ".join(f"p.{quote(own)} = c.{quote(other)}" for own, other in key.columns.items())
    join = f"{key.child} AS c JOIN {from_clause(table)} AS p ON {test}"
    return int(connection.rows(f"SELECT count(*) FROM {join}")[0][0])


def _foreign_keys(connection: Connection, table: StoredTable) -> list[_ForeignKey]:
    """Those of other tables that refer to this one."""
    if connection.dialect == "postgresql":
        rows = connection.rows(_POSTGRES_REFERENCES, [from_clause(table)])
    else:
        schema = table.schema or "main"
        statement = _SQLITE_REFERENCES.format(schema=quote(schema))
        rows = [
            (number, from_clause(Table(child, (), table.schema)), *rest)
            for number, child, *rest in connection.rows(
                statement, {"table": table.name, "schema": schema}
            )
        ]
    keys: defaultdict[tuple[int, str, bool], dict[str, str]] = defaultdict(dict)
    for number, child, hidden, child_column, parent_column in rows:
        if parent_column is not None:
            keys[number, child, hidden][parent_column] = child_column
    return [_ForeignKey(child, hidden, columns) for (_, child, hidden), columns in keys.items()]
