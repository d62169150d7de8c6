"""Writing an answer to a table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from deductdb.analysis.catalog import Column, ColumnType
from deductdb.analysis.hints import counted
from deductdb.analysis.sugar.head_aggregates import rank_called
from deductdb.errors import DataError, UsageError
from deductdb.library.request import Request
from deductdb.library.result import Result
from deductdb.library.rules.defining import bare_name
from deductdb.library.session import Session
from deductdb.library.sources import InputBatch, default_names
from deductdb.library.writes import inserting
from deductdb.storage import refresh, tables
from deductdb.storage.coded import CodedColumn
from deductdb.storage.connection import Connection
from deductdb.storage.stored import StoredTable
from deductdb.syntax.tree import Atom, HeadAggregate, Query
from deductdb.values.convert import CONVERTED_TYPES
from deductdb.values.expressions import Expression, Variable
from deductdb.values.json_text import as_json_text
from deductdb.values.kinds import Value


def materialize(
    session: Session, connection: Connection, request: Request, name: str | None, force: bool
) -> int:
    predicate = bare_name(request.queries) if isinstance(request.queries, str) else None
    name = name or predicate
    if name is None:
        raise UsageError("give the table's name, as table=...")
    old = inserting.writable(session, name)
    old_mark = old and tables.mark_of(connection, old)
    inserting.refuse_view(old)
    if old and not old_mark and not force:
        raise UsageError(
            f"the table {old.name} exists, and was not made by materialize",
            hint="choose another name, or give replace=True (--replace) to lose its rows",
        )
    if old:
        tables.lock(connection, old)
    names = _column_names(session, predicate) if predicate else None
    if predicate and names is not None:
        atom = Atom(predicate, tuple(Variable(f"V{index}") for index in range(len(names))))
        request = replace(request, queries=[Query((atom,))])
    [result] = session.ask(request)
    if not result.columns:
        raise UsageError("a query with no variables has no columns to write")

    # Rules read the table of their own name. They must go on reading one that they read before,
    # but must ignore a copy of their own answer, which goes stale.
    fed_rules = old is not None and old.name == name and old_mark != tables.COPY_MARK
    is_copy = bool(session.clauses.rules(name)) and not fed_rules
    mark = tables.COPY_MARK if is_copy else tables.ANSWER_MARK
    coded = [CodedColumn(*result.answer.coded_column(at)) for at in range(len(result.columns))]
    values = [[as_json_text(each) for each in c.values if each is not None] for c in coded]
    columns = list(map(_column, names or result.columns, result.types, values))
    batches = [InputBatch(coded, result.types)] if len(result) else []
    if old and not old_mark:
        refresh.refuse_referred(connection, old)
    if old:
        same = old_mark == mark and name.endswith(old.name) and _is_like(connection, old, columns)
        dependents = [] if same else refresh.dependents(connection, old)
        if same or dependents:
            _widen(connection, old, columns, values, dependents)
            return _refill(session, connection, name, result, batches)
        refresh.drop(connection, old)
    inserting.create(session, connection, name, columns, mark)
    return inserting.insert(session, connection, name, batches)


def _is_like(connection: Connection, table: StoredTable, columns: Sequence[Column]) -> bool:
    def shape(described: Sequence[Column]) -> list[tuple[str, str]]:
        return [(each.name, tables.sql_type(connection, each.type)) for each in described]

    return shape(table.columns) == shape(columns)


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


def _refill(
    session: Session,
    connection: Connection,
    name: str,
    result: Result,
    batches: Iterable[InputBatch],
) -> int:
    table = inserting.writable(session, name)
    assert table is not None
    key = refresh.clear(connection, table, result.answer)
    count = inserting.insert(session, connection, name, batches, key)
    if (held := tables.count(connection, table)) != count:
        raise DataError(
            f"the answer has {counted(count, 'row')}, but {table.name} would hold {held:,}",
            hint="a unique key, a trigger or row-level security is in the way",
        )
    return count


def _column_names(session: Session, predicate: str) -> list[str] | None:
    """The columns of the predicate's table, or else the first head with distinct variables."""
    table = session.catalog.find(predicate)
    heads = [clause.head for clause in session.clauses.of(predicate) if clause.head]
    if table and (table.name == predicate or not heads):
        return [column.name for column in table.columns]
    if not heads:
        return None
    if named := next((head.columns for head in heads if head.columns), None):
        return list(named)
    for head in [clause.head for clause in session.clauses.rules(predicate) if clause.head]:
        names = [_label(argument) for argument in head.arguments]
        if all(names) and len({name.casefold() for name in names}) == len(names):
            return names
    return default_names(len(heads[0].arguments))


def _label(argument: Expression | HeadAggregate) -> str:
    if isinstance(argument, HeadAggregate):
        return argument.function
    if rank := rank_called(argument):
        return rank
    return argument.name if isinstance(argument, Variable) else ""


def _column(name: str, declared: ColumnType, values: Sequence[Value]) -> Column:
    """Typed by its values, since a SQLite column may hold other kinds than it declares."""
    known = declared if declared in CONVERTED_TYPES or not values else "any"
    return InputBatch([values], [known], [name]).for_table().described()[0]
