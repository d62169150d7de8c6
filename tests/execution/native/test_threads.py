"""Rows, indexes, groups and new values that several threads add at once, against plain Python.

The inputs are large enough for tables to grow in several parts while the threads are at work.
"""

import math
import statistics
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction
from random import Random

import pytest

import deductdb


@pytest.fixture(params=[2, 7], ids="{} threads".format)
def db(request, monkeypatch):
    monkeypatch.setenv("DEDUCTDB_STEPS_ALONE", "0")
    with deductdb.connect(engine="native", threads=request.param) as db:
        yield db


def assert_rows(result, expected):
    assert len(result) == len(expected)
    assert set(result) == set(expected)


def grouped(rows):
    groups = defaultdict(list)
    for key, value in rows:
        groups[key].append(value)
    return groups


def numbers(db, count):
    db.register("n", [(each,) for each in range(count)])
    return range(count)


def test_a_row_that_every_thread_derives_is_added_once(db):
    numbers(db, 64)
    db.execute("w(A, B, C) :- n(_), range(X, 0, 9000), A = X mod 7, B = X mod 11, C = X.")
    db.execute("w(A, B, C) :- n(N), range(X, 0, 5000), A = N, B = X, C = X mod 2.")
    expected = {(x % 7, x % 11, x) for x in range(9000)}
    expected |= {(n, x, x % 2) for n in range(64) for x in range(5000)}
    assert list(db.query("w(A, B, C), B = 3, A = 5, C < 2")) == [(5, 3, 1)]
    db.execute("size(count(), sum(A), sum(B), sum(C)) :- w(A, B, C).")
    sums = map(sum, zip(*expected, strict=True))
    assert list(db.query("size(N, A, B, C)")) == [(len(expected), *sums)]


@pytest.mark.parametrize("label", [int, lambda n: n * 2**33, lambda n: n / 2])
def test_indexes_of_a_growing_relation(db, label):
    rng = Random(1)
    edges = {
        (label(start), label(start // 12 * 12 + rng.randrange(12)), rng.randrange(2))
        for start in range(6000)
        for _ in range(3)
    }
    db.register("e", list(edges))
    db.execute("p(X, Y, K) :- e(X, Y, K). p(X, Z, K) :- p(X, Y, K), p(Y, Z, K), e(Z, _, _).")
    after = grouped(((x, k), y) for x, y, k in edges)
    expected = new = edges
    while new:
        new = {(x, z, k) for x, y, k in new for z in after[y, k]} - expected
        expected = expected | new
    assert_rows(db.query("p(X, Y, K)"), expected)


def test_keys_that_arrive_outside_the_dense_range_of_an_index(db):
    seeds = range(3000, 6000)
    expected = {(x, x, 0) for x in seeds}
    size = 0
    while len(expected) > size:
        size, of = len(expected), grouped((x, a) for x, a, _ in expected)
        for x, a, kind in [row for row in expected if row[1] <= max(of[row[0]])]:
            expected |= {(x - 3000, a, 1)} if x > 2000 else set()
            expected |= {(x + 6000, a, 2)} if kind == 1 and x < 3000 else set()
    db.execute("""
        q(X, X, 0) :- range(X, 3000, 6000).
        q(Y, A, 1) :- q(X, A, _), q(X, B, _), A <= B, X > 2000, Y = X - 3000.
        q(Y, A, 2) :- q(X, A, 1), q(X, B, _), A <= B, X < 3000, Y = X + 6000.
    """)
    assert_rows(db.query("q(X, A, K)"), expected)


@pytest.mark.parametrize("keys", [1, 40, 9000])
@pytest.mark.parametrize(
    "amounts", [[3, -7, 2**62, -(2**62), None], [0.1, 1e17, -1e17, 3, 2.5e-9, 1e-40, 1e290]]
)
def test_totals_are_exact(db, keys, amounts):
    rng = Random(2)
    rows = [(rng.randrange(keys), rng.choice(amounts)) for _ in range(15_000)]
    # The large ones cancel, so that a sum of integers overflows only on the way.
    rows += [(key, -value) for key, value in rows if value and abs(value) > 100]
    rng.shuffle(rows)
    db.register("t", rows)
    db.execute("g(K, count(), count(V), sum(V), min(V), max(V)) :- t(K, V).")
    expected = []
    for key, values in grouped(rows).items():
        known = [value for value in values if value is not None]
        total = float(sum(map(Fraction, known)))
        extremes = min(known, default=None), max(known, default=None)
        expected.append((key, len(values), len(known), total, *extremes))
    assert_rows(db.query("g(K, A, B, C, D, E)"), expected)


def test_aggregates_that_threads_feed_in_turn(db):
    rng = Random(3)
    rows = [(rng.randrange(300), (rng.randrange(50), rng.random())) for _ in range(20_000)]
    db.register("t", [(key, *pair) for key, pair in rows])
    db.execute("g(K, count_distinct(V), median(V), arg_min(V, W), sum(W)) :- t(K, V, W).")
    expected = []
    for key, pairs in grouped(rows).items():
        values, weights = zip(*pairs, strict=True)
        lightest = values[weights.index(min(weights))]
        median = statistics.median(values)
        expected.append((key, len(set(values)), median, lightest, math.fsum(weights)))
    assert_rows(db.query("g(K, A, B, C, D)"), expected)


def test_sums_of_decimals(db):
    rows = [(n % 50, Decimal(n) / 100) for n in range(2000)]
    db.register("t", rows)
    db.execute("g(K, sum(V)) :- t(K, V).")
    assert_rows(db.query("g(K, S)"), [(key, sum(each)) for key, each in grouped(rows).items()])


def test_a_new_value_that_several_threads_make_has_one_id(db):
    ns = numbers(db, 200_000)
    db.execute("""
        v(T) :- n(N), T = concat("a rather long prefix ", N mod 100000).
        v(T) :- n(N), T = concat("a rather long prefix ", N div 2).
        f(X) :- n(N), X = (N mod 30000) * 0.5.
        f(X) :- n(N), X = -(N mod 30000).
    """)
    assert_rows(db.query("v(T)"), {(f"a rather long prefix {n // 2}",) for n in ns})
    assert_rows(db.query("f(X)"), {(x,) for n in range(30_000) for x in (n * 0.5, -n)})


def test_texts_that_python_makes_and_texts_longer_than_a_block(db):
    ns = numbers(db, 1500)
    long = "x" * 9000
    db.execute(f"""
        v(T) :- n(N), T = upper(concat("é", N mod 700)).
        v(T) :- n(N), T = concat("{long}", N mod 300).
    """)
    expected = {(text,) for n in ns for text in (f"É{n % 700}", f"{long}{n % 300}")}
    assert_rows(db.query("v(T)"), expected)


def test_lists_whose_parts_other_threads_made(db):
    ns = numbers(db, 20_000)
    db.execute("v(N, L) :- n(N), A = [N mod 5000], B = [A, N mod 3], L = [B, A].")
    found = dict(iter(db.query("v(N, L)")))
    assert [found[n][0][0][0] for n in ns] == [n % 5000 for n in ns]
    assert [found[n][0][1] for n in ns] == [n % 3 for n in ns]


def test_the_limit_on_work_stops_threads_that_make_values(db):
    numbers(db, 500)
    db.configure(max_work=3_000_000)
    db.execute('w(N, "", 0) :- n(N). w(N, T, M) :- w(N, S, K), T = concat(S, N), M = K + 1.')
    with pytest.raises(deductdb.LimitError):
        db.query("w(N, T, M)")
    assert_rows(
        db.query('n(N), T = concat("", N, N)'), [(each, f"{each}{each}") for each in range(500)]
    )
