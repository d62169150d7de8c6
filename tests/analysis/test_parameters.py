"""`$Name` in rules and queries, and `if`."""

import sqlite3
from contextlib import closing
from datetime import date

import pytest

import deductdb

RULES = "n(1). n(2). n(3). n(null). small(X) :- n(X), X < $Most. start($From)."


def test_a_parameter_reaches_rules_and_is_no_column(database, engine):
    db = database(RULES, engine)
    for most in (2, 3):
        result = db.query("small(X)", Most=most)
        assert (result.columns, sorted(result)) == (("X",), [(x,) for x in range(1, most)])
    assert list(db.query("start(X)", From=date(2024, 1, 1))) == [("2024-01-01",)]
    assert list(db.query("n(X), X = $V", V=None)) == [(None,)]
    assert sorted(db.query("n(X), X in $L", L=[1, 3])) == [(1,), (3,)]
    assert list(db.query("n(X) order by X desc limit $N", N=1)) == [(3,)]


def test_a_variable_of_the_same_name_stays_free(database):
    assert sorted(database(RULES).query("n(Most), small(Most)", Most=3)) == [(1,), (2,)]


def test_only_the_rules_that_a_query_needs_ask_for_theirs(database):
    db = database(RULES)
    db.validate()
    assert len(db.query("n(X)")) == len(db.query("n(X)", Most=1)) == 4
    with pytest.raises(deductdb.ProgramError, match=r"a rule of small needs the parameter \$Most"):
        db.query("small(X)")
    with pytest.raises(deductdb.UsageError, match="unknown parameter Mots"):
        db.query("n(X)", Mots=1)


def test_the_sessions_values_serve_where_a_call_gives_none(database):
    db = database(RULES)
    db.parameters.update(Most=2, X=3)
    assert list(db.query("small(X)")) == [(1,)]
    assert len(db.query("small(X)", Most=9)) == 3


def test_a_parameter_binds_a_goal_like_a_constant(database):
    db = database(
        "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z). mine(Y) :- p($Me, Y).",
        e=[(i, i + 1) for i in range(300)],
    )
    result = db.query("mine(Y)", Me=295, stats=True)
    assert len(result) == 5 and sum(step.derived for step in result.stats.steps) < 50
    assert "e(295, 296)" in str(db.why("mine(297)", Me=295))
    assert "mine(3)" in str(db.why_not("mine(3)", Me=295))


def test_rules_with_parameters_and_choices_are_saved(opened, path):
    db = opened(path)
    db.execute("n(0). n(4). q(X, if((X != 0, not X > $Most), 8 / X, -1)) :- n(X).")
    db.save()
    assert sorted(opened(path).query("q(X, Y)", Most=4)) == [(0, -1), (4, 2.0)]


def test_a_constraint_has_no_parameter(refusal):
    assert "constraint" in refusal("n(1). :- n(X), X > $Most. ?- n(X).").message


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("if(X != 0, 8 div X, -1)", {(0, -1), (4, 2), (None, -1)}),
        ("if(X = null, 9, if(X > 0, X, 1 div (X - 4)))", {(0, -1), (4, 4), (None, 9)}),
        ("if(X in [0, 1], a, b)", {(0, "a"), (4, "b"), (None, "b")}),
        ('if(contains(to_text(X), "4"), null, X)', {(0, 0), (4, None), (None, None)}),
    ],
)
def test_only_the_chosen_branch_counts(ask, choice, expected):
    assert ask(f"n(0). n(4). n(null). ?- n(X), Y = {choice}.") == expected


@pytest.mark.parametrize("choice", ["if(X = 0, 1 div X, 1)", "if(1 div X > 0, 1, 2)"])
def test_a_failure_in_the_test_or_the_chosen_branch_is_an_error(ask, choice):
    with pytest.raises(deductdb.EvaluationError, match="zero"):
        ask(f"n(0). n(4). ?- n(X), Y = {choice}.")


def test_the_other_branch_calls_no_function(database, engine):
    db, calls = database("n(1). n(2).", engine), []
    db.function(lambda value: calls.append(value) or value, name="noted")
    assert sorted(db.query("n(_X), Y = if(_X = 1, noted(_X), 0)")) == [(0,), (1,)]
    assert set(calls) == {1}


def test_a_choice_is_exported(opened, path):
    db = opened(path)
    db.insert("n", [(0,), (4,)])
    with closing(sqlite3.connect(path)) as plain:
        sql = db.to_sql("n(X), Y = if(X != 0, 8 div X, $Otherwise)", Otherwise=-1)
        assert sorted(plain.execute(sql)) == [(0, -1), (4, 2)]


def test_a_test_is_needed(refusal):
    assert "test" in refusal("n(1). ?- n(X), Y = if(X + 1, 1, 2).").message
