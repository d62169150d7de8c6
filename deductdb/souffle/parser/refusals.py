"""The constructs of Soufflé that deductdb does not run, and how each is recognised."""

import re

from deductdb.errors import Position, ProgramError, Source

_MACROS = "preprocessor macros and conditionals"
_COMPONENTS = "components"
RECORDS = "records"
_ALGEBRAIC = "algebraic data types"
_UNSIGNED = "unsigned numbers"

_RESERVED_WORDS = {
    "nil": RECORDS,
    "unsigned": _UNSIGNED,
    "to_unsigned": _UNSIGNED,
    "ord": "ordinals of symbols (ord)",
    "autoinc": "counters (autoinc)",
    "recursive_iteration_cnt": "counters (recursive_iteration_cnt)",
    **dict.fromkeys(("__FILE__", "__LINE__", "__INCL__", "RAM_DOMAIN_SIZE"), _MACROS),
}

# Each is matched where the parser stopped, which may be a little way into the construct.
_AT_SYNTAX_ERROR = (
    (r"#\s*\w+", _MACROS),
    (r"\.(comp|init|override)\b", _COMPONENTS),
    (r"\.functor\b|@\s*\w+", "foreign functors"),
    (r"\.limitsize\b", "size limits (.limitsize)"),
    (r"\.lattice\b|<\s*>", "lattices"),
    (r"=\s*debug_delta\b", "debugging relations (debug_delta)"),
    (r"(?<=choice)-domain", "choice domains"),
    (r"\[", RECORDS),
    (r"\$\s*[A-Za-z_?]\w*|\{(?=\s*(\}|[\w?]+\s*:))", _ALGEBRAIC),
    (r"\$", "counters ($)"),
    (r"<=(?=\s*[\w?.]+\s*\()", "subsumptive rules (subsumption)"),
    (r"(?<=[0-9A-Fa-f])u\b", _UNSIGNED),
    (r"(?<=[A-Za-z0-9_?])\.[A-Za-z_?]\w*", f"qualified names, which belong to {_COMPONENTS},"),
)


def refusal(construct: str, position: Position | None) -> ProgramError:
    return ProgramError(f"{construct} are not supported in Soufflé programs", position)


def check_word(word: str, position: Position) -> None:
    if word in _RESERVED_WORDS:
        raise refusal(_RESERVED_WORDS[word], position)


def refusal_at(source: Source, offset: int) -> ProgramError | None:
    for pattern, construct in _AT_SYNTAX_ERROR:
        if found := re.compile(pattern).match(source.text, offset):
            return refusal(construct, Position(source, *found.span()))
    return None
