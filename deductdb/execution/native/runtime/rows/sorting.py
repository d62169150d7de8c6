"""Sorts the rows of an array by several columns.

Comparing two values is slow, since it follows their ids into the dictionary. So each row gets an
*abbreviated key*: an integer made from one column, which never contradicts the order of its values.
Those are radix sorted. Each run of equal keys is then sorted by the next bytes of its text, or by
the next column. Only short runs, and those that keys cannot tell apart, are compared by value.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    as_bits,
    copy_bytes,
    greater,
    lesser,
    on_stack,
    prefetch,
    size_of,
    to_float,
    unsigned_shift,
    zero_bytes,
)
from deductdb.execution.native.jit.memory import Struct, Words
from deductdb.execution.native.runtime.buffers import allocate
from deductdb.execution.native.runtime.rows.arrays import RowArray, row_at
from deductdb.execution.native.runtime.values.comparison import EQUAL, GREATER, LESS, order_cells
from deductdb.execution.native.runtime.values.dictionary import (
    DECIMAL,
    FLOAT,
    INTEGER,
    TEXT,
    Cell,
    canonical_id,
    dictionary_of,
    entry_of,
    string_of,
    unpack,
)
from deductdb.execution.native.runtime.worker import Worker, spend

SHORT_RUN = 6
PREFETCHED_ROWS = 12
FEW_FOR_RADIX = 64
ABBREVIATED_BYTES = 7
DEEPEST_ABBREVIATION = 16
TEXT_KEYS, OTHER_KEYS, NULL_KEY = 1 << 60, 2 << 60, 3 << 60
"""Where the abbreviated keys of each kind begin. Those of numbers come first."""
NO_ABBREVIATION = -1
ALL_BUT_SIGN = (1 << 63) - 1


class SortEntry(Struct):
    key: int
    row: int


class Sorter(Struct):
    """A *level* is a place in the list of columns to sort by."""

    rows: RowArray
    columns: Words
    descending: Words
    nulls_first: int
    """Otherwise they come last, in either direction."""
    entries: SortEntry
    spare: SortEntry
    """As long as `entries`."""


@kernel
def list_entries(worker: Worker, sorter: Sorter) -> bool:
    """Gives each row an entry. The caller frees them."""
    count = sorter.rows.count
    sorter.entries = SortEntry(allocate(worker, 2 * count * size_of(SortEntry)))
    if not sorter.entries:
        return False
    sorter.spare = sorter.entries + count
    for number in range(count):
        (sorter.entries + number).row = number
    return True


@inlined
def sorted_value(sorter: Sorter, entry: SortEntry, level: int) -> int:
    return row_at(sorter.rows, entry.row)[sorter.columns[level]]


@inlined
def prefetch_ahead(sorter: Sorter, entries: SortEntry, at: int, count: int) -> None:
    """Sorted entries lead to rows all over memory."""
    if at + PREFETCHED_ROWS < count:
        prefetch(row_at(sorter.rows, (entries + (at + PREFETCHED_ROWS)).row).address)


@inlined
def copy_sort_entry(target: SortEntry, source: SortEntry) -> None:
    target.key = source.key
    target.row = source.row


@kernel
def order_entries(
    worker: Worker, sorter: Sorter, one: SortEntry, other: SortEntry, level: int, stop: int
) -> int:
    """Orders two rows by the levels from `level` up to `stop`."""
    cells = on_stack(Cell, 2)
    for at in range(level, stop):
        left = sorted_value(sorter, one, at)
        right = sorted_value(sorter, other, at)
        if left == right:
            continue
        if not left or not right:
            return LESS if (left != 0) != sorter.nulls_first else GREATER
        order = LESS if left < right else GREATER
        if greater(left, right) > dictionary_of(worker).small:
            unpack(dictionary_of(worker), cells, canonical_id(worker, left))
            unpack(dictionary_of(worker), cells + 1, canonical_id(worker, right))
            order = order_cells(worker, cells, cells + 1)
        if order != EQUAL:
            return LESS + GREATER - order if sorter.descending[at] else order
    return EQUAL


@inlined
def abbreviate(worker: Worker, value: int, depth: int) -> int:
    """The key of a value that is not null. That of text skips `depth` pieces of it."""
    cell = on_stack(Cell, 1)
    dictionary = dictionary_of(worker)
    unpack(dictionary, cell, value)
    if cell.kind == INTEGER or cell.kind == FLOAT:
        bits = as_bits(to_float(cell.bits)) if cell.kind == INTEGER else cell.bits
        return unsigned_shift(~bits if bits < 0 else bits | ~ALL_BUT_SIGN, 4)
    if cell.kind != TEXT:
        return NO_ABBREVIATION if cell.kind == DECIMAL else OTHER_KEYS
    entry = entry_of(dictionary, value)
    text = string_of(dictionary, entry)
    key = 0
    for at in range(depth * ABBREVIATED_BYTES, (depth + 1) * ABBREVIATED_BYTES):
        key = key << 8 | (text[at] if at < entry.detail else 0)
    return TEXT_KEYS + key


@kernel
def radix_sort(entries: SortEntry, spare: SortEntry, count: int) -> None:
    """By key, a byte at a time. Bytes in which all keys agree are skipped."""
    differing = 0
    for at in range(count):
        differing |= (entries + at).key ^ entries.key
    starts = on_stack(Words, 257)
    source = entries
    for shift in range(62):
        if not differing >> shift & 1:
            continue
        differing &= ~(255 << shift)
        zero_bytes(starts.address, 257 * 8)
        for at in range(count):
            starts[((source + at).key >> shift & 255) + 1] += 1
        for digit in range(256):
            starts[digit + 1] += starts[digit]
        target = spare if source.address == entries.address else entries
        for at in range(count):
            digit = (source + at).key >> shift & 255
            copy_sort_entry(target + starts[digit], source + at)
            starts[digit] += 1
        source = target
    if source.address != entries.address:
        copy_bytes(entries.address, source.address, count * size_of(SortEntry))


@kernel
def insertion_sort(entries: SortEntry, count: int) -> None:
    moved = on_stack(SortEntry, 1)
    for number in range(1, count):
        copy_sort_entry(moved, entries + number)
        at = number
        while at and (entries + (at - 1)).key > moved.key:
            copy_sort_entry(entries + at, entries + (at - 1))
            at -= 1
        copy_sort_entry(entries + at, moved)


@kernel
def merge_sort(
    worker: Worker, sorter: Sorter, entries: SortEntry, count: int, level: int, stop: int
) -> None:
    if count < 2 or not spend(worker, count):
        return
    middle = count >> 1
    merge_sort(worker, sorter, entries, middle, level, stop)
    merge_sort(worker, sorter, entries + middle, count - middle, level, stop)
    left = 0
    right = middle
    for at in range(0 if worker.run.stop else count):
        from_left = right == count
        if left < middle and right < count:
            order = order_entries(worker, sorter, entries + left, entries + right, level, stop)
            from_left = order != GREATER
        copy_sort_entry(sorter.spare + at, entries + (left if from_left else right))
        left += from_left
        right += 1 - from_left
    copy_bytes(entries.address, sorter.spare.address, (left + right - middle) * size_of(SortEntry))


@kernel
def sort_entries(
    worker: Worker,
    sorter: Sorter,
    entries: SortEntry,
    count: int,
    level: int,
    stop: int,
    depth: int,
) -> None:
    """Sorts by the levels from `level` up to `stop`. `depth` is 0 unless the caller is this."""
    if count < 2 or level == stop or not spend(worker, count):
        return
    abbreviated = count > SHORT_RUN and depth < DEEPEST_ABBREVIATION
    null_key = 0 if sorter.nulls_first else NULL_KEY
    for at in range(count if abbreviated else 0):
        prefetch_ahead(sorter, entries, at, count)
        value = canonical_id(worker, sorted_value(sorter, entries + at, level))
        key = abbreviate(worker, value, depth) if value else null_key
        abbreviated = abbreviated and key != NO_ABBREVIATION
        (entries + at).key = NULL_KEY - 1 - key if value and sorter.descending[level] else key
    if not abbreviated:
        merge_sort(worker, sorter, entries, count, level, stop)
        return
    if count < FEW_FOR_RADIX:
        insertion_sort(entries, count)
    else:
        radix_sort(entries, sorter.spare, count)
    start = 0
    while start < count:
        first = entries + start
        size = 1
        prefetch_ahead(sorter, entries, start, count)
        while start + size < count and (first + size).key == first.key:
            prefetch_ahead(sorter, entries, start + size, count)
            size += 1
        start += size
        if size == 1:
            continue
        alike = 1
        while alike < size and sorted_value(sorter, first + alike, level) == sorted_value(
            sorter, first, level
        ):
            alike += 1
        key = NULL_KEY - 1 - first.key if sorter.descending[level] else first.key
        if alike == size:
            sort_entries(worker, sorter, first, size, level + 1, stop, 0)
        elif key & NULL_KEY == TEXT_KEYS:
            sort_entries(worker, sorter, first, size, level, stop, depth + 1)
        else:
            merge_sort(worker, sorter, first, size, level, stop)


@kernel
def run_length(worker: Worker, sorter: Sorter, entries: SortEntry, count: int, stop: int) -> int:
    """How many sorted entries agree with the first in the levels up to `stop`."""
    # Galloping reads few rows of a long run, and each read may miss the cache.
    size = 1
    step = 1
    while size < count:
        probe = lesser(size + step, count) - 1
        if order_entries(worker, sorter, entries, entries + probe, 0, stop) == EQUAL:
            size = probe + 1
            step *= 2
        elif step == 1:
            break
        else:
            step = 1
    return size
