"""Lowering: a rule's body becomes a left-deep pipeline of operators.

The cost model orders the joins. Each test runs as soon as its variables are bound, and atoms whose
variables nothing else uses become semijoins.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Literal as OneOf

from deductdb.algebra.plan import (
    AntiJoin,
    Expand,
    Extend,
    Join,
    Operator,
    Part,
    Project,
    Reduce,
    Scan,
    Select,
    SemiJoin,
    Unit,
)
from deductdb.analysis.core import Rule
from deductdb.analysis.rules import (
    call,
    connected,
    counts_duplicates,
    may_fail,
    occurrences,
    ranges_as_tests,
)
from deductdb.analysis.variables import Body, binds, needs
from deductdb.cost.join_order import JoinOrder, StatisticsOf, order_joins
from deductdb.cost.selectivity import Bindings
from deductdb.immutable import entity
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal, Negation, Range, Reduction
from deductdb.values.expressions import Call, Expression, Variable, variable_names
from deductdb.values.names import generated, user_name

_Wanted = OneOf["every match", "each row", "one match"]

_CHEAPEST_FIRST = {Condition: 0, Assignment: 1, Negation: 2, Reduction: 3}
_MOST_TO_ORDER = 20


def lower_rule(
    rule: Rule,
    statistics: StatisticsOf,
    *,
    bag: bool = False,
    first: int | None = None,
    parts: Mapping[int, Part] | None = None,
    avoided: Container[int] = (),
) -> Project:
    """The branch for a rule. It keeps every match if `bag`.

    `first` and the keys of `parts` are places in the body: the atom that is scanned before all
    else, and those that read only a part of their relation.
    """
    items = _items(rule.body, (), parts or {})
    leader = None if first is None else items[first]
    outputs = variable_names(*rule.head)
    branch = _Branch(rule, statistics)
    order = branch.order(items, Bindings(), leader, avoided)
    pipeline = _Pipeline(branch, items, order, outputs, "every match" if bag else "each row")
    operator = pipeline.build(leader)
    replan = partial(lower_rule, rule, bag=bag, first=first, parts=parts)
    choice = replan if branch.has_choice else None
    return Project(operator, rule.head, rule.position, branch.cost, choice, order.prefixes)


@entity
class _Item:
    """A literal that waits for its place."""

    literal: Literal
    needs: frozenset[str]
    names: tuple[str, ...]
    """The variables that it needs or binds."""
    fallible: bool
    part: Part


def _items(body: Body, outer: Iterable[str], parts: Mapping[int, Part]) -> list[_Item]:
    body = ranges_as_tests(body, outer)
    visible = {*outer, *binds(*body)}
    items = []
    for index, literal in enumerate(body):
        needed = needs(literal, visible)
        names = (*needed, *binds(literal))
        part = parts.get(index, "all")
        items.append(_Item(literal, frozenset(needed), names, may_fail(literal), part))
    return items


class _Branch:
    """What a pipeline shares with those nested in it."""

    def __init__(self, rule: Rule, statistics: StatisticsOf) -> None:
        self._statistics = statistics
        self.cost = 0.0
        self.has_choice = False
        self.occurrences = occurrences(rule)
        self._numbers = count(1)

    def order(
        self,
        items: Sequence[_Item],
        start: Bindings,
        leader: _Item | None,
        avoided: Container[int] = (),
    ) -> JoinOrder:
        body = tuple(item.literal for item in items)
        first = leader.literal if leader else None
        order = order_joins(body, self._statistics, start, first=first, avoided=avoided)
        self.cost += order.cost
        self.has_choice |= len(order.steps) - bool(leader) > 1
        return order

    def column(self, stem: str = "") -> str:
        return generated(user_name(stem), f"c{next(self._numbers)}")


class _Pipeline:
    """Places whatever can only drop rows, then the next join of the order, and so on."""

    def __init__(
        self,
        branch: _Branch,
        items: Sequence[_Item],
        order: JoinOrder,
        outputs: Iterable[str],
        wanted: _Wanted,
        outer: Iterable[str] | None = None,
    ) -> None:
        self._branch = branch
        self._pending = list(items)
        self._order = order
        self._places = {id(step.literal): place for place, step in enumerate(order.steps)}
        self._outputs = set(outputs)
        self._wanted = wanted
        self._nested = outer is not None
        self._bound = set(outer or ())
        self._operator: Operator = Unit()

    def build(self, leader: _Item | None = None) -> Operator:
        if leader:
            self._join(leader, leads=True)
        while self._pending:
            self._place_next()
        return self._operator

    def _place_next(self) -> None:
        ready = [item for item in self._pending if item.needs <= self._bound]
        simple = [item for item in ready if type(item.literal) in _CHEAPEST_FIRST]
        least = min(map(_expense, simple), default=None)
        cheapest = [item for item in simple if _expense(item) == least]
        if cheapest and not cheapest[0].fallible:
            self._apply_all(cheapest)
        elif group := self._existential_group():
            self._require(group)
        elif atom := next(filter(self._is_fully_bound, ready), None):
            self._join(atom)
        elif cheapest:
            self._apply_all(cheapest)
        else:
            self._generate(ready)

    def _apply_all(self, items: Sequence[_Item]) -> None:
        """A value that is bound may let a test go first, so a few binders go one at a time."""
        singly = binds(items[0].literal) and len(items) <= _MOST_TO_ORDER
        for item in items[:1] if singly else items:
            self._apply(item)

    def _is_fully_bound(self, item: _Item) -> bool:
        return isinstance(item.literal, Atom) and self._bound.issuperset(item.names)

    def _generate(self, ready: Sequence[_Item]) -> None:
        item = min(ready, key=lambda each: self._places[id(each.literal)])
        if isinstance(item.literal, Atom):
            self._join(item)
        else:
            self._apply(item)

    def _equated(self) -> dict[str, tuple[_Item, Expression]]:
        """The unbound variables that a test equates with a value that is known by now."""
        found: dict[str, tuple[_Item, Expression]] = {}
        for item in self._pending:
            match item.literal:
                case Condition(Call("=", (left, right))):
                    for variable, value in ((left, right), (right, left)):
                        free = isinstance(variable, Variable) and variable.name not in self._bound
                        if free and self._bound.issuperset(variable_names(value)):
                            found.setdefault(variable_names(variable)[0], (item, value))
        return found

    def _existential_group(self) -> list[_Item]:
        """Literals whose new variables nothing else uses, so that one match of them is enough."""
        loops = any(isinstance(item.literal, Atom | Range) for item in self._pending)
        if self._wanted == "every match" or not loops:
            return []
        for group in connected(self._pending, self._unbound):
            if self._wanted == "one match" and len(group) == len(self._pending):
                break
            used = any(not self._outputs.isdisjoint(self._unbound(item)) for item in group)
            if not used and not any(item.fallible for item in group):
                return group
        return []

    def _unbound(self, item: _Item) -> list[str]:
        return [name for name in item.names if name not in self._bound]

    def _require(self, group: Sequence[_Item]) -> None:
        self._pending = [item for item in self._pending if item not in group]
        inner = _Pipeline(self._branch, group, self._order, (), "one match", self._bound)
        self._operator = SemiJoin(self._operator, inner.build())

    def _apply(self, item: _Item) -> None:
        self._pending.remove(item)
        match item.literal:
            case Condition(test):
                self._operator = Select(self._operator, test)
            case Negation(body):
                self._operator = AntiJoin(self._operator, self._inner(body, (), "one match"))
            case Assignment() | Range() | Reduction() as binder:
                self._bind(binder)

    def _inner(self, body: Body, outputs: Iterable[str], wanted: _Wanted) -> Operator:
        items = _items(body, self._bound, {})
        order = self._branch.order(items, self._matches_so_far(), None)
        return _Pipeline(self._branch, items, order, outputs, wanted, self._bound).build()

    def _matches_so_far(self) -> Bindings:
        steps, result = self._order.steps, self._order.result
        ahead = (self._places.get(id(item.literal), len(steps)) for item in self._pending)
        place = min(ahead, default=len(steps))
        rows = steps[place].before.rows if place < len(steps) else result.rows
        return Bindings(rows, {name: result.of(Variable(name)) for name in self._bound})

    def _bind(self, binder: Assignment | Range | Reduction) -> None:
        name = binder.variable.name
        column = self._branch.column(name) if name in self._bound else name
        if isinstance(binder, Assignment):
            self._operator = Extend(self._operator, column, binder.value)
        elif isinstance(binder, Range) and (place := self._place_of_key(name)):
            within = call("<", binder.variable, binder.stop)
            self._operator = Select(Extend(self._operator, column, place), within)
        elif isinstance(binder, Range):
            self._operator = Expand(self._operator, column, binder.start, binder.stop, binder.step)
        else:
            self._operator = self._reduce(binder, column)
        if column != name:
            self._operator = Select(self._operator, call("=", Variable(column), binder.variable))
        self._bound.add(name)

    def _place_of_key(self, name: str) -> Expression | None:
        """For the loop of an `entry` whose key is known, the one place that can match."""
        item, value = self._equated().get(name, (None, None))
        if item and isinstance(value, Call) and value.function == "place_of_key":
            self._pending.remove(item)
            return value
        return None

    def _reduce(self, reduction: Reduction, column: str) -> Reduce:
        value, function = reduction.value, reduction.function
        wanted: _Wanted = "every match" if counts_duplicates([function]) else "each row"
        inner = self._inner(reduction.body, variable_names(value), wanted)
        if isinstance(value, Variable) and value.name not in self._bound:
            argument = value.name
        else:
            argument = self._branch.column()
            inner = Extend(inner, argument, value)
        return Reduce(self._operator, inner, column, function, argument, reduction.position)

    def _join(self, item: _Item, leads: bool = False) -> None:
        self._pending.remove(item)
        new = self._unbound(item)
        right, keys = self._scan(item)
        if not leads:
            right = self._use_equalities(new, right, keys)
        right = self._push_tests(set(new), right)
        if isinstance(self._operator, Unit) and not self._nested:
            self._operator = right
        elif self._only_filters(new):
            self._operator = SemiJoin(self._operator, Join(Unit(), right, tuple(keys)))
        else:
            self._operator = Join(self._operator, right, tuple(keys))
        self._bound.update(new)

    def _only_filters(self, new: Sequence[str]) -> bool:
        if self._wanted == "every match" or (self._wanted == "one match" and not self._pending):
            return False
        return self._outputs.union(*(item.names for item in self._pending)).isdisjoint(new)

    def _scan(self, item: _Item) -> tuple[Scan | Select, list[tuple[str, str]]]:
        """An atom's scan under its own selections, and the keys that join it to the left."""
        assert isinstance(item.literal, Atom)
        columns: list[str | None] = []
        keys, tests = [], []
        seen: dict[str, str] = {}
        for argument in item.literal.arguments:
            column: str | None
            if not isinstance(argument, Variable):
                column = self._branch.column()
                tests.append(call("=", Variable(column), argument))
            elif (name := argument.name) in seen:
                column = self._branch.column(name)
                tests.append(call("=", Variable(column), Variable(seen[name])))
            elif name in self._bound:
                column = seen[name] = self._branch.column(name)
                keys.append((name, column))
            elif self._branch.occurrences[name] > 1:
                column = seen[name] = name
            else:
                column = None
            columns.append(column)
        right: Scan | Select = Scan(item.literal.predicate, tuple(columns), item.part)
        for test in tests:
            right = Select(right, test)
        return right, keys

    def _use_equalities(
        self, new: Sequence[str], right: Scan | Select, keys: list[tuple[str, str]]
    ) -> Scan | Select:
        """Turns `X = value` into a lookup on the atom that binds X."""
        for name, (item, value) in self._equated().items():
            if name not in new:
                continue
            self._pending.remove(item)
            if isinstance(value, Variable):
                keys.append((value.name, name))
            elif isinstance(value, Call):
                column = self._branch.column(name)
                self._operator = Extend(self._operator, column, value)
                keys.append((column, name))
            else:
                right = Select(right, call("=", Variable(name), value))
        return right

    def _push_tests(self, own: set[str], right: Scan | Select) -> Scan | Select:
        for item in list(self._pending):
            if isinstance(item.literal, Condition) and not item.fallible and item.needs <= own:
                self._pending.remove(item)
                right = Select(right, item.literal.test)
        return right


def _expense(item: _Item) -> tuple[bool, int]:
    return item.fallible, _CHEAPEST_FIRST[type(item.literal)]
