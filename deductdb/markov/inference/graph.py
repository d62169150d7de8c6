"""The ground network as a factor graph in flat arrays, which is what the kernels take.

An atom is a binary variable. A `!` block of mutually exclusive atoms is one variable with a value
for each atom, so no state can violate it. A *slot* is one value of one variable, and a *state*
gives the slot of each variable. Literal 2s + 1 says that slot s is taken, and 2s that it is not. At
most one literal of a clause is true for any one variable.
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


class FactorGraph(NamedTuple):
    """Sorted by component. Each `first_` array holds CSR offsets, so it ends with the total."""

    first_variable: Array
    """Indexed by component, as is `first_clause`."""
    first_clause: Array
    first_slot: Array
    variable: Array
    """The variable of each slot."""
    first_literal: Array
    literals: Array
    first_use: Array
    """Indexed by literal: offsets into `uses`, which lists the clauses that contain it."""
    uses: Array
    weight: Array
    """1 for a hard clause."""
    hard: Array


@dataclass(frozen=True, slots=True)
class GraphLayout:
    """A factor graph, and where the atoms and clauses of its ground network are in it."""

    graph: FactorGraph
    network: Network
    slots: Array
    """For each atom of the network, the slot in which it is true."""
    clauses: Array
    """The network's row for each clause of the graph."""

    @property
    def component_count(self) -> int:
        return len(self.graph.first_variable) - 1

    def atom_components(self) -> Array:
        labels: Array = owners(self.graph.first_variable)[self.graph.variable[self.slots]]
        return labels

    def state(self, values: Array) -> Array:
        """The state for a truth value of each atom."""
        state = self.graph.first_slot[:-1].copy()
        taken = self.slots[values]
        state[self.graph.variable[taken]] = taken
        return state

    def values(self, state: Array) -> Array:
        values: Array = state[self.graph.variable[self.slots]] == self.slots
        return values

    def weighted(self, weights: Array) -> FactorGraph:
        """The graph with another weight for each of its soft clauses."""
        return self.graph._replace(weight=np.where(self.graph.hard, 1.0, weights))


def true_literals(graph: FactorGraph, state: Array) -> Array:
    slots = graph.literals >> 1
    true: Array = (state[graph.variable[slots]] == slots) == (graph.literals & 1)
    return true


def support(graph: FactorGraph, state: Array) -> Array:
    """How many literals of each clause are true."""
    clauses = owners(graph.first_literal)
    return np.bincount(clauses[true_literals(graph, state)], minlength=len(graph.weight))


def components_with(clauses: Array, graph: FactorGraph) -> Array:
    """A mask of the components that have one of the clauses in a mask."""
    return np.bincount(owners(graph.first_clause), clauses, len(graph.first_clause) - 1) > 0


def has_hard_clauses(graph: FactorGraph) -> Array:
    return components_with(graph.hard, graph)


def build_graph(network: Network) -> GraphLayout:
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
    graph = FactorGraph._make(
        [*(a.astype(np.int32) for a in integers), weight, hard.astype(np.uint8)]
    )
    return GraphLayout(graph, network, slots, clauses)


def _variables(network: Network, exclusive: Array) -> tuple[Array, Array]:
    blocks = network.literals[exclusive]
    members = blocks.indices >> 1
    leader = np.arange(len(network.atoms))
    leader[members] = members[blocks.indptr[owners(blocks.indptr)]]
    in_block = np.zeros(len(leader), np.int64)
    in_block[members] = 1
    return ranks(leader)[1], in_block


def _normalised(rows: Matrix, variable: Array, wanted: Array) -> tuple[Matrix, Array]:
    """The wanted clauses without tautologies or redundant literals, and their row numbers.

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
