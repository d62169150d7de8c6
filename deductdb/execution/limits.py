"""The errors that every executor raises in the same words."""

from deductdb.algebra import walk
from deductdb.algebra.plan import Define, Fixpoint, Project, Reduce, RollUp, Step
from deductdb.analysis.variables import QUERY
from deductdb.errors import EvaluationError, LimitError, Position
from deductdb.options import Options
from deductdb.values.kinds import Failure
from deductdb.values.names import user_name

_MOST_NAMES = 5


def predicates_of(step: Step) -> str:
    """The user's names for what a step derives, to stand in a message."""
    names = list(dict.fromkeys(map(user_name, walk.relations(step))))
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def in_rule(define: Define, problem: str) -> str:
    """A query or a constraint has no name, and is known by its place alone."""
    name = predicates_of(define)
    return problem if name == QUERY else f"in {name}: {problem}"


def endless(step: Fixpoint | RollUp, options: Options) -> LimitError:
    """For a recursion that invents values and has used up its work."""
    hint = (
        "bound the values that it computes, or if it does end, raise the limit with --max-work "
        "(max_work= in Python)"
    )
    if isinstance(step, Fixpoint) and step.invents == "values":
        hint = f"a cycle may improve the value each time round; {hint}"
    return LimitError(
        f"the recursion of {predicates_of(step)} keeps inventing values, and has passed the "
        f"limit of {options.max_work:,} steps",
        step.position,
        hint,
    )


def aggregate_error(where: Define | Reduce, failure: Failure) -> EvaluationError:
    """For an aggregate that has no result, such as a sum that overflows or meets text."""
    if isinstance(where, Reduce):
        return EvaluationError(str(failure), where.position)
    return EvaluationError(in_rule(where, str(failure)), first_position(where))


def first_position(step: Step) -> Position | None:
    branches = (branch for define in walk.defines(step) for branch in walk.branches(define))
    places = (branch.position for branch in branches if isinstance(branch, Project))
    return next(filter(None, places), None)
