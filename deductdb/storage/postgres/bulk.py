"""Reads large tables of integers and text as JSON arrays, with no Python object for a cell.

One statement goes through the table in ranges of pages, so it has one snapshot and sorts nothing.
"""

from collections.abc import Sequence
from typing import Any

from deductdb.analysis.catalog import Column
from deductdb.storage.connection import Connection
from deductdb.storage.reader import Batch, JsonColumn
from deductdb.storage.stored import StoredTable, from_clause, value_sql

RANGES_AT_ONCE = 2

_FEWEST_ROWS = 10_000
_PAGES_OF_A_RANGE = 256
_JSON_TYPES = ("integer", "boolean", "text", "uuid", "date", "time", "timestamp", "timestamptz")
# Before version 14, each range would scan the whole table. Values that are stored out of line
# could make an array longer than a value may be.
_SUITS = """
    SELECT relkind IN ('r', 'm') AND NOT relhassubclass AND has_table_privilege(oid, 'SELECT')
           AND coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0) < 4e6
           AND current_setting('server_version_num')::int >= 140000
           AND current_setting('enable_tidscan')::bool
           AND relam = (SELECT oid FROM pg_am WHERE amname = 'heap'),
           oid::bigint
    FROM pg_class WHERE oid = %s::text::regclass
"""


def ranges_select(
    connection: Connection, table: StoredTable, columns: Sequence[Column]
) -> str | None:
    """A SELECT with a row for each range of pages, if the table can be read so."""
    is_plain = all(column.type in _JSON_TYPES for column in columns)
    if table.size < _FEWEST_ROWS or table.is_computed or table.query or not is_plain:
        return None
    name = from_clause(table)
    [(suits, identity)] = connection.rows(_SUITS, [name])
    if not suits:
        return None
    pages = f"pg_relation_size({identity}::oid) / current_setting('block_size')::bigint"
    arrays = (f"array_to_json(array_agg({value_sql(column)}))::text" for column in columns)
    return f"""
        SELECT part.* FROM generate_series(0, {pages}, {_PAGES_OF_A_RANGE}) AS pages(first),
        LATERAL (SELECT {", ".join(["count(*)", *arrays])} FROM {name} AS t
                 WHERE t.ctid >= ('(' || pages.first || ',0)')::tid
                   AND t.ctid < ('(' || pages.first + {_PAGES_OF_A_RANGE} || ',0)')::tid
                 HAVING count(*) > 0) AS part
    """


def batch_of(row: Sequence[Any]) -> Batch:
    size, *arrays = row
    return Batch(size, [JsonColumn(each.encode()) for each in arrays])
