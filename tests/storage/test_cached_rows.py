"""The native executor keeps a table's rows only while they are certainly the same."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
import sqlalchemy as sa
from sqlalchemy import orm

import deductdb
from deductdb.library.session import Session
from deductdb.storage.postgres.connection import PostgresConnection
from deductdb.storage.sqlite.connection import SqliteConnection
from tests.support import postgres


@pytest.fixture
def reads(monkeypatch):
    """The names of the tables that are read from a database."""
    names = []
    for kind in (SqliteConnection, PostgresConnection):

        def read(connection, table, *arguments, read=kind.read):
            names.append(table.name)
            return read(connection, table, *arguments)

        monkeypatch.setattr(kind, "read", read)
    return names


def values(db, table="t"):
    return sorted(x for (x,) in db.query(f"{table}(X)"))


@pytest.fixture
def tenants(tmp_path):
    """Two files whose sizes and counters are the same."""
    for name in ("acme", "bolt"):
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.executescript(f"CREATE TABLE t ({name}); INSERT INTO t VALUES ('{name}')")
    return [tmp_path / "acme", tmp_path / "bolt"]


@pytest.mark.parametrize("how", ["attach", "deserialize"])
@pytest.mark.parametrize("main", [":memory:", "main.db"])
def test_a_lender_swaps_the_database(tenants, how, main, opened, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect(main)) as connection:
        db = opened(connection, engine="native")
        for tenant in tenants * 2:
            if how == "attach":
                connection.execute("ATTACH ? AS tenant", [str(tenant)])
            else:
                connection.deserialize(tenant.read_bytes())
            assert list(db.query(f"t({tenant.name}: X)")) == [(tenant.name,)]
            if how == "attach":
                connection.execute("DETACH tenant")


@pytest.mark.parametrize("lent", [False, True])
def test_a_file_is_overwritten_in_place(tenants, path, lent, engine, opened):
    shutil.copyfile(tenants[0], path)
    with closing(sqlite3.connect(path)) as connection:
        db = opened(connection if lent else path, engine=engine)
        for tenant in tenants * 10:
            shutil.copyfile(tenant, path)
            os.utime(path, (0, 0))
            assert values(db) == [tenant.name]


def test_a_lent_file_is_cached_until_it_is_written(tenants, reads, opened):
    time.sleep(0.02)
    with closing(sqlite3.connect(tenants[0])) as connection:
        db = opened(connection, engine="native")
        assert (values(db), values(db), reads) == (["acme"], ["acme"], ["t"])
        with connection.blobopen("t", "acme", 1) as blob:
            blob.write(b"ACME")
        assert values(db) == ["ACME"]


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_write_drops_only_the_tables_that_it_reaches(sqlite_file, journal, reads, opened):
    path = sqlite_file(f"""
        PRAGMA journal_mode = {journal};
        CREATE TABLE p (x INTEGER PRIMARY KEY);
        CREATE TABLE "K ""id" (x REFERENCES [P] ON DELETE CASCADE);
        CREATE TABLE log (x);
        CREATE TABLE t (x);
        CREATE VIEW v AS SELECT x FROM log;
        CREATE TRIGGER first AFTER DELETE ON "K ""id" BEGIN INSERT INTO v VALUES (old.x); END;
        CREATE TRIGGER second INSTEAD OF INSERT ON v BEGIN INSERT INTO`LOG`VALUES (new.x); END;
        INSERT INTO p VALUES (1); INSERT INTO "K ""id" VALUES (1); INSERT INTO t VALUES (7);
    """)
    db, names = opened(path, engine="native"), ["p", '`K "id`', "log", "t"]
    assert [values(db, name) for name in names] == [[1], [1], [], [7]]
    db.delete("p", [1])
    db.insert("new", [1])
    assert [values(db, name) for name in names] == [[], [], [1], [7]]
    assert reads.count("t") == 1


def test_a_write_keeps_plans_and_a_rollback_is_seen(db, reads, monkeypatch):
    db.configure(engine="native")
    db.insert("t", [1])
    db.insert("u", [2])
    assert (values(db), values(db, "u")) == ([1], [2])
    monkeypatch.setattr(Session, "lower", None)
    with pytest.raises(KeyError), db.transaction():
        db.insert("u", [3])
        assert (values(db), values(db, "u")) == ([1], [2, 3])
        raise KeyError
    assert (values(db), values(db, "u"), reads.count("t")) == ([1], [2], 1)


def test_a_scoped_session_is_bound_to_another_database(reads):
    session = orm.scoped_session(orm.sessionmaker())
    with postgres.empty_database() as first, postgres.empty_database() as second:
        urls = {"acme": first, "bolt": second}
        for name, url in urls.items():
            with postgres.connect(url) as connection:
                connection.execute(f"CREATE TABLE t AS SELECT '{name}' AS {name}")
        db = None
        for name, url in urls.items():
            session.remove()
            session(bind=sa.create_engine(url, poolclass=sa.NullPool))
            db = db or deductdb.connect(session, engine="native")
            assert list(db.query(f"t({name}: X)")) == [(name,)]
        session.remove()
        session(bind=sa.create_engine("sqlite://"))
        with pytest.raises(deductdb.UsageError, match="no longer bound to postgresql"):
            values(db)


def test_postgres_rows_are_cached_unless_a_partition_is_foreign(postgres_url, reads, opened):
    with postgres.connect(postgres_url, autocommit=True) as other:
        other.execute("""
            CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
            CREATE TABLE t (x text) PARTITION BY LIST (x);
            CREATE FOREIGN TABLE part PARTITION OF t DEFAULT SERVER files
                OPTIONS (program 'date +%N');
            CREATE TABLE u AS SELECT 1 AS x;
        """)
    db = opened(postgres_url, engine="native")
    assert values(db) != values(db)
    # A commit anywhere on the server ends the caching, so not every repeat need be spared.
    assert [values(db, "u") for _ in range(30)] == [[1]] * 30
    assert reads.count("u") < 30


def test_a_standby_sees_a_commit_beside_an_older_transaction(postgres_url, opened):
    with (
        postgres.connect(postgres_url, autocommit=True) as primary,
        postgres.connect(postgres_url) as older,
        postgres.connect(postgres_url) as revoker,
    ):
        primary.execute("CREATE TABLE t AS SELECT 'ben' AS x; CREATE TABLE u (x int)")
        with postgres.standby_of(postgres_url) as (url, catch_up):
            older.execute("INSERT INTO u VALUES (1)")
            revoker.execute("DELETE FROM t")
            primary.execute("INSERT INTO u VALUES (2)")
            catch_up()
            db = opened(url, engine="native")
            assert values(db) == ["ben"]
            revoker.commit()
            catch_up()
            assert values(db) == []
