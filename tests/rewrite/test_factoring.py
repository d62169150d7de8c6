"""Natural ways to write paths that would otherwise derive all pairs."""

from random import Random

import networkx
import pytest

N = 200
RING = [(n, (n + 1) % N, 1 + n % 3) for n in range(N)]
EDGE = "s(X,Y,min(D)) :- w(X,Y,D). "
BODIES = {
    "left": "s(X,Y,A), w(Y,Z,B)",
    "right": "w(X,Y,A), s(Y,Z,B)",
    "double": "s(X,Y,A), s(Y,Z,B)",
}


def derived(result):
    return sum(step.derived for step in result.stats.steps)


def distances(start, backward=False):
    graph = networkx.DiGraph()
    graph.add_weighted_edges_from(RING)
    found = networkx.single_source_dijkstra_path_length(
        graph.reverse() if backward else graph, start
    )
    return {(node, distance) for node, distance in found.items() if node != start}


@pytest.mark.parametrize("form", BODIES)
@pytest.mark.parametrize(("constraint", "most"), [("X != Z", 10**6), ("A + B < 300", 300)])
def test_a_constrained_shortest_path_is_factored(database, engine, form, constraint, most):
    db = database(f"{EDGE} s(X,Z,min(A + B)) :- {BODIES[form]}, {constraint}.", engine, w=RING)
    for query, backward in (("s(7,Y,D)", False), ("s(X,7,D)", True)):
        result = db.query(query, stats=True)
        assert set(result) == {row for row in distances(7, backward) if row[1] < most}
        assert derived(result) < 15 * N


@pytest.mark.parametrize("form", BODIES)
def test_a_path_constraint_holds_where_a_later_step_is_negative(database, engine, form):
    rules = f"{EDGE} s(X,Z,min(D)) :- {BODIES[form]}, D = A + B, D < 10."
    db = database(rules, engine, w=[(1, 2, 6), (2, 3, 6), (3, 4, -5), (0, 1, -5)])
    assert ((4, 7) in set(db.query("s(1,Y,D)"))) == (form != "left")
    assert ((0, 7) in set(db.query("s(X,3,D)"))) == (form != "right")


def test_a_path_constraint_still_ends_a_negative_cycle(database, engine):
    rules = f"{EDGE} s(X,Z,min(A + B)) :- {BODIES['left']}, X != Z."
    db = database(rules, engine, w=[(1, 2, -3), (2, 1, 1)])
    assert list(db.query("s(X,2,D)")) == [(1, -3)]


@pytest.mark.parametrize("body", ["p(X,Y), w(Y,Z,_)", "w(X,Y,_), p(Y,Z)", "p(X,Y), p(Y,Z)"])
def test_paths_between_different_ends_are_factored(database, engine, body):
    db = database(f"p(X,Y) :- w(X,Y,_), X != Y. p(X,Z) :- {body}, X != Z.", engine, w=RING)
    for query in ("p(0,Y)", "p(X,0)"):
        result = db.query(query, stats=True)
        assert sorted(result) == [(n,) for n in range(1, N)] and derived(result) < 10 * N


def test_a_path_constraint_is_kept_where_a_loop_cannot_be_cut_out(database, engine):
    rules = "p(X,Y) :- first(X,Y). p(X,Z) :- p(X,Y), e(Y,Z), X != Z."
    db = database(rules, engine, first=[(1, 2)], e=[(2, 1), (1, 3)])
    assert list(db.query("p(X,3)")) == []


@pytest.mark.parametrize("form", BODIES)
def test_a_min_over_candidate_paths_is_factored(database, engine, form):
    rules = f"p(X,Y,D) :- w(X,Y,D). p(X,Z,A + B) :- {BODIES[form]}. s(X,Y,min(D)) :- p(X,Y,D)."
    db = database(rules, engine, w=RING)
    for query, backward in (("s(7,Y,D), Y != 7", False), ("s(X,7,D), X != 7", True)):
        result = db.query(query, stats=True)
        assert set(result) == distances(7, backward) and derived(result) < 15 * N


def test_alternative_constants_bind(database, engine):
    db = database(f"{EDGE} s(X,Z,min(A + B)) :- {BODIES['right']}.", engine, w=RING)
    result = db.query("s(X,Y,D), X != Y, (X = 3 ; X = P)", P=9, stats=True)
    assert {row[:3] for row in result} == {(x, *row) for x in (3, 9) for row in distances(x)}
    assert derived(result) < 20 * N


def test_a_symmetric_transitive_predicate_is_a_closure(database, engine):
    rng = Random(0)
    edges = [(rng.randrange(60), rng.randrange(60)) for _ in range(40)]
    rules = "p(X,Y) :- e(X,Y). p(70,0). p(X,Y) :- p(Y,X). p(X,Z) :- p(X,Y), p(Y,Z)."
    result = database(rules, engine, e=edges).query("p(X,Y)", stats=True)
    parts = networkx.connected_components(networkx.Graph([*edges, (70, 0)]))
    assert set(result) == {(x, y) for part in parts for x in part for y in part}
    assert derived(result) < 5 * len(result)


def test_a_symmetric_linear_predicate_is_no_closure(database, engine):
    rules = "p(X,Y) :- e(X,Y). p(X,Y) :- p(Y,X). p(X,Z) :- p(X,Y), e(Y,Z)."
    found = set(database(rules, engine, e=[(1, 2), (3, 2)]).query("p(X,Y)"))
    assert found == {(1, 2), (2, 1), (3, 2), (2, 3), (2, 2)}


@pytest.mark.parametrize(
    "start",
    [
        "start(X) :- w(X,8,_). ask(X,Y,D) :- start(X), s(X,Y,D), Y > 19, Y < 21.",
        "trip(7,20). ask(X,Y,D) :- trip(X,Y), s(X,Y,D).",
    ],
)
def test_a_start_that_another_predicate_gives_binds(database, engine, start):
    db = database(f"{EDGE} s(X,Z,min(A + B)) :- {BODIES['left']}. {start}", engine, w=RING)
    result = db.query("ask(X,Y,D)", stats=True)
    assert list(result) == [(7, 20, dict(distances(7))[20])] and derived(result) < 10 * N
