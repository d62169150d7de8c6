"""Chooses the width of the prior by cross-validation among the training databases.

The atoms of one database are far from independent: ten thousand pairs of citations may be about
twenty papers. The likelihood counts each of them, so a fixed prior lets the weights be much surer
than a new database bears out.
"""

from collections.abc import Sequence

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.grounding.counts import CountDifferences
from deductdb.markov.learning.optimizer import Prior, minimise
from deductdb.markov.learning.pseudolikelihood import PseudoLikelihood

_FOLDS = 4
_HALVINGS = 10
_CLEAR, _NOISE = 0.05, 20.0
"""A narrower prior must save this share of the held-out loss, and this much more."""
_WORSE = 1.01
"""The search stops once the loss is this many times the best."""


def validated(prior: Prior, databases: Sequence[Sequence[CountDifferences]]) -> Prior:
    """The prior, halved in width as often as is best for databases that the fit has not seen."""
    count, size = min(len(databases), _FOLDS), len(prior.means)
    if count < 2:
        return prior
    folds = [[part for each in databases[first::count] for part in each] for first in range(count)]
    tests = [PseudoLikelihood(fold, size) for fold in folds]
    trainings = [
        PseudoLikelihood([part for other in folds if other is not fold for part in other], size)
        for fold in folds
    ]
    priors = [Prior(prior.means, prior.deviation / 2**times) for times in range(_HALVINGS)]
    fits: list[Array] = [prior.means] * count
    losses: list[float] = []
    for each in priors:
        starts = zip(trainings, fits, strict=True)
        fits = [minimise(loss, loss.curvature, each, start) for loss, start in starts]
        losses.append(sum(test(fit)[0] for test, fit in zip(tests, fits, strict=True)))
        if losses[-1] > _WORSE * min(losses):
            break
    clear = min(losses) < (1 - _CLEAR) * losses[0] - _NOISE
    return priors[np.argmin(losses)] if clear else prior
