"""The arrays in which rows travel, and how they are read from relations and added to them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy
from numpy.typing import NDArray

from deductdb.algebra.plan import Project, Scan
from deductdb.execution.cluster.values import IdArray, PackedValues, ValueCodec, array_at
from deductdb.execution.native.codegen.compiler import CompiledBranch, compile_branches
from deductdb.execution.native.codegen.sinks import GroupSink, PairSink, RowSink, Sink
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.relations import Arrangement, PairRelation, Relation, RowRelation
from deductdb.execution.native.runtime.bitmaps.changes import Change
from deductdb.execution.native.runtime.buffers import LOW_HALF
from deductdb.execution.native.runtime.evaluation.exchange import list_words
from deductdb.execution.native.runtime.rows.arrays import append_blank_rows
from deductdb.execution.native.store import RelationStore
from deductdb.execution.native.tasks import Schedule
from deductdb.immutable import immutable
from deductdb.values.expressions import Variable

BATCH_BYTES = 2**20
_WORDS_UNPACKED_AT_ONCE = 2**13


@immutable
class RowBatch:
    ids: IdArray
    """A row of ids for each row."""
    may_hold_floats: tuple[bool, ...]
    values: PackedValues | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def size(self) -> int:
        return self.ids.nbytes + (self.values.size if self.values else 0)

    def take(self, places: NDArray[numpy.intp] | slice) -> "RowBatch":
        return replace(self, ids=self.ids[places])

    def packed(self, codec: ValueCodec, first: int) -> "RowBatch":
        """With its values, for a process that shares only the ids below `first`."""
        ids = self.ids.copy()
        return RowBatch(ids, self.may_hold_floats, codec.pack(ids, first))

    def unpacked(self, codec: ValueCodec) -> "RowBatch":
        """With the ids that its values have in this process."""
        if self.values is None:
            return self
        ids = self.ids.copy()
        codec.unpack(ids, self.values)
        return RowBatch(ids, self.may_hold_floats)

    def column(self, index: int) -> "RowBatch":
        return RowBatch(self.ids[:, [index]], (self.may_hold_floats[index],), self.values)


@immutable
class WordBatch:
    """Rows of one or two columns, as keys and the bitmap words of their members."""

    keys: IdArray
    words: NDArray[numpy.int64]
    arrangement: Arrangement

    def __len__(self) -> int:
        return int(numpy.bitwise_count(self.words & LOW_HALF).sum())

    @property
    def size(self) -> int:
        return self.keys.nbytes + self.words.nbytes

    @property
    def may_hold_floats(self) -> tuple[bool, ...]:
        return (False,) if self.arrangement[0] is None else (False, False)

    def take(self, places: NDArray[numpy.intp] | slice) -> "WordBatch":
        return WordBatch(self.keys[places], self.words[places], self.arrangement)

    def as_rows(self) -> Iterator[RowBatch]:
        key, member = self.arrangement
        for start in range(0, len(self.words), _WORDS_UNPACKED_AT_ONCE):
            part = self.take(slice(start, start + _WORDS_UNPACKED_AT_ONCE))
            bits = numpy.unpackbits(part.words.astype("<u4").view("u1"), bitorder="little")
            places = numpy.flatnonzero(bits.view(bool))
            ids = numpy.empty((len(places), len(self.may_hold_floats)), numpy.uint32)
            ids[:, member] = (part.words >> 32 << 5)[places >> 5] | places & 31
            if key is not None:
                ids[:, key] = part.keys[places >> 5]
            yield RowBatch(ids, self.may_hold_floats)


ExchangeBatch = RowBatch | WordBatch


def all_batches(relation: Relation) -> Iterator[ExchangeBatch]:
    if isinstance(relation, RowRelation):
        yield from _batches_at(relation, relation.native.ids.data, 0, len(relation))
        return
    room = min(BATCH_BYTES // Change.item_size(), len(relation))
    cursor, changes = Words.new(2), numpy.empty((room, 2), numpy.int64)
    while count := list_words(relation.store.native, cursor, Change(changes.ctypes.data), room):
        yield _word_batch(changes[:count], relation.arrangement)


def row_batches(relation: Relation) -> Iterator[RowBatch]:
    for batch in all_batches(relation):
        yield from batch.as_rows() if isinstance(batch, WordBatch) else [batch]


def delta_batches(relation: Relation) -> Iterator[ExchangeBatch]:
    delta = relation.delta
    if isinstance(relation, RowRelation):
        yield from _batches_at(relation, delta.data, delta.start, delta.stop)
        return
    changes = array_at(delta.data, 2 * delta.stop, numpy.int64).reshape(-1, 2)
    step = BATCH_BYTES // Change.item_size()
    for start in range(0, len(changes), step):
        part = changes[start : start + step]
        yield _word_batch(part[part[:, 1] & LOW_HALF != 0], relation.arrangement)


def _word_batch(changes: NDArray[numpy.int64], arrangement: Arrangement) -> WordBatch:
    return WordBatch(changes[:, 0].astype(numpy.uint32), changes[:, 1].copy(), arrangement)


def _batches_at(relation: RowRelation, address: int, start: int, stop: int) -> Iterator[RowBatch]:
    width = len(relation.may_hold_floats)
    ids = array_at(address, stop * width, numpy.uint32).reshape(stop, width)
    step = max(BATCH_BYTES // (4 * max(width, 1)), 1)
    for first in range(start, stop, step):
        yield RowBatch(ids[first : first + step].copy(), relation.may_hold_floats)


def sink_for(relation: Relation, functions: Sequence[str | None] = ()) -> Sink:
    if isinstance(relation, PairRelation):
        return PairSink(relation)
    if any(functions):
        return GroupSink(relation, functions)
    return RowSink(relation, only_branch=False)


class BatchLoader:
    """Adds batches to a relation, by the machine code of a rule that copies them."""

    def __init__(self, execution: ExecutionContext, relation: Relation, sink: Sink | None) -> None:
        """With no sink, the relation is rows, and gets the batches as they are."""
        self._execution, self._relation, self._sink = execution, relation, sink
        self._copiers: dict[Arrangement | None, tuple[Relation, CompiledBranch]] = {}

    def add(self, batch: ExchangeBatch) -> None:
        """Its ids must be those of this process."""
        execution = self._execution
        if self._sink is None:
            for rows in batch.as_rows() if isinstance(batch, WordBatch) else [batch]:
                self._append(rows.ids)
            return
        if isinstance(batch, WordBatch):
            data = numpy.column_stack((batch.keys, batch.words))
            source, copier = self._copier(batch.arrangement, self._sink)
        else:
            data = numpy.ascontiguousarray(batch.ids)
            source, copier = self._copier(None, self._sink)
        source.delta.data, source.delta.stop = data.ctypes.data, len(data)
        derived = execution.take_derived()
        execution.execute(Schedule([copier.work]))
        # Receiving a row is not deriving it.
        execution.take_derived()
        execution.worker.derived = derived

    def _append(self, ids: IdArray) -> None:
        assert isinstance(self._relation, RowRelation)
        start = append_blank_rows(self._execution.worker, self._relation.native, len(ids))
        self._execution.check()
        if ids.size:
            array_at(start.address, ids.size, numpy.uint32)[:] = ids.ravel()

    def _copier(self, form: Arrangement | None, sink: Sink) -> tuple[Relation, CompiledBranch]:
        if form not in self._copiers:
            floats = self._relation.may_hold_floats
            source = PairRelation(len(floats), 1, form[0] or 0) if form else RowRelation(floats)
            store = RelationStore(self._execution, {}, {})
            store.derived["batch"] = source
            columns = tuple(map(str, range(len(floats))))
            branch = Project(Scan("batch", columns, "delta"), tuple(map(Variable, columns)))
            (compiled,) = compile_branches([(branch, sink)], store, "loops", None)
            self._copiers[form] = source, compiled
        return self._copiers[form]
