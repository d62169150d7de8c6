"""Estimates what a new feature would gain, from its gradient and curvature (Rao's score test).

Only the part of a feature that the present ones cannot express counts. The curvature is averaged
with the squared residuals, so that one or two surprising atoms cannot make a feature look good.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
from scipy.special import expit

from deductdb.markov.arrays import Array
from deductdb.markov.learning.structure.regression import Feature, LogisticFit, softplus
from deductdb.markov.learning.structure.samples import AtomSample

Product = tuple[int, ...]
"""Some of a sample's conditions, by their places in ascending order."""

MAX_FACTORS = 4
_BEAM = 8
_MAX_LITERALS = 5
_SCREENED_ATOMS = 1500
_TRIAL_WEIGHTS = 2.0 ** np.arange(-4, 3)


def estimated_gains(fit: LogisticFit, candidates: Sequence[Feature]) -> Array:
    """For features whose columns are known."""
    present, size = len(fit.features), len(candidates)
    gram, slopes = np.zeros((present, present)), np.zeros(present)
    gradients, curvatures, crossed = np.zeros(size), np.zeros(size), np.zeros((present, size))
    for name, design in fit.designs.items():
        residuals, variances = _moments(fit, name, fit.atoms.weights[name])
        places, scaled = fit.places[name], design * variances
        gram[np.ix_(places, places)] += scaled @ design.T
        slopes[places] += design @ residuals
        if own := [i for i, each in enumerate(candidates) if name in each.columns]:
            columns = np.array([candidates[i].columns[name] for i in own])
            gradients[own] += columns @ residuals
            curvatures[own] += columns**2 @ variances
            crossed[np.ix_(places, own)] += scaled @ columns.T
    whitening = _whitening(gram)
    crossed = whitening @ crossed
    gradients -= (whitening @ slopes) @ crossed
    return _gains(gradients, curvatures - (crossed**2).sum(axis=0), fit)


def best_products(
    fit: LogisticFit,
    name: str,
    costs: Array,
    seeds: Iterable[Product],
    barred: Collection[Product],
    random: np.random.Generator,
) -> dict[Product, float]:
    """A beam search for bodies of rules for one predicate. Gives the gradient of each good one.

    The seeds are extended too, however little they gain themselves.
    """
    screen = _ProductScreen(fit, name, random)
    sample = fit.atoms.samples[name]
    seeds, found = list(seeds), dict[Product, float]()
    beam: list[Product] = [()]
    for factors in range(MAX_FACTORS):
        bases = list(dict.fromkeys([*beam, *(seed for seed in seeds if len(seed) == factors)]))
        if not bases:
            continue
        gradients, gains = screen.extensions(bases)
        prices = np.array([costs[list(base)].sum() for base in bases])[:, None] + costs
        scores = np.where([_may_extend(sample, base) for base in bases], gains - prices, -np.inf)
        beam, seen = [], set()
        for place in np.argsort(-scores, axis=None, kind="stable"):
            base, factor = at = divmod(int(place), len(costs))
            if len(beam) == _BEAM or scores[at] == -np.inf:
                break
            product = tuple(sorted((*bases[base], factor)))
            # Products with one gain are almost surely the same feature.
            if product not in barred and (gain := f"{gains[at]:.4g}") not in seen:
                seen.add(gain)
                beam.append(product)
                found[product] = gradients[at]
    return found


def narrowed(fit: LogisticFit, name: str, costs: Array, product: Product, raises: bool) -> Product:
    """Adds the tests that keep a rule from the atoms that it would get wrong.

    Curvature is blind to atoms that are predicted with certainty, though a large count can upset
    them. So this uses the likelihood itself, at a few trial weights.
    """
    sample, weights = fit.atoms.samples[name], fit.atoms.weights[name]
    column = sample.matches[:, list(product)].prod(axis=1)
    rows = np.flatnonzero(column * weights)
    signs = np.where(sample.truths[rows], -1, 1)
    odds = fit.log_odds[name][rows]
    shifts = np.outer(_TRIAL_WEIGHTS if raises else -_TRIAL_WEIGHTS, column[rows])
    gains = weights[rows] * (softplus(signs * odds) - softplus(signs * (odds + shifts)))
    tests = sample.matches[rows]
    while len(product) < MAX_FACTORS:
        totals = (gains.astype(np.float32) @ tests).max(axis=0)
        scores = np.where(_may_extend(sample, product) & ~sample.counting, totals - costs, -np.inf)
        if scores[best := int(scores.argmax())] <= max(gains.sum(axis=1).max(), 0):
            break
        product, gains = tuple(sorted((*product, best))), gains * tests[:, best]
    return product


def _may_extend(sample: AtomSample, product: Product) -> Array:
    """The conditions that may join it. A product of two counts would be ruled by its outliers."""
    sizes, places = np.array(list(map(len, sample.conditions))), list(product)
    allowed: Array = sizes + sizes[places].sum() <= _MAX_LITERALS
    allowed[places] = False
    return allowed & ~sample.counting if sample.counting[places].any() else allowed


class _ProductScreen:
    """Scores products as predictors of one predicate, on the atoms with the largest errors."""

    def __init__(self, fit: LogisticFit, name: str, random: np.random.Generator) -> None:
        self._fit, weights = fit, fit.atoms.weights[name]
        errors = np.abs(_moments(fit, name, weights)[0])
        chances = _inclusion_chances(errors, _SCREENED_ATOMS)
        rows = np.flatnonzero(random.random(len(errors)) < chances)
        moments = _moments(fit, name, weights / np.where(chances > 0, chances, 1))
        residuals, self._variances = (each[rows] for each in moments)
        design = fit.designs[name][:, rows]
        basis = _whitening(design * self._variances @ design.T) @ design
        residuals = residuals - (basis @ residuals) @ basis * self._variances
        self._probes = np.vstack([residuals, basis * self._variances])
        self._matches = fit.atoms.samples[name].matches[rows].astype(float)
        self._squares = self._matches**2

    def extensions(self, bases: Sequence[Product]) -> tuple[Array, Array]:
        """The gradient and the gain of each base times each condition."""
        gradients, curvatures = np.zeros((2, len(bases), self._matches.shape[1]))
        for place, base in enumerate(bases):
            column = self._matches[:, list(base)].prod(axis=1)
            rows = np.flatnonzero(column)
            sums = self._probes[:, rows] * column[rows] @ self._matches[rows]
            totals = (self._variances * column**2)[rows] @ self._squares[rows]
            gradients[place], curvatures[place] = sums[0], totals - (sums[1:] ** 2).sum(axis=0)
        return gradients, _gains(gradients, curvatures, self._fit)


def _inclusion_chances(sizes: Array, count: int) -> Array:
    """Chances in proportion to the sizes, up to 1, that add up to about `count`."""
    descending = np.sort(sizes)[::-1]
    if np.count_nonzero(sizes) <= count:
        return 1.0 * (sizes > 0)
    rest = np.cumsum(descending[::-1])[::-1][:count]
    chances: Array = (sizes / (rest / np.arange(count, 0, -1)).min()).clip(max=1)
    return chances


def _moments(fit: LogisticFit, name: str, weights: Array) -> tuple[Array, Array]:
    """Each atom's share of the gradient, and of its variance."""
    chances = expit(fit.log_odds[name])
    residuals = weights * (fit.atoms.samples[name].truths - chances)
    return residuals, (weights * chances * (1 - chances) + residuals**2) / 2


def _whitening(gram: Array) -> Array:
    """A matrix that turns features with these inner products into orthonormal ones."""
    scales = (gram.diagonal() + 1e-12) ** -0.5
    values, vectors = np.linalg.eigh(gram * scales * scales[:, None])
    kept = values > 1e-9
    whitening: Array = (vectors[:, kept] / np.sqrt(values[kept])).T * scales
    return whitening


def _gains(gradients: Array, curvatures: Array, fit: LogisticFit) -> Array:
    gains: Array = gradients**2 / (curvatures.clip(0) + fit.atoms.precision) / 2
    return gains
