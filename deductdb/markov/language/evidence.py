"""What is known: ground atoms that are true, false or unknown, and the values of functions."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from deductdb.errors import DataError, Position
from deductdb.markov.language.formulas import show_constant, show_ground
from deductdb.values.kinds import Row, Value

Truth = bool | None
"""None is `?P(A)`."""

_TRUTH_NAMES = {True: "true", False: "false", None: "unknown"}


@dataclass(slots=True)
class Evidence:
    """A database in the sense of Markov logic. `a | b` is the union of two."""

    name: str = "the evidence"
    atoms: dict[str, dict[Row, Truth]] = field(default_factory=dict)
    """A predicate that is here has evidence, even if it has no rows."""
    functions: dict[str, list[Row]] = field(default_factory=dict)
    """For each function, rows of its arguments followed by its result."""
    first_uses: dict[tuple[str, int, bool], Position | None] = field(default_factory=dict)
    """The first position of each (name, arity, is a function), for errors against the model."""
    constants: dict[str, list[Value]] = field(default_factory=dict)
    """For each type, constants that it has even if no atom mentions them."""

    def add_atom(self, name: str, row: Row, truth: Truth, position: Position | None = None) -> None:
        self.first_uses.setdefault((name, len(row), False), position)
        earlier = self.atoms.setdefault(name, {}).setdefault(row, truth)
        if earlier != truth:
            both = f"{_TRUTH_NAMES[earlier]} and {_TRUTH_NAMES[truth]}"
            raise DataError(f"{show_ground(name, row)} is given as both {both}", position)

    def add_values(self, name: str, rows: Iterable[Row], position: Position | None = None) -> None:
        known = self.functions.setdefault(name, [])
        for row in rows:
            self.first_uses.setdefault((name, len(row) - 1, True), position)
            known.append(row)

    def check_functions(self) -> None:
        for name, rows in self.functions.items():
            results: dict[Row, object] = {}
            for row in rows:
                if results.setdefault(row[:-1], row[-1]) != row[-1]:
                    both = " and ".join(show_constant(r[-1]) for r in rows if r[:-1] == row[:-1])
                    call = show_ground(name, row[:-1])
                    raise DataError(f"{call} is given the values {both} in {self.name}")

    def __or__(self, other: "Evidence") -> "Evidence":
        both = Evidence(
            self.name if self.name == other.name else f"{self.name} with {other.name}",
            {name: dict(rows) for name, rows in self.atoms.items()},
            {name: list(rows) for name, rows in self.functions.items()},
            other.first_uses | self.first_uses,
        )
        for name, rows in other.atoms.items():
            both.atoms.setdefault(name, {})
            for row, truth in rows.items():
                both.add_atom(name, row, truth)
        for name, values in other.functions.items():
            both.add_values(name, values)
        for kind, members in (*self.constants.items(), *other.constants.items()):
            both.constants.setdefault(kind, []).extend(members)
        return both
