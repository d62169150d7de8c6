"""The rows that the statements of one transaction insert and delete, from RETURNING."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from deductdb.storage.connection import MOST_LOGGED_ROWS, Arguments, Connection, TableColumns
from deductdb.storage.stored import StoredTable, from_clause, quote, value_sql
from deductdb.values.convert import to_value
from deductdb.values.kinds import Row

# The settings are those under which values come back as a query reads them.
_COUNTS = """
    WITH RECURSIVE tree(name, member) AS (
        SELECT name, to_regclass(name)::oid FROM unnest(%s::text[]) AS name
        UNION SELECT name, inhrelid FROM tree JOIN pg_inherits ON inhparent = member)
    SELECT name, array_agg(concat(member, ' ', relfilenode) ORDER BY member),
           sum(pg_stat_get_xact_tuples_inserted(member) + pg_stat_get_xact_tuples_deleted(member)
               + pg_stat_get_xact_tuples_updated(member))::bigint
    FROM tree JOIN pg_class ON oid = member
    GROUP BY name
    HAVING bool_and(relkind != 'f' AND NOT relhasrules) AND current_setting('track_counts')::bool
       AND current_setting('extra_float_digits')::int > 0 AND current_setting('DateStyle') ~ '^ISO'
"""


class _Activity(NamedTuple):
    files: list[str]
    """They change with TRUNCATE, or if another table takes the name."""
    writes: int
    """How many rows the transaction has written, those that it has rolled back too."""


class PostgresRowLog:
    """A table's rows are *certain* if the server has counted no more writes than were returned.

    So it does not matter whether a trigger, a cascade or the connection's owner wrote the others.
    """

    def __init__(self, connection: Connection, logged: Collection[TableColumns]) -> None:
        self._connection = connection
        self._logged = {from_clause(table): (table, places) for table, places in logged}
        self._expected = self._activity()
        self._entries: list[tuple[TableColumns, int, list[Row]]] = []
        self._size = 0

    def _activity(self) -> dict[str, _Activity]:
        rows = self._connection.rows(_COUNTS, [list(self._logged)]) if self._logged else ()
        return {name: _Activity(files, writes) for name, files, writes in rows}

    def certain_changes(self) -> dict[TableColumns, Counter[Row]]:
        activity = self._activity()
        net: dict[TableColumns, Counter[Row]] = {
            self._logged[name]: Counter()
            for name, expected in self._expected.items()
            if activity.get(name) == expected
        }
        for source, sign, rows in self._entries:
            if source in net:
                (net[source].update if sign > 0 else net[source].subtract)(rows)
        return net

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Forgets the statements of a block that fails, which the caller then rolls back."""
        kept = len(self._entries)
        try:
            yield
        except BaseException:
            del self._entries[kept:]
            raise

    def wants(self, table: StoredTable, sql: str) -> bool:
        is_logged = from_clause(table) in self._expected and self._size < MOST_LOGGED_ROWS
        return is_logged and " ON CONFLICT " not in sql

    def run(self, table: StoredTable, sql: str, arguments: Iterable[Arguments]) -> int:
        """Runs an INSERT or a DELETE once for each set of arguments, and counts its rows."""
        name, count = from_clause(table), 0
        source = logged, places = self._logged[name]
        values: Sequence[str] = [value_sql(logged.columns[at], quote(table.name)) for at in places]
        statement = f"{sql} RETURNING {', '.join(values).replace('%', '%%')}"
        for each in arguments:
            rows = self._connection.rows(statement, each)
            count += len(rows)
            if (size := self._size + len(rows)) < MOST_LOGGED_ROWS:
                read = [tuple(map(to_value, row)) for row in rows]
                self._entries.append((source, 1 if sql.startswith("INSERT") else -1, read))
                files, writes = self._expected[name]
                self._expected[name] = _Activity(files, writes + len(rows))
            self._size = size
        return count
