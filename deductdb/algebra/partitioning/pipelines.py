"""Takes pipelines apart and puts them together, and makes them read other relations."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.plan import (
    AntiJoin,
    Expand,
    Extend,
    Join,
    Operator,
    Project,
    Reduce,
    Replan,
    Scan,
    Select,
    SemiJoin,
    Unit,
    Values,
)
from deductdb.cost.join_order import StatisticsOf
from deductdb.immutable import immutable
from deductdb.values.expressions import Variable, variable_names

_MADE_BY_LOWERING = re.compile(r"#c\d+$")

_Atom = tuple[str, str, tuple[str | None, ...]]
"""A scan's relation, part and variables, which are the same in every order of its rule."""


def after(stage: Operator, before: Operator) -> Operator:
    """An operator of a pipeline with another input. A first operator has none, and is as it was."""
    if isinstance(stage, Select | Extend | Expand):
        return replace(stage, input=before)
    return stage if isinstance(stage, Scan | Unit) else replace(stage, left=before)


def chain(stages: Iterable[Operator]) -> Operator:
    """The inverse of `walk.pipeline`."""
    operator: Operator = Unit()
    for stage in stages:
        operator = after(stage, operator)
    return operator


def outer_scan(stage: Operator) -> Scan | None:
    """The scan whose rows this operator adds to the pipeline's, if it has one."""
    first = walk.pipeline(stage.right)[0] if isinstance(stage, Join) else stage
    return first if isinstance(first, Scan) else None


def runs_on_all(branch: Project | Values) -> bool:
    """Facts, and a branch that scans nothing, would give every worker the same rows."""
    return isinstance(branch, Project) and any(map(outer_scan, walk.pipeline(branch.input)))


def own_operators(stage: Operator) -> list[Operator]:
    """An operator and those on its right."""
    has_right = isinstance(stage, Join | SemiJoin | AntiJoin | Reduce)
    return [*walk.operators(stage.right), stage] if has_right else [stage]  # type: ignore[union-attr]


def own_scans(stage: Operator) -> list[Scan]:
    return [each for each in own_operators(stage) if isinstance(each, Scan)]


def columns_added(stage: Operator) -> Sequence[str | None]:
    if isinstance(stage, Extend | Expand | Reduce):
        return [stage.column]
    scan = outer_scan(stage)
    return scan.columns if scan else ()


def columns_read(stages: Iterable[Operator]) -> set[str]:
    names: set[str] = set()
    for operator in (each for stage in stages for each in own_operators(stage)):
        names.update(variable_names(*walk.expressions(operator)))
        if isinstance(operator, Join):
            names.update(left for left, _ in operator.keys)
        elif isinstance(operator, Reduce):
            names.add(operator.argument)
    return names


class Variables:
    """Gives columns that a branch's joins make equal one name: that of the first."""

    def __init__(self, branch: Project) -> None:
        self._first: dict[str, str] = {}
        for operator in walk.operators(branch.input):
            for left, right in operator.keys if isinstance(operator, Join) else ():
                self._first.setdefault(right, self._first.get(left, left))

    def of_columns(self, columns: Iterable[str | None]) -> list[str | None]:
        return [name and self._first.get(name, name) for name in columns]

    def of_outputs(self, outputs: Iterable[object]) -> list[str | None]:
        return self.of_columns(e.name if isinstance(e, Variable) else None for e in outputs)

    def atom(self, scan: Scan) -> _Atom:
        names = self.of_columns(scan.columns)
        own = (None if _MADE_BY_LOWERING.search(name or "") else name for name in names)
        return scan.relation, scan.part, tuple(own)


def rescanned(stages: Sequence[Operator], name_for: Callable[[Scan], str]) -> Operator:
    """The pipeline of these operators, in which each scan reads the relation given for it."""

    def renamed(stage: Operator) -> Operator:
        if isinstance(stage, Scan):
            return replace(stage, relation=name_for(stage))
        if isinstance(stage, Join | SemiJoin | AntiJoin | Reduce):
            right = rescanned(walk.pipeline(stage.right), name_for)
            return replace(stage, right=right)  # type: ignore[arg-type]
        return stage

    return chain(map(renamed, stages))


def with_scans(branch: Project, name_for: Callable[[Scan], str]) -> Project:
    """A whole branch over other relations, which an executor can still order again."""
    local = replace(branch, input=rescanned(walk.pipeline(branch.input), name_for), replan=None)
    if not branch.replan:
        return local
    variables, by_relation = Variables(branch), dict[str, set[str]]()
    by_atom: dict[_Atom, str] = {}
    for scan in walk.scans(branch):
        by_relation.setdefault(scan.relation, set()).add(name_for(scan))
        if by_atom.setdefault(variables.atom(scan), name_for(scan)) != name_for(scan):
            return local
    names = {relation: sorted(each) for relation, each in by_relation.items()}
    return replace(local, replan=_LocalReplan(branch.replan, names, by_atom, local))


@immutable
class _LocalReplan:
    """Workers choose their orders apart, so in every order each atom must read the same copy."""

    replan: Replan
    by_relation: Mapping[str, Sequence[str]]
    by_atom: Mapping[_Atom, str]
    planned: Project
    """The order to fall back on, where the atoms of another cannot be told apart."""

    def __call__(self, statistics: StatisticsOf, *, avoided: Container[int] = ()) -> Project:
        branch = self.replan(lambda name: statistics(self.by_relation[name][0]), avoided=avoided)
        variables = Variables(branch)

        def name_for(scan: Scan) -> str:
            names = self.by_relation[scan.relation]
            return names[0] if len(names) == 1 else self.by_atom[variables.atom(scan)]

        try:
            operator = rescanned(walk.pipeline(branch.input), name_for)
        except KeyError:
            return replace(self.planned, replan=self)
        return replace(branch, input=operator, replan=self)
