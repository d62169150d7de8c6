"""The rows that the statements of one transaction insert and delete, from SQLite's RETURNING."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from deductdb.storage.connection import MOST_LOGGED_ROWS, TableColumns
from deductdb.storage.sqlite.changes import folded_name, side_effects, target_of
from deductdb.storage.stored import StoredColumn, StoredTable, from_clause, quote
from deductdb.storage.tables import columns_of
from deductdb.values.kinds import Row

_SIGNS = {"INSERT INTO": 1, "DELETE FROM": -1}


class RowLog:
    """A table's rows are *certain* while every statement that could reach it has returned them.

    A trigger or a foreign key action shows in `total_changes`, which then exceeds the statement's
    own count. The rows that REPLACE deletes do not, so a table that asks for it is never certain.
    """

    def __init__(
        self, driver: sqlite3.Connection, logged: Collection[TableColumns], shared: bool = False
    ) -> None:
        """A driver is `shared` if its owner can run statements that do not come through here."""
        self._driver = driver
        self._logged = set(logged)
        self._accounted = self._activity() if shared else None
        self._entries: list[tuple[TableColumns, int, list[Row]]] = []
        self._size = 0
        self._uncertain: frozenset[str | None] = frozenset()
        """Folded names of tables. None stands for every table."""

    def _activity(self) -> int:
        """A count that grows with each row written, and with each change to the schema."""
        return self._driver.total_changes + int(self._rows("PRAGMA schema_version")[0][0])

    def _rows(self, sql: str, *parameters: object) -> list[Any]:
        cursor = self._driver.cursor()
        cursor.row_factory = None
        return cursor.execute(sql, parameters).fetchall()

    def include(self, sources: Iterable[TableColumns]) -> None:
        """Logs more tables. Nothing may have been written yet."""
        self._logged.update(sources)

    def certain_changes(self) -> dict[TableColumns, Counter[Row]]:
        if self._accounted is not None and self._accounted != self._activity():
            return {}
        found = ((source, self.changes(source)) for source in self._logged)
        return {source: delta for source, delta in found if delta is not None}

    def changes(self, source: TableColumns) -> Counter[Row] | None:
        """How many copies of each row have come, or if negative gone. None if not certain."""
        if source not in self._logged or not self._driver.in_transaction:
            return None
        if not self._uncertain.isdisjoint((None, folded_name(source[0].name))):
            return None
        net: Counter[Row] = Counter()
        for logged, sign, rows in self._entries:
            if logged == source:
                (net.update if sign > 0 else net.subtract)(rows)
        return net

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Forgets the statements of a block that fails, which the caller then rolls back."""
        kept, uncertain = len(self._entries), self._uncertain
        try:
            yield
        except Exception:
            del self._entries[kept:]
            self._uncertain = uncertain
            raise
        except BaseException:
            self._uncertain = frozenset([None])  # The rollback may be interrupted too.
            raise

    def run(
        self, cursor: sqlite3.Cursor, sql: str, parameters: Any, affected: Collection[str | None]
    ) -> None:
        """Runs a statement that may change the `affected` tables."""
        if self._accounted is None:
            self._run(cursor, sql, parameters, affected)
            return
        before = self._activity()
        self._run(cursor, sql, parameters, affected)
        self._accounted += self._activity() - before

    def _run(
        self, cursor: sqlite3.Cursor, sql: str, parameters: Any, affected: Collection[str | None]
    ) -> None:
        before, total = self._uncertain, self._driver.total_changes
        self._uncertain = before.union(affected)
        verb = sql[: len("INSERT INTO")]
        if verb not in _SIGNS or None in affected or " ON CONFLICT " in sql or "RETURNING" in sql:
            sqlite3.Cursor.execute(cursor, sql, parameters)
            return
        reached = [each for each in self._logged if folded_name(each[0].name) in affected]
        written = [each for each in reached if sql.startswith(f"{verb} {from_clause(each[0])} ")]
        named = [each for each in reached if folded_name(each[0].name) == target_of(sql)]
        columns = [columns_of(table)[place] for table, places in written for place in places]
        respelled = not all(column.reading.startswith("+{}") for column in columns)
        if written != named or respelled or (written and not self._can_return(written[0][0])):
            sqlite3.Cursor.execute(cursor, sql, parameters)
            return
        # Without the plus, some versions give every value the affinity of the first column.
        values = [f"+{quote(column.name)}" for column in columns]
        returning = f" RETURNING {', '.join(values) or 1}" if written else ""
        rows = sqlite3.Cursor.execute(cursor, sql + returning, parameters).fetchall()
        if self._driver.total_changes - total != (len(rows) if written else cursor.rowcount):
            before = before.union(side_effects(target_of(sql) or "", self._driver))
        rows, start = _as_read(rows, columns), 0
        for source in written:
            stop = start + len(source[1])
            self._entries.append((source, _SIGNS[verb], [row[start:stop] for row in rows]))
            start = stop
        self._size += len(rows)
        self._uncertain = before

    def _can_return(self, table: StoredTable) -> bool:
        listing = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?"
        found = self._rows(listing, table.name)
        return (
            bool(found) and "replace" not in found[0][0].lower() and self._size < MOST_LOGGED_ROWS
        )


def _as_read(rows: list[Row], columns: Sequence[StoredColumn]) -> list[Row]:
    """RETURNING may give a whole REAL as the integer that it is stored as."""
    reals = [column.declared == "real" for column in columns]
    if not any(reals):
        return rows
    pairs = (zip(row, reals, strict=True) for row in rows)
    return [tuple(float(v) if real and type(v) is int else v for v, real in row) for row in pairs]


class LoggingCursor(sqlite3.Cursor):
    """Runs its statements through a `RowLog`."""

    log: RowLog
    record: Callable[[str], Collection[str | None]]
    """Gives the tables that a statement may change."""

    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        if (affected := self.record(sql)) or sql.startswith(("CREATE", "DROP")):
            self.log.run(self, sql, parameters, affected)
            return self
        return super().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Iterable[Any], /) -> Self:
        for each in parameters:
            self.execute(sql, each)
        return self
