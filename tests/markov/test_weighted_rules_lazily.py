"""Weighted rules with too many groundings, on networks small enough to list for comparison."""

import math
import sqlite3
from contextlib import closing

import pytest

import deductdb
from deductdb.markov.grounding import lazy
from deductdb.markov.grounding.network import union
from deductdb.markov.weighted_rules import solver
from deductdb.markov.weighted_rules.lazy import LazyRules
from tests.markov.test_weighted_rules import atom_of, small_program
from tests.reference import weighted

CANDIDATES = """
    -5: same(A, B) :- record(A, _), record(B, _), A != B.
    8: same(A, B) :- record(A, Mail), record(B, Mail), A != B, abs(A - B) = 1.
    1: apart(x)."""
SOFT = "3: same(A, C) :- same(A, B), same(B, C), A != C."
HARD = ":- same(A, B), same(B, C), A != C, not same(A, C)."
APPROXIMATE = "belief propagation"


@pytest.fixture
def always_lazy(monkeypatch):
    monkeypatch.setattr("deductdb.library.weighted.grounding.FEW_GROUNDINGS", 0)
    monkeypatch.setattr(lazy, "to_defer", lambda literals, *_: list(range(len(literals))))


@pytest.fixture
def grounded(monkeypatch):
    """The networks that lazy grounding has given."""
    networks, activate = [], LazyRules.activate

    def recording(self, atoms):
        for network in activate(self, atoms):
            networks.append(network)
            yield network

    monkeypatch.setattr(LazyRules, "activate", recording)
    return networks


def records(db, count):
    db.insert("record", [(n, n // 3) for n in range(count)])
    return {(a, b) for a in range(count) for b in range(count) if a != b and a // 3 == b // 3}


@pytest.mark.parametrize("rule", [SOFT.replace("3:", "9:"), HARD])
def test_the_best_world_of_a_network_that_does_not_fit(db, grounded, rule):
    triples = records(db, 120)
    db.execute(CANDIDATES.replace("8:", "12:") + rule)
    assert set(db.query("most_probable(same(A, B))", max_memory=200 * 2**20)) == triples
    assert 0 < sum(each.literals.shape[0] for each in grounded) < 1000


def test_probabilities_are_those_of_propagation_on_the_whole_network(opened, monkeypatch, request):
    def chances():
        db = opened()
        records(db, 18)
        db.execute(CANDIDATES + SOFT)
        with pytest.warns(UserWarning, match=APPROXIMATE):
            [same, apart] = db.execute(
                "?- probability(same(A, B), P). ?- probability(apart(x), P)."
            )
        assert list(apart) == [(pytest.approx(1 / (1 + math.exp(-1))),)]
        return {(a, b): chance for a, b, chance in same}

    monkeypatch.setattr(lazy, "MAX_LITERALS", 10)
    whole = chances()
    request.getfixturevalue("always_lazy")
    networks = request.getfixturevalue("grounded")
    assert chances() == pytest.approx(whole, abs=0.01)
    assert 0 < sum(each.literals.shape[0] for each in networks) < 18 * 17 * 16 / 2


def test_learning_is_refused_before_grounding(db):
    records(db, 120)
    db.execute(CANDIDATES + SOFT.replace("3:", "?:") + "same(0, 1).")
    with pytest.raises(deductdb.LimitError, match="about 1,685,040 groundings"):
        db.learn(max_memory=200 * 2**20)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("reading", ["probability", "most_probable"])
def test_with_every_atom_active_each_grounding_comes_once(seed, reading, monkeypatch, request):
    program, networks = with_joins(seed), []

    def completed(network, atoms, names, workers, rest):
        parts = [] if rest is None else [rest[0].triggers[:1], rest[0].triggers[1:]]
        whole = union([network, *(each for part in parts for each in rest[0].activate(part))])
        counts = whole.counts.toarray() * [not each.statement.hard for each in whole.sources]
        networks.append((whole.atoms.tolist(), whole.literals.toarray().tolist(), counts.tolist()))
        return 0 * atoms, []

    def ground():
        with deductdb.connect(engine="native" if seed % 6 == 0 else "sql") as db:
            db.execute(str(program))
            for name in program.uncertain:
                db.query(f"{reading}({atom_of(name)}{', P' * (reading == 'probability')})")
        found = networks.copy()
        networks.clear()
        return found

    monkeypatch.setattr(solver, "network_marginals", completed)
    monkeypatch.setattr(solver, "network_best_world", completed)
    whole = ground()
    request.getfixturevalue("always_lazy")
    assert ground() == whole


def with_joins(seed):
    """A generated program that has a world, and a rule with two uncertain premises."""
    for attempt in range(1000 * seed, 1000 * seed + 1000):
        program = small_program(attempt)
        bodies = (line.partition(":-")[2] for line in str(program).splitlines())
        counts = (
            sum(body.count(f" {name}(") - body.count(f"not {name}(") for name in program.uncertain)
            for body in bodies
        )
        if max(counts) > 1 and weighted.scores(program):
            return program
    raise AssertionError("no generated program joins uncertain atoms")


def test_a_write_meanwhile_is_not_seen(opened, path, always_lazy, monkeypatch):
    db, infer = opened(path), solver.MarkovSolver.infer
    db.insert("edge", [(1, 2)], ["a", "b"])
    db.execute("1: p(1). 2: p(2). 5: :- p(X), p(Y), edge(X, Y).")

    def interrupted(*arguments):
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            connection.executescript("delete from edge")
        return infer(*arguments)

    monkeypatch.setattr(solver.MarkovSolver, "infer", interrupted)
    assert list(db.query("most_probable(p(X))")) == [(2,)]
    assert sorted(db.query("most_probable(p(X))")) == [(1,), (2,)]
