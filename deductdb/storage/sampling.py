"""Statistics for the planner, from a few hundred rows that are read by their place in the table.

No table is scanned, and none needs to have been analysed. Views are not sampled, since even their
first row may be costly. A sample only steers the choice of a plan, so it need not be exact.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from random import Random
from typing import Any

from deductdb.analysis.catalog import Table
from deductdb.cost.statistics import (
    SAMPLE_ROWS,
    Distribution,
    from_group_sizes,
    from_sample,
    sample_places,
)
from deductdb.storage import coded
from deductdb.storage.connection import Connection
from deductdb.storage.sqlite.schema import text_as
from deductdb.storage.store import Store
from deductdb.storage.stored import StoredColumn, StoredTable, from_clause, quote, value_sql

_MOST_BYTES = 2**20
_LONGEST_VALUE = 100
_PROBES = 16
_MOST_ROWS_OF_A_PROBE = 200
_MOST_KEPT = 1024

_PAGES = """
    SELECT max(pg_relation_size(c.oid)) / current_setting('block_size')::bigint, count(*)
    FROM pg_class c
    WHERE (c.oid = %(t)s::text::regclass AND c.relkind != 'p'
           OR c.oid IN (SELECT relid FROM pg_partition_tree(%(t)s::text::regclass) WHERE isleaf))
    HAVING bool_and(c.relkind IN ('r', 'm')) AND has_table_privilege(%(t)s::text, 'SELECT')
"""
_DISTINCT = """
    SELECT attname::text, n_distinct FROM pg_stats
    WHERE (schemaname, tablename) = (SELECT nspname, relname FROM pg_class c, pg_namespace n
                                     WHERE c.oid = %s::text::regclass AND n.oid = relnamespace)
"""


class TableProfiler:
    """A `Profiler` that keeps what it found until a table's size has halved or doubled."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[Hashable, dict[int, Distribution]] = {}

    def __call__(self, table: Table, columns: Sequence[int]) -> Mapping[int, Distribution]:
        if len(self._known) > _MOST_KEPT:
            self._known.clear()
        key = self._store.schema_version(), table, table.size.bit_length()
        known = self._known.setdefault(key, {})
        if missing := [place for place in columns if place not in known]:
            known.update(zip(missing, self._sample(table, missing), strict=False))
        return known

    def _sample(self, table: Table, places: Sequence[int]) -> list[Distribution]:
        if held := self._store.in_memory(table):
            rows = sample_places(held.size)
            samples = (coded.picked(held.columns[place], rows) for place in places)
            return [from_sample(each, held.size) for each in samples if each]
        assert isinstance(table, StoredTable)
        if table.is_view or self._store.dialect == "generic":
            return []
        columns = [
            each for place in places if isinstance(each := table.columns[place], StoredColumn)
        ]
        with self._store.reading() as connection:
            sample = _sample_sqlite if connection.dialect == "sqlite" else _sample_postgres
            return sample(connection, table, columns)


def _sample_sqlite(
    connection: Connection, table: StoredTable, columns: Sequence[StoredColumn]
) -> list[Distribution]:
    source, rowid = from_clause(table), table.rowid
    picked = probed = source
    if rowid and table.size > SAMPLE_ROWS:
        ends = (f"(SELECT {end}({rowid}) FROM {source})" for end in ("min", "max"))
        [(first, last)] = connection.rows(f"SELECT {', '.join(ends)}")
        random = Random(0)
        # Row ids may have gaps, so each pick stands for the next row from there on.
        picks = [f"({random.randint(first or 0, last or 0)})" for _ in range(SAMPLE_ROWS)]
        following = f"SELECT (SELECT min({rowid}) FROM {source} WHERE {rowid} >= picks.column1)"
        picked, probed = (
            f"(SELECT * FROM {source} WHERE {rowid} IN"
            f" ({following} FROM (VALUES {', '.join(picks[:count])}) AS picks))"
            for count in (SAMPLE_ROWS, _PROBES)
        )
    with text_as(lambda data: data[:_LONGEST_VALUE].decode(errors="replace"), connection):
        found = _distributions(connection, table, columns, f"{picked} AS t")
    for place, (column, sampled) in enumerate(zip(columns, found, strict=False)):
        # A small sample of many distinct values holds few repeats, so the index counts better.
        if column.indexed and sampled.distinct > SAMPLE_ROWS:
            name = quote(column.name)
            collation = f" COLLATE {column.collation}" if column.collation else ""
            alike = f"SELECT 1 FROM {source} AS u WHERE u.{name} = t.{name}{collation}"
            count = f"SELECT count(*) FROM ({alike} LIMIT {_MOST_ROWS_OF_A_PROBE})"
            counts = connection.rows(f"SELECT ({count}) FROM {probed} AS t LIMIT {_PROBES}")
            sizes = [size for (size,) in counts if size]
            if sizes and max(sizes) < _MOST_ROWS_OF_A_PROBE:
                found[place] = replace(from_group_sizes(sizes, table.size), common=sampled.common)
    return found


def _sample_postgres(
    connection: Connection, table: StoredTable, columns: Sequence[StoredColumn]
) -> list[Distribution]:
    name = from_clause(table)
    extent = connection.rows(_PAGES, {"t": name})
    if not extent or not extent[0][0]:
        return []
    [(pages, partitions)] = extent
    source = f"{name} AS t"
    if table.size > SAMPLE_ROWS:
        per_page = table.size // (pages * partitions) + 1
        # A place gives a row of each partition.
        picks = sample_places(pages * per_page)[::partitions]
        places = (divmod(each, per_page) for each in picks)
        listed = ",".join(f'"({page},{slot + 1})"' for page, slot in places)
        # Given all the places at once, PostgreSQL would rather scan a table of moderate size.
        row = f"SELECT * FROM {source} WHERE t.ctid = picks.place OFFSET 0"
        source = f"unnest('{{{listed}}}'::tid[]) AS picks(place), LATERAL ({row}) AS t"
    found = _distributions(connection, table, columns, source)
    analysed = dict(connection.rows(_DISTINCT, [name]))
    for place, (column, sampled) in enumerate(zip(columns, found, strict=False)):
        if sampled.distinct > SAMPLE_ROWS and (count := analysed.get(column.name)):
            # A negative count is a share of the rows.
            distinct = max(count if count > 0 else -count * table.size, 1)
            spread = distinct * sampled.spread / sampled.distinct
            found[place] = Distribution(distinct, distinct, max(spread, 1), sampled.common)
    return found


def _distributions(
    connection: Connection, table: Table, columns: Sequence[StoredColumn], source: str
) -> list[Distribution]:
    values = ", ".join(map(value_sql, columns))
    with closing(
        connection.execute(f"SELECT {values} FROM {source} LIMIT {SAMPLE_ROWS}")
    ) as cursor:
        rows = list(_shortened(cursor))
    return [from_sample(each, table.size) for each in zip(*rows, strict=True)]


def _shortened(rows: Iterable[Sequence[Any]]) -> Iterator[list[Hashable]]:
    """Long values are cut, and the rows end early where they are large."""
    size = 0
    for row in rows:
        long = {
            place for place, each in enumerate(row) if isinstance(each, str | bytes | memoryview)
        }
        size += len(row) + sum(len(row[place]) for place in long)
        yield [each[:_LONGEST_VALUE] if place in long else each for place, each in enumerate(row)]
        if size > _MOST_BYTES:
            return
