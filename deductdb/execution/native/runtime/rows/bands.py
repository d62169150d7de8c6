"""An index for joins on inequalities: one column at most a value, one at least a value.

Rows are sorted by the first. Beside each is the greatest value of the second so far, so both ends
of the band of rows that can match are found by bisection. The two may be the same column.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    address_of,
    atomic_add,
    atomic_read,
    atomic_write,
    c_free,
    copy_bytes,
    lesser,
    on_stack,
)
from deductdb.execution.native.jit.memory import Ids, Struct
from deductdb.execution.native.runtime.buffers import Extent, allocate
from deductdb.execution.native.runtime.rows.arrays import RowArray, row_at
from deductdb.execution.native.runtime.values.comparison import (
    EQUAL,
    GREATER,
    LESS,
    YES,
    compare_cells,
    compare_ids,
)
from deductdb.execution.native.runtime.values.dictionary import FAILED, Cell, load_cell
from deductdb.execution.native.runtime.worker import Worker, spend

SCANS_BEFORE_SORTING = 32
"""Sorting costs about as much, and a join with a few rows never needs it."""


class SortedRows(Struct):
    rows: RowArray
    capped: int
    floored: int
    scans: int
    ready: int
    count: int
    order: Ids
    """The numbers of the rows that have no null in either column."""
    greatest: Ids


@inlined
def merge_runs(worker: Worker, bands: SortedRows, start: int, middle: int, stop: int) -> None:
    """`greatest` serves as spare room until the rows are in order."""
    order = bands.order
    left = start
    right = middle
    for at in range(start, stop):
        from_left = right == stop
        if left < middle and right < stop:
            one = row_at(bands.rows, order[left])[bands.capped]
            other = row_at(bands.rows, order[right])[bands.capped]
            from_left = compare_ids(worker, one, other, LESS | EQUAL) == YES
        bands.greatest[at] = order[left if from_left else right]
        left += from_left
        right += 1 - from_left
        if not spend(worker, 1):
            return
    copy_bytes((order + start).address, (bands.greatest + start).address, (stop - start) * 4)


@kernel
def sort_bands(worker: Worker, bands: SortedRows) -> None:
    rows = bands.rows
    bands.order = Ids(allocate(worker, rows.count * 8))
    if not bands.order:
        return
    bands.greatest = bands.order + rows.count
    count = 0
    for number in range(rows.count):
        bands.order[count] = number
        row = row_at(rows, number)
        count += row[bands.capped] != 0 and row[bands.floored] != 0
    run = 1
    while run < count:
        start = 0
        while start + run < count and not worker.run.stop:
            merge_runs(worker, bands, start, start + run, lesser(start + 2 * run, count))
            start += 2 * run
        run *= 2
    best = 0
    for at in range(0 if worker.run.stop else count):
        value = row_at(rows, bands.order[at])[bands.floored]
        if not best or compare_ids(worker, value, best, GREATER) == YES:
            best = value
        bands.greatest[at] = best
    bands.count = count
    atomic_write(address_of(bands.ready), not worker.run.stop)


@kernel
def first_beyond(worker: Worker, bands: SortedRows, bound: Cell, is_floor: bool) -> int:
    """The first place that is past the cap, or that reaches the floor."""
    value = on_stack(Cell, 1)
    start = 0
    stop = bands.count
    while start < stop:
        at = (start + stop) >> 1
        known = (
            bands.greatest[at] if is_floor else row_at(bands.rows, bands.order[at])[bands.capped]
        )
        load_cell(worker, value, known)
        if compare_cells(worker, value, bound, LESS if is_floor else LESS | EQUAL) == YES:
            start = at + 1
        else:
            stop = at
    return start


@kernel
def find_band(worker: Worker, bands: SortedRows, floor: Cell, cap: Cell, out: Extent) -> None:
    """Places in an order of the rows, or with no data, their numbers. A bound may be absent."""
    out.data = 0
    out.start = 0
    out.stop = bands.rows.count
    if not atomic_read(address_of(bands.ready)):
        if atomic_add(address_of(bands.scans), 1) == SCANS_BEFORE_SORTING:
            sort_bands(worker, bands)
        return
    out.data = bands.order.address
    out.stop = bands.count
    if floor and floor.kind != FAILED:
        out.start = first_beyond(worker, bands, floor, True)
    if cap and cap.kind != FAILED:
        out.stop = first_beyond(worker, bands, cap, False)


@kernel
def free_bands(bands: SortedRows) -> None:
    c_free(bands.order.address)
