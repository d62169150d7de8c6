"""Computed keys: stores a side of an equality beside its atom's rows, so a join can look it up.

Before:

    same(A, B) :- a(A), b(B), lower(A) = lower(B).

After:

    b#1(B, K) :- b(B), K = attempt(lower(B)).
    same(A, B) :- a(A), b#1(B, K), lower(A) = K.

    b#2(B) :- b#1(B, K), is_null(K), fails(lower(B)).
    same(A, B) :- a(A), b#2(B), lower(A) = lower(B).

This is an index on an expression. A key that fails is an error only if the rest of the body holds,
so the rows with such a key go through the body as it was written. That *check* has no match, and
only raises the error. The cost model chooses which sides to store, if any.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from functools import cached_property

from deductdb.analysis.column_types import ColumnTypes
from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    call,
    counts_duplicates,
    fresh_predicates,
    fresh_variables,
    occurrences,
    variables,
    with_definitions,
)
from deductdb.analysis.variables import Body, FreshNames, binds, inner_bodies
from deductdb.immutable import entity
from deductdb.rewrite.context import PassContext
from deductdb.rewrite.rule_costs import RuleCosts, is_clear_gain, negated_apart
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal, Negation, Range, Reduction
from deductdb.values.aggregates import COUNT
from deductdb.values.expressions import Call, Constant, Expression, substitute, variable_names
from deductdb.values.functions import is_fallible
from deductdb.values.names import user_name

_MOST_KEYS = 12
_MOST_ASSIGNMENTS_TO_EXPAND = 4
_COST_OF_STORING_A_ROW = 3


def computed_keys(core: CoreProgram, context: PassContext) -> CoreProgram:
    # Exported SQL cannot go on after a failure. It then asks for the rules without magic sets.
    if not context.options.magic:
        return core
    chooser = KeyChooser(core, context)
    changed: dict[str, Definition] = {}
    for name, definition in core.definitions.items():
        rules: list[Rule] = []
        for rule in definition.rules:
            keyed = chooser.best(definition, rule)
            rules += keyed.rules if keyed else [rule]
            changed.update(keyed.helpers if keyed else {})
        if tuple(rules) != definition.rules:
            changed[name] = replace(definition, rules=tuple(rules))
    return with_definitions(core, changed)


@entity
class _Key:
    """One side of an equality, as a `value` that is computed from the variables of one atom."""

    equality: Condition
    side: int
    value: Expression
    atom: Atom


def _keys(body: Body) -> Iterator[_Key]:
    assigned = {each.variable.name: each.value for each in body if isinstance(each, Assignment)}
    for literal in body:
        for inner in inner_bodies(literal):
            yield from _keys(inner)
        match literal:
            case Condition(Call("=", sides)):
                for _ in range(_MOST_ASSIGNMENTS_TO_EXPAND if assigned else 0):
                    sides = tuple(substitute(each, assigned) for each in sides)
                for side, value in enumerate(sides):
                    if atom := _source(value, sides[1 - side], body):
                        yield _Key(literal, side, value, atom)


def _source(value: Expression, other: Expression, body: Body) -> Atom | None:
    """The atom that gives all the variables of a computed value, but not those of the other."""
    if isinstance(value, Call) and (names := set(variable_names(value))):
        for atom in atoms_of(body):
            own = set(binds(atom))
            if names <= own and not own.issuperset(variable_names(other)):
                return atom
    return None


class KeyChooser:
    def __init__(self, core: CoreProgram, context: PassContext) -> None:
        self.core = core
        self.costs = RuleCosts(core, context)
        self._names = fresh_predicates(core)
        self._helpers: dict[Definition, Definition] = {}

    @cached_property
    def types(self) -> ColumnTypes:
        return ColumnTypes(self.core)

    def best(self, definition: Definition, rule: Rule) -> "KeyedRule | None":
        """Starts from all the keys, and leaves out each one that does not pay."""
        keys = [key for key in _keys(rule.body) if self._can_copy(key.atom, definition)]
        if not keys:
            return None
        keys = keys[:_MOST_KEYS]
        plain = self.costs.of(definition, rule)
        if not is_clear_gain(plain, 0):
            return None
        best = KeyedRule(self, definition, rule, keys)
        for key in tuple(keys):
            fewer = [each for each in keys if each is not key]
            if fewer and (other := KeyedRule(self, definition, rule, fewer)).cost <= best.cost:
                best, keys = other, fewer
        return best if is_clear_gain(plain, best.cost) else None

    def _can_copy(self, atom: Atom, reader: Definition) -> bool:
        """Within a recursion through an aggregate, a copy would keep values that are not final."""
        members = self.costs.recursion(reader.name)
        aggregates = any(self.core.definitions[name].aggregates for name in members)
        return not (aggregates and atom.predicate in members)

    def helper(self, source: Atom, nameless: Definition) -> Definition:
        """The definition with a name. Rules that need the same one share it."""
        if nameless not in self._helpers:
            name = self._names.name(user_name(source.predicate))
            self._helpers[nameless] = replace(nameless, name=name)
        return self._helpers[nameless]


class KeyedRule:
    """A rule with some of its keys stored: its `rules`, their `helpers`, and the `cost` of all."""

    def __init__(
        self, chooser: KeyChooser, definition: Definition, rule: Rule, keys: Sequence[_Key]
    ) -> None:
        self._chooser, self._definition, self._keys = chooser, definition, keys
        self._fresh: FreshNames = fresh_variables(rule)
        self._uses = occurrences(rule)
        self.helpers: dict[str, Definition] = {}
        self.cost = 0.0
        bodies = self._bodies(rule.body, set(), counts_duplicates(definition.aggregates))
        self.rules = [replace(rule, body=body) for body in bodies]
        self.cost += chooser.costs.of(definition, self.rules[0])

    def _bodies(self, body: Body, outer: Set[str], bag: bool) -> list[Body]:
        """The body with its keys looked up, and then its checks."""
        visible = {*outer, *binds(*body)}
        tests = {id(each): each.test for each in body if isinstance(each, Condition)}
        changed: dict[int, Body] = {}
        checks: list[Body] = []
        for place, literal in enumerate(body):
            if isinstance(literal, Negation | Reduction):
                changed[place] = self._nested(literal, visible)
            elif keys := [k for k in self._keys if k.atom is literal and id(k.equality) in tests]:
                changed[place], failed = self._stored(keys, tests, bag)
                checks += ((*body[:place], each, *body[place + 1 :]) for each in failed)
        keyed: list[Literal] = []
        for place, literal in enumerate(body):
            if isinstance(literal, Condition):
                literal = replace(literal, test=tests[id(literal)])
            keyed += changed.get(place, [literal])
        return [tuple(keyed), *checks]

    def _nested(self, literal: Negation | Reduction, visible: Set[str]) -> Body:
        bag = isinstance(literal, Reduction) and counts_duplicates([literal.function])
        keyed, *checks = self._bodies(literal.body, visible, bag)
        return replace(literal, body=keyed), *negated_apart(checks, visible, self._fresh)

    def _stored(
        self, keys: Sequence[_Key], tests: dict[int, Expression], bag: bool
    ) -> tuple[Body, list[Atom]]:
        """What stands for an atom with keys, and for its rows with a failed key. Edits `tests`."""
        atom = keys[0].atom
        columns = variables(name for name in binds(atom) if bag or self._uses[name] > 1)
        stored = {
            each: self._fresh.variable("Key") for each in dict.fromkeys(k.value for k in keys)
        }
        for key in keys:
            test = tests[id(key.equality)]
            assert isinstance(test, Call)
            sides = list(test.arguments)
            sides[key.side] = stored[key.value]
            tests[id(key.equality)] = replace(test, arguments=tuple(sides))
        computing = (
            Assignment(variable, call("attempt", value) if is_fallible(value) else value)
            for value, variable in stored.items()
        )
        row = (*columns, *stored.values())
        copies: Body = ()
        if bag and atom.predicate in self._chooser.core.tables:
            # A helper is a set, so it counts a table's identical rows, and the body repeats them.
            count = self._fresh.temporary()
            rule = Rule((*row, Constant(1)), (atom, *computing))
            name = self._define(atom, rule, (*[None] * len(row), COUNT.name))
            lookup = Atom(name, (*row, count))
            copies = (Range(self._fresh.temporary(), Constant(0), count, Constant(1)),)
        else:
            lookup = Atom(self._define(atom, Rule(row, (atom, *computing))), row)
        self.cost += _COST_OF_STORING_A_ROW * self._chooser.costs.statistics(lookup.predicate).rows
        failed = []
        for value in filter(is_fallible, stored):
            signs = call("is_null", stored[value]), call("fails", value)
            rule = Rule(columns, (lookup, *map(Condition, signs)))
            failed.append(Atom(self._define(atom, rule), columns))
        return (lookup, *copies), failed

    def _define(
        self, source: Atom, rule: Rule, functions: tuple[str | None, ...] | None = None
    ) -> str:
        nameless = Definition(
            "", len(rule.head), (rule,), (), functions, self._definition.unlimited
        )
        helper = self._chooser.helper(source, nameless)
        self._chooser.costs.add(helper, self._definition)
        self.helpers[helper.name] = helper
        return helper.name
