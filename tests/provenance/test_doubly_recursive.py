"""Proofs under a rule that recurses twice are shallowest, and found without all its instances."""

from math import ceil, log2
from random import Random

import networkx
import pytest

import deductdb
from deductdb.provenance import instances

CLOSURE = "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), p(Y, Z)."
TESTED = "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), p(Y, Z), X != Z."


@pytest.fixture
def db():
    with deductdb.connect() as db:
        yield db


def edges_of(proof):
    if not proof.premises:
        return [proof.values] if proof.predicate == "e" else []
    return [edge for each in proof.premises for edge in edges_of(each)]


def test_a_long_proof_is_a_balanced_tree(db):
    chain = [(i, i + 1) for i in range(3000)]
    db.insert("e", chain)
    db.execute(CLOSURE)
    proof = db.why("p(0, 3000)")
    assert proof.depth == 13
    assert edges_of(proof) == chain


@pytest.mark.parametrize("rules", [CLOSURE, TESTED])
def test_a_proof_follows_a_shortest_path(db, rules):
    rng = Random(3)
    edges = [(rng.randrange(70), rng.randrange(70)) for _ in range(110)]
    db.insert("e", [*edges, (edges[0][0], None), (None, edges[1][1])])
    db.execute(rules)
    start = edges[0][0]
    lengths = networkx.single_source_shortest_path_length(networkx.DiGraph(edges), start)
    ends = {length: end for end, length in lengths.items() if length in (1, 2, 3, 5)}
    assert len(ends) == 4
    for length, end in ends.items():
        proof = db.why(f"p({start}, {end})")
        path = edges_of(proof)
        assert proof.depth == 1 + ceil(log2(length))
        assert [a for a, _ in path] + [end] == [start] + [b for _, b in path]


def test_a_proof_may_go_round_a_cycle(db):
    db.insert("e", [(0, 1), (1, 2), (2, 0)])
    db.execute(CLOSURE)
    assert edges_of(db.why("p(1, 1)")) == [(1, 2), (2, 0), (0, 1)]


def test_a_low_proof_needs_no_search_of_the_whole_recursion(db, monkeypatch):
    db.insert("e", [(i, (i + 1) % 2000) for i in range(2000)])
    db.execute(TESTED + "q(X) :- p(0, X).")
    limits = []
    search = instances._InstanceSearch
    monkeypatch.setattr(
        instances, "_InstanceSearch", lambda *given: limits.append(given[3:]) or search(*given)
    )
    assert edges_of(db.why("q(2)")) == [(0, 1), (1, 2)]
    assert limits == [(1,), (2,)]
