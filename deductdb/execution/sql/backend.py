"""The SQL executor's relations: temporary tables, filled by one statement for each branch."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from time import perf_counter

from deductdb.algebra import walk
from deductdb.algebra.plan import (
    Aggregate,
    Define,
    Fixpoint,
    Iteration,
    Plan,
    Project,
    RollUp,
    Values,
)
from deductdb.execution.answer import Answer
from deductdb.execution.context import StepStats
from deductdb.execution.limits import endless, predicates_of
from deductdb.execution.sql import recursion, single_statement
from deductdb.execution.sql.refusals import NO_LISTS, Unsupported
from deductdb.execution.sql.runners import Runner
from deductdb.execution.sql.statements import SqlStatement
from deductdb.execution.sql.temp_tables import TempTables, column_names, table_name
from deductdb.execution.sql.terms import Kind
from deductdb.execution.sql.writer import ROUND, PreparedStatement, StatementWriter, stage_of
from deductdb.storage.store import Store
from deductdb.values.kinds import Row, Value
from deductdb.values.nested import is_flat

# Work is weighed so that the default limit is reached in a few seconds.
_WORK_OF_A_STATEMENT = 100
_WORK_OF_A_MERGE = 2500
_WORK_ALLOWED_PER_GROUP = 15_000
_SECONDS_OF_INVENTING = 3.0
"""A server's work cannot be counted, so a recursion that invents values gets this long."""

Cache = dict[Hashable, PreparedStatement]
_Due = Sequence[tuple[Define, Sequence[Project | Values]]]


class SqlBackend:
    """Runs a plan step by step. `cache` keeps its statements from one run to the next."""

    def __init__(self, plan: Plan, store: Store, runner: Runner, cache: Cache) -> None:
        self._plan = plan
        self._store = store
        self._runner = runner
        self._cache = cache
        self._monitor = runner.monitor
        self._typed = runner.connection.dialect == "postgresql"
        self.temp_tables = TempTables(runner)
        self._kinds: dict[str, list[Kind]] = {}
        self._staged_kinds: dict[str, list[Kind]] = {}
        self._ready: dict[tuple[int, Hashable], tuple[object, SqlStatement]] = {}
        self._times: dict[int, int] = {}
        self._rolled_up = {
            define.relation: walk.defines(step)
            for step in plan.steps
            if isinstance(step, RollUp | Iteration)
            for define in walk.defines(step)
        }
        runner.parameters[ROUND] = 0

    def define(self, step: Define, stats: StepStats | None) -> int:
        self._monitor.activity = predicates_of(step)
        if step.relation not in self._kinds:
            self._declare(self._rolled_up.get(step.relation, [step]), _all_columns)
        if step.window:
            statement = self._prepare(step, "window", lambda writer: writer.window(step))
            kept = self._fill(table_name(step.relation), statement)
            if stats:
                stats.derived += kept
            return kept
        added = self._derive(step, walk.branches(step), frozenset(), stats)
        return self._merge(step, best=False) if added is None else added

    def close_over(self, step: Define, stats: StepStats | None) -> bool:
        return False

    def fixpoint(self, step: Fixpoint, stats: StepStats | None) -> None:
        self._monitor.activity = predicates_of(step)
        by_rounds = stats or self._runner.context.options.strategy
        at_once = not by_rounds and recursion.suits_one_statement(step)
        # WITH RECURSIVE gives each row once, so its table needs no key.
        self._declare(walk.defines(step), (lambda define: None) if at_once else _key_in_fixpoint)
        with self._limited(step):
            if at_once:
                self._recurse(step)
            else:
                self._iterate(step, stats)

    def set_parameter(self, name: str, value: Value) -> None:
        self._runner.parameters[name] = value

    def rows(self, branch: Project, limit: int | None = None) -> Iterator[Row]:
        statement = self._prepare(branch, limit, lambda writer: writer.rows(branch, limit))
        return iter(self._runner.answer(statement, len(branch.outputs)))

    def take_failure(self) -> bool:
        return self._runner.take_failure()

    def release(self, relation: str) -> None:
        self.temp_tables.drop(table_name(relation))
        self.temp_tables.drop(stage_of(relation))

    def answer(self, relation: str) -> Answer:
        arity = len(self._kinds[relation])
        statement = SqlStatement(
            f"SELECT {', '.join(column_names(arity))} FROM {table_name(relation)}"
        )
        if (window := self._plan.windows.get(relation)) and window.sorts:
            statement = self._prepare(relation, "order", lambda w: w.in_order(relation, window))
        return self._runner.answer(statement, arity)

    def _writer(self, recursive: frozenset[str] = frozenset()) -> StatementWriter:
        return StatementWriter(
            self._plan, self._store, self._runner.builder(), self._kinds, recursive
        )

    def _declare(
        self, defines: Sequence[Define], key_of: Callable[[Define], list[int] | None]
    ) -> None:
        for define in defines:
            kinds = [Kind.NULL if self._typed else Kind.ANY] * define.arity
            self._kinds[define.relation] = self._staged_kinds[define.relation] = kinds
        while self._typed and any([self._widen(define) for define in defines]):  # noqa: C419
            pass
        for define in defines:
            if table_name(define.relation) not in self.temp_tables:
                key = key_of(define)
                self.temp_tables.create(
                    table_name(define.relation), self._kinds[define.relation], key
                )

    def _widen(self, define: Define) -> bool:
        """Makes the kinds of a relation's columns fit its branches, and says if they changed."""
        translator, relation = self._writer().translator, define.relation
        blocks = [translator.branch(branch, define.arity) for branch in walk.branches(define)]
        blocks = blocks or [translator.empty(define.arity)]
        before = self._staged_kinds[relation], self._kinds[relation]
        unify = partial(map, translator.dialect.unify)
        self._staged_kinds[relation] = [*unify(before[0], translator.kinds(blocks))]
        if isinstance(define.source, Aggregate):
            blocks = [translator.aggregate(blocks, define.source.functions, define)]
        self._kinds[relation] = [*unify(before[1], translator.kinds(blocks))]
        return before != (self._staged_kinds[relation], self._kinds[relation])

    def _prepare(
        self,
        subject: Hashable,
        purpose: Hashable,
        write: Callable[[StatementWriter], PreparedStatement],
        recursive: frozenset[str] = frozenset(),
    ) -> SqlStatement:
        """A statement, with the copies and indexes that it needs in place."""
        if ready := self._ready.get((id(subject), purpose)):
            return ready[1]
        prepared = self._compiled((subject, purpose, recursive), write, recursive)
        self._create_prerequisites(prepared)
        self._ready[id(subject), purpose] = subject, prepared.statement
        return prepared.statement

    def _compiled(
        self,
        key: Hashable,
        write: Callable[[StatementWriter], PreparedStatement],
        recursive: frozenset[str],
    ) -> PreparedStatement:
        if self._typed:
            key = key, tuple(map(tuple, self._kinds.values()))
        if key not in self._cache:
            self._cache[key] = write(self._writer(recursive))
        return self._cache[key]

    def _create_prerequisites(self, prepared: PreparedStatement) -> None:
        limit, self._monitor.limit = self._monitor.limit - self._monitor.work, float("inf")
        for table, (relation, columns) in prepared.needs.copies.items():
            if table not in self.temp_tables:
                self._copy(relation, columns, table)
        for table, key in prepared.needs.indexes:
            self.temp_tables.index(table, key)
        self._monitor.limit = limit + self._monitor.work

    def _copy(self, relation: str, columns: Sequence[int], table: str) -> None:
        self.temp_tables.create(table, self._writer().stored_kinds(relation, columns))
        if rows := self._store.in_memory(self._plan.tables[relation]):
            values = [rows.columns[place] for place in columns] or [[1] * rows.size]
            self._runner.insert(table, column_names(len(columns)), zip(*values, strict=True))
            self.temp_tables.grew(table, rows.size)
        else:
            write = partial(StatementWriter.copy, relation=relation, columns=columns, table=table)
            self._fill(table, self._compiled(table, write, frozenset()).statement)

    def _fill(self, table: str, statement: SqlStatement) -> int:
        self._monitor.check(_WORK_OF_A_STATEMENT)
        count: int = self._runner.execute(statement).rowcount
        self.temp_tables.grew(table, count)
        return count

    def _derive(
        self,
        define: Define,
        branches: Sequence[Project | Values],
        recursive: frozenset[str],
        stats: StepStats | None,
    ) -> int | None:
        """Runs branches, and says how many rows were new, or None if they await a merge."""
        relation = define.relation
        table, kinds = table_name(relation), self._kinds[relation]
        facts = any(isinstance(branch, Values) for branch in branches)
        staged = bool(stats or facts or isinstance(define.source, Aggregate))
        if staged:
            table, kinds = stage_of(relation), self._staged_kinds[relation]
            if table not in self.temp_tables:
                self.temp_tables.create(table, kinds)
        count = sum(self._run_branch(branch, table, kinds, recursive, stats) for branch in branches)
        if stats:
            stats.derived += count
        return None if staged else count

    def _run_branch(
        self,
        branch: Project | Values,
        table: str,
        kinds: Sequence[Kind],
        recursive: frozenset[str],
        stats: StepStats | None,
    ) -> int:
        if isinstance(branch, Values):
            if not all(map(is_flat, branch.rows)):
                raise Unsupported(NO_LISTS)
            self._runner.insert(
                table, column_names(len(kinds)), (row or (1,) for row in branch.rows)
            )
            return len(branch.rows)
        statement = self._prepare(
            branch, table, lambda w: w.insert(branch, table, kinds), recursive
        )
        start = perf_counter()
        count = self._fill(table, statement)
        if stats:
            self._add_time(stats, branch, perf_counter() - start)
        return count

    def _add_time(self, stats: StepStats, branch: Project, seconds: float) -> None:
        times = stats.branch_seconds
        place = self._times.setdefault(id(branch), len(times))
        if place == len(times):
            times.append((branch, 0.0))
        times[place] = branch, times[place][1] + seconds

    def _merge(self, define: Define, *, best: bool) -> int:
        relation = define.relation
        write = partial(
            StatementWriter.merge, define=define, staged=self._staged_kinds[relation], best=best
        )
        added = self._fill(table_name(relation), self._prepare(relation, ("merge", best), write))
        self.temp_tables.clear(stage_of(relation))
        return added

    def _limited(self, step: Fixpoint) -> AbstractContextManager[None]:
        options = self._runner.context.options
        if step.invents == "nothing":
            return nullcontext()
        if self._typed:
            return self._monitor.within_seconds(_SECONDS_OF_INVENTING)
        return self._monitor.limited(options.max_work, partial(endless, step, options))

    def _recurse(self, step: Fixpoint) -> None:
        relations = walk.relations(step)
        table = table_name(*relations)
        unwatched = self._typed and step.invents != "nothing"
        most_rows = (
            single_statement.most_rows(self._runner.context.options.max_work) if unwatched else None
        )
        write = partial(StatementWriter.recursion, step=step, table=table, most_rows=most_rows)
        prepared = self._compiled((step, most_rows), write, frozenset())
        self._create_prerequisites(prepared)
        assert prepared.layout
        if len(relations) == 1:
            self._fill(table, prepared.statement)
            return
        self.temp_tables.create(table, prepared.layout.kinds)
        self._fill(table, prepared.statement)
        for relation, source in prepared.layout.sources(table).items():
            write = partial(StatementWriter.extract, source=source, relation=relation)
            self._fill(table_name(relation), self._prepare(relation, "extract", write))
        self.temp_tables.drop(table)

    def _iterate(self, step: Fixpoint, stats: StepStats | None) -> None:
        recursive, names = frozenset(walk.relations(step)), predicates_of(step)
        readers = _readers(step)
        due: _Due = [(seed, walk.branches(seed)) for seed in step.seeds]
        number = total = groups = 0
        while True:
            self._runner.parameters[ROUND] = number
            self._monitor.activity = f"{names}: round {number:,}, {total:,} rows"
            added = self._round(due, recursive, stats)
            total += sum(added.values())
            if stats:
                stats.new_rows.append(sum(added.values()))
            if step.invents == "values" and not self._typed:
                before, groups = (
                    groups,
                    sum(self.temp_tables.count(table_name(r)) for r in recursive),
                )
                self._monitor.limit += (groups - before) * _WORK_ALLOWED_PER_GROUP
            if number and not added:
                break
            due = _due(step, readers, added)
            number += 1
        self._runner.parameters[ROUND] = 0

    def _round(
        self,
        due: _Due,
        recursive: frozenset[str],
        stats: StepStats | None,
    ) -> dict[str, int]:
        """The relations that gained rows, and how many. All branches run before any merge."""
        counts = [self._derive(define, branches, recursive, stats) for define, branches in due]
        added = {}
        for (define, _), count in zip(due, counts, strict=True):
            if count is None:
                grouped = isinstance(define.source, Aggregate)
                self._monitor.charge(_WORK_OF_A_MERGE * grouped)
                count = self._merge(define, best=grouped)
            if count:
                added[define.relation] = count
        return added


def _all_columns(define: Define) -> list[int]:
    return list(range(max(define.arity, 1)))


def _key_in_fixpoint(define: Define) -> list[int]:
    """An aggregate keeps one row for each group."""
    if not isinstance(define.source, Aggregate):
        return _all_columns(define)
    return [place for place, function in enumerate(define.source.functions) if function is None]


def _readers(step: Fixpoint) -> dict[str, list[tuple[Define, Project]]]:
    """For each relation, the branches that read its new rows."""
    readers: dict[str, list[tuple[Define, Project]]] = {}
    for define in step.rounds:
        for branch in walk.branches(define):
            assert isinstance(branch, Project)
            for scan in walk.scans(branch):
                if scan.part == "delta":
                    readers.setdefault(scan.relation, []).append((define, branch))
    return readers


def _due(
    step: Fixpoint, readers: Mapping[str, list[tuple[Define, Project]]], added: Mapping[str, int]
) -> _Due:
    """The branches that may give something new."""
    if step.strategy == "naive":
        return [(define, walk.branches(define)) for define in step.rounds]
    due: dict[str, tuple[Define, list[Project]]] = {}
    for relation in added:
        for define, branch in readers.get(relation, ()):
            due.setdefault(define.relation, (define, []))[1].append(branch)
    return list(due.values())
