"""Expressions, as they stand in both programs and plans."""

from collections.abc import Iterator, Mapping
from dataclasses import field

from deductdb.errors import Position
from deductdb.immutable import immutable
from deductdb.values.kinds import Value
from deductdb.values.nested import COMPOUND_TYPES

LIST, CONS, RECORD, INDEX = "[]", "[|]", "{}", "[.]"
"""The functions of `[A, B]`, `[A, B | T]`, `{a: A}` (each name, then its value) and `L[I]`."""
PACKED = "packed"
"""A list, for a typed language that has no null. As a pattern it is cheaper than LIST: its parts
are compared with `=`, and are taken not to be floats, except a variable written `to_float(X)`."""


@immutable
class Variable:
    """A variable of a rule, or a column of a plan."""

    name: str
    position: Position | None = field(default=None, compare=False, repr=False)


@immutable
class Constant:
    value: Value
    position: Position | None = field(default=None, repr=False)

    def __eq__(self, other: object) -> bool:
        # 1 and 1.0 are equal values, but not interchangeable in arithmetic.
        if not isinstance(other, Constant) or type(self.value) is not type(other.value):
            return False
        if type(self.value) in COMPOUND_TYPES:
            return self.value == other.value
        return repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(self.value)


@immutable
class Parameter:
    """A value given with each run of a plan. After analysis, it is never null."""

    name: str
    position: Position | None = field(default=None, compare=False, repr=False)


@immutable
class Call:
    """An operator or a function, by its name in `deductdb.values.functions`.

    Operators go by their symbols: `+ - * / div mod ** neg = != < <= > >=`. Comparisons and tests
    give 1 or 0, never null. A Python function that the user registered is `user:NAME`.

    Four forms look at a failure in an argument instead of passing it on:

    - `and` and `or` take any number of tests. One false (true) argument decides, even where
      another fails.
    - `if(test, a, b)` fails only where the test or the chosen branch does.
    - `fails(x)` is 1 where x fails, else 0.
    - `attempt(x)` is null where x fails, else x.

    `not` and `is_null` are ordinary tests.
    """

    function: str
    arguments: tuple["Expression", ...]
    position: Position | None = field(default=None, compare=False, repr=False)


Expression = Variable | Constant | Parameter | Call


def walk(expression: Expression) -> Iterator[Expression]:
    """The expression and all that it contains, from left to right."""
    pending = [expression]
    while pending:
        part = pending.pop()
        yield part
        if isinstance(part, Call):
            pending.extend(reversed(part.arguments))


def variable_names(*expressions: Expression) -> list[str]:
    """Each variable's name once, in order of appearance."""
    names: dict[str, None] = {}
    pending = list(reversed(expressions))
    while pending:
        part = pending.pop()
        if isinstance(part, Variable):
            names[part.name] = None
        elif isinstance(part, Call):
            pending += reversed(part.arguments)
    return list(names)


def substitute(expression: Expression, replacements: Mapping[str, Expression]) -> Expression:
    if isinstance(expression, Variable):
        return replacements.get(expression.name, expression)
    if isinstance(expression, Call):
        arguments = tuple(substitute(argument, replacements) for argument in expression.arguments)
        return Call(expression.function, arguments, expression.position)
    return expression
