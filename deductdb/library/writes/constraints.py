"""Checking integrity constraints: rules with no head, whose bodies must have no match."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING

from deductdb.analysis.catalog import Table
from deductdb.analysis.strata import reachable
from deductdb.errors import ConstraintError, ProgramError, UsageError
from deductdb.library.request import Request
from deductdb.library.rules.clauses import Clauses, group_of
from deductdb.library.rules.dependencies import used_predicates
from deductdb.library.session import Session
from deductdb.storage.connection import Connection, TableColumns
from deductdb.storage.memory import MemoryTable
from deductdb.storage.stored import StoredTable
from deductdb.syntax.tree import Clause, Query
from deductdb.values.kinds import Row
from deductdb.values.show import show_value

if TYPE_CHECKING:
    from deductdb.library.writes.violations import ConstraintCheck

Written = Mapping[TableColumns, Counter[Row]]
"""What a transaction is known to have done. A table that is left out may have changed anyhow."""

_ROWS_SHOWN = 10


def tables_to_log(session: Session, connection: Connection) -> Collection[TableColumns]:
    """The tables whose changes the constraints will need at the end of a write."""
    if not session.clauses.constraints():
        return ()
    logged: list[TableColumns] = []
    with session.reading():
        for check in _checks(session):
            with suppress(ProgramError, UsageError):  # The write may create what is missing.
                for table in check.core.tables.values():
                    logged += _sources(session, connection, table) or ()
    return logged


def check_write(
    session: Session, connection: Connection, written: Written, redefined: Collection[str]
) -> None:
    """Refuses a write that adds a violation, or that leaves one where it cannot tell.

    A constraint that has just been saved, or that reads `redefined` rules, must have none at all.
    """
    with session.reading():
        for check in _checks(session):
            with _named_as_a_constraint():
                changes = _changes(session, connection, check.core.tables, written)
                if changes is None or (redefined and _reads_any(session, check, redefined)):
                    rows = check.violations()
                else:
                    rows = check.added_violations(changes) if changes else []
            if rows:
                raise _broken(check.constraint, check.core.goals[0].columns, rows, len(rows))


def is_affected(session: Session, connection: Connection, written: Written) -> bool:
    """Whether a write may have changed a table that a constraint reads."""
    with session.reading(), _named_as_a_constraint():
        tables = (check.core.tables for check in _checks(session))
        return any(_changes(session, connection, each, written) != {} for each in tables)


def _checks(session: Session) -> "Sequence[ConstraintCheck]":
    """Each constraint with the unsaved clauses and without, which is how other sessions see it."""
    from deductdb.library.writes.violations import ConstraintCheck

    def make() -> list[ConstraintCheck]:
        checks = [ConstraintCheck(session, each, None) for each in session.clauses.constraints()]
        if saved := session.clauses.as_saved():
            checks += (ConstraintCheck(session, each, saved) for each in saved.constraints())
        return checks

    request = Request([], {}, session.options)
    request.supply(session.parameters)
    return session.remembered(("constraints", request.shape(), session.options), make)


def _sources(session: Session, connection: Connection, table: Table) -> list[TableColumns] | None:
    """The stored tables that decide a table's rows, or None if any may."""

    def find() -> list[TableColumns] | None:
        if not isinstance(table, StoredTable):
            return []
        if table.query or table.has_policies:
            return None
        names = connection.tables_under(table) if table.is_view else [(table.schema, table.name)]
        found = map(connection.describe, names or ())
        return None if names is None else [(t, tuple(range(len(t.columns)))) for t in found]

    # On PostgreSQL, the version of the schema does not tell when a view is redefined.
    is_view = isinstance(table, StoredTable) and table.is_view
    return find() if is_view else session.remembered(("sources", table), find)


def _changes(
    session: Session, connection: Connection, tables: Mapping[str, Table], written: Written
) -> dict[str, Counter[Row]] | None:
    """The changes to a program's tables, or None if they are not known row by row."""
    changes = {}
    for key, table in tables.items():
        sources = _sources(session, connection, table)
        if sources is None or not all(source in written for source in sources):
            return None
        for source in sources:
            if any(written[source].values()):
                if isinstance(table, StoredTable) and table.is_view:
                    return None
                changes[key] = written[source]
    return changes


def _reads_any(session: Session, check: "ConstraintCheck", groups: Collection[str]) -> bool:
    names = _used_by(session.clauses, [check.constraint]) | {group_of(check.constraint)}
    return not {name.casefold() for name in names}.isdisjoint(map(str.casefold, groups))


def _used_by(clauses: Clauses, statements: Iterable[Clause]) -> set[str]:
    """The predicates and tables that some clauses read through the saved rules."""
    reads = {
        group: {name for rule in rules for name in used_predicates(rule)}
        for group, rules in clauses.saved.items()
    }
    return reachable(reads, (name for each in statements for name in used_predicates(each)))


def refuse_hidden_tables(session: Session, statements: Iterable[Clause], outcome: str) -> None:
    """What is saved is about its tables, not about rows registered under their names."""
    with session.locked():
        used = _used_by(session.clauses, statements)
        stored = {name.casefold() for name in used - session.clauses.saved.keys()}
        for name, source in session.store.attached.items():
            if isinstance(source, MemoryTable) and (name in used or name.casefold() in stored):
                raise UsageError(
                    f"{outcome} while {name} hides what they read",
                    hint=f"unregister {name}, or register it under another name",
                )


def check(session: Session) -> None:
    with session.reading():
        with session.locked():
            constraints = session.clauses.constraints()
        if not constraints:
            return
        queries = [Query(constraint.body, constraint.position) for constraint in constraints]
        request = Request(queries, {}, session.options, key=tuple(map(id, constraints)))
        with _named_as_a_constraint():
            results = session.ask(request)
    for constraint, result in zip(constraints, results, strict=True):
        if result:
            raise _broken(constraint, result.columns, result.answer, len(result))


@contextmanager
def _named_as_a_constraint() -> Iterator[None]:
    try:
        yield
    except ProgramError as error:
        message = f"a constraint cannot be checked: {error.message}"
        raise ProgramError(message, error.position, error.hint) from None


def _broken(
    constraint: Clause, columns: Sequence[str], rows: Iterable[Row], count: int
) -> ConstraintError:
    if not columns:
        return ConstraintError("this constraint is broken", constraint.position)
    shown = [
        ", ".join(f"{name} = {show_value(v)}" for name, v in zip(columns, row, strict=True))
        for row in islice(rows, _ROWS_SHOWN)
    ]
    if count > len(shown):
        shown.append(f"and {count - len(shown):,} more")
    counted = "1 row breaks" if count == 1 else f"{count:,} rows break"
    return ConstraintError(f"{counted} this constraint: {'; '.join(shown)}", constraint.position)
