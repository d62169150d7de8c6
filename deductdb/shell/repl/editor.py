"""Changing a predicate's clauses in the user's editor."""

import os
import shlex
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from deductdb.analysis.hints import counted, did_you_mean
from deductdb.analysis.singletons import warn_of_singletons
from deductdb.errors import Error, UsageError
from deductdb.library.rules.groups import group_of
from deductdb.shell import terminal
from deductdb.shell.repl.session import ReplSession
from deductdb.syntax.reader import parse_program, read_source
from deductdb.syntax.show import show_clause, show_name
from deductdb.syntax.tree import Clause


def edit(session: ReplSession, name: str) -> None:
    """If the new text is not taken, its file is kept."""
    editor = _editor(session)
    if not (clauses := session.db.clauses(name)):
        hint = did_you_mean(name, session.db.predicates()) or ".rules shows all that there are"
        raise UsageError(f"{name} has no clauses", hint=hint)
    original = "".join(f"{_as_written(clause)}\n" for clause in clauses).encode()
    handle, file = tempfile.mkstemp(prefix="deductdb-", suffix=".dl")
    with open(handle, "wb") as stream:
        stream.write(original)
    path, taken = Path(file), False
    try:
        while not taken:
            _run(editor, path, interactive=session.confirm is not None)
            if path.read_bytes() == original:
                session.tell(f"{name} is unchanged")
                return
            try:
                _replace(session, name, read_source(path).text)
                taken = True
            except Error as error:
                if not session.confirm:
                    raise
                session.fail(error)
                if not session.confirm("Edit again?"):
                    return
    finally:
        if taken or not path.exists() or path.read_bytes() == original:
            path.unlink(missing_ok=True)
        else:
            terminal.note(f"{name} is unchanged; your text is kept in {path}")


def _editor(session: ReplSession) -> list[str]:
    command = (os.environ.get("VISUAL") or os.environ.get("EDITOR") or "").strip()
    if not command and not session.confirm:
        raise UsageError(".edit in a script needs an editor", hint="set EDITOR to its command")
    try:
        return shlex.split(command or "vi")
    except ValueError:
        raise UsageError(f"the editor's command has a quote that is open: {command}") from None


def _run(editor: list[str], path: Path, interactive: bool) -> None:
    stdin = None if interactive else subprocess.DEVNULL  # It would read the rest of the script.
    try:
        status = subprocess.run([*editor, path], stdin=stdin).returncode
    except OSError as error:
        message = f"cannot run the editor {editor[0]}: {error.strerror}"
        raise UsageError(message, hint="set VISUAL or EDITOR to its command") from None
    if status:
        raise UsageError(f"the editor {editor[0]} ended with status {status}")


def _as_written(clause: Clause) -> str:
    """A rule keeps its layout and comments, unless it was translated from another language."""
    if clause.body and clause.position:
        with suppress(Error):
            written = parse_program(clause.position.text, "<edit>").clauses
            if list(map(show_clause, written)) == [show_clause(clause)]:
                return clause.position.text
    return show_clause(clause)


def _replace(session: ReplSession, name: str, text: str) -> None:
    program = parse_program(text, f"<edit {name}>")
    if program.queries:
        raise UsageError(".edit takes only clauses", program.queries[0].position, "ask afterwards")
    warn_of_singletons(program)
    with session.changes.recording(f".edit {name}", [name, *map(group_of, program.clauses)]):
        session.db.retract(show_name(name))
        session.db.add(program)
    session.tell(f"{name} now has {counted(len(session.db.clauses(name)), 'clause')}")
