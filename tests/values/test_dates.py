"""The date functions: their meaning, and that machine code and SQL agree with Python."""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from random import Random

import pytest

import deductdb
from deductdb.values import dates
from tests.support import postgres


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('date_add("2024-01-31", 1, month)', "2024-02-29"),
        ('date_add("2024-02-29", -1, year)', "2023-02-28"),
        ('date_add("2024-12-31T23:00:00.25+02:00", 90, minute)', "2025-01-01T00:30:00.25+02:00"),
        ('date_add("2024-03-01", -1, second)', "2024-02-29 23:59:59"),
        ('date_add("2024-03-01 08:30", 2, week)', "2024-03-15 08:30:00"),
        ('date_diff("2024-01-31", "2024-02-29", month)', 1),
        ('date_diff("2024-01-31", "2024-02-28", month)', 0),
        ('date_diff("2024-02-29", "2000-03-01", year)', -23),
        ('date_diff("2024-01-02 00:00:00.5", "2024-01-01", day)', -1),
        ('date_diff("2024-01-01 00:00:00.5", "2024-01-02", day)', 0),
        ('date_diff("2024-01-01T12:00:00+02:00", "2024-01-01T12:00:00Z", hour)', 2),
        ('date_trunc("2024-03-03T10:20:30.5Z", week)', "2024-02-26T00:00:00Z"),
        ('date_trunc("2024-03-03 10:20:30", hour)', "2024-03-03 10:00:00"),
        ('date_trunc("2024-03-03", year)', "2024-01-01"),
        ('weekday("2024-03-03")', 7),
        ("year(null)", None),
    ],
)
def test_meaning(ask, expression, expected):
    assert ask(f"?- X = {expression}.") == {expected}


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ('year("2023-02-29")', "no ISO date"),
        ("year(2024)", "no ISO date"),
        ('day("2024-01-01 24:00:00")', "no ISO date"),
        ('date_add("9999-12-31", 1, day)', "outside the years"),
        ('date_add("2024-01-01", 9000000000000000000, month)', "outside the years"),
        ('date_add("2024-01-01", 1.5, day)', "not an integer"),
        ('date_add("2024-01-01", 1, days)', "no unit"),
    ],
)
def test_errors(ask, expression, words):
    with pytest.raises(deductdb.Error, match=words):
        ask(f"?- X = {expression}.")


def some_moments(count):
    rng = Random(3)
    for _ in range(count):
        year = rng.choice((5, 1899, 1969, 2000, 2023, 2024, 9990))
        month = date(year, rng.randint(1, 12), 1)
        day = (month + timedelta(rng.choice((-1, -2, -3, 0, 14)))).isoformat()
        time = rng.choice(("00:00:00", "23:59:59", "12:30:15"))
        tail = rng.choice(("", "", ".5", ".000001")) + rng.choice(("", "", "+00:00", "Z"))
        yield rng.choice((day, f"{day} {time}{tail}", f"{day}T{time}{tail}", f"{day} {time[:5]}"))


@pytest.mark.parametrize("unit", dates.UNITS)
def test_machine_code_and_exported_sql_agree_with_python(opened, target, unit):
    rng, moments = Random(4), list(some_moments(150))
    rows = {(each, rng.choice(moments), rng.randint(-3, 3)) for each in moments}
    db = opened(target)
    db.insert("t", sorted(rows))
    query = (
        f"t(A, B, N), Later = date_add(A, N, {unit}), Passed = date_diff(A, B, {unit}),"
        f" Start = date_trunc(A, {unit}), Y = year(A), M = month(A), D = day(A), W = weekday(A)"
    )
    expected = {
        (
            a,
            b,
            n,
            dates.date_add(a, n, unit),
            dates.date_diff(a, b, unit),
            dates.date_trunc(a, unit),
        )
        + (dates.year(a), dates.month(a), dates.day(a), dates.weekday(a))
        for a, b, n in rows
    }
    assert set(db.query(query, engine="native")) == expected
    plain = postgres.connect(target) if isinstance(target, str) else sqlite3.connect(target)
    with closing(plain):
        assert set(plain.execute(db.to_sql(query)).fetchall()) == expected


@pytest.mark.parametrize(
    "text", ["soon", "2023-02-29", "2024-01-01 10", "2024-01-01 10:00:00.", ""]
)
def test_exported_sql_fails_on_what_is_no_date(opened, target, text):
    db = opened(target)
    db.insert("t", [(text,)])
    plain = postgres.connect(target) if isinstance(target, str) else sqlite3.connect(target)
    with closing(plain), pytest.raises(plain.Error):
        plain.execute(db.to_sql("t(D), Y = year(D)")).fetchall()


def test_typed_dates_come_back_typed(db):
    db.register("t", [(date(2024, 1, 31), datetime(2024, 1, 31, 9, tzinfo=UTC))])
    query = (
        "t(_D, _T), A = date_add(_D, 1, month), B = date_trunc(_T, day), C = date_add(_D, 1, hour)"
    )
    assert list(db.query(query)) == [
        (date(2024, 2, 29), datetime(2024, 1, 31, tzinfo=UTC), datetime(2024, 1, 31, 1))
    ]


def test_the_clock_is_read_once_for_each_query(db, engine):
    db.execute("stamp(X, now()) :- range(X, 0, 50).")
    seen = []
    for _ in range(2):
        before = datetime.now(UTC)
        [(moment, day)] = db.query("stamp(_, T), D = today()", engine=engine)
        assert before <= moment <= datetime.now(UTC) and day == moment.date()
        seen.append(moment)
    assert seen[0] < seen[1]


def test_exported_sql_reads_the_clock_of_the_database(opened, target):
    db, today = opened(target), datetime.now(UTC).date()
    db.insert("pass", [(str(today + timedelta(days)),) for days in (-2, 2)])
    sql = db.to_sql("pass(Until), Until > today(), year(now()) >= year(today())")
    assert str(today) not in sql
    plain = postgres.connect(target) if isinstance(target, str) else sqlite3.connect(target)
    with closing(plain):
        assert plain.execute(sql).fetchall() == [(str(today + timedelta(2)),)]
