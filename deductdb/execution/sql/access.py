"""How a branch reads each of its relations: in full, or by looking up some columns."""

from collections.abc import Iterator, Sequence

from deductdb.algebra import walk
from deductdb.algebra.plan import (
    AntiJoin,
    Expand,
    Join,
    Operator,
    Plan,
    Project,
    Reduce,
    Scan,
    Select,
    SemiJoin,
    Step,
)
from deductdb.analysis.catalog import Table
from deductdb.immutable import immutable
from deductdb.values.expressions import Call, Expression, Variable


@immutable
class AccessPath:
    scan: Scan
    keys: tuple[int, ...]
    """The columns that must equal a constant, a parameter or a column read earlier."""
    repeated: bool
    """It is the inner side of a nested loop."""
    nested: bool
    """It is within a correlated subquery."""

    def is_served_by(self, table: Table | None) -> bool:
        """Whether one of the table's own indexes finds the rows."""
        return table is not None and any(table.columns[key].indexed for key in self.keys)


def accesses_along(stages: Sequence[Operator], nested: bool) -> Iterator[AccessPath]:
    """One for each scan and join of a pipeline, in order."""
    repeated = nested
    for place, stage in enumerate(stages):
        if isinstance(stage, Scan):
            yield _access(stages[place:], (), repeated, nested)
        elif isinstance(stage, Join):
            keys = [own for _, own in stage.keys]
            yield _access(walk.pipeline(stage.right), keys, repeated, nested)
        repeated |= isinstance(stage, Scan | Join | Expand)


def accesses_of_step(step: Step) -> Iterator[AccessPath]:
    for define in walk.defines(step):
        for branch in walk.branches(define):
            if isinstance(branch, Project):
                yield from _accesses(branch.input, nested=False)


def unindexed_lookups(plan: Plan, steps: Sequence[Step]) -> list[AccessPath]:
    every = (access for step in steps for access in accesses_of_step(step))
    return [
        access
        for access in every
        if access.keys
        and access.repeated
        and not access.is_served_by(plan.tables.get(access.scan.relation))
    ]


def _accesses(operator: Operator, nested: bool) -> Iterator[AccessPath]:
    stages = walk.pipeline(operator)
    yield from accesses_along(stages, nested)
    for stage in stages:
        if isinstance(stage, SemiJoin | AntiJoin | Reduce):
            yield from _accesses(stage.right, nested=True)


def _access(
    stages: Sequence[Operator], keys: Sequence[str], repeated: bool, nested: bool
) -> AccessPath:
    scan, *later = stages
    assert isinstance(scan, Scan)
    fixed = set(keys)
    for stage in later:
        if not isinstance(stage, Select):
            break
        fixed.update(_fixed_by(stage.test))
    places = tuple(place for place, name in enumerate(scan.columns) if name in fixed)
    return AccessPath(scan, places, repeated, nested)


def _fixed_by(test: Expression) -> list[str]:
    if not isinstance(test, Call) or test.function != "=":
        return []
    names = [side.name for side in test.arguments if isinstance(side, Variable)]
    simple = not any(isinstance(side, Call) for side in test.arguments)
    return names if simple and len(names) == 1 else []
