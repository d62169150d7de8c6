"""Type inference over plans, by the rules of `deductdb.analysis.column_types`.

A plan carries the types that follow from the declared types of its tables. An executor that has
seen the rows knows more, and can infer a step's types again from that.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import or_

from deductdb.algebra import walk
from deductdb.algebra.plan import (
    TCCR,
    Aggregate,
    Define,
    Expand,
    Extend,
    Project,
    Reduce,
    RollUp,
    Scan,
    Step,
    Union,
    Values,
)
from deductdb.analysis.catalog import Table
from deductdb.analysis.column_types import (
    Columns,
    Scope,
    Types,
    only,
    types_of,
    types_of_aggregate,
    types_of_table,
    types_of_values,
)
from deductdb.analysis.dataflow import by_column, solve
from deductdb.values.expressions import Variable

ScanTypes = Callable[[Scan], Sequence[Types]]


def branch_scope(branch: Project, of_scan: ScanTypes, parameters: Scope) -> Scope:
    """The types of the named columns of a branch, and of the parameters, for `types_of`."""
    scope = dict(parameters)
    for operator in walk.operators(branch.input):
        match operator:
            case Scan(_, columns):
                pairs = zip(columns, of_scan(operator), strict=True)
                scope.update((Variable(name), types) for name, types in pairs if name is not None)
            case Extend(_, column, value):
                scope[Variable(column)] = types_of(value, scope)
            case Expand(_, column):
                scope[Variable(column)] = only("integer")
            case Reduce(_, _, column, function, argument):
                scope[Variable(column)] = types_of_aggregate(function, scope[Variable(argument)])
    return scope


def infer_types(
    defines: Sequence[Define],
    branches: Iterable[tuple[Define, Project | Values]],
    of_scan: ScanTypes,
    parameters: Scope,
) -> dict[str, tuple[Types, ...]]:
    """The types of relations that may read each other. `of_scan` gives those of all others."""

    def transfer(
        item: tuple[Define, Project | Values], own: Columns
    ) -> Iterator[tuple[str, tuple[Types, ...]]]:
        define, branch = item
        if isinstance(branch, Values):
            inputs = [types_of_values(row[i] for row in branch.rows) for i in range(define.arity)]
        else:
            scope = branch_scope(
                branch, lambda s: own[s.relation] if s.relation in own else of_scan(s), parameters
            )
            inputs = [types_of(output, scope) for output in branch.outputs]
        yield define.relation, tuple(map(types_of_aggregate, define.functions, inputs))

    empty = {
        each.relation: tuple(types_of_aggregate(function, Types()) for function in each.functions)
        for each in defines
    }
    return solve(empty, branches, transfer, by_column(or_))


class PlanTypes(Mapping[str, tuple[Types, ...]]):
    """The types of all relations of a plan, inferred when first asked for."""

    def __init__(self, steps: Sequence[Step], tables: Mapping[str, Table]) -> None:
        self._steps, self._tables = steps, tables

    @cached_property
    def _columns(self) -> Columns:
        known = {key: types_of_table(table) for key, table in self._tables.items()}
        for step in self._steps:
            known |= _of_step(step, known)
        return known

    def __getitem__(self, relation: str) -> tuple[Types, ...]:
        return self._columns[relation]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def _of_step(step: Step, known: Columns) -> Columns:
    if isinstance(step, Define) and not isinstance(closure := step.source, Union | Aggregate):
        if isinstance(closure, TCCR):
            halves = known[closure.first.relation], known[closure.second.relation]
            return {step.relation: by_column(or_)(*halves)}
        return {step.relation: known[closure.edges.relation]}
    members = step.members if isinstance(step, RollUp) else ()
    levels = {each.levels: (only("integer"), *known[each.groups]) for each in members}
    defines = walk.defines(step)
    branches = ((each, branch) for each in defines for branch in walk.branches(each))
    return levels | infer_types(
        defines, branches, lambda s: levels.get(s.relation) or known[s.relation], {}
    )
