"""Names that the compiler makes for predicates, variables and columns, and their origins.

Such a name is spelled `STEM#SUFFIX`, which no program can write for a predicate or a variable of
its own. The spelling only keeps names apart. A table may have a `#` in its name too, so ask the
functions here what a name stands for, and make every name with `generated`.
"""

from typing import Literal

Role = Literal["helper", "part", "temporary", "reading"]
"""A `part` is a predicate that holds some of the rows of its origin. A `temporary` is a variable
for a value that the compiler took out of its place. A `reading` is a table of what was inferred
about its origin. Any other name is a `helper`."""

TODAY, NOW = CLOCK = ("today()", "now()")
"""The parameters that stand for these calls, so that a query has one time throughout."""


class GeneratedName(str):
    """A string that knows which of the user's names it was made for."""

    origin: str
    role: Role


def generated(stem: str, suffix: str | int, role: Role = "helper") -> str:
    """A name with the origin of `stem`. One that is made from a temporary is a temporary."""
    name = GeneratedName(f"{stem}#{suffix}")
    name.origin = user_name(stem) or str(name)
    name.role = "temporary" if is_temporary(stem) else role
    return name


def wildcard(number: int) -> str:
    """The name of one `_`. Each is a variable of its own."""
    return generated("_", number)


def given_pairs(equivalence: str) -> str:
    """The predicate for the pairs that a program gives to one that it declares an equivalence."""
    return generated(equivalence, "given", "part")


def reading_name(predicate: str, reading: str) -> str:
    """The table for `probability` or `most_probable` of an uncertain predicate."""
    return generated(predicate, reading, "reading")


def reading_named(name: str) -> str | None:
    """The second argument of `reading_name`, if that made this name."""
    is_reading = isinstance(name, GeneratedName) and name.role == "reading"
    return name.rpartition("#")[2] if is_reading else None


def user_name(name: str) -> str:
    """The name that the user wrote, which is what messages show."""
    return name.origin if isinstance(name, GeneratedName) else name


def is_generated(name: str) -> bool:
    return isinstance(name, GeneratedName)


def is_wildcard(name: str) -> bool:
    return is_generated(name) and user_name(name) == "_"


def is_temporary(name: str) -> bool:
    return isinstance(name, GeneratedName) and name.role == "temporary"


def is_part(name: str) -> bool:
    return isinstance(name, GeneratedName) and name.role == "part"
