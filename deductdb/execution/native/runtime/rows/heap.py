"""A binary heap of items, ordered by values of any kind."""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import as_float, on_stack, size_of, to_float
from deductdb.execution.native.jit.memory import U32, Struct
from deductdb.execution.native.runtime.buffers import Buffer, extend
from deductdb.execution.native.runtime.values.comparison import LESS, YES, compare_interned
from deductdb.execution.native.runtime.values.dictionary import (
    FLOAT,
    INTEGER,
    NULL,
    Cell,
    dictionary_of,
    unpack,
)
from deductdb.execution.native.runtime.worker import Worker

INFINITY_BITS = 0x7FF0 << 48
NAN_BITS = 0x7FF8 << 48


class HeapEntry(Struct):
    key: float
    """The least comes first. It spares most comparisons a look at the value dictionary."""
    item: int
    value: Annotated[int, U32]
    """The id that decides where the keys do not, or 0."""
    better: Annotated[int, U32]
    """The order in which such a value comes first."""


@inlined
def key_by_value(worker: Worker, entry: HeapEntry, value: int, better: int) -> None:
    """Null comes last. A value that no float stands for gets NaN, which decides nothing."""
    cell = on_stack(Cell, 1)
    unpack(dictionary_of(worker), cell, value)
    entry.value = value
    entry.better = better
    if cell.kind == INTEGER or cell.kind == FLOAT:
        number = to_float(cell.bits) if cell.kind == INTEGER else as_float(cell.bits)
        entry.key = number if better == LESS else 0.0 - number
    else:
        entry.key = as_float(INFINITY_BITS if cell.kind == NULL else NAN_BITS)


@inlined
def precedes(worker: Worker, one: HeapEntry, other: HeapEntry) -> bool:
    if one.key < other.key:
        return True
    if one.key > other.key or one.value == other.value:
        return False
    return not other.value or compare_interned(worker, one.value, other.value, one.better) == YES


@inlined
def copy_entry(target: HeapEntry, source: HeapEntry) -> None:
    target.key = source.key
    target.item = source.item
    target.value = source.value
    target.better = source.better


@kernel
def push_entry(worker: Worker, heap: Buffer, entry: HeapEntry) -> None:
    at = heap.size // size_of(HeapEntry)
    if not extend(worker, heap, size_of(HeapEntry)):
        return
    entries = HeapEntry(heap.data)
    while at and precedes(worker, entry, entries + (at - 1 >> 1)):
        copy_entry(entries + at, entries + (at - 1 >> 1))
        at = at - 1 >> 1
    copy_entry(entries + at, entry)


@kernel
def pop_entry(worker: Worker, heap: Buffer) -> None:
    """Removes the first entry, which is at the start of the buffer."""
    heap.size -= size_of(HeapEntry)
    count = heap.size // size_of(HeapEntry)
    entries = HeapEntry(heap.data)
    last = entries + count
    at = 0
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += precedes(worker, entries + (child + 1), entries + child)
        if not precedes(worker, entries + child, last):
            break
        copy_entry(entries + at, entries + child)
        at = child
        worker.fuel -= 1
    copy_entry(entries + at, last)
