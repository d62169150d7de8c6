"""The SQL executor: one statement for each goal where that will do, else temporary tables."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from deductdb.algebra.paths import by_paths
from deductdb.algebra.plan import Fixpoint, Plan, Step
from deductdb.errors import EvaluationError
from deductdb.execution.answer import Answer
from deductdb.execution.backoff import Backoff
from deductdb.execution.context import Context
from deductdb.execution.sql import single_statement
from deductdb.execution.sql.access import unindexed_lookups
from deductdb.execution.sql.backend import Cache, SqlBackend
from deductdb.execution.sql.lists import uses_lists
from deductdb.execution.sql.recursion import suits_one_statement
from deductdb.execution.sql.refusals import NO_LISTS, TOO_DEEP, ConcurrentCommit, Unsupported
from deductdb.execution.sql.runners import Runner, runner_for
from deductdb.execution.sql.statements import SqlStatement
from deductdb.execution.steps import run_steps
from deductdb.options import Options
from deductdb.storage.connection import Connection
from deductdb.storage.store import Store
from deductdb.values.nested import COMPOUND_TYPES

_MOST_WRITTEN_ROWS = 2000
_MOST_UNINDEXED = 20_000
_MOST_UNINDEXED_IN_ROUNDS = 200


@dataclass(slots=True)
class _Compiled:
    """The SQL of a plan, for one dialect and one type of each parameter."""

    prefers_tables: bool
    statements: Sequence[SqlStatement] | None = None
    steps: Cache = field(default_factory=dict)
    saw_commit: bool = False
    """Under READ COMMITTED, another transaction once committed between its statements."""
    paths: "tuple[Plan, _Compiled] | None" = None
    """The plan with its roll-ups as one statement, to try first."""
    backoff: Backoff = field(default_factory=Backoff)


class SqlExecutor:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._compiled: WeakKeyDictionary[Plan, dict[Hashable, _Compiled]] = WeakKeyDictionary()
        self._obstacles: WeakKeyDictionary[Plan, str | None] = WeakKeyDictionary()

    def obstacle(self, plan: Plan, options: Options) -> str | None:
        """Why SQL will not run the plan, as far as its shape tells."""
        if self._has_lists(plan):
            return NO_LISTS
        with self._store.reading() as connection:
            runner = runner_for(connection, Context(options), 0)
            no_tables = self._unusable() or runner.why_no_tables()
        cause = no_tables and self._needs_tables(by_paths(plan) or plan, runner.context)
        return f"{no_tables}, and {cause}" if cause else None

    def run(self, plan: Plan, context: Context, budget: float) -> list[Answer]:
        """Raises Unsupported, or OverBudget after so many seconds."""
        if plan not in self._compiled and self._has_lists(plan):
            raise Unsupported(NO_LISTS)
        with self._store.reading() as connection:
            if cause := self._unusable():
                raise Unsupported(cause)
            if connection.running_plan:
                raise Unsupported("it was asked from within another query on the same connection")
            runner = runner_for(connection, context, budget)
            compiled = self._compiled_for(plan, runner)
            if compiled.paths and not (context.stats or context.options.strategy):
                if answers := self._try_paths(*compiled.paths, runner):
                    return answers
                runner = runner_for(connection, context, budget)
            by_steps = compiled.prefers_tables or context.stats is not None
            if by_steps and (no_tables := runner.why_no_tables()):
                if cause := self._needs_tables(plan, context):
                    raise Unsupported(f"{no_tables}, and {cause}")
                by_steps = False
            if by_steps and compiled.saw_commit and not connection.repeatable_reads:
                by_steps = not self._fits_one_statement(plan, context)
            try:
                return self._execute(plan, runner, compiled, by_steps=by_steps)
            except ConcurrentCommit:
                compiled.saw_commit = True
                if not self._fits_one_statement(plan, context):
                    raise
            runner = runner_for(connection, context, budget)
            return self._execute(plan, runner, compiled, by_steps=False)

    def _try_paths(self, plan: Plan, compiled: _Compiled, runner: Runner) -> list[Answer] | None:
        if compiled.backoff.skips():
            return None
        with suppress(Unsupported, EvaluationError):
            with _occupying(runner.connection), runner.running():
                answers = self._run_single_statements(plan, runner, compiled)
            if not runner.take_failure():
                compiled.backoff.succeeded()
                return answers
        compiled.backoff.failed()
        return None

    def _execute(
        self, plan: Plan, runner: Runner, compiled: _Compiled, *, by_steps: bool
    ) -> list[Answer]:
        several = (by_steps or len(plan.goals) > 1) and not all(
            map(self._store.in_memory, plan.tables.values())
        )
        with (
            _occupying(runner.connection),
            runner.running(),
            runner.one_snapshot() if several else nullcontext(),
        ):
            if not by_steps:
                answers = self._run_single_statements(plan, runner, compiled)
                if not runner.take_failure():
                    return answers
            backend = SqlBackend(plan, self._store, runner, compiled.steps)
            answers = run_steps(plan, backend, runner.context)
            backend.temp_tables.drop_all()
            return answers

    def _fits_one_statement(self, plan: Plan, context: Context) -> bool:
        return len(plan.goals) == 1 and not self._needs_tables(plan, context)

    def _has_lists(self, plan: Plan) -> bool:
        """In a relation, or on the way to one."""
        loaded = filter(None, map(self._store.in_memory, plan.tables.values()))
        if any(COMPOUND_TYPES & kinds for table in loaded for kinds in table.kinds):
            return True
        return uses_lists(plan)

    def _unusable(self) -> str | None:
        if self._store.is_pinned:
            return "several plans must share a snapshot that the database does not keep"
        ordered = self._store.orders_by_code_point()
        return None if ordered else "the database's encoding does not order text by code point"

    def _compiled_for(self, plan: Plan, runner: Runner) -> _Compiled:
        kinds = frozenset((name, type(value)) for name, value in runner.parameters.items())
        key = runner.dialect, kinds
        known = self._compiled.setdefault(plan, {})
        if key not in known:
            known[key] = _Compiled(self._prefers_tables(plan, runner), paths=self._paths(plan))
        return known[key]

    def _paths(self, plan: Plan) -> tuple[Plan, _Compiled] | None:
        paths = by_paths(plan)
        if not paths or not self._fits_one_statement(paths, Context(Options())):
            return None
        steps = single_statement.expanded_steps(paths)
        steps = single_statement.needed_steps(steps, paths.goals[0].predicate)
        lookups = (access.scan.relation for access in unindexed_lookups(paths, steps))
        # Only temporary tables can make up for a missing index.
        if any(
            name in paths.tables and paths.tables[name].size > _MOST_UNINDEXED for name in lookups
        ):
            return None
        return paths, _Compiled(prefers_tables=False)

    def _prefers_tables(self, plan: Plan, runner: Runner) -> bool:
        """Temporary tables can be indexed and shared by goals, and rounds can be counted."""
        steps = single_statement.expanded_steps(plan)
        fixpoints = [step for step in steps if isinstance(step, Fixpoint)]
        return bool(
            len(plan.goals) != 1
            or self._needs_tables(plan, Context(runner.context.options))
            or any(step.invents != "nothing" or not suits_one_statement(step) for step in fixpoints)
            or any(_needs_index(plan, step) for step in steps)
        )

    def _needs_tables(self, plan: Plan, context: Context) -> str | None:
        if context.stats or context.options.strategy:
            return "one statement has no rounds to force or count"
        if single_statement.written_rows(plan, self._store) > _MOST_WRITTEN_ROWS:
            return "too many rows are outside the database to write them in a statement"
        if plan not in self._obstacles:
            refusal = single_statement.obstacle(single_statement.expanded_steps(plan))
            self._obstacles[plan] = str(refusal) if refusal else None
        return self._obstacles[plan]

    def _run_single_statements(
        self, plan: Plan, runner: Runner, compiled: _Compiled
    ) -> list[Answer]:
        if compiled.statements is None:
            statements = []
            most_rows = single_statement.most_rows(runner.context.options.max_work)
            for goal in plan.goals:
                builder = runner.builder()
                writer = single_statement.SingleStatement(
                    plan, self._store, builder.dialect, builder.parameter, most_rows
                )
                statements.append(builder.finish("{0}", writer.query(goal)))
            compiled.statements = statements
        return [
            runner.answer(statement, len(goal.columns))
            for statement, goal in zip(compiled.statements, plan.goals, strict=True)
        ]


def _needs_index(plan: Plan, step: Step) -> bool:
    """The database indexes or hashes a small derived relation itself, maybe in each round."""
    most = _MOST_UNINDEXED_IN_ROUNDS if isinstance(step, Fixpoint) else _MOST_UNINDEXED
    names = (access.scan.relation for access in unindexed_lookups(plan, [step]))
    return any(
        name in plan.tables or name not in plan.statistics or plan.statistics[name].rows > most
        for name in names
    )


@contextmanager
def _occupying(connection: Connection) -> Iterator[None]:
    connection.running_plan = True
    try:
        yield
    except RecursionError:
        raise Unsupported(TOO_DEEP) from None
    finally:
        connection.running_plan = False
