"""Each kind of stratum on several partitions: its answer, and where its rows go."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from decimal import Decimal
from random import Random

import pytest

import deductdb
from deductdb.algebra.partitioning import branches
from deductdb.execution.cluster import backend, batches, recursion, uploading
from deductdb.execution.cluster.holdings import WorkerRelations
from deductdb.syntax.reader import parse_program

pytestmark = pytest.mark.usefixtures("simulated")

POINTS_TO = """
    points(Y, X) :- address(Y, X).
    points(Y, X) :- assign(Y, Z), points(Z, X).
    points(Y, W) :- load(Y, X), points(X, Z), points(Z, W).
    points(Z, W) :- store(Y, X), points(Y, Z), points(X, W).
"""
LIVENESS = "live(V, P) :- use(V, P). live(V, P) :- live(V, Q), flow(P, Q), not def(V, P)."


def pairs(seed, count, nodes, label=int):
    """Within runs of 20 neighbouring nodes, so that recursions stay small."""
    rng = Random(seed)
    firsts = (rng.randrange(nodes) for _ in range(count))
    return [(label(a), label(a - a % 20 + rng.randrange(20))) for a in firsts]


def ask(rules, query, tables, functions=(), **options):
    with deductdb.connect(engine="native", **options) as db:
        for name, rows in tables.items():
            db.register(name, rows)
        for function in functions:
            db.function(function)
        db.execute(rules)
        return db.query(query, stats=True)


def agreed_notes(rules, query, tables, workers=4, **options):
    """The statistics of a run on a cluster, whose rows have been compared with one process's."""
    expected = Counter(map(repr, ask(rules, query, tables, **options)))
    result = ask(rules, query, tables, cluster=workers, **options)
    assert expected and Counter(map(repr, result)) == expected
    assert result.stats.executor == "cluster"
    return "\n".join(result.stats.notes)


def shares(notes):
    return [int(each) for each in re.findall(r"a share of (\d+)%", notes)]


@pytest.mark.parametrize(
    "label", [int, "v{}".format, lambda n: n * 2**40], ids=["int", "text", "big"]
)
@pytest.mark.parametrize("shared_bytes", [2**20, 1], ids=["shared", "unshared"])
@pytest.mark.usefixtures("all_large")
def test_nonlinear_recursion_is_spread_evenly(label, shared_bytes, monkeypatch):
    monkeypatch.setattr(uploading, "MOST_SHARED_BYTES", shared_bytes)
    names = "address", "assign", "load", "store"
    tables = {name: pairs(name, 900, 2000, label) for name in names}
    notes = agreed_notes(POINTS_TO, "points(X, Y)", tables)
    assert re.search(r"round 2: [1-9][\d,]* tuples and [1-9][\d,]* bytes sent", notes)
    assert len(shares(notes)) == 4 and max(shares(notes)) <= 30


def test_neighbouring_values_stay_together_and_travel_as_words():
    rng = Random(1)
    edges = [(n, n - n % 40 + rng.randrange(40)) for n in range(0, 40_000) for _ in range(2)]
    rules = "p(X, Y) :- e(X, Y). p(X, Y) :- p(Z, X), e(Y, Z). n(count(), max(Y)) :- p(_, Y)."
    result = ask(rules, "n(N, Y)", {"e": edges}, cluster=2)
    assert list(result) == list(ask(rules, "n(N, Y)", {"e": edges}))
    assert result.stats.bytes_sent < 4 * next(iter(result))[0]


def test_rounds_add_the_same_rows_as_in_one_process(all_large):
    rules = "s(X, Y) :- e(P, X), e(P, Y). s(X, Y) :- e(A, X), s(A, B), e(B, Y)."
    tables = {"e": pairs(1, 500, 400)}
    alone, spread = (ask(rules, "s(X, Y)", tables, cluster=n).stats for n in (None, 3))
    assert spread.steps[-1].new_rows == alone.steps[-1].new_rows and spread.bytes_sent


@pytest.mark.parametrize(
    ("rules", "query"),
    [
        (LIVENESS, "live(V, P)"),
        (
            "odd(V, P) :- use(V, P). even(P, V) :- odd(V, Q), flow(Q, P)."
            "odd(V, P) :- even(Q, V), flow(Q, P), not def(V, P).",
            "odd(V, P)",
        ),
        (
            "t(V, P, Q) :- use(V, P), flow(P, Q). t(V, P, R) :- t(V, P, Q), t(V, Q, R).",
            "t(A, B, C)",
        ),
        (
            "d(V, P, 0) :- use(V, P). d(V, P, min(N)) :- d(V, Q, M), flow(Q, P), N = M + 1.",
            "d(V, P, N)",
        ),
    ],
    ids=["linear", "mutual", "non-linear", "min"],
)
@pytest.mark.usefixtures("all_large")
def test_a_pivot_exchanges_nothing(rules, query):
    notes = agreed_notes(rules, query, {n: pairs(n, 1500, 1000) for n in ("use", "flow", "def")})
    assert "by a pivot, 0 tuples and 0 bytes sent" in notes and "round 1" not in notes
    assert max(shares(notes)) <= 35


STAR = [(0, n) for n in range(1, 3000)] + [(n, n + 1) for n in range(1, 3000, 10)]
TREE = [(n // 3, n) for n in range(1, 4000)]


@pytest.mark.parametrize(
    ("rules", "edges"),
    [
        ("p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z).", STAR),
        ("p(Y, X) :- e(X, Y). p(X, Z) :- p(X, Y), p(Y, Z), X > 0.", STAR),
        ("p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), p(Y, Z), Z > 0.", STAR),
        ("p(X, Y) :- e(X, Y), Y = 1. p(X, Z) :- p(X, Y), e(Y, Z).", TREE),
        (
            "p(X, Y) :- e(X, Y), Y < 9. p(0, Z) :- p(_, Y), e(Y, Z)."
            "p(X, Z) :- p(Y, Z), p(X, Y), X < 0.",
            TREE,
        ),
    ],
    ids=["hub of a closure", "hot join key", "hot on the other side", "one source", "hot later"],
)
@pytest.mark.parametrize("closure", ["auto", "tcpo"])
def test_a_hot_key_is_not_left_to_one_worker(rules, edges, closure, monkeypatch):
    """The shares are those with which the rounds ended, and not only those of the result."""
    monkeypatch.setattr(WorkerRelations, "rebalance", lambda *_: None)
    notes = agreed_notes(rules, "p(X, Y)", {"e": edges}, closure=closure, magic=False)
    assert max(shares(notes)) <= 40


def test_a_recursion_is_partitioned_anew_when_a_value_turns_hot(monkeypatch):
    monkeypatch.setattr(WorkerRelations, "rebalance", lambda *_: None)
    rules = """
        p(X, Y) :- e(X, Y), Y < 200.
        p(0, Z) :- p(_, Y), e(Y, Z).
        p(X, Z) :- p(X, Y), p(X, Z), Y < 0.
    """
    notes = agreed_notes(rules, "p(X, Y)", {"e": TREE}, magic=False)
    assert "partitioned anew after round" in notes and max(shares(notes)) <= 40


def test_writes_and_proofs_work_with_a_cluster(tmp_path):
    with deductdb.connect(tmp_path / "t.db", cluster=2) as db:
        db.execute("e(1, 2). e(2, 3). p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), p(Y, Z).")
        db.materialize("p")
        assert "e(2, 3)" in str(db.why("p(1, 3)"))
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        assert sorted(connection.execute("SELECT * FROM p")) == [(1, 2), (1, 3), (2, 3)]


@pytest.mark.parametrize(
    "rule",
    [
        "r(Y, W) :- e(X, Y), f(X, W).",
        "r(W, count()) :- f(X, W), e(X, _).",
        "r(Y, W) :- e(X, Y), f(X, W), e(Y, _).",
        "r(X, sum(Y)) :- e(X, Y).",
        "r(X, W) :- f(X, W), not e(X, W).",
    ],
)
@pytest.mark.usefixtures("all_large")
def test_joins_and_groups_on_a_hot_key(rule):
    notes = agreed_notes(rule, "r(A, B)", {"e": STAR, "f": [(n // 10, n) for n in range(40)]})
    if rule.startswith("r(Y"):
        assert max(map(int, re.findall(r"(\d+)%", notes.partition("shares of")[2]))) <= 40


@pytest.mark.parametrize(
    "made",
    [
        'concat("n", to_text(N mod 37))',
        "(N mod 37) * 100000000000",
        "(N mod 37) / 4.0",
        "[N mod 37, [N mod 2]]",
        '{name: to_text(N mod 37), "parts": [1, 2]}',
        "(N mod 37) * D",
        "[(N mod 37) * D]",
    ],
)
@pytest.mark.usefixtures("all_large")
def test_values_made_on_different_workers_agree(made):
    rules = f"""
        a(V, N) :- n(N), d(D), V = {made}.
        b(V, M) :- n(M), d(D), N = M + 500, V = {made}.
        r(V, count()) :- a(V, N), b(V, M), N < M.
    """
    tables = {"n": [(n,) for n in range(300)], "d": [(Decimal("0.123456789012345678901"),)]}
    agreed_notes(rules, "r(V, N)", tables)


def test_deep_and_long_lists_travel(all_large):
    rules = """
        deep(0, [], []).
        deep(M, [D], [N | L]) :- deep(N, D, L), N < 60, M = N + 1.
        r(N, count()) :- deep(N, D, L), deep(M, D, L), deep(_, _, [M | L]).
    """
    agreed_notes(rules, "r(N, C)", {})


def test_numbers_keep_their_kinds_on_the_way_to_a_sum(all_large):
    tables = {"e": [(1, n, 1) for n in range(9)] + [(1, 9, 1.0)], "f": [(n, 0) for n in range(10)]}
    agreed_notes("r(K, sum(V)) :- e(G, N, V), f(N, K), e(G, K, _).", "r(K, S)", tables)


@pytest.mark.parametrize(
    "rule",
    [
        "r(X) :- f(X), e(_, 5), not e(7, 7).",
        "r(X) :- f(X), not e(_, 5). r(1).",
        "r(X) :- f(Y), N = count { e(_, _) }, X = N + Y.",
        "r(X) :- X = sum { Y : e(_, Y), Y < 9 }.",
        "r(0). r(Y) :- r(X), f(Y), Y = X + 1, not e(7, 7).",
    ],
)
def test_an_uncorrelated_subquery_copies_no_large_relation(rule, monkeypatch):
    monkeypatch.setattr(branches, "MOST_ROWS_TO_COPY", 100)
    tables = {"e": TREE, "f": [(n,) for n in range(5)]}
    result = ask(rule, "r(X)", tables, cluster=3)
    assert set(result) == set(ask(rule, "r(X)", tables)) != set()
    assert result.stats.bytes_sent < len(TREE)


def test_recursive_min_with_exchanges(all_large):
    rules = """
        d(X, Y, min(C)) :- e(X, Y), C = (X * Y) mod 7 + 1.
        d(X, Z, min(C)) :- d(X, Y, A), d(Y, Z, B), C = A + B.
    """
    assert "round 2" in agreed_notes(rules, "d(X, Y, C)", {"e": pairs(1, 500, 400)}, magic=False)


def test_thin_rounds_move_to_one_worker(monkeypatch):
    monkeypatch.setattr(recursion, "MOST_THIN_ROUNDS", 5)
    rules, tables = "r(0). r(Y) :- r(X), e(X, Y).", {"e": [(n, n + 1) for n in range(3000)]}
    notes = agreed_notes(rules, "r(X)", tables)
    assert "after round 6 on the first site, since each round found only a few rows" in notes
    assert max(shares(notes)) <= 30
    assert sum(ask(rules, "r(X)", tables, cluster=2).stats.steps[0].new_rows) == 3001


@pytest.mark.parametrize("fits", [0, 10**6], ids=["in rounds", "on one worker"])
def test_an_endless_recursion_meets_the_limit(fits, monkeypatch):
    monkeypatch.setattr(recursion, "MOST_THIN_ROUNDS", 5)
    monkeypatch.setattr(recursion, "_MOST_ROWS_FOR_ONE_WORKER", fits)
    with pytest.raises(deductdb.LimitError, match=r"(?s)recursion of n keeps.*N \+ 1.*--max-work"):
        ask("n(0). n(M) :- n(N), M = N + 1.", "n(X)", {}, cluster=2, max_work=50_000)


def test_what_is_not_partitioned_is_named_with_its_reason():
    def twice(number):
        return 2 * number

    rules = """
        doubled(X, Z) :- e(X, Y), Z = twice(Y).
        total(X, sum(Y)) :- doubled(X, Y).
        total(X, sum(T)) :- e(X, Y), total(Y, T).
    """
    tables = {"e": TREE[:300]}
    notes = agreed_notes(rules, "total(X, T)", tables, functions=[twice])
    assert "doubled: on the client, since only the client has the function twice" in notes
    assert "total: on the first site, since a roll-up" in notes


def test_statistics_count_one_row_in_the_singular():
    rules = "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z)."
    stats = ask(rules, "p(X, Y)", {"e": [(1, 2)]}, cluster=2).stats
    assert stats.reason == "as asked"
    assert any(": 1 row, a share of 100%" in line for line in stats.notes)


@pytest.mark.usefixtures("all_large")
def test_an_answer_is_whole_after_a_later_step_has_hashed_it():
    with deductdb.connect(cluster=3) as db:
        db.register("e", TREE[:200])
        db.function(lambda number: number + 1, name="following")
        db.execute("f(X, Z) :- e(X, Y), Z = following(Y). g(X, Z) :- f(X, Y), f(Y, Z).")
        first, second = db.ask(parse_program("?- f(X, Y). ?- g(X, Y).", "queries").queries)
    expected = {(x, y + 1) for x, y in TREE[:200]}
    assert sorted(first) == sorted(expected)
    assert set(second) == {(x, z) for x, y in expected for w, z in expected if y == w}


def test_a_lookup_in_a_large_table_is_not_sent_to_the_workers(tmp_path, monkeypatch):
    monkeypatch.setattr("deductdb.execution.engine._MOST_ROWS_TO_SEND_IDLY", 1000)
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection, connection:
        connection.execute("CREATE TABLE e (a INTEGER, b INTEGER PRIMARY KEY)")
        connection.executemany("INSERT INTO e VALUES (?, ?)", TREE)
    with deductdb.connect(tmp_path / "t.db", cluster=2) as db:
        stats = db.query("e(A, 7)", stats=True).stats
        assert stats.executor == "sql" and stats.reason.startswith("from the client, since")
        stats = db.query("e(A, B), e(A, C), e(A, D), e(A, E)", stats=True).stats
        assert stats.executor == "cluster"


@pytest.mark.parametrize("query", ["r(X, Y)", "r(X, Y) order by -length(Y), X desc"])
def test_a_large_answer_comes_a_batch_at_a_time(query, monkeypatch, tmp_path):
    monkeypatch.setattr(backend, "FEW_ROWS", 10)
    monkeypatch.setattr(batches, "BATCH_BYTES", 4096)
    rules, tables = "r(X, Y) :- e(X, N), Y = to_text(N).", {"e": TREE}
    expected, result = (ask(rules, query, tables, cluster=n) for n in (None, 3))
    assert max(map(len, result.answer.batches())) < len(TREE) / 4
    arranged = list if "order" in query else sorted
    assert arranged(result) == arranged(expected)
    assert list(result.answer.sorted()) == sorted(expected)
    columns = (result.answer.coded_column(at) for at in range(2))
    assert list(zip(*([vs[c] for c in cs] for cs, vs in columns), strict=True)) == list(result)


def test_a_rule_with_hundreds_of_atoms():
    body = ", ".join(f"e(X{n}, X{n + 1})" for n in range(300))
    agreed_notes(f"r(X0, X300) :- {body}.", "r(A, B)", {"e": [(1, 2), (2, 1)]}, workers=2)


def test_explain_shows_the_partitioning_and_the_exchanges(all_large):
    with deductdb.connect(cluster=2) as db:
        for name in ("address", "assign", "load", "store", "use", "flow", "def"):
            db.register(name, pairs(name, 50, 100))
        db.execute(POINTS_TO + LIVENESS)
        text = str(db.explain("points(X, Y), live(X, Y)", magic=False))
    section = text.partition("\nPartitioning\n")[2]
    assert "points: hashed on column 1" in section
    assert "exchange of points#outbox, hashed on column 1" in section
    assert "exchange of flow#dealt, copied to every site" in section
    assert "each site alone, with no exchange" in section
