from collections import namedtuple
from datetime import date, datetime
from decimal import Decimal

import networkx
import numpy
import pandas
import polars
import pyarrow
import pytest
import sqlalchemy as sa
from sqlalchemy import orm

import deductdb

BIG = 2**62 + 1
COLUMNS = {"id": [1, 2, 2], "big": [BIG, None, None], "name": ["a", None, None]}
ROWS = list(zip(*COLUMNS.values(), strict=True))


@pytest.mark.parametrize("engine", ["sql", "native"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: pandas.DataFrame({**COLUMNS, "big": pandas.array(COLUMNS["big"], "Int64")}),
        lambda: pyarrow.table(COLUMNS).to_pandas(types_mapper=pandas.ArrowDtype),
        lambda: pandas.DataFrame(COLUMNS, dtype=object).astype("category"),
        lambda: pandas.DataFrame(COLUMNS, dtype=object).set_index("id"),
        lambda: polars.DataFrame(COLUMNS),
        lambda: polars.LazyFrame(COLUMNS).cast({"name": polars.Categorical}),
        lambda: pyarrow.table(COLUMNS),
        lambda: pyarrow.table(COLUMNS).to_reader(),
        lambda: pyarrow.table(COLUMNS).to_pylist(),
        lambda: numpy.array(ROWS, [("id", "i4"), ("big", "O"), ("name", "O")]),
        lambda: map(namedtuple("Row", COLUMNS)._make, ROWS),
    ],
)
def test_every_source_gives_the_same_relation(opened, engine, make):
    db = opened(engine=engine)
    db.register("t", make())
    db.execute("rows(count()) :- t(_, _, _).")
    assert set(db.query("t(name: N, big: B, id: I)")) == {("a", BIG, 1), (None, None, 2)}
    assert list(db.query("rows(N)")) == [(3,)]


def test_every_spelling_of_missing_is_null(db):
    frame = pandas.DataFrame(
        {
            "float": [1.5, numpy.nan],
            "single": numpy.array([0.5, numpy.nan], "float32"),
            "when": pandas.to_datetime(["2024-01-02 03:04", None]),
            "flag": pandas.array([True, None], "boolean"),
            "object": [Decimal("1.10"), pandas.NA],
            "day": [date(2024, 1, 2), None],
        }
    )
    expected = (1.5, 0.5, datetime(2024, 1, 2, 3, 4), True, Decimal("1.10"), date(2024, 1, 2))
    for source in (frame, frame.itertuples(index=False)):
        db.register("t", source)
        assert set(db.query("t(A, B, C, D, E, F)")) == {expected, (None,) * 6}
    assert db.query('t(day: D), D > "2024-01-01"')


def test_a_frame_is_copied(db):
    frame = pandas.DataFrame({"n": [1]})
    db.register("t", frame)
    frame.iloc[0, 0] = 2
    assert list(db.query("t(N)")) == [(1,)]


def test_bare_values_arrays_and_results(db):
    db.register("names", ["ann", "bob"])
    db.register("matrix", numpy.arange(4).reshape(2, 2))
    db.register("copy", db.query("names(Name)"))
    db.register("nothing", [], ["a", "b"])
    assert set(db.query("copy(name: N)")) == {("ann",), ("bob",)}
    assert set(db.query("matrix(A, B), not nothing(A, B)")) == {(0, 1), (2, 3)}


def test_graphs(db):
    db.register("arc", networkx.DiGraph([(1, 2)]))
    assert list(db.query("arc(source: A, target: B)")) == [(1, 2)]
    db.register("road", networkx.Graph([(1, 2, {"km": 5}), (3, 3)]), ["a", "b", "km"])
    assert set(db.query("road(A, B, Km)")) == {(1, 2, 5), (2, 1, 5), (3, 3, None)}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pandas.DataFrame({"n": numpy.array([1, 2**63], "uint64")}), "row 2, column n: .* 64 bits"),
        (polars.DataFrame({"tags": [[float("nan")]]}), "row 1, column tags"),
        (pandas.DataFrame({"wait": pandas.to_timedelta(["1s"])}), "column wait"),
        (pandas.DataFrame(), "no columns"),
        (["ok", "\ud800"], "row 2"),
        ([(1, 2), (3,)], "row 2 has 1 values"),
        ([{"a": 1}, {"b": 1}], "row 2 has the keys"),
        ([{"a": 1}, (1,)], "row 2"),
        (("ann", "bob"), "one row"),
        ({"a": [1]}, "list of rows"),
        ("people.csv", "list of rows"),
        ([], "columns="),
        (sa.select(sa.literal(1)).where(sa.bindparam("limit") > 1), "limit has no value"),
        (networkx.path_graph([1j, 2j]), "column source"),
    ],
)
def test_what_cannot_be_a_relation_is_refused(db, source, message):
    with pytest.raises(deductdb.Error, match=message):
        db.register("t", source)


class Base(orm.DeclarativeBase):
    pass


class Person(Base):
    __tablename__ = "people"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str] = orm.mapped_column("full_name")
    kind: orm.Mapped[str]
    __mapper_args__ = {"polymorphic_on": "kind", "polymorphic_identity": "person"}


class Manager(Person):
    __mapper_args__ = {"polymorphic_identity": "manager"}


@pytest.mark.parametrize("engine", ["sql", "native"])
def test_classes_and_selects_stay_live(opened, target, engine):
    url = target if isinstance(target, str) else f"sqlite:///{target}"
    with orm.Session(sa.create_engine(url, poolclass=sa.NullPool)) as session:
        Base.metadata.create_all(session.connection())
        db = opened(session, engine=engine)
        db.register("person", Person)
        db.register("manager", orm.aliased(Manager))
        db.register("late", sa.select(Person.name).where(Person.id > 1), ["who"])
        db.register("raw", Person.__table__)
        assert not db.query("person(name: N)")
        session.add_all([Person(id=1, name="ann"), Manager(id=2, name="bob")])
        assert set(db.query("person(I, N, _)")) == {(1, "ann"), (2, "bob")}
        assert list(db.query("manager(name: N)")) == list(db.query("late(who: N)")) == [("bob",)]
        assert len(db.query("raw(full_name: N)")) == 2


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_every_source_keeps_nanoseconds(db, zone):
    moments = numpy.array([-1, 0, 1, 1000, 1500], "datetime64[ns]")
    series = pandas.Series(moments).dt.tz_localize(zone)
    sources = [series, polars.DataFrame({"at": series}), *([] if zone else [list(moments)])]
    for number, source in enumerate(sources):
        db.register(f"t{number}", source)
        assert len(db.query(f"t0(At), t{number}(At)")) == len(moments)
