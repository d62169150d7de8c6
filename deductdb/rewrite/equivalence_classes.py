"""Equivalence classes: a symmetric and transitive relation is stored as a label for each element.

Before:

    same(X, Y) :- pair(X, Y).
    same(Y, X) :- same(X, Y).
    same(X, Z) :- same(X, Y), same(Y, Z).
    tainted(Y) :- source(X), same(X, Y), sink(Y).

After, where `link` holds the pairs in both directions:

    class(X, min(X)) :- link(X, Y).
    class(X, min(C)) :- link(X, Y), class(Y, C).
    reached(C) :- source(X), class(X, C).
    tainted(Y) :- reached(C), class(Y, C), sink(Y).

A class of n elements then takes n rows instead of n². The pairs may depend on the relation itself:
labels that are not yet final only ever join elements that are equivalent.

Null joins nothing, so it is in no class. Where an end of the atom may be null, a second rule reads
the pairs that have a null.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from itertools import product

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    base_rules,
    call,
    connected,
    copied_by,
    copy_rule,
    counts_duplicates,
    fresh_predicates,
    fresh_variables,
    may_fail,
    occurrences,
    recursions,
    variables,
    with_definitions,
    without,
)
from deductdb.analysis.strata import prune, strata
from deductdb.analysis.variables import Body, binds, signed_atoms, variables_of
from deductdb.rewrite.closures import canonical_form, is_closure
from deductdb.rewrite.context import PassContext
from deductdb.rewrite.pointer_jumping import jump_rule
from deductdb.rewrite.rule_costs import RuleCosts, negated_apart
from deductdb.syntax.tree import Atom, Condition, Literal, Negation, Reduction
from deductdb.values.aggregates import MIN
from deductdb.values.expressions import Expression, Variable, variable_names
from deductdb.values.names import user_name

_FEW_PAIRS = 200
_MOST_ATOMS_IN_A_BODY = 4


def equivalence_classes(core: CoreProgram, context: PassContext) -> CoreProgram:
    options = context.options
    if not options.magic or options.closure != "auto" or options.strategy:
        return core
    if not any(each.arity == 2 and len(each.rules) > 1 for each in core.definitions.values()):
        return core
    for members in recursions(core):
        if any(each.aggregates for each in members.values()):
            continue
        for name in members:
            if name in core.definitions and (links := _links(core.definitions[name], core)):
                core = _with_classes(core, context, links, members.keys())
    return core


def _reversed(rule: Rule) -> Rule:
    return replace(rule, head=rule.head[::-1])


def _links(definition: Definition, core: CoreProgram) -> Definition | None:
    """If a predicate is an equivalence, its rules for the symmetric pairs that it closes."""
    if definition.arity != 2:
        return None
    name = definition.name
    symmetry = [rule for rule in definition.rules if copied_by(_reversed(rule)) == name]
    transitivity = [
        rule
        for rule in definition.rules
        if len(atoms_of(rule.body, [name])) == 2 and is_closure(Definition(name, 2, (rule,)))
    ]
    if symmetry and transitivity:
        given = [rule for rule in definition.rules if rule not in (*symmetry, *transitivity)]
        facts = (*definition.facts, *(fact[::-1] for fact in definition.facts))
        return replace(definition, rules=(*given, *map(_reversed, given)), facts=facts)
    links = replace(definition, rules=base_rules(definition))
    copied = copied_by(links.rules[0]) if len(links.rules) == 1 and not links.facts else None
    symmetric = _is_symmetric(core.definitions.get(copied or "", links))
    return links if symmetric and is_closure(definition) else None


def _is_symmetric(definition: Definition) -> bool:
    forms = set(map(canonical_form, definition.rules))
    mirrored = all(canonical_form(_reversed(rule)) in forms for rule in definition.rules)
    return mirrored and not definition.facts and not definition.aggregates


def _with_classes(
    core: CoreProgram, context: PassContext, links: Definition, recursion: Set[str]
) -> CoreProgram:
    """The program unchanged, unless every reader of the relation can do without all its pairs."""
    name = links.name
    statistics = RuleCosts(core, context).statistics
    reads = [atom.predicate for rule in links.rules for atom in atoms_of(rule.body)]
    feeds_itself = not recursion.isdisjoint(reads)
    given = len(links.facts) + sum(statistics(each).rows for each in reads)
    if given < _FEW_PAIRS or any(goal.predicate == name for goal in core.goals):
        return core
    labels = _Labels(core, links)
    fixed = set() if feeds_itself else _fixed_columns(core)
    readers = {**core.definitions, labels.links.name: labels.links}
    del readers[name]
    changed = {}
    for reader in readers.values():
        rules: list[Rule] = []
        for rule in reader.rules:
            # Magic sets search from a constant, which visits only its class.
            known = {v for i, v in enumerate(rule.head) if (reader.name, i) in fixed}
            rewriter = _RuleRewriter(labels, reader, rule, None if feeds_itself else known)
            if rewriter.lists_all_pairs() and not feeds_itself:
                return core
            rules += rewriter.rules()
            if rewriter.stuck:
                return core
        if tuple(rules) != reader.rules or reader is labels.links:
            changed[reader.name] = replace(reader, rules=tuple(rules))
    if not labels.used:
        return core
    result = prune(with_definitions(core, {**changed, **labels.definitions(feeds_itself)}))
    # Labels for only some elements would be searched for from each of them in turn.
    own = (each.names for each in strata(result) if labels.classes in each.names)
    context.whole.update(*own, [labels.links.name, labels.nulls])
    context.notes.append(f"{name} is an equivalence: each element gets the label of its class")
    return result


def _fixed_columns(core: CoreProgram) -> set[tuple[str, int]]:
    """The columns that every reader outside the predicate's recursion gives a constant for."""
    given: dict[tuple[str, int], bool] = {}
    for stratum in reversed(strata(core)):
        for name in stratum.names:
            for rule in core.definitions[name].rules:
                known = {v for i, v in enumerate(rule.head) if given.get((name, i))}
                for atom, _ in signed_atoms(rule.body):
                    for place, each in enumerate(atom.arguments):
                        fixed = not isinstance(each, Variable) or each in known
                        column = atom.predicate, place
                        given[column] = given.get(column, True) and fixed
    return {column for column, fixed in given.items() if fixed}


class _Labels:
    """The predicates that stand for one equivalence."""

    def __init__(self, core: CoreProgram, links: Definition) -> None:
        self.relation = links.name
        self._names = fresh_predicates(core)
        self.links = replace(links, name=self._name())
        self.classes, self.nulls = self._name(), self._name()
        self.used = False
        self._helpers: list[Definition] = []

    def _name(self) -> str:
        return self._names.name(user_name(self.relation))

    def helper(self, rule: Rule) -> Atom:
        name, unlimited = self._name(), self.links.unlimited
        self._helpers.append(Definition(name, len(rule.head), (rule,), unlimited=unlimited))
        return Atom(name, rule.head)

    def definitions(self, feeds_itself: bool) -> dict[str, Definition]:
        x, y, z = variables("XYZ")

        def link(*ends: Expression) -> Atom:
            return Atom(self.links.name, ends)

        def define(name: str, *rules: Rule) -> Definition:
            return Definition(name, 2, rules, unlimited=self.links.unlimited)

        present = [Condition(call("not", call("is_null", each))) for each in (x, y)]
        classes = define(
            self.classes,
            Rule((x, x), (link(x, y), *present)),
            Rule((x, z), (link(x, y), Atom(self.classes, (y, z)), present[0])),
        )
        classes = replace(classes, aggregates=(None, MIN.name))
        # The planner adds pointer jumping only to a predicate that is alone in its recursion.
        if feeds_itself and (jump := jump_rule(classes)):
            classes = replace(classes, rules=(*classes.rules, jump))
        reached = self._name()
        from_null = define(
            reached,
            Rule((x, y), (link(x, y), Condition(call("is_null", x)))),
            Rule((x, z), (Atom(reached, (x, y)), link(y, z))),
        )
        nulls = define(self.nulls, copy_rule(reached, 2), _reversed(copy_rule(reached, 2)))
        pairs = define(
            self.relation,
            copy_rule(self.links.name, 2),
            Rule((x, z), (Atom(self.relation, (x, y)), link(y, z))),
        )
        return {each.name: each for each in (classes, from_null, nulls, pairs, *self._helpers)}


class _RuleRewriter:
    def __init__(
        self, labels: _Labels, reader: Definition, rule: Rule, known: Set[Expression] | None
    ) -> None:
        """Atoms with a constant or a `known` variable stay, unless `known` is None."""
        self._labels, self._rule, self._known = labels, rule, known
        self._bag = counts_duplicates(reader.aggregates)
        self._atoms = [atom for atom, _ in signed_atoms(rule.body) if self._is_replaced(atom)]
        self._fresh = fresh_variables(rule)
        self.stuck = len(self._atoms) > _MOST_ATOMS_IN_A_BODY
        """It has an atom that labels cannot stand for."""

    def _is_replaced(self, literal: Literal) -> bool:
        if not isinstance(literal, Atom) or literal.predicate != self._labels.relation:
            return False
        known = self._known
        return known is None or all(
            isinstance(each, Variable) and each not in known for each in literal.arguments
        )

    def lists_all_pairs(self) -> bool:
        atoms, head = atoms_of(self._rule.body), self._rule.head
        ends = set(atoms[0].arguments) if len(atoms) == 1 and atoms[0] in self._atoms else set()
        return len(ends) == 2 and ends.issubset(head)

    def rules(self) -> list[Rule]:
        if not self._atoms or self.stuck:
            return [self._rule]
        self._labels.used = True
        rules = [replace(self._rule, body=body) for body in self._bodies(self._rule.body, set())]
        return rules if self._bag else [self._projected(rule) for rule in rules]

    def _bodies(self, body: Body, outer: Set[str]) -> list[Body]:
        """Bodies that share out the matches of this one."""
        visible = {*outer, *binds(*body)}
        places = Counter(each for atom in atoms_of(body) for each in atom.arguments)
        joined = {*variables(outer), *(each for each, count in places.items() if count > 1)}
        choices = (list(self._choices(literal, visible, joined)) for literal in body)
        return [sum(chosen, ()) for chosen in product(*choices)]

    def _choices(
        self, literal: Literal, visible: Set[str], joined: Set[Expression]
    ) -> Iterator[Body]:
        if isinstance(literal, Negation):
            yield tuple(negated_apart(self._bodies(literal.body, visible), visible, self._fresh))
        elif isinstance(literal, Reduction):
            body, *others = self._bodies(literal.body, visible)
            self.stuck |= bool(others)
            yield (replace(literal, body=body),)
        elif isinstance(literal, Atom) and self._is_replaced(literal):
            label = self._fresh.variable("Class")
            ends = dict.fromkeys(literal.arguments)
            yield tuple(Atom(self._labels.classes, (end, label)) for end in ends)
            if any(isinstance(end, Variable) and end not in joined for end in ends):
                yield (replace(literal, predicate=self._labels.nulls),)
        else:
            yield (literal,)

    def _projected(self, rule: Rule) -> Rule:
        """Moves each side that only selects classes into a helper, which has each class once."""
        for member in atoms_of(rule.body, [self._labels.classes]):
            end, label = member.arguments
            if end in rule.head or not any(each is member for each in rule.body):
                continue

            def ties(literal: Literal, label: Expression = label) -> Iterable[str]:
                return set(variables_of(literal)).difference(variable_names(label))

            side = next(group for group in connected(rule.body, ties) if member in group)
            rest = without(rule.body, *side)
            if occurrences(Rule((), rest))[variable_names(label)[0]] and not any(
                map(may_fail, side)
            ):
                kept = (each for each in variables(binds(*side)) if each in (*rule.head, label))
                helper = self._labels.helper(Rule(tuple(kept), tuple(side), rule.position))
                rule = replace(rule, body=(helper, *rest))
        return rule
