"""Discriminative learning on networks that are too large to sample.

It maximises the likelihood of each hidden atom under the marginal that belief propagation gives it
(Kakade, Teh and Roweis, 2002). Pseudo-likelihood predicts an atom from the true values of its
neighbours, and so leans on a formula such as transitivity far more than inference can, which has
only their probabilities. Here the neighbours are as uncertain as they will be then.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.special import expit

from deductdb.markov.arrays import Array, Matrix, matrix
from deductdb.markov.grounding import lazy
from deductdb.markov.inference.exact import QUICK, Elimination
from deductdb.markov.inference.kernels.messages import MAX_MESSAGE, ClauseFactors, pass_messages
from deductdb.markov.inference.kernels.sensitivity import Linearisation, linearise, pass_adjoints
from deductdb.markov.inference.workers import Workers
from deductdb.markov.learning.examples import TrainingNetwork, linking_literals
from deductdb.markov.learning.optimizer import Prior, preconditioner

_ROUNDS = 3
_EVALUATIONS = 10
"""Of the loss, in each round."""
_ITERATIONS = 12
_STEP = 0.8
_TOLERANCE = 1e-3
_CHEAP = 1 / 8
"""The formulas that are fitted first have at most this share of the literals."""


def too_large_to_sample(examples: Sequence[TrainingNetwork]) -> bool:
    graphs = [example.layout.graph for example in examples]
    if sum(len(graph.literals) for graph in graphs) <= lazy.MAX_LITERALS:
        return False
    return not all(Elimination(graph, QUICK).possible.all() for graph in graphs)


class MarginalLoss:
    """Calling it returns the log loss of the beliefs about one database, and its gradient."""

    def __init__(self, example: TrainingNetwork, kept: Array) -> None:
        """Only the formulas that are `kept` count."""
        layout, network = example.layout, example.layout.network
        rows, hard, values = network.literals, network.hard, layout.values(example.state)
        count = len(layout.clauses)
        features = matrix(layout.clauses, np.arange(count), (len(hard), count)) @ example.features
        features = sparse.csr_array(features.multiply(kept))
        unit = np.diff(rows.indptr) == 1
        sole = rows.indices[rows.indptr[:-1][unit]]
        shape = (len(values), len(unit))
        signs = matrix(sole >> 1, np.flatnonzero(unit), shape, 2.0 * (sole & 1) - 1)
        self._fields, self._forced = signs @ features, signs @ hard * 10 * MAX_MESSAGE
        links = ~unit & (hard | (abs(features).sum(axis=1) > 0))
        self._features, self._values = features[links], values
        self._hard, self._exclusive = hard[links], network.exclusive[links]
        rows = rows[links]
        self._scratch = np.empty((np.diff(rows.indptr).max(initial=0), 4))
        self._factors = ClauseFactors(
            rows.indptr.astype(np.int32),
            rows.indices.astype(np.int32),
            np.empty(rows.shape[0]),
            np.zeros(rows.nnz, np.float32),
        )
        self._linear = Linearisation(*np.zeros((4, rows.nnz), np.float32))
        self._odds = np.zeros(len(values))

    def __call__(self, weights: Array) -> tuple[float, Array]:
        factors, linear = self._factors, self._linear
        odds = self._propagate(weights)
        linearise(factors, odds, linear)
        linear.adjoint[:] = 0
        totals, by_clause = expit(odds) - self._values, np.zeros(len(factors.penalty))
        for _ in range(_ITERATIONS):
            before = totals.copy()
            pass_adjoints(factors, linear, totals, _STEP, by_clause)
            if np.abs(totals - before).sum() <= _TOLERANCE * np.abs(totals).sum():
                break
        loss = np.logaddexp(0, np.where(self._values, -odds, odds)).sum()
        return float(loss), totals @ self._fields + (by_clause * ~self._hard) @ self._features

    def curvature(self) -> Matrix:
        """A square root of the Hessian at the last weights, as if the neighbours stood still."""
        factors = self._factors
        slopes = self._linear.slope * (2 * (factors.literals & 1) - 1)
        shape = (len(factors.penalty), len(self._odds))
        by_clause = sparse.csr_array((slopes, factors.literals >> 1, factors.first_literal), shape)
        direct = self._fields + (self._features.T @ by_clause).T
        deviations = np.sqrt(expit(self._odds) * expit(-self._odds))
        return sparse.csr_array(direct.multiply(deviations[:, np.newaxis]))

    def _propagate(self, weights: Array) -> Array:
        """Starts afresh, as inference will: a warm start could stay at another fixed point."""
        factors = self._factors
        own = np.where(self._hard, MAX_MESSAGE, self._features @ weights)
        factors.penalty[:] = np.where(
            self._exclusive, -1, np.exp(-own.clip(-MAX_MESSAGE, MAX_MESSAGE))
        )
        factors.messages[:] = 0
        odds: Array = self._fields @ weights + self._forced
        self._odds = odds
        for _ in range(_ITERATIONS):
            before = expit(odds)
            pass_messages(factors, odds, _STEP, self._scratch)
            if np.abs(expit(odds) - before).max(initial=0) < _TOLERANCE:
                break
        return odds


class _RoundOver(Exception):
    """SciPy's limit on evaluations does not interrupt a line search."""


def fit_marginals(
    examples: Sequence[TrainingNetwork], prior: Prior, start: Array, workers: Workers
) -> Array:
    """From the best fit without links, it adds the cheap links and then the costly ones.

    While the other weights are poor, a formula such as transitivity only spreads their mistakes.
    """
    literals = linking_literals(examples)
    order = np.argsort(literals)
    cheap = np.zeros(len(literals), bool)
    cheap[order] = literals[order].cumsum() <= _CHEAP * literals.sum()
    if literals[cheap].any():
        start = cheap * _descend([MarginalLoss(e, cheap) for e in examples], prior, start, workers)
    losses = [MarginalLoss(example, np.ones_like(cheap)) for example in examples]
    return _descend(losses, prior, start, workers)


def _descend(losses: Sequence[MarginalLoss], prior: Prior, start: Array, workers: Workers) -> Array:
    """L-BFGS in rounds, each preconditioned anew. The prior's means may be a better start.

    The loss jumps where the beliefs change their fixed point, so the best weights seen are kept.
    """
    from scipy.optimize import minimize

    def evaluate(weights: Array) -> tuple[float, Array]:
        parts = [prior(weights), *workers.map(lambda loss: loss(weights), losses)]
        value = sum(part[0] for part in parts)
        tried.append((value, weights))
        workers.settings.report(
            f"marginal likelihood: step {len(tried)} of {_ROUNDS * _EVALUATIONS}, loss {value:,.2f}"
        )
        return value, np.nan_to_num(np.sum([part[1] for part in parts], axis=0), False, 0, 0, 0)

    def objective(shift: Array) -> tuple[float, Array]:
        if len(tried) == limit:
            raise _RoundOver
        value, gradient = evaluate(start + axes @ shift) if shift.any() else first
        return value, axes.T @ gradient

    tried: list[tuple[float, Array]] = []
    if prior.means.any() and evaluate(prior.means)[0] < evaluate(start)[0]:
        start = prior.means
    for _ in range(_ROUNDS):
        limit, first = len(tried) + _EVALUATIONS, evaluate(start)
        axes = preconditioner(sparse.vstack([loss.curvature() for loss in losses], "csr"), prior)
        with suppress(_RoundOver):
            minimize(objective, 0 * start, jac=True, method="L-BFGS-B")
        start = min(tried, key=lambda pair: pair[0])[1]
    return start
