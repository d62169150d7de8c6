"""Approximate MAP states and starts for chains, by MaxWalkSAT and simulated annealing."""

import numpy as np

from deductdb.markov.arrays import Array, owners
from deductdb.markov.inference.blocking import no_moves
from deductdb.markov.inference.graph import FactorGraph, has_hard_clauses
from deductdb.markov.inference.kernels.chain import Chain, new_chain
from deductdb.markov.inference.kernels.mcsat import new_scratch
from deductdb.markov.inference.kernels.sweeps import run_sweeps, sample_features
from deductdb.markov.inference.kernels.walksat import max_walksat
from deductdb.markov.inference.workers import Workers

_TRIES = 8
_COOLING_STEPS = 24
_SWEEPS_PER_STEP = 20
_CROWDED = 250


def search(
    graph: FactorGraph, state: Array, components: Array, effort: int, soft: bool, workers: Workers
) -> Array:
    """Improves the state in place with `effort` flips a variable. Returns each component's cost."""
    chain = new_chain(graph, state)
    flips = (effort * (np.diff(graph.first_variable).astype(np.int64) + 20)).tolist()
    costs = [
        max_walksat(graph, chain, c, flips[c], soft, workers.stop) for c in components.tolist()
    ]
    return np.array(costs, float).reshape(-1, 2)


def too_crowded_for_walks(graph: FactorGraph) -> Array:
    """The components with no hard clause in which a walk meets variables of hundreds of clauses.

    There MC-SAT costs many Gibbs sweeps, and seldom finds a solution.
    """
    degrees = np.diff(graph.first_use[2 * graph.first_slot]).astype(float)
    totals, squares = (np.add.reduceat(d, graph.first_variable[:-1]) for d in (degrees, degrees**2))
    crowded: Array = (squares > _CROWDED * totals) & ~has_hard_clauses(graph)
    return crowded


def variables_of(graph: FactorGraph, components: Array) -> Array:
    return np.isin(owners(graph.first_variable), components)


def random_start(
    graph: FactorGraph, solution: Array, components: Array, soft: bool, workers: Workers, *task: int
) -> Array:
    """Searches from a random state. A component that still breaks a hard clause uses `solution`."""
    generator = np.random.default_rng([workers.settings.seed, *task])
    state = generator.integers(graph.first_slot[:-1], graph.first_slot[1:], dtype=np.int32)
    workers.seed(*task)
    broken = search(graph, state, components, 10, soft, workers)[:, 0] > 0
    return np.where(variables_of(graph, components[broken]), solution, state)


def extreme_start(
    graph: FactorGraph, solution: Array, components: Array, truth: bool, workers: Workers
) -> Array:
    """The state with every plain atom true, or false, as far as the hard clauses allow."""
    plain = (np.diff(graph.first_slot) == 2) & variables_of(graph, components)
    state = np.where(plain, graph.first_slot[:-1] + truth, solution).astype(np.int32)
    if not graph.hard.any():
        return state
    broken = search(graph, state, components, 10, False, workers)[:, 0] > 0
    return np.where(variables_of(graph, components[broken]), solution, state)


def settle(graph: FactorGraph, state: Array, sweeps: int, workers: Workers) -> Chain:
    """Runs Gibbs sweeps over every component, in place."""
    chain, empty = new_chain(graph, state), np.zeros(len(graph.weight) + 1, np.int64)
    features, unused = (empty, empty, np.zeros(0)), np.zeros((1, 1))
    sample_features(graph, chain, new_scratch(graph), features, False, sweeps, unused, workers.stop)
    return chain


def best_state(graph: FactorGraph, solution: Array, components: Array, workers: Workers) -> Array:
    """The best of several tries, for each of these components."""

    def attempt(number: int) -> tuple[Array, Array]:
        state = random_start(graph, solution, components, True, workers, number)
        # MaxWalkSAT's noise keeps a large component far from its best, and annealing does not.
        if number:
            anneal(graph, state, components, workers)
        return state, search(graph, state, components, 100, True, workers)[:, 1]

    states, costs = map(np.array, zip(*workers.map(attempt, range(_TRIES)), strict=True))
    winner = np.zeros(len(graph.first_variable) - 1, np.int64)
    winner[components] = costs.argmin(axis=0)
    best: Array = states[winner[owners(graph.first_variable)], np.arange(len(solution))]
    return best


def anneal(graph: FactorGraph, state: Array, components: Array, workers: Workers) -> None:
    chain, scratch = new_chain(graph, state), new_scratch(graph)
    replicas = Chain(*(part[np.newaxis] for part in chain))
    order, sums = np.zeros(1, np.int64), np.zeros((3, len(graph.variable)))
    moves, walks = no_moves(graph), ~too_crowded_for_walks(graph)
    for component in components.tolist():
        clauses = slice(*graph.first_clause[component : component + 2])
        weights = np.abs(graph.weight[clauses][graph.hard[clauses] == 0])
        if not weights.any():
            continue
        least, most = np.quantile(weights[weights > 0], [0.1, 0.9])
        for betas in np.geomspace([0.3 / most], [30 / least], _COOLING_STEPS):
            run_sweeps(
                graph,
                replicas,
                order,
                scratch,
                moves,
                component,
                betas,
                walks[component],
                _SWEEPS_PER_STEP,
                sums,
                workers.stop,
            )
