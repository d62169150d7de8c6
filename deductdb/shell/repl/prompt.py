"""The prompt at a terminal, with its keys, colours and history."""

import argparse
import asyncio
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import platformdirs
from prompt_toolkit import PromptSession
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.output import create_output

from deductdb.shell import terminal
from deductdb.shell.repl.completion import SessionCompleter
from deductdb.shell.repl.interpreter import reporting, run_text
from deductdb.shell.repl.session import ReplSession
from deductdb.shell.repl.statements import TOKEN, ends_value, is_complete
from deductdb.shell.terminal import without_passwords
from deductdb.shell.watching import POLL_SECONDS
from deductdb.syntax.constants import KEYWORDS, is_variable

_BARE_COMMAND = re.compile(r"\s*(help|exit|quit)\s*;?\s*", re.IGNORECASE)
_SQL = re.compile(r"\s*(select|with|insert|update|delete|create|drop)\s+[\w*].*;\s*", re.I | re.S)
"""SQL typed by mistake is submitted at once, as waiting for a period would look like a hang."""
_TOKEN = re.compile(rf"(?P<command>(?m:^)\ *\.[^\W\d]\w*) | {TOKEN.pattern} | \s+", re.VERBOSE)
_ENDS_OPERAND = re.compile(r"""(?!not\b)(\b\w+|[)\]}"'])\s+(not\s+)?$""")
_IDLE_PER_BUSY = 10
"""Typing waits for a refresh, so a slow one is run less often."""
_ORDER_WORDS = ("per", "order", "by", "asc", "desc", "limit", "offset")
_STYLES = {
    "command": "ansimagenta bold",
    "arrow": "ansimagenta",
    "comment": "ansibrightblack",
    "open_comment": "ansibrightblack",
    "string": "ansigreen",
    "open_string": "ansigreen",
    "number": "ansiyellow",
    "parameter": "ansicyan bold",
    "quoted_name": "bold",
}


def run_prompt(arguments: argparse.Namespace) -> int:
    with closing(ReplSession(arguments, _confirm)) as session:
        _read_eval_print(session)
    return 0


def _read_eval_print(session: ReplSession) -> None:
    prompt: PromptSession[str] = PromptSession(
        multiline=True,
        prompt_continuation=lambda width, *_: "...> ".rjust(width),
        key_bindings=_keys(),
        lexer=Highlighter(),
        completer=SessionCompleter(session),
        reserve_space_for_menu=5,
        auto_suggest=AutoSuggestFromHistory(),
        history=PrivateHistory(),
        enable_open_in_editor=True,
        enable_suspend=True,
        tempfile_suffix=".dl",
        output=create_output(always_prefer_tty=True),
    )
    terminal.note("End a clause or query with a period. .help lists the commands; Ctrl-D leaves.")
    if session.in_memory:
        terminal.note("This database is in memory; .save FILE keeps it.")
    while not session.finished:
        with suppress(KeyboardInterrupt):  # At the prompt, or a second one while cancelling.
            _run_one_input(session, prompt)


def _run_one_input(session: ReplSession, prompt: PromptSession[str]) -> None:
    try:
        text = prompt.prompt(
            "deductdb*> " if session.in_transaction else "deductdb> ",
            pre_run=partial(_keep_watching, session, prompt) if session.watches else None,
        )
    except EOFError:
        text = ".quit"
    if bare := _BARE_COMMAND.fullmatch(text):
        text = f".{bare[1].lower()}"
    try:
        with reporting(session):
            run_text(session, text, "<input>")
    except KeyboardInterrupt:
        terminal.note("\ncancelled")


def _keep_watching(session: ReplSession, prompt: PromptSession[str]) -> None:
    """Prints the changes that other programs make above the prompt, while it waits for input."""

    async def poll() -> None:
        busy = 0.0
        while True:
            await asyncio.sleep(max(POLL_SECONDS, _IDLE_PER_BUSY * busy))
            started = time.monotonic()
            with reporting(session):
                reports = session.watched_changes()
                busy = time.monotonic() - started
                if reports:
                    await run_in_terminal(partial(_call_all, reports))

    prompt.app.create_background_task(poll())


def _call_all(calls: Iterable[Callable[[], None]]) -> None:
    for call in calls:
        call()


def _is_ready(text: str) -> bool:
    needs_no_period = _BARE_COMMAND.fullmatch(text) or _SQL.fullmatch(text)
    return bool(needs_no_period) or is_complete(text) or text.endswith("\n")


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=has_focus("DEFAULT_BUFFER"))
    def submit_if_complete(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif _is_ready(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.insert_text("\n")

    return keys


def _confirm(question: str) -> bool:
    """A second Ctrl-D counts as yes, so that a terminal which has gone away ends the session."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        answer = sys.stdin.readline()
    except OSError:
        return True
    if not answer:
        terminal.note("")
    return not answer or answer.strip().lower() in ("y", "yes")


class Highlighter(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        tokens = _TOKEN.finditer(document.text)
        lines = list(split_lines([(_style(token), token[0]) for token in tokens]))
        return lambda number: lines[number] if number < len(lines) else []


def _style(token: re.Match[str]) -> str:
    if token.lastgroup != "name":
        return _STYLES.get(token.lastgroup or "", "")
    if token[0] == "in" and _ENDS_OPERAND.search(
        token.string, max(token.start() - 80, 0), token.start()
    ):
        return "ansimagenta"
    if token[0] in KEYWORDS or _is_order_word(token):
        return "ansimagenta"
    if token.string.startswith(("(", "{", " {"), token.end()):
        return "bold"
    return "ansicyan" if is_variable(token[0]) else ""


def _is_order_word(token: re.Match[str]) -> bool:
    """These are keywords only after an operand, and names anywhere else."""
    if token[0] not in _ORDER_WORDS or token.string.startswith("(", token.end()):
        return False
    before = [
        each[0]
        for each in TOKEN.finditer(token.string, 0, token.start())
        if each.lastgroup != "comment"
    ]
    return bool(before) and ends_value(before[-1])


class PrivateHistory(FileHistory):
    """The input of earlier sessions, in a file that only its owner can read.

    If the file cannot be used, the history lasts for the session.
    """

    def __init__(self) -> None:
        usual = platformdirs.user_state_path("deductdb") / "history"
        self._path = Path(os.environ.get("DEDUCTDB_HISTORY") or usual)
        super().__init__(self._path)

    def load_history_strings(self) -> Iterable[str]:
        try:
            return super().load_history_strings()
        except OSError:
            return ()

    def store_string(self, string: str) -> None:
        with suppress(OSError, UnicodeError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            if self._path.is_file():
                self._path.chmod(0o600)
                super().store_string(without_passwords(string))
