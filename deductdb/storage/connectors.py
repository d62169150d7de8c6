"""Chooses the connector for a path, a URL, or something that the caller lends."""

import os
import re
import sqlite3
import sys
from collections.abc import Hashable

from deductdb.errors import DatabaseError, UsageError
from deductdb.storage.connection import Connector
from deductdb.storage.failures import URL_HINT, database_error
from deductdb.storage.sqlite import connectors as sqlite

_LIKE_A_SERVER = re.compile(r"^postgres(ql)?(\+\w+)?:|^[^/\\]+:[^/\\]+@|(^| )(password|dbname)=")
"""Taken for a path, such a text would put a password in a message or in a new file's name."""


def connector_for(target: object, *, readonly: bool, create: bool) -> Connector:
    """SQLAlchemy is imported only for a target that needs it, since that takes a while."""
    if target is None or (isinstance(target, str) and target == sqlite.MEMORY):
        return sqlite.in_memory()
    if isinstance(target, str) and target.startswith("file:"):
        return sqlite.from_uri(target, {}, readonly=readonly, create=create)
    if isinstance(target, os.PathLike) or (isinstance(target, str) and "://" not in target):
        if _LIKE_A_SERVER.search(os.fsdecode(target)) and not os.path.exists(target):
            raise DatabaseError("the database is neither a URL nor an existing file", hint=URL_HINT)
        return _from_path(os.fsdecode(target), readonly=readonly, create=create)
    if isinstance(target, sqlite3.Connection):
        return sqlite.borrowing(target)
    from deductdb.storage.generic import alchemy

    return alchemy.connector_for(target, readonly=readonly, create=create)


def _from_path(name: str, *, readonly: bool, create: bool) -> Connector:
    """SQLite is asked first: closing a file that it has open would drop this process's locks."""
    path = os.path.abspath(os.path.expanduser(name))
    pool = sqlite.FilePool(
        name, {}, readonly=readonly, create=create and not name.endswith(".duckdb")
    )
    try:
        with pool.borrow():
            return pool
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "") != "SQLITE_NOTADB" or not _is_duckdb(path):
            raise database_error(error, name) from None
    from deductdb.storage.generic import alchemy

    return alchemy.duckdb_file(path)


def _is_duckdb(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(12)[8:] == b"DUCK"


def origin_of(target: object) -> Hashable:
    """Equal for the Sessions, or the Connections, of one Engine."""
    if "sqlalchemy" in sys.modules:
        from deductdb.storage.generic import alchemy

        if origin := alchemy.origin_of(target):
            return origin
    raise UsageError(
        f"using takes a SQLAlchemy Session, Connection or Engine, not a {type(target).__name__}"
    )
