"""Rewrites a program in which some predicates retain only part of their rows.

Where subsumption keeps the best value of a column, and the recursion is monotone in it, it becomes
an aggregate.

Before, with `dist(X, A)` subsumed by `dist(X, B)` where `B < A`:

    dist(Y, D + W) :- dist(X, D), edge(X, Y, W).

After:

    dist(Y, min(D + W)) :- dist(X, D), edge(X, Y, W).

The rows of any other such predicate depend on the rounds of its recursion, so no pass may change
that recursion. The passes see its members as tables, and what it reads as further goals.
"""

from collections.abc import Mapping
from dataclasses import replace

from deductdb.analysis.catalog import Column, Table
from deductdb.analysis.core import CoreProgram, Definition, Goal
from deductdb.analysis.monotonicity import column_trends, monotone_rule
from deductdb.analysis.rules import (
    copied_by,
    copy_rule,
    recursions,
    rename_predicates,
    with_definitions,
)
from deductdb.analysis.strata import dependencies, prune, strata
from deductdb.cost.statistics import table_statistics
from deductdb.errors import ProgramError
from deductdb.rewrite.context import PassContext
from deductdb.rewrite.pipeline import rewrite
from deductdb.values.names import generated


def rewrite_around_retention(core: CoreProgram, context: PassContext) -> CoreProgram:
    """`pipeline.rewrite`, for any program."""
    if not any(each.retention for each in core.definitions.values()):
        return rewrite(core, context)
    core = _with_extrema(prune(core))
    fixed = {
        name: core.definitions[name]
        for stratum in strata(core)
        if any(core.definitions[name].retention for name in stratum.names)
        for name in stratum.names
    }
    if not fixed:
        return rewrite(core, context)
    free = {name: each for name, each in core.definitions.items() if name not in fixed}
    read = (name for each in fixed.values() for name in dependencies(each) if name in free)
    inputs = {name: generated(name, "input") for name in read}
    goals = list(core.goals)
    for name, copy in inputs.items():
        arity = free[name].arity
        free[copy] = Definition(copy, arity, (copy_rule(name, arity),))
        goals.append(Goal(copy, tuple(map(str, range(arity))), tuple("any" for _ in range(arity))))
    size = max((table.size for table in core.tables.values()), default=1)
    tables = {name: _as_table(each, size) for name, each in fixed.items()}
    context.tables.known |= {name: table_statistics(each, {}) for name, each in tables.items()}
    # Magic sets could pass bindings from what reads such a recursion into what it reads.
    context = replace(context, options=replace(context.options, magic=False))
    rewritten = rewrite(CoreProgram(free, {**core.tables, **tables}, tuple(goals)), context)
    # A pass may have answered a goal from another predicate.
    asked, added = rewritten.goals[: len(core.goals)], rewritten.goals[len(core.goals) :]
    inputs = {name: goal.predicate for name, goal in zip(inputs, added, strict=True)}
    restored = {name: rename_predicates(each, inputs) for name, each in fixed.items()}
    return prune(CoreProgram({**rewritten.definitions, **restored}, core.tables, asked))


def _as_table(definition: Definition, size: int) -> Table:
    columns = tuple(Column(str(place)) for place in range(definition.arity))
    return Table(definition.name, columns, size=size)


def _with_extrema(core: CoreProgram) -> CoreProgram:
    changed = {name: new for name, each in core.definitions.items() if (new := _aggregated(each))}
    for members in recursions(with_definitions(core, changed)) if changed else ():
        if not changed.keys().isdisjoint(members) and not _is_monotone(members):
            changed = {name: each for name, each in changed.items() if name not in members}
    return prune(with_definitions(core, changed))


def _aggregated(definition: Definition) -> Definition | None:
    retention = definition.retention
    if not retention or retention.keys or retention.limit is not None:
        return None
    # An aggregate with no group has a row even where it has no input.
    if not retention.subsumption or not retention.subsumption.extremum or definition.arity < 2:
        return None
    column, function = retention.subsumption.extremum
    return replace(
        definition,
        rules=tuple(r for r in definition.rules if copied_by(r) != retention.subsumption.subsumed),
        aggregates=tuple(function if at == column else None for at in range(definition.arity)),
        retention=None,
    )


def _is_monotone(members: Mapping[str, Definition]) -> bool:
    """Whether the best values alone give every row, with no check left for run time."""
    try:
        trends = column_trends(members)
        return not any(
            each.retention
            or (not each.aggregates and any(trends[name]))
            or any(set(monotone_rule(name, r, trends).body) != set(r.body) for r in each.rules)
            for name, each in members.items()
        )
    except ProgramError:
        return False
