"""The ways to bring a stratum up to date at the cost of the change. Either may give up."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from deductdb.algebra.fixpoint import plan_once
from deductdb.algebra.plan import Plan
from deductdb.analysis.core import Definition, Goal, Rule
from deductdb.analysis.rules import copy_rule, group_columns
from deductdb.execution.native.codegen.compiler import CompiledBranch
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.relations import RowRelation
from deductdb.execution.native.runtime.mutable.relations import forget_changes
from deductdb.execution.native.runtime.mutable.rounds import (
    DeltaRounds,
    cancel_changes,
    columns_with_null,
    remove_marked,
    run_delta_rounds,
)
from deductdb.execution.native.tasks import SERIAL, Schedule, TaskSpec
from deductdb.incremental.delta_rules import DeltaRule, delta_name, delta_rules, restricted
from deductdb.incremental.relations import LiveRelation, MutableRows, append_rows_of
from deductdb.incremental.workspace import Changed, Workspace, one_row_of
from deductdb.values.kinds import MAX_INT
from deductdb.values.names import generated

_MOST_NULL_PATTERNS = 16


def _task(compiled: CompiledBranch, items: RowRelation) -> TaskSpec:
    return replace(compiled.work, extent=items.native.visible, grain=SERIAL, targets=())


class _CompiledDeltas:
    """The delta rules of some rules, as jobs that find what may be lost and what is gained."""

    def __init__(
        self,
        workspace: Workspace,
        rules: Mapping[LiveRelation, Iterable[Rule]],
        varying: Collection[str],
    ) -> None:
        self._workspace = workspace
        relations = workspace.relations
        deltas: list[tuple[DeltaRule, LiveRelation]] = [
            (delta, target)
            for target, own in rules.items()
            for rule in own
            for delta in delta_rules(rule)
            if delta.changed in varying
        ]
        self._compiled = workspace.compile([(delta.rule, target) for delta, target in deltas])
        self.losing: list[TaskSpec] = []
        self.gaining: list[TaskSpec] = []
        self._leaders: dict[LiveRelation, list[tuple[bool, set[LiveRelation]]]] = {}
        """For each input, the sign of each rule that it leads and what else that reads."""
        self._recursion_reads: set[LiveRelation] = set()
        recursive = []
        for (delta, _), compiled in zip(deltas, self._compiled, strict=True):
            changed, read = relations[delta.changed], workspace.read_by([compiled.branch])
            if changed in rules:
                recursive.append(_task(compiled, changed.frontier))
                self._recursion_reads |= read
                continue
            for sign in delta.signs:
                self.losing.append(_task(compiled, changed.removed if sign else changed.added))
                self.gaining.append(_task(compiled, changed.added if sign else changed.removed))
                self._leaders.setdefault(changed, []).append((sign, read))
        self._recursive = Schedule(recursive)
        self._members = Words.of([target.native.address for target in rules])
        self._rounds = DeltaRounds.new()
        self._rounds.members, self._rounds.member_count = self._members, len(rules)
        self._rounds.rules = self._recursive.job

    def needed(self, changed: Changed, *, losing: bool) -> set[LiveRelation] | None:
        """What the rules that have work will read. None if none has."""
        needed = None
        for relation, (added, removed) in changed.items():
            for sign, read in self._leaders.get(relation, ()):
                if removed if sign == losing else added:
                    needed = read | (needed or self._recursion_reads)
        return needed

    def turn(self, needed: Collection[LiveRelation], changed: Changed, *, to_old: bool) -> None:
        for relation in changed:
            if relation in needed or relation in self._recursion_reads:
                relation.turn(self._workspace.execution, to_old=to_old)

    def run(self, seeds: Schedule, *, deletes: bool) -> bool:
        """Says whether it came to its end."""
        run_delta_rounds(self._workspace.execution.worker, self._rounds, seeds.job, deletes)
        return not self._workspace.has_given_up()


class DeleteAndRederive:
    """For a stratum without aggregates, recursive or not.

    It deletes every row that has a derivation from something now gone, and then derives again those
    that have another, together with all that is new. Counting derivations would be wrong on cycles.
    """

    def __init__(
        self, workspace: Workspace, members: Sequence[Definition], varying: Collection[str]
    ) -> None:
        self._workspace = workspace
        self._members = {workspace.relations[each.name]: each for each in members}
        rules = {relation: each.rules for relation, each in self._members.items()}
        self._deltas = _CompiledDeltas(workspace, rules, varying)
        self._losing, self._gaining = Schedule(self._deltas.losing), Schedule(self._deltas.gaining)
        self._rederiving: dict[tuple[int, ...], tuple[Schedule, list[CompiledBranch]]] = {}
        """By each member's columns that hold a null in some deleted row, and cannot be joined."""
        self._rederiving_job((0,) * len(members))
        self._read = workspace.read_by(
            compiled.branch for _, own in self._rederiving.values() for compiled in own
        )

    def update(self, changed: Changed, steps: int) -> bool:
        """Logs the members' changes, or leaves them as they were and gives False."""
        workspace = self._workspace
        workspace.allow(steps)
        done = self._delete(changed) and self._insert(changed)
        workspace.allow(MAX_INT)
        for relation in self._members:
            if done:
                cancel_changes(workspace.execution.worker, relation.native)
            else:
                relation.undo(workspace.execution)
        workspace.execution.check()
        return done

    def _delete(self, changed: Changed) -> bool:
        needed = self._deltas.needed(changed, losing=True)
        if needed is None:
            return True
        self._deltas.turn(needed, changed, to_old=True)
        if self._deltas.run(self._losing, deletes=True):
            return True
        for relation in self._members:
            forget_changes(relation.native)  # Nothing has been removed yet.
        return False

    def _insert(self, changed: Changed) -> bool:
        worker = self._workspace.execution.worker
        masks = [remove_marked(worker, relation.native) for relation in self._members]
        if max(masks) >= 0:
            self._deltas.turn(self._read, changed, to_old=False)
            seeds = self._rederiving_job(tuple(max(mask, 0) for mask in masks))
            return self._deltas.run(seeds, deletes=False)
        needed = self._deltas.needed(changed, losing=False)
        if needed is None:
            return True
        self._deltas.turn(needed, changed, to_old=False)
        return self._deltas.run(self._gaining, deletes=False)

    def _rederiving_job(self, masks: tuple[int, ...]) -> Schedule:
        """The rules that derive deleted rows again, and those that derive new ones."""
        if masks not in self._rederiving:
            if len(self._rederiving) > _MOST_NULL_PATTERNS:
                self._rederiving.popitem()
            rules = []
            for (relation, member), mask in zip(self._members.items(), masks, strict=True):
                columns = {column: column for column in relation.columns_without_null(mask)}
                deleted = delta_name(member.name), member.arity, columns
                rules += [(restricted(rule, *deleted), relation) for rule in member.rules]
            with self._workspace.unlimited():
                compiled = self._workspace.compile(rules)
            tasks = [_task(c, own.removed) for c, (_, own) in zip(compiled, rules, strict=True)]
            self._rederiving[masks] = Schedule([*tasks, *self._deltas.gaining]), compiled
        return self._rederiving[masks][0]


def group_of(definition: Definition) -> Sequence[int]:
    """The columns within whose values an aggregate or a window works."""
    return definition.window.partition if definition.window else group_columns(definition)


class RecomputeGroups:
    """For aggregates and ranks outside recursion: computes again the groups whose input changed."""

    def __init__(
        self, workspace: Workspace, definition: Definition, plan: Plan, varying: Collection[str]
    ) -> None:
        self._workspace = workspace
        self._relation = workspace.relations[definition.name]
        group, name = group_of(definition), generated(definition.name, "touched")
        floats = [self._relation.rows.may_hold_floats[column] for column in group]
        self._groups = LiveRelation(MutableRows(floats, is_set=True))
        self._groups.rows.fill(workspace.execution, RowRelation(floats))
        workspace.add(name, self._groups)
        heads = (replace(r, head=tuple(r.head[c] for c in group)) for r in definition.rules)
        self._deltas = _CompiledDeltas(workspace, {self._groups: heads}, varying)
        self._jobs = {True: Schedule(self._deltas.losing), False: Schedule(self._deltas.gaining)}

        def in_groups(rule: Rule) -> Rule:
            return restricted(rule, name, len(group), {c: at for at, c in enumerate(group)})

        new_rules = tuple(map(in_groups, definition.rules))
        new = replace(definition, name=generated(definition.name, "new"), rules=new_rules)
        old_rule = in_groups(copy_rule(definition.name, definition.arity))
        old = Definition(generated(definition.name, "old"), definition.arity, (old_rule,))
        statistics = workspace.statistics([*new_rules, old_rule])
        statistics[name] = one_row_of(statistics[name])
        steps = tuple(plan_once(each, statistics.__getitem__) for each in (new, old))
        goals = tuple(goal_for(each) for each in (new, old))
        self._plan = Plan(steps, plan.tables, goals)
        self._read = {workspace.relations[each] for each in statistics}

    def update(self, changed: Changed, steps: int) -> bool:
        """Logs the changes, or leaves the relation as it was and gives False."""
        workspace, groups = self._workspace, self._groups
        workspace.allow(steps)
        found = self._find_groups(changed, losing=True) and self._find_groups(changed, losing=False)
        workspace.allow(MAX_INT)
        # A group whose key is null cannot be joined with its rows.
        done = found and not columns_with_null(groups.native, groups.added.native)
        if done and groups.added:
            self._deltas.turn(self._read, changed, to_old=False)
            self._replace_groups()
        groups.undo(workspace.execution)
        return done

    def _find_groups(self, changed: Changed, *, losing: bool) -> bool:
        needed = self._deltas.needed(changed, losing=losing)
        if needed is None:
            return True
        self._deltas.turn(needed, changed, to_old=losing)
        return self._deltas.run(self._jobs[losing], deletes=False)

    def _replace_groups(self) -> None:
        relation = self._relation
        with self._workspace.full_run() as execution:
            new, old = self._workspace.evaluate(execution, self._plan)
            relation.native.is_old = 1
            append_rows_of(execution, new.as_rows(execution), relation.added)
            append_rows_of(execution, old.as_rows(execution), relation.removed)
            relation.turn(execution, to_old=False)
            cancel_changes(execution.worker, relation.native)
            execution.check()


def goal_for(definition: Definition) -> Goal:
    columns = tuple(map(str, range(definition.arity)))
    return Goal(definition.name, columns, tuple("any" for _ in columns))
