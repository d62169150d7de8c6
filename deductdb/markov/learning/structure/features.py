"""Turns products of conditions into features, and turns away those that could not be fitted."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from deductdb.markov.learning.structure.conjunctions import (
    Conjunct,
    Conjunction,
    product_of,
    simplified,
    types_of,
)
from deductdb.markov.learning.structure.joins import JoinedWorlds, NotCountable
from deductdb.markov.learning.structure.regression import Feature
from deductdb.markov.learning.structure.samples import AtomSample
from deductdb.markov.learning.structure.screening import Product

_CACHED_FEATURES = 1024
_MAX_REPEATS = 3
"""How often a target may occur in one clause. Transitivity needs three."""
_MAX_GROUNDINGS = 2_000_000
"""Of a clause that joins several queried atoms, all of which discriminative learning keeps."""


class RuleProposal(NamedTuple):
    """A rule for a target, whose body is a product of its conditions."""

    target: str
    product: Product
    raises: bool
    """Whether the body makes the target more probable."""


class FeatureMaker:
    def __init__(
        self, worlds: JoinedWorlds, samples: Mapping[str, AtomSample], queried: Sequence[str]
    ) -> None:
        self._worlds, self._model, self._samples = worlds, worlds.model, samples
        self._queried, self._targets = queried, queried or worlds.model.predicates
        self._guards = {
            name: _guards(samples[name], queried) for name in queried if name in samples
        }
        self._feature = lru_cache(_CACHED_FEATURES)(self._counted)

    def given(self) -> list[Feature]:
        """For each target a bias, and a factor on the log odds that the given formulas assign."""
        return [
            Feature((), {name: column})
            for name, sample in self._samples.items()
            for column in (np.ones(len(sample.truths)), sample.offsets)
            if column.any()
        ]

    def feature(self, proposal: RuleProposal) -> Feature | None:
        """Where the rule is broken. To reward where it holds could make all its atoms true."""
        name, product, raises = proposal
        arity = len(self._model.signatures[name].types)
        body = product_of((self._samples[name].conditions[i] for i in product), arity)
        broken = (*body, Conjunct(name, tuple(range(arity)), not raises))
        return self._feature(simplified(self._guarded(broken), self._targets, self._model))

    def _guarded(self, conjuncts: Conjunction) -> Conjunction:
        """Confines a clause that joins queried atoms to the arguments that those can have.

        That says no less of the data, and keeps the ground network small and in small pieces.
        """
        atoms = [each for each in conjuncts if each.predicate in self._guards]
        guards = [
            guard.renamed(dict(enumerate(atom.arguments)))
            for atom in atoms
            for guard in self._guards[atom.predicate]
        ]
        guards = [guard for guard in guards if guard.variables]
        return (*guards, *conjuncts) if len(atoms) > 1 else conjuncts

    def _counted(self, conjuncts: Conjunction) -> Feature | None:
        uses = Counter(each.predicate for each in conjuncts if each.predicate in self._targets)
        if max(uses.values()) > _MAX_REPEATS:
            return None
        if self._queried and uses.total() > 1 and self._groundings(conjuncts) > _MAX_GROUNDINGS:
            return None
        with suppress(NotCountable):
            names = (name for name in uses if name in self._samples)
            columns = {name: self._samples[name].counter.gains(conjuncts) for name in names}
            if columns := {name: column for name, column in columns.items() if column.any()}:
                # Unscaled, a longer rule with larger counts would lose less to the prior.
                usual = np.median(np.abs(np.concatenate([c[c != 0] for c in columns.values()])))
                return Feature(conjuncts, {name: c / usual for name, c in columns.items()})
        return None

    def _groundings(self, conjuncts: Conjunction) -> float:
        """An estimate: every binding of the variables, times the density of each known atom."""
        total = 0.0
        for world in self._worlds.worlds:
            sizes = {
                argument: len(world.domains[kind])
                for each in conjuncts
                for argument, kind in zip(each.arguments, types_of(each, self._model), strict=True)
                if isinstance(argument, int)
            }
            count = float(math.prod(sizes.values()))
            for each in conjuncts:
                known = each.predicate not in self._queried or each.predicate in world.candidates
                if known and each.positive and count:
                    rows = world.candidates.get(each.predicate, world.true[each.predicate])
                    count *= len(rows) / max(math.prod(world.shape(each.predicate)), 1)
            total += count
        return total


def _guards(sample: AtomSample, queried: Sequence[str]) -> list[Conjunct]:
    """For each argument, the rarest known property that it has in every true atom, if any."""
    guards = {}
    for place in np.argsort(-sample.weights @ sample.matches, kind="stable"):
        match sample.conditions[place]:
            case (Conjunct(name, (int(argument),)) as guard,) if name not in queried:
                if sample.matches[sample.truths, place].all():
                    guards[argument] = guard
    return list(guards.values())
