"""Adding and retracting a session's clauses and functions."""

import re
import threading
from collections.abc import Callable
from dataclasses import replace

from deductdb.analysis.catalog import ColumnType
from deductdb.analysis.core import Goal
from deductdb.analysis.rules import recursions
from deductdb.analysis.singletons import warn_of_singletons
from deductdb.errors import UsageError
from deductdb.forking import critical
from deductdb.library.arguments import as_text, wrong_type
from deductdb.library.request import Request
from deductdb.library.result import Result
from deductdb.library.rules.clauses import Clauses
from deductdb.library.rules.groups import is_fact
from deductdb.library.session import Session
from deductdb.library.sources import default_names
from deductdb.syntax.reader import parse_program
from deductdb.syntax.tree import Clause, Program

_BARE_NAME = re.compile(r"\s*(?:`([^`]+)`|([^\s(),.:`]+))\s*")
_adding_a_function = threading.Lock()


def bare_name(text: str) -> str | None:
    """The name, if the text is nothing but the name of a predicate."""
    match = _BARE_NAME.fullmatch(text)
    return (match[1] or match[2]) if match else None


def add_and_answer(session: Session, program: Program, origin: str | None = None) -> list[Result]:
    """Adds a program's clauses, unless one of its queries fails. Those run first, on a copy."""
    warn_of_singletons(program)
    replacing = origin is not None
    results = []
    if program.queries:
        request = Request(program.queries, {}, session.options)
        request.read_afterwards = None if session.store.is_reading else ()
        with session.reading():
            with session.locked():
                trial = session.clauses.copy(program)
                trial.add(program, replacing, origin)
            results = session.ask(request, trial)
    with session.lock:
        session.clauses.add(program, replacing, origin)
    return results


def retract(session: Session, text: str) -> int:
    name = bare_name(text)
    program = Program() if name else parse_program(text, "<text>", saved=True)
    with session.locked():
        unwanted = session.clauses.of(name) if name else _matches(session.clauses, program)
        if not unwanted:
            raise UsageError(
                f"{name} has no clauses" if name else "give a predicate's name or clauses",
                hint="use delete for the rows of a table",
            )
        session.clauses.remove(unwanted)
    return len(unwanted)


def _matches(clauses: Clauses, program: Program) -> list[Clause]:
    found: dict[int, list[Clause]] = {}
    for pattern in program.clauses:
        if not (matches := clauses.equal_to(pattern)):
            hint = "use delete for the rows of a table" if is_fact(pattern) else None
            raise UsageError("there is no such clause", pattern.position, hint)
        found[id(matches[0])] = matches
    return [clause for matches in found.values() for clause in matches]


def validate(session: Session) -> None:
    """Recursion through an aggregate is checked only as it is planned, so that much is planned."""
    with session.reading():
        core = session.analyse(Request([], {}, session.options), whole=True)
        if not any(each.aggregates for each in core.definitions.values()):
            return
        untyped: ColumnType = "any"
        members = (each for recursion in recursions(core) for each in recursion.values())
        goals = tuple(
            Goal(each.name, tuple(default_names(each.arity)), (untyped,) * each.arity)
            for each in members
            if each.aggregates
        )
        if goals:
            session.lower(replace(core, goals=goals), replace(session.options, magic=False))


def add_function(session: Session, function: Callable[..., object], name: str | None) -> None:
    if not callable(function):
        raise wrong_type("the function", "callable", function)
    name = as_text("the name", getattr(function, "__name__", "") if name is None else name)
    if not name.isidentifier():
        raise UsageError(f"rules cannot call a function named {name!r}", hint="give it a name=")
    # The session's lock may be held by a thread that waits for the caller's event loop.
    with critical(), _adding_a_function:
        session.functions = {**session.functions, name: function}
