"""Aggregates, and hash aggregation of batches of rows.

A sum is exact. It is kept as an integer and two floats, and what those cannot hold is *spilled* to
a list in Python.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    as_bits,
    as_float,
    magnitude,
    on_stack,
    prefetch,
    size_of,
    sum_overflows,
    to_float,
    zero_bytes,
)
from deductdb.execution.native.jit.memory import Ids, Struct, Words
from deductdb.execution.native.runtime.rows.arrays import (
    BATCH_ROWS,
    RowArray,
    add_rows,
    append_blank_rows,
    find_groups,
    group_mark,
    mark_improved,
    row_at,
    state_of,
)
from deductdb.execution.native.runtime.values.arithmetic import fits_float
from deductdb.execution.native.runtime.values.comparison import EQUAL, LESS, order_cells
from deductdb.execution.native.runtime.values.dictionary import (
    FLOAT,
    INTEGER,
    NULL,
    Cell,
    canonical_id,
    dictionary_of,
    fill,
    intern_cell,
    intern_integer,
    unpack,
)
from deductdb.execution.native.runtime.worker import SPILL, TOTAL, Worker, call_python, spend

COUNT, SUM, AVERAGE = range(3)
FAR_FROM_OVERFLOW = 1e280


class RunningTotal(Struct):
    """The state of a count, sum or average."""

    count: int
    integers: int
    high: float
    low: float
    """What rounding has left out of `high`."""
    has_floats: int
    spilled: int
    """The number of Python's list of further addends, or 0."""


@kernel
def clear_total(total: RunningTotal) -> None:
    zero_bytes(total.address, size_of(RunningTotal))


@inlined
def rounding_error(left: float, right: float) -> float:
    """What `left + right` lacks of the exact sum (Knuth's two-sum)."""
    total = left + right
    from_right = total - left
    return (left - (total - from_right)) + (right - from_right)


@kernel
def spill(worker: Worker, total: RunningTotal, kind: int, bits: int) -> None:
    cell = on_stack(Cell, 1)
    fill(cell, kind, bits)
    total.spilled = call_python(worker, SPILL, total.spilled, cell.address, 0)


@kernel
def add_to_sum(worker: Worker, total: RunningTotal, cell: Cell) -> None:
    if cell.kind == NULL:
        return
    total.count += 1
    if cell.kind == INTEGER:
        if sum_overflows(total.integers, cell.bits):
            spill(worker, total, INTEGER, total.integers)
            total.integers = 0
        total.integers += cell.bits
    elif cell.kind == FLOAT and magnitude(as_float(cell.bits)) < FAR_FROM_OVERFLOW:
        total.has_floats = 1
        error = rounding_error(total.high, as_float(cell.bits))
        total.high += as_float(cell.bits)
        rest = rounding_error(total.low, error)
        total.low += error
        if rest != 0.0:
            spill(worker, total, FLOAT, as_bits(rest))
    else:
        spill(worker, total, cell.kind, cell.bits)


@kernel
def count_if_new(
    worker: Worker, total: RunningTotal, seen: RowArray, group: int, value: int
) -> None:
    pair = on_stack(Ids, 2)
    pair[0] = group
    pair[1] = value
    total.count -= seen.count
    add_rows(worker, seen, pair, value != 0)
    total.count += seen.count


@kernel
def improve(worker: Worker, best: Ids, cell: Cell, better: int) -> bool:
    """Replaces the id at `best` if the cell is better, and says whether it was."""
    if cell.kind == NULL:
        return False
    if best[0]:
        known = on_stack(Cell, 1)
        unpack(dictionary_of(worker), known, best[0])
        if order_cells(worker, cell, known) != better:
            return False
    best[0] = intern_cell(worker, cell)
    return True


@kernel
def finish_total(
    worker: Worker, total: RunningTotal, method: int, aggregate: int, out: Cell
) -> None:
    """Computes the result. Hard cases go to Python, which knows them by `aggregate`."""
    fill(out, NULL, 0)
    whole = to_float(total.integers)
    rest = rounding_error(total.high, whole)
    exact = fits_float(total.integers) and rounding_error(total.low, rest) == 0.0
    number = (total.high + whole) + (total.low + rest)
    if method == COUNT:
        fill(out, INTEGER, total.count)
    elif method == SUM and not total.spilled and not total.has_floats:
        fill(out, INTEGER, total.integers)
    elif total.spilled or not exact:
        call_python(worker, TOTAL, aggregate, out.address, total.address)
    elif method == SUM:
        fill(out, FLOAT, as_bits(number))
    elif total.count:
        fill(out, FLOAT, as_bits(number / to_float(total.count)))


class AggregateColumn(Struct):
    """One aggregated column."""

    column: int
    better: int
    """For a minimum or a maximum, which is kept in the row: the order that improves it."""
    method: int
    place: int
    """For any other: the index of its `RunningTotal` in the row's aggregate state."""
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


@inlined
def total_of(rows: RowArray, group: int, summary: AggregateColumn) -> RunningTotal:
    return RunningTotal(state_of(rows, group).address + summary.place * size_of(RunningTotal))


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
def add_input(
    worker: Worker, rows: RowArray, group: int, summary: AggregateColumn, cell: Cell
) -> None:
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
    elif summary.method == COUNT:
        total_of(rows, group, summary).count += cell.bits
    else:
        add_to_sum(worker, total_of(rows, group, summary), cell)


@kernel
def add_to_groups(worker: Worker, grouping: Grouping, batch: Ids, cells: Cell, count: int) -> None:
    """Adds a batch of inputs to their groups.

    Each has a row of `batch` with its key, and a cell for each aggregate. A count's cell holds the
    number to add.
    """
    rows = grouping.rows
    groups = on_stack(Words, BATCH_ROWS)
    if not find_groups(worker, rows, batch, count, groups):
        return
    for number in range(count):
        prefetch(state_of(rows, groups[number]).address)
    for number in range(count):
        for at in range(grouping.summary_count):
            add_input(worker, rows, groups[number], grouping.summaries + at, cells)
            cells += 1


@kernel
def finish_column(worker: Worker, rows: RowArray, summary: AggregateColumn, aggregate: int) -> None:
    """Writes the totals into the rows that are not yet visible."""
    cell = on_stack(Cell, 1)
    for group in range(rows.visible.stop, rows.count):
        if not spend(worker, 1):
            return
        finish_total(worker, total_of(rows, group, summary), summary.method, aggregate, cell)
        row_at(rows, group)[summary.column] = intern_cell(worker, cell)
