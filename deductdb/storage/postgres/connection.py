"""Transactions on a PostgreSQL connection, which may be somebody else's."""

import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import count, groupby
from operator import itemgetter
from typing import Any

import sqlalchemy

from deductdb.analysis.catalog import Column
from deductdb.errors import DatabaseError
from deductdb.spool import Spool
from deductdb.storage.awaiting import on_loop, stopped_by
from deductdb.storage.connection import (
    BATCH_ROWS,
    Arguments,
    Batches,
    Connection,
    TableColumns,
    TableName,
)
from deductdb.storage.failures import StaleSnapshot
from deductdb.storage.postgres import bulk, schema
from deductdb.storage.postgres.async_drivers import controls_transaction
from deductdb.storage.postgres.change_log import PostgresChangeLog
from deductdb.storage.postgres.row_log import PostgresRowLog
from deductdb.storage.reader import Batch
from deductdb.storage.stored import StoredTable, from_clause, select_values, value_sql
from deductdb.values.convert import to_value

_BYTEA = 17
_IDLE, _ACTIVE, _FAILED, _LOST = 0, 1, 3, 4
# Compiling costs more than it saves on the wild estimates for recursive queries.
_SETTINGS = """
    set_config('jit', 'off', true), set_config('extra_float_digits', '1', true),
    set_config('DateStyle', 'ISO', true), set_config('standard_conforming_strings', 'on', true),
    set_config('cursor_tuple_fraction', '1', true)
"""
_LOCK_TIMEOUT = (
    "CASE current_setting('lock_timeout') WHEN '0' THEN set_config('lock_timeout', '{}s', true) END"
)
_SITUATION = """
    current_setting('transaction_isolation') IN ('repeatable read', 'serializable'),
    extract(epoch FROM current_setting('statement_timeout')::interval)
"""
_READERS_SECONDS, _WRITERS_SECONDS = 5, 60
# On a primary, each commit changes the text of later snapshots. On a standby it need not.
_COMMITS = "CASE WHEN NOT pg_is_in_recovery() THEN txid_current_snapshot()::text END"
# While this stays the same, so does the part of the catalog that the session sees.
_CATALOG_STATE = f"""
    CASE WHEN txid_current_if_assigned() IS NULL THEN {_COMMITS} END
    || concat_ws(' ', '', {schema.DATABASE_IDENTITY}, current_schemas(true), current_user)
"""
# The settings are those that change the text of a value.
_STATE = f"""
    SELECT CASE WHEN txid_current_if_assigned() IS NULL THEN {_COMMITS} END,
           {schema.DATABASE_IDENTITY}, current_user::text, current_setting('TimeZone'),
           current_setting('IntervalStyle'), current_setting('lc_monetary'),
           current_setting('bytea_output'), current_setting('search_path')
"""
# A table with foreign partitions or children changes without a commit on this server.
_LOCAL_TABLES = """
    WITH RECURSIVE tree(name, root, member) AS (
        SELECT name, to_regclass(name)::oid, to_regclass(name)::oid FROM unnest(%s::text[]) AS name
        UNION SELECT name, root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member)
    SELECT name, root::bigint FROM tree JOIN pg_class ON oid = member
    GROUP BY name, root HAVING bool_and(relkind != 'f' AND relpersistence != 't')
"""
# The column is as of the snapshot, and the function is up to date. Lower ids are the catalog's.
_REWRITTEN = """
    SELECT oid::bigint FROM pg_class
    WHERE oid >= 16384 AND relkind IN ('r', 'm') AND relfilenode != pg_relation_filenode(oid)
"""
_LOCKED = """
    SELECT relation::regclass::text FROM pg_locks
    WHERE pid = pg_backend_pid() AND relation = ANY (%s::oid[])
"""
_SQL_TYPES = {
    "integer": "bigint", "boolean": "bigint", "float": "float8", "decimal": "numeric",
    "bytes": "bytea",
}  # fmt: skip
"""The type in which a column is read, where that is not text."""
_serials = count()


class PostgresConnection(Connection):
    dialect = "postgresql"
    _row_log: PostgresRowLog | None = None

    def __init__(
        self,
        connection: sqlalchemy.Connection,
        driver: Any,
        tracker: schema.SchemaTracker,
        *,
        lent: bool,
    ) -> None:
        super().__init__(driver, lent=lent)
        self.lender = connection
        self._tracker = tracker
        self._owns_snapshot = False
        self._abandoned = False
        self.own_timeout = math.inf
        """The seconds that a statement was allowed when the snapshot began."""
        self._schema_at_start: Sequence[Any] | None = None
        self._postponed: str | None = None
        """The end of a savepoint, which is needless if only a ROLLBACK follows."""

    def execute(self, sql: str, arguments: Arguments = ()) -> Any:
        self._end_savepoint()
        with nullcontext() if controls_transaction(sql) else stopped_by(self.driver.cancel):
            return super().execute(sql, arguments)

    def _end_savepoint(self) -> None:
        if ending := self._postponed:
            self._postponed = None
            self.execute(ending)

    def _in_lender(self, step: Callable[[], Any]) -> Any:
        return on_loop(step) if self.lender.dialect.is_async else step()

    def cursor(self) -> Any:
        """Any driver's, giving tuples and bytes whatever the connection's own settings."""
        self._end_savepoint()
        if self.lender.dialect.driver == "asyncpg":
            return self.driver.cursor()
        if self.lender.dialect.driver == "psycopg":
            return self.driver.cursor(row_factory=sys.modules["psycopg.rows"].tuple_row)
        extensions = sys.modules["psycopg2.extensions"]
        cursor = self.driver.cursor(cursor_factory=extensions.cursor)
        extensions.register_type(extensions.new_type((_BYTEA,), "BYTEA", _as_bytes), cursor)
        return cursor

    @property
    def _status(self) -> int:
        lost = self._abandoned or self.driver.closed
        return _LOST if lost else int(self.driver.info.transaction_status)

    @property
    def _is_unusable(self) -> bool:
        """Between statements. Ctrl-C inside the driver can leave a reply that nothing will read."""
        return self._status in (_ACTIVE, _LOST)

    def _in_transaction(self) -> bool:
        promised = self.lender.in_transaction() and not self.driver.autocommit
        return promised or self._status != _IDLE

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        nested = self._in_transaction()
        with (
            self._unprepared(),
            self.savepoint(keep=False) if nested else self._transaction(keep=False),
        ):
            settings = f"{_SETTINGS}, {_LOCK_TIMEOUT.format(_READERS_SECONDS)}"
            isolation = "" if nested else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;"
            tracker, tracked = self._tracker, self._tracker.tracked
            columns = f", {tracker.columns()}" if tracker.expects_change else ""
            self.repeatable_reads, timeout, state, *values = self._last_row(
                f"{isolation} SELECT {settings}; SELECT {_SITUATION}, {_CATALOG_STATE}{columns}"
            )
            self._schema_at_start = tracker.recall(state and (state, tracked), values)
            self._owns_snapshot, self.own_timeout = not nested, float(timeout) or math.inf
            try:
                yield
            finally:
                self._owns_snapshot = False
                self._schema_at_start = self._postponed = None

    def _last_row(self, statements: str) -> tuple[Any, ...]:
        """Runs statements in one round trip. psycopg2 keeps only the result of the last."""
        cursor = self.execute(statements)
        while self.lender.dialect.driver == "psycopg" and cursor.nextset():
            pass
        return tuple(cursor.fetchone())

    def commit_marker(self) -> str | None:
        """A text that changes whenever another transaction commits, if the server has one."""
        marker: str | None = self.rows(f"SELECT {_COMMITS}")[0][0]
        return marker

    def check_snapshot(self) -> None:
        """Raises StaleSnapshot if a table that has been read was rewritten since the snapshot.

        After another transaction's TRUNCATE or ALTER TABLE, older snapshots see the table empty.
        """
        if self._owns_snapshot and (rewritten := [oid for (oid,) in self.rows(_REWRITTEN)]):
            for (table,) in self.rows(_LOCKED, [rewritten]):
                raise StaleSnapshot(f"{table} was rewritten during the query", hint="try again")

    @contextmanager
    def _unprepared(self) -> Iterator[None]:
        """psycopg would prepare repeated statements, and drop the lender's after a rollback."""
        if self.lender.dialect.driver != "psycopg":
            yield
            return
        threshold, self.driver.prepare_threshold = self.driver.prepare_threshold, None
        try:
            yield
        finally:
            self.driver.prepare_threshold = threshold

    @contextmanager
    def write(self) -> Iterator[None]:
        nested = self._in_transaction()
        self.writes_open += 1
        try:
            with (
                self._row_log.savepoint() if self._row_log else nullcontext(),
                self.savepoint(keep=True) if nested else self._transaction(keep=True),
            ):
                if not nested:
                    # Constraint checks must see what was committed while they waited for a lock.
                    self.execute(
                        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"
                        f" SELECT {_LOCK_TIMEOUT.format(_WRITERS_SECONDS)}"
                    )
                yield
                if self._status == _FAILED:
                    raise DatabaseError("a statement failed, so the transaction is rolled back")
        finally:
            self.writes_open -= 1

    @contextmanager
    def _transaction(self, *, keep: bool) -> Iterator[None]:
        """Under autocommit, SQLAlchemy's transaction means nothing, and may be the caller's."""
        transaction = None if self.driver.autocommit else self._in_lender(self.lender.begin)
        try:
            if not transaction:
                self.execute("BEGIN")
            yield
            if keep and transaction:
                self._in_lender(transaction.commit)
            elif keep:
                self.execute("COMMIT")
        finally:
            if self._is_unusable:
                self._in_lender(self.lender.invalidate)
            elif not transaction and self._status != _IDLE:
                self.execute("ROLLBACK")
            if transaction:
                self._in_lender(self.lender.rollback)

    @contextmanager
    def savepoint(self, *, keep: bool, first: str = "") -> Iterator[None]:
        """`first` is a statement to run within it, in the same round trip."""
        name = f"deductdb_{next(_serials)}"
        ending = f"ROLLBACK TO {name}; RELEASE {name}"
        self.execute(f"SAVEPOINT {name}; {first}")
        try:
            yield
            if keep:
                ending = f"RELEASE {name}"
            elif self._owns_snapshot:
                self._postponed, ending = ending, ""
        finally:
            if ending and not self._is_unusable:
                self.execute(ending)

    def has_uncommitted_writes(self) -> bool:
        return self.writes_open > 0 or self.rows("SELECT txid_current_if_assigned()") != [(None,)]

    def modify(self, table: StoredTable, sql: str, arguments: Iterable[Arguments]) -> int:
        if self._row_log and self._row_log.wants(table, sql):
            return self._row_log.run(table, sql, arguments)
        with stopped_by(self.driver.cancel):
            return super().modify(table, sql, arguments)

    @contextmanager
    def logging_rows(self, logged: Collection[TableColumns]) -> Iterator[PostgresRowLog]:
        try:
            self._row_log = PostgresRowLog(self, logged)
            yield self._row_log
        finally:
            self._row_log = None

    def change_log(self) -> PostgresChangeLog:
        return PostgresChangeLog(self)

    def tables_under(self, view: StoredTable) -> list[TableName] | None:
        return schema.tables_under(self, view)

    def schema_version(self) -> Hashable:
        values, self._schema_at_start = self._schema_at_start, None
        return self._tracker.fingerprint(
            values or self.rows(f"SELECT {self._tracker.columns()}")[0]
        )

    def table_names(self) -> Mapping[str, TableName]:
        return schema.table_names(self)

    def describe(self, name: TableName) -> StoredTable:
        identity, table = schema.describe(self, name)
        self._tracker.track(self, identity)
        return table

    def describe_query(self, name: str, query: str) -> StoredTable:
        return schema.describe_query(self, name, query)

    def read(self, table: StoredTable, columns: Sequence[int], threads: int) -> Batches:
        wanted = [table.columns[index] for index in columns]
        if select := bulk.ranges_select(self, table, wanted):
            for ranges in self._fetch(select, bulk.RANGES_AT_ONCE):
                yield from map(bulk.batch_of, ranges)
            return
        for rows in self._fetch(select_values(table, wanted)):
            yield _batch(rows, wanted, range(len(wanted)))

    def read_together(self, tables: Sequence[tuple[StoredTable, Sequence[int]]]) -> list[Spool]:
        """The batches of several tables, read by one statement and so from one snapshot.

        It is a UNION ALL, whose first column numbers the table. The tables share the other columns
        by type. A slot is a type, and a number among the table's columns of that type.
        """
        wanted = [[table.columns[index] for index in columns] for table, columns in tables]
        by_slot = list(map(_by_slot, wanted))
        slots = list(dict.fromkeys(slot for columns in by_slot for slot in columns))
        selects = []
        for number, ((table, _), columns) in enumerate(zip(tables, by_slot, strict=True)):
            values = [
                f"CAST({value_sql(columns[slot]) if slot in columns else 'NULL'} AS {slot[0]})"
                for slot in slots
            ]
            outputs = ", ".join([str(number), *values])
            selects.append(f"SELECT {outputs} FROM {from_clause(table)} AS t")
        spools = [Spool() for _ in tables]
        for rows in self._fetch(" UNION ALL ".join(selects)):
            for number, part in groupby(rows, itemgetter(0)):
                places = [1 + slots.index(slot) for slot in by_slot[number]]
                spools[number].append([_batch(list(part), wanted[number], places)])
        return spools

    def _fetch(self, select: str, at_once: int = BATCH_ROWS) -> Iterator[list[tuple[Any, ...]]]:
        name = f"deductdb_{next(_serials)}"
        self.execute(f"DECLARE {name} NO SCROLL CURSOR FOR {select}")
        self.check_snapshot()
        while rows := self.rows(f"FETCH {at_once} FROM {name}"):
            yield rows
        self.execute(f"CLOSE {name}")

    def versions(self, tables: Sequence[StoredTable]) -> list[Hashable | None]:
        [state] = self.rows(_STATE)
        names = [None if table.is_computed else from_clause(table) for table in tables]
        ids = dict(self.rows(_LOCAL_TABLES, [names])) if state[0] and any(names) else {}
        return [(ids[name], state) if name in ids else None for name in names]

    def after_fork(self) -> None:
        """Disconnects a child from a socket in use, so that nothing it does reaches the server."""
        if self.thread is not None and self._status != _LOST:
            self._abandoned = True
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.driver.fileno(), inheritable=False)

    def orders_by_code_point(self) -> bool:
        return self.driver.info.parameter_status("server_encoding") in ("UTF8", "LATIN1")


def _by_slot(columns: Sequence[Column]) -> dict[tuple[str, int], Column]:
    counts: Counter[str] = Counter()
    slots = {}
    for column in columns:
        kind = _SQL_TYPES.get(column.type, "text")
        slots[kind, counts[kind]] = column
        counts[kind] += 1
    return slots


def _batch(
    rows: Sequence[tuple[Any, ...]], columns: Sequence[Column], places: Sequence[int]
) -> Batch:
    values = [[row[place] for row in rows] for place in places]
    for index, column in enumerate(columns):
        if column.type == "decimal":
            # An infinite numeric is a float to us.
            values[index] = list(map(to_value, values[index]))
    return Batch(len(rows), values)


def _as_bytes(text: str | None, cursor: Any) -> bytes | None:
    return None if text is None else bytes(sys.modules["psycopg2"].BINARY(text, cursor))
