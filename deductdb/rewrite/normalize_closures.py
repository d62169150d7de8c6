"""Finds the closures that helper predicates or equalities hide, and writes them plainly."""

from collections.abc import Mapping
from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    copied_by,
    distinct_variables,
    may_fail,
    recursions,
    with_definitions,
)
from deductdb.analysis.strata import dependencies, prune
from deductdb.analysis.variables import binds
from deductdb.rewrite.closures import base_rules, is_closure
from deductdb.rewrite.plainness import plainly
from deductdb.rewrite.views import is_view, unfold_views
from deductdb.values.expressions import variable_names

_MOST_MEMBERS = 3


def reveal_closures(core: CoreProgram) -> CoreProgram:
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
    if definition.arity != 2:
        return None
    helpers = {name: _plain(each, {}) for name, each in members.items() if each is not definition}
    if not helpers and is_closure(definition):
        return definition
    if not all(not each.facts and all(map(_unfolds, each.rules)) for each in helpers.values()):
        return None
    form = _symmetric(_plain(definition, helpers))
    if not helpers.keys().isdisjoint(dependencies(form)):
        return None
    if form != definition and is_closure(form):
        return form
    unfolded = _plain(form, views)
    return unfolded if unfolded != form and is_closure(unfolded) else None


def _symmetric(definition: Definition) -> Definition:
    """Where paths are joined to paths, to turn each one round is to turn the edges round."""
    turning = [rule for rule in definition.rules if copied_by(_turned(rule)) == definition.name]
    rest = replace(definition, rules=tuple(r for r in definition.rules if r not in turning))
    doubles = any(len(atoms_of(rule.body, [rest.name])) > 1 for rule in rest.rules)
    if not (turning and doubles and is_closure(rest)):
        return definition
    rules = (*rest.rules, *map(_turned, base_rules(rest)))
    return replace(rest, rules=rules, facts=(*rest.facts, *(fact[::-1] for fact in rest.facts)))


def _turned(rule: Rule) -> Rule:
    return replace(rule, head=rule.head[::-1])


def _plain(definition: Definition, unfolded: Mapping[str, Definition]) -> Definition:
    rules = (plainly(each) for rule in definition.rules for each in unfold_views(rule, unfolded))
    return replace(definition, rules=tuple(rules))


def _unfolds(rule: Rule) -> bool:
    """Whether a rule's body can stand in for any atom of its predicate."""
    joined = set(binds(*atoms_of(rule.body)))
    plain_head = distinct_variables(rule.head) and joined.issuperset(variable_names(*rule.head))
    return plain_head and not any(map(may_fail, rule.body))
