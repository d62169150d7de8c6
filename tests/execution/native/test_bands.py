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


WORD = 2**64
UNSIGNED = {
    "a <= t, t < b": lambda a, b, t: a <= t < b,
    "t >= a, t < a + 7": lambda a, b, t: a <= t < (a + 7) % WORD,
    "a < t + 8, t + 8 <= b": lambda a, b, t: a < (t + 8) % WORD <= b,
    "t - a < 5, t >= a - 3": lambda a, b, t: (t - a) % WORD < 5 and t >= (a - 3) % WORD,
    "a < t - 2, t < b": lambda a, b, t: a < (t - 2) % WORD and t < b,
}


def unsigned_join(tmp_path, db, test, points, spans):
    db.register("point", [(t - WORD * (t >= WORD // 2),) for t in points])
    db.register("span", [tuple(x - WORD * (x >= WORD // 2) for x in span) for span in spans])
    (tmp_path / "p.dl").write_text(f"""
        .decl point(t:unsigned) .decl span(a:unsigned, b:unsigned) .input point, span
        .decl r(a:unsigned, b:unsigned, t:unsigned) r(a, b, t) :- span(a, b), point(t), {test}.
        .decl hit(t:unsigned) hit(t) :- point(t), 0 < count : {{ span(a, b), {test} }}.""")
    db.load(tmp_path / "p.dl", dialect="souffle")


@pytest.mark.parametrize("huge_in", ["neither", "point", "span"])
@pytest.mark.parametrize("test", UNSIGNED)
def test_unsigned_bounds(tmp_path, db, test, huge_in):
    huge = [WORD - 9, WORD - 3, WORD - 1, WORD // 2 - 2, WORD // 2 + 1]
    points = [*range(0, 400, 2), *(huge if huge_in == "point" else ())]
    spans = [(a, a + a % 13) for a in range(0, 400, 3)]
    spans += product([390, *huge], [4, *huge]) if huge_in == "span" else ()
    unsigned_join(tmp_path, db, test, points, spans)
    expected = {(a, b, t) for (a, b), t in product(spans, points) if UNSIGNED[test](a, b, t)}
    assert {tuple(x % WORD for x in row) for row in db.query("r(A, B, T)")} == expected
    assert {t % WORD for (t,) in db.query("hit(T)")} == {t for *_, t in expected}


@pytest.mark.parametrize("test", list(UNSIGNED)[:3])
def test_unsigned_bounds_do_not_try_every_pair(tmp_path, db, test):
    size = 3000
    unsigned_join(tmp_path, db, test, range(size), [(a, a + 9) for a in range(size)])
    assert db.query("r(A, B, T)", stats=True).stats.work < size**2 / 4
