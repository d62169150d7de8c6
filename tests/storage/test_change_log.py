"""A change log gives exactly what other programs did to a table, or says that it cannot."""

import sqlite3
import uuid
from collections import Counter
from contextlib import closing
from random import Random

import pytest
import sqlalchemy as sa

import deductdb
from deductdb.storage.change_log import KEPT_ENTRIES, TRIM_EVERY
from deductdb.storage.store import Store
from deductdb.storage.stored import select_values
from tests.support.statements import sql


class Reader:
    """Keeps a copy of the table `t` up to date, and counts how often the log did not do."""

    def __init__(self, target):
        self.store, self.position, self.rereads = Store(target), None, -1
        self.catch_up()

    def catch_up(self):
        with self.store.reading() as connection:
            table, log = self.store.find("t"), connection.change_log()
            actual = Counter(connection.rows(select_values(table, list(table.columns))))
            logged = self.position and log.since(table, self.position)
            if logged:
                for row, count in logged.changes:
                    self.rows[row] += count
                self.position = logged.position
                assert {row: count for row, count in self.rows.items() if count} == actual
            else:
                self.rows, self.position = actual, log.position(table)
                self.rereads += 1
        return self.rereads


@pytest.fixture
def tracked():
    readers = []

    def track(target, *definitions):
        sql(target, *definitions)
        with deductdb.connect(target) as db:
            db.track("t")
        readers.append(Reader(target))
        return readers[-1]

    yield track
    for reader in readers:
        reader.store.close()


PLAIN = "CREATE TABLE t (a integer, b text)"
SQLITE_TABLES = [
    [PLAIN],
    ["CREATE TABLE t (a INTEGER PRIMARY KEY, b)"],
    ["CREATE TABLE t (a UNIQUE, b UNIQUE COLLATE NOCASE)"],
    ["CREATE TABLE t (a REAL UNIQUE ON CONFLICT REPLACE, b NOT NULL DEFAULT 'x' UNIQUE)"],
    ["CREATE TABLE t (a, b COLLATE NOCASE PRIMARY KEY, UNIQUE (a)) WITHOUT ROWID"],
    ["CREATE TABLE t (a, b, c AS (a & 3) UNIQUE)"],
    [PLAIN, 'CREATE UNIQUE INDEX "i (" ON t (lower(b) DESC, /* , */ a & 1) WHERE a > 1 -- )'],
]


@pytest.mark.parametrize("recursive", ["OFF", "ON"])
@pytest.mark.parametrize("definitions", SQLITE_TABLES, ids=lambda each: each[-1])
def test_every_way_to_write_in_sqlite(tracked, path, definitions, recursive):
    reader, rng = tracked(path, *definitions), Random(0)
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.executescript(f"PRAGMA recursive_triggers = {recursive}; PRAGMA synchronous = OFF")
        for _ in range(300):
            a, b = rng.randrange(6), rng.choice(["'x'", "'X'", "'y'", "'z'", "NULL"])
            policy = rng.choice(["", "OR REPLACE", "OR REPLACE", "OR IGNORE", "OR FAIL"])
            statement = rng.choice(
                [
                    f"INSERT {policy} INTO t (a, b) VALUES ({a}, {b})",
                    f"INSERT {policy} INTO t (a, b) VALUES ({a}, {b}), ({a + 1}, 'y')",
                    f"INSERT {policy} INTO t (rowid, b) VALUES ({a}, {b})",
                    f"INSERT INTO t (a, b) VALUES ({a}, {b}) ON CONFLICT DO UPDATE SET b = 'z'",
                    f"UPDATE {policy} t SET a = a + 1 WHERE a <= {a}",
                    f"UPDATE {policy} t SET b = {b} WHERE a = {a}",
                    f"DELETE FROM t WHERE a >= {a}",
                ]
            )
            try:
                other.execute(statement)
            except sqlite3.Error as error:
                assert "constraint" in str(error) or "rowid" in str(error)
            if rng.random() < 0.3:
                assert reader.catch_up() == 0


def test_a_trigger_that_rewrites_the_new_row(tracked, path):
    reader = tracked(path, "CREATE TABLE t (a INTEGER PRIMARY KEY, b)")
    stamp = "UPDATE t SET b = 'stamped' WHERE a = NEW.a"
    sql(path, f"CREATE TRIGGER stamp AFTER INSERT ON t BEGIN {stamp}; END")
    assert reader.catch_up() == 1
    sql(path, "INSERT INTO t VALUES (1, 'x')")
    assert reader.catch_up() == 1
    sql(path, "INSERT INTO t VALUES (2, 'x')", "REPLACE INTO t VALUES (2, 'y')")
    assert reader.catch_up() == 2


def test_a_new_unique_key_suspends_the_log_until_it_is_tracked_again(tracked, opened, path):
    reader = tracked(path, PLAIN, "INSERT INTO t VALUES (1, 'x')")
    sql(path, "CREATE UNIQUE INDEX i ON t (a)")
    reader.catch_up()
    assert reader.position is None
    opened(path).track("t")
    before = reader.catch_up()
    sql(path, "REPLACE INTO t VALUES (1, 'y')")
    assert reader.catch_up() == before


def test_the_log_is_bounded_and_a_late_reader_reads_again(tracked, target):
    reader = tracked(target, PLAIN)
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"
    for size, rereads in [(3 * KEPT_ENTRIES, 1), (2 * TRIM_EVERY, 1), (2 * TRIM_EVERY, 1)]:
        sql(target, "SELECT 1", f"INSERT INTO t {numbers.format(size)} SELECT i, 'x' FROM n")
        assert reader.catch_up() == rereads
        [(entries,)] = sql(target, "SELECT count(*) FROM deductdb_log_t")
        assert entries <= KEPT_ENTRIES + 2 * TRIM_EVERY


def test_a_position_inside_a_transaction_does_not_outlive_its_rollback(tracked, target):
    reader = tracked(target, PLAIN)
    with reader.store.write() as connection:
        connection.execute("INSERT INTO t VALUES (1, 'kept')")
        reader.catch_up()
        connection.execute("INSERT INTO t VALUES (2, 'kept')")
    assert reader.catch_up() == 0
    with pytest.raises(KeyError), reader.store.write() as connection:
        connection.execute("INSERT INTO t VALUES (3, 'undone')")
        assert reader.catch_up() == 0
        raise KeyError
    sql(target, "INSERT INTO t VALUES (4, 'kept')")
    assert reader.catch_up() == 1


def test_untrack_removes_everything(opened, target):
    catalog = "SELECT name FROM sqlite_master"
    if isinstance(target, str):
        own = "::regnamespace::text = 'public'"
        catalog = f"""SELECT relname FROM pg_class WHERE relnamespace{own}
            UNION SELECT proname FROM pg_proc WHERE pronamespace{own}
            UNION SELECT tgname FROM pg_trigger"""
    name = 'it\'s a "long" name % of a table, é é é é é é é é é é'
    db = opened(target)
    db.insert(name, [(1, 2)])
    before = sql(target, catalog)
    db.track(name)
    db.track(name)
    db.insert(name, [(3, 4)])
    assert db.tables() == [name]
    db.untrack(name)
    db.untrack(name)
    assert sql(target, catalog) == before
    db.insert("t", [1])
    db.track("t")
    sql(target, "DROP TABLE t")
    db.untrack("t")
    assert sql(target, catalog) == before


def test_what_cannot_be_tracked(opened, target):
    sql(target, PLAIN, "CREATE VIEW v AS SELECT * FROM t")
    db = opened(target)
    db.register("r", [1])
    for name, message in [("v", "is a view"), ("r", "registered"), ("none", "no table")]:
        with pytest.raises(deductdb.UsageError, match=message):
            db.track(name)


def test_a_late_commit(tracked, postgres_url):
    reader = tracked(postgres_url, PLAIN)
    with sa.create_engine(postgres_url, poolclass=sa.NullPool).begin() as slow:
        slow.exec_driver_sql("INSERT INTO t VALUES (1, 'first')")
        sql(postgres_url, "INSERT INTO t VALUES (2, 'second')")
        assert reader.catch_up() == 0
    assert reader.catch_up() == 0
    assert reader.rows[1, "first"] == 1


@pytest.mark.parametrize(
    "statement",
    [
        "TRUNCATE t",
        "ALTER TABLE t ALTER a TYPE integer USING a + 1",
        "ALTER TABLE t DISABLE TRIGGER ALL; DELETE FROM t; ALTER TABLE t ENABLE TRIGGER ALL",
        "CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (2, 'y')",
    ],
)
def test_changes_that_fire_no_row_trigger(tracked, postgres_url, statement):
    reader = tracked(postgres_url, PLAIN, "INSERT INTO t VALUES (1, 'x')")
    sql(postgres_url, statement)
    assert reader.catch_up() == 1


def test_partitions_and_the_settings_of_the_writer(tracked, postgres_url):
    reader = tracked(
        postgres_url,
        "CREATE TABLE t (a int, f float8, d date, j json, n numeric) PARTITION BY LIST (a)",
        "CREATE TABLE one PARTITION OF t FOR VALUES IN (1)",
        "CREATE TABLE two PARTITION OF t DEFAULT",
    )
    sql(
        postgres_url,
        "SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -5",
        "SET session_replication_role = replica",
        "INSERT INTO one VALUES (1, 1 / 3.0, '2024-02-01', '{ \"a\" : 1 }', 1.50)",
        "INSERT INTO t VALUES (NULL, NULL, NULL, NULL, NULL)",
        "UPDATE t SET a = 2 WHERE a = 1",
    )
    assert reader.catch_up() == 0
    sql(postgres_url, "TRUNCATE two")
    assert reader.catch_up() == 1


def test_a_role_needs_no_grant_to_write_and_reads_only_what_it_may(tracked, postgres_url):
    reader, role = tracked(postgres_url, PLAIN), f"r{uuid.uuid4().hex}"
    sql(postgres_url, f"CREATE ROLE {role}; GRANT INSERT ON t TO {role}")
    sql(postgres_url, f"SET ROLE {role}", "INSERT INTO t VALUES (1, 'secret')")
    assert reader.catch_up() == 0
    look = f"SET ROLE {role}", "SELECT entry FROM deductdb_log_t WHERE sign = 1"
    assert sql(postgres_url, *look) == []
    sql(postgres_url, f"GRANT SELECT ON t TO {role}")
    assert sql(postgres_url, *look) == [("(1,secret)",)]
    sql(postgres_url, "ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    assert sql(postgres_url, *look) == []
