"""The constructs of Soufflé that deductdb does not run, and how each is recognised."""

import re

from deductdb.errors import Position, ProgramError

RESERVED_WORDS = {
    "recursive_iteration_cnt": "counters of rounds (recursive_iteration_cnt)",
    "__INCL__": "lists of including files (__INCL__)",
}

# Each is matched where the parser stopped, which may be a little way into the construct.
_AT_SYNTAX_ERROR = (
    (r"(?<=@)@\s*\w+", "user-defined aggregates"),
    (r"\.lattice\b|<\s*>|(?<=\.lattice )\w+", "lattices"),
    (r"=\s*debug_delta\b", "debugging relations (debug_delta)"),
)


def refusal(construct: str, position: Position | None) -> ProgramError:
    return ProgramError(f"{construct} are not supported in Soufflé programs", position)


def refused_at(text: str, offset: int) -> tuple[str, int] | None:
    """The construct at which the parser stopped, and where it ends."""
    for pattern, construct in _AT_SYNTAX_ERROR:
        if found := re.compile(pattern).match(text, offset):
            return construct, found.end()
    return None
