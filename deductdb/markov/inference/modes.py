"""Compares the probability mass of the modes that chains are in.

The log mass of a mode is its mean score plus its entropy. That entropy is at least the sum of each
variable's entropy given the rest, and at most the sum of their marginal entropies.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from deductdb.markov.arrays import Array, owners
from deductdb.markov.inference.graph import FactorGraph
from deductdb.markov.inference.local_search import settle
from deductdb.markov.inference.workers import Workers

_SLACK = 10.0
_NOISE = 5.0
"""One state's score stands for the mean. It is trusted to this many roots of the entropy."""


@dataclass(frozen=True, slots=True)
class LocalFit:
    """Of one state, for each component."""

    scores: Array
    """Minus the weight of the false soft clauses."""
    losses: Array
    """The negative pseudo-log-likelihood, whose mean is the sum of the conditional entropies."""


def local_fit(graph: FactorGraph, state: Array, workers: Workers) -> LocalFit:
    chain = settle(graph, state, 0, workers)
    soft, hard = (chain.gain - chain.gain[state[graph.variable]]).T
    losses = np.logaddexp.reduceat(np.where(hard < 0, -np.inf, soft), graph.first_slot[:-1])
    lost = graph.weight * (chain.support == 0) * (graph.hard == 0)
    return LocalFit(
        -np.bincount(owners(graph.first_clause), lost, len(graph.first_clause) - 1),
        np.add.reduceat(losses, graph.first_variable[:-1]),
    )


def leaders(
    graph: FactorGraph, states: Sequence[Array], marginals: Array, workers: Workers
) -> Array:
    """For each chain and component, the chain to go on from.

    That is itself, unless the most mass that its mode can have is far below the least of another.
    """
    fits = [local_fit(graph, state, workers) for state in states]
    scores = np.array([fit.scores for fit in fits])
    first_slots = graph.first_slot[graph.first_variable[:-1]]
    entropies = np.add.reduceat(entr(marginals.clip(0, 1)), first_slots, axis=1)
    least = scores + np.minimum([fit.losses for fit in fits], entropies)
    best = least.argmax(axis=0)
    noise = _NOISE * np.sqrt(entropies + entropies[best, np.arange(len(best))])
    negligible = scores + entropies + noise + _SLACK < least.max(axis=0)
    return np.where(negligible, best, np.arange(len(states))[:, np.newaxis])
