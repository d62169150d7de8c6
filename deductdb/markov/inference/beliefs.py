"""Approximate marginals by loopy belief propagation. They are exact where the network is a tree."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from deductdb.markov.arguments import Settings
from deductdb.markov.arrays import Array
from deductdb.markov.grounding.lazy import GrowingGrounding
from deductdb.markov.grounding.network import Network
from deductdb.markov.grounding.world import TRUE, UNKNOWN
from deductdb.markov.inference.kernels.messages import MAX_MESSAGE, ClauseFactors, pass_messages

_CERTAIN = 1e12
_TOLERANCE = 0.01
"""Propagation stops when no probability moves by this fraction of the error that was asked for."""
_WORK = 10**9
"""The most messages of one run, which take a minute or so."""
_ITERATIONS = (30, 2000)
_PATIENCE = 10
"""After this many iterations with no progress, the messages are damped more."""
_STEPS = (0.05, 0.7)
_ITERATIONS_BETWEEN_GROUNDINGS = 3
_FIRST_ACTIVE = 1000
_GROWTH = 3
_MAX_RUNS = 3


@dataclass(frozen=True, slots=True)
class Beliefs:
    atoms: Array
    probabilities: Array
    swings: Array
    """How far each probability still moved in the last iterations. All are 0 if it converged."""


class BeliefPropagation:
    """Over a fixed set of atoms. Clauses can be added between runs, which keep the messages."""

    def __init__(self, atoms: Array, settings: Settings) -> None:
        self.atoms, self.odds = atoms, np.zeros(len(atoms))
        self._settings = settings
        self._parts: list[ClauseFactors] = []
        self._longest = 0

    def fix(self, atoms: Array, values: Array) -> None:
        """Holds each of these atoms at its value, unless that is UNKNOWN."""
        known = values != UNKNOWN
        places = np.searchsorted(self.atoms, atoms[known])
        self.odds[places] = np.where(values[known] == TRUE, _CERTAIN, -_CERTAIN)

    def add(self, network: Network) -> None:
        places = np.searchsorted(self.atoms, network.atoms).astype(np.int32)
        rows, hard, weights = network.literals, network.hard, network.weights
        unit = np.diff(rows.indptr) == 1
        sole = rows.indices[rows.indptr[:-1][unit]]
        pulls = np.where(hard, _CERTAIN, weights)[unit] * (2 * (sole & 1) - 1)
        self.odds += np.bincount(places[sole >> 1], pulls, len(self.odds))
        kept = ~unit & (hard | (weights != 0))
        rows = rows[kept]
        weights = np.where(hard, MAX_MESSAGE, weights.clip(-MAX_MESSAGE, MAX_MESSAGE))
        self._longest = max(self._longest, int(np.diff(rows.indptr).max(initial=0)))
        factors = ClauseFactors(
            rows.indptr.astype(np.int32),
            (2 * places[rows.indices >> 1] + (rows.indices & 1)).astype(np.int32),
            np.where(network.exclusive, -1, np.exp(-weights))[kept],
            np.zeros(rows.nnz, np.float32),
        )
        self._parts.append(factors)

    def run(self, most: int | None = None) -> Beliefs:
        """Iterates to a fixed point. Failing that, gives the mean of the later iterations."""
        literals = sum(len(part.literals) for part in self._parts)
        most = most or int(np.clip(_WORK // max(literals, 1), *_ITERATIONS))
        scratch, (least_step, step) = np.empty((self._longest, 4)), _STEPS
        late = most // 4 + 1
        total, low, high = np.zeros(len(self.odds)), np.inf, -np.inf
        best, stalled = np.inf, 0
        for iteration in range(most):
            before = self.odds.copy()
            for part in self._parts:
                pass_messages(part, self.odds, step, scratch)
            # A probability near 0 or 1 stands still while its log odds are on their way back.
            odds = np.abs(self.odds)
            slopes = np.maximum(expit(odds) * expit(-odds), _TOLERANCE / (1 + odds))
            change = float((np.abs(self.odds - before) * slopes).max(initial=0)) / step
            self._settings.report(
                f"belief propagation: iteration {iteration + 1}, change {change:.4f}"
            )
            if change < _TOLERANCE * self._settings.error:
                return Beliefs(self.atoms, expit(self.odds), np.zeros(len(self.odds)))
            best, stalled = (change, 0) if change < best else (best, stalled + 1)
            if stalled == _PATIENCE:
                step, best, stalled = max(step / 2, least_step), change, 0
            if iteration >= most - late:
                chances = expit(self.odds)
                total += chances
                low, high = np.minimum(low, chances), np.maximum(high, chances)
        return Beliefs(self.atoms, total / late, np.subtract(high, low))


def beliefs_of(network: Network, settings: Settings) -> Beliefs:
    propagation = BeliefPropagation(network.atoms, settings)
    propagation.add(network)
    return propagation.run()


def lazy_beliefs(
    grounding: GrowingGrounding, atoms: Array, linked: Network, forced: Array, settings: Settings
) -> Beliefs:
    """`forced` has the value that hard clauses give each atom of `linked`, if any."""
    propagation = BeliefPropagation(atoms, settings)
    propagation.fix(linked.atoms, forced)
    propagation.add(linked)
    return _propagate_lazily(propagation, grounding)


def _propagate_lazily(propagation: BeliefPropagation, grounding: GrowingGrounding) -> Beliefs:
    """Grounds the clauses of the most probable atoms, and repeats until the rest are negligible.

    The first atoms' clauses often make the others improbable, so few are activated at a time.
    """
    places = np.searchsorted(propagation.atoms, grounding.triggers)
    waiting = np.ones(len(places), bool)
    chosen, runs = ~waiting, 0
    while True:
        for network in grounding.activate(grounding.triggers[chosen]):
            propagation.add(network)
        beliefs = propagation.run(_ITERATIONS_BETWEEN_GROUNDINGS)
        chosen = waiting & (beliefs.probabilities[places] > grounding.negligible)
        if not chosen.any():
            beliefs, runs = propagation.run(), runs + 1
            chosen = waiting & (beliefs.probabilities[places] > grounding.negligible)
            if not chosen.any() or runs == _MAX_RUNS:
                # An atom that lacks some of its clauses could still fall to 0.
                beliefs.swings[places[chosen]] = beliefs.probabilities[places[chosen]]
                return beliefs
        if chosen.sum() > (most := max(_GROWTH * np.sum(~waiting), _FIRST_ACTIVE)):
            odds = propagation.odds[places]
            chosen &= odds >= np.sort(odds[chosen])[-most]
        waiting &= ~chosen
