"""A demand: the part of a predicate that some atoms ask for, and its rules cut down to that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import TypeVar

from deductdb.analysis.core import Rule
from deductdb.analysis.rules import atoms_of, equality, fresh_variables
from deductdb.analysis.variables import (
    FreshNames,
    binds,
    expressions_of,
    substitute_rule,
    walk_literals,
)
from deductdb.syntax.tree import Atom
from deductdb.values.expressions import Constant, Expression, Parameter, Variable, variable_names

T = TypeVar("T")


class Mode(Enum):
    FREE = "_"
    LISTED = "?"
    """Bound to the values that the demand's magic predicate lists."""


Binding = Mode | Constant | Parameter
"""What is known of a column. One that is fixed to a constant or a parameter is not stored."""

Pattern = tuple[Binding, ...]


def is_fixed(binding: Binding) -> bool:
    return not isinstance(binding, Mode)


def bound_columns(pattern: Pattern) -> list[int]:
    return [index for index, binding in enumerate(pattern) if binding is not Mode.FREE]


def unfixed(pattern: Pattern) -> Pattern:
    return tuple(Mode.LISTED if is_fixed(binding) else binding for binding in pattern)


def only(pattern: Pattern, columns: Sequence[int]) -> Pattern:
    return tuple(each if index in columns else Mode.FREE for index, each in enumerate(pattern))


@dataclass(frozen=True, slots=True)
class Demand:
    predicate: str
    pattern: Pattern
    name: str
    """Of the predicate that holds the rows asked for, and no others."""

    @property
    def magic(self) -> str:
        return f"{self.name}#magic"

    def stored(self, columns: Sequence[T]) -> tuple[T, ...]:
        pairs = zip(columns, self.pattern, strict=True)
        return tuple(column for column, binding in pairs if not is_fixed(binding))

    def listed(self, columns: Sequence[T]) -> tuple[T, ...]:
        pairs = zip(columns, self.pattern, strict=True)
        return tuple(column for column, binding in pairs if binding is Mode.LISTED)

    def restrict(self, rule: Rule) -> Rule:
        """The rule for only the rows that are asked for."""
        rule = self._with_constants(rule)
        if listed := self.listed(rule.head):
            rule = guarded(rule, self.magic, listed, fresh_variables(rule))
        return replace(rule, head=self.stored(rule.head))

    def _with_constants(self, rule: Rule) -> Rule:
        """A variable becomes the constant only where nothing could tell 1 from 1.0."""
        others = (each for each in walk_literals(rule.body) if not isinstance(each, Atom))
        computing = (part for each in others for part in expressions_of(each))
        visible = variable_names(*self.stored(rule.head), *computing)
        replaceable = set(binds(*atoms_of(rule.body))).difference(visible)
        constants: dict[str, Expression] = {}
        tests = []
        for argument, binding in zip(rule.head, self.pattern, strict=True):
            if isinstance(binding, Mode) or argument == binding:
                continue
            if isinstance(argument, Variable) and argument.name in replaceable:
                replaceable.remove(argument.name)
                constants[argument.name] = binding
            else:
                tests.append(equality(argument, binding))
        return substitute_rule(replace(rule, body=(*rule.body, *tests)), constants)


def guarded(
    rule: Rule,
    guard: str,
    values: Sequence[Expression],
    fresh: FreshNames,
    before: Sequence[Expression] = (),
    after: Sequence[Expression] = (),
) -> Rule:
    """The rule for the values that a predicate lists, between any other columns of it.

    The guard has variables of its own, so the rule keeps the values that it finds itself.
    """
    listed = [fresh.variable("M") for _ in values]
    atom = Atom(guard, (*before, *listed, *after))
    return replace(rule, body=(atom, *map(equality, values, listed), *rule.body))
