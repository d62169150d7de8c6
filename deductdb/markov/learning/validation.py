"""Chooses the width of the prior by cross-validation among the training databases.

The atoms of one database are far from independent: ten thousand pairs of citations may be about
twenty papers. The likelihood counts each of them, so a fixed prior lets the weights be much surer
than a new database bears out.
"""

from collections.abc import Sequence
from itertools import cycle

from deductdb.markov.arrays import Array
from deductdb.markov.grounding.counts import CountDifferences
from deductdb.markov.learning.optimizer import Prior, minimise
from deductdb.markov.learning.pseudolikelihood import PseudoLikelihood

_Fold = Sequence[CountDifferences]

_FOLDS = 4
_HALVINGS = 10
_CLEAR, _NOISE = 0.05, 20.0
"""A narrower prior must save this share of the held-out loss, and this much more."""
_MOST_HELD_OUT = 0.6
_WORSE = 1.01
"""The search stops once the loss is this many times the best."""


def validated(prior: Prior, databases: Sequence[_Fold]) -> Prior:
    """The prior, halved in width as often as is best for databases that the fit has not seen."""
    count, size = min(len(databases), _FOLDS), len(prior.means)
    if count < 2:
        return prior
    folds = [[part for each in databases[first::count] for part in each] for first in range(count)]
    tests = [PseudoLikelihood(fold, size) for fold in folds]
    trainings = [PseudoLikelihood(_training_parts(fold, folds), size) for fold in folds]
    priors = [Prior(prior.means, prior.deviation / 2**times) for times in range(_HALVINGS)]
    fits: list[list[Array]] = []
    losses: list[float] = []
    for each in priors:
        starts = zip(trainings, fits[-1] if fits else [prior.means] * count, strict=True)
        fits.append([minimise(loss, loss.curvature, each, start) for loss, start in starts])
        losses.append(sum(test(fit)[0] for test, fit in zip(tests, fits[-1], strict=True)))
        if losses[-1] > _WORSE * min(losses):
            break
    best = losses.index(min(losses))
    if losses[best] >= (1 - _CLEAR) * losses[0] - _NOISE:
        return prior
    # Databases that mislead about each other, as with one for each class, say nothing of the width.
    scored = zip((PseudoLikelihood(each, size) for each in databases), cycle(fits[best]))
    alike = all(test(fit)[0] <= test(prior.means)[0] for test, fit in scored)
    return priors[best] if alike else prior


def _training_parts(fold: _Fold, folds: Sequence[_Fold]) -> _Fold:
    """A fold with most of the data is not held out. A fit to the rest would be unlike the final
    one, and its poor score would argue for learning nothing."""
    every = [part for each in folds for part in each]
    if _variables(fold) > _MOST_HELD_OUT * _variables(every):
        return every
    return [part for each in folds if each is not fold for part in each]


def _variables(fold: _Fold) -> int:
    return sum(int(part.repeats.sum()) for part in fold)
