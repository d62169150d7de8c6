"""Detects the changes to a SQLite database that its own counters miss or do not locate."""

import os
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from itertools import count
from typing import Any, Self

from deductdb.storage.change_log import PREFIX as LOG_PREFIX

_TICK_SECONDS = 0.011
_COARSE_TICK_SECONDS = 2.0
"""For file systems that keep whole seconds."""

_NAME = r'"(?:[^"]|"")*"|\w+'
_CHANGES_NOTHING = re.compile(
    r"\s*(SELECT|EXPLAIN|PRAGMA|BEGIN|COMMIT|SAVEPOINT|RELEASE|ROLLBACK"
    r"|(CREATE|DROP) (INDEX|TRIGGER))\b",
    re.IGNORECASE,
)
_CHANGES_A_TABLE = re.compile(
    r"\s*(?:INSERT INTO|DELETE FROM|UPDATE(?! OR )|(?:CREATE|DROP) TABLE(?: IF(?: NOT)? EXISTS)?)"
    rf" (?:(?:{_NAME})\.)?({_NAME})(?: |$)"
)
_generations = count()


class FileMonitor:
    """Notices by their metadata that files have changed, as when one is copied over another.

    A second change within the same tick of the file system's clock may leave the metadata as it
    was. A file is therefore trusted only once its last change is a tick old.
    """

    def __init__(self, *paths: str) -> None:
        self._paths = paths
        self._seen: Hashable = None
        self._trusted = False
        self._generation = next(_generations)

    def generation(self) -> int:
        """A number that is the same as last time only if the files are unchanged."""
        state, wait = self._look()
        if state != self._seen or not self._trusted:
            self._generation = next(_generations)
            self._seen, self._trusted = state, not wait
        return self._generation

    def settle(self) -> None:
        """Waits out the tick of a recent change, so that rows read now are worth caching."""
        if not self._trusted:
            time.sleep(min(self._look()[1], _TICK_SECONDS))
            self._trusted = self._look() == (self._seen, 0)

    def accept_own_write(self) -> None:
        self._seen, self._trusted = self._look()[0], True

    def _look(self) -> tuple[Hashable, float]:
        """The metadata, and the seconds until it can be trusted."""
        state, wait = [], 0.0
        for path in self._paths:
            try:
                file = os.stat(path)
            except OSError:
                continue
            state.append((file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns))
            changed = file.st_mtime_ns if os.name == "nt" else file.st_ctime_ns
            tick = _TICK_SECONDS if changed % 10**9 else _COARSE_TICK_SECONDS
            wait = max(wait, tick - abs(time.time_ns() - changed) / 1e9)
        return tuple(state), wait


class WriteLog:
    """Counts, for each table, the statements of one connection that may have changed it."""

    def __init__(self) -> None:
        self._counts: Counter[str | None] = Counter()
        """By folded name. None stands for every table."""
        self._uncommitted: set[str | None] = set()
        self._schema: Hashable = None
        self._affected: dict[str, set[str | None]] = {}

    def record(
        self, sql: str, schema_version: Callable[[], Hashable], driver: Any
    ) -> set[str | None]:
        """Takes a statement that is about to run, and gives the tables that it may change.

        One of unknown form may change any.
        """
        if _CHANGES_NOTHING.match(sql):
            return set()
        affected: set[str | None] = {None}
        if (name := target_of(sql)) is not None:
            if (schema := schema_version()) != self._schema:
                self._schema, self._affected = schema, {}
            if name not in self._affected:
                self._affected[name] = {name, *side_effects(name, driver)}
            affected = self._affected[name]
        self._uncommitted |= affected
        self._counts.update(affected)
        return affected

    def end_transaction(self) -> None:
        self._uncommitted.clear()

    def version(self, table: str) -> Hashable | None:
        """None while a rollback could still change the table."""
        settled = self._uncommitted.isdisjoint((folded_name(table), None))
        return self.final_version(table) if settled else None

    def final_version(self, table: str) -> Hashable:
        """What `version` will be if the transaction ends now, whichever way."""
        return self._counts[folded_name(table)], self._counts[None]


def target_of(sql: str) -> str | None:
    """The folded name of the table that a statement writes, if it is of a known form."""
    match = _CHANGES_A_TABLE.match(sql)
    return folded_name(match[1]) if match else None


@lru_cache(maxsize=1024)
def folded_name(text: str) -> str:
    """In one case, and with spaces for quotes, so that a name is found however it is quoted."""
    return re.sub(r"""["'`\s]+""", " ", text).strip().casefold()


def side_effects(table: str, driver: sqlite3.Connection) -> set[str | None]:
    """The tables that a write to one can reach through triggers and foreign key actions.

    It errs toward more: a name counts wherever it occurs in a trigger or after REFERENCES.
    """
    listing = (
        "SELECT type, tbl_name, sql FROM sqlite_master"
        f" WHERE type != 'index' AND name NOT GLOB '{LOG_PREFIX}*'"
    )
    objects = [
        (kind, folded_name(name), folded_name(sql)) for kind, name, sql in _rows(driver, listing)
    ]
    names = {name for _, name, _ in objects}
    reached, pending = set[str](), [table]
    while pending:
        written, found = pending.pop(), set[str]()
        for kind, name, sql in objects:
            if name == written and sql.startswith("create virtual"):
                return {None}
            if name == written and kind == "trigger":
                body = sql[re.search(r"\bbegin\b|$", sql).end() :]  # type: ignore[union-attr]
                found.update(other for other in names if _mentions(body, other))
            elif kind == "table" and _mentions(sql.partition("references")[2], written):
                found.add(name)
        pending += found - reached
        reached |= found
    return {*reached}


def tables_under(view: str, driver: sqlite3.Connection) -> list[str] | None:
    """The tables that a view names, itself or through other views. None if one is virtual."""
    listing = "SELECT name, type, sql FROM sqlite_master WHERE type IN ('table', 'view')"
    objects = {name: (kind, folded_name(sql)) for name, kind, sql in _rows(driver, listing)}
    reached = [view] if view in objects else []
    for name in reached:
        kind, sql = objects[name]
        if sql.startswith("create virtual"):
            return None
        if kind == "view":
            named = (other for other in objects if _mentions(sql, folded_name(other)))
            reached += [other for other in named if other not in reached]
    return [name for name in reached if objects[name][0] == "table"]


def _rows(driver: sqlite3.Connection, sql: str) -> sqlite3.Cursor:
    """Plain tuples, whatever a lent connection's row factory."""
    cursor = driver.cursor()
    cursor.row_factory = None
    return cursor.execute(sql)


def _mentions(sql: str, name: str) -> bool:
    """Whether the name occurs other than as part of a longer word."""
    before, after = (r"\b" if end.isalnum() else "" for end in (name[:1], name[-1:]))
    return name in sql and bool(re.search(before + re.escape(name) + after, sql))


class RecordingCursor(sqlite3.Cursor):
    """Passes each statement to `record` before running it."""

    record: Callable[[str], object]

    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        self.record(sql)
        return super().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Iterable[Any], /) -> Self:
        self.record(sql)
        return super().executemany(sql, parameters)
