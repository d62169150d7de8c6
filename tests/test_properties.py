"""Every engine and algorithm against the reference evaluator, on random programs and graphs."""

from random import Random

import networkx
import pytest
from hypothesis import given

import deductdb
from tests.reference.checking import assert_agrees, examples, sqlite_file
from tests.reference.generator import (
    AROUND_CLOSURES,
    AROUND_FAILURES,
    AROUND_LISTS,
    AROUND_REPORTS,
    best,
    programs,
)

ENGINES = ["native", "sql"]
ALGORITHMS = [
    {"magic": False},
    {"strategy": "seminaive"},
    {"strategy": "naive"},
    {"strategy": "naive", "magic": False},
]
CLOSURES = ["auto", "off", "itc", "tccr"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "tables.db"


@pytest.fixture
def eager_threads(monkeypatch):
    monkeypatch.setenv("DEDUCTDB_STEPS_ALONE", "0")


@examples(90)
@given(program=programs())
def test_engines(path, program):
    engines = [{"engine": engine} for engine in (*ENGINES, "auto")]
    assert_agrees(program, sqlite_file(program, path), engines)


@examples(30)
@given(program=programs(shapes=AROUND_FAILURES))
def test_guards_and_failures(path, program):
    assert_agrees(program, sqlite_file(program, path), [{"engine": e} for e in ENGINES])


@examples(60)
@given(program=programs(shapes=AROUND_REPORTS))
def test_order_and_aggregates(path, program):
    assert_agrees(program, sqlite_file(program, path), [{"engine": e} for e in ENGINES])


@examples(30)
@given(program=programs(shapes=(best,)))
def test_best_paths(path, program):
    assert_agrees(program, sqlite_file(program, path), [{"engine": e} for e in ENGINES])


@pytest.mark.usefixtures("eager_threads")
@examples(60)
@given(program=programs(shapes=AROUND_LISTS))
def test_lists_and_records(path, program):
    options = [{"engine": "native", "threads": 2}, {"engine": "sql"}]
    assert_agrees(program, sqlite_file(program, path), options)


@pytest.mark.parametrize("options", ALGORITHMS, ids=str)
@examples(15)
@given(program=programs())
def test_strategies_and_magic(path, options, program):
    assert_agrees(program, sqlite_file(program, path), [{"engine": e, **options} for e in ENGINES])


@pytest.mark.parametrize("magic", [True, False])
@pytest.mark.parametrize("closure", CLOSURES)
@examples(8)
@given(program=programs(shapes=AROUND_CLOSURES))
def test_closure_operators(path, closure, magic, program):
    options = [{"engine": engine, "closure": closure, "magic": magic} for engine in ENGINES]
    assert_agrees(program, sqlite_file(program, path), options)


@pytest.mark.usefixtures("eager_threads")
@examples(30)
@given(program=programs())
def test_threads(path, program):
    options = [{"engine": "native", "threads": threads} for threads in (1, 2)]
    assert_agrees(program, sqlite_file(program, path), options)


@pytest.mark.usefixtures("eager_threads")
@examples(20)
@given(program=programs(shapes=AROUND_REPORTS))
def test_aggregates_on_threads(path, program):
    assert_agrees(program, sqlite_file(program, path), [{"engine": "native", "threads": 3}])


def random_edges(seed, nodes, count):
    """Skewed, so that a few nodes have long lists and the rest short ones."""
    rng = Random(seed)
    return [(int(nodes * rng.random() ** 2), rng.randrange(nodes)) for _ in range(count)]


def closure_of(graph):
    return set(networkx.transitive_closure(graph).edges)


def distances_of(graph):
    lengths = networkx.all_pairs_shortest_path_length(graph)
    return {(source, *found) for source, row in lengths for found in row.items()}


def components_of(graph):
    return {(n, min(part)) for part in networkx.weakly_connected_components(graph) for n in part}


def triangles_of(graph):
    return {(a, b, c) for a, b in graph.edges for c in graph[b] if c in graph[a]}


GRAPH_PROGRAMS = {
    "left": ("p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), e(Y,Z).", "p(X,Y)", closure_of),
    "right": ("p(X,Y) :- e(X,Y). p(X,Z) :- e(X,Y), p(Y,Z).", "p(X,Y)", closure_of),
    "double": ("p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), p(Y,Z).", "p(X,Y)", closure_of),
    "mutual": (
        "odd(X,Y) :- e(X,Y). odd(X,Z) :- even(X,Y), e(Y,Z). even(X,Z) :- e(X,Y), odd(Y,Z).",
        "odd(X,Y) ; even(X,Y)",
        closure_of,
    ),
    "distances": (
        "d(X,X,0) :- e(X,_) ; e(_,X). d(X,Z,min(D)) :- d(X,Y,C), e(Y,Z), D = C + 1.",
        "d(X,Y,D)",
        distances_of,
    ),
    "components": (
        "n(X,Y) :- e(X,Y) ; e(Y,X). c(X,min(X)) :- n(X,_). c(Y,min(L)) :- c(X,L), n(X,Y).",
        "c(X,L)",
        components_of,
    ),
    "triangles": ("t(A,B,C) :- e(A,B), e(B,C), e(A,C).", "t(A,B,C)", triangles_of),
}


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize(("nodes", "count"), [(1500, 1300), (90, 400)], ids=["sparse", "dense"])
@pytest.mark.parametrize("name", GRAPH_PROGRAMS)
def test_larger_graphs(name, nodes, count):
    rules, query, solve = GRAPH_PROGRAMS[name]
    edges = random_edges(name, nodes, count)
    expected = solve(networkx.DiGraph(edges))
    closures = CLOSURES if solve is closure_of and name != "mutual" else ["auto"]
    runs = [{"engine": "native", "closure": c, "threads": n} for c in closures for n in (1, 2)]
    for options in [*runs, {"engine": "sql"}]:
        with deductdb.connect(**options) as db:
            db.register("e", edges)
            db.execute(rules)
            result = db.query(query)
            assert (len(result), set(result)) == (len(expected), expected), options
