"""Discriminative learning: maximises the likelihood of the query predicates given the others.

The gradient is the difference between each formula's expected count and its count in the data.
Where every component is small that is exact, and L-BFGS finds the best weights. Otherwise
persistent chains estimate the gradient and the Hessian, for damped Newton steps.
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
from deductdb.markov.learning.examples import TrainingNetwork
from deductdb.markov.learning.optimizer import Curvature, Prior, minimise

_EXACT_BUDGET = 2**16
_STEPS = 40
_CHAINS = 4
_SAMPLES = 32
"""The samples from each chain at each step."""
_BURN_IN = 4
_SPACING = 2


def fit_conditional(
    examples: Sequence[TrainingNetwork],
    curvature: Curvature,
    prior: Prior,
    start: Array,
    workers: Workers,
) -> Array:
    examples = [example for example in examples if len(example.layout.clauses)]
    eliminations = [Elimination(example.layout.graph, _EXACT_BUDGET) for example in examples]
    if all(elimination.possible.all() for elimination in eliminations):
        loss = ExactLikelihood(examples, eliminations, workers)
        return minimise(loss, curvature, prior, start, "conditional likelihood", workers.settings)
    return _fit_by_sampling(examples, prior, start, workers)


def _false_counts(examples: Sequence[TrainingNetwork]) -> Array:
    """For each formula, the number of its ground clauses that are false in the data."""
    lost: Array = np.sum(
        [(support(e.layout.graph, e.state) == 0) @ e.features for e in examples], 0
    )
    return lost


class ExactLikelihood:
    """Calling it returns the negative conditional log-likelihood and its gradient."""

    def __init__(
        self,
        examples: Sequence[TrainingNetwork],
        eliminations: Sequence[Elimination],
        workers: Workers,
    ) -> None:
        self._parts = list(zip(examples, eliminations, strict=True))
        self._lost = _false_counts(examples)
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
    examples: Sequence[TrainingNetwork], prior: Prior, weights: Array, workers: Workers
) -> Array:
    """Returns the mean of the later iterates (Polyak averaging), to cancel sampling noise."""
    observed = _false_counts(examples)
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
    """The Hessian is the covariance of the sampled counts plus the precision of the prior.

    A count that is constant in the samples shows no curvature, so the size of each gradient is
    added to the diagonal. That limits a step to about 1, and vanishes at the optimum. With few
    samples for the number of weights, the covariance is shrunk toward its diagonal.
    """
    spread = (samples - samples.mean(axis=0)) / np.sqrt(len(samples))
    variances = (spread**2).sum(axis=0)
    varying = np.count_nonzero(variances)
    shrinkage = (varying / (varying + len(samples))) ** 2
    diagonal = prior.deviation**-2 + np.abs(gradient) + shrinkage * variances
    # Woodbury's identity needs a system only as large as the number of samples.
    scaled = spread / diagonal
    inner = np.linalg.solve(np.eye(len(samples)) + scaled @ spread.T, scaled @ gradient)
    step: Array = gradient / diagonal - inner @ scaled
    return step
