"""Builds input columns as JSON text or arrays, which the native executor loads directly."""

import json
import math
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from deductdb.souffle.functions import parse_float
from deductdb.souffle.translation.schema import FLOAT, SYMBOL
from deductdb.storage.reader import JsonColumn
from deductdb.values.kinds import MAX_INT, MIN_INT, Value

_Number = TypeVar("_Number", int, float)

_INTEGER = re.compile(r"\s*[-+]?0*[0-9]{1,19}", re.ASCII)
_DIGITS_AS_ONES = bytes.maketrans(b"0123456789", b"1" * 10)
_NON_ZEROS_AS_ONES = bytes.maketrans(b"123456789", b"1" * 9)
_SAFE_DIGITS = 18


class BadCell(Exception):
    def __init__(self, index: int) -> None:
        self.index = index


@dataclass(frozen=True)
class _LazyJsonColumn(JsonColumn, Sequence[Value]):
    """A column as JSON text, decoded only if its values are read from Python."""

    size: int

    @cached_property
    def _values(self) -> list[Value]:
        return list(json.loads(self.text, strict=False))

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        return self._values[index]

    def __iter__(self) -> Iterator[Value]:
        return iter(self._values)


class ColumnBuilder:
    """Collects the values of one attribute from their text."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._floats = array("d")
        self._pieces: list[bytes] = []
        self._size = 0

    def extend(self, cells: Sequence[str]) -> None:
        """Appends one or more cells. Raises BadCell for one that is not of the type."""
        self._size += len(cells)
        if self._kind == SYMBOL:
            self._pieces.append(_symbols(cells).encode())
        elif self._kind == FLOAT:
            self._floats.extend(_plain_floats(cells) or _parsed(parse_float, cells))
        else:
            text = _plain_integers(cells)
            self._pieces.append(text or ",".join(map(str, _parsed(_integer, cells))).encode())

    def values(self) -> Sequence[Value]:
        if self._kind == FLOAT:
            return self._floats
        return _LazyJsonColumn(b"[%b]" % b",".join(self._pieces), self._size)


def _symbols(cells: Sequence[str]) -> str:
    text = '","'.join(cells)
    if "\\" in text or text.count('"') > 2 * (len(cells) - 1):
        return json.dumps(list(cells), ensure_ascii=False, separators=(",", ":"))[1:-1]
    return f'"{text}"'


def _plain_integers(cells: Sequence[str]) -> bytes | None:
    """The cells with commas between, if each is a short integer as JSON writes it."""
    text = ",".join(cells).encode()
    unsigned = (b"," + text + b",").replace(b",-", b",")
    shape, zeros = unsigned.translate(_DIGITS_AS_ONES), unsigned.translate(_NON_ZEROS_AS_ONES)
    if shape.translate(None, b"1") != b"," * (len(cells) + 1):
        return None
    faults = b",," in shape, b"1" * (_SAFE_DIGITS + 1) in shape, b",00" in zeros, b",01" in zeros
    return None if any(faults) else text


def _plain_floats(cells: Sequence[str]) -> "array[float] | None":
    """The fast path for cells of digits, signs and points, which Python parses as C does."""
    if not "".join(cells).encode().translate(None, b"0123456789+-."):
        with suppress(ValueError):
            values = array("d", map(float, cells))
            return values if all(map(math.isfinite, values)) else None
    return None


def _parsed(parse: Callable[[str], _Number], cells: Sequence[str]) -> list[_Number]:
    numbers: list[_Number] = []
    try:
        for cell in cells:
            numbers.append(parse(cell))
    except (ValueError, OverflowError):
        raise BadCell(len(numbers)) from None
    return numbers


def _integer(cell: str) -> int:
    if not _INTEGER.fullmatch(cell) or not MIN_INT <= int(cell) <= MAX_INT:
        raise ValueError(cell)
    return int(cell)
