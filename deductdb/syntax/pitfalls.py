"""Text that parses, but would silently mean something other than it does in SQL or Python."""

import re
from collections.abc import Iterator, Sequence

from deductdb.errors import Position, ProgramError
from deductdb.syntax.hints import CLOCK_HINT, CLOCK_NAMES, COMMENT_HINT, FIELD_HINT
from deductdb.values.expressions import Constant, Expression, walk

_COMMENTED_OPERAND = re.compile(
    r"""[ \t]* (?P<symbol> % | // ) (?: [ \t(+-] | \w+\( )*+
        (?: \.?[0-9][0-9.]*+ (?:[eE][-+]?[0-9]+)? | (?P<variable> [A-Z_]\w*+ ) )
        [ \t]*+ (?: $ | [\r.,;)=<>!+*/%-] | mod\b | div\b )""",
    re.VERBOSE | re.MULTILINE,
)
_DOTTED_FIELD = re.compile(r"(\.[^\W\d]\w*+)\s*+\.")


def clock_words(comparison: Expression) -> Iterator[ProgramError]:
    """In `Expires < now`, the bare word is the text "now", which is greater than every date."""
    for part in walk(comparison):
        if isinstance(part, Constant) and part.position and part.position.text in CLOCK_NAMES:
            yield ProgramError(
                f"{part.position.text} is text here, not the current time",
                part.position,
                f"{CLOCK_HINT}; for the word itself, use quotes",
            )


def commented_operand(value: Position, statement_start: int) -> Iterator[ProgramError]:
    """In `R = I % 2`, the value is `I` and the rest is a comment."""
    text = value.source.text
    found = _COMMENTED_OPERAND.match(text, value.end)
    if found is None:
        return
    if name := found["variable"]:
        # A lone word with a capital is prose, unless the statement has such a variable.
        line_end = text.find("\n", value.end)
        statement = text[statement_start : line_end if line_end >= 0 else None]
        if len(name.rstrip("0123456789")) > 1 and re.findall(r"\w+", statement).count(name) < 2:
            return
    position = Position(value.source, *found.span("symbol"))
    yield ProgramError("this comment looks like part of the expression", position, COMMENT_HINT)


def dotted_field(value: Position) -> Iterator[ProgramError]:
    """`X = R.name.` would be `X = R.` and then the fact `name.`"""
    if found := _DOTTED_FIELD.match(value.source.text, value.end):
        position = Position(value.source, *found.span(1))
        yield ProgramError("this looks like a field, but would be a fact", position, FIELD_HINT)


def backspace_in_pattern(name: str, arguments: Sequence[Expression]) -> Iterator[ProgramError]:
    """A string's escapes are read first, so a word boundary would become a backspace."""
    match name, arguments:
        case "matches", [_, Constant(str(), Position() as place)]:
            if "b" in re.findall(r"\\(.)", place.text):
                hint = r"write \\b for a word boundary, or \x08 for a backspace"
                yield ProgramError(r"\b in a string is a backspace", place, hint)
