"""Why a fact does not hold, as data and as a tree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from deductdb.algebra.folding import folding_html
from deductdb.errors import Position
from deductdb.provenance.tree import BRANCHES, place
from deductdb.values.kinds import Value


@dataclass(frozen=True, slots=True)
class Attempt:
    """The furthest that one rule, or one alternative of it, gets."""

    position: Position | None
    """Of the rule."""
    matched: tuple[str, ...]
    """The literals that hold together, with the values of one such match."""
    failed: str
    """The literal that none of those matches satisfies."""
    failed_at: Position | None
    bindings: Mapping[str, Value]
    blockers: tuple[str, ...] = ()
    """Where a negation failed, the facts of one match that it forbids; or a subsuming fact."""


@dataclass(frozen=True, slots=True)
class WhyNot:
    text: str
    attempts: tuple[Attempt, ...] = ()
    stored: bool = False
    """Whether the predicate has stored rows or facts, none of which matches."""
    instead: tuple[str, ...] = ()
    """For an aggregate, the fact that holds for that group."""

    def __str__(self) -> str:
        branches: list[tuple[str, Sequence[str]]] = []
        if self.stored:
            branches.append(("no stored row or fact matches", ()))
        branches += ((f"{fact}  [holds instead]", ()) for fact in self.instead)
        branches += map(_branch, self.attempts)
        branches = branches or [("no rule has a head that matches", ())]
        return "\n".join([f"{self.text}  [does not hold]", *_lines(branches)])

    def _repr_html_(self) -> str:
        return folding_html(str(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def _branch(attempt: Attempt) -> tuple[str, list[str]]:
    source = " ".join(attempt.position.text.split()) if attempt.position else "stored"
    cause = f" because of {', '.join(attempt.blockers)}" if attempt.blockers else ""
    literals = [
        *(f"{each}  [holds]" for each in attempt.matched),
        f"{attempt.failed}  [fails{cause}]",
    ]
    return f"{source}  [{place(attempt.position)}]" if attempt.position else source, literals


def _lines(branches: Sequence[tuple[str, Sequence[str]]]) -> Iterator[str]:
    for number, (text, leaves) in enumerate(branches, 1):
        corner, indent = BRANCHES[number == len(branches)]
        yield corner + text
        yield from (indent + line for line in _lines([(leaf, ()) for leaf in leaves]))
