"""Checking integrity constraints: rules with no head, whose bodies must have no match."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING

from deductdb.analysis.strata import reachable
from deductdb.errors import ConstraintError, ProgramError, UsageError
from deductdb.library.request import Request
from deductdb.library.rules.clauses import Clauses
from deductdb.library.rules.dependencies import used_predicates
from deductdb.library.rules.groups import group_of
from deductdb.library.session import Session
from deductdb.storage.connection import Connection, TableColumns, Written
from deductdb.storage.memory import MemoryTable
from deductdb.syntax.tree import Clause, Query
from deductdb.values.kinds import Row
from deductdb.values.show import show_value

if TYPE_CHECKING:
    from deductdb.library.writes.violations import ConstraintCheck

_ROWS_SHOWN = 10


def tables_to_log(session: Session, connection: Connection) -> Collection[TableColumns]:
    """The tables whose changes the constraints will need at the end of a write."""
    with session.lock:
        if not session.clauses.constraints():
            return ()
    logged: list[TableColumns] = []
    with session.reading():
        for check in _checks(session):
            with suppress(ProgramError, UsageError):  # The write may create what is missing.
                for key in check.core.tables:
                    logged += check.sources(connection, key) or ()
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
                changes = check.changes(connection, written)
                if changes is None or (redefined and _reads_any(session, check, redefined)):
                    rows = check.violations()
                else:
                    rows = check.added_violations(changes) if changes else []
            if rows:
                raise violation_error(
                    check.constraint, check.core.goals[0].columns, rows, len(rows)
                )


def is_affected(session: Session, connection: Connection, written: Written) -> bool:
    """Whether a write may have changed a table that a constraint reads."""
    with session.reading(), _named_as_a_constraint():
        return any(check.changes(connection, written) != {} for check in _checks(session))


def _checks(session: Session) -> "Sequence[ConstraintCheck]":
    """Each constraint with the unsaved clauses and without, which is how other sessions see it."""
    from deductdb.library.writes.violations import ConstraintCheck

    def make() -> list[ConstraintCheck]:
        checks = [ConstraintCheck(session, each, None) for each in session.clauses.constraints()]
        if saved := session.clauses.as_saved():
            checks += (ConstraintCheck(session, each, saved) for each in saved.constraints())
        return checks

    return session.remembered(("constraints", session.options), make)


def _reads_any(session: Session, check: "ConstraintCheck", groups: Collection[str]) -> bool:
    with session.locked():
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
        queries = [Query(each.body, each.position, certain=True) for each in constraints]
        request = Request(queries, {}, session.options, key=tuple(map(id, constraints)))
        with _named_as_a_constraint():
            results = session.ask(request)
    for constraint, result in zip(constraints, results, strict=True):
        if result:
            raise violation_error(constraint, result.columns, result.answer, len(result))


@contextmanager
def _named_as_a_constraint() -> Iterator[None]:
    try:
        yield
    except ProgramError as error:
        message = f"a constraint cannot be checked: {error.message}"
        raise ProgramError(message, error.position, error.hint) from None


def violation_error(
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
