"""Compares a mutable relation with rows that were read or derived afresh, and logs the change.

The comparisons are tasks, which threads can share.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import count_bits, lesser, on_stack
from deductdb.execution.native.jit.memory import Bytes, Ids, Struct, Words
from deductdb.execution.native.runtime.bitmaps.changes import Change
from deductdb.execution.native.runtime.bitmaps.sets import (
    PAGE_BITS,
    PAGE_KEYS,
    Bitmap,
    BitmapMap,
    bits_in,
    first_member,
    set_at,
    span_of,
    words_of,
)
from deductdb.execution.native.runtime.buffers import LOW_HALF, reserve
from deductdb.execution.native.runtime.mutable.relations import MutableRelation, keep_bits
from deductdb.execution.native.runtime.mutable.rows import push_rows, set_row_count, slot_for
from deductdb.execution.native.runtime.rows.arrays import RowArray, append_rows, row_at
from deductdb.execution.native.runtime.rows.keys import BATCH_ROWS, digest_rows
from deductdb.execution.native.runtime.worker import Worker, spend


class MissingWords(Struct):
    other: BitmapMap
    log: RowArray


class RowMatching(Struct):
    relation: MutableRelation
    matched: Bytes
    """For each of its rows, whether a fresh row equals it."""
    cursors: Ids
    """In a bag, for the first row of a chain of copies, the next that has no partner yet."""


@kernel
def log_missing_words(
    worker: Worker, task: MissingWords, pages: Words, start: int, stop: int
) -> None:
    """Logs what some pages of a bitmap map have and the other map lacks."""
    found = on_stack(Change, BATCH_ROWS)
    count = 0
    for page in range(start, stop):
        for place in range(PAGE_KEYS if pages[page] else 0):
            members = Bitmap(pages[page]) + place
            others = set_at(task.other, page << PAGE_BITS | place)
            if not spend(worker, span_of(members)):
                return
            for at in range(span_of(members)):
                word = words_of(members)[at]
                shared = bits_in(others, word >> 32) if word and others else 0
                (found + count).key = page << PAGE_BITS | place
                (found + count).word = word
                count += keep_bits(found + count, word & LOW_HALF & ~shared)
                if count == BATCH_ROWS:
                    append_rows(worker, task.log, Ids(found.address), count)
                    count = 0
    append_rows(worker, task.log, Ids(found.address), count)


@inlined
def match_row(worker: Worker, task: RowMatching, row: Ids, digest: int) -> bool:
    index = task.relation.indexes.index
    head = slot_for(worker, index, row, digest)[0] & LOW_HALF if index.rows.count else 0
    is_bag = task.relation.is_bag
    copy = task.cursors[head - 1] if is_bag and head and task.matched[head - 1] else head
    if copy:
        task.matched[copy - 1] = 1
        if is_bag:
            task.cursors[head - 1] = Ids(index.earlier.data)[copy - 1]
    return copy != 0


@kernel
def match_rows(worker: Worker, task: RowMatching, fresh: Ids, start: int, stop: int) -> None:
    """Pairs each fresh row with an old one, or logs it as added. A bag needs one thread."""
    index = task.relation.indexes.index
    ids = Ids(index.rows.ids.data)
    width = index.rows.width
    digests = on_stack(Words, BATCH_ROWS)
    while start < stop and spend(worker, BATCH_ROWS):
        count = lesser(stop - start, BATCH_ROWS)
        batch = fresh + start * width
        if index.rows.count:
            digest_rows(worker, index.lookup, ids, width, batch, count, digests)
        first = 0
        for at in range(count + 1):
            if at == count or match_row(worker, task, batch + at * width, digests[at]):
                if first < at:
                    append_rows(worker, task.relation.added, batch + first * width, at - first)
                first = at + 1
        start += count


@kernel
def log_unmatched_rows(worker: Worker, task: RowMatching) -> None:
    rows = task.relation.indexes.index.rows
    for number in range(rows.count):
        if not task.matched[number]:
            push_rows(worker, task.relation.removed, row_at(rows, number), 1)


@kernel
def publish_logs(relation: MutableRelation) -> None:
    set_row_count(relation.added, relation.added.count)
    set_row_count(relation.removed, relation.removed.count)


@kernel
def list_changed_pairs(worker: Worker, log: RowArray, rows: RowArray, key_column: int) -> None:
    """Appends the pairs of some `Change`s as rows."""
    for number in range(log.count):
        change = Change(log.ids.data) + number
        bits = change.word & LOW_HALF
        if not reserve(worker, rows.ids, count_bits(bits) * rows.width * 4):
            return
        row = row_at(rows, rows.count)
        set_row_count(rows, rows.count + count_bits(bits))
        while bits:
            row[key_column] = change.key
            row[rows.width - 1 - key_column] = first_member(change.word, bits)
            row += rows.width
            bits &= bits - 1
