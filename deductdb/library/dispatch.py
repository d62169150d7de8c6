"""Runs blocking calls on threads for the tasks that await them, and passes cancellation on."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from deductdb.errors import UsageError
from deductdb.forking import ForkAware
from deductdb.storage.awaiting import AwaitedCall, Cancelled, current_call

_Returned = TypeVar("_Returned")

_MOST_THREADS = 32
_SECONDS_BETWEEN_INTERRUPTS = 0.05


def blocking_target(target: object) -> object:
    """The Engine, Connection or Session inside an async one, or the one that a scope gives now."""
    if type(getattr(target, "pool", None)).__name__ == "SingletonThreadPool":
        raise UsageError(
            "this Engine gives each thread another database in memory",
            hint="give it poolclass=StaticPool, or use a file",
        )
    if (orm := sys.modules.get("sqlalchemy.orm")) and isinstance(target, orm.scoped_session):
        return target()
    module = sys.modules.get("sqlalchemy.ext.asyncio")
    if module is None:
        return target
    if isinstance(target, module.async_scoped_session):
        target = target()
    if isinstance(target, module.AsyncSession):
        return target.sync_session
    if isinstance(target, module.AsyncConnection):
        return target._proxied  # Unlike sync_connection, it says so if it was never started.
    return target.sync_engine if isinstance(target, module.AsyncEngine) else target


def _has_one_connection(target: Any) -> bool:
    if hasattr(target, "pool"):
        return type(target.pool).__name__ == "StaticPool"
    if isinstance(target, str):
        return "memory" in target or target.endswith("://")
    return not hasattr(target, "__fspath__") and not hasattr(target, "drivername")


class _IdleThreads(ForkAware):
    """Each is an executor of its own, since a transaction has to stay on one thread."""

    def __init__(self) -> None:
        self._idle: list[ThreadPoolExecutor] = []
        super().__init__()

    def take(self) -> ThreadPoolExecutor:
        with suppress(IndexError):
            return self._idle.pop()
        return ThreadPoolExecutor(1, "deductdb")

    def give_back(self, thread: ThreadPoolExecutor) -> None:
        if len(self._idle) < _MOST_THREADS:
            self._idle.append(thread)
        else:
            thread.shutdown(wait=False)

    def after_fork(self) -> None:
        self._idle = []


_threads = _IdleThreads()


@dataclass(slots=True)
class _Pin:
    """The thread of an open block. Inner blocks have pins of their own on the same thread."""

    thread: ThreadPoolExecutor
    outer: "_Pin | None"
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_open: bool = True


_pins: ContextVar[Mapping["Dispatcher", _Pin]] = ContextVar("pins")


class Dispatcher:
    """The calls to one database. On a single connection they wait for their turn on the loop."""

    def __init__(self, target: object) -> None:
        self._turns = asyncio.Semaphore(1 if _has_one_connection(target) else _MOST_THREADS)
        self._calls = 0

    @property
    def _pin(self) -> _Pin | None:
        pin = _pins.get({}).get(self)
        while pin and not pin.is_open:
            pin = pin.outer
        return pin

    @property
    def is_pinned(self) -> bool:
        return self._pin is not None

    @property
    def is_idle(self) -> bool:
        return not self._calls

    @asynccontextmanager
    async def _thread(self) -> AsyncIterator[ThreadPoolExecutor]:
        self._calls += 1
        try:
            while pin := self._pin:
                async with pin.turn:
                    if pin.is_open:
                        yield pin.thread
                        return
            async with self._turns:
                thread = _threads.take()
                try:
                    yield thread
                finally:
                    _threads.give_back(thread)
        finally:
            self._calls -= 1

    async def run(
        self,
        work: Callable[[], _Returned],
        *,
        undo: Callable[[_Returned], object] | None = None,
        cleanup: bool = False,
    ) -> _Returned:
        async with self._thread() as thread:
            return await _run_on(thread, work, undo=undo, cleanup=cleanup)

    @asynccontextmanager
    async def inside(self, block: AbstractContextManager[None]) -> AsyncIterator[None]:
        """Enters and leaves a block on one thread, which also runs the calls in between."""

        def abandon(_: None) -> None:
            block.__exit__(Cancelled, Cancelled(), None)

        async with self._thread() as thread:
            await _run_on(thread, block.__enter__, undo=abandon)
            pin = _Pin(thread, self._pin)
            # No token is kept, as a framework may leave the block in another context.
            _pins.set({**{d: p for d, p in _pins.get({}).items() if d.is_pinned}, self: pin})
            failure: BaseException | None = None
            try:
                yield
            except BaseException as error:
                failure = error
            pin.is_open = False
            if failure is None:
                await _run_on(thread, partial(block.__exit__, None, None, None))
                return
            leaving = partial(block.__exit__, type(failure), failure, failure.__traceback__)
            await _run_on(thread, leaving, cleanup=True)
            raise failure


async def _run_on(
    thread: ThreadPoolExecutor,
    work: Callable[[], _Returned],
    *,
    undo: Callable[[_Returned], object] | None = None,
    cleanup: bool = False,
) -> _Returned:
    """A cancelled task goes on only once the thread has let go of its connection.

    `undo` disposes of a result that came too late. Work that is `cleanup` is not stopped.
    """
    call, context = AwaitedCall(), copy_context()
    context.run(current_call.set, call)
    future = call.loop.run_in_executor(thread, context.run, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        done = threading.Event()
        if not cleanup:
            call.cancelled = True
            threading.Thread(target=_interrupt, args=(call, done), daemon=True).start()
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        done.set()
        if future.exception() is None and undo:
            await _run_on(thread, partial(undo, future.result()), cleanup=True)
        raise
    except Cancelled:  # The loop is shutting down, and has cancelled one of the call's steps.
        raise asyncio.CancelledError from None


def _interrupt(call: AwaitedCall, done: threading.Event) -> None:
    call.interrupt()
    while not done.wait(_SECONDS_BETWEEN_INTERRUPTS):
        call.interrupt()
