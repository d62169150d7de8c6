"""The execution context: a run's threads, its callbacks into Python, and how it is stopped."""

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from types import TracebackType
from typing import Self

from deductdb.errors import Error, LimitError, Position, UsageError
from deductdb.execution.context import Context
from deductdb.execution.memory import MemoryGuard, has_ample_room
from deductdb.execution.native.callbacks import PythonCallbacks
from deductdb.execution.native.dictionary import ValueDictionary
from deductdb.execution.native.jit.intrinsics import POSIX
from deductdb.execution.native.jit.memory import CACHE_LINE, Bytes, Ids
from deductdb.execution.native.runtime.bitmaps.changes import HINT_BITS, Change
from deductdb.execution.native.runtime.bitmaps.insertion import QUEUE_SIZE
from deductdb.execution.native.runtime.evaluation.jobs import help_with_jobs, run_job
from deductdb.execution.native.runtime.values.dictionary import free_retired
from deductdb.execution.native.runtime.worker import (
    CHECK_MEMORY,
    FUEL,
    LOCKS,
    OUT_OF_MEMORY,
    OVER_WORK_LIMIT,
    POLL,
    RAISED,
    START_HELPERS,
    RunState,
    Worker,
)
from deductdb.execution.native.tasks import Schedule, TaskSpec
from deductdb.execution.polling import Poller, catching
from deductdb.options import available_cores
from deductdb.values.kinds import MAX_INT, Value

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_SERIAL_STEPS = 2 * FUEL


class ExecutionContext:
    """Machine code runs on the calling thread. Helper threads start once a job needs them."""

    def __init__(self, dictionary: ValueDictionary, context: Context) -> None:
        self.dictionary = dictionary
        self.callbacks = PythonCallbacks(dictionary, context.functions)
        self.threads = (context.options.threads or available_cores()) if POSIX else 1
        self.activity = "reading the answer"
        """What is going on, for progress and for errors."""
        self.position: Position | None = None
        self.detail: Callable[[], str] = str
        self.pending_builds: list[TaskSpec] = []
        """The tasks that fill the arrangements and indexes which generated code has asked for."""
        self._context = context
        self._raised: BaseException | None = None
        self._endless: Callable[[], Error] | None = None
        self._helpers: list[threading.Thread] = []
        self._kept: list[object] = []
        self._process = os.getpid()
        self._poller = Poller(due_at_once=False)
        self._guard: MemoryGuard | None = None
        if context.options.max_memory:
            self._guard = MemoryGuard(context.options.max_memory)

        self.run = RunState.new()
        self.run.dictionary = dictionary.native.address
        self.run.threads = self.threads
        self.run.work_limit = MAX_INT
        self.run.serial_steps = int(os.environ.get("DEDUCTDB_STEPS_ALONE", _SERIAL_STEPS))
        self._locks = Bytes.new(LOCKS * CACHE_LINE)
        self.run.locks = self._locks.address
        self._workers = Worker.new(self.threads)
        self.worker = self._prepare_worker(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.stop_helpers()
        self._kept.clear()
        self.detail = str
        if isinstance(error, MemoryError):
            raise self.out_of_memory() from None

    def _prepare_worker(self, number: int) -> Worker:
        worker = self._workers + number
        worker.run, worker.number, worker.fuel = self.run, number, FUEL
        callback = _CALLBACK(catching(partial(self._answer, worker), self._stop_with))
        queue, hints = Change.new(QUEUE_SIZE), Ids.new(1 << HINT_BITS)
        worker.queue, worker.hints = queue.address, hints
        self._kept += callback, queue, hints
        # `ctypes.cast` would make a cycle, which keeps the dictionary until the next collection.
        worker.callback = ctypes.c_void_p.from_buffer(callback).value or 0
        return worker

    def _stop_with(self, error: BaseException) -> int:
        self._raised = self._raised or error
        self.run.stop = RAISED
        return 0

    def _answer(self, worker: Worker, request: int) -> int:
        try:
            if request == CHECK_MEMORY:
                return self._has_room(worker.first)
            if request == START_HELPERS:
                self._start_helpers()
            elif worker is self.worker:
                self.poll()
            return 0 if request in (START_HELPERS, POLL) else self.callbacks.serve(worker, request)
        finally:
            if self._helpers and self._process != os.getpid():
                self._abandon_helpers()

    def poll(self) -> None:
        """Checks memory and reports progress, unless that was done a moment ago."""
        self._poller.poll(self._check_and_report)

    def _check_and_report(self) -> None:
        if not self._has_room(0):
            raise MemoryError
        if self._context.progress:
            self._context.progress(self.activity + self.detail())

    def _has_room(self, size: int) -> bool:
        if not self._guard and has_ample_room(size):
            return True
        self._guard = self._guard or MemoryGuard()
        return size <= self._guard.room()

    def _abandon_helpers(self) -> None:
        """A callback has forked. This child has no helpers, so it must not wait for them."""
        self._helpers.clear()
        self.run.helping = self.run.shared = self.worker.fuel = 0
        ctypes.memset(self._locks.address, 0, LOCKS * CACHE_LINE)
        raise UsageError("a query that runs on several threads cannot go on in a forked child")

    def _start_helpers(self) -> None:
        self.run.helpers_running = 1
        # Where the system has no more threads to give, those that did start do all the work.
        with suppress(RuntimeError):
            for number in range(1, self.threads):
                worker = self._workers + number
                if not worker.callback:
                    self._prepare_worker(number)
                helper = threading.Thread(target=help_with_jobs, args=(worker,), daemon=True)
                helper.start()
                self._helpers.append(helper)

    def stop_helpers(self) -> None:
        self.run.helpers_running = 0
        if self._helpers:
            while self._helpers:
                self._helpers.pop().join()
            free_retired(self.dictionary.native)

    def execute(self, schedule: Schedule) -> None:
        if schedule.job.task_count:
            run_job(self.worker, schedule.job, self.run.serial_steps)
        self.check()

    def build_arrangements(self) -> None:
        if self.pending_builds:
            builds, self.pending_builds = self.pending_builds, []
            self.execute(Schedule(builds))

    def limit_work(self, steps: int, steps_per_group: int, error: Callable[[], Error]) -> None:
        self.run.work, self.run.work_limit = 0, steps
        self.run.steps_per_group = steps_per_group
        self._endless = error

    def lift_limit(self) -> None:
        self.run.work_limit, self.run.steps_per_group = MAX_INT, 0

    def check(self) -> None:
        """Raises the reason why machine code stopped, if it did."""
        reason = self.run.stop
        if reason == OUT_OF_MEMORY:
            raise MemoryError
        if reason == OVER_WORK_LIMIT and self._endless:
            raise self._endless()
        if self._raised:
            raise self._raised

    def out_of_memory(self) -> LimitError:
        hint = "ask a narrower question, or use --engine sql, which keeps rows on disk"
        if self._context.options.max_memory:
            hint = f"raise --max-memory (max_memory= in Python), {hint}"
        return LimitError(f"ran out of memory while {self.activity}", self.position, hint)

    def id_of(self, value: Value) -> int:
        return self.dictionary.id_of(self.worker, value)

    def _all_workers(self) -> Sequence[Worker]:
        return [self._workers + number for number in range(self.threads)]

    def take_derived(self) -> int:
        """The rows that branches gave since the last call, duplicates included."""
        total = 0
        for worker in self._all_workers():
            total += worker.derived
            worker.derived = 0
        return total

    def steps(self) -> int:
        """The work of the run so far."""
        used = (worker for worker in self._all_workers() if worker.callback)
        return sum(worker.steps + FUEL - worker.fuel for worker in used)

    def take_failure(self) -> bool:
        """Whether an expression has failed since the last call."""
        failed = False
        for worker in self._all_workers():
            failed |= bool(worker.failed)
            worker.failed = 0
        return failed
