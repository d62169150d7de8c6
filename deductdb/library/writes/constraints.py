"""Checking integrity constraints: rules with no head, whose bodies must have no match."""

from itertools import islice

from deductdb.analysis.strata import reachable
from deductdb.errors import ConstraintError, ProgramError, UsageError
from deductdb.library.request import Request
from deductdb.library.result import Result
from deductdb.library.rules.clauses import Clauses
from deductdb.library.rules.dependencies import used_predicates
from deductdb.library.session import Session
from deductdb.storage import rule_store
from deductdb.storage.connection import Connection
from deductdb.storage.memory import MemoryTable
from deductdb.syntax.tree import Clause, Query
from deductdb.values.show import show_value

_ROWS_SHOWN = 10


def check_write(session: Session, connection: Connection) -> None:
    """Checks the constraints at the end of a write: with the unsaved clauses, and without.

    Other sessions see only the saved ones, and the constraints must hold for them too.
    """
    rule_store.lock_constraints(connection, adding=False)
    with session.locked():
        constrained = bool(session.clauses.constraints())
        any_saved = session.clauses.has_saved_constraints()
    if constrained:
        rule_store.exclude_other_writers(connection)
    rule_store.prevent_write_skew(connection, constrained=constrained and any_saved)
    if not constrained:
        return
    if any_saved and session.store.attached:
        _refuse_hidden_tables(session)
    check(session)
    with session.locked():
        saved = session.clauses.as_saved()
    if saved is not None:
        check(session, saved)


def _refuse_hidden_tables(session: Session) -> None:
    """A saved constraint is about its tables, not about rows registered under their names."""
    with session.locked():
        clauses = session.clauses
        reads = {
            group: {name for rule in rules for name in used_predicates(rule)}
            for group, rules in clauses.saved.items()
        }
        roots = [
            g for g, rules in clauses.saved.items() if rules.is_constraint and clauses.rules(g)
        ]
        used = reachable(reads, roots)
        for name, source in session.store.attached.items():
            alike = (each for each in used - reads.keys() if each.casefold() == name.casefold())
            if isinstance(source, MemoryTable) and (name in used or any(alike)):
                raise UsageError(
                    f"the saved constraints cannot be checked while {name} hides what they read",
                    hint=f"unregister {name}, or register it under another name",
                )


def check(session: Session, clauses: Clauses | None = None) -> None:
    with session.reading():
        with session.locked():
            constraints = (clauses or session.clauses).constraints()
        if not constraints:
            return
        queries = [Query(constraint.body, constraint.position) for constraint in constraints]
        request = Request(queries, {}, session.options, key=tuple(map(id, constraints)))
        try:
            results = session.ask(request, clauses)
        except ProgramError as error:
            message = f"a constraint cannot be checked: {error.message}"
            raise ProgramError(message, error.position, error.hint) from None
    for constraint, result in zip(constraints, results, strict=True):
        if result:
            raise _broken(constraint, result)


def _broken(constraint: Clause, result: Result) -> ConstraintError:
    if not result.columns:
        return ConstraintError("this constraint is broken", constraint.position)
    rows = [
        ", ".join(f"{name} = {show_value(v)}" for name, v in zip(result.columns, row, strict=True))
        for row in islice(result.answer, _ROWS_SHOWN)
    ]
    if len(result) > len(rows):
        rows.append(f"and {len(result) - len(rows):,} more")
    count = "1 row breaks" if len(result) == 1 else f"{len(result):,} rows break"
    return ConstraintError(f"{count} this constraint: {'; '.join(rows)}", constraint.position)
