"""Transactions on a SQLite connection, which may be somebody else's."""

import os
import sqlite3
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from itertools import count
from typing import NoReturn

from deductdb.errors import DatabaseError
from deductdb.storage.connection import Batches, Connection, TableColumns, TableName
from deductdb.storage.failures import inherited_error
from deductdb.storage.sqlite import schema
from deductdb.storage.sqlite.bulk import read_table
from deductdb.storage.sqlite.change_log import SqliteChangeLog
from deductdb.storage.sqlite.changes import FileMonitor, RecordingCursor, WriteLog, tables_under
from deductdb.storage.sqlite.gate import ReaderGate
from deductdb.storage.sqlite.row_log import LoggingCursor, RowLog
from deductdb.storage.stored import StoredTable, quote

# A statement that has not given its last row keeps SQLite's read transaction open.
_UNFINISHED_SELECT = "SELECT (SELECT 1 FROM sqlite_master) UNION ALL SELECT 1"
_SECONDS_TO_RECLAIM = 2.0
_serials = count()
_inherited: list[tuple[str, sqlite3.Connection]] = []
"""The files that a connection had locked when this process was forked, each with its driver."""


class SqliteConnection(Connection):
    dialect = "sqlite"
    driver: sqlite3.Connection

    owner_will_commit = False
    """Whether the lender is in a transaction that the driver has yet to begin."""
    reopen: "Callable[[], SqliteConnection | None] | None" = None
    """Opens the same file again, on a connection that never waits for a lock."""
    recover: Callable[[], None] | None = None
    """Undoes the unfinished write of a killed process, which a read-only connection cannot."""
    gate: ReaderGate | None = None
    file: FileMonitor | None = None
    row_log: RowLog | None = None
    """Takes the rows that the open transaction writes."""

    def __init__(self, driver: sqlite3.Connection, *, lent: bool, path: str | None = None) -> None:
        self._serial = next(_serials)
        self._files = {} if lent else {"main": path or ""}
        """The path of each schema, in the order in which SQLite looks for a name."""
        self._log = WriteLog()
        self._lent_state: tuple[int, int] | None = None
        """The generation of a lent connection's file, and how many rows it had changed by then."""
        self._committed_schema: tuple[object, Hashable] = (None, None)
        super().__init__(driver, lent=lent)

    def cursor(self) -> sqlite3.Cursor:
        if self.writes_open and not self.running_plan and (self.row_log or not self.lent):
            recording: LoggingCursor | RecordingCursor
            if self.row_log:
                recording = self.driver.cursor(LoggingCursor)
                recording.log = self.row_log
            else:
                recording = self.driver.cursor(RecordingCursor)
            recording.record = lambda sql: self._log.record(sql, self.schema_version, self.driver)
            recording.row_factory = None
            return recording
        cursor = self.driver.cursor()
        cursor.row_factory = None
        return cursor

    @property
    def _paths(self) -> list[str]:
        """A database in memory has no path, or one that is not absolute."""
        return [path for path in self._files.values() if os.path.isabs(path)]

    @property
    def in_memory(self) -> bool:
        return not self._paths

    def has_uncommitted_writes(self) -> bool:
        return self.driver.in_transaction if self.lent else self.writes_open > 0

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        if self.lent:
            with schema.text_as(str, self):
                self._inspect_lent()
                with closing(self.hold()):
                    yield
        elif self.writes_open:
            yield
        else:
            with self.gate.reading() if self.gate else nullcontext(), self._transaction("BEGIN"):
                if self.recover:
                    self._begin_reading(self.recover)
                yield

    def _inspect_lent(self) -> None:
        """Its owner may have attached, detached, deserialized or overwritten any database."""
        listed = sorted(self.rows("PRAGMA database_list"), key=lambda row: row[1] != "temp")
        files = {name: path for _, name, path in listed}
        main = files["main"]
        if main != self._files.get("main"):
            self.file = FileMonitor(main, f"{main}-wal") if os.path.isabs(main) else None
        self._files = files
        if _inherited:
            refuse_inherited(self._paths)
        before = self._lent_state
        now = (self.file.generation(), self.driver.total_changes) if self.file else None
        self._lent_state = now
        if before and now and before[0] != now[0] and before[1] == now[1]:
            # SQLite keeps its cached pages if a new file's header has the old change counter.
            self.execute("PRAGMA shrink_memory")

    def _begin_reading(self, recover: Callable[[], None]) -> None:
        try:
            self.rows("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK":
                raise
            recover()

    def hold(self) -> sqlite3.Cursor:
        """Keeps the read transaction open, even through a rollback, until the cursor is closed."""
        return self.cursor().execute(_UNFINISHED_SELECT)

    @contextmanager
    def write(self) -> Iterator[None]:
        if self.lent:
            with schema.text_as(str, self):
                self._inspect_lent()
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
            if not (self.writes_open or self.lent):
                self._log.end_transaction()
                if self.file:
                    self.file.accept_own_write()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        try:
            self.execute(begin)
            yield
            if self.driver.in_transaction:
                self.execute("COMMIT")
        finally:
            if _is_open(self.driver) and self.driver.in_transaction:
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

    @contextmanager
    def logging_rows(self, logged: Collection[TableColumns]) -> Iterator[RowLog]:
        """It joins the log that the transaction may already have."""
        outer = self.row_log
        log = outer or RowLog(self.driver, (), shared=self.lent)
        # What a write can reach is worked out from the main schema alone.
        temporary = "SELECT 1 FROM sqlite_temp_master WHERE type = 'trigger'"
        if not self.lent or not (self._files.keys() - {"main", "temp"} or self.rows(temporary)):
            log.include(logged)
        try:
            self.row_log = log
            yield log
        finally:
            self.row_log = outer

    def change_log(self) -> SqliteChangeLog:
        return SqliteChangeLog(self, list(self._files))

    def tables_under(self, view: StoredTable) -> list[TableName] | None:
        names = tables_under(view.name, self.driver)
        is_main = schema.schema_of(self, view, list(self._files)) == "main"
        return [(None, name) for name in names] if names is not None and is_main else None

    def _counter(self, pragma: str, schema: str = "main") -> Hashable:
        return self.rows(f"PRAGMA {quote(schema)}.{pragma}")[0]

    def schema_version(self) -> Hashable:
        """SQLite's counters save reading the schema, where they are sure to identify it.

        They are not in a transaction, since a rollback winds them back, nor for a database that
        the lender can swap for another.
        """
        schemas = list(self._files)
        if self.lent and not (self.file and {"main", "temp"}.issuperset(schemas)):
            return schema.fingerprint(self, schemas)
        counters = self._lent_state, [self._counter("schema_version", name) for name in schemas]
        if counters == self._committed_schema[0]:
            return self._committed_schema[1]
        fingerprint = schema.fingerprint(self, schemas)
        if not self.has_uncommitted_writes():
            self._committed_schema = (counters, fingerprint)
        return fingerprint

    def table_names(self) -> Mapping[str, TableName]:
        return schema.table_names(self, list(self._files))

    def describe(self, name: TableName) -> StoredTable:
        return schema.describe(self, name, list(self._files))

    def describe_query(self, name: str, query: str) -> StoredTable:
        return schema.describe_query(self, name, query)

    def read(self, table: StoredTable, columns: Sequence[int], threads: int) -> Batches:
        return read_table(self, table, columns, self._sibling, threads)

    @contextmanager
    def _sibling(self) -> Iterator[Connection | None]:
        """Another connection with the same snapshot, if there can be one.

        There can be without a write-ahead log, since nobody commits while this one is reading.
        """
        with ExitStack() as stack:
            sibling = None
            if self.reopen and not self.writes_open and self._locks_out_writers():
                # It fails at once, where it would otherwise wait for a writer that waits for us.
                with suppress(sqlite3.Error, OSError):
                    if other := self.reopen():
                        stack.callback(other.driver.close)
                        stack.enter_context(closing(other.hold()))
                        sibling = other
            yield sibling

    def lock_version(self) -> Hashable | None:
        if self.in_memory or self.has_uncommitted_writes() or not self._locks_out_writers():
            return None
        return tuple(self._counter("data_version", name) for name in self._files if name != "temp")

    def _locks_out_writers(self) -> bool:
        return self.rows("PRAGMA main.journal_mode") != [("wal",)]

    def versions(self, tables: Sequence[StoredTable]) -> list[Hashable | None]:
        """`data_version` counts the commits of other connections, and the log our own writes."""
        if self.file and not self.lent:
            self.file.settle()
        others = self._serial, self._counter("data_version")
        own = self._lent_version if self.lent else lambda table: self._log.version(table.name)
        found = (None if table.is_computed else own(table) for table in tables)
        return [version and (others, version) for version in found]

    def final_versions(self, tables: Sequence[StoredTable]) -> list[Hashable]:
        """What `versions` will give after the open write, until another connection commits."""
        others = self._serial, self._counter("data_version")
        return [(others, self._log.final_version(table.name)) for table in tables]

    def _lent_version(self, table: StoredTable) -> Hashable | None:
        """Only the main file is sure to be the same database from one query to the next."""
        if self.has_uncommitted_writes() or not self.file:
            return None
        if schema.schema_of(self, table, list(self._files)) != "main":
            return None
        return self._lent_state, self._counter("schema_version")

    def orders_by_code_point(self) -> bool:
        return self.rows("PRAGMA encoding") == [("UTF-8",)]

    def after_fork(self) -> None:
        """Abandons a connection that held file locks, which the child has not inherited.

        Even closing it could roll back the parent's transaction, or delete its write-ahead log.
        """
        if not _is_open(self.driver):
            return
        if self.in_memory:
            if self.thread not in (None, threading.get_ident()) and not self._reclaim():
                self._abandon()
            return
        busy = self.thread is not None or not self.lent or self.driver.in_transaction
        if locked := [path for path in self._paths if busy or os.path.exists(f"{path}-wal")]:
            _inherited.extend((os.path.realpath(path), self.driver) for path in locked)
            self._abandon()

    def _reclaim(self) -> bool:
        """Rolls back the work of a thread that the fork left behind, unless it was in SQLite."""
        if self.lent or self.running_plan:
            return False
        rollback = threading.Thread(target=self.driver.rollback, daemon=True)
        rollback.start()
        rollback.join(_SECONDS_TO_RECLAIM)
        self.thread, self.writes_open = None, 0
        self._log.end_transaction()
        return not rollback.is_alive()

    def _abandon(self) -> None:
        import ctypes

        # The extra reference keeps Python from closing it at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.driver))
        self.driver = _AbandonedDriver()  # type: ignore[assignment]


class _AbandonedDriver:
    """Lets the `with` blocks that were open at a fork end in the child, and refuses all else."""

    in_transaction = False
    text_factory = str

    def close(self) -> None:
        pass

    def __getattr__(self, name: str) -> NoReturn:
        raise inherited_error("the SQLite connection")


def _is_open(driver: sqlite3.Connection) -> bool:
    try:
        return not isinstance(driver, _AbandonedDriver) and driver.total_changes >= 0
    except sqlite3.ProgrammingError:
        return False


def refuse_inherited(paths: Iterable[str]) -> None:
    """SQLite tracks locks for a whole process, so a new connection would not take its own."""
    for locked, driver in _inherited:
        if _is_open(driver) and locked in map(os.path.realpath, paths):
            raise inherited_error(locked)
