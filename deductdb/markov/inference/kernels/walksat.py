"""MaxWalkSAT: local search for a state that breaks no hard clause and loses the least weight."""

from typing import NamedTuple

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.inference.graph import FactorGraph
from deductdb.markov.inference.kernels import inner, kernel, wide
from deductdb.markov.inference.kernels.chain import (
    Chain,
    below,
    changed_literal,
    cost,
    holds,
    load,
    move,
    other_slot,
)

_NOISE = 0.4


class _ViolatedClauses(NamedTuple):
    """False clauses, and true ones of negative weight. Row 0 is the soft, and row 1 the hard."""

    clauses: Array
    sizes: Array
    places: Array
    """The index in `clauses` of each of the component's clauses, or -1."""
    first: int
    soft: bool
    """Whether soft clauses count."""


@inner
def _update_violated(
    graph: FactorGraph, chain: Chain, violated: _ViolatedClauses, clause: int
) -> None:
    row, weight = graph.hard[clause], graph.weight[clause]
    is_violated = (weight > 0 if chain.support[clause] == 0 else weight < 0) and (
        row == 1 or violated.soft
    )
    place = violated.places[clause - violated.first]
    if is_violated and place < 0:
        violated.places[clause - violated.first] = violated.sizes[row]
        violated.clauses[row, violated.sizes[row]] = clause
        violated.sizes[row] += 1
    elif place >= 0 and not is_violated:
        violated.sizes[row] -= 1
        last = violated.clauses[row, violated.sizes[row]]
        violated.clauses[row, place] = last
        violated.places[last - violated.first] = place
        violated.places[clause - violated.first] = -1


@inner
def _choose(graph: FactorGraph, chain: Chain, violated: _ViolatedClauses) -> int:
    """A greedy or random move that repairs a random violated clause, hard ones first."""
    row = int(violated.sizes[1] > 0)
    clause = violated.clauses[row, below(violated.sizes[row])]
    greedy = np.random.random() > _NOISE
    chosen, best = -1, (-np.inf, 0.0, 0.0)
    for place in range(graph.first_literal[clause], graph.first_literal[clause + 1]):
        literal = graph.literals[place]
        if holds(graph, chain.state, literal) != (graph.weight[clause] < 0):
            continue
        current = chain.state[graph.variable[literal >> 1]]
        slot = other_slot(graph, literal >> 1) if literal >> 1 == current else literal >> 1
        hard = chain.gain[slot, 1] - chain.gain[current, 1]
        soft = chain.gain[slot, 0] - chain.gain[current, 0]
        merit = (hard * greedy, soft * greedy * violated.soft, np.random.random())
        if merit > best:
            chosen, best = slot, merit
    return chosen


@kernel
def max_walksat(
    graph: FactorGraph, chain: Chain, component: int, flips: int, soft: bool, stop: Array
) -> tuple[int, float]:
    """Leaves the chain at the best state that it met, and gives the `cost` of that."""
    load(graph, chain, component)
    first, end = graph.first_clause[component], graph.first_clause[component + 1]
    table = np.empty((3, end - first), np.int32)
    table[2] = -1
    violated = _ViolatedClauses(table, np.zeros(2, np.int64), table[2], first, soft)
    for clause in range(first, end):
        _update_violated(graph, chain, violated, clause)
    undo = np.empty(flips, np.int32)
    since_best, gained, best = 0, (0.0, 0.0), (0.0, 0.0)
    for _ in range(flips):
        if stop[0] or violated.sizes[0] + violated.sizes[1] == 0:
            break
        slot = _choose(graph, chain, violated)
        old = undo[since_best] = chain.state[graph.variable[slot]]
        gained = (
            gained[0] + chain.gain[slot, 1] - chain.gain[old, 1],
            gained[1] + (chain.gain[slot, 0] - chain.gain[old, 0]) * soft,
        )
        move(graph, chain, slot)
        for step in range(4):
            literal = changed_literal(old, slot, step)[0]
            for use in range(graph.first_use[literal], graph.first_use[literal + 1]):
                _update_violated(graph, chain, violated, wide(graph.uses[use]))
        since_best += 1
        if gained >= best:
            since_best, best = 0, gained
    for step in range(since_best - 1, -1, -1):
        chain.state[graph.variable[undo[step]]] = undo[step]
    load(graph, chain, component)
    return cost(graph, chain, component)
