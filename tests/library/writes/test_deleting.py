"""`delete` removes what matched, and says how many rows really went."""

import sqlite3
import threading
import time
import uuid
from contextlib import closing

import pytest
import sqlalchemy as sa

import deductdb
from deductdb.storage import tables
from tests.support.postgres import connect
from tests.support.statements import sql


@pytest.mark.parametrize(
    "definition",
    [
        "(a TEXT COLLATE NOCASE, n, PRIMARY KEY (a COLLATE BINARY)) WITHOUT ROWID",
        "(a TEXT COLLATE NOCASE, n, PRIMARY KEY (n, a COLLATE BINARY)) WITHOUT ROWID",
        "(a TEXT COLLATE NOCASE, n, rowid, _rowid_, oid)",
    ],
)
def test_a_row_that_differs_only_in_case_stays(opened, path, definition):
    sql(path, f"CREATE TABLE t {definition}", "INSERT INTO t (a, n) VALUES ('a', 1), ('A', 1)")
    assert opened(path).delete("t(a: a)") == 1
    assert sql(path, "SELECT a FROM t") == [("A",)]


@pytest.mark.parametrize("action", ["", "ON DELETE CASCADE"])
def test_rows_that_refer_to_each_other_go_together(opened, target, action):
    sql(
        target,
        f"CREATE TABLE t (id integer PRIMARY KEY, up integer REFERENCES t {action})",
        "INSERT INTO t VALUES (1, NULL), (2, 1), (3, 2), (4, NULL)",
    )
    assert opened(target).delete("t(I, _), I < 4") == 3
    assert sql(target, "SELECT id FROM t") == [(4,)]


def test_rows_that_a_trigger_spares_are_not_counted(opened, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "CREATE TABLE t (n); INSERT INTO t VALUES (1), (2);"
            "CREATE TRIGGER k BEFORE DELETE ON t WHEN old.n = 1 BEGIN SELECT raise(IGNORE); END"
        )
        assert opened(connection).delete("t(_)") == 1


def test_rows_that_a_policy_spares_are_not_counted(opened, postgres_url):
    role = f"r{uuid.uuid4().hex}"
    sql(
        postgres_url,
        f"CREATE ROLE {role}; CREATE TABLE t AS SELECT generate_series(1, 3) AS n",
        f"GRANT SELECT, DELETE ON t TO {role}; ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY s ON t FOR SELECT USING (true)",
        "CREATE POLICY d ON t FOR DELETE USING (n = 2)",
    )
    db = opened(f"{postgres_url}?options=-crole%3D{role}")
    assert [db.delete("t(_)"), db.delete("t", [1, 3])] == [1, 0]


def test_partitions_are_told_apart(opened, postgres_url):
    sql(
        postgres_url,
        "CREATE TABLE t (n int) PARTITION BY LIST (n)",
        "CREATE TABLE a PARTITION OF t FOR VALUES IN (1); CREATE TABLE b PARTITION OF t DEFAULT",
        "INSERT INTO t VALUES (1), (2)",
    )
    assert opened(postgres_url).delete("t(1)") == 1
    assert sql(postgres_url, "TABLE t") == [(2,)]


def _commit_once_awaited(other):
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
    deadline = time.monotonic() + 20
    while not other.execute(waiting).fetchall() and time.monotonic() < deadline:
        time.sleep(0.01)
    other.commit()


@pytest.mark.parametrize("lent", [False, True])
@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        (["grants(ben, _)"], 1),
        (["grants(who: ben)"], 1),
        (["grants(ben, Seen)"], 1),
        (["grants", [{"who": "ben"}]], 1),
        (["grants(ben, Seen), Seen < 1"], 0),
    ],
)
def test_a_row_that_is_being_updated_is_matched_again(opened, postgres_url, lent, arguments, count):
    sql(postgres_url, "CREATE TABLE grants AS SELECT 'ben' AS who, 0 AS seen")
    engine = sa.create_engine(postgres_url, poolclass=sa.NullPool)
    with connect(postgres_url) as other, engine.begin() as mine:
        db = opened(mine if lent else postgres_url)
        other.execute("UPDATE grants SET seen = 1")
        committer = threading.Thread(target=_commit_once_awaited, args=[other])
        committer.start()
        assert db.delete(*arguments) == count
        committer.join()
    assert len(sql(postgres_url, "TABLE grants")) == 1 - count


def test_a_row_that_came_after_the_query_stays(opened, postgres_url, monkeypatch):
    sql(postgres_url, "CREATE TABLE b (id int); CREATE TABLE a AS SELECT 1 AS id, 'old' AS note")
    delete = tables.delete

    def after_a_write(*arguments):
        sql(postgres_url, "INSERT INTO a VALUES (1, 'new'); INSERT INTO b VALUES (1)")
        return delete(*arguments)

    monkeypatch.setattr(tables, "delete", after_a_write)
    assert opened(postgres_url).delete("a(I, _), not b(I)") == 1
    assert sql(postgres_url, "TABLE a") == [(1, "new")]


def test_rows_of_a_kind_that_the_column_cannot_hold_are_refused(opened, target):
    sql(target, "CREATE TABLE t (id integer)", "INSERT INTO t VALUES (5)")
    with pytest.raises(deductdb.DataError, match="t.id, which holds numbers"):
        opened(target).delete("t", ["5"])
