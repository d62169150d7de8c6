"""The values that `--param` and `.param` give."""

import re
from contextlib import suppress

from deductdb.errors import ProgramError
from deductdb.syntax.reader import parse_query
from deductdb.syntax.tree import Condition
from deductdb.values.evaluate import compile_expression
from deductdb.values.expressions import Call, Constant, walk
from deductdb.values.functions import NAMED_FUNCTIONS, OPERATORS, USER_PREFIX
from deductdb.values.kinds import Failure, Value

_LITERAL = re.compile(
    r"""-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)? | null | true | false
      | [xX]?(".*"|'.*') | \[.*\] | \{.*\}""",
    re.VERBOSE | re.DOTALL,
)
"""A code such as 007 is text, as it is in a file."""


def read_argument(text: str) -> Value:
    """A literal is read as one, and anything else is text."""
    if _LITERAL.fullmatch(text):
        with suppress(ProgramError, Failure):
            match parse_query(f"Value = {text}").body:
                case (Condition(Call("=", (_, value))),) if all(map(_is_literal, walk(value))):
                    return compile_expression(value, (), {}, {})(())
    return text


def _is_literal(part: object) -> bool:
    """Lists and records are calls that have no name in the language."""
    if isinstance(part, Call):
        name = part.function
        return not (name in NAMED_FUNCTIONS or name in OPERATORS or name.startswith(USER_PREFIX))
    return isinstance(part, Constant)
