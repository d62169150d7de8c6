"""The results of marginal and MAP inference."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property

from deductdb.errors import Error, UsageError
from deductdb.library.database import Database
from deductdb.markov.arrays import Array
from deductdb.markov.inference.problem import Problem
from deductdb.markov.language.formulas import show_formula, show_ground
from deductdb.markov.language.reader import parse_formula
from deductdb.markov.tables import column_names, write_table
from deductdb.values.kinds import Row


@dataclass(slots=True)
class Estimate:
    """What `Marginals` reports."""

    probabilities: Array
    methods: dict[str, int]
    error: float
    converged: bool


class _QueriedAtoms:
    _extra_columns: tuple[str, ...] = ()

    def __init__(self, problem: Problem, atoms: Array, methods: dict[str, int]) -> None:
        world = self._world = problem.world
        self._atoms = atoms
        self.predicates = problem.predicates
        """The query predicates."""
        self.open = [name for name in world.model.predicates if name in world.open]
        self.methods = methods
        """How many connected components each method took."""
        self.notes = problem.ground.notes
        """Warnings about the answer."""

    def rows(self, predicate: str) -> list[Row]:
        """The arguments of each atom of one predicate, and then any probability."""
        if predicate not in self.predicates:
            raise UsageError(f"{predicate} is not in the query")
        parts = dict(self._world.split(self._atoms))
        return self._rows(predicate, parts.get(predicate, slice(0)))

    def materialize(self, db: Database, predicate: str, table: str, replace: bool = False) -> int:
        """Writes `rows(predicate)` as `Database.materialize` writes an answer."""
        rows = self.rows(predicate)
        columns = column_names(
            [*self._world.model.predicate(predicate).types, *self._extra_columns]
        )
        return write_table(db, self._world.model, table, columns, rows, replace)

    def __len__(self) -> int:
        return len(self._atoms)

    def __iter__(self) -> Iterator[str]:
        for name, part in self._world.split(self._atoms):
            for row in self._arguments(name, part):
                yield show_ground(name, row)

    def _arguments(self, name: str, part: slice) -> list[Row]:
        keys = self._atoms[part]
        return self._world.values(name, self._world.rows(name, keys)) if len(keys) else []

    def _rows(self, name: str, part: slice) -> list[Row]:
        return self._arguments(name, part)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {atom: place for place, atom in enumerate(self)}

    def _place(self, atom: object) -> int | None:
        """The index of an atom given as text, however it is spaced or quoted."""
        if not isinstance(atom, str):
            return None
        if atom in self._places:
            return self._places[atom]
        try:
            return self._places.get(show_formula(parse_formula(atom, "<atom>")[0]))
        except Error:
            return None


class Marginals(_QueriedAtoms, Mapping[str, float]):
    """The probability of each atom, by its text: `marginals["Smokes(John)"]`."""

    _extra_columns = ("probability",)

    def __init__(self, problem: Problem, estimate: Estimate) -> None:
        super().__init__(problem, problem.ground.atoms, estimate.methods)
        self.probabilities = estimate.probabilities
        """In the order of the atoms."""
        self.error = estimate.error
        """The largest half-width of a 95% confidence interval.

        It is 0 if all is exact, and infinite if belief propagation was used.
        """
        self.converged = estimate.converged
        """Whether sampling came within the error that was asked for, and the beliefs settled."""

    def __getitem__(self, atom: str) -> float:
        if (place := self._place(atom)) is None:
            raise KeyError(atom)
        return float(self.probabilities[place])

    def __repr__(self) -> str:
        return f"<Marginals of {len(self):,} atoms>"

    def _rows(self, name: str, part: slice) -> list[Row]:
        pairs = zip(self._arguments(name, part), self.probabilities[part].tolist(), strict=True)
        return [(*row, probability) for row, probability in pairs]


class MostProbable(_QueriedAtoms, Set[str]):
    """The set of the true atoms, by their text."""

    def __init__(self, problem: Problem, true: Array, methods: dict[str, int]) -> None:
        super().__init__(problem, problem.ground.atoms[true], methods)

    def __contains__(self, atom: object) -> bool:
        return self._place(atom) is not None

    def __repr__(self) -> str:
        return f"<MostProbable with {len(self):,} true atoms>"

    _from_iterable = frozenset
