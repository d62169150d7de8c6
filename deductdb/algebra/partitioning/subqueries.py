"""Gives an uncorrelated subquery over a large relation a step of its own.

    top(X) :- item(X), not edge(_, 0).

No hash of `edge` matches one of `item`, so every worker would need all of `edge`. Instead, the
workers first look for such an edge in their own partitions, and then share the one answer.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar, cast

from deductdb.algebra import walk
from deductdb.algebra.partitioning import branches
from deductdb.algebra.partitioning.defines import over
from deductdb.algebra.partitioning.exchange import Holding
from deductdb.algebra.partitioning.pipelines import chain, columns_added, columns_read, own_scans
from deductdb.algebra.plan import (
    Aggregate,
    AntiJoin,
    Define,
    Fixpoint,
    Join,
    Operator,
    Project,
    Reduce,
    Scan,
    SemiJoin,
    Union,
    Unit,
    Values,
)
from deductdb.values.aggregates import AGGREGATES
from deductdb.values.expressions import Variable
from deductdb.values.names import generated

_Step = TypeVar("_Step", bound=Define | Fixpoint)


def hoist_subqueries(step: _Step, holdings: Mapping[str, Holding]) -> tuple[list[Define], _Step]:
    """The steps to run first, and the step that reads their relations."""
    own, hoisted = walk.relations(step), list[Define]()

    def is_worth_a_step(stage: SemiJoin | AntiJoin | Reduce) -> bool:
        names = {scan.relation for scan in own_scans(stage)}
        rows = (holdings[name].rows for name in names)
        if not names.isdisjoint(own) or max(rows, default=0) <= branches.MOST_ROWS_TO_COPY:
            return False
        # A sum can fail, which it must not unless some row needs it.
        may_fail = isinstance(stage, Reduce) and AGGREGATES[stage.function].adds
        if may_fail and not isinstance(stage.left, Unit):
            return False
        inner = {name for each in walk.operators(stage.right) for name in columns_added(each)}
        return columns_read(walk.pipeline(stage.right)) <= inner

    def of_stage(stage: Operator, relation: str) -> Operator:
        if not isinstance(stage, SemiJoin | AntiJoin | Reduce) or not is_worth_a_step(stage):
            return stage
        name = generated(relation, f"subquery{len(hoisted) + 1}")
        if isinstance(stage, Reduce):
            inputs = Union((Project(stage.right, (Variable(stage.argument),), stage.position),))
            hoisted.append(Define(name, 1, Aggregate(inputs, (stage.function,))))
            return Join(stage.left, Scan(name, (stage.column,)), ())
        hoisted.append(Define(name, 0, Union((Project(stage.right, ()),))))
        return replace(stage, right=Join(Unit(), Scan(name, ()), ()))

    def of_branch(branch: Project | Values, relation: str) -> Project | Values:
        if isinstance(branch, Values):
            return branch
        before = len(hoisted)
        stages = [of_stage(each, relation) for each in walk.pipeline(branch.input)]
        if len(hoisted) == before:
            return branch
        return replace(branch, input=chain(stages), replan=None)

    def of_define(define: Define) -> Define:
        found = over(define, [of_branch(each, define.relation) for each in walk.branches(define)])
        return replace(found, guards=define.guards)

    if isinstance(step, Define):
        return hoisted, cast(_Step, of_define(step))
    assert isinstance(step, Fixpoint)
    seeds, rounds = (tuple(map(of_define, each)) for each in (step.seeds, step.rounds))
    return hoisted, cast(_Step, replace(step, seeds=seeds, rounds=rounds))
