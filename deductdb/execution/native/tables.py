"""Stored tables in native memory, kept from one query to the next while they are unchanged."""

from collections.abc import Hashable, Mapping

from deductdb.algebra import walk
from deductdb.algebra.plan import Plan
from deductdb.analysis.catalog import Table
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import ValueDictionary
from deductdb.execution.native.relations import RowRelation, load_rows
from deductdb.immutable import immutable
from deductdb.storage.reader import TableReader

_FEWEST_SMALL = 2**18
_MOST_SMALL = 2**28
_SMALL_PER_ROW = 4
_TOLERATED_GARBAGE = 100_000


@immutable
class LoadedTable:
    relation: RowRelation
    columns: tuple[int, ...]
    """Which of the table's columns the relation holds."""
    version: Hashable
    new_values: int


class TableCache:
    """Tables whose ids come from one dictionary."""

    def __init__(self, reader: TableReader, plan: Plan) -> None:
        self._reader = reader
        self._small = small_integers(plan)
        self.dictionary = ValueDictionary(self._small)
        self._loaded: dict[Table, LoadedTable] = {}

    def suits(self, plan: Plan) -> bool:
        """A dictionary only grows, so one that is mostly left over from past runs is dropped."""
        in_use = sum(table.new_values for table in self._loaded.values())
        garbage = len(self.dictionary) - in_use
        roomy = self._small * 2 >= small_integers(plan)
        return roomy and garbage <= max(in_use, _TOLERATED_GARBAGE)

    def load(self, execution: ExecutionContext, plan: Plan) -> Mapping[str, LoadedTable]:
        """The tables that a plan scans, all as of one snapshot."""
        scanned, needed = walk.tables_scanned(plan)
        versions = dict(zip(needed, self._reader.versions(list(needed)), strict=True))
        columns = {table: self._columns(table, needed[table], versions[table]) for table in needed}
        loaded = {table: self._loaded[table] for table in needed if table in self._loaded}
        stale = [t for t in needed if t not in loaded or loaded[t].columns != columns[t]]
        for table in self._reader.synchronize(columns, stale):
            # The old rows are freed before the new ones are read.
            self._loaded.pop(table, None)
            loaded.pop(table, None)
            loaded[table] = self._read(execution, table, columns[table], versions[table])
        return {name: loaded[table] for name, table in scanned.items()}

    def _columns(self, table: Table, needed: set[int], version: Hashable) -> tuple[int, ...]:
        """The needed columns and those in the cache. Drops the table if it is out of date."""
        if table in self._loaded and self._loaded[table].version != version:
            del self._loaded[table]
        cached = self._loaded[table].columns if table in self._loaded else ()
        return tuple(sorted(needed.union(cached)))

    def _read(
        self, execution: ExecutionContext, table: Table, columns: tuple[int, ...], version: Hashable
    ) -> LoadedTable:
        execution.activity = f"reading {table.name}"
        before = len(self.dictionary)
        relation = load_rows(execution, len(columns), self._reader.read(table, columns))
        loaded = LoadedTable(relation, columns, version, len(self.dictionary) - before)
        if version is not None:
            self._loaded[table] = loaded
        return loaded


def small_integers(plan: Plan) -> int:
    """How many integers are their own ids.

    That suits keys that count up from 1, and keeps arrays indexed by id in proportion to the data.
    """
    rows = sum(table.size for table in plan.tables.values())
    return min(max(rows * _SMALL_PER_ROW, _FEWEST_SMALL), _MOST_SMALL)
