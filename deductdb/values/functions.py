"""Every operator and function by name: the one definition that all executors follow."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import Literal

from deductdb.immutable import immutable
from deductdb.values import arithmetic, casts, compare, dates, json_text, lists, text
from deductdb.values.expressions import (
    CONS,
    INDEX,
    LIST,
    PACKED,
    RECORD,
    Call,
    Constant,
    Expression,
)
from deductdb.values.kinds import Failure, Value

USER_PREFIX = "user:"

Result = Literal[
    "test", "integer", "float", "number", "text", "list", "record",
    "argument", "branch", "date", "joined", "plain", "any",
]  # fmt: skip
"""What a function gives besides null. A test gives 1 or 0; `argument` is one of its arguments,
and `branch` one after the first; `date` is a date or a timestamp like the first argument;
`joined` is a list from lists and otherwise text; `plain` is anything but a float or a decimal."""


@immutable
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

_NAMED_FOR_LISTS: Mapping[str, Function] = {
    "append": Function(lists.append, _TWO, "list", invents=True),
    "reverse": Function(lists.reverse, _ONE, "list"),
    "split": Function(lists.split, _TWO, "list"),
    "join": Function(lists.join, _TWO, "text", invents=True),
    "parse_json": Function(json_text.parse_json, _ONE, "any"),
    "to_json": Function(json_text.to_json, _ONE, "text", invents=True),
}

LIST_FUNCTIONS: Mapping[str, Function] = {
    **_NAMED_FOR_LISTS,
    LIST: Function(lists.make_list, (0, None), "list", fallible=False, invents=True),
    PACKED: Function(lists.make_list, (0, None), "list", fallible=False, invents=True),
    RECORD: Function(lists.make_record, (0, None), "record", fallible=False, invents=True),
    CONS: Function(lists.prepend, (2, None), "list", invents=True),
    INDEX: Function(lists.index, _TWO, "any"),
    "in": Function(lists.member, _TWO, "test"),
    "element_count": Function(lists.element_count, _ONE, "integer"),
    "entry_count": Function(lists.entry_count, _ONE, "integer"),
    "key_at": Function(lists.key_at, _TWO, "plain", fallible=False),
    "value_at": Function(lists.value_at, _TWO, "any", fallible=False),
    "plain_at": Function(lists.value_at, _TWO, "plain", fallible=False),
    "place_of_key": Function(lists.place_of_key, _TWO, "integer", fallible=False),
    "without_first": Function(lists.without_first, _ONE, "list", fallible=False),
    "list_length": Function(lists.list_length, _ONE, "integer", fallible=False),
    "same": Function(lists.same, _TWO, "test", fallible=False),
}
"""Those that are there only for lists and records. `deductdb.analysis.patterns` uses the last."""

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
    "length": Function(lists.length, _ONE, "integer"),
    "lower": Function(text.lower, _ONE, "text"),
    "upper": Function(text.upper, _ONE, "text"),
    "trim": Function(text.trim, (1, 2), "text"),
    "substr": Function(text.substr, (2, 3), "text"),
    "concat": Function(lists.concat, _MANY, "joined", invents=True),
    "replace": Function(text.replace, (3, 3), "text", invents=True),
    "year": Function(dates.year, _ONE, "integer"),
    "month": Function(dates.month, _ONE, "integer"),
    "day": Function(dates.day, _ONE, "integer"),
    "weekday": Function(dates.weekday, _ONE, "integer"),
    "date_add": Function(dates.date_add, (3, 3), "date", invents=True),
    "date_diff": Function(dates.date_diff, (3, 3), "integer", invents=True),
    "date_trunc": Function(dates.date_trunc, _TWO, "date"),
    "if": Function(lambda test, one, other: one if test else other, (3, 3), "branch", False),
    "to_int": Function(casts.to_int, _ONE, "integer"),
    "to_float": Function(casts.to_float, _ONE, "float", gives_float=True),
    "to_text": Function(casts.to_text, _ONE, "text"),
    **_NAMED_FOR_LISTS,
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

# `if`, `and`, `or`, `fails` and `attempt` are given for arguments that did not fail.
_INTERNAL: Mapping[str, Function] = {
    "and": Function(lambda *tests: int(all(tests)), (0, None), "test", fallible=False),
    "or": Function(lambda *tests: int(any(tests)), (0, None), "test", fallible=False),
    "not": Function(lambda test: int(not test), _ONE, "test", fallible=False),
    "is_null": Function(lambda value: int(value is None), _ONE, "test", fallible=False),
    "fails": Function(lambda value: 0, _ONE, "test", fallible=False),
    "attempt": Function(lambda value: value, _ONE, "argument", fallible=False),
    "range_bound": Function(casts.range_bound, _ONE, "integer"),
    "exact": Function(casts.exact, _ONE, "argument"),
    "date_if_midnight": Function(dates.date_if_midnight, _ONE, "date", fallible=False),
    "addend": Function(casts.addend, _ONE, "argument"),
    "non_negative": Function(casts.non_negative, _ONE, "argument"),
}

FUNCTIONS: Mapping[str, Function] = {
    **NAMED_FUNCTIONS,
    **NAMED_TESTS,
    **OPERATORS,
    **_INTERNAL,
    **LIST_FUNCTIONS,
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
    match expression:
        case Call("in", (element, Constant(tuple()))):
            return is_fallible(element)
        case Call("in", (element, Call(function) as items)) if function == LIST:
            return is_fallible(element) or is_fallible(items)
    return function_named(expression.function).fallible or any(
        map(is_fallible, expression.arguments)
    )
