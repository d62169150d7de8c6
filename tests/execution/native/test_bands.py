"""Windows and intervals, with and without a key, find their rows without trying every pair."""

from itertools import product
from random import Random

import pytest

import deductdb

WINDOWS = {
    "S < T, T < S + 10": lambda s, t: s < t < s + 10,
    "T - S > 0, T - S <= 7": lambda s, t: 0 < t - s <= 7,
    "abs(S - T) < 2.5": lambda s, t: abs(s - t) < 2.5,
    "S <= T, D = T - S, D < 4": lambda s, t: s <= t and t - s < 4,
}


@pytest.fixture
def db():
    with deductdb.connect(engine="native") as db:
        yield db


def events(count, floats=False):
    rng = Random(1)
    times = (rng.randrange(count) / 2 if floats else rng.randrange(count) for _ in range(count))
    return sorted({(rng.randrange(3), time) for time in times}, key=lambda _: rng.random())


@pytest.mark.parametrize("floats", [False, True])
@pytest.mark.parametrize("window", WINDOWS)
def test_a_window_within_a_key(db, window, floats):
    rows = events(600, floats)
    db.insert("e", [*rows, (None, 3), (1, None)])
    pairs = product(rows, rows)
    expected = {(k, s, t) for (k, s), (j, t) in pairs if k == j and WINDOWS[window](s, t)}
    assert {row[:3] for row in db.query(f"e(K, S), e(K, T), {window}")} == expected


def test_an_interval_within_a_key(db):
    rng = Random(2)
    points = events(600)
    spans = [(k, t, t + rng.choice([0, 3, 9, 400])) for k, t in points]
    db.insert("point", points)
    db.insert("span", spans)
    inside = {(k, t) for (k, t), (j, a, b) in product(points, spans) if k == j and a < t < b}
    found = db.query("point(K, T), not (span(K, A, B), A < T, T < B)")
    assert set(found) == set(points) - inside


@pytest.mark.parametrize("bad", ["text", -(2**63)])
def test_a_row_outside_a_solved_window_still_fails(db, bad):
    db.register("e", [(1, i) for i in range(1, 900)] + [(2, 5)])
    db.execute(f"f(K, T) :- e(K, T), K = 1. f(2, {bad!r}).".replace("'", '"'))
    with pytest.raises(deductdb.EvaluationError):
        db.query("e(K, S), not (f(K, T), abs(T - S) < 3)")


# The limit on work counts every row that a recursion tries. All pairs would be far over it.
@pytest.mark.parametrize(
    ("step", "rows"),
    [
        ("e(K, S), e(K, T), S < T, T < S + 4", 3),
        ("e(K, S), e(K, T), abs(T - S) < 1", 3),
        ("e(K, S), not (e(K, T), T < S)", 3),
        ("e(K, S), span(K, A, B), A <= S, S < B", 3),
    ],
)
def test_the_work_is_not_square(db, step, rows):
    size = 9000
    db.insert("e", [(i % 3, i) for i in range(size)])
    db.insert("span", [(i % 3, i, i + 2) for i in range(size)] + [(k, -1, size) for k in range(3)])
    db.execute(f"r(-1, 0). r(K, N + 1) :- r(_, N), N < 1, {step}, S + N >= 0.")
    assert len(db.query("r(K, 1)", max_work=200 * size, magic=False)) == rows


@pytest.mark.parametrize("threads", [1, 2])
def test_a_window_over_a_relation_that_grows(db, threads):
    size = 3000
    db.execute(
        f"""r(0, 0). r(0, 1). r(1, 0). r(1, 2).
        r(K, T + 1) :- r(K, S), r(K, T), S < T, T < S + 3, T < {size}."""
    )
    found = db.query("r(K, T)", max_work=400 * size, threads=threads)
    assert set(found) == set(product((0, 1), range(size + 1))) - {(1, 1)}
