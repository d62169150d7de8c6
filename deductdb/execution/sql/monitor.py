"""Enforces the time and work limits of a query in SQL, and reports its progress."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from deductdb.execution.polling import Poller, catching
from deductdb.execution.sql.refusals import OverBudget


class Monitor:
    def __init__(
        self, clock: Callable[[], float], budget: float, progress: Callable[[str], None] | None
    ) -> None:
        self.work = 0
        self.limit = math.inf
        self.activity = "the query"
        self.stopped_by: BaseException | None = None
        """The exception of a callback, which SQLite's driver does not pass on."""
        self._clock = clock
        self._deadline = clock() + budget
        self._progress = progress
        self._poller = Poller(due_at_once=True)
        self._excess: Callable[[], Exception] = OverBudget

    @property
    def seconds_left(self) -> float:
        return self._deadline - self._clock()

    @contextmanager
    def within_seconds(self, seconds: float) -> Iterator[None]:
        """Shortens the deadline. An exception leaves it so, to show whether it was the cause."""
        deadline = self._deadline
        self._deadline = min(deadline, self._clock() + seconds)
        yield
        self._deadline = deadline

    @contextmanager
    def limited(self, work: float, error: Callable[[], Exception]) -> Iterator[None]:
        self.limit, self._excess = self.work + work, error
        try:
            yield
        finally:
            self.limit = math.inf

    def charge(self, work: int) -> None:
        self.work += work
        if self.work > self.limit:
            raise self._excess()

    def check(self, work: int) -> None:
        self.charge(work)
        if self._deadline != math.inf and self.seconds_left < 0:
            raise OverBudget
        if self._progress:
            self._poller.poll(partial(self._progress, self.activity))

    def handler(self, work: int) -> Callable[[], int]:
        """A SQLite progress handler, which charges `work` for each call and stops on an error."""
        stopped = False

        def check(work: int) -> bool:
            if not stopped:
                self.check(work)
            return stopped

        def stop(error: BaseException) -> bool:
            nonlocal stopped
            self.stopped_by, stopped = error, True
            return True

        return partial(catching(check, stop), work)
