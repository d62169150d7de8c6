"""Splits input into commands and whole clauses, before anything is parsed."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from deductdb.errors import Error, Position, ProgramError
from deductdb.immutable import immutable
from deductdb.syntax.constants import KEYWORDS, is_variable
from deductdb.syntax.hints import SCHEMA_HINT
from deductdb.syntax.reader import parse_query

TOKEN = re.compile(
    r"""(?P<comment>(?:%|//).*|/\*(?s:.*?)\*/)
      | (?P<open_comment>/\*(?s:.*))
      | (?P<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')
      | (?P<quoted_name>`[^`\n]*`)
      | (?P<open_string>["'`].*)
      | (?P<number>[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)
      | (?P<parameter>\$\w*)
      | (?P<name>\w+)
      | (?P<arrow>:-|<-|←|\?\s*:(?!-)|\?-?)
      | (?P<symbol>\S)""",
    re.VERBOSE,
)
_QUERY_MARKS = ("?", "?-")
_BEFORE_OPERAND = ("not", "in", "div", "mod", "per", "by", "limit", "offset")
COMMAND = re.compile(r"\s*\.([^\W\d]\S*)\s*(.*?)\s*$")


@immutable
class InputStatement:
    """A command, or consecutive lines of which the last ends a clause or a query."""

    kind: Literal["command", "clauses", "queries"]
    text: str
    line: int
    finished: bool = True


class _StatementBuffer:
    """The lines read so far of a statement that may not have ended."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.in_comment = False
        self.asks = False
        self.last = ""

    def add(self, line: str) -> None:
        self.lines.append(line)
        text, self.in_comment = "/*" * self.in_comment + line, False
        for token in TOKEN.finditer(text):
            if token.lastgroup == "open_comment":
                self.in_comment = True
            elif token.lastgroup != "comment":
                # No later line can close a string, so the parser may as well say so now.
                self.last = "." if token.lastgroup == "open_string" else token[0]
                self.asks |= token[0] in _QUERY_MARKS

    @property
    def finished(self) -> bool:
        return self.last in ("", ".") and not self.in_comment

    def statement(self, next_line: int) -> InputStatement:
        kind: Literal["clauses", "queries"] = "queries" if self.asks else "clauses"
        return InputStatement(kind, "".join(self.lines), next_line - len(self.lines), self.finished)


def split_statements(lines: Iterable[str], first: int = 1) -> Iterator[InputStatement]:
    """Yields each statement as soon as its last line is read. No line is left out."""
    pending, number = _StatementBuffer(), 0
    for number, line in enumerate(lines, first):
        if not pending.in_comment and COMMAND.match(line):
            if pending.lines:
                yield pending.statement(number)
            yield InputStatement("command", line, number)
        else:
            pending.add(line)
            if not pending.finished:
                continue
            yield pending.statement(number + 1)
        pending = _StatementBuffer()
    if pending.lines:
        yield pending.statement(number + 1)


def lines_of(text: str) -> list[str]:
    return [f"{line}\n" for line in re.split(r"\r\n?|\n", text)]


def is_complete(text: str) -> bool:
    return list(split_statements(lines_of(text)))[-1].finished


def split_clauses(text: str) -> list[str]:
    """The text, cut after each period that ends a clause."""
    ends = [token.end() for token in TOKEN.finditer(text) if token[0] == "."]
    parts = (text[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True))
    return [part for part in parts if any(t.lastgroup != "comment" for t in TOKEN.finditer(part))]


def is_query(clause: str) -> bool:
    tokens = (token[0] for token in TOKEN.finditer(clause) if token.lastgroup != "comment")
    return next(tokens, None) in _QUERY_MARKS


@contextmanager
def hinting_at_queries() -> Iterator[None]:
    """An error in what would be a query with variables, but for its `?-`, gets that as its hint."""
    try:
        yield
    except ProgramError as error:
        if error.position and error.hint != SCHEMA_HINT:
            with suppress(Error):
                error.hint = _query_hint(error.position) or error.hint
        raise


def _query_hint(place: Position) -> str | None:
    clause: list[re.Match[str]] = []
    for token in TOKEN.finditer(place.source.text):
        if token[0] == "." and token.end() > place.start:
            break
        if token[0] == ".":
            clause.clear()
        elif token.lastgroup != "comment":
            clause.append(token)
    names = (token[0] for token in clause if token.lastgroup == "name")
    variables = [name for name in names if is_variable(name) and name.lower() not in KEYWORDS]
    if not variables or any(token.lastgroup == "arrow" for token in clause):
        return None
    text = place.source.text[clause[0].start() : clause[-1].end()]
    query = parse_query(text)
    hint = f"to ask, write ?- {text}."
    if len(query.body) > 1 or variables[0].startswith("_"):
        return hint
    return f'{hint}  In a fact, text such as "{variables[0]}" needs quotes'


def ends_value(token: str) -> bool:
    """Whether a token may be the last of an operand, so that no name can follow it."""
    return bool(re.search(r"""[\w)\]}"'`]$""", token)) and token not in _BEFORE_OPERAND
