"""All the relations of one plan, from its tables to its goal, and how a change passes through."""

from collections.abc import Mapping
from decimal import Decimal

from deductdb.algebra import walk
from deductdb.algebra.plan import Plan
from deductdb.analysis.catalog import Table
from deductdb.analysis.core import CoreProgram
from deductdb.analysis.strata import strata
from deductdb.cost.cardinality import used_columns
from deductdb.execution.context import Context
from deductdb.execution.native.dictionary import ValueDictionary
from deductdb.execution.native.jit.memory import Ids
from deductdb.execution.native.relations import RowRelation, load_rows
from deductdb.execution.native.runtime.mutable.relations import forget_changes
from deductdb.execution.native.runtime.mutable.rows import push_rows
from deductdb.incremental.changes import Delta, Journal
from deductdb.incremental.relations import LiveRelation, append_rows_of
from deductdb.incremental.strata import LiveStratum, live_bag, steps_by_stratum
from deductdb.incremental.workspace import Changed, Workspace
from deductdb.storage.reader import Batch
from deductdb.values.kinds import Row, Value

_FEW_ROWS = 8
"""Up to so many are encoded value by value, which is quicker than setting up for a batch."""


class Outgrown(Exception):
    """A column has got its first float, for which the compiled rules are not made."""


class Dataflow:
    """Building and advancing it both need a snapshot. After an error only `goal` is of any use."""

    def __init__(
        self, journal: Journal, plan: Plan, dictionary: ValueDictionary, context: Context
    ) -> None:
        assert plan.program
        self.workspace = workspace = Workspace(dictionary, context)
        self._reader = journal.store
        self._feed = journal.follow(_columns_read(plan, plan.program))
        self._tables: dict[Table, LiveRelation] = {}
        self._changed: Changed = {}
        self._recomputed: list[LiveStratum] = []
        for table in self._feed.poll():
            self._tables[table] = live_bag(workspace.execution, self._read(table))
        self._feed.accept()
        for name, table in plan.tables.items():
            workspace.add(name, self._tables[table], self._feed.columns[table])
        self._strata: list[LiveStratum] = []
        goal, order = plan.goals[0], strata(plan.program)
        for stratum, steps in zip(order, steps_by_stratum(plan, order), strict=True):
            members = [plan.program.definitions[name] for name in stratum.names]
            keeps_order = goal.ordered and goal.predicate in stratum.names
            self._strata.append(LiveStratum(workspace, plan, members, steps, keeps_order))
        varying = set(plan.tables)
        for stratum, live in zip(order, self._strata, strict=True):
            if live.parameters or not varying.isdisjoint(live.reads):
                varying.update(stratum.names)
            if not varying.isdisjoint(live.reads):
                live.prepare(varying)
        self.goal = workspace.relations[goal.predicate]
        self.last = next(each for each in self._strata if self.goal in each.relations)

    def _read(self, table: Table) -> RowRelation:
        columns = self._feed.columns[table]
        with self.workspace.full_run() as execution:
            execution.activity = f"reading {table.name}"
            self._reader.allow_threads(execution.threads)
            return load_rows(execution, len(columns), self._reader.read(table, columns))

    def poll(self) -> Mapping[Table, Delta | None]:
        """Changes nothing, so an error here does no harm."""
        return self._feed.poll()

    def advance(
        self, deltas: Mapping[Table, Delta | None], parameters: Mapping[str, Value]
    ) -> bool:
        """Takes in what `poll` gave. Says whether the goal has changed, as its logs then tell."""
        store, changed = self.workspace.store, self._changed
        for table, delta in deltas.items():
            self._log_table(table, delta)
            self._note(self._tables[table])
        self._feed.accept()
        moved = {name for name, value in parameters.items() if value != store.parameters[name]}
        for name in moved:
            store.set_parameter(name, parameters[name])
        self.workspace.execution.activity = "updating a view"
        for stratum in self._strata if changed or moved else ():
            is_stale = not moved.isdisjoint(stratum.parameters)
            if is_stale or not stratum.inputs.isdisjoint(changed):
                if is_stale or not stratum.update(changed):
                    stratum.recompute(changed)
                    self._recomputed.append(stratum)
                for relation in stratum.relations:
                    self._note(relation)
        for relation in changed:
            relation.turn(self.workspace.execution, to_old=False)
        while self._recomputed:
            self._recomputed.pop().plan_again_if_outgrown()
        return self.goal in changed

    def settle(self) -> None:
        """Forgets the last change, which can then no longer be taken back."""
        for relation in self._changed:
            forget_changes(relation.native)
        self._changed.clear()

    def _note(self, relation: LiveRelation) -> None:
        if any(counts := relation.logged()):
            self._changed[relation] = counts
        else:
            forget_changes(relation.native)

    def _log_table(self, table: Table, delta: Delta | None) -> None:
        relation, execution = self._tables[table], self.workspace.execution
        if delta is None:
            relation.log_difference(execution, _fitting(relation, self._read(table)))
            return
        relation.native.is_old = 1
        for log, sign in (relation.added, 1), (relation.removed, -1):
            rows: list[Row] = [row for row, count in delta.items() if count * sign > 0]
            if rows:
                rows += (r for r, n in delta.items() if n * sign > 1 for _ in range(n * sign - 1))
                self._log_rows(relation, rows, log)

    def _log_rows(self, relation: LiveRelation, rows: list[Row], log: RowRelation) -> None:
        execution, floats = self.workspace.execution, relation.rows.may_hold_floats
        if len(rows) > _FEW_ROWS:
            batch = Batch(len(rows), list(zip(*rows, strict=True)))
            loaded = load_rows(execution, len(floats), [batch])
            append_rows_of(execution, _fitting(relation, loaded), log)
            return
        ids = []
        for row in rows:
            for value, may_be_float in zip(row, floats, strict=True):
                if isinstance(value, float | Decimal) and not may_be_float:
                    raise Outgrown
                ids.append(execution.id_of(value))
        execution.check()
        push_rows(execution.worker, log.native, Ids.of(ids), len(rows))
        execution.check()


def _fitting(relation: LiveRelation, rows: RowRelation) -> RowRelation:
    if not relation.can_hold(rows):
        raise Outgrown
    return rows


def _columns_read(plan: Plan, program: CoreProgram) -> dict[Table, tuple[int, ...]]:
    used = used_columns(program)
    for scan in (scan for step in plan.steps for scan in walk.scans(step)):
        if scan.relation in used:
            used[scan.relation].update(at for at, name in enumerate(scan.columns) if name)
    columns: dict[Table, tuple[int, ...]] = {}
    for name, table in plan.tables.items():
        columns[table] = tuple(sorted(used[name].union(columns.get(table, ()))))
    return columns
