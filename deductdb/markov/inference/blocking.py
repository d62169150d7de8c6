"""Chooses moves of several variables, from where the chains disagreed in the last round.

A *block* is a few closely linked variables, which are drawn together from their exact conditional
distribution. A *jump* changes any number of variables from one chain's mode to another's. Both
leave the distribution as it is, and they change only between rounds, so they add no bias.
"""

from typing import NamedTuple

import numpy as np

from deductdb.markov.arrays import Array, components, joined, matrix, owners, row_ids, starts
from deductdb.markov.inference.graph import FactorGraph
from deductdb.markov.inference.kernels.blocks import (
    MAX_SLOTS,
    MAX_STATES,
    BlockMoves,
    Blocks,
    Jumps,
)

_NEW_BLOCKS = 8
_MAX_BLOCKS = 48
"""For each component: in one round, and in all."""
_MAX_JUMPS = 256
_STRONG = 8.0
"""A hard clause links its variables as a soft one of this weight does, and none does more."""
_CORE = 3
"""A block is built around its first members. The others are there for their sake."""
_JUMP_SHARE = 0.25
"""The part of a component's literals that the jumps of one sweep may change, on average."""
_FREE_LITERALS = 1000


def no_moves(graph: FactorGraph) -> BlockMoves:
    return BlockMoves(_packed_blocks(graph, []), _packed_jumps(graph, []))


class _Block(NamedTuple):
    members: list[int]
    last_members: Array
    """For each inner clause, ascending: the place of the last member that it has."""
    inner_clauses: Array


class MoveChooser:
    def __init__(self, graph: FactorGraph) -> None:
        self._graph = graph
        self._sizes = np.diff(graph.first_slot)
        self._components = owners(graph.first_variable)
        self._blocks: dict[frozenset[int], _Block] = {}
        self._jumps: dict[bytes, Array] = {}
        self.moves = no_moves(graph)

    def estimated_slots(self) -> Array:
        """A mask of the slots whose marginals the blocks estimate."""
        return np.isin(self._graph.variable, self.moves.blocks.members)

    def extend(self, marginals: Array, unsettled: Array, active: Array) -> None:
        """`marginals` has a row for each chain. `unsettled` marks slots with too large an error."""
        graph = self._graph
        self._add_blocks(marginals, unsettled & active[self._components[graph.variable]])
        self._add_jumps(marginals, active)
        self.moves = BlockMoves(
            _packed_blocks(graph, list(self._blocks.values())),
            _packed_jumps(graph, list(self._jumps.values())),
        )

    def _add_blocks(self, marginals: Array, unsettled: Array) -> None:
        first_slots, mean = self._graph.first_slot[:-1], marginals.mean(axis=0).clip(0, 1)
        spread = np.maximum.reduceat(marginals.std(axis=0), first_slots)
        # A partner matters if it varies at all, and more if it varies from chain to chain.
        restless = np.sqrt(spread * np.maximum.reduceat(np.sqrt(mean * (1 - mean)), first_slots))
        seeds = np.unique(self._graph.variable[unsettled])
        room = (_MAX_BLOCKS - np.diff(self.moves.blocks.first_block)).clip(0, _NEW_BLOCKS)
        covered: set[int] = set()
        for seed in seeds[np.argsort(-spread[seeds], kind="stable")].tolist():
            if seed not in covered and room[component := self._components[seed]]:
                members = self._grown(seed, restless)
                covered.update(members[:_CORE])
                room[component] -= 1
                if len(members) > 1:
                    self._blocks[frozenset(members)] = self._block(members)

    def _grown(self, seed: int, restless: Array) -> list[int]:
        """Adds the variable that is most strongly tied to the block, as long as one fits."""
        graph, sizes = self._graph, self._sizes
        first, end = graph.first_variable[self._components[seed] :][:2]
        members, ties = [seed], np.zeros(end - first)
        while True:
            clauses = _clauses_of(graph, members[-1])
            rows, literals = _literals_of(graph, clauses)
            weights = np.where(graph.hard[clauses], _STRONG, np.abs(graph.weight[clauses]))
            strengths = weights.clip(0, _STRONG) / np.maximum(np.bincount(rows) - 1, 1)
            partners = graph.variable[literals >> 1] - first
            ties += restless[members[-1]] * np.bincount(partners, strengths[rows], len(ties))
            largest = min(MAX_STATES // sizes[members].prod(), MAX_SLOTS - sizes[members].sum())
            scores = ties * restless[first:end] * (sizes[first:end] <= largest)
            scores[np.array(members) - first] = 0
            if not scores.any():
                return members
            members.append(int(first + scores.argmax()))

    def _block(self, members: list[int]) -> _Block:
        graph = self._graph
        clauses, times = np.unique(
            joined(_clauses_of(graph, member) for member in members), return_counts=True
        )
        clauses = clauses[times > 1]
        rows, literals = _literals_of(graph, clauses)
        table, last = np.zeros((len(clauses), 3), np.int64), np.zeros(len(clauses), np.int64)
        table[:, 0] = clauses
        for place, offset in enumerate(starts(self._sizes[members])[:-1]):
            own = graph.variable[literals >> 1] == members[place]
            bits = offset + (literals[own] >> 1) - graph.first_slot[members[place]]
            np.bitwise_or.at(
                table, (rows[own], 2 - (literals[own] & 1)), 1 << bits.astype(np.int64)
            )
            last[rows[own]] = place
        order = np.argsort(last, kind="stable")
        return _Block(members, last[order], table[order])

    def _add_jumps(self, marginals: Array, active: Array) -> None:
        """Groups the linked variables whose usual values divide the chains in the same way."""
        graph = self._graph
        first_slots = graph.first_slot[:-1]
        stuck = np.maximum.reduceat(np.ptp(marginals, axis=0), first_slots) > 0.5
        variables = np.flatnonzero(stuck & active[self._components])
        if not len(variables):
            return
        likeliest = np.maximum.reduceat(marginals, first_slots, axis=1)[:, graph.variable]
        slots = np.where(marginals == likeliest, np.arange(marginals.shape[1]), 0)
        usual = np.maximum.reduceat(slots, first_slots, axis=1)[:, variables]
        # For each chain and variable, the first chain that has the same usual value.
        leaders = (usual[:, np.newaxis] == usual).argmax(axis=1)
        groups = _linked_groups(graph, variables, row_ids(list(leaders), len(variables)))
        room = _MAX_JUMPS - np.diff(self.moves.jumps.first_jump)
        for group in np.split(np.argsort(groups, kind="stable"), starts(np.bincount(groups))[1:-1]):
            component = self._components[variables[group[0]]]
            for chain in np.unique(leaders[:, group[0]])[1:]:
                if len(group) > 1 and room[component] > 0:
                    pairs = np.sort(usual[[0, chain]][:, group].T, axis=1)
                    self._jumps[pairs.tobytes()] = pairs
                    room[component] -= 1


def _clauses_of(graph: FactorGraph, variable: int) -> Array:
    first, end = graph.first_use[2 * graph.first_slot[variable : variable + 2]]
    return np.unique(graph.uses[first:end])


def _literals_of(graph: FactorGraph, clauses: Array) -> tuple[Array, Array]:
    """The literals of these clauses, each with the place of its clause among them."""
    bounds = starts(graph.first_literal[clauses + 1] - graph.first_literal[clauses])
    rows = owners(bounds)
    return rows, graph.literals[
        (graph.first_literal[clauses] - bounds[:-1])[rows] + np.arange(len(rows))
    ]


def _linked_groups(graph: FactorGraph, variables: Array, kinds: Array) -> Array:
    """Numbers the connected sets of these ascending variables, linking only those of one kind."""
    places = np.full(len(graph.first_slot) - 1, -1)
    places[variables] = np.arange(len(variables))
    members = places[graph.variable[graph.literals >> 1]]
    clauses, members = owners(graph.first_literal)[members >= 0], members[members >= 0]
    edges = row_ids([clauses, kinds[members]], len(members))
    links = matrix(edges, members, (int(edges.max(initial=0)) + 1, len(variables)), True)
    return components(links.indptr, links.indices, len(variables))


def _first_of_each_component(graph: FactorGraph, variables: list[int]) -> Array:
    return np.searchsorted(np.array(variables, np.int64), graph.first_variable)


def _packed_blocks(graph: FactorGraph, blocks: list[_Block]) -> Blocks:
    blocks = sorted(blocks, key=lambda block: block.members[0])
    first_member = starts(np.array([len(block.members) for block in blocks], np.int64))
    members = joined(np.array(block.members) for block in blocks)
    # A member's marginal is best estimated by the block in which it comes earliest.
    by_place = np.argsort(
        np.arange(len(members)) - first_member[owners(first_member)], kind="stable"
    )
    estimates = np.zeros(len(members), bool)
    estimates[by_place[np.unique(members[by_place], return_index=True)[1]]] = True
    return Blocks(
        _first_of_each_component(graph, [block.members[0] for block in blocks]),
        first_member,
        members,
        estimates,
        starts(joined(np.bincount(b.last_members, minlength=len(b.members)) for b in blocks)),
        np.concatenate([np.empty((0, 3), np.int64), *(block.inner_clauses for block in blocks)]),
    )


def _packed_jumps(graph: FactorGraph, jumps: list[Array]) -> Jumps:
    jumps = sorted(jumps, key=lambda pairs: int(pairs[0, 0]))
    pairs = np.concatenate([np.empty((0, 2), np.int64), *jumps])
    slots = pairs.ravel()
    changed = np.bincount(
        owners(graph.first_variable)[graph.variable[slots]],
        graph.first_use[2 * slots + 2] - graph.first_use[2 * slots],
        len(graph.first_variable) - 1,
    )
    allowed = _FREE_LITERALS + _JUMP_SHARE * np.diff(graph.first_literal[graph.first_clause])
    return Jumps(
        _first_of_each_component(graph, [graph.variable[each[0, 0]] for each in jumps]),
        starts(np.array([len(each) for each in jumps], np.int64)),
        pairs,
        # Two jumps that were always made could undo each other.
        np.minimum(allowed / np.maximum(changed, 1), 0.5),
    )
