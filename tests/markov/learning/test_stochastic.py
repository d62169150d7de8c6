import numpy as np
from scipy import sparse
from scipy.special import expit

from deductdb.markov.arguments import Settings
from deductdb.markov.grounding.counts import CountDifferences
from deductdb.markov.learning.optimizer import Prior
from deductdb.markov.learning.pseudolikelihood import PseudoLikelihood
from deductdb.markov.learning.rivals import GuardedPrior
from deductdb.markov.learning.stochastic import minimise_by_sampling

ATOMS, GROUNDINGS = 1000, 200.0


def expected_true(weights):
    return ATOMS * expit(GROUNDINGS * weights[0])


def test_steps_do_not_tip_atoms_that_never_change_in_the_samples():
    """All atoms are false in the data, and the prior pulls toward a weight that makes them true."""
    rng, tried = np.random.default_rng(0), []

    def sample(weights):
        tried.append(expected_true(weights))
        return GROUNDINGS * rng.binomial(ATOMS, tried[-1] / ATOMS, size=(128, 1))

    flips = CountDifferences(sparse.csr_array([[GROUNDINGS]]), np.array([1]), np.array([ATOMS]))
    prior = GuardedPrior(Prior(np.ones(1), 2.0), [], Settings())
    loss, start = PseudoLikelihood([flips], 1), np.array([-0.2])
    weights = minimise_by_sampling(sample, loss, prior, start, Settings())
    assert max(tried) < 5
    assert 1e-4 < expected_true(weights) < 0.1
