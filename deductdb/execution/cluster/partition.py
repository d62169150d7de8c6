"""One worker's partition of a closure, and the forms in which rows travel between processes.

T is the partition's part of the closure, and D its delta: what T gained in the last round.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy
from numpy.typing import NDArray

from deductdb.algebra.plan import Define, Fixpoint, Join, Plan, Project, Scan, Union
from deductdb.execution.context import Context, StepStats
from deductdb.execution.memory import MemoryGuard
from deductdb.execution.native.backend import NativeBackend
from deductdb.execution.native.codegen.compiler import compile_branches
from deductdb.execution.native.codegen.sinks import PairSink
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import ValueDictionary, column_at
from deductdb.execution.native.jit.memory import Ids, Words
from deductdb.execution.native.layout import copy_of
from deductdb.execution.native.relations import ROWS_AT_ONCE, PairRelation, Relation, RowRelation
from deductdb.execution.native.runtime.buffers import LOW_HALF, free_buffer
from deductdb.execution.native.runtime.rows.arrays import append_blank_rows
from deductdb.execution.native.store import RelationStore
from deductdb.execution.native.tables import LoadedTable
from deductdb.execution.native.tasks import Schedule
from deductdb.immutable import immutable
from deductdb.values.expressions import Variable
from deductdb.values.kinds import Row, Value
from deductdb.values.names import user_name

Codes = NDArray[numpy.uint32]
Changes = NDArray[numpy.int64]
"""Rows of a key and a word, laid out as the runtime's `Change`."""

WORDS_PER_TURN = 2**18
_ROWS_PER_PIECE = 2**17
_FEWEST_SMALL = 2**18
_NULL = 0
_NO_STEPS = Plan((), {}, ())
_ENDS = (Variable("X"), Variable("Y"))


@immutable
class EncodedRows:
    """Dictionary-encoded rows: `codes` are indexes into `values`, so any process can read them."""

    values: list[Value]
    codes: Codes
    may_hold_floats: tuple[bool, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def batches(self) -> Iterator[Sequence[Row]]:
        values = numpy.array(self.values, object)
        for start in range(0, len(self), ROWS_AT_ONCE):
            columns = values[self.codes[start : start + ROWS_AT_ONCE].T].tolist()
            yield list(zip(*columns, strict=True))


@immutable
class NodeOwners:
    """The nodes of the graph, and the partition that owns each.

    Every partition encodes these first and in this order, so their ids agree.
    """

    values: list[Value]
    owners: NDArray[numpy.uint16]
    may_hold_floats: tuple[bool, ...]


@immutable
class ExchangeBatch:
    """Tuples for another partition: first columns, each with a bitmap word of second columns."""

    keys: Codes
    words: NDArray[numpy.int64]

    @property
    def tuples(self) -> int:
        return int(numpy.bitwise_count(self.words & LOW_HALF).sum())

    @property
    def size(self) -> int:
        return self.keys.nbytes + self.words.nbytes


def _id_arrays(execution: ExecutionContext, relation: Relation) -> Iterator[Codes]:
    width = len(relation.may_hold_floats)
    for ids, count in relation.chunks(execution):
        yield numpy.array(ids.view(count * width)).view(numpy.uint32).reshape(count, width)


def _coded(
    dictionary: ValueDictionary, arrays: list[Codes], may_hold_floats: tuple[bool, ...]
) -> EncodedRows:
    ids = numpy.concatenate([numpy.empty((0, len(may_hold_floats)), numpy.uint32), *arrays])
    distinct, codes = numpy.unique(ids, return_inverse=True)
    values = dictionary.decode(column_at(Ids(distinct.ctypes.data), 1, len(distinct)))
    return EncodedRows(values, codes.astype(numpy.uint32).reshape(ids.shape), may_hold_floats)


def code_relation(execution: ExecutionContext, relation: Relation) -> EncodedRows:
    return _coded(
        execution.dictionary, list(_id_arrays(execution, relation)), relation.may_hold_floats
    )


def _ids_of(execution: ExecutionContext, values: list[Value]) -> Codes:
    ids = numpy.zeros(len(values), numpy.uint32)
    execution.dictionary.encode(
        execution.worker, values, column_at(Ids(ids.ctypes.data), 1, len(ids))
    )
    execution.check()
    return ids


def _load_ids(
    execution: ExecutionContext, may_hold_floats: Sequence[bool], arrays: Iterable[Codes]
) -> RowRelation:
    """A relation that keeps duplicates."""
    relation = RowRelation(may_hold_floats, is_set=False)
    for ids in arrays:
        start = append_blank_rows(execution.worker, relation.native, len(ids))
        execution.check()
        if ids.size:
            start.view(ids.size)[:] = ids.tobytes()
        execution.poll()
    relation.publish(execution)
    return relation


def load_pieces(
    execution: ExecutionContext, width: int, pieces: Iterable[EncodedRows]
) -> RowRelation:
    may_hold_floats = [False] * width

    def arrays() -> Iterator[Codes]:
        for piece in pieces:
            may_hold_floats[:] = map(max, may_hold_floats, piece.may_hold_floats)
            yield _ids_of(execution, piece.values)[piece.codes]

    relation = _load_ids(execution, may_hold_floats, arrays())
    relation.may_hold_floats = tuple(may_hold_floats)
    return relation


def _define(name: str, branch: Project) -> Define:
    return Define(name, 2, Union((branch,)))


class Partition:
    """Holds the rows of a closure whose first column it owns, and what is derived from those."""

    def __init__(self, name: str, nodes: NodeOwners, number: int, context: Context) -> None:
        self.number = number
        self._name = name
        self._may_hold_floats = nodes.may_hold_floats
        self._poll = partial(_poll, MemoryGuard(context.options.max_memory), context)
        self._context = replace(context, progress=self._poll)
        self._dictionary = ValueDictionary(max(_FEWEST_SMALL, 4 * len(nodes.values)))
        self._relations: dict[str, Relation] = {}
        self._tables: dict[str, LoadedTable] = {}
        with self._working() as store:
            self._ids = _ids_of(store.execution, nodes.values)
        self._owners = numpy.zeros(int(self._ids.max(initial=0)) + 1, numpy.uint16)
        self._owners[self._ids] = nodes.owners

    @contextmanager
    def _working(self, parameters: Mapping[str, Value] | None = None) -> Iterator[RelationStore]:
        with ExecutionContext(self._dictionary, self._context) as execution:
            execution.activity = f"deriving {user_name(self._name)}"
            store = RelationStore(execution, self._tables, parameters or {})
            store.derived = self._relations
            yield store

    def _backend(self, store: RelationStore) -> NativeBackend:
        return NativeBackend(_NO_STEPS, store, self._context)

    def close_locally(self, edges: Codes) -> tuple[int, list[int], int]:
        """From a copy of all edges. Gives the rows, those of each round, and those derived."""
        ids = self._ids[edges]
        stats = StepStats((self._name,))
        step = Join(
            Scan(self._name, ("X", "M"), "delta"), Scan("#edges", ("N", "Y")), (("M", "N"),)
        )
        seed = _define(self._name, copy_of("#seeds", 2))
        with self._working() as store:
            own = ids[self._owners[ids[:, 0]] == self.number]
            store.derived["#seeds"] = _load_ids(store.execution, self._may_hold_floats, [own])
            store.derived["#edges"] = _load_ids(store.execution, self._may_hold_floats, [ids])
            del ids, own
            rounds = (_define(self._name, Project(step, _ENDS)),)
            self._backend(store).fixpoint(Fixpoint((seed,), rounds), stats)
        del self._relations["#seeds"], self._relations["#edges"]
        return len(self._relations[self._name]), stats.new_rows, stats.derived

    def take_edges(self, seeds: Codes, steps: Codes) -> None:
        """Starts the closure as `seeds`, and keeps `steps` to join each delta with."""
        with self._working() as store:
            execution, no_floats = store.execution, (False, False)
            self._closure = _logged_pairs(execution)
            self._counted = 0
            store.derived["#seeds"] = _load_ids(execution, no_floats, [self._ids[seeds]])
            _add(store, copy_of("#seeds", 2), self._closure)
            del store.derived["#seeds"]
            edges = _load_ids(execution, no_floats, [self._ranked(self._ids[steps])])
            edges.sets(execution, (1, 0))
            execution.build_arrangements()
            store.derived["#edges"] = edges
        del self._ids, self._owners

    def _ranked(self, edges: Codes) -> Codes:
        """Renumbers each column from 1, as a map by id would be as large as that of all edges."""
        edges = edges[edges[:, 1] != _NULL]
        sources, source_ranks = numpy.unique(edges[:, 0], return_inverse=True)
        ends, end_ranks, counts = numpy.unique(edges[:, 1], return_inverse=True, return_counts=True)
        self._sources, self._source_owners = sources, self._owners[sources]
        self._fan_in = counts.astype(numpy.uint32)
        self._end_ranks = numpy.zeros(len(self._owners), numpy.uint32)
        self._end_ranks[ends] = numpy.arange(1, len(ends) + 1)
        return (numpy.column_stack((source_ranks, end_ranks)) + 1).astype(numpy.uint32)

    def next_delta(self) -> int:
        """Makes D what T has gained since the last call, and gives its size."""
        delta = _take_log(self._closure)
        delta[:, 0] = self._end_ranks[delta[:, 0]]
        delta = delta[delta[:, 0] > 0]
        work = numpy.cumsum(self._fan_in[delta[:, 0] - 1], dtype=numpy.int64)
        marks = numpy.arange(WORDS_PER_TURN, work[-1] if len(work) else 0, WORDS_PER_TURN)
        self._delta = numpy.split(delta, numpy.unique(numpy.searchsorted(work, marks)))
        before, self._counted = self._counted, len(self._closure)
        return self._counted - before

    def derive(self, partition_count: int) -> tuple[dict[int, ExchangeBatch], int, bool]:
        """Joins a piece of D. Gives the tuples by owner, the matches, and whether D has more."""
        if not self._delta:
            return {}, 0, False
        step = Join(
            Scan("#changes", ("M", "Y"), "delta"), Scan("#edges", ("X", "N")), (("M", "N"),)
        )
        with self._working() as store:
            found = _logged_pairs(store.execution)
            _add_from_changes(store, self._delta.pop(), Project(step, _ENDS), found)
            derived = store.execution.take_derived()
        changes = _take_log(found)
        del found
        places = changes[:, 0] - 1
        keys, owners = self._sources[places], self._source_owners[places]
        shares = (
            (partition, numpy.flatnonzero(owners == partition))
            for partition in range(partition_count)
        )
        batches = {
            partition: ExchangeBatch(keys[own], changes[own, 1])
            for partition, own in shares
            if len(own)
        }
        return batches, derived, bool(self._delta)

    def accept(self, batch: ExchangeBatch) -> None:
        """Drops what T already holds."""
        changes: Any = numpy.column_stack((batch.keys, batch.words))
        with self._working() as store:
            self._poll(store.execution.activity)
            branch = Project(Scan("#changes", ("X", "Y"), "delta"), _ENDS)
            _add_from_changes(store, changes, branch, self._closure)

    def finish(self) -> int:
        closure = self._closure
        del self._relations["#edges"], self._closure, self._delta
        del self._sources, self._source_owners, self._fan_in, self._end_ranks
        closure.seal()
        self._relations[self._name] = closure
        if any(self._may_hold_floats):
            # Until now, 1 and 1.0 were two values.
            with self._working() as store:
                ids = _id_arrays(store.execution, self._relations.pop(self._name))
                store.derived["#pairs"] = _load_ids(store.execution, self._may_hold_floats, ids)
                step = _define(self._name, copy_of("#pairs", 2))
                self._backend(store).define(step, None)
                del store.derived["#pairs"]
        return len(self._relations[self._name])

    def load(self, name: str, rows: EncodedRows, columns: tuple[int, ...] | None) -> None:
        """Takes a copy of a derived relation, or of some columns of a table."""
        with self._working() as store:
            relation = load_pieces(store.execution, len(rows.may_hold_floats), [rows])
        if columns is None:
            relation.is_set = True
            self._relations[name] = relation
        else:
            self._tables[name] = LoadedTable(relation, columns, None, 0)

    def define(self, step: Define, parameters: Mapping[str, Value]) -> tuple[int, int, bool]:
        """Gives the rows, those derived, and whether an expression failed."""
        stats = StepStats((step.relation,))
        with self._working(parameters) as store:
            backend = self._backend(store)
            return backend.define(step, stats), stats.derived, backend.take_failure()

    def rows(self, branch: Project, parameters: Mapping[str, Value], limit: int) -> list[Row]:
        with self._working(parameters) as store:
            return list(self._backend(store).rows(branch, limit))

    def release(self, name: str) -> None:
        self._relations.pop(name, None)

    def pieces(self, name: str) -> Iterator[EncodedRows]:
        return _pieces(self._dictionary, self._relations[name])


def _poll(guard: MemoryGuard, context: Context, activity: str) -> None:
    """A partition outlasts each of its execution contexts, so it has a guard of its own."""
    if guard.room() < 0:
        raise MemoryError
    if context.progress:
        context.progress(activity)


def _pieces(dictionary: ValueDictionary, relation: Relation) -> Iterator[EncodedRows]:
    """Not a method, so that a reader who stops early does not keep the partition alive."""
    with ExecutionContext(dictionary, Context()) as execution:
        arrays: list[Codes] = []
        for ids in _id_arrays(execution, relation):
            arrays.append(ids)
            if sum(map(len, arrays)) >= _ROWS_PER_PIECE:
                yield _coded(dictionary, arrays, relation.may_hold_floats)
                arrays = []
        yield _coded(dictionary, arrays, relation.may_hold_floats)


def _logged_pairs(execution: ExecutionContext) -> PairRelation:
    relation = PairRelation(2, execution.threads)
    relation.store.native.logged = 1
    return relation


def _take_log(relation: PairRelation) -> Changes:
    sets = relation.store.native
    parts = [numpy.empty(0, numpy.int64)]
    logs = [(sets.arenas + number).log for number in range(sets.arena_count)]
    parts += (
        numpy.frombuffer(Words(log.data).view(log.size // 8), numpy.int64)
        for log in logs
        if log.size
    )
    changes = numpy.concatenate(parts).reshape(-1, 2)
    for log in logs:
        free_buffer(log)
    return changes


def _add(store: RelationStore, branch: Project, target: PairRelation) -> None:
    (compiled,) = compile_branches([(branch, PairSink(target))], store, "loops", None)
    store.execution.execute(Schedule([compiled.work]))


def _add_from_changes(
    store: RelationStore, changes: Changes, branch: Project, target: PairRelation
) -> None:
    """Runs a branch that reads the changes as the delta of `#changes`."""
    source = store.derived["#changes"] = PairRelation(2, 1)
    delta = source.store.native.delta
    delta.data, delta.stop = changes.ctypes.data, len(changes)
    _add(store, branch, target)
    del store.derived["#changes"]
