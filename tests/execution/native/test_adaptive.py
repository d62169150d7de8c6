"""Joins are ordered as the query runs. Work is compared in steps, never by the clock."""

from collections import Counter
from random import Random

import pytest

import deductdb
from deductdb.cost.statistics import SAMPLE_ROWS
from deductdb.execution.native import adaptive, measuring
from deductdb.execution.report import show_stats
from deductdb.storage import sampling


def run(rules, query, tables, **options):
    with deductdb.connect(**{"engine": "native", "threads": 1, **options}) as db:
        for name, rows in tables.items():
            db.register(name, rows)
        db.execute(rules)
        result = db.query(query, stats=True)
        return set(result), result.stats


def reorderings(stats):
    return [each for step in stats.steps for each in step.reorderings]


@pytest.fixture
def compiled(monkeypatch):
    """The line of each rule that code is generated for."""
    lines = []
    original = adaptive.compile_branches

    def recording(branches, *rest):
        lines.extend(branch.position.line for branch, _ in branches if branch.position)
        return original(branches, *rest)

    monkeypatch.setattr(adaptive, "compile_branches", recording)
    return lines


@pytest.fixture
def small_scale(monkeypatch):
    """Budgets and the cost of planning a hundred times smaller, to suit small tables."""
    monkeypatch.setattr(adaptive, "PLANNING_STEPS", adaptive.PLANNING_STEPS // 100)
    monkeypatch.setattr(adaptive, "LEAST_BUDGET", adaptive.LEAST_BUDGET // 100)


CHAIN = {"e": [(n, n + 1) for n in range(20)]}


def test_a_rule_with_an_empty_input_is_not_compiled(compiled):
    rules = """none(X) :- e(X, X).
        p(X) :- e(X, Y), none(Y).
        p(X) :- e(X, 3), not none(X).
        p(X) :- e(X, _), none(_)."""
    assert run(rules, "p(X)", CHAIN)[0] == {(2,)}
    assert sorted(compiled) == [1, 3]


def test_a_recursive_rule_waits_for_all_its_inputs(compiled):
    rules = """p(X) :- e(X, 1).
        p(Y) :- p(X), e(X, Y), Y < 10.
        late(X) :- p(X), X > 8.
        never(X) :- p(X), X > 99.
        p(Y) :- late(X), e(X, Y).
        p(Y) :- never(X), p(X), e(Y, X)."""
    assert run(rules, "p(X)", CHAIN, magic=False)[0] == {(n,) for n in range(21)}
    assert set(compiled) == {1, 2, 3, 4, 5}


def test_a_rule_that_starts_late_sees_earlier_rows():
    rules = """p(0, 0, 0). p(Y, Y, 0) :- p(X, X, 0), e(X, Y).
        q(X, X) :- p(X, _, 0).
        last(X) :- q(X, 20).
        p(X, Y, 1) :- last(Y), q(X, Z), p(Z, _, 0)."""
    rows, _ = run(rules, "p(X, Y, Z)", CHAIN, magic=False)
    assert {row for row in rows if row[2]} == {(n, 20, 1) for n in range(21)}


def test_a_small_query_samples_nothing(monkeypatch):
    monkeypatch.delattr(adaptive.RelationProfiler, "inputs_of")
    rules = "p(0, 0). p(X, W) :- p(X, Y), e(Y, Z), e(Z, W)."
    assert len(run(rules, "p(X, Y)", CHAIN)[0]) == 11


def hidden_hub(size, hub):
    """`a` and `b` share a value that the samples miss, and none of whose rows matches `c`.

    So joining `a` and `b` first makes hub² rows, yet looks best: they are the smaller tables.
    """
    rng = Random(1)
    a = [(x, -1 if x < hub else x, rng.randrange(9)) for x in range(size)]
    b = [(-1 if y < hub else y + size - 50, y, rng.randrange(9)) for y in range(size)]
    b += [(size - 1 - y, size + y, 0) for y in range(50)]
    c = [(hub + z % (size + 50 - hub), z, rng.randrange(9)) for z in range(3 * size)]
    return {"a": a, "b": b, "c": c}


def matches(tables):
    by_key = {name: {} for name in tables}
    for name, rows in tables.items():
        for row in rows:
            by_key[name].setdefault(row[0], []).append(row)
    return [
        (x, i, y, j, z, k, w)
        for x, y, i in tables["a"]
        for _, z, j in by_key["b"].get(y, ())
        for _, w, k in by_key["c"].get(z, ())
    ]


BODY = "a(X, Y, I), b(Y, Z, J), c(Z, W, K), I + J + K >= 0"
SKEWED = {
    "pairs": (f"p(X, W) :- {BODY}.", "p(X, W)", lambda found: {(m[0], m[6]) for m in found}),
    "rows": (f"p(X, I, Y, J, Z, K, W) :- {BODY}.", "p(X, I, Y, J, Z, K, W)", set),
    "total": (
        f"p(X, count()) :- {BODY}.",
        "p(X, N)",
        lambda found: set(Counter(m[0] for m in found).items()),
    ),
    "recursion": (
        f"go(0). go(1) :- go(0). go(2) :- p(_, _). p(X, W) :- go(N), N = 1, {BODY}.",
        "p(X, W)",
        lambda found: {(m[0], m[6]) for m in found},
    ),
}


@pytest.mark.usefixtures("small_scale")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", SKEWED)
def test_skew_does_bounded_damage(name, threads, monkeypatch, blind_statistics):
    monkeypatch.setenv("DEDUCTDB_STEPS_ALONE", "0")
    rules, query, solve = SKEWED[name]
    tables = hidden_hub(4000, 2000)
    found = matches({**tables, "a": tables["a"][2000:]})
    rows, stats = run(rules, query, tables, threads=threads, magic=False)
    assert rows == solve(found) != set()
    if threads > 1:
        return  # How far a rule has come when its budget ends depends on the threads' timing.
    assert any(each.after_steps for each in reorderings(stats))
    assert "reordered" in show_stats(stats)
    monkeypatch.setattr(adaptive, "LEAST_BUDGET", 2**50)
    fixed_rows, fixed = run(rules, query, tables, threads=threads, magic=False)
    assert fixed_rows == rows
    assert stats.work * 8 < fixed.work


@pytest.fixture
def blind_statistics(monkeypatch):
    """Samples miss the hub, as they do where it is a thousandth of a large table."""

    def last_places(rows):
        return range(max(rows - SAMPLE_ROWS, 0), rows)

    monkeypatch.setattr(measuring, "sample_places", last_places)
    monkeypatch.setattr(sampling, "sample_places", last_places)


@pytest.mark.usefixtures("small_scale")
def test_real_sizes_correct_the_plan(monkeypatch):
    """`many` is taken to be a small part of `big`, and is all of it."""
    tables = {
        "big": [(n, n % 2, n % 2) for n in range(3000)],
        "a": [(n, n % 2, n) for n in range(2000)],
        "b": [(n, n + 1990, n) for n in range(2000)],
    }
    tests = ", ".join(f"X + {n} > 0" for n in range(1, 12))
    rules = f"""many(X, I, J) :- big(X, I, J), {tests}.
        p(X, I, J, Y, K, L, M) :- many(X, I, J), a(Y, I, K), b(L, Y, M)."""
    rows, stats = run(rules, "p(X, I, J, Y, K, L, M)", tables, magic=False)
    assert len(rows) == 15_000
    assert [each.after_steps for each in reorderings(stats)] == [0]
    monkeypatch.setattr(adaptive, "PLANNING_STEPS", 2**50)
    monkeypatch.setattr(adaptive, "LEAST_BUDGET", 2**50)
    assert stats.work * 8 < run(rules, "p(X, I, J, Y, K, L, M)", tables, magic=False)[1].work


@pytest.mark.usefixtures("small_scale")
@pytest.mark.parametrize("more", ["", "p(S, Z) :- p(Z, S), S < 0."], ids=["by page", "by round"])
def test_an_order_is_replaced_in_the_middle_of_a_fixpoint(more, monkeypatch):
    """`b` has more rows for a node than `a` has, but not for the nodes that the walk reaches."""
    length, many, starts = 200, 100, 640
    a = [(n, n + 1, 0) for n in range(length)]
    b = [(n, n + 1, 0) for n in range(length)]
    a += [(n, -k, k) for n in range(20, length) for k in range(1, many)]
    b += [(n + length, -k, k) for n in range(length) for k in range(1, 2 * many)]
    tables = {"a": a, "b": b, "start": [(32 * s, 0) for s in range(starts)]}
    rules = f"""p(S, Z) :- start(S, Z).
        p(S, Z) :- p(S, Y), a(Y, Z, I), b(Y, Z, J), I <= J. {more}"""
    rows, stats = run(rules, "p(S, Z)", tables, closure="off")
    assert rows == {(32 * s, n) for s in range(starts) for n in range(length + 1)}
    assert sum(stats.steps[-1].new_rows) == len(rows)
    assert any(each.after_steps for each in reorderings(stats))
    monkeypatch.setattr(adaptive, "LEAST_BUDGET", 2**50)
    assert stats.work * 3 < run(rules, "p(S, Z)", tables, closure="off")[1].work


@pytest.mark.parametrize("least", [99, 0], ids=["empty", "not empty"])
@pytest.mark.parametrize("atom", ["e", "p"], ids=["once", "recursive"])
def test_no_helper_is_built_for_a_rule_with_an_empty_input(atom, least):
    rules = f"""a(X, Y) :- e(X, Y), X >= {least}.
        b(X, Y) :- a(X, Y), not a(Y, X).
        rare(X, Y) :- b(X, Y), not b(Y, X).
        p(X, Y) :- e(X, Y).
        p(A, F) :- {atom}(A, B), {atom}(B, C), e(C, D), e(D, E), rare(E, F)."""
    rows, stats = run(rules, "p(X, Y)", {"e": [(x, y) for x in range(30) for y in range(x)]})
    assert len(rows) == 435
    with_helpers = [step for step in stats.steps if "p#1" in step.relations]
    assert with_helpers
    assert (sum(sum(step.new_rows) for step in with_helpers) in (0, 435)) == bool(least)
