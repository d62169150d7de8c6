"""Between rounds of semi-naive evaluation, turns the threads' logs into the next delta.

A parallel counting sort orders it by the high bits of the key, for locality in the next round.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import size_of
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.runtime.bitmaps.changes import (
    Change,
    copy_into_bins,
    count_into_bins,
)
from deductdb.execution.native.runtime.bitmaps.insertion import shift_for
from deductdb.execution.native.runtime.bitmaps.sets import BitmapMap
from deductdb.execution.native.runtime.buffers import extend, reserve, swap_buffers
from deductdb.execution.native.runtime.worker import Worker

MOST_BINS = 4096
CHANGES_PER_BIN = 32


@inlined
def begin_delta(worker: Worker, sets: BitmapMap) -> int:
    """Gives the number of changes that wait for `count_logs`, `lay_out_delta` and `sort_logs`."""
    size = 0
    for number in range(sets.arena_count):
        size += (sets.arenas + number).log.size
    count = size // size_of(Change)
    recent = sets.arenas.previous_log
    recent.size = 0
    sets.unsorted.stop = 0
    if size == sets.arenas.log.size and count <= CHANGES_PER_BIN:
        swap_buffers(recent, sets.arenas.log)
    elif extend(worker, recent, size) and choose_bins(worker, sets, count):
        sets.unsorted.stop = sets.arena_count
    sets.delta.data = recent.data
    sets.delta.stop = count
    return count if sets.unsorted.stop else 0


@kernel
def choose_bins(worker: Worker, sets: BitmapMap, count: int) -> bool:
    sets.bin_count = 1
    while sets.bin_count < MOST_BINS and sets.bin_count * CHANGES_PER_BIN < count:
        sets.bin_count *= 2
    sets.bin_shift = shift_for(sets, sets.bin_count)
    return reserve(worker, sets.bins, sets.arena_count * sets.bin_count * 8)


@inlined
def bins_of(sets: BitmapMap, arena: int) -> Words:
    return Words(sets.bins.data) + arena * sets.bin_count


@kernel
def count_logs(worker: Worker, sets: BitmapMap, unused: int, start: int, stop: int) -> None:
    for arena in range(start, stop):
        log = (sets.arenas + arena).log
        count = log.size // size_of(Change)
        bins = bins_of(sets, arena)
        count_into_bins(bins, sets.bin_count, sets.bin_shift, Change(log.data), count)


@inlined
def lay_out_delta(sets: BitmapMap) -> None:
    start = 0
    for number in range(sets.bin_count if sets.unsorted.stop else 0):
        for arena in range(sets.arena_count):
            size = bins_of(sets, arena)[number]
            bins_of(sets, arena)[number] = start
            start += size


@kernel
def sort_logs(worker: Worker, sets: BitmapMap, unused: int, start: int, stop: int) -> None:
    for arena in range(start, stop):
        log = (sets.arenas + arena).log
        count = log.size // size_of(Change)
        bins = bins_of(sets, arena)
        out = Change(sets.delta.data)
        copy_into_bins(bins, sets.bin_count, sets.bin_shift, Change(log.data), count, out)
        log.size = 0
