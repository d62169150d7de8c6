"""An index for band and interval joins: inequalities, after any equalities.

One column has an upper bound and one, perhaps the same, a lower bound. Rows are sorted by their
key and then by the first. Binary search finds the last row within the upper bound, and a cursor
walks back from it. Each row points to the nearest earlier one with more in the second column, so
the cursor jumps over rows that fall short of the lower bound.

A relation that still grows is kept as sorted runs, one for each bit of its size. New rows then
cost a logarithm each. Rows only become visible between rounds, so the index is never read while
it is brought up to date: until it covers them all, cursors go through every row of their key.
"""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    address_of,
    atomic_add,
    atomic_read,
    atomic_write,
    copy_bytes,
    lesser,
    on_stack,
)
from deductdb.execution.native.jit.memory import EMBEDDED, Ids, Struct
from deductdb.execution.native.runtime.buffers import Buffer, extend, free_buffer
from deductdb.execution.native.runtime.rows.arrays import RowArray
from deductdb.execution.native.runtime.rows.indexes import HashIndex
from deductdb.execution.native.runtime.values.comparison import (
    EQUAL,
    GREATER,
    LESS,
    YES,
    compare_cells,
    compare_ids,
)
from deductdb.execution.native.runtime.values.dictionary import (
    FAILED,
    INTEGER,
    Cell,
    fill,
    load_cell,
)
from deductdb.execution.native.runtime.worker import Worker, spend

SCANS_BEFORE_SORTING = 24
"""Sorting costs about as much as so many full scans, so it is put off until then."""
LONG_SCAN = 32
"""Rows are counted towards that so many at a time. Keys with fewer rows need no sorting."""
MODEST_NUMBER = 2**60
"""A sum of a few numbers below this cannot overflow."""


class SortedRows(Struct):
    rows: RowArray
    keys: HashIndex
    """A null pointer if the join has no equality."""
    upper_bounded: int
    lower_bounded: int
    growing: int
    needs_modest_numbers: int
    """The bounds were solved from sums, which must not fail for a row that is skipped."""
    unsigned: int
    """Then a negative number is not modest either."""
    scanned: int
    claims: int
    covered: int
    """How many of the relation's rows have been sorted in."""
    count: int
    order: Annotated[Buffer, EMBEDDED]
    """The numbers of the rows that have no null in either column."""
    higher: Annotated[Buffer, EMBEDDED]
    """For each position, one more than that of the row that it points to."""
    groups: Annotated[Buffer, EMBEDDED]
    """For each row, the number of the first with its key."""


class BandCursor(Struct):
    lower: Cell
    upper: Cell
    is_sorted: int
    group: int
    start: int
    """Where the current run begins."""
    at: int
    """One more than the next position or, if the rows are not sorted, the next row's number."""
    steps: int


@inlined
def banded_value(bands: SortedRows, number: int, column: int) -> int:
    return Ids(bands.rows.visible.data)[number * bands.rows.width + column]


@inlined
def run_start(bands: SortedRows, stop: int) -> int:
    return stop & (stop - 1) if bands.growing else 0


@inlined
def merge_runs(worker: Worker, bands: SortedRows, start: int, middle: int, stop: int) -> None:
    """One step of a merge sort, which uses `higher` as its temporary array."""
    order = Ids(bands.order.data)
    merged = Ids(bands.higher.data)
    groups = Ids(bands.groups.data)
    left = start
    right = middle
    for at in range(start, stop):
        from_left = right == stop
        if left < middle and right < stop:
            from_left = groups[order[left]] < groups[order[right]]
            if groups[order[left]] == groups[order[right]]:
                one = banded_value(bands, order[left], bands.upper_bounded)
                other = banded_value(bands, order[right], bands.upper_bounded)
                from_left = compare_ids(worker, one, other, LESS | EQUAL) == YES
        merged[at] = order[left if from_left else right]
        left += from_left
        right += 1 - from_left
        if not spend(worker, 1):
            return
    copy_bytes((order + start).address, (merged + start).address, (stop - start) * 4)


@kernel
def link_run(worker: Worker, bands: SortedRows, start: int, stop: int) -> None:
    order = Ids(bands.order.data)
    higher = Ids(bands.higher.data)
    for at in range(start, stop):
        value = banded_value(bands, order[at], bands.lower_bounded)
        link = at
        while link > start:
            other = banded_value(bands, order[link - 1], bands.lower_bounded)
            if compare_ids(worker, other, value, GREATER) == YES:
                break
            link = higher[link - 1]
        higher[at] = link


@kernel
def is_modest(worker: Worker, bands: SortedRows, value: int) -> bool:
    cells = on_stack(Cell, 3)
    load_cell(worker, cells, value)
    fill(cells + 1, INTEGER, -1 if bands.unsigned else -MODEST_NUMBER)
    fill(cells + 2, INTEGER, MODEST_NUMBER)
    above = compare_cells(worker, cells, cells + 1, GREATER) == YES
    return above and compare_cells(worker, cells, cells + 2, LESS) == YES


@kernel
def append_to_bands(worker: Worker, bands: SortedRows) -> bool:
    """Lists the rows that are not yet covered. False if the index cannot be used."""
    size = (bands.rows.visible.stop - bands.covered) * 4
    if not extend(worker, bands.order, size) or not extend(worker, bands.higher, size):
        return False
    if not extend(worker, bands.groups, size):
        return False
    groups = Ids(bands.groups.data)
    for number in range(bands.covered, bands.rows.visible.stop):
        groups[number] = 0
        if bands.keys:
            earlier = Ids(bands.keys.earlier.data)[number]
            groups[number] = groups[earlier - 1] if earlier else number
        one = banded_value(bands, number, bands.upper_bounded)
        other = banded_value(bands, number, bands.lower_bounded)
        if one and other:
            needed = bands.needs_modest_numbers
            if needed and not (is_modest(worker, bands, one) and is_modest(worker, bands, other)):
                return False
            Ids(bands.order.data)[bands.count] = number
            bands.count += 1
    return True


@kernel
def sort_bands(worker: Worker, bands: SortedRows) -> bool:
    old = bands.count
    if not append_to_bands(worker, bands):
        return False
    count = bands.count
    run = 1
    while run < count:
        start = old & -(2 * run)
        least = 2 * run if bands.growing else run + 1
        while start + least <= count and not worker.run.stop:
            merge_runs(worker, bands, start, start + run, lesser(start + 2 * run, count))
            start += 2 * run
        run *= 2
    while count > old and not worker.run.stop:
        link_run(worker, bands, run_start(bands, count), count)
        count = run_start(bands, count)
    return not worker.run.stop


@kernel
def update_bands(worker: Worker, bands: SortedRows) -> None:
    """One thread sorts, while others go on scanning. If it fails, it keeps its claim."""
    rows = bands.rows.visible.stop
    if atomic_add(address_of(bands.claims), 1):
        return
    if atomic_read(address_of(bands.covered)) == rows or sort_bands(worker, bands):
        atomic_write(address_of(bands.covered), rows)
        atomic_write(address_of(bands.claims), 0)


@inlined
def open_band(
    worker: Worker, bands: SortedRows, cursor: BandCursor, last: int, lower: Cell, upper: Cell
) -> None:
    """`last` is one more than the number of the key's last row. A bound may be a null pointer."""
    rows = bands.rows.visible.stop
    covered = atomic_read(address_of(bands.covered))
    if last and covered != rows and (covered or bands.scanned > SCANS_BEFORE_SORTING * rows):
        update_bands(worker, bands)
    cursor.at = last
    cursor.steps = 0
    cursor.is_sorted = last != 0 and atomic_read(address_of(bands.covered)) == rows
    if cursor.is_sorted:
        cursor.group = Ids(bands.groups.data)[last - 1]
        cursor.lower = lower if lower and lower.kind != FAILED else Cell(0)
        cursor.upper = upper if upper and upper.kind != FAILED else Cell(0)
        cursor.start = bands.count
        cursor.at = bands.count


@inlined
def enter_run(worker: Worker, bands: SortedRows, cursor: BandCursor, value: Cell) -> None:
    """Moves to the run before the current one, just after its rows that may match."""
    stop = cursor.start
    start = run_start(bands, stop)
    cursor.start = start
    while start < stop:
        at = (start + stop) >> 1
        number = Ids(bands.order.data)[at]
        group = Ids(bands.groups.data)[number]
        within = group <= cursor.group
        if group == cursor.group and cursor.upper:
            load_cell(worker, value, banded_value(bands, number, bands.upper_bounded))
            within = compare_cells(worker, value, cursor.upper, LESS | EQUAL) == YES
        if within:
            start = at + 1
        else:
            stop = at
    cursor.at = start


@kernel
def next_sorted_row(worker: Worker, bands: SortedRows, cursor: BandCursor) -> int:
    value = on_stack(Cell, 1)
    while cursor.at > 0:
        at = cursor.at - 1
        number = Ids(bands.order.data)[at]
        if at < cursor.start or Ids(bands.groups.data)[number] != cursor.group:
            enter_run(worker, bands, cursor, value)
            continue
        cursor.at = at
        if not cursor.lower:
            return number + 1
        load_cell(worker, value, banded_value(bands, number, bands.lower_bounded))
        if compare_cells(worker, value, cursor.lower, GREATER | EQUAL) == YES:
            return number + 1
        cursor.at = Ids(bands.higher.data)[at]
    return 0


@inlined
def next_in_band(worker: Worker, bands: SortedRows, cursor: BandCursor) -> int:
    """One more than the number of the next row that may match, or 0."""
    if cursor.is_sorted:
        return next_sorted_row(worker, bands, cursor)
    match = cursor.at
    if match:
        cursor.at = Ids(bands.keys.earlier.data)[match - 1] if bands.keys else match - 1
        cursor.steps += 1
        if not cursor.steps & (LONG_SCAN - 1):
            atomic_add(address_of(bands.scanned), LONG_SCAN)
    return match


@kernel
def free_bands(bands: SortedRows) -> None:
    free_buffer(bands.order)
    free_buffer(bands.higher)
    free_buffer(bands.groups)
