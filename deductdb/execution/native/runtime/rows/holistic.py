"""Finishes the aggregates that need all the inputs of a group at once, in order."""

from deductdb.execution.native.jit.function import kernel
from deductdb.execution.native.jit.intrinsics import c_free, on_stack
from deductdb.execution.native.jit.memory import Ids
from deductdb.execution.native.runtime.buffers import allocate
from deductdb.execution.native.runtime.rows.arrays import RowArray, row_at
from deductdb.execution.native.runtime.rows.sorting import (
    SortEntry,
    Sorter,
    list_entries,
    run_length,
    sort_entries,
    sorted_value,
)
from deductdb.execution.native.runtime.rows.totals import (
    AVERAGE,
    RunningTotal,
    add_to_sum,
    clear_total,
    finish_total,
)
from deductdb.execution.native.runtime.values.dictionary import (
    LIST,
    Cell,
    canonical_id,
    intern_cell,
    load_cell,
)
from deductdb.execution.native.runtime.values.lists import pack_parts
from deductdb.execution.native.runtime.worker import Worker, spend

GROUP_LEVEL, KEY_LEVEL, VALUE_LEVEL, INPUT_WIDTH = range(4)
"""The columns of a kept input: its group's number, its key, and its value."""
COLLECTS = -1


@kernel
def median_of(worker: Worker, sorter: Sorter, inputs: SortEntry, count: int, aggregate: int) -> int:
    if count & 1:
        return sorted_value(sorter, inputs + (count >> 1), VALUE_LEVEL)
    total = on_stack(RunningTotal, 1)
    cell = on_stack(Cell, 1)
    clear_total(total)
    for at in range((count >> 1) - 1, (count >> 1) + 1):
        load_cell(worker, cell, sorted_value(sorter, inputs + at, VALUE_LEVEL))
        add_to_sum(worker, total, cell)
    finish_total(worker, total, AVERAGE, aggregate, cell)
    return intern_cell(worker, cell)


@kernel
def list_of_inputs(worker: Worker, sorter: Sorter, inputs: SortEntry, count: int) -> int:
    parts = Ids(allocate(worker, count * 4))
    if not parts:
        return 0
    for at in range(count):
        parts[at] = canonical_id(worker, sorted_value(sorter, inputs + at, VALUE_LEVEL))
    items = pack_parts(worker, LIST, parts, count, 1)
    c_free(parts.address)
    return items


@kernel
def finish_holistic(
    worker: Worker, rows: RowArray, column: int, sorter: Sorter, aggregate: int
) -> None:
    """Writes the result of each group that has inputs into its row, and forgets the inputs.

    `aggregate` names the mean that a median takes, or is COLLECTS for `list`.
    """
    if aggregate == COLLECTS:
        empty = pack_parts(worker, LIST, Ids(0), 0, 1)
        for number in range(rows.count):
            if not row_at(rows, number)[column]:
                row_at(rows, number)[column] = empty
    if not list_entries(worker, sorter):
        return
    inputs = sorter.entries
    left = sorter.rows.count
    group = on_stack(Cell, 1)
    sort_entries(worker, sorter, inputs, left, GROUP_LEVEL, INPUT_WIDTH, 0)
    while left and not worker.run.stop and spend(worker, 1):
        count = run_length(worker, sorter, inputs, left, KEY_LEVEL)
        load_cell(worker, group, sorted_value(sorter, inputs, GROUP_LEVEL))
        if aggregate == COLLECTS:
            result = list_of_inputs(worker, sorter, inputs, count)
        else:
            result = median_of(worker, sorter, inputs, count, aggregate)
        row_at(rows, group.bits)[column] = result
        inputs += count
        left -= count
    c_free(sorter.entries.address)
    sorter.rows.count = 0
    sorter.rows.ids.size = 0
