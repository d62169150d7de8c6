"""Differentiates a loss through a fixed point of belief propagation, in reverse mode.

A clause's message to one literal falls with the log odds of another, by `gain` of the first times
`share` of the second. So the derivatives pass along the same edges as the messages, linearly.
"""

from typing import NamedTuple

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.inference.kernels import kernel
from deductdb.markov.inference.kernels.messages import ClauseFactors, cavity

_MAX_EXPONENT = 20.0


class Linearisation(NamedTuple):
    """Each array has an entry for each literal."""

    gain: Array
    share: Array
    slope: Array
    """The derivative of its message by its clause's weight."""
    adjoint: Array
    """The derivative of the loss by its log odds as its clause sees them."""


@kernel
def linearise(factors: ClauseFactors, odds: Array, linear: Linearisation) -> None:
    for clause in range(len(factors.penalty)):
        first, end = factors.first_literal[clause], factors.first_literal[clause + 1]
        penalty, none = factors.penalty[clause], 1.0
        for place in range(first, end):
            ratio = np.exp(min(cavity(factors, odds, place), _MAX_EXPONENT))
            strength = np.exp(min(np.float64(factors.messages[place]), _MAX_EXPONENT))
            if penalty < 0:
                linear.gain[place], linear.share[place], linear.slope[place] = strength, ratio, 0
            else:
                linear.gain[place], linear.share[place] = strength - 1, ratio / (1 + ratio)
                linear.slope[place] = penalty * strength * (1 + ratio)
                none /= 1 + ratio
        for place in range(first, end):
            linear.slope[place] *= none


@kernel
def pass_adjoints(
    factors: ClauseFactors, linear: Linearisation, totals: Array, step: float, gradient: Array
) -> None:
    """Updates the derivatives by each atom's log odds, `totals`, and by each clause's weight."""
    for clause in range(len(factors.penalty)):
        first, end = factors.first_literal[clause], factors.first_literal[clause + 1]
        pull = by_weight = 0.0
        for place in range(first, end):
            literal = factors.literals[place]
            by_message = (2 * (literal & 1) - 1) * totals[literal >> 1] - linear.adjoint[place]
            pull += linear.gain[place] * by_message
            by_weight += linear.slope[place] * by_message
        gradient[clause] = by_weight
        for place in range(first, end):
            literal = factors.literals[place]
            sign, old = 2 * (literal & 1) - 1, np.float64(linear.adjoint[place])
            own = linear.gain[place] * (sign * totals[literal >> 1] - old)
            linear.adjoint[place] = old + step * (linear.share[place] * (own - pull) - old)
            totals[literal >> 1] += sign * (linear.adjoint[place] - old)
