"""Expressions evaluated in Python, one row at a time."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter

from deductdb.errors import DataError
from deductdb.immutable import immutable
from deductdb.values.convert import to_value
from deductdb.values.expressions import Constant, Expression, Parameter, Variable
from deductdb.values.functions import USER_PREFIX, function_named
from deductdb.values.kinds import Failure, Value
from deductdb.values.show import failure

Evaluator = Callable[[Sequence[Value]], Value]
UserFunctions = Mapping[str, Callable[..., object]]


@immutable
class WithFastPath:
    """A user's function whose common cases the native executor can run without Python."""

    function: Callable[..., object]
    fast_path: Callable[[], tuple[int, int] | None]
    """Gives the address of its kernel, and a number that the kernel finds after its operands."""

    def __call__(self, *values: Value) -> object:
        return self.function(*values)


def implementation(name: str, functions: UserFunctions) -> Callable[..., Value]:
    """The code of a built-in or a user's function. Either gives a value or raises `Failure`."""
    if not name.startswith(USER_PREFIX):
        return function_named(name).apply
    function = functions[name.removeprefix(USER_PREFIX)]

    def apply(*values: Value) -> Value:
        try:
            result = function(*values)
        except Failure:
            raise
        except Exception as error:
            raise failure(f"{error!r} was raised", name, *values) from error
        try:
            return to_value(result)
        except DataError as error:
            raise failure(f"an unusable result ({error.message})", name, *values) from None

    return apply


def compile_expression(
    expression: Expression,
    columns: Sequence[str],
    parameters: Mapping[str, Value],
    functions: UserFunctions,
) -> Evaluator:
    """A function of a row that has these columns. It reads `parameters` each time it runs."""
    match expression:
        case Variable(name):
            return itemgetter(columns.index(name))
        case Constant(value):
            return lambda row: value
        case Parameter(name):
            return lambda row: parameters[name]
    parts = [
        compile_expression(argument, columns, parameters, functions)
        for argument in expression.arguments
    ]
    match expression.function:
        case "and" | "or":
            return _connective(parts, deciding=expression.function == "or")
        case "if":
            test, one, other = parts
            return lambda row: one(row) if test(row) else other(row)
        case "fails":
            return _fails(parts[0])
        case "attempt":
            return _attempt(parts[0])
    return _call(implementation(expression.function, functions), parts)


def _call(apply: Callable[..., Value], parts: list[Evaluator]) -> Evaluator:
    match parts:
        case [only]:
            return lambda row: apply(only(row))
        case [left, right]:
            return lambda row: apply(left(row), right(row))
    return lambda row: apply(*[part(row) for part in parts])


def _connective(tests: list[Evaluator], deciding: bool) -> Evaluator:
    def evaluate(row: Sequence[Value]) -> int:
        failed = None
        for test in tests:
            try:
                if bool(test(row)) is deciding:
                    return int(deciding)
            except Failure as error:
                failed = failed or error
        if failed:
            raise failed
        return int(not deciding)

    return evaluate


def _fails(part: Evaluator) -> Evaluator:
    def evaluate(row: Sequence[Value]) -> int:
        try:
            part(row)
        except Failure:
            return 1
        return 0

    return evaluate


def _attempt(part: Evaluator) -> Evaluator:
    def evaluate(row: Sequence[Value]) -> Value:
        try:
            return part(row)
        except Failure:
            return None

    return evaluate
