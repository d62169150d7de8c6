"""One worker's partitions of the relations of a run, and what the client can ask of it."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy

from deductdb.algebra import walk
from deductdb.algebra.partitioning.defines import over
from deductdb.algebra.partitioning.exchange import Exchange, Superstep
from deductdb.algebra.partitioning.fixpoints import PartitionedFixpoint
from deductdb.algebra.partitioning.pipelines import runs_on_all
from deductdb.algebra.plan import Fixpoint, Plan, Scan, Step
from deductdb.cost.statistics import sample_places
from deductdb.errors import ClusterError, Position
from deductdb.execution.cluster.batches import (
    BatchLoader,
    RowBatch,
    WordBatch,
    all_batches,
    row_batches,
    sink_for,
)
from deductdb.execution.cluster.mailbox import Mailbox, Transport
from deductdb.execution.cluster.stepping import SteppedFixpoint
from deductdb.execution.cluster.values import Keys
from deductdb.execution.context import Context, Stats, StepStats
from deductdb.execution.memory import trim_heap
from deductdb.execution.native.backend import NativeBackend, limit_work
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import ValueDictionary
from deductdb.execution.native.relations import PairRelation, Relation, RowRelation
from deductdb.execution.native.store import RelationStore
from deductdb.execution.steps import run_step
from deductdb.immutable import immutable

Operation = tuple[Callable[..., Any], Sequence[Any]]
"""A method of `Partition`, and its arguments."""

_NO_STEPS = Plan((), {}, ())
_ROWS_WORTH_TRIMMING = 200_000


@immutable
class Reply:
    results: Sequence[Any]
    """Those of the request's operations."""
    derived: int
    failed: bool
    """An expression may have failed."""
    tuples_sent: int
    bytes_sent: int
    compile_seconds: float


@immutable
class PartitionSample:
    rows: int
    may_hold_floats: tuple[bool, ...]
    keys: Keys
    """For each column, the partitioning keys of some rows."""


class _PartitionStore(RelationStore):
    """A table's partitions are among the derived relations, since exchanges make them."""

    def __init__(self, execution: ExecutionContext, context: Context) -> None:
        super().__init__(execution, {}, context.parameters)
        self.held: dict[str, Sequence[int]] = {}

    def source(self, scan: Scan) -> tuple[Relation, Sequence[str | None]]:
        return super().source(scan)[0], [scan.columns[at] for at in self.held_columns(scan)]

    def held_columns(self, scan: Scan) -> Sequence[int]:
        return self.held.get(scan.relation, range(len(scan.columns)))


class Partition:
    def __init__(self, small: int, context: Context, transport: Transport) -> None:
        """Integers below `small` are their own ids, on every worker."""
        self.execution = execution = ExecutionContext(ValueDictionary(small), context)
        self.mailbox = Mailbox(execution, transport)
        self._stats = Stats()
        self._context, self._transport = replace(context, stats=self._stats), transport
        self._store = _PartitionStore(execution, context)
        self._fixpoint: SteppedFixpoint | None = None
        self._cursors: dict[int, Iterator[RowBatch]] = {}
        self._derived = 0
        self._ending = weakref.finalize(self, execution.__exit__, None, None, None)
        self._ending.atexit = False

    def serve(self, request: int, operations: Iterable[Operation]) -> Reply:
        mailbox, execution = self.mailbox, self.execution
        mailbox.request, mailbox.tuples_sent, mailbox.bytes_sent = request, 0, 0
        self._derived, self._stats.compile_seconds = 0, 0
        if not self._ending.alive:
            raise ClusterError("a worker has dropped its part of the rows, after an earlier error")
        with self.working():
            results = [method(self, *arguments) for method, arguments in operations]
            self._transport.flush()
        failed = execution.take_failure()
        sent = mailbox.tuples_sent, mailbox.bytes_sent
        return Reply(results, self._derived, failed, *sent, self._stats.compile_seconds)

    @contextmanager
    def working(self) -> Iterator[None]:
        """The execution context lasts for the whole run, which an error ends."""
        try:
            yield
        except BaseException:
            # The context keeps the error, whose traceback would then keep this partition.
            self._ending.detach()
            with self.execution:
                raise
        finally:
            self.execution.stop_helpers()
            self.execution.detail = str

    def announce(self, activity: str, position: Position | None) -> None:
        self.execution.activity, self.execution.position = activity, position

    def load(self, targets: Iterable[str], batch: RowBatch, shares: bool) -> int:
        """Takes rows from the client, as if an exchange had sent them.

        With `shares`, every worker is given the same values. Gives the dictionary's size in bytes.
        """
        if shares and batch.values:
            self.mailbox.codec.share(batch.values)
        batch = batch.unpacked(self.mailbox.codec)
        for target in targets:
            self.mailbox.deliver(target, self.mailbox.request, batch)
        dictionary = self.execution.dictionary.native
        return dictionary.entries.size + dictionary.strings.size

    def send(self, exchanges: Iterable[Exchange]) -> None:
        for exchange in exchanges:
            if relation := self._store.derived.get(exchange.source):
                self.mailbox.send(exchange, all_batches(relation))

    def receive(self, exchanges: Iterable[Exchange]) -> None:
        """Makes the targets of exchanges from what earlier requests have sent."""
        for exchange in exchanges:
            relation = self._new_target(exchange)
            is_plain = isinstance(relation, RowRelation) and exchange.duplicates != "dropped"
            loader = BatchLoader(self.execution, relation, None if is_plain else sink_for(relation))
            for batch in self.mailbox.take(exchange.target):
                loader.add(batch)
            if isinstance(relation, RowRelation):
                relation.publish(self.execution)
            relation.seal()
            self._store.derived[exchange.target] = relation
            self._store.held[exchange.target] = exchange.columns
            if len(relation) > _ROWS_WORTH_TRIMMING:
                trim_heap()

    def _new_target(self, exchange: Exchange) -> Relation:
        batches, width = self.mailbox.waiting(exchange.target), len(exchange.columns)
        floats = [any(each.may_hold_floats[at] for each in batches) for at in range(width)]
        if width not in (1, 2) or any(floats) or exchange.duplicates == "kept":
            return RowRelation(floats, is_set=exchange.duplicates in ("dropped", "absent"))
        if (index := exchange.to.index) is not None:
            return PairRelation(width, self.execution.threads, exchange.columns.index(index))
        keys = [each.arrangement[0] or 0 for each in batches if isinstance(each, WordBatch)]
        return PairRelation(width, self.execution.threads, next(iter(keys), 0))

    def run_superstep(self, superstep: Superstep) -> None:
        is_first = self.mailbox.is_first
        self._store.keeping_kinds = {
            e.source for e in superstep.exchanges if e.duplicates != "dropped"
        }
        backend = NativeBackend(_NO_STEPS, self._store, self._context)
        for define in superstep.defines if is_first or not superstep.first_only else ():
            branches = [each for each in walk.branches(define) if is_first or runs_on_all(each)]
            stats = StepStats(())
            backend.define(over(define, branches), stats)
            self._derived += stats.derived
            outgoing = [each for each in superstep.exchanges if each.source == define.relation]
            self.send(outgoing)
            self.release(each.source for each in outgoing)

    def run_fixpoint(self, step: Fixpoint) -> list[int]:
        """Runs one that needs no exchange. Gives the rows that the seeds and each round added."""
        stats = StepStats(())
        NativeBackend(_NO_STEPS, self._store, self._context).fixpoint(step, stats)
        self._derived += stats.derived
        return stats.new_rows

    def run_whole(
        self, step: Step, inputs: Mapping[str, str], outputs: Mapping[str, str]
    ) -> list[int]:
        """Runs a step as one process would. The mappings give the local name of each relation."""
        store, stats = _PartitionStore(self.execution, self._context), StepStats(())
        for name, local in inputs.items():
            if local in self._store.derived:
                store.derived[name] = self._store.derived[local]
            if local in self._store.held:
                store.held[name] = self._store.held[local]
        backend = NativeBackend(Plan((step,), {}, ()), store, self._context)
        run_step(step, backend, self._context, stats)
        for name in outputs.keys() & store.derived.keys():
            relation = self._store.derived[outputs[name]] = store.derived[name]
            relation.drop_arrangements()
            relation.seal()
        self._derived += stats.derived
        return stats.new_rows

    def begin_rounds(
        self, plan: PartitionedFixpoint, step: Fixpoint, floats: Mapping[str, Mapping[int, bool]]
    ) -> None:
        """`floats` says of each column of each input whether it holds a float on any worker."""
        inputs = _PartitionStore(self.execution, self._context)
        for name, columns in floats.items():
            inputs.derived[name] = RowRelation(list(columns.values()))
            inputs.held[name] = list(columns)
        self._fixpoint = SteppedFixpoint(plan, step, inputs, self._store, self.mailbox, self._stats)

    def limit_rounds(self, step: Fixpoint, groups: int, input_rows: int) -> None:
        limit_work(self.execution, step, self._context.options, groups, input_rows)

    def publish(self, names: Iterable[str]) -> tuple[int, list[int]]:
        """Begins a round. Gives its new rows, and the sizes of these relations."""
        assert self._fixpoint
        return self._fixpoint.publish(), self.sizes(names)

    def run_round_superstep(self, number: int) -> None:
        assert self._fixpoint
        self.execution.take_derived()
        self._fixpoint.run_superstep(number)
        self._derived += self.execution.take_derived()

    def end_rounds(self) -> None:
        assert self._fixpoint
        self.execution.lift_limit()
        self._fixpoint.finish()
        self._fixpoint = None
        self.mailbox.discard()

    def sizes(self, names: Iterable[str]) -> list[int]:
        return [len(self._store.derived.get(name, ())) for name in names]

    def sample(self, names: Iterable[str]) -> list[PartitionSample | None]:
        return [self._sample(self._store.derived.get(name)) for name in names]

    def _sample(self, relation: Relation | None) -> PartitionSample | None:
        if not relation:
            return None
        ids = numpy.array(relation.pick(sample_places(len(relation))), numpy.uint32)
        keys = self.mailbox.codec.keys(ids)
        return PartitionSample(len(relation), relation.may_hold_floats, keys)

    def release(self, names: Iterable[str]) -> None:
        for name in names:
            self._store.derived.pop(name, None)
            self._store.held.pop(name, None)

    def relation(self, name: str) -> Relation:
        return self._store.derived[name]

    def read(self, name: str, cursor: int, rows_left: int) -> RowBatch:
        """The next rows of a relation for one reader, in its order, with all their values."""
        if cursor not in self._cursors:
            self._cursors[cursor] = row_batches(self._store.derived[name])
        batch = next(self._cursors[cursor])
        if len(batch) == rows_left:
            del self._cursors[cursor]
        return batch.packed(self.mailbox.codec, self.execution.dictionary.native.small + 1)
