"""What the library asks of Markov logic.

`deductdb.markov` is an optional extra that is built on the library. So the library knows it only
by this interface and by name, as it would a database driver.
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Protocol

from deductdb.analysis.weighted.networks import ClauseRelations, NetworkRelations
from deductdb.errors import Position, UsageError
from deductdb.execution.answer import Answer
from deductdb.immutable import immutable
from deductdb.options import Options
from deductdb.values.kinds import Value

_SOLVER = "deductdb.markov.weighted_rules.solver"

InferredColumns = dict[str, list[Sequence[Value]]]
"""For each predicate, the columns of its atoms, and then their probabilities or else a 1."""
AtomColumns = Mapping[str, Sequence[Sequence[Value]]]
"""For each predicate, the columns of some of its atoms."""


class PartialGrounding(Protocol):
    """Each method gives the relations of a clause, with only some of its groundings."""

    def with_active(
        self, clause: ClauseRelations, fresh: AtomColumns, active: AtomColumns, spare: bool
    ) -> Mapping[str, Answer]:
        """All premises are active, but for one if `spare`. One of the active is also fresh."""

    def with_repeats(self, clause: ClauseRelations) -> Mapping[str, Answer]:
        """Two premises are one atom."""


@immutable
class SolverInput:
    network: NetworkRelations
    rows: Mapping[str, Answer]
    """Those of each relation of the network, but for the deferred clauses."""
    options: Options
    progress: Callable[[str], None] | None
    partial: PartialGrounding
    deferred: Mapping[ClauseRelations, int]
    """The clauses that have not been grounded, each with about how many groundings it has."""


class Solver(Protocol):
    """`infer` and `learn` also give warnings about their result."""

    def too_large(self, given: SolverInput, reading: str | None) -> list[ClauseRelations]:
        """Those of the deferred clauses that must stay so. `reading` is None for learning."""

    def infer(self, given: SolverInput, reading: str) -> tuple[InferredColumns, list[str]]:
        """The true and unknown atoms with their probabilities, or the most probable world."""

    def learn(self, given: SolverInput) -> tuple[dict[int, float], list[str]]:
        """The weights that were `?`, by the places of their rules in the network."""


def load_solver(needed_at: Position | None) -> Solver:
    try:
        solver: Solver = import_module(_SOLVER).MarkovSolver()
    except UsageError as missing:
        raise UsageError(missing.message, needed_at, missing.hint) from None
    return solver
