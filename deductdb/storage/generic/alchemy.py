"""Connections through SQLAlchemy: a URL, or an Engine, Connection or Session that was lent."""

import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    StaticPool,
    create_engine,
    make_url,
)
from sqlalchemy.exc import ArgumentError

from deductdb.errors import DatabaseError, UsageError, install_hint
from deductdb.storage.connection import Connection as Link
from deductdb.storage.connection import DialectName
from deductdb.storage.connectors import MEMORY, URL_HINT, Connector, SqliteFile, SqliteMemory
from deductdb.storage.postgres.connection import PostgresConnection
from deductdb.storage.postgres.schema import SchemaTracker
from deductdb.storage.sqlite.connection import SqliteConnection

_CONNECT_SECONDS = 10


def connector_for(target: object, *, readonly: bool, create: bool) -> Connector:
    if isinstance(target, URL | str):
        return _from_url(_parse_url(target), readonly=readonly, create=create)
    if isinstance(target, Engine | Connection) or _is_session(target):
        return _Lender(target)
    raise UsageError(
        f"cannot connect to a {type(target).__name__}",
        hint="give a path, a URL, an Engine, a Connection, a Session or a sqlite3.Connection",
    )


def _is_session(target: object) -> bool:
    orm = sys.modules.get("sqlalchemy.orm")
    return orm is not None and isinstance(target, orm.Session | orm.scoped_session)


def _parse_url(target: str | URL) -> URL:
    try:
        url = make_url(target)
    except (ArgumentError, ValueError):
        url = None
    # An @ left in the host means that part of the password was taken for it.
    if url is None or "@" in (url.host or ""):
        raise DatabaseError("the database URL is malformed", hint=URL_HINT)
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    return url


def _from_url(url: URL, *, readonly: bool, create: bool) -> Connector:
    if _dialect_of(url) == "postgresql":
        return _Server(url)
    path, options = url.database or MEMORY, dict(url.query)
    if options.pop("uri", None):
        path = unquote(urlsplit(path).path)
    if path == MEMORY or options.get("mode") == "memory":
        return SqliteMemory()
    mode = options.pop("mode", "rwc")
    return SqliteFile(
        path, options, readonly=readonly or mode == "ro", create=create and mode == "rwc"
    )


def _dialect_of(url: URL) -> DialectName:
    backend = url.get_backend_name()
    if backend == "sqlite":
        return "sqlite"
    if backend == "postgresql" and url.get_driver_name() in ("psycopg", "psycopg2"):
        return "postgresql"
    raise DatabaseError(
        f"no driver for {url.drivername} databases is supported",
        hint="deductdb works with SQLite, and with PostgreSQL through psycopg",
    )


def _identify(connector: Connector, url: URL) -> None:
    connector.dialect = _dialect_of(url)
    shown = URL.create(connector.dialect, url.username, None, url.host, url.port, url.database)
    connector.name = shown.render_as_string()
    connector.password = url.password or str(url.query.get("password", ""))


class _Server(Connector):
    def __init__(self, url: URL) -> None:
        _identify(self, url)
        patience = {} if "connect_timeout" in url.query else {"connect_timeout": _CONNECT_SECONDS}
        try:
            self._engine = create_engine(url, connect_args=patience, max_overflow=-1)
        except ImportError:
            raise DatabaseError(
                f"{self.name}: the driver {url.get_driver_name()} is not installed",
                hint=install_hint("postgresql"),
            ) from None
        self._changes = SchemaTracker()

    @contextmanager
    def borrow(self) -> Iterator[Link]:
        with self._engine.connect() as connection:
            yield PostgresConnection(connection, self._changes, lent=False)

    def close(self) -> None:
        self._engine.dispose()


class _Lender(Connector):
    """The caller's Engine, Connection or Session."""

    def __init__(self, target: Any) -> None:
        self._target = target
        self._turn = threading.RLock()
        self._changes = SchemaTracker()
        self._latest: SqliteConnection | None = None
        _identify(self, _bind_of(target).engine.url)

    @contextmanager
    def borrow(self) -> Iterator[Link]:
        lender = self._lender()
        if not isinstance(lender, Engine):
            with self._turn:
                yield self._link(lender)
        elif self.dialect == "postgresql":
            with lender.connect() as connection:
                yield self._link(connection)
        elif isinstance(lender.pool, StaticPool):
            # Returning the one connection to its pool would roll back its other users.
            with self._turn:
                yield self._link(lender.pool.connection.get_connection())
        else:
            with closing(lender.raw_connection()) as pooled:
                yield self._link(pooled.driver_connection)

    def _lender(self) -> Any:
        if not _is_session(self._target):
            return self._target
        session = self._target() if callable(self._target) else self._target
        if not session.in_transaction():
            return _bind_of(session)
        if session.autoflush:
            session.flush()
        return session.connection()

    def _link(self, lender: Any) -> Link:
        if self.dialect == "postgresql":
            return PostgresConnection(lender, self._changes, lent=True)
        wrapped = isinstance(lender, Connection)
        driver = lender.connection.driver_connection if wrapped else lender
        link = self._latest
        if link is None or link.driver is not driver:
            link = self._latest = SqliteConnection(driver, lent=True)
        link.owner_will_commit = wrapped and lender.in_transaction() and not _autocommits(lender)
        return link

    def close(self) -> None:
        self._latest = None


def _autocommits(connection: Connection) -> bool:
    level = connection.get_execution_options().get("isolation_level")
    return (
        level or getattr(connection.dialect, "_on_connect_isolation_level", None)
    ) == "AUTOCOMMIT"


def _bind_of(target: Any) -> Engine | Connection:
    bind = target.bind if _is_session(target) else target
    if not isinstance(bind, Engine | Connection):
        raise UsageError("the Session has no single bind", hint="give session.connection(...)")
    return bind
