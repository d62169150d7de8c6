"""Dates, times, UUIDs and enums match the text that SQLAlchemy and other programs store."""

import enum
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta, timezone
from uuid import UUID

import pandas
import pytest
import sqlalchemy as sa
from sqlalchemy import orm

import deductdb

ANN = UUID("0f8fad5b-d9cb-469f-a165-70867728950e")
BOB = UUID("7c9e6679-7425-40de-944b-e07fc1f90ae7")
NOON, LATER = datetime(2024, 2, 29, 12), datetime(2024, 3, 1, 8, 30, 0, 250)
ROWS = [
    (ANN, None, NOON, date(2024, 2, 29), time(9), True, "ADMIN"),
    (BOB, ANN, LATER, date(2024, 3, 1), time(9, 0, 0, 5), False, "GUEST"),
]


class Role(enum.StrEnum):
    ADMIN = "admin"
    GUEST = "guest"


class Base(orm.DeclarativeBase):
    pass


class Person(Base):
    __tablename__ = "people"
    id: orm.Mapped[UUID] = orm.mapped_column(primary_key=True)
    boss: orm.Mapped[UUID | None]
    seen: orm.Mapped[datetime]
    born: orm.Mapped[date]
    starts: orm.Mapped[time]
    active: orm.Mapped[bool]
    role: orm.Mapped[Role]


@pytest.fixture
def engine(target):
    engine = sa.create_engine(target if isinstance(target, str) else f"sqlite:///{target}")
    Base.metadata.create_all(engine)
    with engine.begin() as connection:
        connection.execute(sa.insert(Person).values(ROWS))
    yield engine
    engine.dispose()


@pytest.fixture(params=["sql", "native"])
def app(request, engine, opened):
    db = opened(engine, engine=request.param)
    db.register("person", Person)
    return db


def test_a_class_gives_python_objects(app):
    assert set(app.query("person(A, B, C, D, E, F, G)")) == set(ROWS)


@pytest.mark.parametrize("name", ["person", "people"])
def test_parameters_match(app, name):
    def roles(test, value):
        return sorted(role for (role,) in app.query(f"{name}(role: R, {test}", _P=value))

    assert roles("id: _P)", ANN) == ["ADMIN"]
    assert roles("seen: _P)", NOON) == ["ADMIN"]
    assert roles("seen: _P)", NOON.replace(tzinfo=UTC)) == ["ADMIN"]
    assert roles("seen: _P)", LATER) == ["GUEST"]
    assert roles("seen: _T), _T <= _P", NOON) == ["ADMIN"]
    assert roles("seen: _T), _T > _P", NOON) == ["GUEST"]
    assert roles("seen: _T), _T > _P", date(2024, 3, 1)) == ["GUEST"]
    assert roles("born: _P)", date(2024, 3, 1)) == ["GUEST"]
    assert roles("born: _P)", datetime(2024, 3, 1)) == ["GUEST"]
    assert roles("starts: _P)", time(9)) == ["ADMIN"]
    assert roles("starts: _P)", time(9, 0, 0, 5)) == ["GUEST"]
    assert list(app.query(f"{name}(role: _R, boss: null)", _R=Role.ADMIN)) == [()]


def test_a_parameter_matches_through_rules_and_exported_sql(app, engine):
    app.execute("up(X, Y) :- people(id: X, boss: Y), Y != null. up(X, Z) :- up(X, Y), up(Y, Z).")
    assert list(app.query("up(X, Y)", X=BOB)) == [(BOB, ANN)]
    with engine.connect() as connection:
        up = app.select("up(X, Y)", X=BOB).subquery()
        joined = sa.select(up.c.X, Person.seen).join(Person, Person.id == up.c.Y)
        assert connection.execute(joined).all() == [(BOB, NOON)]
        assert len(connection.exec_driver_sql(app.to_sql("up(X, Y)", X=BOB)).all()) == 1
    assert app.why("up(X, Y)", X=BOB)


def test_classes_tables_and_objects_join(app):
    app.register("visit", [(BOB, LATER), (ANN, NOON)])
    app.register("listed", [BOB.hex])
    assert list(app.query("person(boss: B), people(id: B)")) == [(ANN,)]
    assert len(app.query("visit(I, T), people(id: I, seen: T)")) == 2
    assert list(app.query("listed(I), person(id: I)")) == [(BOB,)]
    assert list(app.query("listed(I)")) == [(BOB.hex,)]


@pytest.mark.parametrize(
    "text", ["2024-02-29T12:00", "2024-02-29 12:00:00.000000", "2024-02-29T14:00:00+02:00"]
)
def test_any_iso_text_matches_a_timestamp(app, text):
    app.execute(f'moment("{text}").')
    assert list(app.query(f'person(id: I, seen: "{text}")')) == [(ANN,)]
    assert list(app.query("person(id: I, seen: _T)", _T=text)) == [(ANN,)]
    assert list(app.query("moment(_T), person(id: I, seen: _T)")) == [(ANN,)]


def test_writes_suit_the_application(app, engine):
    new = UUID(int=7)
    app.insert("people", [(new, ANN, NOON, date(2000, 1, 1), time(7), True, Role.GUEST)])
    with orm.Session(engine) as session:
        assert (
            session.scalar(sa.select(Person.id).filter_by(boss=ANN, seen=NOON, role=Role.GUEST))
            == new
        )
    assert app.delete("people", [{"id": new, "role": Role.GUEST}]) == 1
    assert app.delete("people(seen: T)", T=NOON) == 1
    assert app.delete("people(id: I)", I=BOB) == 1


@pytest.mark.parametrize("executor", ["sql", "native"])
def test_one_column_with_several_spellings(path, opened, executor):
    same = ["2024-02-29 12:00:00", "2024-02-29T12:00", "2024-02-29 12:00:00.000000",
            "2024-02-29T12:00:00.000Z", "2024-02-29T13:00:00+01:00"]  # fmt: skip
    others = ["2024-02-29", "2024-02-29 12:00:00.9999", "soon", "2024-13-45", 7, None, b"x"]
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE log (id INTEGER, at DATETIME)")
        connection.executemany("INSERT INTO log VALUES (?, ?)", enumerate(same + others))
    db = opened(path, engine=executor)
    paris = NOON.replace(hour=13, tzinfo=timezone(timedelta(hours=1)))
    for moment in (NOON, paris):
        assert sorted(db.query("log(I, _T)", _T=moment)) == [(at,) for at in range(len(same))]
    assert list(db.query("log(I, _T)", _T=date(2024, 2, 29))) == [(5,)]
    assert list(db.query("log(I, _T)", _T=NOON.replace(microsecond=999900))) == [(6,)]
    assert list(db.query("log(I, _T)", _T=same[0])) == [(0,)]
    assert dict(db.query("log(I, T)")) == dict(enumerate(same + others))


def test_a_uuid_is_searched_by_index(path, opened):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE t (id CHAR(32) PRIMARY KEY, n)")
        connection.execute("INSERT INTO t VALUES (?, 1)", [ANN.hex.upper()])
        connection.commit()
        sql = opened(path).to_sql("t(_I, N)", _I=ANN)
        assert connection.execute(sql).fetchall() == [(1,)]
        assert "SCAN" not in str(connection.execute(f"EXPLAIN QUERY PLAN {sql}").fetchall())


def test_nanoseconds_count(db):
    moments = pandas.to_datetime(["2024-02-29 12:00:00.000000001", "2024-02-29 12:00:00.000000002"])
    db.register("tick", pandas.DataFrame({"n": [1, 2], "at": moments}))
    db.insert("tock", [(2, "2024-02-29T12:00:00.000000002Z"), (3, "2024-02-29T12:00:00.000000000")])
    for name in ("tick", "tock"):
        assert list(db.query(f"{name}(N, _T)", _T=moments[1])) == [(2,)]
    assert list(db.query("tock(N, _T)", _T=pandas.Timestamp(NOON).to_numpy())) == [(3,)]


def test_bytes_in_a_select(target, opened):
    db = opened(target)
    db.insert("blob", [(b"a",), (b"\xff\0",)], ["data"])
    blob = sa.table("blob", sa.column("data", sa.LargeBinary))
    db.register("chosen", sa.select(blob).where(blob.c.data.in_([b"a", b"\xff\0"])))
    assert sorted(db.query("chosen(D)")) == [(b"a",), (b"\xff\0",)]


def test_a_date_against_numbers_is_refused(db):
    db.register("epoch", [1709208000])
    with pytest.raises(deductdb.DataError, match="holds numbers"):
        db.query("epoch(T), T > P", P=NOON)
