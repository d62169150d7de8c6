"""Checked allocation, growing arrays and the slots of hash tables."""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    LINUX,
    c_calloc,
    c_free,
    c_madvise,
    c_realloc,
    greater,
    lesser,
    unsigned_shift,
)
from deductdb.execution.native.jit.memory import EMBEDDED, Struct, Words
from deductdb.execution.native.runtime.gates import SMALL_PAGE, Gate, move_together
from deductdb.execution.native.runtime.worker import (
    CHECK_MEMORY,
    OUT_OF_MEMORY,
    Worker,
    call_python,
    halt,
)

GOLDEN = 0x9E3779B97F4A7C15
LOW_HALF = 0xFFFF_FFFF
HUGE_PAGE = 2 << 20
MADV_HUGEPAGE = 14
LARGE_BLOCK = 32 << 20


class Buffer(Struct):
    data: int
    size: int
    capacity: int


class Extent(Struct):
    """The items from `start` to `stop` of an array: what one task goes through."""

    data: int
    start: int
    stop: int


class HashTable(Struct):
    """A hash table with linear probing, whose keys are kept elsewhere.

    A slot is 0 if empty. Otherwise its upper 32 bits are those of the key's hash (its *digest*),
    and its lower 32 bits are a nonzero number by which the owner finds the key.
    """

    slots: Words
    mask: int
    shift: int
    used: int
    gate: Annotated[Gate, EMBEDDED]
    """Threads add inside it, to the table and to the arrays of its owner."""


@inlined
def has_memory_for(worker: Worker, size: int) -> bool:
    """Large blocks are checked with Python, since the system grants memory that it lacks."""
    return size < LARGE_BLOCK or call_python(worker, CHECK_MEMORY, size, 0, 0) != 0


@kernel
def allocate(worker: Worker, size: int) -> int:
    """Zeroed memory, or 0 once the run has been stopped for the lack of it."""
    address = c_calloc(greater(size, 1)) if has_memory_for(worker, size) else 0
    if not address:
        halt(worker, OUT_OF_MEMORY)
    elif LINUX:
        # Faulting in small pages costs more than most of what is done with them.
        first = (address + HUGE_PAGE - 1) & -HUGE_PAGE
        if address + size - first >= HUGE_PAGE:
            c_madvise(first, (address + size - first) & -HUGE_PAGE, MADV_HUGEPAGE)
    return address


@inlined
def room_for_copy(size: int) -> int:
    """The capacity for an array that grows by copying. Each copy faults in new pages, which
    costs more than filling them, and what is not yet used costs nothing."""
    return greater(2 * size, lesser(8 * size, LARGE_BLOCK - HUGE_PAGE))


@kernel
def grow_buffer(worker: Worker, buffer: Buffer, extra: int) -> bool:
    # Moving memory stalls every thread, and what is not yet used costs nothing.
    growth = 8 if buffer.capacity < HUGE_PAGE else 2
    capacity = greater(buffer.size + extra, buffer.capacity * growth + 64)
    data = c_realloc(buffer.data, capacity) if has_memory_for(worker, extra) else 0
    if not data:
        halt(worker, OUT_OF_MEMORY)
        return False
    if LINUX:  # noqa: SIM102
        # Advice for only a part would split the mapping, which could then grow only by copying.
        if capacity >= 2 * HUGE_PAGE:
            c_madvise(data & -SMALL_PAGE, capacity + (data & SMALL_PAGE - 1), MADV_HUGEPAGE)
    buffer.data = data
    buffer.capacity = capacity
    return True


@inlined
def reserve(worker: Worker, buffer: Buffer, extra: int) -> bool:
    return buffer.size + extra <= buffer.capacity or grow_buffer(worker, buffer, extra)


@inlined
def extend(worker: Worker, buffer: Buffer, extra: int) -> int:
    """The address of new bytes at the end, which are not zeroed, or 0."""
    if not reserve(worker, buffer, extra):
        return 0
    buffer.size += extra
    return buffer.data + buffer.size - extra


@kernel
def free_buffer(buffer: Buffer) -> None:
    c_free(buffer.data)
    buffer.data = 0
    buffer.size = 0
    buffer.capacity = 0


@inlined
def swap_buffers(one: Buffer, other: Buffer) -> None:
    data = one.data
    size = one.size
    capacity = one.capacity
    one.data = other.data
    one.size = other.size
    one.capacity = other.capacity
    other.data = data
    other.size = size
    other.capacity = capacity


@inlined
def mix(state: int, word: int) -> int:
    return (state ^ unsigned_shift(state, 29) ^ word) * GOLDEN


@inlined
def table_home(table: HashTable, digest: int) -> int:
    return unsigned_shift(digest, table.shift)


@inlined
def same_digest(slot: int, digest: int) -> bool:
    return (slot ^ digest) & ~LOW_HALF == 0


@kernel
def grow_table(worker: Worker, table: HashTable, extra: int) -> bool:
    bits = 4
    while (table.used + extra) * 3 > 2 << bits:
        bits += 1
    if bits > 32:
        halt(worker, OUT_OF_MEMORY)
        return False
    slots = Words(allocate(worker, 8 << bits))
    if not slots:
        return False
    if table.slots:
        move_together(table.gate, slots.address, table.slots.address, table.mask * 8 + 8, 64 - bits)
    c_free(table.slots.address)
    table.slots = slots
    table.mask = (1 << bits) - 1
    table.shift = 64 - bits
    return True


@inlined
def has_room(table: HashTable, extra: int) -> bool:
    return (table.used + extra) * 3 <= table.mask * 2 + 2


@inlined
def make_room(worker: Worker, table: HashTable, extra: int) -> bool:
    return has_room(table, extra) or grow_table(worker, table, extra)


@kernel
def free_table(table: HashTable) -> None:
    c_free(table.slots.address)
    table.slots = Words(0)
    table.mask = 0
    table.used = 0
