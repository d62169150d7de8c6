"""What a predicate costs to derive in full, and for only the values that an atom asks for.

Passing a binding on is not always a gain. For `within(Folder, Above)` with both ends known, walking
up from the one folder is cheaper than walking down from a hundred, and passing on both multiplies
them. So each adornment that the known variables allow is estimated, and the cheapest is taken.
"""

from collections.abc import Container, Iterator
from math import log2, prod

from deductdb.analysis.core import Definition
from deductdb.analysis.rules import atoms_of, without
from deductdb.analysis.variables import Body, inner_bodies
from deductdb.cost.cardinality import ROUNDS
from deductdb.cost.join_order import ExtraCost, JoinOrder, is_hurried, order_joins
from deductdb.cost.selectivity import Bindings
from deductdb.cost.statistics import Distribution, Statistics
from deductdb.immutable import immutable
from deductdb.rewrite.magic.adornment import (
    Adornment,
    Demand,
    Mode,
    adornment_of,
    bound_columns,
)
from deductdb.rewrite.magic.context import MagicContext
from deductdb.syntax.tree import Atom
from deductdb.values.expressions import Constant, Variable
from deductdb.values.names import generated

RELUCTANCE = 5000.0
"""The cost of leaving a binding unused. With it, bindings are passed on even in a small program,
which then meets no error in rows that it did not ask for."""

_COST_OF_A_RULE = 20.0
"""What even a rule with no rows takes to run."""
_DEEPEST = 12
"""Below so many calls, a demand is taken to cost its share of the full predicate."""
_WIDEST_DEMAND = 0.3
"""A list of more than this share of a large predicate's values is not worth passing on."""
_FEW_VALUES = 100


@immutable
class DemandEstimate:
    adornment: Adornment
    cost: float
    reached: float
    """The values that are asked for, with those that a recursion asks for in turn."""
    factored: bool = False
    """Following each value on its own is cheaper than sharing what they reach."""


class DemandCosts:
    def __init__(self, context: MagicContext, full: Container[str]) -> None:
        """The predicates of `full` are derived in full anyway, so reading them costs nothing."""
        self._context, self._full = context, full
        self._statistics = context.statistics
        self._in_full: dict[str, float] = {}
        self._estimates: dict[tuple[str, Adornment, int], DemandEstimate] = {}
        self._open: list[str] = []

    def is_free(self, predicate: str) -> bool:
        definition = self._context.definitions.get(predicate)
        return not (definition and definition.rules) or predicate in self._full

    def statistics_of(self, relation: str) -> Statistics:
        """Indexing a part of a predicate is counted as a part of deriving it."""
        if self.is_free(relation):
            return self._statistics(relation)
        found = self._statistics(relation)
        return Statistics(found.rows, found.columns, range(len(found.columns)))

    def in_full(self, predicate: str) -> float:
        """The cost of its stratum, and of the costliest chain of strata below that."""
        known, pending = self._in_full, [predicate]
        while pending:
            if pending[-1] in known or self.is_free(pending[-1]):
                known.setdefault(pending.pop(), 0)
                continue
            names = self._context.strata[pending[-1]].names
            below = self._context.read_by(names)
            if missing := [name for name in below if name not in known]:
                # A helper of a rewrite may close a cycle that the strata do not show.
                known.update((name, 0) for name in missing if name in pending)
                pending += missing
                continue
            own = sum(map(self._own_cost, names))
            known.update(dict.fromkeys(names, own + max(map(known.__getitem__, below), default=0)))
        return known[predicate]

    def _own_cost(self, name: str) -> float:
        costs = self._context.own_costs
        if name not in costs:
            definition = self._context.definitions[name]
            if self._context.linearizable(name) == (True, None):
                costs[name] = _COST_OF_A_RULE + 3 * self._statistics(name).rows
            else:
                costs[name] = sum(self._body(r.body, Bindings(), None)[1] for r in definition.rules)
        return costs[name]

    def cheapest(
        self, predicate: str, adornment: Adornment, atom: Atom, before: Bindings
    ) -> DemandEstimate | None:
        """Of the adornments that bind no more than this one, if any is worth a look."""
        found = []
        for each in self._context.useful_adornments(predicate, adornment):
            listed = [place for place, binding in enumerate(each) if binding is Mode.LISTED]
            count = before.distinct(atom.arguments[place] for place in listed)
            if count > max(_FEW_VALUES, _WIDEST_DEMAND * self._values(predicate, listed)):
                continue
            estimate = self._estimate(predicate, each, count)
            # A magic rule finds the values again.
            listing = _COST_OF_A_RULE + 3 * before.rows if listed else 0
            found.append(
                DemandEstimate(each, estimate.cost + listing, estimate.reached, estimate.factored)
            )
        reluctance = RELUCTANCE if predicate in self._context.fallible else 0
        return min(
            found,
            key=lambda each: each.cost + reluctance * each.adornment.count(Mode.FREE),
            default=None,
        )

    def access(self, atom: Atom, before: Bindings, reluctance: float = 0) -> float:
        """The cost of an atom's rows by the cheaper way. `reluctance` adds to that in full."""
        if self.is_free(atom.predicate):
            return 0
        adornment = adornment_of(atom, before.values)
        estimate = self.cheapest(atom.predicate, adornment, atom, before)
        full = self.in_full(atom.predicate) + reluctance
        return min(estimate.cost, full) if estimate else full

    def magic_statistics(self, predicate: str, estimate: DemandEstimate) -> Statistics:
        columns = Demand(predicate, estimate.adornment, "").listed(
            self._statistics(predicate).columns
        )
        rows = max(estimate.reached, 1)
        return Statistics(rows, tuple(each.at_most(rows) for each in columns))

    def _values(self, predicate: str, places: list[int]) -> float:
        """The combinations of values that some columns of a predicate may be asked for."""
        return prod(self._statistics(predicate).columns[place].domain for place in places)

    def _estimate(self, predicate: str, adornment: Adornment, count: float) -> DemandEstimate:
        magnitude = round(log2(count) / 2)
        key = predicate, adornment, magnitude
        if key not in self._estimates:
            if len(self._open) >= _DEEPEST or predicate in self._open:
                share = count / self._values(predicate, bound_columns(adornment))
                return DemandEstimate(adornment, self.in_full(predicate) * min(share, 1), count)
            self._open.append(predicate)
            self._estimates[key] = self._adorned(predicate, adornment, 4.0**magnitude)
            self._open.pop()
        return self._estimates[key]

    def _adorned(self, predicate: str, adornment: Adornment, count: float) -> DemandEstimate:
        context = self._context
        demand = Demand(predicate, adornment, generated(predicate, f"trial{len(context.strata)}"))
        definition = context.rules_for(demand)
        cost, growth, moving = self._rules(definition, adornment, count)
        if not moving:
            return DemandEstimate(adornment, cost, count)
        # The recursion moves a bound column, so it asks for more values than it was given.
        most = self._values(predicate, sorted(moving))
        from_each = min(sum(min(growth, most) ** depth for depth in range(ROUNDS + 1)), most)
        reached = max(
            min(count * from_each, self._values(predicate, bound_columns(adornment))), count
        )
        moved = tuple(Mode.LISTED if i in moving else each for i, each in enumerate(adornment))
        shared = self._rules(definition, moved, reached)[0]
        if len(context.strata[predicate].names) > 1:
            shared += self.in_full(predicate) * min(reached / most, 1)
        if context.factoring(definition, demand):
            apart = self._rules(definition, moved, count * from_each, recursive=False)[0]
            if apart <= shared:
                return DemandEstimate(adornment, apart, count, factored=True)
        return DemandEstimate(adornment, shared, reached)

    def _rules(
        self, definition: Definition, adornment: Adornment, count: float, recursive: bool = True
    ) -> tuple[float, float, set[int]]:
        """The cost for so many values, the further values that each asks for, and their columns."""
        members = self._context.strata[definition.name].names
        bound = bound_columns(adornment)

        def extra(atom: Atom, before: Bindings) -> float:
            if atom.predicate not in members:
                return self.access(atom, before)
            known = bound_columns(adornment_of(atom, before.values))
            is_bound = set(bound) <= set(known) if atom.predicate == definition.name else known
            return 0 if is_bound else self.in_full(atom.predicate)

        cost, asked, moving = 0.0, 0.0, set[int]()
        for rule in definition.rules:
            head = rule.head
            pairs = ((head[place], adornment[place]) for place in bound)
            if any(
                isinstance(a, Constant) and isinstance(b, Constant) and a != b for a, b in pairs
            ):
                continue
            body = rule.body if recursive else without(rule.body, *atoms_of(rule.body, members))
            start = dict(self._given(definition.name, head, adornment, count))
            order, own = self._body(body, Bindings(count, start), extra)
            cost += own
            for step in order.steps:
                if isinstance(atom := step.literal, Atom) and atom.predicate in members:
                    same = atom.predicate == definition.name
                    moved = [i for i in bound if not same or atom.arguments[i] != head[i]]
                    known = [each for each in atom.arguments if step.before.knows(each)]
                    asked += step.before.distinct(known) if moved else 0
                    moving.update(moved)
        return cost, asked / count, moving

    def _given(
        self, predicate: str, head: tuple[object, ...], adornment: Adornment, count: float
    ) -> Iterator[tuple[str, Distribution]]:
        columns = self._statistics(predicate).columns
        for argument, binding, column in zip(head, adornment, columns, strict=True):
            if isinstance(argument, Variable) and not isinstance(binding, Mode):
                yield argument.name, Bindings().of(binding)
            elif isinstance(argument, Variable) and binding is Mode.LISTED:
                yield argument.name, column.at_most(count)

    def _body(
        self, body: Body, start: Bindings, extra: ExtraCost | None
    ) -> tuple[JoinOrder, float]:
        """The order of a body, and its cost with the negations and reductions in it."""
        order = order_joins(body, self.statistics_of, start, extra=extra, greedy=is_hurried())
        inner = (each for literal in body for each in inner_bodies(literal))
        nested = sum(self._body(each, order.result, extra)[1] for each in inner)
        return order, _COST_OF_A_RULE + order.cost + nested
