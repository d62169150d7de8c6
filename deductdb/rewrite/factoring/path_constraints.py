"""Takes path constraints, such as `X != Z` or `D < 100`, out of a recursion that is to be factored.

A path constraint reads the far end of a path or its total weight. A factored recursion builds the
path from the near end, and knows neither until it is done. But where no step makes a path better,
a best path visits no node twice, and no part of it is worse than the whole. So it is enough to
recurse without the constraints, and to test the results.
"""

from collections.abc import Iterator
from dataclasses import replace

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import (
    base_rules,
    call,
    group_columns,
    numbered,
    recursive_rules,
    weight_columns,
    without,
)
from deductdb.rewrite.normalize_closures import normalize_comparison
from deductdb.syntax.tree import Assignment, Condition, Literal
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable


def relaxations(written: Definition) -> Iterator[tuple[Definition, list[Condition]]]:
    """The predicate without the constraints that all its recursive rules share, and those.

    They are tests on the variables of `columns_of`. The base rules come first as written, and then
    without a test that the ends differ, since either form may be the one that the steps repeat.
    """
    found = [_path_constraints(written, rule) for rule in recursive_rules(written)]
    tests = list(found[0].values()) if found else []
    if not tests or any(set(each.values()) != set(tests) for each in found):
        yield written, []
        return
    steps = tuple(map(_without, recursive_rules(written), found))
    yield replace(written, rules=(*base_rules(written), *steps)), tests
    if ends_differ(written) in tests:
        base = (_with_loops(written, rule) for rule in base_rules(written))
        yield replace(written, rules=(*base, *steps)), tests


def columns_of(definition: Definition) -> tuple[Variable, ...]:
    return numbered("X", definition.arity)


def ends_differ(definition: Definition) -> Condition:
    return Condition(call("!=", *(columns_of(definition)[i] for i in group_columns(definition))))


def _path_constraints(definition: Definition, rule: Rule) -> dict[Literal, Condition]:
    """Maps each path constraint of a rule to the same test on the predicate's columns."""
    ends = [rule.head[index] for index in group_columns(definition)]
    totals: dict[Expression, Expression] = {
        rule.head[index]: columns_of(definition)[index] for index in weight_columns(definition)
    }
    for literal in rule.body:
        if isinstance(literal, Assignment) and literal.variable in totals:
            totals[literal.value] = totals[literal.variable]
    found: dict[Literal, Condition] = {}
    for literal in rule.body:
        match normalize_comparison(literal):
            case Condition(Call("!=", sides)) if list(sides) in (ends, ends[::-1]):
                found[literal] = ends_differ(definition)
            case Condition(Call("<" | "<=" as symbol, sides)):
                others = [side for side in sides if side not in totals]
                if len(others) == 1 and isinstance(others[0], Constant | Parameter):
                    found[literal] = Condition(call(symbol, *(totals.get(s, s) for s in sides)))
    return found


def _without(rule: Rule, constraints: dict[Literal, Condition]) -> Rule:
    return replace(rule, body=without(rule.body, *constraints))


def _with_loops(definition: Definition, rule: Rule) -> Rule:
    """The rule without its test that the two ends differ."""
    found = _path_constraints(definition, rule).items()
    return _without(rule, {own: each for own, each in found if each == ends_differ(definition)})
