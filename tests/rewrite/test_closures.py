from random import Random

import networkx
import pytest

import deductdb
from deductdb.algebra.operators import condensed, itc, tccr

PATH = "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), e(Y,Z)."
E = [(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, None), (None, 6), (6, 7)]
F = [(5, 6), (7, 8), (8, 2)]
W = [(a, b, n) for n, (a, b) in enumerate(E)]

CLOSURES = [
    PATH,
    "p(X,Y) :- e(X,Y). p(X,Z) :- e(X,Y), p(Y,Z).",
    "p(X,Y) :- e(X,Y). p(X,Z) :- p(Y,Z), e(X,Y).",
    "p(X,Z) :- p(Y,Z), p(X,Y). p(X,Y) :- e(X,Y).",
    "p(Y,X) :- e(X,Y). p(Z,X) :- e(X,Y), p(Z,Y).",
    "p(X,Y) :- e(X,Y) ; p(X,Z), e(Z,Y).",
    "p(X,Y) :- e(X,Y). p(X,Z) :- e(X,Y), p(Y,Z). p(X,Z) :- p(X,Y), e(Y,Z).",
    "p(X,Y) :- e(X,Y) ; f(X,Y). p(X,Z) :- p(X,Y), (e(Y,Z) ; f(Y,Z)).",
    "p(X,Y) :- w(X,Y,_). p(X,Z) :- w(X,Y,C), p(Y,Z).",
    "p(X,Y) :- w(X,Y,C), C > 0. p(X,Z) :- 0 < K, w(X,Y,K), p(Y,Z).",
    "p(X,Y) :- e(X,Y). p(X,Z) :- e(X,Y), p(U,Z), U = Y.",
    "p(X,Y) :- e(X,Y). p(X,W) :- p(X,Y), e(Y,Z), W = Z.",
    "p(X,Y) :- e(X,Y). p(X,Z) :- q(X,Z). q(X,Z) :- p(X,Y), e(Y,Z).",
    "p(X,Y) :- e(X,Y). p(X,Z) :- e(X,Y), q(Z,Y). q(A,B) :- p(B,A).",
    "g(Y,X) :- e(X,Y). p(X,Y) :- g(Y,X). p(X,Z) :- p(X,Y), e(Y,Z).",
    "p(9,1). p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), p(Y,Z).",
]
LOOKALIKES = [
    "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), f(Y,Z).",
    "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), e(Z,Y).",
    "p(X,Y) :- e(X,Y). p(Z,X) :- p(X,Y), e(Y,Z).",
    "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), e(Y,Z), X != Z.",
    "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), e(Y,Z), Z < 5.",
    "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), p(Y,Z), not f(Y,_).",
    "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), p(Z,Y).",
    "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), e(Y,U), e(U,Z).",
    "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,_), e(_,Z).",
    "p(X,Y) :- e(X,Y) ; f(X,Y). p(X,Z) :- p(X,Y), e(Y,Z).",
    "p(X,X) :- e(X,_). p(X,Z) :- p(X,Y), e(Y,Z).",
    "p(X,Y) :- w(X,Y,C), C > 1. p(X,Z) :- w(X,Y,K), K < 1, p(Y,Z).",
    "p(X,Y) :- e(X,Y). p(X,Z) :- q(X,Y), e(Y,Z). q(X,Z) :- p(X,Y), e(Y,Z).",
    f"p(0,5). {PATH} p(X,Z) :- p(X,Y), f(Y,Z).",
    f"p(4,6). {PATH}",
]


def closure_of(edges):
    return set(networkx.transitive_closure(networkx.DiGraph(edges)).edges)


def random_edges(seed, nodes=25, count=30):
    rng = Random(seed)
    return [(rng.randrange(nodes), rng.randrange(nodes)) for _ in range(count)]


def derived(result):
    return sum(step.derived for step in result.stats.steps)


@pytest.mark.parametrize("rules", CLOSURES)
def test_a_closure_is_recognised_and_keeps_its_rows(database, rules):
    db = database(rules, "sql", e=E, f=F, w=W)
    assert "p ← CondensedClosure" in db.explain("p(X,Y)")
    expected = set(db.query("p(X,Y)", strategy="naive"))
    assert set(db.query("p(X,Y)")) == expected
    assert set(db.query("p(3,Y)")) == {(y,) for x, y in expected if x == 3}
    assert set(db.query("p(X,5)")) == {(x,) for x, y in expected if y == 5}


@pytest.mark.parametrize("rules", LOOKALIKES)
def test_a_lookalike_is_no_closure(database, rules):
    db = database(rules, "sql", e=E, f=F, w=W)
    assert "p is a transitive closure" not in db.explain("p(X,Y)", closure="itc")
    expected = set(db.query("p(X,Y)", strategy="naive"))
    assert set(db.query("p(3,Y)")) == {(y,) for x, y in expected if x == 3}
    assert set(db.query("p(X,5)")) == {(x,) for x, y in expected if y == 5}


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({"strategy": "naive"}, "  naive fixpoint of p"),
        ({"strategy": "seminaive"}, "semi-naive fixpoint of p"),
        ({"closure": "off"}, "semi-naive fixpoint of p"),
        ({"closure": "itc"}, "p ← ITC"),
        ({"closure": "tccr"}, "p ← TCCR"),
        ({"closure": "itc", "strategy": "naive"}, "p ← ITC"),
    ],
    ids=str,
)
def test_each_algorithm_can_be_forced(database, engine, options, shown):
    edges = random_edges(1)
    db = database(PATH, engine, e=edges)
    assert shown in db.explain("p(X,Y)", **options)
    assert set(db.query("p(X,Y)", **options)) == closure_of(edges)


def test_naive_derives_everything_again_in_each_round(database, engine):
    db = database(PATH, engine, e=[(1, 2), (2, 3), (3, 4), (4, 5)])
    naive, seminaive = (db.query("p(X,Y)", strategy=s, stats=True) for s in ("naive", "seminaive"))
    assert naive.stats.steps[0].new_rows == seminaive.stats.steps[0].new_rows == [4, 3, 2, 1, 0]
    assert derived(seminaive) == 10
    assert derived(naive) == 4 + 7 + 9 + 10 + 10


def test_the_trace_of_tccr(database, engine):
    first = [("john", "ann"), ("sarah", "cathy"), ("juliette", "cathy")]
    second = [("cathy", "john"), ("michael", "john")]
    d1 = {("sarah", "john"), ("juliette", "john")}
    d2 = {("cathy", "ann"), ("michael", "ann")}
    first_round = {("sarah", "ann"), ("juliette", "ann")}
    result = database("", engine, r1=first, r2=second).run_plan(tccr("r1", "r2"), stats=True)
    assert set(result) == {*first, *second, *d1, *d2, *first_round}
    assert result.stats.steps[-1].new_rows == [len(d1 | d2), len(first_round), 0]
    assert result.stats.steps[-1].derived == 6


@pytest.mark.parametrize(
    "union",
    [
        "p(X,Y) :- a(X,Y) ; b(X,Y). p(X,Z) :- p(X,Y), p(Y,Z).",
        "u(X,Y) :- a(X,Y) ; b(X,Y). p(X,Y) :- u(X,Y). p(X,Z) :- u(X,Y), p(Y,Z).",
    ],
)
def test_a_closure_of_two_closures_is_tccr(database, engine, union):
    halves = PATH.replace("p(", "a(") + PATH.replace("p(", "b(").replace("e(", "f(")
    e, f = random_edges(2, count=20), random_edges(3, count=20)
    db = database(halves + union, engine, e=e, f=f)
    assert "TCCR, since a and b are closed" in db.explain("p(X,Y)")
    assert set(db.query("p(X,Y)")) == closure_of(e + f)


def test_forced_tccr_splits_values_of_every_kind(database, engine):
    nodes = [1, "a", 2.5, "bc", 4, b"x", -3, ""]
    edges = list(zip(nodes, nodes[1:] + nodes[:1], strict=True))
    assert set(database(PATH, engine, e=edges).query("p(X,Y)", closure="tccr")) == closure_of(edges)


def test_operators_run_over_tables_predicates_and_each_other(database, engine):
    e, f = random_edges(4), random_edges(5, count=10)
    db = database("back(Y,X) :- e(X,Y).", engine, e=e, f=f)
    assert set(db.run_plan(itc("e"))) == closure_of(e)
    assert set(db.run_plan(condensed("back"))) == closure_of([(b, a) for a, b in e])
    assert set(db.run_plan(tccr(itc("e"), condensed("f")))) == closure_of(e + f)


def test_tccr_closes_inputs_that_are_not_closed(database, engine):
    e, f = [(1, 2), (2, 3), (3, 4)], [(4, 5), (5, 6)]
    db = database("", engine, e=e, f=f)
    assert set(db.run_plan(tccr("e", "f"))) == closure_of(e + f)
    assert set(db.run_plan(tccr(itc("e"), "f"))) == closure_of(e + f)


def test_an_operator_needs_a_binary_relation(database):
    db = database(w=W)
    with pytest.raises(deductdb.Error, match="w"):
        db.run_plan(itc("w"))
    with pytest.raises(deductdb.ProgramError, match="unknown predicate nothing"):
        db.run_plan(itc("nothing"))
    with pytest.raises(deductdb.UsageError, match="name or another operator"):
        itc([(1, 2)])
