"""Factoring of a recursive sum of products that is bound at the end which its rules move.

Before, with a row for each part below the bike and each of its own components:

    needs(A, C, sum(Q)) :- uses(A, C, Q).
    needs(A, C, sum(Q * N)) :- uses(A, M, Q), needs(M, C, N).
    ?- needs(bike, C, N).

After, with a row for each part:

    weights(bike, sum(1)).
    weights(M, sum(W * Q)) :- weights(A, W), uses(A, M, Q).
    needs(bike, C, sum(W * Q)) :- weights(A, W), uses(A, C, Q).

Multiplying out is exact only for integers and decimals, so the new rules fail on a float. They also
add up the magnitudes of the products, and so overflow wherever the old ones might. They may meet a
cycle that the old ones do not need. After any error, the rules as written must be run instead.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial, reduce

from deductdb.analysis.column_types import ColumnTypes, types_of
from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    call,
    fresh_variables,
    group_columns,
    guarded,
    numbered,
    occurrences,
    recursions,
    with_definitions,
    without,
)
from deductdb.analysis.variables import Body, binds, signed_atoms, variables_of
from deductdb.immutable import immutable
from deductdb.syntax.tree import Assignment, Atom, Condition
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names
from deductdb.values.names import generated, is_generated

_ONE = Constant(1)
_MOST_FACTS = 16


@immutable
class Summand:
    """A rule that adds a product to each sum: its factors, times that sum of any recursive atom."""

    rule: Rule
    recursive: Atom | None
    rest: Body
    """The body without that atom and the products."""
    factors: Mapping[int, Sequence[Expression]]
    """By the column of the sum."""

    def factor_types(self, types: ColumnTypes, column: int) -> set[str]:
        scope = types.scope(self.rule.body, {})
        return {kind for each in self.factors[column] for kind in types_of(each, scope).members}


def summands(definition: Definition, types: ColumnTypes) -> list[Summand] | None:
    """The rules of a recursion that is linear in its sums, unless it is known to add floats."""
    functions = definition.functions
    if set(functions) != {None, "sum"}:
        return None
    sums = [column for column, function in enumerate(functions) if function]
    facts = [Rule(tuple(map(Constant, fact)), ()) for fact in definition.facts[:_MOST_FACTS]]
    found = []
    for rule in (*facts, *definition.rules):
        summand = _summand(definition.name, rule, sums)
        if not summand or any("float" in summand.factor_types(types, each) for each in sums):
            return None
        found.append(summand)
    return found if len(facts) == len(definition.facts) else None


def _summand(name: str, rule: Rule, sums: Sequence[int]) -> Summand | None:
    atoms = atoms_of(rule.body, [name])
    if not atoms:
        return Summand(rule, None, rule.body, {column: [rule.head[column]] for column in sums})
    atom, uses = atoms[0], occurrences(rule)
    assignments: dict[Expression, Assignment] = {
        each.variable: each for each in rule.body if isinstance(each, Assignment)
    }
    rest, factors = without(rule.body, atom), {}
    for column in sums:
        total, value = atom.arguments[column], rule.head[column]
        if not all(isinstance(each, Variable) and uses[each.name] == 2 for each in (total, value)):
            return None
        if value in assignments:
            rest, value = without(rest, assignments[value]), assignments[value].value
        parts = _factors(value)
        if total not in parts:
            return None
        factors[column] = [part for part in parts if part != total]
    return Summand(rule, atom, rest, factors) if len(atoms) == 1 else None


def _factors(value: Expression) -> list[Expression]:
    if isinstance(value, Call) and value.function == "*":
        return [factor for argument in value.arguments for factor in _factors(argument)]
    return [value]


def exact_product(start: Expression | None, factors: Iterable[Expression]) -> Expression:
    """It fails if one of the factors is a float."""
    checked = [
        each if isinstance(each, Call) and each.function == "exact" else call("exact", each)
        for each in factors
    ]
    return reduce(partial(call, "*"), [start, *checked] if start else checked)


def with_head(rule: Rule, keys: Sequence[Expression], values: Sequence[Expression]) -> Rule:
    """The rule with another head, whose last columns are computed."""
    fresh = fresh_variables(rule)
    computed = [Assignment(fresh.temporary(), value) for value in values]
    head = (*keys, *(each.variable for each in computed))
    return Rule(head, (*rule.body, *computed), rule.position)


def factor_totals(core: CoreProgram, notes: list[str]) -> CoreProgram | None:
    """A program that gives the same answers or fails, if there is a total to factor."""
    alone = [each for members in recursions(core) if len(members) == 1 for each in members.values()]
    totals = [each for each in alone if "sum" in each.functions]
    if not totals:
        return None
    types = ColumnTypes(core)
    changed: dict[str, Definition] = {}
    for definition in totals:
        rules = summands(definition, types)
        if rules and (start := _start(core, definition, rules)):
            changed |= {each.name: each for each in _factored(definition, rules, start, types)}
            notes.append(
                f"{definition.name} is totalled from its bound end (factoring); after a float, "
                "an overflow or a cycle, the rules are run as written"
            )
    return with_definitions(core, changed) if changed else None


def holds_weights(name: str, core: CoreProgram) -> bool:
    """Whether a predicate is one of weights. Its only reader is linear, and guards its own sums."""
    return any(name == generated(other, "weights") for other in core.definitions)


def _start(
    core: CoreProgram, definition: Definition, rules: Sequence[Summand]
) -> dict[int, Expression]:
    """The constant that all readers give to each column that the rules move, if they do."""
    steps = [(each, each.recursive) for each in rules if each.recursive]
    moved = [
        column
        for column in group_columns(definition)
        if not all(_carries(each.rule, atom, column) for each, atom in steps)
    ]
    for each, atom in steps:
        ends = (part[column] for part in (each.rule.head, atom.arguments) for column in moved)
        if not set(binds(*each.rest)).issuperset(variable_names(*ends)):
            return {}
    starts = {
        tuple(atom.arguments[column] for column in moved)
        for other in core.definitions.values()
        for rule in (other.rules if other is not definition else ())
        for atom, _ in signed_atoms(rule.body)
        if atom.predicate == definition.name
    }
    if len(starts) != 1 or any(goal.predicate == definition.name for goal in core.goals):
        return {}
    [start] = starts
    return {} if variable_names(*start) else dict(zip(moved, start, strict=True))


def _carries(rule: Rule, atom: Atom, column: int) -> bool:
    value = rule.head[column]
    unread = isinstance(value, Variable) and occurrences(rule)[value.name] == 2
    return unread and value == atom.arguments[column]


def _factored(
    definition: Definition,
    rules: Sequence[Summand],
    start: Mapping[int, Expression],
    types: ColumnTypes,
) -> list[Definition]:
    weights, totals = (generated(definition.name, part) for part in ("weights", "totals"))
    groups, sums = group_columns(definition), list(rules[0].factors)
    bases = [each for each in rules if not each.recursive]
    decimal = all("decimal" in each.factor_types(types, at) for each in bases for at in sums)
    # Decimals do not overflow, so they need no magnitudes.
    width = len(sums) * (1 if decimal else 2)
    one = Constant(Decimal(1)) if decimal else _ONE
    derived: dict[str, list[Rule]] = {
        weights: [Rule((*start.values(), *[one] * width), (), rules[0].rule.position)],
        totals: [],
    }
    for each in rules:
        head, fresh = each.rule.head, fresh_variables(each.rule)
        before = [fresh.temporary() for _ in range(width)]
        rule = replace(each.rule, body=_unguarded(each.rest, definition.name))
        rule = guarded(rule, weights, [head[column] for column in start], fresh, after=before)
        factors = [each.factors[column] for column in sums]
        factors += [[*map(_magnitude, own)] for own in factors]
        values = list(map(exact_product, before, factors))
        if each.recursive:
            keys = [each.recursive.arguments[column] for column in start]
        else:
            keys = [start.get(column, head[column]) for column in groups]
        derived[weights if each.recursive else totals].append(with_head(rule, keys, values))

    def summed(name: str, keys: int) -> Definition:
        functions = (*[None] * keys, *["sum"] * width)
        return Definition(name, keys + width, tuple(derived[name]), (), functions)

    columns, magnitudes = numbered("X", definition.arity), numbered("M", width - len(sums))
    atom = Atom(totals, (*(columns[column] for column in (*groups, *sums)), *magnitudes))
    # The tests hold, and keep a database from leaving out sums that nothing reads.
    tests = (Condition(call(">", each, Constant(0))) for each in magnitudes)
    answer = Rule(columns, (atom, *tests), rules[0].rule.position)
    return [
        summed(weights, len(start)),
        summed(totals, len(groups)),
        Definition(definition.name, definition.arity, (answer,)),
    ]


def _unguarded(body: Body, name: str) -> Body:
    """Without the magic guard, which holds for every group that has a weight."""
    for guard in atoms_of(body, [generated(name, "magic")]):
        listed = set(binds(guard))
        rest = tuple(each for each in body if listed.isdisjoint(variables_of(each)))
        if all(map(is_generated, listed)) and len(body) - len(rest) == 1 + len(listed):
            return rest
    return body


def _magnitude(factor: Expression) -> Expression:
    return call("greatest", call("coalesce", call("abs", factor), _ONE), _ONE)
