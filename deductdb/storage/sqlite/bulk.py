"""Reads whole SQLite tables, as JSON text where that is exact.

SQLite writes a column as one JSON array three times as fast as its driver builds rows, and
without the interpreter's lock, so several connections can share the work.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from queue import SimpleQueue
from typing import Any

from deductdb.analysis.catalog import Column
from deductdb.storage.connection import BATCH_ROWS, Batches, Connection
from deductdb.storage.reader import Batch, JsonColumn
from deductdb.storage.stored import (
    StoredColumn,
    StoredTable,
    from_clause,
    quote,
    select_values,
    value_sql,
)
from deductdb.values.kinds import MAX_INT, MIN_INT, Value

_READS_BLOBS_AS_JSON = sqlite3.sqlite_version_info >= (3, 45)
_FEWEST_SPAN_ROWS = 8192
_SPANS_OF_A_TABLE = 16
_FEWEST_ROWS_TO_SHARE = 30_000
_MOST_THREADS = 4
_BATCHES_AHEAD = 2

_Span = tuple[int, int]
Sibling = Callable[[], AbstractContextManager[Connection | None]]
"""Gives another connection that sees the same state of the database, if there can be one."""


def read_table(
    connection: Connection,
    table: StoredTable,
    indexes: Sequence[int],
    sibling: Sibling,
    threads: int,
) -> Batches:
    columns = [table.columns[index] for index in indexes]
    if not (table.rowid and connection.orders_by_code_point()):
        with closing(connection.execute(select_values(table, columns))) as cursor:
            while rows := cursor.fetchmany(BATCH_ROWS):
                yield Batch(len(rows), [[row[at] for row in rows] for at in range(len(columns))])
        return
    reader = _SpanReader(connection, table, columns)
    spans = list(reader.spans())
    shared = threads > 1 and table.size >= _FEWEST_ROWS_TO_SHARE
    with ExitStack() as stack:
        wanted = min(threads, _MOST_THREADS) if shared else 0
        siblings = [other for _ in range(wanted) if (other := stack.enter_context(sibling()))]
        prefetchers = [
            stack.enter_context(
                closing(_Prefetcher(other, table, columns, spans[at :: len(siblings)]))
            )
            for at, other in enumerate(siblings)
        ]
        for number, span in enumerate(spans):
            batch = prefetchers[number % len(prefetchers)].take() if prefetchers else None
            yield batch or reader.batch(span)


class _Prefetcher:
    """Reads some spans on a thread of its own, a little ahead of their use."""

    def __init__(
        self,
        connection: Connection,
        table: StoredTable,
        columns: list[Column],
        spans: Sequence[_Span],
    ) -> None:
        self._reader = _SpanReader(connection, table, columns)
        self._batches: SimpleQueue[Batch | None] = SimpleQueue()
        self._room = threading.Semaphore(_BATCHES_AHEAD)
        self._closed = False
        self._thread = threading.Thread(target=self._read, args=[spans], daemon=True)
        self._thread.start()

    def _read(self, spans: Sequence[_Span]) -> None:
        for span in spans:
            self._room.acquire()
            if self._closed:
                return
            batch = None
            with suppress(Exception):
                batch = self._reader.batch(span)
            self._batches.put(batch)

    def take(self) -> Batch | None:
        """The next batch, or None after an error, which the caller's own read will raise."""
        self._room.release()
        return self._batches.get()

    def close(self) -> None:
        self._closed = True
        self._room.release()
        self._thread.join()


class _SpanReader:
    """Reads a table in ranges of row ids. All statements over a range give rows in one order."""

    def __init__(self, connection: Connection, table: StoredTable, columns: list[Column]) -> None:
        self._connection = connection
        self._table = table
        self._columns = columns
        self._source = f"FROM {from_clause(table)} AS t NOT INDEXED"
        # A generated column may carry the mark of JSON, and would then be written unquoted.
        schema = f"{quote(table.schema)}." if table.schema else ""
        described = connection.rows(f"PRAGMA {schema}table_xinfo({quote(table.name)})")
        generated = {name for _, name, *_, hidden in described if hidden}
        self._plain = {c for c in columns if c.type == "float" or c.name in generated}
        self._plain.update(c for c in columns if isinstance(c, StoredColumn) and c.respelled)

    def spans(self) -> Iterator[_Span]:
        rows = min(max(self._table.size // _SPANS_OF_A_TABLE, _FEWEST_SPAN_ROWS), BATCH_ROWS)
        first = self._rowid_from(MIN_INT)
        while first is not None:
            # Where ids lie far apart, the end of a span is found by counting.
            sample = self._rowid_from(first, rows // 64)
            dense = sample is not None and sample - first < rows // 8
            last = first + rows - 1 if dense else self._rowid_from(first, rows - 1)
            last = MAX_INT if last is None else min(last, MAX_INT)
            yield first, last
            first = self._rowid_from(last + 1) if last < MAX_INT else None

    def _rowid_from(self, first: int, skipped: int = 0) -> int | None:
        rowid = self._table.rowid
        statement = f"SELECT +{rowid} {self._source} WHERE {rowid} >= ? ORDER BY {rowid}"
        found = self._connection.rows(f"{statement} LIMIT 1 OFFSET ?", (first, skipped))
        return found[0][0] if found else None

    def _over(self, span: _Span, values: Sequence[str]) -> list[tuple[Any, ...]]:
        outputs = ", ".join(f"{value} AS c" for value in values)
        where = f"WHERE t.{self._table.rowid} BETWEEN ? AND ?"
        return self._connection.rows(f"SELECT {outputs} {self._source} {where}", span)

    def batch(self, span: _Span) -> Batch:
        try:
            size, found = self._as_json(span)
        except (sqlite3.OperationalError, sqlite3.DataError):
            # A blob, or more text than one value can hold. Any other error will come again.
            self._plain.update(self._columns)
            size, found = self._as_json(span)
        if rest := [column for column in self._columns if column not in found]:
            self._plain.update(rest)
            rows = self._over(span, [value_sql(column) for column in rest])
            found |= {column: [row[at] for row in rows] for at, column in enumerate(rest)}
        return Batch(size, [found[column] for column in self._columns])

    def _as_json(self, span: _Span) -> tuple[int, dict[Column, Sequence[Value] | JsonColumn]]:
        columns = [column for column in self._columns if column not in self._plain]
        names = [f"t.{quote(column.name)}" for column in columns]
        arrays = [f"CAST(json_group_array({name}) AS BLOB)" for name in names]
        # Blobs sort last.
        has_blob = "typeof(max({} COLLATE BINARY)) = 'blob'" if _READS_BLOBS_AS_JSON else "0"
        [(size, *found)] = self._over(span, ["count(*)", *arrays, *map(has_blob.format, names)])
        return size, {
            column: JsonColumn(text)
            for column, text, blob in zip(columns, found, found[len(columns) :], strict=False)
            if not blob and _is_utf8(text) and not self._has_float(column, text, span)
        }

    def _has_float(self, column: Column, text: bytes, span: _Span) -> bool:
        """Whether the column holds a float, of which JSON would keep only 15 digits."""
        if column.type == "text" or not any(mark in text for mark in (b".", b"Inf", b"e+")):
            return False
        floats = f"count(*) FILTER (WHERE typeof(t.{quote(column.name)}) = 'real')"
        return b'"' not in text or bool(self._over(span, [floats])[0][0])


def _is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True
