"""What a fixpoint needs to be stepped from Python, with rows leaving and arriving between steps."""

from deductdb.execution.native.jit.function import kernel
from deductdb.execution.native.jit.intrinsics import size_of, zero_bytes
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.runtime.bitmaps.arena import Arena
from deductdb.execution.native.runtime.bitmaps.changes import Change
from deductdb.execution.native.runtime.bitmaps.deltas import (
    begin_delta,
    count_logs,
    lay_out_delta,
    sort_logs,
)
from deductdb.execution.native.runtime.bitmaps.insertion import free_sets
from deductdb.execution.native.runtime.bitmaps.sets import (
    PAGE_BITS,
    PAGE_KEYS,
    Bitmap,
    BitmapMap,
    span_of,
    words_of,
)
from deductdb.execution.native.runtime.rows.arrays import RowArray, free_rows
from deductdb.execution.native.runtime.worker import Worker


@kernel
def publish_delta(worker: Worker, sets: BitmapMap) -> None:
    """Makes what has been added since the last call the delta."""
    if begin_delta(worker, sets):
        count_logs(worker, sets, 0, 0, sets.arena_count)
        lay_out_delta(sets)
        sort_logs(worker, sets, 0, 0, sets.arena_count)


@kernel
def list_words(sets: BitmapMap, cursor: Words, out: Change, room: int) -> int:
    """Copies the next words of a map, and gives their number. `cursor` is a key and a slot."""
    key = cursor[0]
    slot = cursor[1]
    count = 0
    while key >> PAGE_BITS < sets.pages.stop and count < room:
        page = Bitmap(Words(sets.pages.data)[key >> PAGE_BITS])
        if not page:
            key += PAGE_KEYS
            continue
        members = page + (key & PAGE_KEYS - 1)
        while slot < span_of(members) and count < room:
            (out + count).key = key
            (out + count).word = words_of(members)[slot]
            count += words_of(members)[slot] != 0
            slot += 1
        if slot == span_of(members):
            key += 1
            slot = 0
    cursor[0] = key
    cursor[1] = slot
    return count


@kernel
def clear_sets(sets: BitmapMap) -> None:
    """Empties a map in place, so that code which was compiled for it stays valid."""
    arenas = sets.arenas
    count = sets.arena_count
    logged = sets.logged
    free_sets(sets)
    zero_bytes(arenas.address, count * size_of(Arena))
    zero_bytes(sets.address, size_of(BitmapMap))
    sets.arenas = arenas
    sets.arena_count = count
    sets.logged = logged


@kernel
def clear_rows(rows: RowArray) -> None:
    """As `clear_sets`, for rows that have no index."""
    free_rows(rows)
    rows.count = 0
    rows.retired = 0
    rows.visible.stop = 0
    rows.added.start = 0
    rows.added.stop = 0
