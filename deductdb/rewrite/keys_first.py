"""Finds the keys of a recursive `arg_min` or `arg_max` before it builds any of their values.

Before:

    route(Y, min(K), arg_min(Q, K)) :- route(X, D, P), road(X, Y, W), K = D + W, Q = append(P, Y).

After, in outline:

    keys(Y, min(K)) :- keys(X, D), road(X, Y, W), K = D + W.
    tight(Y, min(K), arg_min(Q, K)) :- tight(X, D, P), road(X, Y, W), K = D + W, keys(Y, K), ...
    route(Y, min(K), arg_min(Q, K)) :- tight(Y, K, Q).

So no path is built only to be beaten. `tight` gives each group its value in the first round that
reaches it, which settles ties alike on every executor, and whatever the goal binds.

A key that a cycle has improved may rest on no final key but its own, and then `tight` misses its
group. Only in that case do the rules as written run as well.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    call,
    copy_rule,
    extremum_recursions,
    facts_apart,
    group_columns,
    in_dependency_order,
    numbered,
    occurrences,
    rename_predicates,
    weight_columns,
    with_definitions,
    with_literals,
    without,
)
from deductdb.analysis.variables import map_atoms
from deductdb.rewrite.context import PassContext
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal
from deductdb.values.aggregates import COUNT, key_column
from deductdb.values.expressions import Constant
from deductdb.values.names import generated

T = TypeVar("T")


def keys_first(core: CoreProgram, _: PassContext) -> CoreProgram:
    changed: dict[str, Definition] = {}
    for definition, *others in (members.values() for members in extremum_recursions(core)):
        if not others and value_columns(definition) and group_columns(definition):
            changed |= {each.name: each for each in _in_two_stages(definition)}
    return with_definitions(core, changed)


def value_columns(definition: Definition) -> list[int]:
    """The columns of `arg_min` or `arg_max`, if their one key is the only other aggregate."""
    weights = weight_columns(definition)
    values = [at for at in weights if key_column(definition.functions, at) is not None]
    return values if len(weights) == len(values) + 1 else []


def keys_only(definition: Definition) -> Definition:
    """A predicate that has no facts, without its value columns and all that builds them."""
    values = value_columns(definition)

    def narrowed(atom: Atom) -> Atom:
        own = atom.predicate == definition.name
        return replace(atom, arguments=dropping(atom.arguments, values)) if own else atom

    rules = []
    for rule in definition.rules:
        body = map_atoms(without(rule.body, *_building(rule, values)), narrowed)
        rules.append(Rule(dropping(rule.head, values), body, rule.position))
    functions = dropping(definition.functions, values)
    return replace(definition, arity=len(functions), rules=tuple(rules), aggregates=functions)


def _in_two_stages(definition: Definition) -> list[Definition]:
    written, facts = facts_apart(definition)
    name, values = written.name, value_columns(written)
    keys, tight, missed = (generated(name, each) for each in ("keys", "tight", "missed"))
    tight_rules = []
    for rule in written.rules:
        building, best = _building(rule, values), Atom(keys, dropping(rule.head, values))
        tight_rules.append(replace(rule, body=(*without(rule.body, *building), best, *building)))
    first = rename_predicates(replace(keys_only(written), name=keys), {name: keys})
    second = rename_predicates(
        replace(written, name=tight, rules=tuple(tight_rules)), {name: tight}
    )
    sizes = [_size(first), _size(second)]
    counts = numbered("Size", 2)
    reads = (Atom(size.name, (count,)) for size, count in zip(sizes, counts, strict=True))
    again = (with_literals(rule, Atom(missed, ())) for rule in written.rules)
    return [
        *([facts] if facts.facts else []),
        first,
        second,
        *sizes,
        Definition(missed, 0, (Rule((), (*reads, Condition(call("!=", *counts)))),)),
        replace(written, rules=(copy_rule(tight, written.arity), *again)),
    ]


def _building(rule: Rule, values: Sequence[int]) -> list[Literal]:
    """The assignments that nothing needs but these columns of the head."""
    uses = occurrences(replace(rule, head=dropping(rule.head, values)))
    found: list[Literal] = []
    for literal in reversed(in_dependency_order(rule.body)):
        if isinstance(literal, Assignment) and uses[literal.variable.name] == 1:
            uses -= occurrences(Rule((literal.value,), ()))
            found.append(literal)
    return found[::-1]


def dropping(items: Sequence[T], columns: Sequence[int]) -> tuple[T, ...]:
    return tuple(item for column, item in enumerate(items) if column not in columns)


def _size(definition: Definition) -> Definition:
    rule = replace(copy_rule(definition.name, definition.arity), head=(Constant(1),))
    return Definition(generated(definition.name, "size"), 1, (rule,), (), (COUNT.name,))
