"""Other writers of a SQLite file do not wait while the native runtime is compiled."""

import sqlite3
from contextlib import closing

import pytest

from deductdb.execution.native.jit.library import KernelLibrary
from tests.support.sql import numbers

PAIRS = "N = count { n(A), n(B), A < B }"


@pytest.fixture
def lent(sqlite_file):
    with closing(sqlite3.connect(sqlite_file(numbers(600)))) as connection:
        yield connection


@pytest.fixture
def loads(monkeypatch, lent):
    """For each call that might have compiled the runtime, whether `lent` had the write lock."""
    calls, load = [], KernelLibrary.load

    def noted(library):
        calls.append(lent.in_transaction)
        load(library)

    monkeypatch.setattr(KernelLibrary, "is_compiled", lambda _: bool(calls))
    monkeypatch.setattr(KernelLibrary, "load", noted)
    return calls


def test_sql_stands_in_while_the_lender_holds_the_lock(lent, loads, opened):
    db = opened(lent)
    lent.execute("INSERT INTO n VALUES (0)")
    assert list(db.query(PAIRS)) == [(601 * 300,)] and not loads
    lent.commit()
    assert list(db.query(PAIRS)) == [(601 * 300,)] and loads[0] is False


def test_live_tables_load_the_runtime_before_the_lock(lent, loads, opened):
    db = opened(lent)
    db.materialize("n(I), I < 3", table="small", live=True)
    assert loads[0] is False
    loads.clear()
    db.insert("n", [(0,)])
    assert loads[0] is False
    loads.clear()
    opened(lent)
    assert loads == [False]
