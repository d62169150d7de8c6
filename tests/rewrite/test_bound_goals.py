import sqlite3
from contextlib import closing
from random import Random

import networkx
import pytest

import deductdb

N = 300
CHAIN = [(n, n + 1) for n in range(N)]
CLOSURES = {
    "left": "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), e(Y,Z).",
    "right": "p(X,Y) :- e(X,Y). p(X,Z) :- e(X,Y), p(Y,Z).",
    "double": "p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), p(Y,Z).",
}
EDGE = "s(X,Y,min(D)) :- w(X,Y,D). "
SHORTEST = {
    "left": EDGE + "s(X,Z,min(A + B)) :- s(X,Y,A), w(Y,Z,B).",
    "right": EDGE + "s(X,Z,min(A + B)) :- w(X,Y,A), s(Y,Z,B).",
    "double": EDGE + "s(X,Z,min(A + B)) :- s(X,Y,A), s(Y,Z,B).",
}


def kept(result):
    """The rows of all the relations that a run made."""
    return sum(sum(step.new_rows) for step in result.stats.steps)


def weighted(seed, nodes, count, weights):
    rng = Random(seed)
    return [(rng.randrange(nodes), rng.randrange(nodes), rng.choice(weights)) for _ in range(count)]


@pytest.mark.parametrize("form", CLOSURES)
def test_a_bound_closure_is_factored_in_either_direction(database, engine, form):
    db = database(CLOSURES[form], engine, e=CHAIN)
    forward, backward = db.query("p(0,Y)", stats=True), db.query("p(X,Y)", Y=N, stats=True)
    assert sorted(forward) == [(n + 1,) for n in range(N)]
    assert sorted(row[0] for row in backward) == list(range(N))
    assert kept(forward) <= 2 * N and kept(backward) <= 2 * N


def test_no_magic_derives_the_whole(database, engine):
    db = database(CLOSURES["left"], engine, e=CHAIN[:20])
    result = db.query("p(18,Y)", magic=False, stats=True)
    assert sorted(result) == [(19,), (20,)] and kept(result) >= 210


def test_a_short_list_binds_like_constants(database, engine):
    db = database(CLOSURES["right"] + "start(290). start(295).", engine, e=CHAIN)
    result = db.query("start(X), p(X,Y)", stats=True)
    assert len(result) == 15 and kept(result) < 50


def test_a_value_computed_from_constants_binds(database, engine):
    db = database(CLOSURES["right"], engine, e=CHAIN)
    result = db.query("p(300 - 2, Y)", stats=True)
    assert sorted(result) == [(299,), (300,)] and kept(result) < 10
    with pytest.raises(deductdb.EvaluationError, match="1 div 0"):
        db.query("p(1 div 0, Y)")


def test_a_reflexive_closure_is_factored(database, engine):
    db = database("p(X,X) :- e(X,_). p(X,Z) :- e(X,Y), p(Y,Z).", engine, e=CHAIN)
    result = db.query("p(0,Y)", stats=True)
    assert len(result) == N and kept(result) <= 3 * N


def test_same_generation_derives_only_the_relevant_part(database, engine):
    tree = [(n, n // 2) for n in range(2, 256)]
    rules = "sg(X,X) :- up(X,_) ; up(_,X). sg(X,Y) :- up(X,A), sg(A,B), up(Y,B)."
    result = database(rules, engine, up=tree).query("sg(9,Y)", stats=True)
    assert sorted(result) == [(n,) for n in range(8, 16)] and kept(result) < 50


@pytest.mark.parametrize("weights", [(1, 2, 7), (0.5, 1.25), (0.1, 0.7, 1.3)], ids=str)
@pytest.mark.parametrize("form", SHORTEST)
def test_a_bound_shortest_path_does_not_compute_all_pairs(database, engine, form, weights):
    nodes = 200
    rows = [row for row in weighted(1, nodes, 800, weights) if row[0] != row[1]]
    graph = networkx.MultiDiGraph()
    graph.add_weighted_edges_from(rows)
    db = database(SHORTEST[form], engine, w=rows)
    for query, searched in (("s(0,Y,D)", graph), ("s(X,0,D)", graph.reverse())):
        result = db.query(query, stats=True)
        found = dict(list(result)) | {0: 0}
        assert found == pytest.approx(networkx.single_source_dijkstra_path_length(searched, 0))
        assert kept(result) < nodes * nodes / 4


@pytest.mark.parametrize("weights", [(0.1, 0.2, 0.3, 0.7, None), (1e16, 1.0, 3.0, 0.1)], ids=str)
@pytest.mark.parametrize("form", SHORTEST)
def test_factoring_does_not_change_the_last_digit_of_a_sum(database, form, weights):
    rows = [*weighted(2, 12, 22, weights), (3, None, 0.1), (None, 4, 0.2)]
    db = database(SHORTEST[form], "sql", w=rows)
    whole = set(db.query("s(X,Y,D)"))
    for node in range(12):
        assert set(db.query("s(X,Y,D)", X=node)) == {row for row in whole if row[0] == node}
        assert set(db.query("s(X,Y,D)", Y=node)) == {row for row in whole if row[1] == node}


@pytest.mark.parametrize(
    ("rules", "query", "expected"),
    [
        ("u(Y) :- e(_,Y), not p(2,Y).", "u(Y)", {(2,), (5,), (None,)}),
        ("u(X,Y) :- e(X,_), e(Y,_), not p(X,Y).", "u(3,Y)", {(1,), (2,), (3,), (None,)}),
        ("c(Y, count(X)) :- p(X,Y).", "p(3,Y), c(Y,N)", {(4, 3)}),
        ("c(X, count()) :- p(X,_).", "c(9,N)", set()),
        ("c(count()) :- p(9,_).", "c(N)", {(0,)}),
        ("m(X, max(Y)) :- p(X,Y).", "m(X,3)", set()),
        ("", "p(1,Y)", {(2,), (3,), (4,), (None,)}),
        ("", "p(null,Y)", {(5,)}),
        ("", "p(X,null)", {(1,), (2,), (3,), (4,)}),
        ("r(X,Z) :- p(X,Y), Z = 4 div (Y - 2).", "r(2,Z)", {(4,), (2,), (None,)}),
    ],
)
def test_negation_aggregates_nulls_and_failures(database, engine, rules, query, expected):
    edges = [(1, 2), (2, 3), (3, 4), (4, None), (None, 5)]
    db = database(CLOSURES["right"] + rules, engine, e=edges)
    assert set(db.query(query)) == expected


def test_a_failure_that_the_goal_needs_is_reported(database, engine):
    db = database(CLOSURES["right"] + "r(X,Z) :- p(X,Y), Z = 4 div (Y - 2).", engine, e=CHAIN)
    with pytest.raises(deductdb.EvaluationError, match="in r: .*Y = 2"):
        db.query("r(1,Z)")


def test_a_repeated_query_is_planned_once_and_sees_other_connections(tmp_path, engine, monkeypatch):
    from deductdb.library import session

    plans = []
    plan_program = session.plan_program
    monkeypatch.setattr(
        session, "plan_program", lambda *a, **k: plans.append(a) or plan_program(*a, **k)
    )
    with closing(sqlite3.connect(tmp_path / "e.db", isolation_level=None)) as other:
        other.executescript("CREATE TABLE e (a, b); INSERT INTO e VALUES (1, 2), (2, 3);")
        with deductdb.connect(tmp_path / "e.db", engine=engine) as db:
            db.execute(CLOSURES["right"])
            assert len(db.query("p(X,Y)", X=1)) == 2
            other.execute("INSERT INTO e VALUES (3, 4)")
            assert sorted(row[-1] for row in db.query("p(X,Y)", X=2)) == [3, 4]
    assert len(plans) == 1
