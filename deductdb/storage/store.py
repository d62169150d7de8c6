"""A database and the relations attached to it: the catalog, the reader, and transactions."""

import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from deductdb.analysis.catalog import Table
from deductdb.errors import DatabaseError, UsageError
from deductdb.storage.connection import Batches, Connection, TableName
from deductdb.storage.connectors import connector_for
from deductdb.storage.failures import database_error, is_driver_error
from deductdb.storage.memory import MemoryTable
from deductdb.storage.reader import Batch
from deductdb.storage.stored import StoredTable

if TYPE_CHECKING:
    from sqlalchemy import SelectBase

_OWN_TABLES = frozenset({"deductdb_meta", "deductdb_rules"})


class _Use(threading.local):
    """What this thread is doing with the database."""

    connection: Connection | None = None
    reading = False
    threads = 1
    unfinished: list[Batches]
    """Reads that must end before the snapshot does."""
    schema: Hashable = None
    """The version of the schema, once it is known for this snapshot."""


class Store:
    """Blocks of `reading` and `write` belong to a thread. They nest, but for a write in a read."""

    def __init__(
        self, target: object = None, *, readonly: bool = False, create: bool = True
    ) -> None:
        self.readonly = readonly
        self._connector = connector_for(target, readonly=readonly, create=create)
        self.name = self._connector.name
        self.dialect = self._connector.dialect
        self.attached: dict[str, MemoryTable | SelectBase] = {}
        self._attachments = 0
        self._use = _Use()
        self._closed = False
        self._directory: tuple[Hashable, _Directory] | None = None
        try:
            with self.reading() as connection:
                self.orders_by_code_point = connection.orders_by_code_point()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._use.connection:
            raise UsageError("the database cannot be closed inside a query or a transaction")
        self._closed = True
        self._connector.close()

    @contextmanager
    def _borrow(self) -> Iterator[Connection]:
        use = self._use
        try:
            if use.connection:
                yield use.connection
                return
            if self._closed:
                raise UsageError("the database is closed")
            with self._connector.borrow() as use.connection:
                try:
                    yield use.connection
                finally:
                    use.connection = None
        except Exception as error:
            if not is_driver_error(error):
                raise
            raise database_error(error, self.name, self._connector.password) from None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """All that is read within comes from one state of the database."""
        use = self._use
        with self._borrow() as connection:
            if use.reading:
                yield connection
                return
            with connection.snapshot():
                use.reading, use.schema, use.unfinished = True, None, []
                try:
                    yield connection
                finally:
                    use.reading = False
                    for batches in use.unfinished:
                        batches.close()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """All or nothing. It commits only a transaction that it began."""
        if self.readonly:
            raise DatabaseError(f"{self.name} was opened read-only")
        if self._use.reading:
            raise UsageError("the database cannot be written while a query is reading it")
        with self._borrow() as connection, connection.write():
            yield connection

    def attach(self, name: str, source: "MemoryTable | SelectBase") -> None:
        """Makes a relation of rows or of a live query. It hides any table of that name."""
        self._describe(name, source)
        self.attached = {**self.attached, name: source}
        self._attachments += 1

    def detach(self, name: str) -> None:
        self.attached = {other: each for other, each in self.attached.items() if other != name}
        self._attachments += 1

    def in_memory(self, table: Table) -> MemoryTable | None:
        """The rows of a table that is not in the database."""
        source = None if isinstance(table, StoredTable) else self.attached[table.name]
        if not isinstance(source, MemoryTable):
            return None
        return source.read_as(tuple(column.type for column in table.columns))

    def schema_version(self) -> Hashable:
        """Differs after any change to the tables, their columns or what is attached."""
        with self.reading() as connection:
            return (self._schema(connection), self._attachments)

    def _schema(self, connection: Connection) -> Hashable:
        if self._use.schema is None:
            self._use.schema = connection.schema_version()
        return self._use.schema

    def _tables(self, connection: Connection) -> "_Directory":
        version, known = self._schema(connection), self._directory
        if known is None or known[0] != version:
            known = self._directory = (version, _Directory(connection.table_names()))
        return known[1]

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
            found = tables.exact.get(name) or tables.folded.get(name.casefold())
            return connection.describe(found) if found else None

    def _describe(self, name: str, source: "MemoryTable | SelectBase") -> Table:
        """A query is described afresh, since the tables under it change."""
        if isinstance(source, MemoryTable):
            return source.describe(name)
        from deductdb.storage.generic.selects import describe_select

        with self.reading() as connection:
            return describe_select(connection, name, source)

    def read(self, table: Table, columns: Sequence[int]) -> Iterator[Batch]:
        if rows := self.in_memory(table):
            return iter([rows.batch(columns)])
        assert isinstance(table, StoredTable)
        use = self._use
        if use.connection and use.reading:
            batches = use.connection.read(table, columns, use.threads)
            use.unfinished.append(batches)
            return batches
        with self.reading():
            return iter(list(self.read(table, columns)))

    def allow_threads(self, count: int) -> None:
        """How many may share the reading of a table that this thread asks for."""
        self._use.threads = count

    def version(self, table: Table) -> Hashable | None:
        if rows := self.in_memory(table):
            return rows.serial
        assert isinstance(table, StoredTable)
        with self.reading() as connection:
            return connection.version(table)


class _Directory:
    def __init__(self, names: Mapping[str, TableName]) -> None:
        self.exact = names
        self.folded = {name.casefold(): names[name] for name in sorted(names)}

    def listed(self) -> list[str]:
        """Each table once, with its schema only where that is needed."""
        names = (f"{schema}.{name}" if schema else name for schema, name in self.exact.values())
        return [name for name in names if name not in _OWN_TABLES]
