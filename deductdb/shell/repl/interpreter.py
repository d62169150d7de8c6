"""Runs typed or piped input. An error is reported, and the next statement runs."""

import argparse
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate, groupby

from deductdb.analysis.hints import counted
from deductdb.analysis.singletons import warn_of_singletons
from deductdb.errors import Error, ProgramError
from deductdb.shell import terminal
from deductdb.shell.repl import commands  # noqa: F401  It fills the registry.
from deductdb.shell.repl.registry import run_command
from deductdb.shell.repl.session import ReplSession
from deductdb.shell.repl.statements import (
    COMMAND,
    InputStatement,
    hinting_at_queries,
    is_query,
    lines_of,
    split_clauses,
    split_statements,
)
from deductdb.syntax.reader import parse_program
from deductdb.syntax.show import show_name
from deductdb.syntax.tree import Clause, Program

_HOW_TO_ASK = "to ask a query, start with ?-"


def run_script(arguments: argparse.Namespace) -> int:
    """Runs the texts of `-c`, or else standard input, and returns the exit status."""
    with closing(ReplSession(arguments, confirm=None)) as session:
        if arguments.texts is None:
            run_lines(session, terminal.input_lines(), "<stdin>")
        for text in arguments.texts or ():
            if not session.finished:
                run_text(session, text, "<-c>")
        session.may_leave()
    return 1 if session.errors else 0


def run_lines(session: ReplSession, lines: Iterable[str], name: str, first: int = 1) -> None:
    waiting: list[InputStatement] = []  # A run of clauses is much faster added at once.
    for statement in split_statements(lines, first):
        if statement.kind == "clauses" and statement.finished:
            waiting.append(statement)
            continue
        _add_all(session, waiting, name)
        if waiting:
            _show_changes(session)
        waiting.clear()
        with reporting(session):
            _run(session, statement, name)
        if session.finished:
            return
        _show_changes(session)
    _add_all(session, waiting, name)
    _show_changes(session)


def _show_changes(session: ReplSession) -> None:
    with reporting(session):
        for report in session.watched_changes():
            report()


def run_text(session: ReplSession, text: str, name: str) -> None:
    """Line numbers continue through the session, so that each rule has a distinct position."""
    lines, first = lines_of(text), session.lines_given + 1
    session.lines_given += len(lines)
    run_lines(session, lines, name, first)


@contextmanager
def reporting(session: ReplSession) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        session.fail(error)


def _add_all(session: ReplSession, statements: Sequence[InputStatement], name: str) -> None:
    """Adds the statements as one batch. If that fails, bisects it to report each faulty one."""
    if len(statements) <= 1:
        with reporting(session):
            for statement in statements:
                _run(session, statement, name)
        return
    try:
        text = "".join(statement.text for statement in statements)
        program = _parse(text, statements[0].line, name)
        ends = list(accumulate((len(s.text) for s in statements), initial=statements[0].line - 1))
        by_statement = groupby(
            program.clauses, lambda clause: clause.position and bisect(ends, clause.position.start)
        )
        _add_clauses(session, [list(clauses) for _, clauses in by_statement])
        warn_of_singletons(program)
    except Error:
        half = len(statements) // 2
        _add_all(session, statements[:half], name)
        _add_all(session, statements[half:], name)


def _parse(text: str, line: int, name: str) -> Program:
    return parse_program("\n" * (line - 1) + text, name)


def _run(session: ReplSession, statement: InputStatement, name: str) -> None:
    if statement.kind == "command" and (command := COMMAND.match(statement.text)):
        run_command(session, "quit" if command[1] == "exit" else command[1], command[2])
        return
    text = statement.text
    if not statement.finished and statement.kind == "queries" and _ends_in_query(text):
        text += "."
    with hinting_at_queries():
        program = _parse(text, statement.line, name)
        if program.clauses:
            _add(session, program)
    if program.queries:
        with session.working():
            results = session.db.ask(program.queries)
        session.show(results)


def _ends_in_query(text: str) -> bool:
    return is_query(split_clauses(text)[-1])


def _add(session: ReplSession, program: Program) -> None:
    """Adds clauses. A lone fact gets a note on how to ask, as it is a query at Prolog's prompt."""
    first = program.clauses[0]
    is_lone_fact = len(program.clauses) == 1 and not first.body and not first.weight
    fact = first.head if session.confirm and is_lone_fact else None
    warn_of_singletons(program)
    try:
        _add_clauses(session, [program.clauses])
    except ProgramError as error:
        if fact and "?-" not in (error.hint or ""):
            error.hint = f"{error.hint}; " * bool(error.hint) + _HOW_TO_ASK
        raise
    if fact and (
        session.db.table(fact.predicate)
        or any(clause.body for clause in session.db.clauses(fact.predicate))
    ):
        session.tell(f"added a fact to {fact.predicate}; {_HOW_TO_ASK}")


def _add_clauses(session: ReplSession, statements: Sequence[Sequence[Clause]]) -> None:
    """Says where a rule joins others, since one that is typed again to mend it replaces nothing."""
    clauses = (clause for each in statements for clause in each) if session.confirm else ()
    names = dict.fromkeys(each.head.predicate for each in clauses if each.head and each.body)
    earlier = {name: _rule_count(session, name) for name in names}
    session.changes.add(statements)
    for name, count in earlier.items():
        shown, now = show_name(name), _rule_count(session, name)
        if now == count:
            session.tell(f"{shown} has that rule already")
        elif count:
            session.tell(
                f"added to the {counted(count, 'earlier rule')} of {shown}; "
                f".edit {shown} changes them, and .undo takes this back"
            )


def _rule_count(session: ReplSession, name: str) -> int:
    return sum(bool(clause.body) for clause in session.db.clauses(name))
