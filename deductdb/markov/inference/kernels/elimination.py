"""Exact inference by bucket elimination, with a backward pass for the marginals.

Each variable has a table of log potentials over itself and its *separator*: its neighbours when it
is eliminated, in elimination order. Its own value varies fastest. Summing it out gives a message to
the table of the first variable of the separator.
"""

from typing import NamedTuple

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.inference.graph import FactorGraph
from deductdb.markov.inference.kernels import inner, kernel, wide


class Buckets(NamedTuple):
    """Indexed by step: component by component, in the order of elimination."""

    first_in_scope: Array
    scopes: Array
    """The variable of each step, and then its separator."""
    step_of: Array
    """The step that eliminates each variable."""
    first_entry: Array
    """The offset of each table, as if those of all components were concatenated."""


class _Potentials(NamedTuple):
    entries: Array
    messages: Array
    """The message of the table at offset i is at offset i // 2."""
    base: int
    places: Array
    """WalkScratch: a place for each entry of one table."""


@inner
def _span(buckets: Buckets, tables: _Potentials, step: int) -> tuple[int, int]:
    first = buckets.first_entry[step]
    return first - tables.base, buckets.first_entry[step + 1] - first


@inner
def _values(graph: FactorGraph, variable: int) -> int:
    return int(graph.first_slot[variable + 1] - graph.first_slot[variable])


@inner
def _list_false(
    graph: FactorGraph, buckets: Buckets, tables: _Potentials, clause: int
) -> tuple[int, int]:
    """Lists the entries where a clause is false, in the table of its earliest variable.

    Returns the offset of that table and the number of entries.
    """
    first, end = graph.first_literal[clause], graph.first_literal[clause + 1]
    step = len(buckets.step_of)
    for place in range(first, end):
        step = min(step, buckets.step_of[graph.variable[graph.literals[place] >> 1]])
    places, count, stride = tables.places, 1, 1
    places[0] = 0
    for index in range(buckets.first_in_scope[step], buckets.first_in_scope[step + 1]):
        variable, filled, offset = buckets.scopes[index], 0, 0
        for value in range(_values(graph, variable)):
            slot, true = graph.first_slot[variable] + value, False
            for place in range(first, end):
                literal = graph.literals[place]
                if graph.variable[literal >> 1] == variable:
                    true = true or (literal >> 1 == slot) == (literal & 1)
            if not true:
                shift = value * stride - offset
                for entry in range(count):
                    places[filled + entry] = places[entry] + shift
                offset = offset if filled else value * stride
                filled += count
        count, stride = filled, stride * _values(graph, variable)
    return _span(buckets, tables, step)[0], count


@inner
def _list_parent(
    graph: FactorGraph, buckets: Buckets, tables: _Potentials, step: int
) -> tuple[int, int]:
    """Lists, for each entry of the table that gets a step's message, its place in the message."""
    next_own, end = buckets.first_in_scope[step] + 1, buckets.first_in_scope[step + 1]
    if next_own == end:
        return 0, 0
    parent = wide(buckets.step_of[buckets.scopes[next_own]])
    places, count, stride = tables.places, 1, 1
    places[0] = 0
    for index in range(buckets.first_in_scope[parent], buckets.first_in_scope[parent + 1]):
        values = _values(graph, buckets.scopes[index])
        shared = next_own < end and buckets.scopes[next_own] == buckets.scopes[index]
        for value in range(1, values):
            for entry in range(count):
                places[value * count + entry] = places[entry] + value * stride * shared
        count *= values
        if shared:
            next_own, stride = next_own + 1, stride * values
    return _span(buckets, tables, parent)


@inner
def _collect(
    graph: FactorGraph, buckets: Buckets, tables: _Potentials, component: int, maximise: bool
) -> float:
    """Eliminates every variable, and gives the last message."""
    entries, messages = tables.entries, tables.messages
    for clause in range(graph.first_clause[component], graph.first_clause[component + 1]):
        start, count = _list_false(graph, buckets, tables, clause)
        for entry in range(count):
            loss = np.inf if graph.hard[clause] else graph.weight[clause]
            entries[start + tables.places[entry]] -= loss
    message = 0.0
    for step in range(graph.first_variable[component], graph.first_variable[component + 1]):
        start, size = _span(buckets, tables, step)
        values = _values(graph, buckets.scopes[buckets.first_in_scope[step]])
        for row in range(size // values):
            first, message, total = start + row * values, -np.inf, 0.0
            for entry in range(first, first + values):
                message = max(message, entries[entry])
            if not maximise and message > -np.inf:
                for entry in range(first, first + values):
                    entries[entry] = np.exp(entries[entry] - message)
                    total += entries[entry]
                for entry in range(first, first + values):
                    entries[entry] /= total
                message += np.log(total)
            messages[start // 2 + row] = message
        parent_start, count = _list_parent(graph, buckets, tables, step)
        for entry in range(count):
            entries[parent_start + entry] += messages[start // 2 + tables.places[entry]]
    return message


@inner
def _distribute(
    graph: FactorGraph, buckets: Buckets, tables: _Potentials, step: int, slots: Array
) -> None:
    """Turns a table of conditional probabilities into joint ones, using its parent's joint."""
    entries, messages = tables.entries, tables.messages
    start, size = _span(buckets, tables, step)
    variable = buckets.scopes[buckets.first_in_scope[step]]
    values = _values(graph, variable)
    parent_start, count = _list_parent(graph, buckets, tables, step)
    for row in range(size // values):
        messages[start // 2 + row] = 0.0 if count else 1.0
    for entry in range(count):
        messages[start // 2 + tables.places[entry]] += entries[parent_start + entry]
    for row in range(size // values):
        for value in range(values):
            entry = start + row * values + value
            entries[entry] = max(entries[entry], 0.0) * messages[start // 2 + row]
            slots[graph.first_slot[variable] + value] += entries[entry]


@inner
def _decide(
    graph: FactorGraph, buckets: Buckets, tables: _Potentials, step: int, state: Array
) -> None:
    """Gives a variable its best value, once its separator has values. Ties go to the first."""
    variable = buckets.scopes[buckets.first_in_scope[step]]
    first, values = _span(buckets, tables, step)[0], _values(graph, variable)
    stride = values
    for index in range(buckets.first_in_scope[step] + 1, buckets.first_in_scope[step + 1]):
        other = buckets.scopes[index]
        first += (state[other] - graph.first_slot[other]) * stride
        stride *= _values(graph, other)
    best = 0
    for value in range(values):
        best = value if tables.entries[first + value] > tables.entries[first + best] else best
    state[variable] = graph.first_slot[variable] + best


@kernel
def eliminate(
    graph: FactorGraph,
    buckets: Buckets,
    components: Array,
    maximise: bool,
    results: tuple[Array, Array, Array, Array],
    stop: Array,
) -> None:
    """Fills in the results for these components, which start as zeros.

    They are each component's log partition function (a state where all clauses hold has weight 1),
    each slot's marginal, each clause's probability of being false, and the MAP state. With
    `maximise` only the last is valid, and otherwise only the others.
    """
    log_totals, slots, false, state = results
    for component in components:
        if stop[0]:
            return
        first, end = graph.first_variable[component], graph.first_variable[component + 1]
        base = buckets.first_entry[first]
        size = buckets.first_entry[end] - base
        tables = _Potentials(
            np.zeros(size), np.empty(size // 2 + 1), base, np.empty(size, np.int32)
        )
        log_totals[component] = _collect(graph, buckets, tables, wide(component), maximise)
        for step in range(end - 1, first - 1, -1):
            if maximise:
                _decide(graph, buckets, tables, step, state)
            else:
                _distribute(graph, buckets, tables, step, slots)
        for clause in range(graph.first_clause[component], graph.first_clause[component + 1]):
            start, count = (0, 0) if maximise else _list_false(graph, buckets, tables, clause)
            for entry in range(count):
                false[clause] += tables.entries[start + tables.places[entry]]
