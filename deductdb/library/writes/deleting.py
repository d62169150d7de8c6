"""Deleting rows: listed ones, or those that a query matches. Each call needs an open write."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from deductdb.analysis.catalog import Table
from deductdb.errors import UsageError
from deductdb.library.coercion.coercer import comparable, with_labels
from deductdb.library.request import Request
from deductdb.library.session import Session
from deductdb.library.sources import InputBatch
from deductdb.library.writes.inserting import (
    find_column,
    named_columns,
    refuse_live,
    refuse_view,
    target_columns,
    writable,
)
from deductdb.storage import tables
from deductdb.storage.connection import Connection
from deductdb.storage.spellings import SPELLED_TYPES, read_as
from deductdb.storage.stored import StoredTable
from deductdb.syntax.tree import Assignment, Atom, Query
from deductdb.values.expressions import Variable
from deductdb.values.names import is_wildcard

_UNLOCKED_ATTEMPTS = 3


def delete_rows(
    session: Session, connection: Connection, name: str, batches: Iterable[InputBatch]
) -> int:
    table, count = _deletable(session, connection, name), 0
    for batch in map(InputBatch.for_table, batches):
        columns = [
            read_as(column, kind)
            if kind in SPELLED_TYPES and connection.dialect == "sqlite"
            else column
            for column, kind in zip(target_columns(table, batch), batch.types, strict=True)
        ]
        data = with_labels(connection, table, columns, batch).columns
        data = [comparable(connection, table, *pair) for pair in zip(columns, data, strict=True)]
        rows = list(zip(*data, strict=True))
        count += _retried(
            connection, table, partial(tables.delete, connection, table, columns, rows)
        )
    return count


def delete_matches(session: Session, connection: Connection, request: Request) -> int:
    """Queries for the values of the first atom's arguments, and deletes the rows that hold them."""
    query = request.parsed()[0]
    atom = next((literal for literal in query.body if isinstance(literal, Atom)), None)
    if atom is None:
        raise UsageError("there is no atom to say which table to delete from", query.position)
    if query.ordering:
        hint = "order in a rule, and join the table with that: t(id: I), oldest(I)"
        raise UsageError("a delete cannot have an order or a limit", query.ordering.position, hint)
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
    extended = Query((*body, *wanted.values()), query.position, certain=True)
    key = ("delete", request.queries) if isinstance(request.queries, str) else None
    request = replace(request, queries=[extended], key=key)

    def attempt() -> tables.Deletion:
        with session.reading():
            plan = session.plan(request)
            [result] = session.run(plan, request)
        # The search must spell dates and UUIDs as the query did.
        read = next((each for each in plan.tables.values() if _is_same(each, table)), table)
        assert isinstance(read, StoredTable)
        places = [result.columns.index(each.variable.name) for each in wanted.values()]
        rows = {tuple(row[place] for place in places) for row in result.answer}
        names = target.columns or [column.name for column in read.columns]
        columns = named_columns(read, [names[index] for index in wanted])
        deletion = tables.delete(connection, read, columns, rows)
        return deletion._replace(overtaken=deletion.overtaken or not deletion.complete)

    return _retried(connection, table, attempt)


def _is_same(read: Table, table: StoredTable) -> bool:
    return isinstance(read, StoredTable) and (read.schema, read.name) == (table.schema, table.name)


def _with_every_column(atom: Atom, table: StoredTable) -> Atom:
    if not atom.columns:
        return atom
    named = [find_column(tables.columns_of(table), name) for name in atom.columns]
    others = [column.name for column in table.columns if column not in named]
    variables = (Variable(f"_Column {name}") for name in others)
    return replace(atom, columns=(*atom.columns, *others), arguments=(*atom.arguments, *variables))


class _Overtaken(Exception):
    """Rolls back an attempt to delete."""


def _retried(
    connection: Connection, table: StoredTable, attempt: Callable[[], tables.Deletion]
) -> int:
    """Runs a delete, and gives its count.

    If another writer changed one of its rows, it is undone and repeated, at last under a lock.
    """
    for _ in range(_UNLOCKED_ATTEMPTS if connection.dialect == "postgresql" else 0):
        with suppress(_Overtaken), connection.write():
            deletion = attempt()
            if deletion.overtaken:
                raise _Overtaken
            return deletion.deleted
    tables.lock(connection, table)
    return attempt().deleted


def _deletable(session: Session, connection: Connection, name: str) -> StoredTable:
    table = writable(session, name)
    if table is None:
        defined = session.clauses.of(name)
        hint = "use retract for facts that are not saved, and for rules" if defined else None
        raise UsageError(f"there is no table {name}", hint=hint)
    refuse_view(table)
    refuse_live(session, connection, table)
    return table
