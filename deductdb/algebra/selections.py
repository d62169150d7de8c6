"""Finds the comparisons with constants that limit which rows of its tables a plan can use."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from deductdb.algebra import walk
from deductdb.algebra.plan import (
    AntiJoin,
    Closure,
    Join,
    Operator,
    Plan,
    Project,
    Reduce,
    Scan,
    Select,
    SemiJoin,
    Values,
)
from deductdb.analysis.catalog import Table
from deductdb.immutable import immutable
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable
from deductdb.values.kinds import Row, Value

_MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


@immutable
class Selection:
    """Holds where the column stands in this relation to one of the values."""

    column: int
    operator: str
    values: tuple[Value, ...]


Filter = Sequence[Sequence[Selection]]
"""The selections of each scan of a table. A row is needed if it satisfies all those of one."""

_Comparison = tuple[str, str, tuple[Value, ...]]
"""A column of the plan, an operator and values."""


def filters_of(plan: Plan, parameters: Mapping[str, Value]) -> dict[Table, Filter]:
    defines = [define for step in plan.steps for define in walk.defines(step)]
    facts: dict[str, list[Row]] = defaultdict(list)
    derived = set()
    for define in defines:
        branches = walk.branches(define)
        listed = [branch for branch in branches if isinstance(branch, Values)]
        facts[define.relation] += (row for branch in listed for row in branch.rows)
        if not listed or len(listed) < len(branches) or any(define.functions) or define.window:
            derived.add(define.relation)
    finder = _SelectionFinder(
        {n: rows for n, rows in facts.items() if n not in derived}, parameters
    )
    scans: list[tuple[Scan, list[Selection]]] = []
    for define in defines:
        if isinstance(define.source, Closure):
            scans += ((scan, []) for scan in walk.closure_inputs(define.source))
        for branch in walk.branches(define):
            if isinstance(branch, Project):
                scans += finder.scans(branch.input)
    found: dict[Table, list[Sequence[Selection]]] = defaultdict(list)
    for scan, selections in scans:
        if scan.relation in plan.tables:
            found[plan.tables[scan.relation]].append(selections)
    return dict(found)


@immutable
class _SelectionFinder:
    facts: Mapping[str, Sequence[Row]]
    """The relations that are written out, such as the list of an `in`."""
    parameters: Mapping[str, Value]

    def scans(self, operator: Operator) -> Iterator[tuple[Scan, list[Selection]]]:
        """A nested plan's tests limit only its own scans: it may be negated."""
        parts = walk.pipeline(operator)
        parts += [each for part in parts if isinstance(part, Join) for each in _right_of(part)]
        scans = [part for part in parts if isinstance(part, Scan)]
        tests = (part.test for part in parts if isinstance(part, Select))
        comparisons = [each for test in tests for each in self._comparisons(test)]
        for scan in scans:
            if scan.relation in self.facts:
                comparisons += (
                    (name, "=", tuple(row[place] for row in self.facts[scan.relation]))
                    for place, name in enumerate(scan.columns)
                    if name is not None
                )
        keys = [key for part in parts if isinstance(part, Join) for key in part.keys]
        equal = {*keys, *((right, left) for left, right in keys)}
        for scan in scans:
            selections = [
                Selection(place, relation, values)
                for place, name in enumerate(scan.columns)
                for column, relation, values in comparisons
                if name == column or (name, column) in equal
            ]
            yield scan, selections
        for part in parts:
            if isinstance(part, SemiJoin | AntiJoin | Reduce):
                yield from self.scans(part.right)

    def _comparisons(self, test: Expression) -> Iterator[_Comparison]:
        match test:
            case Call("and", parts):
                for part in parts:
                    yield from self._comparisons(part)
            case Call("in", (Variable(name), other)):
                if isinstance(items := self._value(other), tuple):
                    yield name, "=", items
            case Call(operator, (left, right)) if operator in _MIRRORED:
                if isinstance(right, Variable):
                    operator, left, right = _MIRRORED[operator], right, left
                if isinstance(left, Variable) and (value := self._value(right)) is not None:
                    yield left.name, operator, (value,)

    def _value(self, expression: Expression) -> Value:
        """None unless it is known before the plan runs."""
        if isinstance(expression, Parameter):
            return self.parameters.get(expression.name)
        return expression.value if isinstance(expression, Constant) else None


def _right_of(join: Join) -> list[Operator]:
    return walk.pipeline(join.right)
