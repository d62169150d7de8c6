"""Where connections come from: a path, a URL, or something that the caller lent."""

import os
import re
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from deductdb.errors import DatabaseError
from deductdb.storage.connection import Connection, DialectName
from deductdb.storage.sqlite.connection import SqliteConnection
from deductdb.storage.sqlite.gate import gate_of

MEMORY = ":memory:"
URL_HINT = "write postgresql://USER:PASSWORD@HOST:PORT/NAME, with %40 for @ in a password"
_LIKE_A_SERVER = re.compile(r"^postgres(ql)?(\+\w+)?:|^[^/\\]+:[^/\\]+@|(^| )(password|dbname)=")
"""Taken for a path, it would put a password in a message, or in the name of a new file."""
_OLDEST_SQLITE = (3, 35)
_SECONDS_TO_WAIT_FOR_A_LOCK = 5.0
_TEMPORARY_CACHE_KB = 256 * 1024


class Connector(ABC):
    dialect: DialectName = "sqlite"
    name: str
    """What to call the database in messages."""
    password: str | None = None

    @abstractmethod
    def borrow(self) -> AbstractContextManager[Connection]:
        """A connection that no other thread has."""

    @abstractmethod
    def close(self) -> None: ...


def connector_for(target: object, *, readonly: bool, create: bool) -> Connector:
    """SQLAlchemy is imported only for a target that needs it, since that takes a while."""
    if target is None or (isinstance(target, str) and target == MEMORY):
        return SqliteMemory()
    if isinstance(target, os.PathLike) or (isinstance(target, str) and "://" not in target):
        if _LIKE_A_SERVER.search(os.fsdecode(target)) and not os.path.exists(target):
            raise DatabaseError("the database is neither a URL nor an existing file", hint=URL_HINT)
        return SqliteFile(os.fsdecode(target), {}, readonly=readonly, create=create)
    if isinstance(target, sqlite3.Connection):
        return _SqliteLoan(target)
    from deductdb.storage.generic import alchemy

    return alchemy.connector_for(target, readonly=readonly, create=create)


def _open_sqlite(uri: str, patience: float = 0) -> SqliteConnection:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise DatabaseError(f"SQLite 3.35 is needed, and Python has {sqlite3.sqlite_version}")
    driver = sqlite3.connect(uri, patience, uri=True, isolation_level=None, check_same_thread=False)
    return SqliteConnection(driver, lent=False)


def _enlarge_temporary_cache(connection: Connection) -> None:
    connection.execute(f"PRAGMA temp.cache_size = -{_TEMPORARY_CACHE_KB}")


def _is_cut_short(connection: Connection, path: str) -> bool:
    """SQLite notices missing pages, but reads the missing end of one as zeros."""
    [(pages,)], [(page_size,)] = (
        connection.rows("PRAGMA page_count"),
        connection.rows("PRAGMA page_size"),
    )
    size = os.path.getsize(path)
    # While a log is being copied into the file, it may end anywhere.
    log = Path(f"{os.path.realpath(path)}-wal")
    return (pages - 1) * page_size < size < pages * page_size and not (
        log.exists() and log.stat().st_size
    )


class SqliteMemory(Connector):
    name = "the in-memory database"

    def __init__(self) -> None:
        self._connection = _open_sqlite(MEMORY)
        _enlarge_temporary_cache(self._connection)
        self._turn = threading.Lock()

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        with self._turn:
            yield self._connection

    def close(self) -> None:
        with self._turn:
            self._connection.driver.close()


class SqliteFile(Connector):
    """Opens one more connection whenever all are in use."""

    def __init__(
        self, name: str, options: Mapping[str, object], *, readonly: bool, create: bool
    ) -> None:
        self.name = name
        if not name or "\0" in name:
            raise DatabaseError(f"{name!r} is not the path of a database")
        path = self._path = os.path.abspath(os.path.expanduser(name))
        if os.path.isdir(path):
            raise DatabaseError(f"{name} is a folder, not a database")
        self._mode = "ro" if readonly else "rwc" if create else "rw"
        if self._mode != "rwc" and not os.path.exists(path):
            raise DatabaseError(f"the database {name} does not exist")
        self._options = options
        self._idle: list[tuple[SqliteConnection, os.stat_result]] = []
        self._closed = False

    def _uri(self, mode: str) -> str:
        return f"{Path(self._path).as_uri()}?{urlencode({**self._options, 'mode': mode})}"

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        connection, file = self._take()
        try:
            yield connection
        finally:
            self._idle.append((connection, file))
            if self._closed:
                self.close()

    def _take(self) -> tuple[SqliteConnection, os.stat_result]:
        """A connection would go on reading a file that another has taken the place of."""
        while True:
            try:
                connection, file = self._idle.pop()
            except IndexError:
                return self._open()
            if self._is_at_path(file):
                return connection, file
            connection.driver.close()

    def _is_at_path(self, file: os.stat_result) -> bool:
        try:
            return os.path.samestat(file, os.stat(self._path))
        except OSError:
            return False

    def _open(self) -> tuple[SqliteConnection, os.stat_result]:
        connection = _open_sqlite(self._uri(self._mode), _SECONDS_TO_WAIT_FOR_A_LOCK)
        connection.gate = gate_of(self._path)
        if self._mode == "ro":
            connection.recover = self._recover
        else:
            self._mode = "rw"  # A file that has gone is an error, not an empty database.
        try:
            file = os.stat(self._path)
            with connection.snapshot():
                if _is_cut_short(connection, self._path):
                    raise DatabaseError(
                        f"{self.name}: the file is cut short",
                        hint="it is corrupt, or was not copied to its end",
                    )
            _enlarge_temporary_cache(connection)
        except BaseException:
            connection.driver.close()
            raise
        connection.reopen = partial(self._reopen, file)
        return connection, file

    def _recover(self) -> None:
        """Reading makes SQLite restore the last committed state from its journal."""
        connection = _open_sqlite(self._uri("rw"), _SECONDS_TO_WAIT_FOR_A_LOCK)
        with closing(connection.driver):
            connection.rows("PRAGMA schema_version")

    def _reopen(self, file: os.stat_result) -> SqliteConnection | None:
        return _open_sqlite(self._uri("ro"), patience=0) if self._is_at_path(file) else None

    def close(self) -> None:
        self._closed = True
        idle, self._idle = self._idle, []
        for connection, _ in idle:
            connection.driver.close()


class _SqliteLoan(Connector):
    name = "the SQLite connection"

    def __init__(self, driver: sqlite3.Connection) -> None:
        self._connection = SqliteConnection(driver, lent=True)
        self._turn = threading.RLock()

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        with self._turn:
            yield self._connection

    def close(self) -> None:
        pass
