"""Answers queries that read `probability` or `most_probable`, in three steps.

The plan of a network's grounding runs like any other. `deductdb.markov` infers from its rows. The
query is then planned and run with the result as a table.
"""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from deductdb.algebra.plan import Plan
from deductdb.analysis.catalog import Table
from deductdb.analysis.column_types import ColumnTypes
from deductdb.analysis.core import CoreProgram, Goal
from deductdb.analysis.parameters import parameters_of
from deductdb.analysis.strata import prune
from deductdb.analysis.weighted.expansion import StandIn
from deductdb.errors import ProgramError
from deductdb.execution.answer import Answer
from deductdb.immutable import immutable
from deductdb.library.request import Request
from deductdb.library.sources import default_names
from deductdb.library.weighted.grounding import GroundingQueries
from deductdb.library.weighted.solver import SolverInput, load_solver
from deductdb.library.weighted.tables import InferredTable, inferred_among, tables_under
from deductdb.storage.memory import MemoryTable, SuppliedTable, kinds_in, type_of_kinds
from deductdb.values.convert import CONVERTED_TYPES

if TYPE_CHECKING:
    from deductdb.library.session import Session


@immutable
class _Solved:
    inputs: tuple[object, ...]
    """All that the result depends on."""
    tables: Mapping[str, MemoryTable]
    """By predicate."""
    notes: list[str]


class Inference:
    """One session's. It keeps the latest result for each network, until its inputs change."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._programs: WeakKeyDictionary[Plan, CoreProgram] = WeakKeyDictionary()
        self._completed: WeakKeyDictionary[Plan, tuple[list[int], Plan]] = WeakKeyDictionary()
        self._solved: dict[Hashable, _Solved] = {}

    def with_tables(self, core: CoreProgram, stand_ins: Mapping[str, StandIn]) -> CoreProgram:
        """Puts a table in the place of each stand-in, and moves its network's rules into that."""
        used = {name: each for name, each in stand_ins.items() if name in core.definitions}
        if not used:
            return core
        types = ColumnTypes(core)
        definitions = {name: each for name, each in core.definitions.items() if name not in used}

        def part(goals: tuple[Goal, ...]) -> CoreProgram:
            # Until it is pruned, a stand-in is a table that is never looked at.
            found = prune(CoreProgram(definitions, {**core.tables, **unfilled}, goals))
            return replace(found, tables={**found.tables, **filled(found.tables)})

        def filled(tables: Mapping[str, Table]) -> dict[str, Table]:
            return {name: table(name) for name in tables if name in used}

        @cache
        def table(name: str) -> InferredTable:
            widths = used[name].network.widths()
            grounding = part(
                tuple(
                    Goal(key, tuple(default_names(n)), types.of(key)) for key, n in widths.items()
                )
            )
            kinds = types.of(name)
            empty = MemoryTable(default_names(len(kinds)), [()] * len(kinds), kinds)
            sizes = [len(each.facts) for each in grounding.definitions.values()]
            size = max(1, *sizes, *(each.size for each in grounding.tables.values()))
            columns = empty.describe(name).columns
            return InferredTable(
                name, columns, size=size, rows=empty, source=used[name], grounding=grounding
            )

        unfilled = {name: Table(name, ()) for name in used}
        if core.goals:
            return part(core.goals)
        return CoreProgram(definitions, {**core.tables, **filled(unfilled)}, ())

    def forget(self) -> None:
        self._solved.clear()

    def note(self, plan: Plan, core: CoreProgram) -> None:
        if inferred_among(core.tables.values()):
            self._programs[plan] = core

    def completed(self, plan: Plan, request: Request, pin: bool) -> Plan:
        if not inferred_among(plan.tables.values()):
            return plan
        core = self._programs[plan]
        supplied = self.supplied(core, request, pin)
        rows = self._session.store.supplied
        serials = [rows[table.name].serial for table in inferred_among(core.tables.values())]
        known = self._completed.get(plan)
        if known is None or known[0] != serials:
            known = self._completed[plan] = serials, self._session.lower(supplied, request.options)
        return known[1]

    def supplied(self, core: CoreProgram, request: Request, pin: bool = True) -> CoreProgram:
        """Infers what a program reads, and gives this snapshot the rows.

        With `pin`, the grounding and the program see the same tables even at READ COMMITTED.
        Without it the program never reads copies, so writers wait if it reads another table.
        """
        store, tables = self._session.store, dict(core.tables)
        inferred = inferred_among(tables.values())
        clauses = (clause for table in inferred for clause in table.source.network.clauses)
        several_plans = len(tables) > 1 or any(len(each.premises) > 1 for each in clauses)
        if pin and inferred and several_plans and not store.is_pinned:
            store.pin(tables_under(tables.values()))
        if not pin and len(tables) > 1:
            request = replace(request, read_afterwards=None)
        for key, own in _by_network(inferred).items():
            for table in own:
                del tables[table.name]
            solved = self._result(key, own[0], _followed_by(request, tables.values()))
            for table in own:
                rows = store.supplied[table.name] = solved.tables[table.source.predicate]
                columns = rows.describe(table.name).columns
                tables[table.name] = SuppliedTable(table.name, columns, size=rows.size)
        return replace(core, tables=tables)

    @contextmanager
    def grounded(
        self, table: InferredTable, request: Request, learning: bool = False
    ) -> Iterator[SolverInput]:
        """Grounds the network of a table. Writers need not wait for the work in the block."""
        session, source = self._session, table.source
        solver = load_solver(source.position)

        def run(program: CoreProgram) -> list[Answer]:
            results = session.run(session.lower(program, request.options), request)
            return [result.answer for result in results]

        request = replace(request, stats=False)
        queries = GroundingQueries(source.network, self.supplied(table.grounding, request), run)
        queries.list_all_but(queries.joins)
        sizes = queries.estimates()
        given = SolverInput(
            source.network, queries.rows, request.options, session.progress, queries, sizes
        )
        deferred = solver.too_large(given, None if learning else source.reading) if sizes else []
        queries.list_all_but(deferred)
        later = _followed_by(request, queries.tables_of(deferred)).read_afterwards
        with nullcontext() if later is None else session.store.unlocked(later):
            yield replace(given, deferred={clause: sizes[clause] for clause in deferred})

    def _result(self, key: Hashable, table: InferredTable, request: Request) -> _Solved:
        source = table.source
        for rule in source.network.rules:
            if rule.weight and rule.weight.value is None:
                hint = "learn it with db.learn() or the REPL's .learn, or write a number"
                raise ProgramError("this weight has not been learned", rule.position, hint)
        inputs, solved = self._inputs(table, request), self._solved.get(key)
        if solved is None or solved.inputs != inputs:
            self._solved.pop(key, None)
            solved = self._solved[key] = self._solve(table, request, inputs)
        for note in solved.notes:
            warnings.warn(note, stacklevel=1)
        return solved

    def _inputs(self, table: InferredTable, request: Request) -> tuple[object, ...]:
        store, grounding = self._session.store, table.grounding
        read = list(tables_under(grounding.tables.values()))
        # A table with no version is known to be the same only within one snapshot.
        versions = [
            store.snapshot_id if version is None else version for version in store.versions(read)
        ]
        inner = [self._inputs(each, request) for each in inferred_among(grounding.tables.values())]
        values = {name: repr(request.parameters[name]) for name in parameters_of(grounding)}
        rules = table.source.network.rules, grounding.definitions
        return rules, read, versions, inner, values, self._session.functions

    def _solve(self, table: InferredTable, request: Request, inputs: tuple[object, ...]) -> _Solved:
        solver = load_solver(table.source.position)
        with self.grounded(table, request) as given:
            columns, notes = solver.infer(given, table.source.reading)
        declared = {goal.predicate: goal.types for goal in table.grounding.goals}
        tables = {}
        for atoms in table.source.network.predicates:
            own = columns[atoms.name]
            kinds = [type_of_kinds(kinds_in(column)) for column in own]
            for place, kind in enumerate(declared[atoms.possible]):
                # The values alone do not tell a date from text.
                kinds[place] = kind if kind in CONVERTED_TYPES else kinds[place]
            tables[atoms.name] = MemoryTable(default_names(len(own)), own, kinds)
        return _Solved(inputs, tables, notes)


def _followed_by(request: Request, tables: Iterable[Table]) -> Request:
    """The request, for work after which these tables are read too."""
    if request.read_afterwards is None:
        return request
    return replace(request, read_afterwards=[*request.read_afterwards, *tables_under(tables)])


def _by_network(tables: Iterable[InferredTable]) -> dict[Hashable, list[InferredTable]]:
    """One inference fills all the tables of a group."""
    groups: dict[Hashable, list[InferredTable]] = {}
    for table in tables:
        key = table.source.reading, table.source.network.predicates[0].name
        groups.setdefault(key, []).append(table)
    return groups
