"""Which columns, parameters and constants of a program are joined, compared or united."""

from collections.abc import Hashable, Iterable

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.variables import expressions_of, walk_literals
from deductdb.syntax.tree import Assignment, Atom, Reduction
from deductdb.values.compare import COMPARISONS
from deductdb.values.expressions import Constant, Expression, Parameter, Variable
from deductdb.values.functions import function_named

_GIVE_AN_INPUT = (None, "min", "max")


class Meetings:
    """Each method gives a group. Values can meet only those of their own group."""

    def __init__(self, core: CoreProgram) -> None:
        self._leaders: dict[Hashable, Hashable] = {}
        for definition in core.definitions.values():
            for rule in definition.rules:
                self._add(definition, rule)

    def of_column(self, relation: str, index: int) -> Hashable:
        return self._group((relation, index))

    def of_parameter(self, name: str) -> Hashable:
        return self._group(Parameter(name))

    def of_constant(self, constant: Constant) -> Hashable:
        """Of this very occurrence."""
        return self._group(id(constant))

    def _add(self, definition: Definition, rule: Rule) -> None:
        functions = definition.aggregates or (None,) * len(rule.head)
        for index, (function, argument) in enumerate(zip(functions, rule.head, strict=True)):
            if function in _GIVE_AN_INPUT:
                self._unite([(definition.name, index), self._member(argument, rule)])
        for literal in walk_literals(rule.body):
            members = [self._member(part, rule) for part in expressions_of(literal)]
            if isinstance(literal, Atom):
                for index, member in enumerate(members):
                    self._unite([(literal.predicate, index), member])
            elif isinstance(literal, Assignment) or (
                isinstance(literal, Reduction) and literal.function in _GIVE_AN_INPUT
            ):
                self._unite(self._member(part, rule) for part in (literal.variable, literal.value))

    def _member(self, expression: Expression, rule: Rule) -> Hashable:
        """None for a value that is computed anew."""
        if isinstance(expression, Variable):
            return id(rule), expression.name
        if isinstance(expression, Constant):
            return id(expression) if isinstance(expression.value, str) else None
        if isinstance(expression, Parameter):
            return expression
        operands = [self._member(argument, rule) for argument in expression.arguments]
        if expression.function in COMPARISONS:
            self._unite(operands)
        elif function_named(expression.function).result == "argument":
            return self._unite(operands)
        return None

    def _unite(self, members: Iterable[Hashable]) -> Hashable:
        groups = [self._group(member) for member in members if member is not None]
        for group in groups:
            self._leaders[group] = groups[0]
        return groups[0] if groups else None

    def _group(self, member: Hashable) -> Hashable:
        leaders = self._leaders
        while (leader := leaders.get(member, member)) != member:
            leaders[member] = leaders[leader]
            member = leader
        return member
