"""Natural ways to write paths that would otherwise derive all pairs."""

from random import Random

import networkx
import pytest

import deductdb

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


@pytest.mark.parametrize("form", BODIES)
@pytest.mark.parametrize("test", ["", ", X != Z", ", A * B > 0.01"])
def test_a_product_of_factors_is_factored(database, engine, form, test):
    rng = Random(1)
    edges = [(rng.randrange(N), rng.randrange(N), rng.random()) for _ in range(4 * N)]
    rules = f"s(X,Y,max(D)) :- w(X,Y,D). s(X,Z,max(A * B)) :- {BODIES[form]}{test}."
    db = database(rules, engine, w=edges)
    for query in ("s(7,Y,D)", "s(X,7,D)"):
        result = db.query(query, stats=True)
        assert len(result) > N / 2
        # All pairs would take 4 N² tuples, and N³ by the doubly recursive rule.
        assert derived(result) < (500 if form == "double" else 100) * N


WEIGHTS = {
    "whole": (0, 1, 2, 3, 5),
    "fractions": (0.1, 0.2, 0.3, 0.7, 1.0),
    "above one": (1, 1.1, 1.3, 2.7),
    "extreme": (1e-120, 1e-90, 0.3, 0.0, 1e16),
    "unsafe": (0.1, 0.7, 2, -1, None),
}
TOTALS = {
    "min(A + B)": "A + B < 2.1",
    "max(A + B)": "A + B > 0.6",
    "min(A * B)": "A * B <= 3",
    "max(A * B)": "A * B >= 0.021",
    "max(least(A, B))": "least(A, B) > 0.2",
}
ENDS_ON_CYCLES = {
    "min(A + B)": ("whole", "fractions", "above one", "extreme"),
    "max(A + B)": (),
    "min(A * B)": ("above one",),
    "max(A * B)": ("fractions",),
    "max(least(A, B))": WEIGHTS,
}


def rows_or_error(db, query, **options):
    try:
        return set(db.query(query, **options))
    except deductdb.EvaluationError as error:
        assert "is negative" in error.message
        return None


@pytest.mark.parametrize("form", ["right", "double"])
@pytest.mark.parametrize("total", TOTALS)
@pytest.mark.parametrize("weights", WEIGHTS)
def test_a_bound_path_has_the_answer_of_the_written_rules(database, form, total, weights):
    rng = Random(f"{form} {total} {weights}")
    ends = [(rng.randrange(9), rng.randrange(9)) for _ in range(20)]
    if weights not in ENDS_ON_CYCLES[total]:
        ends = [(min(pair), max(pair) + 1) for pair in ends]
    edges = [(*pair, rng.choice(WEIGHTS[weights])) for pair in [*ends, (3, None)]]
    for test in ("", ", X != Z", f", {TOTALS[total]}"):
        rules = f"s(X,Y,{total[:3]}(D)) :- w(X,Y,D). s(X,Z,{total}) :- {BODIES[form]}{test}."
        db = database(rules, "sql", w=edges)
        whole = rows_or_error(db, "s(X,Y,D)")
        for node in range(4):
            found = rows_or_error(db, "s(X,Y,D)", X=node)
            assert whole is None or found == {row for row in whole if row[0] == node}


def test_a_negative_factor_on_a_bound_path_is_an_error(database, engine):
    rules = f"s(X,Y,max(D)) :- w(X,Y,D). s(X,Z,max(A * B)) :- {BODIES['right']}."
    db = database(rules, engine, w=[(1, 2, 3), (2, 3, -1), (3, 4, 2), (5, 6, 2), (6, 7, -2)])
    assert rows_or_error(db, "s(1,Y,D)") is None
    assert rows_or_error(db, "s(5,Y,D)") == {(6, 2), (7, -4)}


def test_a_gain_that_only_leads_to_zero_is_no_error(database, engine):
    rules = f"s(X,Y,max(D)) :- out(X,Y,D). s(X,Z,max(A * B)) :- {BODIES['right']}."
    db = database(rules, engine, w=[(1, 2, 2), (2, 1, 2)], out=[(2, 9, 0)])
    assert list(db.query("s(1,Y,D)")) == [(9, 0)]


def test_several_floats_in_a_step_are_factored(database, engine):
    rng = Random(2)
    edges = [(rng.randrange(N), rng.randrange(N), rng.random()) for _ in range(4 * N)]
    db = database(f"{EDGE} s(X,Z,min(A + B + 0.1)) :- {BODIES['right']}.", engine, w=edges)
    result = db.query("s(7,Y,D)", stats=True)
    assert set(result) == set(db.query("s(7,Y,D)", magic=False, engine="native"))
    assert derived(result) < 100 * N
