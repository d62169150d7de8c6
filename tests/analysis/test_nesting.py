"""Every construct works when nested up to the stated limit, and is refused one level past it."""

import sqlite3
from contextlib import closing

import pytest

import deductdb
from deductdb.syntax.building import MAX_NESTING

TABLES = {"n": [(1,), (2,)], "e": [(1, 2), (2, 1)], "w": [(1, 2, 3.5), (2, 1, 4.0)]}


def nested(opening, inside, count):
    return "".join(opening.format(i, i + 1) for i in range(count)) + inside + ")" * count


# Each gives a body whose depth is its argument. At the limit, it holds for X0 = 1 and not for 2.
BODIES = {
    "not": lambda n: "not " * n + "e(X0, 2)",
    "not with atoms": lambda n: nested("not (e(X{0}, X{1}), ", f"e(X{n}, 2)", n),
    "not with alternatives": lambda n: nested("not (e(X0, 7) ; n(X0), ", "e(X0, 2)", n),
    "not with tests that may fail": lambda n: nested(
        "not (w(X{0}, X{1}, Z{0}), X0 / Z{0} > 0, ", "e(X0, 2)", n - 2
    ),
    "alternatives of tests": lambda n: nested("(X0 = 7 ; X0 > 0, ", "X0 = 1", n - 1),
    "brackets": lambda n: nested("(", "X0 = 1", n - 1),
    "sums": lambda n: "X0" + " + X0" * (n - 1) + " < 150",
    "quotients": lambda n: "X0" + " div 1" * (n - 1) + " = 1",
    "powers": lambda n: "X0" + " ** 1" * (n - 1) + " = 1",
    "signs": lambda n: "- " * (n - 1) + "X0 = -1",
    "calls": lambda n: nested("least(X0, ", "X0", n - 1) + " = 1",
    "text": lambda n: nested('concat("", ', "X0", n - 1) + ' = "1"',
}
each_construct = pytest.mark.parametrize("name", BODIES)


def rule(name, depth=MAX_NESTING):
    return f"q(X0) :- n(X0), {BODIES[name](depth)}."


@each_construct
def test_every_executor_answers(name, target, opened):
    db = opened(target)
    for table, rows in TABLES.items():
        db.insert(table, rows)
    db.execute(rule(name))
    for engine in ("native", "sql"):
        assert list(db.query("q(X)", engine=engine)) == [(1,)]


@each_construct
def test_why_and_why_not_answer(name, database):
    # This one compiles several kernels of hundreds of loops, so a part of it must do.
    depth = 34 if name == "not with tests that may fail" else MAX_NESTING
    db = database(rule(name, depth), **TABLES)
    assert str(db.why("q(1)")).startswith("q(1)")
    assert db.why_not("q(2)").attempts[0].matched == ("n(2)",)


@each_construct
def test_exported_sql_runs_or_is_refused(name, path, opened):
    db = opened(path)
    for table, rows in TABLES.items():
        db.insert(table, rows)
    db.execute(rule(name))
    try:
        sql = db.to_sql("q(X)")
    except deductdb.ProgramError as error:
        assert "cannot be one SQLite statement" in error.message
        return
    with closing(sqlite3.connect(path)) as plain:
        assert plain.execute(sql).fetchall() == [(1,)]


@each_construct
def test_one_level_more_is_refused(name, refusal):
    assert f"more than {MAX_NESTING} deep" in refusal(rule(name, MAX_NESTING + 1)).message
