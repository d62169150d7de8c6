"""The state of a Markov chain with incremental clause counts, and Gibbs sampling."""

from typing import NamedTuple

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.inference.graph import FactorGraph
from deductdb.markov.inference.kernels import inner, kernel, wide


class Chain(NamedTuple):
    state: Array
    support: Array
    """How many literals of each clause are true."""
    gain: Array
    """For each slot: the soft weight, and the number of hard clauses, that would be satisfied if
    its variable alone moved there. Both are up to a constant for each variable.
    """


def new_chain(graph: FactorGraph, state: Array) -> Chain:
    """Call `load` for each component before using it."""
    return Chain(state, np.empty(len(graph.weight), np.int32), np.empty((len(graph.variable), 2)))


@inner
def holds(graph: FactorGraph, state: Array, literal: int) -> bool:
    slot = literal >> 1
    return bool((state[graph.variable[slot]] == slot) == (literal & 1))


@inner
def below(count: int) -> int:
    return int(np.random.random() * count)


@inner
def other_slot(graph: FactorGraph, slot: int) -> int:
    """Another value of the same variable, at random."""
    variable = graph.variable[slot]
    first = int(graph.first_slot[variable])
    other = first + below(graph.first_slot[variable + 1] - first - 1)
    return other + (other >= slot)


@inner
def credit(
    graph: FactorGraph, chain: Chain, clause: int, moving: int, others: int, sign: int
) -> None:
    """Adds or subtracts a clause's weight in the gains of the variables that can flip it.

    `others` is the number of its true literals, not counting those of the moving variable.
    """
    first, end = graph.first_literal[clause], graph.first_literal[clause + 1]
    sole = -1
    if others:
        for place in range(first, end):
            sole = graph.variable[graph.literals[place] >> 1]
            if sole != moving and holds(graph, chain.state, graph.literals[place]):
                break
    weight, column = sign * graph.weight[clause], graph.hard[clause]
    for place in range(first, end):
        literal = graph.literals[place]
        variable = graph.variable[literal >> 1]
        if variable != moving and (sole < 0 or variable == sole):
            chain.gain[literal >> 1, column] += weight if literal & 1 else -weight


@inner
def load(graph: FactorGraph, chain: Chain, component: int) -> None:
    """Works out the support and the gains from the state."""
    first_slot = graph.first_slot[graph.first_variable[component]]
    for slot in range(first_slot, graph.first_slot[graph.first_variable[component + 1]]):
        chain.gain[slot, 0] = chain.gain[slot, 1] = 0.0
    for clause in range(graph.first_clause[component], graph.first_clause[component + 1]):
        support = 0
        for place in range(graph.first_literal[clause], graph.first_literal[clause + 1]):
            support += holds(graph, chain.state, graph.literals[place])
        chain.support[clause] = support
        if support < 2:
            credit(graph, chain, clause, wide(-1), support, wide(1))


@inner
def move(graph: FactorGraph, chain: Chain, slot: int) -> None:
    variable = wide(graph.variable[slot])
    old = chain.state[variable]
    chain.state[variable] = slot
    for step in range(4):
        literal, change = changed_literal(old, slot, step)
        for use in range(graph.first_use[literal], graph.first_use[literal + 1]):
            clause = wide(graph.uses[use])
            others = chain.support[clause] - (change < 0)
            chain.support[clause] += change
            if others < 2:
                credit(graph, chain, clause, variable, others, -change)


@inner
def changed_literal(old: int, new: int, step: int) -> tuple[int, int]:
    """One of the four literals that a move changes: first two become false (-1), then two true."""
    slot = new if step & 1 else old
    return 2 * slot + (step == 0 or step == 3), -1 if step < 2 else 1


@inner
def cost(graph: FactorGraph, chain: Chain, component: int) -> tuple[int, float]:
    """The number of false hard clauses, and the weight of the false soft ones."""
    broken, weight = 0, 0.0
    for clause in range(graph.first_clause[component], graph.first_clause[component + 1]):
        if chain.support[clause] == 0:
            broken += graph.hard[clause]
            weight += 0.0 if graph.hard[clause] else graph.weight[clause]
    return broken, weight


@inner
def gibbs_sweep(graph: FactorGraph, chain: Chain, component: int, beta: float, sums: Array) -> None:
    """Resamples each variable given the rest, at inverse temperature `beta`.

    It adds each slot's conditional probability to `sums`, a Rao-Blackwellized estimate of its
    marginal. Hard clauses that hold go on holding.
    """
    gain = chain.gain
    for variable in range(graph.first_variable[component], graph.first_variable[component + 1]):
        first, end = graph.first_slot[variable], graph.first_slot[variable + 1]
        chosen = current = wide(chain.state[variable])
        if end - first == 2 and gain[first, 1] == gain[first + 1, 1]:
            chance = 1 / (1 + np.exp(beta * (gain[first, 0] - gain[first + 1, 0])))
            sums[first] += 1 - chance
            sums[first + 1] += chance
            chosen = first + (np.random.random() < chance)
        else:
            held, top, total = gain[current, 1], -np.inf, 0.0
            for slot in range(first, end):
                top = max(top, gain[slot, 0]) if gain[slot, 1] >= held else top
            for slot in range(first, end):
                total += np.exp(beta * (gain[slot, 0] - top)) if gain[slot, 1] >= held else 0.0
            left = np.random.random()
            for slot in range(first, end):
                if gain[slot, 1] >= held:
                    chance = np.exp(beta * (gain[slot, 0] - top)) / total
                    sums[slot] += chance
                    chosen = slot if 0 <= left < chance else chosen
                    left -= chance
        if chosen != current:
            move(graph, chain, chosen)


@kernel
def seed_generator(seed: int) -> None:
    """Numba keeps a generator for each thread."""
    np.random.seed(seed)
