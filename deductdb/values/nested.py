"""Lists and records as Python objects.

A list is a tuple and a record a read-only mapping, with its fields in the order of their names.
Numbers inside them are canonical, so equal content is identical content.

Rules can nest values to any depth, and Python's own hashing, comparing and printing of tuples
recurse. So a value that holds another knows its hash, and is only ever walked with a loop.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Self, TypeVar

T = TypeVar("T")


class NestedList(tuple[Any, ...]):
    """A list that holds a list or a record. Any other list is a plain tuple."""

    _hash: int

    def __new__(cls, items: Iterable[Any]) -> Self:
        self = super().__new__(cls, items)
        self._hash = tuple.__hash__(self)
        return self

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return _equal(self, other) if isinstance(other, NestedList) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: tuple[Any, ...]) -> bool:
        return bool(_precedes(self, other))

    def __gt__(self, other: tuple[Any, ...]) -> bool:
        return bool(_precedes(other, self))

    def __le__(self, other: tuple[Any, ...]) -> bool:
        return not self > other

    def __ge__(self, other: tuple[Any, ...]) -> bool:
        return not self < other

    def __repr__(self) -> str:
        return _python_text(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_table, (_to_table(self),)


class Record(Mapping[str, Any]):
    """Named fields. It equals any mapping with the same content."""

    __slots__ = ("_fields", "_hash", "parts")

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = tuple(parts)
        """The first name, its value, the second name, and so on, in the order of the names."""
        self._fields = dict(zip(parts[::2], parts[1::2], strict=True))
        self._hash = ~hash(self.parts)

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return _equal(self, other) if isinstance(other, Record) else super().__eq__(other)

    def __repr__(self) -> str:
        return _python_text(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_table, (_to_table(self),)


Compound = tuple[Any, ...] | Record
COMPOUND_TYPES = frozenset({tuple, NestedList, Record})


def is_flat(items: Iterable[Any]) -> bool:
    return COMPOUND_TYPES.isdisjoint(map(type, items))


def list_of(items: Sequence[Any]) -> tuple[Any, ...]:
    """The list of values that are canonical already."""
    return tuple(items) if is_flat(items) else NestedList(items)


def record_of(fields: Mapping[str, Any]) -> Record:
    """The record of values that are canonical already."""
    return Record([part for name in sorted(fields) for part in (name, fields[name])])


def parts_of(value: Compound) -> tuple[Any, ...]:
    return value.parts if isinstance(value, Record) else value


def fold(value: Compound, combine: Callable[[Compound, Sequence[Any]], T]) -> T:
    """Calls `combine` once for each list and record, from the inside out.

    It is given the value and its parts, with each list or record replaced by what that gave.
    """
    done: dict[int, T] = {}
    pending = [value]
    while pending:
        current = pending[-1]
        parts: Sequence[Any] = parts_of(current)
        if id(current) not in done:
            if not is_flat(parts):
                inner = [part for part in parts if type(part) in COMPOUND_TYPES]
                if missing := [part for part in inner if id(part) not in done]:
                    pending += missing
                    continue
                parts = [done[id(p)] if type(p) in COMPOUND_TYPES else p for p in parts]
            done[id(current)] = combine(current, parts)
        pending.pop()
    return done[id(value)]


def pieces(
    value: Any,
    scalar: Callable[[Any], str],
    name: Callable[[str], str],
    brackets: Callable[[tuple[Any, ...]], Sequence[str]] = lambda _: "[]",
    comma: str = ", ",
) -> Iterator[str]:
    """The text of a value, in pieces. `name` writes the name of a field, with its colon."""
    levels: list[tuple[Iterator[tuple[str, Any]], str]] = [(iter([("", value)]), "")]
    while levels:
        for before, part in levels[-1][0]:
            if isinstance(part, Record):
                labels = [comma * bool(at) + name(key) for at, key in enumerate(part)]
                levels.append((zip(labels, part.parts[1::2], strict=True), "}"))
                yield before + "{"
                break
            if isinstance(part, tuple):
                opening, closing = brackets(part)
                commas = chain([""], [comma] * len(part))
                levels.append((zip(commas, part, strict=False), closing))
                yield before + opening
                break
            yield before + scalar(part)
        else:
            yield levels.pop()[1]


def _python_text(value: Compound) -> str:
    def brackets(items: tuple[Any, ...]) -> Sequence[str]:
        return "(", ",)" if len(items) == 1 else ")"

    return "".join(pieces(value, repr, lambda name: f"{name!r}: ", brackets))


def _equal(left: Compound, right: Compound) -> bool:
    pending, seen = [(left, right)], set()
    while pending:
        one, other = pending.pop()
        if one is other or (id(one), id(other)) in seen:
            continue
        if type(one) is not type(other) or hash(one) != hash(other) or len(one) != len(other):
            return False
        seen.add((id(one), id(other)))
        for pair in zip(parts_of(one), parts_of(other), strict=True):
            if isinstance(pair[0], NestedList | Record):
                pending.append(pair)
            elif pair[0] != pair[1]:
                return False
    return True


def _precedes(left: Any, right: Any) -> Any:
    """Python's order of tuples, which the first elements that differ decide."""
    while isinstance(left, tuple) and isinstance(right, tuple):
        differing = (pair for pair in zip(left, right, strict=False) if pair[0] != pair[1])
        left, right = next(differing, (len(left), len(right)))
    return left < right


def _to_table(value: Compound) -> list[tuple[bool, Sequence[Any]]]:
    """For pickle, which recurses: a row for each list and record, where `[n]` stands for row n."""
    table: list[tuple[bool, Sequence[Any]]] = []

    def add(part: Compound, parts: Sequence[Any]) -> list[int]:
        table.append((isinstance(part, Record), parts))
        return [len(table) - 1]

    fold(value, add)
    return table


def _from_table(table: list[tuple[bool, Sequence[Any]]]) -> Compound:
    built: list[Compound] = []
    for is_record, row in table:
        parts = [built[part[0]] if isinstance(part, list) else part for part in row]
        built.append(Record(parts) if is_record else list_of(parts))
    return built[-1]
