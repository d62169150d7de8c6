"""`db.watch` as its user sees it."""

import sqlite3
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
import sqlalchemy

import deductdb

RULES = "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z)."


def rows_of(change):
    return sorted(change.added), sorted(change.removed)


def listening(view):
    heard = []
    view.subscribe(lambda change: heard.append(rows_of(change)))
    return heard


@pytest.fixture
def graph(db):
    db.insert("e", [(1, 2)])
    db.execute(RULES)
    return db


def test_a_view_follows_its_own_session_and_others(target, opened):
    db, other = opened(target), opened(target)
    db.insert("e", [(1, 2)])
    db.execute(RULES)
    view = db.watch("p(X, Y)", X=1)
    assert (view.columns, len(view)) == (db.query("p(X, Y)", X=1).columns, 1)
    heard = listening(view)
    db.insert("e", [(2, 3)])
    other.delete("e(1, 2)")
    assert len(heard) == 1 and len(view) == 2
    assert len(view.refresh().removed) == 2
    assert len(heard) == 2 and not view


def test_subscribers_hear_the_net_change_of_a_commit_and_nothing_of_a_rollback(target, opened):
    db = opened(target)
    db.insert("e", [(1, 2)])
    view = db.watch("e(X, Y)")
    heard = listening(view)
    with suppress(KeyError), db.transaction():
        db.insert("e", [(7, 8)])
        assert rows_of(view.refresh()) == ([(7, 8)], [])
        raise KeyError
    with db.transaction():
        db.insert("e", [(2, 3), (3, 4)])
        view.refresh()
        db.delete("e", [(3, 4), (1, 2)])
        assert heard == []
    assert heard == [([(2, 3)], [(1, 2)])]


def test_subscribers_wait_for_the_commit_of_a_lent_connection(target, opened):
    opened(target).insert("e", [(1, 2)])
    engine = sqlalchemy.create_engine(target if isinstance(target, str) else f"sqlite:///{target}")
    with engine.connect() as connection, deductdb.connect(connection) as db:
        view = db.watch("e(X, Y)")
        heard = listening(view)
        for ending, row in (connection.rollback, (2, 3)), (connection.commit, (4, 5)):
            connection.exec_driver_sql("DELETE FROM e")
            db.insert("e", [row])
            assert heard == []
            ending()
            view.refresh()
        assert heard == [([(4, 5)], [(1, 2)])]
    engine.dispose()


def test_a_callback_may_write_and_hears_the_changes_in_order(graph):
    view = graph.watch("e(X, Y)")
    view.subscribe(lambda change: graph.delete("e(1, 2)"))
    heard = listening(view)
    graph.insert("e", [(2, 3)])
    assert heard == [([(2, 3)], []), ([], [(1, 2)])]


def test_a_failing_callback_keeps_neither_the_write_nor_other_callbacks_back(graph):
    view = graph.watch("e(X, Y)")
    stop = view.subscribe(lambda change: 1 / 0)
    heard = listening(view)
    with pytest.raises(ZeroDivisionError):
        graph.insert("e", [(2, 3)])
    stop()
    graph.insert("e", [(3, 4)])
    assert heard == [([(2, 3)], []), ([(3, 4)], [])]


def test_a_change_of_rules_or_of_registered_rows_is_a_change(graph):
    graph.register("skip", [(9,)])
    heard = listening(graph.watch("p(X, Y), not skip(X)"))
    graph.execute("p(Y, X) :- e(X, Y).")
    graph.register("skip", [(1,)])
    graph.execute("p(5, 0.5).")
    assert heard == [([(2, 1), (2, 2)], []), ([], [(1, 2)]), ([(5, 0.5)], [])]


def test_the_first_float_of_a_column_joins_with_an_equal_integer(graph):
    view = graph.watch("p(X, Y)")
    graph.insert("e", [(2.0, 2.5)])
    assert rows_of(view.refresh()) == ([(1, 2.5), (2, 2.5)], [])


def test_an_ordered_view_keeps_its_order_and_hides_its_keys(db):
    db.insert("score", [("a", 1), ("b", 2), ("c", 3)])
    view = db.watch("score(N, _S) order by _S desc limit 2")
    assert list(view) == [("c",), ("b",)]
    with db.transaction():
        db.delete("score(b, _)")
        db.insert("score", [("b", 9)])
    assert not view.refresh()
    assert list(view) == [("b",), ("c",)]


def test_the_clock_does_not_go_stale(db, monkeypatch):
    class Clock(datetime):
        day_of_month = 1

        @classmethod
        def now(cls, zone):
            return datetime(2030, 1, cls.day_of_month, tzinfo=UTC)

    monkeypatch.setattr("deductdb.library.request.datetime", Clock)
    db.insert("bill", [(1, "2030-01-01"), (2, "2030-01-05")])
    db.execute("late(B) :- bill(B, D), D < today(). day_now(day(now())).")
    late, day = db.watch("late(B)"), db.watch("day_now(D)")
    Clock.day_of_month = 2
    assert rows_of(late.refresh()) == ([(1,)], [])
    assert rows_of(day.refresh()) == ([(2,)], [(1,)])


def test_an_error_in_a_rule_leaves_the_view_as_it_was(graph):
    view = graph.watch("p(X, Y), Z = 6 div Y")
    heard = listening(view)
    with pytest.warns(UserWarning, match="by zero"):
        graph.insert("e", [(2, 0), (2, 3)])
    with pytest.raises(deductdb.EvaluationError, match="by zero"):
        view.refresh()
    assert list(view) == [(1, 2, 3)]
    graph.delete("e(2, 0)")
    assert heard == [([(1, 3, 2), (2, 3, 2)], [])]


def test_a_recursion_that_starts_to_invent_without_end_is_stopped(db):
    db.insert("e", [(0, 1)])
    db.execute("hops(0, 0). hops(Y, N + 1) :- hops(X, N), e(X, Y).")
    view = db.watch("hops(X, N)", max_work=100_000)
    db.insert("e", [(1, 0)])
    with pytest.raises(deductdb.LimitError):
        view.refresh()
    assert sorted(view) == [(0, 0), (1, 1)]


@pytest.mark.parametrize("calls", [1, 4, 9, 14])
def test_ctrl_c_in_the_middle_of_a_refresh_leaves_the_view_as_it_was(db, calls):
    left = [None]

    @db.function
    def passes(value):
        left[0] = left[0] and left[0] - 1
        if left[0] == 0:
            left[0] = None
            raise KeyboardInterrupt
        return value

    db.insert("e", [(n, n + 1) for n in range(8)])
    db.execute("r(0). r(Y) :- r(X), e(X, Y), passes(Y) > 0.")
    view = db.watch("r(X)")
    before = sorted(view)
    db.delete("e(1, 2)")
    db.insert("e", [(1, 3), (8, 9), (9, 10)])
    left[0] = calls
    with pytest.raises(KeyboardInterrupt):
        view.refresh()
    assert (sorted(view), len(view)) == (before, 9)
    assert rows_of(view.refresh()) == ([(9,), (10,)], [(2,)])


def test_running_out_of_memory_leaves_the_view_as_it_was(db):
    db.insert("size", [(2,)])
    view = db.watch("size(N), range(X, 0, N), Y = X + 0.5, Z = -X", max_memory=50 * 2**20)
    db.insert("size", [(10**9,)])
    with pytest.raises(deductdb.LimitError, match="memory"):
        view.refresh()
    assert len(view) == 2
    db.delete("size", [(10**9,)])
    assert not view.refresh()


def test_a_view_goes_on_after_memory_ran_out_while_it_looked_for_changes(db, monkeypatch):
    def fail(_):
        raise MemoryError

    db.function(lambda n: -n, name="minus")
    db.insert("n", [(1,)])
    view = db.watch("n(X), Y = minus(X)")
    with monkeypatch.context() as patch, pytest.raises(deductdb.LimitError, match="memory"):
        patch.setattr("deductdb.incremental.dataflow.Dataflow.poll", fail)
        view.refresh()
    db.insert("n", [(2,)])
    assert rows_of(view.refresh()) == ([(2, -2)], [])


def test_a_dropped_table_is_an_error_until_it_is_back(sqlite_file, opened):
    path = sqlite_file("CREATE TABLE e (a, b); INSERT INTO e VALUES (1, 2)")
    view = opened(path).watch("e(X, Y)")
    with closing(sqlite3.connect(path)) as other:
        other.executescript("DROP TABLE e")
        with pytest.raises(deductdb.ProgramError):
            view.refresh()
        other.executescript("CREATE VIEW e AS SELECT 3, 4")
    assert rows_of(view.refresh()) == ([(3, 4)], [(1, 2)])


def test_rows_can_be_read_while_the_view_changes_and_after_it_is_closed(graph):
    graph.insert("e", [(n, n + 1) for n in range(2, 200)])
    with graph.watch("p(X, Y)") as view:
        rows, result = iter(view), view.result()
        next(rows)
        graph.delete("e(100, _)")
        change = view.refresh()
    assert len(list(rows)) + 1 == len(list(result)) == 19_900
    assert len(list(change.removed)) == 10_000
    for use in len, list, type(view).refresh:
        with pytest.raises(deductdb.UsageError, match="closed"):
            use(view)


def test_threads_that_write_are_all_heard_once(sqlite_file, opened):
    db = opened(sqlite_file("PRAGMA journal_mode = WAL; CREATE TABLE e (a, b)"))
    view = db.watch("e(X, Y)")
    heard = listening(view)

    def write(number):
        for step in range(40):
            db.insert("e", [(number, step)])

    threads = [threading.Thread(target=write, args=(number,)) for number in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(row for added, _ in heard for row in added) == sorted(db.query("e(X, Y)"))
    assert not any(removed for _, removed in heard)
