"""What the formulas that a model already has say about each atom, which new clauses must add to."""

from collections.abc import Sequence

import numpy as np

from deductdb.markov.arguments import Settings
from deductdb.markov.arrays import Array, contains, ranks
from deductdb.markov.grounding.counts import FlipCounts, flip_counts
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.world import TRUE, World
from deductdb.markov.learning.structure.joins import JoinedWorlds


class GivenLogOdds:
    """Calling it returns the log odds of some atoms of a predicate, each given the rest.

    They are infinite where a hard formula decides the atom.
    """

    def __init__(self, worlds: JoinedWorlds, targets: Sequence[str], settings: Settings) -> None:
        self._worlds = worlds
        self._known: dict[tuple[int, str], tuple[Array, Array]] = {}
        weights = np.array([statement.weight or 0.0 for statement in worlds.model.statements])
        for number, world in enumerate(worlds.worlds):
            with Grounder(world, settings) as grounder:
                grounder.check_hard()
                for name, counts in flip_counts(grounder, targets).items():
                    odds = _log_odds(world, name, counts, weights)
                    self._known[number, name] = counts.atoms, odds

    def __call__(self, name: str, rows: Array) -> Array:
        worlds, signature = self._worlds, self._worlds.model.signatures[name]
        homes, result = worlds.world_of(name, rows), np.zeros(len(rows))
        for number, world in enumerate(worlds.worlds):
            own = np.flatnonzero(homes == number)
            if signature.exclusive:
                values = np.prod([world.shape(name)[place] for place in signature.exclusive])
                result[own] = -np.log(values - 1) if values > 1 else np.inf
            if (number, name) in self._known:
                atoms, odds = self._known[number, name]
                keys = world.row_keys(name, rows[own] - worlds.shift(name, number))
                found = contains(atoms, keys)
                result[own[found]] = odds[np.searchsorted(atoms, keys[found])]
        return result


def _log_odds(world: World, name: str, counts: FlipCounts, weights: Array) -> Array:
    scores = counts.gains @ weights
    if not world.model.signatures[name].exclusive:
        return np.where(counts.held == 0, scores, np.inf)
    # An atom of a `!` block stands against the rest of the block.
    blocks = ranks(world.block_keys(name, counts.atoms))[1]
    true = world.truth(name, counts.atoms) == TRUE
    allowed = counts.held >= np.bincount(blocks, counts.held * true)[blocks]
    totals = np.full(blocks.max(initial=-1) + 1, -np.inf)
    np.logaddexp.at(totals, blocks[allowed], scores[allowed])
    shares = (scores - totals[blocks]).clip(max=-1e-12)
    free = allowed & (np.bincount(blocks, allowed)[blocks] > 1)
    return np.where(free, shares - np.log(-np.expm1(shares)), np.inf)
