"""Joins that would compare every pair of rows get keys, and keep their answers and errors."""

import sqlite3
from contextlib import closing
from random import Random

import pytest

import deductdb
from deductdb.rewrite import pipeline

NEW_KEYS = ("computed_keys", "split_disjunctions", "equivalence_classes", "seed_ranges")
SAME = "s(X, Y) :- link(X, Y). s(Y, X) :- s(X, Y). s(X, Z) :- s(X, Y), s(Y, Z). "
PATH = "p(X, Y) :- link(X, Y). p(X, Z) :- link(X, Y), p(Y, Z). "
SIZE = 300


@pytest.fixture(scope="module")
def tables():
    rng = Random(1)

    def number():
        return None if rng.random() < 0.03 else rng.randrange(SIZE)

    pairs = [(number(), number()) for _ in range(SIZE)]
    return {
        "a": [f"User{rng.randrange(SIZE)}" for _ in range(SIZE)] + [None],
        "b": [f"uSER{rng.randrange(SIZE)}" for _ in range(SIZE)] + [None],
        "e": pairs + pairs[:20],
        "f": [(number(), number()) for _ in range(SIZE)],
        "link": [(number(), number()) for _ in range(SIZE * 2 // 3 + 9)],
        "n": list(range(0, SIZE, 2)),
    }


def outcome(tables, rules, query, engine, **parameters):
    with deductdb.connect(engine=engine, threads=1) as db:
        for name, rows in tables.items():
            db.insert(name, rows)
        db.execute(rules)
        plan = db.explain(query, **parameters)
        try:
            return set(db.query(query, **parameters)), plan
        except deductdb.EvaluationError as error:
            return (error.message.split(", where")[0], str(error.position)), plan


def as_written(monkeypatch, *arguments, **parameters):
    with monkeypatch.context() as patch:
        kept = tuple(each for each in pipeline.PASSES if each.__name__ not in NEW_KEYS)
        patch.setattr(pipeline, "PASSES", kept)
        return outcome(*arguments, "native", **parameters)[0]


KEYED = [
    ("", "a(A), b(B), lower(A) = lower(B)"),
    ("", "a(A), b(B), a(C), lower(A) = lower(B), upper(B) = upper(C)"),
    ("", "a(A), b(B), X = lower(A), Y = lower(B), X = Y"),
    ("", "a(A), not (b(B), lower(A) = lower(B))"),
    ("", "n(A), not (e(B, _), B + 1 = A)"),
    ("", "n(A), n(B), e(A + 1, B + 1)"),
    ("", "e(A, B), f(C, D), coalesce(A, 0) = coalesce(C, 0)"),
    ("", "e(A, B), f(C, D), A div 2 = 600 div C, C != 0"),
    ("t(count(), sum(B)) :- e(A, B), e(C, _), A + 1 = C - 1.", "t(N, S)"),
    ("r(0). r(B) :- r(A), n(B), A + 1 = B - 1.", "r(X)"),
    ("", "e(A, B), f(C, D), (A = C ; B = D)"),
    ("", "e(A, B), f(C, D), (A = C, B < D ; B + 1 = D - 1 ; A = D)"),
    ("", "e(A, B), not (f(C, D), (A = C ; B = D))"),
    ("", "e(A, B), N = count { C : e(C, D), (A = C ; B = D) }"),
    (
        "g(0, 1). g(2, 3). g(4, 3). g(X, X) :- range(X, 5, 300).",
        "e(A, B), N = sum { D : g(C, D), (A = C ; B = D) }",
    ),
    ("", "e(A, B), N = max { D : f(C, D), (A = C ; B = D) }"),
    ("", "n(A), N = count { C : e(C, _), C + 1 = A }"),
    ("t(A, count()) :- e(A, B), e(C, D), (A = C ; B = D).", "t(A, N)"),
    ("r(A, B) :- e(A, B), A < 9. r(C, D) :- r(A, B), e(C, D), (A = C ; B = D).", "r(A, B)"),
]


@pytest.mark.parametrize("engine", ["native", "sql"])
@pytest.mark.parametrize(("rules", "query"), KEYED)
def test_a_join_gets_a_key(tables, monkeypatch, rules, query, engine):
    rows, plan = outcome(tables, rules, query, engine)
    assert rows == as_written(monkeypatch, tables, rules, query)
    assert isinstance(rows, set)
    assert rows
    assert "Key" in plan or " ; " not in plan.split("Choices")[0]
    assert "Key" in plan or ";" in rules + query


@pytest.mark.parametrize("engine", ["native", "sql"])
@pytest.mark.parametrize(
    "query",
    [
        "n(A), n(C), 900 div A = C + 1000",
        "n(A), n(C), A + 1000 = 900 div C",
        "n(A), not (n(C), A + 1000 = 900 div C)",
        "n(A), n(C), (900 div A = C + 1000 ; A = C)",
    ],
)
def test_a_key_that_fails_is_the_same_error(tables, monkeypatch, query, engine):
    error, plan = outcome(tables, "", query, engine)
    assert "Key" in plan
    assert "zero" in error[0]
    assert error == as_written(monkeypatch, tables, "", query)


CLASSES = [
    "q(Y) :- n(X), s(X, Y).",
    "q(Y) :- n(X), s(X, Y), e(Y, _).",
    "q(X) :- s(X, _).",
    "q(X) :- s(X, X).",
    "q(X) :- e(X, Y), s(X, Y).",
    "q(X) :- e(X, Y), not s(X, Y).",
    "q(X) :- n(X), not (s(X, Y), f(Y, 7)).",
    "q(count()) :- n(X), s(X, _).",
    "q(4). q(Z) :- q(X), s(X, Y), e(Y, Z).",
    "s(A, B) :- s(X, Y), e(X, A), e(Y, B), X < 20. q(Y) :- s(4, Y).",
]


@pytest.mark.parametrize("engine", ["native", "sql"])
@pytest.mark.parametrize("rule", CLASSES)
def test_an_equivalence_is_read_through_labels(tables, monkeypatch, rule, engine):
    rows, plan = outcome(tables, SAME + rule, "q(X)", engine)
    assert "s is an equivalence" in plan
    assert rows == as_written(monkeypatch, tables, SAME + rule, "q(X)")


@pytest.mark.parametrize("query", ["s(X, Y)", "s(4, Y)"])
def test_all_pairs_and_one_class_need_no_labels(tables, query):
    assert "equivalence" not in outcome(tables, SAME, query, "sql")[1]


@pytest.mark.parametrize("engine", ["native", "sql"])
@pytest.mark.parametrize(
    ("query", "parameters"),
    [
        ("range(X, 3, 9), p(X, Y)", {}),
        ("range(X, Lo, Hi), p(X, Y)", {"Lo": 3, "Hi": 9}),
        ("range(Y, Lo, Hi), p(X, Y)", {"Lo": 290, "Hi": 10**15}),
    ],
)
def test_a_range_starts_a_search(monkeypatch, query, parameters, engine):
    chains = {"link": [(i, i + 1) for i in range(-9000, 300) if i % 10]}
    rows, plan = outcome(chains, PATH, query, engine, **parameters)
    assert "magic sets" in plan
    assert rows
    assert rows == as_written(monkeypatch, chains, PATH, query, **parameters)


@pytest.mark.filterwarnings("error")
def test_keys_and_ranges_run_in_the_database(target, opened):
    db = opened(target)
    db.insert("a", [f"User{i}" for i in range(SIZE)])
    db.insert("b", [f"uSER{i}" for i in range(SIZE)])
    db.insert("n", list(range(SIZE)))
    keyed = "a(A), b(B), lower(A) = lower(B)"
    assert "Key" in db.explain(keyed)
    assert len(db.query(keyed, engine="sql")) == SIZE
    assert len(db.query("range(X, Lo, Hi), n(X)", Lo=3, Hi=9, engine="sql")) == 6
    assert len(db.query("n(A), n(C), A + 1 = 600 div C, C != 0")) == SIZE - 2


def test_a_range_of_parameters_is_looked_up_in_an_index(tmp_path):
    with closing(sqlite3.connect(tmp_path / "big.db")) as connection, connection:
        connection.execute("CREATE TABLE big (id INTEGER PRIMARY KEY, v INTEGER)")
        connection.executemany("INSERT INTO big VALUES (?, ?)", ((i, -i) for i in range(50_000)))
    with deductdb.connect(tmp_path / "big.db") as db:
        query = "range(X, Lo, Hi), big(X, V)"
        assert "it needs few" in db.explain(query, Lo=5, Hi=9)
        assert {row[0] for row in db.query(query, Lo=5, Hi=9)} == {5, 6, 7, 8}
