"""Soufflé's functors, tests and aggregates: the types that they take, and what each becomes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from deductdb.analysis.variables import FreshNames, walk_literals
from deductdb.errors import Position
from deductdb.souffle.parser.statements import SouffleProgram
from deductdb.souffle.translation.schema import FLOAT, KINDS, NUMBER, SYMBOL
from deductdb.syntax.tree import Assignment, Condition, Literal, Range
from deductdb.values.ecmascript import compile_pattern
from deductdb.values.expressions import Call, Constant, Expression, Variable

OWN = "T"
"""In a signature, the one kind for which an overloaded functor is used."""

Form = str | Callable[..., Expression]
"""The name of a function of the same arguments, or what builds the expression from them."""


@dataclass(frozen=True, slots=True)
class Functor:
    forms: Mapping[str, Form]
    """By the kind that `OWN` stands for."""
    takes: tuple[str, ...] | None = (OWN, OWN)
    """None is any number of `OWN`."""
    gives: str = OWN


def _call(function: str, *arguments: Expression | int | float) -> Call:
    return Call(
        function, tuple(Constant(a) if isinstance(a, int | float) else a for a in arguments)
    )


def _logical(function: str) -> Functor:
    def form(left: Expression, right: Expression) -> Expression:
        return _call(function, _call("!=", left, 0), _call("!=", right, 0))

    return Functor({NUMBER: form})


def _same(value: Expression) -> Expression:
    return value


def _cat(*parts: Expression) -> Expression:
    return Call("concat", parts) if parts else Constant("")


def _contains(part: Expression, text: Expression) -> Expression:
    return _call("contains", text, part)


_ONE = (OWN,)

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
    "substr": Functor({SYMBOL: "byte_substr"}, (OWN, NUMBER, NUMBER)),
    "to_number": Functor(
        {NUMBER: _same, FLOAT: "float_to_number", SYMBOL: "symbol_to_number"}, _ONE, NUMBER
    ),
    "to_float": Functor({NUMBER: "to_float", FLOAT: _same, SYMBOL: "symbol_to_float"}, _ONE, FLOAT),
    "to_string": Functor(
        {NUMBER: "to_text", FLOAT: "float_to_symbol", SYMBOL: _same}, _ONE, SYMBOL
    ),
    **{
        symbol: Functor(dict.fromkeys(KINDS, symbol), gives=NUMBER)
        for symbol in ("=", "!=", "<", "<=", ">", ">=")
    },
    "match": Functor({SYMBOL: "full_match"}),
    "!match": Functor({SYMBOL: "full_mismatch"}),
    "contains": Functor({SYMBOL: _contains}),
    "!contains": Functor({SYMBOL: lambda part, text: _call("not", _contains(part, text))}),
    "true": Functor({NUMBER: lambda: _call("=", 0, 0)}, ()),
    "false": Functor({NUMBER: lambda: _call("=", 0, 1)}, ()),
}

AGGREGATES: Mapping[str, Mapping[str, str]] = {
    "count": {NUMBER: "count"},
    "sum": {NUMBER: "wrapping_sum", FLOAT: "sum"},
    "min": {NUMBER: "min", FLOAT: "min"},
    "max": {NUMBER: "max", FLOAT: "max"},
    "mean": {FLOAT: "avg"},
}
"""The function for each kind of value. The result has the same kind."""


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
    """What binds a variable to each value of `range(start, stop)` or `range(start, stop, step)`."""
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
        still = _call("=", step, 0)
        after_start = _call("wrapping_add", start, _call("!=", start, stop))
        correction = _call("wrapping_mul", still, _call("wrapping_sub", after_start, stop))
        stop, step = _call("wrapping_add", stop, correction), _call("wrapping_add", step, still)
    return [Range(variable, start, stop, step, at)]


def _direction(start: Expression, stop: Expression) -> Expression:
    match start, stop:
        case Constant(int() | float() as first), Constant(int() | float() as last):
            return Constant(1 if first <= last else -1)
    return _call("wrapping_sub", _call("<=", start, stop), _call(">", start, stop))
