"""Runs the steps of a plan as machine code."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from deductdb.algebra import walk
from deductdb.algebra.plan import (
    Aggregate,
    CondensedClosure,
    Define,
    Fixpoint,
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
from deductdb.execution.native.answer import NativeAnswer
from deductdb.execution.native.codegen.compiler import CompiledBranch, compile_branches
from deductdb.execution.native.codegen.sinks import GroupSink, PairSink, RowSink, Sink
from deductdb.execution.native.fixpoint import FixpointLoop
from deductdb.execution.native.jit.engine import Effort
from deductdb.execution.native.relations import PairRelation, Relation, RowRelation, load_rows
from deductdb.execution.native.runtime.evaluation.closure import close_condensed
from deductdb.execution.native.store import RelationStore
from deductdb.execution.native.tasks import Schedule
from deductdb.options import DEFAULT_MAX_WORK
from deductdb.storage.reader import Batch
from deductdb.values.kinds import Row, Value

_STEPS_PER_GROUP = 1000
"""What each group of a recursive min or max adds to the limit on work."""
_STEPS_PER_INPUT_ROW = 100
_ROWS_WORTH_EFFORT = 20_000
"""The input rows per branch from which code is optimised. That takes three times as long to
compile, and runs a fifth faster."""


@dataclass(frozen=True, slots=True)
class _CompiledStep:
    sink: Sink
    branches: Sequence[CompiledBranch]
    schedule: Schedule


class NativeBackend:
    def __init__(self, plan: Plan, store: RelationStore, context: Context) -> None:
        self._store = store
        self._execution = store.execution
        self._context = context
        self._facts = count()
        self._temporary: list[str] = []
        self._repeated: dict[str, _CompiledStep | None] = {}
        """The relations of a roll-up, whose steps run once per level and are compiled only once."""
        for step in plan.steps:
            for define in walk.defines(step) if isinstance(step, RollUp) else ():
                self._repeated[define.relation] = None
                store.derived[define.relation] = layout.new_rows(define, (True,) * define.arity)

    def define(self, step: Define, stats: StepStats | None) -> int:
        if step.relation not in self._repeated and (counted := layout.counted_scan(step)):
            size = len(self._store.source(counted)[0])
            self._store.derived[step.relation] = load_rows(self._execution, 1, [Batch(1, [[size]])])
            return 1
        prepared = self._repeated.get(step.relation) or self._prepare(step, stats)
        relation = self._store.derived[step.relation]
        self._run_seeds([prepared.sink], prepared.schedule, stats)
        if isinstance(prepared.sink, GroupSink):
            prepared.sink.finish(self._execution, step)
        added = (
            relation.publish(self._execution)
            if isinstance(relation, RowRelation)
            else len(relation)
        )
        _record_times(stats, prepared.branches, prepared.schedule)
        if step.relation in self._repeated:
            self._repeated[step.relation] = prepared
        else:
            relation.seal()
            self._drop_facts()
        return added

    def _prepare(self, step: Define, stats: StepStats | None) -> _CompiledStep:
        branches = self._branches([step])
        repeated = step.relation in self._repeated
        if not repeated:
            self._store.derived.update(layout.new_relations([step], branches, self._store, None))
        relation = self._store.derived[step.relation]
        self._set_activity(step, [relation])
        sink = _sink(step, relation, only_branch=len(branches) == 1 and not repeated)
        compiled = self._compile([(branch, sink) for _, branch in branches])
        return _CompiledStep(sink, compiled, _schedule(compiled, stats))

    def fixpoint(self, step: Fixpoint, stats: StepStats | None) -> None:
        seeds, rounds = self._branches(step.seeds), self._branches(step.rounds)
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
        pairs = [(branch, sinks[define.relation]) for define, branch in seeds + rounds]
        compiled = self._compile(pairs)
        first, later = compiled[: len(seeds)], compiled[len(seeds) :]
        seeding = _schedule(first, stats)
        self._run_seeds(list(sinks.values()), seeding, stats)
        specs = [each.work for each in later]
        loop = FixpointLoop(self._execution, list(relations.values()), specs, stats is not None)
        self._limit_work(step, [branch for _, branch in rounds])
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

    def _limit_work(self, step: Fixpoint, rules: Sequence[Project]) -> None:
        """Bounds a recursion that computes new values, since that need not end."""
        if step.invents != "nothing":
            options = self._context.options
            per_group = _STEPS_PER_GROUP if step.invents == "values" else 0
            groups = sum(len(self._store.derived[name]) for name in walk.relations(step))
            steps = options.max_work + groups * per_group
            # Large tables need more than any fixed limit. One that was lowered is meant as it is.
            if options.max_work >= DEFAULT_MAX_WORK:
                steps += _STEPS_PER_INPUT_ROW * self._input_rows(rules)
            self._execution.limit_work(steps, per_group, lambda: endless(step, options))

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
        compiled = self._compile([(branch, sink)])
        self._execution.execute(_schedule(compiled, None))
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

    def _branches(self, defines: Sequence[Define]) -> list[tuple[Define, Project]]:
        return [
            (
                define,
                self._scan_facts(branch, define.arity) if isinstance(branch, Values) else branch,
            )
            for define in defines
            for branch in walk.branches(define)
        ]

    def _scan_facts(self, facts: Values, arity: int) -> Project:
        name = f"#facts{next(self._facts)}"
        batches = [Batch(len(facts.rows), list(zip(*facts.rows, strict=True)))]
        self._store.derived[name] = load_rows(self._execution, arity, batches)
        self._temporary.append(name)
        return layout.copy_of(name, arity)

    def _drop_facts(self) -> None:
        while self._temporary:
            self.release(self._temporary.pop())

    def _compile(self, branches: Sequence[tuple[Project, Sink]]) -> list[CompiledBranch]:
        rows = self._input_rows(branch for branch, _ in branches)
        effort: Effort = "loops" if rows > _ROWS_WORTH_EFFORT * len(branches) else "least"
        return compile_branches(branches, self._store, effort, self._context.stats)

    def _input_rows(self, branches: Iterable[Project]) -> int:
        scans = (scan for branch in branches for scan in walk.scans(branch))
        return sum(map(len, {self._store.source(scan)[0] for scan in scans}))

    def _run_seeds(
        self, sinks: Sequence[Sink], schedule: Schedule, stats: StepStats | None
    ) -> None:
        for sink in sinks:
            if isinstance(sink, GroupSink):
                sink.begin(self._execution)
        if stats:
            self._execution.take_derived()
        self._execution.execute(schedule)
        if stats:
            stats.derived += self._execution.take_derived()


def _sink(define: Define, relation: Relation, only_branch: bool) -> Sink:
    if isinstance(relation, PairRelation):
        return PairSink(relation)
    if isinstance(define.source, Aggregate):
        return GroupSink(relation, define.source.functions)
    return RowSink(relation, only_branch=only_branch)


def _schedule(branches: Sequence[CompiledBranch], stats: StepStats | None) -> Schedule:
    return Schedule([branch.work for branch in branches], timed=stats is not None)


def _record_times(
    stats: StepStats | None, branches: Sequence[CompiledBranch], schedule: Schedule
) -> None:
    if stats:
        times = {id(branch): (branch, seconds) for branch, seconds in stats.branch_seconds}
        for each, seconds in zip(branches, schedule.seconds(), strict=True):
            times[id(each.branch)] = each.branch, seconds
        stats.branch_seconds = [entry for entry in times.values() if entry[0].position]
