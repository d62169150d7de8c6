"""The functions whose common cases have machine code, which several threads may run at once."""

import re
from collections.abc import Mapping
from typing import Any

from deductdb.execution.native.jit.function import Kernel
from deductdb.execution.native.runtime.values import (
    arithmetic,
    dates,
    json_parser,
    list_functions,
    list_text,
    text,
    wildcards,
    wrapping,
)
from deductdb.values.expressions import CONS, INDEX, LIST, PACKED, RECORD, Call, Constant

FOR_LISTS: Mapping[str, Kernel[..., Any]] = {
    LIST: list_functions.build_list,
    PACKED: list_functions.build_list,
    RECORD: list_functions.build_record,
    CONS: list_functions.list_prepend,
    INDEX: list_functions.index_value,
    "append": list_functions.list_append,
    "reverse": list_functions.list_reverse,
    "split": list_text.split_text,
    "join": list_text.join_list,
    "parse_json": json_parser.read_json,
    "to_json": list_text.write_json,
    "in": list_functions.list_member,
    "element_count": list_functions.count_elements,
    "entry_count": list_functions.count_entries,
    "key_at": list_functions.entry_key,
    "value_at": list_functions.entry_value,
    "plain_at": list_functions.entry_value,
    "place_of_key": list_functions.find_place,
    "without_first": list_functions.list_rest,
    "list_length": list_functions.list_size,
    "same": list_functions.same_values,
}
"""Their results get ids at once, as lists are compared and taken apart by id."""

_FAST_PATHS: Mapping[str, Kernel[..., Any]] = {
    "+": arithmetic.add_numbers,
    "-": arithmetic.subtract_numbers,
    "*": arithmetic.multiply_numbers,
    "/": arithmetic.divide_numbers,
    "div": arithmetic.floored_quotient,
    "mod": arithmetic.floored_remainder,
    "neg": arithmetic.negate_number,
    "abs": arithmetic.absolute_number,
    **dict.fromkeys(("non_negative", "addend"), arithmetic.keep_non_negative),
    "year": dates.date_year,
    "month": dates.date_month,
    "day": dates.date_day,
    "weekday": dates.date_weekday,
    "date_diff": dates.date_diff,
    "exact": arithmetic.keep_integer,
    "to_float": arithmetic.make_float,
    **dict.fromkeys(("range_bound", "to_int", "floor", "ceil", "round"), arithmetic.keep_integer),
    "length": list_functions.length_of_value,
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
    "unsigned_div": wrapping.unsigned_div,
    "unsigned_mod": wrapping.unsigned_mod,
    "unsigned_less": wrapping.unsigned_less,
    "unsigned_at_most": wrapping.unsigned_at_most,
    "unsigned_greater": wrapping.unsigned_greater,
    "unsigned_at_least": wrapping.unsigned_at_least,
    "float_add": arithmetic.add_numbers,
    "float_sub": arithmetic.subtract_numbers,
    "float_mul": arithmetic.multiply_numbers,
    "float_neg": arithmetic.negate_number,
    "byte_contains": text.text_contains,
    "bit_and": wrapping.bit_and,
    "bit_or": wrapping.bit_or,
    "bit_xor": wrapping.bit_xor,
    "bit_not": wrapping.bit_not,
    "shift_left": wrapping.shift_left,
    "shift_right": wrapping.shift_right,
    "shift_right_unsigned": wrapping.shift_right_unsigned,
    **FOR_LISTS,
    "least": arithmetic.pick_least,
    "greatest": arithmetic.pick_greatest,
    "coalesce": arithmetic.pick_first_known,
    "concat": list_functions.concat_values,
    "byte_concat": text.text_concat,
    "to_text": text.text_concat,
    "substr": text.text_substr,
    "byte_substr": text.byte_substr,
    "date_add": dates.date_add,
    "date_trunc": dates.date_trunc,
    "lower": text.text_lower,
    "upper": text.text_upper,
}
_MATCHES = {"full_match": wildcards.wildcard_match, "full_mismatch": wildcards.wildcard_mismatch}
_OF_WILDCARDS = r"(?:[^][\\^$.|?*+(){}]|\.\*?|\\[][\\^$.|?*+(){}/-])*+"
"""Plain characters, `.`, `.*` and escaped punctuation."""


def fast_path_of(call: Call) -> Kernel[..., Any] | None:
    match call:
        case Call(function, (Constant(str(pattern)), _)) if function in _MATCHES:
            return _MATCHES[function] if re.fullmatch(_OF_WILDCARDS, pattern) else None
    return _FAST_PATHS.get(call.function)
