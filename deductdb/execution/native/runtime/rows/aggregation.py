"""Hash aggregation of batches of rows.

Threads share the table of groups. They improve a minimum or maximum by compare-and-swap. Each has
totals of its own for the first groups, which are likely the busiest, and locks those of later ones.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    address_of,
    atomic_read,
    atomic_read_id,
    atomic_replace,
    atomic_replace_id,
    atomic_write,
    c_free,
    copy_bytes,
    on_stack,
    prefetch,
    sum_overflows,
)
from deductdb.execution.native.jit.memory import Ids, Struct, Words
from deductdb.execution.native.runtime.buffers import allocate
from deductdb.execution.native.runtime.rows.arrays import (
    RowArray,
    add_row_alone,
    append_blank_rows,
    find_groups,
    group_mark,
    leave_rows,
    mark_improved,
    row_at,
    state_of,
)
from deductdb.execution.native.runtime.rows.keys import BATCH_ROWS
from deductdb.execution.native.runtime.rows.totals import (
    COUNT,
    INTEGER_BYTES,
    RunningTotal,
    add_to_sum,
    clear_total,
    finish_total,
    merge_totals,
    spill,
)
from deductdb.execution.native.runtime.values.comparison import EQUAL, LESS, order_cells
from deductdb.execution.native.runtime.values.dictionary import (
    FLOAT,
    INTEGER,
    NULL,
    Cell,
    canonical_id,
    dictionary_of,
    intern_cell,
    intern_integer,
    unpack,
)
from deductdb.execution.native.runtime.worker import (
    GROUPING_LOCK,
    Worker,
    acquire,
    back_off,
    release,
    spend,
)
from deductdb.options import MAX_THREADS

PRIVATE_GROUPS = 4096
LOCKED = 1 << 62
"""In the count of a total that a thread is adding to."""


@kernel
def count_if_new(
    worker: Worker, total: RunningTotal, seen: RowArray, group: int, value: int
) -> None:
    pair = on_stack(Ids, 2)
    pair[0] = group
    pair[1] = value
    total.count += value != 0 and add_row_alone(worker, seen, pair)


@kernel
def improve(worker: Worker, best: Ids, cell: Cell, better: int) -> bool:
    """Replaces the id at `best` if the cell is better, and says whether it was."""
    if cell.kind == NULL:
        return False
    known = on_stack(Cell, 1)
    while True:
        old = atomic_read_id(best.address)
        if old:
            unpack(dictionary_of(worker), known, old)
            if order_cells(worker, cell, known) != better:
                return False
        value = intern_cell(worker, cell)
        if not worker.run.shared:
            best[0] = value
            return True
        if atomic_replace_id(best.address, old, value):
            return True


class AggregateColumn(Struct):
    """One aggregated column."""

    column: int
    better: int
    """For a minimum or a maximum, which is kept in the row: the order that improves it."""
    method: int
    place: int
    size: int
    """For any other: which bytes of the row's aggregate state hold its `RunningTotal`."""
    seen: RowArray
    """For a distinct count: the pairs of a group and a value that have been counted."""
    key: int
    """For one that takes a key: how many places on is the column whose input that is."""
    inputs: RowArray
    """For a holistic one: its inputs so far, as `holistic` lays them out."""


class Grouping(Struct):
    rows: RowArray
    summaries: AggregateColumn
    summary_count: int
    exclusive: int
    """Some aggregate is distinct, holistic or takes a key, so threads add inputs in turn."""
    private: Words
    """For each helper thread, its own states of the first PRIVATE_GROUPS groups, or 0."""


class Finishing(Struct):
    """What `finish_column` works on."""

    grouping: Grouping
    summary: AggregateColumn
    aggregate: int


@inlined
def total_of(rows: RowArray, group: int, summary: AggregateColumn) -> RunningTotal:
    return RunningTotal(state_of(rows, group).address + summary.place)


@kernel
def keep_input(worker: Worker, group: int, summary: AggregateColumn, cell: Cell) -> None:
    key = cell + summary.key
    if cell.kind != NULL and key.kind != NULL:
        row = append_blank_rows(worker, summary.inputs, 1)
        if row:
            row[0] = intern_integer(worker, group)
            row[1] = intern_cell(worker, key)
            row[2] = intern_cell(worker, cell) if summary.key else row[1]


@kernel
def follow_best_key(
    worker: Worker, rows: RowArray, group: int, summary: AggregateColumn, cell: Cell
) -> None:
    """Feeds `arg_min` or `arg_max`, before the column beside it takes the same input's key."""
    key = cell + summary.key
    if key.kind == NULL:
        return
    row = row_at(rows, group)
    beside = summary + summary.key
    order = beside.better
    if row[beside.column]:
        best = on_stack(Cell, 1)
        unpack(dictionary_of(worker), best, row[beside.column])
        order = order_cells(worker, key, best)
    if order == beside.better:
        row[summary.column] = intern_cell(worker, cell)
    elif order == EQUAL and (not rows.keeps_best or group_mark(rows, group).listed):
        # In a recursion, only the round that found the key may break its ties.
        improve(worker, row + summary.column, cell, LESS)


@inlined
def add_to_total(worker: Worker, total: RunningTotal, summary: AggregateColumn, cell: Cell) -> None:
    if summary.method == COUNT:
        total.count += cell.bits
    elif cell.kind == INTEGER and not sum_overflows(total.integers, cell.bits):
        total.count += 1
        total.integers += cell.bits
    elif cell.kind == FLOAT and summary.size == INTEGER_BYTES:
        total.count += 1
        spill(worker, total, FLOAT, cell.bits)
    else:
        add_to_sum(worker, total, cell)


@inlined
def add_under_lock(
    worker: Worker, total: RunningTotal, summary: AggregateColumn, cell: Cell
) -> None:
    place = address_of(total.count)
    attempts = 0
    while not atomic_read(address_of(worker.run.stop)):
        count = atomic_read(place) & ~LOCKED
        if atomic_replace(place, count, count | LOCKED):
            add_to_total(worker, total, summary, cell)
            atomic_write(place, total.count & ~LOCKED)
            return
        attempts += 1
        back_off(attempts)


@inlined
def add_input(
    worker: Worker, rows: RowArray, group: int, summary: AggregateColumn, cell: Cell, private: int
) -> None:
    """`private` is where this thread keeps the first groups' states, or 0 if it is alone."""
    if summary.better:
        if improve(worker, row_at(rows, group) + summary.column, cell, summary.better):
            mark_improved(worker, rows, group)
    elif summary.inputs:
        keep_input(worker, group, summary, cell)
    elif summary.key:
        follow_best_key(worker, rows, group, summary, cell)
    elif summary.seen:
        value = canonical_id(worker, intern_cell(worker, cell))
        count_if_new(worker, total_of(rows, group, summary), summary.seen, group, value)
    elif private and group >= PRIVATE_GROUPS:
        add_under_lock(worker, total_of(rows, group, summary), summary, cell)
    else:
        state = (private if private else rows.states.data) + group * rows.state_size
        add_to_total(worker, RunningTotal(state + summary.place), summary, cell)


@inlined
def private_states(worker: Worker, grouping: Grouping) -> int:
    """The first worker's are the groups' own. 0 if there are none, or memory has run out."""
    if not worker.number or not grouping.rows.state_size:
        return grouping.rows.states.data
    if not grouping.private[worker.number]:
        size = PRIVATE_GROUPS * grouping.rows.state_size
        grouping.private[worker.number] = allocate(worker, size)
    return grouping.private[worker.number]


@kernel
def add_to_groups(worker: Worker, grouping: Grouping, batch: Ids, cells: Cell, count: int) -> None:
    """Adds a batch of inputs to their groups.

    Each has a row of `batch` with its key, and a cell for each aggregate. A count's cell holds the
    number to add.
    """
    rows = grouping.rows
    groups = on_stack(Words, BATCH_ROWS)
    if not count or not find_groups(worker, rows, batch, count, groups):
        return
    private = 0
    lock = 0
    if worker.run.shared and grouping.exclusive:
        lock = worker.run.locks + GROUPING_LOCK
        acquire(lock)
    elif worker.run.shared:
        private = private_states(worker, grouping)
    for number in range(count):
        # Another thread may be writing to the states of the first groups.
        if not private or groups[number] >= PRIVATE_GROUPS:
            prefetch(state_of(rows, groups[number]).address)
    for number in range(0 if worker.run.stop else count):
        for at in range(grouping.summary_count):
            add_input(worker, rows, groups[number], grouping.summaries + at, cells, private)
            cells += 1
    if lock:
        release(lock)
    leave_rows(worker)


@kernel
def finish_column(worker: Worker, job: Finishing, data: int, start: int, stop: int) -> None:
    """A task that writes the totals of some groups into their rows."""
    grouping = job.grouping
    rows = grouping.rows
    summary = job.summary
    cell = on_stack(Cell, 1)
    total = on_stack(RunningTotal, 1)
    part = on_stack(RunningTotal, 1)
    clear_total(part)
    for group in range(start, stop):
        if not spend(worker, 1):
            return
        clear_total(total)
        copy_bytes(total.address, total_of(rows, group, summary).address, summary.size)
        for helper in range(1, worker.run.threads if group < PRIVATE_GROUPS else 0):
            if grouping.private[helper]:
                state = grouping.private[helper] + group * rows.state_size
                copy_bytes(part.address, state + summary.place, summary.size)
                merge_totals(worker, total, part)
        finish_total(worker, total, summary.method, job.aggregate, cell)
        row_at(rows, group)[summary.column] = intern_cell(worker, cell)


@kernel
def free_grouping(grouping: Grouping) -> None:
    for number in range(MAX_THREADS):
        c_free(grouping.private[number])
