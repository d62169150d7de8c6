"""Type unification: which columns, parameters and constants must be of one type."""

from collections.abc import Hashable, Iterable

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.variables import expressions_of, walk_literals
from deductdb.syntax.tree import Assignment, Atom, Reduction
from deductdb.union_find import UnionFind
from deductdb.values.aggregates import AGGREGATES
from deductdb.values.compare import COMPARISONS
from deductdb.values.expressions import Constant, Expression, Parameter, Variable
from deductdb.values.functions import function_named


class Unification:
    """Sorts them into equivalence classes. Each method gives the representative of one."""

    def __init__(self, core: CoreProgram) -> None:
        self._classes = UnionFind()
        for definition in core.definitions.values():
            for rule in definition.rules:
                self._add(definition, rule)

    def of_column(self, relation: str, index: int) -> Hashable:
        return self._classes[relation, index]

    def of_operand(self, operand: Constant | Parameter) -> Hashable:
        """Each occurrence of a constant stands alone."""
        return self._classes[operand if isinstance(operand, Parameter) else id(operand)]

    def _add(self, definition: Definition, rule: Rule) -> None:
        for index, function in enumerate(definition.functions):
            if _keeps_type(function):
                self._unite([(definition.name, index), self._member(rule.head[index], rule)])
        for literal in walk_literals(rule.body):
            members = [self._member(part, rule) for part in expressions_of(literal)]
            if isinstance(literal, Atom):
                for index, member in enumerate(members):
                    self._unite([(literal.predicate, index), member])
            elif isinstance(literal, Assignment) or (
                isinstance(literal, Reduction) and _keeps_type(literal.function)
            ):
                self._unite(self._member(part, rule) for part in (literal.variable, literal.value))

    def _member(self, expression: Expression, rule: Rule) -> Hashable:
        """What stands for an expression in the classes, or None if it has a type of its own."""
        if isinstance(expression, Variable):
            return id(rule), expression.name
        if isinstance(expression, Constant):
            return None if expression.value is None else id(expression)
        if isinstance(expression, Parameter):
            return expression
        operands = [self._member(argument, rule) for argument in expression.arguments]
        if expression.function in COMPARISONS or expression.function == "in":
            self._unite(operands)
        elif function_named(expression.function).result == "argument":
            return self._unite(operands)
        elif function_named(expression.function).result == "branch":
            return self._unite(operands[1:])
        elif function_named(expression.function).result == "date":
            return operands[0]
        return None

    def _unite(self, members: Iterable[Hashable]) -> Hashable:
        present = [member for member in members if member is not None]
        self._classes.union(*present)
        return present[0] if present else None


def _keeps_type(function: str | None) -> bool:
    return function is None or AGGREGATES[function].result == "argument"
