"""The change log of a SQLite table.

An entry has a sign, 1 for an inserted row and -1 for a deleted one. `INSERT OR REPLACE` deletes
the rows in its way without firing a trigger. So before each write, the rows that it conflicts
with are logged with the sign 0, and the reader looks whether they are still there.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from deductdb.storage.change_log import KEPT_ENTRIES, PREFIX, TRIM_EVERY, Logged, log_name
from deductdb.storage.connection import Connection
from deductdb.storage.sqlite.schema import schema_of
from deductdb.storage.stored import StoredTable, quote, value_sql
from deductdb.storage.tables import columns_of
from deductdb.values.kinds import Row

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|$)|'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|[^-/'"`\[(),]+|.""", re.DOTALL
)
_DIRECTION = re.compile(r"\b(ASC|DESC)\s*$", re.IGNORECASE)


class _LogEntry(NamedTuple):
    schema: Hashable
    """Any change of the schema may have suspended the triggers, and VACUUM renumbers rows."""
    number: int
    nonce: int
    """Tells the entry from one that took its number after a rollback."""


class SqliteChangeLog:
    def __init__(self, connection: Connection, schemas: list[str]) -> None:
        self._connection = connection
        self._schemas = schemas

    def install(self, table: StoredTable) -> None:
        if self.position(table) is not None:
            return
        self.remove(table)
        schema = quote(self._schema_of(table))
        for name, (kind, definition) in self._objects(table).items():
            self._connection.execute(f"CREATE {kind} {schema}.{quote(name)} {definition}")
        self._connection.execute(f"INSERT INTO {self._log(table)} (sign) VALUES (0)")

    def remove(self, table: StoredTable) -> bool:
        """A table that was renamed has its triggers and its log under the old name."""
        schema = quote(self._schema_of(table) if table.columns else "main")
        listed = f"SELECT type, name, tbl_name FROM {schema}.sqlite_master WHERE name GLOB ?"
        objects = self._connection.rows(listed, [f"{PREFIX}*"])
        logs = {log_name(table.name).casefold()} | {
            name.rpartition(" ")[0].casefold()
            for kind, name, owner in objects
            if kind == "trigger" and owner.casefold() == table.name.casefold()
        }
        found = [
            (kind, name)
            for kind, name, _ in objects
            if (name if kind == "table" else name.rpartition(" ")[0]).casefold() in logs
        ]
        for kind, name in found:
            self._connection.execute(f"DROP {kind.upper()} IF EXISTS {schema}.{quote(name)}")
        return bool(found)

    def position(self, table: StoredTable) -> Hashable | None:
        if table.is_computed:
            return None
        schema = self._schema_of(table)
        listed = f"SELECT name, sql FROM {quote(schema)}.sqlite_master WHERE name GLOB ?"
        installed = dict(self._connection.rows(listed, [f"{PREFIX}*"]))
        if log_name(table.name) not in installed or any(
            installed.get(name) != f"CREATE {kind} {quote(name)} {definition}"
            for name, (kind, definition) in self._objects(table).items()
        ):
            return None
        last = f"SELECT number, nonce FROM {self._log(table)} ORDER BY number DESC LIMIT 1"
        version = self._schema_version(table)
        return next((_LogEntry(version, *entry) for entry in self._connection.rows(last)), None)

    def since(self, table: StoredTable, position: Hashable) -> Logged | None:
        assert isinstance(position, _LogEntry)
        if position.schema != self._schema_version(table):
            return None
        entries = self._connection.rows(self._entries_sql(table), [position.number])
        if not entries or entries[0][:2] != position[1:]:
            return None
        end, entries = _LogEntry(position.schema, *entries[-1][:2]), entries[1:]
        if any(sign == 0 for _, _, sign, *_ in entries) and self._may_log_out_of_order(table):
            return None
        return Logged(list(_net_changes(entries, len(table.columns))), end)

    def _schema_of(self, table: StoredTable) -> str:
        is_alone = self._schemas == ["main"]
        return "main" if is_alone else schema_of(self._connection, table, self._schemas)

    def _log(self, table: StoredTable) -> str:
        return f"{quote(self._schema_of(table))}.{quote(log_name(table.name))}"

    def _schema_version(self, table: StoredTable) -> Hashable:
        schema = self._schema_of(table)
        counter = self._connection.rows(f"PRAGMA {quote(schema)}.schema_version")[0]
        return schema, counter, self._connection.schema_version()

    def _pragma(self, table: StoredTable, pragma: str, subject: str) -> list[tuple[Any, ...]]:
        schema = quote(self._schema_of(table))
        return self._connection.rows(f"PRAGMA {schema}.{pragma}({quote(subject)})")

    def _entries_sql(self, table: StoredTable) -> str:
        """For each entry: number, nonce, sign, whether its row is there, its row, its identity."""
        names = [quote(column.name) for column in table.columns]
        logged = [f"l.c{place}" for place in range(len(names))]
        tests = [
            f"t.{name} IS {value} COLLATE BINARY AND typeof(t.{name}) = typeof({value})"
            for name, value in zip(names, logged, strict=True)
        ]
        if table.rowid:
            tests.append(f"t.{table.rowid} = l.id")
        else:  # Under its own collation, the primary key finds the row.
            tests += (
                f"t.{names[place]} = {logged[place]} COLLATE {quote(collation)}"
                for _, place, _, _, collation, key in self._pragma(table, "index_xinfo", table.name)
                if key
            )
        source = f"{quote(self._schema_of(table))}.{quote(table.name)}"
        exists = f"EXISTS (SELECT 1 FROM {source} AS t WHERE {' AND '.join(tests)})"
        values = (
            value_sql(column, "l").replace(f"l.{name}", value)
            for column, name, value in zip(table.columns, names, logged, strict=True)
        )
        return (
            f"SELECT number, nonce, sign, CASE sign WHEN 0 THEN {exists} END, {', '.join(values)},"
            f" id, {', '.join(logged)} FROM {self._log(table)} AS l WHERE number >= ? ORDER BY 1"
        )

    def _may_log_out_of_order(self, table: StoredTable) -> bool:
        """Whether a write can change the table again before its own entry is logged."""
        triggers = self._connection.rows(
            f"SELECT 1 FROM {quote(self._schema_of(table))}.sqlite_master"
            " WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE AND name NOT GLOB ?",
            [table.name, f"{PREFIX}*"],
        )
        keys = self._pragma(table, "foreign_key_list", table.name)
        return bool(triggers) or any(key[2].casefold() == table.name.casefold() for key in keys)

    def _objects(self, table: StoredTable) -> dict[str, tuple[str, str]]:
        """The kind and the definition of the log and of each trigger, by name."""
        name, columns = log_name(table.name), columns_of(table)
        log, source = quote(name), quote(table.name)
        slots = [f"c{place}" for place in range(len(columns))]
        start = f"INSERT INTO {log} (sign, id, {', '.join(slots)})"

        def entry(sign: int, row: str) -> str:
            values = [f"{row}.{quote(column.name)}" for column in columns]
            identity = f"{row}.{table.rowid}" if table.rowid else "NULL"
            return f"{start} SELECT {sign}, {identity}, {', '.join(values)}"

        def trigger(event: str, *statements: str) -> tuple[str, str]:
            return "TRIGGER", f"{event} BEGIN {'; '.join(statements)}; END"

        conflicts = [
            f"{entry(0, source)} FROM {source} WHERE {test}" for test in self._conflicts(table)
        ]
        other = f" AND {source}.{table.rowid} != OLD.{table.rowid}" if table.rowid else ""
        typed = (f"{slot} {column.declared}" for slot, column in zip(slots, columns, strict=True))
        own = "number INTEGER PRIMARY KEY, nonce DEFAULT (random()), sign, id"
        objects = {
            name: ("TABLE", f"({own}, {', '.join(typed)})"),
            f"{name} trim": trigger(
                f"AFTER INSERT ON {log} WHEN NEW.number % {TRIM_EVERY} = 0",
                f"DELETE FROM {log} WHERE number <= NEW.number - {KEPT_ENTRIES}",
            ),
            f"{name} insert": trigger(f"AFTER INSERT ON {source}", entry(1, "NEW")),
            f"{name} delete": trigger(f"AFTER DELETE ON {source}", entry(-1, "OLD")),
            f"{name} update": trigger(
                f"AFTER UPDATE ON {source}", entry(-1, "OLD"), entry(1, "NEW")
            ),
        }
        if conflicts:
            objects[f"{name} inserting"] = trigger(f"BEFORE INSERT ON {source}", *conflicts)
            objects[f"{name} updating"] = trigger(
                f"BEFORE UPDATE ON {source}", *(each + other for each in conflicts)
            )
        return objects

    def _conflicts(self, table: StoredTable) -> Iterator[str]:
        """For each unique key, a condition on the rows that share it with NEW."""
        if table.rowid:
            yield f"{table.rowid} = NEW.{table.rowid}"
        # REPLACE puts the default in place of a null that a column forbids.
        new = {
            name: f"coalesce(NEW.{quote(name)}, {default})"
            if required and default
            else f"NEW.{quote(name)}"
            for _, name, _, required, default, *_ in self._pragma(table, "table_xinfo", table.name)
        }
        row = ", ".join(f"{value} AS {quote(name)}" for name, value in new.items())
        master = f"{quote(self._schema_of(table))}.sqlite_master"
        indexes = self._pragma(table, "index_list", table.name)
        for index in sorted(name for _, name, unique, *_ in indexes if unique):
            texts = self._connection.rows(f"SELECT sql FROM {master} WHERE name = ?", [index])
            terms, where = _index_parts("".join(text or "" for (text,) in texts))
            tests = [f"({where})"] if where else []
            for place, _, column, _, collation, key in self._pragma(table, "index_xinfo", index):
                if key and column is not None:
                    tests.append(f"{quote(column)} = {new[column]} COLLATE {quote(collation)}")
                elif key:
                    value = f"(SELECT {terms[place]} FROM (SELECT {row}))"
                    tests.append(f"({terms[place]}) = {value} COLLATE {quote(collation)}")
            yield " AND ".join(tests)


def _index_parts(definition: str) -> tuple[list[str], str]:
    """The terms of a CREATE INDEX, and its condition. No pragma gives their text."""
    parts, depth, closed = [""], 0, False
    for token in _TOKEN.findall(definition):
        outermost = depth == (token != "(") and not closed
        depth += (token == "(") - (token == ")")
        if outermost and token in ("(", ",", ")"):
            parts.append("")
            closed = token == ")"
        else:
            parts[-1] += " " if token.startswith(("--", "/*")) else token
    terms = [_DIRECTION.sub("", term) for term in parts[1:-1]]
    return terms, parts[-1].strip()[len("WHERE") :]


def _net_changes(entries: Sequence[tuple[Any, ...]], width: int) -> Iterator[tuple[Row, int]]:
    """A row that was in a write's way is counted by whether it was there, and is now."""
    histories: dict[tuple[object, ...], list[tuple[int, int | None, Row]]] = {}
    for _, _, sign, is_there, *values in entries:
        identity = tuple((value, type(value)) for value in values[width:])
        histories.setdefault(identity, []).append((sign, is_there, tuple(values[:width])))
    for history in histories.values():
        first_sign, _, row = history[0]
        now = next((is_there for sign, is_there, _ in history if sign == 0), None)
        change = sum(sign for sign, _, _ in history) if now is None else now - (first_sign != 1)
        if change:
            yield row, change
