"""How a view learns what has changed in its tables.

A table's *version* (`Store.versions`) differs whenever its rows may, whoever wrote them. A `Feed`
remembers the versions that its reader has seen. The `Journal` tells it which rows led from one
version to another, where a transaction of this session is certain of that. Any other step between
versions means that the table has to be read again, so no write is missed, unless the table is
tracked and its log has the rows.
"""

import threading
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from weakref import ref

from deductdb.analysis.catalog import Table
from deductdb.immutable import immutable
from deductdb.incremental.tracked import LogReader
from deductdb.storage.connection import MOST_LOGGED_ROWS, Connection, TableColumns
from deductdb.storage.sqlite.connection import SqliteConnection
from deductdb.storage.sqlite.row_log import RowLog
from deductdb.storage.store import Store
from deductdb.storage.stored import StoredTable
from deductdb.values.kinds import Row

Delta = Counter[Row]
"""How many copies of each row have come or, if negative, gone."""


@immutable
class _TableState:
    version: Hashable
    """None if it is unknown, and so equals no other."""
    uncommitted: Delta | None = None
    """What an open transaction has done since that version."""


@immutable
class _Transition:
    before: Hashable
    after: Hashable
    delta: Delta


class Feed:
    """The changes to some columns of some tables, for one reader. At first all are unknown."""

    def __init__(self, journal: "Journal", columns: Mapping[Table, tuple[int, ...]]) -> None:
        self.columns = columns
        self._journal = journal
        self._seen: dict[Table, _TableState] = {}
        self._polled: dict[Table, _TableState] = {}
        self._transitions: dict[Table, list[_Transition]] = {table: [] for table in columns}
        self._queued_rows = 0
        self._logs = LogReader(columns)
        self._reread: list[Table] = []

    def poll(self) -> dict[Table, Delta | None]:
        """What has happened to each table that may have changed since `accept`.

        None means that the reader must read the table again, in the same snapshot as this call.
        """
        store, tables = self._journal.store, list(self.columns)
        found: dict[Table, Delta | None] = {}
        self._polled = {}
        for table, version in zip(tables, store.versions(tables), strict=True):
            state = self._polled[table] = self._journal.state(table, self.columns[table], version)
            seen = self._seen.get(table)
            if state.version is None or state != seen:
                found[table] = self._between(table, seen, state) if seen else None
        with store.reading() as connection:
            self._logs.poll(connection, found)
        if unknown := [table for table, delta in found.items() if delta is None]:
            found.update(dict.fromkeys(store.synchronize(self.columns, unknown)))
        self._reread = [table for table, delta in found.items() if delta is None]
        return found

    def accept(self) -> None:
        """The reader has taken in all that the last `poll` gave."""
        with self._journal.store.reading() as connection:
            self._logs.accept(connection, self._reread)
        self._seen = self._polled
        if self._queued_rows:
            self._drop_transitions()

    def _between(self, table: Table, seen: _TableState, state: _TableState) -> Delta | None:
        version = seen.version
        delta = Counter(state.uncommitted)
        delta.subtract(seen.uncommitted)
        for transition in self._transitions[table]:
            if transition.before == version != state.version:
                version = transition.after
                delta.update(transition.delta)
        return delta if version is not None and version == state.version else None

    def hear(self, table: Table, transition: _Transition) -> None:
        """A lost transition only costs a reading, so neither a race nor the limit does harm."""
        if self._queued_rows > MOST_LOGGED_ROWS:
            self._drop_transitions()
        self._queued_rows += len(transition.delta) + 1
        self._transitions[table].append(transition)

    def _drop_transitions(self) -> None:
        self._queued_rows = 0
        for transitions in self._transitions.values():
            transitions.clear()


class _OpenTransaction(threading.local):
    log: RowLog | None = None
    versions: Mapping[TableColumns, Hashable] = {}
    """Those with which it began."""


class Journal:
    """Passes the rows that a session writes to the feeds that follow their tables."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._feeds: set[ref[Feed]] = set()
        self._open = _OpenTransaction()

    def follow(self, columns: Mapping[Table, tuple[int, ...]]) -> Feed:
        """The feed lasts for as long as the caller keeps it."""
        feed = Feed(self, columns)
        self._feeds.add(ref(feed, self._feeds.discard))
        return feed

    def uncommitted(self, table: Table, columns: tuple[int, ...]) -> Delta | None:
        """What this thread's open transaction has done to a followed table, if that is certain."""
        log = self._open.log
        return log.changes((table, columns)) if log and isinstance(table, StoredTable) else None

    def state(self, table: Table, columns: tuple[int, ...], version: Hashable) -> _TableState:
        delta = self.uncommitted(table, columns)
        if delta is None or (table, columns) not in self._open.versions:
            return _TableState(version)
        assert isinstance(table, StoredTable)
        return _TableState(self._open.versions[table, columns], delta or None)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """`Store.write`, with its rows recorded."""
        transitions: dict[TableColumns, _Transition] = {}
        recording: AbstractContextManager[None]
        with self.store.write() as connection:
            if log := self._open.log:
                recording = log.savepoint()
            elif self._feeds and _can_log(connection):
                assert isinstance(connection, SqliteConnection)
                recording = self._recording(connection, transitions)
            else:
                recording = nullcontext()
            with recording:
                yield connection
        self._publish(transitions)

    @contextmanager
    def _recording(
        self, connection: SqliteConnection, committed: dict[TableColumns, _Transition]
    ) -> Iterator[None]:
        """Fills in the transitions that will hold if the commit succeeds."""
        sources = list({each for feed in self._live_feeds() for each in _stored(feed)})
        tables = [table for table, _ in sources]
        began = dict(zip(sources, connection.versions(tables), strict=True))
        log = RowLog(connection.driver, began)

        def transitions(rolled_back: bool) -> dict[TableColumns, _Transition]:
            found = {}
            for source, after in zip(sources, connection.final_versions(tables), strict=True):
                if after != began[source]:
                    delta = Delta() if rolled_back else log.changes(source)
                    if delta is not None:
                        found[source] = _Transition(began[source], after, delta)
            return found

        try:
            self._open.versions = began
            self._open.log = connection.row_log = log
            yield
            committed.update(transitions(rolled_back=False))
        except Exception:
            if connection.driver.in_transaction:
                self._publish(transitions(rolled_back=True))
            raise
        finally:
            self._open.log = connection.row_log = None

    def _publish(self, transitions: Mapping[TableColumns, _Transition]) -> None:
        for feed in self._live_feeds() if transitions else ():
            for source in _stored(feed):
                if source in transitions:
                    feed.hear(source[0], transitions[source])

    def _live_feeds(self) -> list[Feed]:
        return [feed for each in self._feeds.copy() if (feed := each())]


def _can_log(connection: Connection) -> bool:
    """The owner of a lent connection may write to it unseen."""
    is_own = isinstance(connection, SqliteConnection) and not connection.lent
    return is_own and connection.writes_open == 1


def _stored(feed: Feed) -> list[TableColumns]:
    """A view of the database may change though no statement names it."""
    return [
        (table, columns)
        for table, columns in feed.columns.items()
        if isinstance(table, StoredTable) and not table.is_computed
    ]
