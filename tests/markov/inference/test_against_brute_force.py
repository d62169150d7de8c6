import random

import numpy as np
import pytest

from deductdb import ConstraintError, markov
from tests.markov import brute

POSSIBLE = [seed for seed in range(40) if brute.random_case(seed).distribution() is not None]


def run(solve, case, query=tuple(brute.PREDICATES), **options):
    model, evidence = case.model_text(), case.evidence_text()
    opened = [name for name in brute.PREDICATES if name not in case.closed]
    return solve(
        markov.parse_model(model),
        markov.parse_evidence(evidence),
        query,
        open=opened,
        closed=case.closed,
        **options,
    )


@pytest.mark.parametrize("seed", POSSIBLE)
def test_marginals(seed):
    case = brute.random_case(seed, strength=2 + seed % 3 * 2)
    expected = brute.marginals(case.distribution())
    for method, tolerance in {"exact": 1e-9, "gibbs": 0.02, "mcsat": 0.02}.items():
        answer = run(markov.infer, case, method=method, known=True)
        found = {atom: answer.get(atom, 0) for atom in expected}
        assert found == pytest.approx(expected, abs=tolerance), method


@pytest.mark.parametrize("seed", POSSIBLE[::2])
def test_the_most_probable_world(seed):
    case = brute.random_case(seed)
    distribution = case.distribution()
    for method in ("exact", "walksat"):
        true = run(markov.most_probable, case, method=method, known=True)
        agreeing = [brute.WORLDS[atom] == (brute.show_atom(*atom) in true) for atom in brute.ATOMS]
        assert distribution[np.all(agreeing, axis=0)].sum() == pytest.approx(distribution.max())


@pytest.mark.parametrize("seed", POSSIBLE[::3])
def test_conditional_probability(seed):
    case, rng = brute.random_case(seed), random.Random(seed)
    formulas = [brute.random_formula(rng, 2, True, constants=0.7) for _ in range(2)]
    for place, formula in enumerate(formulas):
        for name in sorted(brute.free(formula)):
            formulas[place] = (rng.choice(["EXIST", "FORALL"]), name, formulas[place])
    asked, given = (brute.holds(formula, brute.WORLDS, {}) for formula in formulas)
    distribution, (text, condition) = case.distribution(), map(brute.show, formulas)
    if total := distribution[given].sum():
        found = run(markov.probability, case, text, given=condition)
        assert found == pytest.approx(distribution[asked & given].sum() / total)
    else:
        with pytest.raises(ConstraintError, match="probability 0"):
            run(markov.probability, case, text, given=condition)


def test_contradictions():
    cases = [case for case in map(brute.random_case, range(80)) if case.distribution() is None]
    assert len(cases) > 5
    for case in cases:
        with pytest.raises(ConstraintError, match="contradiction"):
            run(markov.infer, case, "Rain")
