"""The semi-naive fixpoint loop."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import size_of
from deductdb.execution.native.jit.memory import Bytes, Struct, Words
from deductdb.execution.native.runtime.bitmaps.changes import Change
from deductdb.execution.native.runtime.bitmaps.deltas import begin_delta, lay_out_delta
from deductdb.execution.native.runtime.bitmaps.insertion import count_pairs
from deductdb.execution.native.runtime.bitmaps.sets import (
    PAGE_BITS,
    PAGE_KEYS,
    Bitmap,
    BitmapMap,
    span_of,
    words_of,
)
from deductdb.execution.native.runtime.buffers import Buffer, extend, free_buffer, swap_buffers
from deductdb.execution.native.runtime.evaluation.agenda import Agenda, choose_groups
from deductdb.execution.native.runtime.evaluation.jobs import Job, next_to_attend, run_job, run_task
from deductdb.execution.native.runtime.rows.arrays import RowArray, publish_rows
from deductdb.execution.native.runtime.worker import Worker, spend
from deductdb.values.kinds import MAX_INT

ROUND_STEPS = 12


class FixpointState(Struct):
    """The relations of a fixpoint, and the jobs of each round in order: two that sort the logs into
    deltas, one that updates the arrangements, and one that runs the rules."""

    sets: Words
    sets_count: int
    rows: Words
    rows_count: int
    counting: Job
    sorting: Job
    arranging: Job
    deriving: Job
    agenda: Agenda
    """Null where each round takes all that the last one improved."""
    round_sizes: Buffer
    """For each worker, the new rows of each round. Null where they are not wanted."""
    number: int
    pairs: int
    """What the bitmap maps held when the round began."""
    waiting: int
    """How many rules are yet to be compiled."""
    published: int
    """The round has begun, and its rules are yet to run."""
    closed: Bytes
    """For `close_pages`, whether each page is finished."""


@inlined
def count_new_rows(worker: Worker, rounds: FixpointState, number: int, count: int) -> None:
    if rounds.round_sizes:
        counts = rounds.round_sizes + worker.number
        if counts.size > number * 8:
            Words(counts.data)[number] += count
        elif extend(worker, counts, 8):
            Words(counts.data)[number] = count


@inlined
def publish_sets(worker: Worker, rounds: FixpointState) -> None:
    unsorted = 0
    for at in range(rounds.sets_count):
        unsorted += begin_delta(worker, BitmapMap(rounds.sets[at]))
    if unsorted:
        serial_steps = 0 if unsorted > worker.run.serial_steps else MAX_INT >> 1
        run_job(worker, rounds.counting, serial_steps)
        for at in range(rounds.sets_count):
            lay_out_delta(BitmapMap(rounds.sets[at]))
        run_job(worker, rounds.sorting, serial_steps)


@inlined
def begin_round(worker: Worker, rounds: FixpointState) -> bool:
    """Makes the last round's rows the deltas, and says whether there are any."""
    publish_sets(worker, rounds)
    pairs = 0
    for at in range(rounds.sets_count):
        pairs += count_pairs(BitmapMap(rounds.sets[at]))
    new = pairs - rounds.pairs
    rounds.pairs = pairs
    if rounds.agenda:
        choose_groups(worker, rounds.agenda, new)
    for at in range(rounds.rows_count):
        new += publish_rows(worker, RowArray(rounds.rows[at]))
    count_new_rows(worker, rounds, rounds.number, new)
    if not new:
        return False
    rounds.number += 1
    run_job(worker, rounds.arranging, worker.run.serial_steps)
    return True


@kernel
def run_rounds(worker: Worker, rounds: FixpointState) -> bool:
    """Goes on from the seeds until a round adds nothing, or pauses and gives True.

    It pauses before the rules of a round if one that waits has input now, and after them if one is
    overdrawn. Python attends to those, and calls it again.
    """
    job = rounds.deriving
    while (
        spend(worker, ROUND_STEPS + rounds.sets_count + rounds.rows_count) and not worker.run.stop
    ):
        if not rounds.published and not begin_round(worker, rounds):
            return False
        rounds.published = 1
        if rounds.waiting and next_to_attend(job, 0) < job.task_count:
            return True
        rounds.published = 0
        run_job(worker, job, worker.run.serial_steps)
        if worker.run.overdrawn:
            return True
    return False


@inlined
def log_page(worker: Worker, log: Buffer, page: int, first: Bitmap) -> None:
    for place in range(PAGE_KEYS):
        words = words_of(first + place)
        for at in range(span_of(first + place)):
            change = Change(extend(worker, log, size_of(Change)) if words[at] else 0)
            if change:
                change.key = page << PAGE_BITS | place
                change.word = words[at]


@kernel
def close_pages(worker: Worker, rounds: FixpointState, pages: Words, start: int, stop: int) -> None:
    """A task for linear rules that copy the key unchanged: each page of keys has its own fixpoint.

    Its few bitmaps stay in the cache throughout, and no other thread touches them.
    """
    arena = BitmapMap(rounds.sets[0]).arenas + worker.number
    job = rounds.deriving
    for page in range(start, stop):
        if not pages[page] or rounds.closed[page] or worker.run.overdrawn:
            continue
        arena.log.size = 0
        log_page(worker, arena.log, page, Bitmap(pages[page]))
        number = 0
        while arena.log.size and spend(worker, ROUND_STEPS) and not worker.run.stop:
            arena.previous_log.size = 0
            swap_buffers(arena.previous_log, arena.log)
            before = arena.added
            count = arena.previous_log.size // size_of(Change)
            for at in range(job.task_count):
                run_task(worker, job.tasks + at, arena.previous_log.data, 0, count)
            count_new_rows(worker, rounds, number, arena.added - before)
            number += 1
            if worker.run.overdrawn:
                return
        rounds.closed[page] = 1


@kernel
def make_open_page_delta(worker: Worker, rounds: FixpointState) -> None:
    """Makes the first page that `close_pages` left unfinished the delta, to try rules on."""
    sets = BitmapMap(rounds.sets[0])
    pages = Words(sets.pages.data)
    log = sets.arenas.previous_log
    log.size = 0
    for page in range(sets.pages.stop):
        if pages[page] and not rounds.closed[page]:
            log_page(worker, log, page, Bitmap(pages[page]))
            break
    sets.delta.data = log.data
    sets.delta.stop = log.size // size_of(Change)


@kernel
def seal_sets(sets: BitmapMap) -> None:
    """Frees what only a fixpoint needs."""
    sets.logged = 0
    sets.delta.stop = 0
    for number in range(sets.arena_count):
        free_buffer((sets.arenas + number).log)
        free_buffer((sets.arenas + number).previous_log)
