"""A PostgreSQL database that others lock, guard and alter."""

from decimal import Decimal

import psycopg
import pytest
import sqlalchemy as sa

import deductdb
from deductdb.storage.postgres import connection as postgres


@pytest.fixture
def other(postgres_url):
    with psycopg.connect(postgres_url.replace("+psycopg", ""), autocommit=True) as connection:
        connection.execute("CREATE TABLE t (n integer); INSERT INTO t VALUES (1)")
        yield connection


@pytest.fixture
def db(postgres_url, other):
    with deductdb.connect(postgres_url) as database:
        yield database


def test_a_locked_table_is_an_error(db, other, monkeypatch):
    monkeypatch.setattr(postgres, "_READERS_SECONDS", 0.1)
    monkeypatch.setattr(postgres, "_WRITERS_SECONDS", 0.1)
    with other.transaction():
        other.execute("LOCK TABLE t")
        for attempt in (lambda: db.query("t(N)"), lambda: db.insert("t", [2])):
            with pytest.raises(deductdb.DatabaseError, match="lock timeout"):
                attempt()
    assert list(db.query("t(N)")) == [(1,)]


def test_a_change_is_noticed_after_a_quiet_spell(db, other):
    for name in ("m", "k"):
        for _ in range(4):
            assert list(db.query("t(N)")) == [(1,)]
        other.execute(f"ALTER TABLE t RENAME {db.table('t').columns[0].name} TO {name}")
        assert list(db.query(f"t({name}: N)")) == list(db.query("t(N)")) == [(1,)]


def test_a_table_with_row_security_can_be_written(db, other):
    other.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    assert (db.insert("t", [2]), db.delete("t(1)")) == (1, 1)
    assert list(db.query("t(N)")) == [(2,)]


def test_a_registered_table_follows_a_change_of_type(db, other):
    db.register("r", sa.table("t", sa.column("n")))
    assert list(db.query("r(N)")) == [(1,)]
    other.execute("ALTER TABLE t ALTER n TYPE numeric USING 1.5")
    assert list(db.query("r(N)")) == [(Decimal("1.5"),)]
