"""Whole tables reach the native executor exactly."""

import json
import sqlite3
import threading
from contextlib import closing

import pytest

from deductdb.storage.reader import JsonColumn
from deductdb.storage.store import Store
from tests.support.sql import numbers

VALUES = [
    None, 0, -(2**63), 2**63 - 1, 0.1 + 0.2, 1e100, 2.0, float("inf"), "", "1.5", '"\\\n', "a\0b",
    "😀", "[1]", b"", b"\x00", b"\xff",
]  # fmt: skip


def values_of(column):
    return json.loads(column.text) if isinstance(column, JsonColumn) else column


def rows_of(store, name):
    table = store.find(name)
    batches = store.read(table, range(len(table.columns)))
    return [row for batch in batches for row in zip(*map(values_of, batch.columns), strict=True)]


def assert_read_exactly(path, threads=1):
    with closing(Store(path)) as store, closing(sqlite3.connect(path)) as plain:
        store.allow_threads(threads)
        assert repr(rows_of(store, "t")) == repr(plain.execute("SELECT * FROM t").fetchall())


@pytest.mark.parametrize("declared", ["", "INTEGER", "TEXT", "REAL"])
@pytest.mark.parametrize("neighbour", [1, "a"])
def test_every_kind_of_value(sqlite_file, declared, neighbour):
    columns = ", ".join(f"c{place} {declared}" for place in range(len(VALUES)))
    for values in (VALUES, [None if isinstance(value, bytes) else value for value in VALUES]):
        path = sqlite_file(f"DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})")
        with closing(sqlite3.connect(path)) as connection, connection:
            insert = f"INSERT INTO t VALUES ({', '.join('?' * len(VALUES))})"
            connection.executemany(insert, [[neighbour] * len(VALUES), values])
        assert_read_exactly(path)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "rowid",
    ["i", "i * 1000003 - 9223372036854775807", "9223372036854775807 - 40000 + i", "i * i * i"],
)
def test_row_ids_of_any_spread(sqlite_file, rowid, threads):
    script = f"""{numbers(40_000)} CREATE TABLE t (id INTEGER PRIMARY KEY, v);
        INSERT INTO t SELECT {rowid}, CASE i WHEN 20000 THEN x'00' WHEN 39000 THEN 0.1 ELSE i END
        FROM n"""
    assert_read_exactly(sqlite_file(script), threads)


def test_threads_read_the_snapshot_of_the_query(sqlite_file):
    path = sqlite_file(f"PRAGMA journal_mode = wal; {numbers(40_000)}")
    with closing(Store(path)) as store, closing(sqlite3.connect(path)) as other, store.reading():
        store.allow_threads(2)
        store.find("n")
        other.executescript("DELETE FROM n")
        assert len(rows_of(store, "n")) == 40_000


def test_an_abandoned_read_leaves_no_thread_or_lock(sqlite_file):
    path, before = sqlite_file(numbers(100_000)), threading.active_count()
    with closing(Store(path)) as store, closing(sqlite3.connect(path, timeout=0)) as other:
        store.allow_threads(2)
        with store.reading():
            batches = store.read(store.find("n"), [0])
            next(batches)
            assert threading.active_count() == before + 2
        assert threading.active_count() == before
        other.executescript("DELETE FROM n")
