"""Marginals by Markov chain Monte Carlo, with several chains run until they agree."""

import math
from dataclasses import dataclass

import numpy as np

from deductdb.markov.arrays import Array, owners
from deductdb.markov.inference.blocking import MoveChooser
from deductdb.markov.inference.graph import FactorGraph, components_with, has_hard_clauses
from deductdb.markov.inference.kernels.chain import Chain
from deductdb.markov.inference.kernels.mcsat import new_scratch
from deductdb.markov.inference.kernels.sweeps import run_sweeps
from deductdb.markov.inference.local_search import (
    anneal,
    extreme_start,
    random_start,
    too_crowded_for_walks,
)
from deductdb.markov.inference.modes import leaders
from deductdb.markov.inference.workers import Workers

CHAINS = 8

_FIRST_SWEEPS = 128
_T_95 = 2.365
"""Student's t for a 95% interval from the means of `CHAINS` chains."""
_DEFAULT_WORK = 10**9
"""The most updates of a variable in one round, which take a minute or two."""
_LITERALS_PER_UPDATE = 20
_DEFAULT_SAMPLES = (2**12, 2**22)
_MAX_TEMPERED = 200
"""The largest component for parallel tempering. Larger replicas would seldom swap."""
_MAX_RUNGS = 16
_WEAK = 3.0
"""Gibbs sampling mixes well where `coupling` is at most this."""
_LIGHT = 1.5
_SLOW = 2.0
"""The sweeps for each independent sample from which a variable gets a block."""
_UPDATES_PER_BLOCK = 300


@dataclass(frozen=True, slots=True)
class SampledMarginals:
    slots: Array
    errors: Array
    """The half-width of each slot's 95% confidence interval."""
    samples: int
    """The largest number of samples behind the estimate of any component."""


def coupling(graph: FactorGraph) -> Array:
    """For each component, the largest total weight of one variable's soft non-unit clauses."""
    lengths = np.diff(graph.first_literal)
    weights = np.repeat(np.abs(graph.weight) * (graph.hard == 0) * (lengths > 1), lengths)
    count = len(graph.first_slot) - 1
    totals = np.bincount(graph.variable[graph.literals >> 1], weights, count)
    return np.maximum.reduceat(totals, graph.first_variable[:-1])


def needs_walks(graph: FactorGraph) -> Array:
    """The components for which MC-SAT is the better choice."""
    # A large component of many light clauses mixes no better with walks, which cost the most.
    heavy = (np.abs(graph.weight) > _LIGHT) & (np.diff(graph.first_literal) > 1)
    small = np.diff(graph.first_variable) <= _MAX_TEMPERED
    sparse_and_heavy = components_with(heavy, graph) & ~too_crowded_for_walks(graph)
    worthwhile = (coupling(graph) > _WEAK) & (small | sparse_and_heavy)
    needed: Array = has_hard_clauses(graph) | worthwhile
    return needed


def _inverse_temperatures(variables: int, strength: float) -> Array:
    """The ladder for parallel tempering, from 1 down to where the coupling is weak."""
    if variables > _MAX_TEMPERED or strength <= 2 * _WEAK:
        return np.ones(1)
    steps = math.log(strength / _WEAK) / math.log(1 + 4 / math.sqrt(variables))
    return np.geomspace(1, _WEAK / strength, min(1 + math.ceil(steps), _MAX_RUNGS))


class _TemperedChain:
    """One chain, with its replicas."""

    def __init__(
        self, graph: FactorGraph, start: Array, ladders: dict[int, Array], workers: Workers
    ) -> None:
        rungs = max(map(len, ladders.values()))
        self.graph, self.ladders, self.workers = graph, ladders, workers
        self.states = np.tile(start, (rungs, 1))
        self.orders = {component: np.arange(len(betas)) for component, betas in ladders.items()}

    def coldest(self) -> Array:
        """The state of each component's replica at temperature 1."""
        rungs = np.zeros(len(self.graph.first_variable) - 1, np.int64)
        rungs[list(self.orders)] = [order[0] for order in self.orders.values()]
        by_variable = rungs[owners(self.graph.first_variable)]
        state: Array = self.states[by_variable, np.arange(len(by_variable))]
        return state

    def run(self, components: list[int], walks: Array, sweeps: int, chooser: MoveChooser) -> Array:
        """The mean probability of each slot."""
        graph, rungs, slots = self.graph, len(self.states), len(self.graph.variable)
        support = np.empty((rungs, len(graph.weight)), np.int32)
        replicas = Chain(self.states, support, np.empty((rungs, slots, 2)))
        scratch, sums = new_scratch(graph), np.zeros((3, slots))
        moves, stop = chooser.moves, self.workers.stop
        for c in components:
            order, betas = self.orders[c], self.ladders[c]
            run_sweeps(
                graph, replicas, order, scratch, moves, c, betas, walks[c], sweeps, sums, stop
            )
        means: Array = np.where(chooser.estimated_slots(), sums[2], sums[0]) / sweeps
        return means


def _start(
    graph: FactorGraph, solution: Array, components: Array, chain: int, workers: Workers
) -> Array:
    """Chains start far apart, so that they find the modes and slow mixing shows as disagreement."""
    if chain < 2:
        workers.seed(chain)
        return extreme_start(graph, solution, components, bool(chain), workers)
    state = random_start(graph, solution, components, chain % 2 == 0, workers, chain)
    if chain == CHAINS - 1:
        large = np.diff(graph.first_variable)[components] > _MAX_TEMPERED
        anneal(graph, state, components[large], workers)
    return state


def _leave_poor_modes(
    samplers: list[_TemperedChain], marginals: Array, active: Array, workers: Workers
) -> None:
    """Restarts the chains that are in modes of negligible mass from the best one."""
    graph, states = samplers[0].graph, [sampler.coldest() for sampler in samplers]
    chosen = leaders(graph, states, marginals, workers)
    moved = (chosen != np.arange(CHAINS)[:, np.newaxis]) & active
    for chain, component in np.argwhere(moved).tolist():
        part = slice(*graph.first_variable[component : component + 2])
        samplers[chain].states[:, part] = states[chosen[chain, component]][part]


def _half_widths(by_chain: Array) -> Array:
    widths: Array = _T_95 * by_chain.std(axis=0, ddof=1) / math.sqrt(CHAINS)
    return widths


def _mixes_slowly(by_chain: Array, sweeps: int) -> Array:
    """The slots on which the chains differ by more than independent samples would explain."""
    means = by_chain.mean(axis=0)
    slow: Array = by_chain.var(axis=0, ddof=1) * sweeps > _SLOW * means * (1 - means)
    return slow


def sample(
    graph: FactorGraph,
    solution: Array,
    components: Array,
    walks: Array,
    wanted: Array,
    workers: Workers,
) -> SampledMarginals:
    """Samples each component until its `wanted` slots are close enough, or its samples run out.

    Each round is twice as long as the last, and all that came before it is burn-in.
    """
    settings = workers.settings
    sizes, strengths = np.diff(graph.first_variable), coupling(graph)
    ladders = {c: _inverse_temperatures(sizes[c], strengths[c]) for c in components.tolist()}
    work = sizes + np.diff(graph.first_literal[graph.first_clause]) // _LITERALS_PER_UPDATE
    work[components] *= [len(ladder) for ladder in ladders.values()]
    slot_components = owners(graph.first_variable)[graph.variable]

    def start(chain: int) -> _TemperedChain:
        state = _start(graph, solution, components, chain, workers)
        return _TemperedChain(graph, state, ladders, workers)

    def advance(chain: int) -> Array:
        workers.seed(chain, round_number)
        return samplers[chain].run(np.flatnonzero(active).tolist(), walks, sweeps, chooser)

    def allowed() -> int:
        blocks = np.diff(chooser.moves.blocks.first_block) * _UPDATES_PER_BLOCK
        affordable = _DEFAULT_WORK // max(int((work + blocks)[active].sum()), 1)
        return settings.max_samples or int(np.clip(affordable, *_DEFAULT_SAMPLES))

    samplers, chooser = workers.map(start, range(CHAINS)), MoveChooser(graph)
    active = np.isin(np.arange(len(sizes)), components)
    means, errors = np.zeros((2, len(graph.variable)))
    sweeps = min(_FIRST_SWEEPS, max(allowed() // (2 * CHAINS), 1))
    round_number = 0
    by_chain = np.array(workers.map(advance, range(CHAINS)))
    earlier = by_chain.mean(axis=0)
    while active.any():
        unsure = wanted & (_half_widths(by_chain) > settings.error)
        chooser.extend(by_chain, unsure & _mixes_slowly(by_chain, sweeps), active)
        _leave_poor_modes(samplers, by_chain, active, workers)
        sweeps, round_number = 2 * sweeps, round_number + 1
        by_chain = np.array(workers.map(advance, range(CHAINS)))
        fresh = active[slot_components]
        means[fresh] = by_chain.mean(axis=0)[fresh]
        # Chains that all drift one way agree with each other, but not with the last round.
        errors[fresh] = np.maximum(_half_widths(by_chain), np.abs(means - earlier) / 2)[fresh]
        earlier = means.copy()
        unsettled = np.bincount(slot_components, wanted & (errors > settings.error)) > 0
        active &= unsettled
        active &= 2 * sweeps * CHAINS <= allowed()
        settings.report(
            f"sampling: {sweeps * CHAINS:,} samples, error {errors[wanted].max(initial=0):.4f}"
        )
    return SampledMarginals(means, errors, sweeps * CHAINS)
