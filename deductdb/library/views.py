"""Live views: answers that follow the data."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from deductdb.analysis.core import Goal
from deductdb.errors import Error, UsageError
from deductdb.execution.context import Context
from deductdb.forking import ForkAware
from deductdb.incremental.differences import Difference, combined
from deductdb.library.arguments import wrong_type
from deductdb.library.request import Request
from deductdb.library.result import Result
from deductdb.library.session import Session
from deductdb.library.writes.transactions import interruptible
from deductdb.storage.failures import StaleSnapshot

if TYPE_CHECKING:
    from deductdb.analysis.catalog import ColumnType
    from deductdb.incremental.maintenance import MaintainedAnswer

_MOST_SNAPSHOTS = 20


@dataclass(frozen=True, slots=True)
class ViewChange:
    """The rows that a view has gained and lost. None is in both. It is true if there are any."""

    added: Result
    removed: Result

    def __bool__(self) -> bool:
        return bool(self.added or self.removed)


Subscriber = Callable[[ViewChange], object]


class View(ForkAware):
    """A query's answer as of its last refresh. Threads may share it."""

    def __init__(self, session: Session, request: Request) -> None:
        from deductdb.incremental.maintenance import MaintainedAnswer

        self._session = session
        self._request = replace(request, key=request.key or object())
        self._maintained: MaintainedAnswer | None = MaintainedAnswer(session.journal)
        self._lock = threading.RLock()
        """Taken after the connection, since a thread in a transaction already has that."""
        self._subscribers: list[Subscriber] = []
        self._unheard: list[Difference] = []
        """What the subscribers have yet to hear, because it may still be rolled back."""
        self._outbox: deque[ViewChange] = deque()
        self._delivering = threading.Lock()
        super().__init__()
        self._update()

    def after_fork(self) -> None:
        self._lock, self._delivering = threading.RLock(), threading.Lock()

    @property
    def _answer(self) -> "MaintainedAnswer":
        if self._maintained is None:
            raise UsageError("the view is closed")
        return self._maintained

    @property
    def columns(self) -> tuple[str, ...]:
        return self._answer.goal.columns

    @property
    def types(self) -> "tuple[ColumnType, ...]":
        return self._answer.goal.types

    def __len__(self) -> int:
        with self._lock:
            return len(self._answer)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.result())

    def result(self) -> Result:
        """A copy of the rows, which later refreshes leave as it is."""
        with self._lock:
            return Result(self._answer.goal, self._answer.snapshot())

    @interruptible
    def refresh(self) -> ViewChange:
        """Brings the view up to date, and gives the net change. After an error it is as it was."""
        change = self._update()
        self._deliver()
        return change

    def subscribe(self, callback: Subscriber) -> Callable[[], None]:
        """Calls back with each committed change from now on. Gives a function that ends that.

        While it has subscribers, the view refreshes itself after each write of its database object.
        """
        if not callable(callback):
            raise wrong_type("the callback", "a function", callback)
        with self._lock:
            if self._maintained is None:
                raise UsageError("the view is closed")
            self._subscribers = [*self._subscribers, callback]
            self._session.listeners[self] = self._follow

        def unsubscribe() -> None:
            with self._lock:
                self._subscribers = [each for each in self._subscribers if each is not callback]
                if not self._subscribers:
                    self._session.listeners.pop(self, None)
                    self._unheard = []

        return unsubscribe

    def close(self) -> None:
        """Frees its memory. Results and changes that it gave can still be read."""
        with self._lock:
            self._session.listeners.pop(self, None)
            self._subscribers, self._unheard = [], []
            maintained, self._maintained = self._maintained, None
            if maintained is not None:
                maintained.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self._maintained is None:
            return "<View, closed>"
        return f"<View ({', '.join(self.columns)}), {len(self):,} row{'s' * (len(self) != 1)}>"

    def _update(self) -> ViewChange:
        for _ in range(0 if self._session.store.is_reading else _MOST_SNAPSHOTS):
            with suppress(StaleSnapshot):
                return self._update_once()
        return self._update_once()

    def _update_once(self) -> ViewChange:
        session, request = self._session, replace(self._request)
        session.check_open()
        request.read_afterwards = None if session.store.is_reading else ()
        # A snapshot from before the lock could be older than what another thread has published.
        with session.store.borrow(), self._lock, session.reading() as connection:
            answer = self._answer
            plan = session.completed(session.plan(request), request, pin=False)
            context = Context(
                request.options, request.parameters, session.functions, None, session.progress
            )
            is_final = bool(self._subscribers) and not connection.has_uncommitted_writes()
            difference = answer.refresh(plan, context)
            if self._subscribers:
                self._unheard.append(difference)
            if is_final:
                if heard := _as_change(combined(self._unheard)):
                    self._outbox.append(heard)
                self._unheard = []
            return _as_change(difference)

    def _follow(self) -> None:
        """A write has ended. An error in the view's rules must not pass for a failure of that."""
        try:
            if self._maintained is not None:
                self._update()
        except Error as error:
            warnings.warn(f"a view could not follow a write: {error}", stacklevel=1)
        self._deliver()

    def _deliver(self) -> None:
        """One thread at a time delivers, so changes come in order even if a callback writes."""
        errors = []
        while self._outbox and self._delivering.acquire(blocking=False):
            try:
                while self._outbox:
                    change = self._outbox.popleft()
                    for callback in self._subscribers:
                        try:
                            callback(change)
                        except Exception as error:
                            errors.append(error)
            finally:
                self._delivering.release()
        if errors:
            errors[0].add_note("raised by a view's subscriber, after the change was committed")
            raise errors[0]


def _as_change(difference: Difference) -> ViewChange:
    added = Result(_unordered(difference.goal), difference.added)
    return ViewChange(added, Result(_unordered(difference.earlier_goal), difference.removed))


def _unordered(goal: Goal) -> Goal:
    return replace(goal, ordered=False) if goal.ordered else goal
