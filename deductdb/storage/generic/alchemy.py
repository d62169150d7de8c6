"""Connections through SQLAlchemy: a URL, or an Engine, Connection or Session that was lent."""

import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any
from weakref import WeakSet

import sqlalchemy
from sqlalchemy import (
    URL,
    Engine,
    NullPool,
    Pool,
    QueuePool,
    SingletonThreadPool,
    StaticPool,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.engine.result import IteratorResult, SimpleResultMetaData
from sqlalchemy.exc import ArgumentError, NoSuchModuleError, UnboundExecutionError

from deductdb.errors import DatabaseError, UsageError, install_hint
from deductdb.storage.awaiting import current_call, entered_on_loop, on_loop
from deductdb.storage.connection import Connection, Connector, DialectName, Route
from deductdb.storage.failures import URL_HINT, database_error, inherited_error
from deductdb.storage.generic.connection import GenericConnection, Reflections
from deductdb.storage.postgres.async_drivers import AsyncpgAdapter, PsycopgAdapter, asyncpg_errors
from deductdb.storage.postgres.connection import PostgresConnection
from deductdb.storage.postgres.schema import SchemaTracker
from deductdb.storage.sqlite import connectors as sqlite
from deductdb.storage.sqlite.aiosqlite_driver import blocking_driver
from deductdb.storage.sqlite.connection import SqliteConnection

Bind = Engine | sqlalchemy.Connection

_CONNECT_SECONDS = 10
_SHARING_POOLS = (SingletonThreadPool, StaticPool)
_POSTGRES_DRIVERS = ("psycopg", "psycopg2", "psycopg_async", "asyncpg")
_DRIVER_HINTS = {
    "duckdb": "pip install duckdb duckdb-engine",
    "mariadb": "pip install pymysql, and write mariadb+pymysql://",
    "mysql": "pip install pymysql, and write mysql+pymysql://",
}
_inherited_pools: set[Pool] = set()
"""The pools of the parent process, kept so that their connections are not closed or used."""


def connector_for(target: object, *, readonly: bool, create: bool) -> Connector:
    if isinstance(target, URL | str):
        return _from_url(_parse_url(target), readonly=readonly, create=create)
    if isinstance(target, Bind):
        return _BindConnector(target)
    if _is_session(target):
        return _SessionConnector(target)
    hint = "give a path, a URL, an Engine, a Connection, a Session or a sqlite3.Connection"
    raise UsageError(
        f"cannot connect to a {type(target).__name__}", hint=_hint_if_async(target) or hint
    )


def _hint_if_async(target: object) -> str | None:
    is_async = type(target).__module__.startswith("sqlalchemy.ext.asyncio")
    return "use deductdb.connect_async" if is_async else None


def duckdb_file(path: str) -> Connector:
    """It is open only during a query, since its lock keeps writers out."""
    url = URL.create("duckdb", database=path)
    engine = _own_engine(url, connect_args={"read_only": True}, poolclass=NullPool)
    return _BindConnector(engine, lent=False)


def origin_of(target: Any) -> Hashable | None:
    """Engines that differ only in their execution options share a dialect, and no others do."""
    if isinstance(target, Bind):
        return "bind", target.dialect
    if hint := _hint_if_async(target):
        raise UsageError(f"a blocking database cannot use a {type(target).__name__}", hint=hint)
    return ("session", _bind_of(target).dialect) if _is_session(target) else None


def _bind_of(session: Any) -> Bind:
    try:
        bind: Bind = session.get_bind()
    except (UnboundExecutionError, AssertionError):
        hint = "give it one for the tables that rules name: Session(bind=..., binds=...)"
        raise UsageError("the Session has no single bind", hint=hint) from None
    return bind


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
        return _BindConnector(_postgres_engine(url), lent=False)
    if _dialect_of(url) == "generic":
        return _BindConnector(_own_engine(url, pool_pre_ping=True), lent=False)
    path, options = url.database or sqlite.MEMORY, dict(url.query)
    if options.pop("uri", None) and path.startswith("file:"):
        return sqlite.from_uri(path, options, readonly=readonly, create=create)
    if path == sqlite.MEMORY or options.get("mode") == "memory":
        return sqlite.in_memory()
    return sqlite.FilePool(path, options, readonly=readonly, create=create)


def _dialect_of(url: URL) -> DialectName:
    backend = url.get_backend_name()
    if backend == "sqlite":
        return "sqlite"
    if backend == "postgresql" and url.get_driver_name() in _POSTGRES_DRIVERS:
        return "postgresql"
    return "generic"


def _name_of(url: URL) -> str:
    """Some databases take a token after a `?` in the database's name."""
    database = url.database and url.database.partition("?")[0]
    shown = URL.create(url.get_backend_name(), url.username, None, url.host, url.port, database)
    return shown.render_as_string()


def _postgres_engine(url: URL) -> Engine:
    # Without a client encoding, psycopg gives the text of a SQL_ASCII database as bytes.
    defaults = {"connect_timeout": _CONNECT_SECONDS, "client_encoding": "utf8"}
    if url.get_driver_name() == "asyncpg":
        defaults = {"timeout": _CONNECT_SECONDS}
    arguments = {name: value for name, value in defaults.items() if name not in url.query}
    return _own_engine(url, connect_args=arguments, max_overflow=-1)


def _own_engine(url: URL, **options: Any) -> Engine:
    name, backend = _name_of(url), url.get_backend_name()
    hint = _DRIVER_HINTS.get(backend)
    try:
        engine = create_engine(url, **options)
    except NoSuchModuleError:
        message = f"{name}: SQLAlchemy has no dialect for {url.drivername}"
        raise DatabaseError(message, hint=hint or "install one, or mend the URL") from None
    except ImportError:
        driver = url.get_driver_name()
        raise DatabaseError(
            f"{name}: the driver {driver} is not installed",
            hint=install_hint("postgresql") if driver.startswith("psycopg") else hint,
        ) from None
    except (ArgumentError, TypeError, ValueError):
        raise DatabaseError(f"{name}: the driver does not accept the URL's options") from None
    if engine.dialect.is_async and current_call.get() is None:
        raise UsageError(f"{url.drivername} is an async driver", hint="use deductdb.connect_async")
    return engine


class _BindConnector(Connector):
    """Takes connections from an Engine, or uses one Connection."""

    def __init__(self, bind: Bind, *, lent: bool = True) -> None:
        self._bind = bind
        self._lent = lent
        self.dialect, self.name = _dialect_of(bind.engine.url), _name_of(bind.engine.url)
        self._turn = threading.RLock()
        self._tracker = SchemaTracker()
        self._reflections = Reflections()
        self._latest: tuple[object, SqliteConnection] | None = None
        """With the driver's connection that it wraps."""
        self._engines: WeakSet[Engine] = WeakSet()
        """Those in use whose database is not in this process's memory."""
        self._pools: dict[Engine, Pool] = {}
        """Their pools, as of the last fork."""
        super().__init__()

    def borrow(self) -> AbstractContextManager[Connection]:
        bind = self._bind
        return _for_driver(bind, self._borrow_from(bind), cancellable=isinstance(bind, Engine))

    def lend(self, target: Any) -> None:
        self._bind = self._bind.engine if target is None else target

    @contextmanager
    def _borrow_from(self, bind: Bind) -> Iterator[Connection]:
        with self._connect(bind) as connection:
            try:
                yield connection
            finally:
                if not connection.in_memory:
                    self._engines.add(bind.engine)

    @contextmanager
    def _connect(self, bind: Bind) -> Iterator[Connection]:
        if not isinstance(bind, Engine):
            with self._turn:
                if _inherited_pools and getattr(bind.connection, "_pool", 0) in _inherited_pools:
                    raise inherited_error(f"the connection to {self.name}")
                yield self._wrap(bind, bind.connection.driver_connection)
        elif isinstance(bind.pool, _SHARING_POOLS) and _dialect_of(bind.url) == "generic":
            with self._turn, _joining(bind) as connection:
                yield GenericConnection(connection, self.name, self._reflections, pooled=False)
        elif _dialect_of(bind.url) == "generic":
            with self._connect_to_server(bind) as connection:
                yield GenericConnection(connection, self.name, self._reflections, pooled=True)
        elif bind.name == "postgresql":
            with self._connect_to_server(bind) as connection:
                yield self._wrap(connection, connection.connection.driver_connection)
        elif isinstance(bind.pool, StaticPool):
            # Returning the one connection to its pool would roll back its other users.
            with self._turn:
                only = bind.pool.connection.get_connection()
                yield self._wrap(bind, bind.dialect.get_driver_connection(only))
        else:
            with closing(bind.raw_connection()) as pooled:
                yield self._wrap(bind, pooled.driver_connection)

    def _connect_to_server(self, engine: Engine) -> sqlalchemy.Connection:
        try:
            with asyncpg_errors() if engine.driver == "asyncpg" else nullcontext():
                return engine.connect()
        except TypeError as error:
            # SQLAlchemy fails on the server's version, which psycopg gives as bytes.
            if "bytes" in str(error):
                raise self._encoding_error() from None
            raise database_error(error, self.name) from None

    def _encoding_error(self) -> DatabaseError:
        return DatabaseError(
            f"{self.name}: the client encoding is SQL_ASCII, in which text cannot be decoded",
            hint="add ?client_encoding=utf8 to the URL",
        )

    def _wrap(self, bind: Bind, driver: Any) -> Connection:
        if bind.engine.name != "sqlite":
            assert isinstance(bind, sqlalchemy.Connection)
            if _dialect_of(bind.engine.url) == "generic":
                return GenericConnection(bind, self.name, self._reflections, pooled=False)
            if bind.dialect.driver == "asyncpg":
                driver = AsyncpgAdapter(bind.connection.dbapi_connection)
            elif bind.dialect.is_async:
                driver = PsycopgAdapter(driver)
            if driver.info.parameter_status("client_encoding") == "SQL_ASCII":
                raise self._encoding_error()
            return PostgresConnection(bind, driver, self._tracker, lent=self._lent)
        latest = self._latest
        if latest is None or latest[0] is not driver:
            shared = isinstance(bind.engine.pool, StaticPool)
            blocking = blocking_driver(driver, shared=shared) if bind.dialect.is_async else driver
            latest = self._latest = driver, SqliteConnection(blocking, lent=True)
        connection = latest[1]
        connection.lender = bind
        connection.owner_will_commit = not isinstance(bind, Engine) and _will_commit(bind)
        return connection

    def before_fork(self) -> None:
        self._pools = {engine: engine.pool for engine in self._engines}
        for engine, pool in self._pools.items():
            if engine.name == "sqlite" and isinstance(pool, QueuePool) and not pool._is_asyncio:
                # As in FilePool. Unlike dispose(), this keeps the pool's count of connections.
                for pooled in [pool.connect() for _ in range(pool.checkedin())]:
                    pooled.invalidate()

    def after_fork(self) -> None:
        """Gives the child's engines new pools, as SQLAlchemy's manual says to."""
        self._turn = threading.RLock()
        for engine, pool in self._pools.items():
            _inherited_pools.add(pool)
            if engine.pool is pool:
                engine.dispose(close=False)

    def close(self) -> None:
        self._latest = None
        if not self._lent:
            engine = self._bind.engine
            on_loop(engine.dispose) if engine.dialect.is_async else engine.dispose()


@contextmanager
def _joining(engine: Engine) -> Iterator[sqlalchemy.Connection]:
    """The one connection of a pool, on which its other users may have a transaction open.

    So none is begun or rolled back. Only DuckDB's driver begins none by itself.
    """
    is_static = isinstance(engine.pool, StaticPool)
    if is_static and engine.name != "duckdb":
        raise UsageError(
            "a query would end the transaction on the only connection of a StaticPool",
            hint="give a Connection or a Session of this Engine",
        )
    pooled: Any = engine.raw_connection()
    try:
        yield sqlalchemy.Connection(engine, pooled, _allow_autobegin=False)
    finally:
        pooled._close_special(transaction_reset=is_static)


def _for_driver(
    bind: Bind, borrowing: AbstractContextManager[Connection], *, cancellable: bool
) -> AbstractContextManager[Connection]:
    """Waiting for a pool is `cancellable`. A step in the caller's transaction is not."""
    if bind.dialect.is_async:
        return entered_on_loop(borrowing, cancellable=cancellable)
    return borrowing


def _will_commit(connection: sqlalchemy.Connection) -> bool:
    level = connection.get_execution_options().get("isolation_level")
    level = level or getattr(connection.dialect, "_on_connect_isolation_level", None)
    return connection.in_transaction() and level != "AUTOCOMMIT"


class _SessionConnector(_BindConnector):
    """Uses the connections that the caller's Session or scoped_session would use now."""

    def __init__(self, target: Any) -> None:
        self._target = target
        super().__init__(self._default_bind())

    @property
    def _session(self) -> Any:
        return self._target() if callable(self._target) else self._target

    def _default_bind(self) -> Bind:
        return _bind_of(self._session)

    def lend(self, target: Any) -> None:
        self._target = target

    def borrow(self) -> AbstractContextManager[Connection]:
        bind = self._default_bind()
        if bind is not self._bind:
            if _dialect_of(bind.engine.url) != self.dialect:
                hint = "connect again for each kind of database"
                raise UsageError(f"the Session is no longer bound to {self.dialect}", hint=hint)
            self._bind, self.name = bind, _name_of(bind.engine.url)
        return self._borrow_for(bind)

    def _borrow_for(self, bind: Bind) -> AbstractContextManager[Connection]:
        pooled = isinstance(bind, Engine) and not self._session.in_transaction()
        return _for_driver(bind, self._borrow_in_session(bind), cancellable=pooled)

    @contextmanager
    def _borrow_in_session(self, bind: Bind) -> Iterator[Connection]:
        """Leaves a Session that is outside a transaction outside one."""
        session = self._session
        if session.in_transaction():
            if session.autoflush:
                session.flush()
            with self._borrow_from(session.connection({"bind": bind})) as connection:
                yield connection
        elif session.dispatch.after_begin and isinstance(bind, Engine):
            # Such a hook may set the role or the tenant. Closing expires none of its objects.
            with closing(session.begin()):
                begun = session.connection({"bind": bind})
                with self._borrow_from(begun) as connection:
                    yield connection
                begun.commit()
        else:
            with self._borrow_from(bind) as connection:
                yield connection

    def route(self, statement: Any) -> Route:
        """Has the Session execute the statement, and stops it after the last of its hooks."""
        session, states = self._session, []
        nothing: Any = IteratorResult(SimpleResultMetaData([]), iter(()))

        def intercept(state: Any) -> Any:
            states.append(state)
            return nothing

        event.listen(session, "do_orm_execute", intercept)
        try:
            is_async = self._bind.dialect.is_async
            result = on_loop(session.execute, statement) if is_async else session.execute(statement)
        finally:
            event.remove(session, "do_orm_execute", intercept)
        if result is not nothing or len(states) != 1:
            raise UsageError(
                "a do_orm_execute hook of the Session supplies this select's rows itself",
                hint="register the rows of session.execute(...) instead",
            )
        [state] = states
        final = state.statement.params(state.parameters) if state.parameters else state.statement
        bind = state.bind_arguments.get("bind") or session.get_bind(**state.bind_arguments)
        elsewhere = None if bind is self._default_bind() else self._borrow_for(bind)
        return Route(final, state.local_execution_options, elsewhere)
