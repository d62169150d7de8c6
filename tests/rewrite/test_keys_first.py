"""`arg_min` and `arg_max` in recursion."""

from random import Random

import networkx
import pytest

import deductdb

ROUTE = """
route(0, 0, [0]).
route(Y, min(D + W), arg_min(append(P, Y), D + W)) :- route(X, D, P), road(X, Y, W).
"""
PREVIOUS = "via(0, 0, -1). via(Y, min(D + W), arg_min(X, D + W)) :- via(X, D, _), road(X, Y, W)."
PAIRS = {
    "left": "arg_min(append(P, Z), A + B)) :- r(X, Y, A, P), road(Y, Z, B).",
    "right": "arg_min([X | P], A + B)) :- road(X, Y, A), r(Y, Z, B, P).",
}


def roads(nodes, weights=(0, 1, 2, 3), seed=0):
    rng = Random(seed)
    ends = {(rng.randrange(nodes), rng.randrange(nodes)) for _ in range(4 * nodes)} | {(0, 1)}
    return [(a, b, rng.choice(weights)) for a, b in sorted(ends)]


def graph_of(edges):
    graph = networkx.DiGraph()
    graph.add_weighted_edges_from(edges)
    return graph


@pytest.mark.parametrize("weights", [(0, 1, 2, 3), (0.1, 0.7, 0.0), range(100)], ids=str)
def test_each_route_is_a_shortest_path(database, weights):
    edges = roads(300, weights)
    graph = graph_of(edges)
    rows = list(database(ROUTE, road=edges).query("route(X, D, P)"))
    assert {row[:2] for row in rows} == set(
        networkx.single_source_dijkstra_path_length(graph, 0).items()
    )
    for node, length, path in rows:
        assert (path[0], path[-1], networkx.path_weight(graph, path, "weight")) == (0, node, length)


def test_routes_derive_less_than_twice_what_distances_do(database):
    rules = ROUTE + "d(0, 0). d(Y, min(D + W)) :- d(X, D), road(X, Y, W)."
    db = database(rules, "native", road=roads(3000, range(100)))
    routes, distances = (
        sum(step.derived for step in db.query(query, stats=True).stats.steps)
        for query in ("route(X, D, P)", "d(X, D)")
    )
    assert routes < 1.5 * distances


@pytest.mark.parametrize("strategy", [None, "naive"])
def test_ties_go_to_the_first_found_on_every_executor(database, engine, strategy):
    edges = [(0, 5, 1), (0, 4, 1), (5, 9, 1), (4, 9, 1), (4, 1, 0), (1, 9, 1), (9, 9, 0)]
    db = database(PREVIOUS, engine, road=edges)
    assert list(db.query("via(9, D, X)", strategy=strategy)) == [(2, 4)]


def test_a_bound_goal_has_the_route_of_the_whole_answer(database):
    db = database(ROUTE, road=roads(40))
    for row in db.query("route(X, D, P)"):
        assert list(db.query("route(X, D, P)", X=row[0])) == [row]


@pytest.mark.parametrize("form", ["left", "right"])
def test_routes_between_all_pairs(database, form):
    edges = roads(60, range(1, 9))
    graph = graph_of(edges)
    rules = (
        f"r(X, Y, min(W), arg_min([X, Y], W)) :- road(X, Y, W). r(X, Z, min(A + B), {PAIRS[form]}"
    )
    db = database(rules, "native", road=edges)
    rows = set(db.query("r(X, Z, D, P), X != Z"))
    assert len(rows) == sum(len(networkx.descendants(graph, node)) for node in graph)
    for start, end, length, path in rows:
        assert (path[0], path[-1]) == (start, end)
        assert length == networkx.path_weight(graph, path, "weight")
        assert length == networkx.dijkstra_path_length(graph, start, end)
    for query, end in (("r(7, Z, D, P), Z != 7", 0), ("r(X, 7, D, P), X != 7", 1)):
        result = db.query(query, stats=True)
        assert set(result) == {(row[1 - end], *row[2:]) for row in rows if row[end] == 7}
        assert sum(step.derived for step in result.stats.steps) < 25 * len(edges)


def test_the_critical_path_itself(database):
    rules = """
    p(0, 0, [0]). p(Y, max(D + W), arg_max(append(P, Y), D + W)) :- p(X, D, P), road(X, Y, W).
    """
    edges = [(n, n + k, 3 if k == 1 else 5) for n in range(3000) for k in (1, 2)]
    assert list(database(rules, road=edges).query("p(3000, D, P)")) == [(9000, tuple(range(3001)))]


def test_a_key_that_rests_only_on_itself_still_gets_a_value(database, engine):
    rules = """
    v(1, 8, start). v(Y, min(D div 2), arg_min(L, D div 2)) :- v(X, D, _), road(X, Y, L).
    """
    db = database(rules, engine, road=[(1, 1, "loop"), (1, 2, "out")])
    assert set(db.query("v(X, D, L)")) == {(1, 0, "loop"), (2, 0, "out")}


def test_candidates_may_have_a_predicate_of_their_own(database):
    rules = """
    way(0, 0, [0]). way(Y, D + W, append(P, Y)) :- route(X, D, P), road(X, Y, W).
    route(X, min(D), arg_min(P, D)) :- way(X, D, P).
    """
    db = database(rules, road=[(0, 1, 4), (1, 2, 1), (0, 2, 9), (2, 0, 0), (2, 2, 0)])
    assert list(db.query("route(2, D, P)")) == [(5, (0, 1, 2))]


def test_a_value_may_be_built_from_the_key(database):
    rules = ROUTE.replace("append(P, Y)", "append(P, D + W)")
    db = database(rules, road=[(0, 1, 4), (1, 2, 1), (0, 2, 9)])
    assert list(db.query("route(2, _, P)")) == [((0, 4, 5),)]


@pytest.mark.parametrize("use", [", length(P) < 3", ", not Y in P", ", road(P, _, _)"])
def test_nothing_else_may_depend_on_the_value(database, use):
    with pytest.raises(deductdb.ProgramError, match="P holds an arg_min or arg_max"):
        database(ROUTE.rstrip()[:-1] + use + ".", road=[(0, 1, 1)]).query("route(X, D, P)")


def test_why_follows_the_route(database):
    edges = [(0, 1, 1), (0, 2, 1), (1, 3, 1), (2, 3, 1), (3, 3, 0), (3, 0, 0)]
    proof = str(database(ROUTE, road=edges).why("route(3, D, P)"))
    assert "route(3, 2, [0, 1, 3])" in proof and "road(1, 3, 1)" in proof
    assert "road(2, 3, 1)" not in proof
