"""Relations of any width as row-major arrays of ids.

Rows are only appended. Rules read the rows up to the last `publish_rows`, while new ones are added
behind those. The delta of a round is thus a range of the array, except for a recursive min or max,
whose rows improve in place: its delta is a copy of the rows that improved.

Threads add batches of rows at once, inside the gate of the array's hash table, and take slots by
compare-and-swap.
"""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    address_of,
    atomic_add,
    atomic_read,
    atomic_replace,
    atomic_write,
    c_free,
    copy_bytes,
    on_stack,
    read_unaligned,
    write_unaligned,
    zero_bytes,
)
from deductdb.execution.native.jit.memory import EMBEDDED, U8, U32, Ids, Struct, Words
from deductdb.execution.native.runtime.buffers import (
    LOW_HALF,
    Buffer,
    Extent,
    allocate,
    extend,
    free_buffer,
    free_table,
    has_room,
    make_room,
    reserve,
    room_for_copy,
    same_digest,
    table_home,
)
from deductdb.execution.native.runtime.gates import (
    close_gate,
    enter_gate,
    leave_gate,
    move_together,
    open_gate,
)
from deductdb.execution.native.runtime.rows.keys import (
    BATCH_ROWS,
    KeyTable,
    digest_of_key,
    digest_rows,
    find_slot,
    same_key,
)
from deductdb.execution.native.runtime.values.dictionary import claim
from deductdb.execution.native.runtime.worker import (
    OUT_OF_MEMORY,
    Worker,
    back_off,
    halt,
    spend_on_new_rows,
)

PENDING = LOW_HALF
"""In a slot, for the number of a row that some thread is about to append."""


class RowArray(Struct):
    width: int
    count: int
    ids: Annotated[Buffer, EMBEDDED]
    unique: Annotated[KeyTable, EMBEDDED]
    """Finds the row with a key, to remove duplicates or to find a group."""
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


@inlined
def row_at(rows: RowArray, number: int) -> Ids:
    return Ids(rows.ids.data) + number * rows.width


@kernel
def reserve_rows(worker: Worker, rows: RowArray, extra: int) -> bool:
    ids = rows.ids
    size = extra * rows.width * 4
    if rows.count + extra >= LOW_HALF:
        halt(worker, OUT_OF_MEMORY)
        return False
    if ids.size + size <= ids.capacity or not rows.visible.stop or rows.visible.data != ids.data:
        return reserve(worker, ids, size)
    capacity = room_for_copy(ids.size) + size
    data = allocate(worker, capacity)
    if not data:
        return False
    move_together(rows.unique.table.gate, data, ids.data, ids.size, 0)
    rows.retired = ids.data
    ids.data = data
    ids.capacity = capacity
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
def rows_in_flight(worker: Worker) -> int:
    """The most that threads can add between one's look at the room and the next."""
    return worker.run.threads * BATCH_ROWS


@inlined
def rows_fit(rows: RowArray, extra: int, keyed: bool) -> bool:
    count = rows.count + extra
    return (
        count < PENDING
        and count * rows.width * 4 <= rows.ids.capacity
        and count * rows.state_size <= rows.states.capacity
        and (not keyed or has_room(rows.unique.table, extra))
    )


@kernel
def grow_rows(worker: Worker, rows: RowArray, extra: int, keyed: bool) -> bool:
    return (
        reserve_rows(worker, rows, extra)
        and reserve(worker, rows.states, (rows.count + extra) * rows.state_size)
        and (not keyed or make_room(worker, rows.unique.table, extra))
    )


@kernel
def enter_rows(worker: Worker, rows: RowArray, count: int, keyed: bool) -> bool:
    """Makes room for a batch, and keeps the memory in place until `leave_rows`.

    With `keyed`, the hash table gets room too. False if the run has stopped.
    """
    if not worker.run.shared:
        return rows_fit(rows, count, keyed) or grow_rows(worker, rows, count, keyed)
    gate = rows.unique.table.gate
    flag = address_of(worker.adding)
    while not worker.run.stop and enter_gate(worker, gate, flag):
        if rows_fit(rows, rows_in_flight(worker), keyed):
            return True
        if close_gate(worker, gate, flag):
            grow_rows(worker, rows, rows_in_flight(worker), keyed)
            open_gate(gate)
    return False


@inlined
def leave_rows(worker: Worker) -> None:
    leave_gate(address_of(worker.adding))


@inlined
def take_rows(rows: RowArray, count: int) -> int:
    """Gives the number of the first of some new rows, for which there is room."""
    atomic_add(address_of(rows.ids.size), count * rows.width * 4)
    return atomic_add(address_of(rows.count), count)


@kernel
def append_rows(worker: Worker, rows: RowArray, batch: Ids, count: int) -> None:
    """For up to BATCH_ROWS rows that are known to be new, or whose duplicates do no harm."""
    worker.derived += count
    if count and enter_rows(worker, rows, count, False):
        start = row_at(rows, take_rows(rows, count))
        copy_bytes(start.address, batch.address, count * rows.width * 4)
        leave_rows(worker)


@inlined
def copy_row(target: Ids, source: Ids, width: int) -> None:
    at = width & 1
    if at:
        target[0] = source[0]
    while at < width:
        write_unaligned((target + at).address, read_unaligned((source + at).address))
        at += 2


@kernel
def number_rows_alone(worker: Worker, rows: RowArray, batch: Ids, count: int, out: Words) -> None:
    """Turns the digests in `out` into the numbers of the rows with these keys, new or not."""
    table = rows.unique.table
    ids = Ids(rows.ids.data)
    width = rows.width
    before = rows.count
    for number in range(count):
        row = batch + number * width
        at = find_slot(worker, rows.unique, ids, width, row, out[number])
        if not table.slots[at]:
            copy_row(ids + rows.count * width, row, width)
            rows.count += 1
            claim(table, at, out[number], rows.count)
        out[number] = (table.slots[at] & LOW_HALF) - 1
    rows.ids.size = rows.count * width * 4
    if rows.state_size:
        zero_bytes(state_of(rows, before).address, (rows.count - before) * rows.state_size)
    spend_on_new_rows(worker, rows.count - before)


@inlined
def find_or_take_slot(worker: Worker, rows: RowArray, row: Ids, digest: int) -> int:
    """One more than the number of the row with this key, or PENDING if that cannot be told yet.

    Where there is none, it marks a slot as PENDING, and gives the complement of its place.
    """
    table = rows.unique.table
    at = table_home(table, digest)
    while True:
        slot = atomic_read((table.slots + at).address)
        if not slot:
            if atomic_replace((table.slots + at).address, 0, digest | PENDING):
                return ~at
            continue
        found = slot & LOW_HALF
        if same_digest(slot, digest) and (
            found == PENDING or same_key(worker, rows.unique, row_at(rows, found - 1), row)
        ):
            return found
        at = (at + 1) & table.mask


@inlined
def fill_slots(
    worker: Worker, rows: RowArray, batch: Ids, new: Words, places: Words, count: int, out: Words
) -> None:
    """Appends the rows of a batch that are listed in `new`, for the slots that they have taken."""
    table = rows.unique.table
    first = take_rows(rows, count)
    atomic_add(address_of(table.used), count)
    zero_bytes(state_of(rows, first).address, count * rows.state_size)
    for at in range(count):
        copy_row(row_at(rows, first + at), batch + new[at] * rows.width, rows.width)
        slot = out[new[at]] & ~LOW_HALF | first + at + 1
        atomic_write((table.slots + places[at]).address, slot)
        out[new[at]] = first + at
    spend_on_new_rows(worker, count)


@kernel
def number_rows_together(
    worker: Worker, rows: RowArray, batch: Ids, count: int, out: Words
) -> bool:
    """As `number_rows_alone`. The new rows get their numbers together, so the array has no gaps.

    A row that meets a pending slot is put off, so no thread waits while it has such slots itself.
    """
    undecided = on_stack(Words, BATCH_ROWS)
    new = on_stack(Words, BATCH_ROWS)
    places = on_stack(Words, BATCH_ROWS)
    attempts = 0
    while count:
        taken = 0
        put_off = 0
        for at in range(count):
            number = undecided[at] if attempts else at
            found = find_or_take_slot(worker, rows, batch + number * rows.width, out[number])
            if found < 0:
                new[taken] = number
                places[taken] = ~found
                taken += 1
            elif found == PENDING:
                undecided[put_off] = number
                put_off += 1
            else:
                out[number] = found - 1
        if taken:
            fill_slots(worker, rows, batch, new, places, taken, out)
        if worker.run.stop:
            return False
        count = put_off
        attempts += 1
        back_off(attempts)
    return True


@inlined
def number_rows(worker: Worker, rows: RowArray, batch: Ids, count: int, out: Words) -> bool:
    """Gives the numbers of the rows with these rows' keys. The caller has entered the array."""
    digest_rows(worker, rows.unique, Ids(rows.ids.data), rows.width, batch, count, out)
    if worker.run.shared:
        return number_rows_together(worker, rows, batch, count, out)
    number_rows_alone(worker, rows, batch, count, out)
    return True


@kernel
def add_rows(worker: Worker, rows: RowArray, batch: Ids, count: int) -> None:
    """Adds up to BATCH_ROWS rows, leaving out duplicates."""
    worker.derived += count
    if count and enter_rows(worker, rows, count, True):
        number_rows(worker, rows, batch, count, on_stack(Words, BATCH_ROWS))
        leave_rows(worker)


@kernel
def add_row_alone(worker: Worker, rows: RowArray, row: Ids) -> bool:
    """For an array that no other thread is using. Says whether the row is new."""
    if not (rows_fit(rows, 1, True) or grow_rows(worker, rows, 1, True)):
        return False
    worker.derived += 1
    before = rows.count
    number = on_stack(Words, 1)
    number[0] = digest_of_key(worker, rows.unique, row)
    number_rows_alone(worker, rows, row, 1, number)
    return rows.count > before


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
    """Gives the numbers of the rows with these rows' keys, which are added if need be.

    In a shared job, `leave_rows` must follow True. Only one thread adds to a recursive min or max.
    """
    if not enter_rows(worker, rows, count, True):
        return False
    before = rows.count
    if not number_rows(worker, rows, batch, count, groups):
        leave_rows(worker)
        return False
    for number in range(before, rows.count if rows.keeps_best else 0):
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
