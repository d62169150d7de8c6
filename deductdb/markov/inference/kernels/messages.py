"""Sum-product messages from clauses to atoms, as log odds."""

from typing import NamedTuple

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.inference.kernels import inner, kernel

MAX_MESSAGE = 300.0
"""The weight of a hard clause, and the most for a soft one of several literals."""
_STILL = 1e-9
_LIGHT = 1e-4
_SURE = 25.0
"""Log odds that count as certain, unless the clause is heavy. Most are, and that saves an exp."""


class ClauseFactors(NamedTuple):
    """Clauses over atoms in CSR form, with literals encoded as in a `Network`."""

    first_literal: Array
    literals: Array
    penalty: Array
    """exp(-weight): the factor of a false clause. It is negative where exactly one atom is true."""
    messages: Array
    """For each literal, the log odds that its clause gives it."""


@inner
def cavity(factors: ClauseFactors, odds: Array, place: int) -> float:
    """The log odds of a literal, without what its own clause says."""
    literal = factors.literals[place]
    own = odds[literal >> 1] if literal & 1 else -odds[literal >> 1]
    return float(own - factors.messages[place])


@inner
def _send(factors: ClauseFactors, odds: Array, place: int, message: float, step: float) -> None:
    old = factors.messages[place]
    if abs(message - old) < _STILL:
        return
    factors.messages[place] = old + step * (message - old)
    change = np.float64(factors.messages[place]) - old
    literal = factors.literals[place]
    odds[literal >> 1] += change if literal & 1 else -change


@inner
def _update_clause(
    factors: ClauseFactors, odds: Array, clause: int, step: float, scratch: Array
) -> None:
    """The chances that no other literal is true, and that some is, are kept apart for precision."""
    first, end = factors.first_literal[clause], factors.first_literal[clause + 1]
    penalty = factors.penalty[clause]
    sure = _SURE if _LIGHT < penalty < 1 / _LIGHT else 2 * MAX_MESSAGE
    none, some = 1.0, 0.0
    for place in range(first, end):
        seen = cavity(factors, odds, place)
        if abs(seen) > sure:
            false, true = 1.0 * (seen < 0), 1.0 * (seen > 0)
        else:
            ratio = np.exp(seen)
            false = 1 / (1 + ratio)
            true = ratio * false
        row = place - first
        scratch[row, 0], scratch[row, 1] = false, true
        scratch[row, 2], scratch[row, 3] = none, some
        none, some = none * false, some + none * true
    none, some = 1.0, 0.0
    for place in range(end - 1, first - 1, -1):
        row = place - first
        before = scratch[row, 2]
        factor = scratch[row, 3] + before * (some + none * penalty)
        message = 1 - factor if abs(1 - factor) < _LIGHT else -np.log(factor)
        _send(factors, odds, place, message, step)
        none, some = none * scratch[row, 0], some + none * scratch[row, 1]


@inner
def _update_block(
    factors: ClauseFactors, odds: Array, clause: int, step: float, scratch: Array
) -> None:
    first, end = factors.first_literal[clause], factors.first_literal[clause + 1]
    total = -np.inf
    for place in range(first, end):
        scratch[place - first, 0] = seen = cavity(factors, odds, place)
        scratch[place - first, 1] = total
        total = np.logaddexp(total, seen)
    total = -np.inf
    for place in range(end - 1, first - 1, -1):
        _send(factors, odds, place, -np.logaddexp(scratch[place - first, 1], total), step)
        total = np.logaddexp(total, scratch[place - first, 0])


@kernel
def pass_messages(factors: ClauseFactors, odds: Array, step: float, scratch: Array) -> None:
    """Moves each clause's messages by the fraction `step`. Later clauses see the change at once.

    `scratch` has four columns, and a row for each literal of the longest clause.
    """
    for clause in range(len(factors.penalty)):
        if factors.penalty[clause] < 0:
            _update_block(factors, odds, clause, step, scratch)
        else:
            _update_clause(factors, odds, clause, step, scratch)
