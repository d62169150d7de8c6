"""Moves of several variables at once, which cross barriers that single flips cannot."""

from typing import NamedTuple

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.inference.graph import FactorGraph
from deductdb.markov.inference.kernels import inlined, inner, wide
from deductdb.markov.inference.kernels.chain import Chain, credit, move

MAX_STATES = 2**10
"""The most joint values of a block."""
MAX_SLOTS = 62
"""A block's slots are the bits of one integer, in the order of its members."""
_NEGLIGIBLE = 25.0


class Blocks(NamedTuple):
    """Sets of variables that are resampled together. Each `first_` array holds CSR offsets."""

    first_block: Array
    """Indexed by component."""
    first_member: Array
    members: Array
    estimates: Array
    """Whether this block is the one that estimates the member's marginal."""
    first_inner: Array
    """Indexed like `members`: the clauses that link this one to earlier members and no later."""
    inner_clauses: Array
    """A row for each: the clause, and the bits of its positive and its negative literals."""


class Jumps(NamedTuple):
    """Each jump exchanges two values in each of its variables, and so is its own inverse."""

    first_jump: Array
    """Indexed by component."""
    first_pair: Array
    pairs: Array
    rates: Array
    """For each component, the chance that a sweep tries any one jump."""


class BlockMoves(NamedTuple):
    blocks: Blocks
    jumps: Jumps


class BlockScratch(NamedTuple):
    scores: Array
    taken: Array
    """For each joint value, the bits of its slots."""
    fields: Array
    """For each bit, the weight that its slot gains in clauses with no other member."""


@inlined
def new_block_scratch() -> BlockScratch:
    return BlockScratch(np.empty(MAX_STATES), np.empty(MAX_STATES, np.int64), np.empty(MAX_SLOTS))


@inner
def _is_undecided(chain: Chain, blocks: Blocks, row: int, current: int) -> bool:
    """Whether no variable outside the block satisfies an inner clause."""
    true = (current & blocks.inner_clauses[row, 1]) | (~current & blocks.inner_clauses[row, 2])
    outside = chain.support[blocks.inner_clauses[row, 0]]
    while true:
        true, outside = true & (true - 1), outside - 1
    return bool(outside == 0)


@inner
def _credit_inner(
    graph: FactorGraph, chain: Chain, blocks: Blocks, block: int, current: int, sign: int
) -> None:
    first, end = blocks.first_member[block], blocks.first_member[block + 1]
    for row in range(blocks.first_inner[first], blocks.first_inner[end]):
        clause = blocks.inner_clauses[row, 0]
        if chain.support[clause] < 2 and _is_undecided(chain, blocks, row, current):
            credit(graph, chain, clause, wide(-1), wide(chain.support[clause]), sign)


@inner
def _score_states(
    graph: FactorGraph, chain: Chain, blocks: Blocks, block: int, scratch: BlockScratch
) -> int:
    """Fills the scratch with every joint value, one member at a time. Gives their number."""
    first, end = blocks.first_member[block], blocks.first_member[block + 1]
    scores, taken, fields = scratch
    current = bit = 0
    for variable in blocks.members[first:end]:
        current |= 1 << (bit + chain.state[variable] - graph.first_slot[variable])
        bit += graph.first_slot[variable + 1] - graph.first_slot[variable]
    _credit_inner(graph, chain, blocks, block, current, wide(-1))
    bit = 0
    for variable in blocks.members[first:end]:
        for slot in range(graph.first_slot[variable], graph.first_slot[variable + 1]):
            allowed = chain.gain[slot, 1] >= chain.gain[chain.state[variable], 1]
            fields[bit] = chain.gain[slot, 0] if allowed else -np.inf
            bit += 1
    _credit_inner(graph, chain, blocks, block, current, wide(1))

    scores[0], taken[0], count, bit = 0.0, 0, 1, 0
    for place in range(first, end):
        variable = blocks.members[place]
        size = graph.first_slot[variable + 1] - graph.first_slot[variable]
        for value in range(size - 1, -1, -1):
            for state in range(count):
                scores[value * count + state] = scores[state] + fields[bit + value]
                taken[value * count + state] = taken[state] | 1 << (bit + value)
        count, bit = count * size, bit + size
        for row in range(blocks.first_inner[place], blocks.first_inner[place + 1]):
            if _is_undecided(chain, blocks, row, current):
                clause, negative = blocks.inner_clauses[row, 0], blocks.inner_clauses[row, 2]
                both = blocks.inner_clauses[row, 1] | negative
                weight = np.inf if graph.hard[clause] else graph.weight[clause]
                for state in range(count):
                    scores[state] -= weight if taken[state] & both == negative else 0.0
    return count


@inner
def resample_block(
    graph: FactorGraph, chain: Chain, blocks: Blocks, block: int, scratch: BlockScratch, sums: Array
) -> None:
    """Draws the block given all else, and adds its members' conditional marginals to `sums`."""
    count = _score_states(graph, chain, blocks, block, scratch)
    scores, taken, chances = scratch
    top, total, chosen = -np.inf, 0.0, 0
    for state in range(count):
        top = max(top, scores[state])
    chances[:] = 0.0
    for state in range(count):
        if scores[state] > top - _NEGLIGIBLE:
            chance = np.exp(scores[state] - top)
            total += chance
            chosen = taken[state] if np.random.random() * total < chance else chosen
            bits, bit = taken[state], 0
            while bits:
                chances[bit] += chance * (bits & 1)
                bits, bit = bits >> 1, bit + 1
    bit = 0
    for place in range(blocks.first_member[block], blocks.first_member[block + 1]):
        variable = blocks.members[place]
        for slot in range(graph.first_slot[variable], graph.first_slot[variable + 1]):
            sums[slot] += blocks.estimates[place] * chances[bit] / total
            if chosen >> bit & 1 and chain.state[variable] != slot:
                move(graph, chain, wide(slot))
            bit += 1


@inner
def _exchange(graph: FactorGraph, chain: Chain, jumps: Jumps, jump: int) -> tuple[float, float]:
    """Gives the soft weight gained, and the number of hard clauses."""
    soft = hard = 0.0
    for pair in range(jumps.first_pair[jump], jumps.first_pair[jump + 1]):
        one, other = jumps.pairs[pair, 0], jumps.pairs[pair, 1]
        old = chain.state[graph.variable[one]]
        if old in (one, other):
            new = one + other - old
            soft += chain.gain[new, 0] - chain.gain[old, 0]
            hard += chain.gain[new, 1] - chain.gain[old, 1]
            move(graph, chain, wide(new))
    return soft, hard


@inner
def try_jumps(graph: FactorGraph, chain: Chain, jumps: Jumps, component: int) -> None:
    """Makes some of the component's jumps, and undoes those that the Metropolis rule rejects."""
    for jump in range(jumps.first_jump[component], jumps.first_jump[component + 1]):
        if np.random.random() < jumps.rates[component]:
            soft, hard = _exchange(graph, chain, jumps, jump)
            if hard < 0 or np.random.random() >= np.exp(soft):
                _exchange(graph, chain, jumps, jump)
