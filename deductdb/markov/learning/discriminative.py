"""The likelihood of the query predicates given the others.

Its gradient is the expected count of each formula minus the count in the data. Where every
component is small that is exact, and L-BFGS finds the best weights. Otherwise chains that persist
from step to step estimate it and its derivative, for damped Newton steps.
"""

from collections.abc import Sequence

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.inference.exact import Elimination
from deductdb.markov.inference.graph import support
from deductdb.markov.inference.kernels.chain import new_chain
from deductdb.markov.inference.kernels.mcsat import new_scratch
from deductdb.markov.inference.kernels.sweeps import sample_features
from deductdb.markov.inference.workers import Workers
from deductdb.markov.learning.examples import Example
from deductdb.markov.learning.fitting import Curvature, Prior, minimise

_EXACT_BUDGET = 2**16
_STEPS = 40
_CHAINS = 4
_SAMPLES = 32
"""From each chain at each step."""
_BURN_IN = 4
_SPACING = 2


def fit_conditional(
    examples: Sequence[Example], curvature: Curvature, prior: Prior, start: Array, workers: Workers
) -> Array:
    examples = [example for example in examples if len(example.layout.clauses)]
    eliminations = [Elimination(example.layout.graph, _EXACT_BUDGET) for example in examples]
    if all(elimination.possible.all() for elimination in eliminations):
        loss = ExactLikelihood(examples, eliminations, workers)
        return minimise(loss, curvature, prior, start, "conditional likelihood", workers.settings)
    return _fit_by_sampling(examples, prior, start, workers)


def _lost_in_data(examples: Sequence[Example]) -> Array:
    """The count of each formula's false clauses."""
    lost: Array = np.sum(
        [(support(e.layout.graph, e.state) == 0) @ e.features for e in examples], 0
    )
    return lost


class ExactLikelihood:
    """Its call gives minus the logarithm, and the gradient of that."""

    def __init__(
        self, examples: Sequence[Example], eliminations: Sequence[Elimination], workers: Workers
    ) -> None:
        self._parts = list(zip(examples, eliminations, strict=True))
        self._lost = _lost_in_data(examples)
        self._workers = workers

    def __call__(self, weights: Array) -> tuple[float, Array]:
        value, gradient = (self._lost * weights).sum(), self._lost + np.zeros_like(weights)
        for example, elimination in self._parts:
            graph = example.layout.weighted(example.features @ weights)
            solution = elimination.solve(graph, self._workers)
            value += solution.log_totals.sum()
            gradient -= solution.false @ example.features
        return float(value), gradient


def _fit_by_sampling(
    examples: Sequence[Example], prior: Prior, weights: Array, workers: Workers
) -> Array:
    """Gives the mean of the later steps, in which the noise of each mostly cancels."""
    observed = _lost_in_data(examples)
    features = [
        (f.indptr.astype(np.int64), f.indices.astype(np.int64), f.data)
        for f in (example.features for example in examples)
    ]
    states = [[example.state.copy() for example in examples] for _ in range(_CHAINS)]

    def draw(chain: int) -> Array:
        workers.seed(chain, len(history))
        lost = np.zeros((_BURN_IN + _SAMPLES, len(weights)))
        for graph, state, rows in zip(graphs, states[chain], features, strict=True):
            memory = new_chain(graph, state), new_scratch(graph)
            sample_features(graph, *memory, rows, True, _SPACING, lost, workers.stop)
        return lost[_BURN_IN:]

    history: list[Array] = []
    while len(history) < _STEPS:
        graphs = [example.layout.weighted(example.features @ weights) for example in examples]
        lost = np.concatenate(workers.map(draw, range(_CHAINS)))
        gradient = observed - lost.mean(axis=0) + prior(weights)[1]
        history.append(weights := weights - _newton_step(lost, gradient, prior))
        workers.settings.report(
            f"conditional likelihood: step {len(history)} of {_STEPS}, "
            f"largest gradient {np.abs(gradient).max():,.2f}"
        )
    mean: Array = np.mean(history[_STEPS // 2 :], axis=0)
    return mean


def _newton_step(samples: Array, gradient: Array, prior: Prior) -> Array:
    """The second derivative is the covariance of the counts, plus that of the prior.

    Samples do not show how a count that is now constant would grow, so each gradient's size is
    added to the diagonal. That limits a step to about 1, and vanishes at the best weights. The
    fewer the samples are beside the weights, the more the diagonal is trusted over the rest.
    """
    spread = (samples - samples.mean(axis=0)) / np.sqrt(len(samples))
    variances = (spread**2).sum(axis=0)
    varying = np.count_nonzero(variances)
    doubt = (varying / (varying + len(samples))) ** 2
    diagonal = prior.deviation**-2 + np.abs(gradient) + doubt * variances
    # Woodbury's identity needs a system only as large as the number of samples.
    scaled = spread / diagonal
    inner = np.linalg.solve(np.eye(len(samples)) + scaled @ spread.T, scaled @ gradient)
    step: Array = gradient / diagonal - inner @ scaled
    return step
