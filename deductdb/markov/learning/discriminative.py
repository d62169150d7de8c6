"""Discriminative learning: maximises the likelihood of the query predicates given the others.

The gradient is the difference between each formula's expected count and its count in the data.
Where every component is small that is exact, and L-BFGS finds the best weights. Otherwise
chains estimate the gradient and the Hessian, for the trust-region steps of `stochastic`.
"""

from collections.abc import Sequence

import numpy as np

from deductdb.markov.arrays import Array, matrix, owners
from deductdb.markov.grounding.counts import CountDifferences
from deductdb.markov.inference.exact import Elimination
from deductdb.markov.inference.graph import FactorGraph, support, true_literals
from deductdb.markov.inference.kernels.chain import new_chain
from deductdb.markov.inference.kernels.mcsat import new_scratch
from deductdb.markov.inference.kernels.sweeps import sample_features
from deductdb.markov.inference.workers import Workers
from deductdb.markov.learning.examples import TrainingNetwork
from deductdb.markov.learning.pseudolikelihood import PseudoLikelihood
from deductdb.markov.learning.rivals import GuardedPrior
from deductdb.markov.learning.stochastic import minimise_by_sampling

_EXACT_BUDGET = 2**16
_CHAINS = 4
_SAMPLES = 32
"""The samples from each chain at each step."""
_BURN_IN = 4
_SPACING = 2
"""The Gibbs sweeps between samples. With the walks of MC-SAT, one is enough."""


def fit_conditional(
    examples: Sequence[TrainingNetwork],
    pseudolikelihood: PseudoLikelihood,
    prior: GuardedPrior,
    start: Array,
    workers: Workers,
) -> Array:
    examples = [example for example in examples if len(example.layout.clauses)]
    eliminations = [Elimination(example.layout.graph, _EXACT_BUDGET) for example in examples]
    if all(elimination.possible.all() for elimination in eliminations):
        loss = ExactLikelihood(examples, eliminations, workers)
        return prior.minimise(loss, pseudolikelihood.curvature, start, "conditional likelihood")
    gradients = SampledGradients(examples, workers)
    return minimise_by_sampling(gradients, pseudolikelihood, prior, start, workers.settings)


def network_differences(example: TrainingNetwork) -> CountDifferences:
    """The counts that pseudo-likelihood needs, read from a network that is already ground."""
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
    lengths = np.unique(graph.variable[others], return_counts=True)[1]
    return CountDifferences(
        counts[others] - counts[current[others]], lengths, np.ones_like(lengths)
    )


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


def _binds_gibbs(graph: FactorGraph) -> bool:
    """Whether a clause is too heavy for Gibbs sampling to break in one run, so MC-SAT must help."""
    heavy = (graph.hard > 0) | (np.abs(graph.weight) > np.log(_SAMPLES * _SPACING))
    return bool((heavy & (np.diff(graph.first_literal) > 1)).any())


class SampledGradients:
    """Calling it returns a row for each sampled world: its counts less those of the data.

    Their mean is the gradient of the negative conditional log-likelihood, and their covariance
    is its Hessian. Chains start at the data each time. One that persisted could stay in a distant
    mode long after the weights that led it there were corrected.
    """

    def __init__(self, examples: Sequence[TrainingNetwork], workers: Workers) -> None:
        self._examples, self._workers = examples, workers
        self._lost = _false_counts(examples)
        self._features = [
            (f.indptr.astype(np.int64), f.indices.astype(np.int64), f.data)
            for f in (example.features for example in examples)
        ]
        self._calls = 0

    def __call__(self, weights: Array) -> Array:
        workers = self._workers
        graphs = [each.layout.weighted(each.features @ weights) for each in self._examples]
        walks = list(map(_binds_gibbs, graphs))

        def draw(chain: int) -> Array:
            workers.seed(chain, self._calls)
            lost = np.zeros((_BURN_IN + _SAMPLES, len(weights)))
            parts = zip(self._examples, graphs, self._features, walks, strict=True)
            for example, graph, features, walk in parts:
                memory = new_chain(graph, example.state.copy()), new_scratch(graph)
                spacing = 1 if walk else _SPACING
                sample_features(graph, *memory, features, walk, spacing, lost, workers.stop)
            return lost[_BURN_IN:]

        self._calls += 1
        gains: Array = self._lost - np.concatenate(workers.map(draw, range(_CHAINS)))
        return gains
