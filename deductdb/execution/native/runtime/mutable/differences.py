"""Compares a mutable relation with rows that were read or derived afresh, and logs the change."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import c_free, lesser, on_stack
from deductdb.execution.native.jit.memory import Bytes, Ids, Words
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
from deductdb.execution.native.runtime.buffers import LOW_HALF, allocate, make_room
from deductdb.execution.native.runtime.mutable.relations import MutableRelation, keep_bits
from deductdb.execution.native.runtime.mutable.rows import push_rows, slot_for
from deductdb.execution.native.runtime.rows.arrays import RowArray, row_at
from deductdb.execution.native.runtime.rows.keys import BATCH_ROWS, digest_rows
from deductdb.execution.native.runtime.worker import Worker, spend


@kernel
def log_missing_words(worker: Worker, one: BitmapMap, other: BitmapMap, log: RowArray) -> None:
    """Logs what the first map has and the other lacks."""
    change = on_stack(Change, 1)
    pages = Words(one.pages.data)
    for page in range(one.pages.stop):
        for place in range(PAGE_KEYS if pages[page] else 0):
            members = Bitmap(pages[page]) + place
            change.key = page << PAGE_BITS | place
            others = set_at(other, change.key)
            if not spend(worker, span_of(members)):
                return
            for at in range(span_of(members)):
                word = words_of(members)[at]
                shared = bits_in(others, word >> 32) if word and others else 0
                change.word = word
                if keep_bits(change, word & LOW_HALF & ~shared):
                    push_rows(worker, log, Ids(change.address), 1)


@inlined
def match_rows(
    worker: Worker, relation: MutableRelation, fresh: RowArray, matched: Bytes, cursors: Ids
) -> None:
    """Pairs each fresh row with a copy that has no partner yet, or logs it as added.

    For the first row of a chain of copies, `cursors` holds the next that is free.
    """
    index = relation.indexes.index
    ids = Ids(index.rows.ids.data)
    digests = on_stack(Words, BATCH_ROWS)
    start = 0
    while start < fresh.count and spend(worker, BATCH_ROWS):
        count = lesser(fresh.count - start, BATCH_ROWS)
        digest_rows(worker, index.lookup, ids, fresh.width, row_at(fresh, start), count, digests)
        for at in range(count):
            row = row_at(fresh, start + at)
            head = slot_for(worker, index, row, digests[at])[0] & LOW_HALF
            copy = cursors[head - 1] if relation.is_bag and head and matched[head - 1] else head
            if not copy:
                push_rows(worker, relation.added, row, 1)
                continue
            matched[copy - 1] = 1
            if relation.is_bag:
                cursors[head - 1] = Ids(index.earlier.data)[copy - 1]
        start += count


@kernel
def log_row_difference(worker: Worker, relation: MutableRelation, fresh: RowArray) -> None:
    index = relation.indexes.index
    rows = index.rows
    matched = Bytes(allocate(worker, rows.count))
    cursors = Ids(allocate(worker, rows.count * 4 * relation.is_bag))
    if matched and cursors and make_room(worker, index.lookup.table, 1):
        match_rows(worker, relation, fresh, matched, cursors)
        for number in range(0 if worker.run.stop else rows.count):
            if not matched[number]:
                push_rows(worker, relation.removed, row_at(rows, number), 1)
    c_free(matched.address)
    c_free(cursors.address)


@kernel
def list_changed_pairs(worker: Worker, log: RowArray, rows: RowArray, key_column: int) -> None:
    """Appends the pairs of some `Change`s as rows."""
    row = on_stack(Ids, 2)
    for number in range(log.count):
        change = Change(log.ids.data) + number
        bits = change.word & LOW_HALF
        while bits:
            row[key_column] = change.key
            row[rows.width - 1 - key_column] = first_member(change.word, bits)
            if not push_rows(worker, rows, row, 1):
                return
            bits &= bits - 1
