"""What the strata of one view share: its relations, and the means to compile and run rules."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.lowering import lower_rule
from deductdb.algebra.plan import Plan, Project, Scan
from deductdb.analysis.core import Rule
from deductdb.analysis.variables import signed_atoms
from deductdb.cost.statistics import Statistics
from deductdb.execution.context import Context
from deductdb.execution.native.backend import NativeBackend
from deductdb.execution.native.codegen.compiler import CompiledBranch, compile_branches
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import ValueDictionary
from deductdb.execution.native.measuring import RelationProfiler
from deductdb.execution.native.relations import Relation, RowRelation
from deductdb.execution.native.runtime.worker import FUEL, OVER_WORK_LIMIT
from deductdb.execution.native.store import RelationStore
from deductdb.execution.native.tables import LoadedTable
from deductdb.execution.steps import run_steps
from deductdb.incremental.delta_rules import delta_name
from deductdb.incremental.relations import LiveRelation, MutableRows
from deductdb.values.kinds import MAX_INT

Changed = dict[LiveRelation, tuple[int, int]]
"""The relations that a refresh has changed so far, with how many items each gained and lost."""


class Workspace:
    def __init__(self, dictionary: ValueDictionary, context: Context) -> None:
        self.context = context
        # `max_memory` would count all that the process gains in the life of the view.
        serial = replace(context, options=replace(context.options, threads=1, max_memory=None))
        self.execution = ExecutionContext(dictionary, serial)
        """Runs the delta rules, whose code holds the addresses of its callbacks."""
        weakref.finalize(self, self.execution.__exit__, None, None, None).atexit = False
        self.relations: dict[str, LiveRelation] = {}
        self._tables: dict[str, LoadedTable] = {}
        self.store = RelationStore(self.execution, self._tables, context.parameters)
        self.store.changes_in_place = True
        self._profiler = RelationProfiler(self.store)
        self._run = self.execution.run
        self._deltas: set[str] = set()

    def add(self, name: str, relation: LiveRelation, held: tuple[int, ...] | None = None) -> None:
        """`held` names the columns that it has of a table's."""
        self.relations[name] = relation
        self._deltas.add(delta_name(name))
        for each in name, delta_name(name):
            if held is None:
                self.store.derived[each] = relation.rows
            else:
                assert isinstance(relation.rows, MutableRows)
                self._tables[each] = LoadedTable(relation.rows, held, None, 0)

    def read_by(self, branches: Iterable[Project]) -> set[LiveRelation]:
        """The relations that some branches read, other than as a delta."""
        scans = (scan for branch in branches for scan in walk.scans(branch))
        return {self.relations[scan.relation] for scan in scans if scan.relation in self.relations}

    def statistics(self, rules: Iterable[Rule]) -> dict[str, Statistics]:
        """Of what the rules read. A delta has one row, and any index is worth building once."""
        found = {}
        for atom, _ in (each for rule in rules for each in signed_atoms(rule.body)):
            name, arity = atom.predicate, len(atom.arguments)
            if name not in found:
                scan = Project(Scan(name, (None,) * arity), ())
                measured = replace(self._profiler.inputs_of(scan)(name), indexed=range(arity))
                found[name] = one_row_of(measured) if name in self._deltas else measured
        return found

    def compile(self, rules: Sequence[tuple[Rule, LiveRelation]]) -> list[CompiledBranch]:
        """Each rule starts from a delta, and adds to the candidates of its relation."""
        statistics = self.statistics(rule for rule, _ in rules).__getitem__
        branches = [
            (lower_rule(rule, statistics, first=0, parts={0: "delta"}), relation.sink)
            for rule, relation in rules
        ]
        return compile_branches(branches, self.store, "least", None) if branches else []

    def allow(self, steps: int) -> None:
        self._run.work, self._run.work_limit = 0, steps

    @contextmanager
    def unlimited(self) -> Iterator[None]:
        """For building indexes, which must not be cut off."""
        work, limit = self._run.work, self._run.work_limit
        self.allow(MAX_INT)
        yield
        self._run.work, self._run.work_limit = work, limit

    def has_given_up(self) -> bool:
        """Whether delta rules have used up their steps, or met an expression that fails."""
        run, worker = self._run, self.execution.worker
        if not run.stop and not worker.failed:
            return False
        if run.stop == OVER_WORK_LIMIT:
            run.stop, worker.fuel = 0, FUEL
        worker.failed = 0
        self.allow(MAX_INT)
        self.execution.check()
        return True

    @contextmanager
    def full_run(self) -> Iterator[ExecutionContext]:
        """For work on whole relations, which has threads."""
        with ExecutionContext(self.execution.dictionary, self.context) as execution:
            yield execution

    def evaluate(self, execution: ExecutionContext, plan: Plan) -> list[Relation]:
        """The goals of a plan that reads the view's relations as they are now."""
        store = RelationStore(execution, self._tables, self.store.parameters)
        store.derived.update(self.store.derived)
        for goal in plan.goals:
            store.derived.pop(goal.predicate, None)
        run_steps(plan, NativeBackend(plan, store, self.context), self.context)
        return [
            store.derived.get(goal.predicate) or RowRelation((False,) * len(goal.columns))
            for goal in plan.goals
        ]


def one_row_of(statistics: Statistics) -> Statistics:
    return Statistics(1, tuple(column.at_most(1) for column in statistics.columns))
