"""Audits: the plans that tell whether a failure met a binding that the rest of its rule accepts."""

from collections.abc import Iterable, Iterator, Sequence

from deductdb.algebra.lowering import lower_rule
from deductdb.algebra.plan import Audit
from deductdb.analysis.core import Rule
from deductdb.analysis.rules import (
    call,
    fresh_variables,
    in_dependency_order,
    may_fail,
    ranges_as_tests,
    variables,
    without,
)
from deductdb.analysis.variables import Body, FreshNames, binds, expressions_of, needs
from deductdb.cost.join_order import StatisticsOf
from deductdb.syntax.tree import Assignment, Condition, Literal, Negation, Range, Reduction
from deductdb.values.expressions import Constant, Expression, Variable, variable_names
from deductdb.values.functions import is_fallible


def plan_audits(rules: Iterable[Rule], statistics: StatisticsOf) -> Iterator[Audit]:
    """One audit for each expression of these rules that may fail."""
    for rule in rules:
        for expression, rest in _suspects(rule.body, (), fresh_variables(rule)):
            body = (Condition(call("fails", expression)), *rest)
            audit = Rule(variables(variable_names(expression)), body, rule.position)
            yield Audit(lower_rule(audit, statistics), expression)


def _suspects(body: Body, around: Body, fresh: FreshNames) -> Iterator[tuple[Expression, Body]]:
    """Each fallible expression, with the literals that must accept a binding for it to count."""
    body = ranges_as_tests(body, binds(*around))
    for literal in filter(may_fail, body):
        rest = _Rest(body, literal, binds(*around), fresh)
        accepted = (*around, *rest.literals)
        if isinstance(literal, Negation | Reduction):
            inner = literal.body
            if isinstance(literal, Reduction):
                inner += (Assignment(fresh.variable("value"), literal.value),)
            yield from _suspects(inner, accepted, fresh)
        else:
            yield from ((each, accepted) for each in expressions_of(literal) if is_fallible(each))


class _Rest:
    """A body without one literal and what needs its value. Other failures reject no binding.

    Each computed variable that may have failed is null then, and has a flag that says so.
    """

    def __init__(self, body: Body, suspect: Literal, outer: Sequence[str], fresh: FreshNames):
        self._fresh = fresh
        self._flags: dict[str, Variable] = {}
        self._visible = {*outer, *binds(*body)}
        self.literals: list[Literal] = []
        lost = set(binds(suspect))
        for literal in without(in_dependency_order(body), suspect):
            if lost.isdisjoint(needs(literal, self._visible)):
                self._add(literal)
            else:
                lost.update(binds(literal))
        # Where an input failed, the failure is that input's to report.
        self.literals += (Condition(call("not", flag)) for flag in self._input_flags(suspect))

    def _input_flags(self, literal: Literal) -> list[Expression]:
        return [self._flags[name] for name in needs(literal, self._visible) if name in self._flags]

    def _add(self, literal: Literal) -> None:
        signs = self._input_flags(literal)
        if not isinstance(literal, Reduction):
            signs += (call("fails", each) for each in expressions_of(literal) if is_fallible(each))
        if not signs:
            self.literals.append(literal)
            return
        match literal:
            case Condition(test):
                self.literals.append(Condition(call("or", *signs, test)))
            case Negation(body):
                self.literals.append(Negation((Condition(call("not", call("or", *signs))), *body)))
            case Assignment(variable, value):
                self._flag(variable, signs)
                self.literals.append(Assignment(variable, call("attempt", value)))
            case Range(variable, start, stop, step):
                flag = self._flag(variable, signs)
                bounds = _unless(flag, start, 0), _unless(flag, stop, 1), _unless(flag, step, 1)
                self.literals.append(Range(variable, *bounds))
            case Reduction(variable):
                self._flag(variable, signs)
                self.literals.append(literal)

    def _flag(self, variable: Variable, signs: Sequence[Expression]) -> Variable:
        flag = self._flags[variable.name] = self._fresh.variable("failed")
        self.literals.append(Assignment(flag, call("or", *signs)))
        return flag


def _unless(flag: Variable, value: Expression, otherwise: int) -> Expression:
    """`otherwise` if the flag is 1, else the value. Dividing by a flag of 0 gives no value."""
    stand_in = call("attempt", call("div", Constant(otherwise), flag))
    return call("coalesce", stand_in, call("attempt", value))
