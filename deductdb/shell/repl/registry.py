"""The registry of commands, from which help and completion are made."""

import os
import re
import shlex
from collections.abc import Callable, Collection
from difflib import get_close_matches

from deductdb.errors import UsageError
from deductdb.immutable import immutable
from deductdb.shell.repl.session import ReplSession

Handler = Callable[[ReplSession, str], None]


@immutable
class Command:
    name: str
    arguments: str
    summary: str
    run: Handler
    words: tuple[str, ...]
    """The arguments that completion offers, in addition to the flags in `arguments`."""

    @property
    def usage(self) -> str:
        return f".{self.name} {self.arguments}".rstrip()


class WrongArguments(UsageError):
    """An error that is reported with the command's usage line as its hint."""


COMMANDS: dict[str, Command] = {}


def command(
    name: str, arguments: str, summary: str, words: Collection[str] = ()
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        COMMANDS[name] = Command(name, arguments, summary, handler, tuple(words))
        return handler

    return register


def find_command(name: str) -> Command:
    if name.lower() in COMMANDS:
        return COMMANDS[name.lower()]
    nearest = get_close_matches(name, COMMANDS, 1)
    hint = f"did you mean .{nearest[0]}?" if nearest else ".help lists the commands"
    raise UsageError(f"there is no command .{name}", hint=hint)


def run_command(session: ReplSession, name: str, text: str) -> None:
    found = find_command(name)
    try:
        if not found.arguments:
            words(text, 0, 0)
        found.run(session, text)
    except WrongArguments as error:
        raise UsageError(error.message, hint=f"usage: {found.usage}") from None


def words(text: str, least: int, most: int | None) -> list[str]:
    """Arguments as a shell splits them, but a backslash is an ordinary character."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape, lexer.quotes = True, "", "", "'\"`"
    try:
        found = list(lexer)
    except ValueError:
        raise WrongArguments("a quote is never closed") from None
    if len(found) < least:
        raise WrongArguments("an argument is missing")
    if most is not None and len(found) > most:
        raise WrongArguments("there are too many arguments")
    return [os.path.expanduser(word) for word in found]


def flags(text: str, *known: str) -> tuple[set[str], str]:
    """The `--flags` at either end of the text, without their dashes, and the rest of it."""
    found = set()
    while flag := re.search(r"^--([a-z][-a-z]*)(?:\s+|$)|\s--([a-z][-a-z]*)$", text):
        if (name := flag[1] or flag[2]) not in known:
            raise WrongArguments(f"there is no flag --{name}")
        found.add(name)
        text = (text[: flag.start()] + text[flag.end() :]).strip()
    return found, text


def required(text: str) -> str:
    if not text:
        raise WrongArguments("an argument is missing")
    return text


def choice(word: str, choices: Collection[str]) -> str:
    if word.lower() not in choices:
        raise WrongArguments(f"{word!r} is not one of {', '.join(choices)}")
    return word.lower()
