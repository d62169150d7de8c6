"""The steps that cannot run partitioned, where they run, and why."""

from typing import Literal

from deductdb.algebra import walk
from deductdb.algebra.plan import Fixpoint, Iteration, Project, RollUp, Step
from deductdb.immutable import immutable
from deductdb.values import expressions
from deductdb.values.expressions import Call
from deductdb.values.functions import USER_PREFIX
from deductdb.values.names import user_name


@immutable
class Placement:
    where: Literal["the client", "the first site"]
    reason: str

    def __str__(self) -> str:
        return f"on {self.where}, since {self.reason}"


def placement_of(step: Step) -> Placement | None:
    """None for a step that runs on all workers."""
    if function := _python_function(step):
        return Placement("the client", f"only the client has the function {function}")
    if isinstance(step, RollUp):
        return Placement("the first site", "a roll-up puts all its groups in one order")
    if isinstance(step, Iteration):
        return Placement("the first site", "each round chooses among all the rows on offer")
    if isinstance(step, Fixpoint) and any(all(each.functions) for each in step.seeds):
        return Placement("the first site", "one of its relations has a single row")
    return None


def _python_function(step: Step) -> str | None:
    for branch in (each for define in walk.defines(step) for each in walk.branches(define)):
        if isinstance(branch, Project):
            own = (
                e for operator in walk.operators(branch.input) for e in walk.expressions(operator)
            )
            for part in (p for each in (*own, *branch.outputs) for p in expressions.walk(each)):
                if isinstance(part, Call) and part.function.startswith(USER_PREFIX):
                    return user_name(part.function.removeprefix(USER_PREFIX))
    return None
