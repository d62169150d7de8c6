"""Decorrelation: an aggregate in a body is computed once for each value that it depends on.

Before:

    share(I, P, T) :- sale(I, B, P), T = sum { Q : sale(_, B, Q) }.

After, where a buyer has many sales:

    share#1(B) :- sale(I, B, P).
    share#2(B, T) :- share#1(B), T = sum { Q : sale(_, B, Q) }.
    share(I, P, T) :- sale(I, B, P), share#2(B, T).
    share(I, P, T) :- sale(I, B, P), T = sum { Q : sale(_, B, Q) }, B = null.

A join never matches null, so the rule as written stays for that case.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    call,
    fresh_predicates,
    in_dependency_order,
    may_fail,
    variables,
    with_definitions,
    with_literals,
    without,
)
from deductdb.analysis.strata import strata
from deductdb.analysis.variables import Body, FreshNames, binds, needs
from deductdb.cost.cardinality import Cardinalities
from deductdb.cost.join_order import order_joins
from deductdb.rewrite.context import PassContext
from deductdb.syntax.tree import Atom, Condition, Literal, Reduction
from deductdb.values.expressions import Variable, variable_names

_REPEATS = 8
"""The pass pays where the aggregate would be computed so often for one value."""
_FEWEST_ROWS = 500


def share_aggregates(core: CoreProgram, context: PassContext) -> CoreProgram:
    owners = [
        each
        for each in core.definitions.values()
        if any(isinstance(literal, Reduction) for rule in each.rules for literal in rule.body)
    ]
    if not owners:
        return core

    @cache
    def statistics() -> Cardinalities:
        estimates = context.tables.copy()
        estimates.add_program(core)
        return estimates

    recursive = {name for stratum in strata(core) if stratum.recursive for name in stratum.names}
    names = fresh_predicates(core)
    changed: dict[str, Definition] = {}
    for each in owners:
        # A page may need the aggregate for only a few rows.
        is_page = each.window and each.window.limit and not each.window.sorts
        if each.name not in recursive and not is_page:
            sharing = _Sharing(each.name, names, statistics)
            rules = tuple(part for rule in each.rules for part in sharing.rules(rule))
            if sharing.helpers:
                changed |= {**sharing.helpers, each.name: replace(each, rules=rules)}
    return with_definitions(core, changed)


class _Sharing:
    def __init__(
        self, owner: str, names: FreshNames, statistics: Callable[[], Cardinalities]
    ) -> None:
        self._owner, self._names, self._statistics = owner, names, statistics
        self.helpers: dict[str, Definition] = {}

    def rules(self, rule: Rule) -> Iterator[Rule]:
        """Rules that share no match, and together have those of this one."""
        outer, visible = _outer_literals(rule.body), set(binds(*rule.body))
        shared = rule
        nulls = {}
        for total in (each for each in rule.body if isinstance(each, Reduction)):
            keys = variables(needs(total, visible))
            if not _is_guarded(total, rule.body, outer) and self._repeats(total, keys, outer):
                asked = self._define(Rule(keys, outer, rule.position))
                known = self._define(Rule((*keys, total.variable), (asked, total), rule.position))
                shared = replace(shared, body=(*without(shared.body, total), known))
                nulls.update({key: call("is_null", key) for key in keys})
        yield shared
        if nulls:
            tests = list(nulls.values())
            yield with_literals(rule, Condition(call("or", *tests) if tests[1:] else tests[0]))

    def _repeats(self, total: Reduction, keys: tuple[Variable, ...], outer: Body) -> bool:
        names = set(variable_names(*keys))
        # 1 and 1.0 are one key, so the aggregate must not compute with it.
        computed = {*variable_names(total.value)}.union(
            *(needs(each, names) for each in total.body if binds(each) or may_fail(each))
        )
        if not keys or names & computed or not names.issubset(binds(*atoms_of(outer))):
            return False
        matches = order_joins(outer, self._statistics()).result
        return matches.rows > max(_REPEATS * matches.distinct(keys), _FEWEST_ROWS)

    def _define(self, rule: Rule) -> Atom:
        name = self._names.name(self._owner)
        self.helpers[name] = Definition(name, len(rule.head), (rule,))
        return Atom(name, rule.head)


def _is_guarded(total: Reduction, body: Body, outer: Body) -> bool:
    """Whether a test that the helper would lack may be what keeps the aggregate from failing."""
    visible, results = set(binds(*body)), {total.variable.name}
    for literal in without(in_dependency_order(body), total, *outer):
        if not results.isdisjoint(needs(literal, visible)):
            results.update(binds(literal))
        elif not binds(literal):
            return may_fail(total)
    return False


def _outer_literals(body: Body) -> Body:
    """Those that cannot fail, and need no aggregate."""
    visible = set(binds(*body))
    kept: list[Literal] = []
    for literal in in_dependency_order(body):
        ready = set(binds(*kept)).issuperset(needs(literal, visible))
        if ready and not isinstance(literal, Reduction) and not may_fail(literal):
            kept.append(literal)
    return tuple(kept)
