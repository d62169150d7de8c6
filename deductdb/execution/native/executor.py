"""The native executor."""

from collections import deque
from contextlib import suppress
from time import perf_counter

from deductdb.algebra.plan import Plan
from deductdb.execution.answer import Answer
from deductdb.execution.context import Context
from deductdb.execution.native.backend import NativeBackend
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.store import RelationStore
from deductdb.execution.native.tables import TableCache
from deductdb.execution.steps import run_steps
from deductdb.storage.reader import TableReader


class NativeExecutor:
    """Keeps the tables that it has read for as long as they are unchanged."""

    def __init__(self, reader: TableReader) -> None:
        self._reader = reader
        self._idle: deque[TableCache] = deque(maxlen=1)
        """Its operations are atomic, which leaves no lock for a fork to catch held."""

    def run(self, plan: Plan, context: Context) -> list[Answer]:
        cache = self._take_cache(plan)
        with cache.dictionary.lock, ExecutionContext(cache.dictionary, context) as execution:
            began = perf_counter()
            tables = cache.load(execution, plan)
            if context.stats:
                context.stats.load_seconds += perf_counter() - began
            backend = NativeBackend(
                plan, RelationStore(execution, tables, context.parameters), context
            )
            loading = execution.steps() if context.stats else 0
            answers = run_steps(plan, backend, context)
            if context.stats:
                context.stats.work += execution.steps() - loading
        # After an error the cache is dropped, and with it all that the run had taken.
        self._idle.append(cache)
        return answers

    def _take_cache(self, plan: Plan) -> TableCache:
        """A query that runs beside another gets a cache of its own, so neither waits."""
        with suppress(IndexError):
            if (cache := self._idle.pop()).suits(plan):
                return cache
        return TableCache(self._reader, plan)
