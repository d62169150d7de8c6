"""Every operator and function by name: the one definition that all executors follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Literal

from deductdb.values import arithmetic, casts, compare, text
from deductdb.values.expressions import Call, Expression
from deductdb.values.kinds import Failure, Value

USER_PREFIX = "user:"

Result = Literal["test", "integer", "float", "number", "text", "argument", "any"]
"""What a function gives besides null. A test gives 1 or 0; `argument` is one of its arguments."""


@dataclass(frozen=True, slots=True)
class Function:
    """What the compiler and the executors know of a function."""

    apply: Callable[..., Value]
    """Takes values of every kind, null included, and raises `Failure` where it has no result."""
    arity: tuple[int, int | None]
    """The fewest and the most arguments."""
    result: Result
    fallible: bool = True
    invents: bool = False
    """Applied to its own results it can give new values for ever, so a recursion may not end."""
    gives_float: bool = False
    """It may give a float or a decimal even where no argument is one."""
    written: str | None = None
    """The name that proofs show, where a dialect spells it differently from the registry."""


_ONE, _TWO, _MANY = (1, 1), (2, 2), (1, None)

NAMED_FUNCTIONS: Mapping[str, Function] = {
    "abs": Function(arithmetic.absolute, _ONE, "number"),
    "round": Function(arithmetic.rounded, (1, 2), "number"),
    "floor": Function(arithmetic.floor, _ONE, "number"),
    "ceil": Function(arithmetic.ceil, _ONE, "number"),
    "sqrt": Function(arithmetic.sqrt, _ONE, "float", invents=True, gives_float=True),
    "exp": Function(arithmetic.exp, _ONE, "float", invents=True, gives_float=True),
    "log": Function(arithmetic.log, _ONE, "float", invents=True, gives_float=True),
    "least": Function(compare.least, _MANY, "argument", fallible=False),
    "greatest": Function(compare.greatest, _MANY, "argument", fallible=False),
    "coalesce": Function(compare.coalesce, _MANY, "argument", fallible=False),
    "length": Function(text.length, _ONE, "integer"),
    "lower": Function(text.lower, _ONE, "text"),
    "upper": Function(text.upper, _ONE, "text"),
    "trim": Function(text.trim, (1, 2), "text"),
    "substr": Function(text.substr, (2, 3), "text"),
    "concat": Function(text.concat, _MANY, "text", invents=True),
    "replace": Function(text.replace, (3, 3), "text", invents=True),
    "to_int": Function(casts.to_int, _ONE, "integer"),
    "to_float": Function(casts.to_float, _ONE, "float", gives_float=True),
    "to_text": Function(casts.to_text, _ONE, "text"),
}
"""Those that a program calls by name in an expression."""

NAMED_TESTS: Mapping[str, Function] = {
    "contains": Function(text.contains, _TWO, "test"),
    "starts_with": Function(text.starts_with, _TWO, "test"),
    "ends_with": Function(text.ends_with, _TWO, "test"),
    "matches": Function(text.matches, _TWO, "test"),
}
"""Those that a program writes like atoms."""

OPERATORS: Mapping[str, Function] = {
    "+": Function(arithmetic.add, _TWO, "number", invents=True),
    "-": Function(arithmetic.subtract, _TWO, "number", invents=True),
    "*": Function(arithmetic.multiply, _TWO, "number", invents=True),
    "/": Function(arithmetic.divide, _TWO, "number", invents=True, gives_float=True),
    "div": Function(arithmetic.floor_divide, _TWO, "number", invents=True),
    "mod": Function(arithmetic.modulo, _TWO, "number", invents=True),
    "**": Function(arithmetic.power, _TWO, "number", invents=True, gives_float=True),
    "neg": Function(arithmetic.negate, _ONE, "number"),
    **{
        symbol: Function(comparison, _TWO, "test", fallible=False)
        for symbol, comparison in compare.COMPARISONS.items()
    },
}

# `and`, `or`, `fails` and `attempt` are given here for arguments that did not fail.
_INTERNAL: Mapping[str, Function] = {
    "and": Function(lambda *tests: int(all(tests)), (0, None), "test", fallible=False),
    "or": Function(lambda *tests: int(any(tests)), (0, None), "test", fallible=False),
    "not": Function(lambda test: int(not test), _ONE, "test", fallible=False),
    "is_null": Function(lambda value: int(value is None), _ONE, "test", fallible=False),
    "fails": Function(lambda value: 0, _ONE, "test", fallible=False),
    "attempt": Function(lambda value: value, _ONE, "argument", fallible=False),
    "range_bound": Function(casts.range_bound, _ONE, "integer"),
    "non_negative": Function(casts.non_negative, _ONE, "argument"),
}

FUNCTIONS: Mapping[str, Function] = {
    **NAMED_FUNCTIONS,
    **NAMED_TESTS,
    **OPERATORS,
    **_INTERNAL,
}


@cache
def dialect_functions() -> Mapping[str, Function]:
    """The functions that only translated Soufflé programs call.

    Their module is a plug-in, loaded by name on first use. So any process that is sent a plan
    finds them, and no other pays for the import.
    """
    functions: Mapping[str, Function] = import_module("deductdb.souffle.functions").FUNCTIONS
    return functions


def _unregistered(*values: Value) -> Value:
    raise Failure("a Python function can only be called while a query runs")


_USER_FUNCTION = Function(_unregistered, (0, None), "any", invents=True, gives_float=True)


def function_named(name: str) -> Function:
    """For a `user:` name only the properties hold; `evaluate.implementation` finds its code."""
    if name.startswith(USER_PREFIX):
        return _USER_FUNCTION
    return FUNCTIONS.get(name) or dialect_functions()[name]


def is_fallible(expression: Expression) -> bool:
    """Whether there may be values for which the expression fails."""
    if not isinstance(expression, Call) or expression.function in ("fails", "attempt"):
        return False
    return function_named(expression.function).fallible or any(
        map(is_fallible, expression.arguments)
    )
