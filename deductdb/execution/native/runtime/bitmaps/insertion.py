"""Inserting into bitmap maps, from any number of threads.

Rules call the `add_` kernels at the end of this file, which put words in the worker's queue. Most
of what a recursive rule derives repeats what it has just derived, and is merged there, in the
fastest cache. A full queue goes to `add_changes`, which inserts it under locks striped by key, and
logs the bits that were new.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    address_of,
    atomic_read,
    atomic_replace,
    atomic_write,
    c_free,
    copy_bytes,
    count_bits,
    greater,
    on_stack,
    prefetch,
    size_of,
)
from deductdb.execution.native.jit.memory import CACHE_LINE, Words
from deductdb.execution.native.runtime.bitmaps.arena import (
    Arena,
    free_arena,
    return_block,
    take_block,
)
from deductdb.execution.native.runtime.bitmaps.changes import (
    Change,
    copy_into_bins,
    count_into_bins,
    hint_for,
    same_word,
)
from deductdb.execution.native.runtime.bitmaps.sets import (
    BUCKET,
    PAGE_BITS,
    PAGE_KEYS,
    Bitmap,
    BitmapMap,
    first_member,
    home_of,
    place_of,
    size_class_of,
    span_of,
    table_of,
    words_of,
)
from deductdb.execution.native.runtime.buffers import LOW_HALF, allocate, extend
from deductdb.execution.native.runtime.values.dictionary import (
    lock_dictionary,
    retire,
    unlock_dictionary,
)
from deductdb.execution.native.runtime.worker import (
    LOCKS,
    Worker,
    acquire,
    release,
    spend_in_rule,
    spend_on_new_rows,
)

QUEUE_SIZE = 1024
PREFETCH_DISTANCE = 16
PAGE_SIZE_CLASS = 4
FULL_BUCKET = 6
"""The words per bucket at which a table of several buckets grows."""


@kernel
def cover_keys(worker: Worker, sets: BitmapMap, key_count: int) -> bool:
    """Makes room in the list of pages. While a job is shared, it needs the dictionary's lock."""
    pages = sets.pages
    needed = (key_count + PAGE_KEYS - 1) >> PAGE_BITS
    if needed <= pages.stop:
        return True
    count = greater(needed, pages.stop + (pages.stop >> 1))
    data = allocate(worker, count * 8)
    if not data:
        return False
    copy_bytes(data, pages.data, pages.stop * 8)
    retire(worker, pages.data)
    atomic_write(address_of(pages.data), data)
    atomic_write(address_of(pages.stop), count)
    return True


@inlined
def shift_for(sets: BitmapMap, ranges: int) -> int:
    """How far to shift keys right, so that they fall into at most `ranges` ranges."""
    shift = 0
    while sets.key_end > ranges << shift:
        shift += 1
    return shift


@kernel
def prepare_for_sharing(worker: Worker, sets: BitmapMap, key_count: int) -> bool:
    sets.lock_shift = greater(shift_for(sets, LOCKS), 2) if sets.key_end else PAGE_BITS
    return cover_keys(worker, sets, key_count)


@inlined
def link_page(worker: Worker, sets: BitmapMap, key: int) -> Bitmap:
    if not cover_keys(worker, sets, key + 1):
        return Bitmap(0)
    page = take_block(worker, sets.arenas + worker.number, PAGE_SIZE_CLASS)
    if not page:
        return Bitmap(0)
    sets.key_end = greater(sets.key_end, (key | PAGE_KEYS - 1) + 1)
    link = Words(sets.pages.data) + (key >> PAGE_BITS)
    atomic_replace(link.address, 0, page.address)
    return Bitmap(atomic_read(link.address)) + (key & PAGE_KEYS - 1)


@kernel
def add_page(worker: Worker, sets: BitmapMap, key: int) -> Bitmap:
    """The key may be a list that a thread has just built, for which the pages have no room."""
    lock = lock_dictionary(worker)
    members = link_page(worker, sets, key)
    unlock_dictionary(lock)
    return members


@inlined
def set_for(worker: Worker, sets: BitmapMap, key: int) -> Bitmap:
    """The bitmap of a key, whose page is made if need be. Null only when out of memory."""
    if key >> PAGE_BITS < atomic_read(address_of(sets.pages.stop)):
        page = Bitmap(atomic_read(sets.pages.data + (key >> PAGE_BITS) * 8))
        if page:
            return page + (key & PAGE_KEYS - 1)
    return add_page(worker, sets, key)


@kernel
def grow_set(worker: Worker, arena: Arena, members: Bitmap) -> bool:
    head = members.head
    old = table_of(head)
    size_class = size_class_of(head) + 1 if old else 0
    table = take_block(worker, arena, size_class)
    if not table:
        return False
    if old:
        for at in range(BUCKET << size_class - 1):
            if old[at]:
                place_of(table, size_class, old[at] >> 32)[0] = old[at]
    else:
        table[0] = members.body
    members.head = table.address | size_class
    if old:
        return_block(worker, arena, old, size_class - 1)
    else:
        members.body = 1
    return True


@inlined
def merge_word(worker: Worker, arena: Arena, members: Bitmap, word: int, spare: Words) -> int:
    """Puts a word in a set that this thread has to itself, and gives the bits that were new."""
    while True:
        table = table_of(members.head)
        size_class = size_class_of(members.head)
        place = Words(address_of(members.body))
        if table:
            place = place_of(table, size_class, word >> 32)
            if place and not place[0]:
                if size_class and members.body >= FULL_BUCKET << size_class:
                    place = Words(0)
                else:
                    members.body += 1
        elif members.body and (members.body ^ word) >> 32:
            place = Words(0)
        if place:
            new = word & ~place[0] & LOW_HALF
            # Writing what is already there would take the line from the other cores' caches.
            (place if new else spare)[0] = place[0] | word
            return new
        if not grow_set(worker, arena, members):
            return 0


@inlined
def prefetch_place(members: Bitmap, word: int) -> None:
    head = members.head
    table = table_of(head) + home_of(word >> 32, size_class_of(head)) * BUCKET
    prefetch(table.address if head else members.address)


@inlined
def is_scattered(changes: Change, count: int, shift: int) -> bool:
    moves = 0
    for at in range(1, count):
        moves += ((changes + at).key ^ (changes + (at - 1)).key) >> shift != 0
    return moves > LOCKS


@inlined
def sort_by_lock(changes: Change, count: int, shift: int, out: Change) -> None:
    bins = on_stack(Words, LOCKS)
    count_into_bins(bins, LOCKS, shift, changes, count)
    start = 0
    for number in range(LOCKS):
        size = bins[number]
        bins[number] = start
        start += size
    copy_into_bins(bins, LOCKS, shift, changes, count, out)


@kernel
def add_changes(worker: Worker, sets: BitmapMap, changes: Change, count: int) -> None:
    """Inserts up to QUEUE_SIZE changes together, to overlap cache misses and share locks."""
    shared = worker.run.shared
    shift = sets.lock_shift
    if shared and is_scattered(changes, count, shift):
        in_order = on_stack(Change, QUEUE_SIZE)
        sort_by_lock(changes, count, shift, in_order)
        changes = in_order
    found = on_stack(Words, QUEUE_SIZE)
    for at in range(count):
        found[at] = set_for(worker, sets, (changes + at).key).address
        if not found[at]:
            return
        prefetch(found[at])
    arena = sets.arenas + worker.number
    spare = on_stack(Words, 1)
    held = 0
    kept = 0
    added = 0
    for at in range(count):
        if at + PREFETCH_DISTANCE < count:
            ahead = at + PREFETCH_DISTANCE
            prefetch_place(Bitmap(found[ahead]), (changes + ahead).word)
        key = (changes + at).key
        word = (changes + at).word
        lock = worker.run.locks + (key >> shift & LOCKS - 1) * CACHE_LINE if shared else 0
        if lock != held:
            if held:
                release(held)
            acquire(lock)
            held = lock
        new = merge_word(worker, arena, Bitmap(found[at]), word, spare)
        (changes + kept).key = key
        (changes + kept).word = word & ~LOW_HALF | new
        kept += new != 0
        added += count_bits(new)
    if held:
        release(held)
    arena.added += added
    spend_on_new_rows(worker, kept)
    size = kept * size_of(Change)
    if sets.logged and extend(worker, arena.log, size):
        copy_bytes(arena.log.data + arena.log.size - size, changes.address, size)


@kernel
def count_pairs(sets: BitmapMap) -> int:
    count = 0
    for number in range(sets.arena_count):
        count += (sets.arenas + number).added
    return count


@kernel
def free_sets(sets: BitmapMap) -> None:
    c_free(sets.pages.data)
    c_free(sets.bins.data)
    for number in range(sets.arena_count):
        free_arena(sets.arenas + number)


@inlined
def empty_queue(worker: Worker) -> None:
    if worker.queued:
        add_changes(worker, BitmapMap(worker.target), Change(worker.queue), worker.queued)
        worker.queued = 0


@inlined
def queue_word(worker: Worker, key: int, word: int) -> None:
    hint = hint_for(worker, key, word)
    queue = Change(worker.queue)
    earlier = hint[0] & QUEUE_SIZE - 1
    count = worker.queued
    if same_word(queue + earlier, key, word) & (earlier < count):
        (queue + earlier).word |= word
        return
    hint[0] = count
    (queue + count).key = key
    (queue + count).word = word
    worker.queued = count + 1
    if count + 1 == QUEUE_SIZE:
        empty_queue(worker)


@inlined
def queue_for_each(worker: Worker, keys: int, word: int) -> None:
    """Queues `word` for each member of the word `keys`."""
    bits = keys & LOW_HALF
    worker.fuel -= count_bits(bits)
    while bits:
        queue_word(worker, first_member(keys, bits), word)
        bits &= bits - 1


@kernel
def add_word(worker: Worker, key: int, word: int) -> None:
    worker.derived += count_bits(word & LOW_HALF)
    queue_word(worker, key, word)


@kernel
def add_set(worker: Worker, key: int, members: Bitmap) -> bool:
    """Adds a whole bitmap to that of a key. Returns False if the rule must stop."""
    words = words_of(members)
    span = span_of(members)
    derived = 0
    for at in range(span):
        if words[at]:
            derived += count_bits(words[at] & LOW_HALF)
            queue_word(worker, key, words[at])
    worker.derived += derived
    return spend_in_rule(worker, span)


@kernel
def add_for_word(worker: Worker, keys: int, word: int) -> None:
    worker.derived += count_bits(keys & LOW_HALF) * count_bits(word & LOW_HALF)
    queue_for_each(worker, keys, word)


@kernel
def add_for_set(worker: Worker, keys: Bitmap, word: int) -> bool:
    """Adds a word to the bitmap of each member of `keys`. Returns False if the rule must stop."""
    words = words_of(keys)
    count = 0
    for at in range(span_of(keys)):
        count += count_bits(words[at] & LOW_HALF)
        queue_for_each(worker, words[at], word)
    worker.derived += count * count_bits(word & LOW_HALF)
    return spend_in_rule(worker, 1)
