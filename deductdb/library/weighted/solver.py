"""What the library asks of Markov logic.

`deductdb.markov` is an optional extra that is built on the library. So the library knows it only
by this interface and by name, as it would a database driver.
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Protocol

from deductdb.analysis.weighted.networks import NetworkRelations
from deductdb.errors import Position, UsageError
from deductdb.execution.answer import Answer
from deductdb.immutable import immutable
from deductdb.options import Options
from deductdb.values.kinds import Value

_SOLVER = "deductdb.markov.weighted_rules"

InferredColumns = dict[str, list[Sequence[Value]]]
"""For each predicate, the columns of its atoms, and then their probabilities or else a 1."""


@immutable
class SolverInput:
    network: NetworkRelations
    rows: Mapping[str, Answer]
    """Those of each relation of the network."""
    options: Options
    progress: Callable[[str], None] | None


class Solver(Protocol):
    """Each method also gives warnings about its result."""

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
