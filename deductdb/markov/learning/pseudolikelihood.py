"""Pseudo-likelihood: the product of the probability of each variable given its Markov blanket."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from deductdb.markov.arrays import Array, Matrix, distinct_rows, joined, matrix, owners, starts
from deductdb.markov.inference.graph import support, true_literals
from deductdb.markov.learning.examples import TrainingNetwork


@dataclass(frozen=True, slots=True)
class CountDifferences:
    """How the formulas' counts change when one variable takes another value.

    Values that would break a hard clause are left out.
    """

    differences: Matrix
    """A row for each value, variable by variable: the change in each formula's count."""
    lengths: Array
    """The number of rows of each variable."""
    repeats: Array
    """How many variables with identical rows each one stands for."""


def count_differences(example: TrainingNetwork) -> CountDifferences:
    graph, state = example.layout.graph, example.state
    clauses, slots = owners(graph.first_literal), graph.literals >> 1
    true, supports = true_literals(graph, state), support(graph, state)
    # A variable decides a clause that is false, or that is true by its literal alone.
    sole = np.full(len(supports), -1)
    sole[clauses[true]] = graph.variable[slots[true]]
    deciding = (supports[clauses] == 0) | (
        (supports[clauses] == 1) & (sole[clauses] == graph.variable[slots])
    )
    signs = 2.0 * (graph.literals[deciding] & 1) - 1
    gains = matrix(slots[deciding], clauses[deciding], (len(graph.variable), len(supports)), signs)
    current, held = state[graph.variable], gains @ graph.hard
    others = np.flatnonzero((current != np.arange(len(current))) & (held >= held[current]))
    counts = gains @ example.features
    differences = counts[others] - counts[current[others]]

    # Most variables have one other value, and most of those the same row.
    lengths = np.bincount(graph.variable[others])
    single = lengths[graph.variable[others]] == 1
    singles, lengths = differences[single], lengths[lengths > 1]
    examples, kinds = distinct_rows(singles)
    return CountDifferences(
        sparse.vstack([singles[examples], differences[~single]], "csr"),
        joined([np.ones(len(examples), np.int64), lengths]),
        joined([np.bincount(kinds), np.ones(len(lengths), np.int64)]),
    )


class PseudoLikelihood:
    """Calling it returns the negative pseudo-log-likelihood, up to a constant, and its gradient."""

    def __init__(self, parts: Sequence[CountDifferences], weight_count: int) -> None:
        self._repeats = joined(part.repeats for part in parts)
        first = starts(joined(part.lengths for part in parts))
        self._first, self._variables = first[:-1], owners(first)
        none = sparse.csr_array((0, weight_count))
        self._differences = sparse.vstack([none, *(part.differences for part in parts)], "csr")

    def __call__(self, weights: Array) -> tuple[float, Array]:
        losses, chances = self._losses_and_chances(weights)
        gradient = (chances * self._repeats[self._variables]) @ self._differences
        return float(losses @ self._repeats), gradient

    def curvature(self, weights: Array) -> Matrix:
        """A square root of the Hessian, which is exact for binary variables."""
        chances = self._losses_and_chances(weights)[1]
        variances = chances * (1 - chances).clip(0) * self._repeats[self._variables]
        return self._differences.multiply(np.sqrt(variances)[:, None]).tocsr()

    def _losses_and_chances(self, weights: Array) -> tuple[Array, Array]:
        """Each variable's loss, and the probability of each of its other values."""
        scores = self._differences @ weights
        losses = np.logaddexp(0, np.logaddexp.reduceat(scores, self._first))
        return losses, np.exp(scores - losses[self._variables])
