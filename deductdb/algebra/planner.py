"""From a checked program to its plan: the rewrites, then the steps of each stratum."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from deductdb.algebra.column_types import PlanTypes
from deductdb.algebra.fixpoint import plan_fixpoint, plan_once
from deductdb.algebra.helper_steps import guard_helpers
from deductdb.algebra.iteration import plan_iteration
from deductdb.algebra.monotone_totals import plan_monotone_totals
from deductdb.algebra.plan import (
    ITC,
    TCCR,
    TCPO,
    Closure,
    CondensedClosure,
    Define,
    Plan,
    Scan,
    Step,
)
from deductdb.algebra.rollup import plan_roll_up
from deductdb.algebra.walk import closure_inputs
from deductdb.analysis.core import CoreProgram, Definition
from deductdb.analysis.monotonicity import has_monotone_totals
from deductdb.analysis.rules import base_rules, call, copied_by, copy_rule, has_totals
from deductdb.analysis.strata import strata
from deductdb.collector import collector_paused
from deductdb.cost.cardinality import Cardinalities, stored_cardinalities
from deductdb.cost.join_order import hurried
from deductdb.cost.statistics import Profiler
from deductdb.options import Options
from deductdb.rewrite.closures import is_closure
from deductdb.rewrite.context import PassContext, uses_closures
from deductdb.rewrite.factoring.totals import factor_totals
from deductdb.rewrite.pointer_jumping import jump_rule
from deductdb.rewrite.retention import rewrite_around_retention
from deductdb.syntax.tree import Condition
from deductdb.values.expressions import Constant, Expression
from deductdb.values.names import generated

_MOST_EDGES_TO_COPY = 5_000_000
_MOST_RULES_AT_LEISURE = 200
"""A larger program is planned in a hurry, since few of its rules matter to its time."""


def plan_program(
    core: CoreProgram, options: Options, profiler: Profiler | None = None, *, cluster: bool = False
) -> Plan:
    """The plan for the program's goals. With `cluster`, closures are planned to run on one.

    Without a profiler, the statistics of tables are guessed from their sizes.
    """
    rules = sum(len(each.rules) for each in core.definitions.values())
    with collector_paused(), hurried(rules > _MOST_RULES_AT_LEISURE):
        statistics = stored_cardinalities(core, profiler)
        notes: list[str] = []
        program = rewrite_around_retention(core, PassContext(options, statistics, notes))
        more_notes = list(notes)
        factored = factor_totals(program, more_notes) if options.magic else None
        tables = statistics.copy()
        plan = _plan(program, statistics, options, cluster, notes)
        if factored is None:
            return plan
        return replace(plan, factored=_plan(factored, tables, options, cluster, more_notes))


def _plan(
    program: CoreProgram,
    statistics: Cardinalities,
    options: Options,
    cluster: bool,
    notes: list[str],
    cyclic_totals: bool = True,
) -> Plan:
    rewrites, fallback = list(notes), None
    planner = _Planner(program, statistics, options, cluster, notes)
    for stratum in strata(program):
        members = [program.definitions[name] for name in stratum.names]
        if any(each.retention for each in members):
            planner.add_iteration(members, stratum.recursive)
        elif stratum.recursive and cyclic_totals and has_monotone_totals(members):
            planner.add_monotone_totals(members)
            # A negative input is no error where the data has no cycle.
            arguments = program, statistics.copy(), options, cluster, rewrites
            fallback = cache(partial(_plan, *arguments, cyclic_totals=False))
        elif stratum.recursive:
            planner.add_recursion(members)
        else:
            planner.add(members[0])
    steps = guard_helpers(planner.steps, program)
    types = PlanTypes(steps, program.tables)
    return Plan(
        steps,
        program.tables,
        program.goals,
        tuple(notes),
        program,
        types,
        statistics.known,
        fallback=fallback,
    )


def edge_scan(relation: str) -> Scan:
    return Scan(relation, ("X", "Y"))


class _Planner:
    def __init__(
        self,
        program: CoreProgram,
        statistics: Cardinalities,
        options: Options,
        cluster: bool,
        notes: list[str],
    ):
        self._program, self._options, self._cluster, self._notes = program, options, cluster, notes
        self._statistics = statistics
        self._closed: set[str] = set()
        self.steps: list[Step] = []

    def add(self, definition: Definition) -> None:
        self._statistics.add([definition])
        self.steps.append(plan_once(definition, self._statistics))

    def add_iteration(self, members: Sequence[Definition], recursive: bool) -> None:
        self._statistics.add(members, recursive)
        self.steps += plan_iteration(members, self._statistics)
        names = ", ".join(each.name for each in members if each.retention)
        self._notes.append(f"{names}: an iteration, since rows are chosen or dropped in each round")

    def add_monotone_totals(self, members: Sequence[Definition]) -> None:
        strategy = self._options.strategy or "seminaive"
        self.steps += plan_monotone_totals(
            members, self._program.tables, self._statistics, strategy
        )
        names = ", ".join(each.name for each in members)
        self._notes.append(f"{names}: a least fixpoint, since its totals only meet lower bounds")

    def add_recursion(self, members: Sequence[Definition]) -> None:
        self._statistics.add(members, recursive=True)
        names = ", ".join(each.name for each in members)
        forced = self._options.strategy
        if has_totals(members):
            self.steps += plan_roll_up(members, self._statistics)
            self._notes.append(f"{names}: a roll-up, since a total needs final values")
        elif uses_closures(self._options) and len(members) == 1 and is_closure(members[0]):
            operator, reason = self._closure(members[0])
            self._close(names, operator)
            self._notes.append(f"{names} is a transitive closure: {reason}")
        else:
            jump = jump_rule(members[0]) if len(members) == 1 and not forced else None
            self.steps.append(plan_fixpoint(members, self._statistics, forced or "seminaive", jump))
            kind = "naive" if forced == "naive" else "semi-naive"
            reason = "as asked" if forced else "which joins only the new rows of each round"
            self._notes.append(f"{names}: a {kind} fixpoint, {reason}")
            if jump:
                self._notes.append(f"{names}: pointer jumping, since its values are nodes")

    def _close(self, name: str, operator: Closure) -> None:
        self._closed.add(name)
        if name not in self._statistics.known:
            self._statistics.known[name] = self._statistics(closure_inputs(operator)[0].relation)
        self.steps.append(Define(name, 2, operator))

    def _closure(self, closure: Definition) -> tuple[Closure, str]:
        method = self._options.closure
        edges = Definition(generated(closure.name, "edges"), 2, base_rules(closure), closure.facts)
        distributed = method == "tcpo" or (method == "auto" and self._cluster)
        if method != "itc" and not distributed and (pair := self._two_closures(edges)):
            return TCCR(*map(edge_scan, pair)), f"TCCR, since {' and '.join(pair)} are closed"
        scan = edge_scan(self._relation(edges))
        if distributed:
            return self._distributed(scan)
        if method == "itc":
            return ITC(scan), "ITC, as asked"
        if method == "tccr":
            halves = (self._closed_half(closure.name, scan.relation, odd) for odd in (False, True))
            return TCCR(*halves), "TCCR, as asked, over the closures of two halves of its edges"
        return CondensedClosure(scan), "CondensedClosure, which closes each strong component once"

    def _distributed(self, edges: Scan) -> tuple[Closure, str]:
        if self._options.closure == "tcpo":
            return TCPO(edges), "TCPO with partitioned edges, as asked"
        if self._statistics(edges.relation).rows > _MOST_EDGES_TO_COPY:
            return TCPO(edges), "TCPO with partitioned edges, which are too many to copy"
        reason = "TCPO with the edges copied to each site, since they fit, so no rows are exchanged"
        return TCPO(edges, partitioned=False), reason

    def _relation(self, definition: Definition) -> str:
        """A relation with the rows of a definition: an existing one if it only copies that."""
        match _copies(definition):
            case [original]:
                return original
        self.add(definition)
        return definition.name

    def _two_closures(self, edges: Definition) -> list[str] | None:
        names = _copies(edges)
        if len(names) == 1 and names[0] in self._program.definitions:
            names = _copies(self._program.definitions[names[0]])
        return names if len(names) == 2 and self._closed.issuperset(names) else None

    def _closed_half(self, name: str, edges: str, odd: bool) -> Scan:
        """Any split is right. This one is by the parity of the first column, or of its length."""
        rule = copy_rule(edges, 2)
        value = rule.head[0]
        # Numbers sort before text. Asking first is far cheaper than a failure.
        number = call("<", value, Constant(""))
        cases = (number, value), (call("not", number), call("length", value))
        rules = tuple(
            replace(rule, body=(*rule.body, Condition(kind), _has_parity(measure, odd)))
            for kind, measure in cases
        )
        half = generated(name, "odd" if odd else "even")
        self.add(Definition(half, 2, rules))
        self._close(generated(half, "closed"), ITC(edge_scan(half)))
        return edge_scan(generated(half, "closed"))


def _has_parity(value: Expression, odd: bool) -> Condition:
    is_odd = call("=", call("attempt", call("mod", value, Constant(2))), Constant(1))
    return Condition(is_odd if odd else call("not", is_odd))


def _copies(definition: Definition) -> list[str]:
    """The relations that a definition is the union of, or none if it is anything more."""
    names = [name for rule in definition.rules if (name := copied_by(rule))]
    plain = not definition.facts and not definition.aggregates
    return list(dict.fromkeys(names)) if plain and len(names) == len(definition.rules) else []
