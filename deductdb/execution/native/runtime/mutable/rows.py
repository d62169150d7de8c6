"""Arrays of rows that stay dense under removal: the last row moves into the gap.

Their hash indexes are chained both ways, so a row leaves its chain at once however long that is.
"""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import copy_bytes, lesser, on_stack, prefetch
from deductdb.execution.native.jit.memory import EMBEDDED, Ids, Struct, Words
from deductdb.execution.native.runtime.buffers import (
    LOW_HALF,
    Buffer,
    HashTable,
    allocate,
    free_buffer,
    make_room,
    reserve,
    table_home,
)
from deductdb.execution.native.runtime.rows.arrays import RowArray, row_at
from deductdb.execution.native.runtime.rows.indexes import HashIndex, free_index
from deductdb.execution.native.runtime.rows.keys import (
    BATCH_ROWS,
    digest_of_key,
    digest_rows,
    find_slot,
)
from deductdb.execution.native.runtime.worker import Worker, spend


class LinkedIndex(Struct):
    index: Annotated[HashIndex, EMBEDDED]
    later: Annotated[Buffer, EMBEDDED]
    """The reverse of `index.earlier`."""
    next: int
    """The address of another index of the same rows, or 0."""


@inlined
def set_row_count(rows: RowArray, count: int) -> None:
    rows.count = count
    rows.ids.size = count * rows.width * 4
    rows.visible.data = rows.ids.data
    rows.visible.stop = count


@kernel
def push_rows(worker: Worker, rows: RowArray, first: Ids, count: int) -> bool:
    """Appends copies of some rows, which are visible at once."""
    if not reserve(worker, rows.ids, count * rows.width * 4):
        return False
    copy_bytes(row_at(rows, rows.count).address, first.address, count * rows.width * 4)
    set_row_count(rows, rows.count + count)
    return True


@inlined
def slot_for(worker: Worker, index: HashIndex, row: Ids, digest: int) -> Words:
    ids = Ids(index.rows.ids.data)
    at = find_slot(worker, index.lookup, ids, index.rows.width, row, digest)
    return index.lookup.table.slots + at


@kernel
def slot_of_row(worker: Worker, index: HashIndex, row: Ids) -> Words:
    return slot_for(worker, index, row, digest_of_key(worker, index.lookup, row))


@inlined
def home_slot(worker: Worker, index: HashIndex, row: Ids) -> Words:
    table = index.lookup.table
    return table.slots + table_home(table, digest_of_key(worker, index.lookup, row))


@inlined
def prefetch_links(linked: LinkedIndex, slot: int) -> None:
    """For the row that a slot of the first index points to."""
    number = (slot & LOW_HALF) - 1
    prefetch(row_at(linked.index.rows, number).address)
    while linked:
        prefetch(linked.index.earlier.data + number * 4)
        prefetch(linked.later.data + number * 4)
        linked = LinkedIndex(linked.next)


@kernel
def link_row(worker: Worker, linked: LinkedIndex, number: int, digest: int) -> None:
    index = linked.index
    slot = slot_for(worker, index, row_at(index.rows, number), digest)
    earlier = slot[0] & LOW_HALF
    slot[0] = digest & ~LOW_HALF | number + 1
    Ids(index.earlier.data)[number] = earlier
    if earlier:
        Ids(linked.later.data)[earlier - 1] = number + 1
    else:
        index.lookup.table.used += 1


@kernel
def link_all_rows(worker: Worker, linked: LinkedIndex) -> None:
    """Builds an index."""
    index = linked.index
    rows = index.rows
    # Pages that stay zero take no memory, as all do where no two rows have the same key.
    linked.later.data = allocate(worker, rows.count * 4)
    if not linked.later.data or not reserve(worker, index.earlier, rows.count * 4):
        return
    linked.later.capacity = rows.count * 4
    digests = on_stack(Words, BATCH_ROWS)
    start = 0
    while start < rows.count:
        count = lesser(rows.count - start, BATCH_ROWS)
        if not spend(worker, count) or not make_room(worker, index.lookup.table, count):
            return
        batch = row_at(rows, start)
        digest_rows(worker, index.lookup, Ids(rows.ids.data), rows.width, batch, count, digests)
        for at in range(count):
            link_row(worker, linked, start + at, digests[at])
        start += count


@kernel
def insert_row(worker: Worker, first: LinkedIndex, row: Ids) -> bool:
    """Adds a row to an array and all its indexes, or else to none."""
    rows = first.index.rows
    number = rows.count
    size = (number + 1) * 4
    linked = first
    while linked:
        index = linked.index
        has_links = reserve(worker, index.earlier, size) and reserve(worker, linked.later, size)
        if not has_links or not make_room(worker, index.lookup.table, 1):
            return False
        linked = LinkedIndex(linked.next)
    if not push_rows(worker, rows, row, 1):
        return False
    linked = first
    while linked:
        Ids(linked.later.data)[number] = 0
        link_row(worker, linked, number, digest_of_key(worker, linked.index.lookup, row))
        linked = LinkedIndex(linked.next)
    return True


@inlined
def empty_slot(table: HashTable, slot: Words) -> None:
    """Shifts back the slots that follow, where their searches would otherwise end at the gap."""
    gap = (slot.address - table.slots.address) >> 3
    at = (gap + 1) & table.mask
    while table.slots[at]:
        if (at - table_home(table, table.slots[at])) & table.mask >= (at - gap) & table.mask:
            table.slots[gap] = table.slots[at]
            gap = at
        at = (at + 1) & table.mask
    table.slots[gap] = 0
    table.used -= 1


@kernel
def relink(worker: Worker, linked: LinkedIndex, number: int, down: int, up: int) -> None:
    """Makes what pointed down its chain to a row point to `down`, and what pointed up to `up`."""
    index = linked.index
    earlier = Ids(index.earlier.data)[number]
    later = Ids(linked.later.data)[number]
    if earlier:
        Ids(linked.later.data)[earlier - 1] = up
    if later:
        Ids(index.earlier.data)[later - 1] = down
        return
    slot = slot_of_row(worker, index, row_at(index.rows, number))
    if down:
        slot[0] = slot[0] & ~LOW_HALF | down
    else:
        empty_slot(index.lookup.table, slot)


@kernel
def remove_row(worker: Worker, first: LinkedIndex, number: int) -> None:
    rows = first.index.rows
    last = rows.count - 1
    linked = first
    while linked:
        earlier = Ids(linked.index.earlier.data)
        later = Ids(linked.later.data)
        relink(worker, linked, number, earlier[number], later[number])
        if number != last:
            relink(worker, linked, last, number + 1, number + 1)
            earlier[number] = earlier[last]
            later[number] = later[last]
        linked = LinkedIndex(linked.next)
    if number != last:
        copy_bytes(row_at(rows, number).address, row_at(rows, last).address, rows.width * 4)
    set_row_count(rows, last)


@kernel
def free_linked_index(linked: LinkedIndex) -> None:
    free_index(linked.index)
    free_buffer(linked.later)
