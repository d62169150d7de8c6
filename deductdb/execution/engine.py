"""Runs a plan on the executor that suits it."""

import math
import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, cast
from weakref import WeakKeyDictionary

from deductdb.algebra.plan import TCPO, Define, Plan
from deductdb.errors import EvaluationError
from deductdb.execution.answer import Answer
from deductdb.execution.backoff import Backoff
from deductdb.execution.context import Context
from deductdb.execution.sql.costs import Costs, costs_of
from deductdb.execution.sql.refusals import OverBudget, Unsupported
from deductdb.options import Options, available_cores
from deductdb.storage.store import Store
from deductdb.values.kinds import Value

if TYPE_CHECKING:
    from deductdb.execution.native.executor import NativeExecutor
    from deductdb.execution.sql.executor import SqlExecutor
    from deductdb.storage.generic.connection import GenericConnection

_ONLY_READ = "rules run as SQL only in SQLite and PostgreSQL"
_MOST_ROWS_TO_SEND_IDLY = 200_000
"""Larger tables are not sent to a cluster for a query that needs only a few of their rows."""
_SECONDS_TO_COMPILE_THE_RUNTIME = 3.0


@dataclass(slots=True)
class _History:
    costs: Costs
    runs: int = 0
    too_slow_for: Mapping[str, Value] | None = None
    """The parameters with which SQL last ran out of time."""
    sql: Backoff = field(default_factory=Backoff)
    factored: Backoff = field(default_factory=Backoff)


class Executor:
    """Each executor is imported when it is first needed, which takes longer than a small query."""

    def __init__(self, store: Store, cluster: object = None) -> None:
        self._store = store
        self._cluster = None
        if cluster is not None:
            from deductdb.execution.cluster.executor import ClusterExecutor

            self._cluster = ClusterExecutor(store, cluster)
        self._histories: WeakKeyDictionary[Plan, _History] = WeakKeyDictionary()
        self._seconds_to_spare = _SECONDS_TO_COMPILE_THE_RUNTIME
        """How long SQL may yet stand in for the native executor, to put off that compilation."""

    @cached_property
    def _native(self) -> "NativeExecutor":
        from deductdb.execution.native.executor import NativeExecutor

        return NativeExecutor(self._store)

    @cached_property
    def _sql(self) -> "SqlExecutor":
        from deductdb.execution.sql.executor import SqlExecutor

        return SqlExecutor(self._store)

    @property
    def has_cluster(self) -> bool:
        return self._cluster is not None

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()

    def load_runtime(self) -> None:
        """Has the native executor's runtime compiled now, if this installation has yet to."""
        from deductdb.execution.native import runtime
        from deductdb.execution.native.jit.library import load_library

        load_library(runtime)

    def choose(self, plan: Plan, options: Options) -> tuple[str, str]:
        """The executor that a run would begin on, and why."""
        executor, reason = self._preference(plan, options)
        if executor == "sql" and self._store.dialect == "generic":
            return "native", _ONLY_READ
        if executor == "sql" and (obstacle := self._sql.obstacle(plan, options)):
            return self._after_sql(options), obstacle
        return executor, reason

    def run(self, plan: Plan, context: Context) -> list[Answer]:
        """The answer to each goal. Where SQL gives up, the native executor starts again."""
        for window in plan.windows.values():
            window.span(context.parameters)  # SQLite would take a negative limit for none.
        if plan.factored and not (backoff := self._history(plan).factored).skips():
            try:
                answers = self.run(plan.factored, context)
            except EvaluationError:
                backoff.failed()
            else:
                backoff.succeeded()
                return answers
        executor, reason = self._preference(plan, context.options)
        if executor == "sql":
            try:
                _record(context, executor, reason)
                return self._run_in_sql(plan, context)
            except (Unsupported, OverBudget) as refusal:
                reason = str(refusal)
            if context.options.engine == "sql":
                warnings.warn(
                    f"the native executor answers in place of SQL: {reason}", stacklevel=1
                )
            executor = self._after_sql(context.options)
        if context.options.engine == "auto" and self._would_compile_under_lock():
            began = time.monotonic()
            try:
                with suppress(Unsupported, OverBudget):
                    _record(context, "sql", "other writers would wait while the runtime compiles")
                    return self._sql.run(plan, context, self._seconds_to_spare)
            finally:
                self._seconds_to_spare -= time.monotonic() - began
        _record(context, executor, reason)
        if self._store.dialect == "generic":
            self._push_selections(plan, context)
        if self._cluster and executor == "cluster":
            return self._cluster.run(plan, context)
        self._store.allow_threads(context.options.threads or available_cores())
        return self._native.run(plan, context)

    def _would_compile_under_lock(self) -> bool:
        """Whether the native runtime is not compiled yet, and SQLite's write lock is held."""
        if self._store.dialect != "sqlite" or self._seconds_to_spare <= 0:
            return False
        with self._store.reading() as connection:
            if connection.in_memory or not connection.has_uncommitted_writes():
                return False
        from deductdb.execution.native import runtime
        from deductdb.execution.native.jit.library import is_compiled

        return not is_compiled(runtime)

    def _push_selections(self, plan: Plan, context: Context) -> None:
        from deductdb.algebra.selections import filters_of

        # Pinned rows have been read already, and serve other plans too.
        if not self._store.is_pinned:
            with self._store.reading() as connection:
                cast("GenericConnection", connection).filters = filters_of(plan, context.parameters)

    def _after_sql(self, options: Options) -> str:
        return "cluster" if self._cluster and options.engine != "sql" else "native"

    def _preference_with_cluster(self, plan: Plan, options: Options) -> tuple[str, str]:
        if any(isinstance(s, Define) and isinstance(s.source, TCPO) for s in plan.steps):
            return "cluster", "the plan has a TCPO" if options.engine == "sql" else "as asked"
        if options.engine == "sql":
            return "sql", "as asked, from the client"
        is_large = sum(table.size for table in plan.tables.values()) > _MOST_ROWS_TO_SEND_IDLY
        if options.engine == "auto" and is_large and self._store.dialect != "generic":
            costs = self._history(plan).costs
            if costs.favours_sql:
                return "sql", f"from the client, since {costs.reason}"
        return "cluster", "as asked"

    def _preference(self, plan: Plan, options: Options) -> tuple[str, str]:
        if self._cluster:
            return self._preference_with_cluster(plan, options)
        if options.engine != "auto":
            return options.engine, "as asked"
        if self._store.dialect == "generic":
            return "native", _ONLY_READ
        history = self._history(plan)
        costs = history.costs
        if history.runs > costs.runs_in_sql:
            return "native", "it is asked so often that keeping its tables in memory pays"
        return "sql" if costs.favours_sql else "native", costs.reason

    def _history(self, plan: Plan) -> _History:
        history = self._histories.get(plan)
        if history is None:
            history = self._histories[plan] = _History(costs_of(plan, self._store))
        return history

    def _run_in_sql(self, plan: Plan, context: Context) -> list[Answer]:
        if self._store.dialect == "generic":
            raise Unsupported(_ONLY_READ)
        if context.options.engine == "sql":
            return self._sql.run(plan, context, math.inf)
        history = self._history(plan)
        history.runs += 1
        if history.too_slow_for == context.parameters or history.sql.skips():
            raise OverBudget("SQL was too slow for this query before")
        try:
            answers = self._sql.run(plan, context, history.costs.native_seconds)
        except OverBudget:
            history.too_slow_for = dict(context.parameters)
            history.sql.failed()
            raise
        history.sql.succeeded()
        return answers


def _record(context: Context, executor: str, reason: str) -> None:
    if stats := context.stats:
        stats.executor, stats.reason = executor, reason
        stats.steps.clear()
