"""A date counts as its midnight where it meets a timestamp, wherever the two are kept."""

from datetime import UTC, date, datetime

import pytest
import sqlalchemy as sa

from tests.support.statements import sql

DAYS = [(1, date(2024, 1, 1)), (2, date(2024, 1, 2))]
MOMENTS = [(10, datetime(2024, 1, 1)), (11, datetime(2024, 1, 2, 10))]
EITHER = "either(1, X) :- d(1, X).  either(B, X) :- t(B, X)."
EXPECTED = {
    "d(A, _X), t(B, _X)": {(1, 10)},
    "t(B, _X), d(A, _X)": {(10, 1)},
    "d(A, _X), t(B, _Y), _X = _Y": {(1, 10)},
    "d(A, _X), t(B, _Y), _X != _Y": {(1, 11), (2, 10), (2, 11)},
    "d(A, _X), t(B, _Y), _X < _Y": {(1, 11), (2, 11)},
    "d(A, _X), t(B, _Y), _Y > _X": {(1, 11), (2, 11)},
    "d(A, _X), t(B, _Y), _X <= _Y": {(1, 10), (1, 11), (2, 11)},
    "d(A, _X), t(B, _Y), _X >= _Y": {(1, 10), (2, 10)},
    "d(A, _X), t(B, _Y), _X > _Y": {(2, 10)},
    "d(A, _X), not t(_, _X)": {(2,)},
    "t(B, _X), not d(_, _X)": {(11,)},
    "d(A, _X), N = count { t(_, _X) }": {(1, 1), (2, 0)},
    "t(B, _Y), d(A, date_trunc(_Y, day))": {(10, 1), (11, 2)},
    "d(A, _X), t(B, _Y), if(_X = _Y, 1, 0) = 1": {(1, 10)},
    'd(A, _X), t(B, _X), _X = "2024-01-01 00:00:00"': {(1, 10)},
    'd(A, _X), t(B, _Y), _X <= _Y, _Y <= "2024-01-01"': {(1, 10)},
    "either(A, _X), t(B, _X)": {(1, 10), (10, 10), (11, 11)},
    "either(A, _X), d(B, _X)": {(1, 1), (10, 1)},
    "d(A, _X), t(B, _Y), _X < _Y, substr(to_text(_Y), 1, 10) = _X": {(2, 11)},
}


def declare(target, name, kind, rows):
    values = ", ".join(f"({number}, '{moment}')" for number, moment in rows)
    sql(target, f"CREATE TABLE {name} (n integer, x {kind})", f"INSERT INTO {name} VALUES {values}")


def declared(db, target, folder):
    declare(target, "d", "date", DAYS)
    declare(target, "t", "timestamp(6)", MOMENTS)


def viewed(db, target, folder):
    declare(target, "days", "date", DAYS)
    declare(target, "moments", "timestamp", MOMENTS)
    sql(target, "CREATE VIEW d AS SELECT * FROM days", "CREATE VIEW t AS SELECT * FROM moments")


def inserted(db, target, folder):
    db.insert("d", DAYS)
    db.insert("t", MOMENTS)


def registered(db, target, folder):
    db.register("d", DAYS)
    db.register("t", [(number, moment.replace(tzinfo=UTC)) for number, moment in MOMENTS])


def half_registered(db, target, folder):
    db.register("d", DAYS)
    declare(target, "t", "timestamp", MOMENTS)


def loaded(db, target, folder):
    for name, rows in ("d", DAYS), ("t", MOMENTS):
        lines = (f"{number},{moment}\n" for number, moment in rows)
        (file := folder / f"{name}.csv").write_text("n,x\n" + "".join(lines))
        db.load_file(name, file)


@pytest.mark.parametrize("fill", [declared, viewed, inserted, registered, half_registered, loaded])
def test_a_date_is_its_midnight(opened, target, tmp_path, engine, fill):
    if fill in (registered, half_registered, loaded) and engine == "sql":
        engine = "auto" if isinstance(target, str) else engine
    db = opened(target, engine=engine)
    fill(db, target, tmp_path)
    db.execute(EITHER)
    assert {query: set(db.query(query)) for query in EXPECTED} == EXPECTED
    [(day, moment)] = db.query("d(1, D), t(_, T), D >= T")
    assert str(day) == "2024-01-01" and "00:00:00" in str(moment)
    for given in (date(2024, 1, 1), datetime(2024, 1, 1), "2024-01-01"):
        assert list(db.query("d(A, _X), t(B, _X)", _X=given)) == [(1, 10)]


def test_exported_sql_and_proofs(opened, target):
    declared(None, target, None)
    db = opened(target)
    db.execute(EITHER)
    engine = sa.create_engine(target if isinstance(target, str) else f"sqlite:///{target}")
    with engine.connect() as connection:
        for query, rows in EXPECTED.items():
            assert set(map(tuple, connection.execute(db.select(query)))) == rows, query
    engine.dispose()
    assert 't(10, "2024-01-01 00:00:00")' in str(db.why("d(1, X), t(_, X)"))
    assert db.why_not("d(2, X), t(_, X)").attempts[0].matched == ('d(2, "2024-01-02")',)
    assert db.why("d(2, X), not t(_, X)") and db.why_not("d(1, X), not t(_, X)").attempts


def test_a_view_follows(opened, path):
    declared(None, path, None)
    db = opened(path)
    view = db.watch("d(A, _X), not t(_, _X)")
    db.insert("t", [(12, "2024-01-02T00:00:00.000000")])
    assert list(view.refresh().removed) == [(2,)]


def test_a_date_column_of_sqlite_may_hold_timestamps(opened, path, engine):
    declare(path, "d", "date", MOMENTS)
    declare(path, "t", "datetime", MOMENTS)
    assert set(opened(path, engine=engine).query("d(A, _X), t(B, _X)")) == {(10, 10), (11, 11)}


def test_registered_text_stays_exact(db):
    db.register("d", ["2024-01-01"])
    db.register("t", ["2024-01-01 00:00:00"])
    assert not db.query("d(X), t(X)")
