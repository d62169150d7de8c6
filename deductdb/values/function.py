"""What the compiler and the executors know of a function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from deductdb.values.kinds import Value

Result = Literal["test", "integer", "float", "number", "text", "argument", "any"]
"""What a function gives besides null. A test gives 1 or 0; `argument` is one of its arguments."""


@dataclass(frozen=True, slots=True)
class Function:
    apply: Callable[..., Value]
    """Takes values of every kind, null included, and raises `Failure` where it has no result."""
    arity: tuple[int, int | None]
    """The fewest and the most arguments."""
    result: Result
    fallible: bool = True
    invents: bool = False
    """Applied again and again to its own results, it can go on giving new values."""
    gives_float: bool = False
    """It may give a float or a decimal even where no argument is one."""
    written: str | None = None
    """The name that proofs show, where a dialect spells it differently from the registry."""
