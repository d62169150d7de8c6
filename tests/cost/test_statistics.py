"""What is inferred from a sample."""

from random import Random

import pytest

from deductdb.cost.statistics import Distribution, from_group_sizes, from_sample, sample_places

ROWS = 100_000


def sampled(column):
    return from_sample((column[place] for place in sample_places(len(column))), len(column))


@pytest.mark.parametrize("distinct", [1, 7, 300, 5000, ROWS])
def test_distinct_values(distinct):
    column = [n % distinct for n in range(ROWS)]
    Random(distinct).shuffle(column)
    assert distinct / 2 <= sampled(column).distinct <= distinct * 2


def test_a_whole_column_is_counted_exactly():
    found = sampled([1, 1, 2, None])
    assert (found.distinct, found.common) == (2, {1: 0.5, 2: 0.25, None: 0.25})


def test_a_frequent_value_is_told_from_a_rare_one():
    found = sampled(["open" if n % 10 else n for n in range(ROWS)])
    assert found.selectivity(Distribution.single("open")) == pytest.approx(0.9, abs=0.05)
    assert found.selectivity(Distribution.single(20)) < 0.001


def test_skew_makes_a_self_join_larger():
    found = sampled([n if n % 2 else 0 for n in range(ROWS)])
    assert found.selectivity(found) == pytest.approx(0.25, rel=0.3)


def test_nulls_join_nothing():
    found = sampled([None] * ROWS)
    assert found.selectivity(found) <= 1 / ROWS


def test_group_sizes():
    found = from_group_sizes([10] * 16, ROWS)
    assert (found.distinct, found.spread) == pytest.approx((ROWS / 10, ROWS / 10))
