"""Inserting, importing and deleting rows. Each function runs within a transaction."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from deductdb.analysis.catalog import Column, Table
from deductdb.analysis.hints import counted
from deductdb.errors import DataError, UsageError
from deductdb.library.coercion import comparable, with_labels
from deductdb.library.request import Request
from deductdb.library.session import Session
from deductdb.library.sources import InputBatch, default_names
from deductdb.storage import rule_store, tables
from deductdb.storage.connection import Connection
from deductdb.storage.spellings import SPELLED_TYPES, read_as, spelled_like
from deductdb.storage.stored import StoredColumn, StoredTable
from deductdb.syntax.tree import Assignment, Atom, Query
from deductdb.values.expressions import Variable
from deductdb.values.kinds import Row, Value
from deductdb.values.names import is_wildcard

_UNLOCKED_ATTEMPTS = 3


def refuse_reserved(name: str) -> None:
    if name.casefold() in (rule_store.META, rule_store.RULES):
        raise UsageError(f"the name {name} is reserved for saved rules")


def writable(session: Session, name: str) -> StoredTable | None:
    """The table of this name, or None if there is none yet."""
    refuse_reserved(name)
    table = session.store.find(name)
    if table is not None and (not isinstance(table, StoredTable) or table.query):
        raise UsageError(
            f"{table.name} is registered or loaded for this session, and cannot be written",
            hint="give the table another name",
        )
    return table


def create(
    session: Session,
    connection: Connection,
    name: str,
    columns: Sequence[Column],
    mark: str | None = None,
) -> StoredTable:
    with session.lock:
        arity = session.clauses.arity(name)
    if arity not in (None, len(columns)) and mark != tables.COPY_MARK:
        raise DataError(
            f"the clauses of {name} have {counted(arity or 0, 'argument')}, "
            f"but its table would have {counted(len(columns), 'column')}"
        )
    tables.create(connection, name, columns, mark)
    table = writable(session, name)
    if table is None or [each.name for each in table.columns] != [each.name for each in columns]:
        raise DataError(f"the name of {name}, or of a column of it, is too long for the database")
    return table


def insert(
    session: Session,
    connection: Connection,
    name: str,
    batches: Iterable[InputBatch],
    key: Sequence[str] = (),
) -> int:
    table, count = writable(session, name), 0
    _refuse_view(table)
    for batch in batches:
        table = table or create(session, connection, name, new_columns(connection, batch))
        columns = _targets(table, batch)
        tables.append(
            connection, table, columns, _as_stored(connection, table, columns, batch), count, key
        )
        count += len(batch.columns[0])
    return count


def _as_stored(
    connection: Connection, table: StoredTable, columns: Sequence[StoredColumn], batch: InputBatch
) -> list[Sequence[Value]]:
    data = with_labels(connection, table, columns, batch).columns
    return [
        spelled_like(values, kind, column, tables.sample(connection, table, column))
        if kind in SPELLED_TYPES and connection.dialect == "sqlite"
        else values
        for values, kind, column in zip(data, batch.types, columns, strict=True)
    ]


def new_columns(connection: Connection, batch: InputBatch) -> Sequence[Column]:
    """A SQLite column with no type takes every kind of value, and changes none."""
    if connection.dialect == "sqlite":
        return [Column(column.name) for column in batch.described()]
    return batch.described()


def import_file(
    session: Session, connection: Connection, name: str, path: Path, file_options: Mapping[str, Any]
) -> int:
    from deductdb.files import FileOptions, read_file

    options = FileOptions.of(**file_options)
    table = writable(session, name)
    with read_file(path, options, keep_text=_text_columns(table)) as file:
        if table is None:
            create(session, connection, name, list(map(Column, file.names, file.types)))
        # A first row that names none of the table's columns may well be data.
        by_name = bool(table and options.header is None and not _has_default_names(table))
        names = file.names if file.named else None
        batches = (InputBatch(columns, file.types, names, by_name) for columns in file.batches())
        try:
            if table and names:
                _targets(table, InputBatch([()] * len(names), file.types, names, by_name))
            return insert(session, connection, name, batches)
        except DataError as error:
            hint = error.hint and f"{error.hint}; to go by position, give header=True or False"
            raise DataError(f"{path}: {error.message}", hint=hint) from None


def _text_columns(table: StoredTable | None) -> list[str]:
    """By their own names, and by those that a file with no header gives them."""
    columns = table.columns if table else ()
    pairs = zip(columns, default_names(len(columns)), strict=True)
    return [name for c, default in pairs if c.type == "text" for name in (c.name, default)]


def _has_default_names(table: StoredTable) -> bool:
    return [column.name for column in table.columns] == default_names(len(table.columns))


def _targets(table: StoredTable, batch: InputBatch) -> list[StoredColumn]:
    """The table's column for each of the batch's: by name, unless no name is the table's."""
    columns, names = tables.columns_of(table), batch.names or ()
    if names and (batch.by_name or any(_find(columns, name) for name in names)):
        return _named(table, names)
    if len(batch.columns) != len(columns):
        raise DataError(
            f"{table.name} has {len(columns)} columns, but the rows have {len(batch.columns)}",
            hint=_listing(table),
        )
    return columns


def _named(table: StoredTable, names: Sequence[str]) -> list[StoredColumn]:
    columns, found = tables.columns_of(table), []
    for name in names:
        column = _find(columns, name)
        if column is None:
            raise DataError(f"{table.name} has no column {name}", hint=_listing(table))
        if column in found:
            raise DataError(f"the column {column.name} of {table.name} is given twice")
        found.append(column)
    return found


def _find(columns: Sequence[StoredColumn], name: str) -> StoredColumn | None:
    exact = [column for column in columns if column.name == name]
    alike = exact or [column for column in columns if column.name.casefold() == name.casefold()]
    return alike[0] if alike else None


def _listing(table: StoredTable) -> str:
    return f"its columns are {', '.join(column.name for column in table.columns)}"


def delete_rows(
    session: Session, connection: Connection, name: str, batches: Iterable[InputBatch]
) -> int:
    table, count = _deletable(session, connection, name), 0
    for batch in batches:
        columns = [
            read_as(column, kind)
            if kind in SPELLED_TYPES and connection.dialect == "sqlite"
            else column
            for column, kind in zip(_targets(table, batch), batch.types, strict=True)
        ]
        data = with_labels(connection, table, columns, batch).columns
        data = [comparable(connection, table, *pair) for pair in zip(columns, data, strict=True)]
        rows = list(zip(*data, strict=True))
        count += _retried(
            connection, table, partial(_delete_listed, connection, table, columns, rows)
        )
    return count


def _delete_listed(
    connection: Connection, table: StoredTable, columns: Sequence[StoredColumn], rows: Sequence[Row]
) -> tuple[int, bool]:
    deletion = tables.delete(connection, table, columns, rows)
    return deletion.deleted, deletion.overtaken


def delete_matches(session: Session, connection: Connection, request: Request) -> int:
    """Queries for the values of the first atom's arguments, and deletes the rows that hold them."""
    query = request.parsed()[0]
    atom = next((literal for literal in query.body if isinstance(literal, Atom)), None)
    if atom is None:
        raise UsageError("there is no atom to say which table to delete from", query.position)
    table = _deletable(session, connection, atom.predicate)
    if table.name != atom.predicate and session.clauses.of(atom.predicate):
        raise UsageError(f"{atom.predicate} is not the table {table.name}", atom.position)
    # Beside other writers, only all of its values tell a matched row from one that came later.
    concurrent = connection.dialect == "postgresql"
    target = _with_every_column(atom, table) if concurrent else atom
    wanted = {
        index: Assignment(Variable(f"Argument {index}"), argument)
        for index, argument in enumerate(target.arguments)
        if concurrent or not (isinstance(argument, Variable) and is_wildcard(argument.name))
    }
    body = (target if literal is atom else literal for literal in query.body)
    extended = Query((*body, *wanted.values()), query.position)
    key = ("delete", request.queries) if isinstance(request.queries, str) else None
    request = replace(request, queries=[extended], key=key)

    def attempt() -> tuple[int, bool]:
        with session.reading():
            plan = session.plan(request)
            [result] = session.run(plan, request)
        # The search must spell dates and UUIDs as the query did.
        read = next((each for each in plan.tables.values() if _is_same(each, table)), table)
        assert isinstance(read, StoredTable)
        places = [result.columns.index(each.variable.name) for each in wanted.values()]
        rows = {tuple(row[place] for place in places) for row in result.answer}
        names = target.columns or [column.name for column in read.columns]
        columns = _named(read, [names[index] for index in wanted])
        deletion = tables.delete(connection, read, columns, rows)
        return deletion.deleted, deletion.overtaken or not deletion.complete

    return _retried(connection, table, attempt)


def _is_same(read: Table, table: StoredTable) -> bool:
    return isinstance(read, StoredTable) and (read.schema, read.name) == (table.schema, table.name)


def _with_every_column(atom: Atom, table: StoredTable) -> Atom:
    if not atom.columns:
        return atom
    named = [_find(tables.columns_of(table), name) for name in atom.columns]
    others = [column.name for column in table.columns if column not in named]
    variables = (Variable(f"_Column {name}") for name in others)
    return replace(atom, columns=(*atom.columns, *others), arguments=(*atom.arguments, *variables))


class _Overtaken(Exception):
    """Rolls back an attempt to delete."""


def _retried(
    connection: Connection, table: StoredTable, attempt: Callable[[], tuple[int, bool]]
) -> int:
    """Runs a delete, which gives its count and whether another writer changed one of its rows.

    If one did, the delete is undone and repeated, at last with the other writers locked out.
    """
    for _ in range(_UNLOCKED_ATTEMPTS if connection.dialect == "postgresql" else 0):
        with suppress(_Overtaken), connection.write():
            count, overtaken = attempt()
            if overtaken:
                raise _Overtaken
            return count
    tables.lock(connection, table)
    return attempt()[0]


def _deletable(session: Session, connection: Connection, name: str) -> StoredTable:
    table = writable(session, name)
    if table is None:
        defined = session.clauses.of(name)
        hint = "use retract for facts that are not saved, and for rules" if defined else None
        raise UsageError(f"there is no table {name}", hint=hint)
    _refuse_view(table)
    return table


def _refuse_view(table: StoredTable | None) -> None:
    if table and table.is_view:
        raise UsageError(f"{table.name} is a view, and has no rows of its own")
