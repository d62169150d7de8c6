"""The relations of a view: native relations that change in place, and keep their indexes.

Generated code reads them like any other, and holds their addresses. So a view's rules are compiled
once, and nothing is copied or indexed again when rows come and go.
"""

from collections.abc import Sequence

from deductdb.execution.native.codegen.sinks import PairSink, RowSink, Sink
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.jit.memory import Bytes, Ids, freed_with
from deductdb.execution.native.relations import Arrangement, PairRelation, Relation, RowRelation
from deductdb.execution.native.runtime.bitmaps.sets import BitmapMap
from deductdb.execution.native.runtime.buffers import Extent
from deductdb.execution.native.runtime.evaluation.projection import (
    NO_KEY,
    Projection,
    project_pages,
)
from deductdb.execution.native.runtime.mutable.differences import (
    MissingWords,
    RowMatching,
    list_changed_pairs,
    log_missing_words,
    log_unmatched_rows,
    match_rows,
    publish_logs,
)
from deductdb.execution.native.runtime.mutable.relations import (
    KeptArrangement,
    MutableRelation,
    count_items,
    forget_changes,
    turn_relation,
)
from deductdb.execution.native.runtime.mutable.rounds import LAST_NULL_BIT
from deductdb.execution.native.runtime.mutable.rows import (
    LinkedIndex,
    free_linked_index,
    link_all_rows,
    push_rows,
)
from deductdb.execution.native.runtime.rows.indexes import HashIndex
from deductdb.execution.native.tasks import PAGE_GRAIN, ROW_GRAIN, SERIAL, Schedule, TaskSpec

_IDS_PER_CHANGE = 4
_STEPS_PER_INDEX = 12
"""Changing an index costs a cache miss or two, where a step of a rule seldom has one."""


def append_rows_of(execution: ExecutionContext, source: RowRelation, target: RowRelation) -> None:
    push_rows(execution.worker, target.native, Ids(source.native.ids.data), len(source))
    execution.check()


class _Indexed:
    """The part of a mutable relation that tells the runtime of its indexes."""

    def __init__(self) -> None:
        self.mutable = MutableRelation.new()
        self.mutable.item_steps = _STEPS_PER_INDEX
        self._kept: dict[Arrangement, KeptArrangement] = {}

    def _keep(self, arrangement: Arrangement, kept: KeptArrangement) -> None:
        """A support must be brought up to date before what it supports, so this one goes last."""
        if self._kept:
            next(reversed(self._kept.values())).next = kept.address
        else:
            self.mutable.arrangements = kept
        self._kept[arrangement] = kept
        self.mutable.item_steps += _STEPS_PER_INDEX


class MutablePairs(PairRelation, _Indexed):
    def __init__(self, arity: int, key: int) -> None:
        PairRelation.__init__(self, arity, 1, key)
        _Indexed.__init__(self)
        self.mutable.sets = self.store.native

    def sets(self, execution: ExecutionContext, arrangement: Arrangement) -> BitmapMap:
        sets = super().sets(execution, arrangement)
        if arrangement != self.arrangement and arrangement not in self._kept:
            key, member = arrangement
            kept = KeptArrangement.new()
            kept.sets, kept.member = sets, int(member == self.arrangement[1])
            if key is None:
                kept.key, kept.pair_support = NO_KEY, self.sets(execution, (member, 1 - member))
            self._keep(arrangement, kept)
        return sets

    def fill(self, execution: ExecutionContext, fresh: Relation) -> None:
        """Copies the bitmaps, since those of a closure share their memory."""
        source = self._arranged(execution, fresh)
        copy = Projection.new()
        copy.sets, copy.member = self.store.native, 1
        # Its one arena is for one thread.
        execution.execute(Schedule([TaskSpec(project_pages.address, copy, source.pages, SERIAL)]))

    def log_difference(self, execution: ExecutionContext, fresh: Relation) -> None:
        new, old = self._arranged(execution, fresh), self.store.native
        tasks = []
        for one, other, log in (new, old, self.mutable.added), (old, new, self.mutable.removed):
            task = MissingWords.new()
            task.other, task.log = other, log
            tasks.append(TaskSpec(log_missing_words.address, task, one.pages, PAGE_GRAIN))
        execution.execute(Schedule(tasks))

    def _arranged(self, execution: ExecutionContext, fresh: Relation) -> BitmapMap:
        sets = fresh.sets(execution, self.arrangement)
        execution.build_arrangements()
        return sets


class MutableRows(RowRelation, _Indexed):
    def __init__(self, may_hold_floats: Sequence[bool], is_set: bool) -> None:
        RowRelation.__init__(self, may_hold_floats, is_set=is_set)
        _Indexed.__init__(self)
        self.mutable.is_bag = not is_set
        self._linked: dict[tuple[int, ...], LinkedIndex] = {}

    def index(
        self, execution: ExecutionContext, columns: tuple[int, ...], *, ordered: bool = False
    ) -> HashIndex:
        assert not ordered
        if columns not in self._linked:
            linked = LinkedIndex.new()
            linked = linked.keeping(self.describe(linked.index.lookup, columns))
            freed_with(self, linked, free_linked_index).index.rows = self.native
            link_all_rows(execution.worker, linked)
            execution.check()
            if first := self.mutable.indexes:
                linked.next, first.next = first.next, linked.address
                self.mutable.item_steps += _STEPS_PER_INDEX
            else:
                self.mutable.indexes = linked
            self._linked[columns] = linked
        return self._linked[columns].index

    def sets(self, execution: ExecutionContext, arrangement: Arrangement) -> BitmapMap:
        sets = super().sets(execution, arrangement)
        if arrangement not in self._kept:
            key, member = arrangement
            kept = KeptArrangement.new()
            kept.sets, kept.key, kept.member = sets, NO_KEY if key is None else key, member
            columns = (member,) if key is None else tuple(sorted((key, member)))
            kept.row_support = self.index(execution, columns)
            self._keep(arrangement, kept)
        return sets

    def as_rows(self, execution: ExecutionContext) -> RowRelation:
        """A copy, whose rows stay where they are."""
        copy = RowRelation(self.may_hold_floats, is_set=self.is_set)
        append_rows_of(execution, self, copy)
        return copy

    def fill(self, execution: ExecutionContext, fresh: Relation) -> None:
        append_rows_of(execution, fresh.as_rows(execution), self)
        self.index(execution, tuple(self.key))

    def log_difference(self, execution: ExecutionContext, fresh: Relation) -> None:
        rows = fresh.as_rows(execution)
        extent = Extent.new()
        extent.data, extent.stop = rows.native.ids.data, len(rows)
        matched, cursors = Bytes.new(len(self)), Ids.new(0 if self.is_set else len(self))
        task = RowMatching.new()
        task.relation, task.matched, task.cursors = self.mutable, matched, cursors
        grain = ROW_GRAIN if self.is_set else SERIAL
        execution.execute(Schedule([TaskSpec(match_rows.address, task, extent, grain)]))
        log_unmatched_rows(execution.worker, task)


class LiveRelation:
    """A mutable relation, with the logs of what the current refresh has added and removed."""

    def __init__(self, rows: MutablePairs | MutableRows) -> None:
        self.rows, self.native = rows, rows.mutable
        width = _IDS_PER_CHANGE if isinstance(rows, PairRelation) else len(rows.may_hold_floats)
        self.added, self.removed, self.frontier = (RowRelation((False,) * width) for _ in range(3))
        self.native.added, self.native.removed = self.added.native, self.removed.native
        self.native.frontier = self.frontier.native
        self.sink: Sink
        """Takes what delta rules derive for it."""
        if isinstance(rows, PairRelation):
            pairs = PairRelation(len(rows.may_hold_floats), 1, rows.arrangement[0] or 0)
            pairs.store.native.logged = 1
            self.native.candidate_sets, self.sink = pairs.store.native, PairSink(pairs)
        else:
            listed = RowRelation(rows.may_hold_floats)
            self.native.candidate_rows = listed.native
            self.sink = RowSink(listed, only_branch=False)

    def can_hold(self, other: Relation) -> bool:
        """Code that was made for columns without floats takes equal values to have equal ids."""
        own, others = self.rows.may_hold_floats, other.may_hold_floats
        return len(own) == len(others) and all(map(bool.__ge__, own, others))

    def log_difference(self, execution: ExecutionContext, fresh: Relation) -> None:
        """Makes these rows the new state, which `turn` then applies."""
        self.native.is_old = 1
        self.rows.log_difference(execution, fresh)
        publish_logs(self.native)
        execution.check()

    def logged(self) -> tuple[int, int]:
        """How many items have been added, and how many removed."""
        return divmod(count_items(self.native), 1 << 32)

    def turn(self, execution: ExecutionContext, *, to_old: bool) -> None:
        turn_relation(execution.worker, self.native, to_old)
        execution.check()

    def undo(self, execution: ExecutionContext) -> None:
        self.turn(execution, to_old=True)
        forget_changes(self.native)

    def listed(self, execution: ExecutionContext, log: RowRelation) -> RowRelation:
        """A copy of the rows of one of its logs."""
        copy = RowRelation(self.rows.may_hold_floats)
        if isinstance(self.rows, PairRelation):
            key = self.rows.arrangement[0] or 0
            list_changed_pairs(execution.worker, log.native, copy.native, key)
            execution.check()
        else:
            append_rows_of(execution, log, copy)
        return copy

    def columns_without_null(self, mask: int) -> tuple[int, ...]:
        """For a mask from `columns_with_null`."""
        rows = self.rows
        columns = range(len(rows.may_hold_floats))
        if isinstance(rows, PairRelation):
            return tuple(c for c in columns if not mask >> (c == rows.arrangement[1]) & 1)
        return tuple(c for c in columns if not mask >> min(c, LAST_NULL_BIT) & 1)
