import math
import random
from itertools import product

import numpy as np
import pytest

from deductdb import ConstraintError, markov
from deductdb.markov.grounding import lazy
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.inference import beliefs

TRANSITIVE = "S(x, y) ^ S(y, z) => S(x, z)"


@pytest.mark.parametrize("seed", range(6))
def test_beliefs_are_exact_on_a_tree(infer, seed):
    rng = random.Random(seed)
    lines, count = ["t = {0, ..., 40}", "c = {1, 2, 3}", "P(t)", "C(c!)"], 1
    for _ in range(10):
        fresh = range(count, count := count + rng.randint(1, 3))
        clause = " v ".join(
            f"{rng.choice(['', '!'])}P({n})" for n in (rng.randrange(fresh[0]), *fresh)
        )
        weight = rng.choice([None, rng.uniform(-3, 3), rng.uniform(-40, 40)])
        lines.append(f"{clause}." if weight is None else f"{weight:.3f} {clause}")
    lines += [f"{rng.uniform(-2, 2):.3f} P({n})" for n in range(count)]
    lines += ["1.5 C(1) => P(0)", "0.7 C(2)"]
    exact = infer("\n".join(lines), "", "P,C", method="exact")
    found = infer("\n".join(lines), "", "P,C", method="bp", error=1e-4)
    assert dict(found) == pytest.approx(dict(exact), abs=1e-4)


def test_beliefs_say_that_they_are_approximate(infer):
    model = "t = {1, ..., 4}\nS(t, t)\n-1 S(x, y)\n0.3 " + TRANSITIVE
    answer = infer(model, "S(1, 2)", "S", method="bp")
    assert dict(answer) == pytest.approx(dict(infer(model, "S(1, 2)", "S")), abs=0.01)
    assert answer.methods == {"bp": 1} and answer.error == math.inf and answer.converged
    assert len(answer.notes) == 1 and "approximate" in answer.notes[0]


def test_beliefs_that_still_move_are_reported(infer, monkeypatch):
    monkeypatch.setattr(beliefs, "_ITERATIONS", (4, 4))
    answer = infer(
        "t = {1, ..., 30}\nP(t)\n-0.2 P(x) ^ P(y) => x = y\n-3 P(x)", "", "P", method="bp"
    )
    assert not answer.converged and "did not converge" in answer.notes[1]


def groups(size, rule):
    """A model and evidence in which each three constants look alike, but for one pair."""
    model = f"t = {{0, ..., {size - 1}}}\nS(t, t)\nLike(t, t)\nOther(t)\n1 Other(x)\n"
    model += f"-8 S(x, y)\n10 Like(x, y) => S(x, y)\n{rule}"
    pairs = [(a, b) for a, b in product(range(size), repeat=2) if a // 3 == b // 3]
    return model, "\n".join(f"Like({a}, {b})" for a, b in pairs if (a, b) != (0, 2)) + "\nS(3, 4)"


@pytest.fixture
def grounded(monkeypatch):
    """Makes small networks count as large, and lists the size of each part that is grounded."""
    sizes, ground = [], Grounder.ground

    def counting(self, rules):
        parts = ground(self, rules)
        sizes.extend(len(part.counts) for part in parts if len(part.rule.undecided) > 2)
        return parts

    monkeypatch.setattr(Grounder, "ground", counting)

    def shrink():
        monkeypatch.setattr(lazy, "MAX_LITERALS", 10_000)
        monkeypatch.setattr(lazy, "SLICE", 3000)
        sizes.clear()
        return sizes

    return shrink


@pytest.mark.parametrize("rule", [f"3 {TRANSITIVE}", f"{TRANSITIVE}.", f"-0.02 {TRANSITIVE}"])
def test_lazy_grounding_gives_the_beliefs_of_the_whole_network(infer, grounded, rule):
    model, evidence = groups(24, rule)
    whole = infer(model, evidence, "S,Other", method="bp")
    sizes = grounded()
    answer = infer(model, evidence, "S,Other")
    assert dict(answer) == pytest.approx(dict(whole), abs=0.01)
    assert answer.methods == {"exact": 24, "bp": 1} and "too large to sample" in answer.notes[0]
    assert 0 < sum(sizes) < 24**3 / 3 and max(sizes) < 1500


def test_lazy_grounding_gives_each_grounding_once(infer, grounded, monkeypatch):
    model = "t = {1, ..., 16}\nS(t, t)\n0.02 " + TRANSITIVE
    model += "".join(f"\n{n / 8 - 1} S({n}, y)" for n in range(1, 17))
    whole = infer(model, "S(1, 2)", "S", method="bp")
    sizes = grounded()
    monkeypatch.setattr(beliefs, "_FIRST_ACTIVE", 10)
    assert dict(infer(model, "S(1, 2)", "S")) == pytest.approx(dict(whole), abs=1e-3)
    assert sum(sizes) == 16**3 - 16


def test_a_query_that_the_large_clauses_do_not_reach_is_exact(infer, grounded):
    sizes = grounded()
    answer = infer(*groups(24, f"3 {TRANSITIVE}"), "Other", open="S")
    assert answer.methods == {"exact": 24} and not answer.notes and not sizes


def test_a_sparse_network_stays_exact_however_large(infer, grounded):
    grounded()
    answer = infer("t = {1, ..., 3000}\nP(t)\n2 P(i) <=> P(i+1)", "P(1)", "P")
    assert answer.methods == {"exact": 1}


def test_the_best_world_is_found_by_cutting_planes(infer, grounded):
    model, evidence = groups(24, f"{TRANSITIVE}.")
    sizes = grounded()
    true = set(infer(model, evidence, "S", markov.most_probable, known=True).rows("S"))
    alike = {(a, b) for a, b in product(range(24), repeat=2) if a // 3 == b // 3}
    # The missing pair would cost 8. Dropping one of the two that imply it costs 2.
    assert len(true) == len(alike) - 2 and true < alike and (0, 2) not in true
    table = np.zeros((24, 24), int)
    table[tuple(zip(*true, strict=True))] = 1
    assert not ((table @ table > 0) & (table == 0)).any()
    assert 0 < sum(sizes) < 24**3 / 30


def test_a_deferred_hard_clause_is_checked_against_the_evidence(infer, grounded):
    model, evidence = groups(24, f"{TRANSITIVE}.")
    grounded()
    with pytest.raises(ConstraintError, match="contradiction"):
        infer(model, evidence + "\nS(4, 9)\n!S(3, 9)", "S")


def test_a_dense_soft_component_is_propagated_sooner(infer, monkeypatch):
    monkeypatch.setattr(lazy, "MAX_LITERALS", 10_000)
    model = "t = {1, ..., 40}\nP(t)\n0.01 P(x) => P(y)\n"
    assert infer(model, "", "P").methods == {"bp": 1}
    assert infer(model + "P(1) v P(2).", "", "P", max_samples=16).methods == {"mcsat": 1}
