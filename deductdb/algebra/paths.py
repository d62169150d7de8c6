"""A small linear roll-up as plain recursion: a row for each path, and one sum at the end.

That is one WITH RECURSIVE, where levels take many statements. But paths can far outnumber edges,
and on a cycle they never end, so their number is limited. Such a plan gives the roll-up's answers
or fails, and after a failure the roll-up must be run by levels.
"""

from collections.abc import Sequence
from dataclasses import replace

from deductdb.algebra.column_types import PlanTypes
from deductdb.algebra.fixpoint import define, plan_once
from deductdb.algebra.lowering import lower_rule
from deductdb.algebra.plan import Fixpoint, Plan, Project, RollUp, Step
from deductdb.analysis.column_types import ColumnTypes
from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import call, group_columns, numbered
from deductdb.analysis.variables import Body
from deductdb.cost.cardinality import Cardinalities
from deductdb.rewrite.factoring.totals import (
    Summand,
    exact_product,
    holds_weights,
    summands,
    with_head,
)
from deductdb.syntax.tree import Assignment, Atom
from deductdb.values.expressions import Constant
from deductdb.values.names import generated

MOST_PATHS = 20_000


def by_paths(plan: Plan) -> Plan | None:
    """The plan without its roll-ups, if it has some and all are linear and expected to be small."""
    if not plan.program or not any(isinstance(step, RollUp) for step in plan.steps):
        return None
    if any(isinstance(step, Fixpoint) and step.invents != "nothing" for step in plan.steps):
        return None
    types, statistics = ColumnTypes(plan.program), Cardinalities(dict(plan.statistics))
    steps: list[Step] = []
    for step in plan.steps:
        if not isinstance(step, RollUp):
            steps.append(step)
            continue
        definition = plan.program.definitions[step.members[0].define.relation]
        small = len(step.members) == 1 and statistics(definition.name).rows < MOST_PATHS
        if not (small and (rules := summands(definition, types))):
            return None
        if holds_weights(definition.name, plan.program):
            steps.append(_paths(definition.name, definition, rules, statistics))
        else:
            name = generated(definition.name, "paths")
            steps.append(_paths(name, definition, rules, statistics))
            steps.append(plan_once(_summed(name, definition), statistics))
    known = PlanTypes(steps, plan.tables)
    return replace(plan, steps=tuple(steps), types=known, statistics=statistics.known)


def _paths(
    name: str, total: Definition, rules: Sequence[Summand], statistics: Cardinalities
) -> Fixpoint:
    """A row for each path: the columns of its group, and then its products."""
    paths = Definition(name, total.arity)
    groups, sums = group_columns(total), list(rules[0].factors)
    order = [*groups, *sums]
    known = statistics(total.name)
    statistics.known[paths.name] = replace(known, columns=tuple(known.columns[i] for i in order))

    def branch(each: Summand) -> Project:
        atom, body = each.recursive, each.rest
        if atom:
            body = (Atom(paths.name, tuple(atom.arguments[column] for column in order)), *body)
        values = [
            exact_product(atom.arguments[column] if atom else None, each.factors[column])
            for column in sums
        ]
        keys = [each.rule.head[column] for column in groups]
        rule = with_head(replace(each.rule, body=body), keys, values)
        if atom:
            return lower_rule(rule, statistics, bag=True, first=0, parts={0: "delta"})
        return lower_rule(rule, statistics, bag=True)

    seed = define(paths, (branch(each) for each in rules if not each.recursive))
    rounds = define(paths, (branch(each) for each in rules if each.recursive))
    return Fixpoint((seed,), (rounds,), invents="rows", most_paths=MOST_PATHS)


def _summed(paths: str, total: Definition) -> Definition:
    groups = group_columns(total)
    sums = [column for column in range(total.arity) if column not in groups]
    columns = numbered("X", total.arity)
    # These overflow first, if any of the partial sums that levels compute could.
    checks = (
        Assignment(check, call("*", columns[column], Constant(MOST_PATHS)))
        for check, column in zip(numbered("Check", len(sums)), sums, strict=True)
    )
    body: Body = (Atom(paths, tuple(columns[column] for column in (*groups, *sums))), *checks)
    return replace(total, rules=(Rule(columns, body),), facts=())
