"""Adding single words to a bitmap map, and removing them, on one thread."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import address_of, count_bits, on_stack
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.runtime.bitmaps.arena import return_block
from deductdb.execution.native.runtime.bitmaps.insertion import merge_word, set_for
from deductdb.execution.native.runtime.bitmaps.sets import (
    BUCKET,
    Bitmap,
    BitmapMap,
    bits_in,
    place_of,
    set_at,
    size_class_of,
    table_of,
)
from deductdb.execution.native.runtime.buffers import LOW_HALF
from deductdb.execution.native.runtime.worker import Worker


@kernel
def present_bits(sets: BitmapMap, key: int, word: int) -> int:
    """The bits of a word that a key's bitmap has. Null is a value like any other here."""
    members = set_at(sets, key)
    return bits_in(members, word >> 32) & word if members else 0


@kernel
def insert_word(worker: Worker, sets: BitmapMap, key: int, word: int) -> int:
    """Gives the bits that were new."""
    members = set_for(worker, sets, key)
    if not members:
        return 0
    new = merge_word(worker, sets.arenas, members, word, on_stack(Words, 1))
    sets.arenas.added += count_bits(new)
    return new


@inlined
def close_gap(members: Bitmap, place: Words) -> None:
    """Places the words after an emptied slot again, since a search ends at a bucket with room."""
    table = table_of(members.head)
    size_class = size_class_of(members.head)
    bucket = (place.address - table.address) // (8 * BUCKET)
    moved = on_stack(Words, BUCKET)
    was_full = True
    while was_full:
        words = table + bucket * BUCKET
        was_full = size_class != 0 and words[BUCKET - 1] != 0
        for at in range(BUCKET):
            moved[at] = words[at]
            words[at] = 0
        for at in range(BUCKET):
            if moved[at] & LOW_HALF:
                place_of(table, size_class, moved[at] >> 32)[0] = moved[at]
        bucket = (bucket + 1) & (1 << size_class) - 1


@kernel
def remove_word(worker: Worker, sets: BitmapMap, key: int, word: int) -> int:
    """Gives the bits that were there."""
    gone = present_bits(sets, key, word)
    if not gone:
        return 0
    sets.arenas.added -= count_bits(gone)
    members = set_at(sets, key)
    table = table_of(members.head)
    size_class = size_class_of(members.head)
    place = place_of(table, size_class, word >> 32) if table else Words(address_of(members.body))
    if place[0] & LOW_HALF != gone:
        place[0] ^= gone
    elif table and members.body > 1:
        members.body -= 1
        place[0] = LOW_HALF + 1  # It has no members, and yet keeps its bucket full.
        close_gap(members, place)
    else:
        members.head = 0
        members.body = 0
        if table and sets.arenas.gaps:
            return_block(worker, sets.arenas, table, size_class)
    return gone
