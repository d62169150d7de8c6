"""Runs the statements of one query on a connection, within its limits."""

import math
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from itertools import chain
from typing import TYPE_CHECKING, Any

from deductdb.errors import Error, LimitError
from deductdb.execution.answer import Answer
from deductdb.execution.context import Context
from deductdb.execution.sql.callbacks import CallbackDialect, Callbacks
from deductdb.execution.sql.dialects.base import SqlDialect
from deductdb.execution.sql.dialects.postgres import PostgresDialect
from deductdb.execution.sql.dialects.sqlite import SqliteDialect
from deductdb.execution.sql.monitor import Monitor
from deductdb.execution.sql.refusals import NO_LISTS, ConcurrentCommit, OverBudget, Unsupported
from deductdb.execution.sql.statements import SqlStatement, StatementBuilder
from deductdb.spool import Spool
from deductdb.storage.connection import Connection
from deductdb.storage.sqlite.connection import SqliteConnection
from deductdb.values.kinds import Row
from deductdb.values.nested import COMPOUND_TYPES

if TYPE_CHECKING:
    from deductdb.storage.postgres.connection import PostgresConnection

_OPERATIONS_PER_CHECK = 5000
_WORK_OF_AN_OPERATION = 2
_SHORTEST_TIMEOUT = 0.25
"""The ROLLBACK that follows a timeout has to finish within it too."""
_TIMEOUT_SLACK = 0.05
_LONGEST_TIMEOUT = 2**31 // 1000
_CANCELLED = "57014"
# Bad data, types that do not fit, limits of the server, and features that it lacks.
_BEYOND_POSTGRES = ("22", "42", "53200", "54", "0A")
_DENIED = "42501"
_BATCH_ROWS = 4096
_BATCHES_IN_MEMORY = 16


class FetchedAnswer(Answer):
    """The rows of a cursor. The first stay as Python objects, and the rest are spooled."""

    def __init__(self, cursor: Any, arity: int) -> None:
        self._size = 0
        self._first: list[Sequence[Row]] = []
        self._rest = Spool(LimitError)
        while batch := cursor.fetchmany(_BATCH_ROWS):
            self._size += len(batch)
            if len(self._first) < _BATCHES_IN_MEMORY:
                self._first.append(batch if arity else [()] * len(batch))
            else:
                self._rest.append([batch])

    def __len__(self) -> int:
        return self._size

    def batches(self) -> Iterator[Sequence[Row]]:
        yield from self._first
        yield from self._rest.column(0)


def only_selects(connection: Connection) -> bool:
    """Whether to run only SELECTs. Interrupting a write would roll back an open transaction."""
    return connection.dialect == "sqlite" and (connection.lent or connection.writes_open > 0)


class Runner(ABC):
    """Runs one query's statements, with its parameters."""

    dialect: Callable[[], SqlDialect]

    def __init__(self, connection: Connection, context: Context, monitor: Monitor) -> None:
        self.connection = connection
        self.context = context
        self.monitor = monitor
        self.parameters = dict(context.parameters)

    def builder(self) -> StatementBuilder:
        return StatementBuilder(self.dialect(), self.parameters)

    def execute(self, statement: SqlStatement) -> Any:
        return self.connection.execute(statement.sql, statement.arguments(self.parameters))

    def answer(self, statement: SqlStatement, arity: int) -> FetchedAnswer:
        with closing(self.execute(statement)) as cursor:
            return FetchedAnswer(cursor, arity)

    def insert(self, table: str, columns: list[str], rows: Iterable[Row]) -> None:
        rows = list(rows)
        if not COMPOUND_TYPES.isdisjoint(map(type, chain.from_iterable(rows))):
            raise Unsupported(NO_LISTS)
        marks = ", ".join(["?" if self.connection.dialect == "sqlite" else "%s"] * len(columns))
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})"
        self.connection.cursor().executemany(sql, rows)

    def drop(self, table: str) -> None:
        self.connection.execute(f"DROP TABLE {table}")

    def take_failure(self) -> bool:
        return False

    def one_snapshot(self) -> AbstractContextManager[None]:
        """Raises ConcurrentCommit unless all statements within saw the same committed rows."""
        return nullcontext()

    @abstractmethod
    def running(self) -> AbstractContextManager[None]:
        """Wraps a query's statements. A failure is undone, and raised as its real cause."""

    @abstractmethod
    def why_no_tables(self) -> str | None:
        """Why temporary tables cannot be made."""


class SqliteRunner(Runner):
    connection: SqliteConnection
    _hold: sqlite3.Cursor

    def __init__(self, connection: Connection, context: Context, budget: float) -> None:
        # Behind a proxy, statements run on another thread than this.
        is_direct = isinstance(connection.driver, sqlite3.Connection)
        clock = time.thread_time if is_direct else time.monotonic
        super().__init__(connection, context, Monitor(clock, budget, context.progress))
        self.dialect = SqliteDialect if only_selects(connection) else CallbackDialect
        self._callbacks: Callbacks | None = None

    def execute(self, statement: SqlStatement) -> Any:
        if statement.callbacks:
            with self._without_cursors():
                self._callbacks = self._callbacks or Callbacks(
                    self.connection.driver, self.monitor, self.parameters, self.context.functions
                )
                self._callbacks.install(statement.callbacks)
        return super().execute(statement)

    def take_failure(self) -> bool:
        if self._callbacks is None:
            return False
        failed, self._callbacks.failed = self._callbacks.failed, False
        return failed

    def why_no_tables(self) -> str | None:
        if not only_selects(self.connection):
            return None
        place = "on a connection that was lent" if self.connection.lent else "inside a transaction"
        return f"only SELECTs are run {place}"

    def drop(self, table: str) -> None:
        with self._without_cursors():
            super().drop(table)

    @contextmanager
    def _without_cursors(self) -> Iterator[None]:
        """While a cursor is open, SQLite neither drops a table nor replaces a function."""
        self._hold.close()
        yield
        self._hold = self.connection.hold()

    @contextmanager
    def running(self) -> Iterator[None]:
        driver = self.connection.driver
        # Stopping a statement rolls back, and whatever runs next must see the same snapshot.
        self._hold = self.connection.hold()
        driver.set_progress_handler(
            self.monitor.handler(_OPERATIONS_PER_CHECK * _WORK_OF_AN_OPERATION),
            _OPERATIONS_PER_CHECK,
        )
        try:
            try:
                yield
            finally:
                driver.set_progress_handler(None, 0)
        except BaseException as error:
            if not only_selects(self.connection):
                driver.rollback()
                driver.execute("BEGIN")
            cause = self._cause(error)
            raise cause from cause.__cause__
        finally:
            self._hold.close()

    def _cause(self, error: BaseException) -> BaseException:
        if isinstance(error, MemoryError):
            return LimitError(f"SQLite ran out of memory on {self.monitor.activity}")
        if not isinstance(error, sqlite3.Error):
            return error
        if self.monitor.stopped_by:
            return self.monitor.stopped_by
        if self._callbacks and (self._callbacks.was_interrupted() or "aggregate's" in str(error)):
            return KeyboardInterrupt()
        if getattr(error, "sqlite_errorname", None) in ("SQLITE_ERROR", "SQLITE_TOOBIG"):
            return Unsupported(f"SQLite stopped with: {error}")
        return error


class _PostgresWithFallback(PostgresDialect):
    has_fallback = True


class PostgresRunner(Runner):
    dialect = _PostgresWithFallback
    connection: "PostgresConnection"

    def __init__(self, connection: Connection, context: Context, budget: float) -> None:
        super().__init__(connection, context, Monitor(time.monotonic, budget, context.progress))
        self._timeout = self._longest = self.connection.own_timeout

    def _timeout_setting(self) -> str:
        """The statement that brings the timeout close to the time that is left, if it is not."""
        seconds = min(max(self.monitor.seconds_left, _SHORTEST_TIMEOUT), self._longest)
        if seconds <= self._timeout <= seconds + _TIMEOUT_SLACK:
            return ""
        self._timeout = seconds
        milliseconds = math.ceil(seconds * 1000) if seconds < _LONGEST_TIMEOUT else 0
        return f"SET LOCAL statement_timeout = {milliseconds}"

    def execute(self, statement: SqlStatement) -> Any:
        self.monitor.check(0)
        if setting := self._timeout_setting():
            self.connection.execute(setting)
        return super().execute(statement)

    def why_no_tables(self) -> str | None:
        [(allowed,)] = self.connection.rows(
            "SELECT has_database_privilege(current_database(), 'TEMPORARY')"
            " AND NOT current_setting('transaction_read_only')::boolean"
        )
        return None if allowed else "this role or transaction may not make temporary tables"

    @contextmanager
    def one_snapshot(self) -> Iterator[None]:
        if self.connection.repeatable_reads:
            yield
            return
        before, failure = self.connection.commit_marker(), None
        try:
            yield
        except Error as error:
            failure = error  # It too may come from rows that never existed together.
        if before is None or before != self.connection.commit_marker():
            raise ConcurrentCommit
        if failure:
            raise failure

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with self.connection.savepoint(keep=False, first=self._timeout_setting()):
                yield
                self.connection.check_snapshot()
        except self.connection.driver.Error as error:
            state = error.diag.sqlstate or ""
            if not state and isinstance(error, self.connection.driver.DataError):
                raise Unsupported(str(error)) from None
            if state == _CANCELLED and self.monitor.seconds_left <= 0:
                raise OverBudget from None
            if state.startswith(_BEYOND_POSTGRES) and state != _DENIED:
                reason = f"PostgreSQL stopped with: {error.diag.message_primary}"
                raise Unsupported(reason) from None
            raise


def runner_for(connection: Connection, context: Context, budget: float) -> Runner:
    return (SqliteRunner if connection.dialect == "sqlite" else PostgresRunner)(
        connection, context, budget
    )
