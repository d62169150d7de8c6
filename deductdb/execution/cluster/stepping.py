"""A semi-naive fixpoint that runs a step at a time, with rows exchanged between the steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from deductdb.algebra import walk
from deductdb.algebra.partitioning.exchange import Exchange, Superstep, local_name
from deductdb.algebra.partitioning.fixpoints import PartitionedFixpoint
from deductdb.algebra.partitioning.pipelines import runs_on_all
from deductdb.algebra.plan import Define, Fixpoint, Project
from deductdb.analysis.column_types import types_of
from deductdb.execution.cluster.batches import BatchLoader, all_batches, delta_batches, sink_for
from deductdb.execution.cluster.mailbox import Mailbox
from deductdb.execution.context import Stats
from deductdb.execution.native import layout
from deductdb.execution.native.adaptive import AdaptiveJoins, RunningRule
from deductdb.execution.native.codegen.sinks import Sink
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.relations import Arrangement, PairRelation, Relation, RowRelation
from deductdb.execution.native.runtime.bitmaps.sets import BitmapMap
from deductdb.execution.native.runtime.evaluation.exchange import (
    clear_rows,
    clear_sets,
    publish_delta,
)
from deductdb.execution.native.store import RelationStore
from deductdb.execution.native.tasks import Schedule

_DELTA_AT_ONCE = 2**15
"""The rows or words of the deltas that the rules read before the outboxes are looked at."""
_FULL_OUTBOX = 2**19
"""More rows would find more duplicates, and take more memory."""


@dataclass(slots=True)
class _RunningSuperstep:
    incoming: Sequence[Exchange]
    outgoing: Sequence[Exchange]
    waiting: list[RunningRule]
    """A rule is compiled only in the first round in which it could match."""
    rules: list[RunningRule] = field(default_factory=list)
    schedule: Schedule = field(default_factory=lambda: Schedule([]))
    deltas: set[str] = field(default_factory=set)


class _ReceivedPairs(PairRelation):
    """No rule adds to it, so rules can read its own bitmaps, and need no second copy."""

    def sets(self, execution: ExecutionContext, arrangement: Arrangement) -> BitmapMap:
        is_own = arrangement == self.arrangement
        return self.store.native if is_own else super().sets(execution, arrangement)


def _like(model: Relation, define: Define, threads: int) -> Relation:
    if isinstance(model, PairRelation):
        return PairRelation(define.arity, threads, model.arrangement[0] or 0)
    return layout.new_rows(define, model.may_hold_floats)


def _new_copy(define: Define, model: Relation, exchange: Exchange, threads: int) -> Relation:
    """Joins look a copy up by the column that it is hashed on, so that is its key."""
    if isinstance(model, PairRelation):
        key = next(iter(exchange.to.columns), model.arrangement[0] or 0)
        return _ReceivedPairs(define.arity, threads, key)
    return _like(model, define, threads)


class SteppedFixpoint:
    """A round is `publish`, and then `run_superstep` for each superstep."""

    def __init__(
        self,
        plan: PartitionedFixpoint,
        step: Fixpoint,
        inputs: RelationStore,
        store: RelationStore,
        mailbox: Mailbox,
        stats: Stats,
    ) -> None:
        """`inputs` says which columns hold floats on any worker, so that all make one layout."""
        self._store, self._execution, self._mailbox = store, store.execution, mailbox
        self._joins = AdaptiveJoins(store, {}, stats)
        self._is_naive = step.strategy == "naive"
        self._copying, threads = plan.copying, store.execution.threads
        self._relations: dict[str, Relation] = {}
        self._sinks: dict[str, Sink] = {}
        self._loaders: dict[str, BatchLoader] = {}
        self._counted: dict[str, int] = {}
        self._homes = [local_name(*each) for each in plan.homes.items()]
        branches = [(d, b) for d in walk.defines(step) for b in walk.branches(d)]
        rules = [(define, branch) for define, branch in branches if isinstance(branch, Project)]
        models = layout.new_relations(step.seeds, rules, inputs, None)
        members = {
            local_name(seed.relation, plan.homes[seed.relation]): (seed, models[seed.relation])
            for seed in step.seeds
        }
        for name, (seed, model) in members.items():
            self._add_growing(name, seed, _like(model, seed, threads))
        for exchange in plan.copying:
            seed, model = members[exchange.source]
            self._add_growing(exchange.target, seed, _new_copy(seed, model, exchange, threads))
        inputs.derived.update(self._relations)
        self._supersteps = []
        incoming = plan.copying
        for superstep in plan.supersteps:
            self._add_outboxes(superstep, members, inputs)
            waiting = [
                RunningRule(branch, self._sinks[define.relation])
                for define in superstep.defines
                for branch in walk.branches(define)
                if isinstance(branch, Project) and (mailbox.is_first or runs_on_all(branch))
            ]
            self._supersteps.append(_RunningSuperstep(incoming, superstep.exchanges, waiting))
            incoming = tuple(each for each in superstep.exchanges if each.target not in members)
        store.derived.update(self._relations)

    def _add_growing(self, name: str, define: Define, relation: Relation) -> None:
        self._relations[name] = relation
        relation.growing = True
        if isinstance(relation, PairRelation):
            relation.store.native.logged = 1
        else:
            relation.native.keeps_best = any(define.functions)
        sink = self._sinks[name] = sink_for(relation, define.functions)
        self._loaders[name] = BatchLoader(self._execution, relation, sink)

    def _add_outboxes(
        self,
        superstep: Superstep,
        members: Mapping[str, tuple[Define, Relation]],
        inputs: RelationStore,
    ) -> None:
        defines = {each.relation: each for each in superstep.defines}
        for exchange in superstep.exchanges:
            name, define = exchange.source, defines[exchange.source]
            if exchange.target in members:
                model = members[exchange.target][1]
            else:
                model = self._add_transit(exchange.target, define, inputs)
            if name not in self._relations:
                outbox = self._relations[name] = _like(model, define, self._execution.threads)
                if isinstance(outbox, RowRelation) and exchange.target not in members:
                    layout.keep_kinds_apart(outbox)
                self._sinks[name] = sink_for(outbox, define.functions)

    def _add_transit(self, name: str, define: Define, inputs: RelationStore) -> Relation:
        """The relation for the rows between two segments of a rule, which lasts one round."""
        (branch,) = walk.branches(define)
        assert isinstance(branch, Project)
        scope = inputs.branch_types(branch)
        floats = [types_of(each, scope).may_hold_fractions for each in branch.outputs]
        if define.arity in (1, 2) and not any(floats):
            self._add_growing(name, define, PairRelation(define.arity, self._execution.threads))
        else:
            rows = self._relations[name] = RowRelation(floats, is_set=False)
            self._loaders[name] = BatchLoader(self._execution, rows, None)
        inputs.derived[name] = self._relations[name]
        return self._relations[name]

    def publish(self) -> int:
        """Makes what the homes have gained their deltas, and sends those to the other copies."""
        new = sum(map(self._receive, self._homes))
        for exchange in self._copying:
            self._mailbox.send(exchange, delta_batches(self._relations[exchange.source]))
        return new

    def _receive(self, name: str) -> int:
        relation = self._relations[name]
        for batch in self._mailbox.take(name):
            self._loaders[name].add(batch)
        if isinstance(relation, RowRelation):
            is_idle = not relation.native.keeps_best and len(relation) == relation.delta.start
            return 0 if is_idle else relation.publish(self._execution)
        before, self._counted[name] = self._counted.get(name, 0), len(relation)
        publish_delta(self._execution.worker, relation.store.native)
        if relation.delta.stop:
            self._execution.execute(Schedule(relation.updates()))
        self._execution.check()
        return self._counted[name] - before

    def run_superstep(self, number: int) -> None:
        superstep = self._supersteps[number]
        for exchange in superstep.incoming:
            self._receive(exchange.target)
        self._start_ready(superstep)
        with self._slices(superstep.deltas) as slices:
            for _ in slices:
                self._derive(superstep)
                self._empty_outboxes(superstep, _FULL_OUTBOX)
        self._empty_outboxes(superstep, 1)
        for exchange in superstep.incoming if number else ():
            self._clear(exchange.target)

    def _start_ready(self, superstep: _RunningSuperstep) -> None:
        def has_rows(name: str, part: str) -> bool:
            if part != "delta":
                return not self._store.is_empty(name)
            return self._relations[name].delta.start < self._relations[name].delta.stop

        ready = [
            rule
            for rule in superstep.waiting
            if all(has_rows(each.relation, each.part) for each in walk.required_scans(rule.branch))
        ]
        if ready:
            self._joins.start(ready, None)
            superstep.waiting = [rule for rule in superstep.waiting if not rule.compiled]
            superstep.schedule.put(
                {n: rule.task for n, rule in enumerate(ready, len(superstep.rules))}
            )
            superstep.rules += ready
            scans = (scan for rule in ready for scan in walk.scans(rule.branch))
            superstep.deltas.update(scan.relation for scan in scans if scan.part == "delta")

    @contextmanager
    def _slices(self, names: Iterable[str]) -> Iterator[Iterator[None]]:
        """Narrows these deltas to one part after another."""
        deltas = (self._relations[name].delta for name in names)
        spans = [(each, each.start, each.stop) for each in deltas if each.start < each.stop]
        count = -(-sum(stop - start for _, start, stop in spans) // _DELTA_AT_ONCE)
        count = max(count, self._is_naive)

        def narrow() -> Iterator[None]:
            for part in range(count):
                for delta, start, stop in spans:
                    delta.start = start + (stop - start) * part // count
                    delta.stop = start + (stop - start) * (part + 1) // count
                yield

        yield narrow()
        for delta, start, stop in spans:
            delta.start, delta.stop = start, stop

    def _derive(self, superstep: _RunningSuperstep) -> None:
        self._execution.execute(superstep.schedule)
        if not self._execution.run.overdrawn:
            return
        for number in superstep.schedule.to_attend():
            self._joins.finish(superstep.rules[number], superstep.schedule.work_done(number), None)
            superstep.schedule.put({number: superstep.rules[number].task})
        self._execution.run.overdrawn = 0
        # Drops the indexes that only the losing orders have read.
        compiled = (rule.compiled for each in self._supersteps for rule in each.rules)
        read = {address for each in compiled if each for address in each.addresses}
        for relation in self._relations.values():
            relation.drop_arrangements(but=read)

    def _empty_outboxes(self, superstep: _RunningSuperstep, least: int) -> None:
        for exchange in superstep.outgoing:
            if len(outbox := self._relations[exchange.source]) >= least:
                self._mailbox.send(exchange, all_batches(outbox))
                self._clear(exchange.source)
            # Rules read only what has been published, so a home can take its rows early.
            if exchange.duplicates == "dropped":
                for batch in self._mailbox.take(exchange.target, so_far=True):
                    self._loaders[exchange.target].add(batch)

    def _clear(self, name: str) -> None:
        relation = self._relations[name]
        self._counted.pop(name, None)
        if isinstance(relation, PairRelation):
            clear_sets(relation.store.native)
        else:
            clear_rows(relation.native)

    def finish(self) -> None:
        """Leaves the homes in the store, and nothing else."""
        for name, relation in self._relations.items():
            if name not in self._homes:
                del self._store.derived[name]
                continue
            relation.drop_arrangements()
            if isinstance(relation, RowRelation):
                relation.publish(self._execution)
            relation.seal()
