"""Pushes `min` and `max` into recursion, where they are premappable.

Before:

    best(X, min(D)) :- start(X, D).
    best(Y, min(D + W)) :- open(X, D), edge(X, Y, W).
    open(X, D) :- best(X, D), not closed(X).

After:

    best(X, min(D)) :- start(X, D).
    best(Y, min(D + W)) :- open#inner(X, D), edge(X, Y, W).
    open#inner(X, min(D)) :- best(X, D), not closed(X).
    open(X, D) :- best(X, D), not closed(X).

While the recursion runs, `best` holds values that a later round improves on. A plain predicate
such as `open` would keep them all. So the recursion runs on an inner copy of it, which keeps only
the best value if just one column improves. The predicate itself is derived afterwards, from final
values, if anything else reads it.

That is sound only for monotone rules. `analysis.monotonicity` rejects the others.
"""

from collections.abc import Mapping
from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Definition
from deductdb.analysis.monotonicity import EXTREMUM_OF_TREND, column_trends, monotone_rule
from deductdb.analysis.rules import extremum_recursions, rename_predicates, with_definitions
from deductdb.analysis.strata import prune
from deductdb.rewrite.context import PassContext
from deductdb.values.names import generated


def push_extrema(core: CoreProgram, _: PassContext) -> CoreProgram:
    changed: dict[str, Definition] = {}
    for members in extremum_recursions(core):
        changed |= _with_inner_copies(members)
    return prune(with_definitions(core, changed)) if changed else core


def _with_inner_copies(members: Mapping[str, Definition]) -> dict[str, Definition]:
    trends = column_trends(members)
    carriers = (name for name, each in members.items() if any(trends[name]) and not each.aggregates)
    inner = {name: generated(name, "inner") for name in carriers}
    changed = {}
    for name, each in members.items():
        rules = tuple(monotone_rule(name, rule, trends) for rule in each.rules)
        each = rename_predicates(replace(each, name=inner.get(name, name), rules=rules), inner)
        if name in inner and 1 == sum(map(abs, trends[name])) < each.arity:
            each = replace(each, aggregates=tuple(map(EXTREMUM_OF_TREND.get, trends[name])))
        changed[each.name] = each
    return changed
