"""Indexes over arrays of rows, which any number of threads can build together."""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    address_of,
    atomic_add,
    atomic_or,
    atomic_read,
    atomic_replace,
    atomic_swap_id,
    c_free,
    greater,
    lesser,
    on_stack,
    prefetch,
    unsigned_shift,
)
from deductdb.execution.native.jit.memory import EMBEDDED, Ids, Struct, Words
from deductdb.execution.native.runtime.buffers import (
    LOW_HALF,
    Buffer,
    allocate,
    free_buffer,
    free_table,
    grow_table,
    has_room,
    reserve,
    same_digest,
)
from deductdb.execution.native.runtime.gates import close_gate, enter_gate, leave_gate, open_gate
from deductdb.execution.native.runtime.rows.arrays import RowArray, rows_in_flight
from deductdb.execution.native.runtime.rows.keys import (
    BATCH_ROWS,
    KeyTable,
    digest_of_key,
    digest_rows,
    find_slot,
    same_key,
)
from deductdb.execution.native.runtime.worker import Worker, spend

IDS_PER_ROW = 4
"""Keys whose range is at most so many times the rows are looked up in an array."""


class HashIndex(Struct):
    """Chained: `heads` or `lookup` finds the last row of a key, and `earlier` the one before each.

    A chain is in the order of the rows only if one thread has built the index.
    """

    rows: RowArray
    lookup: Annotated[KeyTable, EMBEDDED]
    earlier: Annotated[Buffer, EMBEDDED]
    filter: Words
    """A Bloom filter of the hashed keys, with one hash and a byte for each slot. Most lookups in an
    inner loop find nothing, and this tells them from an eighth of the memory. Null where rows are
    also removed."""
    heads: Ids
    """For a key of one column, the `head_count` ids from `lowest` on, which are not hashed."""
    lowest: int
    head_count: int


@kernel
def cover_dense_keys(worker: Worker, index: HashIndex) -> None:
    """Gives an empty index on one column its `heads`, if the ids that it has now lie close."""
    rows = index.rows
    keys = Ids(rows.visible.data) + index.lookup.columns[0]
    lowest = LOW_HALF
    highest = 0
    for number in range(rows.visible.stop):
        key = keys[number * rows.width]
        lowest = lesser(lowest, key if key else lowest)
        highest = greater(highest, key)
    if highest and highest - lowest < IDS_PER_ROW * rows.visible.stop:
        index.heads = Ids(allocate(worker, (highest - lowest + 1) * 4))
        index.lowest = lowest
        index.head_count = highest - lowest + 1 if index.heads else 0


@inlined
def head_of(index: HashIndex, row: Ids) -> Ids:
    """Null if the row's key is one to hash."""
    place = row[index.lookup.columns[0]] - index.lowest
    return index.heads + place if place >= 0 and place < index.head_count else Ids(0)


@inlined
def filter_bit(index: HashIndex, digest: int) -> int:
    return unsigned_shift(digest & ~LOW_HALF, index.lookup.table.shift - 3)


@inlined
def add_to_filter(index: HashIndex, digest: int, shared: int) -> None:
    word = index.filter + (filter_bit(index, digest) >> 6)
    bit = 1 << (filter_bit(index, digest) & 63)
    if shared:
        atomic_or(word.address, bit)
    else:
        word[0] |= bit


@kernel
def grow_index(worker: Worker, index: HashIndex, extra: int) -> bool:
    table = index.lookup.table
    if not reserve(worker, index.earlier, index.rows.visible.stop * 4):
        return False
    if has_room(table, extra):
        return True
    if not grow_table(worker, table, extra):
        return False
    c_free(index.filter.address)
    index.filter = Words(allocate(worker, table.mask + 1))
    if not index.filter:
        free_table(table)
        return False
    for at in range(table.mask + 1):
        bit = filter_bit(index, table.slots[at])
        index.filter[bit >> 6] |= (table.slots[at] != 0) << (bit & 63)
    return True


@inlined
def enter_index(worker: Worker, index: HashIndex, count: int) -> bool:
    """As `enter_rows`."""
    if not worker.run.shared:
        return grow_index(worker, index, count)
    table = index.lookup.table
    flag = address_of(worker.adding)
    extra = rows_in_flight(worker)
    while not worker.run.stop and enter_gate(worker, table.gate, flag):
        if has_room(table, extra) and index.earlier.capacity >= index.rows.visible.stop * 4:
            return True
        if close_gate(worker, table.gate, flag):
            grow_index(worker, index, extra)
            open_gate(table.gate)
    return False


@inlined
def link_hashed(worker: Worker, index: HashIndex, ids: Ids, number: int, digest: int) -> int:
    """Makes a row the last of its key, and gives what was, as `last_match` does."""
    lookup = index.lookup
    width = index.rows.width
    row = ids + number * width
    linked = digest & ~LOW_HALF | number + 1
    while True:
        place = lookup.table.slots + find_slot(worker, lookup, ids, width, row, digest)
        slot = atomic_read(place.address)
        if not worker.run.shared:
            place[0] = linked
            return slot & LOW_HALF
        # A slot that was empty may just have gone to another key.
        known = ids + ((slot & LOW_HALF) - 1) * width
        is_own = not slot or (same_digest(slot, digest) and same_key(worker, lookup, known, row))
        if is_own and atomic_replace(place.address, slot, linked):
            return slot & LOW_HALF


@inlined
def link_batch(worker: Worker, index: HashIndex, ids: Ids, start: int, count: int) -> None:
    lookup = index.lookup
    width = index.rows.width
    batch = ids + start * width
    earlier = Ids(index.earlier.data) + start
    digests = on_stack(Words, BATCH_ROWS)
    if index.heads:
        for at in range(count):
            prefetch(head_of(index, batch + at * width).address)
    else:
        digest_rows(worker, lookup, ids, width, batch, count, digests)
    new_keys = 0
    for at in range(count):
        head = head_of(index, batch + at * width)
        if not head:
            if index.heads:
                digests[at] = digest_of_key(worker, lookup, batch + at * width)
            earlier[at] = link_hashed(worker, index, ids, start + at, digests[at])
            if not earlier[at]:
                add_to_filter(index, digests[at], worker.run.shared)
                new_keys += 1
        elif worker.run.shared:
            earlier[at] = atomic_swap_id(head.address, start + at + 1)
        else:
            earlier[at] = head[0]
            head[0] = start + at + 1
    if new_keys:
        atomic_add(address_of(lookup.table.used), new_keys)


@kernel
def index_rows(worker: Worker, index: HashIndex, ids: Ids, start: int, stop: int) -> None:
    """A task that adds visible rows to an index."""
    while start < stop:
        count = lesser(stop - start, BATCH_ROWS)
        if not spend(worker, count) or not enter_index(worker, index, count):
            return
        link_batch(worker, index, ids, start, count)
        leave_gate(address_of(worker.adding))
        start += count


@kernel
def last_match(worker: Worker, index: HashIndex, row: Ids) -> int:
    """One more than the number of the last row that has this one's key, or 0."""
    if index.heads and head_of(index, row):
        return head_of(index, row)[0]
    lookup = index.lookup
    if not lookup.table.used:
        return 0
    digest = digest_of_key(worker, lookup, row)
    bit = filter_bit(index, digest)
    if index.filter and not index.filter[bit >> 6] >> (bit & 63) & 1:
        return 0
    slot = find_slot(worker, lookup, Ids(index.rows.visible.data), index.rows.width, row, digest)
    return lookup.table.slots[slot] & LOW_HALF


@kernel
def free_index(index: HashIndex) -> None:
    free_table(index.lookup.table)
    free_buffer(index.earlier)
    c_free(index.heads.address)
    c_free(index.filter.address)
