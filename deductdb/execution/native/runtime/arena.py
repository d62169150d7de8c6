"""What one thread holds of a map of sets: its memory, and its log of what it added."""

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


class Lane(Struct):
    padding = 128

    added: int
    fresh: Annotated[Buffer, EMBEDDED]
    recent: Annotated[Buffer, EMBEDDED]
    next: int
    end: int
    chunk: Words
    """The latest chunk, whose first word points to the one before."""
    chunk_size: int
    gaps: Words
    """For each size class, a list of the gaps that are large enough for it and for no greater."""
    has_gaps: int


class Gap(Struct):
    """Memory that was given back."""

    mark: int
    next: int
    link: Words
    """What points to this gap."""


@kernel
def add_chunk(worker: Worker, lane: Lane, size: int) -> bool:
    lane.chunk_size = greater(FIRST_CHUNK, lesser(lane.chunk_size * 2, LARGEST_CHUNK))
    length = greater(lane.chunk_size, size + 8 * SIZE_CLASSES) + 3 * CACHE_LINE
    chunk = Words(allocate(worker, length))
    if not chunk:
        return False
    if LINUX:  # noqa: SIM102
        # One call is cheaper than a fault for each small page. Old kernels ignore it.
        if length > 16 * FIRST_CHUNK and length < 2 * HUGE_PAGE:
            c_madvise(chunk.address & -FIRST_CHUNK, length, MADV_POPULATE_WRITE)
    chunk[0] = lane.chunk.address
    lane.chunk = chunk
    lane.next = (chunk.address + 8 + CACHE_LINE - 1) & -CACHE_LINE
    lane.end = chunk.address + length - CACHE_LINE
    if not lane.gaps:
        lane.gaps = Words(lane.next)
        lane.next += 8 * SIZE_CLASSES
    return True


@inlined
def mark_of(worker: Worker, size: int) -> int:
    """What a gap begins and ends with. Nothing else in a lane's memory is negative."""
    return ~(size * MAX_THREADS + worker.number)


@inlined
def gap_size(worker: Worker, mark: int) -> int:
    """0 unless this is the mark of one of the worker's own gaps."""
    return ~mark // MAX_THREADS if mark < 0 and ~mark % MAX_THREADS == worker.number else 0


@inlined
def list_gap(worker: Worker, lane: Lane, gap: Gap, size: int) -> None:
    first = lane.gaps + highest_bit(size // CACHE_LINE)
    gap.mark = mark_of(worker, size)
    Words(gap.address + size)[-1] = gap.mark
    gap.next = first[0]
    gap.link = first
    if gap.next:
        Gap(gap.next).link = Words(address_of(gap.next))
    first[0] = gap.address


@inlined
def unlist_gap(gap: Gap) -> None:
    gap.link[0] = gap.next
    if gap.next:
        Gap(gap.next).link = gap.link


@kernel
def take_block(worker: Worker, lane: Lane, size_class: int) -> Words:
    """2 ** size_class zeroed cache lines, or null."""
    size = CACHE_LINE << size_class
    for larger in range(size_class, SIZE_CLASSES if lane.has_gaps else 0):
        gap = Gap(lane.gaps[larger])
        if gap:
            unlist_gap(gap)
            rest = gap_size(worker, gap.mark) - size
            if rest:
                list_gap(worker, lane, Gap(gap.address + size), rest)
            zero_bytes(gap.address, size)
            return Words(gap.address)
    if lane.next + size > lane.end and not add_chunk(worker, lane, size):
        return Words(0)
    lane.next += size
    return Words(lane.next - size)


@inlined
def return_block(worker: Worker, lane: Lane, block: Words, size_class: int) -> None:
    """Joins it to its free neighbours: sets tend to grow together, and leave a size for good."""
    size = CACHE_LINE << size_class
    before = gap_size(worker, block[-1])
    after = gap_size(worker, Gap(block.address + size).mark)
    if before:
        unlist_gap(Gap(block.address - before))
    if after:
        unlist_gap(Gap(block.address + size))
    list_gap(worker, lane, Gap(block.address - before), before + size + after)
    lane.has_gaps = 1


@inlined
def free_lane(lane: Lane) -> None:
    free_buffer(lane.fresh)
    free_buffer(lane.recent)
    while lane.chunk:
        earlier = lane.chunk[0]
        c_free(lane.chunk.address)
        lane.chunk = Words(earlier)
