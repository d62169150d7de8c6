"""Chooses which of the improved groups of a recursive min or max the next round *expands*.

To expand a group is to put it in the delta. The rules are monotone, so any order gives the same
answer, but a group that is expanded before its value is final must be expanded again.

A fixpoint begins by expanding all improved groups at once (Bellman-Ford), which needs no queue.
Once that proves to repeat itself, they wait, and are expanded in *passes*. A pass expands a group
at most once, and leaves any that improves afterwards to the next, so there are no more passes than
there would have been rounds. Three orders take turns:

- By value, the best first (Dijkstra). Where no rule improves on the value that it reads, this one
  pass is all that is needed.
- Depth first, through every group that an expansion reaches, whether it improves or not. This ranks
  the groups in reverse postorder (Goldberg and Radzik), which is topological if they have no cycle.
- By that rank. Where there is no cycle, this pass is the last.

Nothing here knows the rules. Which group feeds which is seen by running them.
"""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import on_stack, size_of, to_float
from deductdb.execution.native.jit.memory import EMBEDDED, Ids, Struct, Words
from deductdb.execution.native.runtime.buffers import LOW_HALF, Buffer, extend, free_buffer
from deductdb.execution.native.runtime.rows.arrays import (
    GroupMark,
    RowArray,
    group_mark,
    mark_improved,
    row_at,
)
from deductdb.execution.native.runtime.rows.heap import (
    HeapEntry,
    copy_entry,
    key_by_value,
    pop_entry,
    precedes,
    push_entry,
)
from deductdb.execution.native.runtime.rows.keys import BATCH_ROWS
from deductdb.execution.native.runtime.worker import Worker, spend

ALL_AT_ONCE, BY_VALUE, DEPTH_FIRST, BY_RANK = range(4)
MOST_REPEATING_ROUNDS = 32
FEW_REPEATS = 16
TURNS = 255


class AgendaMember(Struct):
    """A relation of the fixpoint that is kept as rows."""

    rows: RowArray
    column: int
    """For a min or max: the column by which its groups are ordered."""
    better: int
    """The order that improves that column, or 0 for a plain relation."""


class Agenda(Struct):
    """A group is known by its member in the upper 32 bits, and its row in the lower."""

    members: AgendaMember
    member_count: int
    order: int
    turn: int
    """The number of the pass. It wraps round, which at worst makes a group wait one pass more."""
    repeats: int
    repeating_rounds: int
    expanded: int
    next_search: int
    """A depth-first pass also expands groups that have not improved, so after each one the count
    of expansions must double before the next."""
    rank: int
    """The last rank that was given. Ranks count down, from 0."""
    overtaken: int
    """This pass has met a value that is better than `last`, so values give no order to trust."""
    last: Annotated[HeapEntry, EMBEDDED]
    heap: Annotated[Buffer, EMBEDDED]
    stack: Annotated[Buffer, EMBEDDED]
    """Groups to visit depth first. The complement of a group stands below all that it reached."""
    deferred: Annotated[Buffer, EMBEDDED]
    """The groups that wait for the next pass."""


@inlined
def mark_at(agenda: Agenda, group: int) -> GroupMark:
    return group_mark((agenda.members + (group >> 32)).rows, group & LOW_HALF)


@inlined
def push_word(worker: Worker, buffer: Buffer, word: int) -> None:
    place = Words(extend(worker, buffer, 8))
    if place:
        place[0] = word


@inlined
def repeats_too_much(agenda: Agenda) -> bool:
    """Counts the groups that are about to be expanded again."""
    groups = 0
    delta = 0
    repeats = 0
    for at in range(agenda.member_count):
        rows = (agenda.members + at).rows
        if rows.keeps_best:
            groups += rows.count
            delta += rows.changed.stop
            repeats += (rows.improved.size >> 2) - (rows.count - rows.visible.stop)
    agenda.repeats += repeats
    agenda.repeating_rounds += repeats > 0
    # Repeats that are dying out cost less than a heap would.
    allowed = groups // 2 if 8 * repeats > 7 * delta else 2 * groups
    # Rounds count too, since a few groups with many successors cost as much as many with few.
    return agenda.repeats > allowed + FEW_REPEATS or agenda.repeating_rounds > MOST_REPEATING_ROUNDS


@kernel
def queue_group(worker: Worker, agenda: Agenda, group: int) -> None:
    """Gives a group a place in this pass. The entry for an earlier value stays, and is skipped."""
    member = agenda.members + (group >> 32)
    entry = on_stack(HeapEntry, 1)
    entry.item = group
    if agenda.order == BY_VALUE:
        value = row_at(member.rows, group & LOW_HALF)[member.column]
        key_by_value(worker, entry, value, member.better)
        if agenda.last.value and precedes(worker, entry, agenda.last):
            agenda.overtaken = 1
    else:
        entry.key = to_float(mark_at(agenda, group).rank)
        entry.value = 0
    push_entry(worker, agenda.heap, entry)


@inlined
def collect_groups(worker: Worker, agenda: Agenda, at: int) -> None:
    """Takes over the groups of one member that the last round improved or reached."""
    rows = (agenda.members + at).rows
    for place in range(rows.improved.size >> 2):
        group = at << 32 | Ids(rows.improved.data)[place]
        mark = mark_at(agenda, group)
        if mark.turn == agenda.turn:
            if not mark.waiting:
                push_word(worker, agenda.deferred, group)
        elif agenda.order == BY_VALUE or (agenda.order == BY_RANK and not mark.waiting):
            queue_group(worker, agenda, group)
        mark.listed = 0
        mark.waiting = 1
    rows.improved.size = 0
    for place in range(rows.reached.size >> 3):
        group = at << 32 | Words(rows.reached.data)[place]
        if mark_at(agenda, group).turn != agenda.turn:
            push_word(worker, agenda.stack, group)
    rows.reached.size = 0


@inlined
def expand_group(worker: Worker, agenda: Agenda, group: int) -> bool:
    """Hands a group to the next round, unless this pass has had it."""
    mark = mark_at(agenda, group)
    if mark.turn == agenda.turn:
        return False
    mark.turn = agenda.turn
    mark.waiting = 0
    agenda.expanded += 1
    mark_improved(worker, (agenda.members + (group >> 32)).rows, group & LOW_HALF)
    return True


@inlined
def expand_first(worker: Worker, agenda: Agenda) -> bool:
    """Expands the first group of the heap, and a batch of those that tie with it."""
    count = 0
    while agenda.heap.size and count < BATCH_ROWS and spend(worker, 1):
        first = HeapEntry(agenda.heap.data)
        if count and precedes(worker, agenda.last, first):
            break
        if expand_group(worker, agenda, first.item):
            copy_entry(agenda.last, first)
            count += 1
        pop_entry(worker, agenda.heap)
    return count > 0


@inlined
def expand_deepest(worker: Worker, agenda: Agenda) -> bool:
    stack = agenda.stack
    while stack.size and spend(worker, 1):
        stack.size -= 8
        group = Words(stack.data + stack.size)[0]
        if group < 0:
            agenda.rank -= 1
            mark_at(agenda, ~group).rank = agenda.rank
        elif expand_group(worker, agenda, group):
            push_word(worker, stack, ~group)
            return True
    return False


@kernel
def begin_pass(worker: Worker, agenda: Agenda) -> None:
    """Ends a pass, in which groups may still wait, and begins one in the next order."""
    while agenda.heap.size:
        agenda.heap.size -= size_of(HeapEntry)
        push_word(worker, agenda.deferred, HeapEntry(agenda.heap.data + agenda.heap.size).item)
    if agenda.order == DEPTH_FIRST:
        agenda.next_search = 2 * agenda.expanded
    agenda.order = agenda.order % BY_RANK + 1
    if agenda.order == DEPTH_FIRST and agenda.expanded < agenda.next_search:
        agenda.order = BY_RANK
    agenda.turn = agenda.turn % TURNS + 1
    agenda.overtaken = 0
    agenda.last.value = 0
    for at in range(agenda.member_count):
        (agenda.members + at).rows.traced = agenda.order == DEPTH_FIRST
    waiting = Words(agenda.deferred.data)
    count = agenda.deferred.size >> 3
    agenda.deferred.size = 0
    for at in range(count):
        mark = mark_at(agenda, waiting[at])
        if mark.waiting and spend(worker, 1):
            mark.turn = 0
            if agenda.order == DEPTH_FIRST:
                push_word(worker, agenda.stack, waiting[at])
            else:
                queue_group(worker, agenda, waiting[at])


@kernel
def choose_groups(worker: Worker, agenda: Agenda, new_pairs: int) -> None:
    """Leaves listed as improved only the groups to expand next. It leaves none only at the end, or
    while a plain relation of the fixpoint still carries the last ones onward."""
    if agenda.order == ALL_AT_ONCE:
        if not repeats_too_much(agenda):
            return
        begin_pass(worker, agenda)
    carrying = new_pairs
    for at in range(agenda.member_count):
        rows = (agenda.members + at).rows
        if rows.keeps_best:
            collect_groups(worker, agenda, at)
        else:
            carrying += rows.count - rows.visible.stop
    if carrying:
        return
    if agenda.overtaken and agenda.expanded >= agenda.next_search:
        begin_pass(worker, agenda)
    while not worker.run.stop:
        if agenda.order == DEPTH_FIRST:
            if expand_deepest(worker, agenda):
                return
        elif expand_first(worker, agenda):
            return
        if not agenda.deferred.size:
            return
        begin_pass(worker, agenda)


@kernel
def free_agenda(agenda: Agenda) -> None:
    free_buffer(agenda.heap)
    free_buffer(agenda.stack)
    free_buffer(agenda.deferred)
