"""One stratum of a view: its relations, how they are updated, and how they are computed afresh."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.column_types import infer_types
from deductdb.algebra.fixpoint import plan_once
from deductdb.algebra.plan import Define, Plan, RollUp, Step
from deductdb.analysis.core import Definition
from deductdb.analysis.rules import facts_apart
from deductdb.analysis.strata import Stratum, dependencies
from deductdb.analysis.variables import all_expressions
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.relations import PairRelation, Relation, load_rows
from deductdb.incremental.relations import LiveRelation, MutablePairs, MutableRows
from deductdb.incremental.updates import DeleteAndRederive, RecomputeGroups, goal_for, group_of
from deductdb.incremental.workspace import Changed, Workspace
from deductdb.rewrite.closures import is_closure, linearize
from deductdb.storage.reader import Batch
from deductdb.values.expressions import Parameter
from deductdb.values.expressions import walk as parts_of

SHARE_OF_FULL_RUN = 1 / 5
"""How much of the work of computing a stratum afresh an update may spend before it gives up."""
LEAST_STEPS = 200_000
"""Generating the code for a full run takes about as long as so many steps."""
_FEW_ITEMS = 100
_STEPS_PER_ITEM = 20
_COST_OF_UPDATING = 4
"""An update finds a derivation in each phase, and has its indexes to change. So it costs at least
so many times its share of a full run, and a large one need not even be tried."""
_DRIFT_TO_PLAN_AGAIN = 4


class LiveStratum:
    def __init__(
        self,
        workspace: Workspace,
        plan: Plan,
        members: Sequence[Definition],
        steps: Sequence[Step],
        keeps_order: bool,
    ) -> None:
        self._workspace, self._members, self._keeps_order = workspace, members, keeps_order
        goals = tuple(map(goal_for, members))
        self._plan = Plan(tuple(steps), plan.tables, goals, statistics=plan.statistics)
        names = {each.name for each in members}
        self.reads = {name for each in members for name in dependencies(each)}
        self._is_recursive = not names.isdisjoint(self.reads)
        # A closure's steps may read what its edges are copied from.
        read = self.reads.union(scan.relation for step in steps for scan in walk.scans(step))
        self.inputs = {workspace.relations[n] for n in read if n in workspace.relations}
        self.parameters = {name for each in members for name in _parameters_of(each)}
        self.relations: list[LiveRelation] = []
        self.in_order: Relation | None = None
        """If it `keeps_order`, the rows of its last full run."""
        self._steps = 0
        self._updater: DeleteAndRederive | RecomputeGroups | None = None
        self._varying: Collection[str] = ()
        self._planned_for = 0
        self._build()

    def _build(self) -> None:
        workspace = self._workspace
        floats = self._float_columns()
        with workspace.full_run() as execution:
            for member, fresh in zip(self._members, self._evaluate(execution), strict=True):
                rows = _new_relation(member, floats[member.name], fresh)
                rows.fill(execution, fresh)
                self.relations.append(LiveRelation(rows))
                workspace.add(member.name, self.relations[-1])

    def _float_columns(self) -> dict[str, list[bool]]:
        """By all the rules, since those that have no match today may have one later."""
        store, statistics = self._workspace.store, self._plan.statistics
        defines = [plan_once(each, statistics.__getitem__) for each in self._members]
        branches = ((define, branch) for define in defines for branch in walk.branches(define))
        types = infer_types(defines, branches, store.scan_types, store.parameter_types())
        return {name: [each.may_hold_fractions for each in own] for name, own in types.items()}

    def _evaluate(self, execution: ExecutionContext) -> list[Relation]:
        fresh = self._workspace.evaluate(execution, self._plan)
        self._steps = execution.steps()
        self.in_order = fresh[0] if self._keeps_order else None
        return fresh

    def prepare(self, varying: Collection[str]) -> None:
        """Compiles the delta rules for the relations that may change, and builds their indexes."""
        self._varying, self._planned_for = varying, self._size()
        members, first = self._members, self._members[0]
        if self._keeps_order or any(each.retention for each in members):
            return
        if not any(each.aggregates or each.window for each in members):
            if not any(dependencies(each).get(own.name) for each in members for own in members):
                rewritten = [self._for_delta_rules(each) for each in members]
                self._updater = DeleteAndRederive(self._workspace, rewritten, varying)
        elif not self._is_recursive and group_of(first) and not first.facts:
            self._updater = RecomputeGroups(self._workspace, first, self._plan, varying)

    def _for_delta_rules(self, definition: Definition) -> Definition:
        workspace = self._workspace
        closes = self._is_recursive and len(self._members) == 1 and is_closure(definition)
        definition, facts = facts_apart(definition)
        if facts.facts and facts.name not in workspace.relations:
            batch = Batch(len(facts.facts), list(zip(*facts.facts, strict=True)))
            loaded = load_rows(workspace.execution, facts.arity, [batch])
            workspace.add(facts.name, live_bag(workspace.execution, loaded))
        if not closes:
            return definition
        # In this form whole words of a bitmap pass through every rule, and it needs no other index.
        rows = self.relations[0].rows
        return linearize(definition, rows.arrangement[1] if isinstance(rows, PairRelation) else 1)

    def _size(self) -> int:
        return sum(len(relation.rows) for relation in (*self.inputs, *self.relations)) + 100

    def update(self, changed: Changed) -> bool:
        """Logs what the changes of its inputs do to it, if there is a cheap way."""
        items = sum(sum(counts) for each, counts in changed.items() if each in self.inputs)
        steps = LEAST_STEPS + int(self._steps * SHARE_OF_FULL_RUN)
        if items > _FEW_ITEMS:
            share = items / max(sum(len(each.rows) for each in self.inputs), 1)
            if max(share * self._steps * _COST_OF_UPDATING, items * _STEPS_PER_ITEM) > steps:
                return False
        return self._updater is not None and self._updater.update(changed, steps)

    def recompute(self, changed: Changed) -> None:
        """Computes it afresh from its inputs, and logs the difference."""
        with self._workspace.full_run() as execution:
            for relation in self.inputs.intersection(changed):
                relation.turn(execution, to_old=False)
            for relation, fresh in zip(self.relations, self._evaluate(execution), strict=True):
                relation.log_difference(execution, fresh)

    def plan_again_if_outgrown(self) -> None:
        """The order of a delta rule's joins suits the sizes that its relations had."""
        size, planned = self._size(), self._planned_for
        if self._updater and max(size, planned) > _DRIFT_TO_PLAN_AGAIN * min(size, planned):
            self.prepare(self._varying)


def live_bag(execution: ExecutionContext, loaded: Relation) -> LiveRelation:
    rows = MutableRows(loaded.may_hold_floats, is_set=False)
    rows.fill(execution, loaded)
    return LiveRelation(rows)


def _new_relation(
    definition: Definition, floats: Sequence[bool], fresh: Relation
) -> MutablePairs | MutableRows:
    if definition.arity not in (1, 2) or any(floats) or definition.aggregates or definition.window:
        return MutableRows(floats, is_set=True)
    key = fresh.arrangement[0] if isinstance(fresh, PairRelation) else 0
    return MutablePairs(definition.arity, key or 0)


def _parameters_of(definition: Definition) -> set[str]:
    window = definition.window
    values = [each for each in (window.limit, window.offset) if each] if window else []
    for rule in definition.rules:
        values += *rule.head, *all_expressions(rule.body)
    return {part.name for each in values for part in parts_of(each) if isinstance(part, Parameter)}


def steps_by_stratum(plan: Plan, strata: Sequence[Stratum]) -> list[list[Step]]:
    """The steps for each stratum's members, with those for the helpers that only they need."""
    homes = {name: number for number, stratum in enumerate(strata) for name in stratum.names}
    found: list[list[Step]] = [[] for _ in strata]
    for step in reversed(plan.steps):
        home = next(homes[name] for name in walk.relations(step) if name in homes)
        used = [*walk.relations(step), *(scan.relation for scan in walk.scans(step))]
        for member in step.members if isinstance(step, RollUp) else ():
            used += member.groups, *(relation for relation, _ in member.needs)
        for name in used:
            homes.setdefault(name, home)
        # A guard would leave a helper empty while no rule needs it, but one may later.
        found[home].insert(0, replace(step, guards=()) if isinstance(step, Define) else step)
    return found
