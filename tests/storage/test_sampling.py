"""Sampling gives usable statistics, reads a bounded part of a table, and survives odd tables."""

import json
import sqlite3
import tracemalloc
import uuid
from contextlib import closing

import pytest
from sqlalchemy import make_url

from deductdb.cost.statistics import SAMPLE_ROWS
from deductdb.storage.connection import Connection
from deductdb.storage.sampling import TableProfiler
from deductdb.storage.store import Store
from tests.support.statements import sql

ROWS = 60_000
NUMBERS = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})"


def profile(target, name="t"):
    with closing(Store(target)) as store:
        table = store.find(name)
        return TableProfiler(store)(table, range(len(table.columns)))


def filled(definition, key="i"):
    values = f"{key}, i - i / 7 * 7, i - i / 3000 * 3000"
    return definition, f"{NUMBERS} INSERT INTO t SELECT {values} FROM n"


def assert_plausible(found):
    assert found[0].distinct > ROWS / 3
    assert round(found[1].distinct) == 7
    assert 1000 < found[2].distinct < 9000


SQLITE_TABLES = {
    "plain": filled("CREATE TABLE t (k, few, some)"),
    "indexed": (*filled("CREATE TABLE t (k, few, some)"), "CREATE INDEX i ON t (some)"),
    "collated index": (
        *filled("CREATE TABLE t (k TEXT, few, some)"),
        "CREATE INDEX i ON t (k COLLATE NOCASE)",
    ),
    "partial index": (
        *filled("CREATE TABLE t (k, few, some)"),
        "CREATE INDEX i ON t (k) WHERE few = 1",
    ),
    "without rowid": filled("CREATE TABLE t (k PRIMARY KEY, few, some) WITHOUT ROWID"),
    "sparse row ids": filled(
        "CREATE TABLE t (k INTEGER PRIMARY KEY, few, some)", "(i - 30000) * 300000000000000"
    ),
    "a column named rowid": filled("CREATE TABLE t (k, rowid, some)"),
}


@pytest.mark.parametrize("name", SQLITE_TABLES)
def test_sqlite_tables_are_not_scanned(path, name, monkeypatch):
    sql(path, *SQLITE_TABLES[name])
    ticks = []
    real_connect = sqlite3.connect

    def counting(*arguments, **options):
        connection = real_connect(*arguments, **options)
        connection.set_progress_handler(lambda: ticks.append(100), 100)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    with closing(Store(path)) as store:
        table = store.find("t")
        ticks.clear()
        found = TableProfiler(store)(table, range(3))
    # A scan takes at least two instructions for each row.
    assert 0 < sum(ticks) < ROWS
    assert found[0].distinct > 100
    assert round(found[1].distinct) == 7


@pytest.mark.parametrize("name", ["plain", "indexed", "sparse row ids"])
def test_sqlite_estimates(path, name):
    sql(path, *SQLITE_TABLES[name])
    assert_plausible(profile(path))


def test_text_that_is_not_utf8(path):
    sql(path, "CREATE TABLE t (k TEXT)", "INSERT INTO t VALUES (CAST(x'ff41' AS TEXT)), ('a')")
    assert profile(path)[0].distinct == 2


def test_huge_values_are_not_all_read(target):
    huge = "repeat(i::text, 1000000)" if isinstance(target, str) else "hex(zeroblob(500000)) || i"
    rows = f"{NUMBERS} INSERT INTO t SELECT {huge} FROM (SELECT i FROM n LIMIT 40) AS few"
    sql(target, "CREATE TABLE t (k TEXT)", rows)
    profile(target)
    tracemalloc.start()
    try:
        found = profile(target)
        assert tracemalloc.get_traced_memory()[1] < 15_000_000
    finally:
        tracemalloc.stop()
    assert found[0].distinct >= 1


def test_empty_tables_and_views_give_nothing(target):
    sql(target, "CREATE TABLE t (k INTEGER)", "CREATE VIEW v AS SELECT 1 AS k")
    assert profile(target) == profile(target, "v") == {}


def test_a_sample_is_kept(path, monkeypatch):
    sql(path, *SQLITE_TABLES["plain"])
    with closing(Store(path)) as store:
        profiler, table = TableProfiler(store), store.find("t")
        first = dict(profiler(table, [0, 1]))
        monkeypatch.delattr(TableProfiler, "_sample")
        assert profiler(table, [1]) == first


COLUMNS = "(k bigint, few integer, several integer)"
POSTGRES_TABLES = {
    "plain": filled(f"CREATE TABLE t {COLUMNS}"),
    "analysed": (*filled(f"CREATE TABLE t {COLUMNS}"), "ANALYZE t"),
    "partitioned": filled(
        f"CREATE TABLE t {COLUMNS} PARTITION BY HASH (k);"
        + "".join(
            f"CREATE TABLE t{n} PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER {n});"
            for n in range(3)
        )
    ),
    "inherited": filled(f"CREATE TABLE t {COLUMNS}; CREATE TABLE child () INHERITS (t)"),
}


def rows_read(plan):
    own = plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)
    return max([own * plan["Actual Loops"], *map(rows_read, plan.get("Plans", ()))])


@pytest.mark.parametrize("name", POSTGRES_TABLES)
def test_postgres_tables_are_not_scanned(postgres_url, name, monkeypatch):
    sql(postgres_url, *POSTGRES_TABLES[name])
    plans = []
    execute = Connection.execute

    def explaining(self, statement, *rest, **options):
        if statement.endswith(f"LIMIT {SAMPLE_ROWS}"):
            [(plan,)] = execute(self, f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}").fetchall()
            plans.extend(json.loads(plan) if isinstance(plan, str) else plan)
        return execute(self, statement, *rest, **options)

    with closing(Store(postgres_url)) as store:
        table = store.find("t")
        monkeypatch.setattr(Connection, "execute", explaining)
        assert_plausible(TableProfiler(store)(table, range(3)))
    assert plans
    assert all(rows_read(plan["Plan"]) < 2000 for plan in plans)


def test_column_privileges(postgres_url, opened):
    role = f"reader_{uuid.uuid4().hex}"
    sql(
        postgres_url,
        *POSTGRES_TABLES["plain"],
        f"CREATE ROLE {role} LOGIN PASSWORD 'reader'",
        f"GRANT SELECT (k, few) ON t TO {role}",
    )
    url = make_url(postgres_url).set(username=role, password="reader")
    try:
        db = opened(url.render_as_string(hide_password=False), readonly=True)
        assert list(db.query("t(k: 9, few: F), t(k: F, few: G)")) == [(2, 2)]
        db.close()
    finally:
        sql(postgres_url, f"DROP OWNED BY {role}", f"DROP ROLE {role}")
