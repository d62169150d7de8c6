"""MC-SAT (Poon and Domingos), with a Metropolis-Hastings step in place of SampleSAT.

MC-SAT selects each hard clause, and each satisfied soft one with probability 1 - exp(-w), and moves
to a solution of those *bound* clauses. SampleSAT does not sample solutions uniformly, which biases
the answer. Here the proposal is a *walk*: it changes one variable and then, as WalkSAT does, one
more for each bound clause that became false. A second walk, guided back to the origin, gives the
probability of the reverse proposal. Such walks link any two solutions.

Unit clauses and negative weights are never bound, which would freeze their atoms. They enter the
acceptance ratio instead, as all soft clauses do on every other sweep.
"""

from typing import NamedTuple

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.inference.graph import FactorGraph
from deductdb.markov.inference.kernels import inner, wide
from deductdb.markov.inference.kernels.chain import (
    Chain,
    below,
    changed_literal,
    holds,
    move,
    other_slot,
)

_UNMOVED = 2**30
_SURE_LENGTH = 8
"""A walk may be k times as long with probability 1/k, which keeps the mean cost logarithmic."""


class WalkScratch(NamedTuple):
    origin: Array
    """The state before the first walk, for the variables that it moved."""
    step_of: Array
    """The step that moved each variable, in the first walk and in the second."""
    slots: Array
    """Where each step of the first walk and of the second went."""
    repaired: Array
    """The violated clause that each step repaired."""
    pending: Array
    drawn: Array
    """For each clause: twice the number of the last walk that sampled it, plus 1 if bound."""
    walks: Array


def new_scratch(graph: FactorGraph) -> WalkScratch:
    count = len(graph.first_slot) - 1
    return WalkScratch(
        np.empty(count, np.int32),
        np.full((2, count), _UNMOVED, np.int32),
        np.empty((2, count), np.int32),
        np.empty((2, count), np.int32),
        np.empty(len(graph.literals) + 1, np.int32),
        np.zeros(len(graph.weight), np.int64),
        np.zeros(1, np.int64),
    )


@inner
def _held_at_origin(graph: FactorGraph, chain: Chain, scratch: WalkScratch, literal: int) -> bool:
    moved = scratch.step_of[0, graph.variable[literal >> 1]] != _UNMOVED
    return holds(graph, scratch.origin if moved else chain.state, literal)


@inner
def _is_bound(
    graph: FactorGraph, chain: Chain, scratch: WalkScratch, clause: int, binding: float
) -> bool:
    """Whether MC-SAT selects the clause. That is sampled lazily, when a walk first meets it."""
    if graph.hard[clause]:
        return True
    if not _can_bind(graph, clause, binding):
        return False
    if scratch.drawn[clause] >> 1 != scratch.walks[0]:
        held = False
        for place in range(graph.first_literal[clause], graph.first_literal[clause + 1]):
            held = held or _held_at_origin(graph, chain, scratch, graph.literals[place])
        bound = held and np.random.random() > np.exp(-binding * graph.weight[clause])
        scratch.drawn[clause] = 2 * scratch.walks[0] + bound
    return bool(scratch.drawn[clause] & 1)


@inner
def _can_bind(graph: FactorGraph, clause: int, binding: float) -> bool:
    several = graph.first_literal[clause + 1] - graph.first_literal[clause] > 1
    return bool(binding * graph.weight[clause] > 0 and several)


@inner
def _shift(
    graph: FactorGraph, chain: Chain, scratch: WalkScratch, slot: int, binding: float, pending: int
) -> tuple[int, float]:
    """Moves a variable without updating the gains, and pushes the clauses that may need repair.

    Returns the new number of pending clauses, and the weight gained in those that cannot be bound.
    """
    variable = graph.variable[slot]
    old, gained = chain.state[variable], 0.0
    chain.state[variable] = slot
    for step in range(4):
        literal, change = changed_literal(old, slot, step)
        for use in range(graph.first_use[literal], graph.first_use[literal + 1]):
            clause = wide(graph.uses[use])
            chain.support[clause] += change
            if chain.support[clause] != (change > 0):
                continue
            if not graph.hard[clause] and not _can_bind(graph, clause, binding):
                gained += change * graph.weight[clause]
            elif change < 0:
                scratch.pending[pending] = clause
                pending += 1
    return pending, gained


@inner
def _chance_of(graph: FactorGraph, literal: int) -> float:
    """The probability that a repair by this literal picks a given value that satisfies it."""
    variable = graph.variable[literal >> 1]
    values = graph.first_slot[variable + 1] - graph.first_slot[variable]
    return 1.0 if literal & 1 else float(1 / (values - 1))


@inner
def _repair(graph: FactorGraph, chain: Chain, scratch: WalkScratch, clause: int, back: int) -> int:
    """A slot that makes the clause true, or -1. The way back goes only to slots of the origin."""
    chosen, total = -1, 0.0
    for place in range(graph.first_literal[clause], graph.first_literal[clause + 1]):
        literal = graph.literals[place]
        if scratch.step_of[back, graph.variable[literal >> 1]] != _UNMOVED:
            continue
        if not back or _held_at_origin(graph, chain, scratch, literal):
            chance = _chance_of(graph, literal) if back else 1.0
            total += chance
            chosen = literal if np.random.random() * total < chance else chosen
    if chosen < 0:
        return -1
    if back:
        return int(scratch.origin[graph.variable[chosen >> 1]])
    return chosen >> 1 if chosen & 1 else other_slot(graph, chosen >> 1)


@inner
def _walk(
    graph: FactorGraph,
    chain: Chain,
    scratch: WalkScratch,
    slot: int,
    binding: float,
    most: int,
    back: int,
) -> tuple[int, float]:
    """Gives the number of steps, and the weight gained: minus infinity if it found no solution."""
    steps, pending, gained = 0, wide(0), 0.0
    while slot >= 0 and steps < most:
        variable = graph.variable[slot]
        if not back:
            scratch.origin[variable] = chain.state[variable]
        scratch.step_of[back, variable], scratch.slots[back, steps] = steps, slot
        pending, change = _shift(graph, chain, scratch, slot, binding, pending)
        steps, gained = steps + 1, gained + change
        clause = -1
        while pending and clause < 0:
            pending -= 1
            noted = wide(scratch.pending[pending])
            if chain.support[noted] == 0 and _is_bound(graph, chain, scratch, noted, binding):
                clause = noted
        if clause < 0:
            return steps, gained
        scratch.repaired[back, steps - 1] = clause
        slot = _repair(graph, chain, scratch, clause, back)
    return steps, -np.inf


@inner
def _log_agreement(
    graph: FactorGraph, chain: Chain, scratch: WalkScratch, steps: int, back: int
) -> float:
    """The log probability that an unguided walk would agree with this one at every step."""
    variable = graph.variable[scratch.slots[back, 0]]
    chance = -np.log(graph.first_slot[variable + 1] - graph.first_slot[variable])
    for step in range(1, steps):
        clause = scratch.repaired[back, step - 1]
        free, agreeing = 0, 0.0
        for place in range(graph.first_literal[clause], graph.first_literal[clause + 1]):
            literal = graph.literals[place]
            if scratch.step_of[back, graph.variable[literal >> 1]] >= step:
                free += 1
                agreeing += holds(graph, chain.state, literal) * _chance_of(graph, literal)
        chance += np.log(agreeing / free)
    return float(chance)


@inner
def _try_walk(
    graph: FactorGraph, chain: Chain, scratch: WalkScratch, slot: int, beta: float, binding: float
) -> None:
    scratch.walks[0] += 1
    out, back = wide(0), wide(1)
    most = int(_SURE_LENGTH / (1 - np.random.random()))
    steps, gained = _walk(graph, chain, scratch, slot, binding, most, out)
    accepted = False
    if gained > -np.inf:
        needed = np.log(1 - np.random.random()) - beta * gained
        needed += _log_agreement(graph, chain, scratch, steps, out)
        start = wide(scratch.origin[graph.variable[scratch.slots[0, below(steps)]]])
        returned, _ = _walk(graph, chain, scratch, start, binding, steps, back)
        accepted = returned == steps and _log_agreement(graph, chain, scratch, steps, back) > needed
    for step in range(steps):
        variable = graph.variable[scratch.slots[0, step]]
        scratch.step_of[0, variable] = scratch.step_of[1, variable] = _UNMOVED
        if chain.state[variable] != scratch.origin[variable]:
            _shift(graph, chain, scratch, wide(scratch.origin[variable]), binding, out)
    for step in range(steps * accepted):
        move(graph, chain, wide(scratch.slots[0, step]))


@inner
def walk_sweep(
    graph: FactorGraph,
    chain: Chain,
    scratch: WalkScratch,
    component: int,
    beta: float,
    bind_soft: bool,
) -> None:
    """Tries walks from random variables, so many that they cost about as much as a Gibbs sweep."""
    first = graph.first_variable[component]
    count = graph.first_variable[component + 1] - first
    first_literal = graph.first_literal[graph.first_clause[component]]
    literals = graph.first_literal[graph.first_clause[component + 1]] - first_literal
    for _ in range(4 + count * count // (literals + count)):
        variable = first + below(count)
        first_slot = graph.first_slot[variable]
        slot = first_slot + below(graph.first_slot[variable + 1] - first_slot)
        if slot != chain.state[variable]:
            _try_walk(graph, chain, scratch, slot, beta, beta * bind_soft)
