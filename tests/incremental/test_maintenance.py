"""Views of relations large enough to fill hash tables, and the work that a refresh does."""

import sys
from itertools import count
from random import Random

import pytest

from deductdb.incremental.dataflow import Dataflow
from deductdb.incremental.strata import LiveStratum

CLOSURE = "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), p(Y, Z)."
PROGRAMS = {
    "closure": (CLOSURE, "p(X, Y)"),
    "bound": (CLOSURE, "p(0, Y)"),
    "mutual": (
        "odd(X, Y) :- e(X, Y). even(X, Z) :- odd(X, Y), f(Y, Z). odd(X, Z) :- even(X, Y), e(Y, Z).",
        "odd(X, Y), not even(Y, _)",
    ),
    "negation": ("l(V, P) :- e(V, P). l(V, P) :- l(V, Q), e(P, Q), not f(V, P).", "l(V, P)"),
    "wide": (
        "w(X, Y, Z) :- e(X, Y), f(Y, Z). w(X, Y, W) :- w(X, Y, Z), f(Z, W), W < Z.",
        "w(X, Y, Z), not w(Z, _, _)",
    ),
    "band": ("", "e(X, Y), f(A, B), A > X, A < X + 100, B >= Y"),
    "groups": (f"{CLOSURE} g(X, count(), max(Y)) :- p(X, Y), f(Y, _).", "g(X, N, M)"),
    "ranks": ("r(X, Y, rank()) :- e(X, Y) per X order by Y desc limit 2.", "r(X, Y, N)"),
    "braces": ("", "e(X, _), N = sum { Y : f(X, Y) }"),
}


@pytest.fixture
def full_runs(monkeypatch):
    """The tables that are read and the strata that are computed afresh, from now on."""
    runs = []

    def count_calls(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: runs.append(name) or original(*given))

    count_calls(LiveStratum, "_evaluate")
    count_calls(Dataflow, "_read")
    return runs


def edges(rng, count):
    """Their ids lie far apart, so that each has a word of a bitmap to itself."""
    return [(37 * rng.randrange(150), 37 * rng.randrange(150)) for _ in range(count)]


@pytest.mark.parametrize("steps", [0, 3000, 10**9], ids=["recomputed", "given up", "updated"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_view_equals_a_fresh_answer(db, monkeypatch, full_runs, name, steps):
    monkeypatch.setattr("deductdb.incremental.strata.LEAST_STEPS", steps)
    monkeypatch.setattr("deductdb.incremental.strata.SHARE_OF_FULL_RUN", 0)
    monkeypatch.setattr("deductdb.incremental.strata._FEW_ITEMS", steps)
    monkeypatch.setenv("DEDUCTDB_STEPS_ALONE", "0")
    rng, (rules, query) = Random(name), PROGRAMS[name]
    tables = {"e": edges(rng, 220), "f": edges(rng, 150)}
    for table, rows in tables.items():
        db.insert(table, rows)
    db.execute(rules)
    view = db.watch(query, threads=2)
    rows = set(view)
    full_runs.clear()
    for _ in range(12):
        for table in rng.sample(sorted(tables), rng.randint(1, 2)):
            db.delete(table, rng.sample(tables[table], rng.randint(1, 6)))
            tables[table] += (new := edges(rng, rng.randint(1, 4)))
            db.insert(table, new + new[:1])
        change, fresh = view.refresh(), set(db.query(query, engine="native"))
        assert sorted(change.added) == sorted(fresh - rows)
        assert sorted(change.removed) == sorted(rows - fresh)
        assert sorted(view) == sorted(rows := fresh)
    if steps == 10**9:
        assert full_runs == []
    elif steps == 0:
        assert set(full_runs) == {"_evaluate"}


def test_a_cycle_does_not_support_itself(db):
    db.insert("e", [(0, 1), (1, 2), (2, 1)])
    db.execute("r(0). r(Y) :- r(X), e(X, Y).")
    view = db.watch("r(X)")
    db.delete("e(0, 1)")
    assert sorted(view.refresh().removed) == [(1,), (2,)]


def test_only_the_stratum_with_no_cheap_way_is_recomputed(db, full_runs):
    db.insert("road", [(0, 1, 5), (1, 2, 5)])
    db.insert("shop", [(2,)])
    db.execute("d(0, 0). d(Y, min(D + W)) :- d(X, D), road(X, Y, W).")
    view = db.watch("d(X, D), shop(X)", magic=False)
    full_runs.clear()
    db.insert("shop", [(1,)])
    assert (list(view.refresh().added), full_runs) == ([(1, 5)], [])
    db.insert("road", [(0, 2, 1)])
    change = view.refresh()
    assert (list(change.added), list(change.removed)) == ([(2, 1)], [(2, 10)])
    assert full_runs == ["_evaluate"]


def test_what_does_not_concern_a_view_costs_it_no_run(db, full_runs):
    db.insert("e", [(1, 2)])
    db.execute(CLOSURE)
    view = db.watch("p(X, Y)")
    full_runs.clear()
    db.insert("other", [(1,)])
    db.execute("q(X) :- other(X).")
    assert not view.refresh()
    assert full_runs == []


def test_a_view_that_began_small_is_planned_again_and_then_updated(db, full_runs):
    db.insert("e", [(0, 1)])
    db.insert("f", [(0, 1)])
    view = db.watch("e(A, B), f(B, C), e(C, D)")
    for table in "ef":
        db.insert(table, [(n, n + 1) for n in range(1, 30_000)])
    assert len(view.refresh().added) == 29_998
    full_runs.clear()
    db.delete("f", [(500, 501)])
    assert list(view.refresh().removed) == [(499, 500, 501, 502)]
    assert full_runs == []


def interrupt_at(line):
    """A trace function that presses Ctrl-C once so many lines of `incremental` have run."""
    lines = count()

    def trace(frame, event, argument):
        if "incremental" not in frame.f_globals.get("__name__", ""):
            return None
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    return trace


@pytest.mark.parametrize("query", ["p(X, Y)", "g(X, N)"])
def test_ctrl_c_at_any_line_leaves_a_view_as_it_was_or_up_to_date(db, query):
    db.insert("e", [(1, 2), (2, 3)])
    db.execute(f"{CLOSURE} g(X, count()) :- p(X, _).")
    view = db.watch(query)
    for line in count(0, 11):
        before = set(view)
        db.delete("e(2, _)")
        db.insert("e", [(2, 4 + line), (2, 5 + line)][: 1 + line % 2])
        after, outer = set(db.query(query)), sys.gettrace()
        sys.settrace(interrupt_at(line))
        try:
            view.refresh()
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(outer)
        left = set(view)
        assert left in (before, after) and len(view) == len(left)
        assert set(view.refresh().added) == after - left
        assert set(view) == after
    assert line > 100
