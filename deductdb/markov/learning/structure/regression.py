"""The pseudo-likelihood of sampled atoms, which is a logistic regression on count differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from deductdb.markov.arrays import Array
from deductdb.markov.learning.structure.conjunctions import Conjunction
from deductdb.markov.learning.structure.samples import FOLDS, AtomSample

_MAX_STEPS = 50
_TOLERANCE = 0.01


@dataclass(frozen=True, slots=True, eq=False)
class Feature:
    conjuncts: Conjunction
    """Empty for a bias, or a factor on earlier predictions. Neither becomes a clause."""
    columns: Mapping[str, Array]
    """By predicate: in proportion, the change in its count when each sampled atom turns true."""

    @property
    def target_count(self) -> int:
        """Its target atoms. The pseudo-likelihood counts a chance fit once for each."""
        return sum(each.predicate in self.columns for each in self.conjuncts)


@dataclass(frozen=True, slots=True)
class TrainingAtoms:
    """The samples, with a weight for each atom that is 0 if it is held out."""

    samples: Mapping[str, AtomSample]
    weights: Mapping[str, Array]
    precision: float
    """Of the Gaussian prior on each feature's weight."""


class LogisticFit:
    """The best weights for some features, by Newton's method."""

    def __init__(self, atoms: TrainingAtoms, features: Sequence[Feature], start: Array) -> None:
        self.atoms, self.features, self.weights = atoms, features, start
        self.places: dict[str, list[int]] = {}
        """By predicate, the features that affect it."""
        self.designs: dict[str, Array] = {}
        """By predicate, a row for each of those features and a column for each atom."""
        for name in atoms.samples:
            self.places[name] = [i for i, each in enumerate(features) if name in each.columns]
            self.designs[name] = np.array([features[i].columns[name] for i in self.places[name]])
        self.loss, self.log_odds = self._evaluated(start)
        for _ in range(_MAX_STEPS):
            if not self._improved():
                break

    @cached_property
    def held_out(self) -> float:
        """The loss on each fold under the weights that the other folds give."""
        samples, total = self.atoms.samples, 0.0
        for fold in range(FOLDS):
            held = {name: each.weights * (each.folds == fold) for name, each in samples.items()}
            if not any(each.any() for each in held.values()):
                continue
            rest = {name: each.weights - held[name] for name, each in samples.items()}
            fit = LogisticFit(replace(self.atoms, weights=rest), self.features, self.weights)
            total += _log_loss(samples, fit.log_odds, held)
        return total

    def loss_of(self, name: str) -> float:
        return _log_loss({name: self.atoms.samples[name]}, self.log_odds, self.atoms.weights)

    def costs_of_removal(self) -> Array:
        """For each feature, about how much the loss would rise without it (Wald's statistic)."""
        costs: Array = self.weights**2 / np.linalg.inv(self._derivatives()[1]).diagonal() / 2
        return costs

    def _evaluated(self, weights: Array) -> tuple[float, dict[str, Array]]:
        log_odds = {
            name: sample.offsets + weights[self.places[name]] @ self.designs[name]
            for name, sample in self.atoms.samples.items()
        }
        loss = _log_loss(self.atoms.samples, log_odds, self.atoms.weights)
        return loss + self.atoms.precision * float(weights @ weights) / 2, log_odds

    def _derivatives(self) -> tuple[Array, Array]:
        gradient = self.atoms.precision * self.weights
        hessian = self.atoms.precision * np.eye(len(self.weights))
        for name, sample in self.atoms.samples.items():
            chances, counts = expit(self.log_odds[name]), self.atoms.weights[name]
            places, design = self.places[name], self.designs[name]
            gradient[places] += design @ (counts * (chances - sample.truths))
            hessian[np.ix_(places, places)] += (
                design * (counts * chances * (1 - chances)) @ design.T
            )
        return gradient, hessian

    def _improved(self) -> bool:
        gradient, hessian = self._derivatives()
        step = np.linalg.lstsq(hessian, gradient, rcond=1e-15)[0]
        while gradient @ step > _TOLERANCE:
            loss, log_odds = self._evaluated(self.weights - step)
            if loss < self.loss:
                self.weights, self.loss, self.log_odds = self.weights - step, loss, log_odds
                return True
            step /= 4
        return False


def softplus(values: Array) -> Array:
    """log(1 + exp(values)), several times faster than `np.logaddexp`."""
    result: Array = np.log1p(np.exp(-np.abs(values))) + values.clip(0)
    return result


def _log_loss(
    samples: Mapping[str, AtomSample], log_odds: Mapping[str, Array], weights: Mapping[str, Array]
) -> float:
    total = 0.0
    for name, sample in samples.items():
        odds = log_odds[name]
        total += float(weights[name] @ (softplus(odds) - odds * sample.truths))
    return total
