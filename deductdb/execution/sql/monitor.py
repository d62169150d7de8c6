"""Keeps an eye on work in the database: its limits, its progress, and Ctrl-C."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from deductdb.execution.sql.refusals import OverBudget

_REPORT_SECONDS = 0.05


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
        self._next_report = 0.0
        self._excess: Callable[[], Exception] = OverBudget

    @property
    def seconds_left(self) -> float:
        return self._deadline - self._clock()

    @contextmanager
    def within_seconds(self, seconds: float) -> Iterator[None]:
        """After an exception the deadline stays, to tell whether it was the cause."""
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
        if self._progress and monotonic() >= self._next_report:
            self._next_report = monotonic() + _REPORT_SECONDS
            self._progress(self.activity)

    def handler(self, work: int) -> Callable[[], bool]:
        """For SQLite to call after each so much work. It gives true to stop the statement."""

        # A signal's exception is raised as Python code resumes, which here is within the `try`.
        def answers() -> Iterator[bool]:
            try:
                while True:
                    yield False
                    self.check(work)
            except GeneratorExit:
                raise
            except BaseException as error:
                self.stopped_by = error
            while True:
                yield True

        generator = answers()
        next(generator)
        return generator.__next__
