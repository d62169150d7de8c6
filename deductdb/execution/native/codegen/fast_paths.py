"""The functions whose common cases have machine code."""

from collections.abc import Mapping
from typing import Any

from deductdb.execution.native.jit.function import Kernel
from deductdb.execution.native.runtime.values import arithmetic, text, wrapping

NUMERIC: Mapping[str, Kernel[..., Any]] = {
    "+": arithmetic.add_numbers,
    "-": arithmetic.subtract_numbers,
    "*": arithmetic.multiply_numbers,
    "/": arithmetic.divide_numbers,
    "div": arithmetic.floored_quotient,
    "mod": arithmetic.floored_remainder,
    "neg": arithmetic.negate_number,
    "abs": arithmetic.absolute_number,
    "non_negative": arithmetic.keep_non_negative,
    "to_float": arithmetic.make_float,
    **dict.fromkeys(("range_bound", "to_int", "floor", "ceil", "round"), arithmetic.keep_integer),
    "length": text.text_length,
    "byte_length": text.byte_length,
    "contains": text.text_contains,
    "starts_with": text.text_starts_with,
    "ends_with": text.text_ends_with,
    "wrapping_add": wrapping.wrapping_add,
    "wrapping_sub": wrapping.wrapping_sub,
    "wrapping_mul": wrapping.wrapping_mul,
    "wrapping_neg": wrapping.wrapping_neg,
    "truncating_div": wrapping.truncating_div,
    "truncating_mod": wrapping.truncating_mod,
    "bit_and": wrapping.bit_and,
    "bit_or": wrapping.bit_or,
    "bit_xor": wrapping.bit_xor,
    "bit_not": wrapping.bit_not,
    "shift_left": wrapping.shift_left,
    "shift_right": wrapping.shift_right,
    "shift_right_unsigned": wrapping.shift_right_unsigned,
}
"""Except on decimals, these add nothing to the dictionary, so several threads may run them."""

FAST_PATHS: Mapping[str, Kernel[..., Any]] = {
    **NUMERIC,
    "least": arithmetic.pick_least,
    "greatest": arithmetic.pick_greatest,
    "coalesce": arithmetic.pick_first_known,
    "concat": text.text_concat,
    "to_text": text.text_concat,
    "substr": text.text_substr,
    "byte_substr": text.byte_substr,
    "lower": text.text_lower,
    "upper": text.text_upper,
}
