"""What `auto` chooses, and what is kept from one query to the next."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from functools import partial

import pytest

import deductdb
from deductdb.execution.sql import costs, statements
from deductdb.execution.sql.executor import SqlExecutor
from deductdb.execution.sql.refusals import OverBudget
from deductdb.storage.sqlite.connection import SqliteConnection
from tests.support.sql import ANCESTOR, FAMILY, ancestors, each_engine, numbers, spy_on_choices

TREE = numbers(60_000) + "CREATE TABLE parent AS SELECT i AS child, i / 2 AS parent FROM n;"
INDEX = "CREATE INDEX parent_child ON parent (child);"
VIEW = "ALTER TABLE parent RENAME TO stored; CREATE VIEW parent AS SELECT * FROM stored;"


def imported_by(path, query):
    script = (
        "import sys, deductdb; db = deductdb.connect(sys.argv[1]); db.execute(sys.argv[2]);"
        "assert db.query(sys.argv[3]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, path, ANCESTOR, query]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def spy_on(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or original(*given))
    return calls


def test_only_the_chosen_executor_is_imported(sqlite_file):
    path = sqlite_file(TREE + INDEX)
    assert "llvmlite" not in imported_by(path, "anc(50000, A)")
    assert "sqlalchemy" not in imported_by(path, "parent(X, Y), parent(Y, Z)")


@pytest.mark.parametrize(
    ("script", "query", "executor", "reason"),
    [
        (FAMILY, "anc(X, A)", "sql", "too few rows"),
        (TREE + INDEX, "anc(50000, A)", "sql", "few of about 60,000 rows"),
        (TREE + INDEX + VIEW, "anc(50000, A)", "sql", "few of about 60,000 rows"),
        (TREE + VIEW, "anc(50000, A)", "native", "touches about"),
        (TREE, "parent(50000, A)", "sql", "few of about 60,000 rows"),
        (TREE, "anc(50000, A)", "native", "touches about"),
        (TREE + INDEX, "anc(X, A)", "native", "touches about"),
        (TREE + INDEX, "parent(X, Y), parent(Y, Z)", "native", "touches about"),
    ],
    ids=["small", "bound", "view", "unindexed view", "filter", "unindexed", "closure", "join"],
)
def test_first_choice(sqlite_file, monkeypatch, script, query, executor, reason):
    monkeypatch.setattr(costs, "_SECONDS_TO_START", 1000)
    choices = spy_on_choices(monkeypatch)
    with deductdb.connect(sqlite_file(script)) as db:
        db.execute(ANCESTOR)
        assert db.query(query)
        assert reason in db.explain(query)
    assert [name for name, _ in choices] == [executor]


def test_native_takes_over_and_that_is_remembered(sqlite_file, monkeypatch):
    for name in ("_SECONDS_TO_START", "_SECONDS_TO_COMPILE_A_BRANCH"):
        monkeypatch.setattr(costs, name, 0)
    for name in ("_FEW_TOUCHED", "_TOUCHED_WORTH_A_START"):
        monkeypatch.setattr(costs, name, 1e12)
    choices = spy_on_choices(monkeypatch)
    with deductdb.connect(sqlite_file(numbers(200))) as db:
        db.execute("triples(count()) :- n(A), n(B), n(C), A < B, B < C.")
        for _ in range(2):
            assert list(db.query("triples(N)")) == [(200 * 199 * 198 // 6,)]
    first, second = (reason for name, reason in choices if name == "native")
    assert "did not finish" in first
    assert "too slow" in second


def test_what_is_learnt_holds_for_other_parameters(sqlite_file, monkeypatch):
    attempts = []

    def too_slow(self, plan, context, budget):
        attempts.append(context.parameters["X"])
        raise OverBudget

    monkeypatch.setattr(SqlExecutor, "run", too_slow)
    with deductdb.connect(sqlite_file(FAMILY)) as db:
        for child in range(20):
            assert len(db.query("parent(X, _)", X=child)) == (child in (1, 2))
    assert attempts == [0, 1, 6]


def test_a_repeated_search_without_an_index_moves_to_native(monkeypatch):
    monkeypatch.setattr(costs, "_TOUCHED_WORTH_A_START", 20_000)
    monkeypatch.setattr(costs, "_SECONDS_TO_START", 1000)
    choices = spy_on_choices(monkeypatch)
    with deductdb.connect() as db:
        db.register("parent", [(child, child // 2) for child in range(2000)])
        db.execute(ANCESTOR)
        assert [ancestors(db, 4) for _ in range(5)] == [{2, 1, 0}] * 5
    assert [name for name, _ in choices] == ["sql"] * 3 + ["native"] * 2


def test_statements_are_written_once(sqlite_file, monkeypatch):
    written = spy_on(monkeypatch, statements.StatementBuilder, "finish")
    with deductdb.connect(sqlite_file(FAMILY), engine="sql") as db:
        db.execute(ANCESTOR)
        assert ancestors(db, 1) == {2, 3}
        assert written
        written.clear()
        assert ancestors(db, 2) == {3}
        assert not written


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_tables_are_loaded_again_only_after_a_change(sqlite_file, monkeypatch, journal):
    path = sqlite_file(f"PRAGMA journal_mode = {journal}; {FAMILY}")
    reads = spy_on(monkeypatch, SqliteConnection, "read")
    with deductdb.connect(path, engine="native") as db, closing(sqlite3.connect(path)) as other:
        db.execute(ANCESTOR)
        assert (ancestors(db, 1), ancestors(db, 2), len(reads)) == ({2, 3}, {3}, 1)
        other.executescript("UPDATE parent SET parent = 9 WHERE child = 2")
        assert ancestors(db) == {2, 9}
        db.insert("parent", [(9, 10)])
        assert (ancestors(db), ancestors(db, 9), len(reads)) == ({2, 9, 10}, {10}, 3)


@each_engine
def test_schema_changes_are_noticed(sqlite_file, engine):
    path = sqlite_file(FAMILY)
    with deductdb.connect(path, engine=engine) as db, closing(sqlite3.connect(path)) as other:
        assert set(db.query("parent(child: X)")) == {(1,), (2,)}
        other.executescript("DROP TABLE parent; CREATE VIEW parent AS SELECT 5 AS a, 6 AS child")
        assert set(db.query("parent(child: X)")) == {(6,)}
        other.executescript("DROP VIEW parent")
        with pytest.raises(deductdb.ProgramError, match="parent"):
            db.query("parent(child: X)")


@pytest.mark.parametrize("place", ["file", "memory"])
def test_threads_share_a_database(sqlite_file, place):
    with deductdb.connect(sqlite_file("") if place == "file" else None, engine="sql") as db:
        db.insert("parent", [(child, child + 1) for child in range(40)])
        db.execute(ANCESTOR)
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(partial(ancestors, db), range(40)))
    assert found == [set(range(child + 1, 41)) for child in range(40)]


def test_only_the_tables_in_use_are_reflected(sqlite_file, monkeypatch):
    script = "".join(f"CREATE TABLE t{number} (a, b);" for number in range(200))
    described = spy_on(monkeypatch, SqliteConnection, "describe")
    with deductdb.connect(sqlite_file(f"BEGIN; {script} COMMIT;")) as db:
        assert not db.query("t7(A, B)")
    assert {name for _, (_, name) in described} == {"t7"}


def test_a_forced_sql_executor_says_when_it_hands_over():
    with deductdb.connect(engine="sql") as db:
        db.register("price", [Decimal("0.10")])
        with pytest.warns(UserWarning, match="in place of SQL: SQLite has no exact decimals"):
            assert list(db.query("price(P)")) == [(Decimal("0.10"),)]
