"""Errors of drivers and of SQLAlchemy, as errors of deductdb."""

import re
import sys

from deductdb.errors import ConstraintError, DatabaseError, Error

URL_HINT = "write postgresql://USER:PASSWORD@HOST:PORT/NAME, with %40 for @ in a password"
_PASSWORD = re.compile(
    r"(://[^:/\s]*:)\S+(?=@)|((?:password|(?i:pwd))\s*=\s*)(?:'(?:\\.|[^'])*'|\S+)"
)
"""Found by its place, since masking its text would reveal a password that equals a name."""
_BASES = {
    "sqlite3": "Error",
    "psycopg": "Error",
    "psycopg2": "Error",
    "deductdb.storage.postgres.async_drivers": "AsyncpgError",
    "duckdb": "Error",
    "pymysql": "Error",
    "sqlalchemy.exc": "SQLAlchemyError",
}
_SQLITE_HINTS = {
    "SQLITE_BUSY": "another connection is using it; try again when that has finished",
    "SQLITE_NOTADB": "give a SQLite file; CSV and other files of rows are loaded or imported",
    "SQLITE_CORRUPT": "the file is corrupt; the sqlite3 shell's .recover may save its rows",
    "SQLITE_READONLY_ROLLBACK": "a write was cut short; undoing it needs write permission",
}


class StaleSnapshot(DatabaseError):
    """The snapshot no longer shows the rows of a table. A new one will."""


def inherited_error(subject: str) -> DatabaseError:
    return DatabaseError(
        f"{subject} was in use when this process was forked, and cannot be shared with its parent",
        hint="end transactions and close lent connections before forking, or connect with a "
        "path, a URL or an Engine",
    )


def is_driver_error(error: BaseException) -> bool:
    modules = ((sys.modules.get(module), name) for module, name in _BASES.items())
    return isinstance(error, tuple(getattr(module, name, ()) for module, name in modules))


def interrupt_behind(
    error: BaseException | None, handled: BaseException | None
) -> KeyboardInterrupt | None:
    """A Ctrl-C that a driver hid by failing to clean up. `handled` is from before the call."""
    while error is not None and error is not handled:
        if isinstance(error, KeyboardInterrupt):
            return error
        error = error.__context__
    return None


def database_error(error: BaseException, database: str) -> Error:
    """Names the database and the cause, but neither the statement nor the password."""
    cause = getattr(error, "orig", None) or error
    # MariaDB's drivers give a number before the message.
    said = next((each for each in cause.args if isinstance(each, str)), str(cause))
    said = said.partition("\nLINE ")[0]
    message = f"{database}: " + _PASSWORD.sub(r"\1\2***", " ".join(said.split()))
    if any(kind.__name__ == "IntegrityError" for kind in type(cause).__mro__):
        return ConstraintError(message)
    return DatabaseError(message, hint=_SQLITE_HINTS.get(getattr(cause, "sqlite_errorname", "")))
