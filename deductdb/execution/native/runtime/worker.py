"""The state of a run and of each of its threads: stopping, counting work, calling Python.

Work is counted in *steps*, each about one iteration of an inner loop. A worker holds *fuel* for
some thousands of steps, and every loop calls `spend`. Only when the fuel runs out does it touch
shared state: it checks the limit on work and the stop flag, and the first worker lets Python poll.

A rule whose joins could be ordered otherwise also has a *budget* of steps. When that is overdrawn
the rule alone stops, and Python decides how it goes on.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    POSIX,
    address_of,
    atomic_add,
    atomic_read,
    atomic_replace,
    atomic_write,
    c_sched_yield,
    c_usleep,
    call_address,
)
from deductdb.execution.native.jit.memory import Ids, Struct

RAISED, OUT_OF_MEMORY, OVER_WORK_LIMIT = 1, 2, 3
"""Why a run stopped. With RAISED, Python holds the exception."""

POLL, START_HELPERS, CHECK_MEMORY, APPLY, ORDER, SPILL, TOTAL = range(7)
"""The requests of `call_python`: handle signals and report progress; start the helper threads; say
whether an allocation fits; apply a function; compare decimals; keep a part of a sum; finish a sum.
"""

FUEL = 4096
STEPS_BETWEEN_POLLS = 1 << 17
NEW_ROW_STEPS = 6
NEW_VALUE_STEPS = 4
PYTHON_CALL_STEPS = 100
SPINS_BEFORE_YIELDING = 256
NAP_MICROSECONDS = 100
LOCKS = 64
DICTIONARY_LOCK, GROUPING_LOCK, PYTHON_LOCK = 8, 16, 24
"""The offsets of three more locks in `RunState.locks`."""
TRIAL_SHARE = 8
GRACE = 16
"""A rule that has read one part in TRIAL_SHARE of its input may spend GRACE times its limit."""


class Budget(Struct):
    """The work of a rule, without that of storing new rows, which is the same in any order."""

    limit: int
    spent: int
    spent_before: int
    """What had been spent when the current job began."""
    items: int
    """The size of the rule's outermost loop in that job, and with `done` how much is finished."""
    done: int
    overdrawn: int
    """The rule has left some of its work undone."""


class RunState(Struct):
    """What the workers of a run share."""

    stop: int
    dictionary: int
    threads: int
    shared: int
    """Several threads may be adding to the same set."""
    locks: int
    """LOCKS cache lines, for as many ranges of keys in any bitmap map."""
    serial_steps: int
    """The steps after which a job is worth sharing with the helper threads."""
    work_limit: int
    steps_per_group: int
    """What each new group of a min or max adds to the limit."""
    helpers_running: int
    work: int
    job: int
    """The address of the job that is open to helpers, or 0."""
    helping: int
    """How many helpers are working on it."""
    overdrawn: int
    """Some budget is."""


class Worker(Struct):
    """The state of one thread. Number 0 is the thread that called from Python."""

    padding = 128

    run: RunState
    number: int
    fuel: int
    steps: int
    next_poll: int
    budget: Budget
    """That of the task which is running, or null."""
    charged: int
    """What `steps - fuel` was when the budget was last charged, plus the steps that are free."""
    derived: int
    failed: int
    target: int
    """The address of the bitmap map that its insertion queue is for."""
    queue: int
    queued: int
    hints: Ids
    callback: int
    first: int
    """With `second` and `third`, the arguments of a request to Python."""
    second: int
    third: int
    adding: int
    """The gate of the rows or the index that it is adding to, or 0."""
    interning: int
    """The dictionary's gate, while it is inside."""
    next_id: int
    id_end: int
    next_byte: int
    byte_end: int
    """The ids and the bytes of the dictionary that are set aside for its new values."""
    share: int
    """Its remaining slices of the open job: the end in the upper 32 bits, the start in the lower.
    """


@inlined
def halt(worker: Worker, reason: int) -> None:
    atomic_replace(address_of(worker.run.stop), 0, reason)


@inlined
def call_python(worker: Worker, request: int, first: int, second: int, third: int) -> int:
    worker.first = first
    worker.second = second
    worker.third = third
    worker.fuel -= PYTHON_CALL_STEPS
    return call_address(worker.callback, request)


@kernel
def refuel(worker: Worker) -> bool:
    run = worker.run
    steps = FUEL - worker.fuel
    worker.fuel = FUEL
    worker.steps += steps
    if atomic_add(address_of(run.work), steps) + steps > run.work_limit:
        halt(worker, OVER_WORK_LIMIT)
    if worker.number == 0 and worker.steps >= worker.next_poll and not run.stop:
        worker.next_poll = worker.steps + STEPS_BETWEEN_POLLS
        call_python(worker, POLL, 0, 0, 0)
    if run.stop:
        worker.fuel = 0
    return not run.stop


@inlined
def spend(worker: Worker, steps: int) -> bool:
    """Counts work, and says whether to go on."""
    worker.fuel -= steps
    return worker.fuel > 0 or refuel(worker)


@inlined
def spend_on_new_rows(worker: Worker, count: int) -> None:
    worker.fuel -= count * NEW_ROW_STEPS
    worker.charged += count * NEW_ROW_STEPS


@inlined
def charge(worker: Worker) -> None:
    now = worker.steps - worker.fuel
    atomic_add(address_of(worker.budget.spent), now - worker.charged)
    worker.charged = now


@inlined
def within_budget(worker: Worker) -> bool:
    """The caller has work left, which it must leave undone if this is False."""
    budget = worker.budget
    well_begun = budget.done * TRIAL_SHARE > budget.items
    if budget.overdrawn or (budget.spent // GRACE if well_begun else budget.spent) > budget.limit:
        budget.overdrawn = 1
        worker.run.overdrawn = 1
        return False
    return True


@kernel
def refuel_rule(worker: Worker) -> bool:
    if not refuel(worker):
        return False
    if not worker.budget:
        return True
    charge(worker)
    return within_budget(worker)


@inlined
def spend_in_rule(worker: Worker, steps: int) -> bool:
    """As `spend`, and also heeds the budget. If it is False, the rule's kernel must return at once.

    So it is not for the functions that a rule calls, whose unfinished results would be used.
    """
    worker.fuel -= steps
    return worker.fuel > 0 or refuel_rule(worker)


@inlined
def back_off(attempts: int) -> None:
    """Yields the core after many spins, as the thread that is waited for may need it."""
    if POSIX:  # noqa: SIM102
        if attempts > SPINS_BEFORE_YIELDING:
            c_sched_yield()


@inlined
def acquire(lock: int) -> None:
    attempts = 0
    while atomic_read(lock) or not atomic_replace(lock, 0, 1):
        attempts += 1
        back_off(attempts)


@inlined
def release(lock: int) -> None:
    atomic_write(lock, 0)


@kernel
def call_python_in_turn(worker: Worker, request: int, first: int, second: int, third: int) -> None:
    """Threads that all call Python would spend their time on passing the GIL. So the others nap."""
    lock = worker.run.locks + PYTHON_LOCK
    while not atomic_replace(lock, 0, 1):
        if POSIX:
            c_usleep(NAP_MICROSECONDS)
    call_python(worker, request, first, second, third)
    release(lock)
