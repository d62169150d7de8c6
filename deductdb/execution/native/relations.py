"""Relations in native memory, and their indexes.

A set of one or two columns is a `PairRelation`, stored as bitmaps. Any other is a `RowRelation`. An
*arrangement* is an index that is a copy of one or two columns as a bitmap map, keyed as a join
needs it. Indexes are made on demand, and are empty until `ExecutionContext.build_arrangements`.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import TypeVar

from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import column_at
from deductdb.execution.native.jit.memory import Ids, Words, freed_with
from deductdb.execution.native.runtime.bitmaps.arena import Arena
from deductdb.execution.native.runtime.bitmaps.insertion import count_pairs, free_sets
from deductdb.execution.native.runtime.bitmaps.sets import PAGE_KEYS, BitmapMap
from deductdb.execution.native.runtime.buffers import Extent
from deductdb.execution.native.runtime.evaluation.fixpoint import seal_sets
from deductdb.execution.native.runtime.evaluation.projection import (
    NO_KEY,
    Projection,
    list_pairs,
    pick_pairs,
    project_changes,
    project_pages,
    project_rows,
)
from deductdb.execution.native.runtime.rows.arrays import (
    RowArray,
    append_blank_rows,
    free_rows,
    publish_rows,
    seal_rows,
)
from deductdb.execution.native.runtime.rows.bands import SortedRows, free_bands
from deductdb.execution.native.runtime.rows.indexes import (
    HashIndex,
    cover_dense_keys,
    free_index,
    index_rows,
)
from deductdb.execution.native.runtime.rows.keys import KEY_STRIDE, KeyTable
from deductdb.execution.native.tasks import PAGE_GRAIN, ROW_GRAIN, SERIAL, Schedule, TaskSpec
from deductdb.storage.reader import Batch

Arrangement = tuple[int | None, int]
"""The column that is the key of a bitmap map, if any, and the column of its members."""

ROWS_AT_ONCE = 8192


class OwnedBitmapMap:
    """A `BitmapMap` whose memory is freed with this object."""

    def __init__(self, threads: int) -> None:
        arenas = Arena.new(threads)
        self.native = freed_with(self, BitmapMap.new().keeping(arenas), free_sets)
        self.native.arenas, self.native.arena_count = arenas, threads


def _projection(target: OwnedBitmapMap, key: int | None, member: int) -> Projection:
    projection = Projection.new()
    projection.sets, projection.key, projection.member = (
        target.native,
        NO_KEY if key is None else key,
        member,
    )
    return projection


class PairRelation:
    is_set = True

    def __init__(self, arity: int, threads: int, key: int = 0) -> None:
        self.may_hold_floats = (False,) * arity
        self.arrangement: Arrangement = (key, 1 - key) if arity == 2 else (None, 0)
        self.store = OwnedBitmapMap(threads)
        self.growing = False
        """A fixpoint is adding to `store`, so rules read a copy that is updated between rounds."""
        self._arrangements: dict[Arrangement, OwnedBitmapMap] = {}

    def __len__(self) -> int:
        return count_pairs(self.store.native)

    @property
    def delta(self) -> Extent:
        return self.store.native.delta

    @property
    def indexed(self) -> set[int]:
        """The columns by which rows can be looked up as things are."""
        return _keys([self.arrangement, *self._arrangements])

    def pick(self, places: Sequence[int]) -> list[list[int]]:
        """The ids of each column, in the rows at some ascending places."""
        pairs = Ids.new(2 * len(places))
        pick_pairs(self.store.native, Words.of(list(places)), len(places), pairs)
        keys, members = ([pairs[2 * row + side] for row in range(len(places))] for side in (0, 1))
        if self.arrangement[0] is None:
            return [members]
        return [members, keys] if self.arrangement[0] else [keys, members]

    def has_sets(self, arrangement: Arrangement) -> bool:
        return arrangement == self.arrangement or arrangement in self._arrangements

    def sets(self, execution: ExecutionContext, arrangement: Arrangement) -> BitmapMap:
        if arrangement == self.arrangement and not self.growing:
            return self.store.native
        if arrangement not in self._arrangements:
            target = OwnedBitmapMap(execution.threads)
            projection, pages = self._projection(arrangement, target), self.store.native.pages
            work = TaskSpec(project_pages.address, projection, pages, PAGE_GRAIN, [target.native])
            execution.pending_builds.append(work)
            self._arrangements[arrangement] = target
        return self._arrangements[arrangement].native

    def _projection(self, arrangement: Arrangement, target: OwnedBitmapMap) -> Projection:
        key, member = arrangement
        return _projection(target, key, int(member == self.arrangement[1]))

    def updates(self) -> list[TaskSpec]:
        """What brings the arrangements up to date with the delta."""
        first = Projection(0)
        for arrangement, target in self._arrangements.items():
            projection = self._projection(arrangement, target).keeping(first)
            projection.next = first.address
            first = projection
        targets = [target.native for target in self._arrangements.values()]
        delta = self.store.native.delta
        return (
            [TaskSpec(project_changes.address, first, delta, ROW_GRAIN, targets)] if first else []
        )

    def seal(self) -> None:
        """Frees what is needed only to add rows."""
        self.growing = False
        self._arrangements.pop(self.arrangement, None)
        seal_sets(self.store.native)

    def drop_arrangements(self, but: Container[int] = ()) -> None:
        """`but` holds the addresses of those to keep."""
        self._arrangements = _among(self._arrangements, but)

    def chunks(self, execution: ExecutionContext) -> Iterator[tuple[Ids, int]]:
        """Some thousands of rows at a time, each chunk valid until the next."""
        listed = RowRelation(self.may_hold_floats)
        key = 0
        while key < self.store.native.pages.stop * PAGE_KEYS:
            listed.native.count = listed.native.ids.size = 0
            key = self._list(execution, key, listed, ROWS_AT_ONCE)
            yield from listed.chunks(execution)

    def as_rows(self, execution: ExecutionContext) -> "RowRelation":
        listed = RowRelation(self.may_hold_floats)
        self._list(execution, 0, listed, len(self))
        listed.publish(execution)
        return listed

    def _list(self, execution: ExecutionContext, key: int, into: "RowRelation", least: int) -> int:
        key_column = self.arrangement[0] or 0
        key = list_pairs(execution.worker, self.store.native, key, into.native, key_column, least)
        execution.check()
        return key


class RowIndex:
    def __init__(self, relation: "RowRelation", columns: Sequence[int], ordered: bool) -> None:
        self.ordered = ordered
        self.native = freed_with(self, HashIndex.new(), free_index)
        self.native.rows = relation.native
        self._columns = relation.describe(self.native.lookup, columns)

    def build_task(self, source: Extent) -> TaskSpec:
        return TaskSpec(
            index_rows.address, self.native, source, SERIAL if self.ordered else ROW_GRAIN
        )


class BandIndex:
    def __init__(self, relation: "RowRelation", lower_bounded: int, upper_bounded: int) -> None:
        self.relation = relation
        self.native = freed_with(self, SortedRows.new(), free_bands)
        self.native.rows = relation.native
        self.native.lower_bounded, self.native.upper_bounded = lower_bounded, upper_bounded


class RowRelation:
    def __init__(
        self,
        may_hold_floats: Sequence[bool],
        key: Sequence[int] | None = None,
        *,
        is_set: bool = True,
    ) -> None:
        self.may_hold_floats = tuple(may_hold_floats)
        """For each column, whether it may hold a float or a decimal. Only then can equal values
        have different ids, so only such columns pay for finding canonical ids."""
        self.key = range(len(may_hold_floats)) if key is None else key
        self.is_set = is_set
        self.growing = False
        """Rules that read it will run again with more rows."""
        self.native = freed_with(self, RowArray.new(), free_rows)
        self.native.width = len(may_hold_floats)
        self._key_columns = self.describe(self.native.unique, self.key)
        self._arrangements: dict[Arrangement, OwnedBitmapMap] = {}
        self._indexes: dict[tuple[tuple[int, ...], bool], RowIndex] = {}

    def __len__(self) -> int:
        return self.native.count

    @property
    def delta(self) -> Extent:
        return self.native.changed if self.native.keeps_best else self.native.added

    @property
    def indexed(self) -> set[int]:
        return _keys(self._arrangements) | {key[0] for key, _ in self._indexes if len(key) == 1}

    def pick(self, places: Sequence[int]) -> list[list[int]]:
        ids, width = Ids(self.native.ids.data), len(self.may_hold_floats)
        return [[ids[row * width + column] for row in places] for column in range(width)]

    def describe(self, lookup: KeyTable, columns: Sequence[int]) -> Words:
        """Sets the key columns of a hash table, and gives the memory that must be kept for it."""
        columns = list(columns)
        lookup.columns = listed = Words.of([*columns, *columns[-1:] * (-len(columns) % KEY_STRIDE)])
        lookup.column_count = len(columns)
        lookup.may_hold_floats = any(self.may_hold_floats[column] for column in columns)
        return listed

    def has_sets(self, arrangement: Arrangement) -> bool:
        return arrangement in self._arrangements

    def sets(self, execution: ExecutionContext, arrangement: Arrangement) -> BitmapMap:
        if arrangement not in self._arrangements:
            target = OwnedBitmapMap(execution.threads)
            execution.pending_builds.append(
                self._build_task(arrangement, target, self.native.visible)
            )
            self._arrangements[arrangement] = target
        return self._arrangements[arrangement].native

    def _build_task(
        self, arrangement: Arrangement, target: OwnedBitmapMap, source: Extent
    ) -> TaskSpec:
        projection = _projection(target, *arrangement)
        projection.width = len(self.may_hold_floats)
        return TaskSpec(project_rows.address, projection, source, ROW_GRAIN, [target.native])

    def index(
        self, execution: ExecutionContext, columns: tuple[int, ...], *, ordered: bool = False
    ) -> HashIndex:
        """With `ordered`, each key's chain goes from its last row to its first."""
        key = columns, ordered or (columns, True) in self._indexes
        if key not in self._indexes:
            index = self._indexes[key] = RowIndex(self, *key)
            if len(columns) == 1 and not self.may_hold_floats[columns[0]]:
                cover_dense_keys(execution.worker, index.native)
            execution.pending_builds.append(index.build_task(self.native.visible))
        return self._indexes[key].native

    def updates(self) -> list[TaskSpec]:
        """What brings the arrangements up to date with the rows that were last published."""
        added = self.native.added
        specs = [self._build_task(*projection, added) for projection in self._arrangements.items()]
        return specs + [index.build_task(added) for index in self._indexes.values()]

    def publish(self, execution: ExecutionContext) -> int:
        """Makes the new rows visible to rules, indexes them, and gives their number."""
        added = publish_rows(execution.worker, self.native)
        if added and (updates := self.updates()):
            execution.execute(Schedule(updates))
        execution.check()
        return added

    def seal(self) -> None:
        """Frees what is needed only to add rows."""
        self.growing = False
        self.native.keeps_best = 0
        seal_rows(self.native)

    def drop_arrangements(self, but: Container[int] = ()) -> None:
        self._arrangements = _among(self._arrangements, but)
        self._indexes = _among(self._indexes, but)

    def as_rows(self, execution: ExecutionContext) -> "RowRelation":
        return self

    def chunks(self, execution: ExecutionContext) -> Iterator[tuple[Ids, int]]:
        for start in range(0, len(self), ROWS_AT_ONCE):
            ids = Ids(self.native.ids.data) + start * len(self.may_hold_floats)
            yield ids, min(ROWS_AT_ONCE, len(self) - start)


Relation = PairRelation | RowRelation

_Key = TypeVar("_Key")
_Index = TypeVar("_Index", OwnedBitmapMap, RowIndex)


def _among(indexes: dict[_Key, _Index], addresses: Container[int]) -> dict[_Key, _Index]:
    return {key: each for key, each in indexes.items() if each.native.address in addresses}


def _keys(arrangements: Iterable[Arrangement]) -> set[int]:
    return {member if key is None else key for key, member in arrangements}


def load_rows(execution: ExecutionContext, width: int, batches: Iterable[Batch]) -> RowRelation:
    """A relation that keeps duplicates."""
    relation = RowRelation((False,) * width, is_set=False)
    may_hold_floats = [False] * width
    for batch in batches:
        start = append_blank_rows(execution.worker, relation.native, batch.size)
        execution.check()
        for place, values in enumerate(batch.columns):
            into = column_at(start + place, width, batch.size)
            may_hold_floats[place] |= execution.dictionary.encode(execution.worker, values, into)
        execution.check()
        execution.poll()
    relation.may_hold_floats = tuple(may_hold_floats)
    relation.publish(execution)
    return relation
