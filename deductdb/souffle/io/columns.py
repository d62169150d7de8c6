"""Builds input columns as JSON text or arrays, which the native executor loads directly."""

import json
import math
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from deductdb.souffle.io.terms import READERS, TermReader
from deductdb.souffle.translation.schema import FLOAT, KINDS, NUMBER, SYMBOL, Schema
from deductdb.storage.coded import ColumnSpooler
from deductdb.storage.reader import JsonColumn
from deductdb.values.kinds import Value

_DIGITS_AS_ONES = bytes.maketrans(b"0123456789", b"1" * 10)
_NON_ZEROS_AS_ONES = bytes.maketrans(b"123456789", b"1" * 9)
_SAFE_DIGITS = 18
_VALUES_IN_PIECE = 20_000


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

    def __init__(self, kind: str, schema: Schema) -> None:
        self._kind = kind
        self._read = READERS.get(kind) or (lambda cell: TermReader(cell, schema).read(kind))
        self._floats = array("d")
        self._pieces: list[bytes] = []
        self._size = 0
        self._others: list[Value] | None = None if kind in KINDS else []
        """All the values, once there is one that neither JSON nor an array of floats can hold."""
        self._whole: Sequence[Value] = ()
        """The values of one file, as they were given, while there are no others."""

    def add_column(self, values: Sequence[Value]) -> None:
        """Appends the symbols or integers of a whole file."""
        if self._size or self._whole or self._others is not None:
            self.extend(list(map(str, values)))
        else:
            self._whole = values

    def extend(self, cells: Sequence[str]) -> None:
        """Appends one or more cells. Raises BadCell for one that is not of the type."""
        if self._whole:
            earlier, self._whole = self._whole, ()
            self.extend(list(map(str, earlier)))
        if self._others is None and self._kind == FLOAT and (floats := _plain_floats(cells)):
            self._floats.extend(floats)
        elif self._others is None and self._kind != FLOAT and (text := self._as_json(cells)):
            self._pieces.append(text)
            self._size += len(cells)
        else:
            self.add_values(_parsed(self._read, cells))

    def _as_json(self, cells: Sequence[str]) -> bytes | None:
        if self._kind == SYMBOL:
            with suppress(UnicodeEncodeError):
                return _symbols(cells).encode()
            return None
        text = _plain_integers(cells)
        if text and (self._kind == NUMBER or b"-" not in text):
            return text
        return ",".join(map(str, _parsed(self._read, cells))).encode()

    def add_values(self, values: Iterable[Value]) -> None:
        if self._others is None:
            self._others, self._whole = list(self.values()), ()
        self._others += values

    @property
    def is_plain(self) -> bool:
        """Whether all the values are sure to be of the SQL type that matches the attribute's."""
        return self._others is None

    def values(self) -> Sequence[Value]:
        if self._others is not None:
            return self._others
        if self._kind == FLOAT:
            return self._floats
        return self._whole or _LazyJsonColumn(b"[%b]" % b",".join(self._pieces), self._size)


class SpooledColumnBuilder(ColumnBuilder):
    """Writes each block of values to a spool, and holds none."""

    def __init__(self, kind: str, schema: Schema, spooler: ColumnSpooler) -> None:
        super().__init__(kind, schema)
        self._schema, self._spooler = schema, spooler
        self._is_plain = kind in KINDS

    def extend(self, cells: Sequence[str]) -> None:
        block = ColumnBuilder(self._kind, self._schema)
        block.extend(cells)
        self._is_plain &= block.is_plain
        self._spooler.append(block.values())

    def add_values(self, values: Iterable[Value]) -> None:
        self._is_plain, rest = False, iter(values)
        while piece := list(islice(rest, _VALUES_IN_PIECE)):
            self._spooler.append(piece)

    @property
    def is_plain(self) -> bool:
        return self._is_plain

    def values(self) -> Sequence[Value]:
        return self._spooler.column()


def _symbols(cells: Sequence[str]) -> str:
    text = '","'.join(cells)
    if "\\" in text or text.count('"') > 2 * (len(cells) - 1):
        return json.dumps(list(cells), ensure_ascii=False, separators=(",", ":"))[1:-1]
    return f'"{text}"'


def _plain_integers(cells: Sequence[str]) -> bytes | None:
    """The cells with commas between, if each is a short integer as JSON writes it."""
    text = ",".join(cells).encode(errors="replace")
    unsigned = (b"," + text + b",").replace(b",-", b",")
    shape, zeros = unsigned.translate(_DIGITS_AS_ONES), unsigned.translate(_NON_ZEROS_AS_ONES)
    if shape.translate(None, b"1") != b"," * (len(cells) + 1):
        return None
    faults = b",," in shape, b"1" * (_SAFE_DIGITS + 1) in shape, b",00" in zeros, b",01" in zeros
    return None if any(faults) else text


def _plain_floats(cells: Sequence[str]) -> "array[float] | None":
    """The fast path for cells of digits, signs and points, which Python parses as C does."""
    if not "".join(cells).encode(errors="replace").translate(None, b"0123456789+-.eE"):
        with suppress(ValueError):
            values = array("d", map(float, cells))
            return values if all(map(math.isfinite, values)) else None
    return None


def _parsed(parse: Callable[[str], Value], cells: Sequence[str]) -> list[Value]:
    values: list[Value] = []
    try:
        for cell in cells:
            values.append(parse(cell))
    except (ValueError, OverflowError):
        raise BadCell(len(values)) from None
    return values
