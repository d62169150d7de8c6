"""A network as the kernels take it: variables with several values, component by component.

An atom is a variable with two values, and a `!` block is one with a value for each of its atoms,
so no state can break a block. A *slot* is one value of one variable, and a state is the slot that
each variable is at. Literal 2s + 1 says that slot s is taken, and 2s that it is not. At most one
literal of a clause is true for any one variable.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deductdb.markov.arrays import (
    Array,
    Matrix,
    components,
    contains,
    matrix,
    owners,
    ranks,
    starts,
)
from deductdb.markov.grounding.network import Network


class Graph(NamedTuple):
    first_variable: Array
    """Of each component. Each array that is named `first` ends with the total."""
    first_clause: Array
    first_slot: Array
    variable: Array
    """Of each slot."""
    first_literal: Array
    literals: Array
    first_use: Array
    """Of each literal, in `uses`."""
    uses: Array
    weight: Array
    """1 for a hard clause."""
    hard: Array


@dataclass(frozen=True, slots=True)
class Layout:
    graph: Graph
    network: Network
    slots: Array
    """Where each atom of the network is true."""
    clauses: Array
    """The network's row for each clause of the graph."""

    @property
    def component_count(self) -> int:
        return len(self.graph.first_variable) - 1

    def atom_components(self) -> Array:
        labels: Array = owners(self.graph.first_variable)[self.graph.variable[self.slots]]
        return labels

    def state(self, values: Array) -> Array:
        """Of the truth of each atom."""
        state = self.graph.first_slot[:-1].copy()
        taken = self.slots[values]
        state[self.graph.variable[taken]] = taken
        return state

    def values(self, state: Array) -> Array:
        values: Array = state[self.graph.variable[self.slots]] == self.slots
        return values

    def weighted(self, weights: Array) -> Graph:
        """The graph with another weight for each of its soft clauses."""
        return self.graph._replace(weight=np.where(self.graph.hard, 1.0, weights))


def true_literals(graph: Graph, state: Array) -> Array:
    slots = graph.literals >> 1
    true: Array = (state[graph.variable[slots]] == slots) == (graph.literals & 1)
    return true


def support(graph: Graph, state: Array) -> Array:
    """How many literals of each clause are true."""
    clauses = owners(graph.first_literal)
    return np.bincount(clauses[true_literals(graph, state)], minlength=len(graph.weight))


def lay_out(network: Network) -> Layout:
    exclusive = network.exclusive
    variable, in_block = _variables(network, exclusive)
    rows, clauses = _normalised(network.literals, variable, ~exclusive)
    count = int(variable.max(initial=-1)) + 1
    labels = components(rows.indptr, variable[rows.indices >> 1], count)
    variable = np.argsort(np.argsort(labels, kind="stable"))[variable]
    labels = np.sort(labels)
    clause_labels = labels[variable[rows.indices[rows.indptr[:-1]] >> 1]]
    order = np.argsort(clause_labels, kind="stable")
    rows, clauses = rows[order], clauses[order]

    # A plain atom has a slot for false before its own.
    by_variable = np.argsort(variable, kind="stable")
    slots = np.empty(len(variable), np.int64)
    slots[by_variable] = np.cumsum(2 - in_block[by_variable]) - 1
    first_slot = starts(np.bincount(variable, 2 - in_block).astype(np.int64))
    literals = 2 * slots[rows.indices >> 1] + (rows.indices & 1)
    uses = matrix(literals, owners(rows.indptr), (2 * first_slot[-1], len(clauses)), True)
    hard = network.hard[clauses]
    integers = (
        starts(np.bincount(labels)),
        starts(np.bincount(clause_labels, minlength=labels.max(initial=-1) + 1)),
        first_slot,
        owners(first_slot),
        rows.indptr,
        literals,
        uses.indptr,
        uses.indices,
    )
    weight = np.where(hard, 1.0, network.weights[clauses])
    graph = Graph._make([*(a.astype(np.int32) for a in integers), weight, hard.astype(np.uint8)])
    return Layout(graph, network, slots, clauses)


def _variables(network: Network, exclusive: Array) -> tuple[Array, Array]:
    blocks = network.literals[exclusive]
    members = blocks.indices >> 1
    leader = np.arange(len(network.atoms))
    leader[members] = members[blocks.indptr[owners(blocks.indptr)]]
    in_block = np.zeros(len(leader), np.int64)
    in_block[members] = 1
    return ranks(leader)[1], in_block


def _normalised(rows: Matrix, variable: Array, wanted: Array) -> tuple[Matrix, Array]:
    """The wanted clauses that can be false, without literals that others imply, and their places.

    Within a block, `!a v !b` always holds, and `!a v b` is `!a`.
    """
    if not wanted.all():
        clauses, negative = owners(rows.indptr), (rows.indices & 1) == 0
        pairs = clauses * len(variable) + variable[rows.indices >> 1]
        denied, times = np.unique(pairs[negative], return_counts=True)
        wanted = wanted.copy()
        wanted[denied[times > 1] // len(variable)] = False
        needed = negative | ~contains(denied, pairs)
        rows = matrix(clauses[needed], rows.indices[needed], rows.shape, True)
    return rows[wanted], np.flatnonzero(wanted)
