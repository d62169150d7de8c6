"""Weighted rules that differ only in the constants of their atoms, so that one query grounds all.

    2: spam(M) :- has(M, prize).
    -1: spam(M) :- has(M, lunch).

share the template `spam(M) :- has(M, C)`, which is joined with the rows (0, prize) and (1, lunch).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from deductdb.analysis.builtins import BUILT_IN_PREDICATES
from deductdb.immutable import immutable
from deductdb.syntax.tree import Atom, Clause, Head, Weight
from deductdb.values.expressions import Constant, Variable
from deductdb.values.names import generated

FEWEST_SHARING = 8
"""Fewer rules are grounded one by one, so that an error in one points at it."""

_Applied = TypeVar("_Applied", Atom, Head)


@immutable
class RuleTemplate:
    rule: Clause
    instances: dict[int, tuple[Constant, ...]]
    """By the place of each rule, the constants that `parameters` stand for."""
    parameters: tuple[Variable, ...] = ()


def templates_of(rules: Sequence[Clause]) -> list[RuleTemplate]:
    shapes: dict[tuple[Clause, tuple[type, ...]], dict[int, tuple[Constant, ...]]] = {}
    for place, rule in enumerate(rules):
        shape, constants = _abstracted(rule) if rule.weight else (rule, ())
        # Text and numbers stay apart, so that each is still checked against its column.
        kinds = tuple(type(each.value) for each in constants)
        shapes.setdefault((shape, kinds), {})[place] = constants
    templates = []
    for (shape, kinds), instances in shapes.items():
        if shape.weight and len(instances) >= FEWEST_SHARING:
            parameters = tuple(map(_parameter, range(len(kinds))))
            templates.append(RuleTemplate(shape, instances, parameters))
        else:
            templates += (RuleTemplate(rules[place], {place: ()}) for place in instances)
    return templates


def _parameter(number: int) -> Variable:
    return Variable(generated("C", f"constant{number}"))


def _abstracted(rule: Clause) -> tuple[Clause, tuple[Constant, ...]]:
    constants: list[Constant] = []

    def with_parameters(applied: _Applied) -> _Applied:
        arguments = list(applied.arguments)
        for place, argument in enumerate(arguments):
            # A null tests for null, which a join would not.
            if isinstance(argument, Constant) and argument.value is not None:
                arguments[place] = _parameter(len(constants))
                constants.append(argument)
        return replace(applied, arguments=tuple(arguments))

    head = rule.head and with_parameters(rule.head)
    body = tuple(
        with_parameters(each)
        if isinstance(each, Atom) and each.predicate not in BUILT_IN_PREDICATES
        else each
        for each in rule.body
    )
    return Clause(head, body, rule.position, weight=Weight(None)), tuple(constants)
