"""Minimises a loss plus a Gaussian prior, with preconditioned L-BFGS.

The counts of formulas are correlated and differ by orders of magnitude, so plain L-BFGS would take
thousands of steps. It is restarted in rounds, each preconditioned by the current Hessian.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse

from deductdb.markov.arrays import Array, Matrix

Loss = Callable[[Array], tuple[float, Array]]
"""Returns the loss and its gradient at some weights."""
Curvature = Callable[[Array], Matrix]
"""Returns R, where the Hessian of the loss is roughly R.T @ R."""

_MAX_ROUNDS = 100
_TOLERANCE = 1e-10
_MAX_DENSE = 500
"""With more weights than this, the preconditioner is diagonal."""


@dataclass(frozen=True, slots=True)
class Prior:
    means: Array
    deviation: float | Array
    """The standard deviation of all weights, or of each."""

    def __call__(self, weights: Array) -> tuple[float, Array]:
        scores = (weights - self.means) / self.deviation
        return float((scores**2).sum()) / 2, scores / self.deviation


def minimise(
    loss: Loss,
    curvature: Curvature,
    prior: Prior,
    start: Array,
    report: Callable[[str], None] | None = None,
) -> Array:
    from scipy.optimize import minimize

    def objective(shift: Array) -> tuple[float, Array]:
        weights = start + axes @ shift
        (value, gradient), (penalty, pull) = loss(weights), prior(weights)
        if report:
            report(f"step {next(steps)}, loss {value + penalty:,.4f}")
        return value + penalty, axes.T @ (gradient + pull)

    steps, last = count(1), np.inf
    for round_number in range(1, _MAX_ROUNDS):
        axes = preconditioner(curvature(start), prior)
        options = {"maxiter": 10 * round_number, "ftol": _TOLERANCE / 1000, "gtol": 1e-7}
        best = minimize(objective, 0 * start, jac=True, method="L-BFGS-B", options=options)
        start = start + axes @ best.x
        if last - best.fun <= _TOLERANCE * max(abs(best.fun), 1):
            break
        last = best.fun
    return start


def preconditioner(root: Matrix, prior: Prior) -> Array | Matrix:
    least = prior.deviation**-2
    if root.shape[1] > _MAX_DENSE:
        scales = (root.power(2).sum(axis=0) + least) ** -0.5
        return sparse.dia_array((scales, 0), (len(scales), len(scales))).tocsr()
    extra = np.eye(root.shape[1]) * (least - np.min(least))
    values, vectors = np.linalg.eigh((root.T @ root).toarray() + extra)
    axes: Array = vectors / np.sqrt(values.clip(0) + np.min(least))
    return axes
