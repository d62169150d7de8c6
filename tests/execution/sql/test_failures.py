"""Databases that cannot be read, functions that raise, limits and Ctrl-C."""

import sqlite3
import sys
from contextlib import closing
from decimal import Decimal

import pytest

import deductdb
from deductdb.storage.sqlite import connectors
from tests.support.sql import ANCESTOR, ENDLESS_JOIN, FAMILY, CtrlC, ancestors, each_engine, numbers


def test_a_missing_file_is_not_created(tmp_path):
    with pytest.raises(deductdb.DatabaseError, match="does not exist"):
        deductdb.connect(tmp_path / "none.db", readonly=True)
    assert not list(tmp_path.iterdir())


def test_a_file_that_is_no_database(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n" * 100)
    with pytest.raises(deductdb.DatabaseError, match="a.csv: file is not a database"):
        deductdb.connect(tmp_path / "a.csv")


@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("lost", [1, 2048, 4096])
def test_a_file_that_is_cut_short(sqlite_file, journal, lost):
    path = sqlite_file(f"PRAGMA journal_mode = {journal}; {FAMILY}")
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(deductdb.DatabaseError, match="test.db: .*(cut short|malformed)"):
        deductdb.connect(path)


@each_engine
def test_a_corrupt_table(sqlite_file, engine):
    path = sqlite_file(numbers(50_000))
    with path.open("r+b") as file:
        file.seek(4096 * 60)
        file.write(b"\xff" * 4096)
    with (
        deductdb.connect(path, engine=engine) as db,
        pytest.raises(deductdb.DatabaseError, match="test.db: .*malformed"),
    ):
        db.query("n(X)")


@each_engine
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE VIEW t AS SELECT * FROM gone", "gone"),
        ("CREATE TABLE t AS SELECT CAST(x'ff' AS TEXT) AS a", "UTF-8"),
    ],
    ids=["view", "text"],
)
def test_an_unreadable_table(sqlite_file, engine, script, cause):
    with (
        deductdb.connect(sqlite_file(script), engine=engine) as db,
        pytest.raises(deductdb.DatabaseError, match=cause),
    ):
        db.query("t(X)")


def test_sql_that_would_be_nested_too_deeply():
    steps = ", ".join(f"_V{i + 1} = _V{i} + 1" for i in range(300))
    query = f"a(_V0), X = _V300, {steps}"
    with deductdb.connect(engine="sql") as db:
        db.execute("a(1).")
        assert list(db.query(query)) == [(301,)]
        with pytest.raises(deductdb.ProgramError, match="cannot be one SQLite statement"):
            db.to_sql(query)


def test_a_locked_database(sqlite_file, monkeypatch):
    monkeypatch.setattr(connectors, "_SECONDS_TO_WAIT_FOR_A_LOCK", 0)
    path = sqlite_file(FAMILY)
    with deductdb.connect(path) as db, closing(sqlite3.connect(path)) as other:
        db.execute(ANCESTOR)
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(deductdb.DatabaseError, match="test.db: database is locked"):
            ancestors(db)
        other.rollback()
        assert ancestors(db) == {2, 3}


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://ann:hunter2@db.invalid/shop", r"psycopg is not installed"),
        ("mysql://ann:hunter2@db.invalid/shop", "mysql"),
        ("postgresql://ann:hunter2@x@db.invalid/shop", "malformed|not installed"),
        ("postgresql://ann:hunter2/shop", "malformed"),
    ],
)
def test_urls_that_are_refused_before_connecting(monkeypatch, url, words):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(deductdb.DatabaseError, match=words) as raised:
        deductdb.connect(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("options", [{}, {"strategy": "seminaive"}], ids=["whole", "tables"])
@pytest.mark.parametrize("query", [ENDLESS_JOIN, "n(A), n(B), n(C), upper(to_text(A + B + C)) = x"])
def test_ctrl_c_stops_only_the_query(sqlite_file, query, options):
    path = sqlite_file(FAMILY + numbers(2000))
    before = path.read_bytes()
    with deductdb.connect(path, engine="sql", progress=CtrlC(), **options) as db:
        db.execute(ANCESTOR)
        with pytest.raises(KeyboardInterrupt):
            db.query(query)
        assert ancestors(db) == {2, 3}
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "rules",
    [
        "p(0, 0). p(0, M) :- p(0, N), M = N + 1.",
        "p(0, a). p(0, M) :- p(0, N), M = concat(N, N).",
        "p(0, 1). p(0, M) :- p(0, A), p(0, B), M = A + B.",
        "p(0, 0). p(0, min(M)) :- p(0, N), M = N - 1.",
    ],
    ids=["counting", "doubling", "non-linear", "improving"],
)
def test_endless_recursion(rules):
    with deductdb.connect(engine="sql", max_work=500_000) as db:
        db.execute(rules)
        with pytest.raises(deductdb.LimitError, match="of p keeps inventing"):
            db.query("p(X, Y)")


@pytest.mark.parametrize("place", ["file", "lent", "postgres"])
def test_user_functions(request, sqlite_file, place):
    target = request.getfixturevalue("postgres_url") if place == "postgres" else sqlite_file("")
    lent = closing(sqlite3.connect(":memory:"))
    with lent as connection, deductdb.connect(connection if place == "lent" else target) as db:
        db.insert("parent", [(1, 2), (2, 3)])
        db.execute(ANCESTOR)
        db.function(lambda n: 6 // (n - 2), name="risky")
        db.function(lambda n: Decimal(n) / 10, name="tenth")
        db.function(lambda n: len(ancestors(db, n)), name="height")
        assert list(db.query("parent(X, 2), Y = risky(X), Z = tenth(X)")) == [
            (1, -6, Decimal("0.1"))
        ]
        assert set(db.query("parent(X, _), H = height(X)")) == {(1, 2), (2, 1)}
        with pytest.raises(deductdb.EvaluationError, match="ZeroDivisionError") as raised:
            db.query("parent(X, _), Y = risky(X)")
        assert isinstance(raised.value.__cause__, ZeroDivisionError)
        assert raised.value.position.line == 1
