"""The value dictionary, which encodes every value as a 32-bit id.

Null is 0. An integer n from 0 to `Dictionary.small` - 1 is n + 1, so typical keys need no lookup
and stay dense in bitmaps. Every other value gets the next id when it first appears, with an entry
in `entries`; the bytes of strings are in `strings`, and `table` finds the id of a value.

Equal numbers of different kinds, such as 1 and 1.0, have different ids. One of them is the
*canonical* id, which joins and sets compare.

While a job is shared, each thread sets aside a block of ids and of bytes for its new values, and
takes slots by compare-and-swap inside the table's gate. So ids may have gaps, and say nothing of
which value came first. Entries and strings are read outside the gate, so memory that they have
outgrown is then not freed but *retired*, until the threads have stopped.
"""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    address_of,
    as_float,
    atomic_read,
    atomic_replace,
    atomic_write,
    c_free,
    call_address,
    compare_bytes,
    copy_bytes,
    greater,
    read_unaligned,
    size_of,
    to_float,
    to_int,
    zero_bytes,
)
from deductdb.execution.native.jit.memory import EMBEDDED, U8, U32, Bytes, Struct, Words
from deductdb.execution.native.runtime.buffers import (
    LOW_HALF,
    Buffer,
    HashTable,
    allocate,
    extend,
    free_buffer,
    free_table,
    grow_buffer,
    has_room,
    make_room,
    mix,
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
from deductdb.execution.native.runtime.worker import (
    DICTIONARY_LOCK,
    NEW_VALUE_STEPS,
    OUT_OF_MEMORY,
    Worker,
    acquire,
    halt,
    release,
)

NULL, INTEGER, FLOAT, DECIMAL, TEXT, BYTES, LIST, RECORD, FAILED = range(9)
INTEGER_END = float(2**63)
BLOCK_IDS = 256
BLOCK_BYTES = 8192


class DictionaryEntry(Struct):
    bits: int
    """A number itself, the place of a decimal in Python's list, or where a string starts.
    Lists and records are strings of ids: see `lists`."""
    detail: Annotated[int, U32]
    """The canonical id of a float or a decimal, or the size of a string."""
    kind: Annotated[int, U8]


class Dictionary(Struct):
    small: int
    size: int
    """One more than the greatest id."""
    entries: Annotated[Buffer, EMBEDDED]
    strings: Annotated[Buffer, EMBEDDED]
    table: Annotated[HashTable, EMBEDDED]
    retired: Annotated[Buffer, EMBEDDED]
    take_gil: int
    drop_gil: int


class Cell(Struct):
    """A decoded value: its kind, and an integer, the bits of a float, or else an id."""

    kind: int
    bits: int


@inlined
def dictionary_of(worker: Worker) -> Dictionary:
    return Dictionary(worker.run.dictionary)


@inlined
def entry_of(dictionary: Dictionary, value: int) -> DictionaryEntry:
    return DictionaryEntry(dictionary.entries.data) + (value - dictionary.small - 1)


@inlined
def string_of(dictionary: Dictionary, entry: DictionaryEntry) -> Bytes:
    return Bytes(dictionary.strings.data + entry.bits)


@kernel
def canonical_id(worker: Worker, value: int) -> int:
    dictionary = dictionary_of(worker)
    if value <= dictionary.small:
        return value
    entry = entry_of(dictionary, value)
    return entry.detail if entry.kind == FLOAT or entry.kind == DECIMAL else value


@inlined
def fill(cell: Cell, kind: int, bits: int) -> bool:
    cell.kind = kind
    cell.bits = bits
    return True


@inlined
def unpack(dictionary: Dictionary, cell: Cell, value: int) -> None:
    if value <= dictionary.small:
        fill(cell, INTEGER if value else NULL, value - 1)
    else:
        entry = entry_of(dictionary, value)
        fill(cell, entry.kind, entry.bits if entry.kind <= FLOAT else value)


@kernel
def load_cell(worker: Worker, cell: Cell, value: int) -> None:
    unpack(dictionary_of(worker), cell, value)


@inlined
def is_threaded(worker: Worker) -> bool:
    return worker.run.job != 0 or worker.run.helping != 0


@inlined
def lock_dictionary(worker: Worker) -> int:
    """Gives what to pass to `unlock_dictionary`."""
    if not is_threaded(worker):
        return 0
    acquire(worker.run.locks + DICTIONARY_LOCK)
    return worker.run.locks + DICTIONARY_LOCK


@inlined
def unlock_dictionary(lock: int) -> None:
    if lock:
        release(lock)


@kernel
def retire(worker: Worker, block: int) -> None:
    """Frees memory once no other thread can be reading it. Needs the lock."""
    if not is_threaded(worker):
        c_free(block)
        return
    place = Words(extend(worker, dictionary_of(worker).retired, 8))
    if place:
        place[0] = block


@kernel
def free_retired(dictionary: Dictionary) -> None:
    for at in range(dictionary.retired.size >> 3):
        c_free(Words(dictionary.retired.data)[at])
    free_buffer(dictionary.retired)


@kernel
def grow_by_copying(worker: Worker, buffer: Buffer, extra: int) -> bool:
    """For a shared job. Needs the lock, and the gate closed."""
    if buffer.size + extra <= buffer.capacity:
        return True
    capacity = room_for_copy(buffer.size + extra)
    data = allocate(worker, capacity)
    if not data:
        return False
    move_together(dictionary_of(worker).table.gate, data, buffer.data, buffer.size, 0)
    retire(worker, buffer.data)
    atomic_write(address_of(buffer.data), data)
    buffer.capacity = capacity
    return True


@kernel
def grow_dictionary(worker: Worker, buffer: Buffer, extra: int) -> bool:
    """Holds the GIL, so that no thread forks while a buffer that its answers need is moving."""
    state = call_address(dictionary_of(worker).take_gil)
    grown = grow_buffer(worker, buffer, extra)
    call_address(dictionary_of(worker).drop_gil, state)
    return grown


@inlined
def reserve_in_dictionary(worker: Worker, buffer: Buffer, extra: int) -> bool:
    return buffer.size + extra <= buffer.capacity or grow_dictionary(worker, buffer, extra)


@inlined
def block_fits(dictionary: Dictionary, ids: int, size: int) -> bool:
    entries = dictionary.entries
    return (
        entries.size + ids * size_of(DictionaryEntry) <= entries.capacity
        and dictionary.strings.size + size <= dictionary.strings.capacity
        and has_room(dictionary.table, ids)
    )


@inlined
def set_aside(worker: Worker, ids: int, size: int) -> None:
    """Gives the worker new ids, new bytes or both. The table counts their slots as used."""
    dictionary = dictionary_of(worker)
    if dictionary.size + ids > LOW_HALF:
        halt(worker, OUT_OF_MEMORY)
    elif ids:
        zero_bytes(entry_of(dictionary, dictionary.size).address, ids * size_of(DictionaryEntry))
        worker.next_id = dictionary.size
        worker.id_end = dictionary.size + ids
        dictionary.size += ids
        dictionary.entries.size += ids * size_of(DictionaryEntry)
        dictionary.table.used += ids
    if size:
        worker.next_byte = dictionary.strings.size
        worker.byte_end = dictionary.strings.size + size
        dictionary.strings.size += size


@kernel
def take_value_block(worker: Worker, needed: int) -> None:
    """Leaves the gate, having tried to get the worker an id and so many bytes."""
    dictionary = dictionary_of(worker)
    gate = dictionary.table.gate
    flag = address_of(worker.interning)
    ids = BLOCK_IDS if worker.next_id == worker.id_end else 0
    size = greater(needed, BLOCK_BYTES) if worker.next_byte + needed > worker.byte_end else 0
    lock = lock_dictionary(worker)
    fits = block_fits(dictionary, ids, size)
    if fits:
        set_aside(worker, ids, size)
    unlock_dictionary(lock)
    if fits:
        leave_gate(flag)
    elif close_gate(worker, gate, flag):
        lock = lock_dictionary(worker)
        grow_by_copying(worker, dictionary.entries, ids * size_of(DictionaryEntry))
        grow_by_copying(worker, dictionary.strings, size)
        unlock_dictionary(lock)
        make_room(worker, dictionary.table, ids)
        open_gate(gate)


@inlined
def claim(table: HashTable, at: int, digest: int, number: int) -> int:
    """Puts a number in an empty slot of a table that no other thread uses, and gives it back."""
    table.slots[at] = digest & ~LOW_HALF | number
    table.used += 1
    return number


@inlined
def find_value(dictionary: Dictionary, digest: int, kind: int, bits: int, size: int) -> int:
    """Its id, or else the complement of the slot for it. For a string, `bits` is its address."""
    table = dictionary.table
    at = table_home(table, digest)
    while True:
        slot = atomic_read((table.slots + at).address)
        if not slot:
            return ~at
        if same_digest(slot, digest):
            entry = entry_of(dictionary, slot & LOW_HALF)
            if kind < TEXT:
                alike = entry.kind == kind and entry.bits == bits
            else:
                alike = entry.kind == kind and entry.detail == size
                alike = alike and not compare_bytes(
                    string_of(dictionary, entry).address, bits, size
                )
            if alike:
                return slot & LOW_HALF
        at = (at + 1) & table.mask


@inlined
def write_entry(worker: Worker, value: int, place: int, kind: int, bits: int, detail: int) -> int:
    """A string is copied to `place` among the strings, or just after. Gives where it ends."""
    dictionary = dictionary_of(worker)
    entry = entry_of(dictionary, value)
    entry.kind = kind
    worker.fuel -= NEW_VALUE_STEPS
    if kind < TEXT:
        entry.bits = bits
        entry.detail = detail if detail else value
        return place
    entry.bits = (place + 3) & -4 if kind >= LIST else place
    entry.detail = detail
    copy_bytes(string_of(dictionary, entry).address, bits, detail)
    # The square makes text that keeps growing meet the limit on work before it fills memory.
    worker.fuel -= detail >> 2 if kind >= LIST else detail + (detail >> 10) * (detail >> 11)
    return entry.bits + detail


@kernel
def intern_together(worker: Worker, digest: int, kind: int, bits: int, detail: int) -> int:
    dictionary = dictionary_of(worker)
    table = dictionary.table
    flag = address_of(worker.interning)
    needed = detail + 4 if kind >= TEXT else 0
    while not worker.run.stop and enter_gate(worker, table.gate, flag):
        found = find_value(dictionary, digest, kind, bits, detail) if table.slots else 0
        if found > 0:
            leave_gate(flag)
            return found
        value = worker.next_id
        if value == worker.id_end or worker.next_byte + needed > worker.byte_end:
            take_value_block(worker, needed)
            continue
        end = write_entry(worker, value, worker.next_byte, kind, bits, detail)
        taken = atomic_replace((table.slots + ~found).address, 0, digest & ~LOW_HALF | value)
        leave_gate(flag)
        if taken:
            worker.next_id += 1
            worker.next_byte = end
            return value
    return 0


@inlined
def intern_value(worker: Worker, digest: int, kind: int, bits: int, detail: int) -> int:
    """`bits` and `detail` are as in an entry, but for a string `bits` is its address."""
    if is_threaded(worker):
        return intern_together(worker, digest, kind, bits, detail)
    dictionary = dictionary_of(worker)
    if not make_room(worker, dictionary.table, 1):
        return 0
    found = find_value(dictionary, digest, kind, bits, detail)
    if found > 0:
        return found
    strings = dictionary.strings
    if (
        dictionary.size >= LOW_HALF
        or not reserve_in_dictionary(worker, dictionary.entries, size_of(DictionaryEntry))
        or (kind >= TEXT and not reserve_in_dictionary(worker, strings, detail + 4))
    ):
        halt(worker, OUT_OF_MEMORY)
        return 0
    strings.size = write_entry(worker, dictionary.size, strings.size, kind, bits, detail)
    dictionary.entries.size += size_of(DictionaryEntry)
    dictionary.size += 1
    return claim(dictionary.table, ~found, digest, dictionary.size - 1)


@kernel
def intern_number(worker: Worker, kind: int, bits: int, canonical: int) -> int:
    return intern_value(worker, mix(mix(kind, bits), 0), kind, bits, canonical)


@inlined
def intern_integer(worker: Worker, number: int) -> int:
    if number >= 0 and number < dictionary_of(worker).small:
        return number + 1
    return intern_number(worker, INTEGER, number, 0)


@kernel
def intern_float(worker: Worker, bits: int) -> int:
    number = as_float(bits)
    whole = number < INTEGER_END and to_float(to_int(number)) == number
    return intern_number(
        worker, FLOAT, bits, intern_integer(worker, to_int(number)) if whole else 0
    )


@inlined
def digest_of_string(start: Bytes, size: int) -> int:
    digest = mix(0, size)
    if size >= 8:
        for word in range((size - 1) >> 3):
            digest = mix(digest, read_unaligned(start.address + word * 8))
        return mix(mix(digest, read_unaligned(start.address + size - 8)), 0)
    tail = 0
    for at in range(size):
        tail = tail << 8 | start[at]
    return mix(mix(digest, tail), 0)


@kernel
def intern_string(worker: Worker, kind: int, start: Bytes, size: int) -> int:
    """`start` must not point into the dictionary, which may move."""
    if size > LOW_HALF:
        halt(worker, OUT_OF_MEMORY)
        return 0
    return intern_value(worker, digest_of_string(start, size), kind, start.address, size)


@kernel
def intern_cell(worker: Worker, cell: Cell) -> int:
    if cell.kind == INTEGER:
        return intern_integer(worker, cell.bits)
    if cell.kind == FLOAT:
        return intern_float(worker, cell.bits)
    return 0 if cell.kind == NULL else cell.bits


@kernel
def free_dictionary(dictionary: Dictionary) -> None:
    free_retired(dictionary)
    free_buffer(dictionary.entries)
    free_buffer(dictionary.strings)
    free_table(dictionary.table)
