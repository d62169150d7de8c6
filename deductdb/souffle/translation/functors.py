"""The signatures of Soufflé's functors, constraints and aggregates, and their translations.

An `unsigned` is held as the signed integer with the same bits, so most of its arithmetic is that
of a `number`. NaN is held as text, which sorts after every number.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from deductdb.analysis.variables import FreshNames, walk_literals
from deductdb.errors import Position
from deductdb.immutable import immutable
from deductdb.souffle.ecmascript import compile_pattern
from deductdb.souffle.parser.statements import SouffleProgram
from deductdb.souffle.translation.schema import FLOAT, KINDS, NUMBER, SYMBOL, UNSIGNED
from deductdb.syntax.tree import Assignment, Condition, Literal, Range
from deductdb.values.aggregates import AVG, COUNT, IEEE_SUM, MAX, MIN, WRAPPING_SUM
from deductdb.values.expressions import Call, Constant, Expression, Variable
from deductdb.values.functions import USER_PREFIX
from deductdb.values.kinds import MIN_INT

GENERIC = "T"
"""The type parameter in the signature of an overloaded functor."""

COUNTER = "autoinc"
ORDINAL, FROM_ORDINAL = "ord", "from_ord"
"""The Python functions that number a program's symbols and records, and find them by number."""

Overload = str | Callable[..., Expression]
"""The function to call with the same arguments, or a builder of the translated expression."""


@immutable
class Functor:
    overloads: Mapping[str, Overload]
    """By the primitive type that `GENERIC` stands for."""
    parameters: tuple[str, ...] | None = (GENERIC, GENERIC)
    """None means any number of `GENERIC`."""
    result: str = GENERIC


def adapter_name(functor: str) -> str:
    """The name of the Python function that converts a user functor's arguments and result."""
    return f"functor_{functor.replace('?', '_')}"


def _call(function: str, *arguments: Expression | int | float | str) -> Call:
    parts = (Constant(a) if isinstance(a, int | float | str) else a for a in arguments)
    return Call(function, tuple(parts))


def _integral(overload: Overload) -> dict[str, Overload]:
    return {NUMBER: overload, UNSIGNED: overload}


def _logical(function: str) -> Functor:
    def overload(left: Expression, right: Expression) -> Expression:
        return _call(function, _call("!=", left, 0), _call("!=", right, 0))

    return Functor(_integral(overload))


def _same(value: Expression) -> Expression:
    return value


def in_signed_order(value: Expression) -> Expression:
    """Maps the order of unsigned values to that of signed ones, and back."""
    return _call("bit_xor", value, MIN_INT)


def _extremum(function: str) -> Functor:
    def unsigned(*values: Expression) -> Expression:
        return in_signed_order(_call(function, *map(in_signed_order, values)))

    return Functor({**dict.fromkeys(KINDS, function), UNSIGNED: unsigned}, None)


def _float_order(symbol: str, left: Expression, right: Expression) -> Expression:
    """NaN is neither less nor greater than anything."""
    greater = right if symbol.startswith("<") else left
    test = _call(symbol, left, right)
    if isinstance(greater, Constant):
        return test
    return _call("and", test, _call("<=", greater, math.inf))


def floats_differ(*sides: Expression, at: Position | None) -> Expression:
    """NaN differs even from itself."""
    test = Call("!=", sides, at)
    if any(isinstance(side, Constant) for side in sides):
        return test
    return Call("or", (test, _call(">", sides[0], math.inf)), at)


def _ordering(symbol: str, unsigned: str) -> Functor:
    special: dict[str, Overload] = {UNSIGNED: unsigned, FLOAT: partial(_float_order, symbol)}
    return Functor({**dict.fromkeys(KINDS, symbol), **special}, result=NUMBER)


def _cat(*parts: Expression) -> Expression:
    return Call("byte_concat", parts) if parts else Constant("")


def _contains(part: Expression, text: Expression) -> Expression:
    return _call("byte_contains", text, part)


def _signed_address(address: Constant) -> Expression:
    """Soufflé computes an IP address in 32 signed bits, whatever its own width."""
    assert isinstance(address.value, int)
    return Constant((address.value + 2**31) % 2**32 - 2**31, address.position)


_ONE = (GENERIC,)

FUNCTORS: Mapping[str, Functor] = {
    "+": Functor({**_integral("wrapping_add"), FLOAT: "float_add", SYMBOL: "byte_concat"}),
    "-": Functor({**_integral("wrapping_sub"), FLOAT: "float_sub"}),
    "*": Functor({**_integral("wrapping_mul"), FLOAT: "float_mul"}),
    "/": Functor({NUMBER: "truncating_div", UNSIGNED: "unsigned_div", FLOAT: "float_div"}),
    "%": Functor({NUMBER: "truncating_mod", UNSIGNED: "unsigned_mod"}),
    "^": Functor({NUMBER: "truncating_pow", UNSIGNED: "unsigned_pow", FLOAT: "float_pow"}),
    "neg": Functor({NUMBER: "wrapping_neg", FLOAT: "float_neg"}, _ONE),
    "band": Functor(_integral("bit_and")),
    "bor": Functor(_integral("bit_or")),
    "bxor": Functor(_integral("bit_xor")),
    "bnot": Functor(_integral("bit_not"), _ONE),
    "bshl": Functor(_integral("shift_left")),
    "bshr": Functor({NUMBER: "shift_right", UNSIGNED: "shift_right_unsigned"}),
    "bshru": Functor(_integral("shift_right_unsigned")),
    "land": _logical("bit_and"),
    "lor": _logical("bit_or"),
    "lxor": _logical("bit_xor"),
    "lnot": Functor(_integral(lambda x: _call("bit_xor", _call("!=", x, 0), 1)), _ONE),
    "min": _extremum("least"),
    "max": _extremum("greatest"),
    "cat": Functor({SYMBOL: _cat}, None),
    "strlen": Functor({SYMBOL: "byte_length"}, _ONE, NUMBER),
    "substr": Functor({SYMBOL: "byte_substr"}, (GENERIC, NUMBER, NUMBER)),
    "to_number": Functor(
        {**_integral(_same), FLOAT: "float_to_number", SYMBOL: "symbol_to_number"}, _ONE, NUMBER
    ),
    "to_unsigned": Functor(
        {**_integral(_same), FLOAT: "float_to_unsigned", SYMBOL: "symbol_to_unsigned"},
        _ONE,
        UNSIGNED,
    ),
    "to_float": Functor(
        {
            NUMBER: "to_float",
            UNSIGNED: "unsigned_to_float",
            FLOAT: _same,
            SYMBOL: "symbol_to_float",
        },
        _ONE,
        FLOAT,
    ),
    "to_string": Functor(
        {
            NUMBER: "to_text",
            UNSIGNED: "unsigned_to_symbol",
            FLOAT: "float_to_symbol",
            SYMBOL: _same,
        },
        _ONE,
        SYMBOL,
    ),
    "unsigned": Functor({UNSIGNED: _same}, _ONE),
    "address": Functor({NUMBER: _signed_address, UNSIGNED: _same, FLOAT: _same}, _ONE),
    COUNTER: Functor({NUMBER: COUNTER}, ()),
    "<": _ordering("<", "unsigned_less"),
    "<=": _ordering("<=", "unsigned_at_most"),
    ">": _ordering(">", "unsigned_greater"),
    ">=": _ordering(">=", "unsigned_at_least"),
    "match": Functor({SYMBOL: "full_match"}),
    "!match": Functor({SYMBOL: "full_mismatch"}),
    "contains": Functor({SYMBOL: _contains}),
    "!contains": Functor({SYMBOL: lambda part, text: _call("not", _contains(part, text))}),
    "true": Functor({NUMBER: lambda: _call("=", 0, 0)}, ()),
    "false": Functor({NUMBER: lambda: _call("=", 0, 1)}, ()),
}

AGGREGATE_OVERLOADS: Mapping[str, Mapping[str, str]] = {
    "count": {NUMBER: COUNT.name},
    "sum": {NUMBER: WRAPPING_SUM.name, UNSIGNED: WRAPPING_SUM.name, FLOAT: IEEE_SUM.name},
    "min": dict.fromkeys((NUMBER, UNSIGNED, FLOAT), MIN.name),
    "max": dict.fromkeys((NUMBER, UNSIGNED, FLOAT), MAX.name),
    "mean": {FLOAT: AVG.name},
}
"""deductdb's aggregate for each primitive type of input. The result has the same type."""


def reinterpreted(value: Expression, kind: str, wanted: str, at: Position | None) -> Expression:
    """`as` and `ord`: the same 64 bits as another type. Those of a symbol are its ordinal."""
    if kind == wanted:
        return value
    if kind == FLOAT:
        value = Call("float_to_bits", (value,), at)
    elif kind not in (NUMBER, UNSIGNED):
        value = Call(
            USER_PREFIX + ORDINAL, (value,) if kind == SYMBOL else (value, Constant(kind)), at
        )
    if wanted == FLOAT:
        return Call("bits_to_float", (value,), at)
    if wanted not in (NUMBER, UNSIGNED):
        return Call(USER_PREFIX + FROM_ORDINAL, (value, Constant(wanted)), at)
    return value


def malformed_patterns(program: SouffleProgram) -> Iterator[Position | None]:
    for rule in program.rules:
        for literal in walk_literals((*rule.body, *rule.aggregates.values())):
            match literal:
                case Condition(Call("match", (Constant(str(pattern)) as written, _))):
                    if compile_pattern(pattern) is None:
                        yield written.position


def range_literals(
    variable: Variable, kind: str, bounds: tuple[Expression, ...], fresh: FreshNames
) -> list[Literal]:
    """The literals that bind a variable to each value of `range(start, stop[, step])`."""
    start, stop = bounds[:2]
    step = bounds[2] if bounds[2:] else _direction(start, stop)
    at = variable.position
    if kind == FLOAT:
        index = fresh.variable("range")
        size = Call("float_range_size", (start, stop, step), at)
        item = Call("float_range_item", (index, start, stop, step), at)
        return [Range(index, Constant(0), size, Constant(1), at), Assignment(variable, item, at)]
    if kind == UNSIGNED:
        # Flipping the top bit adds a constant, so the steps stay the same.
        flipped = fresh.variable("range")
        shifted = (in_signed_order(start), in_signed_order(stop), *bounds[2:])
        value = Assignment(variable, in_signed_order(flipped), at)
        return [*range_literals(flipped, NUMBER, shifted, fresh), value]
    if bounds[2:] and not (isinstance(step, Constant) and step.value):
        # A step of 0 gives the start alone, unless that is also the stop.
        is_zero = _call("=", step, 0)
        after_start = _call("wrapping_add", start, _call("!=", start, stop))
        correction = _call("wrapping_mul", is_zero, _call("wrapping_sub", after_start, stop))
        stop, step = _call("wrapping_add", stop, correction), _call("wrapping_add", step, is_zero)
    return [Range(variable, start, stop, step, at)]


def _direction(start: Expression, stop: Expression) -> Expression:
    match start, stop:
        case Constant(int() | float() as first), Constant(int() | float() as last):
            return Constant(1 if first <= last else -1)
    return _call("wrapping_sub", _call("<=", start, stop), _call(">", start, stop))
