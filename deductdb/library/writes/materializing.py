"""Writing a query's answer to a table, once or as a live table."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum

from deductdb.analysis.parameters import written_parameters
from deductdb.analysis.sugar.head_aggregates import rank_called
from deductdb.errors import UsageError
from deductdb.library.request import Request
from deductdb.library.rules.defining import bare_name
from deductdb.library.rules.dependencies import used_predicates
from deductdb.library.rules.groups import group_of
from deductdb.library.session import Session
from deductdb.library.sources import default_names, type_of
from deductdb.library.writes import inserting, saved_parameters, saving
from deductdb.library.writes.answers import write_answer
from deductdb.library.writes.transactions import Transactions
from deductdb.storage import live_store, rule_store, tables
from deductdb.storage.connection import Connection
from deductdb.storage.live_store import LiveEntry
from deductdb.syntax.show import show_clause
from deductdb.syntax.tree import Atom, Clause, HeadAggregate, Query
from deductdb.values.convert import from_value
from deductdb.values.expressions import Expression, Variable
from deductdb.values.names import CLOCK


def materialize(
    session: Session,
    transactions: Transactions,
    request: Request,
    name: str | None,
    force: bool,
    live: bool | None,
) -> int:
    """With `live` None, a table stays live or not as it is."""
    predicate = bare_name(request.queries) if isinstance(request.queries, str) else None
    name = name or predicate
    if name is None:
        raise UsageError("give the table's name, as table=...")
    if live and not transactions.active:
        session.executor.load_runtime()  # Before other writers have to wait for it.
    if not (live or transactions.active) and session.has_weighted_rules:
        session.infer_ahead(_with_columns(session, request, predicate)[0])
    with transactions.begin() as connection:
        if live or inserting.live_tables(session, connection):
            # In the order in which other writers take them, before any lock on the table.
            rule_store.lock_constraints(connection, adding=True)
            rule_store.exclude_other_writers(connection)
            session.catch_up()
            _update_names(session, connection)
        old = inserting.writable(session, name)
        inserting.refuse_view(old)
        was_live = bool(
            old and live_store.name_of(old) in inserting.live_tables(session, connection)
        )
        if old and not (force or was_live or tables.mark_of(connection, old)):
            raise UsageError(
                f"the table {old.name} exists, and was not made by materialize",
                hint="choose another name, or give replace=True (--replace) to lose its rows",
            )
        if old:
            tables.lock(connection, old)
        request, names = _with_columns(session, request, predicate)
        if live or (was_live and live is None):
            name = live_store.name_of(old) if old else name
            return _make_live(session, transactions, connection, request, name, names)
        [result] = session.ask(request)
        if not result.columns:
            raise UsageError("a query with no variables has no columns to write")
        if old and was_live:
            live_store.drop_index(connection, old)
        _unlist(session, connection, live_store.name_of(old) if old else name)
        write_answer(session, connection, name, result, names or result.columns)
        return len(result)


def _with_columns(
    session: Session, request: Request, predicate: str | None
) -> tuple[Request, Sequence[str] | None]:
    """For the bare name of a predicate, the query for its rows and the names of its columns."""
    names = _column_names(session, predicate) if predicate else None
    if predicate and names is not None:
        atom = Atom(predicate, tuple(Variable(f"V{index}") for index in range(len(names))))
        request = replace(request, queries=[Query((atom,))])
    return request, names


def _update_names(session: Session, connection: Connection) -> None:
    """A live table that has been renamed leaves its old name free."""
    entries = inserting.live_entries(session, connection)
    if set(entries) != set(_entries(session, connection)):
        live_store.write_entries(connection, entries)


def _unlist(session: Session, connection: Connection, name: str) -> None:
    """The list may also still have a table of this name that was dropped."""
    entries = _entries(session, connection)
    others = [entry for entry in entries if entry.name.casefold() != name.casefold()]
    if others != entries:
        live_store.write_entries(connection, others)


def _entries(session: Session, connection: Connection) -> list[LiveEntry]:
    return live_store.read_entries(connection) if session.store.find(live_store.LIVE) else []


def _make_live(
    session: Session,
    transactions: Transactions,
    connection: Connection,
    request: Request,
    name: str,
    names: Sequence[str] | None,
) -> int:
    """Saves the query with the clauses that it needs, since other sessions have to run it."""
    from deductdb.library.writes.live_tables import LiveTable

    [query] = request.parsed()
    with session.locked():
        session.analyse(request)
        saving.refuse_session_only(
            session, Clause(None, query.body, query.position, query.ordering)
        )
        used = used_predicates(Clause(None, query.body))
        needed = session.clauses.needed_by(used, session.spellings).clauses
    saving.save(session, transactions, overwrite=False, only=set(map(group_of, needed)))
    written = {each.name for each in written_parameters([query, *needed])}
    parameters = {
        key: from_value(value, _type_of(request.objects.get(key)))
        for key, value in request.parameters.items()
        if key not in CLOCK and (key in written or key not in request.defaults)
    }
    text = request.queries if isinstance(request.queries, str) else show_clause(query)
    indexes = {each.name: each.index_name for each in _entries(session, connection)}
    index = indexes.get(name) or live_store.new_index_name()
    entry = LiveEntry(name, text, saved_parameters.encode(parameters), "", index)
    live = LiveTable(session, entry)
    stamp = live.fill(connection, names)
    table = inserting.writable(session, name)
    assert table is not None
    entry = entry._replace(name=live_store.name_of(table), stamp=stamp)
    others = [each for each in _entries(session, connection) if each.name != entry.name]
    live_store.write_entries(connection, [*others, entry])
    session.live_tables[live.definition] = live
    return len(live)


def _type_of(given: object) -> str:
    """An enum is saved as the label that its column was found to use."""
    return "any" if isinstance(given, Enum) else type_of(given)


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
