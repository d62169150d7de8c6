"""The closure operators, built by hand over any binary relation, for `Database.run_plan`.

An input is the name of a table or a predicate, or another operator: `tccr(itc("a"), itc("b"))`.
"""

from dataclasses import field, replace

from deductdb.algebra import walk
from deductdb.algebra.plan import ITC, TCCR, TCPO, Closure, CondensedClosure, Define, Plan, Scan
from deductdb.algebra.planner import edge_scan, plan_program
from deductdb.analysis.catalog import ColumnType
from deductdb.analysis.core import CoreProgram, Goal
from deductdb.errors import UsageError
from deductdb.immutable import immutable
from deductdb.options import Options
from deductdb.values.names import generated

Input = str | Scan | Closure

_ENDS = ("X", "Y")


@immutable
class _OperatorScan(Scan):
    """The rows of another operator."""

    closure: Closure = field(kw_only=True)


def itc(edges: Input) -> ITC:
    return ITC(_scan(edges))


def tccr(first: Input, second: Input) -> TCCR:
    """The closure of the union. TCCR needs closed inputs, so a plain relation is closed first."""
    closed = (each if isinstance(each, Closure) else condensed(each) for each in (first, second))
    return TCCR(*map(_scan, closed))


def tcpo(edges: Input, partitioned: bool = True) -> TCPO:
    return TCPO(_scan(edges), partitioned)


def condensed(edges: Input) -> CondensedClosure:
    return CondensedClosure(_scan(edges))


def _scan(source: object) -> Scan:
    if isinstance(source, Closure):
        return _OperatorScan(type(source).__name__, _ENDS, closure=source)
    if isinstance(source, str):
        return edge_scan(source)
    if isinstance(source, Scan) and len(source.columns) == len(_ENDS):
        return source
    raise UsageError(
        f"a closure operator takes a relation's name or another operator, not {source!r}"
    )


def inputs(operator: Closure) -> list[str]:
    """The tables and predicates that an operator reads, each once."""
    names: list[str] = []
    for scan in map(_scan, walk.closure_inputs(operator)):
        names += inputs(scan.closure) if isinstance(scan, _OperatorScan) else [scan.relation]
    return list(dict.fromkeys(names))


def plan_closure(operator: Closure, core: CoreProgram, options: Options) -> Plan:
    """The goals of `core` give the operator's `inputs`, in their order."""
    plan = plan_program(core, options)
    sources = dict(zip(inputs(operator), (goal.predicate for goal in plan.goals), strict=True))
    steps = list(plan.steps)

    def add(closure: Closure) -> str:
        scans = [
            edge_scan(
                add(scan.closure) if isinstance(scan, _OperatorScan) else sources[scan.relation]
            )
            for scan in map(_scan, walk.closure_inputs(closure))
        ]
        name = generated(type(closure).__name__, f"step{len(steps) + 1}")
        source = TCCR(*scans) if isinstance(closure, TCCR) else replace(closure, edges=scans[0])
        steps.append(Define(name, 2, source))
        return name

    ends = zip(*(goal.types for goal in plan.goals), strict=True)
    types: tuple[ColumnType, ...] = tuple(
        each[0] if len(set(each)) == 1 else "any" for each in ends
    )
    goal = Goal(add(operator), _ENDS, types)
    return Plan(tuple(steps), plan.tables, (goal,), plan.notes)
