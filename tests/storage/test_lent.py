"""A caller's connection is read, and otherwise left as it was."""

import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from sqlalchemy import orm

import deductdb
from tests.support.sql import ANCESTOR, ENDLESS_JOIN, FAMILY, CtrlC, ancestors, each_engine, numbers

NON_LINEAR = "g(X, Y) :- parent(X, Y). g(X, W) :- g(X, Y), g(Y, Z), g(Z, W)."
ADD = "INSERT INTO parent VALUES (3, 4)"


@pytest.fixture
def connection(sqlite_file):
    with closing(sqlite3.connect(sqlite_file(FAMILY + numbers(2000)))) as connection:
        yield connection


@pytest.fixture(params=["file", "memory", "static", "postgres"])
def alchemy(request, tmp_path):
    if request.param == "postgres":
        engine = sa.create_engine(request.getfixturevalue("postgres_url"))
    elif request.param == "file":
        engine = sa.create_engine(f"sqlite:///{tmp_path / 'test.db'}")
    else:
        pool = sa.StaticPool if request.param == "static" else sa.SingletonThreadPool
        engine = sa.create_engine("sqlite://", poolclass=pool)
    with engine.begin() as connection:
        for statement in FAMILY.split(";")[:-1]:
            connection.exec_driver_sql(statement)
    yield engine
    engine.dispose()


@each_engine
def test_only_reads_beside_an_open_cursor_and_transaction(connection, engine):
    connection.execute(ADD)
    cursor = connection.execute("SELECT i FROM n")
    next(cursor)
    statements = []
    connection.set_trace_callback(statements.append)
    with deductdb.connect(connection, engine=engine) as db:
        db.execute(ANCESTOR + NON_LINEAR)
        assert ancestors(db) == {2, 3, 4}
        assert (1, 4) in set(db.query("g(X, Y)"))
        with pytest.raises(deductdb.EvaluationError):
            db.query("parent(X, _), Y = X / 0")
    assert {statement.split()[0] for statement in statements} <= {"SELECT", "WITH", "PRAGMA"}
    assert not [each for each in statements if each.startswith("PRAGMA") and "=" in each]
    assert len(cursor.fetchall()) == 1999
    assert connection.in_transaction
    assert not connection.execute("SELECT * FROM sqlite_temp_master").fetchall()
    functions = connection.execute("PRAGMA function_list").fetchall()
    assert not [name for name, *_ in functions if "deductdb" in name]


@each_engine
def test_a_rollback_is_seen(connection, engine):
    with deductdb.connect(connection, engine=engine) as db:
        db.execute(ANCESTOR)
        assert ancestors(db) == {2, 3}
        connection.execute(ADD)
        assert ancestors(db) == {2, 3, 4}
        connection.rollback()
        assert ancestors(db) == {2, 3}
        assert not connection.in_transaction


def test_ctrl_c_spares_the_transaction_and_cursors(connection):
    connection.execute(ADD)
    cursor = connection.execute("SELECT i FROM n")
    with deductdb.connect(connection, engine="sql", progress=CtrlC()) as db:
        db.execute(ANCESTOR)
        with pytest.raises(KeyboardInterrupt):
            db.query(ENDLESS_JOIN)
        assert ancestors(db) == {2, 3, 4}
    assert connection.in_transaction
    assert len(cursor.fetchall()) == 2000


@each_engine
def test_factories_and_converters_do_not_apply(sqlite_file, engine, monkeypatch):
    monkeypatch.setitem(sqlite3.converters, "TAG", lambda text: "converted")
    path = sqlite_file("CREATE TABLE t (a tag, \"b [tag]\" REAL); INSERT INTO t VALUES ('x', 0.5)")
    detection = sqlite3.PARSE_DECLTYPES | sqlite3.PARSE_COLNAMES
    with closing(sqlite3.connect(path, detect_types=detection)) as connection:
        connection.row_factory, connection.text_factory = sqlite3.Row, bytes
        with deductdb.connect(connection, engine=engine) as db:
            assert list(db.query("t(A, B)")) == [("x", 0.5)]
        assert (connection.row_factory, connection.text_factory) == (sqlite3.Row, bytes)


@each_engine
def test_temporary_and_attached_tables(connection, engine):
    connection.executescript(
        "ATTACH ':memory:' AS other; CREATE TABLE other.far (x); INSERT INTO far VALUES (7);"
        "CREATE TEMP TABLE n (x); INSERT INTO n VALUES (8);"
    )
    with deductdb.connect(connection, engine=engine) as db:
        assert list(db.query("far(A), `other.far`(B), n(C)")) == [(7, 7, 8)]


def test_a_closed_connection(connection):
    db = deductdb.connect(connection)
    connection.close()
    with pytest.raises(deductdb.DatabaseError, match="closed"):
        db.query("n(X)")


@each_engine
@pytest.mark.parametrize("lend", [sa.Engine.connect, orm.Session], ids=["connection", "session"])
def test_sqlalchemy_transactions(alchemy, lend, engine):
    with lend(alchemy) as lender, deductdb.connect(lender, engine=engine) as db:
        db.execute(ANCESTOR + NON_LINEAR)
        assert ancestors(db) == {2, 3}
        assert not lender.in_transaction()
        lender.execute(sa.text(ADD))
        assert (1, 4) in set(db.query("g(X, Y)"))
        with pytest.raises(deductdb.EvaluationError):
            db.query("parent(X, _), Y = X / 0")
        assert ancestors(db) == {2, 3, 4}
        assert lender.scalar(sa.text("SELECT count(*) FROM parent")) == 3
        lender.rollback()
        assert ancestors(db) == {2, 3}


def test_an_engine_keeps_its_other_users_transactions(alchemy):
    with alchemy.connect() as other, deductdb.connect(alchemy) as db:
        db.execute(ANCESTOR)
        other.exec_driver_sql(ADD)
        assert ancestors(db) >= {2, 3}
        other.commit()
        assert ancestors(db) == {2, 3, 4}


def test_a_session_is_flushed_and_select_composes(alchemy):
    class Base(orm.DeclarativeBase):
        pass

    class Parent(Base):
        __tablename__ = "parent"
        child = orm.mapped_column(sa.Integer, primary_key=True)
        parent = orm.mapped_column(sa.Integer)

    with orm.Session(alchemy) as session, deductdb.connect(session) as db:
        db.execute(ANCESTOR)
        session.add(Parent(child=3, parent=4))
        assert ancestors(db) == {2, 3, 4}
        above = db.select("anc(1, A), to_text(A) != '5% :a'")
        found = session.scalars(sa.select(Parent).where(Parent.child.in_(above)))
        assert {row.parent for row in found} == {3, 4}
        pairs = db.select("anc(X, A)").subquery()
        counts = sa.select(Parent.child, sa.func.count()).join(pairs, Parent.child == pairs.c.X)
        counts = counts.where(pairs.c.A.in_(above), pairs.c.A > 2).group_by(Parent.child)
        assert dict(session.execute(counts).all()) == {1: 2, 2: 2, 3: 1}
        ordered = above.order_by(above.selected_columns.A.desc()).limit(2)
        assert session.scalars(ordered).all() == [4, 3]
