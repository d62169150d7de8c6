"""Functions that turn one kind of value into another, or insist on one."""

import math
import re
from decimal import Decimal

from deductdb.values.compare import canonical
from deductdb.values.kinds import MAX_INT, MIN_INT, Failure, Value, kind_name
from deductdb.values.nested import Record
from deductdb.values.show import failure, show_briefly

_INTEGER = re.compile(r"\s*[-+]?[0-9]+\s*", re.ASCII)
_FLOAT = re.compile(r"\s*[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?\s*", re.ASCII)
_INFINITY = re.compile(r"\s*[-+]?inf(inity)?\s*", re.ASCII | re.IGNORECASE)
_NO_NUMBER = (bytes, tuple, Record)


def to_int(value: Value) -> int | None:
    """A number loses its fraction. Text must spell an integer."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, _NO_NUMBER) or (isinstance(value, str) and not _INTEGER.fullmatch(value)):
        raise failure("not an integer", "to_int", value)
    number = Decimal(value) if isinstance(value, str) else value
    if not MIN_INT - 1 < number < MAX_INT + 1:
        raise failure("integer overflow", "to_int", value)
    return int(number)


def to_float(value: Value) -> float | None:
    if value is None or isinstance(value, float):
        return value
    if isinstance(value, str) and _INFINITY.fullmatch(value):
        return float(value)
    if isinstance(value, _NO_NUMBER) or (isinstance(value, str) and not _FLOAT.fullmatch(value)):
        raise failure("not a number", "to_float", value)
    number = float(value)
    if math.isinf(number):
        raise failure("overflow", "to_float", value)
    return number


def to_text(value: Value) -> str | None:
    """Equal numbers give the same text."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise failure("bytes that are not UTF-8", "to_text", value) from None
    if isinstance(value, tuple | Record):
        raise failure(f"{kind_name(value)} is not text (to_json converts)", "to_text", value)
    number = canonical(value)
    return format(number, "f") if isinstance(number, Decimal) else repr(number)


def range_bound(value: Value) -> int | None:
    bound = canonical(value)
    if bound is None or isinstance(bound, int):
        return bound
    raise Failure(f"the bounds of a range must be 64-bit integers, not {show_briefly(value)}")


def exact(value: Value) -> Value:
    """A number whose sums and products do not depend on their order, or null."""
    if value is None or isinstance(value, int | Decimal):
        return value
    raise Failure(f"{show_briefly(value)} is not an exact number")


def non_negative(value: Value) -> Value:
    if isinstance(value, int | float | Decimal) and value < 0:
        raise Failure(
            f"the factor {show_briefly(value)} is negative, so the value of a recursive min or max"
            " would not be used monotonically"
        )
    return value


def addend(value: Value) -> Value:
    if isinstance(value, int | float | Decimal) and value < 0:
        raise Failure(
            f"the input {show_briefly(value)} is negative, so a sum that recurses through a cycle"
            " could fall back below a bound that it has passed"
        )
    return value
