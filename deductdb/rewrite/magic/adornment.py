"""Adornments, which say how an atom binds each column, and the adorned predicates made for them.

The textbook marks each column bound or free, as in `path^bf`. Here a bound column is of two kinds:

- fixed to one constant or parameter, as in `path("a", _)`. The value is put into the rules, and the
  adorned predicate does not store the column.
- listed, as in `path(?, _)`. Other atoms supply its values, and a magic predicate collects them.
"""

from collections.abc import Container, Sequence
from dataclasses import replace
from enum import Enum
from typing import TypeVar

from deductdb.analysis.core import Rule
from deductdb.analysis.rules import atoms_of, equality, fresh_variables, guarded, with_literals
from deductdb.analysis.variables import (
    binds,
    expressions_of,
    substitute_rule,
    walk_literals,
)
from deductdb.immutable import immutable
from deductdb.syntax.tree import Atom
from deductdb.values.expressions import Constant, Expression, Parameter, Variable, variable_names
from deductdb.values.names import generated

T = TypeVar("T")


class Mode(Enum):
    FREE = "_"
    LISTED = "?"
    """Bound to the values that the demand's magic predicate lists."""


ColumnBinding = Mode | Constant | Parameter
"""What is known of one column: nothing, a list of values, or that it is fixed to one value."""

Adornment = tuple[ColumnBinding, ...]


def adornment_of(atom: Atom, known: Container[str]) -> Adornment:
    """With every binding that the atom could pass on, given the variables that are known."""

    def binding(argument: Expression) -> ColumnBinding:
        if isinstance(argument, Constant | Parameter):
            return argument
        return (
            Mode.LISTED if isinstance(argument, Variable) and argument.name in known else Mode.FREE
        )

    return tuple(map(binding, atom.arguments))


def is_fixed(binding: ColumnBinding) -> bool:
    return not isinstance(binding, Mode)


def bound_columns(adornment: Adornment) -> list[int]:
    return [index for index, binding in enumerate(adornment) if binding is not Mode.FREE]


def all_listed(adornment: Adornment) -> Adornment:
    """The adornment with its fixed columns listed instead."""
    return tuple(Mode.LISTED if is_fixed(binding) else binding for binding in adornment)


def bound_only_at(adornment: Adornment, columns: Sequence[int]) -> Adornment:
    """The adornment with all other columns free."""
    return tuple(each if index in columns else Mode.FREE for index, each in enumerate(adornment))


@immutable
class Demand:
    """An adorned predicate: the rows of `predicate` that atoms with this adornment ask for."""

    predicate: str
    adornment: Adornment
    name: str
    """The name of the adorned predicate, which holds just the rows that are asked for."""

    @property
    def magic(self) -> str:
        """The name of the magic predicate, which holds the values of the listed columns."""
        return generated(self.name, "magic")

    def covers(self, predicate: str, adornment: Adornment) -> bool:
        """Whether an atom that binds this much can read the adorned predicate."""
        return predicate == self.predicate and all(
            own in (Mode.FREE, given) or (own is Mode.LISTED and is_fixed(given))
            for own, given in zip(self.adornment, adornment, strict=True)
        )

    def stored(self, columns: Sequence[T]) -> tuple[T, ...]:
        """Of one item for each column, those of the columns that are not fixed."""
        pairs = zip(columns, self.adornment, strict=True)
        return tuple(column for column, binding in pairs if not is_fixed(binding))

    def listed(self, columns: Sequence[T]) -> tuple[T, ...]:
        """Of one item for each column, those of the listed columns."""
        pairs = zip(columns, self.adornment, strict=True)
        return tuple(column for column, binding in pairs if binding is Mode.LISTED)

    def restrict(self, rule: Rule) -> Rule:
        """A rule of the original predicate as a rule of the adorned one."""
        rule = self._with_constants(rule)
        if listed := self.listed(rule.head):
            rule = guarded(rule, self.magic, listed, fresh_variables(rule))
        return replace(rule, head=self.stored(rule.head))

    def _with_constants(self, rule: Rule) -> Rule:
        """Binds the fixed columns of the head.

        1 equals 1.0 but computes differently, so a constant replaces a variable only if that is
        neither computed with nor stored. Otherwise the rule gains an equality.
        """
        others = (each for each in walk_literals(rule.body) if not isinstance(each, Atom))
        computing = (part for each in others for part in expressions_of(each))
        visible = variable_names(*self.stored(rule.head), *computing)
        replaceable = set(binds(*atoms_of(rule.body))).difference(visible)
        constants: dict[str, Expression] = {}
        tests = []
        for argument, binding in zip(rule.head, self.adornment, strict=True):
            if isinstance(binding, Mode) or argument == binding:
                continue
            if isinstance(argument, Variable) and argument.name in replaceable:
                replaceable.remove(argument.name)
                constants[argument.name] = binding
            else:
                tests.append(equality(argument, binding))
        return substitute_rule(with_literals(rule, *tests), constants)
