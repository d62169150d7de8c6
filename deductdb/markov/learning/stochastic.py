"""Minimises a negative log-likelihood whose gradient can only be sampled, by a trust-region method.

A variable that never changes in the samples shows no curvature, yet a formula with many groundings
can tip it, and many like it, by a slight change of weight. So each step also pays for how far it
moves each variable's distribution given the rest of the data. That Kullback-Leibler divergence is
the Bregman divergence of the pseudo-likelihood, and needs no samples. A step that still makes the
loss worse is taken back, and the price is raised, as in the Levenberg-Marquardt method.
"""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import sparse

from deductdb.markov.arguments import Settings
from deductdb.markov.arrays import Array, Matrix
from deductdb.markov.learning.pseudolikelihood import PseudoLikelihood
from deductdb.markov.learning.rivals import GuardedPrior

_AVERAGED = 15
"""The result is the mean of this many iterates (Polyak averaging), to cancel sampling noise."""
_MAX_STEPS = 150
_NOISE = 3.0
"""A change in the loss that is this small may be due to sampling."""
_BACK_OFF = 4.0


def minimise_by_sampling(
    sample: Callable[[Array], Array],
    pseudolikelihood: PseudoLikelihood,
    prior: GuardedPrior,
    weights: Array,
    settings: Settings,
) -> Array:
    """`sample` gives rows whose mean is the gradient, and whose covariance is the Hessian."""
    samples, damping = sample(weights), 1.0
    path, gradients = [weights], [samples.mean(axis=0)]
    for step in range(1, _MAX_STEPS + 1):
        model = _LocalModel(weights, samples, pseudolikelihood, prior, damping)
        trial = prior.minimise(model, model.curvature, weights)
        fresh = sample(trial)
        gain = _gain(weights, gradients[-1], trial, fresh.mean(axis=0), prior)
        settings.report(f"conditional likelihood: step {step}, gain {gain:,.2f}")
        if gain < -_NOISE:
            damping *= _BACK_OFF
            continue
        weights, samples, damping = trial, fresh, max(damping / 2, 1.0)
        path.append(weights)
        gradients.append(samples.mean(axis=0))
        if len(path) > _AVERAGED:
            recent = _gain(path[-_AVERAGED], gradients[-_AVERAGED], weights, gradients[-1], prior)
            if recent < _NOISE and damping == 1:
                break
    else:
        warnings.warn(
            f"discriminative learning did not converge in {_MAX_STEPS} steps, so the weights may "
            "be far from the best; a narrower prior or pseudo-likelihood may do better",
            stacklevel=1,
        )
    mean: Array = np.mean(path[-_AVERAGED:], axis=0)
    return mean


def _gain(old: Array, before: Array, new: Array, after: Array, prior: GuardedPrior) -> float:
    """The fall in the loss between two weights, from the gradients at both (the trapezoid rule)."""
    return prior(old)[0] - prior(new)[0] - float((before + after) @ (new - old)) / 2


class _LocalModel:
    """The loss near some weights, to second order, plus the price of moving away from them."""

    def __init__(
        self,
        centre: Array,
        samples: Array,
        pseudolikelihood: PseudoLikelihood,
        prior: GuardedPrior,
        damping: float,
    ) -> None:
        self._centre, self._pseudolikelihood, self._damping = centre, pseudolikelihood, damping
        self._gradient = samples.mean(axis=0)
        self._spread = (samples - self._gradient) / np.sqrt(len(samples))
        self._tangent = pseudolikelihood(centre)
        # This limits the change of any weight to about 1, and vanishes at the optimum.
        self._diagonal = damping * np.abs(self._gradient + prior(centre)[1])

    def __call__(self, weights: Array) -> tuple[float, Array]:
        step = weights - self._centre
        bend = (self._spread @ step) @ self._spread + self._diagonal * step
        (value, slope), (base, tangent) = self._pseudolikelihood(weights), self._tangent
        divergence = value - base - tangent @ step
        return (
            float((self._gradient + bend / 2) @ step + self._damping * divergence),
            self._gradient + bend + self._damping * (slope - tangent),
        )

    def curvature(self, weights: Array) -> Matrix:
        parts = (
            sparse.csr_array(self._spread),
            sparse.dia_array((np.sqrt(self._diagonal), 0), (len(weights), len(weights))),
            np.sqrt(self._damping) * self._pseudolikelihood.curvature(weights),
        )
        return sparse.vstack(parts, "csr")
