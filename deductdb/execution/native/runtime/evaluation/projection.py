"""Tasks that build arrangements: they copy one or two columns of a relation into a bitmap map."""

from deductdb.execution.native.jit.function import kernel
from deductdb.execution.native.jit.intrinsics import count_bits
from deductdb.execution.native.jit.memory import Ids, Struct, Words
from deductdb.execution.native.runtime.bitmaps.changes import Change, merge_changes
from deductdb.execution.native.runtime.bitmaps.insertion import (
    empty_queue,
    queue_for_each,
    queue_word,
)
from deductdb.execution.native.runtime.bitmaps.sets import (
    PAGE_BITS,
    PAGE_KEYS,
    Bitmap,
    BitmapMap,
    first_member,
    set_at,
    span_of,
    word_of,
    words_of,
)
from deductdb.execution.native.runtime.buffers import LOW_HALF
from deductdb.execution.native.runtime.rows.arrays import RowArray, append_blank_rows
from deductdb.execution.native.runtime.worker import Worker, spend

NO_KEY = -1


class Projection(Struct):
    """The target map, and the source's columns that give its keys and members.

    Where the source is itself a bitmap map, its key is column 0 and its member column 1.
    """

    sets: BitmapMap
    key: int
    """A column of the source, or NO_KEY for one set at key 0."""
    member: int
    width: int
    next: int
    """The address of another projection of the same source, or 0."""


@kernel
def project_rows(worker: Worker, projection: Projection, ids: Ids, start: int, stop: int) -> None:
    worker.target = projection.sets.address
    for number in range(start, stop):
        if not spend(worker, 1):
            return
        row = ids + number * projection.width
        key = 0 if projection.key == NO_KEY else row[projection.key]
        queue_word(worker, key, word_of(row[projection.member]))


@kernel
def project_word(worker: Worker, projection: Projection, key: int, word: int) -> None:
    if projection.member or projection.key == NO_KEY:
        queue_word(
            worker,
            0 if projection.key == NO_KEY else key,
            word if projection.member else word_of(key),
        )
    else:
        queue_for_each(worker, word, word_of(key))


@kernel
def project_changes(
    worker: Worker, projection: Projection, changes: Change, start: int, stop: int
) -> None:
    """Applies a delta to a list of projections. It first merges the delta's changes to one word,
    which also leaves the rules fewer to read."""
    merge_changes(worker, changes + start, stop - start)
    while projection:
        worker.target = projection.sets.address
        for number in range(start, stop):
            if not spend(worker, 1):
                return
            if (changes + number).word & LOW_HALF:
                project_word(worker, projection, (changes + number).key, (changes + number).word)
        empty_queue(worker)
        projection = Projection(projection.next)


@kernel
def project_pages(
    worker: Worker, projection: Projection, pages: Words, start: int, stop: int
) -> None:
    worker.target = projection.sets.address
    for page in range(start, stop):
        for place in range(PAGE_KEYS if pages[page] else 0):
            members = Bitmap(pages[page]) + place
            if not spend(worker, span_of(members)):
                return
            for at in range(span_of(members)):
                if words_of(members)[at]:
                    project_word(
                        worker, projection, page << PAGE_BITS | place, words_of(members)[at]
                    )


@kernel
def list_pairs(
    worker: Worker, sets: BitmapMap, key: int, rows: RowArray, key_column: int, least: int
) -> int:
    """Appends the pairs of whole keys as rows, until there are `least`, and gives the next key."""
    while key >> PAGE_BITS < sets.pages.stop and rows.count < least:
        if not Words(sets.pages.data)[key >> PAGE_BITS]:
            key = (key | PAGE_KEYS - 1) + 1
            continue
        members = set_at(sets, key)
        for at in range(span_of(members) if members else 0):
            word = words_of(members)[at]
            bits = word & LOW_HALF
            row = append_blank_rows(worker, rows, count_bits(bits))
            while bits and row:
                row[key_column] = key
                row[rows.width - 1 - key_column] = first_member(word, bits)
                row += rows.width
                bits &= bits - 1
        key += 1
    return key


@kernel
def pick_pairs(sets: BitmapMap, places: Words, count: int, out: Ids) -> None:
    """Writes the key and the member of the pairs at some ascending places in the map."""
    passed = 0
    picked = 0
    pages = Words(sets.pages.data)
    for page in range(sets.pages.stop):
        for place in range(PAGE_KEYS if pages[page] else 0):
            members = Bitmap(pages[page]) + place
            for at in range(span_of(members)):
                word = words_of(members)[at]
                size = count_bits(word & LOW_HALF)
                while picked < count and places[picked] < passed + size:
                    bits = word & LOW_HALF
                    for _ in range(places[picked] - passed):
                        bits &= bits - 1
                    out[2 * picked] = page << PAGE_BITS | place
                    out[2 * picked + 1] = first_member(word, bits)
                    picked += 1
                passed += size
