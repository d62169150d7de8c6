"""Async psycopg and asyncpg, behind the part of psycopg's blocking interface that is used here."""

import re
from collections.abc import Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any

from deductdb.storage.awaiting import awaited, on_loop
from deductdb.storage.connection import Arguments

_IDLE, _IN_TRANSACTION, _FAILED = 0, 2, 3
_QUOTED_OR_SEMICOLON = re.compile(
    r"""\b[Ee]'(?:[^'\\]+|\\.|'')*+'|'[^']*'|"[^"]*"|(\$\w*\$).*?\1|--[^\n]*|;""", re.DOTALL
)
_GIVES_ROWS = re.compile(r"\s*(\(|SELECT|WITH|VALUES|FETCH|EXPLAIN|SHOW)|.*\bRETURNING\b", re.S)


class PsycopgAdapter:
    """An AsyncConnection of psycopg."""

    def __init__(self, driver: Any) -> None:
        vars(self)["_driver"] = driver

    def __getattr__(self, name: str) -> Any:
        return getattr(self._driver, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._driver, name, value)

    def cursor(self, **options: object) -> "_PsycopgCursor":
        return _PsycopgCursor(self._driver.cursor(**options))


class _PsycopgCursor:
    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._cursor, name)
        if name in ("execute", "executemany"):
            return partial(awaited, found)
        if name in ("fetchone", "fetchmany", "fetchall", "close"):
            return lambda *arguments: _at_once(found(*arguments))
        return found

    def __iter__(self) -> Iterator[Any]:
        yield from self.fetchall()


def _at_once(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """The rows have arrived, so fetching waits for nothing, and need not take the loop's time."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("a client-side cursor waited for the server")


class AsyncpgError(Exception):
    """An error of asyncpg, with the fields that psycopg's have."""

    def __init__(self, message: str, state: str | None = None) -> None:
        super().__init__(message)
        self.diag = SimpleNamespace(sqlstate=state, message_primary=message)


class _UnsendableValue(AsyncpgError):
    pass


class IntegrityError(AsyncpgError):
    pass


@contextmanager
def asyncpg_errors() -> Iterator[None]:
    import asyncpg

    try:
        yield
    except asyncpg.IntegrityConstraintViolationError as error:
        raise IntegrityError(str(error), error.sqlstate) from None
    except asyncpg.PostgresError as error:
        raise AsyncpgError(str(error), error.sqlstate) from None
    except (asyncpg.InterfaceError, asyncpg.InternalClientError, OSError) as error:
        raise AsyncpgError(str(error) or type(error).__name__) from None


class AsyncpgAdapter:
    """A connection of asyncpg, given as SQLAlchemy's wrapper, which begins its transactions."""

    Error, DataError = AsyncpgError, _UnsendableValue

    def __init__(self, wrapper: Any) -> None:
        self._wrapper = wrapper
        self._driver = wrapper.driver_connection
        self._failed = False
        self.info = self

    @property
    def closed(self) -> bool:
        return bool(self._driver.is_closed())

    @property
    def autocommit(self) -> bool:
        return bool(self._wrapper.autocommit)

    @property
    def transaction_status(self) -> int:
        if not self._driver.is_in_transaction():
            return _IDLE
        return _FAILED if self._failed else _IN_TRANSACTION

    def parameter_status(self, name: str) -> str | None:
        return getattr(self._driver.get_settings(), name, None)

    def fileno(self) -> int:
        return int(self._driver._transport.get_extra_info("socket").fileno())

    def cancel(self) -> None:
        """asyncpg stops a statement when the task that awaits it is cancelled, as in `run`."""

    def cursor(self) -> "_AsyncpgCursor":
        return _AsyncpgCursor(self)

    def run(self, sql: str) -> tuple[Sequence[Any], Sequence[Any], str]:
        """The rows, the columns and the status of the last of some statements."""
        with asyncpg_errors():
            if not (self.autocommit or self._driver.is_in_transaction()):
                # The wrapper begins with its first statement. This one takes no snapshot.
                on_loop(lambda: self._wrapper.cursor().execute("SHOW jit"))
            self._failed = True
            outcome = awaited(self._run, *_split(sql), cancellable=not controls_transaction(sql))
        self._failed = False
        return outcome  # type: ignore[no-any-return]

    async def _run(self, commands: str, query: str) -> tuple[Sequence[Any], Sequence[Any], str]:
        status = await self._driver.execute(commands) if commands else ""
        if not query:
            return (), (), status
        statement = await self._driver.prepare(query, name="")
        return await statement.fetch(), statement.get_attributes(), statement.get_statusmsg()


def controls_transaction(sql: str) -> bool:
    """Such a statement is never cancelled, since that would spoil the caller's transaction."""
    return sql.startswith(("SAVEPOINT", "ROLLBACK", "RELEASE", "BEGIN", "COMMIT"))


def _split(sql: str) -> tuple[str, str]:
    """The statements whose rows are not needed, and a final one that has rows.

    asyncpg runs either several statements or one that gives rows.
    """
    marks = _QUOTED_OR_SEMICOLON.finditer(sql) if ";" in sql else ()
    start = max((mark.end() for mark in marks if mark[0] == ";"), default=0)
    return (sql[:start], sql[start:]) if _GIVES_ROWS.match(sql, start) else (sql, "")


class _AsyncpgCursor:
    """Writes arguments into the SQL, as psycopg2 does.

    asyncpg's own parameters must have the Python type of their column, and dates are text here.
    """

    def __init__(self, adapter: AsyncpgAdapter) -> None:
        self._adapter = adapter
        self._rows: Iterator[tuple[Any, ...]] = iter(())
        self.description: list[tuple[str, int]] = []
        self.rowcount = -1

    def execute(self, sql: str, arguments: Arguments | None = None) -> None:
        if isinstance(arguments, Mapping):
            sql %= {name: _literal(value) for name, value in arguments.items()}
        elif arguments is not None:
            sql %= tuple(map(_literal, arguments))
        rows, columns, status = self._adapter.run(sql)
        self._rows = map(tuple, rows)
        self.description = [(column.name, column.type.oid) for column in columns]
        count = (status or "").rpartition(" ")[2]
        self.rowcount = int(count) if count.isdecimal() else -1

    def executemany(self, sql: str, arguments: Iterable[Arguments]) -> None:
        total = 0
        for each in arguments:
            self.execute(sql, each)
            total += self.rowcount
        self.rowcount = total

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(self._rows, None)

    def fetchmany(self, size: int) -> list[tuple[Any, ...]]:
        return list(islice(self._rows, size))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self._rows)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._rows

    def close(self) -> None:
        self._rows = iter(())


def _literal(value: object) -> str:
    """Text has no type, so that the server reads it as the type that its place calls for."""
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value)
        case int():
            return f"({value})" if value < 0 else str(value)
        case float():
            return f"'{value!r}'::float8"
        case Decimal():
            return f"'{value}'::numeric"
        case bytes():
            return f"decode('{value.hex()}', 'hex')"
        case list():
            return f"ARRAY[{', '.join(map(_literal, value))}]" if value else "'{}'"
    text = str(value)
    if "\0" in text:
        raise _UnsendableValue("PostgreSQL text cannot contain NUL (0x00) bytes")
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
