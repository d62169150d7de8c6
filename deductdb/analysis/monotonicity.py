"""Recursion through `min` and `max`: checks that no order of evaluation can change its answer.

While such a recursion runs, the values of a `min` only fall and those of a `max` only rise. A rule
may use one only so that what it derives from a better value is at least as good.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import NoReturn

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    has_totals,
    in_dependency_order,
    recursions,
    rename_predicates,
    with_definitions,
)
from deductdb.analysis.strata import dependencies
from deductdb.analysis.variables import binds, needs, user_name
from deductdb.errors import Position, ProgramError
from deductdb.rewrite.ranges import ranges_as_tests
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names

_FALLS, _STAYS, _RISES = -1, 0, 1
_TRENDS = {"min": _FALLS, "max": _RISES, None: _STAYS}
_FUNCTIONS = {trend: function for function, trend in _TRENDS.items()}

_INCREASING_IN_ALL = ("+", "least", "greatest")
_INCREASING_IN_FIRST = ("floor", "ceil", "round", "sqrt", "exp", "log")

_HINT = (
    "inside its recursion, the value of a min may only feed a min (through +, least, greatest, or "
    "a factor that is not negative) or be bounded from above, as in D < 100, and a max likewise "
    "from below; put any other use in a rule outside the recursion"
)

_Trends = dict[str, list[int]]
"""How the values in each column of a stratum move as evaluation goes on."""


def check_best_values(core: CoreProgram) -> CoreProgram:
    """Rejects other uses, and keeps values that were later bettered out of plain predicates."""
    if not any(each.aggregates for each in core.definitions.values()):
        return core
    changed: dict[str, Definition] = {}
    for members in recursions(core):
        if any(each.aggregates for each in members.values()) and not has_totals(members.values()):
            changed |= _checked(members)
    return with_definitions(core, changed)


def _checked(members: Mapping[str, Definition]) -> dict[str, Definition]:
    """The recursion runs on inner copies of the plain predicates that carry its values.

    Their own rules are left to run afterwards, on final values.
    """
    trends = _column_trends(members)
    carriers = (name for name, each in members.items() if any(trends[name]) and not each.aggregates)
    inner = {name: f"{name}#inner" for name in carriers}
    changed = {}
    for name, each in members.items():
        rules = tuple(_RuleCheck(name, rule, trends).checked() for rule in each.rules)
        each = rename_predicates(replace(each, name=inner.get(name, name), rules=rules), inner)
        if name in inner and 1 == sum(map(abs, trends[name])) < each.arity:
            each = replace(each, aggregates=tuple(_FUNCTIONS[trend] for trend in trends[name]))
        changed[each.name] = each
    return changed


def _column_trends(members: Mapping[str, Definition]) -> _Trends:
    trends = {
        name: [_TRENDS[function] for function in each.aggregates or [None] * each.arity]
        for name, each in members.items()
    }
    readers: dict[str, list[str]] = {}
    for name, each in members.items():
        for other in () if each.aggregates else dependencies(each):
            readers.setdefault(other, []).append(name)
    pending = [name for name, each in members.items() if not each.aggregates]
    while pending:
        name = pending.pop()
        for rule in members[name].rules:
            given = _RuleCheck(name, rule, trends).head_trends()
            merged = [old or new for old, new in zip(trends[name], given, strict=True)]
            if merged != trends[name]:
                trends[name] = merged
                pending += readers.get(name, ())
    return trends


class _RuleCheck:
    """Follows the moving values of one rule from its atoms to its head."""

    def __init__(self, name: str, rule: Rule, columns: _Trends) -> None:
        self._name, self._rule, self._columns = name, rule, columns
        self._trends: dict[str, int] = {}
        body = ranges_as_tests(rule.body, ())
        self._visible = set(binds(*body))
        self._read_atoms(atoms_of(body))
        self._body = tuple(map(self._literal, in_dependency_order(body)))

    def head_trends(self) -> list[int]:
        return [self._value(argument)[0] for argument in self._rule.head]

    def checked(self) -> Rule:
        allowed = self._columns[self._name]
        for argument, trend, own in zip(self._rule.head, self.head_trends(), allowed, strict=True):
            if trend and trend != own:
                use = f"feed a {_FUNCTIONS[own]} in this way" if own else "name a group"
                self._reject(argument, use)
        return replace(self._rule, body=self._body)

    def _read_atoms(self, atoms: Iterable[Atom]) -> None:
        seen: set[Expression] = set()
        for atom in atoms:
            trends = self._columns.get(atom.predicate) or [_STAYS] * len(atom.arguments)
            for argument, trend in zip(atom.arguments, trends, strict=True):
                if not isinstance(argument, Variable):
                    if trend:
                        self._reject(argument, "be matched with a constant", atom.position)
                    continue
                if trend:
                    self._trends[argument.name] = trend
                if argument in seen and argument.name in self._trends:
                    self._reject(argument, "be joined", atom.position)
                seen.add(argument)

    def _literal(self, literal: Literal) -> Literal:
        moving = [name for name in needs(literal, self._visible) if self._trends.get(name)]
        if not moving:
            return literal
        if isinstance(literal, Condition):
            return replace(literal, test=self._test(literal.test))
        if not isinstance(literal, Assignment):
            self._reject(Variable(moving[0]), "be used here", literal.position)
        self._trends[literal.variable.name], value = self._value(literal.value)
        return replace(literal, value=value)

    def _moves(self, expression: Expression) -> bool:
        return any(map(self._trends.get, variable_names(expression)))

    def _test(self, test: Expression) -> Expression:
        """A test that, once it holds, goes on holding."""
        if not self._moves(test):
            return test
        match test:
            case Call("and" | "or", parts):
                return replace(test, arguments=tuple(map(self._test, parts)))
            case Call("not", (Call("is_null", (Variable(),)),)):
                return test
            case Call("<" | "<=" | ">" | ">=" as symbol, (left, right)):
                (left_trend, left), (right_trend, right) = self._value(left), self._value(right)
                helpful = _FALLS if symbol.startswith("<") else _RISES
                if -helpful not in (left_trend, -right_trend):
                    return replace(test, arguments=(left, right))
        return self._reject(test, "be tested in this way")

    def _value(self, value: Expression) -> tuple[int, Expression]:
        """How an expression moves, and the expression with its factors checked as it runs."""
        if not isinstance(value, Call):
            return self._trends.get(value.name, 0) if isinstance(value, Variable) else 0, value
        results = [self._value(argument) for argument in value.arguments]
        trends = [trend for trend, _ in results]
        arguments = [argument for _, argument in results]
        if not any(trends):
            return _STAYS, value
        function, only_first = value.function, not any(trends[1:])
        if function in ("-", "neg"):
            trends[-1] = -trends[-1]
        elif function == "*" or (function in ("/", "div") and only_first):
            trends, arguments = _scaled(trends, arguments, value.position)
        elif function not in _INCREASING_IN_ALL + (_INCREASING_IN_FIRST if only_first else ()):
            self._reject(value, f"be given to {function.removeprefix('user:')}")
        if _FALLS in trends and _RISES in trends:
            self._reject(value, "be combined with a value that moves the other way")
        return next(filter(None, trends)), replace(value, arguments=tuple(arguments))

    def _reject(self, part: Expression, use: str, place: Position | None = None) -> NoReturn:
        values = {e.variable.name: e.value for e in self._rule.body if isinstance(e, Assignment)}
        moving = list(filter(self._trends.get, variable_names(part)))
        for each in moving:
            sources = variable_names(values.pop(each)) if each in values else ()
            moving += filter(self._trends.get, sources)
        name = next((name for name in moving if user_name(name) == name), "this column")
        raise ProgramError(
            f"{name} holds a min or max that is still improving inside the recursion of "
            f"{user_name(self._name)}, so it cannot {use}: the answer would depend on the order of "
            "evaluation",
            getattr(part, "position", None) or place or self._rule.position,
            _HINT,
        )


def _scaled(
    trends: list[int], factors: list[Expression], position: Position | None
) -> tuple[list[int], list[Expression]]:
    """A product moves with one factor where the other is not negative."""
    moved, checked = list(trends), list(factors)
    for index, factor in enumerate(factors):
        other = 1 - index
        if not trends[other]:
            continue
        if isinstance(factor, Constant) and isinstance(factor.value, int | float | Decimal):
            moved[other] *= -1 if factor.value < 0 else 1
        else:
            checked[index] = Call("non_negative", (factor,), position)
    return moved, checked
