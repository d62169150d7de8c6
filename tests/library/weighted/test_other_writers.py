"""Other programs write to a SQLite file during inference, and the answer is of one snapshot."""

import math
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

import deductdb
from deductdb.markov.weighted_rules.solver import MarkovSolver

CHANCE = pytest.approx(1 / (1 + math.exp(-1)))


def write(path, script):
    with closing(sqlite3.connect(path, timeout=0)) as connection:
        connection.executescript(script)


@pytest.fixture
def shared_file(opened, path):
    write(
        path,
        """create table n(x integer); create table name(x integer, name text, photo blob);
        insert into n values (1), (2);
        insert into name values (1, 'old', x'00'), (2, 'old', null)""",
    )
    db = opened(path)
    db.execute("1: p(X) :- n(X).")
    return db


@pytest.fixture
def writes(monkeypatch, path):
    """Each inference or learning is interrupted by a write. This lists whether they succeeded."""
    outcomes = []

    def interrupted(method):
        def call(*arguments):
            new = len(outcomes) + 3
            try:
                write(path, f"insert into n values ({new}); update name set name = 'new'")
                outcomes.append(True)
            except sqlite3.OperationalError:
                outcomes.append(False)
            return method(*arguments)

        return call

    for name in ("infer", "learn"):
        monkeypatch.setattr(MarkovSolver, name, interrupted(getattr(MarkovSolver, name)))
    return outcomes


def test_the_next_query_sees_the_write(shared_file, writes, engine):
    shared_file.configure(engine=engine)
    assert dict(shared_file.query("probability(p(X), P)")) == {1: CHANCE, 2: CHANCE}
    assert sorted(dict(shared_file.query("probability(p(X), P)"))) == [1, 2, 3]
    assert writes == [True, True]


def test_joined_tables_are_of_the_same_snapshot(shared_file, writes):
    query = "most_probable(p(X)), name(X, Name, _)"
    assert sorted(shared_file.query(query)) == [(1, "old"), (2, "old")]
    assert sorted(shared_file.query(query)) == [(1, "new"), (2, "new")]
    assert writes == [True, True]


@pytest.mark.parametrize("body", ["n(X)", "n(X), most_probable(p(X))"])
def test_all_networks_are_of_the_same_snapshot(shared_file, writes, body):
    [both, own] = shared_file.execute(
        f"1: q(X) :- {body}. ?- most_probable(p(X)) ; most_probable(q(X)) ; n(X). ?- n(X)."
    )
    assert sorted(both) == sorted(own) == [(1,), (2,)]
    assert len(writes) >= 2
    assert all(writes)


def test_large_tables_keep_the_lock(shared_file, writes, monkeypatch):
    monkeypatch.setattr("deductdb.storage.store._MOST_COPIED_CELLS", 5)
    assert len(shared_file.query("most_probable(p(X)), name(X, old, _)")) == 2
    assert writes == [False]


def test_a_value_that_cannot_be_copied_is_no_error(shared_file, path):
    write(path, "update name set name = cast(x'ff' as text)")
    assert len(shared_file.query("most_probable(p(X)), name(x: X)")) == 2


def test_a_transaction_keeps_its_lock(shared_file, writes):
    with shared_file.transaction():
        shared_file.insert("n", [(9,)])
        assert len(shared_file.query("most_probable(p(X))")) == 3
    assert writes == [False]


def test_learning(shared_file, writes):
    shared_file.execute("q(1). ?: q(X) :- n(X).")
    assert shared_file.learn() == {"q(X) :- n(X).": pytest.approx(0, abs=1e-4)}
    assert writes == [True]


def test_a_view(shared_file, writes):
    with shared_file.watch("most_probable(p(X))") as view:
        assert sorted(view) == [(1,), (2,)]
        assert list(view.refresh().added) == [(3,)]
    assert writes == [True, True]


@pytest.mark.parametrize("asked", ["most_probable(p(X))", "likely"])
def test_materialize_infers_before_it_locks(shared_file, writes, asked):
    shared_file.execute("likely(X) :- most_probable(p(X)).")
    assert shared_file.materialize(asked, "copy") == 3
    assert writes == [True, False]


def test_an_engine(shared_file, writes, path):
    engine = sa.create_engine(f"sqlite:///{path}")
    with deductdb.connect(engine) as db:
        db.execute("1: p(X) :- n(X).")
        assert len(db.query("most_probable(p(X)), name(X, old, _)")) == 2
    engine.dispose()
    assert writes == [True]


def test_an_error_leaves_the_session_usable(shared_file):
    shared_file.execute("1: q(a). :- q(a), p(1). :- not q(a). :- not p(1).")
    with pytest.raises(deductdb.ConstraintError):
        shared_file.query("most_probable(p(X)), n(X)")
    assert shared_file.insert("n", [(3,)]) == 1
