"""Text functions. They count code points and know Unicode case."""

import re
from collections.abc import Callable
from functools import lru_cache

from deductdb.values.casts import to_text
from deductdb.values.compare import canonical
from deductdb.values.kinds import MAX_VALUE_BYTES, Failure, Value, kind_name
from deductdb.values.nested import Record
from deductdb.values.show import failure, show_briefly


def _textual(
    name: str, compute: Callable[..., Value], on_null: Value = None
) -> Callable[..., Value]:
    def apply(*values: Value) -> Value:
        for value in values:
            if type(value) is not str:
                if None in values:
                    return on_null
                raise not_text(value, name, *values)
        return compute(*values)

    return apply


def not_text(value: Value, name: str, *values: Value) -> Failure:
    cast = "to_json" if isinstance(value, tuple | Record) else "to_text"
    return failure(f"{kind_name(value)} where text is needed ({cast} converts)", name, *values)


def size_of_text(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def check_size(size: int, name: str, *values: Value) -> None:
    if size > MAX_VALUE_BYTES:
        raise failure(f"text over the limit of {MAX_VALUE_BYTES >> 20} MiB", name, *values)


def length(value: Value) -> int | None:
    if isinstance(value, str | bytes):
        return len(value)
    if value is None:
        return None
    raise not_text(value, "length", value)


def concat(*values: Value) -> str | None:
    if None in values:
        return None
    parts = [to_text(value) or "" for value in values]
    check_size(sum(map(size_of_text, parts)), "concat", *values)
    return "".join(parts)


def substr(text: Value, *span: Value) -> str | None:
    """As in SQLite: a negative start counts from the end, and a negative length goes backward."""
    if text is None or None in span:
        return None
    if not isinstance(text, str):
        raise not_text(text, "substr", text, *span)
    numbers = [number for number in map(canonical, span) if isinstance(number, int)]
    if len(numbers) < len(span):
        raise failure("a start or length that is not an integer", "substr", text, *span)
    first = numbers[0] - 1 if numbers[0] >= 0 else len(text) + numbers[0]
    last = first + numbers[1] if len(numbers) > 1 else len(text)
    if len(numbers) > 1 and last < first:
        first, last = last, first
    return text[max(first, 0) : max(last, 0)]


def _replace(text: str, old: str, new: str) -> str:
    if not old:
        return text
    if (growth := size_of_text(new) - size_of_text(old)) > 0:
        check_size(size_of_text(text) + growth * text.count(old), "replace", text, old, new)
    return text.replace(old, new)


@lru_cache(maxsize=1024)
def regular_expression(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise Failure(f"{show_briefly(pattern)} is not a regular expression: {error}") from None


def _matches(text: str, pattern: str) -> int:
    return 1 if regular_expression(pattern).search(text) else 0


lower = _textual("lower", str.lower)
upper = _textual("upper", str.upper)
trim = _textual("trim", lambda text, characters=" ": text.strip(characters))
replace = _textual("replace", _replace)
contains = _textual("contains", lambda text, part: int(part in text), 0)
starts_with = _textual("starts_with", lambda text, part: int(text.startswith(part)), 0)
ends_with = _textual("ends_with", lambda text, part: int(text.endswith(part)), 0)
matches = _textual("matches", _matches, 0)
