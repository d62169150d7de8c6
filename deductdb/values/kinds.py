"""The kinds of value that relations hold."""

from decimal import Decimal
from typing import Any

from deductdb.values.nested import Record

Value = None | int | float | Decimal | str | bytes | tuple[Any, ...] | Record
"""Integers fit 64 bits, floats are never NaN, and text has no lone surrogates.

Decimals come only from sources with exact numerics. A float meets one as the decimal that it
prints as, so that `Price = 19.99` holds. `deductdb.values.nested` describes lists and records.
"""

Row = tuple[Value, ...]

MIN_INT = -(2**63)
MAX_INT = 2**63 - 1
MAX_VALUE_BYTES = 64 * 2**20
"""The largest text that a function may build."""
MAX_LIST_LENGTH = MAX_VALUE_BYTES // 4
MAX_JSON_DEPTH = 200


def kind_name(value: Value) -> str:
    """For messages about a value that is not null."""
    if isinstance(value, tuple | Record):
        return "a list" if isinstance(value, tuple) else "a record"
    return "text" if isinstance(value, str) else "bytes" if isinstance(value, bytes) else "a number"


class Failure(Exception):
    """A function has no value for its arguments. The message names the cause and the values.

    It becomes an error only where the rest of the rule's body accepts the binding.
    """
