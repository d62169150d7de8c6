"""Transactions on a PostgreSQL connection, which may be somebody else's."""

import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import sqlalchemy

from deductdb.errors import DatabaseError
from deductdb.storage.connection import BATCH_ROWS, Batches, Connection, TableName
from deductdb.storage.postgres import schema
from deductdb.storage.reader import Batch
from deductdb.storage.stored import StoredTable, select_values
from deductdb.values.convert import to_value

_BYTEA = 17
_IDLE, _FAILED, _LOST = 0, 3, 4
# Compiling costs more than it saves on the wild estimates for recursive queries.
_SETTINGS = (
    "SET LOCAL jit = off; SET LOCAL extra_float_digits = 1; SET LOCAL DateStyle = ISO;"
    " SET LOCAL standard_conforming_strings = on; SET LOCAL cursor_tuple_fraction = 1"
)
_PATIENCE = (
    "SELECT set_config('lock_timeout', '{}s', true) WHERE current_setting('lock_timeout') = '0'"
)
_READERS_SECONDS, _WRITERS_SECONDS = 5, 60
_serials = count()


class PostgresConnection(Connection):
    dialect = "postgresql"

    def __init__(
        self, connection: sqlalchemy.Connection, changes: schema.SchemaTracker, *, lent: bool
    ) -> None:
        super().__init__(connection.connection.driver_connection, lent=lent)
        self._connection = connection
        self._changes = changes

    def cursor(self) -> Any:
        """Either driver's, giving tuples and bytes whatever the connection's own settings."""
        if self._connection.dialect.driver == "psycopg":
            return self.driver.cursor(row_factory=sys.modules["psycopg.rows"].tuple_row)
        extensions = sys.modules["psycopg2.extensions"]
        cursor = self.driver.cursor(cursor_factory=extensions.cursor)
        extensions.register_type(extensions.new_type((_BYTEA,), "BYTEA", _as_bytes), cursor)
        return cursor

    @property
    def _status(self) -> int:
        return _LOST if self.driver.closed else int(self.driver.info.transaction_status)

    def _in_transaction(self) -> bool:
        promised = self._connection.in_transaction() and not self.driver.autocommit
        return promised or self._status != _IDLE

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        nested = self._in_transaction()
        with (
            self._unprepared(),
            self.savepoint(keep=False) if nested else self._transaction(keep=False),
        ):
            isolation = "" if nested else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; "
            self.execute(f"{isolation}{_SETTINGS}; {_PATIENCE.format(_READERS_SECONDS)}")
            yield

    @contextmanager
    def _unprepared(self) -> Iterator[None]:
        """psycopg would prepare repeated statements, and drop the lender's after a rollback."""
        if self._connection.dialect.driver != "psycopg":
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
            with self.savepoint(keep=True) if nested else self._transaction(keep=True):
                if not nested:
                    self.execute(_PATIENCE.format(_WRITERS_SECONDS))
                yield
                if self._status == _FAILED:
                    raise DatabaseError("a statement failed, so the transaction is rolled back")
        finally:
            self.writes_open -= 1

    @contextmanager
    def _transaction(self, *, keep: bool) -> Iterator[None]:
        """Under autocommit, SQLAlchemy's transaction means nothing, and may be the caller's."""
        transaction = None if self.driver.autocommit else self._connection.begin()
        try:
            if not transaction:
                self.execute("BEGIN")
            yield
            if keep and transaction:
                transaction.commit()
            elif keep:
                self.execute("COMMIT")
        finally:
            if self._status == _LOST:
                self._connection.invalidate()
            elif not transaction and self._status != _IDLE:
                self.execute("ROLLBACK")
            if transaction:
                self._connection.rollback()

    @contextmanager
    def savepoint(self, *, keep: bool) -> Iterator[None]:
        name = f"deductdb_{next(_serials)}"
        ending = f"ROLLBACK TO {name}; RELEASE {name}"
        self.execute(f"SAVEPOINT {name}")
        try:
            yield
            if keep:
                ending = f"RELEASE {name}"
        finally:
            if self._status != _LOST:
                self.execute(ending)

    def schema_version(self) -> Hashable:
        return self._changes.fingerprint(self)

    def table_names(self) -> Mapping[str, TableName]:
        return schema.table_names(self)

    def describe(self, name: TableName) -> StoredTable:
        identity, table = schema.describe(self, name)
        self._changes.watch(self, identity)
        return table

    def describe_query(self, name: str, query: str) -> StoredTable:
        return schema.describe_query(self, name, query)

    def read(self, table: StoredTable, columns: Sequence[int], threads: int) -> Batches:
        wanted = [table.columns[index] for index in columns]
        name = f"deductdb_{next(_serials)}"
        self.execute(f"DECLARE {name} NO SCROLL CURSOR FOR {select_values(table, wanted)}")
        while rows := self.rows(f"FETCH {BATCH_ROWS} FROM {name}"):
            values = [[row[place] for row in rows] for place in range(len(wanted))]
            for place, column in enumerate(wanted):
                if column.type == "decimal":
                    # An infinite numeric is a float to us.
                    values[place] = list(map(to_value, values[place]))
            yield Batch(len(rows), values)
        self.execute(f"CLOSE {name}")

    def version(self, table: StoredTable) -> Hashable | None:
        if table.is_computed:
            return None
        [(own_writes, *state)] = self.rows(
            "SELECT txid_current_if_assigned(), txid_current_snapshot()::text, current_user::text,"
            " current_setting('search_path'), pg_postmaster_start_time()::text"
        )
        return None if own_writes else tuple(state)

    def orders_by_code_point(self) -> bool:
        return self.driver.info.parameter_status("server_encoding") in ("UTF8", "LATIN1")


def _as_bytes(text: str | None, cursor: Any) -> bytes | None:
    return None if text is None else bytes(sys.modules["psycopg2"].BINARY(text, cursor))
