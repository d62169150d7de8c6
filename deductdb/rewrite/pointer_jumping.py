"""Components by their least or greatest node: a label can jump to its own label.

Passed from neighbour to neighbour, the labels of a chain change quadratically often. But where a
label is a node that reaches its holder, so does that node's label, and each jump doubles the way.
"""

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import atoms_of, weight_columns, without
from deductdb.rewrite.closures import base_rules, carried_columns, recursive_rules, shape
from deductdb.syntax.tree import Atom
from deductdb.values.expressions import Expression, Variable


def jump_rule(definition: Definition) -> Rule | None:
    """For a `min` or `max` alone in its recursion, a rule that changes no answer."""
    if definition.arity != 2 or len(weight_columns(definition)) != 1:
        return None
    (label,) = weight_columns(definition)

    def row(node: Expression, value: Expression) -> tuple[Expression, ...]:
        return (node, value) if label else (value, node)

    edges = set()
    for rule in recursive_rules(definition):
        atom, *others = atoms_of(rule.body, [definition.name])
        if others or label not in carried_columns(rule, atom):
            return None
        ends = row(rule.head[1 - label], atom.arguments[1 - label])
        edges.add(shape(Rule(ends, without(rule.body, atom))))
    starts = (rule for rule in base_rules(definition) if rule.head[0] != rule.head[1])
    if any(first != second for first, second in definition.facts) or any(
        shape(rule) not in edges for rule in starts
    ):
        return None
    node, near, far = map(Variable, ("Node", "Label", "Next"))
    name = definition.name
    return Rule(row(node, far), (Atom(name, row(node, near)), Atom(name, row(near, far))))
