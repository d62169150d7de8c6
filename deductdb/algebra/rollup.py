"""Plans recursion through totals.

The rules without their values, the skeleton, find the groups that may exist and which of them
needs which. The rules themselves then run for the groups of one level at a time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from deductdb.algebra.fixpoint import audits_of, define, plan_fixpoint, plan_once
from deductdb.algebra.lowering import lower_rule
from deductdb.algebra.plan import LEVEL, Level, RollUp, Step
from deductdb.algebra.termination import invention
from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.dataflow import solve
from deductdb.analysis.rules import (
    atoms_of,
    call,
    counts_duplicates,
    equality,
    facts_apart,
    fresh_variables,
    group_columns,
    in_dependency_order,
    occurrences,
    ranges_as_tests,
)
from deductdb.analysis.variables import binds, needs
from deductdb.cost.cardinality import Cardinalities
from deductdb.cost.statistics import Distribution, Statistics
from deductdb.errors import ProgramError
from deductdb.syntax.tree import Atom, Condition, Literal
from deductdb.values.expressions import Expression, Parameter, Variable, variable_names
from deductdb.values.names import generated, user_name

_MOST_NULL_CASES = 3
"""The key columns for which a rule gets a case with null and a case without."""

_Keys = Mapping[str, Sequence[int]]
"""The columns of each member that do not depend on a total."""


def plan_roll_up(stratum: Sequence[Definition], statistics: Cardinalities) -> list[Step]:
    members, facts = zip(*map(facts_apart, stratum), strict=True)
    steps: list[Step] = []
    for each in facts:
        if each.facts:
            statistics.add([each])
            steps.append(plan_once(each, statistics))
    keys = _key_columns(members)
    groups = [_groups(each, keys) for each in members]
    statistics.add(groups, recursive=True)
    skeleton = plan_fixpoint(groups, statistics, "seminaive")
    # Without its tests on totals, the skeleton may fail for bindings that the rules reject.
    steps.append(replace(skeleton, seeds=tuple(replace(s, audits=tuple) for s in skeleton.seeds)))
    levels = []
    for each in members:
        needed = list(_needs(each, keys))
        for definition, _ in needed:
            statistics.add([definition])
            steps.append(replace(plan_once(definition, statistics), audits=tuple))
        levels.append(_level(each, keys, [(d.name, other) for d, other in needed], statistics))
    plain = [each for each in members if not each.aggregates]
    places = (rule.position for each in members for rule in each.rules if atoms_of(rule.body, keys))
    return [*steps, RollUp(tuple(levels), invention(plain)[0] != "nothing", next(places))]


def _key_columns(members: Sequence[Definition]) -> _Keys:
    def transfer(item: tuple[Definition, Rule], keys: _Keys) -> Iterator[tuple[str, list[int]]]:
        member, rule = item
        known = set(binds(*_skeleton(rule, keys)))
        kept = [i for i in keys[member.name] if known.issuperset(variable_names(rule.head[i]))]
        if member.aggregates and (lost := set(keys[member.name]).difference(kept)):
            raise _unknown_group(member, rule, min(lost))
        yield member.name, kept

    keys = {each.name: group_columns(each) for each in members}
    rules = ((each, rule) for each in members for rule in each.rules)
    return solve(keys, rules, transfer, lambda old, new: new)


def _unknown_group(definition: Definition, rule: Rule, column: int) -> ProgramError:
    return ProgramError(
        f"the group of {user_name(definition.name)} depends on a total of its own recursion, so "
        "there is no telling when a group is complete",
        getattr(rule.head[column], "position", None) or rule.position,
        "group by the total in a rule outside the recursion",
    )


def _key(arguments: Sequence[Expression], name: str, keys: _Keys) -> tuple[Expression, ...]:
    return tuple(arguments[index] for index in keys[name])


def _skeleton(rule: Rule, keys: _Keys) -> tuple[Literal, ...]:
    """The body over the groups of the members, without the literals that need a total."""
    body = ranges_as_tests(rule.body, ())
    visible, known = set(binds(*body)), set[str]()
    kept = []
    for literal in in_dependency_order(body):
        if isinstance(literal, Atom) and (name := literal.predicate) in keys:
            literal = Atom(generated(name, "groups"), _key(literal.arguments, name, keys))
        if known.issuperset(needs(literal, visible)):
            known.update(binds(literal))
            kept.append(literal)
    return tuple(kept)


def _groups(member: Definition, keys: _Keys) -> Definition:
    name = member.name
    rules = (Rule(_key(r.head, name, keys), _skeleton(r, keys), r.position) for r in member.rules)
    always = ((),) if member.aggregates and not keys[name] else ()
    return Definition(
        generated(name, "groups"), len(keys[name]), tuple(rules), always, None, member.unlimited
    )


def _needs(member: Definition, keys: _Keys) -> Iterator[tuple[Definition, str]]:
    """For each member that this one reads, the relation of (own key..., its key...)."""
    rules: dict[str, list[Rule]] = {}
    for rule in member.rules:
        for atom in atoms_of(rule.body, keys):
            head = _key(rule.head, member.name, keys) + _key(atom.arguments, atom.predicate, keys)
            rules.setdefault(atom.predicate, []).append(
                Rule(head, _skeleton(rule, keys), rule.position)
            )
    for other, own in rules.items():
        yield Definition(_needs_name(member.name, other), len(own[0].head), tuple(own)), other


def _needs_name(member: str, other: str) -> str:
    return generated(member, f"needs#{other}")


def _level(
    member: Definition, keys: _Keys, needed: Sequence[tuple[str, str]], statistics: Cardinalities
) -> Level:
    name, bag = member.name, counts_duplicates(member.aggregates)
    groups = statistics(generated(name, "groups"))
    one_level = (Distribution.uniform(1), *groups.columns)
    statistics.known[generated(name, "levels")] = Statistics(groups.rows, one_level)
    rules = (each for rule in member.rules for each in _at_level(name, rule, keys))
    branches = [lower_rule(rule, statistics, bag=bag, first=0) for rule in rules]
    step = define(member, branches, audits_of(member, statistics))
    return Level(
        step, len(keys[name]), generated(name, "groups"), tuple(needed), generated(name, "levels")
    )


def _at_level(name: str, rule: Rule, keys: _Keys) -> Iterator[Rule]:
    """The rule for the groups of the current level, in cases that share no match."""
    fresh = fresh_variables(rule)
    key = _key(rule.head, name, keys)
    alike: list[list[Expression]] = [[part, fresh.variable("K")] for part in key]
    guides = [Atom(generated(name, "levels"), (Parameter(LEVEL), *(each[1] for each in alike)))]
    computed = not set(binds(*atoms_of(rule.body))).issuperset(variable_names(*key))
    # A computed key leads to no atom, but the groups that it needs do.
    for atom in atoms_of(rule.body, keys)[:1] if computed else ():
        alike += ([part] for part in _key(atom.arguments, atom.predicate, keys))
        columns = tuple(fresh.variable("K") for _ in alike)
        guides.append(Atom(_needs_name(name, atom.predicate), columns))
        for each, column in zip(alike, columns, strict=True):
            each.append(column)
    joined = occurrences(Rule((), tuple(atoms_of(rule.body))))
    cases = []
    for index, each in enumerate(alike):
        nullable = not (isinstance(each[0], Variable) and joined[each[0].name] > 1)
        cases.append(_ways_to_be_alike(each, nullable, apart=index < _MOST_NULL_CASES))
    for case in product(*cases):
        tests = (test for way in case for test in way)
        yield replace(rule, body=(*guides, *tests, *rule.body))


def _ways_to_be_alike(
    values: Sequence[Expression], nullable: bool, apart: bool
) -> list[list[Condition]]:
    """Null names a group too, but only equality is a lookup. So they are best kept apart."""
    equal = [equality(value, values[-1]) for value in values[:-1]]
    if not nullable:
        return [equal]
    nulls = [Condition(call("is_null", value)) for value in values]
    if apart:
        return [equal, nulls]
    ways = (call("and", *(each.test for each in way)) for way in (equal, nulls))
    return [[Condition(call("or", *ways))]]
