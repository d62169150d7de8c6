"""Closure normalisation: writes a transitive closure in a form that `is_closure` recognises.

Before:

    path(X, Y) :- edge(X, Y).
    path(X, Z) :- longer(Z, X).
    longer(Z, X) :- path(X, Y), edge(From, Z), From = Y.

After:

    path(X, Y) :- edge(X, Y).
    path(X, Z) :- path(X, Y), edge(Y, Z).

It inlines the other predicates of a small recursion, substitutes equalities away, moves a symmetry
rule onto the edges and, if that is not enough, inlines views. The result is kept only if it is a
closure.
"""

from collections.abc import Mapping
from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    base_rules,
    call,
    copied_by,
    distinct_variables,
    may_fail,
    recursions,
    with_definitions,
    without,
)
from deductdb.analysis.strata import dependencies, prune
from deductdb.analysis.variables import binds, substitute_rule
from deductdb.rewrite.closures import is_closure
from deductdb.rewrite.context import PassContext, uses_closures
from deductdb.rewrite.inline import is_view, unfold
from deductdb.syntax.tree import Assignment, Condition, Literal
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names

_MOST_MEMBERS = 3
_MIRRORED = {">": "<", ">=": "<="}


def normalize_closures(core: CoreProgram, context: PassContext) -> CoreProgram:
    if not uses_closures(context.options):
        return core
    found = recursions(core)
    recursive = {name for members in found for name in members}
    views = {
        n: each for n, each in core.definitions.items() if n not in recursive and is_view(each)
    }
    changed = {}
    for members in found:
        if len(members) <= _MOST_MEMBERS and not any(each.aggregates for each in members.values()):
            forms = (_as_closure(each, members, views) for each in members.values())
            closure = next(filter(None, forms), None)
            if closure and closure is not members[closure.name]:
                changed[closure.name] = closure
    return prune(with_definitions(core, changed)) if changed else core


def _as_closure(
    definition: Definition, members: Mapping[str, Definition], views: Mapping[str, Definition]
) -> Definition | None:
    """One member of a recursion as a closure that reads no other member, if it is one."""
    if definition.arity != 2:
        return None
    helpers = {
        name: _normalized(each, {}) for name, each in members.items() if each is not definition
    }
    if not helpers and is_closure(definition):
        return definition
    if not all(not each.facts and all(map(_can_inline, each.rules)) for each in helpers.values()):
        return None
    form = _with_symmetric_edges(_normalized(definition, helpers))
    if not helpers.keys().isdisjoint(dependencies(form)):
        return None
    if form != definition and is_closure(form):
        return form
    unfolded = _normalized(form, views)
    return unfolded if unfolded != form and is_closure(unfolded) else None


def _with_symmetric_edges(definition: Definition) -> Definition:
    """Replaces the symmetry rule `p(X, Y) :- p(Y, X)` by reversed copies of the base rules.

    Beside `p(X, Z) :- p(X, Y), p(Y, Z)` both give the closure of the edges in both directions.
    Beside a linear rule they do not.
    """
    symmetry = [rule for rule in definition.rules if copied_by(_reversed(rule)) == definition.name]
    rest = replace(definition, rules=tuple(r for r in definition.rules if r not in symmetry))
    nonlinear = any(len(atoms_of(rule.body, [rest.name])) > 1 for rule in rest.rules)
    if not (symmetry and nonlinear and is_closure(rest)):
        return definition
    rules = (*rest.rules, *map(_reversed, base_rules(rest)))
    return replace(rest, rules=rules, facts=(*rest.facts, *(fact[::-1] for fact in rest.facts)))


def _reversed(rule: Rule) -> Rule:
    return replace(rule, head=rule.head[::-1])


def _normalized(definition: Definition, callees: Mapping[str, Definition]) -> Definition:
    rules = map(normalize_rule, unfold(definition, callees).rules)
    return replace(definition, rules=tuple(rules))


def _can_inline(rule: Rule) -> bool:
    """Whether a rule's body can stand in for any atom of its predicate."""
    joined = set(binds(*atoms_of(rule.body)))
    simple_head = distinct_variables(rule.head) and joined.issuperset(variable_names(*rule.head))
    return simple_head and not any(map(may_fail, rule.body))


def normalize_rule(rule: Rule) -> Rule:
    """The rule with equalities substituted away and comparisons in one direction.

    Two spellings of a rule then have the same `canonical_form`.
    """
    rule = replace(rule, body=tuple(map(normalize_comparison, rule.body)))
    while found := next(
        filter(None, (_redundant_equality(rule, each) for each in rule.body)), None
    ):
        literal, name, value = found
        rule = substitute_rule(replace(rule, body=without(rule.body, literal)), {name: value})
    return rule


def normalize_comparison(literal: Literal) -> Literal:
    """Writes `A > B` as `B < A`, and `1 = X` as `X = 1`."""
    match literal:
        case Condition(Call(">" | ">=" as symbol, (left, right))):
            return replace(literal, test=call(_MIRRORED[symbol], right, left))
        case Condition(Call("=" | "!=" as symbol, (Constant() as left, right))):
            return replace(literal, test=call(symbol, right, left))
    return literal


def _redundant_equality(rule: Rule, literal: Literal) -> tuple[Literal, str, Expression] | None:
    """The literal, a variable and its value, if substituting the value can replace the literal."""
    match literal:
        case Assignment(Variable(name), Variable() as value):
            return literal, name, value
        case Assignment(Variable(name), Constant(known) as value) if known is not None:
            if name not in binds(*without(rule.body, literal)):
                return literal, name, value
        case Condition(Call("=", (Variable(name) as variable, Variable() | Constant() as value))):
            # 1 equals 1.0, so one may stand for the other only where nothing can tell them apart.
            computing = (each for each in rule.body if may_fail(each) or binds(each))
            hidden = set(binds(*atoms_of(rule.body))).difference(variable_names(*rule.head))
            if (
                value not in (variable, Constant(None))
                and hidden.issuperset(variable_names(variable, value))
                and list(computing) == atoms_of(rule.body)
            ):
                return literal, name, value
    return None
