"""PostgreSQL's types, schemas, roles and failures, on both executors."""

import os
import signal
import socket
import threading
import time
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import sqlalchemy as sa

import deductdb
from deductdb.storage.postgres.connection import PostgresConnection
from tests.support import postgres
from tests.support.sql import (
    ANCESTOR,
    ENDLESS_JOIN,
    FAMILY,
    ancestors,
    each_engine,
    numbers,
    spy_on_choices,
)

KEY = uuid.UUID("12345678-1234-5678-1234-567812345678")
SCHEMA = f"""
    {FAMILY} {numbers(2000)}
    CREATE TYPE mood AS ENUM ('sad', 'happy');
    CREATE DOMAIN amount AS numeric(30, 2);
    CREATE TABLE sale (id uuid, price amount, paid boolean, day date, at timestamp,
                       zoned timestamptz, mood mood, note varchar(9), raw bytea, ratio real);
    INSERT INTO sale VALUES
      ('{KEY}', 0.10, true, '2024-02-29', '2024-02-29 10:00:00.5', '2024-02-29 10:00+02', 'sad',
       'a', '\\x00', 0.1),
      (NULL, 1234567890123456789012.20, false, '2023-12-31', '2023-12-31 00:00', NULL, 'happy',
       'B', NULL, NULL);
    CREATE SCHEMA "Far away"; CREATE TABLE "Far away"."100%" ("a%s" int);
    INSERT INTO "Far away"."100%" VALUES (2);
    CREATE VIEW grandparent AS
      SELECT a.child, b.parent FROM parent a JOIN parent b ON a.parent = b.child;
    CREATE COLLATION anycase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TABLE tag (name text COLLATE anycase); INSERT INTO tag VALUES ('a'), ('A');
"""
RULES = f"""{ANCESTOR}
    total(sum(P), avg(P), max(D), min(N)) :- sale(price: P, day: D, note: N).
    far(X, Y) :- parent(X, Y). far(X, W) :- far(X, Y), far(Y, Z), far(Z, W).
    depth(1, 0). depth(Y, min(E)) :- depth(X, D), parent(X, Y), E = D + 1.
    via(1, 0, 1). via(Y, min(D + 1), arg_min(X, D + 1)) :- via(X, D, _), parent(X, Y).
    size(X, sum(S)) :- parent(Y, X), size(Y, S). size(X, 1) :- parent(X, _).
"""
LARGE = Decimal("1234567890123456789012.20")
IN_SQL = {
    "sale(I, P, true, D, A, Z, M, N, R, F)": {
        (
            *(KEY, Decimal("0.10"), date(2024, 2, 29), datetime(2024, 2, 29, 10, 0, 0, 500_000)),
            *(datetime(2024, 2, 29, 8, tzinfo=UTC), "sad", "a", b"\0", 0.1),
        )
    },
    "total(S, A, D, N)": {
        (
            *(Decimal("1234567890123456789012.30"), Decimal("617283945061728394506.15")),
            *(date(2024, 2, 29), "B"),
        )
    },
    "sale(price: _P, paid: true), T = _P * 3, T <= 0.3": {(Decimal("0.3"),)},
    "sale(price: _P, paid: true), T = _P / 3": {(Decimal("0.0" + "3" * 38),)},
    "sale(price: 0.1, note: N)": {("a",)},
    "sale(price: P, paid: false)": {(LARGE,)},
    "sale(day: _D, note: N), _D >= '2024-01-01'": {("a",)},
    "sale(day: '2023-12-31', note: N)": {("B",)},
    "_D = concat(so, on), sale(day: _D, note: N)": set(),
    "sale(at: _A, note: N), _A < '2024-02-29 10:00:01', _A > '2024'": {("a",)},
    f"sale(id: '{KEY}', note: N)": {("a",)},
    "_I = concat(no, body), sale(id: _I, note: N)": set(),
    "sale(mood: happy, paid: P)": {(False,)},
    "sale(mood: angry, paid: P)": set(),
    "sale(note: A), sale(note: B), A < B": {("B", "a")},
    "tag(T)": {("a",), ("A",)},
    "tag(T), sale(note: T)": {("a",)},
    "`Far away.100%`(X), anc(X, A), T = '50%'": {(2, 3, "50%")},
    "grandparent(X, Y)": {(1, 3)},
    "parent(X, 2), Y = X * 3000000000": {(1, 3_000_000_000)},
}
NOT_EXPORTED = {
    "tag(T), U = lower(T), U != T": {("A", "a")},
    "far(X, Y)": {(1, 2), (2, 3)},
    "depth(X, D)": {(1, 0), (2, 1), (3, 2)},
    "via(X, D, P)": {(1, 0, 1), (2, 1, 1), (3, 2, 2)},
    "size(X, S)": {(1, 1), (2, 2), (3, 2)},
}
BEYOND_SQL = {
    "_D = concat('2023-02-', '31'), sale(day: _D, note: N)": set(),
    "tag(T), U = upper(concat(T, 'ß'))": {("a", "ASS"), ("A", "ASS")},
}


@pytest.fixture(scope="module")
def url():
    with postgres.empty_database() as url:
        with postgres.connect(url) as connection:
            connection.execute(SCHEMA)
        yield url


@pytest.fixture(scope="module")
def reader_url(url):
    """For a role that may only read, and not the table `secret`."""
    role = f"reader_{uuid.uuid4().hex}"
    with postgres.connect(url, autocommit=True) as connection:
        connection.execute(
            f"""CREATE ROLE {role} LOGIN PASSWORD 'hunter2';
            ALTER ROLE {role} SET default_transaction_read_only = on;
            GRANT USAGE ON SCHEMA "Far away" TO {role};
            GRANT SELECT ON ALL TABLES IN SCHEMA public, "Far away" TO {role};
            CREATE TABLE secret (a int)"""
        )
        yield sa.make_url(url).set(username=role, password="hunter2")
        connection.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


def assert_answers(db, answers):
    for query, rows in answers.items():
        result = db.query(query)
        assert (len(result), set(result)) == (len(rows), rows), query


@pytest.mark.parametrize("options", [{}, {"strategy": "seminaive"}], ids=["whole", "tables"])
def test_answers_come_from_the_server(url, monkeypatch, options):
    choices = spy_on_choices(monkeypatch)
    with deductdb.connect(url, engine="sql", **options) as db:
        db.execute(RULES)
        assert_answers(db, IN_SQL | NOT_EXPORTED)
    assert [reason for name, reason in choices if name != "sql"] == []


@each_engine
def test_a_role_that_only_reads(reader_url, engine):
    with deductdb.connect(reader_url, engine=engine) as db:
        db.execute(RULES)
        assert_answers(db, IN_SQL | NOT_EXPORTED | BEYOND_SQL)
        with pytest.raises(deductdb.DatabaseError, match="permission denied for table secret"):
            db.query("secret(A)")
        with pytest.raises(deductdb.EvaluationError, match="division by zero"):
            db.query("parent(X, _), Y = 1 / (X - 1)")


def test_exported_sql_and_select(url):
    engine = sa.create_engine(url)
    with deductdb.connect(url) as db, postgres.connect(url) as plain, engine.connect() as core:
        db.execute(RULES)
        for query, rows in IN_SQL.items():
            assert set(plain.execute(db.to_sql(query))) == rows, query
            assert set(map(tuple, core.execute(db.select(query)))) == rows, query
    engine.dispose()


def test_sql_for_postgres_from_a_sqlite_schema(url, sqlite_file):
    with deductdb.connect(sqlite_file(FAMILY)) as db, postgres.connect(url) as plain:
        db.execute(ANCESTOR)
        assert set(plain.execute(db.to_sql("anc(1, A)", dialect="postgresql"))) == {(2,), (3,)}


@each_engine
def test_parameters_of_each_type(url, engine):
    moment = datetime(2024, 2, 29, 8, tzinfo=UTC)
    given = {"I": KEY, "P": Decimal("0.1"), "B": True, "D": date(2024, 2, 29), "Z": moment}
    with deductdb.connect(url, engine=engine) as db:
        query = "sale(id: I, price: P, paid: B, day: D, zoned: Z, note: N, raw: R)"
        assert list(db.query(query, **given, R=b"\0")) == [(*given.values(), "a", b"\0")]
        assert not db.query("sale(note: N)", N="a\0'; --")


@each_engine
def test_changes_by_another_connection(postgres_url, monkeypatch, engine):
    with postgres.connect(postgres_url, autocommit=True) as other:
        other.execute(FAMILY)
        with deductdb.connect(postgres_url, engine=engine) as db:
            db.execute(ANCESTOR)
            assert ancestors(db) == {2, 3}
            other.execute("INSERT INTO parent VALUES (3, 4)")
            with monkeypatch.context() as patch:
                patch.setattr(PostgresConnection, "describe", None)
                patch.setattr("deductdb.library.plans._SECONDS_BETWEEN_SIZE_CHECKS", 1e9)
                assert ancestors(db) == {2, 3, 4}
            assert set(db.query("parent(C, P)")) == {(1, 2), (2, 3), (3, 4)}
            other.execute("ALTER TABLE parent ALTER parent TYPE text, ALTER child TYPE text")
            assert set(db.query("parent(C, P)")) == {("1", "2"), ("2", "3"), ("3", "4")}
            other.execute("ALTER TABLE parent ADD age int")
            with pytest.raises(deductdb.ProgramError):
                db.query("parent(C, P)")


@each_engine
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_a_lent_connection_that_autocommits(url, driver, engine):
    pytest.importorskip(driver)
    address = sa.make_url(url).set(drivername=f"postgresql+{driver}")
    alchemy = sa.create_engine(address, isolation_level="AUTOCOMMIT")
    with alchemy.begin() as connection, deductdb.connect(connection, engine=engine) as db:
        db.execute(RULES)
        assert_answers(db, IN_SQL | NOT_EXPORTED | BEYOND_SQL)
        assert connection.scalar(sa.text("SELECT 1")) == 1
    alchemy.dispose()


def test_a_view_shows_its_size_and_indexes(postgres_url):
    with postgres.connect(postgres_url) as connection:
        connection.execute(
            f"""{numbers(20_000)} CREATE INDEX ON n (i); ANALYZE n;
            CREATE VIEW halves AS SELECT i, i / 2 AS half, '{{}}'::json AS extra FROM n"""
        )
    with deductdb.connect(postgres_url) as db:
        view = db.table("halves")
    assert (view.size, [column.indexed for column in view.columns]) == (20_000, [1, 0, 0])


def test_prepared_statements_stay_as_they_were(url):
    alchemy = sa.create_engine(url)
    with alchemy.connect() as connection, deductdb.connect(connection, engine="sql") as db:
        connection.exec_driver_sql("PREPARE mine AS SELECT 1")
        db.execute(RULES)
        for _ in range(7):
            assert db.query("far(X, Y)")
        assert connection.scalars(sa.text("SELECT name FROM pg_prepared_statements")).all() == [
            "mine"
        ]
    alchemy.dispose()


def test_endless_recursion(url):
    with deductdb.connect(url, engine="sql", max_work=100_000) as db:
        db.execute("p(0). p(M) :- p(N), M = N + 1.")
        with pytest.raises(deductdb.LimitError, match="of p keeps inventing"):
            db.query("p(X)")


def test_a_wrong_password(reader_url):
    with pytest.raises(deductdb.DatabaseError, match="authentication failed") as raised:
        deductdb.connect(reader_url.set(password="hunter3"))
    assert "hunter3" not in str(raised.value)


def test_a_server_that_is_not_there(reader_url):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(deductdb.DatabaseError, match="refused") as raised:
            deductdb.connect(reader_url.set(host="127.0.0.1", port=unused.getsockname()[1]))
    assert "hunter2" not in str(raised.value)


@each_engine
def test_a_lost_connection_is_reported_and_replaced(url, reader_url, engine):
    with deductdb.connect(reader_url, engine=engine) as db, postgres.connect(url) as other:
        db.execute(ANCESTOR)
        other.execute(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE usename = %s",
            [reader_url.username],
        )
        with pytest.raises(deductdb.DatabaseError, match="connection") as raised:
            ancestors(db)
        assert "hunter2" not in str(raised.value)
        assert ancestors(db) == {2, 3}


def test_ctrl_c_spares_the_callers_transaction(url):
    def interrupt_once_running():
        running = (
            "SELECT FROM pg_stat_activity WHERE state = 'active' AND datname = current_database()"
            " AND query ~ 'CROSS [J]OIN'"
        )
        with postgres.connect(url, autocommit=True) as watcher:
            while not watcher.execute(running).rowcount:
                time.sleep(0.02)
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    engine = sa.create_engine(url)
    with engine.connect() as connection, deductdb.connect(connection, engine="sql") as db:
        db.execute(ANCESTOR)
        connection.exec_driver_sql("INSERT INTO parent VALUES (3, 4)")
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt_once_running, daemon=True).start()
            db.query(ENDLESS_JOIN)
        assert ancestors(db) == {2, 3, 4}
        changed = "SELECT name FROM pg_settings WHERE source = 'session'"
        temporary = "SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()"
        assert not connection.exec_driver_sql(f"{changed} UNION {temporary}").all()
    engine.dispose()
