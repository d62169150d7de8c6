"""The functions of lists and records."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain

from deductdb.values import text
from deductdb.values.casts import to_text
from deductdb.values.compare import canonical
from deductdb.values.kinds import MAX_LIST_LENGTH, Failure, Value, kind_name
from deductdb.values.nested import Record, is_flat, list_of, record_of
from deductdb.values.show import failure, show_briefly


def new_list(values: Iterable[Value]) -> tuple[Value, ...]:
    return list_of(list(map(canonical, values)))


def make_list(*values: Value) -> Value:
    return new_list(values)


def make_record(*parts: Value) -> Value:
    """Takes a name, its value, the next name, and so on."""
    return record_of(dict(zip(map(str, parts[::2]), map(canonical, parts[1::2]), strict=True)))


def _needs(wanted: str, value: Value) -> str:
    advice = " (parse_json or split converts)" if isinstance(value, str) else ""
    return f"{kind_name(value)} where {wanted} is needed{advice}"


def _as_list(value: Value, name: str, *values: Value) -> tuple[Value, ...]:
    if not isinstance(value, tuple):
        raise failure(_needs("a list", value), name, *values)
    return value


def _within_limit(items: Sequence[Value], name: str, *values: Value) -> Value:
    if len(items) > MAX_LIST_LENGTH:
        raise failure(f"a list over the limit of {MAX_LIST_LENGTH:,} elements", name, *values)
    return list_of(items)


def prepend(*values: Value) -> Value:
    """`[A, B | Tail]`."""
    *heads, tail = values
    if tail is None:
        return None
    if not isinstance(tail, tuple):
        raise Failure(f"{_needs('a list', tail)}: {show_briefly(tail)} after the | of a list")
    return _within_limit((*map(canonical, heads), *tail), "concat", new_list(heads), tail)


def append(items: Value, last: Value) -> Value:
    if items is None:
        return None
    longer = (*_as_list(items, "append", items, last), canonical(last))
    return _within_limit(longer, "append", items, last)


def concat(*values: Value) -> Value:
    """Of lists, or else of text."""
    if None in values or is_flat(values):
        return text.concat(*values)
    if not any(isinstance(value, tuple) for value in values):
        raise failure("a record where text or a list is needed", "concat", *values)
    items = tuple(chain.from_iterable(_as_list(value, "concat", *values) for value in values))
    return _within_limit(items, "concat", *values)


def length(value: Value) -> Value:
    return len(value) if isinstance(value, tuple | Record) else text.length(value)


def reverse(items: Value) -> Value:
    return None if items is None else list_of(_as_list(items, "reverse", items)[::-1])


def split(whole: Value, separator: Value) -> Value:
    """An empty separator splits into characters."""
    if whole is None or separator is None:
        return None
    if not (isinstance(whole, str) and isinstance(separator, str)):
        wrong = separator if isinstance(whole, str) else whole
        raise text.not_text(wrong, "split", whole, separator)
    parts = whole.split(separator) if separator else list(whole)
    return _within_limit(parts, "split", whole, separator)


def join(items: Value, separator: Value) -> Value:
    """Leaves out nulls, as SQL's `string_agg` does."""
    if items is None or separator is None:
        return None
    elements = _as_list(items, "join", items, separator)
    if not isinstance(separator, str):
        raise text.not_text(separator, "join", items, separator)
    parts = [to_text(item) or "" for item in elements if item is not None]
    size = sum(map(text.size_of_text, parts)) + text.size_of_text(separator) * (len(parts) - 1)
    text.check_size(size, "join", items, separator)
    return separator.join(parts)


def index(container: Value, key: Value) -> Value:
    """`L[1]`, `L[-1]` and `R["name"]`."""
    if isinstance(container, Record):
        return container.get(key) if isinstance(key, str) else None
    if isinstance(container, tuple):
        place = canonical(key)
        if not isinstance(place, int) or not 0 < abs(place) <= len(container):
            return None
        found: Value = container[place - 1 if place > 0 else place]
        return found
    if container is None:
        return None
    shown = f"{show_briefly(container)}[{show_briefly(key)}]"
    raise Failure(f"{_needs('a list or a record', container)} in {shown}")


def member(value: Value, items: Value) -> int:
    """`X in L`. As with `=`, null is in no list."""
    if items is None:
        return 0
    if not isinstance(items, tuple):
        raise Failure(f"{_needs('a list', items)}: {show_briefly(items)} after in")
    return int(value is not None and canonical(value) in items)


def element_count(items: Value) -> Value:
    """The length of the list of an `in`."""
    member(None, items)
    return len(items) if isinstance(items, tuple) else 0


def entry_count(container: Value) -> Value:
    if container is None or isinstance(container, tuple | Record):
        return len(container or ())
    raise Failure(f"{_needs('a list or a record', container)} in entry({show_briefly(container)})")


# The rest never fail, and give null or false for a value of another shape. Places count from 0.


def _is_place(container: Value, place: Value) -> bool:
    sized = isinstance(container, tuple | Record)
    return sized and isinstance(place, int) and 0 <= place < len(container)  # type: ignore[arg-type]


def key_at(container: Value, place: int) -> Value:
    if not _is_place(container, place):
        return None
    return container.parts[2 * place] if isinstance(container, Record) else place + 1


def value_at(container: Value, place: int) -> Value:
    if isinstance(container, Record) and _is_place(container, place):
        return container.parts[2 * place + 1]  # type: ignore[no-any-return]
    return (
        container[place] if isinstance(container, tuple) and _is_place(container, place) else None
    )


def place_of_key(container: Value, key: Value) -> Value:
    if isinstance(container, Record) and isinstance(key, str) and key in container:
        return bisect_left(container.parts[::2], key)
    number = canonical(key)
    if isinstance(container, tuple) and isinstance(number, int) and 0 < number <= len(container):
        return number - 1
    return None


def without_first(items: Value) -> Value:
    return list_of(items[1:]) if isinstance(items, tuple) and items else None


def list_length(items: Value) -> Value:
    return len(items) if isinstance(items, tuple) else None


def same(left: Value, right: Value) -> int:
    """Equality as it is inside a list, where null equals null."""
    return int(canonical(left) == canonical(right))
