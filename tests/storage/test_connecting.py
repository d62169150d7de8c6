"""The forms of a target, and the settings of deductdb's own connections."""

import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

import deductdb
from deductdb.storage.failures import database_error
from tests.support import postgres


@pytest.mark.parametrize(
    "uri", ["file:a%20b.db", "file:{}/a%20b.db", "file://{}/a%20b.db", "file://localhost{}/a b.db"]
)
def test_a_file_uri(uri, tmp_path, monkeypatch, opened):
    monkeypatch.chdir(tmp_path)
    uri = uri.format(tmp_path)
    with pytest.raises(deductdb.DatabaseError, match="does not exist"):
        opened(f"{uri}?mode=rw")
    opened(uri).insert("t", [1])
    reader = opened(f"{uri}?mode=ro")
    assert list(reader.query("t(X)")) == [(1,)]
    with pytest.raises(deductdb.DatabaseError, match="readonly"):
        reader.insert("t", [2])
    assert [file.name for file in tmp_path.iterdir()] == ["a b.db"]


def test_a_uri_of_a_shared_database_in_memory(opened):
    uri = "file:shared?mode=memory&cache=shared"
    with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as other:
        other.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1)")
        db = opened(uri, engine="native")
        assert list(db.query("t(X)")) == [(1,)]
        other.execute("UPDATE t SET x = 2")
        assert list(db.query("t(X)")) == [(2,)]


@pytest.mark.parametrize(
    ("uri", "cause"),
    [("file://host/a", "host"), ("file:a?mode=x", "mode"), ("file::memory:?vfs=x", "vfs")],
)
def test_a_bad_uri(uri, cause):
    with pytest.raises(deductdb.DatabaseError, match=cause):
        deductdb.connect(uri)


def test_foreign_keys_hold(sqlite_file, opened):
    db = opened(
        sqlite_file("""
            CREATE TABLE p (id INTEGER PRIMARY KEY); INSERT INTO p VALUES (1);
            CREATE TABLE k (p REFERENCES p ON DELETE CASCADE); INSERT INTO k VALUES (1);
        """)
    )
    with pytest.raises(deductdb.ConstraintError, match="FOREIGN KEY"):
        db.insert("k", [2])
    assert db.delete("p", [1]) == 1
    assert not db.query("k(_)")


def test_sqlite_is_given_only_the_name_by_position(path, monkeypatch, opened):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda name, /, **options: connect(name, **options))
    assert opened(path).insert("t", [1]) == 1


def test_a_sql_ascii_database(opened):
    settings = "ENCODING SQL_ASCII LOCALE_PROVIDER libc LOCALE 'C' TEMPLATE template0"
    with postgres.empty_database(settings) as url:
        with deductdb.connect(url) as db:
            db.insert("t", ["né"])
            assert list(db.query("t(X), N = length(X)")) == [("né", 2)]
        for driver in ("+psycopg", "+psycopg2"):
            bind = sa.create_engine(url.replace("+psycopg", driver), poolclass=sa.NullPool)
            with pytest.raises(deductdb.DatabaseError, match="client_encoding=utf8"):
                deductdb.connect(bind)


@pytest.mark.parametrize("password", ["deductdb", "authentication", "e"])
def test_a_message_does_not_depend_on_the_password(postgres_url, password):
    def message(password):
        with pytest.raises(deductdb.DatabaseError) as caught:
            deductdb.connect(sa.make_url(postgres_url).set(password=password))
        return str(caught.value)

    assert message(password) == message("sesame")


@pytest.mark.parametrize("said", ["bad postgresql://me:sesame@h/d", "bad password='a sesame' x=1"])
def test_a_password_in_a_drivers_message_is_masked(said):
    assert "sesame" not in str(database_error(Exception(said), "db"))
