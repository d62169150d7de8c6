"""Chooses the connector for a path, a URL, or something that the caller lends."""

import os
import re
import sqlite3

from deductdb.errors import DatabaseError
from deductdb.storage.connection import Connector
from deductdb.storage.failures import URL_HINT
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
        return sqlite.FilePool(os.fsdecode(target), {}, readonly=readonly, create=create)
    if isinstance(target, sqlite3.Connection):
        return sqlite.borrowing(target)
    from deductdb.storage.generic import alchemy

    return alchemy.connector_for(target, readonly=readonly, create=create)
