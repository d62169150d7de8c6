"""Python's descriptions of the tasks and jobs of `runtime.evaluation.jobs`."""

from collections.abc import Sequence
from dataclasses import dataclass

from deductdb.execution.native.jit.memory import Pointer, Words
from deductdb.execution.native.runtime.bitmaps.sets import BitmapMap
from deductdb.execution.native.runtime.buffers import Extent
from deductdb.execution.native.runtime.evaluation.jobs import Job, Task

SERIAL = 0
"""The grain of a task that only one thread may run."""
ROW_GRAIN = 4096
PAGE_GRAIN = 8


@dataclass(frozen=True, slots=True)
class TaskSpec:
    """A kernel to run over an extent, which threads share in slices of `grain` items."""

    function: int
    argument: Pointer
    extent: Extent
    grain: int
    targets: Sequence[BitmapMap] = ()
    """The bitmap maps that it adds to."""


class Schedule:
    """A job made of tasks, with the memory that it points to."""

    def __init__(self, specs: Sequence[TaskSpec], *, timed: bool = False) -> None:
        self._works = specs
        self._tasks = Task.new(len(specs))
        self.job = Job.new()
        self.job.tasks, self.job.task_count = self._tasks, len(specs)
        for number, work in enumerate(specs):
            task = self._tasks + number
            task.function, task.argument = work.function, work.argument.address
            task.extent, task.grain, task.timed = work.extent, work.grain, timed
        targets = list({target.address for work in specs for target in work.targets})
        self._targets = Words.of(targets)
        self.job.targets, self.job.target_count = self._targets, len(targets)

    def seconds(self) -> list[float]:
        """The time that all threads together have spent on each piece."""
        return [(self._tasks + number).nanoseconds / 1e9 for number in range(len(self._works))]
