"""Walks over plans. They use no recursion along a pipeline, which may be hundreds deep."""

from collections.abc import Iterator

from deductdb.algebra.plan import (
    TCCR,
    Aggregate,
    AntiJoin,
    Closure,
    Define,
    Expand,
    Extend,
    Fixpoint,
    Iteration,
    Join,
    Operator,
    Plan,
    Project,
    Reduce,
    Scan,
    Select,
    SemiJoin,
    Step,
    Union,
    Unit,
    Values,
)
from deductdb.analysis.catalog import Table
from deductdb.values.expressions import Expression


def pipeline(operator: Operator) -> list[Operator]:
    """The operators along the left edge in the order they run, from a `Scan` or `Unit` on."""
    found = [operator]
    while not isinstance(operator, Unit | Scan):
        unary = isinstance(operator, Select | Extend | Expand)
        operator = operator.input if unary else operator.left  # type: ignore[union-attr]
        found.append(operator)
    return found[::-1]


def operators(operator: Operator) -> Iterator[Operator]:
    """Every operator, each after its inputs, those of nested plans included."""
    for part in pipeline(operator):
        if isinstance(part, Join | SemiJoin | AntiJoin | Reduce):
            yield from operators(part.right)
        yield part


def columns(operator: Operator) -> list[str]:
    """The columns that an operator gives, without those of an enclosing row."""
    names: list[str] = []
    for part in pipeline(operator):
        if isinstance(part, Scan):
            names += (name for name in part.columns if name is not None)
        elif isinstance(part, Join):
            names += columns(part.right)
        elif isinstance(part, Extend | Expand | Reduce):
            names.append(part.column)
    return names


def expressions(operator: Operator) -> tuple[Expression, ...]:
    """An operator's own expressions, without those of its inputs."""
    match operator:
        case Select():
            return (operator.test,)
        case Extend():
            return (operator.value,)
        case Expand():
            return operator.start, operator.stop, operator.step
    return ()


def defines(step: Step) -> tuple[Define, ...]:
    if isinstance(step, Define):
        return (step,)
    if isinstance(step, Fixpoint):
        return step.seeds + step.rounds
    if isinstance(step, Iteration):
        return step.defines
    return tuple(member.define for member in step.members)


def relations(step: Step) -> tuple[str, ...]:
    """The relations that a step adds rows to."""
    return tuple(dict.fromkeys(define.relation for define in defines(step)))


def branches(define: Define) -> tuple[Project | Values, ...]:
    """The branches of a union or an aggregate. A closure has none."""
    source = define.source.input if isinstance(define.source, Aggregate) else define.source
    return source.branches if isinstance(source, Union) else ()


def closure_inputs(closure: Closure) -> tuple[Scan, ...]:
    return (closure.first, closure.second) if isinstance(closure, TCCR) else (closure.edges,)


def required_scans(branch: Project) -> Iterator[Scan]:
    """The scans that must each give a row for the branch to give any."""
    pending: list[Operator] = [branch.input]
    while pending:
        for part in pipeline(pending.pop()):
            if isinstance(part, Scan):
                yield part
            elif isinstance(part, Join | SemiJoin):
                pending.append(part.right)


def scans(part: Step | Project) -> Iterator[Scan]:
    """Every scan of a branch or a step."""
    if isinstance(part, Project):
        yield from (each for each in operators(part.input) if isinstance(each, Scan))
        return
    for define in defines(part):
        if isinstance(define.source, Closure):
            yield from closure_inputs(define.source)
        for branch in branches(define):
            if isinstance(branch, Project):
                yield from scans(branch)


def tables_scanned(plan: Plan) -> tuple[dict[str, Table], dict[Table, set[int]]]:
    """The table of each stored relation that a plan scans, and the columns that it reads of each.

    Several relations may spell the name of one table.
    """
    tables: dict[str, Table] = {}
    needed: dict[Table, set[int]] = {}
    for scan in (scan for step in plan.steps for scan in scans(step)):
        if scan.relation in plan.tables:
            tables[scan.relation] = table = plan.tables[scan.relation]
            named = (place for place, name in enumerate(scan.columns) if name is not None)
            needed.setdefault(table, set()).update(named)
    return tables, needed
