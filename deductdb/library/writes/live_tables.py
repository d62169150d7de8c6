"""Bringing live tables up to date at the end of a write.

A session maintains the answer of each live table as it does that of a view, and writes the change.
That is right only if the table still holds the session's last answer, which its stamp tells. After
another session's write or a rollback, the whole answer is compared with the table instead.
"""

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from deductdb.algebra.plan import Plan
from deductdb.analysis.hints import counted
from deductdb.errors import DatabaseError, Error, UsageError
from deductdb.execution.context import Context
from deductdb.incremental.differences import Difference
from deductdb.incremental.maintenance import MaintainedAnswer
from deductdb.library.arguments import as_parameters, objects_among
from deductdb.library.request import Request
from deductdb.library.result import Result
from deductdb.library.session import Session
from deductdb.library.weighted.tables import refuse_inferred
from deductdb.library.writes import answers, constraints, inserting, saved_parameters
from deductdb.storage import live_store, tables
from deductdb.storage.connection import Connection
from deductdb.storage.live_store import LiveEntry
from deductdb.storage.stored import StoredTable
from deductdb.syntax.reader import parse_query
from deductdb.syntax.tree import Clause
from deductdb.values.names import CLOCK

_SAMPLED_ROWS = 2000
_SEARCHABLE = ("integer", "text")
_NO_FUNCTIONS: Mapping[str, Callable[..., object]] = {}
"""Always the same object, since other functions would have the answer built again."""


class LiveTable:
    """What a session keeps for one live table. Writers take turns, so it needs no lock."""

    def __init__(self, session: Session, entry: LiveEntry) -> None:
        self.definition = entry.name, entry.query, entry.parameters, entry.index_name
        self._index = entry.index_name
        self.name = entry.name
        self.reads: list[StoredTable] = []
        self._session = session
        self._query = parse_query(entry.query, f"{live_store.LIVE}[{entry.name}]")
        try:
            self._parameters = saved_parameters.decode(entry.parameters)
        except (ValueError, LookupError, AttributeError, TypeError, ArithmeticError):
            raise DatabaseError(f"its parameters in {live_store.LIVE} are damaged") from None
        self._answer = MaintainedAnswer(session.journal)
        self._stamp: str | None = None
        """The stamp under which the table held the maintained answer."""

    def __len__(self) -> int:
        return len(self._answer)

    def fill(self, connection: Connection, names: Sequence[str] | None) -> str:
        """Writes the whole answer, and gives the stamp to save with the table."""
        self._refresh()
        self._write_whole(connection, names, keep_types=False)
        self._stamp = live_store.new_stamp()
        return self._stamp

    def update(self, connection: Connection, table: StoredTable, stamp: str) -> bool:
        """Says whether the table had to change."""
        in_step = stamp == self._stamp
        difference = self._refresh()
        if len(table.columns) != len(difference.goal.columns):
            # Writing the whole answer would make the table anew, without the added columns.
            raise UsageError(
                f"it has {counted(len(table.columns), 'column')},"
                f" and its query has {len(difference.goal.columns)}",
                hint="undo the change to its columns, or materialize it again",
            )
        added = Result(difference.goal, difference.added)
        removed = Result(difference.earlier_goal, difference.removed)
        changed = in_step and bool(added or removed)
        if not in_step or (changed and not answers.write_change(connection, table, added, removed)):
            names = [column.name for column in table.columns]
            changed |= self._write_whole(connection, names, keep_types=True)
        self._stamp = live_store.restamp(connection, self.name) if changed else stamp
        return changed

    def _refresh(self) -> Difference:
        session, given, self._stamp = self._session, self._parameters, None
        if session.store.attached:
            body = Clause(None, self._query.body)
            constraints.refuse_hidden_tables(session, [body], "its rules cannot be run")
        values, objects = as_parameters(given), objects_among(given)
        request = Request([self._query], values, session.options, False, objects, self.definition)
        request.is_saved = True
        with session.reading():
            with session.locked():
                plan = session.plan(request, session.clauses.as_saved())
            self._refuse_unsteady(plan, request)
            context = Context(
                request.options, request.parameters, _NO_FUNCTIONS, None, session.progress
            )
            return self._answer.refresh(plan, context)

    def _refuse_unsteady(self, plan: Plan, request: Request) -> None:
        """Every session has to find the same answer, and only a write may change it."""
        for name in request.parameters.keys() & CLOCK:
            hint = "keep the time in a table, and update that"
            raise UsageError(f"a live table cannot depend on {name}", hint=hint)
        hint = "every write would have to infer again; materialize it when you need it"
        refuse_inferred(plan.tables.values(), "a live table", hint)
        self.reads = [table for table in plan.tables.values() if isinstance(table, StoredTable)]
        for table in plan.tables.values():
            if not isinstance(table, StoredTable) or table.query:
                raise UsageError(f"{table.name} exists only in this session", hint="unregister it")
            if table.has_policies:
                raise UsageError(f"row-level security may hide rows of {table.name} from a writer")
            if live_store.name_of(table) == self.name:
                raise UsageError(
                    f"a live table cannot be computed from itself, and the query reads {self.name}",
                    hint="choose another name",
                )

    def _write_whole(
        self, connection: Connection, names: Sequence[str] | None, keep_types: bool
    ) -> bool:
        session, result = self._session, Result(self._answer.goal, self._answer.snapshot())
        if not result.columns:
            raise UsageError("a query with no variables has no columns to write")
        changed = answers.write_answer(
            session, connection, self.name, result, names or result.columns, keep_types=keep_types
        )
        table = inserting.writable(session, self.name)
        assert table is not None
        sample = next(iter(result.answer.batches()), [])[:_SAMPLED_ROWS]
        columns = tables.columns_of(table)

        def merit(place: int) -> tuple[bool, int]:
            searchable = connection.dialect == "sqlite" or columns[place].type in _SEARCHABLE
            return searchable, len({row[place] for row in sample})

        best = columns[max(range(len(columns)), key=merit)]
        live_store.add_index(connection, table, best, self._index)
        return changed


def update_all(session: Session, connection: Connection) -> None:
    """One live table may read another, so it goes on until none of those has changed."""
    for _ in range(len(inserting.live_tables(session, connection)) + 1):
        changed = set()
        reads: dict[str, list[StoredTable]] = {}
        stored = inserting.live_tables(session, connection)
        entries = inserting.live_entries(session, connection)
        if set(entries) != set(live_store.read_entries(connection)):
            live_store.write_entries(connection, entries)
        kept, session.live_tables = session.live_tables, {}
        for entry in entries:
            try:
                live = kept.get((*entry[:3], entry.index_name))
                live = live if isinstance(live, LiveTable) else LiveTable(session, entry)
                session.live_tables[live.definition] = live
                if live.update(connection, stored[entry.name], entry.stamp):
                    changed.add(entry.name)
            except Error as error:
                session.live_tables = kept | session.live_tables
                error.message = f"the live table {entry.name} cannot be updated: {error.message}"
                error.args = (error.message,)
                way_out = f"to write without it, drop the table {entry.name}"
                error.hint = f"{error.hint}; {way_out}" if error.hint else way_out
                raise
            reads[entry.name] = [each for t in live.reads for each in _sources(connection, t)]
        _refuse_cycles(reads)
        read = [table for each in reads.values() for table in each]
        if not changed or not any(t.is_view or live_store.name_of(t) in changed for t in read):
            return
    raise UsageError(f"the live tables {', '.join(sorted(changed))} keep changing one another")


def _sources(connection: Connection, table: StoredTable) -> list[StoredTable]:
    """The table, or the tables under a SQL view where they are known."""
    names = connection.tables_under(table) if table.is_view else None
    return [table] if names is None else list(map(connection.describe, names))


def _refuse_cycles(reads: Mapping[str, Sequence[StoredTable]]) -> None:
    """Tables that are computed from one another would keep rows that nothing else supports."""
    graph = {name: [live_store.name_of(table) for table in read] for name, read in reads.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = ", which reads ".join(error.args[1][-2::-1])
        raise UsageError(
            f"a live table cannot be computed from itself, and {error.args[1][-1]} reads {cycle}",
            hint="write the recursion as rules, and materialize their answer",
        ) from None
