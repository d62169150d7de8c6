import random

import numpy as np
import pytest
from scipy.special import logsumexp

from deductdb import markov
from deductdb.markov.arguments import Settings
from deductdb.markov.grounding import counts
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.world import World
from tests.markov import brute

TABLE = np.array([brute.WORLDS[atom] for atom in brute.ATOMS])
VARIABLES = [[atom] for atom in brute.ATOMS if atom[0] != "Paint"] + brute.BLOCKS
SEEDS = [seed for seed in range(16) if brute.random_case(seed).lawful().any()]


def repetitive_clause(rng):
    """Its literals have one predicate, so that several are often about one variable."""
    name = rng.choice(["P", "R", "Paint"])
    formula = None
    for _ in range(rng.randint(2, 4)):
        pools = [brute.VARIABLES[kind] + brute.DOMAINS[kind][:1] for kind in brute.PREDICATES[name]]
        atom = ("atom", name, tuple(map(rng.choice, pools)))
        literal = ("!", atom) if rng.random() < 0.6 else atom
        formula = ("v", formula, literal) if formula else literal
    if brute.free(formula) and rng.random() < 0.4:
        return ("EXIST", rng.choice(sorted(brute.free(formula))), formula)
    return formula


def counted(model, evidence, candidates=(), **settings):
    with Grounder(World(model, evidence, (), candidates), Settings(**settings)) as grounder:
        return counts.count_differences(grounder, model.predicates)


def loss(parts, weights):
    total = 0.0
    for part in parts:
        scores = np.split(part.differences @ weights, np.cumsum(part.lengths)[:-1])
        total += sum(n * logsumexp([0, *s]) for n, s in zip(part.repeats, scores, strict=False))
    return total


@pytest.mark.parametrize("seed", SEEDS)
def test_the_counts_give_the_pseudo_likelihood(seed, monkeypatch):
    case, rng = brute.random_case(seed), random.Random(seed)
    case.soft += [(1, repetitive_clause(rng)) for _ in range(5)]
    lawful, totals = case.lawful(), case.counts()
    world = rng.choice(np.flatnonzero(lawful).tolist())
    candidates = ["R", "Paint"] if seed % 2 else []
    listed = [
        atom
        for atom in brute.ATOMS
        if brute.WORLDS[atom][world] or atom[0] not in candidates or rng.random() < 0.6
    ]
    lines = ["!" * (not brute.WORLDS[atom][world]) + brute.show_atom(*atom) for atom in listed]
    if seed % 3 == 0:
        monkeypatch.setattr(counts, "_MAX_BODIES", 0)
    model = markov.parse_model(case.model_text())
    parts = counted(model, markov.parse_evidence("\n".join(lines)), candidates)

    def expected(weights):
        total, scores = 0.0, weights[: len(totals)] @ totals
        for variable in VARIABLES:
            fixed = [atom not in variable or atom not in listed for atom in brute.ATOMS]
            alike = (TABLE[fixed] == TABLE[fixed][:, [world]]).all(axis=0) & lawful
            total += logsumexp(scores[alike]) - scores[world]
        return total

    one, other = np.random.default_rng(seed).normal(size=(2, len(model.statements)))
    assert loss(parts, one) - loss(parts, other) == pytest.approx(expected(one) - expected(other))


def test_an_existential_counts_an_atom_once_however_often_it_names_it():
    model = markov.parse_model("P(t)\nt f(t)\nEXIST y P(f(y))")
    [part] = counted(model, markov.parse_evidence("A = f(A)\nA = f(B)\nP(A)"))
    assert part.differences.toarray().tolist() == [[-1]]


def test_memory_grows_with_the_atoms_and_not_the_groundings():
    size, group = 120, 40
    pairs = [(a, b) for a in range(size) for b in range(size) if a // group == b // group]
    evidence = markov.parse_evidence("\n".join(f"S({a}, {b})" for a, b in pairs))
    model = markov.parse_model("S(t, t)\nS(x, y) ^ S(y, z) => S(x, z)")
    [part] = counted(model, evidence, max_memory=2**27)
    found = dict(zip(part.differences.toarray()[:, 0], part.repeats, strict=True))
    assert found == {
        -(group - 1): size,
        -(group - 2): size * (group - 1),
        -2 * (group - 1): size * (size - group),
    }
