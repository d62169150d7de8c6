"""What a feed says of each kind of write: its rows, or that the table must be read again."""

import sqlite3
from contextlib import closing, suppress

import pytest

import deductdb

SCHEMA = "CREATE TABLE t (a INTEGER, b REAL); INSERT INTO t VALUES (1, 1), (1, 1), (2, 2);"


@pytest.fixture
def following(sqlite_file, opened):
    """Gives a database, and a function that tells what has changed in `t` since its last call."""

    def following(script=SCHEMA):
        db = opened(sqlite_file(script))
        session = db._session
        feed = session.journal.follow({db.table("t"): (0, 1)})

        def poll():
            with session.reading():
                delta = next(iter(feed.poll().values()), {})
            feed.accept()
            return delta and {row: count for row, count in delta.items() if count}

        assert poll() is None
        return db, poll

    return following


def test_own_writes_are_known_as_they_are_stored(following):
    db, poll = following()
    assert poll() == {}
    db.insert("t", [(3, 3)])
    assert db.delete("t(1, _)") == 2
    delta = poll()
    assert delta == {(3, 3.0): 1, (1, 1.0): -2}
    assert {type(b) for _, b in delta} == {float}
    assert poll() == {}


def test_a_transaction_is_seen_from_inside_and_taken_back(following):
    db, poll = following()
    with suppress(KeyError), db.transaction():
        db.insert("t", [(3, 3)])
        assert poll() == {(3, 3): 1}
        with suppress(KeyError), db.transaction():
            db.insert("t", [(4, 4)])
            assert poll() == {(4, 4): 1}
            raise KeyError
        assert poll() == {(4, 4): -1}
        raise KeyError
    assert poll() == {(3, 3): -1}


def test_a_refused_write_changes_nothing(following):
    db, poll = following()
    db.execute(":- t(9, _).")
    with pytest.raises(deductdb.ConstraintError):
        db.insert("t", [(9, 9)])
    assert poll() == {}


def test_a_write_of_another_program_between_two_own_is_not_missed(following, tmp_path):
    db, poll = following(f"PRAGMA journal_mode = WAL; {SCHEMA}")
    db.insert("t", [(3, 3)])
    with closing(sqlite3.connect(tmp_path / "test.db")) as other, other:
        other.execute("DELETE FROM t WHERE a = 2")
    db.insert("t", [(4, 4)])
    assert poll() is None


@pytest.mark.parametrize(
    "script",
    [
        f"{SCHEMA} CREATE TRIGGER g AFTER INSERT ON t BEGIN DELETE FROM t WHERE a = 1; END",
        "CREATE TABLE t (a UNIQUE ON CONFLICT REPLACE, b); INSERT INTO t VALUES (2, 2)",
    ],
)
def test_side_effects_make_the_rows_uncertain(following, script):
    db, poll = following(script)
    db.insert("t", [(2, 5)])
    assert poll() is None


def test_only_a_cascade_that_happens_makes_the_rows_uncertain(following):
    db, poll = following(
        "CREATE TABLE p (a INTEGER PRIMARY KEY); INSERT INTO p VALUES (1);"
        "CREATE TABLE t (a REFERENCES p ON DELETE CASCADE, b); INSERT INTO t VALUES (1, 1)"
    )
    db.insert("p", [(2,)])
    assert poll() == {}
    db.delete("p(1)")
    assert poll() is None
