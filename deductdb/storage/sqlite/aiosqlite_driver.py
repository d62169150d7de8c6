"""The `sqlite3` connection inside one of aiosqlite."""

import sqlite3
import threading
from collections.abc import Iterator
from contextvars import copy_context
from functools import partial
from typing import Any

from deductdb.storage.awaiting import awaited

_BATCH_ROWS = 256
_serving = threading.local()


def blocking_driver(driver: Any, *, shared: bool) -> Any:
    """The connection itself if any thread may use it, as SQLAlchemy arranges for a file.

    Otherwise, or if other tasks use it meanwhile, its calls go to aiosqlite's thread.
    """
    inner = driver._conn
    try:
        inner.cursor().close()
    except sqlite3.ProgrammingError:
        shared = True
    return ThreadProxy(driver, inner) if shared else inner


class ThreadProxy:
    """A connection or a cursor whose methods run on aiosqlite's thread."""

    def __init__(self, driver: Any, target: Any) -> None:
        vars(self).update(_driver=driver, _target=target)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        is_method = getattr(found, "__self__", None) is self._target
        return partial(self._call, found) if is_method else found

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._target, name, value)

    def __iter__(self) -> Iterator[Any]:
        while rows := self.fetchmany(_BATCH_ROWS):
            yield from rows

    def _call(self, method: Any, *arguments: object, **keywords: object) -> Any:
        def serve() -> Any:
            _serving.driver = self._driver
            return method(*arguments, **keywords)

        # SQLite calls back into Python, which may then use the connection.
        if getattr(_serving, "driver", None) is self._driver:
            result = serve()
        else:
            result = awaited(self._driver._execute, copy_context().run, serve)
        return ThreadProxy(self._driver, result) if isinstance(result, sqlite3.Cursor) else result
