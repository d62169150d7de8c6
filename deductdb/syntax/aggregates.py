"""Aggregates as they are written. Within an expression, one is read as a call of a function."""

from collections.abc import Container, Sequence

from deductdb.errors import Position, ProgramError
from deductdb.syntax.tree import HeadAggregate
from deductdb.values.aggregates import AGGREGATES, COUNT, NAMED_AGGREGATES, RANKS
from deductdb.values.expressions import Call, Constant, Expression, Variable
from deductdb.values.functions import USER_PREFIX
from deductdb.values.names import is_wildcard

_RESERVED = ("count", "count_distinct", "sum", "avg", "min", "max")


def is_reserved(function: str) -> bool:
    """A Python function may have the name of any other aggregate, and then hides it."""
    return function in _RESERVED


def aggregate_of(
    function: str, arguments: Sequence[Expression], position: Position | None
) -> HeadAggregate | None:
    """None if the aggregate does not take so many arguments."""
    wild = all(isinstance(each, Variable) and is_wildcard(each.name) for each in arguments)
    if function == COUNT.name and wild and len(arguments) <= 1:
        return HeadAggregate(function, Constant(1), position)
    if len(arguments) not in AGGREGATES[function].arities:
        return None
    key = arguments[-1] if AGGREGATES[function].key else None
    return HeadAggregate(function, arguments[0], position, key)


def aggregate_called(expression: Expression, functions: Container[str]) -> HeadAggregate | None:
    """`functions` names the user's Python functions."""
    if not isinstance(expression, Call) or not expression.function.startswith(USER_PREFIX):
        return None
    name = expression.function.removeprefix(USER_PREFIX)
    if name not in NAMED_AGGREGATES or (name in functions and not is_reserved(name)):
        return None
    return aggregate_of(name, expression.arguments, expression.position)


def as_call(aggregate: HeadAggregate) -> Call:
    function, value, key = aggregate.function, aggregate.value, aggregate.key
    arguments: tuple[Expression, ...] = (value,) if key is None else (value, key)
    if function == COUNT.name and value == Constant(1):
        arguments = ()
    elif key == value and 1 in AGGREGATES[function].arities:
        arguments = (value,)
    return Call(USER_PREFIX + function, arguments, aggregate.position)


def wrong_argument_count(
    function: str, given: int, position: Position | None, *, braces: bool = False
) -> ProgramError:
    aggregate = AGGREGATES[function]
    wanted = " or ".join(map(str, aggregate.arities)) + " argument" + "s" * bool(aggregate.key)
    hint = _usage(function)
    if given > 1 and aggregate.monotone and not aggregate.key and not braces:
        hint = "least and greatest choose among their arguments"
    return ProgramError(f"the aggregate {function} takes {wanted}, not {given}", position, hint)


def misplaced(function: str, given: int, position: Position | None) -> ProgramError:
    """The error for a call of an aggregate or a rank where it cannot be one."""
    if function in RANKS:
        hint = f"write place(X, {function}()) :- p(X, Score) order by Score desc"
        cause = "takes no arguments" if given else "stands in a head, outside any aggregate"
        return ProgramError(f"{function}() {cause}", position, hint)
    if given not in AGGREGATES[function].arities and (given or function != COUNT.name):
        return wrong_argument_count(function, given, position)
    message = f"the aggregate {function}(...) stands in a head, outside any other aggregate"
    return ProgramError(message, position, _usage(function))


def _usage(function: str) -> str:
    value = "X, Key" if AGGREGATES[function].key else "X"
    return (
        f"write total({function}({value})) :- p({value}),"
        f" or in a body T = {function} {{ {value} : p({value}) }}"
    )
