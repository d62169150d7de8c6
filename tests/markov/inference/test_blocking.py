from itertools import product

import numpy as np
import pytest
from scipy.special import binom, softmax

from deductdb import markov
from deductdb.markov.inference import blocking, sampling
from tests.markov import brute
from tests.markov.inference.test_against_brute_force import POSSIBLE, run

ROLES = """
p = {A, B, C}
Student(p)
Professor(p)
Advises(p, p)
12 Advises(x, y) => Student(y)
12 Advises(x, y) => Professor(x)
12 Student(x) => !Professor(x)
14 Advises(A, B) v Advises(B, A)
14 Advises(A, C) v Advises(C, A)
-2 Advises(x, y)
0.5 Student(A)
"""


def enumerated_roles():
    names = [f"{role}({x})" for role in ("Student", "Professor") for x in "ABC"]
    names += [f"Advises({x},{y})" for x, y in product("ABC", repeat=2)]
    worlds = np.indices([2] * 15, bool).reshape(15, -1)
    student, professor, advises = worlds[:3], worlds[3:6], worlds[6:].reshape(3, 3, -1)
    broken = (advises & ~student).sum((0, 1)) + (advises & ~professor[:, None]).sum((0, 1))
    scores = -12.0 * (broken + (student & professor).sum(0)) - 2 * advises.sum((0, 1))
    scores += 14 * (advises[0, 1:] | advises[1:, 0]).sum(0) + 0.5 * student[0]
    return dict(zip(names, worlds @ softmax(scores), strict=True))


@pytest.fixture
def only(monkeypatch):
    """Leaves the samplers one kind of move, or none, and no tempering."""

    def choose(kind):
        monkeypatch.setattr(sampling, "_MAX_TEMPERED", 0)
        for other in {"blocks", "jumps"} - {kind}:
            monkeypatch.setattr(blocking.MoveChooser, f"_add_{other}", lambda *_: None)

    return choose


@pytest.mark.parametrize("kind", ["blocks", "jumps", None])
def test_roles_are_swapped_together(infer, only, kind):
    only(kind)
    answer = infer(ROLES, "", "Student,Professor,Advises", method="gibbs", max_samples=2**17)
    worst = max(abs(answer[atom] - chance) for atom, chance in enumerated_roles().items())
    assert (answer.converged and worst < 0.015) if kind else (not answer.converged and worst > 0.05)


@pytest.mark.parametrize("kind", ["blocks", "jumps"])
@pytest.mark.parametrize("seed", POSSIBLE[:8])
def test_the_moves_keep_the_distribution(seed, kind, only, monkeypatch):
    """Moves are chosen from made-up marginals, so that every network gets some."""
    only(kind)
    extend, rng = blocking.MoveChooser.extend, np.random.default_rng(seed)

    def at_random(self, marginals, unsettled, active):
        made_up = rng.random((2, marginals.shape[1])) ** 0.5 * rng.integers(
            2, size=(2, len(unsettled))
        )
        extend(self, made_up, np.ones_like(unsettled), active)

    monkeypatch.setattr(blocking.MoveChooser, "extend", at_random)
    monkeypatch.setattr(blocking, "MAX_STATES", 24)
    case = brute.random_case(seed)
    expected = brute.marginals(case.distribution())
    answer = run(markov.infer, case, method="gibbs", known=True, error=0.005, max_samples=2**16)
    assert {atom: answer.get(atom, 0) for atom in expected} == pytest.approx(expected, abs=0.015)


def test_modes_too_large_for_a_block_get_their_share_of_the_mass(infer, only):
    only("jumps")
    size, pair, unit = 30, 1.0, 0.03
    model = f"t = {{1, ..., {size}}}\nP(t)\n{pair} P(x) => P(y)\n{unit} P(x)"
    answer = infer(model, "", "P", method="gibbs")
    true = np.arange(size + 1)
    chances = softmax(np.log(binom(size, true)) - pair * true * (size - true) + unit * true)
    assert answer.converged
    assert answer.probabilities == pytest.approx(chances @ true / size, abs=0.015)


def test_jumps_move_between_the_values_of_exclusive_atoms(infer, only):
    only("jumps")
    model = "t = {1, ..., 12}\nc = {1, 2}\nHas(t, c!)\n1 Has(1, 2)\n3 Has(i, c) => Has(j, c)"
    answer = infer(model, "", "Has(7, c)", method="gibbs")
    assert answer.converged
    assert answer.probabilities == pytest.approx(softmax([0, 1]), abs=0.015)
