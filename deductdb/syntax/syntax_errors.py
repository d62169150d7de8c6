"""Syntax errors, with hints that say what was probably meant."""

import re
from collections.abc import Collection

from deductdb.errors import Position, ProgramError, Source
from deductdb.immutable import immutable
from deductdb.syntax.hints import COMMENT_HINT, hint_for_syntax

_WORD = re.compile(r"\w{1,40}|:-|.", re.DOTALL)

_UNCLOSED = {
    "/*": ("this comment is never closed", "end it with */"),
    '"': ("this string is not closed on its line", 'end it with ", and write \\n for a new line'),
    "'": ("this string is not closed on its line", "end it with ', and write \\n for a new line"),
    "`": ("this name is empty, or not closed on its line", "end it with a backtick"),
}

_CLOSED = re.compile(r"""(["'])(?:\\.|[^\\\n])*?\1|`[^`\n]+`""")


@immutable
class ParserState:
    """The state of the parser when it met unexpected text."""

    statement_start: int
    previous_end: int
    """Where the last good token ends."""
    expected: Collection[str]
    """The terminals that could have come next."""
    brackets: list[int]
    """Where each bracket that is still open stands."""


def syntax_error(source: Source, start: int, state: ParserState) -> ProgramError:
    """The error for unexpected text at `start`."""
    previous_end, expected, brackets = state.previous_end, state.expected, state.brackets
    text = source.text
    if text[start - 1 : start + 1] == "/*" and start == previous_end:
        start -= 1
    if error := _unclosed(source, start):
        return error
    word = _WORD.match(text, start)
    found = f"unexpected {word[0]!r}" if word else "unexpected end of text"
    position = Position(source, start, word.end()) if word else _after(source, previous_end)
    if hint := hint_for_syntax(text, state.statement_start, start):
        return ProgramError(f"syntax error: {found}", position, hint)
    skipped = text[previous_end:start]
    if re.match(r" *(%|//) *[0-9A-Z]\w* *[.,)=<>!]", skipped) and "NAME" not in expected:
        position = _after(source, previous_end)
        return ProgramError("syntax error: the clause stops here", position, COMMENT_HINT)
    at_new_line = not word or "\n" in skipped
    if brackets and "CLOSE" in expected and (at_new_line or word and word[0] in (".", ":-")):
        position = Position(source, brackets[-1], brackets[-1] + 1)
        hint = "a closing bracket or a comma is missing"
        return ProgramError("syntax error: this bracket is not closed", position, hint)
    if not brackets and "PERIOD" in expected and at_new_line:
        hint = "end each clause with a period, and put a comma between its literals"
        return ProgramError("syntax error: missing period", _after(source, previous_end), hint)
    hint = _expectation(expected, bool(brackets), word[0] if word else "")
    return ProgramError(f"syntax error: {found}", position, hint)


def _after(source: Source, end: int) -> Position:
    return Position(source, end, end + 1)


def _unclosed(source: Source, start: int) -> ProgramError | None:
    for opening, (message, hint) in _UNCLOSED.items():
        if source.text.startswith(opening, start) and not _CLOSED.match(source.text, start):
            position = Position(source, start, start + len(opening))
            return ProgramError(f"syntax error: {message}", position, hint)
    return None


def _expectation(expected: Collection[str], in_brackets: bool, found: str) -> str:
    if "NOT" in expected:
        return "expected an atom or a comparison"
    if "NUMBER" in expected:
        return "expected a value or a variable"
    if "NAME" in expected:
        return "expected a fact, a rule or a query, as in parent(john, ann)."
    if "IF" in expected:
        return "expected :- and a body, or a period"
    if found in ("<", ">") and not in_brackets:
        return "write each comparison by itself, as in 1 < X, X < 3"
    if found == "=" and in_brackets:
        return "name a column as in table(column: X); a comparison stands outside the atom"
    if in_brackets:
        return "expected a comma or a closing bracket; text that is not one word goes in quotes"
    if "COMMA" in expected:
        return "expected a comma before the next literal, or a period"
    return "give one query, with no rules"
