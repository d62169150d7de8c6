"""Opens and pools SQLite connections."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from deductdb.errors import DatabaseError
from deductdb.storage.connection import Connection, Connector
from deductdb.storage.sqlite.changes import FileMonitor
from deductdb.storage.sqlite.connection import SqliteConnection, refuse_inherited
from deductdb.storage.sqlite.gate import gate_of

MEMORY = ":memory:"
_OLDEST_SQLITE = (3, 35)
_SECONDS_TO_WAIT_FOR_A_LOCK = 5.0
_TEMPORARY_CACHE_KB = 256 * 1024


def in_memory(uri: str = MEMORY) -> Connector:
    connection = _open(uri)
    _configure(connection)
    return _SingleConnection("the in-memory database", connection)


def borrowing(driver: sqlite3.Connection) -> Connector:
    return _SingleConnection("the SQLite connection", SqliteConnection(driver, lent=True))


def from_uri(uri: str, options: Mapping[str, object], *, readonly: bool, create: bool) -> Connector:
    """For one of SQLite's `file:` URIs, with further query parameters in `options`."""
    try:
        parts = urlsplit(uri)
    except ValueError:
        parts = None
    if parts is None or parts.netloc not in ("", "localhost"):
        raise DatabaseError("a file: URI cannot name a host", hint="write file:///PATH")
    path = unquote(parts.path, errors="surrogateescape")
    options = {**dict(parse_qsl(parts.query)), **options}
    if path in ("", MEMORY) or options.get("mode") == "memory" or options.get("vfs") == "memdb":
        return in_memory(f"file:{parts.path}?{urlencode(options, quote_via=quote)}")
    if os.name == "nt" and path[2:3] == ":":
        path = path.removeprefix("/")
    return FilePool(path, options, readonly=readonly, create=create)


def _open(uri: str, timeout: float = 0, path: str | None = None) -> SqliteConnection:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise DatabaseError(f"SQLite 3.35 is needed, and Python has {sqlite3.sqlite_version}")
    driver = sqlite3.connect(
        uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False
    )
    return SqliteConnection(driver, lent=False, path=path)


def _configure(connection: Connection) -> None:
    connection.execute(f"PRAGMA temp.cache_size = -{_TEMPORARY_CACHE_KB}")
    connection.execute("PRAGMA foreign_keys = ON")


def _is_cut_short(connection: Connection, path: str) -> bool:
    """SQLite notices missing pages, but reads the missing end of one as zeros."""
    [(pages,)] = connection.rows("PRAGMA page_count")
    [(page_size,)] = connection.rows("PRAGMA page_size")
    size = os.path.getsize(path)
    # During a checkpoint, the file may end anywhere.
    log = Path(f"{os.path.realpath(path)}-wal")
    return (pages - 1) * page_size < size < pages * page_size and not (
        log.exists() and log.stat().st_size
    )


class _SingleConnection(Connector):
    """One connection, on which threads take turns."""

    def __init__(self, name: str, connection: SqliteConnection) -> None:
        self.name = name
        self._connection = connection
        self._turn = threading.RLock()
        super().__init__()

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        with self._turn:
            yield self._connection

    def after_fork(self) -> None:
        self._turn = threading.RLock()

    def close(self) -> None:
        if not self._connection.lent:
            with self._turn:
                self._connection.driver.close()


class FilePool(Connector):
    """Connections to a file. It opens one more whenever all are in use."""

    def __init__(
        self, name: str, options: Mapping[str, object], *, readonly: bool, create: bool
    ) -> None:
        self.name = name
        if not name or "\0" in name:
            raise DatabaseError(f"{name!r} is not the path of a database")
        path = self._path = os.path.abspath(os.path.expanduser(name))
        if os.path.isdir(path):
            raise DatabaseError(f"{name} is a folder, not a database")
        mode = options.get("mode", "rwc")
        if mode not in ("ro", "rw", "rwc"):
            raise DatabaseError(f"{name}: the mode must be ro, rw, rwc or memory, not {mode!r}")
        self._mode = "ro" if readonly or mode == "ro" else mode if create else "rw"
        if self._mode != "rwc" and not os.path.exists(path):
            raise DatabaseError(f"the database {name} does not exist")
        self._options = options
        self._file = FileMonitor(path)
        self._idle: list[tuple[SqliteConnection, int]] = []
        """Each with the generation of the file that it was opened on."""
        self._closed = False
        super().__init__()

    def _connect(self, mode: str, timeout: float) -> SqliteConnection:
        query = urlencode({**self._options, "mode": mode}, quote_via=quote)
        return _open(f"{Path(self._path).as_uri()}?{query}", timeout, self._path)

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        refuse_inherited([self._path])
        generation = self._file.generation()
        connection = self._take(generation) or self._open()
        try:
            yield connection
        finally:
            self._idle.append((connection, generation))
            if self._closed:
                self.close()

    def _take(self, generation: int) -> SqliteConnection | None:
        """An older connection could go on reading the pages of a file that has been replaced."""
        with suppress(IndexError):
            while True:
                connection, opened_on = self._idle.pop()
                if opened_on == generation:
                    return connection
                connection.driver.close()
        return None

    def _open(self) -> SqliteConnection:
        connection = self._connect(self._mode, _SECONDS_TO_WAIT_FOR_A_LOCK)
        connection.gate, connection.file = gate_of(self._path), self._file
        if self._mode == "ro":
            connection.recover = self._recover
        else:
            self._mode = "rw"  # A file that has gone is an error, not an empty database.
        try:
            connection.reopen = partial(self._reopen, os.stat(self._path))
            with connection.snapshot():
                if _is_cut_short(connection, self._path):
                    raise DatabaseError(
                        f"{self.name}: the file is cut short",
                        hint="it is corrupt, or was not copied to its end",
                    )
            _configure(connection)
        except BaseException:
            connection.driver.close()
            raise
        return connection

    def _recover(self) -> None:
        """Reading makes SQLite restore the last committed state from its journal."""
        connection = self._connect("rw", _SECONDS_TO_WAIT_FOR_A_LOCK)
        with closing(connection.driver):
            connection.rows("PRAGMA schema_version")

    def _reopen(self, file: os.stat_result) -> SqliteConnection | None:
        return self._connect("ro", 0) if os.path.samestat(file, os.stat(self._path)) else None

    def before_fork(self) -> None:
        """SQLite in the child would count on the locks of any open connection, but not own them."""
        self._close_idle()

    def close(self) -> None:
        self._closed = True
        self._close_idle()

    def _close_idle(self) -> None:
        idle, self._idle = self._idle, []
        for connection, _ in idle:
            connection.driver.close()
