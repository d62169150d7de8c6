"""The column types that plans carry."""

import pytest

from deductdb.analysis.column_types import ColumnTypes
from tests.algebra.test_plans import plan

PATHS = "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z). "


@pytest.mark.parametrize(
    ("rules", "summary", "floats"),
    [
        ("q(X + Y) :- e(X, Y).", "integer", False),
        ("q(X / Y) :- e(X, Y).", "number", True),
        ("q(to_int(X / Y)) :- e(X, Y).", "integer", False),
        ("q(avg(X)) :- e(X, _).", "number", True),
        ("q(count(X / 2)) :- e(X, _).", "integer", False),
        ("q(a). q(to_text(X)) :- e(X, _).", "text", False),
        (PATHS + "q(Y) :- p(_, Y).", "integer", False),
        ("q(1). q(X) :- r(X). r(X / 2) :- q(X), X > 1.", "number", True),
        ("c(1, 0.5). c(X, sum(N)) :- e(X, Y), c(Y, N). q(N) :- c(_, N).", "number", True),
    ],
)
def test_a_plan_and_its_program_agree(rules, summary, floats):
    planned = plan(f"{rules} ?- q(V).")
    goal = planned.goals[0].predicate
    for (types,) in (planned.types[goal], ColumnTypes(planned.program).columns[goal]):
        assert (types.summary(), types.may_hold_floats) == (summary, floats)


def test_a_whole_number_may_be_given_as_the_float_that_it_joins():
    planned = plan("h(X / 2) :- f(X, _). h(a). ?- e(V, _), h(V).")
    (types,) = ColumnTypes(planned.program).columns[planned.goals[0].predicate]
    assert (types.summary(), types.may_hold_floats) == ("integer", True)
