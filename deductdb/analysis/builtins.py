"""Checks calls of functions, and turns the built-in predicates into literals."""

from collections.abc import Collection

from deductdb.analysis.hints import counted, did_you_mean
from deductdb.analysis.patterns import entry_literals
from deductdb.analysis.variables import FreshNames
from deductdb.errors import ProgramError
from deductdb.syntax.aggregates import misplaced
from deductdb.syntax.hints import AGGREGATE_HINT, hint_for_name
from deductdb.syntax.tree import Atom, Condition, Literal, Range
from deductdb.values.aggregates import NAMED_AGGREGATES, RANKS
from deductdb.values.dates import UNITS
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable
from deductdb.values.functions import FUNCTIONS, NAMED_FUNCTIONS, NAMED_TESTS, USER_PREFIX
from deductdb.values.kinds import Failure
from deductdb.values.names import CLOCK
from deductdb.values.show import show_value
from deductdb.values.text import regular_expression

BUILT_IN_PREDICATES = {"sum": 3, "range": 3, "entry": 3, **dict.fromkeys(NAMED_TESTS, 2)}

_USAGE = {
    "sum": AGGREGATE_HINT,
    "range": "range(X, Lo, Hi) holds for Lo <= X < Hi",
    "entry": "entry(C, Key, Value) holds for each field of a record or position of a list",
}

SOLVABLE_SUM = "sum"
"""`sum(W, A, B)` is a test of this name, until it is known which of the three it binds."""


def resolve_calls(expression: Expression, functions: Collection[str] | None) -> Expression:
    """The user's `functions` hide built-in ones. None means that they are not known yet."""
    if not isinstance(expression, Call):
        return expression
    name = expression.function
    if name.startswith(USER_PREFIX):
        bare = name.removeprefix(USER_PREFIX)
        if f"{bare}()" in CLOCK and not expression.arguments and bare not in (functions or ()):
            return Parameter(f"{bare}()", expression.position)
        if functions is not None and name.removeprefix(USER_PREFIX) not in functions:
            raise _unknown_function(expression, functions)
    elif name in NAMED_FUNCTIONS or name in NAMED_TESTS:
        if functions and name in functions:
            name = USER_PREFIX + name
        else:
            _check_call(expression)
    arguments = [resolve_calls(argument, functions) for argument in expression.arguments]
    if name == "if":
        arguments[0] = _with_null_tests(arguments[0])
    return Call(name, tuple(arguments), expression.position)


def _with_null_tests(test: Expression) -> Expression:
    if isinstance(test, Call) and test.function in ("and", "or", "not"):
        return Call(test.function, tuple(map(_with_null_tests, test.arguments)), test.position)
    return null_test(test)


def null_test(test: Expression) -> Expression:
    """With the literal null on one side, `=` and `!=` test for null."""
    null = Constant(None)
    if not isinstance(test, Call) or test.function not in ("=", "!=") or null not in test.arguments:
        return test
    left, right = test.arguments
    is_null = Call("is_null", (right if left == null else left,), test.position)
    return is_null if test.function == "=" else Call("not", (is_null,), test.position)


def _unknown_function(call: Call, functions: Collection[str]) -> ProgramError:
    name = call.function.removeprefix(USER_PREFIX)
    if name in NAMED_AGGREGATES or name in RANKS:
        return misplaced(name, len(call.arguments), call.position)
    hint = (
        hint_for_name(name)
        or did_you_mean(name, [*NAMED_FUNCTIONS, *functions])
        or f"an argument is a value, never an atom; the functions are {' '.join(NAMED_FUNCTIONS)}"
    )
    return ProgramError(f"unknown function {name}", call.position, hint)


def _check_call(call: Call) -> None:
    fewest, most = FUNCTIONS[call.function].arity
    given = len(call.arguments)
    if not fewest <= given <= (most or given):
        wanted = counted(most or fewest, "argument")
        if most != fewest:
            wanted = f"{fewest} or {wanted}" if most else f"at least {wanted}"
        message = f"wrong arity: {call.function} takes {wanted}, not {given}"
        raise ProgramError(message, call.position, f"give it {wanted}")
    match call:
        case Call("date_add" | "date_diff" | "date_trunc", (*_, Constant(unit))) if (
            unit is not None and unit not in UNITS
        ):
            hint = f"the last argument is one of {', '.join(UNITS)}"
            raise ProgramError(
                f"{call.function} has no unit {show_value(unit)}", call.position, hint
            )
        case Call("matches", (_, Constant(str(pattern), position))):
            try:
                regular_expression(pattern)
            except Failure as failure:
                hint = "the text comes first, then a pattern in the syntax of Python's re"
                raise ProgramError(str(failure), position or call.position, hint) from None


def built_in_literals(atom: Atom, names: FreshNames) -> tuple[Literal, ...]:
    arguments, position = atom.arguments, atom.position
    arity = BUILT_IN_PREDICATES[atom.predicate]
    if len(arguments) != arity:
        raise ProgramError(
            f"wrong arity: the built-in {atom.predicate} takes {arity} arguments,"
            f" not {len(arguments)}",
            position,
            _USAGE.get(atom.predicate, f"write {atom.predicate}(Text, Part)"),
        )
    if atom.predicate == "range":
        return _range(atom, names)
    if atom.predicate == "entry":
        return entry_literals(atom, names)
    test = Call(atom.predicate, arguments, position)
    if atom.predicate in NAMED_TESTS:
        _check_call(test)
    return (Condition(test, position),)


def _range(atom: Atom, names: FreshNames) -> tuple[Literal, ...]:
    value, start, stop = atom.arguments
    if isinstance(value, Variable):
        return (Range(value, start, stop, Constant(1), atom.position),)
    variable = names.temporary()
    return (
        Condition(Call("=", (variable, value), atom.position), atom.position),
        Range(variable, start, stop, Constant(1), atom.position),
    )


def function_test(atom: Atom) -> Condition:
    """A user's function written as an atom holds unless it gives false or null."""
    call = Call(USER_PREFIX + atom.predicate, atom.arguments, atom.position)
    return Condition(Call("!=", (call, Constant(0)), atom.position), atom.position)
