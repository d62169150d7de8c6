"""What `to_sql` writes, and what it refuses."""

import sqlite3
from contextlib import closing

import pytest

import deductdb
from tests.support.sql import FAMILY

BASE = "p(X, Y) :- parent(X, Y)."


@pytest.fixture
def plain(sqlite_file):
    with closing(
        sqlite3.connect(sqlite_file(FAMILY + "INSERT INTO parent VALUES (3, 1)"))
    ) as plain:
        yield plain


@pytest.mark.parametrize(
    "rules",
    [
        "p(X, Z) :- p(X, Y), parent(Y, Z).",
        "p(X, Z) :- parent(X, Y), p(Y, Z).",
        "p(X, Z) :- p(X, Y), p(Y, Z).",
        "p(X, Z) :- q(X, Y), parent(Y, Z). q(X, Y) :- p(X, Y).",
    ],
    ids=["left", "right", "double", "mutual"],
)
def test_recursion_follows_later_rows_to_any_depth(plain, rules):
    with deductdb.connect(plain) as db:
        db.execute(BASE + rules)
        free, bound = db.to_sql("p(X, Y)"), db.to_sql("p(X, Y)", X=10)
    assert len(plain.execute(free).fetchall()) == 9
    plain.executemany("INSERT INTO parent VALUES (?, ?)", [(n, n + 1) for n in range(10, 210)])
    assert sorted(plain.execute(bound)) == [(10, n) for n in range(11, 211)]


@pytest.mark.parametrize("value", ["'); DROP TABLE parent; --", "a\n  (b\0", 5e-324, b"'", -1])
def test_parameters_and_registered_rows_stay_values(plain, value):
    with deductdb.connect(plain) as db:
        db.register("given", [(value,)])
        assert plain.execute(db.to_sql("given(X), X = Y", Y=value)).fetchall() == [(value, value)]


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ("p(X, W) :- p(X, Y), p(Y, Z), p(Z, W).", "not linear"),
        ("p(X, min(D)) :- p(Y, E), parent(Y, X), D = E + 1.", "through an aggregate"),
        ("p(X, sum(D)) :- p(Y, D), parent(Y, X).", "level by level"),
        ("p(X, Y) :- parent(X, _), Y = mine(X).", "mine is a Python function"),
        ("p(X, Y) :- parent(X, Y), matches(to_text(X), '1').", "matches"),
    ],
)
@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_refusals(plain, rules, reason, dialect):
    with deductdb.connect(plain) as db:
        db.function(abs, name="mine")
        db.execute(BASE + rules)
        with pytest.raises(deductdb.ProgramError, match=reason):
            db.to_sql("p(X, Y)", dialect=dialect)


def test_an_unknown_dialect(plain):
    with deductdb.connect(plain) as db, pytest.raises(deductdb.UsageError, match="postgresql"):
        db.to_sql("parent(X, Y)", dialect="oracle")
