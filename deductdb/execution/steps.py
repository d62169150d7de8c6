"""Takes an executor through a plan, and does what is the same for all of them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter
from weakref import WeakKeyDictionary

from deductdb.algebra import walk
from deductdb.algebra.closure import expand_closure
from deductdb.algebra.plan import Audit, Closure, Define, Fixpoint, Iteration, Plan, RollUp, Step
from deductdb.errors import EvaluationError
from deductdb.execution.answer import Answer
from deductdb.execution.backend import Backend
from deductdb.execution.context import Context, StepStats
from deductdb.execution.iteration import iterate
from deductdb.execution.limits import in_rule
from deductdb.execution.rollup import roll_up
from deductdb.values.evaluate import compile_expression
from deductdb.values.expressions import variable_names
from deductdb.values.kinds import Failure, Row
from deductdb.values.names import is_wildcard, user_name
from deductdb.values.show import show_briefly

_RELEASES: WeakKeyDictionary[Plan, list[list[str]]] = WeakKeyDictionary()


def run_step(step: Step, backend: Backend, context: Context, stats: StepStats | None) -> None:
    if isinstance(step, Fixpoint):
        backend.fixpoint(step, stats)
    elif isinstance(step, RollUp):
        roll_up(step, backend, context, stats)
    elif isinstance(step, Iteration):
        iterate(step, backend, context, stats, lambda failed: _audit(failed, backend, context))
    elif not isinstance(step.source, Closure):
        added = backend.define(step, stats)
        if stats:
            stats.new_rows = [added]
    elif not backend.close_over(step, stats):
        _run_expanded(step, backend, stats)


def run_steps(
    plan: Plan,
    backend: Backend,
    context: Context,
    runs_whole: Callable[[Step, StepStats | None], bool] | None = None,
) -> list[Answer]:
    """The answer to each goal. `runs_whole` may run a step in its own way, and then says so."""
    if plan not in _RELEASES:
        kept = {*plan.tables, *(goal.predicate for goal in plan.goals)}
        _RELEASES[plan] = _last_uses(plan.steps, kept)
    ever_failed = False
    for step, finished in zip(plan.steps, _RELEASES[plan], strict=True):
        with _measured(step, plan, context) as stats:
            if not (runs_whole and runs_whole(step, stats)):
                run_step(step, backend, context, stats)
        failed = backend.take_failure()
        ever_failed |= failed
        # A failure that kept a group out of a roll-up happened in the steps that found its groups.
        if failed or (ever_failed and isinstance(step, RollUp)):
            _audit(step, backend, context)
        for relation in finished:
            backend.release(relation)
    names = dict.fromkeys(goal.predicate for goal in plan.goals)
    answers = {name: backend.answer(name) for name in names}
    return [
        answers[g.predicate].leading(len(g.columns)) if g.ordered else answers[g.predicate]
        for g in plan.goals
    ]


def relations_used(step: Step) -> list[str]:
    """Those that a step reads or adds to."""
    used = [*walk.relations(step), *(scan.relation for scan in walk.scans(step))]
    for member in step.members if isinstance(step, RollUp) else ():
        used += member.groups, member.levels, *(relation for relation, _ in member.needs)
    return used


def _last_uses(steps: Sequence[Step], kept: Collection[str]) -> list[list[str]]:
    """For each step, the relations that no later one needs."""
    last: dict[str, int] = {}
    for index, step in enumerate(steps):
        last.update(dict.fromkeys(relations_used(step), index))
    finished: list[list[str]] = [[] for _ in steps]
    for relation, index in last.items():
        if relation not in kept:
            finished[index].append(relation)
    return finished


def _run_expanded(step: Define, backend: Backend, stats: StepStats | None) -> None:
    parts = expand_closure(step)
    for part in parts:
        if isinstance(part, Fixpoint):
            backend.fixpoint(part, stats)
        else:
            # Gathering the parts of the result is not a round, and derives nothing.
            backend.define(part, None)
    for relation in {name for part in parts for name in walk.relations(part)} - {step.relation}:
        backend.release(relation)


@contextmanager
def _measured(step: Step, plan: Plan, context: Context) -> Iterator[StepStats | None]:
    if context.stats is None:
        yield None
        return
    names = walk.relations(step)
    expected = [plan.statistics[name].rows for name in names if name in plan.statistics]
    stats = StepStats(names, sum(expected) if expected else None)
    context.stats.steps.append(stats)
    start = perf_counter()
    yield stats
    stats.seconds = perf_counter() - start


def _audit(step: Step, backend: Backend, context: Context) -> None:
    for define in walk.defines(step):
        for audit in define.audits():
            for row in list(backend.rows(audit.branch, 1)):
                _raise_failure(step, define, audit, row, context)
    backend.take_failure()


def _raise_failure(step: Step, define: Define, audit: Audit, row: Row, context: Context) -> None:
    names = variable_names(audit.expression)
    try:
        compile_expression(audit.expression, names, context.parameters, context.functions)(row)
    except Failure as failure:
        cause, origin = str(failure), failure.__cause__
    else:
        cause, origin = "a function failed, then succeeded for the same values", None
    bindings = [
        f"{user_name(name)} = {show_briefly(value)}"
        for name, value in zip(names, row, strict=True)
        if not is_wildcard(name)
    ]
    where = f", where {', '.join(bindings)}" if bindings else ""
    grows = isinstance(step, Fixpoint) and step.invents != "nothing" and "overflow" in cause
    hint = "this recursion keeps inventing values; is there a cycle in the data?" if grows else None
    raise EvaluationError(in_rule(define, cause + where), audit.branch.position, hint) from origin
