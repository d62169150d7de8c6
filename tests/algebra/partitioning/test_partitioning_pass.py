"""Which copies and exchanges the pass chooses, for relations of given sizes."""

from deductdb.algebra import walk
from deductdb.algebra.partitioning.defines import partition_define
from deductdb.algebra.partitioning.exchange import DEALT, ColumnProfile, Holding, describe
from deductdb.algebra.partitioning.fixpoints import partition_fixpoint
from deductdb.algebra.planner import plan_program
from deductdb.analysis.check import analyse
from deductdb.options import Options
from deductdb.syntax.reader import parse_program
from tests.algebra.test_plans import Catalog

LARGE = 10**7
EVEN = ColumnProfile(1000)
HOT = ColumnProfile(1000, 0, crowded=True, hot={7: LARGE / 2}, dominated=True)


def step_of(text):
    program = parse_program(f"a(1, 2). b(1, 2). c(1, 2). {text}", "p.dl")
    options = Options(magic=False, closure="off")
    plan = plan_program(analyse(program, program.queries, Catalog(), {}, ()), options)
    return next(step for step in plan.steps if "p" in walk.relations(step))


def holding(rows, first=EVEN):
    return Holding(rows, DEALT, {0: first, 1: EVEN})


def reads(found):
    return {(name, describe(to)) for name, to in found.reads}


def test_large_relations_are_hashed_on_their_join_and_small_ones_copied():
    step = step_of("p(X, Y) :- a(X, Y), b(Y, X), not c(X, _). ?- p(X, Y).")
    found = partition_define(step, {"a": holding(LARGE), "b": holding(LARGE), "c": holding(9)})
    assert reads(found) == {
        ("a", "hashed on column 1"),
        ("b", "hashed on column 2"),
        ("c", "copied to every site"),
    }
    assert [each.exchanges for each in found.supersteps] == [()]


def test_joins_on_different_variables_have_an_exchange_between_them():
    step = step_of("p(X, Y) :- a(X, Y), not b(X, _), not c(Y, _). ?- p(X, Y).")
    found = partition_define(step, dict.fromkeys("abc", holding(LARGE)))
    assert not any(to.repeats_rows for _, to in found.reads)
    assert [len(each.exchanges) for each in found.supersteps] == [1, 0]


def test_a_hot_value_is_spread_on_its_heavy_side_and_copied_on_the_other():
    step = step_of("p(Y, Z) :- a(X, Y), b(X, Z). ?- p(X, Y).")
    found = partition_define(step, {"a": holding(LARGE), "b": holding(LARGE, HOT)})
    assert reads(found) == {
        ("a", "hashed on column 1, with the rows of 1 hot value copied"),
        ("b", "hashed on column 1, with the rows of 1 hot value spread out"),
    }


def test_a_pivot_is_used_unless_one_value_dominates_it_or_its_inputs_are_too_large():
    step = step_of("p(X, Y) :- a(X, Y). p(X, Z) :- p(X, Y), b(Y, Z). ?- p(X, Y).")

    def has_pivot(seeds, rows):
        return bool(partition_fixpoint(step, {"p": seeds, "b": holding(rows)}).local)

    assert has_pivot(holding(LARGE), LARGE)
    assert not has_pivot(holding(LARGE, HOT), LARGE)
    assert not has_pivot(holding(LARGE), 10 * LARGE)


def test_a_relation_that_is_joined_on_both_columns_has_two_copies():
    step = step_of("p(X, Y) :- a(X, Y). p(X, Z) :- p(X, Y), p(Y, Z). ?- p(X, Y).")
    found = partition_fixpoint(step, {"p": holding(LARGE)})
    copies = [found.homes["p"], *(each.to for each in found.copying)]
    assert sorted(each.columns for each in copies) == [(0,), (1,)]
