"""A recursive min or max expands each group a few times at most, however its nodes are named."""

from random import Random

import networkx
import pytest

import deductdb

N = 2000
PATHS = "d(S, 0) :- start(S). d(Y, {}(D + W)) :- d(X, D), w(X, Y, W)."
CHAIN = [(n, n + 1, 1) for n in range(N)]
HUB = CHAIN + [(0, n, 3 * n) for n in range(2, N)]
TASKS = [(n, n + k, (7 * n + k) % 9 + 1) for n in range(N) for k in (1, 2, 3)]


@pytest.fixture(params=["in order", "shuffled", "text"])
def name(request):
    numbers = list(range(2 * N + 3))
    if request.param != "in order":
        Random(0).shuffle(numbers)
    return [f"the node {n}" for n in numbers] if request.param == "text" else numbers


def derived(result):
    return sum(step.derived for step in result.stats.steps)


def renamed(edges, name):
    return sorted((name[a], name[b], weight) for a, b, weight in edges)


def lengths(edges, start, sign=1):
    graph = networkx.DiGraph()
    graph.add_weighted_edges_from((a, b, sign * weight) for a, b, weight in edges)
    found = networkx.goldberg_radzik(graph, start)[1]
    return {(node, sign * length) for node, length in found.items()}


@pytest.mark.parametrize(
    ("function", "edges", "times"),
    [
        ("min", HUB, 3),
        ("min", [(a, b, w / 4) for a, b, w in HUB] + [(b, a, 1) for a, b, _ in CHAIN], 3),
        ("max", [(a, b, -w) for a, b, w in HUB], 3),
        ("max", TASKS, 4),
        ("min", [(a, b, -w) for a, b, w in TASKS], 4),
    ],
    ids=["hub", "hub with cycles", "hub by max", "critical path", "negative weights"],
)
def test_best_paths_take_linear_work(database, name, function, edges, times):
    edges = renamed(edges, name)
    db = database(PATHS.format(function), "native", w=edges, start=[(name[0],)])
    result = db.query("d(X, D)", stats=True)
    assert set(result) == lengths(edges, name[0], 1 if function == "min" else -1)
    assert derived(result) < times * len(edges)


@pytest.mark.parametrize(
    "step",
    [
        "depth(C, max(D + 1)) :- w(P, C, _), depth(P, D).",
        "via(C, max(D + 1)) :- w(P, C, _), depth(P, D). depth(C, max(D)) :- via(C, D).",
        "via(C, P, D + 1) :- w(P, C, _), depth(P, D). depth(C, max(D)) :- via(C, _, D).",
    ],
)
def test_depth_in_a_long_history_takes_linear_work(database, name, step):
    db = database(f"depth(P, max(0)) :- w(P, _, _). {step}", "native", w=renamed(CHAIN, name))
    result = db.query("depth(C, D)", stats=True)
    assert set(result) == {(name[n], n) for n in range(N + 1)}
    assert derived(result) < 10 * N


def test_labels_of_any_kind_spread_in_linear_work(database, name):
    rules = "c(X, min(L)) :- tag(X, L). c(Y, min(L)) :- c(X, L), (w(X, Y, _) ; w(Y, X, _))."
    tags = [(name[n], f"the label {n:05}" if n else 0.5) for n in range(N + 1)]
    result = database(rules, "native", w=renamed(CHAIN, name), tag=tags).query("c(X,L)", stats=True)
    assert set(result) == {(node, 0.5) for node, _ in tags}
    assert derived(result) < 10 * N


def test_a_group_with_many_successors_is_not_expanded_in_every_round(database):
    into = [(n, -1, 2 * (N - n)) for n in range(N)]
    out = [(-1, N + n, 1) for n in range(1, N)] + [(0, N + n, 1) for n in range(1, N)]
    db = database(PATHS.format("min"), "native", w=CHAIN + into + out, start=[(0,)])
    result = db.query("d(X, D)", stats=True)
    assert set(result) == lengths(CHAIN + into + out, 0) and derived(result) < 50 * N


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("body", ["s(X,Y,A), w(Y,Z,B)", "s(X,Y,A), s(Y,Z,B)"])
def test_cycles_with_negative_weights_give_the_answer_of_plain_rounds(database, seed, body):
    rng = Random(seed)
    height = [rng.randrange(200) for _ in range(40)]
    ends = [(n, (n + rng.randint(-2, 5)) % 40) for n in range(40) for _ in range(4)]
    edges = [(a, b, height[a] - height[b] + rng.randrange(9) ** 2) for a, b in ends]
    db = database(f"s(X,Y,min(D)) :- w(X,Y,D). s(X,Z,min(A + B)) :- {body}.", "native", w=edges)
    assert set(db.query("s(X,Y,D)")) == set(db.query("s(X,Y,D)", strategy="seminaive"))


def test_a_long_cycle_that_improves_for_ever_meets_the_limit(database):
    db = database(PATHS.format("max"), "native", w=[*TASKS, (N, 0, 1)], start=[(0,)])
    with pytest.raises(deductdb.LimitError, match="keeps inventing values"):
        db.query("d(X, D)", max_work=100_000)
