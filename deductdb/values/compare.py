"""Equality and order: numbers by value, then text by code point, then bytes, lists and records."""

import math
import operator
import sys
from collections.abc import Callable
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

from deductdb.values.kinds import MAX_INT, MIN_INT, Value
from deductdb.values.nested import COMPOUND_TYPES, Compound, Record, parts_of

UNROUNDED = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
"""For sums and other decimal operations whose results are no longer than their operands."""

_EXACT_AS_FLOAT = 2**53


def as_decimal(number: int | float | Decimal) -> Decimal:
    """A float becomes the integer that it equals or else the decimal that it prints as."""
    if isinstance(number, float):
        whole = number.is_integer() and MIN_INT <= number <= MAX_INT
        return Decimal(int(number) if whole else repr(number))
    return Decimal(number)


def canonical(value: Value) -> Value:
    """The one value that stands for all those equal to this one."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and MIN_INT <= value <= MAX_INT else value
    if not isinstance(value, Decimal):
        return value
    if MIN_INT <= value <= MAX_INT and value == int(value):
        return int(value)
    nearest = float(value)
    return nearest if as_decimal(nearest) == value else value.normalize(UNROUNDED)


def sort_key(value: Value) -> tuple[Any, ...]:
    """Orders all values, null first. Equal values have equal keys."""
    if isinstance(value, str):
        return (2, value)
    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= _EXACT_AS_FLOAT):
        return (1, value, 0)
    if value is None:
        return (0,)
    if isinstance(value, bytes):
        return (3, value)
    if isinstance(value, tuple | Record):
        return _compound_key(value)
    # The nearest float orders a long number among the others; the remainder breaks ties.
    nearest = float(value)
    if math.isinf(nearest):
        nearest = math.copysign(sys.float_info.max, nearest)
    return (1, nearest, UNROUNDED.subtract(value, as_decimal(nearest)))


def _compound_key(value: Compound) -> tuple[Any, ...]:
    """The keys of all that it holds, in one flat tuple, so that comparing does not recurse."""
    keys: list[Any] = [4 if isinstance(value, tuple) else 5]
    levels = [iter(parts_of(value))]
    while levels:
        for part in levels[-1]:
            if isinstance(part, tuple | Record):
                keys.append((4,) if isinstance(part, tuple) else (5,))
                levels.append(iter(parts_of(part)))
                break
            keys.append(sort_key(part))
        else:
            keys.append(())
            levels.pop()
    return tuple(keys)


def _comparison(holds: Callable[[Any, Any], bool]) -> Callable[[Value, Value], int]:
    def compare(left: Value, right: Value) -> int:
        if left is None or right is None:
            return 0
        if type(left) is type(right) and type(left) not in COMPOUND_TYPES:
            return 1 if holds(left, right) else 0
        return 1 if holds(sort_key(left), sort_key(right)) else 0

    return compare


COMPARISONS = {
    "=": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
}


def equal(left: Value, right: Value) -> bool:
    """As in a join: null equals nothing."""
    return COMPARISONS["="](left, right) == 1


def least(*values: Value) -> Value:
    return None if None in values else min(values, key=sort_key)


def greatest(*values: Value) -> Value:
    return None if None in values else max(values, key=sort_key)


def coalesce(*values: Value) -> Value:
    for value in values:
        if value is not None:
            return value
    return None
