"""Relations large enough to grow every structure and to be shared out, against plain Python."""

import math
from collections import Counter, defaultdict
from functools import cache
from random import Random

import networkx
import pytest

import deductdb

LABELS = {
    "close": lambda n: n,
    "scattered": lambda n: n * 7919 % 200_003,
    "huge": lambda n: (n - 50) * 2**40,
    "text": lambda n: f"né\n{n}",
    "float": lambda n: n / 2,
}


@pytest.fixture(params=[1, 2, 5], ids="{} threads".format)
def db(request, monkeypatch):
    monkeypatch.setenv("DEDUCTDB_STEPS_ALONE", "0")
    with deductdb.connect(engine="native", threads=request.param) as db:
        yield db


def pairs(seed, nodes, count, label=LABELS["close"]):
    rng = Random(seed)
    return [(label(rng.randrange(nodes)), label(rng.randrange(nodes))) for _ in range(count)]


def grouped(rows):
    groups = defaultdict(list)
    for key, value in rows:
        groups[key].append(value)
    return groups


def assert_rows(result, expected):
    assert len(result) == len(expected)
    assert set(result) == set(expected)


@cache
def graph_and_closure(label):
    edges = pairs(1, 400, 520, LABELS[label])
    return edges, set(networkx.transitive_closure(networkx.DiGraph(edges)).edges)


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize("closure", ["auto", "off"])
@pytest.mark.parametrize("rule", ["p(X, Y), e(Y, Z)", "p(X, Y), p(Y, Z)"])
def test_closure(db, label, closure, rule):
    edges, expected = graph_and_closure(label)
    db.register("e", edges)
    db.execute(f"p(X, Y) :- e(X, Y). p(X, Z) :- {rule}.")
    db.configure(closure=closure)
    assert_rows(db.query("p(X, Y)"), expected)


@pytest.mark.parametrize("label", ["close", "scattered"])
def test_mutual_recursion_with_every_arrangement(db, label):
    tables = {
        name: pairs(seed, 500, count, LABELS[label])
        for seed, (name, count) in enumerate(
            {"new": 250, "copy": 400, "get": 90, "put": 90}.items()
        )
    }
    for name, rows in tables.items():
        db.register(name, rows)
    db.execute("""
        to(V, O) :- new(V, O).
        to(V, O) :- copy(V, W), to(W, O).
        to(V, O) :- get(V, W), to(W, B), heap(B, O).
        heap(B, O) :- put(V, W), to(V, B), to(W, O).
    """)
    to, size = set(tables["new"]), 0
    while len(to) > size:
        size, of = len(to), grouped(to)
        heap = grouped({(b, o) for v, w in tables["put"] for b in of[v] for o in of[w]})
        to |= {(v, o) for v, w in tables["copy"] for o in of[w]}
        to |= {(v, o) for v, w in tables["get"] for b in of[w] for o in heap[b]}
    assert size > 2000
    assert_rows(db.query("to(V, O)"), to)


@pytest.mark.parametrize("label", ["close", "scattered", "float"])
def test_cyclic_joins_and_negation(db, label):
    edges = set(pairs(2, 300, 6000, LABELS[label]))
    after = grouped(edges)
    db.register("e", list(edges))
    paths = [(a, b, c) for a, b in edges for c in after[b]]
    assert_rows(db.query("e(A, B), e(B, C), e(A, C)"), [p for p in paths if p[::2] in edges])
    assert_rows(
        db.query("e(A, _B), e(_B, C), not e(C, A)"),
        {(a, c) for a, _, c in paths if (c, a) not in edges},
    )


def test_wide_rows_in_recursion(db):
    edges = pairs(3, 300, 340)
    db.register("e", edges)
    db.execute(
        "w(X, Y, X, 0) :- e(X, Y). w(X, Z, Y, M) :- w(X, Y, _, N), e(Y, Z), M = (N + 1) mod 3."
    )
    after = grouped(edges)
    expected = new = {(x, y, x, 0) for x, y in edges}
    while new:
        new = {(x, z, y, (n + 1) % 3) for x, y, _, n in new for z in after[y]} - expected
        expected = expected | new
    assert_rows(db.query("w(A, B, C, D)"), expected)


def test_one_large_set(db):
    edges = pairs(4, 30_000, 50_000, LABELS["scattered"])
    starts = {a for a, _ in edges[:20]}
    db.register("e", edges)
    db.register("s", [(each,) for each in starts])
    db.execute("r(X) :- s(X). r(Y) :- r(X), e(X, Y). last(X) :- r(X), not e(X, _).")
    graph = networkx.DiGraph(edges)
    reached = set().union(*networkx.bfs_layers(graph, list(starts)))
    assert_rows(db.query("last(X)"), [(each,) for each in reached if not graph.out_degree(each)])


def test_many_groups(db):
    rng = Random(5)
    amounts = [0.1, 1e17, -1e17, 3, 2.5e-9, 7]
    rows = [(rng.randrange(9000), rng.choice(amounts)) for _ in range(40_000)]
    db.register("t", rows)
    db.execute("g(K, count(), count_distinct(V), min(V), max(V), sum(V)) :- t(K, V).")
    expected = [
        (key, len(values), len(set(values)), min(values), max(values), math.fsum(values))
        for key, values in grouped(rows).items()
    ]
    assert_rows(db.query("g(K, A, B, C, D, E)"), expected)


def test_a_sum_may_overflow_on_the_way(db):
    db.register("t", [(2**62,)] * 300 + [(-(2**62),)] * 300 + [(600,), (1,)] * 2)
    db.execute("s(sum(V), avg(V)) :- t(V).")
    assert list(db.query("s(S, A)")) == [(1202, 1202 / 604)]


def test_shortest_paths(db):
    rng = Random(6)
    graph = networkx.DiGraph()
    graph.add_weighted_edges_from((a, b, rng.randrange(1, 99)) for a, b in pairs(6, 2000, 9000))
    start = next(iter(graph))
    db.register("w", list(graph.edges(data="weight")))
    db.execute(f"d({start}, 0). d(Y, min(A + B)) :- d(X, A), w(X, Y, B).")
    assert_rows(
        db.query("d(X, D)"), networkx.single_source_dijkstra_path_length(graph, start).items()
    )


@pytest.mark.parametrize("label", ["close", "huge", "text", "float"])
def test_joins_on_inequalities(db, label):
    spans = pairs(7, 300, 150, LABELS[label])
    points = {point for point, _ in pairs(8, 300, 150, LABELS[label])}
    db.register("span", [*spans, (None, spans[0][0]), (spans[0][0], None)])
    db.register("point", [(each,) for each in [*points, None]])
    db.execute("""
        kept(P) :- point(P).
        inside(P, count()) :- kept(P), span(A, B), A <= P, P < B.
        holds(A, B) :- span(A, B), not (kept(P), P > A, P <= B).
    """)
    counts = Counter(p for p in points for a, b in spans if a <= p < b)
    assert_rows(db.query("inside(P, N)"), counts.items())
    empty = {(a, b) for a, b in spans if not any(a < p <= b for p in points)}
    assert_rows(db.query("holds(A, B), A != null, B != null"), empty)
    assert len(db.query("point(P), point(Q), Q >= P")) == len(points) * (len(points) + 1) // 2


def test_a_bound_that_fails_is_still_an_error(db):
    db.execute("n(X) :- range(X, -200, 200).")
    assert len(db.query("n(X), n(Y), X != 150, Y > X, Y < X + 3 + 0 / (X - 150)")) == 795
    with pytest.raises(deductdb.Error, match="150"):
        db.query("n(X), n(Y), Y > X, Y < X + 3 + 0 / (X - 150)")


def test_bytes_of_text_as_souffle_counts_them(db, tmp_path):
    program = tmp_path / "cut.dl"
    program.write_text(
        """
        .decl cut(start: number, size: number, text: symbol, length: number)
        cut(i, n, t, strlen(t)) :- i = range(-1, 7), n = range(-1, 7), t = substr("abcde", i, n).
        .decl wide(text: symbol)
        wide(substr("aéb", 1, 2)).
        """,
        encoding="utf-8",
    )
    db.load(program, dialect="souffle")
    spans = [(i, n) for i in range(-1, 7) for n in range(-1, 7)]
    texts = ["" if i < 0 else "abcde"[i:] if n < 0 else "abcde"[i : i + n] for i, n in spans]
    expected = [(*span, text, len(text)) for span, text in zip(spans, texts, strict=True)]
    assert_rows(db.query("cut(I, N, T, L)"), expected)
    assert list(db.query("wide(T)")) == [("é",)]
