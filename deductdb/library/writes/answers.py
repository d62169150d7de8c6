"""Making a table hold an answer, by writing only the rows in which they differ."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from deductdb.analysis.catalog import Column, ColumnType
from deductdb.analysis.core import CoreProgram, Definition, Goal, Rule
from deductdb.analysis.hints import counted
from deductdb.analysis.rules import numbered
from deductdb.errors import DataError, UsageError
from deductdb.library.request import Request
from deductdb.library.result import Result
from deductdb.library.session import Session
from deductdb.library.sources import InputBatch
from deductdb.library.writes import inserting
from deductdb.storage import refresh, tables
from deductdb.storage.coded import CodedColumn
from deductdb.storage.connection import Connection
from deductdb.storage.memory import HeldTable, MemoryTable
from deductdb.storage.stored import StoredTable, select_values
from deductdb.syntax.tree import Atom, Negation
from deductdb.values.compare import canonical
from deductdb.values.convert import CONVERTED_TYPES
from deductdb.values.json_text import as_json_text
from deductdb.values.kinds import Row, Value

_ROWS_WORTH_COMPILING = 50_000


def write_answer(
    session: Session,
    connection: Connection,
    name: str,
    result: Result,
    names: Sequence[str],
    *,
    keep_types: bool = False,
) -> bool:
    """Creates, alters or refills the table, and says whether it had to change anything.

    With `keep_types`, a table that can hold the answer is never made anew.
    """
    old = inserting.writable(session, name)
    old_mark = old and tables.mark_of(connection, old)
    # Rules read the table of their own name. They must go on reading one that they read before,
    # but must ignore a copy of their own answer, which goes stale.
    fed_rules = old is not None and old.name == name and old_mark != tables.COPY_MARK
    is_copy = bool(session.clauses.rules(name)) and not fed_rules
    mark = tables.COPY_MARK if is_copy else tables.ANSWER_MARK
    coded = [CodedColumn(*result.answer.coded_column(at)) for at in range(len(result.columns))]
    values = [[as_json_text(each) for each in c.values if each is not None] for c in coded]
    columns = list(map(_column, names, result.types, values))
    batch = InputBatch(coded, result.types).for_table()
    if old and not old_mark:
        refresh.refuse_referred(connection, old)
    if old:
        same = old_mark == mark and name.endswith(old.name) and _is_like(connection, old, columns)
        same = same or (keep_types and _can_hold(connection, old, values))
        dependents = [] if same else refresh.dependents(connection, old)
        if same or dependents:
            _widen(connection, old, columns, values, dependents)
            return _refill(session, connection, name, batch)
        refresh.drop(connection, old)
    table = inserting.create(session, connection, name, columns, mark)
    if len(result):
        inserting.append(connection, table, batch)
    return True


def write_change(
    connection: Connection, table: StoredTable, added: Result, removed: Result
) -> bool:
    """Applies a change to a table that holds the earlier answer. False if it has to be refilled."""
    gone, new = (_as_stored(each.answer) for each in (removed, added))
    if new and not _can_hold(connection, table, list(zip(*new, strict=True))):
        return False
    return _apply(connection, table, new, gone, added.types) == len(gone)


def _as_stored(rows: Iterable[Row]) -> list[Row]:
    return [tuple(map(as_json_text, row)) for row in rows]


def _is_like(connection: Connection, table: StoredTable, columns: Sequence[Column]) -> bool:
    def shape(described: Sequence[Column]) -> list[tuple[str, str]]:
        return [(each.name, tables.sql_type(connection, each.type)) for each in described]

    return shape(table.columns) == shape(columns)


def _can_hold(
    connection: Connection, table: StoredTable, values: Sequence[Sequence[Value]]
) -> bool:
    columns = tables.columns_of(table)
    return len(columns) == len(values) and all(
        refresh.can_hold(connection, *pair) for pair in zip(columns, values, strict=True)
    )


def _widen(
    connection: Connection,
    table: StoredTable,
    columns: Sequence[Column],
    values: Sequence[Sequence[Value]],
    dependents: Sequence[str],
) -> None:
    """Makes a table that must be kept fit the answer, or refuses."""
    loss = f"and making it anew would lose {', '.join(dependents)}"
    hint = f"alter or drop {table.name} yourself, or choose another name"
    # Variables start with a capital, and the columns of a user's table seldom do.
    if [c.name.casefold() for c in table.columns] != [c.name.casefold() for c in columns]:
        raise UsageError(f"the table {table.name} has other columns, {loss}", hint=hint)
    for old, new, held in zip(tables.columns_of(table), columns, values, strict=True):
        if dependents and held and not refresh.widen(connection, table, old, new.type, held):
            message = f"the column {old.name} of {table.name} cannot hold the answer, {loss}"
            raise DataError(message, hint=hint)


def _refill(session: Session, connection: Connection, name: str, answer: InputBatch) -> bool:
    table, size = inserting.writable(session, name), len(answer.columns[0])
    assert table is not None
    held = tables.count(connection, table)
    if held:
        new, gone = _difference(session, connection, table, answer, held)
        if not (new or gone):
            return False
        _apply(connection, table, new, gone, answer.types, everything=len(gone) == held)
    elif size:
        inserting.append(connection, table, answer)
    if (now := tables.count(connection, table)) != size:
        raise DataError(
            f"the answer has {counted(size, 'row')}, but {table.name} would hold {now:,}",
            hint="a unique key, a trigger or row-level security is in the way",
        )
    return bool(held or size)


def _apply(
    connection: Connection,
    table: StoredTable,
    new: Sequence[Row],
    gone: Sequence[Row],
    types: Sequence[ColumnType],
    everything: bool = False,
) -> int:
    """Says how many of the `gone` rows were there."""
    key, removed = refresh.make_room(connection, table, gone, new, everything=everything)
    if new:
        inserting.append(connection, table, InputBatch(list(zip(*new, strict=True)), types), 0, key)
    return removed


def _difference(
    session: Session, connection: Connection, table: StoredTable, answer: InputBatch, held: int
) -> tuple[list[Row], list[Row]]:
    """The rows to insert, and those to delete. One that the table has twice is in both."""
    size = len(answer.columns[0])
    wanted: Iterable[Row]
    stored: Iterable[Row]
    if is_narrowed := held > _ROWS_WORTH_COMPILING:
        wanted, stored = unmatched = _unmatched(session, table, answer)
        is_narrowed = size - len(unmatched[0]) == held - len(unmatched[1])
    if not is_narrowed:
        wanted = zip(*answer.columns, strict=True)
        with session.store.reading():
            stored = connection.rows(select_values(table, list(table.columns)))
    copies = Counter(tuple(map(canonical, row)) for row in stored)
    new = []
    for row in wanted:
        if copies.get(key := tuple(map(canonical, row))) == 1:
            del copies[key]
        else:
            new.append(row)
    return new, list(copies.elements())


def _unmatched(session: Session, table: StoredTable, answer: InputBatch) -> list[list[Row]]:
    """The distinct rows of each side that no row of the other joins, which includes all with nulls.

    The native executor finds them without making Python objects of the rest.
    """
    rows = MemoryTable([column.name for column in table.columns], answer.columns)
    held = HeldTable("answer", rows.describe("").columns, size=rows.size, rows=rows)
    row, names = numbered("X", len(table.columns)), tuple(rows.names)
    sides = {"new": ("answer", "table"), "gone": ("table", "answer")}
    definitions = {
        name: Definition(
            name, len(row), (Rule(row, (Atom(own, row), Negation((Atom(other, row),)))),)
        )
        for name, (own, other) in sides.items()
    }
    goals = tuple(Goal(name, names, tuple(answer.types)) for name in sides)
    options = replace(session.options, engine="native", magic=False)
    with session.reading():
        plan = session.lower(
            CoreProgram(definitions, {"answer": held, "table": table}, goals), options
        )
        results = session.run(plan, Request([], {}, options))
    return [list(chain.from_iterable(result.answer.batches())) for result in results]


def _column(name: str, declared: ColumnType, values: Sequence[Value]) -> Column:
    """Typed by its values, since a SQLite column may hold other kinds than it declares."""
    known = declared if declared in CONVERTED_TYPES or not values else "any"
    return InputBatch([values], [known], [name]).for_table().described()[0]
