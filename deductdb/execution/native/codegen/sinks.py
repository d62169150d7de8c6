"""Code that adds the rows of a branch to its relation: as bitmaps, as rows, or to groups."""

from collections.abc import Sequence
from typing import Protocol

from deductdb.algebra import walk
from deductdb.algebra.plan import Define
from deductdb.analysis.window import SortColumn
from deductdb.execution.native.codegen import aggregates
from deductdb.execution.native.codegen.branch import BranchEmitter
from deductdb.execution.native.codegen.scope import BoundValue
from deductdb.execution.native.codegen.writer import KernelWriter
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.jit.memory import Ids, Words, freed_with
from deductdb.execution.native.relations import PairRelation, RowRelation
from deductdb.execution.native.runtime.bitmaps.sets import BitmapMap
from deductdb.execution.native.runtime.buffers import Extent
from deductdb.execution.native.runtime.rows.aggregation import (
    AggregateColumn,
    Finishing,
    Grouping,
    finish_column,
    free_grouping,
)
from deductdb.execution.native.runtime.rows.arrays import find_groups
from deductdb.execution.native.runtime.rows.holistic import COLLECTS, INPUT_WIDTH, finish_holistic
from deductdb.execution.native.runtime.rows.keys import BATCH_ROWS
from deductdb.execution.native.runtime.rows.sorting import Sorter
from deductdb.execution.native.runtime.rows.totals import COUNT_BYTES, INTEGER_BYTES, RunningTotal
from deductdb.execution.native.sorting import describe_sort
from deductdb.execution.native.tasks import ROW_GRAIN, SERIAL, Schedule, TaskSpec
from deductdb.options import MAX_THREADS
from deductdb.values.aggregates import AGGREGATES, MIDDLE_MEAN, key_column

_BATCH_IDS = 2048


class Sink(Protocol):
    targets: Sequence[BitmapMap]
    """The bitmap maps that are added to."""

    def emit(self, pipeline: BranchEmitter) -> None: ...


class PairSink:
    def __init__(self, relation: PairRelation) -> None:
        self._relation = relation
        self.targets: Sequence[BitmapMap] = [relation.store.native]

    def emit(self, pipeline: BranchEmitter) -> None:
        out, scope = pipeline.out, pipeline.scope
        outputs = pipeline.emit(counted=False, prefer_sets=False)
        key_column, member_column = self._relation.arrangement
        out.at_start(f"worker.target = {out.argument(self._relation.store.native.address)}")
        member = outputs[member_column]
        keys = BoundValue(id="0") if key_column is None else outputs[key_column]
        if keys.is_many and keys is not member:
            word = scope.word(member)
            if keys.word:
                out.line(f"add_for_word(worker, {keys.word}, {word})")
            else:
                out.line(f"if not add_for_set(worker, {keys.members}, {word}): return")
            return
        key = scope.id(keys)
        if member.is_many and not member.word:
            out.line(f"if not add_set(worker, {key}, {member.members}): return")
        else:
            out.line(f"add_word(worker, {key}, {scope.word(member)})")


class _RowBuffer:
    """Rows that a kernel gathers on its stack, to hand them to the runtime together."""

    def __init__(self, out: KernelWriter, width: int, most: int = BATCH_ROWS) -> None:
        self._out = out
        self.capacity = min(most, max(_BATCH_IDS // max(width, 1), 1))
        self.rows = out.declare("batch", f"on_stack(Ids, {self.capacity * width})")
        self.filled = out.declare("filled", "0")

    def add(self, ids: Sequence[str], flush: str) -> None:
        out = self._out
        row = out.let("row", f"{self.rows} + {self.filled} * {len(ids)}")
        for column, value in enumerate(ids):
            out.line(f"{row}[{column}] = {value}")
        out.line(f"{self.filled} += 1")
        out.line(f"if {self.filled} == {self.capacity}: {flush}; {self.filled} = 0")


class RowSink:
    targets: Sequence[BitmapMap] = ()

    def __init__(
        self,
        relation: RowRelation,
        *,
        only_branch: bool,
        limit: int | None = None,
        appends: bool = False,
    ) -> None:
        """With `appends`, it does not look for repeats."""
        self._appends = appends or not relation.is_set
        self._relation = relation
        self._only_branch = only_branch
        self._limit = limit

    def emit(self, pipeline: BranchEmitter) -> None:
        out, scans = pipeline.out, pipeline.scans
        batch = _RowBuffer(
            out, len(self._relation.may_hold_floats), BATCH_ROWS if self._limit is None else 1
        )
        rows = out.argument(self._relation.native)
        joins = len(list(walk.scans(pipeline.branch))) > 1
        with out.region():
            outputs = pipeline.emit(counted=False, prefer_sets=self._only_branch and joins)
            ids = [pipeline.scope.id(output) for output in outputs]
            distinct = not scans.repeats and set(outputs).issuperset(scans.enumerated)
            unchecked = (self._only_branch and distinct) or self._appends
            add = "append_rows" if unchecked else "add_rows"
            flush = f"{add}(worker, {rows}, {batch.rows}, {batch.filled})"
            batch.add(ids, flush)
            if self._limit is not None:
                out.serial = True
                out.line(f"if {rows}.count >= {out.argument(self._limit)}: return")
        out.line(flush)


class GroupSink:
    """Hash aggregation. A minimum or maximum is kept in its row; a sum or count is kept in the
    row's aggregate state, until `finish` writes it to the row."""

    targets: Sequence[BitmapMap] = ()

    def __init__(self, relation: RowRelation, functions: Sequence[str | None]) -> None:
        self._relation = relation
        named = [(column, AGGREGATES[each]) for column, each in enumerate(functions) if each]
        # One that takes a key must see the best key as it was before each input.
        self._functions = dict(sorted(named, key=lambda pair: pair[1].key is None))
        self._holistic: dict[int, Sorter] = {}
        self._summaries = AggregateColumn.new(len(self._functions))
        self._seen: list[RowRelation] = []
        state_size = 0
        for number, (column, function) in enumerate(self._functions.items()):
            summary = self._summaries + number
            summary.column, summary.better = column, aggregates.IMPROVING_ORDER[function.better]
            if (beside := key_column(functions, column)) is not None:
                summary.key = list(self._functions).index(beside) - number
            if function.holistic:
                inputs, sorter = RowRelation((True,) * INPUT_WIDTH, is_set=False), Sorter.new()
                order = [SortColumn(each) for each in range(INPUT_WIDTH)]
                self._holistic[column] = sorter.keeping(
                    (inputs, describe_sort(sorter, inputs, order))
                )
                summary.inputs = inputs.native
            elif not function.better and not function.key:
                summary.method, summary.place = aggregates.finishing_method(function), state_size
                floats = relation.may_hold_floats[column]
                size = RunningTotal.item_size() if floats else INTEGER_BYTES
                summary.size = COUNT_BYTES if function.counts else size
                state_size += summary.size
            if function.distinct:
                self._seen.append(aggregates.new_seen_values())
                summary.seen = self._seen[-1].native
        rows = relation.native
        rows.state_size = state_size + 8 * rows.keeps_best
        private = Words.new(MAX_THREADS)
        self._grouping = freed_with(self, Grouping.new().keeping(private), free_grouping)
        self._grouping.private = private
        self._grouping.exclusive = any(
            each.distinct or each.holistic or each.key for each in self._functions.values()
        )
        self._grouping.rows, self._grouping.summaries = rows, self._summaries
        self._grouping.summary_count = len(self._functions)

    def begin(self, execution: ExecutionContext) -> None:
        if not self._relation.key:
            row = Ids.new(len(self._functions))
            find_groups(execution.worker, self._relation.native, row, 1, Words.new())
            execution.check()

    def emit(self, pipeline: BranchEmitter) -> None:
        out, scope = pipeline.out, pipeline.scope
        # The agenda of a recursion is for one thread, and Python adds and compares decimals.
        out.serial = bool(self._relation.native.keeps_best) or pipeline.has_decimals
        width, functions = len(self._relation.may_hold_floats), list(self._functions.values())
        batch = _RowBuffer(out, width)
        cells = out.declare("cells", f"on_stack(Cell, {batch.capacity * len(functions)})")
        grouping = out.argument(self._grouping)
        flush = f"add_to_groups(worker, {grouping}, {batch.rows}, {cells}, {batch.filled})"
        with out.region():
            counted = any(function.counts_duplicates for function in functions)
            outputs = pipeline.emit(counted, prefer_sets=False)
            for output in outputs:
                scope.single(output)
            keys = ["0" if c in self._functions else scope.id(outputs[c]) for c in range(width)]
            matches = aggregates.count_matches(out, scope, pipeline.scans.enumerated, functions)
            out.line(f"worker.derived += {matches}")
            for number, (column, function) in enumerate(self._functions.items()):
                cell = f"{cells} + ({batch.filled} * {len(functions)} + {number})"
                if function.counts and not function.distinct:
                    count = aggregates.count_values(scope, outputs[column], matches)
                    out.line(f"fill({cell}, INTEGER, {count})")
                else:
                    value = scope.cell(outputs[column])
                    out.line(f"fill({cell}, {value}.kind, {value}.bits)")
            batch.add(keys, flush)
        out.line(flush)

    def finish(self, execution: ExecutionContext, step: Define) -> None:
        for number, (column, function) in enumerate(self._functions.items()):
            if function.holistic:
                mean = execution.callbacks.aggregate(MIDDLE_MEAN.name, step)
                how = COLLECTS if function.result == "list" else mean
                finish_holistic(
                    execution.worker, self._relation.native, column, self._holistic[column], how
                )
            elif not function.better and not function.key:
                job = Finishing.new()
                job.grouping, job.summary = self._grouping, self._summaries + number
                job.aggregate = execution.callbacks.aggregate(function.name, step)
                unseen = Extent.new()
                unseen.start, unseen.stop = self._relation.native.visible.stop, len(self._relation)
                grain = SERIAL if execution.dictionary.has_decimals else ROW_GRAIN
                execution.execute(Schedule([TaskSpec(finish_column.address, job, unseen, grain)]))
        execution.check()
