"""Runs the steps of a plan as machine code."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import count

from deductdb.algebra import walk
from deductdb.algebra.plan import (
    Aggregate,
    CondensedClosure,
    Define,
    Fixpoint,
    Iteration,
    Plan,
    Project,
    RollUp,
    Step,
    Values,
)
from deductdb.analysis.column_types import types_of
from deductdb.execution.answer import Answer
from deductdb.execution.context import Context, StepStats
from deductdb.execution.limits import endless, first_position, predicates_of
from deductdb.execution.native import layout
from deductdb.execution.native.adaptive import AdaptiveJoins, RunningRule
from deductdb.execution.native.answer import NativeAnswer
from deductdb.execution.native.codegen.sinks import GroupSink, PairSink, RowSink, Sink
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.fixpoint import FixpointLoop
from deductdb.execution.native.relations import PairRelation, Relation, RowRelation, load_rows
from deductdb.execution.native.runtime.evaluation.closure import close_condensed
from deductdb.execution.native.sorting import apply_window
from deductdb.execution.native.store import RelationStore
from deductdb.execution.native.tasks import Schedule
from deductdb.immutable import immutable
from deductdb.options import DEFAULT_MAX_WORK, Options
from deductdb.storage.reader import Batch
from deductdb.values.kinds import Row, Value

_STEPS_PER_GROUP = 1000
"""What each group of a recursive min or max adds to the limit on work."""
_STEPS_PER_INPUT_ROW = 100


@immutable
class _CompiledStep:
    sink: Sink
    rules: Sequence[RunningRule]
    schedule: Schedule
    waiting: Sequence[tuple[str, RunningRule]] = ()
    """The rules of an iteration that are not compiled yet, each with an input that is empty."""


class NativeBackend:
    def __init__(self, plan: Plan, store: RelationStore, context: Context) -> None:
        self._store = store
        self._execution = store.execution
        self._context = context
        self._joins = AdaptiveJoins(store, plan.statistics, context.stats)
        self._windows = plan.windows
        self._facts = count()
        self._temporary: list[str] = []
        self._repeated: dict[str, _CompiledStep | None] = {}
        """The relations of roll-ups and iterations, whose steps run often and are compiled once."""
        iterations = (step for step in plan.steps if isinstance(step, Iteration))
        self._iterated = {name: step for step in iterations for name in walk.relations(step)}
        self._begun: set[int] = set()
        for step in plan.steps:
            for define in walk.defines(step) if isinstance(step, RollUp | Iteration) else ():
                self._repeated[define.relation] = None
                store.derived[define.relation] = layout.new_rows(define, (True,) * define.arity)

    def define(self, step: Define, stats: StepStats | None) -> int:
        if step.relation not in self._repeated and (counted := layout.counted_scan(step)):
            size = len(self._store.source(counted)[0])
            self._store.derived[step.relation] = load_rows(self._execution, 1, [Batch(1, [[size]])])
            return 1
        if step.relation in self._repeated:
            prepared = self._repeated[step.relation] or self._prepare_level(step, stats)
            prepared = self._run_level(prepared, stats)
        else:
            prepared = self._derive(step, stats)
        relation = self._store.derived[step.relation]
        if isinstance(prepared.sink, GroupSink):
            prepared.sink.finish(self._execution, step)
        if step.window and isinstance(relation, RowRelation):
            relation.seal()
            span = step.window.span(self._store.parameters)
            relation = apply_window(self._execution, relation, step.window, span)
            self._store.derived[step.relation] = relation
        added = (
            relation.publish(self._execution)
            if isinstance(relation, RowRelation)
            else len(relation)
        )
        _record_times(stats, prepared.rules, prepared.schedule)
        if step.relation not in self._repeated:
            relation.seal()
        elif not any(isinstance(branch, Values) for branch in walk.branches(step)):
            self._repeated[step.relation] = prepared
        self._drop_facts()
        return added

    def _run_level(self, step: _CompiledStep, stats: StepStats | None) -> _CompiledStep:
        """Gives the step to run next time, which is another if a rule overdrew its budget."""
        if not all(self._store.is_empty(name) for name, _ in step.waiting):
            step = self._start_ready(step, [rule for _, rule in step.waiting], stats)
        before = [(rule.budget, rule.compiled) for rule in step.rules]
        self._run_seeds([step.sink], step.schedule, stats, step.rules)
        if all(
            r.budget == b and r.compiled is c for r, (b, c) in zip(step.rules, before, strict=True)
        ):
            return step
        return _with_rules(step, step.rules, stats)

    def _prepare_level(self, step: Define, stats: StepStats | None) -> _CompiledStep:
        """A roll-up keeps its planned orders: a level cannot be taken back and run again."""
        if (iteration := self._iterated.get(step.relation)) and id(iteration) not in self._begun:
            self._begun.add(id(iteration))
            self._store.derived.update(layout.rows_of_iteration(iteration, self._store))
        relation = self._store.derived[step.relation]
        self._set_activity(step, [relation])
        sink = _sink(step, relation, only_branch=False)
        rules = [RunningRule(branch, sink) for _, branch in self._branches([step], self._repeated)]
        if step.relation in self._iterated:
            return self._start_ready(_CompiledStep(sink, (), _schedule((), stats)), rules, stats)
        self._joins.compile(rules)
        return _CompiledStep(sink, rules, _schedule(rules, stats))

    def _start_ready(
        self, step: _CompiledStep, rules: Sequence[RunningRule], stats: StepStats | None
    ) -> _CompiledStep:
        """Adds to a step those of the rules that can match by now. The others wait."""
        ready, waiting = [], []
        for rule in rules:
            names = (scan.relation for scan in walk.required_scans(rule.branch))
            if empty := next(filter(self._store.is_empty, names), None):
                waiting.append((empty, rule))
            else:
                ready.append(rule)
        self._joins.start(ready, stats)
        return _with_rules(replace(step, waiting=waiting), [*step.rules, *ready], stats)

    def _derive(self, step: Define, stats: StepStats | None) -> _CompiledStep:
        branches = self._branches([step])
        sink = self._new_sink(step, branches)
        rules = [RunningRule(branch, sink) for _, branch in branches]
        self._joins.start(rules, stats)
        # Totals count a repeated row again, and a lone branch may not look for repeats at all.
        restarts = isinstance(sink, GroupSink) or (isinstance(sink, RowSink) and len(rules) == 1)
        while True:
            schedule = _schedule(rules, stats)
            if self._run_seeds([sink], schedule, stats, rules, restarts):
                return _CompiledStep(sink, rules, schedule)
            sink = self._new_sink(step, branches)
            for rule, seconds in zip(rules, schedule.seconds(), strict=True):
                rule.sink = sink
                rule.trial_seconds += seconds
            self._joins.compile(rules)

    def _new_sink(self, step: Define, branches: layout.Branches) -> Sink:
        self._store.derived.update(layout.new_relations([step], branches, self._store, None))
        relation = self._store.derived[step.relation]
        if layout.keeps_rows_of_window(step, self._windows):
            relation = layout.new_rows(step, relation.may_hold_floats)
            self._store.derived[step.relation] = relation
            self._set_activity(step, [relation])
            return RowSink(relation, only_branch=True, appends=True)
        self._set_activity(step, [relation])
        if step.window and isinstance(relation, RowRelation):
            if not step.window.sorts:
                enough = step.window.span(self._store.parameters)[1]
                return RowSink(relation, only_branch=False, limit=enough)
            # Sorting drops repeats, and one scan cannot give more of them than it has rows.
            relation.is_set = len(list(walk.scans(step))) != 1
        return _sink(step, relation, only_branch=len(branches) == 1)

    def fixpoint(self, step: Fixpoint, stats: StepStats | None) -> None:
        members = set(walk.relations(step))
        seeds, rounds = self._branches(step.seeds), self._branches(step.rounds, members)
        carried = layout.carried_column(step)
        relations = layout.new_relations(step.seeds, seeds + rounds, self._store, carried)
        self._store.derived.update(relations)
        self._set_activity(step, list(relations.values()))
        sinks = {}
        for define in step.seeds:
            relation = relations[define.relation]
            if isinstance(relation, PairRelation):
                relation.growing = True
                relation.store.native.logged = carried is None
            else:
                relation.native.keeps_best = isinstance(define.source, Aggregate)
                carried = None
            sinks[define.relation] = _sink(define, relation, only_branch=False)
        first = [RunningRule(branch, sinks[define.relation]) for define, branch in seeds]
        later = [RunningRule(branch, sinks[define.relation]) for define, branch in rounds]
        self._joins.start(first, stats)
        seeding = _schedule(first, stats)
        self._run_seeds(list(sinks.values()), seeding, stats, first)
        loop = FixpointLoop(self._execution, relations, later, self._joins, stats)
        if not self._context.options.strategy:
            loop.order_groups(step)
        if step.invents != "nothing":
            inputs = self._store.input_rows(branch for _, branch in rounds)
            groups = sum(map(len, relations.values()))
            limit_work(self._execution, step, self._context.options, groups, inputs)
        new_rows = loop.run() if carried is None else loop.run_by_page()
        self._execution.lift_limit()
        for relation in relations.values():
            relation.seal()
        self._drop_facts()
        if stats:
            stats.new_rows = new_rows
            stats.derived += self._execution.take_derived()
        _record_times(stats, first, seeding)
        _record_times(stats, later, loop.deriving)

    def close_over(self, step: Define, stats: StepStats | None) -> bool:
        if not isinstance(step.source, CondensedClosure):
            return False
        edges, _ = self._store.source(step.source.edges)
        if any(edges.may_hold_floats):
            return False
        # Without nulls in between, the closure of the reversed edges is the reversed closure.
        key = (edges.arrangement[0] or 0) if isinstance(edges, PairRelation) else 0
        closure = self._store.derived[step.relation] = PairRelation(2, 1, key)
        self._set_activity(step, [closure])
        sets = edges.sets(self._execution, (key, 1 - key))
        self._execution.build_arrangements()
        self._execution.take_derived()
        close_condensed(self._execution.worker, sets, closure.store.native, len(edges))
        self._execution.check()
        if stats:
            stats.new_rows = [len(closure)]
            stats.derived += self._execution.take_derived()
        return True

    def set_parameter(self, name: str, value: Value) -> None:
        self._store.set_parameter(name, value)

    def rows(self, branch: Project, limit: int | None = None) -> Iterator[Row]:
        scope = self._store.branch_types(branch)
        relation = RowRelation(
            [types_of(each, scope).may_hold_fractions for each in branch.outputs]
        )
        sink = RowSink(relation, only_branch=limit is None, limit=limit)
        rules = [
            RunningRule(each, sink) for each in [branch] if self._may_match(each, self._repeated)
        ]
        self._joins.compile(rules)
        self._execution.execute(_schedule(rules, None))
        relation.seal()
        return iter(NativeAnswer(relation, self._execution.dictionary))

    def take_failure(self) -> bool:
        return self._execution.take_failure()

    def release(self, relation: str) -> None:
        self._store.derived.pop(relation, None)
        self._repeated.pop(relation, None)

    def answer(self, relation: str) -> Answer:
        found = self._store.derived.get(relation, RowRelation(()))
        found.drop_arrangements()
        return NativeAnswer(found, self._execution.dictionary)

    def _set_activity(self, step: Step, relations: Sequence[Relation]) -> None:
        self._execution.activity = f"deriving {predicates_of(step)}"
        self._execution.position = first_position(step)
        self._execution.detail = lambda: f": {sum(map(len, relations)):,} rows"

    def _branches(
        self, defines: Sequence[Define], growing: Container[str] = ()
    ) -> list[tuple[Define, Project]]:
        """Those that may give rows. The `growing` relations may yet get some."""
        return [
            (
                define,
                self._scan_facts(branch, define.arity) if isinstance(branch, Values) else branch,
            )
            for define in defines
            if not any(map(self._store.is_empty, define.guards))
            for branch in walk.branches(define)
            if isinstance(branch, Values) or self._may_match(branch, growing)
        ]

    def _may_match(self, branch: Project, growing: Container[str]) -> bool:
        names = (scan.relation for scan in walk.required_scans(branch))
        return not any(name not in growing and self._store.is_empty(name) for name in names)

    def _scan_facts(self, facts: Values, arity: int) -> Project:
        name = f"#facts{next(self._facts)}"
        batches = [Batch(len(facts.rows), list(zip(*facts.rows, strict=True)))]
        self._store.derived[name] = load_rows(self._execution, arity, batches)
        self._temporary.append(name)
        return layout.copy_of(name, arity)

    def _drop_facts(self) -> None:
        while self._temporary:
            self.release(self._temporary.pop())

    def _run_seeds(
        self,
        sinks: Sequence[Sink],
        schedule: Schedule,
        stats: StepStats | None,
        rules: Sequence[RunningRule] = (),
        restarts: bool = False,
    ) -> bool:
        """If the step `restarts` and a rule is overdrawn, it only gets its new order: False."""
        for sink in sinks:
            if isinstance(sink, GroupSink):
                sink.begin(self._execution)
        if stats:
            self._execution.take_derived()
        self._execution.execute(schedule)
        overdrawn = schedule.to_attend() if self._execution.run.overdrawn else ()
        for number in overdrawn:
            attend = self._joins.reconsider if restarts else self._joins.finish
            attend(rules[number], schedule.work_done(number), stats)
        self._execution.run.overdrawn = 0
        if stats:
            stats.derived += self._execution.take_derived()
        return not (restarts and overdrawn)


def limit_work(
    execution: ExecutionContext, step: Fixpoint, options: Options, groups: int, input_rows: int
) -> None:
    """Bounds a recursion that computes new values, since that need not end."""
    per_group = _STEPS_PER_GROUP if step.invents == "values" else 0
    steps = options.max_work + groups * per_group
    # Large tables need more than any fixed limit. One that was lowered is meant as it is.
    if options.max_work >= DEFAULT_MAX_WORK:
        steps += _STEPS_PER_INPUT_ROW * input_rows
    execution.limit_work(steps, per_group, lambda: endless(step, options))


def _sink(define: Define, relation: Relation, only_branch: bool) -> Sink:
    if isinstance(relation, PairRelation):
        return PairSink(relation)
    if isinstance(define.source, Aggregate):
        return GroupSink(relation, define.source.functions)
    return RowSink(relation, only_branch=only_branch)


def _schedule(rules: Sequence[RunningRule], stats: StepStats | None) -> Schedule:
    return Schedule([rule.task for rule in rules], timed=stats is not None)


def _with_rules(
    step: _CompiledStep, rules: Sequence[RunningRule], stats: StepStats | None
) -> _CompiledStep:
    """The step with a new schedule. Its rules keep the time that they took in the old one."""
    for rule, seconds in zip(step.rules, step.schedule.seconds(), strict=True):
        rule.trial_seconds += seconds
    return replace(step, rules=rules, schedule=_schedule(rules, stats))


def _record_times(
    stats: StepStats | None, rules: Sequence[RunningRule], schedule: Schedule
) -> None:
    if stats:
        times = {id(branch): (branch, seconds) for branch, seconds in stats.branch_seconds}
        for rule, seconds in zip(rules, schedule.seconds(), strict=True):
            if rule.compiled:
                times[id(rule.branch)] = rule.branch, seconds + rule.trial_seconds
        stats.branch_seconds = [entry for entry in times.values() if entry[0].position]
