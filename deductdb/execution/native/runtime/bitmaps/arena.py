"""Each thread's allocator for one bitmap map, and its log of what it has added.

Blocks are a power of two of cache lines, cut from large chunks that are freed only with the map. A
freed block is merged with free neighbours by boundary tags, and kept in a list by size.
"""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    LINUX,
    address_of,
    c_free,
    c_madvise,
    greater,
    highest_bit,
    lesser,
    zero_bytes,
)
from deductdb.execution.native.jit.memory import CACHE_LINE, EMBEDDED, Struct, Words
from deductdb.execution.native.runtime.buffers import HUGE_PAGE, Buffer, allocate, free_buffer
from deductdb.execution.native.runtime.worker import Worker
from deductdb.options import MAX_THREADS

FIRST_CHUNK = 4096
LARGEST_CHUNK = 8 * HUGE_PAGE
SIZE_CLASSES = 32
MADV_POPULATE_WRITE = 23


class Arena(Struct):
    padding = 128

    added: int
    """How many pairs this thread has added."""
    log: Annotated[Buffer, EMBEDDED]
    """The changes that it has made in this round."""
    previous_log: Annotated[Buffer, EMBEDDED]
    """Those of the round before, which are being read as the delta."""
    next: int
    end: int
    chunk: Words
    """The latest chunk, whose first word points to the one before."""
    chunk_size: int
    gaps: Words
    """For each size class, the list of free blocks that are large enough for it but not the next.
    """
    has_gaps: int


class FreeBlock(Struct):
    """The header of a freed block, which also ends with its `mark`."""

    mark: int
    next: int
    link: Words
    """What points to this gap."""


@kernel
def add_chunk(worker: Worker, arena: Arena, size: int) -> bool:
    arena.chunk_size = greater(FIRST_CHUNK, lesser(arena.chunk_size * 2, LARGEST_CHUNK))
    length = greater(arena.chunk_size, size + 8 * SIZE_CLASSES) + 3 * CACHE_LINE
    chunk = Words(allocate(worker, length))
    if not chunk:
        return False
    if LINUX:  # noqa: SIM102
        # One call is cheaper than a fault for each small page. Old kernels ignore it.
        if length > 16 * FIRST_CHUNK and length < 2 * HUGE_PAGE:
            c_madvise(chunk.address & -FIRST_CHUNK, length, MADV_POPULATE_WRITE)
    chunk[0] = arena.chunk.address
    arena.chunk = chunk
    arena.next = (chunk.address + 8 + CACHE_LINE - 1) & -CACHE_LINE
    arena.end = chunk.address + length - CACHE_LINE
    if not arena.gaps:
        arena.gaps = Words(arena.next)
        arena.next += 8 * SIZE_CLASSES
    return True


@inlined
def mark_of(worker: Worker, size: int) -> int:
    """The boundary tag of a free block. Nothing else in an arena's memory is negative."""
    return ~(size * MAX_THREADS + worker.number)


@inlined
def gap_size(worker: Worker, mark: int) -> int:
    """The size of the free block with this tag, or 0 if it is not one of this worker's."""
    return ~mark // MAX_THREADS if mark < 0 and ~mark % MAX_THREADS == worker.number else 0


@inlined
def list_gap(worker: Worker, arena: Arena, gap: FreeBlock, size: int) -> None:
    first = arena.gaps + highest_bit(size // CACHE_LINE)
    gap.mark = mark_of(worker, size)
    Words(gap.address + size)[-1] = gap.mark
    gap.next = first[0]
    gap.link = first
    if gap.next:
        FreeBlock(gap.next).link = Words(address_of(gap.next))
    first[0] = gap.address


@inlined
def unlist_gap(gap: FreeBlock) -> None:
    gap.link[0] = gap.next
    if gap.next:
        FreeBlock(gap.next).link = gap.link


@kernel
def take_block(worker: Worker, arena: Arena, size_class: int) -> Words:
    """2 ** size_class zeroed cache lines, or null."""
    size = CACHE_LINE << size_class
    for larger in range(size_class, SIZE_CLASSES if arena.has_gaps else 0):
        gap = FreeBlock(arena.gaps[larger])
        if gap:
            unlist_gap(gap)
            rest = gap_size(worker, gap.mark) - size
            if rest:
                list_gap(worker, arena, FreeBlock(gap.address + size), rest)
            zero_bytes(gap.address, size)
            return Words(gap.address)
    if arena.next + size > arena.end and not add_chunk(worker, arena, size):
        return Words(0)
    arena.next += size
    return Words(arena.next - size)


@inlined
def return_block(worker: Worker, arena: Arena, block: Words, size_class: int) -> None:
    """Frees a block. Bitmaps outgrow a size together, so it is merged with free neighbours."""
    size = CACHE_LINE << size_class
    before = gap_size(worker, block[-1])
    after = gap_size(worker, FreeBlock(block.address + size).mark)
    if before:
        unlist_gap(FreeBlock(block.address - before))
    if after:
        unlist_gap(FreeBlock(block.address + size))
    list_gap(worker, arena, FreeBlock(block.address - before), before + size + after)
    arena.has_gaps = 1


@inlined
def free_arena(arena: Arena) -> None:
    free_buffer(arena.log)
    free_buffer(arena.previous_log)
    while arena.chunk:
        earlier = arena.chunk[0]
        c_free(arena.chunk.address)
        arena.chunk = Words(earlier)
