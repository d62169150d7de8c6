"""The rounds of delete-and-rederive (DRed) for one stratum.

Delta rules never write to the relations that they read. They add to each member's *candidates*, a
set, and between rounds the new candidates become its frontier. So the same machine code serves for
deleting and for inserting, and a phase can be given up after any round.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import copy_bytes, lesser, size_of
from deductdb.execution.native.jit.memory import Ids, Struct, Words
from deductdb.execution.native.runtime.bitmaps.changes import Change
from deductdb.execution.native.runtime.buffers import LOW_HALF, free_table, reserve
from deductdb.execution.native.runtime.evaluation.fixpoint import ROUND_STEPS
from deductdb.execution.native.runtime.evaluation.jobs import Job, run_job
from deductdb.execution.native.runtime.mutable.bitmaps import (
    insert_word,
    present_bits,
    remove_word,
)
from deductdb.execution.native.runtime.mutable.relations import (
    MutableRelation,
    clear_items,
    insert_item,
    keep_bits,
    narrow_item,
    remove_items,
)
from deductdb.execution.native.runtime.mutable.rows import push_rows, set_row_count
from deductdb.execution.native.runtime.rows.arrays import RowArray, add_row_alone, row_at
from deductdb.execution.native.runtime.rows.keys import digest_of_key, find_slot
from deductdb.execution.native.runtime.worker import Worker, spend
from deductdb.values.kinds import MAX_INT

LAST_NULL_BIT = 62
"""In a mask of columns, it stands for all columns from this one on."""


class DeltaRounds(Struct):
    members: Words
    member_count: int
    rules: Job
    """The recursive rules, each led by the frontier of a member."""


@kernel
def clear_candidates(worker: Worker, relation: MutableRelation) -> None:
    relation.taken = 0
    clear_items(relation.frontier)
    if not relation.sets:
        free_table(relation.candidate_rows.unique.table)
        clear_items(relation.candidate_rows)
        return
    log = relation.candidate_sets.arenas.log
    for number in range(log.size // size_of(Change)):
        change = Change(log.data) + number
        remove_word(worker, relation.candidate_sets, change.key, change.word)
    log.size = 0


@inlined
def take_effect(worker: Worker, relation: MutableRelation, item: Ids, deletes: bool) -> bool:
    """Narrows a candidate to what it changes. One that is to be deleted stays for now."""
    if deletes:
        return narrow_item(worker, relation, item, True)
    new = insert_item(worker, relation, item)
    return keep_bits(Change(item.address), new) if relation.sets else new != 0


@kernel
def take_candidates(worker: Worker, relation: MutableRelation, deletes: bool) -> int:
    """Makes a frontier of the new candidates that change the relation, and logs them."""
    frontier = relation.frontier
    log = relation.removed if deletes else relation.added
    if relation.sets:
        first = relation.candidate_sets.arenas.log.data
        count = relation.candidate_sets.arenas.log.size // size_of(Change)
    else:
        first = relation.candidate_rows.ids.data
        count = relation.candidate_rows.count
    set_row_count(frontier, 0)
    size = frontier.width * 4
    room = (count - relation.taken) * size
    if not reserve(worker, frontier.ids, room) or not reserve(worker, log.ids, room):
        return 0
    kept = 0
    for number in range(relation.taken, count):
        item = row_at(frontier, kept)
        copy_bytes(item.address, first + number * size, size)
        if take_effect(worker, relation, item, deletes):
            kept += 1
            # Unlike `spend`, this cannot stop the run before the item is logged.
            worker.fuel -= relation.item_steps
    relation.taken = count
    set_row_count(frontier, kept)
    push_rows(worker, log, Ids(frontier.ids.data), kept)
    return kept


@kernel
def run_delta_rounds(worker: Worker, rounds: DeltaRounds, seeds: Job, deletes: bool) -> None:
    """Runs the seeds, and then the recursive rules until no candidate changes anything."""
    job = seeds
    found = 1
    while found and spend(worker, ROUND_STEPS) and not worker.run.stop:
        run_job(worker, job, MAX_INT >> 1)
        job = rounds.rules
        found = 0
        for at in range(0 if worker.run.stop else rounds.member_count):
            found += take_candidates(worker, MutableRelation(rounds.members[at]), deletes)
    for at in range(rounds.member_count):
        clear_candidates(worker, MutableRelation(rounds.members[at]))


@kernel
def columns_with_null(relation: MutableRelation, items: RowArray) -> int:
    """A bit for each. Of bitmaps, the key is column 0 and the member column 1."""
    mask = 0
    for number in range(items.count):
        item = row_at(items, number)
        if relation.sets:
            change = Change(item.address)
            mask |= 1 if change.key == 0 else 0
            mask |= 2 if change.word >> 32 == 0 and change.word & 1 else 0
        for column in range(0 if relation.sets else items.width):
            mask |= 0 if item[column] else 1 << lesser(column, LAST_NULL_BIT)
    return mask


@kernel
def remove_marked(worker: Worker, relation: MutableRelation) -> int:
    """Removes what is logged as removed, and gives its `columns_with_null`, or -1 for nothing."""
    remove_items(worker, relation, relation.removed)
    return columns_with_null(relation, relation.removed) if relation.removed.count else -1


@inlined
def narrow_to_unmarked(worker: Worker, relation: MutableRelation, item: Ids) -> bool:
    if relation.sets:
        change = Change(item.address)
        marked = present_bits(relation.candidate_sets, change.key, change.word)
        return keep_bits(change, change.word & LOW_HALF & ~marked)
    rows = relation.candidate_rows
    digest = digest_of_key(worker, rows.unique, item)
    at = find_slot(worker, rows.unique, Ids(rows.ids.data), rows.width, item, digest)
    return rows.unique.table.slots[at] == 0


@inlined
def filter_log(worker: Worker, relation: MutableRelation, log: RowArray, is_added: bool) -> None:
    kept = 0
    for number in range(log.count):
        item = row_at(log, number)
        if is_added:
            stays = narrow_to_unmarked(worker, relation, item)
        else:
            stays = narrow_item(worker, relation, item, False)
        if stays and kept != number:
            copy_bytes(row_at(log, kept).address, item.address, log.width * 4)
        kept += stays
    set_row_count(log, kept)


@kernel
def cancel_changes(worker: Worker, relation: MutableRelation) -> None:
    """Takes what was removed and then added again out of both logs."""
    removed = relation.removed
    if not removed.count or not relation.added.count:
        return
    sets = relation.candidate_sets
    for number in range(removed.count):
        change = Change(row_at(removed, number).address)
        if relation.sets:
            insert_word(worker, sets, change.key, change.word)
        else:
            add_row_alone(worker, relation.candidate_rows, Ids(change.address))
    if not worker.run.stop:
        filter_log(worker, relation, relation.added, True)
    for number in range(removed.count if relation.sets else 0):
        change = Change(row_at(removed, number).address)
        remove_word(worker, sets, change.key, change.word)
    clear_candidates(worker, relation)
    if not worker.run.stop:
        filter_log(worker, relation, removed, False)
