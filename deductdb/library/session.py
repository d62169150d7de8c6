"""The state behind a `Database`, and the way from a query to its result."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast

from deductdb.algebra.plan import Plan
from deductdb.algebra.planner import plan_program
from deductdb.analysis.catalog import Catalog, Table
from deductdb.analysis.check import analyse
from deductdb.analysis.core import CoreProgram
from deductdb.analysis.mismatches import Alternatives
from deductdb.analysis.parameters import clock_parameters
from deductdb.errors import EvaluationError, ProgramError, UsageError
from deductdb.execution.context import Context, Stats
from deductdb.execution.engine import Executor
from deductdb.forking import ForkAware, critical
from deductdb.immutable import immutable
from deductdb.incremental.changes import Journal
from deductdb.library.coercion.coercer import Coercions, coerce
from deductdb.library.plans import PlanCache, Planned
from deductdb.library.request import Request
from deductdb.library.result import Result
from deductdb.library.rules.clauses import Clauses
from deductdb.library.rules.dependencies import used_predicates
from deductdb.options import Options
from deductdb.storage import rule_store, tables
from deductdb.storage.connection import Connection
from deductdb.storage.failures import StaleSnapshot
from deductdb.storage.rule_store import Revision
from deductdb.storage.sampling import TableProfiler
from deductdb.storage.store import Store
from deductdb.storage.stored import StoredTable
from deductdb.syntax.reader import parse_program
from deductdb.syntax.tree import Clause, Program
from deductdb.values.names import CLOCK

if TYPE_CHECKING:
    from deductdb.analysis.weighted.expansion import StandIn
    from deductdb.library.weighted.inference import Inference

_Made = TypeVar("_Made")

_MOST_SNAPSHOTS = 20
_MOST_REMEMBERED = 1000


class Session(ForkAware):
    """`lock` guards the clauses and the plans. Never wait for the store while holding it."""

    def __init__(
        self,
        store: Store,
        options: Options,
        cluster: object = None,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        self.store = store
        self.options = options
        self.progress = progress
        self.executor = Executor(store, cluster)
        self.journal = Journal(store)
        self.live_tables: dict[Hashable, object] = {}
        """The maintained answers of live tables, by their definitions."""
        self.listeners: dict[object, Callable[[], None]] = {}
        """What to call after each commit and each change of the clauses, by its owner."""
        self.clauses = Clauses()
        self.functions: Mapping[str, Callable[..., object]] = {}
        self._lock = threading.RLock()
        self.write_turn = threading.RLock()
        self.closed = False
        self.parameters: dict[str, object] = {}
        self.copied_version: int | None = None
        """The version of the clauses that was last saved in a copy of the database."""
        self._on_cluster = cluster is not None
        self._profiler = TableProfiler(store)
        self._plans = PlanCache(store)
        self._inference: Inference | None = None
        self._remembered: tuple[Hashable, dict[Hashable, object]] = None, {}
        self._schema: Hashable = object()
        self._revision: Revision | None = None
        self._seen = threading.local()
        """The versions that each thread's snapshot has."""
        self._rules_table: tuple[Hashable, bool] = (object(), False)
        """A version of the schema, and whether it has saved rules."""
        super().__init__()

    @property
    @contextmanager
    def lock(self) -> Iterator[None]:
        """A fork waits for it, so that a child does not inherit half of a change."""
        with critical(), self._lock:
            yield

    def after_fork(self) -> None:
        self._lock, self.write_turn = threading.RLock(), threading.RLock()

    def check_open(self) -> None:
        if self.closed:
            raise UsageError("the database is closed")

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One snapshot of the database, with the rules that are saved in it."""
        self.check_open()
        with self.store.reading() as connection:
            self.catch_up()
            yield connection

    @contextmanager
    def locked(self) -> Iterator[Connection]:
        """Like `reading`, but no other thread changes the clauses meanwhile."""
        self.check_open()
        with self.store.reading() as connection:
            versions = self._versions(connection)
            with self.lock:
                self._refresh(connection, *versions)
                yield connection

    def catch_up(self) -> None:
        """Loads the rules that have been saved since the last call."""
        with self.locked():
            pass

    def _versions(self, connection: Connection) -> tuple[Hashable, Revision | None]:
        """The versions of the schema and the saved rules. Reading them may wait for a writer."""
        schema = self.store.schema_version()
        known, has_rules = self._rules_table
        if schema != known:
            has_rules = self.store.find(rule_store.META) is not None
            self._rules_table = (schema, has_rules)
        return schema, rule_store.read_revision(connection) if has_rules else None

    def _refresh(self, connection: Connection, schema: Hashable, revision: Revision | None) -> None:
        """Makes the saved rules those of this snapshot. Needs the lock."""
        self._schema, self._seen.versions = schema, (schema, revision)
        if revision != self._revision:
            self.clauses.set_saved(() if revision is None else _saved_clauses(connection))
            self._revision = revision

    def _realign(self) -> None:
        """Needs the lock. Meanwhile, another thread may have read another tenant's database."""
        seen = getattr(self._seen, "versions", None)
        if seen and seen != (self._schema, self._revision) and self.store.is_reading:
            with self.store.reading() as connection:
                self._refresh(connection, *seen)

    def ask(self, request: Request, clauses: Clauses | None = None) -> list[Result]:
        """Answers a request, with `clauses` in place of the session's own if they are given."""
        self.check_open()
        retries = 0
        if not self.store.is_reading:
            retries, request.read_afterwards = _MOST_SNAPSHOTS, ()
        while True:
            try:
                if (results := self._try(request, clauses)) is not None:
                    return results
            except StaleSnapshot:
                if not retries:
                    raise
                retries -= 1

    def _try(self, request: Request, clauses: Clauses | None) -> list[Result] | None:
        """None if a concurrent save may have left the rules and the rows out of step."""
        handovers = self.clauses.handovers
        with self.store.reading() as connection:
            versions = self._versions(connection)
            with self.lock:
                # The session has dropped clauses that it saved, perhaps after this snapshot began.
                if handovers != self.clauses.handovers:
                    return None
                self._refresh(connection, *versions)
                plan = self.plan(request, clauses)
            results = self.run(plan, request)
            in_step = connection.repeatable_reads or versions == self._versions(connection)
            return results if in_step else None

    def plan(self, request: Request, clauses: Clauses | None = None) -> Plan:
        """Plans a request, from the cache if it is given as text. Needs a snapshot."""

        def make() -> Planned:
            core, coercions = self._analyse(request, clauses)
            core = request.program() if request.program else core
            clock = [name for name in CLOCK if name in request.parameters]
            return Planned(self.lower(core, request.options), coercions, clock)

        request.supply({} if request.is_saved else self.parameters)
        key = request.queries if isinstance(request.queries, str) else request.key
        # With other clauses, only a key that the caller gave can tell their plans apart.
        key = key if clauses is None else request.key
        if key is None:
            planned = make()
        else:
            with self.lock:
                self._realign()
                # Tenants with schemas of their own take turns, so each keeps its plans.
                version = self.clauses.version, self.functions, self.store.attached
                key = key, request.shape(), request.options, self._schema
                planned = self._plans.get(version, key, make)
        request.read_clock(planned.clock)
        request.coerce_parameters(planned.coercions, self.store)
        return planned.plan

    @property
    def _version(self) -> Hashable:
        return self.clauses.version, self._schema, self.functions

    def remembered(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """What `make` gives, kept until the clauses or the schema change."""
        with self.locked():
            if self._remembered[0] != self._version or len(self._remembered[1]) > _MOST_REMEMBERED:
                self._remembered = self._version, {}
            known = self._remembered[1]
            if key not in known:
                known[key] = make()
            return cast(_Made, known[key])

    def analyse(
        self, request: Request, whole: bool = False, clauses: Clauses | None = None
    ) -> CoreProgram:
        """Checks a request and resolves its names. Needs a snapshot."""
        request.supply({} if request.is_saved else self.parameters)
        core, coercions = self._analyse(request, clauses, whole)
        request.coerce_parameters(coercions, self.store)
        return core

    def _analyse(
        self, request: Request, clauses: Clauses | None, whole: bool = False
    ) -> tuple[CoreProgram, Coercions]:
        queries = request.parsed()
        with self.lock:
            self._realign()
            clauses = clauses or self.clauses
            catalog = _CatalogForRules(self.store, clauses)
            comparisons: list[Alternatives] = []
            plain = partial(
                analyse,
                catalog=catalog,
                parameters=request.constants(),
                functions=self.functions,
                whole=whole,
                defaults=request.defaults,
                comparisons=comparisons,
            )

            def check(program: Program) -> "tuple[CoreProgram, Mapping[str, StandIn]]":
                if not any(clause.weight for clause in program.clauses):
                    return plain(program, queries), {}
                from deductdb.analysis.weighted.expansion import expand

                made = expand(program, queries, catalog, self.functions, whole, request.learning)
                return plain(made.program, made.queries), made.stand_ins

            checked = None
            if queries and not whole:
                asked = (name for each in queries for name in used_predicates(each))
                # An error is left to the whole program, from which its hint may offer a name.
                with suppress(ProgramError, UsageError):
                    checked = check(clauses.needed_by(asked, catalog.spellings))
            core, stand_ins = checked or check(clauses.program())
        request.read_clock(clock_parameters(core))
        core, coercions = coerce(core, comparisons, self.store, request.parameters, request.objects)
        return self.inference.with_tables(core, stand_ins) if stand_ins else core, coercions

    @property
    def inference(self) -> "Inference":
        from deductdb.library.weighted.inference import Inference

        with self.lock:
            self._inference = self._inference or Inference(self)
            return self._inference

    def lower(self, core: CoreProgram, options: Options) -> Plan:
        plan = plan_program(core, options, self._profiler, cluster=self._on_cluster)
        if self._inference:
            self._inference.note(plan, core)
        return plan

    def completed(self, plan: Plan, request: Request, pin: bool = True) -> Plan:
        """The plan to run in this snapshot. If it reads uncertain predicates, this infers them."""
        return self._inference.completed(plan, request, pin) if self._inference else plan

    def infer_ahead(self, request: Request) -> None:
        """Infers what a request reads, before a write that asks it takes the lock."""
        if self.store.is_reading or self.store.dialect != "sqlite":
            return
        request = replace(request, read_afterwards=())
        with self.reading():
            self.completed(self.plan(request), request)

    def run(self, plan: Plan, request: Request) -> list[Result]:
        """Needs the snapshot that the plan was made in."""
        plan = self.completed(plan, request)
        stats = Stats() if request.stats else None
        context = Context(request.options, request.parameters, self.functions, stats, self.progress)
        try:
            answers = self.executor.run(plan, context)
        except EvaluationError as error:
            if not plan.fallback:
                raise
            try:
                answers = self.executor.run(plan.fallback(), context)
            except (EvaluationError, ProgramError):
                raise error from error.__cause__
        return [Result(*pair, stats) for pair in zip(plan.goals, answers, strict=True)]

    @property
    def has_live_tables(self) -> bool:
        """As of the last snapshot."""
        return bool(self._revision and self._revision.format == rule_store.LIVE_FORMAT)

    @property
    def has_weighted_rules(self) -> bool:
        with self.locked():
            return any(clause.weight for clause in self.clauses.program().clauses)

    def spellings(self, name: str) -> list[str]:
        return _CatalogForRules(self.store, self.clauses).spellings(name)

    @property
    def catalog(self) -> Catalog:
        return _CatalogForRules(self.store, self.clauses)

    def notify(self) -> None:
        """Calls every listener, and then raises the first error of any."""
        errors = []
        for listener in list(self.listeners.values()):
            try:
                listener()
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def close(self) -> None:
        if not self.closed:
            self.store.close()
            self.executor.close()
            self.listeners.clear()
            self.live_tables.clear()
            if self._inference:
                self._inference.forget()
            self.closed = True


@immutable
class _CatalogForRules:
    """Hides a predicate's materialized table from its rules, which must not read their old rows."""

    store: Store
    clauses: Clauses

    def find(self, name: str) -> Table | None:
        table = self.store.find(name)
        if isinstance(table, StoredTable) and table.name == name and self.clauses.rules(name):
            with self.store.reading() as connection:
                return None if tables.mark_of(connection, table) == tables.COPY_MARK else table
        return table

    def spellings(self, name: str) -> list[str]:
        """The names under which clauses may add rows to the table that a name finds."""
        table = self.store.find(name)
        return [table.name, f"{table.schema}.{table.name}"] if table else []

    def names(self) -> Iterable[str]:
        return self.store.names()


def _saved_clauses(connection: Connection) -> list[Clause]:
    return [
        clause
        for number, source in rule_store.read_rules(connection)
        for clause in parse_program(source, f"{rule_store.RULES}[{number}]", saved=True).clauses
    ]
