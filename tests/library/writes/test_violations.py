"""A write is checked from the rows that it changed, and refused only if it adds a violation."""

import sqlite3
from contextlib import closing, suppress
from datetime import datetime

import pytest
import sqlalchemy as sa

import deductdb
from deductdb.library.writes.violations import ConstraintCheck
from deductdb.storage import tables
from tests.support.statements import sql

NO_CYCLE = "anc(X, Y) :- edge(X, Y). anc(X, Z) :- edge(X, Y), anc(Y, Z). :- anc(X, X)."
EDGES = "CREATE TABLE edge (a integer, b integer)"


@pytest.fixture(params=["own", "lent"])
def writer(request, opened, target):
    """Sets up tables, and gives a session with some clauses."""
    engine = sa.create_engine(target if isinstance(target, str) else f"sqlite:///{target}")

    def make(clauses, *statements):
        sql(target, *statements)
        db = opened(target if request.param == "own" else engine)
        db.execute(clauses)
        return db

    yield make
    engine.dispose()


@pytest.fixture
def never_whole(monkeypatch):
    monkeypatch.setattr(ConstraintCheck, "violations", None)


def refused(write, *arguments, match=None):
    with pytest.raises(deductdb.ConstraintError, match=match):
        write(*arguments)


@pytest.mark.usefixtures("never_whole")
def test_only_new_violations_count(writer):
    db = writer(NO_CYCLE, EDGES, "INSERT INTO edge VALUES (1, 2), (2, 1), (3, 4)")
    db.track("edge")
    db.insert("edge", [(4, 5), (1, 2), (2, 2), (None, 3)])
    refused(db.insert, "edge", [(5, 3)], match="3 rows break")
    refused(db.insert, "edge", [(2, 9), (9, 1)], match="1 row breaks this constraint: X = 9")
    refused(db.check)
    db.delete("edge", [(2, 1), (2, 2)])
    db.check()


@pytest.mark.usefixtures("never_whole")
def test_a_deletion_under_negation_and_recursion(writer):
    rules = "ok(1). ok(B) :- ok(A), edge(A, B). :- edge(A, _), not ok(A)."
    db = writer(rules, EDGES, "INSERT INTO edge VALUES (1, 2), (2, 3), (3, 2), (1, 3)")
    db.delete("edge", [(1, 3)])
    refused(db.delete, "edge", [(1, 2)], match="2 rows break")


def test_a_total_may_stay_broken_but_not_change(writer):
    rules = "load(A, sum(B)) :- edge(A, B). :- load(A, S), S > 10."
    db = writer(rules, EDGES, "INSERT INTO edge VALUES (1, 6), (1, 6), (2, 6), (NULL, 6)")
    db.insert("edge", [(1, 0), (2, 4)])
    for row in [(1, 6), (2, 1), (None, 6)]:
        refused(db.insert, "edge", [row])


def test_a_large_write_beside_an_old_violation(writer):
    db = writer(NO_CYCLE, EDGES, "INSERT INTO edge VALUES (0, 0)")
    db.insert("edge", [(n, -n) for n in range(1, 1000)])
    refused(db.insert, "edge", [(-n, n) for n in range(1, 1000)], match="1,998 rows")


def test_a_write_that_cannot_matter_runs_no_query(writer, monkeypatch):
    view = "CREATE VIEW link AS SELECT * FROM edge"
    db = writer(f"{NO_CYCLE} :- link(7, 7).", EDGES, view, "CREATE TABLE note (n integer)")
    refused(db.insert, "edge", [(7, 7)])
    db.retract(":- link(7, 7).")
    db.insert("edge", [(1, 2)])
    monkeypatch.setattr(db._session, "run", None)
    db.delete("edge", [(1, 2)])
    db.execute(":- link(7, 7).")
    db.insert("note", [1])


def test_a_view_is_checked_when_its_table_changes(writer):
    view = "CREATE VIEW swapped AS SELECT b, a FROM edge"
    db = writer(
        ":- outer_view(1, 2).", EDGES, view, "CREATE VIEW outer_view AS SELECT * FROM swapped"
    )
    db.insert("edge", [(1, 2)])
    refused(db.insert, "edge", [(2, 1)])


def test_the_rows_that_triggers_and_defaults_write(writer, target):
    body = "INSERT INTO edge VALUES (NEW.n, NEW.m)"
    triggers = [f"CREATE TRIGGER t AFTER INSERT ON note BEGIN {body}; END"]
    if isinstance(target, str):
        triggers = [
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
            f" AS 'BEGIN {body}; RETURN NULL; END'",
            "CREATE TRIGGER t AFTER INSERT ON note FOR EACH ROW EXECUTE FUNCTION f()",
        ]
    note = "CREATE TABLE note (n integer, m integer DEFAULT 1)"
    db = writer(f"{NO_CYCLE} :- note(5, 1).", EDGES, note, *triggers)
    db.insert("note", [{"n": 2}])
    refused(db.insert, "note", [(1, 2)], match="X = ")
    refused(db.insert, "note", [{"n": 5}], match="is broken")


def test_a_cascade(opened, target):
    sql(
        target,
        "CREATE TABLE team (id integer PRIMARY KEY)",
        "CREATE TABLE member (name text, team integer REFERENCES team ON DELETE CASCADE)",
    )
    db = opened(target)
    db.execute('team(1). team(2). member(ann, 1). member(bo, 2). :- not member("ann", _).')
    db.save()
    db.delete("team", [2])
    refused(db.delete, "team", [1])


def test_the_owners_statements_inside_a_transaction(opened, target):
    sql(target, EDGES)
    url = target if isinstance(target, str) else f"sqlite:///{target}"
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        db = opened(connection)
        db.execute(NO_CYCLE)
        with pytest.raises(deductdb.ConstraintError), db.transaction():
            db.insert("edge", [(1, 2)])
            connection.exec_driver_sql("INSERT INTO edge VALUES (3, 3)")


def test_saved_rules_must_leave_no_violation_at_all(writer):
    db = writer(
        "far(X, Y) :- edge(X, Y). :- far(1, 3).", EDGES, "INSERT INTO edge VALUES (1, 2), (2, 3)"
    )
    db.save()
    db.execute("far(X, Z) :- far(X, Y), edge(Y, Z).")
    refused(db.save)


def test_times_in_another_spelling(opened, path):
    sql(path, "CREATE TABLE visit (at DATETIME)")
    db = opened(path)
    db.register("closed", [datetime(2024, 1, 1, 12)])
    db.execute(":- visit(T), closed(T).")
    db.insert("visit", ["2024-01-01T13:00"])
    refused(db.insert, "visit", ["2024-01-01T12:00"])


def test_the_work_of_an_insert_does_not_grow_with_the_table():
    def steps(size):
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(f"{EDGES}; CREATE INDEX up ON edge (a)")
            edges = ((n, n // 8) for n in range(1, size))
            connection.executemany("INSERT INTO edge VALUES (?, ?)", edges)
            db, calls = deductdb.connect(connection), []
            db.execute(NO_CYCLE)
            db.insert("edge", [(size - 1, 1)])
            connection.set_trace_callback(calls.append)
            db.insert("edge", [(size - 2, size // 3)])
            connection.set_trace_callback(None)
            [check] = [each for each in calls if each.startswith("WITH")]
            connection.set_progress_handler(lambda: calls.append(None), 1)
            connection.execute(check).fetchall()
            return calls.count(None)

    assert 0 < steps(80_000) < 2 * steps(10_000) < 2000


def test_an_undone_attempt_to_delete_does_not_cancel_an_insert(opened, postgres_url):
    sql(postgres_url, EDGES)
    db = opened(postgres_url)
    db.execute(NO_CYCLE)
    with pytest.raises(deductdb.ConstraintError), db.transaction():
        db.insert("edge", [(1, 1)])
        # As a delete does when another writer overtakes it.
        with suppress(KeyError), db._session.store.write() as connection:
            table = db.table("edge")
            tables.delete(connection, table, tables.columns_of(table), [(1, 1)])
            raise KeyError
