import numpy as np
import pytest
from scipy.special import binom, softmax

from deductdb import markov


@pytest.mark.parametrize(
    ("size", "unit", "pair"),
    [(210, -6.0, 0.035), (210, -6.0, 0.024), (60, -12.0, 0.16)],
    ids=["all true", "all false", "tempered"],
)
def test_chains_leave_a_mode_of_negligible_mass(size, unit, pair):
    model = f"t = {{1, ..., {size}}}\nP(t)\n{unit} P(x)\n{-pair} P(x) ^ P(y) => x = y"
    answer = markov.infer(markov.parse_model(model), None, "P", max_samples=512, threads=1)
    counts = np.arange(size + 1)
    chances = softmax(np.log(binom(size, counts)) + unit * counts + pair * counts * (counts - 1))
    assert answer.probabilities == pytest.approx(chances @ counts / size, abs=0.01)


def test_modes_of_equal_mass_are_reported_and_not_dropped():
    model = "t = {1, ..., 210}\nP(t)\n0.03 P(x) => P(y)"
    answer = markov.infer(markov.parse_model(model), None, "P", max_samples=2048, threads=1)
    assert not answer.converged and "chains disagree" in answer.notes[0]
