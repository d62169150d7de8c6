"""A constant or a parameter that its column cannot hold is an error, and right programs run."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

import deductdb
from deductdb.library.coercion import coercer
from tests.support.statements import sql

TEN = datetime(2024, 1, 1, 10)
RULES = """
    barred(U) :- banned(U).
    size(count()) :- banned(_).
    known(X) :- banned(X).  known(X) :- named(X).
"""


@pytest.fixture
def app(opened, target):
    sql(
        target,
        "CREATE TABLE banned (id integer)",
        "CREATE TABLE named (name text)",
        "INSERT INTO banned VALUES (5)",
        "INSERT INTO named VALUES ('7')",
    )
    db = opened(target)
    db.execute(RULES)
    return db


def test_a_value_of_another_kind_is_refused(app):
    for query, good, bad in [
        ("not banned(U)", 6, "5"),
        ("not banned(U)", 6.5, "ann"),
        ("not banned(U)", 6, b"5"),
        ("not barred(U)", 6, "5"),
        ("not named(U)", "8", 7),
        ("_X = U, not barred(_X)", 6, "5"),
        ("barred(_X), _X < U", 6, "6"),
        ("barred(_X), (_X = U ; _X = 0)", 5, "5"),
    ]:
        assert app.query(query, U=good)
        with pytest.raises(deductdb.DataError, match="(?s)parameter U is .* which holds .*hint"):
            app.query(query, U=bad)
        if not isinstance(bad, bytes):
            with pytest.raises(deductdb.ProgramError, match="(?s)this compares .* which holds"):
                app.query(query.replace("U", repr(bad)))
    with pytest.raises(deductdb.DataError, match="compared with numbers"):
        app.query("size(_N), _N < U", U="0")
    with pytest.raises(deductdb.ProgramError, match="text never equals a number"):
        app.query("named(X), not banned(X)")


def test_validate_finds_a_constant_in_any_rule(app):
    app.execute('safe(N) :- named(N), not barred("5").')
    with pytest.raises(deductdb.ProgramError, match="banned.id"):
        app.validate()


@pytest.mark.parametrize(
    "query", ["known(U)", "(banned(U) ; named(U))", "banned(_A), named(_B), (_A = U ; _B = U)"]
)
def test_several_kinds_may_be_united(app, query):
    assert [bool(app.query(query, U=value)) for value in (5, "7", "5")] == [True, True, False]


def test_sqlite_columns_may_be_untyped_or_mixed(opened, path):
    sql(path, "CREATE TABLE t (a, n INTEGER)", "INSERT INTO t VALUES (1, 5), ('x', 'n/a')")
    db = opened(path)
    assert list(db.query('t(A, _N), _N != "n/a"')) == [(1,)]
    assert db.query("t(x, _)") and db.query("t(_, N)", N="n/a") and not db.query("t(A, _)", A="1")
    with pytest.raises(deductdb.DataError):
        db.query("t(_, N)", N="5")


def test_a_column_may_become_mixed_after_planning(opened, path):
    sql(path, "CREATE TABLE t (n INTEGER)")
    db = opened(path)
    with pytest.raises(deductdb.DataError):
        db.query("t(N)", N="n/a")
    sql(path, "INSERT INTO t VALUES ('n/a')")
    assert db.query("t(N)", N="n/a")


def test_a_repeated_query_is_not_checked_again(app, monkeypatch):
    app.query("barred(U)", U=1)
    monkeypatch.setattr(coercer, "operand_check", None)
    monkeypatch.setattr(coercer.Coercion, "apply", None)
    assert app.query("barred(U)", U=5)


@pytest.mark.parametrize("text", ["yesterday", "2024-1-5", "01/02/2024", "2024-02-30", ""])
def test_text_beside_a_date_must_be_one(db, text):
    db.register("due", [date(2024, 1, 1)])
    db.execute(f'late(D) :- due(D). limit("{text}").')
    assert db.query("late(D), D < P", P="2024-01-02") and db.query('late(D), D >= "2024"')
    with pytest.raises(deductdb.DataError, match="holds dates"):
        db.query("late(D), D < P", P=text)
    for query in (f'late(D), D < "{text}"', f'not late("{text}")', "late(D), limit(L), D < L"):
        with pytest.raises(deductdb.ProgramError, match="holds dates"):
            db.query(query)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (date(2024, 1, 1), 20240101),
        (date(2024, 1, 1), "2024"),
        (time(9), "9am"),
        (UUID(int=1), "1"),
    ],
)
def test_typed_text_has_its_shape(db, column, value):
    db.register("t", [column])
    with pytest.raises(deductdb.DataError, match="parameter P"):
        db.query("not t(P)", P=value)


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ("date", date(2024, 1, 1), [TEN, "today", "01/02/2024"]),
        ("timestamp", TEN, ["2024-01-01 10:00+02:00", "now", "2024-01-01 10:00:00.000000001"]),
        ("timestamp(0)", TEN, [TEN + timedelta(microseconds=5)]),
        ("timestamptz(3)", TEN.replace(tzinfo=UTC), ["tomorrow", TEN + timedelta(microseconds=5)]),
        ("time", time(9), [time(9, tzinfo=UTC), "allballs", TEN]),
        ("numeric(5, 2)", Decimal("1.50"), [Decimal("1.005"), 1 / 3]),
        ("money", Decimal("1.50"), [1.005]),
        ("real", 0.1, [16777217, 1 / 3]),
        ("varchar(2)", "ab", ["ab "]),
    ],
)
def test_postgres_refuses_what_it_would_change(opened, postgres_url, declared, good, bad):
    sql(postgres_url, f"CREATE TABLE t (v {declared})")
    db = opened(postgres_url)
    for value in bad:
        with pytest.raises(deductdb.DataError, match="row 2: t cannot hold"):
            db.insert("t", [None, value])
    db.insert("t", [good, None])
    assert set(db.query("t(V)")) == {(good,), (None,)}


def test_a_time_with_no_zone_is_utc(opened, postgres_url, engine):
    sql(postgres_url, "CREATE TABLE t (zoned timestamptz, naive timestamp)")
    db = opened(f"{postgres_url}?options=-ctimezone%3DAsia/Tokyo", engine=engine)
    db.insert("t", [(TEN, TEN)])
    noon = TEN.replace(hour=12, tzinfo=timezone(timedelta(hours=2)))
    assert db.query("t(At, _)", At=TEN) and db.query("t(At, _)", At=noon) and db.query("t(T, T)")
    assert db.delete("t", [(TEN, noon)]) == 1


def test_an_address_matches_as_it_is_typed(opened, postgres_url, engine):
    addresses = ["10.0.0.1", "10.0.0.1/8", "2001:db8::1", "::ffff:1.2.3.4"]
    sql(postgres_url, "CREATE TABLE blocked (ip inet)")
    db = opened(postgres_url, engine=engine)
    db.insert("blocked", addresses)
    assert {ip for (ip,) in db.query("blocked(A)")} == set(addresses)
    for typed in [*addresses, "10.0.0.1/32", "2001:DB8:0::1"]:
        assert db.query("blocked(A)", A=typed) and db.query(f'blocked("{typed}")')
    assert db.delete("blocked", ["10.0.0.1/32"]) == 1


def test_a_part_of_a_date_is_not_compared_with_text(app):
    app.execute('sale("2024-01-05").  yearly(year(D), count()) :- sale(D).')
    for query in (
        'sale(D), month(D) = "01"',
        "sale(D), weekday(D) in [friday]",
        'yearly("2024", N)',
    ):
        with pytest.raises(deductdb.ProgramError, match="which gives numbers"):
            app.query(query)
    assert list(app.query("yearly($Year, N)", Year=2024)) == [(1,)]
    with pytest.raises(deductdb.DataError, match=r"year\(...\)"):
        app.query("yearly($Year, N)", Year="2024")


def test_a_list_is_not_matched_with_a_column_of_single_values(app):
    assert not app.query("not barred($U)", U=5)
    with pytest.raises(deductdb.ProgramError, match="which holds numbers"):
        app.query("not barred($U)", U=[5])
    for query in ("named([a])", "named(N), N = {a: 1}"):
        with pytest.raises(deductdb.ProgramError, match="which holds text"):
            app.query(query)
    assert list(app.query("banned(U), U in $Ids", Ids=[5])) == [(5,)]


def test_a_truncated_timestamp_in_text_does_not_silently_miss_its_date(tmp_path, opened):
    path = f"sqlite:///{tmp_path}/visits.db"
    sql(path, "CREATE TABLE visit (at timestamp)", "INSERT INTO visit VALUES ('2024-01-05 10:00')")
    db = opened(path)
    db.execute("daily(date_trunc(At, day), count()) :- visit(At).")
    for test in (
        'D = "2024-01-05"',
        'D <= "2024-01-05"',
        '"2024-01-05" < D',
        'D in ["2024-01-05"]',
    ):
        with pytest.raises(deductdb.DataError, match="gives a time of day too"):
            db.query(f"daily(D, N), {test}")
    with pytest.raises(deductdb.DataError, match="gives a time of day too"):
        db.query("daily($Day, N)", Day="2024-01-05")
    assert list(db.query("daily($Day, N)", Day=date(2024, 1, 5))) == [(1,)]
    assert list(db.query('daily(_D, N), "2024-01-05" <= _D, _D < "2024-01-06"')) == [(1,)]


def test_a_truncated_timestamp_is_joined_with_its_date(opened, target):
    db = opened(target)
    db.register("visit", [TEN])
    db.register("holiday", [TEN.date()])
    assert list(db.query("visit(At), holiday(date_trunc(At, day))")) == [(TEN,)]
    assert db.query("visit(At), holiday(substr(to_text(At), 1, 10))")
