"""Exact decimals, which come from typed sources and parameters."""

from decimal import Decimal

import pytest

import deductdb


@pytest.fixture(params=["sql", "native"])
def db(request):
    with deductdb.connect(engine=request.param) as database:
        database.register("price", [(1, Decimal("0.10")), (2, Decimal("0.20")), (3, Decimal(2))])
        yield database


def test_arithmetic_and_sums_are_exact(db):
    db.execute("total(sum(P * 3)) :- price(I, P), I < 3.")
    assert list(db.query("total(T)")) == [(Decimal("0.9"),)]
    assert list(db.query("price(3, _P), Q = _P / 3")) == [(Decimal("0." + "6" * 37 + "7"),)]


def test_they_equal_the_numbers_that_a_program_writes(db):
    db.execute("wanted(0.1). wanted(2).")
    assert sorted(db.query("price(I, _P), wanted(_P)")) == [(1,), (3,)]
    assert list(db.query("price(I, _P), _P > 0.1, _P < 2")) == [(2,)]
