"""Generated programs with weighted rules, against the enumeration of their worlds."""

import math
import os
from random import Random

import pytest

import deductdb
from tests.reference import weighted

PROGRAMS = int(os.environ.get("DEDUCTDB_WEIGHTED_PROGRAMS", 30))
MOST_UNKNOWN = 8


def small_program(seed):
    random = Random(seed)
    while True:
        program = weighted.generate(random)
        if seed % 5 == 1:
            program.rules += weighted.variations(program.rules[0], random)
        if 1 <= len(weighted.unknown_atoms(program)) <= MOST_UNKNOWN:
            return program


def atom_of(name):
    return f"{name}({', '.join('AB'[: weighted.UNCERTAIN[name]])})"


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_agrees_with_enumeration(seed):
    program = small_program(seed)
    scores = weighted.scores(program)
    with deductdb.connect(engine="native" if seed % 6 == 0 else "sql") as db:
        db.execute(str(program))
        db.validate()

        def probabilities():
            return {
                (name, row[:-1]): row[-1]
                for name in program.uncertain
                for row in db.query(f"probability({atom_of(name)}, P)")
            }

        if not scores:
            with pytest.raises(deductdb.ConstraintError):
                probabilities()
            return
        db.check()
        assert probabilities() == pytest.approx(weighted.marginals(program, scores), abs=1e-9)
        best = {
            (name, row)
            for name in program.uncertain
            for row in db.query(f"most_probable({atom_of(name)})")
        }
        assert best >= {atom for atom in program.true if atom[0] in program.uncertain}
        assert scores[frozenset(best - program.true)] == pytest.approx(max(scores.values()))


def test_a_sampled_network_is_right_and_the_same_on_each_executor():
    size, alone, together = 30, -0.5, 0.05
    # All worlds with the same number of true atoms have the same weight.
    scores = [
        math.comb(size, k) * math.exp(alone * k - together * k * (size - k))
        for k in range(size + 1)
    ]
    expected = sum(k * score for k, score in enumerate(scores)) / sum(scores) / size
    answers = []
    for engine in ("sql", "native"):
        with deductdb.connect(engine=engine) as db:
            db.insert("n", [(f"n{each}",) for each in range(size)])
            db.execute(f"{alone}: p(X) :- n(X).  {together}: p(Y) :- p(X), n(Y).")
            answers.append(dict(db.query("probability(p(X), P)")))
    assert answers[0] == answers[1]
    assert list(answers[0].values()) == pytest.approx([expected] * size, abs=0.02)
