"""The violations that a write adds to one constraint, found from the rows that it changed."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial

from deductdb.analysis.catalog import Table
from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import call, copy_rule, numbered, with_definitions
from deductdb.analysis.strata import prune
from deductdb.cost.cardinality import stored_cardinalities
from deductdb.errors import EvaluationError
from deductdb.library.request import Request
from deductdb.library.result import Result
from deductdb.library.rules.clauses import Clauses
from deductdb.library.session import Session
from deductdb.library.weighted.tables import InferredTable
from deductdb.rewrite.context import PassContext
from deductdb.rewrite.normalize_closures import normalize_closures
from deductdb.rewrite.suspects import (
    NoDeltaRules,
    Seed,
    difference_name,
    former_name,
    former_suspects,
    may_gain,
    suspect_rows,
)
from deductdb.storage import tables
from deductdb.storage.connection import Connection, TableColumns, Written
from deductdb.storage.memory import HeldTable, MemoryTable
from deductdb.storage.spellings import standard
from deductdb.storage.stored import StoredColumn, StoredTable, select_values
from deductdb.syntax.tree import Atom, Clause, Condition, Literal, Negation, Query
from deductdb.values.compare import canonical
from deductdb.values.expressions import Constant, Parameter
from deductdb.values.kinds import Row, Value
from deductdb.values.names import generated

Changes = Mapping[str, Counter[Row]]
"""For each table of a program that has changed, the copies that each row has gained or lost."""
_Rewrite = Callable[[CoreProgram, frozenset[Seed]], CoreProgram]

_MOST_ROWS_AS_PARAMETERS = 8
_FEW_ROWS = 200
_MOST_ROWS = 50_000
_SHARE_OF_TABLES = 0.1
"""A larger change is checked faster by evaluating the constraint whole."""

_ANY_SUSPECT: _Rewrite = partial(suspect_rows, proof=False)
_SUSPECTS: _Rewrite = partial(suspect_rows, proof=True)


class ConstraintCheck:
    """One constraint, under the session's clauses or others. Each call needs a snapshot."""

    def __init__(self, session: Session, constraint: Clause, clauses: Clauses | None) -> None:
        self.constraint = constraint
        self._session = session
        self._clauses = clauses
        self._queries = [Query(constraint.body, constraint.position, certain=True)]
        self._programs: dict[tuple[_Rewrite, frozenset[Seed]], CoreProgram] = {}
        self._sources: dict[str, list[TableColumns]] = {}
        self._may_gain = cache(lambda seeds: may_gain(self.core, seeds))

    @cached_property
    def core(self) -> CoreProgram:
        options = self._session.options
        with self._session.locked():
            core = self._session.analyse(Request(self._queries, {}, options), clauses=self._clauses)
        return normalize_closures(core, PassContext(options, stored_cardinalities(core, None)))

    def sources(self, connection: Connection, key: str) -> list[TableColumns] | None:
        """The stored tables that decide the rows of one of its tables, or None if any may."""
        if key in self._sources:
            return self._sources[key]
        table = self.core.tables[key]
        if not isinstance(table, StoredTable):
            return None if isinstance(table, InferredTable) else []
        if table.query or table.has_policies:
            return None
        names = connection.tables_under(table) if table.is_view else [(table.schema, table.name)]
        if names is None:
            return None
        found = [
            (each, tuple(range(len(each.columns)))) for each in map(connection.describe, names)
        ]
        # On PostgreSQL, the version of the schema need not change when a view is redefined.
        if not table.is_view or connection.dialect == "sqlite":
            self._sources[key] = found
        return found

    def changes(self, connection: Connection, written: Written) -> Changes | None:
        """Those of its tables, or None if they are not known row by row."""
        changes = {}
        for key, table in self.core.tables.items():
            sources = self.sources(connection, key)
            if sources is None or not all(source in written for source in sources):
                return None
            for source in (source for source in sources if any(written[source].values())):
                if isinstance(table, StoredTable) and table.is_view:
                    return None
                changes[key] = written[source]
        return changes

    def violations(self) -> list[Row]:
        return list(self._ask(key="whole")[0].answer)

    def added_violations(self, changes: Changes) -> list[Row]:
        changes = {key: _as_read(self.core.tables[key], rows) for key, rows in changes.items()}
        seeds: dict[Seed, list[Row]] = {}
        for key, rows in changes.items():
            for row, count in rows.items():
                seeds.setdefault((key, "new" if count > 0 else "old"), []).append(row)
        if not self._may_gain(frozenset(seeds)):
            return []
        stored = sum(table.size for table in self.core.tables.values())
        if sum(map(len, seeds.values())) <= min(_FEW_ROWS + _SHARE_OF_TABLES * stored, _MOST_ROWS):
            # Delta rules may fail on rows that the constraint itself never comes to.
            with suppress(NoDeltaRules, EvaluationError):
                return self._by_delta_rules(seeds, changes)
        found = self.violations()
        return found and _without(found, self._former_violations(changes))

    def _by_delta_rules(self, seeds: Mapping[Seed, list[Row]], changes: Changes) -> list[Row]:
        if not self._seeded(_ANY_SUSPECT, seeds, changes):
            return []
        suspects = self._seeded(_SUSPECTS, seeds, changes)
        if any(None in row for row in suspects):
            raise NoDeltaRules
        return _without(suspects, self._seeded(former_suspects, seeds, changes))

    def _seeded(
        self, rewrite: _Rewrite, seeds: Mapping[Seed, list[Row]], changes: Changes
    ) -> list[Row]:
        """Runs delta rules. A few rows are given as parameters, so that the plan can be kept."""
        variant = rewrite, frozenset(seeds)
        if variant not in self._programs:
            self._programs[variant] = rewrite(self.core, variant[1])
        program = self._programs[variant]
        given = {difference_name(*seed): rows for seed, rows in seeds.items()}
        arities = {difference_name(*seed): len(rows[0]) for seed, rows in seeds.items()}
        formers = {}
        for key in (key for key in changes if former_name(key) in program.definitions):
            fresh = self._fresh_rows(self.core.tables[key], changes[key])
            formers[former_name(key)], parts = _former_table(key, program, seeds, fresh)
            given |= parts
            arities |= {name: len(rows[0]) for name, rows in parts.items()}
        is_small = sum(map(len, given.values())) <= _MOST_ROWS_AS_PARAMETERS
        parameters: dict[str, Value] = {}
        for name, rows in given.items():
            if is_small:
                rules = tuple(_as_parameters(row, parameters) for row in rows)
                formers[name] = Definition(name, arities[name], rules)
            else:
                formers[name] = Definition(name, arities[name], facts=tuple(rows))
        plan_key = (variant, *formers.values()) if is_small else None
        answer, *unsure = self._ask(
            plan_key, lambda: prune(with_definitions(program, formers)), parameters
        )
        if any(unsure):
            raise NoDeltaRules
        return list(answer.answer)

    def _fresh_rows(self, table: Table, changes: Counter[Row]) -> list[Row]:
        """The inserted rows of which the table had no copy."""
        assert isinstance(table, StoredTable)
        added = {row: count for row, count in changes.items() if count > 0}
        with self._session.store.reading() as connection:
            held = tables.copies(connection, table, added)
        return [row for row, count in added.items() if held[_canonical(row)] <= count]

    def _former_violations(self, changes: Changes) -> Iterable[Row]:
        """Evaluates the constraint on copies of the changed tables, with the changes undone."""
        held: dict[str, Table] = {}
        for key, changed in changes.items():
            table = self.core.tables[key]
            with self._session.store.reading() as connection:
                rows = Counter(connection.rows(select_values(table, list(table.columns))))
            rows.subtract(changed)
            columns = list(zip(*rows.elements(), strict=True)) or [()] * len(table.columns)
            names, types = zip(*((each.name, each.type) for each in table.columns), strict=True)
            memory = MemoryTable(names, columns, types)
            name = former_name(key)
            held[key] = HeldTable(
                name, memory.describe(name).columns, size=memory.size, rows=memory
            )
        former = replace(self.core, tables={**self.core.tables, **held})
        with suppress(EvaluationError):
            return self._ask(None, lambda: former, engine="native")[0].answer
        return ()

    def _ask(
        self,
        key: Hashable,
        program: Callable[[], CoreProgram] | None = None,
        parameters: Mapping[str, Value] | None = None,
        **options: str,
    ) -> list[Result]:
        session = self._session
        chosen = replace(session.options, **options) if options else session.options  # type: ignore[arg-type]
        request = Request(self._queries, parameters or {}, chosen, key=key and (self, key))
        request.defaults, request.program = frozenset(request.parameters), program
        with session.locked():
            plan = session.plan(request, self._clauses)
        return session.run(plan, request)


def _as_read(table: Table, changes: Counter[Row]) -> Counter[Row]:
    """The rows with dates and UUIDs spelled as the constraint reads them."""
    kinds = [
        c.type if isinstance(c, StoredColumn) and c.respelled else "any" for c in table.columns
    ]
    read: Counter[Row] = Counter()
    for row, count in changes.items():
        read[tuple(map(standard, row, kinds))] += count
    return Counter({row: count for row, count in read.items() if count})


def _as_parameters(row: Row, parameters: dict[str, Value]) -> Rule:
    """The fact as a rule whose head has a new parameter for each value."""
    head: list[Constant | Parameter] = []
    for value in row:
        name = generated("changed", len(parameters))
        head.append(Constant(None) if value is None else Parameter(name))
        if value is not None:
            parameters[name] = value
    return Rule(tuple(head), ())


def _former_table(
    key: str, program: CoreProgram, seeds: Iterable[Seed], fresh: Sequence[Row]
) -> tuple[Definition, dict[str, list[Row]]]:
    """A table without its `fresh` rows and with its deleted ones, and the relations that it needs.

    No join finds a null, so there is one relation of fresh rows for each pattern of nulls.
    """
    row = numbered("X", len(program.tables[key].columns))
    parts: dict[str, list[Row]] = {}
    body: list[Literal] = [Atom(key, row)]
    for each in fresh:
        nulls = [place for place, value in enumerate(each) if value is None]
        name = generated(key, f"fresh{nulls}")
        if name not in parts:
            others = tuple(variable for place, variable in enumerate(row) if place not in nulls)
            tests = (Condition(call("is_null", row[place])) for place in nulls)
            body.append(Negation((Atom(name, others), *tests)))
        parts.setdefault(name, []).append(tuple(value for value in each if value is not None))
    rules = [Rule(row, tuple(body))]
    if (key, "old") in seeds:
        rules.append(copy_rule(difference_name(key, "old"), len(row)))
    return Definition(former_name(key), len(row), tuple(rules)), parts


def _canonical(row: Row) -> Row:
    return tuple(map(canonical, row))


def _without(rows: Iterable[Row], others: Iterable[Row]) -> list[Row]:
    dropped = set(map(_canonical, others))
    return [row for row in rows if _canonical(row) not in dropped]
