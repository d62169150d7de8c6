"""The two tables that keep rules in a database, and the locks that uphold saved constraints.

docs/storage.md describes the format.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from deductdb.errors import DatabaseError
from deductdb.storage.connection import Connection
from deductdb.storage.stored import quote
from deductdb.storage.tables import placeholders

FORMAT = 1
LIVE_FORMAT = 2
"""That of a database with live tables, which a release that would not update them refuses."""
META = "deductdb_meta"
RULES = "deductdb_rules"

_DEFINITIONS = (
    f"{META} (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    f"{RULES} (number INTEGER PRIMARY KEY, predicate TEXT, source TEXT NOT NULL)",
)

_WRITERS_LOCK = int.from_bytes(b"deductdb")
_CONSTRAINTS_LOCK = _WRITERS_LOCK + 1
_SITUATION = f"""
    SELECT current_setting('transaction_isolation') IN ('repeatable read', 'serializable'),
           has_table_privilege(to_regclass('{META}'), 'UPDATE')
"""
_WRITERS_WITHOUT_UPDATE = f"""
    SELECT rolname::text FROM pg_roles r
    WHERE has_table_privilege(r.oid, '{META}', 'SELECT')
      AND NOT has_table_privilege(r.oid, '{META}', 'UPDATE')
      AND EXISTS (SELECT FROM pg_class c WHERE relkind IN ('r', 'p') AND relpersistence != 't'
                  AND has_table_privilege(r.oid, c.oid, 'INSERT, DELETE'))
"""


def lock_constraints(connection: Connection, *, adding: bool) -> None:
    """A write shares this lock, and a save that is adding rules holds it alone.

    So either the write sees the new rules, or the save sees the written rows. SQLite needs
    none of these locks, as it has one writer at a time.
    """
    if connection.dialect == "postgresql":
        mode = "" if adding else "_shared"
        connection.execute(f"SELECT pg_advisory_xact_lock{mode}({_CONSTRAINTS_LOCK})")


def exclude_other_writers(connection: Connection) -> None:
    """Waits for the other transactions that called this, and holds off later ones."""
    if connection.dialect == "postgresql":
        connection.execute(f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})")


def prevent_write_skew(connection: Connection, *, constrained: bool) -> None:
    """Makes sure that a check of the saved constraints sees every write that was checked before.

    At READ COMMITTED the writers' lock does that. A higher level keeps its old snapshot, so each
    checked write also updates the revision's row. PostgreSQL then fails any transaction whose
    snapshot lacks that update. Without constraints, only a save of some can have been missed.
    """
    if connection.dialect != "postgresql":
        return
    [(keeps_snapshot, may_update)] = connection.rows(_SITUATION)
    if may_update is None:  # No rules were ever saved.
        return
    if keeps_snapshot and constrained:
        for (role,) in connection.rows(_WRITERS_WITHOUT_UPDATE):
            raise DatabaseError(
                "the constraints cannot be checked at this isolation level, "
                f"because a write by {role} could go unnoticed",
                hint=f"write at READ COMMITTED, or GRANT UPDATE ON {META} TO {quote(role)}",
            )
    if may_update and constrained:
        statement = f"UPDATE {META} SET value = value WHERE key = 'revision' RETURNING 1"
    elif keeps_snapshot:
        statement = f"SELECT 1 FROM {META} WHERE key = 'revision' {'FOR SHARE' * may_update}"
    else:
        return
    if not connection.rows(statement):
        raise DatabaseError(
            "rules were saved after this transaction began", hint="roll it back and try again"
        )


class Revision(NamedTuple):
    format: int
    text: str
    """It changes with each save of rules, and with the list of live tables."""


def read_revision(connection: Connection) -> Revision:
    """Refuses a format that it does not know."""
    meta = dict(connection.rows(f"SELECT key, value FROM {META}"))
    written = str(meta.get("format"))
    if written in (str(FORMAT), str(LIVE_FORMAT)):
        return Revision(int(written), str(meta.get("revision")))
    if written.isdecimal() and float(written) > LIVE_FORMAT:
        raise DatabaseError(
            f"this database was saved in format {written}, "
            f"which is newer than format {LIVE_FORMAT}",
            hint="upgrade deductdb",
        )
    raise DatabaseError(f"the table {META} is damaged: its format is {meta.get('format')!r}")


def read_rules(connection: Connection) -> list[tuple[int, str]]:
    """The number and the source text of each saved clause."""
    rows = connection.rows(f"SELECT number, source FROM {RULES} ORDER BY number")
    return [(number, str(source)) for number, source in rows]


def write_rules(connection: Connection, rules: Sequence[tuple[str | None, str]]) -> None:
    """Replaces every saved clause. Each is a predicate (None for a constraint) and source text."""
    mark_revision(connection)
    connection.execute(f"DELETE FROM {RULES}")
    connection.cursor().executemany(
        f"INSERT INTO {RULES} (number, predicate, source) VALUES {placeholders(connection, 3)}",
        [(number, *rule) for number, rule in enumerate(rules, 1)],
    )


def mark_revision(connection: Connection, new_format: int | None = None) -> None:
    """Tells other sessions that what is saved has changed. It creates the tables if need be."""
    for definition in _DEFINITIONS:
        connection.execute(f"CREATE TABLE IF NOT EXISTS {definition}")
    start = (
        f"INSERT INTO {META} (key, value) VALUES {placeholders(connection, 2)} ON CONFLICT (key)"
    )
    overwrite = f"{start} DO UPDATE SET value = excluded.value"
    connection.execute(overwrite, ["revision", os.urandom(8).hex()])
    statement = overwrite if new_format else f"{start} DO NOTHING"
    connection.execute(statement, ["format", str(new_format or FORMAT)])
