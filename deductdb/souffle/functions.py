"""The functors of Soufflé whose meaning differs from that of deductdb's own functions.

`values.functions` loads `FUNCTIONS` the first time that one of them is looked up.

Three of Soufflé's values are not deductdb's. An unsigned is held as the signed integer with the
same bits, NaN as the text `nan` or `-nan`, and a symbol that is not UTF-8 as bytes.
"""

import math
import operator
import re
import struct
from array import array
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache

from deductdb.souffle.ecmascript import compile_pattern
from deductdb.values.compare import canonical
from deductdb.values.functions import Function, Result
from deductdb.values.kinds import MAX_INT, MIN_INT, Value
from deductdb.values.show import failure
from deductdb.values.text import check_size, concat

MAX_FLOAT_RANGE = 10_000_000

_WORD = 2**64
_INTEGER_PREFIX = re.compile(r"-?(0x[0-9A-Fa-f]+|0b[01]+)|\s*[-+]?[0-9]+", re.ASCII)
_FLOAT_PREFIX = re.compile(
    r"\s*[-+]?(nan|inf(inity)?|0x[0-9a-f]+(\.[0-9a-f]*)?(p[-+]?\d+)?|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)",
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


def parse_integer(text: str) -> int:
    """Parses a prefix of the text. Raises ValueError."""
    value = _integer_prefix(text)
    if not MIN_INT <= value <= MAX_INT:
        raise ValueError("integer overflow")
    return value


def parse_unsigned(text: str) -> int:
    value = _integer_prefix(text)
    if not 0 <= value < _WORD:
        raise ValueError("negative" if value < 0 else "integer overflow")
    return wrapped(value)


def _integer_prefix(text: str) -> int:
    number = _INTEGER_PREFIX.match(text)
    if not number:
        raise ValueError("not a number")
    return int(number[0], 0 if number[1] else 10)


def unsigned(bits: int) -> int:
    return bits % _WORD


def float_value(number: float) -> Value:
    """The value that holds a float. `float` turns it back."""
    if number == number:
        return number
    return "-nan" if math.copysign(1, number) < 0 else "nan"


def symbol_of(text: str | bytes) -> str | bytes:
    """The value that holds a symbol, from its bytes or from what `text_of` gives."""
    data = bytes_of(text)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def text_of(symbol: Value) -> str:
    """A symbol as text, with each byte that is not UTF-8 as a lone surrogate."""
    return symbol.decode(errors="surrogateescape") if isinstance(symbol, bytes) else str(symbol)


def bytes_of(symbol: str | bytes) -> bytes:
    return symbol if isinstance(symbol, bytes) else symbol.encode(errors="surrogateescape")


def wrapped(number: int) -> int:
    return (number - MIN_INT) % _WORD + MIN_INT


def quotient(left: int, right: int) -> int:
    size = abs(left) // abs(right)
    return size if (left < 0) == (right < 0) else -size


def _truncated(number: float) -> int:
    """Converts as x86 does, which gives the least integer for a float that is out of range."""
    return int(number) if MIN_INT <= number <= MAX_INT else MIN_INT


def _truncated_unsigned(number: float) -> int:
    if number >= _WORD:
        return 0
    return wrapped(int(number)) if number > MAX_INT else _truncated(number)


def _float_quotient(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _float_to_symbol(number: float) -> Value:
    return f"{number + 0.0:f}" if number == number else float_value(number)


def _reinterpret(source: str, target: str) -> Callable[[Value], Value]:
    return lambda value: struct.unpack(target, struct.pack(source, value))[0]


def _float_power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        pass
    except ValueError:
        if base:
            return -math.nan
    return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


def _byte_substring(text: bytes, start: int, length: int) -> Value:
    return "" if start < 0 else symbol_of(text[start : None if length < 0 else start + length])


def _byte_concat(*parts: Value) -> Value:
    if None in parts:
        return None
    if bytes not in map(type, parts):
        return concat(*parts)
    pieces = [bytes_of(text_of(part)) for part in parts]
    check_size(sum(map(len, pieces)), "cat", *parts)
    return symbol_of(b"".join(pieces))


def _matcher(wanted: bool) -> Callable[[str, bytes], int]:
    def matches(pattern: str, text: bytes) -> int:
        compiled = compile_pattern(pattern)
        return int(compiled is not None and bool(compiled.fullmatch(text)) == wanted)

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
        return float_value(value) if isinstance(value, float) else value

    arity = (len(takes), len(takes))
    return Function(
        apply, arity, result, invents=invents, gives_float=result == "float", written=written
    )


def _as_kind(value: Value, kind: type) -> Value:
    """Coerces an argument. Equal numbers are one value, so 2 may arrive for 2.0."""
    if kind is float and isinstance(value, int | float | Decimal | str):
        return float(value)
    if kind in (bytes, str) and isinstance(value, str | bytes):
        return bytes_of(value) if kind is bytes else text_of(value)
    if not isinstance(value := canonical(value), kind):
        raise ValueError("an argument of the wrong type")
    return value


def _integral(written: str, compute: Callable[..., int], arity: int = 2) -> Function:
    def wrapping(*operands: int) -> int:
        return wrapped(compute(*operands))

    return _function(written, wrapping, (int,) * arity, "integer", invents=True)


def _on_unsigned(written: str, compute: Callable[[int, int], int]) -> Function:
    return _integral(written, lambda left, right: compute(unsigned(left), unsigned(right)))


def _unsigned_test(written: str, compare: Callable[[int, int], bool]) -> Function:
    def test(left: int, right: int) -> int:
        return int(compare(unsigned(left), unsigned(right)))

    return replace(_function(written, test, (int, int), "test"), fallible=False)


_FLOATS = (float, float)

FUNCTIONS: Mapping[str, Function] = {
    "wrapping_add": _integral("+", operator.add),
    "wrapping_sub": _integral("-", operator.sub),
    "wrapping_mul": _integral("*", operator.mul),
    "wrapping_neg": _integral("neg", operator.neg, 1),
    "truncating_div": _integral("/", quotient),
    "truncating_mod": _integral("mod", lambda left, right: left - right * quotient(left, right)),
    "truncating_pow": _integral("**", lambda base, power: _truncated(_float_power(base, power))),
    "bit_and": _integral("band", operator.and_),
    "bit_or": _integral("bor", operator.or_),
    "bit_xor": _integral("bxor", operator.xor),
    "bit_not": _integral("bnot", operator.invert, 1),
    "shift_left": _integral("bshl", lambda bits, count: bits << (count & 63)),
    "shift_right": _integral("bshr", lambda bits, count: bits >> (count & 63)),
    "shift_right_unsigned": _integral("bshru", lambda bits, count: bits % _WORD >> (count & 63)),
    "unsigned_div": _on_unsigned("/", operator.floordiv),
    "unsigned_mod": _on_unsigned("mod", operator.mod),
    "unsigned_pow": _on_unsigned("**", lambda a, b: _truncated_unsigned(_float_power(a, b))),
    "unsigned_less": _unsigned_test("<", operator.lt),
    "unsigned_at_most": _unsigned_test("<=", operator.le),
    "unsigned_greater": _unsigned_test(">", operator.gt),
    "unsigned_at_least": _unsigned_test(">=", operator.ge),
    "unsigned_to_float": _function("to_float", lambda n: float(unsigned(n)), (int,), "float"),
    "unsigned_to_symbol": _function("to_string", lambda n: str(unsigned(n)), (int,), "text"),
    "float_to_unsigned": _function("to_unsigned", _truncated_unsigned, (float,), "integer"),
    "symbol_to_unsigned": _function("to_unsigned", parse_unsigned, (str,), "integer"),
    "float_to_bits": _function("as", _reinterpret("d", "q"), (float,), "integer", invents=True),
    "bits_to_float": _function("as", _reinterpret("q", "d"), (int,), "float", invents=True),
    "float_add": _function("+", operator.add, _FLOATS, "float", invents=True),
    "float_sub": _function("-", operator.sub, _FLOATS, "float", invents=True),
    "float_mul": _function("*", operator.mul, _FLOATS, "float", invents=True),
    "float_neg": _function("neg", operator.neg, (float,), "float"),
    "float_div": _function("/", _float_quotient, _FLOATS, "float", invents=True),
    "float_pow": _function("**", _float_power, _FLOATS, "float", invents=True),
    "float_to_number": _function("to_number", _truncated, (float,), "integer"),
    "float_to_symbol": _function("to_string", _float_to_symbol, (float,), "text"),
    "symbol_to_number": _function("to_number", parse_integer, (str,), "integer"),
    "symbol_to_float": _function("to_float", lambda s: parse_float(s, False), (str,), "float"),
    "byte_length": _function("strlen", len, (bytes,), "integer"),
    "byte_substr": _function("substr", _byte_substring, (bytes, int, int), "text"),
    "byte_concat": Function(_byte_concat, (1, None), "text", invents=True, written="cat"),
    "byte_contains": _function("contains", lambda a, b: int(b in a), (bytes, bytes), "test"),
    "full_match": _function("match", _matcher(True), (str, bytes), "test"),
    "full_mismatch": _function("!match", _matcher(False), (str, bytes), "test"),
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
