"""What a PostgreSQL database says of its tables, and how its types become values."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from deductdb.analysis.catalog import Column, ColumnType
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

DATABASE_IDENTITY = """
    concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), inet_server_addr(),
              current_setting('port'), current_database())
"""
_USER_TABLES = """
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
      AND n.nspname NOT IN ('pg_catalog', 'information_schema')
      AND NOT pg_is_other_temp_schema(n.oid)
"""
# Each change to the catalog gives the changed row a new transaction id.
_LISTING = f"""
    concat_ws(' ', {DATABASE_IDENTITY}, current_schemas(false), current_user,
              (SELECT sum(hashtext(concat_ws(' ', c.oid, n.nspname, c.xmin))) {_USER_TABLES}))
"""
_SHAPES = """
    (SELECT string_agg(concat(t, ':',
            (SELECT sum(hashtext(concat(attname, ' ', xmin))) FROM pg_attribute WHERE attrelid = t)
            + (SELECT count(*) FROM pg_index WHERE indrelid = t AND indisvalid)), ' ')
     FROM unnest(ARRAY[{}]::oid[]) AS t)
"""
_TABLE = """
    SELECT oid::bigint, relkind NOT IN ('r', 'p', 'm'), relrowsecurity,
           CASE WHEN reltuples > 0 AND relpages > 0
                THEN reltuples / relpages * pg_relation_size(oid) / 8192
                WHEN relkind IN ('r', 'm') THEN pg_relation_size(oid) / 64
                WHEN reltuples > 0 THEN reltuples END
    FROM pg_class WHERE oid = %s::text::regclass
"""
_COLUMNS = f"""
    SELECT a.attname::text, a.atttypid::bigint, a.attcollation NOT IN (0, 100),
           EXISTS (SELECT FROM pg_index i WHERE i.indrelid = a.attrelid AND i.indisvalid
                   AND i.indkey[0] = a.attnum AND i.indpred IS NULL),
           col_description(a.attrelid, a.attnum) = '{SUSPECT_MARK}'
    FROM pg_attribute a WHERE a.attrelid = %s::oid AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum
"""
_MAY_READ_ALL = "SELECT has_table_privilege(%s::text, 'SELECT')"
_KEY_TYPES = frozenset({"int2", "int4", "int8", "text", "varchar", "uuid", "date"})
_GAIN_OF_AN_INDEX = 2
_BASE_TYPES = """
    WITH RECURSIVE base(given, type) AS (
        SELECT oid, oid FROM pg_type WHERE oid = ANY (%s::oid[])
        UNION SELECT given, typbasetype FROM base JOIN pg_type ON oid = type AND typtype = 'd')
    SELECT given::bigint,
           CASE typnamespace WHEN 'pg_catalog'::regnamespace THEN typname::text ELSE '' END
    FROM base JOIN pg_type ON oid = type AND typtype != 'd'
"""
# Built-in objects are not listed as dependencies.
_VIEW_SOURCES = """
    WITH RECURSIVE used(class, id) AS (
        SELECT 'pg_class'::regclass::oid, %s::text::regclass::oid
        UNION SELECT refclassid, refobjid FROM used
        JOIN pg_rewrite r ON class = 'pg_class'::regclass AND ev_class = id
        JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid)
    SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN nspname::text END, relname::text,
           relkind IN ('r', 'p') AND NOT relrowsecurity
    FROM used LEFT JOIN pg_class c ON class = 'pg_class'::regclass AND c.oid = id
    LEFT JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IS DISTINCT FROM 'v' AND class != 'pg_type'::regclass
"""


def _iso(moment: str, pattern: str, zone: str = "") -> str:
    """As Python's `isoformat`, in the years that Python has."""
    text = f"to_char({moment}, '{pattern}')"
    if pattern.endswith("US"):
        text = f"replace({text}, '.000000', '')"
    within = f"{moment} >= '0001-01-01' AND {moment} < '10000-01-01'"
    return f"CASE WHEN {within} THEN {text}{zone} ELSE CAST({{}} AS text) END"


_STAMP = "YYYY-MM-DD HH24:MI:SS.US"
_AS_TEXT = "CAST({} AS text)"
_TYPES: dict[str, tuple[ColumnType, str]] = {
    "int2": ("integer", "CAST({} AS bigint)"),
    "int4": ("integer", "CAST({} AS bigint)"),
    "int8": ("integer", "{}"),
    "oid": ("integer", "CAST({} AS bigint)"),
    "bool": ("boolean", "CAST(CAST({} AS integer) AS bigint)"),
    "float4": ("float", "nullif(CAST(CAST({} AS text) AS float8), 'NaN')"),
    "float8": ("float", "nullif({}, 'NaN')"),
    "numeric": ("decimal", "nullif({}, 'NaN')"),
    "money": ("decimal", "CAST({} AS numeric)"),
    "text": ("text", "{}"),
    "bytea": ("bytes", "{}"),
    "inet": ("text", "abbrev({})"),  # A cast would add /32.
    "uuid": ("uuid", _AS_TEXT),
    "date": ("date", _iso("{}", "YYYY-MM-DD")),
    "time": ("time", "replace(to_char({}, 'HH24:MI:SS.US'), '.000000', '')"),
    "timestamp": ("timestamp", _iso("{}", _STAMP)),
    "timestamptz": ("timestamptz", _iso("({} AT TIME ZONE 'UTC')", _STAMP, " || '+00:00'")),
}
"""Any other type, such as an enum, is read as its text. A NaN is read as null."""


class SchemaTracker:
    """Notices changes to the list of tables, and to the columns and indexes of those in use."""

    def __init__(self) -> None:
        self._shapes: dict[str, str] = {}
        """By object id."""
        self._count = 0
        self._latest: tuple[Hashable, Sequence[Any]] = (None, ())
        """A state of the server, and what `columns` gave in it."""
        self.expects_change = True
        """Whether the state changed before the last snapshot, and so may well have again."""

    @property
    def tracked(self) -> int:
        return len(self._shapes)

    def recall(self, state: Hashable, values: Sequence[Any]) -> Sequence[Any]:
        """The values of `columns` if they are given, or known for this state. None is no state."""
        latest, known = self._latest
        self.expects_change = state is None or state != latest
        if values:
            self._latest = state, values
        return values or (() if self.expects_change else known)

    def track(self, connection: Connection, table: int) -> None:
        self._compare(connection.rows(f"SELECT {_SHAPES.format(table)}")[0][0])

    def columns(self) -> str:
        """The part of a SELECT list whose values `fingerprint` takes."""
        return f"{_LISTING}, {_SHAPES.format(', '.join([*self._shapes]))}"

    def fingerprint(self, values: Sequence[Any]) -> Hashable:
        listing, shapes = values
        self._compare(shapes or "")
        return self._count, listing

    def _compare(self, shapes: str) -> None:
        for table, shape in (each.split(":") for each in shapes.split()):
            self._count += self._shapes.get(table, shape) != shape
            self._shapes[table] = shape


def table_names(connection: Connection) -> dict[str, TableName]:
    names: dict[str, TableName] = {}
    for schema, name, visible in connection.rows(
        f"SELECT n.nspname::text, c.relname::text, pg_table_is_visible(c.oid) {_USER_TABLES}"
    ):
        if visible:
            names[name] = (None, name)
        names.setdefault(f"{schema}.{name}", (None if visible else schema, name))
    return names


def describe(connection: Connection, name: TableName) -> tuple[int, StoredTable]:
    """The table and its object id."""
    schema, table = name
    qualified = from_clause(StoredTable(table, (), schema))
    [(identity, is_view, has_policies, size)] = connection.rows(_TABLE, [qualified])
    columns = _columns(connection, connection.rows(_COLUMNS, [identity]))
    described = StoredTable(
        table, columns, schema, int(size or 0), is_view=is_view, has_policies=has_policies
    )
    return identity, _estimated(connection, described) if size is None else described


def tables_under(connection: Connection, view: StoredTable) -> list[TableName] | None:
    """A function or a policy may read any table."""
    rows = connection.rows(_VIEW_SOURCES, [from_clause(view)])
    return [(schema, name) for schema, name, _ in rows] if all(row[2] for row in rows) else None


def describe_query(connection: Connection, name: str, query: str) -> StoredTable:
    described = connection.execute(f"SELECT * FROM ({query}) AS t LIMIT 0").description
    columns = _columns(
        connection, [(column[0], column[1], True, False, False) for column in described]
    )
    return _estimated(connection, StoredTable(name, columns, is_view=True, query=query))


def _estimated(connection: Connection, table: StoredTable) -> StoredTable:
    """The table with its size and indexes, as estimated from EXPLAIN."""

    def plan(test: str) -> dict[str, Any]:
        select = f"SELECT FROM {from_clause(table)} AS t WHERE {test}"
        return dict(connection.rows(f"EXPLAIN (FORMAT JSON) {select}")[0][0][0]["Plan"])

    def is_indexed(column: Column) -> bool:
        assert isinstance(column, StoredColumn)
        if column.indexed or size < COUNTED_ROWS or column.declared not in _KEY_TYPES:
            return column.indexed
        search = plan(f"t.{quote(column.name)} = (SELECT CAST(NULL AS {column.declared}))")
        return bool(search["Total Cost"] * _GAIN_OF_AN_INDEX < whole["Total Cost"])

    if not table.query and not connection.rows(_MAY_READ_ALL, [from_clause(table)])[0][0]:
        return replace(table, size=UNKNOWN_SIZE)
    whole = plan("true")
    size = int(whole["Plan Rows"])
    columns = tuple(replace(column, indexed=is_indexed(column)) for column in table.columns)
    return replace(table, columns=columns, size=size)


def _columns(
    connection: Connection, described: list[tuple[str, int, bool, bool, bool]]
) -> tuple[StoredColumn, ...]:
    bases = dict(connection.rows(_BASE_TYPES, [[given for _, given, *_ in described]]))
    columns = []
    for name, given, collated, indexed, suspect in described:
        kind, reading = _TYPES.get(bases[given], ("text", _AS_TEXT))
        if collated and kind == "text":
            reading += ' COLLATE "default"'
        warning = SUSPECT_WARNING if suspect and kind == "text" else None
        columns.append(
            StoredColumn(
                name, kind, indexed, warning=warning, declared=bases[given], reading=reading
            )
        )
    return tuple(columns)


def column_of_type(column: Column) -> StoredColumn:
    """The column that PostgreSQL would have in place of one from another database."""
    if column.type == "any":
        return StoredColumn(column.name)
    kinds: dict[str, str] = {kind: name for name, (kind, _) in _TYPES.items()}
    declared = (kinds | {"integer": "int4", "number": "numeric"})[column.type]
    kind, reading = _TYPES[declared]
    return StoredColumn(column.name, kind, column.indexed, declared=declared, reading=reading)
