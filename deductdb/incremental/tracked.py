"""Following tracked tables through their change logs."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping

from deductdb.analysis.catalog import Table
from deductdb.storage.connection import Connection
from deductdb.storage.stored import StoredTable
from deductdb.values.kinds import Row

_MOST_PASSES = 4


class LogReader:
    """One reader's position in the log of each tracked table that it follows."""

    def __init__(self, columns: Mapping[Table, tuple[int, ...]]) -> None:
        self._columns = columns
        self._accepted: dict[StoredTable, Hashable] = {}
        self._polled: dict[StoredTable, Hashable] = {}

    def poll(self, connection: Connection, found: dict[Table, Counter[Row] | None]) -> None:
        """Corrects what was `found` of the tables that may have changed, where they have logs."""
        self._polled = dict(self._accepted)
        if any(table in self._polled for table in found):
            self._read_logs(connection, found)
        for table, delta in found.items():
            if delta is None and isinstance(table, StoredTable):
                self._polled.pop(table, None)
                if (position := connection.change_log().position(table)) is not None:
                    self._polled[table] = position

    def _read_logs(self, connection: Connection, found: dict[Table, Counter[Row] | None]) -> None:
        """Where each statement has its own snapshot, it goes on until all logs stand still."""
        log = connection.change_log()
        deltas: dict[StoredTable, Counter[Row]] = {table: Counter() for table in self._polled}
        if connection.repeatable_reads:
            deltas = {table: delta for table, delta in deltas.items() if table in found}
        for _ in range(_MOST_PASSES):
            has_moved = False
            for table in list(deltas):
                if (logged := log.since(table, self._polled[table])) is None:
                    found[table] = None
                    del deltas[table]
                    continue
                self._polled[table] = logged.position
                has_moved |= bool(logged.changes)
                for row, count in logged.changes:
                    deltas[table][tuple(row[at] for at in self._columns[table])] += count
            if connection.repeatable_reads or not has_moved or len(self._columns) == 1:
                for table, delta in deltas.items():
                    found[table] = delta
                return
        for table in deltas:
            found[table] = None

    def accept(self, connection: Connection, reread: Collection[Table]) -> None:
        """A table that was read by a later statement has no position, unless it stood still."""
        polled = dict(self._polled)
        for table, position in () if connection.repeatable_reads else self._polled.items():
            if table in reread:
                logged = connection.change_log().since(table, position)
                if logged is None or logged.changes:
                    del polled[table]
        self._accepted = polled
