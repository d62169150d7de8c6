"""The functors of Soufflé whose meaning differs from that of deductdb's own functions.

`values.functions` loads `FUNCTIONS` the first time that one of them is looked up.
"""

import math
import operator
import re
from array import array
from collections.abc import Callable, Mapping
from functools import lru_cache

from deductdb.souffle.ecmascript import compile_pattern
from deductdb.values.compare import canonical
from deductdb.values.functions import Function, Result
from deductdb.values.kinds import MAX_INT, MIN_INT, Value
from deductdb.values.show import failure

MAX_FLOAT_RANGE = 10_000_000

_WORD = 2**64
_INTEGER_PREFIX = re.compile(r"-?(0x[0-9A-Fa-f]+|0b[01]+)|\s*[-+]?[0-9]+", re.ASCII)
_FLOAT_PREFIX = re.compile(
    r"\s*[-+]?(inf(inity)?|0x[0-9a-f]+(\.[0-9a-f]*)?(p[-+]?\d+)?|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)",
    re.ASCII | re.IGNORECASE,
)


def parse_float(text: str, whole: bool = True) -> float:
    """Parses all of a text, or its prefix, as C's `strtod` does. Raises ValueError."""
    number = _FLOAT_PREFIX.fullmatch(text) if whole else _FLOAT_PREFIX.match(text)
    if not number:
        raise ValueError("not a number")
    spelling = number[0].lower()
    value = float.fromhex(spelling) if "x" in spelling else float(spelling)
    if math.isinf(value) and "inf" not in spelling:
        raise ValueError("overflow")
    return value


def _parse_integer(text: str) -> int:
    number = _INTEGER_PREFIX.match(text)
    if not number:
        raise ValueError("not a number")
    value = int(number[0], 0 if number[1] else 10)
    if not MIN_INT <= value <= MAX_INT:
        raise ValueError("integer overflow")
    return value


def _wrapped(number: int) -> int:
    return (number - MIN_INT) % _WORD + MIN_INT


def _quotient(left: int, right: int) -> int:
    size = abs(left) // abs(right)
    return size if (left < 0) == (right < 0) else -size


def _truncated(number: float) -> int:
    """Converts as x86 does, which gives the least integer for a float that is out of range."""
    return int(number) if MIN_INT <= number <= MAX_INT else MIN_INT


def _float_quotient(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _float_power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        pass
    except ValueError:
        if base:
            return math.nan
    return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


def _byte_substring(text: str, start: int, length: int) -> str:
    if start < 0:
        return ""
    span = slice(start, None if length < 0 else start + length)
    try:
        return text[span] if text.isascii() else text.encode()[span].decode()
    except UnicodeDecodeError:
        raise ValueError("a character cut in two (positions count bytes)") from None


def _matcher(wanted: bool) -> Callable[[str, str], int]:
    def matches(pattern: str, text: str) -> int:
        compiled = compile_pattern(pattern)
        return int(compiled is not None and bool(compiled.fullmatch(text.encode())) == wanted)

    return matches


@lru_cache(maxsize=4)
def _float_range(start: float, stop: float, step: float) -> "array[float]":
    """The step is added again and again, so rounding errors add up as they do in Soufflé."""
    if not step:
        return array("d", [start] * (start != stop))
    values = array("d")
    while start < stop if step > 0 else start > stop:
        if len(values) == MAX_FLOAT_RANGE:
            raise ValueError(f"over {MAX_FLOAT_RANGE:,} values")
        values.append(start)
        start += step
    return values


def _function(
    written: str,
    compute: Callable[..., Value],
    takes: tuple[type, ...],
    result: Result,
    invents: bool = False,
) -> Function:
    """Wraps `compute` with null propagation, argument coercion and error messages."""

    def apply(*values: Value) -> Value:
        if None in values:
            return 0 if result == "test" else None
        try:
            fitting = tuple(map(type, values)) == takes
            value = compute(*(values if fitting else map(_as_kind, values, takes)))
        except ZeroDivisionError:
            raise failure("division by zero", written, *values) from None
        except (ValueError, OverflowError) as error:
            raise failure(str(error), written, *values) from None
        if value != value:
            raise failure("no number (NaN) results", written, *values)
        return value

    arity = (len(takes), len(takes))
    return Function(
        apply, arity, result, invents=invents, gives_float=result == "float", written=written
    )


def _as_kind(value: Value, kind: type) -> Value:
    """Coerces an argument. Equal numbers are one value, so 2 may arrive for 2.0."""
    if kind is float and not isinstance(value, str | bytes | None):
        return float(value)
    if not isinstance(value := canonical(value), kind):
        raise ValueError("an argument of the wrong type")
    return value


def _integral(written: str, compute: Callable[..., int], arity: int = 2) -> Function:
    def wrapping(*operands: int) -> int:
        return _wrapped(compute(*operands))

    return _function(written, wrapping, (int,) * arity, "integer", invents=True)


_FLOATS = (float, float)

FUNCTIONS: Mapping[str, Function] = {
    "wrapping_add": _integral("+", operator.add),
    "wrapping_sub": _integral("-", operator.sub),
    "wrapping_mul": _integral("*", operator.mul),
    "wrapping_neg": _integral("neg", operator.neg, 1),
    "truncating_div": _integral("/", _quotient),
    "truncating_mod": _integral("mod", lambda left, right: left - right * _quotient(left, right)),
    "truncating_pow": _integral("**", lambda base, power: _truncated(_float_power(base, power))),
    "bit_and": _integral("band", operator.and_),
    "bit_or": _integral("bor", operator.or_),
    "bit_xor": _integral("bxor", operator.xor),
    "bit_not": _integral("bnot", operator.invert, 1),
    "shift_left": _integral("bshl", lambda bits, count: bits << (count & 63)),
    "shift_right": _integral("bshr", lambda bits, count: bits >> (count & 63)),
    "shift_right_unsigned": _integral("bshru", lambda bits, count: bits % _WORD >> (count & 63)),
    "float_div": _function("/", _float_quotient, _FLOATS, "float", invents=True),
    "float_pow": _function("**", _float_power, _FLOATS, "float", invents=True),
    "float_to_number": _function("to_number", _truncated, (float,), "integer"),
    "float_to_symbol": _function("to_string", lambda x: f"{x + 0.0:f}", (float,), "text"),
    "symbol_to_number": _function("to_number", _parse_integer, (str,), "integer"),
    "symbol_to_float": _function("to_float", lambda s: parse_float(s, False), (str,), "float"),
    "byte_length": _function("strlen", lambda text: len(text.encode()), (str,), "integer"),
    "byte_substr": _function("substr", _byte_substring, (str, int, int), "text"),
    "full_match": _function("match", _matcher(True), (str, str), "test"),
    "full_mismatch": _function("!match", _matcher(False), (str, str), "test"),
    "float_range_size": _function(
        "range", lambda *bounds: len(_float_range(*bounds)), (*_FLOATS, float), "integer"
    ),
    "float_range_item": _function(
        "range",
        lambda index, *bounds: _float_range(*bounds)[index],
        (int, *_FLOATS, float),
        "float",
        invents=True,
    ),
}
