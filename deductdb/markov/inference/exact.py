"""Plans variable elimination for the components of low treewidth, and runs it."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from deductdb.markov.arrays import Array, Matrix, matrix, owners, starts
from deductdb.markov.inference.graph import FactorGraph
from deductdb.markov.inference.kernels.elimination import Buckets, eliminate
from deductdb.markov.inference.workers import Workers

QUICK = 2**21
LARGEST = 2**26
"""Budgets for one component, in table entries."""
_PER_VARIABLE = 256
"""Added to a budget, so that a long chain or tree still fits."""


@dataclass(frozen=True, slots=True)
class ExactSolution:
    """The results of `kernels.elimination.eliminate`, which describes them."""

    log_totals: Array
    slots: Array
    false: Array
    state: Array


class Elimination:
    def __init__(self, graph: FactorGraph, budget: int) -> None:
        sizes = np.diff(graph.first_slot).tolist()
        first = graph.first_variable.tolist()
        self.possible = _may_fit(graph, budget)
        """Whether each component fits the budget."""
        neighbours = _neighbours(graph, self.possible)
        scopes = [[variable] for variable in range(len(sizes))]
        for component in np.flatnonzero(self.possible & (np.diff(first) > 1)).tolist():
            variables = range(first[component], first[component + 1])
            allowed = budget + _PER_VARIABLE * len(variables)
            if order := _order(neighbours, variables, sizes, allowed):
                scopes[variables.start : variables.stop] = order
            self.possible[component] = bool(order)
        self._buckets = Buckets(
            starts(np.array([len(scope) for scope in scopes], np.int64)),
            np.array([variable for scope in scopes for variable in scope], np.int64),
            np.argsort(np.array([scope[0] for scope in scopes], np.int64)),
            starts(np.array([math.prod([sizes[v] for v in scope]) for scope in scopes], np.int64)),
        )

    def solve(self, graph: FactorGraph, workers: Workers, maximise: bool = False) -> ExactSolution:
        """The results are zero for the components that do not fit the budget."""
        results = (
            np.zeros(len(self.possible)),
            np.zeros(len(graph.variable)),
            np.zeros(len(graph.weight)),
            graph.first_slot[:-1].copy(),
        )
        components = np.flatnonzero(self.possible)
        workers.map(
            lambda share: eliminate(graph, self._buckets, share, maximise, results, workers.stop),
            np.array_split(components, min(len(components), 4 * workers.threads) or 1),
        )
        return ExactSolution(*results)


def _may_fit(graph: FactorGraph, budget: int) -> Array:
    """Rules out the components in which one clause alone needs too large a table."""
    pairs = _incidence(graph)
    bits = pairs @ np.log2(np.diff(graph.first_slot))
    allowed = np.log2(budget + _PER_VARIABLE * np.diff(graph.first_variable).astype(np.int64))
    component = owners(graph.first_clause)
    return ~np.isin(np.arange(len(allowed)), component[bits > allowed[component]])


def _incidence(graph: FactorGraph) -> Matrix:
    shape = (len(graph.weight), len(graph.first_slot) - 1)
    return matrix(owners(graph.first_literal), graph.variable[graph.literals >> 1], shape, True)


def _neighbours(graph: FactorGraph, wanted: Array) -> Matrix:
    """The adjacency matrix of the variables in the wanted components, with self-loops."""
    pairs = _incidence(graph)[wanted[owners(graph.first_clause)]]
    return (pairs.T @ pairs).tocsr()


def _order(neighbours: Matrix, variables: range, sizes: list[int], budget: int) -> list[list[int]]:
    """The scope of each step of a min-degree elimination, or none if it exceeds the budget."""
    bounds = neighbours.indptr[variables.start : variables.stop + 1].tolist()
    # Some separator has at least half the mean degree.
    if (bounds[-1] - bounds[0]) / len(variables) / 2 > math.log2(budget):
        return []
    around = {
        variable: set(neighbours.indices[first:end].tolist())
        for variable, first, end in zip(variables, bounds, bounds[1:], strict=False)
    }
    queue = sorted((len(scope), variable) for variable, scope in around.items())
    scopes: dict[int, set[int]] = {}
    while queue:
        degree, variable = heapq.heappop(queue)
        if variable in scopes or degree != len(around[variable]):
            continue
        scope = scopes[variable] = around[variable]
        if (budget := budget - math.prod([sizes[member] for member in scope])) < 0:
            return []
        for other in (separator := scope - {variable}):
            around[other] |= separator
            around[other].remove(variable)
            heapq.heappush(queue, (len(around[other]), other))
    step_of = {variable: step for step, variable in enumerate(scopes)}
    return [sorted(scope, key=step_of.__getitem__) for scope in scopes.values()]
