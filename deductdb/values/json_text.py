"""Values as JSON text, and back."""

import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate
from typing import Any

from deductdb.errors import DataError
from deductdb.values import text
from deductdb.values.compare import canonical
from deductdb.values.kinds import MAX_INT, MAX_JSON_DEPTH, MAX_VALUE_BYTES, MIN_INT, Failure, Value
from deductdb.values.nested import COMPOUND_TYPES, list_of, pieces, record_of
from deductdb.values.show import failure, show_briefly

_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++', re.DOTALL)
_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def is_too_deep(document: str) -> bool:
    if document.count("[") + document.count("{") <= MAX_JSON_DEPTH:
        return False
    depths = accumulate(_STEPS.get(each, 0) for each in _ALL_BUT_BRACKETS.sub("", document))
    return any(depth > MAX_JSON_DEPTH for depth in depths)


def _number(spelling: str) -> Value:
    """An integer beyond 64 bits becomes a float, as it does in SQLite."""
    if len(spelling) <= 20 and spelling.lstrip("-").isdigit():
        whole = int(spelling)
        if MIN_INT <= whole <= MAX_INT:
            return whole
    return canonical(float(spelling))


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is no number")


def _converted(item: Any) -> Any:
    """Objects are records by now, so only arrays within arrays are left to convert."""
    if isinstance(item, list):
        return list_of(list(map(_converted, item)))
    if isinstance(item, str):
        item.encode()  # Half of a surrogate pair raises a ValueError.
    return int(item) if isinstance(item, bool) else item


_decode = json.JSONDecoder(
    parse_int=_number,
    parse_float=_number,
    parse_constant=_refuse_constant,
    object_pairs_hook=lambda pairs: record_of({_converted(k): _converted(v) for k, v in pairs}),
).decode


def parse_json(document: Value) -> Value:
    """`true` and `false` are 1 and 0. Of two fields with one name, the last counts."""
    if document is None:
        return None
    if not isinstance(document, str):
        raise text.not_text(document, "parse_json", document)
    if is_too_deep(document):
        raise failure(f"JSON nested more than {MAX_JSON_DEPTH} deep", "parse_json", document)
    try:
        value: Value = _converted(_decode(document))
    except ValueError as error:
        raise failure(f"text that is not JSON ({error})", "parse_json", document) from None
    return value


def _scalar(value: Any) -> str:
    """JSON has no bytes and no infinity. They are spelled as in a JSON file of answers."""
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, bytes):
        return _quoted(f"\\x{value.hex()}")
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, float) and math.isinf(value):
        return "1e999" if value > 0 else "-1e999"
    return "null" if value is None else repr(value)


def _pieces(value: Value) -> Iterator[str]:
    return pieces(canonical(value), _scalar, lambda name: f"{_quoted(name)}:", comma=",")


def json_of(value: Value) -> str:
    """Compact JSON, in which equal values have the same text."""
    parts, size = [], 0
    for piece in _pieces(value):
        parts.append(piece)
        size += text.size_of_text(piece)
        if size > MAX_VALUE_BYTES:
            raise Failure(f"JSON text over the limit of {MAX_VALUE_BYTES >> 20} MiB")
    return "".join(parts)


def as_json_text(value: Value) -> Value:
    """For a table or a file: a list or a record becomes JSON text, and other values stay."""
    try:
        return json_of(value) if type(value) in COMPOUND_TYPES else value
    except Failure as error:
        raise DataError(f"cannot write {show_briefly(value)}: {error}") from None


def to_json(value: Value) -> Value:
    try:
        return None if value is None else json_of(value)
    except Failure as error:
        raise failure(str(error), "to_json", value) from None
