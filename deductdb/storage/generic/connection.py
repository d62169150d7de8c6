"""Reads any database that SQLAlchemy reaches, for the native executor. It writes nothing."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NoReturn, TypeVar

import sqlalchemy
from sqlalchemy import and_, false, func, literal_column, null, or_, quoted_name, select, union_all
from sqlalchemy.exc import DBAPIError, NoSuchTableError

from deductdb.algebra.selections import Filter
from deductdb.analysis.catalog import Column, Table
from deductdb.errors import DatabaseError
from deductdb.spool import Spool
from deductdb.storage.awaiting import check_cancelled, on_loop, stopped_by
from deductdb.storage.connection import Batches, Connection, TableColumns, TableName
from deductdb.storage.generic import values
from deductdb.storage.generic.backends import AnyDatabase, backend_of
from deductdb.storage.reader import Batch
from deductdb.storage.stored import UNKNOWN_SIZE, StoredColumn, StoredTable
from deductdb.values.kinds import Value

_Returned = TypeVar("_Returned")

_BATCH_ROWS = 8192
_COUNTED_ROWS = 100_000


@dataclass(slots=True)
class Reflections:
    """The columns of the tables in use, by default schema and name, and how often they changed."""

    columns: dict[tuple[str | None, TableName], list[StoredColumn]] = field(default_factory=dict)
    changes: int = 0


class GenericConnection(Connection):
    """No isolation level is relied on: one statement reads all the tables of a query."""

    dialect = "generic"
    repeatable_reads = False
    lender: sqlalchemy.Connection
    _backend: AnyDatabase

    def __init__(
        self, lender: sqlalchemy.Connection, name: str, known: Reflections, *, pooled: bool
    ) -> None:
        super().__init__(lender.connection.driver_connection, lent=not pooled)
        self.lender = lender
        self.filters: dict[Table, Filter] = {}
        """What the next read of each table may leave out."""
        self._name = name
        self._known = known
        self._schema: str | None = None
        self._names: Mapping[str, TableName] = {}
        self._own_transaction = False

    def _call(self, step: Callable[..., _Returned], *arguments: object) -> _Returned:
        return on_loop(step, *arguments) if self.lender.dialect.is_async else step(*arguments)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self._own_transaction = not self.lender.in_transaction()
        try:
            self._call(self._begin)
            yield
        finally:
            if self._own_transaction:
                self._call(self.lender.rollback)

    def _begin(self) -> None:
        self._backend = backend_of(self.lender)
        if not self.lent:
            self.lender.rollback()
            self._backend.isolate()
        self._schema = self._backend.schema()
        names = self._backend.table_names(self._schema)
        # Saved rules are not read here, whatever a copy of their tables holds.
        self._names = {key: each for key, each in names.items() if each[1] != "deductdb_meta"}

    def _refuse_write(self) -> NoReturn:
        raise DatabaseError(
            f"{self._name} is a read-only source: deductdb writes only to SQLite and PostgreSQL",
            hint="write through SQLAlchemy, or insert the answer's rows into another database",
        )

    def write(self) -> NoReturn:
        self._refuse_write()

    def logging_rows(self, logged: Collection[TableColumns]) -> NoReturn:
        self._refuse_write()

    def change_log(self) -> "_NoChangeLog":
        return _NoChangeLog(self._refuse_write)

    def cursor(self) -> NoReturn:
        raise DatabaseError(f"{self._name}: this needs SQLite or PostgreSQL")

    def has_uncommitted_writes(self) -> bool:
        return not self._own_transaction

    def tables_under(self, view: StoredTable) -> None:
        return None

    def orders_by_code_point(self) -> bool:
        return False

    def versions(self, tables: Sequence[StoredTable]) -> list[Hashable | None]:
        return [None] * len(tables)

    def schema_version(self) -> Hashable:
        """No counter is common to all databases, so the tables in use are reflected again."""
        present, known = set(self._names.values()), self._known
        for schema, name in list(known.columns):
            if schema == self._schema and name in present:
                try:
                    self._reflect(name)
                except (DBAPIError, NoSuchTableError):  # Only a query that needs it should fail.
                    known.columns.pop((schema, name), None)
                    known.changes += 1
        return known.changes, self._schema, frozenset(present)

    def _reflect(self, name: TableName) -> list[StoredColumn]:
        columns = self._call(self._backend.columns, name, self._schema)
        self._known.changes += self._known.columns.get((self._schema, name), columns) != columns
        self._known.columns[self._schema, name] = columns
        return columns

    def table_names(self) -> Mapping[str, TableName]:
        return self._names

    def describe(self, name: TableName) -> StoredTable:
        table = StoredTable(name[1], tuple(self._reflect(name)), name[0])
        if self._call(self._backend.is_view, name, self._schema):
            return replace(table, size=UNKNOWN_SIZE, is_view=True)
        some: Any = select(literal_column("1").label("one")).select_from(self._source(table))
        counted = select(func.count()).select_from(some.limit(_COUNTED_ROWS).subquery())
        [[(size,)]] = self._fetch(counted)
        return replace(table, size=size)

    def describe_query(self, name: str, query: str) -> StoredTable:
        table = StoredTable(name, (), is_view=True, query=query)
        empty: Any = select(literal_column("*")).select_from(self._source(table)).where(false())
        names = self._call(lambda: self.lender.execute(empty).freeze()().keys())
        return replace(table, columns=tuple(map(StoredColumn, names)))

    def sample(self, table: StoredTable, column: Column, count: int) -> list[Value]:
        assert isinstance(column, StoredColumn)
        stored = self._source(table).c[column.name]
        some = select(values.reading(column, stored)).where(stored.is_not(None)).limit(count)
        found = [value for rows in self._fetch(some) for (value,) in rows]
        return values.converted(column, table.name, found)

    def read(self, table: StoredTable, columns: Sequence[int], threads: int) -> Batches:
        source = self._source(table)
        outputs = _outputs(table, source, columns) or [literal_column("1")]
        for rows in self._fetch(self._select(table, source, outputs)):
            yield _batch(rows, table, columns, 0)

    def read_together(self, tables: Sequence[tuple[StoredTable, Sequence[int]]]) -> list[Spool]:
        """A UNION ALL, whose first column numbers the table.

        Each table has columns of its own, so that no value is converted to another's type. A first
        branch without rows gives each column its type.
        """
        sources = [self._source(table) for table, _ in tables]
        outputs = [
            _outputs(table, source, columns)
            for (table, columns), source in zip(tables, sources, strict=True)
        ]
        typed = [select(each).where(false()).scalar_subquery() for own in outputs for each in own]
        selects: list[Any] = [select(literal_column("0"), *typed).where(false())]
        starts = [sum(map(len, outputs[:number])) for number in range(len(tables))]
        for number, (table, _) in enumerate(tables):
            row: list[Any] = [null() for _ in typed]
            row[starts[number] : starts[number] + len(outputs[number])] = outputs[number]
            row.insert(0, literal_column(str(number)))
            selects.append(self._select(table, sources[number], row))
        spools = [Spool() for _ in tables]
        for rows in self._fetch(union_all(*selects)):
            for number, part in groupby(rows, itemgetter(0)):
                table, columns = tables[number]
                spools[number].append([_batch(list(part), table, columns, 1 + starts[number])])
        return spools

    def _source(self, table: StoredTable) -> Any:
        """Its columns have no types, so that SQLAlchemy converts none of their values."""
        # A dialect may not know every keyword. Oracle's reflects NAME as name, which stays bare.
        quoted = partial(quoted_name, quote=not self.lender.dialect.requires_name_normalize or None)
        name = quoted_name(f"({table.query})", False) if table.query else quoted(table.name)
        columns: Any = (sqlalchemy.column(quoted(column.name)) for column in table.columns)
        schema = table.schema and quoted(table.schema)
        return sqlalchemy.table(name, *columns, schema=schema).alias("t")

    def _select(self, table: StoredTable, source: Any, outputs: Sequence[Any]) -> Any:
        labelled = (each.label(f"c{place}") for place, each in enumerate(outputs))
        statement = select(*labelled).select_from(source)
        alternatives = []
        for selections in self.filters.pop(table, ()):
            tests = []
            for selection in selections:
                column = _column(table, selection.column)
                tests.append(values.condition(column, source.c[column.name], selection))
            if not (tests := [test for test in tests if test is not None]):
                return statement
            alternatives.append(and_(*tests))
        return statement.where(or_(*alternatives)) if alternatives else statement

    def _fetch(self, statement: Any) -> Iterator[Sequence[Any]]:
        options = {"stream_results": True}
        stop = partial(self._backend.stop, own_transaction=self._own_transaction)
        with stopped_by(stop):
            result = self._call(partial(self.lender.execute, statement, execution_options=options))
            try:
                while rows := self._call(result.fetchmany, _BATCH_ROWS):
                    check_cancelled()
                    yield rows
            finally:
                self._call(result.close)


@dataclass(frozen=True, slots=True)
class _NoChangeLog:
    """No table is tracked, so a view reads its tables again."""

    refuse: Callable[[], NoReturn]

    def install(self, table: StoredTable) -> NoReturn:
        self.refuse()

    def remove(self, table: StoredTable) -> NoReturn:
        self.refuse()

    def position(self, table: StoredTable) -> None:
        return None

    def since(self, table: StoredTable, position: Hashable) -> None:
        return None


def _column(table: StoredTable, place: int) -> StoredColumn:
    column = table.columns[place]
    assert isinstance(column, StoredColumn)
    return column


def _outputs(table: StoredTable, source: Any, places: Sequence[int]) -> list[Any]:
    columns = (_column(table, place) for place in places)
    return [values.reading(column, source.c[column.name]) for column in columns]


def _batch(rows: Sequence[Any], table: StoredTable, places: Sequence[int], start: int) -> Batch:
    columns = [
        values.converted(_column(table, place), table.name, [row[at] for row in rows])
        for at, place in enumerate(places, start)
    ]
    return Batch(len(rows), columns)
