"""A relation that changes in place, with its indexes, and with a log of one refresh's changes.

The logs are arrays of *items*: rows or, for a relation that is kept as bitmaps, `Change`s. From
them the relation can be turned to its old state and back, at the cost of the change.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import prefetch
from deductdb.execution.native.jit.memory import Ids, Struct
from deductdb.execution.native.runtime.bitmaps.changes import Change
from deductdb.execution.native.runtime.bitmaps.insertion import PREFETCH_DISTANCE, prefetch_place
from deductdb.execution.native.runtime.bitmaps.sets import BitmapMap, first_member, set_at, word_of
from deductdb.execution.native.runtime.buffers import LOW_HALF, free_buffer
from deductdb.execution.native.runtime.evaluation.projection import NO_KEY
from deductdb.execution.native.runtime.mutable.bitmaps import (
    insert_word,
    present_bits,
    remove_word,
)
from deductdb.execution.native.runtime.mutable.rows import (
    LinkedIndex,
    home_slot,
    insert_row,
    prefetch_links,
    remove_row,
    set_row_count,
)
from deductdb.execution.native.runtime.rows.arrays import RowArray, row_at
from deductdb.execution.native.runtime.rows.indexes import HashIndex, last_match
from deductdb.execution.native.runtime.worker import Worker

LARGEST_KEPT_LOG = 1 << 16


class KeptArrangement(Struct):
    """As a `Projection`. A pair stays in it for as long as any row of the source gives it."""

    sets: BitmapMap
    key: int
    member: int
    row_support: HashIndex
    """For rows, their index on the same columns."""
    pair_support: BitmapMap
    """For one column of pairs, the arrangement that has it as its key."""
    next: int


class MutableRelation(Struct):
    sets: BitmapMap
    """Null if it is kept as rows."""
    indexes: LinkedIndex
    """The first is on all columns."""
    arrangements: KeptArrangement
    is_bag: int
    added: RowArray
    removed: RowArray
    is_old: int
    """The logs have yet to be applied, or have been taken back."""
    item_steps: int
    """About the work of adding or removing an item."""
    candidate_sets: BitmapMap
    candidate_rows: RowArray
    """With `candidate_sets`, where delta rules put what they derive."""
    taken: int
    """How many of the candidates have been looked at."""
    frontier: RowArray
    """The items that the last round added or marked for removal."""


@inlined
def keep_bits(change: Change, bits: int) -> bool:
    change.word = change.word & ~LOW_HALF | bits
    return bits != 0


@kernel
def arrange_pair(worker: Worker, kept: KeptArrangement, key: int, member: int, adds: bool) -> None:
    if adds:
        insert_word(worker, kept.sets, key, word_of(member))
    elif not kept.pair_support or not set_at(kept.pair_support, member):
        remove_word(worker, kept.sets, key, word_of(member))


@kernel
def arrange_word(worker: Worker, kept: KeptArrangement, key: int, word: int, adds: bool) -> None:
    while kept:
        bits = word & LOW_HALF
        while bits:
            member = first_member(word, bits)
            own_key = 0 if kept.key == NO_KEY else member
            arrange_pair(worker, kept, own_key, member if kept.member else key, adds)
            bits &= bits - 1
        kept = KeptArrangement(kept.next)


@kernel
def arrange_row(worker: Worker, kept: KeptArrangement, row: Ids, adds: bool) -> None:
    while kept:
        if adds or not last_match(worker, kept.row_support, row):
            key = 0 if kept.key == NO_KEY else row[kept.key]
            arrange_pair(worker, kept, key, row[kept.member], adds)
        kept = KeptArrangement(kept.next)


@kernel
def insert_item(worker: Worker, relation: MutableRelation, item: Ids) -> int:
    """Gives 0 if nothing was new, and for bitmaps the bits that were."""
    if relation.sets:
        change = Change(item.address)
        new = insert_word(worker, relation.sets, change.key, change.word)
        arrange_word(worker, relation.arrangements, change.key, change.word & ~LOW_HALF | new, True)
        return new
    if not relation.is_bag and last_match(worker, relation.indexes.index, item):
        return 0
    if not insert_row(worker, relation.indexes, item):
        return 0
    arrange_row(worker, relation.arrangements, item, True)
    return 1


@kernel
def remove_item(worker: Worker, relation: MutableRelation, item: Ids) -> None:
    if relation.sets:
        change = Change(item.address)
        word = change.word & ~LOW_HALF | remove_word(worker, relation.sets, change.key, change.word)
        arrange_word(worker, relation.arrangements, change.key, word, False)
        return
    match = last_match(worker, relation.indexes.index, item)
    if match:
        remove_row(worker, relation.indexes, match - 1)
        arrange_row(worker, relation.arrangements, item, False)


@kernel
def narrow_item(worker: Worker, relation: MutableRelation, item: Ids, present: bool) -> bool:
    """Keeps what the relation has of an item, or what it lacks. Says whether anything is left."""
    if not relation.sets:
        return (last_match(worker, relation.indexes.index, item) != 0) == present
    change = Change(item.address)
    bits = present_bits(relation.sets, change.key, change.word)
    return keep_bits(change, bits if present else change.word & LOW_HALF & ~bits)


@kernel
def look_ahead(worker: Worker, relation: MutableRelation, items: RowArray, number: int) -> None:
    """Prefetches what the items after this one will touch, to overlap their cache misses."""
    if number + PREFETCH_DISTANCE >= items.count:
        return
    far = row_at(items, number + PREFETCH_DISTANCE)
    if relation.sets:
        members = set_at(relation.sets, Change(far.address).key)
        if members:
            prefetch_place(members, Change(far.address).word)
    linked = relation.indexes
    while linked:
        prefetch(home_slot(worker, linked.index, far).address)
        linked = LinkedIndex(linked.next)
    if relation.indexes and relation.indexes.index.rows.count:
        near = row_at(items, number + PREFETCH_DISTANCE // 2)
        prefetch_links(relation.indexes, home_slot(worker, relation.indexes.index, near)[0])


@kernel
def remove_items(worker: Worker, relation: MutableRelation, items: RowArray) -> None:
    for number in range(items.count):
        look_ahead(worker, relation, items, number)
        remove_item(worker, relation, row_at(items, number))


@kernel
def turn_relation(worker: Worker, relation: MutableRelation, to_old: int) -> None:
    """Applies the logs or takes them back. For a set, that also mends a change that was cut off."""
    if relation.is_old != to_old:
        relation.is_old = 0
        remove_items(worker, relation, relation.added if to_old else relation.removed)
        items = relation.removed if to_old else relation.added
        for number in range(items.count):
            look_ahead(worker, relation, items, number)
            insert_item(worker, relation, row_at(items, number))
        relation.is_old = to_old


@kernel
def clear_items(items: RowArray) -> None:
    if items.ids.capacity > LARGEST_KEPT_LOG:
        free_buffer(items.ids)
    set_row_count(items, 0)


@kernel
def forget_changes(relation: MutableRelation) -> None:
    """Makes the present state both the old and the new."""
    clear_items(relation.added)
    clear_items(relation.removed)
    relation.is_old = 0


@kernel
def count_items(relation: MutableRelation) -> int:
    """Those added in the upper half, and those removed in the lower."""
    return relation.added.count << 32 | relation.removed.count
