"""A call that touches a few clauses costs the same, in function calls, whatever else is held."""

import cProfile
import pstats

import pytest

import deductdb

CALLS = {
    "add a fact": lambda db, i: db.execute(f"p({-1 - i})."),
    "add a rule": lambda db, i: db.execute(f"many(X) :- q(X), X < {i}."),
    "retract a fact": lambda db, i: db.retract(f"p({i})."),
    "retract a rule": lambda db, i: db.retract(f"many(X) :- q(X), X = {i}."),
    "retract a predicate": lambda db, i: db.retract(f"r{i}"),
    "insert": lambda db, i: db.insert("t", [i]),
    "delete": lambda db, i: db.delete("t", [i]),
    "register and query": lambda db, i: (db.register("g", [i]), db.query("g(X)")),
    "query": lambda db, i: db.query(f"r{i}(X)"),
    "add and query": lambda db, i: db.execute(f"s({i}). ?- r{i}(X), s(X)."),
    "explain": lambda db, i: db.explain(f"r{i}(X)"),
    "why": lambda db, i: db.why(f"r{i}(2)"),
}


def count_calls(call, size):
    with deductdb.connect(engine="sql") as db:
        clauses = "p({0}). r{0}(X) :- q(X), X > {0}. many(X) :- q(X), X = {0}."
        db.execute("q(1). q(2)." + "".join(map(clauses.format, range(size))))
        db.insert("t", [0, 1])
        call(db, 0)
        profile = cProfile.Profile()
        profile.runcall(call, db, 1)
        return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("name", CALLS)
def test_a_call_does_not_grow_with_the_session(name):
    assert count_calls(CALLS[name], 200) < 1.1 * count_calls(CALLS[name], 5) + 50


def test_a_fact_is_retracted_by_value_with_all_its_copies():
    with deductdb.connect() as db:
        db.execute("p(1). p(2). p(1.0). p(3).")
        assert db.retract("p(1). p(1).") == 2
        db.execute("p(1).")
        assert db.retract("p(2). p(1.0).") == 2
        assert list(db.query("p(X)")) == [(3,)]
