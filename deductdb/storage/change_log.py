"""Change logs: triggers that record every program's writes to a tracked table.

A reader keeps a position in the log, and asks what has changed since. Whenever the log cannot say
for certain, the answer is None, and the reader reads the table again.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol
from zlib import crc32

from deductdb.storage.stored import StoredTable
from deductdb.values.kinds import Row

PREFIX = "deductdb_log_"
KEPT_ENTRIES = 10_000
TRIM_EVERY = 1000
_LONGEST_STEM_BYTES = 32


class Logged(NamedTuple):
    changes: Sequence[tuple[Row, int]]
    """Whole rows, each with the copies that it gained or, if negative, lost. Rows may repeat."""
    position: Hashable
    """Where to go on from."""


class ChangeLog(Protocol):
    def install(self, table: StoredTable) -> None:
        """Makes the log and its triggers, unless they are there and fit the table."""

    def remove(self, table: StoredTable) -> bool:
        """Says whether there was anything to remove. The table itself may be gone."""

    def position(self, table: StoredTable) -> Hashable | None:
        """The end of the log in this snapshot, or None if the table has no log to rely on."""

    def since(self, table: StoredTable, position: Hashable) -> Logged | None:
        """The changes from a position to this snapshot."""


def log_name(table: str) -> str:
    """Short enough for PostgreSQL, which would cut a long name."""
    encoded = table.encode()
    if len(encoded) > _LONGEST_STEM_BYTES:
        stem = encoded[:_LONGEST_STEM_BYTES].decode(errors="ignore")
        return f"{PREFIX}{stem}_{crc32(encoded):08x}"
    return PREFIX + table
