"""A bound query is one statement that touches few rows, and costs few round trips."""

import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

import deductdb
from deductdb.storage.postgres.connection import PostgresConnection
from tests.support import postgres
from tests.support.sql import spy_on_choices

ROWS = 30_000
TABLES = f"""
    CREATE TABLE node AS
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})
    SELECT i AS id, i / 2 AS parent, CASE i % 3 WHEN 0 THEN 'shut' ELSE 'open' END AS state FROM n;
    CREATE TABLE tag AS SELECT id AS node, id % 7 AS label, state FROM node;
    CREATE INDEX node_id ON node (id);
    CREATE INDEX node_parent ON node (parent);
    CREATE INDEX tag_node ON tag (node);
    ANALYZE;
"""
RULES = """
    above(X, P) :- node(X, P, _).
    above(X, P) :- above(X, M), node(M, P, _).
    labelled(X, L, S) :- above(X, A), tag(A, L, S).
    shown(X, L) :- labelled(X, L, open), not labelled(X, L, shut).
"""


def shown(start):
    above = [start >> shift for shift in range(1, start.bit_length())]
    labels = {each % 7 for each in above if each % 3} - {each % 7 for each in above if not each % 3}
    return {(label,) for label in labels}


def plan_nodes(node):
    yield node
    for child in node.get("Plans", ()):
        yield from plan_nodes(child)


def test_sqlite_takes_few_steps(sqlite_file):
    path = sqlite_file(TABLES)
    with deductdb.connect(path) as db, closing(sqlite3.connect(path)) as plain:
        db.execute(RULES)
        sql, hundreds = db.to_sql("shown(_X, L)", _X=20_000), []
        plain.set_progress_handler(lambda: hundreds.append(1), 100)
        assert set(plain.execute(sql)) == shown(20_000) != set()
    assert 100 * len(hundreds) < ROWS / 5


def test_postgres_reads_no_table_whole(postgres_url):
    with postgres.connect(postgres_url, autocommit=True) as plain:
        plain.execute(TABLES)
        with deductdb.connect(postgres_url) as db:
            db.execute(RULES)
            sql = db.to_sql("shown(_X, L)", _X=20_000)
        assert set(plain.execute(sql)) == shown(20_000)
        [[explained]] = plain.execute(f"EXPLAIN (FORMAT JSON) {sql}").fetchone()
    assert "JIT" not in explained
    assert "Seq Scan" not in {node["Node Type"] for node in plan_nodes(explained["Plan"])}


def test_a_repeated_query_sends_four_requests(postgres_url, monkeypatch):
    with postgres.connect(postgres_url, autocommit=True) as plain:
        plain.execute(TABLES)
    sent, execute = [], PostgresConnection.execute
    choices = spy_on_choices(monkeypatch)
    with deductdb.connect(postgres_url) as db:
        db.execute(RULES)
        assert set(db.query("shown(_X, L)", _X=20_000)) == shown(20_000)
        monkeypatch.setattr(
            PostgresConnection, "execute", lambda *given: sent.append(given) or execute(*given)
        )
        for start in (777, 778):
            assert set(db.query("shown(_X, L)", _X=start)) == shown(start)
    # The first commit on the server after a quiet spell costs one more, to check the schema.
    assert len(sent) in (8, 9)
    assert {name for name, _ in choices} == {"sql"}


def test_exported_selects_share_their_text_and_keep_their_values(sqlite_file):
    engine = sa.create_engine(f"sqlite:///{sqlite_file(TABLES)}")
    with deductdb.connect(engine) as db, engine.connect() as connection:
        db.execute(RULES + 'odd(X, "{0} :a %s") :- node(X, _, _).')
        first, second = (db.select("shown(_X, L)", _X=start) for start in (20_000, 777))
        assert str(first) == str(second)
        assert set(connection.execute(first)) == shown(20_000)
        assert set(connection.execute(second)) == shown(777) != shown(20_000)
        assert set(connection.execute(sa.union(first, second))) == shown(20_000) | shown(777)
        inline = str(second.compile(engine, compile_kwargs={"literal_binds": True}))
        assert set(connection.exec_driver_sql(inline)) == shown(777)
        assert connection.execute(db.select("odd(_X, T)", _X=5)).all() == [("{0} :a %s",)]
    engine.dispose()


@pytest.mark.parametrize("keys", ["X, _", "X, Y"])
def test_a_null_does_not_spoil_a_negation(sqlite_file, keys):
    script = """
        CREATE TABLE a (x, y); INSERT INTO a VALUES (1, 1), (2, 2), (NULL, 3);
        CREATE TABLE b (x, y); INSERT INTO b VALUES (1, 1), (NULL, NULL), (NULL, 3);
    """
    with deductdb.connect(sqlite_file(script), engine="sql", magic=False) as db:
        db.execute("c(X, Y) :- b(X, Y). c(X, Y) :- b(Y, X).")
        assert set(db.query(f"a(X, Y), not c({keys})")) == {(2, 2), (None, 3)}
