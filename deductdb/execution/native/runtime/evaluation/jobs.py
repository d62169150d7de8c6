"""Sharing work between threads, by work stealing.

A *task* is a kernel with a range of input, and a *job* is tasks that may run in any order. A
*slice* of a job is the same fraction of each of its tasks. Deltas are sorted by key, so the rules
of one slice mostly touch the same bitmaps.

The first worker begins every job alone, and opens it to the helper threads only once it has proved
long. So a round of a few rows pays nothing for threads.
"""

import time
from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    POSIX,
    address_of,
    atomic_add,
    atomic_read,
    atomic_replace,
    c_clock_gettime,
    c_usleep,
    call_address,
    greater,
    lesser,
    on_stack,
)
from deductdb.execution.native.jit.memory import EMBEDDED, Struct, Words
from deductdb.execution.native.runtime.bitmaps.insertion import empty_queue, prepare_for_sharing
from deductdb.execution.native.runtime.bitmaps.sets import BitmapMap
from deductdb.execution.native.runtime.buffers import LOW_HALF, Extent
from deductdb.execution.native.runtime.values.dictionary import dictionary_of
from deductdb.execution.native.runtime.worker import (
    POLL,
    START_HELPERS,
    Budget,
    Worker,
    back_off,
    call_python,
    charge,
    within_budget,
)

SLICES_PER_THREAD = 16
PIECES = 32
LEAST_PIECE = 4
"""A task with a budget runs in pieces, which tell how far it has come."""
MOST_SLICES = 1 << 20
HELPER_START_COST = 32
"""Starting the helpers costs about as much as so many jobs that are just worth sharing."""
ATTEMPTS_BEFORE_SLEEPING = 4096
SLEEP_MICROSECONDS = 100
CLOCK = getattr(time, "CLOCK_MONOTONIC", 0)


class Task(Struct):
    """`function(worker, argument, extent.data, start, stop)` for all of an extent."""

    padding = 64

    function: int
    """0 for a rule that is yet to be compiled, which waits for its extent to have items."""
    argument: int
    extent: Extent
    grain: int
    """The items that make a slice, or 0 if only the first worker may run it."""
    timed: int
    nanoseconds: int
    next_sliced: int
    budget: Annotated[Budget, EMBEDDED]
    """A limit of 0 means none."""


class Job(Struct):
    tasks: Task
    task_count: int
    targets: Words
    """The bitmap maps that the tasks add to."""
    target_count: int
    first_sliced: Task
    slices: int
    disjoint: int
    """No two slices add to the same set."""


@inlined
def nanoseconds_now() -> int:
    moment = on_stack(Words, 2)
    moment[0] = 0
    moment[1] = 0
    if POSIX:
        c_clock_gettime(CLOCK, moment.address)
    return moment[0] * 1_000_000_000 + moment[1]


@kernel
def run_on_budget(worker: Worker, task: Task, data: int, start: int, stop: int) -> None:
    budget = task.budget
    worker.budget = budget
    worker.charged = worker.steps - worker.fuel
    piece = greater(budget.items // PIECES, LEAST_PIECE) if budget.items else stop - start
    while start < stop and not worker.run.stop and within_budget(worker):
        count = lesser(piece, stop - start)
        call_address(task.function, worker, task.argument, data, start, start + count)
        charge(worker)
        if budget.items and not budget.overdrawn:
            atomic_add(address_of(budget.done), count)
        start += count
    worker.budget = Budget(0)


@kernel
def next_to_attend(job: Job, start: int) -> int:
    """The first task from `start` on that is overdrawn or has waited long enough, or the count."""
    for number in range(start, job.task_count):
        task = job.tasks + number
        if task.budget.overdrawn or (not task.function and task.extent.stop > task.extent.start):
            return number
    return job.task_count


@inlined
def run_task(worker: Worker, task: Task, data: int, start: int, stop: int) -> None:
    began = nanoseconds_now() if task.timed else 0
    if task.budget.limit:
        run_on_budget(worker, task, data, start, stop)
    else:
        call_address(task.function, worker, task.argument, data, start, stop)
    empty_queue(worker)
    if task.timed:
        atomic_add(address_of(task.nanoseconds), nanoseconds_now() - began)


@kernel
def run_slice(worker: Worker, job: Job, number: int) -> None:
    task = job.first_sliced
    while task and not worker.run.stop:
        extent = task.extent
        size = extent.stop - extent.start
        start = extent.start + size * number // job.slices
        stop = extent.start + size * (number + 1) // job.slices
        if start < stop:
            run_task(worker, task, extent.data, start, stop)
        task = Task(task.next_sliced)


@kernel
def take_slices(worker: Worker, job: Job) -> None:
    """Runs the worker's own slices, whose data is likely in its cache, and then steals others'."""
    threads = worker.run.threads
    for turn in range(threads):
        owner = worker + ((worker.number + turn) % threads - worker.number)
        while not worker.run.stop:
            share = atomic_read(address_of(owner.share))
            if share & LOW_HALF >= share >> 32:
                break
            # Others take from the far end, away from the sets that the owner is busy with.
            rest = share - (1 << 32) if turn else share + 1
            if atomic_replace(address_of(owner.share), share, rest):
                run_slice(worker, job, rest >> 32 if turn else share & LOW_HALF)


@inlined
def pause(attempts: int) -> None:
    if POSIX:  # noqa: SIM102
        if attempts > ATTEMPTS_BEFORE_SLEEPING:
            c_usleep(SLEEP_MICROSECONDS)
    back_off(attempts)


@kernel
def share_job(worker: Worker, job: Job, done: int) -> None:
    run = worker.run
    for number in range(job.target_count):
        if not prepare_for_sharing(
            worker, BitmapMap(job.targets[number]), dictionary_of(worker).size
        ):
            return
    for number in range(run.threads):
        start = done + (job.slices - done) * number // run.threads
        stop = done + (job.slices - done) * (number + 1) // run.threads
        (worker + number).share = stop << 32 | start
    run.shared = not job.disjoint
    atomic_replace(address_of(run.job), 0, job.address)
    if not run.helpers_running:
        call_python(worker, START_HELPERS, 0, 0, 0)
    take_slices(worker, job)
    atomic_replace(address_of(run.job), job.address, 0)
    attempts = 0
    while atomic_read(address_of(run.helping)):
        attempts += 1
        pause(attempts)
        if attempts > ATTEMPTS_BEFORE_SLEEPING:
            call_python(worker, POLL, 0, 0, 0)
    run.shared = 0


@kernel
def run_job(worker: Worker, job: Job, serial_steps: int) -> None:
    run = worker.run
    job.first_sliced = Task(0)
    slices = 0
    items = 0
    longest = 0
    for number in range(job.task_count):
        task = job.tasks + number
        extent = task.extent
        size = extent.stop - extent.start
        if task.budget.limit:
            task.budget.spent_before = task.budget.spent
            task.budget.items = size
            task.budget.done = 0
        if size > 1 and task.grain:
            task.next_sliced = job.first_sliced.address
            job.first_sliced = task
            slices += size // task.grain
            items += size
            longest = greater(longest, size)
        elif size and not run.stop:
            run_task(worker, task, extent.data, extent.start, extent.stop)
    fewest = SLICES_PER_THREAD * run.threads if run.threads > 1 else 1
    job.slices = lesser(lesser(greater(slices, fewest), longest), MOST_SLICES)
    serial_until = (
        greater(worker.steps + serial_steps, HELPER_START_COST * run.serial_steps) - items
    )
    for number in range(job.slices):
        if run.threads > 1 and worker.steps >= serial_until:
            share_job(worker, job, number)
            return
        run_slice(worker, job, number)


@kernel
def help_with_jobs(worker: Worker) -> None:
    """The main loop of a helper thread."""
    run = worker.run
    attempts = 0
    while atomic_read(address_of(run.helpers_running)):
        attempts += 1
        if atomic_read(address_of(run.job)):
            # The job may close at any time before this helper is counted in.
            atomic_add(address_of(run.helping), 1)
            job = Job(atomic_read(address_of(run.job)))
            if job:
                steps = worker.steps - worker.fuel
                take_slices(worker, job)
                if worker.steps - worker.fuel != steps:
                    attempts = 0
            atomic_add(address_of(run.helping), -1)
        pause(attempts)
