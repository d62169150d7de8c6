"""Random programs on three partitions, against the reference evaluator."""

import pytest
from hypothesis import given

from deductdb.algebra.partitioning import branches, fixpoints
from deductdb.execution.cluster import holdings, recursion, uploading
from tests.execution.cluster.simulation import simulate
from tests.reference.checking import assert_agrees, examples, sqlite_file
from tests.reference.generator import (
    AROUND_CLOSURES,
    AROUND_FAILURES,
    AROUND_LISTS,
    AROUND_REPORTS,
    best,
    programs,
)


@pytest.fixture(params=["small", "large", "skewed"])
def check(request, monkeypatch, tmp_path):
    """The tables have few rows, so the limits are lowered until they count as large or as hot."""
    simulate(monkeypatch)
    if request.param != "small":
        monkeypatch.setattr(branches, "MOST_ROWS_TO_COPY", 0)
        monkeypatch.setattr(uploading, "MOST_SHARED_BYTES", 1)
    if request.param == "skewed":
        monkeypatch.setattr(holdings, "FEWEST_HOT_ROWS", 1)
        monkeypatch.setattr(fixpoints, "FEWEST_HOT_ROWS", 1)
        monkeypatch.setattr(recursion, "MOST_THIN_ROUNDS", 3)

    def check(program, *settings):
        options = [{"cluster": 3, **each} for each in settings or [{}]]
        assert_agrees(program, sqlite_file(program, tmp_path / "tables.db"), options)

    return check


@examples(30)
@given(program=programs())
def test_any_program(check, program):
    check(program, {}, {"magic": False})


@examples(8)
@given(program=programs())
def test_naive_rounds(check, program):
    check(program, {"strategy": "naive", "magic": False})


@examples(10)
@given(program=programs(shapes=AROUND_FAILURES))
def test_failures(check, program):
    check(program)


@examples(20)
@given(program=programs(shapes=AROUND_REPORTS))
def test_order_and_aggregates(check, program):
    check(program)


@examples(10)
@given(program=programs(shapes=(best,)))
def test_best_paths(check, program):
    check(program, {}, {"magic": False})


@examples(15)
@given(program=programs(shapes=AROUND_LISTS))
def test_lists_and_records(check, program, monkeypatch):
    monkeypatch.setenv("DEDUCTDB_STEPS_ALONE", "0")
    check(program, {"threads": 2})


@examples(6)
@given(program=programs(shapes=AROUND_CLOSURES))
def test_closures(check, program):
    check(program, *({"closure": each, "magic": False} for each in ("auto", "tcpo", "tccr", "off")))
