"""The signatures of Soufflé's functors, constraints and aggregates, and their translations."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from deductdb.analysis.variables import FreshNames, walk_literals
from deductdb.errors import Position
from deductdb.souffle.ecmascript import compile_pattern
from deductdb.souffle.parser.statements import SouffleProgram
from deductdb.souffle.translation.schema import FLOAT, KINDS, NUMBER, SYMBOL
from deductdb.syntax.tree import Assignment, Condition, Literal, Range
from deductdb.values.aggregates import AVG, COUNT, MAX, MIN, SUM, WRAPPING_SUM
from deductdb.values.expressions import Call, Constant, Expression, Variable

GENERIC = "T"
"""The type parameter in the signature of an overloaded functor."""

Overload = str | Callable[..., Expression]
"""The function to call with the same arguments, or a builder of the translated expression."""


@dataclass(frozen=True, slots=True)
class Functor:
    overloads: Mapping[str, Overload]
    """By the primitive type that `GENERIC` stands for."""
    parameters: tuple[str, ...] | None = (GENERIC, GENERIC)
    """None means any number of `GENERIC`."""
    result: str = GENERIC


def _call(function: str, *arguments: Expression | int | float) -> Call:
    return Call(
        function, tuple(Constant(a) if isinstance(a, int | float) else a for a in arguments)
    )


def _logical(function: str) -> Functor:
    def overload(left: Expression, right: Expression) -> Expression:
        return _call(function, _call("!=", left, 0), _call("!=", right, 0))

    return Functor({NUMBER: overload})


def _same(value: Expression) -> Expression:
    return value


def _cat(*parts: Expression) -> Expression:
    return Call("concat", parts) if parts else Constant("")


def _contains(part: Expression, text: Expression) -> Expression:
    return _call("contains", text, part)


_ONE = (GENERIC,)

FUNCTORS: Mapping[str, Functor] = {
    "+": Functor({NUMBER: "wrapping_add", FLOAT: "+", SYMBOL: "concat"}),
    "-": Functor({NUMBER: "wrapping_sub", FLOAT: "-"}),
    "*": Functor({NUMBER: "wrapping_mul", FLOAT: "*"}),
    "/": Functor({NUMBER: "truncating_div", FLOAT: "float_div"}),
    "%": Functor({NUMBER: "truncating_mod"}),
    "^": Functor({NUMBER: "truncating_pow", FLOAT: "float_pow"}),
    "neg": Functor({NUMBER: "wrapping_neg", FLOAT: "neg"}, _ONE),
    "band": Functor({NUMBER: "bit_and"}),
    "bor": Functor({NUMBER: "bit_or"}),
    "bxor": Functor({NUMBER: "bit_xor"}),
    "bnot": Functor({NUMBER: "bit_not"}, _ONE),
    "bshl": Functor({NUMBER: "shift_left"}),
    "bshr": Functor({NUMBER: "shift_right"}),
    "bshru": Functor({NUMBER: "shift_right_unsigned"}),
    "land": _logical("bit_and"),
    "lor": _logical("bit_or"),
    "lxor": _logical("bit_xor"),
    "lnot": Functor({NUMBER: lambda x: _call("bit_xor", _call("!=", x, 0), 1)}, _ONE),
    "min": Functor(dict.fromkeys(KINDS, "least"), None),
    "max": Functor(dict.fromkeys(KINDS, "greatest"), None),
    "cat": Functor({SYMBOL: _cat}, None),
    "strlen": Functor({SYMBOL: "byte_length"}, _ONE, NUMBER),
    "substr": Functor({SYMBOL: "byte_substr"}, (GENERIC, NUMBER, NUMBER)),
    "to_number": Functor(
        {NUMBER: _same, FLOAT: "float_to_number", SYMBOL: "symbol_to_number"}, _ONE, NUMBER
    ),
    "to_float": Functor({NUMBER: "to_float", FLOAT: _same, SYMBOL: "symbol_to_float"}, _ONE, FLOAT),
    "to_string": Functor(
        {NUMBER: "to_text", FLOAT: "float_to_symbol", SYMBOL: _same}, _ONE, SYMBOL
    ),
    **{
        symbol: Functor(dict.fromkeys(KINDS, symbol), result=NUMBER)
        for symbol in ("=", "!=", "<", "<=", ">", ">=")
    },
    "match": Functor({SYMBOL: "full_match"}),
    "!match": Functor({SYMBOL: "full_mismatch"}),
    "contains": Functor({SYMBOL: _contains}),
    "!contains": Functor({SYMBOL: lambda part, text: _call("not", _contains(part, text))}),
    "true": Functor({NUMBER: lambda: _call("=", 0, 0)}, ()),
    "false": Functor({NUMBER: lambda: _call("=", 0, 1)}, ()),
}

AGGREGATE_OVERLOADS: Mapping[str, Mapping[str, str]] = {
    "count": {NUMBER: COUNT.name},
    "sum": {NUMBER: WRAPPING_SUM.name, FLOAT: SUM.name},
    "min": {NUMBER: MIN.name, FLOAT: MIN.name},
    "max": {NUMBER: MAX.name, FLOAT: MAX.name},
    "mean": {FLOAT: AVG.name},
}
"""deductdb's aggregate for each primitive type of input. The result has the same type."""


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
