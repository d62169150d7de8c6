"""Transactions on a SQLite connection, which may be somebody else's."""

import sqlite3
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from itertools import count

from deductdb.errors import DatabaseError
from deductdb.storage.connection import Batches, Connection, TableName
from deductdb.storage.sqlite import schema
from deductdb.storage.sqlite.bulk import read_table
from deductdb.storage.sqlite.gate import Gate
from deductdb.storage.stored import StoredTable, quote

# A statement that has not given its last row keeps SQLite's read transaction open.
_HOLD_STILL = "SELECT (SELECT 1 FROM sqlite_master) UNION ALL SELECT 1"
_serials = count()


class SqliteConnection(Connection):
    dialect = "sqlite"
    driver: sqlite3.Connection

    def __init__(self, driver: sqlite3.Connection, *, lent: bool) -> None:
        super().__init__(driver, lent=lent)
        self.owner_will_commit = False
        """Whether the lender is in a transaction that the driver has yet to begin."""
        self.reopen: Callable[[], SqliteConnection | None] | None = None
        """Opens the same file again, on a connection that never waits for a lock."""
        self.recover: Callable[[], None] | None = None
        """Undoes the unfinished write of a killed process, which a read-only connection cannot."""
        self.gate: Gate | None = None
        self._serial = next(_serials)
        self._writes_done = 0
        self._committed_schema: tuple[Hashable, Hashable] = (None, None)

    def cursor(self) -> sqlite3.Cursor:
        cursor = self.driver.cursor()
        cursor.row_factory = None
        return cursor

    @property
    def _uncommitted(self) -> bool:
        return self.driver.in_transaction if self.lent else self.writes_open > 0

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        if self.lent:
            with schema.text_as(str, self), closing(self.hold()):
                yield
        elif self.writes_open:
            yield
        else:
            with self.gate.reading() if self.gate else nullcontext(), self._transaction("BEGIN"):
                if self.recover:
                    self._begin_reading(self.recover)
                yield

    def _begin_reading(self, recover: Callable[[], None]) -> None:
        try:
            self.rows("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK":
                raise
            recover()

    def hold(self) -> sqlite3.Cursor:
        """Keeps the snapshot, even through a rollback, until the cursor is closed."""
        return self.cursor().execute(_HOLD_STILL)

    @contextmanager
    def write(self) -> Iterator[None]:
        if self.writes_open:
            self._require_transaction()
        elif self.owner_will_commit and not self.driver.in_transaction:
            self.execute("BEGIN IMMEDIATE")
        nested = self.driver.in_transaction
        self.writes_open += 1
        try:
            with self._savepoint() if nested else self._transaction("BEGIN IMMEDIATE"):
                with schema.text_as(str, self):
                    yield
                self._require_transaction()
        finally:
            self.writes_open -= 1
            self._writes_done += 1

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        try:
            self.execute(begin)
            yield
            if self.driver.in_transaction:
                self.execute("COMMIT")
        finally:
            if self.driver.in_transaction:
                self.execute("ROLLBACK")

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        name = f"deductdb_{next(_serials)}"
        self.execute(f"SAVEPOINT {name}")
        try:
            yield
        except BaseException:
            if self.driver.in_transaction:
                self.execute(f"ROLLBACK TO {name}")
            raise
        finally:
            if self.driver.in_transaction:
                self.execute(f"RELEASE {name}")

    def _require_transaction(self) -> None:
        if not self.driver.in_transaction:
            raise DatabaseError("the transaction ended early, as SQLite ends one on a grave error")

    def _schemas(self) -> list[str]:
        """In the order in which SQLite looks for a name."""
        if not self.lent:
            return ["main"]
        names = [name for _, name, _ in self.rows("PRAGMA database_list")]
        return sorted(names, key=lambda name: name != "temp")

    def _counters(self, pragma: str, schemas: list[str]) -> Hashable:
        return tuple((name, *self.rows(f"PRAGMA {quote(name)}.{pragma}")) for name in schemas)

    def schema_version(self) -> Hashable:
        # A rollback winds SQLite's counters back, so only committed ones identify a schema.
        schemas = self._schemas()
        counters = self._counters("schema_version", schemas)
        if counters == self._committed_schema[0]:
            return self._committed_schema[1]
        fingerprint = schema.fingerprint(self, schemas)
        if not self._uncommitted:
            self._committed_schema = (counters, fingerprint)
        return fingerprint

    def table_names(self) -> Mapping[str, TableName]:
        return schema.table_names(self, self._schemas())

    def describe(self, name: TableName) -> StoredTable:
        return schema.describe(self, name, self._schemas())

    def describe_query(self, name: str, query: str) -> StoredTable:
        return schema.describe_query(self, name, query)

    def read(self, table: StoredTable, columns: Sequence[int], threads: int) -> Batches:
        return read_table(self, table, columns, self._twin, threads)

    @contextmanager
    def _twin(self) -> Iterator[Connection | None]:
        """Without a write-ahead log, nobody can commit while this connection is reading."""
        with ExitStack() as stack:
            twin = None
            if self.reopen and not self.writes_open and self._locks_out_writers():
                # It fails at once, where it would otherwise wait for a writer that waits for us.
                with suppress(sqlite3.Error, OSError):
                    if other := self.reopen():
                        stack.callback(other.driver.close)
                        stack.enter_context(closing(other.hold()))
                        twin = other
            yield twin

    def _locks_out_writers(self) -> bool:
        return self.rows("PRAGMA main.journal_mode") != [("wal",)]

    def version(self, table: StoredTable) -> Hashable | None:
        if table.is_computed or self._uncommitted:
            return None
        # On our own connection, total_changes would count the rows of temporary tables too.
        own_writes = self.driver.total_changes if self.lent else self._writes_done
        schemas = self._schemas()
        counters = [self._counters(name, schemas) for name in ("data_version", "schema_version")]
        return (self._serial, own_writes, *counters)

    def orders_by_code_point(self) -> bool:
        return self.rows("PRAGMA encoding") == [("UTF-8",)]
