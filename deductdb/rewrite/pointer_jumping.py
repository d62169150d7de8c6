"""Pointer jumping, for connected components that are named by their least or greatest node.

To these rules

    component(X, min(X)) :- node(X).
    component(X, min(C)) :- link(X, Y), component(Y, C).

it adds

    component(Node, min(Grandparent)) :- component(Node, Parent), component(Parent, Grandparent).

Each node points to the least node that it is known to reach. As written, a pointer moves one link
a round, so the pointers of a chain of n nodes change about n² times. But a node also reaches all
that its parent reaches, so the new rule derives nothing false, and doubles the distance each round.

This is no pass: the planner gives the rule to the fixpoint apart from the predicate's own rules.
"""

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    base_rules,
    carried_columns,
    recursive_rules,
    weight_columns,
    without,
)
from deductdb.rewrite.closures import canonical_form
from deductdb.syntax.tree import Atom
from deductdb.values.expressions import Expression, Variable


def jump_rule(definition: Definition) -> Rule | None:
    """The rule to add to a `min` or `max` that is alone in its recursion, if its values are nodes.

    They are if each recursive rule only copies the value along an edge, and each base rule starts a
    node at itself or at the other end of such an edge.
    """
    if definition.arity != 2 or len(weight_columns(definition)) != 1:
        return None
    (pointer,) = weight_columns(definition)

    def row(node: Expression, value: Expression) -> tuple[Expression, ...]:
        return (node, value) if pointer else (value, node)

    edges = set()
    for rule in recursive_rules(definition):
        atom, *others = atoms_of(rule.body, [definition.name])
        if others or pointer not in carried_columns(rule, atom):
            return None
        ends = row(rule.head[1 - pointer], atom.arguments[1 - pointer])
        edges.add(canonical_form(Rule(ends, without(rule.body, atom))))
    starts = (rule for rule in base_rules(definition) if rule.head[0] != rule.head[1])
    if any(first != second for first, second in definition.facts) or any(
        canonical_form(rule) not in edges for rule in starts
    ):
        return None
    node, parent, grandparent = map(Variable, ("Node", "Parent", "Grandparent"))
    name = definition.name
    return Rule(
        row(node, grandparent),
        (Atom(name, row(node, parent)), Atom(name, row(parent, grandparent))),
    )
