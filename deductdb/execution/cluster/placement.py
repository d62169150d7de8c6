"""Which work on a partitioned relation each partition can do without the others."""

from collections.abc import Mapping, Sequence

from deductdb.algebra import walk
from deductdb.algebra.plan import (
    Aggregate,
    Define,
    Expand,
    Join,
    Operator,
    Project,
    Union,
)
from deductdb.execution.cluster.coordinator import PartitionedRelation
from deductdb.execution.native.layout import copy_of
from deductdb.immutable import immutable
from deductdb.values import expressions
from deductdb.values.aggregates import AGGREGATES, COUNT, aggregates_in
from deductdb.values.expressions import Call, Constant, Variable
from deductdb.values.functions import USER_PREFIX


@immutable
class Placement:
    """A branch whose matches each come from one row of a partitioned relation."""

    relation: PartitionedRelation
    owned: frozenset[int]
    """The output columns that hold the partitioning value."""


def place(branch: Project, partitioned: Mapping[str, PartitionedRelation]) -> Placement | None:
    """None if a match may need rows of several partitions, or a function of the client."""
    scans = [scan for scan in walk.scans(branch) if scan.relation in partitioned]
    if len(scans) != 1 or _calls_client(branch):
        return None
    (scan,) = scans
    relation = partitioned[scan.relation]
    assert relation.column is not None
    for stage in walk.pipeline(branch.input):
        if stage is scan or (isinstance(stage, Join) and walk.pipeline(stage.right)[0] is scan):
            own = scan.columns[relation.column]
            keys = stage.keys if isinstance(stage, Join) else ()
            names = {own, *(left for left, right in keys if right == own)}
            owned = (
                column
                for column, output in enumerate(branch.outputs)
                if isinstance(output, Variable) and output.name in names
            )
            return Placement(relation, frozenset(owned))
    return None


def _calls_client(branch: Project) -> bool:
    own = (each for part in walk.operators(branch.input) for each in walk.expressions(part))
    parts = (part for each in (*own, *branch.outputs) for part in expressions.walk(each))
    return any(isinstance(part, Call) and part.function.startswith(USER_PREFIX) for part in parts)


def merging_functions(
    functions: Sequence[str | None], owned: frozenset[int]
) -> tuple[str | None, ...] | None:
    """The aggregates that merge the partitions' partial results, if they can be merged."""
    for column, name in enumerate(functions):
        function = AGGREGATES[name] if name else None
        if function and (not function.merge or (function.distinct and column not in owned)):
            return None
    return tuple(name and AGGREGATES[name].merge for name in functions)


def partial_step(
    name: str, branch: Project, functions: Sequence[str | None]
) -> tuple[Define, Project]:
    """Splits a branch into a step for the workers, and a client's branch over its result."""
    width = len(branch.outputs)
    copy = copy_of(name, width)
    if not any(function.counts_duplicates for function in aggregates_in(functions)):
        return Define(name, width, Union((branch,))), Project(
            copy.input, copy.outputs, branch.position
        )
    # Each row travels once, with the number of its matches.
    counted = Project(branch.input, (*branch.outputs, Constant(1)), branch.position)
    step = Define(name, width + 1, Aggregate(Union((counted,)), (*[None] * width, COUNT.name)))
    rows: Operator = copy_of(name, width + 1).input
    rows = Expand(rows, "match", Constant(0), Variable(str(width)), Constant(1))
    return step, Project(rows, copy.outputs, branch.position)
