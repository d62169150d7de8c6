"""The two tables that keep rules in a database. docs/storage.md describes the format."""

import secrets
from collections.abc import Sequence

from deductdb.errors import DatabaseError
from deductdb.storage.connection import Link
from deductdb.storage.tables import placeholders

FORMAT = 1
META = "deductdb_meta"
RULES = "deductdb_rules"

_DEFINITIONS = (
    f"{META} (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    f"{RULES} (number INTEGER PRIMARY KEY, predicate TEXT, source TEXT NOT NULL)",
)


def read_revision(link: Link) -> str:
    """A text that changes with each save of rules. Refuses a format that it does not know."""
    meta = dict(link.rows(f"SELECT key, value FROM {META}"))
    written = str(meta.get("format"))
    if written == str(FORMAT):
        return str(meta.get("revision"))
    if written.isdecimal() and float(written) > FORMAT:
        raise DatabaseError(
            f"this database was saved in format {written}, which is newer than format {FORMAT}",
            hint="upgrade deductdb",
        )
    raise DatabaseError(f"the table {META} is damaged: its format is {meta.get('format')!r}")


def read_rules(link: Link) -> list[tuple[int, str]]:
    """The number and the source text of each saved clause."""
    rows = link.rows(f"SELECT number, source FROM {RULES} ORDER BY number")
    return [(number, str(source)) for number, source in rows]


def write_rules(link: Link, rules: Sequence[tuple[str | None, str]]) -> None:
    """Replaces every saved clause. Each is a predicate (None for a constraint) and source text."""
    for definition in _DEFINITIONS:
        link.execute(f"CREATE TABLE IF NOT EXISTS {definition}")
    link.execute(f"DELETE FROM {RULES}")
    link.cursor().executemany(
        f"INSERT INTO {RULES} (number, predicate, source) VALUES {placeholders(link, 3)}",
        [(number, *rule) for number, rule in enumerate(rules, 1)],
    )
    link.cursor().executemany(
        f"INSERT INTO {META} (key, value) VALUES {placeholders(link, 2)}"
        " ON CONFLICT (key) DO UPDATE SET value = excluded.value",
        [("format", str(FORMAT)), ("revision", secrets.token_hex(8))],
    )
