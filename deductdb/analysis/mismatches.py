"""Finds joins and comparisons between kinds of value that can never match, as text and numbers.

A join of two such columns is rejected here. Whether a constant or a parameter suits its column
depends on its value, so those comparisons are collected for the library to check.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Literal

from deductdb.analysis.catalog import ColumnType
from deductdb.analysis.column_types import ColumnTypes, Scope, Types, types_of
from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.variables import Body, expressions_of, inner_bodies
from deductdb.errors import Position, ProgramError
from deductdb.immutable import immutable
from deductdb.syntax.tree import Assignment, Condition, Reduction
from deductdb.values.aggregates import AGGREGATES
from deductdb.values.compare import COMPARISONS
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable, walk
from deductdb.values.names import user_name

Kind = Literal["numbers", "text", "bytes"]
"""Values of different kinds are never equal."""

DATES: frozenset[ColumnType] = frozenset({"date", "timestamp", "timestamptz"})
_TEXT: frozenset[ColumnType] = DATES | {"text", "time", "uuid"}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@immutable
class TypedComparison:
    """A constant or a parameter, with the types of what it is matched or compared with."""

    operand: Constant | Parameter
    other: Types
    operator: str | None
    """None where the operand is the argument of an atom. With `in`, its elements are compared.
    The operand counts as the right side."""
    position: Position | None

    @property
    def orders(self) -> bool:
        return self.operator not in (None, "=", "!=", "in")


Alternatives = list[list[TypedComparison]]
"""The comparisons of one operand, in each alternative of a disjunction. It must suit one list."""

_Known = Mapping[Expression, list[Constant | Parameter]]
"""The constants and parameters that variables stand for."""


def kind_of(types: Types) -> Kind | None:
    """None if they may be of several kinds."""
    if types.is_numeric:
        return "numbers"
    if types.within(_TEXT):
        return "text"
    return "bytes" if types.members == {"bytes"} else None


def check_mismatches(core: CoreProgram, types: ColumnTypes) -> list[Alternatives]:
    """Rejects joins that can never match, and orderings of a file's column that would mislead."""
    checker = _MismatchChecker(core, types)
    found: defaultdict[Hashable, defaultdict[int, list[TypedComparison]]]
    found = defaultdict(lambda: defaultdict(list))
    has_suspects = any(column.warning for table in core.tables.values() for column in table.columns)
    for definition in core.definitions.values():
        for number, rule in enumerate(definition.rules):
            for each in checker.in_body(rule.body, {}, {}):
                operand = each.operand if isinstance(each.operand, Parameter) else id(each.operand)
                found[definition.name, operand][number].append(each)
            if has_suspects:
                _check_orderings(rule, definition, types)
    return [list(by_rule.values()) for by_rule in found.values()]


@immutable
class _MismatchChecker:
    core: CoreProgram
    types: ColumnTypes

    def in_body(self, body: Body, outer: Scope, known: _Known) -> Iterator[TypedComparison]:
        scope = self.types.scope(body, outer)
        known = {**known, **self._assigned(body, known)}
        for argument, column, atom in self.types.arguments(body):
            if isinstance(argument, Variable) and not known.get(argument):
                for other in (scope[argument], outer.get(argument, column)):
                    _check_join(other, column, argument, argument.position or atom.position)
            yield from self._compared(argument, column, None, atom.position, body, known)
        for literal in body:
            if isinstance(literal, Condition):
                yield from self._in_test(literal.test, literal.position, body, scope, known)
            for inner in inner_bodies(literal):
                yield from self.in_body(inner, scope, known)

    def _in_test(
        self, test: Expression, position: Position | None, body: Body, scope: Scope, known: _Known
    ) -> Iterator[TypedComparison]:
        match test:
            case Call("and" | "not" | "or" as connective, parts):
                found = [
                    c for part in parts for c in self._in_test(part, position, body, scope, known)
                ]
                yield from _merged(found) if connective == "or" else found
            case Call("in", (element, Constant(tuple()) as items)):
                yield TypedComparison(items, types_of(element, scope), "in", position)
            case Call(operator, (a, b)) if operator in COMPARISONS:
                first, second = types_of(a, scope), types_of(b, scope)
                if operator not in ("=", "!="):
                    _reject_suspect(first | second, position)
                if isinstance(a, Variable | Call) and isinstance(b, Variable | Call):
                    _check_join(first, second, test, position)
                sides = (a, b, second, _MIRRORED.get(operator, operator)), (b, a, first, operator)
                for one, other, types, symbol in sides:
                    if not isinstance(other, Constant | Parameter):
                        yield from self._compared(one, types, symbol, position, body, known)
                    elif isinstance(other, Parameter) and operator not in ("=", "!="):
                        # Its type is not known yet, and may turn out to be a date.
                        yield from self._compared(one, Types(), symbol, position, body, known)

    def _compared(
        self,
        side: Expression,
        other: Types,
        operator: str | None,
        position: Position | None,
        body: Body,
        known: _Known,
    ) -> Iterator[TypedComparison]:
        operands = [side] if isinstance(side, Constant | Parameter) else known.get(side, [])
        if not operands and other.stored and other.within(DATES):
            operands = list(self._written_text(side, body))
        for operand in operands:
            is_number = isinstance(operand, Constant) and types_of(operand, {}).is_numeric
            if is_number and other.members != {"any"}:  # A mixed column may well equal it.
                _reject_suspect(other, position)
            yield TypedComparison(operand, other, operator, position)

    def _assigned(self, body: Body, known: _Known) -> _Known:
        values: dict[Expression, Expression] = {
            each.variable: each.value for each in body if isinstance(each, Assignment)
        }
        assigned = {}
        for variable, value in values.items():
            while value in values:
                value = values[value]
            given = [value] if isinstance(value, Constant | Parameter) else known.get(value, [])
            assigned[variable] = given
        return assigned

    def _written_text(self, variable: Expression, body: Body) -> Iterator[Constant]:
        """What facts and the heads of rules give a variable, where that is all plain text."""
        for argument, column, atom in self.types.arguments(body):
            definition = self.core.definitions.get(atom.predicate)
            if argument == variable and definition and column.members == {"text"}:
                place = atom.arguments.index(argument)
                yield from map(Constant, {row[place] for row in definition.facts})
                heads = (rule.head[place] for rule in definition.rules)
                yield from (each for each in heads if isinstance(each, Constant))


def _merged(alternatives: list[TypedComparison]) -> list[TypedComparison]:
    """In `Id = P ; Name = P`, the parameter has to suit only one of the columns."""
    merged: dict[Hashable, TypedComparison] = {}
    for each in alternatives:
        key = each.operand if isinstance(each.operand, Parameter) else id(each.operand)
        merged[key] = replace(each, other=each.other | merged.get(key, each).other)
    return list(merged.values())


def _check_orderings(rule: Rule, definition: Definition, types: ColumnTypes) -> None:
    """Rejects sorting by a suspect column, and taking its least or greatest value."""

    def check(expression: Expression, function: str | None, scope: Scope) -> None:
        if function and AGGREGATES[function].monotone:
            _reject_suspect(types_of(expression, scope), rule.position)
        for part in walk(expression):
            if isinstance(part, Call) and part.function in ("least", "greatest"):
                _reject_suspect(types_of(part, scope), part.position or rule.position)

    def check_body(body: Body, scope: Scope) -> None:
        for literal in body:
            for inner in inner_bodies(literal):
                inner_scope = types.scope(inner, scope)
                check_body(inner, inner_scope)
                if isinstance(literal, Reduction):
                    function = None if literal.breaks_ties else literal.function
                    check(literal.value, function, inner_scope)
            if not isinstance(literal, Reduction):
                for expression in expressions_of(literal):
                    check(expression, None, scope)

    scope = types.scope(rule.body, {})
    check_body(rule.body, scope)
    for function, argument in zip(definition.functions, rule.head, strict=True):
        check(argument, function, scope)
    for key in definition.window.keys if definition.window else ():
        if not key.implied:
            _reject_suspect(types_of(rule.head[key.column], scope), rule.position)


def _reject_suspect(types: Types, position: Position | None) -> None:
    """Rejects a file's column that was read as text, but seems to hold numbers or dates."""
    if types.warning:
        raise ProgramError(
            f"this compares {types.stored} as text ({types.warning.message})",
            position,
            types.warning.hint,
        )


def _check_join(first: Types, second: Types, on: Expression, position: Position | None) -> None:
    text, number = (first, second) if kind_of(first) == "text" else (second, first)
    if (kind_of(text), kind_of(number)) != ("text", "numbers") or not (first | second).stored:
        return
    _reject_suspect(text, position)
    left = f"the {text.summary()} column {text.stored}" if text.stored else "text"
    right = f"the numeric column {number.stored}" if number.stored else "a number"
    subject = f"{user_name(on.name)} joins" if isinstance(on, Variable) else "this compares"
    raise ProgramError(
        f"{subject} {left} with {right}, and text never equals a number",
        position,
        "convert one side: bind the text to T and write to_int(T) in the other, or use to_text",
    )
