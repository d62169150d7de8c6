"""Pseudo-likelihood: the product of the probability of each variable given its Markov blanket."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from deductdb.markov.arrays import Array, Matrix, joined, owners, starts
from deductdb.markov.grounding.counts import CountDifferences

__all__ = ["CountDifferences", "PseudoLikelihood"]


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
