"""Relations of any width as row-major arrays of ids, with hash indexes over them.

Rows are only appended. Rules read the rows up to the last `publish_rows`, while new ones are added
behind those. The delta of a round is thus a range of the array, except for a recursive min or max,
whose rows improve in place: its delta is a copy of the rows that improved.
"""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    address_of,
    c_free,
    copy_bytes,
    on_stack,
    prefetch,
    zero_bytes,
)
from deductdb.execution.native.jit.memory import EMBEDDED, U8, U32, Ids, Struct, Words
from deductdb.execution.native.runtime.buffers import (
    LOW_HALF,
    Buffer,
    Extent,
    HashTable,
    allocate,
    extend,
    free_buffer,
    free_table,
    make_room,
    mix,
    reserve,
    same_digest,
    table_home,
)
from deductdb.execution.native.runtime.values.dictionary import canonical_id, claim
from deductdb.execution.native.runtime.worker import (
    OUT_OF_MEMORY,
    Worker,
    acquire,
    halt,
    release,
    spend,
    spend_on_new_rows,
)

BATCH_ROWS = 128
CACHED_SLOTS = 1 << 13


class KeyTable(Struct):
    """A hash table from the values of some columns to a row's number plus one."""

    table: Annotated[HashTable, EMBEDDED]
    columns: Words
    column_count: int
    may_hold_floats: int
    """Equal values may have different ids, so canonical ids are compared."""


class RowArray(Struct):
    width: int
    count: int
    ids: Annotated[Buffer, EMBEDDED]
    unique: Annotated[KeyTable, EMBEDDED]
    """Finds the row with a key, to remove duplicates or to find a group."""
    lock: int
    visible: Annotated[Extent, EMBEDDED]
    """What rules read. Its data stays in place until the next `publish_rows`."""
    added: Annotated[Extent, EMBEDDED]
    """The rows that the last `publish_rows` made visible."""
    retired: int
    """An outgrown array that rules may still be reading, freed by the next `publish_rows`."""
    states: Annotated[Buffer, EMBEDDED]
    """Zeroed bytes for each row, in which aggregates keep their state."""
    state_size: int
    keeps_best: int
    """The relation is a recursive min or max."""
    improved: Annotated[Buffer, EMBEDDED]
    """The numbers of the rows that are new or better since the last `publish_rows`."""
    best: Annotated[Buffer, EMBEDDED]
    changed: Annotated[Extent, EMBEDDED]
    """The delta of such a relation: copies, in `best`, of the rows that had improved."""
    traced: int
    reached: Annotated[Buffer, EMBEDDED]
    """While `traced`: as words, the numbers of the rows that got an input, better or not."""


class GroupMark(Struct):
    """The state of a row of a recursive min or max. All but `listed` is for the agenda."""

    rank: Annotated[int, U32]
    listed: Annotated[int, U8]
    """It is in `improved`."""
    waiting: Annotated[int, U8]
    """It has improved since it was last in a delta."""
    turn: Annotated[int, U8]
    """The last pass that put it in a delta."""


class HashIndex(Struct):
    """Chained: `lookup` finds the last row with a key, and `earlier` the one before each."""

    rows: RowArray
    lookup: Annotated[KeyTable, EMBEDDED]
    earlier: Annotated[Buffer, EMBEDDED]


@inlined
def row_at(rows: RowArray, number: int) -> Ids:
    return Ids(rows.ids.data) + number * rows.width


@inlined
def key_part(worker: Worker, lookup: KeyTable, row: Ids, at: int) -> int:
    value = row[lookup.columns[at]]
    return canonical_id(worker, value) if lookup.may_hold_floats else value


@inlined
def digest_of_key(worker: Worker, lookup: KeyTable, row: Ids) -> int:
    digest = 0
    for at in range(lookup.column_count):
        digest = mix(digest, key_part(worker, lookup, row, at))
    return mix(digest, 0)


@inlined
def same_key(worker: Worker, lookup: KeyTable, one: Ids, other: Ids) -> bool:
    for at in range(lookup.column_count):
        if key_part(worker, lookup, one, at) != key_part(worker, lookup, other, at):
            return False
    return True


@inlined
def find_slot(worker: Worker, lookup: KeyTable, ids: Ids, width: int, row: Ids, digest: int) -> int:
    """The slot of a row with this one's key, or the empty slot where it belongs."""
    table = lookup.table
    at = table_home(table, digest)
    while table.slots[at]:
        if same_digest(table.slots[at], digest):
            known = ids + ((table.slots[at] & LOW_HALF) - 1) * width
            if same_key(worker, lookup, known, row):
                break
        at = (at + 1) & table.mask
    return at


@kernel
def reserve_rows(worker: Worker, rows: RowArray, extra: int) -> bool:
    ids = rows.ids
    size = extra * rows.width * 4
    if rows.count + extra >= LOW_HALF:
        halt(worker, OUT_OF_MEMORY)
        return False
    if ids.size + size <= ids.capacity or not rows.visible.stop or rows.visible.data != ids.data:
        return reserve(worker, ids, size)
    data = allocate(worker, 2 * ids.size + size)
    if not data:
        return False
    copy_bytes(data, ids.data, ids.size)
    rows.retired = ids.data
    ids.data = data
    ids.capacity = 2 * ids.size + size
    return True


@kernel
def append_blank_rows(worker: Worker, rows: RowArray, count: int) -> Ids:
    """Appends rows for the caller to fill in. Null if memory has run out."""
    if not reserve_rows(worker, rows, count):
        return Ids(0)
    rows.count += count
    rows.ids.size += count * rows.width * 4
    return row_at(rows, rows.count - count)


@inlined
def lock_rows(worker: Worker, rows: RowArray) -> None:
    if worker.run.shared:
        acquire(address_of(rows.lock))


@kernel
def append_rows(worker: Worker, rows: RowArray, batch: Ids, count: int) -> None:
    """For rows that are known to be new, or whose duplicates do no harm."""
    worker.derived += count
    lock_rows(worker, rows)
    start = append_blank_rows(worker, rows, count)
    if start:
        copy_bytes(start.address, batch.address, count * rows.width * 4)
    release(address_of(rows.lock))


@inlined
def find_or_add(worker: Worker, rows: RowArray, row: Ids, digest: int) -> int:
    """The number of the row with this key. There is room for one more."""
    table = rows.unique.table
    at = find_slot(worker, rows.unique, Ids(rows.ids.data), rows.width, row, digest)
    if not table.slots[at]:
        copy = row_at(rows, rows.count)
        for column in range(rows.width):
            copy[column] = row[column]
        rows.ids.size += rows.width * 4
        rows.count += 1
        spend_on_new_rows(worker, 1)
        claim(table, at, digest, rows.count)
    return (table.slots[at] & LOW_HALF) - 1


@inlined
def digest_rows(
    worker: Worker, lookup: KeyTable, batch: Ids, width: int, count: int, out: Words
) -> None:
    for number in range(count):
        out[number] = digest_of_key(worker, lookup, batch + number * width)


@kernel
def prefetch_rows(lookup: KeyTable, ids: Ids, width: int, digests: Words, count: int) -> None:
    """Prefetches the slots of some keys and then their likely rows, to overlap cache misses."""
    table = lookup.table
    if table.mask < CACHED_SLOTS:
        return
    for number in range(count):
        prefetch((table.slots + table_home(table, digests[number])).address)
    for number in range(count):
        slot = table.slots[table_home(table, digests[number])]
        row = (slot & LOW_HALF) - 1 if same_digest(slot, digests[number]) else 0
        prefetch((ids + row * width).address)


@kernel
def add_rows(worker: Worker, rows: RowArray, batch: Ids, count: int) -> None:
    """Adds up to BATCH_ROWS rows, leaving out duplicates."""
    if not count:
        return
    worker.derived += count
    digests = on_stack(Words, BATCH_ROWS)
    digest_rows(worker, rows.unique, batch, rows.width, count, digests)
    lock_rows(worker, rows)
    if make_room(worker, rows.unique.table, count) and reserve_rows(worker, rows, count):
        prefetch_rows(rows.unique, Ids(rows.ids.data), rows.width, digests, count)
        for number in range(count):
            find_or_add(worker, rows, batch + number * rows.width, digests[number])
    release(address_of(rows.lock))


@inlined
def state_of(rows: RowArray, number: int) -> Words:
    return Words(rows.states.data + number * rows.state_size)


@inlined
def group_mark(rows: RowArray, number: int) -> GroupMark:
    return GroupMark(state_of(rows, number).address)


@kernel
def mark_improved(worker: Worker, rows: RowArray, number: int) -> None:
    if rows.keeps_best and not group_mark(rows, number).listed:
        entry = Ids(extend(worker, rows.improved, 4))
        if entry:
            entry[0] = number
            group_mark(rows, number).listed = 1


@kernel
def find_groups(worker: Worker, rows: RowArray, batch: Ids, count: int, groups: Words) -> bool:
    """Gives the numbers of the rows with these rows' keys, which are added if need be."""
    has_room = make_room(worker, rows.unique.table, count) and reserve_rows(worker, rows, count)
    if not has_room or not reserve(worker, rows.states, count * rows.state_size):
        return False
    before = rows.count
    digest_rows(worker, rows.unique, batch, rows.width, count, groups)
    prefetch_rows(rows.unique, Ids(rows.ids.data), rows.width, groups, count)
    for number in range(count):
        groups[number] = find_or_add(worker, rows, batch + number * rows.width, groups[number])
    size = (rows.count - before) * rows.state_size
    zero_bytes(extend(worker, rows.states, size), size)
    for number in range(before, rows.count):
        mark_improved(worker, rows, number)
        worker.run.work_limit += worker.run.steps_per_group
    if rows.traced and extend(worker, rows.reached, count * 8):
        copy_bytes(rows.reached.data + rows.reached.size - count * 8, groups.address, count * 8)
    return True


@kernel
def publish_rows(worker: Worker, rows: RowArray) -> int:
    """Lets rules see what has been added, and says how many rows are new or better."""
    c_free(rows.retired)
    rows.retired = 0
    rows.added.data = rows.ids.data
    rows.added.start = rows.visible.stop
    rows.added.stop = rows.count
    rows.visible.data = rows.ids.data
    rows.visible.stop = rows.count
    if not rows.keeps_best:
        return rows.count - rows.added.start
    count = rows.improved.size >> 2
    rows.improved.size = 0
    rows.changed.stop = 0
    if not reserve(worker, rows.best, count * rows.width * 4):
        return 0
    for at in range(count):
        number = Ids(rows.improved.data)[at]
        group_mark(rows, number).listed = 0
        copy_bytes(
            rows.best.data + at * rows.width * 4, row_at(rows, number).address, rows.width * 4
        )
    rows.changed.data = rows.best.data
    rows.changed.stop = count
    return count


@kernel
def index_rows(worker: Worker, index: HashIndex, ids: Ids, start: int, stop: int) -> None:
    """A task that adds rows to an index. One thread must run it, on the rows in order."""
    width = index.rows.width
    lookup = index.lookup
    if not extend(worker, index.earlier, (stop - start) * 4):
        return
    digests = on_stack(Words, BATCH_ROWS)
    while start < stop:
        count = BATCH_ROWS if stop - start > BATCH_ROWS else stop - start
        if not spend(worker, count) or not make_room(worker, lookup.table, count):
            return
        digest_rows(worker, lookup, ids + start * width, width, count, digests)
        prefetch_rows(lookup, ids, width, digests, count)
        for at in range(count):
            slot = find_slot(worker, lookup, ids, width, ids + (start + at) * width, digests[at])
            earlier = lookup.table.slots[slot] & LOW_HALF
            Ids(index.earlier.data)[start + at] = earlier
            lookup.table.slots[slot] = digests[at] & ~LOW_HALF | start + at + 1
            lookup.table.used += earlier == 0
        start += count


@kernel
def last_match(worker: Worker, index: HashIndex, row: Ids) -> int:
    """One more than the number of the last row that has this one's key, or 0."""
    lookup = index.lookup
    if not lookup.table.used:
        return 0
    ids = Ids(index.rows.visible.data)
    slot = find_slot(worker, lookup, ids, index.rows.width, row, digest_of_key(worker, lookup, row))
    return lookup.table.slots[slot] & LOW_HALF


@kernel
def seal_rows(rows: RowArray) -> None:
    """Frees what only adding needs."""
    free_table(rows.unique.table)
    free_buffer(rows.states)
    free_buffer(rows.improved)
    free_buffer(rows.best)
    free_buffer(rows.reached)


@kernel
def free_rows(rows: RowArray) -> None:
    seal_rows(rows)
    free_buffer(rows.ids)
    c_free(rows.retired)


@kernel
def free_index(index: HashIndex) -> None:
    free_table(index.lookup.table)
    free_buffer(index.earlier)
