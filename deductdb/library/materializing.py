"""Writing an answer to a table."""

from collections.abc import Sequence
from dataclasses import replace

from deductdb.analysis.catalog import Column
from deductdb.errors import UsageError
from deductdb.library import writing
from deductdb.library.defining import bare_name
from deductdb.library.request import Request
from deductdb.library.result import Result
from deductdb.library.session import Session
from deductdb.library.sources import Batch, default_names
from deductdb.storage import tables
from deductdb.storage.connection import Link
from deductdb.storage.stored import StoredTable
from deductdb.syntax.tree import Aggregate, Atom, Query
from deductdb.values.convert import CONVERTED_TYPES
from deductdb.values.expressions import Expression, Variable


def materialize(
    session: Session, link: Link, request: Request, name: str | None, force: bool
) -> int:
    predicate = bare_name(request.queries) if isinstance(request.queries, str) else None
    name = name or predicate
    if name is None:
        raise UsageError("give the table's name, as table=...")
    old = writing.writable(session, name)
    old_mark = old and tables.mark_of(link, old)
    if old and not old_mark and not force:
        raise UsageError(
            f"the table {old.name} exists, and was not made by materialize",
            hint="choose another name, or give replace=True (--replace) to lose its rows",
        )
    names = _column_names(session, predicate) if predicate else None
    if predicate and names is not None:
        atom = Atom(predicate, tuple(Variable(f"V{index}") for index in range(len(names))))
        request = replace(request, queries=[Query((atom,))])
    [result] = session.ask(request)
    if not result.columns:
        raise UsageError("a query with no variables has no columns to write")

    # Rows that fed the rules of this name must go on doing so. A mere copy must not begin to.
    fed_rules = old is not None and old.name == name and old_mark != tables.COPY_MARK
    is_copy = bool(session.clauses.rules(name)) and not fed_rules
    mark = tables.COPY_MARK if is_copy else tables.ANSWER_MARK
    columns = _columns(result, names or result.columns)
    if old and old_mark == mark and _can_refill(old, name, columns, link):
        tables.empty(link, old)
    else:
        if old:
            tables.drop(link, old)
        writing.create(session, link, name, columns, mark)
    parts = filter(None, result.answer.batches())
    batches = (Batch(list(zip(*rows, strict=True)), result.types) for rows in parts)
    return writing.insert(session, link, name, batches)


def _can_refill(table: StoredTable, name: str, columns: Sequence[Column], link: Link) -> bool:
    """Refilling a table keeps the indexes, views and grants that others have put on it."""
    return name.endswith(table.name) and tables.definitions(link, columns) == tables.definitions(
        link, table.columns
    )


def _column_names(session: Session, predicate: str) -> list[str] | None:
    """Those of its table or, where they differ, the variables in the head of its first rule."""
    table = session.catalog.find(predicate)
    heads = [clause.head for clause in session.clauses.of(predicate) if clause.head]
    if table and (table.name == predicate or not heads):
        return [column.name for column in table.columns]
    if not heads:
        return None
    for head in [clause.head for clause in session.clauses.rules(predicate) if clause.head]:
        names = [_label(argument) for argument in head.arguments]
        if all(names) and len({name.casefold() for name in names}) == len(names):
            return names
    return default_names(len(heads[0].arguments))


def _label(argument: Expression | Aggregate) -> str:
    if isinstance(argument, Aggregate):
        return argument.function
    return argument.name if isinstance(argument, Variable) else ""


def _columns(result: Result, names: Sequence[str]) -> list[Column]:
    """Typed by their values, since a SQLite column may hold other kinds than it declares."""
    columns = []
    for index, (name, declared) in enumerate(zip(names, result.types, strict=True)):
        codes, pool = result.answer.coded_column(index)
        values = [value for code in set(codes) if (value := pool[code]) is not None]
        known = declared if declared in CONVERTED_TYPES or not values else "any"
        columns += Batch([values], [known], [name]).described()
    return columns
