"""Finds the plans that SQL cannot run because they hold lists or records."""

from itertools import chain

from deductdb.algebra import walk
from deductdb.algebra.plan import Plan, Project, Values
from deductdb.values import expressions
from deductdb.values.functions import LIST_FUNCTIONS
from deductdb.values.nested import is_flat


def uses_lists(plan: Plan) -> bool:
    if any(each.summary() == "list" for types in plan.types.values() for each in types):
        return True
    defines = (define for step in plan.steps for define in walk.defines(step))
    return any(_in_branch(branch) for define in defines for branch in walk.branches(define))


def _in_branch(branch: Project | Values) -> bool:
    if isinstance(branch, Values):
        return not is_flat(chain.from_iterable(branch.rows))
    computed = chain.from_iterable(map(walk.expressions, walk.operators(branch.input)))
    parts = [part for each in (*computed, *branch.outputs) for part in expressions.walk(each)]
    constants = (part.value for part in parts if isinstance(part, expressions.Constant))
    calls = (part.function for part in parts if isinstance(part, expressions.Call))
    return not is_flat(constants) or any(name in LIST_FUNCTIONS for name in calls)
