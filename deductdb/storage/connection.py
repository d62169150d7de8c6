"""One connection to a database, as the rest of deductdb uses it."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

from deductdb.storage.reader import Batch
from deductdb.storage.stored import StoredTable

DialectName = Literal["sqlite", "postgresql"]
Arguments = Sequence[object] | Mapping[str, object]
TableName = tuple[str | None, str]
"""A schema, or None where the name alone finds the table, and a name."""

Batches = Generator[Batch, None, None]

BATCH_ROWS = 65_536


class Connection(ABC):
    """Used by one thread at a time.

    Queries go straight to the driver: SQLAlchemy discards a connection when a statement on it is
    interrupted, and with it the transaction of whoever lent it.
    """

    dialect: DialectName

    def __init__(self, driver: Any, *, lent: bool) -> None:
        self.driver = driver
        self.lent = lent
        self.writes_open = 0
        """How many `write` blocks are open on it."""
        self.running_plan = False
        """Whether the SQL executor is at work on it, and may have called a user's function."""

    def execute(self, sql: str, arguments: Arguments = ()) -> Any:
        """Runs a statement, and gives the driver's cursor."""
        cursor = self.cursor()
        if arguments:
            cursor.execute(sql, arguments)
        else:
            cursor.execute(sql)
        return cursor

    def rows(self, sql: str, arguments: Arguments = ()) -> list[tuple[Any, ...]]:
        return list(self.execute(sql, arguments).fetchall())

    @abstractmethod
    def cursor(self) -> Any:
        """A cursor that gives plain tuples."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Holds the database still. A failure within leaves an open transaction as it was."""

    @abstractmethod
    def write(self) -> AbstractContextManager[None]:
        """Keeps all that is written within, or none of it."""

    @abstractmethod
    def schema_version(self) -> Hashable: ...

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
    def version(self, table: StoredTable) -> Hashable | None: ...

    @abstractmethod
    def orders_by_code_point(self) -> bool:
        """Whether comparing the bytes of stored text orders it by code point."""


Link = Connection
