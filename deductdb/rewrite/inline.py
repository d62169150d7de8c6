"""Inlining, or unfolding: an atom is replaced by the bodies of its predicate's rules.

Before:

    road(X, Y, D) :- street(X, Y, D).
    path(X, Y, D) :- road(X, Y, D).
    path(X, Z, A + B) :- best(X, Y, A), road(Y, Z, B).
    best(X, Y, min(D)) :- path(X, Y, D).

After:

    best(X, Y, min(D)) :- street(X, Y, D).
    best(X, Z, min(A + B)) :- best(X, Y, A), street(Y, Z, B).

The pass inlines where that always pays. An alias such as `road` only copies another relation. The
input of a recursive `min` or `max`, such as `path`, would store every candidate for the best value,
and keep `best` from being factored. The input of a `limit` would be derived in full.

A view, which only selects from one relation, is inlined only where it helps to recognise a closure
or to factor a recursion. The passes that do those call `unfold` themselves.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import permutations

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    copied_by,
    counts_duplicates,
    distinct_variables,
    extremum_recursions,
    fresh_variables,
    may_fail,
    rename_predicates,
    with_definitions,
    without,
)
from deductdb.analysis.strata import dependencies, prune, strata
from deductdb.analysis.variables import binds, substitute_body, variables_of, walk_literals
from deductdb.rewrite.context import PassContext
from deductdb.syntax.tree import Atom, Condition, Reduction
from deductdb.values.expressions import Expression, substitute, variable_names

_MOST_COPIES = 4
_MOST_UNFOLDINGS = 8


def inline(core: CoreProgram, _: PassContext) -> CoreProgram:
    inlined = _inline_page_inputs(_inline_extremum_inputs(_inline_aliases(core)))
    return core if inlined is core else prune(inlined)


def is_view(definition: Definition) -> bool:
    """Whether each rule of a non-recursive predicate is one atom, with tests that cannot fail."""
    return _only_has_rules(definition) and all(map(_only_selects, definition.rules))


def unfold(definition: Definition, callees: Mapping[str, Definition]) -> Definition:
    """The definition with its positive atoms of `callees` inlined, up to a few copies of a rule.

    The heads of the callees must be distinct variables. The new rules give the same set of rows,
    but not each as often, so they cannot feed an aggregate that counts duplicates.
    """

    def unfolded(rule: Rule, copies: int, depth: int) -> Iterator[Rule]:
        atoms = atoms_of(rule.body, callees)
        atom = next((a for a in atoms if len(callees[a.predicate].rules) <= copies), None)
        if atom is None or depth == _MOST_UNFOLDINGS:
            yield rule
            return
        choices = callees[atom.predicate].rules
        for choice in choices:
            yield from unfolded(_resolvent(rule, atom, choice), copies // len(choices), depth + 1)

    rules = (each for rule in definition.rules for each in unfolded(rule, _MOST_COPIES, 0))
    return replace(definition, rules=tuple(rules))


def _resolvent(rule: Rule, atom: Atom, callee: Rule) -> Rule:
    """The rule with the body of `callee` in place of `atom`.

    Unless the rule only projects that atom, the callee's head must be distinct variables.
    """
    if _only_projects(rule, atom.predicate):
        # The callee keeps its variables and its position, which error messages show.
        values = dict(zip(variable_names(*atom.arguments), callee.head, strict=True))
        return replace(callee, head=tuple(substitute(part, values) for part in rule.head))
    fresh = fresh_variables(rule)
    names: dict[str, Expression] = {n: fresh.variable(n) for n in variables_of(*callee.body)}
    names.update(zip(variable_names(*callee.head), atom.arguments, strict=True))
    return replace(rule, body=(*without(rule.body, atom), *substitute_body(callee.body, names)))


def _only_has_rules(definition: Definition) -> bool:
    return bool(definition.rules) and not definition.facts and not definition.aggregates


def _only_selects(rule: Rule) -> bool:
    atoms = atoms_of(rule.body)
    rest = without(rule.body, *atoms)
    tests = all(isinstance(each, Condition) and not may_fail(each) for each in rest)
    return len(atoms) == 1 and tests and distinct_variables(rule.head)


def _only_projects(rule: Rule, predicate: str) -> bool:
    atoms = atoms_of(rule.body, [predicate])
    return len(rule.body) == len(atoms) == 1 and distinct_variables(atoms[0].arguments)


def _inline_extremum_inputs(core: CoreProgram) -> CoreProgram:
    """Where a `min` or `max` and its input are a recursion of two, it then recurses alone."""
    changed = {}
    pairs = (members.values() for members in extremum_recursions(core) if len(members) == 2)
    for best, source in (order for pair in pairs for order in permutations(pair)):
        if not (best.aggregates and _only_has_rules(source)):
            continue
        rules: list[Rule] = []
        for rule in best.rules:
            if _only_projects(rule, source.name):
                rules += (_resolvent(rule, atoms_of(rule.body)[0], each) for each in source.rules)
            else:
                rules.append(rule)
        merged = replace(best, rules=tuple(rules))
        if source.name not in dependencies(merged):
            changed[best.name] = merged
    return with_definitions(core, changed)


def _inline_page_inputs(core: CoreProgram) -> CoreProgram:
    """Under a limit, the rows of the input need not all be derived, if the search is one rule."""
    pages = [d for d in core.definitions.values() if d.window and d.window.limit]
    if not pages:
        return core
    flat = (core.definitions[each.names[0]] for each in strata(core) if not each.recursive)
    plain = {each.name: each for each in flat if _only_has_rules(each)}
    changed = {}
    for page in pages:
        if page.window and not page.window.partition:
            suits = is_view if page.window.sorts else _only_joins
            callees = {name: each for name, each in plain.items() if suits(each)}
            changed[page.name] = _unfold_projections(unfold(page, callees), plain)
    return with_definitions(core, changed)


def _only_joins(definition: Definition) -> bool:
    return all(
        distinct_variables(rule.head)
        and set(binds(*atoms_of(rule.body))).issuperset(variable_names(*rule.head))
        and not any(map(may_fail, rule.body))
        for rule in definition.rules
    )


def _unfold_projections(definition: Definition, callees: Mapping[str, Definition]) -> Definition:
    """Inlines into each rule that only projects one atom, whatever the callee computes."""
    rules = definition.rules
    for _ in range(_MOST_UNFOLDINGS):
        unfolded: list[Rule] = []
        for rule in rules:
            atom = next(iter(atoms_of(rule.body, callees)), None)
            if atom and _only_projects(rule, atom.predicate):
                unfolded += (_resolvent(rule, atom, each) for each in callees[atom.predicate].rules)
            else:
                unfolded.append(rule)
        if len(unfolded) > _MOST_COPIES * len(definition.rules):
            break
        rules = tuple(unfolded)
    return replace(definition, rules=rules)


def _inline_aliases(core: CoreProgram) -> CoreProgram:
    """Inlining an alias is a renaming, so it reaches into negations, aggregates and goals too."""
    copies = {
        name: original
        for name, each in core.definitions.items()
        if _only_has_rules(each) and len(each.rules) == 1 and (original := copied_by(each.rules[0]))
    }
    if not copies:
        return core
    originals = _chain_ends(copies)
    # A table is a bag, so it stands in for its alias only where duplicates are not counted.
    sets = _chain_ends({name: other for name, other in copies.items() if other in core.definitions})
    definitions = {
        name: rename_predicates(each, sets if _counts_matches(each) else originals)
        for name, each in core.definitions.items()
        if not originals.keys().isdisjoint(dependencies(each))
    }
    goals = (replace(g, predicate=sets.get(g.predicate, g.predicate)) for g in core.goals)
    return replace(with_definitions(core, definitions), goals=tuple(goals))


def _counts_matches(definition: Definition) -> bool:
    literals = (each for rule in definition.rules for each in walk_literals(rule.body))
    functions = (each.function for each in literals if isinstance(each, Reduction))
    return counts_duplicates((*(definition.aggregates or ()), *functions))


def _chain_ends(copies: Mapping[str, str]) -> dict[str, str]:
    """Follows each chain of aliases to its end. A cycle of aliases ends where it closes."""
    ends: dict[str, str] = {}
    for name in copies:
        chain: dict[str, None] = {}
        while name in copies and name not in ends and name not in chain:
            chain[name] = None
            name = copies[name]
        ends.update(dict.fromkeys(chain, ends.get(name, name)))
    return ends
