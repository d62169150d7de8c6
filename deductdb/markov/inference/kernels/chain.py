"""The state of a Markov chain, kept so that the effect of any one change can be read off."""

from typing import NamedTuple

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.inference.graph import Graph
from deductdb.markov.inference.kernels import inner, kernel, wide


class Chain(NamedTuple):
    state: Array
    support: Array
    """How many literals of each clause are true."""
    gain: Array
    """For each slot, up to a constant for its variable: the soft weight and then the number of
    hard clauses that would hold if that variable alone moved there."""


def new_chain(graph: Graph, state: Array) -> Chain:
    """Each component must be loaded before it is used."""
    return Chain(state, np.empty(len(graph.weight), np.int32), np.empty((len(graph.variable), 2)))


@inner
def holds(graph: Graph, state: Array, literal: int) -> bool:
    slot = literal >> 1
    return bool((state[graph.variable[slot]] == slot) == (literal & 1))


@inner
def below(count: int) -> int:
    return int(np.random.random() * count)


@inner
def other_slot(graph: Graph, slot: int) -> int:
    """Another value of the same variable, at random."""
    variable = graph.variable[slot]
    first = int(graph.first_slot[variable])
    other = first + below(graph.first_slot[variable + 1] - first - 1)
    return other + (other >= slot)


@inner
def _credit(graph: Graph, chain: Chain, clause: int, moving: int, others: int, sign: int) -> None:
    """Gives a clause's weight to, or takes it from, the variables that it alone depends on.

    `others` of its literals are true, leaving aside those of the moving variable.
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
def load(graph: Graph, chain: Chain, component: int) -> None:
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
            _credit(graph, chain, clause, wide(-1), support, wide(1))


@inner
def move(graph: Graph, chain: Chain, slot: int) -> None:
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
                _credit(graph, chain, clause, variable, others, -change)


@inner
def changed_literal(old: int, new: int, step: int) -> tuple[int, int]:
    """One of the four literals that a move changes: first two become false (-1), then two true."""
    slot = new if step & 1 else old
    return 2 * slot + (step == 0 or step == 3), -1 if step < 2 else 1


@inner
def cost(graph: Graph, chain: Chain, component: int) -> tuple[int, float]:
    """The number of false hard clauses, and the weight of the false soft ones."""
    broken, weight = 0, 0.0
    for clause in range(graph.first_clause[component], graph.first_clause[component + 1]):
        if chain.support[clause] == 0:
            broken += graph.hard[clause]
            weight += 0.0 if graph.hard[clause] else graph.weight[clause]
    return broken, weight


@inner
def gibbs_sweep(graph: Graph, chain: Chain, component: int, beta: float, sums: Array) -> None:
    """Draws each variable given the rest, with all weights times `beta`.

    It adds each slot's conditional probability to `sums`, which estimates a marginal with less
    noise than counting states does. Hard clauses that hold go on holding.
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
