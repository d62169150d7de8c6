"""Lets threads add to one structure at once, and stops them all while it grows.

A `Gate` is a readers-writer lock. A thread that adds *enters* it by setting a flag in its own
worker, so those threads share no cache line. A thread that finds too little room *closes* it, waits
for the others to leave, and grows the structure. Those who wait meanwhile take parts of the copying
or rehashing, since that and the page faults it causes would otherwise be most of the serial work.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    address_of,
    atomic_add,
    atomic_read,
    atomic_replace,
    atomic_write,
    copy_bytes,
    lesser,
    size_of,
    unsigned_shift,
)
from deductdb.execution.native.jit.memory import Struct, Words
from deductdb.execution.native.runtime.worker import Worker, back_off

PART_BYTES = 1 << 20
SMALL_PAGE = 4096


class Gate(Struct):
    closed: int
    source: int
    target: int
    size: int
    """The bytes at `source` that are being moved."""
    shift: int
    """If they are the slots of a hash table, the `shift` of the new one, and otherwise 0."""
    unclaimed: int
    unfinished: int


@kernel
def touch_pages(start: int, size: int) -> None:
    """A new page that is read before it is written faults twice, and the second interrupts every
    other thread. This writes to each without changing it."""
    for page in range((size + SMALL_PAGE - 1) // SMALL_PAGE):
        atomic_replace(start + page * SMALL_PAGE, 0, 0)


@inlined
def next_gap(slots: Words, mask: int, at: int) -> int:
    while slots[at & mask]:
        at += 1
    return at


@inlined
def rehash_part(gate: Gate, start: int, stop: int) -> None:
    """A slot's home is the top bits of its digest. So the runs of slots between two empty ones go
    to separate ranges of the new table, and threads that take whole runs never meet."""
    old = Words(gate.source)
    old_mask = (gate.size >> 3) - 1
    slots = Words(gate.target)
    shift = gate.shift
    mask = unsigned_shift(-1, shift)
    growth = (mask + 1) // (old_mask + 1)
    touch_pages((slots + start * growth).address, (stop - start) * growth * 8)
    for place in range(next_gap(old, old_mask, start), next_gap(old, old_mask, stop)):
        slot = old[place & old_mask]
        if slot:
            at = unsigned_shift(slot, shift)
            while slots[at]:
                at = (at + 1) & mask
            slots[at] = slot


@kernel
def help_to_move(gate: Gate) -> None:
    left = atomic_read(address_of(gate.unclaimed))
    while left:
        if atomic_replace(address_of(gate.unclaimed), left, left - 1):
            start = (left - 1) * PART_BYTES
            stop = lesser(start + PART_BYTES, gate.size)
            if gate.shift:
                rehash_part(gate, start >> 3, stop >> 3)
            else:
                copy_bytes(gate.target + start, gate.source + start, stop - start)
            atomic_add(address_of(gate.unfinished), -1)
        left = atomic_read(address_of(gate.unclaimed))


@kernel
def move_together(gate: Gate, target: int, source: int, size: int, shift: int) -> None:
    """Copies bytes, or with a `shift` rehashes slots, helped by any threads at the closed gate."""
    gate.source = source
    gate.target = target
    gate.size = size
    gate.shift = shift
    gate.unfinished = (size + PART_BYTES - 1) // PART_BYTES
    atomic_write(address_of(gate.unclaimed), gate.unfinished)
    help_to_move(gate)
    attempts = 0
    while atomic_read(address_of(gate.unfinished)):
        attempts += 1
        back_off(attempts)


@kernel
def wait_at_gate(worker: Worker, gate: Gate) -> bool:
    """False if the run has stopped, as in a forked child, where nobody would open it."""
    attempts = 0
    while atomic_read(address_of(gate.closed)):
        if atomic_read(address_of(worker.run.stop)):
            return False
        help_to_move(gate)
        attempts += 1
        back_off(attempts)
    return True


@inlined
def leave_gate(flag: int) -> None:
    atomic_write(flag, 0)


@inlined
def enter_gate(worker: Worker, gate: Gate, flag: int) -> bool:
    """`flag` is the address of a field of the worker, the same field for all who use this gate."""
    while True:
        atomic_replace(flag, 0, gate.address)
        if not atomic_read(address_of(gate.closed)):
            return True
        leave_gate(flag)
        if not wait_at_gate(worker, gate):
            return False


@inlined
def open_gate(gate: Gate) -> None:
    atomic_write(address_of(gate.closed), 0)


@kernel
def close_gate(worker: Worker, gate: Gate, flag: int) -> bool:
    """Leaves the gate, and gets it alone. False if another thread was first or the run stops."""
    first = atomic_replace(address_of(gate.closed), 0, 1)
    leave_gate(flag)
    if not first:
        return False
    attempts = 0
    for number in range(worker.run.threads):
        while atomic_read(flag + (number - worker.number) * size_of(Worker)) == gate.address:
            if atomic_read(address_of(worker.run.stop)):
                open_gate(gate)
                return False
            attempts += 1
            back_off(attempts)
    return True
