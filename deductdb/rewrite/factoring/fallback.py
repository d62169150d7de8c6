"""Checks a factored search against the weights that it meets, and falls back on the written rules.

A search combines the weights of a path from its bound end, and tests its constraints last. Only
the data can show whether that gives the answer of the rules as written:

- An *unsafe* weight, such as a negative one under `D < 100`, makes the search wrong. The written
  rules then run on every step that the start reaches.
- A weight that rounds makes it *inexact* in the last digits. The written rules then run on just
  the steps that it found to lie on a best path, or within rounding of one. They always do
  for an `arg_min` or `arg_max`, whose values a search from the other end cannot build.

Otherwise the search is the answer, and the written rules are given no step.
"""

from collections.abc import Iterator, Sequence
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
    weight_columns,
    with_literals,
)
from deductdb.rewrite.factoring.linear_recursion import Factoring
from deductdb.rewrite.magic.adornment import Demand, Mode, bound_columns
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal, Negation
from deductdb.values.aggregates import MIN
from deductdb.values.expressions import Constant, Expression
from deductdb.values.names import generated

_GRAINS = {"+": 2.0**-10, "*": 1}
_LARGEST_EXACT = Constant(2.0**40)
"""Multiples of the operator's grain combine without rounding up to this."""
_SLACK = 2.0**-19
"""More than the relative error of a path of 2³² steps, which is as long as one can be."""
_SMALLEST_PRODUCT, _LARGEST_PRODUCT = Constant(1e-150), Constant(1e150)
"""Between these, no part of a path underflows or overflows."""

_SO_FAR, _WEIGHT, _BEST, _SCALE = numbered("Checked", 4)


class Fallback:
    def __init__(self, written: Definition, demand: Demand, search: Factoring, rounds: bool):
        """With `rounds`, the search may be inexact even where its weights are safe."""
        self._written, self._demand, self._search = written, demand, search
        self._keys_only = written.arity != search.written.arity
        self._rounds = rounds
        self._bound = bound_columns(search.demand.adornment)
        (self._weight,) = weight_columns(search.written)
        self._function = search.written.functions[self._weight]
        self._start = search.demand.listed(numbered("Origin", search.written.arity))
        self._adds = search.operator == "+"
        self._total = call("attempt", call(search.operator or "", _SO_FAR, _WEIGHT))

    def answer_rules(self) -> list[Rule]:
        exact = Negation((self._atom("inexact"),))
        base = map(self._demand.restrict, base_rules(self._written))
        searched = base if self._keys_only else self._search.answer_rules(exact)
        recomputed = copy_rule(self._name("written"), self._written.arity)
        return [*searched, self._demand.restrict(recomputed)]

    def helpers(self) -> list[Definition]:
        """Those that nothing reads are pruned later."""
        met, here = self._atom("met", _SO_FAR, _WEIGHT), numbered("X", len(self._bound))
        unsafe = [Rule((), (met, Condition(test))) for test in self._unsafe_tests()]
        inexact = [Rule((), (self._atom("unsafe"),))] if unsafe else []
        distance = self._atom("distance", *self._start, *here, _SO_FAR)
        live = [Rule(here, (self._atom("inexact"), distance))]
        kept: list[Rule] = []
        magnitudes = (call("abs", call("to_float", each)) for each in (_SO_FAR, _WEIGHT))
        size = call("attempt", call("+" if self._adds else "*", *magnitudes))
        if self._rounds:
            grains = call("/", _WEIGHT, Constant(_GRAINS[self._search.operator or ""]))
            fine = call("!=", call("attempt", grains), call("attempt", call("floor", grains)))
            test = call("or", fine, call(">", size, _LARGEST_EXACT))
            inexact.append(Rule((), () if self._keys_only else (met, Condition(test))))
            kept += map(self._if_tight, self._edges())
        if unsafe:
            for edge in self._edges():
                edge = guarded(
                    edge, self._name("live"), edge.head[: len(here)], fresh_variables(edge)
                )
                kept.append(with_literals(edge, self._atom("unsafe")))
            live.append(Rule(here, (self._atom("kept", *numbered("From", len(here)), *here),)))
        kept = [replace(rule, head=rule.head[: 2 * len(here)]) for rule in kept]
        return [
            self._define("distance", self._distances(), self._function),
            self._define("met", list(self._weights_met())),
            Definition(self._name("unsafe"), 0, tuple(unsafe)),
            self._define("inexact", inexact),
            self._define("scale", [Rule((_SCALE,), (met, Assignment(_SCALE, size)))], "max"),
            self._define("live", live),
            self._define("kept", kept),
            self._as_written(),
        ]

    def _unsafe_tests(self) -> Iterator[Expression]:
        if safe := self._search.safe(_WEIGHT):
            yield call("not", safe)
        if self._search.operator == "*":
            positive = (call("<", Constant(0), each) for each in (_SO_FAR, _WEIGHT))
            low, high = (_SMALLEST_PRODUCT, self._total), (self._total, _LARGEST_PRODUCT)
            yield call(
                "and", *positive, call("not", call("and", call("<", *low), call("<", *high)))
            )

    def _distances(self) -> list[Rule]:
        """What the search reaches, and its start at no distance."""
        columns = numbered("Origin", self._search.written.arity)
        pairs = ((columns[index], self._search.demand.adornment[index]) for index in self._bound)
        place = (column if isinstance(binding, Mode) else binding for column, binding in pairs)
        listed = (Atom(self._search.demand.magic, self._start),) if self._start else ()
        start = Rule((*self._start, *place, Constant(0 if self._adds else 1)), listed)
        return [start, copy_rule(self._search.reached, len(start.head))]

    def _weights_met(self) -> Iterator[Rule]:
        """Each weight of a step or a base rule, with the distance at which the search meets it."""
        weights = [(rule, rule.head[self._weight]) for rule in base_rules(self._search.written)]
        for step in self._search.steps:
            parts = (step.rule.head[self._weight], *(step.terms if len(step.terms) > 1 else ()))
            weights += ((step.rule, part) for part in parts)
        for rule, weight in weights:
            rule = self._at_distance(rule, self._place(rule.head))
            yield Rule((_SO_FAR, _WEIGHT), (*rule.body, Assignment(_WEIGHT, weight)), rule.position)

    def _edges(self) -> Iterator[Rule]:
        """The steps, with heads that say from where, to where and at what weight."""
        for step in self._search.steps:
            head = step.rule.head
            yield replace(step.rule, head=(*self._place(head), *step.onward, head[self._weight]))

    def _if_tight(self, edge: Rule) -> Rule:
        """The step, if it loses no more than all the roundings on a path could make up for."""
        loses, slack = (">", _SLACK) if self._function == MIN.name else ("<", -_SLACK)
        width = len(self._bound)
        tests: list[Literal] = [self._atom("inexact"), Assignment(_WEIGHT, edge.head[-1])]
        if self._adds:
            tests.append(self._atom("scale", _SCALE))
        worst = call("+", _BEST, call("*", _SCALE if self._adds else _BEST, Constant(slack)))
        tests.append(Condition(call("not", call(loses, self._total, call("attempt", worst)))))
        rule = self._at_distance(edge, edge.head[:width])
        there, fresh = edge.head[width:-1], fresh_variables(rule)
        rule = guarded(rule, self._search.reached, there, fresh, self._start, [_BEST])
        return with_literals(rule, *tests)

    def _as_written(self) -> Definition:
        written, name = self._written, self._name("written")
        paths = [atoms_of(rule.body, [written.name]) for rule in recursive_rules(written)]
        base, bound = base_rules(written), bound_columns(self._demand.adornment)
        if len(paths[0]) == 1:
            rules = [self._guarded(rule, "live") for rule in base]
            for rule, (path,) in zip(recursive_rules(written), paths, strict=True):
                rules.append(self._guarded(rule, "kept", [path.arguments[i] for i in bound]))
        else:
            # Where paths are joined to paths, the steps are the base rules.
            (far,) = set(group_columns(written)).difference(bound)
            rules = [self._guarded(rule, "kept", [rule.head[far]]) for rule in base]
            # A path may end at null, which no guard can list.
            ends = (with_literals(r, Condition(call("is_null", r.head[far]))) for r in base)
            rules += (self._guarded(rule, "live") for rule in ends)
            rules += recursive_rules(written)
        return rename_predicates(
            replace(written, name=name, rules=tuple(rules)), {written.name: name}
        )

    def _at_distance(self, rule: Rule, place: Sequence[Expression]) -> Rule:
        name, fresh = self._name("distance"), fresh_variables(rule)
        return guarded(rule, name, place, fresh, self._start, [_SO_FAR])

    def _guarded(self, rule: Rule, guard: str, onward: Sequence[Expression] = ()) -> Rule:
        values = (*(rule.head[i] for i in bound_columns(self._demand.adornment)), *onward)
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
