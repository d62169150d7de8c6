"""Keeps a search over float weights from changing the last digits of an answer.

A search adds the weights of a path from its bound end, where the rules may add them in another
order. If the weights that it meets add without rounding, its results stand. Otherwise they only
pick out the steps that can lie on a best path, and the rules as written run on those.
"""

from collections.abc import Sequence
from dataclasses import replace

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    base_rules,
    call,
    copy_rule,
    fresh_variables,
    group_columns,
    guarded,
    numbered,
    recursive_rules,
    rename_predicates,
    variables,
    weight_columns,
)
from deductdb.rewrite.factoring.linear_recursion import Factoring as Search
from deductdb.rewrite.magic.adornment import Demand, Mode, bound_columns
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal, Negation
from deductdb.values.expressions import Constant, Expression
from deductdb.values.names import generated

_GRAIN = 2.0**-10
_LARGEST_EXACT_SUM = 2.0**42
"""Multiples of the grain add without rounding up to this."""
_ERROR_OF_A_SUM = 2.0**-49
"""Some times the relative error of one addition, since two pairs of sums are compared."""

_WEIGHT, _SO_FAR, _BEST, _PLACES, _LARGEST = variables(("W", "A", "B", "N", "L"))


class Rounding:
    def __init__(self, written: Definition, demand: Demand, search: Search) -> None:
        self._written, self._demand, self._search = written, demand, search
        self._bound = bound_columns(demand.pattern)
        (self._weight,) = weight_columns(written)
        self._function = (written.aggregates or ())[self._weight]
        self._start = demand.listed(numbered("Start", written.arity))
        self._here, self._there = (numbered(stem, len(self._bound)) for stem in ("From", "To"))

    def answer_rules(self) -> list[Rule]:
        exact = Negation((self._atom("rounds"),))
        searched = (replace(rule, body=(*rule.body, exact)) for rule in self._search.answer_rules())
        recomputed = copy_rule(self._name("written"), self._written.arity)
        return [*searched, self._demand.restrict(recomputed)]

    def helpers(self) -> list[Definition]:
        distance = self._atom("distance", *self._start, *self._here, _SO_FAR)
        edges = self._atom("edges", *self._here, *self._there, _WEIGHT)
        size = Assignment(_LARGEST, call("attempt", call("abs", _WEIGHT)))
        scale = self._atom("scale", _LARGEST), self._atom("places", _PLACES)
        longest = call("*", call("to_float", _LARGEST), _PLACES)
        grains = call("/", _WEIGHT, Constant(_GRAIN))
        fine = call("!=", call("attempt", grains), call("attempt", call("floor", grains)))
        large = call(">", call("attempt", longest), Constant(_LARGEST_EXACT_SUM))
        weights = self._atom("weights", _WEIGHT)
        return [
            self._define("distance", self._distances(), self._function),
            self._define("visited", [Rule(self._here, (distance,))]),
            self._define("edges", self._edges()),
            self._define("weights", [Rule((_WEIGHT,), (edges,)), *self._base_weights()]),
            self._define("scale", [Rule((_LARGEST,), (weights, size))], "max"),
            self._define("places", [Rule((Constant(1),), (distance,))], "count"),
            self._define(
                "rounds",
                [Rule((), (weights, Condition(fine))), Rule((), (*scale, Condition(large)))],
            ),
            self._define("live", [Rule(self._here, (self._atom("rounds"), distance))]),
            self._define("tight", [self._tight((*scale, distance, edges), longest)]),
            self._as_written(),
        ]

    def _distances(self) -> list[Rule]:
        """What the search reaches, and its start at no distance."""
        columns = numbered("Start", self._written.arity)
        pairs = ((columns[index], self._demand.pattern[index]) for index in self._bound)
        place = (column if isinstance(binding, Mode) else binding for column, binding in pairs)
        listed = (Atom(self._demand.magic, self._start),) if self._start else ()
        start = Rule((*self._start, *place, Constant(0)), listed)
        return [start, copy_rule(self._search.reached, len(start.head))]

    def _edges(self) -> list[Rule]:
        return [
            replace(
                self._within(step.rule, "visited"),
                head=(*self._place(step.rule.head), *step.onward, step.rule.head[self._weight]),
            )
            for step in self._search.steps
        ]

    def _base_weights(self) -> list[Rule]:
        rules = (self._within(rule, "visited") for rule in base_rules(self._written))
        return [replace(rule, head=(rule.head[self._weight],)) for rule in rules]

    def _tight(self, evidence: Sequence[Literal], longest: Expression) -> Rule:
        """The steps that lose no more than all the roundings on a path could make up for."""
        slack = call("*", call("*", longest, _PLACES), Constant(_ERROR_OF_A_SUM))
        loses, gives_way = (">", "+") if self._function == "min" else ("<", "-")
        sums = call("+", _SO_FAR, _WEIGHT), call(gives_way, _BEST, slack)
        loose = call(loses, *(call("attempt", each) for each in sums))
        best = Atom(self._search.reached, (*self._start, *self._there, _BEST))
        body = (self._atom("rounds"), *evidence, best, Condition(call("not", loose)))
        return Rule((*self._here, *self._there), body)

    def _as_written(self) -> Definition:
        written, name = self._written, self._name("written")
        paths = [atoms_of(rule.body, [written.name]) for rule in recursive_rules(written)]
        base = base_rules(written)
        if len(paths[0]) == 1:
            pairs = zip(recursive_rules(written), paths, strict=True)
            rules = [self._within(rule, "live") for rule in base]
            rules += (self._within(r, "tight", self._place(p.arguments)) for r, (p,) in pairs)
        else:
            # Where paths are joined to paths, the steps are the base rules.
            (far,) = set(group_columns(written)).difference(self._bound)
            rules = [self._within(rule, "tight", [rule.head[far]]) for rule in base]
            rules += (self._within(_to_null(rule, far), "live") for rule in base)
            rules += recursive_rules(written)
        return rename_predicates(
            replace(written, name=name, rules=tuple(rules)), {written.name: name}
        )

    def _within(self, rule: Rule, guard: str, onward: Sequence[Expression] = ()) -> Rule:
        values = (*self._place(rule.head), *onward)
        return guarded(rule, self._name(guard), values, fresh_variables(rule))

    def _place(self, arguments: Sequence[Expression]) -> list[Expression]:
        return [arguments[index] for index in self._bound]

    def _define(self, suffix: str, rules: Sequence[Rule], last: str | None = None) -> Definition:
        """`last` is the aggregate of the last column."""
        arity = len(rules[0].head)
        aggregates = (*[None] * (arity - 1), last) if last else None
        return Definition(self._name(suffix), arity, tuple(rules), (), aggregates)

    def _atom(self, suffix: str, *arguments: Expression) -> Atom:
        return Atom(self._name(suffix), arguments)

    def _name(self, suffix: str) -> str:
        return generated(self._demand.name, suffix)


def _to_null(rule: Rule, column: int) -> Rule:
    """A path may end at null, which no guard can list."""
    return replace(rule, body=(*rule.body, Condition(call("is_null", rule.head[column]))))
