"""Every query reads one snapshot of PostgreSQL, whatever transaction it is in."""

import warnings
from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from sqlalchemy import orm

import deductdb
from deductdb.storage.postgres.connection import PostgresConnection
from tests.support import postgres

RULES = """
    left(I) :- a(I).   left(I) :- a(I), I < 0.
    right(I) :- b(I).  right(I) :- b(I), I < 0.
    odd(I) :- left(I), not right(I).
    odd(I) :- right(I), not left(I).
"""


@pytest.fixture
def other(postgres_url):
    with postgres.connect(postgres_url, autocommit=True) as connection:
        connection.execute("CREATE TABLE a (id serial); CREATE TABLE b (id integer)")
        yield connection


@pytest.fixture
def racing(other, monkeypatch):
    """Commits one more id to both tables before each statement that deductdb runs."""
    execute = PostgresConnection.execute

    def after_a_commit(*arguments):
        other.execute("WITH x AS (INSERT INTO a DEFAULT VALUES RETURNING id) INSERT INTO b TABLE x")
        return execute(*arguments)

    monkeypatch.setattr(PostgresConnection, "execute", after_a_commit)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the native executor answers in place of SQL")
        yield


@contextmanager
def in_transaction(url, whose, **options):
    if whose == "own":
        with deductdb.connect(url, **options) as db, db.transaction():
            yield db
        return
    engine = sa.create_engine(url.replace("+psycopg", f"+{whose}"), poolclass=sa.NullPool)
    with orm.Session(engine) as session, deductdb.connect(session, **options) as db:
        session.execute(sa.text("SELECT 1"))
        yield db


@pytest.mark.parametrize("whose", ["own", "psycopg", "psycopg2"])
def test_no_orphans_under_read_committed(postgres_url, racing, whose, engine):
    with in_transaction(postgres_url, whose, engine=engine) as db:
        db.execute(RULES)
        for stats in (False, False, True):
            assert not db.query("odd(I)", stats=stats)
        left, right = db.execute("?- a(I). ?- b(I).")
        assert set(left) == set(right) != set()
        assert db.delete("b(I), not a(I)") == db.delete("a(I), not b(I)") == 0
        assert db.materialize("odd(I)", table="out") == 0
        db.execute(":- odd(_). :- b(I), not a(I).")
        db.check()


def test_a_proof_is_of_one_snapshot(postgres_url, racing):
    with in_transaction(postgres_url, "psycopg") as db:
        db.execute("last(max(I)) :- a(I). paired(I) :- last(I), b(I).")
        assert "paired(" in str(db.why("paired(I)"))


def test_cached_and_fresh_tables_are_not_mixed(postgres_url, other):
    other.execute("INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)")
    with in_transaction(postgres_url, "psycopg", engine="native") as db:
        assert list(db.query("a(I)")) == [(1,)]
        versions = PostgresConnection.versions

        def then_a_commit(*arguments):
            found = versions(*arguments)
            other.execute("INSERT INTO a VALUES (2); INSERT INTO b VALUES (2)")
            return found

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(PostgresConnection, "versions", then_a_commit)
            assert not db.query("b(I), not a(I)")


def test_tables_read_together_keep_their_values(postgres_url, other):
    other.execute("""
        CREATE TABLE p AS SELECT 1::int2 i, 0.1::real f, 1.50 d, true t, 'x' COLLATE "C" s;
        CREATE TABLE q AS SELECT '\\x00'::bytea y, DATE '2024-02-29' d, 'n'::name s, NULL::int i;
    """)
    query = "p(A, B, C, D, E), q(F, G, H, I), p(_, _, _, _, _)"
    with deductdb.connect(postgres_url, engine="native") as db:
        apart = list(db.query(query))
    with in_transaction(postgres_url, "psycopg", engine="native") as db:
        assert repr(list(db.query(query))) == repr(apart) != "[]"


def test_a_table_that_is_reloaded_never_looks_empty(postgres_url, other, engine, monkeypatch):
    other.execute("INSERT INTO b VALUES (5)")
    reloads = ["TRUNCATE b; INSERT INTO b VALUES (5)"]
    schema_version = PostgresConnection.schema_version

    def then_a_reload(connection):
        version = schema_version(connection)
        if reloads:
            other.execute(reloads.pop())
        return version

    with deductdb.connect(postgres_url, engine=engine) as db:
        monkeypatch.setattr(PostgresConnection, "schema_version", then_a_reload)
        assert not db.query("not b(5)")
    assert not reloads
