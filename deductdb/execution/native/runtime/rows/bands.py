"""An index for band and interval joins, which have only inequalities.

One column has an upper bound and one, perhaps the same, a lower bound. Rows are sorted by the
first, and beside each is the running maximum of the second. Both ends of the *band* of rows that
can match are then found by binary search.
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
"""Sorting costs about as much as so many full scans, so it is put off until then."""


class SortedRows(Struct):
    rows: RowArray
    upper_bounded: int
    lower_bounded: int
    scans: int
    ready: int
    count: int
    order: Ids
    """The numbers of the rows that have no null in either column."""
    greatest: Ids


@inlined
def merge_runs(worker: Worker, bands: SortedRows, start: int, middle: int, stop: int) -> None:
    """One step of a merge sort, which uses `greatest` as its temporary array."""
    order = bands.order
    left = start
    right = middle
    for at in range(start, stop):
        from_left = right == stop
        if left < middle and right < stop:
            one = row_at(bands.rows, order[left])[bands.upper_bounded]
            other = row_at(bands.rows, order[right])[bands.upper_bounded]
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
        count += row[bands.upper_bounded] != 0 and row[bands.lower_bounded] != 0
    run = 1
    while run < count:
        start = 0
        while start + run < count and not worker.run.stop:
            merge_runs(worker, bands, start, start + run, lesser(start + 2 * run, count))
            start += 2 * run
        run *= 2
    best = 0
    for at in range(0 if worker.run.stop else count):
        value = row_at(rows, bands.order[at])[bands.lower_bounded]
        if not best or compare_ids(worker, value, best, GREATER) == YES:
            best = value
        bands.greatest[at] = best
    bands.count = count
    atomic_write(address_of(bands.ready), not worker.run.stop)


@kernel
def first_beyond(worker: Worker, bands: SortedRows, bound: Cell, is_lower: bool) -> int:
    """The first position that reaches the lower bound, or that is past the upper one."""
    value = on_stack(Cell, 1)
    start = 0
    stop = bands.count
    while start < stop:
        at = (start + stop) >> 1
        known = (
            bands.greatest[at]
            if is_lower
            else row_at(bands.rows, bands.order[at])[bands.upper_bounded]
        )
        load_cell(worker, value, known)
        if compare_cells(worker, value, bound, LESS if is_lower else LESS | EQUAL) == YES:
            start = at + 1
        else:
            stop = at
    return start


@kernel
def find_band(worker: Worker, bands: SortedRows, lower: Cell, upper: Cell, out: Extent) -> None:
    """Gives the positions in `order` to scan, or before sorting, all row numbers and no data.

    Either bound may be a null pointer.
    """
    out.data = 0
    out.start = 0
    out.stop = bands.rows.count
    if not atomic_read(address_of(bands.ready)):
        if atomic_add(address_of(bands.scans), 1) == SCANS_BEFORE_SORTING:
            sort_bands(worker, bands)
        return
    out.data = bands.order.address
    out.stop = bands.count
    if lower and lower.kind != FAILED:
        out.start = first_beyond(worker, bands, lower, True)
    if upper and upper.kind != FAILED:
        out.stop = first_beyond(worker, bands, upper, False)


@kernel
def free_bands(bands: SortedRows) -> None:
    c_free(bands.order.address)
