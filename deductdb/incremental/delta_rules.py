"""The rewrite that makes delta rules: for each atom of a rule, one that starts from its changes.

    live(V, P) :- live(V, Q), flow(P, Q), not def(V, P).

gives, where `r#delta` is some rows of `r`:

    live(V, P) :- live#delta(V, Q), flow(P, Q), not def(V, P).
    live(V, P) :- flow#delta(P, Q), live(V, Q), not def(V, P).
    live(V, P) :- def#delta(A, B), V = A, P = B, live(V, Q), flow(P, Q), not def(V, P).

On the old state of the other atoms, they find every row that may have lost a derivation. On the new
state, they find every row that has gained one. A last rule finds which rows can still be derived:

    live(V, P) :- live#delta(A, B), V = A, P = B, live(V, Q), flow(P, Q), not def(V, P).
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from deductdb.analysis.core import Rule
from deductdb.analysis.rules import equality, fresh_variables
from deductdb.analysis.variables import Body, binds, substitute_body, variables_of
from deductdb.immutable import immutable
from deductdb.syntax.tree import Atom, Condition, Negation, Reduction
from deductdb.values.expressions import Variable
from deductdb.values.names import generated

_BOTH = frozenset((True, False))


@immutable
class DeltaRule:
    rule: Rule
    """Its first literal is the atom that reads the changed rows."""
    changed: str
    """The relation that they are rows of."""
    signs: frozenset[bool]
    """True if rows that it gains can add derivations, and False if they can take some away."""


def delta_name(relation: str) -> str:
    return generated(relation, "delta")


def delta_rules(rule: Rule) -> Iterator[DeltaRule]:
    for place, literal in enumerate(rule.body):
        if isinstance(literal, Atom):
            leader = replace(literal, predicate=delta_name(literal.predicate))
            body = (leader, *rule.body[:place], *rule.body[place + 1 :])
            yield DeltaRule(replace(rule, body=body), literal.predicate, frozenset([True]))
        elif isinstance(literal, Negation | Reduction):
            for atom, siblings, signs in _nested_atoms(literal, frozenset([True])):
                yield DeltaRule(_led_by_nested(rule, atom, siblings), atom.predicate, signs)


def _nested_atoms(
    outer: Negation | Reduction, signs: frozenset[bool]
) -> Iterator[tuple[Atom, Body, frozenset[bool]]]:
    signs = frozenset(not sign for sign in signs) if isinstance(outer, Negation) else _BOTH
    for literal in outer.body:
        if isinstance(literal, Atom):
            yield literal, outer.body, signs
        elif isinstance(literal, Negation | Reduction):
            yield from _nested_atoms(literal, signs)


def _led_by_nested(rule: Rule, atom: Atom, siblings: Body) -> Rule:
    """The whole rule, for the bindings under which a changed row could match a nested atom.

    The leader has variables of its own, so where it holds 1 and the body 1.0, the head gets 1.0.
    """
    fresh, outer = fresh_variables(rule), set(binds(*rule.body))
    own = {name: fresh.variable(name) for name in binds(atom)}
    known = outer.union(own)
    tests = (t for t in siblings if isinstance(t, Condition) and known.issuperset(variables_of(t)))
    leading = substitute_body((replace(atom, predicate=delta_name(atom.predicate)), *tests), own)
    links = (equality(Variable(name), copy) for name, copy in own.items() if name in outer)
    return replace(rule, body=(*leading, *links, *rule.body))


def restricted(rule: Rule, relation: str, arity: int, columns: Mapping[int, int]) -> Rule:
    """The rule for just the heads that agree with a row of a relation, whose atom comes first.

    `columns` maps those of the head to those of the relation. Null agrees with nothing.
    """
    fresh = fresh_variables(rule)
    row = tuple(fresh.variable("M") for _ in range(arity))
    links = (equality(rule.head[own], row[other]) for own, other in columns.items())
    return replace(rule, body=(Atom(relation, row), *links, *rule.body))
