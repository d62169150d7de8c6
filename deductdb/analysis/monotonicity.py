"""Checks that recursion through `min` and `max` is monotone, so that it has one answer.

While such a recursion runs, the value of a `min` only falls and that of a `max` only rises. That
direction is the value's trend, and it passes on to the expressions and columns computed from it.
A rule is monotone if a better input never gives a worse result: `min(D + W)` and `D < 100` are
monotone in a falling D, while `min(W - D)` and `D > 100` are not. What a monotone rule derived
from an early value is superseded by what it derives from the final one, in any order of evaluation.

The value of an `arg_min` or `arg_max` has no direction: it *follows* its key. So nothing may depend
on it but another such value, which may in turn be computed from anything.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NoReturn

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.dataflow import by_column, solve
from deductdb.analysis.rules import (
    atoms_of,
    in_dependency_order,
    occurrences,
    ranges_as_tests,
)
from deductdb.analysis.variables import binds, needs
from deductdb.errors import Position, ProgramError
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal
from deductdb.values.aggregates import AGGREGATES
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names
from deductdb.values.names import is_generated, user_name

_FALLS, _STAYS, _RISES, _FOLLOWS = -1, 0, 1, 2
_TRENDS: Mapping[str | None, int] = {
    name: {"<": _FALLS, ">": _RISES, None: _FOLLOWS}[each.better]
    for name, each in AGGREGATES.items()
    if each.recurses
}
EXTREMUM_OF_TREND = {trend: function for function, trend in _TRENDS.items() if trend != _FOLLOWS}

_INCREASING_IN_ALL = ("+", "least", "greatest", "wrapping_add", "float_add")
_INCREASING_IN_FIRST = ("floor", "ceil", "round", "sqrt", "exp", "log")

_HINT = (
    "inside its recursion, the value of a min may only feed a min (through +, least, greatest, or "
    "a factor that is not negative) or be bounded from above, as in D < 100, and a max likewise "
    "from below; put any other use in a rule outside the recursion"
)
_HINT_FOR_FOLLOWERS = (
    "inside its recursion, the value of an arg_min or arg_max may only be used to build another;"
    " a best path needs no test against cycles, and any other use belongs outside the recursion"
)

Trends = Mapping[str, tuple[int, ...]]
"""The trend of each column of each predicate in a recursion."""


def column_trends(members: Mapping[str, Definition]) -> Trends:
    """An aggregate sets the trend of its column. A plain column takes the first that reaches it."""

    def transfer(item: tuple[str, Rule], trends: Trends) -> Iterator[tuple[str, tuple[int, ...]]]:
        name, rule = item
        yield name, _RuleCheck(name, rule, trends).head_trends()

    declared = {
        name: tuple(_TRENDS.get(function, _STAYS) for function in each.functions)
        for name, each in members.items()
    }
    plain = (each for each in members.values() if not each.aggregates)
    rules = ((each.name, rule) for each in plain for rule in each.rules)
    return solve(declared, rules, transfer, by_column(lambda old, new: old or new))


def monotone_rule(name: str, rule: Rule, trends: Trends) -> Rule:
    """Rejects a rule of `name` that is not monotone, and adds run-time checks on its factors."""
    return _RuleCheck(name, rule, trends).checked()


def has_monotone_totals(stratum: Sequence[Definition]) -> bool:
    """Whether a recursion has totals that only grow, and only tests them against lower bounds."""
    functions = [AGGREGATES[name] for each in stratum for name in each.aggregates or () if name]
    if not functions or not all(each.grows for each in functions):
        return False
    trends = {e.name: tuple(_RISES if f else _STAYS for f in e.functions) for e in stratum}
    try:
        checks = (_RuleCheck(each.name, rule, trends) for each in stratum for rule in each.rules)
        return not any(any(check.head_trends()) or check.scales for check in checks)
    except ProgramError:
        return False


class _RuleCheck:
    """Follows the trends of one rule's variables from its atoms to its head."""

    def __init__(self, name: str, rule: Rule, columns: Trends) -> None:
        self._name, self._rule, self._columns = name, rule, columns
        self._trends: dict[str, int] = {}
        uses, head = occurrences(rule), zip(rule.head, columns[name], strict=True)
        followers = variable_names(*(each for each, trend in head if trend == _FOLLOWS))
        self._only_followed = {each for each in followers if uses[each] == 2}
        body = ranges_as_tests(rule.body, ())
        self._visible = set(binds(*body))
        self._read_atoms(atoms_of(body))
        ordered = tuple(in_dependency_order(body))
        self._body = tuple(map(self._literal, ordered))
        self.scales = self._body != ordered
        """It multiplies by a factor whose sign has to be checked."""

    def head_trends(self) -> tuple[int, ...]:
        return tuple(self._value(argument)[0] for argument in self._rule.head)

    def checked(self) -> Rule:
        allowed = self._columns[self._name]
        for argument, trend, own in zip(self._rule.head, self.head_trends(), allowed, strict=True):
            if trend and own not in (trend, _FOLLOWS):
                use = f"feed a {EXTREMUM_OF_TREND[own]} in this way" if own else "name a group"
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
        if literal.variable.name in self._only_followed:
            self._trends[literal.variable.name] = _FOLLOWS
            return literal
        self._trends[literal.variable.name], value = self._value(literal.value)
        return replace(literal, value=value)

    def _moves(self, expression: Expression) -> bool:
        return any(map(self._trends.get, variable_names(expression)))

    def _test(self, test: Expression) -> Expression:
        """Accepts only a test that, once true, stays true as its values improve."""
        if not self._moves(test):
            return test
        if _FOLLOWS in map(self._trends.get, variable_names(test)):
            self._reject(test, "be tested")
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
        """An expression's trend, and the expression with run-time checks on its factors."""
        if not isinstance(value, Call):
            return self._trends.get(value.name, 0) if isinstance(value, Variable) else 0, value
        results = [self._value(argument) for argument in value.arguments]
        trends = [trend for trend, _ in results]
        arguments = [argument for _, argument in results]
        if not any(trends):
            return _STAYS, value
        if _FOLLOWS in trends:
            return _FOLLOWS, value
        function, only_first = value.function, not any(trends[1:])
        if function in ("-", "neg", "wrapping_sub", "float_sub"):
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
        followers = [name for name in moving if self._trends[name] == _FOLLOWS]
        name = next((name for name in followers or moving if not is_generated(name)), "this column")
        held = "an arg_min or arg_max" if followers else "a min or max"
        raise ProgramError(
            f"{name} holds {held} that is still improving inside the recursion of "
            f"{user_name(self._name)}, so it cannot {use}: the answer would depend on the order of "
            "evaluation",
            getattr(part, "position", None) or place or self._rule.position,
            _HINT_FOR_FOLLOWERS if followers else _HINT,
        )


def _scaled(
    trends: list[int], factors: list[Expression], position: Position | None
) -> tuple[list[int], list[Expression]]:
    """The trends of a product's factors, reversed by a negative constant.

    The sign of any other factor is unknown, so it is checked not to be negative when the rule runs.
    """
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
