"""The interfaces of a database connection, and of whatever supplies connections."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Generator, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import field
from typing import Any, Literal, Protocol

from deductdb.forking import ForkAware
from deductdb.immutable import immutable
from deductdb.storage.change_log import ChangeLog
from deductdb.storage.reader import Batch
from deductdb.storage.stored import StoredTable
from deductdb.values.kinds import Row

DialectName = Literal["sqlite", "postgresql", "generic"]
"""`generic` is any other database, which is only read, through SQLAlchemy."""
Arguments = Sequence[object] | Mapping[str, object]
TableName = tuple[str | None, str]
"""A schema, or None where the name alone finds the table, and a name."""

Batches = Generator[Batch, None, None]

TableColumns = tuple[StoredTable, tuple[int, ...]]
"""A table, and the places of some of its columns."""

Written = Mapping[TableColumns, Counter[Row]]
"""How many copies of each row have come or, if negative, gone."""

BATCH_ROWS = 65_536
MOST_LOGGED_ROWS = 200_000
"""Past so many, reading a table again is cheaper than keeping its changes as Python objects."""


class WrittenRows(Protocol):
    """What the open transaction does to some tables."""

    def certain_changes(self) -> Written:
        """A table is left out if something may have changed it unseen, such as a trigger."""

    def savepoint(self) -> AbstractContextManager[None]:
        """Forgets the statements of a block that fails, which the caller then rolls back."""


class Connection(ForkAware, ABC):
    """A driver's connection, used by one thread at a time. A `lent` one belongs to the caller.

    Queries go straight to the driver: SQLAlchemy discards a connection when a statement on it is
    interrupted, and with it the caller's transaction.
    """

    dialect: DialectName
    repeatable_reads = True
    """Whether all statements in the current `snapshot` block see the same committed rows."""
    lender: Any = None
    """The SQLAlchemy Engine or Connection that it came from, if any."""
    thread: int | None = None
    """The thread that has borrowed it."""
    writes_open = 0
    """How many `write` blocks are open on it."""
    running_plan = False
    """Whether the SQL executor is at work on it, and may have called a user's function."""

    def __init__(self, driver: Any, *, lent: bool) -> None:
        self.driver = driver
        self.lent = lent
        super().__init__()

    def execute(self, sql: str, arguments: Arguments = ()) -> Any:
        """Runs a statement, and returns the driver's cursor."""
        cursor = self.cursor()
        if arguments:
            cursor.execute(sql, arguments)
        else:
            cursor.execute(sql)
        return cursor

    def rows(self, sql: str, arguments: Arguments = ()) -> list[tuple[Any, ...]]:
        return list(self.execute(sql, arguments).fetchall())

    def modify(self, table: StoredTable, sql: str, arguments: Iterable[Arguments]) -> int:
        """Runs an INSERT or a DELETE once for each set of arguments, and counts its rows."""
        cursor = self.cursor()
        cursor.executemany(sql, arguments)
        return int(cursor.rowcount)

    @property
    def in_memory(self) -> bool:
        """Whether the database is in this process's memory, so that a fork copies it."""
        return False

    @abstractmethod
    def cursor(self) -> Any:
        """A cursor that gives plain tuples."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """A read transaction, or part of the open one, which a failure leaves as it was."""

    def lock_version(self) -> Hashable | None:
        """None unless the snapshot makes writers wait. Else it differs after their commits."""
        return None

    @abstractmethod
    def write(self) -> AbstractContextManager[None]:
        """A write transaction, or a savepoint in the open one."""

    @abstractmethod
    def has_uncommitted_writes(self) -> bool:
        """Whether it may see rows that a rollback can still take back."""

    @abstractmethod
    def logging_rows(self, logged: Collection[TableColumns]) -> AbstractContextManager[WrittenRows]:
        """Records the writes to these tables during a block, which is inside a `write`."""

    @abstractmethod
    def change_log(self) -> ChangeLog: ...

    @abstractmethod
    def tables_under(self, view: StoredTable) -> list[TableName] | None:
        """The tables on whose rows those of a view depend, or None if that cannot be known."""

    @abstractmethod
    def schema_version(self) -> Hashable:
        """Equal between two calls only if the tables' definitions are the same."""

    @abstractmethod
    def table_names(self) -> Mapping[str, TableName]:
        """The tables and views, by each name that a program may call them."""

    @abstractmethod
    def describe(self, name: TableName) -> StoredTable: ...

    @abstractmethod
    def describe_query(self, name: str, query: str) -> StoredTable: ...

    @abstractmethod
    def read(self, table: StoredTable, columns: Sequence[int], threads: int) -> Batches: ...

    @abstractmethod
    def versions(self, tables: Sequence[StoredTable]) -> list[Hashable | None]:
        """See `TableReader.versions`."""

    @abstractmethod
    def orders_by_code_point(self) -> bool:
        """Whether comparing the bytes of stored text orders it by code point."""


@immutable
class Route:
    """How the caller's Session would run a SQLAlchemy select."""

    statement: Any
    options: Mapping[str, Any] = field(default_factory=dict)
    """Execution options, which override those of the connection."""
    elsewhere: AbstractContextManager[Connection] | None = None
    """Borrows a connection to its database, if that is not the default one."""


class Connector(ForkAware, ABC):
    """Supplies the connections to one database."""

    dialect: DialectName = "sqlite"
    name: str
    """What to call the database in messages."""

    @abstractmethod
    def borrow(self) -> AbstractContextManager[Connection]:
        """A connection that no other thread has."""

    @abstractmethod
    def close(self) -> None: ...

    def lend(self, target: object) -> None:
        """Goes on with another lender of the same origin or, given None, lets go of this one."""
        raise NotImplementedError

    def route(self, statement: Any) -> Route:
        return Route(statement)
