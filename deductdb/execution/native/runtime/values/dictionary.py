"""The value dictionary, which encodes every value as a 32-bit id.

Null is 0. An integer n from 0 to `Dictionary.small` - 1 is n + 1, so typical keys need no lookup
and stay dense in bitmaps. Every other value gets the next id when it first appears, with an entry
in `entries`; the bytes of strings are in `strings`, and `table` finds the id of a value.

Equal numbers of different kinds, such as 1 and 1.0, have different ids. One of them is the
*canonical* id, which joins and sets compare.

While a job is shared, threads add values under one lock, and read without it. So memory that has
been outgrown is then not freed but *retired*, until the threads have stopped.
"""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    address_of,
    as_float,
    atomic_read,
    atomic_write,
    c_free,
    call_address,
    compare_bytes,
    copy_bytes,
    on_stack,
    read_unaligned,
    size_of,
    to_float,
    to_int,
    unsigned_shift,
)
from deductdb.execution.native.jit.memory import EMBEDDED, U8, U32, Bytes, Struct, Words
from deductdb.execution.native.runtime.buffers import (
    LOW_HALF,
    Buffer,
    HashTable,
    extend,
    free_buffer,
    free_table,
    grow_buffer,
    has_room,
    mix,
    move_table,
    same_digest,
    table_home,
)
from deductdb.execution.native.runtime.worker import (
    NEW_VALUE_STEPS,
    OUT_OF_MEMORY,
    Worker,
    acquire,
    halt,
    release,
)

NULL, INTEGER, FLOAT, DECIMAL, TEXT, BYTES, LIST, RECORD, FAILED = range(9)
INTEGER_END = float(2**63)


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
    """Gives what to pass to `unlock_dictionary`. The lock is the word after the run's first."""
    if not is_threaded(worker):
        return 0
    acquire(worker.run.locks + 8)
    return worker.run.locks + 8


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
    larger = on_stack(Buffer, 1)
    larger.data = 0
    larger.size = buffer.size
    larger.capacity = buffer.capacity
    if not grow_buffer(worker, larger, extra):
        return False
    copy_bytes(larger.data, buffer.data, buffer.size)
    retire(worker, buffer.data)
    atomic_write(address_of(buffer.data), larger.data)
    buffer.capacity = larger.capacity
    return True


@kernel
def grow_dictionary(worker: Worker, buffer: Buffer, extra: int) -> bool:
    """Holds the GIL, so that no thread forks while a buffer that its answers need is moving."""
    state = call_address(dictionary_of(worker).take_gil)
    if is_threaded(worker):
        grown = grow_by_copying(worker, buffer, extra)
    else:
        grown = grow_buffer(worker, buffer, extra)
    call_address(dictionary_of(worker).drop_gil, state)
    return grown


@inlined
def reserve_in_dictionary(worker: Worker, buffer: Buffer, extra: int) -> bool:
    return buffer.size + extra <= buffer.capacity or grow_dictionary(worker, buffer, extra)


@kernel
def grow_value_table(worker: Worker, table: HashTable) -> bool:
    old = table.slots.address
    if not move_table(worker, table, 1):
        return False
    retire(worker, old)
    return True


@kernel
def add_entry(worker: Worker, kind: int, bits: int, detail: int) -> int:
    dictionary = dictionary_of(worker)
    if dictionary.size >= LOW_HALF:
        halt(worker, OUT_OF_MEMORY)
        return 0
    if not reserve_in_dictionary(worker, dictionary.entries, size_of(DictionaryEntry)):
        return 0
    entry = entry_of(dictionary, dictionary.size)
    dictionary.entries.size += size_of(DictionaryEntry)
    entry.kind = kind
    entry.bits = bits
    entry.detail = detail if detail or kind >= TEXT else dictionary.size
    worker.fuel -= NEW_VALUE_STEPS
    dictionary.size += 1
    return dictionary.size - 1


@inlined
def claim(table: HashTable, at: int, digest: int, number: int) -> int:
    """Puts a number in an empty slot, unless it is 0, and gives it back."""
    if number:
        atomic_write(table.slots.address + at * 8, digest & ~LOW_HALF | number)
        table.used += 1
    return number


@inlined
def add_number(worker: Worker, kind: int, bits: int, canonical: int) -> int:
    dictionary = dictionary_of(worker)
    table = dictionary.table
    if not (has_room(table, 1) or grow_value_table(worker, table)):
        return 0
    digest = mix(mix(kind, bits), 0)
    at = table_home(table, digest)
    while table.slots[at]:
        if same_digest(table.slots[at], digest):
            known = table.slots[at] & LOW_HALF
            if (
                entry_of(dictionary, known).bits == bits
                and entry_of(dictionary, known).kind == kind
            ):
                return known
        at = (at + 1) & table.mask
    return claim(table, at, digest, add_entry(worker, kind, bits, canonical))


@kernel
def intern_number(worker: Worker, kind: int, bits: int, canonical: int) -> int:
    lock = lock_dictionary(worker)
    value = add_number(worker, kind, bits, canonical)
    unlock_dictionary(lock)
    return value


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


@inlined
def find_string(dictionary: Dictionary, digest: int, kind: int, start: Bytes, size: int) -> int:
    """Its id, or else -1 minus the slot for it. Without the lock it may miss a string."""
    shift = atomic_read(address_of(dictionary.table.shift))
    slots = atomic_read(address_of(dictionary.table.slots))
    at = unsigned_shift(digest, shift)
    while True:
        slot = atomic_read(slots + at * 8)
        if not slot:
            return -1 - at
        if same_digest(slot, digest):
            entry = entry_of(dictionary, slot & LOW_HALF)
            alike = entry.kind == kind and entry.detail == size
            if alike and not compare_bytes(
                string_of(dictionary, entry).address, start.address, size
            ):
                return slot & LOW_HALF
        at = (at + 1) & unsigned_shift(-1, shift)


@inlined
def add_string(worker: Worker, digest: int, kind: int, start: Bytes, size: int) -> int:
    dictionary = dictionary_of(worker)
    table = dictionary.table
    if not (has_room(table, 1) or grow_value_table(worker, table)):
        return 0
    found = find_string(dictionary, digest, kind, start, size)
    if found > 0:
        return found
    strings = dictionary.strings
    if size > LOW_HALF or not reserve_in_dictionary(worker, strings, size + 4):
        halt(worker, OUT_OF_MEMORY)
        return 0
    place = (strings.size + 3) & -4 if kind >= LIST else strings.size
    copy_bytes(strings.data + place, start.address, size)
    strings.size = place + size
    # The square makes text that keeps growing meet the limit on work before it fills memory.
    worker.fuel -= size >> 2 if kind >= LIST else size + (size >> 10) * (size >> 11)
    return claim(table, -1 - found, digest, add_entry(worker, kind, place, size))


@kernel
def intern_string(worker: Worker, kind: int, start: Bytes, size: int) -> int:
    """`start` must not point into the dictionary, which may move."""
    dictionary = dictionary_of(worker)
    digest = digest_of_string(start, size)
    if is_threaded(worker) and dictionary.table.shift:
        # A known string needs no lock, and for a new one the wait for memory is over before it.
        found = find_string(dictionary, digest, kind, start, size)
        if found > 0:
            return found
    lock = lock_dictionary(worker)
    value = add_string(worker, digest, kind, start, size)
    unlock_dictionary(lock)
    return value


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
