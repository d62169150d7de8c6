"""A deductive database: Datalog over the SQL tables and files that you already have."""

from importlib import import_module
from typing import TYPE_CHECKING

from deductdb import forking  # noqa: F401  Its hooks must be there before the first lazy import.
from deductdb.errors import (
    ClusterError,
    ConstraintError,
    DatabaseError,
    DataError,
    Error,
    EvaluationError,
    LimitError,
    ProgramError,
    UsageError,
)

__all__ = [
    "AsyncDatabase",
    "AsyncView",
    "ClusterError",
    "ConstraintError",
    "DataError",
    "Database",
    "DatabaseError",
    "Error",
    "EvaluationError",
    "LimitError",
    "ProgramError",
    "Result",
    "UsageError",
    "View",
    "ViewChange",
    "connect",
    "connect_async",
]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext deductdb` calls."""
    import_module("deductdb.shell.notebook").add_magics(shell)


if TYPE_CHECKING:
    from deductdb.library.awaitable import AsyncDatabase, AsyncView, connect_async
    from deductdb.library.database import Database, connect
    from deductdb.library.result import Result
    from deductdb.library.views import View, ViewChange

    __version__: str
else:
    _HOMES = {"connect": "database", "Database": "database", "Result": "result"}
    _HOMES |= {"View": "views", "ViewChange": "views"}
    _HOMES |= dict.fromkeys(["connect_async", "AsyncDatabase", "AsyncView"], "awaitable")

    def __getattr__(name):
        """Puts off importing the compiler and SQLAlchemy until they are used."""
        if name == "__version__":
            return import_module("importlib.metadata").version("deductdb")
        if name not in _HOMES:
            raise AttributeError(f"module 'deductdb' has no attribute {name!r}")
        return getattr(import_module(f"deductdb.library.{_HOMES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
