"""Stepwise selection of clauses, by held-out likelihood and description length.

The best of thousands of rules fits even held-out atoms by chance. So a rule must gain more than it
takes to say which rule it is.

Rules that predict a target from other predicates come first, and stay. Pseudo-likelihood sees all
other atoms, so a rule such as transitivity would make them look needless, though inference has
nothing else to start from.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

import numpy as np

from deductdb.analysis.hints import counted
from deductdb.markov.arguments import Settings
from deductdb.markov.arrays import Array
from deductdb.markov.language.model import WeightedFormula
from deductdb.markov.learning.structure.conjunctions import as_clause
from deductdb.markov.learning.structure.features import FeatureMaker, RuleProposal
from deductdb.markov.learning.structure.joins import JoinedWorlds
from deductdb.markov.learning.structure.regression import Feature, LogisticFit, TrainingAtoms
from deductdb.markov.learning.structure.samples import AtomSample, LogOdds, sample_of
from deductdb.markov.learning.structure.screening import (
    MAX_FACTORS,
    Product,
    best_products,
    estimated_gains,
    narrowed,
)

_MAX_RULES = 25
"""For each of the two stages."""
_PATIENCE = 3
"""A stage ends after this many steps that bring no better set of rules."""
_REFITTED = 6
_VALIDATED = 4
_RULE_COST = math.log(2 * MAX_FACTORS)
"""The description length of a rule's sign and of its number of conditions."""
_LEAST_COST = 1.0
_LEAST_SHARE = 0.01
"""With much data, even slight effects pay for a rule. It must save this share of the first loss."""
_SAMPLED_ATOMS = 24_000
_STRATUM = (2000, 8000)


def new_clauses(
    worlds: JoinedWorlds,
    queried: Sequence[str],
    log_odds: LogOdds,
    deviation: float,
    settings: Settings,
) -> list[WeightedFormula]:
    """Clauses that improve on `log_odds` for the queried predicates or, with none, for all."""
    model, random = worlds.model, np.random.default_rng(settings.seed)
    targets, samples = queried or model.predicates, {}
    for name in (name for name in targets if model.signatures[name].types):
        settings.report(f"finding paths: {name}")
        size = int(np.clip(_SAMPLED_ATOMS // len(targets), *_STRATUM))
        if sample := sample_of(worlds, name, targets, size, log_odds, random):
            samples[name] = sample
    if not samples:
        return []
    weights = {name: each.weights for name, each in samples.items()}
    atoms = TrainingAtoms(samples, weights, deviation**-2)
    search = _StepwiseSearch(atoms, FeatureMaker(worlds, samples, queried), random, settings)
    search.run({name: _free_of(each, [name, *queried]) for name, each in samples.items()})
    first = dict(zip(search.fit.features, search.fit.weights.tolist(), strict=True))
    search.sharpen()
    search.run({name: _free_of(each, []) for name, each in samples.items()})
    chosen = zip(search.fit.features, search.fit.weights.tolist(), strict=True)
    return [
        as_clause(feature.conjuncts, first.get(feature, weight), targets, model)
        for feature, weight in chosen
        if feature.conjuncts
    ]


def _free_of(sample: AtomSample, names: Collection[str]) -> Array:
    return np.array([all(x.predicate not in names for x in each) for each in sample.conditions])


class _StepwiseSearch:
    def __init__(
        self,
        atoms: TrainingAtoms,
        maker: FeatureMaker,
        random: np.random.Generator,
        settings: Settings,
    ) -> None:
        self._atoms, self._maker, self._random, self._settings = atoms, maker, random, settings
        given = maker.given()
        self.fit = LogisticFit(atoms, given, np.zeros(len(given)))
        self._least_gains = {name: _LEAST_SHARE * self.fit.loss_of(name) for name in atoms.samples}
        self._origins: dict[Feature, RuleProposal] = {}
        self._shortlists: dict[str, list[Feature]] = {}
        """By target. One is renewed only when a rule changes that target's predictions."""
        self._barred: dict[str, set[Product]] = {name: set() for name in atoms.samples}

    def run(self, allowed: Mapping[str, Array]) -> None:
        """Adds rules that are made of the allowed conditions. Those of earlier runs stay."""
        best, idle, kept = self.fit, 0, set(self.fit.features)
        self._shortlists.clear()
        while idle < _PATIENCE and len(self.fit.features) < len(kept) + _MAX_RULES:
            if not (finalists := self._finalists(allowed)):
                break
            self._add_best(finalists, kept)
            idle += 1
            if self._validated_cost(self.fit) < self._validated_cost(best):
                best, idle = self.fit, 0
                rules = counted(len(self._rules(best.features)), "rule")
                self._settings.report(f"choosing clauses: {rules}, loss {best.held_out:,.1f}")
        self.fit = best

    def sharpen(self) -> None:
        """Lets the predictions so far be scaled up, so that no rule gains by echoing them."""
        scales = [Feature((), {name: odds}) for name, odds in self.fit.log_odds.items()]
        start = np.append(self.fit.weights, np.zeros(len(scales)))
        self.fit = LogisticFit(self._atoms, [*self.fit.features, *scales], start)

    def _add_best(self, finalists: Sequence[Feature], kept: Collection[Feature]) -> None:
        start, fits = np.append(self.fit.weights, 0.0), []
        for feature in finalists:
            fit = LogisticFit(self._atoms, [*self.fit.features, feature], start)
            fits.append(self._pruned(fit, {*kept, feature}))
        fit = min(sorted(fits, key=self._cost)[:_VALIDATED], key=self._validated_cost)
        for feature in set(fit.features) ^ set(self.fit.features):
            for name in feature.columns:
                self._shortlists.pop(name, None)
        self.fit = fit

    def _finalists(self, allowed: Mapping[str, Array]) -> list[Feature]:
        """The new features with the best estimates, and narrower forms of them."""
        prices = {name: np.where(allowed[name], self._prices(name), np.inf) for name in allowed}
        for name in prices:
            if name not in self._shortlists:
                self._shortlists[name] = self._shortlist(name, prices[name])
        listed = self._unused([feature for name in prices for feature in self._shortlists[name]])
        costs = [prices[name][list(product)].sum() for name, product, _ in self._rules(listed)]
        counts = [feature.target_count for feature in listed]
        scores = estimated_gains(self.fit, listed) - np.multiply(costs, counts)
        best = [listed[place] for place in np.argsort(-scores, kind="stable")[:_REFITTED]]
        for name, product, raises in self._rules(best):
            narrower = narrowed(self.fit, name, prices[name], product, raises)
            best += self._features(RuleProposal(name, narrower, raises))
        return self._unused(best)

    def _unused(self, features: Sequence[Feature]) -> list[Feature]:
        distinct = {frozenset(each.conjuncts): each for each in features}
        used = {frozenset(each.conjuncts) for each in self.fit.features}
        return [feature for key, feature in distinct.items() if key not in used]

    def _shortlist(self, name: str, prices: Array) -> list[Feature]:
        conditions = self._atoms.samples[name].conditions
        # Where rules differ from class to class, naming the class gains nothing by itself.
        seeds: list[Product] = [(i,) for i, each in enumerate(conditions) if each[0].is_equality]
        for target, product, _ in self._rules(self.fit.features):
            if target == name:
                seeds += [product, *combinations(product, len(product) - 1)]
        found = best_products(self.fit, name, prices, seeds, self._barred[name], self._random)
        proposals = (RuleProposal(name, product, slope > 0) for product, slope in found.items())
        return [feature for proposal in proposals for feature in self._features(proposal)]

    def _features(self, proposal: RuleProposal) -> list[Feature]:
        """The proposal's feature, or nothing if it cannot be fitted."""
        if not (feature := self._maker.feature(proposal)):
            self._barred[proposal.target].add(proposal.product)
            return []
        self._origins.setdefault(feature, proposal)
        return [feature]

    def _pruned(self, fit: LogisticFit, kept: Collection[Feature]) -> LogisticFit:
        """Drops the rules that no longer pay for themselves."""
        while True:
            rests = [[f for f in fit.features if f is not each] for each in fit.features]
            length, costs = self._length(fit.features), fit.costs_of_removal()
            savings = [
                0 if each in kept else length - self._length(rest) - cost
                for each, rest, cost in zip(fit.features, rests, costs, strict=True)
            ]
            if savings[worst := int(np.argmax(savings))] <= 0:
                return fit
            smaller = LogisticFit(self._atoms, rests[worst], np.delete(fit.weights, worst))
            if self._cost(smaller) >= self._cost(fit):
                return fit
            fit = smaller

    def _rules(self, features: Sequence[Feature]) -> list[RuleProposal]:
        return [self._origins[feature] for feature in features if feature.conjuncts]

    def _prices(self, name: str) -> Array:
        """About what each condition would add to `_length`."""
        rules = self._rules(self.fit.features)
        used = list({i for rule in rules if rule.target == name for i in rule.product})
        prices: Array = self._atoms.samples[name].costs - math.log(len(used) + 1)
        prices[used] = math.log(len(used) + 1)
        return prices.clip(_LEAST_COST)

    def _length(self, features: Sequence[Feature]) -> float:
        """The description length, in which a target's conditions are named once and in no order."""
        total, named = 0.0, dict[str, set[int]]()
        for feature in (feature for feature in features if feature.conjuncts):
            name, product, _ = self._origins[feature]
            used, costs = named.setdefault(name, set()), self._atoms.samples[name].costs
            length = _RULE_COST + math.log(len(self._atoms.samples))
            for place in product:
                choice = math.log(len(used) + 1)
                length += max(choice if place in used else costs[place] - choice, _LEAST_COST)
                used.add(place)
            total += max(length * feature.target_count, self._least_gains[name])
        return total

    def _cost(self, fit: LogisticFit) -> float:
        return fit.loss + self._length(fit.features)

    def _validated_cost(self, fit: LogisticFit) -> float:
        return fit.held_out + self._length(fit.features)
