"""A proof as data, and as a drawing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from deductdb.algebra.drawing import dot_string
from deductdb.algebra.folding import folding_html
from deductdb.errors import Position
from deductdb.values.kinds import Row, Value
from deductdb.values.names import reading_named

Kind = Literal["row", "fact", "rule", "eqrel", "aggregate", "input", "absence", "test", "query"]

BRANCHES = {False: ("├─ ", "│  "), True: ("└─ ", "   ")}
"""By whether it is the last: what stands before a branch, and before the lines beneath it."""

_DEEPEST_INDENT = 24
_NOTES: Mapping[Kind, str] = {"row": "stored", "absence": "absent", "test": "", "query": ""}


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Proof:
    """One step, with the proofs of its premises. A fact that is needed twice has one proof."""

    kind: Kind
    text: str
    predicate: str | None = None
    values: Row = ()
    position: Position | None = None
    """Of the rule that was used, or of the literal that held."""
    premises: tuple["Proof", ...] = ()
    bindings: Mapping[str, Value] = field(default_factory=dict)
    """The values of the rule's variables."""
    times: int = 1
    """How often an aggregate met this input, since a table may hold identical rows."""
    depth: int = 0
    """The levels beneath this step."""

    def steps(self) -> Iterator["Proof"]:
        """This step and all beneath it, each once."""
        seen, pending = {self}, [self]
        while pending:
            yield (step := pending.pop())
            new = [each for each in dict.fromkeys(step.premises) if each not in seen]
            seen.update(new)
            pending += reversed(new)

    def __repr__(self) -> str:
        return f"<Proof of {self.text}, depth {self.depth}>"

    def __str__(self) -> str:
        return "\n".join(_lines(self))

    def _repr_html_(self) -> str:
        return folding_html(str(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def to_dot(self) -> str:
        """A graph for Graphviz, with an arrow from each premise to what follows from it."""
        numbers = {step: number for number, step in enumerate(self.steps())}
        places = cache(place)
        lines = ["digraph proof {", "  rankdir=BT;", "  node [shape=box];"]
        for step, number in numbers.items():
            label = dot_string(f"{step.text}\n{_note(step, places(step.position))}".rstrip())
            lines.append(f"  n{number} [label={label}{_STYLES.get(step.kind, '')}];")
            lines += (f"  n{numbers[each]} -> n{number};" for each in dict.fromkeys(step.premises))
        return "\n".join([*lines, "}"])


_STYLES: Mapping[Kind, str] = {
    "row": ", style=filled",
    "fact": ", style=filled",
    "absence": ", style=dashed",
    "test": ", shape=plaintext",
}


def place(position: Position | None) -> str:
    return f"{position.source.name}:{position.line}" if position else ""


def _note(step: Proof, where: str) -> str:
    note = _NOTES.get(step.kind, f"{step.kind} at {where}" if where else step.kind)
    if step.predicate and reading_named(step.predicate):
        note = "inferred"
    return f"{note}, {step.times:,} times" if step.times > 1 else note


def _lines(proof: Proof) -> Iterator[str]:
    """A proof too deep to indent goes on in further trees, so that the text grows linearly."""
    places = cache(place)
    shown: set[Proof] = set()
    trees = [proof]
    for root in trees:
        if root is not proof:
            yield ""
        pending = [(root, "", "")]
        while pending:
            step, branch, indent = pending.pop()
            note = _note(step, places(step.position))
            if step is not root and step.premises and step in shown:
                note = "proved elsewhere"
            elif step.premises and len(indent) >= 3 * _DEEPEST_INDENT:
                note = "continued below"
                trees.append(step)
            else:
                for index, premise in enumerate(reversed(step.premises)):
                    corner, below = BRANCHES[index == 0]
                    pending.append((premise, indent + corner, indent + below))
            shown.add(step)
            yield f"{branch}{step.text}  [{note}]" if note else branch + step.text
