"""Lets blocking code on a worker thread use an event loop's connections, and be cancelled.

An awaited call runs on a thread, so that neither planning nor machine code holds up the loop.
Async drivers and their pools belong to the loop, so the thread hands those steps back to it.
Inside SQLAlchemy's `run_sync` there is no such thread, and the steps run in place.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

_Value = TypeVar("_Value")


class Cancelled(BaseException):
    """Unwinds a call whose task was cancelled, as KeyboardInterrupt does after Ctrl-C."""


class AwaitedCall:
    """What a worker thread shares with the task that awaits it."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.cancelled = False
        self.stop: Callable[[], object] | None = None
        """Ends what the thread is waiting for."""
        self.stopping = threading.Lock()
        """Held while a request to stop is on its way, so that it hits no later statement."""

    def interrupt(self) -> None:
        """May block. A request that comes too early is lost, so the caller repeats it."""
        with self.stopping, suppress(Exception):
            if self.stop:
                self.stop()


current_call: ContextVar[AwaitedCall | None] = ContextVar("current_call", default=None)


def check_cancelled() -> None:
    if (call := current_call.get()) and call.cancelled:
        raise Cancelled


@contextmanager
def stopped_by(stop: Callable[[], object]) -> Iterator[None]:
    """A block that waits for a server. If the call is cancelled, another thread calls `stop`."""
    call = current_call.get()
    if call is None:
        yield
        return
    check_cancelled()
    outer, call.stop = call.stop, stop
    try:
        yield
    except Exception:
        check_cancelled()
        raise
    finally:
        with call.stopping:
            call.stop = outer


def on_loop(step: Callable[..., _Value], *arguments: object, cancellable: bool = False) -> _Value:
    """Calls a function that uses SQLAlchemy's blocking interface to an async driver.

    Unless it is `cancellable` it runs to its end, as a rollback must.
    """
    call = current_call.get()
    if call is None:
        return step(*arguments)
    from sqlalchemy.util import greenlet_spawn

    running: list[asyncio.Task[Any]] = []

    async def run() -> _Value:
        current_call.set(None)
        running.extend(filter(None, [asyncio.current_task()]))
        return await greenlet_spawn(step, *arguments)

    def wait() -> _Value:
        try:
            return asyncio.run_coroutine_threadsafe(run(), call.loop).result()
        except CancelledError:
            raise Cancelled from None

    def cancel() -> None:
        if running:
            call.loop.call_soon_threadsafe(running.pop().cancel)

    if not cancellable:
        return wait()
    with stopped_by(cancel):
        return wait()


def awaited(function: Callable[..., Any], *arguments: object, cancellable: bool = False) -> Any:
    """The result of a driver's coroutine function."""
    from sqlalchemy.util import await_only

    return on_loop(lambda: await_only(function(*arguments)), cancellable=cancellable)


@contextmanager
def entered_on_loop(
    block: AbstractContextManager[_Value], *, cancellable: bool = False
) -> Iterator[_Value]:
    """A `with` block whose entry and exit run on the loop, and whose body does not."""
    value = on_loop(block.__enter__, cancellable=cancellable)
    try:
        yield value
    finally:
        # Told of an exception such as Cancelled, SQLAlchemy could discard the connection.
        on_loop(block.__exit__, None, None, None)
