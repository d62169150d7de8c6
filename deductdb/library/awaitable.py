"""`connect_async`, whose calls are those of `Database`, each run on a thread."""

import inspect
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from contextlib import asynccontextmanager
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from deductdb.analysis.catalog import ColumnType
from deductdb.library.arguments import wrong_type
from deductdb.library.database import Database, LeasedDatabase, connect
from deductdb.library.dispatch import Dispatcher, blocking_target
from deductdb.library.views import View, ViewChange
from deductdb.options import Options
from deductdb.storage.awaiting import check_cancelled
from deductdb.syntax.tree import Query

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")
_Opened = TypeVar("_Opened", "AsyncDatabase", "AsyncView")


class Opening(Generic[_Opened]):
    """Gives an object to `await`, or to `async with`, which also closes it."""

    def __init__(self, opener: Callable[[], Coroutine[Any, Any, _Opened]]) -> None:
        self._opener: Callable[[], Coroutine[Any, Any, _Opened]] = opener

    def __await__(self) -> Generator[Any, None, _Opened]:
        return self._opener().__await__()

    async def __aenter__(self) -> _Opened:
        self._opened: _Opened = await self
        return self._opened

    async def __aexit__(self, *exception: object) -> None:
        await self._opened.close()


def connect_async(
    target: object = None, *, progress: Callable[[str], None] | None = None, **options: Any
) -> "Opening[AsyncDatabase]":
    """Like `connect`. The target may also be an AsyncEngine, AsyncConnection or AsyncSession."""
    if progress is not None and not callable(progress):
        raise wrong_type("progress", "a function", progress)

    def report(activity: str) -> None:
        check_cancelled()
        if progress:
            progress(activity)

    async def opener() -> AsyncDatabase:
        blocking = blocking_target(target)
        dispatcher = Dispatcher(blocking)
        opening = partial(connect, blocking, progress=report, **options)
        return AsyncDatabase(await dispatcher.run(opening, undo=Database.close), dispatcher)

    return Opening(opener)


def _awaitable(
    method: Callable[Concatenate[Any, _Arguments], _Returned],
) -> Callable[Concatenate[Any, _Arguments], Coroutine[Any, Any, _Returned]]:
    @wraps(method)
    async def call(
        self: Any, /, *arguments: _Arguments.args, **keywords: _Arguments.kwargs
    ) -> _Returned:
        result: _Returned = await self._run(partial(method, self._blocking, *arguments, **keywords))
        return result

    return call


class AsyncDatabase:
    """A `Database` whose calls are awaited. Tasks may share it. Cancelling one stops its query."""

    def __init__(self, database: Database, dispatcher: Dispatcher) -> None:
        self._blocking = database
        self._dispatcher = dispatcher
        self._outbox: deque[Callable[[], object]] = deque()
        """The calls that are due to subscribers."""
        self._delivering = False
        database._opened.store.before_commit = check_cancelled

    execute = _awaitable(Database.execute)
    load = _awaitable(Database.load)
    add = _awaitable(Database.add)
    retract = _awaitable(Database.retract)
    checkpoint = _awaitable(Database.checkpoint)
    restore = _awaitable(Database.restore)
    clauses = _awaitable(Database.clauses)
    predicates = _awaitable(Database.predicates)
    tables = _awaitable(Database.tables)
    table = _awaitable(Database.table)
    register = _awaitable(Database.register)
    unregister = _awaitable(Database.unregister)
    load_file = _awaitable(Database.load_file)
    query = _awaitable(Database.query)
    ask = _awaitable(Database.ask)
    run_plan = _awaitable(Database.run_plan)
    validate = _awaitable(Database.validate)
    check = _awaitable(Database.check)
    learn = _awaitable(Database.learn)
    explain = _awaitable(Database.explain)
    why = _awaitable(Database.why)
    why_not = _awaitable(Database.why_not)
    to_sql = _awaitable(Database.to_sql)
    select = _awaitable(Database.select)
    insert = _awaitable(Database.insert)
    import_file = _awaitable(Database.import_file)
    delete = _awaitable(Database.delete)
    materialize = _awaitable(Database.materialize)
    track = _awaitable(Database.track)
    untrack = _awaitable(Database.untrack)
    save = _awaitable(Database.save)

    def function(self, function: Any = None, /, *, name: str | None = None) -> Any:
        """Like `Database.function`. The function is an ordinary one, and runs on a thread."""
        return self._blocking.function(function, name=name)

    def configure(self, **options: Any) -> None:
        self._blocking.configure(**options)

    @property
    def options(self) -> Options:
        return self._blocking.options

    @property
    def parameters(self) -> dict[str, object]:
        return self._blocking.parameters

    @property
    def in_transaction(self) -> bool:
        return self._dispatcher.is_pinned

    @property
    def unsaved(self) -> Awaitable[bool]:
        return self._run(lambda: self._blocking.unsaved)

    def using(self, target: object) -> "Opening[AsyncDatabase]":
        """Like `Database.using`, for an AsyncSession, an AsyncConnection or an AsyncEngine."""

        async def opener() -> AsyncDatabase:
            blocking = blocking_target(target)
            dispatcher = Dispatcher(blocking)
            pool = self._blocking._pool()
            lease = pool.take(blocking) or await dispatcher.run(partial(pool.open, blocking))
            return AsyncDatabase(LeasedDatabase(lease), dispatcher)

        return Opening(opener)

    def watch(self, query: str | Query, /, **parameters: object) -> "Opening[AsyncView]":
        """Like `Database.watch`."""

        async def opener() -> AsyncView:
            watching = partial(self._blocking.watch, query, **parameters)
            return AsyncView(await self._run(watching), self)

        return Opening(opener)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Like `Database.transaction`. It covers this task, and the tasks that the block starts."""
        async with self._dispatcher.inside(self._blocking.transaction()):
            yield
        await self._deliver()

    async def close(self) -> None:
        if isinstance(self._blocking, LeasedDatabase) and self._dispatcher.is_idle:
            self._blocking.close()  # It has no connection of its own to wait for.
        else:
            await self._dispatcher.run(self._blocking.close, cleanup=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return repr(self._blocking).replace("<", "<Async", 1)

    async def _run(self, work: Callable[[], _Returned]) -> _Returned:
        result = await self._dispatcher.run(work)
        if self._outbox:
            await self._deliver()
        return result

    async def _deliver(self) -> None:
        """Calls subscribers on the loop, in order, when they are free to use the database."""
        if self._delivering or self.in_transaction:
            return
        errors, self._delivering = [], True
        try:
            while self._outbox:
                try:
                    if inspect.isawaitable(outcome := self._outbox.popleft()()):
                        await outcome
                except Exception as error:
                    errors.append(error)
        finally:
            self._delivering = False
        if errors:
            errors[0].add_note("raised by a view's subscriber, after the change was committed")
            raise errors[0]


class AsyncView:
    """A `View` whose calls are awaited."""

    def __init__(self, view: View, database: AsyncDatabase) -> None:
        self._blocking = view
        self._database = database
        self._run = database._run

    refresh = _awaitable(View.refresh)
    result = _awaitable(View.result)
    close = _awaitable(View.close)

    @property
    def columns(self) -> tuple[str, ...]:
        return self._blocking.columns

    @property
    def types(self) -> tuple[ColumnType, ...]:
        return self._blocking.types

    async def subscribe(
        self, callback: Callable[[ViewChange], object]
    ) -> Callable[[], Awaitable[None]]:
        """Like `View.subscribe`. The callback runs on the loop, and may be a coroutine function."""
        if not callable(callback):
            raise wrong_type("the callback", "a function", callback)

        def post(change: ViewChange) -> None:
            self._database._outbox.append(partial(callback, change))

        unsubscribe = await self._run(partial(self._blocking.subscribe, post))
        return lambda: self._run(unsubscribe)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
