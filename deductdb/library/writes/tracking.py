"""Installing and removing change logs. Each call needs an open write."""

from deductdb.errors import UsageError
from deductdb.library.session import Session
from deductdb.library.writes.inserting import writable
from deductdb.storage.connection import Connection
from deductdb.storage.stored import StoredTable


def track(session: Session, connection: Connection, name: str) -> None:
    table = writable(session, name)
    if table is None:
        raise UsageError(f"there is no table {name}")
    if table.is_view:
        raise UsageError(f"{table.name} is a view", hint="track the tables that it reads")
    if table.has_policies:
        raise UsageError(f"{table.name} has row-level security, which a log would not apply")
    log = connection.change_log()
    log.install(table)
    if log.position(table) is None:
        raise UsageError(
            f"not every change to {table.name} could be logged",
            hint="it must not be temporary or unlogged, have inheriting tables, "
            "or have partitions whose columns are in another order",
        )


def untrack(session: Session, connection: Connection, name: str) -> None:
    """The log of a table that has been dropped can be removed too."""
    table = writable(session, name)
    if not connection.change_log().remove(table or StoredTable(name, ())) and table is None:
        raise UsageError(f"there is no table {name}")
