"""A database and the relations attached to it: the catalog, the reader, and transactions."""

import sqlite3
import sys
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

from deductdb.analysis.catalog import Table
from deductdb.errors import DatabaseError, Error, UsageError
from deductdb.forking import ForkAware, critical
from deductdb.storage.change_log import PREFIX as LOG_PREFIX
from deductdb.storage.connection import Batches, Connection, TableName
from deductdb.storage.connectors import connector_for
from deductdb.storage.failures import database_error, interrupt_behind, is_driver_error
from deductdb.storage.memory import HeldTable, MemoryTable, SuppliedTable
from deductdb.storage.reader import Batch
from deductdb.storage.stored import StoredTable

if TYPE_CHECKING:
    from deductdb.spool import Spool
    from deductdb.storage.generic.connection import GenericConnection
    from deductdb.storage.generic.selects import CompiledSelect, RegisteredSelect
    from deductdb.storage.postgres.connection import PostgresConnection

_OWN_TABLES = frozenset({"deductdb_meta", "deductdb_rules", "deductdb_live"})
_MOST_COPIED_CELLS = 5_000_000


def is_own_table(name: str) -> bool:
    """Whether deductdb keeps rules or a change log under this name."""
    return name.casefold() in _OWN_TABLES or name.casefold().startswith(LOG_PREFIX)


@dataclass(slots=True)
class _Snapshot:
    """What is known, or under way, in one `reading` block."""

    connection: Connection
    transaction: ExitStack
    schema: Hashable = None
    unfinished: list[Batches] = field(default_factory=list)
    """Reads that must end before the snapshot does."""
    selects: "dict[RegisteredSelect, CompiledSelect | MemoryTable]" = field(default_factory=dict)
    copies: "dict[Table, tuple[Sequence[int], Spool]]" = field(default_factory=dict)
    """Columns that one statement has read ahead, where reads are not repeatable."""
    pin: object = None
    """The version of the copies, if all plans in the block have to read them."""
    supplied: dict[str, MemoryTable] = field(default_factory=dict)
    identity: object = field(default_factory=object)


class _ThreadState(threading.local):
    connection: Connection | None = None
    snapshot: _Snapshot | None = None
    threads = 1


class Store(ForkAware):
    """Blocks of `reading` and `write` belong to a thread. They nest, except a write in a read."""

    def __init__(
        self, target: object = None, *, readonly: bool = False, create: bool = True
    ) -> None:
        self.readonly = readonly
        try:
            with critical():
                self._connector = connector_for(target, readonly=readonly, create=create)
        except sqlite3.Error as error:
            raise database_error(error, "the in-memory database") from None
        self.dialect = self._connector.dialect
        self.attached: dict[str, MemoryTable | RegisteredSelect] = {}
        self._attachments = 0
        self._state = _ThreadState()
        self._borrowed: set[Connection] = set()
        self.before_commit: Callable[[], None] | None = None
        """It may raise, to roll a write back."""
        self._closed = False
        self._directory: _Directory | None = None
        super().__init__()
        try:
            with self.reading() as connection:
                self._schema(connection)
        except BaseException:
            self.close()
            raise

    @property
    def name(self) -> str:
        return self._connector.name

    @property
    def is_reading(self) -> bool:
        return self._state.snapshot is not None

    @property
    def in_use(self) -> bool:
        """Whether any thread has a connection."""
        return bool(self._borrowed)

    def lend(self, target: object) -> None:
        """See `Connector.lend`."""
        self._connector.lend(target)

    @property
    def _snapshot(self) -> _Snapshot:
        snapshot = self._state.snapshot
        assert snapshot is not None
        return snapshot

    @property
    def snapshot_id(self) -> object:
        return self._snapshot.identity

    @property
    def supplied(self) -> dict[str, MemoryTable]:
        """The rows of each `SuppliedTable` in this snapshot."""
        return self._snapshot.supplied

    def after_fork(self) -> None:
        """A child is outside any transaction that it would share with its parent."""
        if self._state.connection and not self._state.connection.in_memory:
            self._state = _ThreadState()

    def close(self) -> None:
        if self._state.connection:
            raise UsageError("the database cannot be closed inside a query or a transaction")
        self._closed = True
        with critical():
            self._connector.close()

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        """Gives this thread the connection that the blocks inside will use."""
        state, handled = self._state, sys.exception()
        try:
            if state.connection:
                yield state.connection
                return
            if self._closed:
                raise UsageError("the database is closed")
            with critical(), self._connector.borrow() as connection:
                try:
                    state.connection, connection.thread = connection, threading.get_ident()
                    self._borrowed.add(connection)
                    yield connection
                finally:
                    self._borrowed.discard(connection)
                    state.connection = connection.thread = None
        except Exception as error:
            if not is_driver_error(error):
                raise
            raise interrupt_behind(error, handled) or database_error(error, self.name) from None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A block whose statements see one snapshot, if the connection has `repeatable_reads`.

        Without them, each plan that is run still does, and after `pin` they all see the same.
        """
        state = self._state
        with self.borrow() as connection:
            if state.snapshot:
                yield connection
                return
            with ExitStack() as transaction:
                transaction.enter_context(connection.snapshot())
                snapshot = _Snapshot(connection, transaction)
                try:
                    state.snapshot = snapshot
                    yield connection
                finally:
                    state.snapshot = None
                    for batches in snapshot.unfinished:
                        batches.close()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """All or nothing. It commits only a transaction that it began."""
        if self.readonly:
            raise DatabaseError(f"{self.name} was opened read-only")
        if self.is_reading:
            raise UsageError("the database cannot be written while a query is reading it")
        with self.borrow() as connection, connection.write():
            yield connection
            if self.before_commit:
                self.before_commit()

    def attach(self, name: str, source: "MemoryTable | RegisteredSelect") -> None:
        """Makes a relation of rows or of a live query. It hides any table of that name.

        A select may be meant for the databases of `using`, so this one need not be able to run it.
        """
        with suppress(DatabaseError):
            self._describe(name, source)
        self.attached = {**self.attached, name: source}
        self._attachments += 1

    def detach(self, name: str) -> None:
        self.attached = {other: each for other, each in self.attached.items() if other != name}
        self._attachments += 1

    def in_memory(self, table: Table) -> MemoryTable | None:
        """The rows of a table that is not in the database."""
        if isinstance(table, StoredTable):
            return None
        if isinstance(table, HeldTable):
            return table.rows
        if isinstance(table, SuppliedTable):
            return self.supplied[table.name]
        rows = self.resolve(self.attached[table.name])
        assert isinstance(rows, MemoryTable)
        return rows.read_as(tuple(column.type for column in table.columns))

    def resolve(self, source: "MemoryTable | RegisteredSelect") -> "MemoryTable | CompiledSelect":
        """What an attached relation stands for in this snapshot."""
        if isinstance(source, MemoryTable):
            return source
        with self.reading() as connection:
            selects = self._snapshot.selects
            if source not in selects:
                selects[source] = source.resolve(self._connector, connection)
            return selects[source]

    def selects_among(self, tables: Iterable[Table]) -> list[str]:
        """The names of those tables that stand for registered selects."""
        sources = {table.name: self.attached.get(table.name) for table in tables}
        return [name for name, it in sources.items() if not isinstance(it, MemoryTable | None)]

    def schema_version(self) -> Hashable:
        """Differs after any change to the tables, their columns or what is attached."""
        with self.reading() as connection:
            return (self._schema(connection), self._attachments)

    def orders_by_code_point(self) -> bool:
        """Needs a snapshot."""
        return self._tables(self._snapshot.connection).orders_by_code_point

    def _schema(self, connection: Connection) -> Hashable:
        snapshot = self._snapshot
        if snapshot.schema is None:
            snapshot.schema = connection.schema_version()
        return snapshot.schema

    def _tables(self, connection: Connection) -> "_Directory":
        version, known = self._schema(connection), self._directory
        if known is None or known.version != version:
            known = self._directory = _Directory(version, connection)
        return known

    def names(self) -> list[str]:
        with self.reading() as connection:
            return list(dict.fromkeys([*self.attached, *self._tables(connection).listed()]))

    def find(self, name: str) -> Table | None:
        if name in self.attached:
            return self._describe(name, self.attached[name])
        with self.reading() as connection:
            tables = self._tables(connection)
            alike = [other for other in self.attached if other.casefold() == name.casefold()]
            if alike and name not in tables.exact:
                return self._describe(alike[0], self.attached[alike[0]])
            return self.find_stored(name)

    def find_stored(self, name: str) -> StoredTable | None:
        """The database's own table, whatever is attached."""
        with self.reading() as connection:
            tables = self._tables(connection)
            found = tables.exact.get(name) or tables.folded.get(name.casefold())
            return connection.describe(found) if found else None

    def _describe(self, name: str, source: "MemoryTable | RegisteredSelect") -> Table:
        """A select is described afresh, since the tables under it change."""
        if isinstance(source, MemoryTable):
            return source.describe(name)
        with self.reading() as connection:
            resolved = self.resolve(source)
            if isinstance(resolved, MemoryTable):
                return resolved.describe(name)
            return resolved.describe(connection, name)

    def read(self, table: Table, columns: Sequence[int]) -> Iterator[Batch]:
        if rows := self.in_memory(table):
            return rows.batches(columns)
        assert isinstance(table, StoredTable)
        snapshot = self._state.snapshot
        if snapshot is None:
            with self.reading():
                return iter(list(self.read(table, columns)))
        if table in snapshot.copies:
            copied, spool = snapshot.copies[table] if snapshot.pin else snapshot.copies.pop(table)
            places = [copied.index(column) for column in columns]
            return (Batch(b.size, [b.columns[at] for at in places]) for b in spool.column(0))
        batches = snapshot.connection.read(table, columns, self._state.threads)
        snapshot.unfinished.append(batches)
        return batches

    def allow_threads(self, count: int) -> None:
        """Sets how many threads may share the reading of a table that this thread asks for."""
        self._state.threads = count

    def versions(self, tables: Sequence[Table]) -> list[Hashable | None]:
        stored = _stored(tables)
        found: dict[Table, Hashable] = {}
        if stored and self.is_pinned:
            found.update(dict.fromkeys(stored, self._snapshot.pin))
        elif stored:
            with self.reading() as connection:
                found.update(zip(stored, connection.versions(stored), strict=True))
        for table in tables:
            # A table that holds its own rows serves one query, and is not worth caching.
            if not isinstance(table, HeldTable) and (rows := self.in_memory(table)):
                found[table] = rows.serial
        return [found.get(table) for table in tables]

    def synchronize(
        self, columns: Mapping[Table, Sequence[int]], stale: Collection[Table]
    ) -> Collection[Table]:
        stored, snapshot = _stored(columns), self._state.snapshot
        if not snapshot or snapshot.connection.repeatable_reads or snapshot.pin:
            return stale
        if len(stored) < 2 or not _stored(stale):
            return stale
        self._copy([(table, columns[table]) for table in stored])
        return {*stale, *stored}

    def pin(self, tables: Iterable[Table]) -> None:
        """Makes all further plans of this `reading` block see one snapshot of these tables."""
        stored = _stored(dict.fromkeys(tables))
        if stored and not self._snapshot.connection.repeatable_reads:
            self._copy([(table, range(len(table.columns))) for table in stored])
            self._snapshot.pin = object()

    @contextmanager
    def unlocked(self, tables: Iterable[Table]) -> Iterator[None]:
        """Lets writers in during long work, if this `reading` block would keep them out.

        The rest of the block may read only these tables. They are copied first, and the copies
        stay pinned if anyone does write. If they are too large for that, the lock is kept.
        """
        snapshot, stored = self._snapshot, _stored(dict.fromkeys(tables))
        connection, was_pinned = snapshot.connection, self.is_pinned
        version = connection.lock_version()
        if version is None or not (was_pinned or self._pin_if_small(stored)):
            yield
            return
        for batches in snapshot.unfinished:
            batches.close()
        snapshot.transaction.close()
        yield
        snapshot.transaction.enter_context(connection.snapshot())
        if not was_pinned and connection.lock_version() == version:
            snapshot.copies, snapshot.pin = {}, None

    def _pin_if_small(self, tables: Sequence[StoredTable]) -> bool:
        from deductdb.spool import Spool

        snapshot, cells = self._snapshot, 0
        if sum(table.size * len(table.columns) for table in tables) > _MOST_COPIED_CELLS:
            return False
        copies = {table: (range(len(table.columns)), Spool()) for table in tables}
        try:
            for table, (columns, spool) in copies.items():
                with closing(snapshot.connection.read(table, columns, 1)) as batches:
                    for batch in batches:
                        # The size of a view is only a guess.
                        cells += batch.size * len(columns)
                        if cells > _MOST_COPIED_CELLS:
                            return False
                        spool.append([batch])
        except (Error, sqlite3.Error):
            # The value that cannot be read may be in a column that no plan needs.
            return False
        if copies:
            snapshot.copies.update(copies.items())
            snapshot.pin = object()
        return True

    @property
    def is_pinned(self) -> bool:
        """Whether plans must read through `read`, and not in SQL."""
        return self.is_reading and self._snapshot.pin is not None

    def _copy(self, tables: Sequence[tuple[StoredTable, Sequence[int]]]) -> None:
        connection = cast("PostgresConnection | GenericConnection", self._snapshot.connection)
        spools = connection.read_together(tables)
        for (table, columns), spool in zip(tables, spools, strict=True):
            self._snapshot.copies[table] = columns, spool


def _stored(tables: Iterable[Table]) -> list[StoredTable]:
    return [table for table in tables if isinstance(table, StoredTable)]


class _Directory:
    """The names of the tables, and the text order, in one version of the schema."""

    def __init__(self, version: Hashable, connection: Connection) -> None:
        self.version = version
        self.exact: Mapping[str, TableName] = connection.table_names()
        self.folded = {name.casefold(): self.exact[name] for name in sorted(self.exact)}
        self.orders_by_code_point = connection.orders_by_code_point()

    def listed(self) -> list[str]:
        """Each table once, with its schema only where that is needed."""
        tables = (table for table in self.exact.values() if not is_own_table(table[1]))
        return [f"{schema}.{name}" if schema else name for schema, name in tables]
