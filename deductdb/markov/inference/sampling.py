"""Marginals by several Markov chains, run until they agree."""

import math
from dataclasses import dataclass

import numpy as np

from deductdb.markov.arrays import Array, owners
from deductdb.markov.inference.graph import Graph
from deductdb.markov.inference.kernels.chain import Chain
from deductdb.markov.inference.kernels.mcsat import new_scratch
from deductdb.markov.inference.kernels.sweeps import run_sweeps
from deductdb.markov.inference.search import random_start
from deductdb.markov.inference.workers import Workers

CHAINS = 8

_FIRST_SWEEPS = 128
_T_95 = 2.365
"""Student's t for 95% confidence, from as many chains."""
_DEFAULT_WORK = 10**9
"""Of a round, in updates of a variable. That is a minute or two."""
_LITERALS_PER_UPDATE = 20
_DEFAULT_SAMPLES = (2**12, 2**22)
_MAX_TEMPERED = 200
"""In a component with more variables, replicas would seldom trade places."""
_MAX_RUNGS = 16
_WEAK = 3.0
"""Gibbs sampling mixes well where no variable's clauses with others weigh more in all."""
_LIGHT = 1.5


@dataclass(frozen=True, slots=True)
class Estimate:
    slots: Array
    errors: Array
    """Of each slot, with 95% confidence."""
    samples: int
    """The most that the estimate of any component rests on."""


def coupling(graph: Graph) -> Array:
    """For each component, the most soft weight that ties one variable to others."""
    lengths = np.diff(graph.first_literal)
    weights = np.repeat(np.abs(graph.weight) * (graph.hard == 0) * (lengths > 1), lengths)
    count = len(graph.first_slot) - 1
    totals = np.bincount(graph.variable[graph.literals >> 1], weights, count)
    return np.maximum.reduceat(totals, graph.first_variable[:-1])


def has_hard_clauses(graph: Graph) -> Array:
    return _components_with(graph.hard, graph)


def _components_with(clauses: Array, graph: Graph) -> Array:
    return np.bincount(owners(graph.first_clause), clauses, len(graph.first_clause) - 1) > 0


def needs_walks(graph: Graph) -> Array:
    """The components for which MC-SAT is the better choice."""
    # A large component of many light clauses mixes no better with walks, which cost the most.
    heavy = (np.abs(graph.weight) > _LIGHT) & (np.diff(graph.first_literal) > 1)
    small = np.diff(graph.first_variable) <= _MAX_TEMPERED
    worthwhile = (coupling(graph) > _WEAK) & (small | _components_with(heavy, graph))
    needed: Array = has_hard_clauses(graph) | worthwhile
    return needed


def _ladder(variables: int, strength: float) -> Array:
    """Factors for the weights, from 1 down to where they are weak."""
    if variables > _MAX_TEMPERED or strength <= 2 * _WEAK:
        return np.ones(1)
    steps = math.log(strength / _WEAK) / math.log(1 + 4 / math.sqrt(variables))
    return np.geomspace(1, _WEAK / strength, min(1 + math.ceil(steps), _MAX_RUNGS))


class _Sampler:
    """One chain, with its replicas."""

    def __init__(
        self, graph: Graph, start: Array, ladders: dict[int, Array], workers: Workers
    ) -> None:
        rungs = max(map(len, ladders.values()))
        self.graph, self.ladders, self.workers = graph, ladders, workers
        self.states = np.tile(start, (rungs, 1))
        self.orders = {component: np.arange(len(betas)) for component, betas in ladders.items()}

    def run(self, components: list[int], walks: Array, sweeps: int) -> Array:
        """The mean probability of each slot."""
        graph, rungs, slots = self.graph, len(self.states), len(self.graph.variable)
        support = np.empty((rungs, len(graph.weight)), np.int32)
        replicas = Chain(self.states, support, np.empty((rungs, slots, 2)))
        scratch, sums = new_scratch(graph), np.zeros((2, slots))
        for c in components:
            order, betas = self.orders[c], self.ladders[c]
            run_sweeps(
                graph, replicas, order, scratch, c, betas, walks[c], sweeps, sums, self.workers.stop
            )
        means: Array = sums[0] / sweeps
        return means


def sample(
    graph: Graph, solution: Array, components: Array, walks: Array, wanted: Array, workers: Workers
) -> Estimate:
    """Samples each component until its `wanted` slots are close enough, or its samples run out.

    Each round is twice as long as the last, and all that came before it is burn-in. Half of the
    chains start at modes and half at random solutions, so that slow mixing shows as disagreement.
    """
    settings = workers.settings
    sizes, strengths = np.diff(graph.first_variable), coupling(graph)
    ladders = {c: _ladder(sizes[c], strengths[c]) for c in components.tolist()}
    work = sizes + np.diff(graph.first_literal[graph.first_clause]) // _LITERALS_PER_UPDATE
    work[components] *= [len(ladder) for ladder in ladders.values()]
    slot_components = owners(graph.first_variable)[graph.variable]

    def start(chain: int) -> _Sampler:
        state = random_start(graph, solution, components, chain % 2 == 0, workers, chain)
        return _Sampler(graph, state, ladders, workers)

    def advance(chain: int) -> Array:
        workers.seed(chain, round_number)
        return samplers[chain].run(np.flatnonzero(active).tolist(), walks, sweeps)

    def allowed() -> int:
        affordable = _DEFAULT_WORK // max(int(work[active].sum()), 1)
        return settings.max_samples or int(np.clip(affordable, *_DEFAULT_SAMPLES))

    samplers = workers.map(start, range(CHAINS))
    active = np.isin(np.arange(len(sizes)), components)
    means, errors = np.zeros((2, len(graph.variable)))
    sweeps = min(_FIRST_SWEEPS, max(allowed() // (2 * CHAINS), 1))
    round_number = 0
    earlier = np.mean(workers.map(advance, range(CHAINS)), axis=0)
    while active.any():
        sweeps, round_number = 2 * sweeps, round_number + 1
        by_chain = np.array(workers.map(advance, range(CHAINS)))
        fresh = active[slot_components]
        means[fresh] = by_chain.mean(axis=0)[fresh]
        spread = _T_95 * by_chain.std(axis=0, ddof=1) / math.sqrt(CHAINS)
        # Chains that all drift one way agree with each other, but not with the last round.
        errors[fresh] = np.maximum(spread, np.abs(means - earlier) / 2)[fresh]
        earlier = means.copy()
        unsettled = np.bincount(slot_components, wanted & (errors > settings.error)) > 0
        active &= unsettled
        active &= 2 * sweeps * CHAINS <= allowed()
        settings.report(
            f"sampling: {sweeps * CHAINS:,} samples, error {errors[wanted].max(initial=0):.4f}"
        )
    return Estimate(means, errors, sweeps * CHAINS)
