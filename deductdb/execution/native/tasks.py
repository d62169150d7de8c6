"""Python's descriptions of the tasks and jobs of `runtime.evaluation.jobs`."""

import ctypes
from collections.abc import Mapping, Sequence

from deductdb.execution.native.jit.memory import Pointer, Words
from deductdb.execution.native.runtime.bitmaps.sets import BitmapMap
from deductdb.execution.native.runtime.buffers import Extent
from deductdb.execution.native.runtime.evaluation.jobs import Job, Task, next_to_attend
from deductdb.immutable import immutable

SERIAL = 0
"""The grain of a task that only one thread may run."""
ROW_GRAIN = 4096
PAGE_GRAIN = 8


@immutable
class TaskSpec:
    """A kernel to run over an extent, which threads share in slices of `grain` items."""

    function: int
    argument: Pointer
    extent: Extent
    grain: int
    targets: Sequence[BitmapMap] = ()
    """The bitmap maps that it adds to."""
    budget: int = 0
    """The steps after which it stops, or 0 for no limit."""


@immutable
class WorkDone:
    """What a task with a budget has done."""

    steps: int
    recent_steps: int
    """Those of its last job."""
    share: float
    """How much of that job's extent it finished."""
    finished: bool


class Schedule:
    """A job made of tasks, with the memory that it points to."""

    def __init__(self, specs: Sequence[TaskSpec], *, timed: bool = False) -> None:
        self._timed = timed
        self._specs: list[TaskSpec] = []
        self._room = len(specs)
        self.job = Job.new()
        self.job.tasks = self._tasks = Task.new(self._room)
        self._targets: set[int] = set()
        if specs:
            self.put(dict(enumerate(specs)))

    def __len__(self) -> int:
        return len(self._specs)

    def put(self, specs: Mapping[int, TaskSpec]) -> None:
        """Replaces the tasks of these numbers, or adds them where they come next."""
        if (needed := max(specs, default=-1) + 1) > self._room:
            self._room = 2 * needed
            tasks = Task.new(self._room)
            ctypes.memmove(tasks.address, self._tasks.address, len(self) * Task.item_size())
            self.job.tasks = self._tasks = tasks
        for number, spec in specs.items():
            task = self._tasks + number
            if number < len(self._specs):
                task.budget.spent = task.budget.overdrawn = task.budget.limit = 0
            self._specs[number : number + 1] = [spec]
            task.function, task.argument = spec.function, spec.argument.address
            task.extent, task.grain, task.timed = spec.extent, spec.grain, self._timed
            if spec.budget:
                task.budget.limit = spec.budget
        self.job.task_count = len(self)
        targets = {target.address for spec in specs.values() for target in spec.targets}
        if not targets <= self._targets:
            self._targets |= targets
            self.job.targets = self._listed = Words.of(list(self._targets))
            self.job.target_count = len(self._targets)

    def to_attend(self) -> list[int]:
        """The numbers of the tasks that are overdrawn, or whose wait is over."""
        numbers = [next_to_attend(self.job, 0)]
        while numbers[-1] < len(self):
            numbers.append(next_to_attend(self.job, numbers[-1] + 1))
        return numbers[:-1]

    def work_done(self, number: int) -> WorkDone:
        budget = (self._tasks + number).budget
        recent = budget.spent - budget.spent_before if budget.items else 0
        share = budget.done / max(budget.items, 1)
        return WorkDone(budget.spent, recent, share, not budget.overdrawn)

    def seconds(self) -> list[float]:
        """The time that all threads together have spent on each piece."""
        return [(self._tasks + number).nanoseconds / 1e9 for number in range(len(self))]
