"""Columns without a Python object for each row: dictionary-encoded, left as text, or deferred."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from operator import sub
from typing import Any

from deductdb.values.kinds import Value

FEWEST_BULK_ROWS = 10_000
"""Fewer rows of a frame are converted one by one sooner than they are encoded."""


class CodedColumn(Sequence[Value]):
    """For each row, an unsigned 32-bit place in a list of values.

    That list may repeat a value, or hold one that no row has.
    """

    def __init__(self, codes: "array[int]", values: Sequence[Value]) -> None:
        self.codes = codes
        self.values = values

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: Any) -> Any:
        values = self.values
        if isinstance(index, slice):
            return [values[code] for code in self.codes[index]]
        return values[self.codes[index]]

    def __iter__(self) -> Iterator[Value]:
        return map(self.values.__getitem__, self.codes)


class DelimitedColumn(Sequence[Value]):
    """A column of texts that stay where they are in the UTF-8 of a delimited file.

    `starts` has the offset of every cell of the file, row by row, and then that of the end.
    One byte follows each cell, and at least eight more follow the last.
    """

    def __init__(self, text: bytes, starts: "array[int]", width: int, place: int) -> None:
        self.text = text
        self.starts = starts
        self.width = width
        self.place = place
        self._cells = range(place, len(starts) - 1, width)

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        cell = self._cells[index]
        return self.text[self.starts[cell] : self.starts[cell + 1] - 1].decode()

    def __iter__(self) -> Iterator[Value]:
        starts = self.starts[self.place :: self.width]
        ends = map(sub, self.starts[self.place + 1 :: self.width], repeat(1))
        return map(bytes.decode, map(self.text.__getitem__, map(slice, starts, ends)))


class DeferredColumn(Sequence[Value]):
    """A column that has been checked, and whose values are built only if something reads them."""

    def __init__(self, size: int, build: Callable[[], Sequence[Value]]) -> None:
        self._size = size
        self._state: Callable[[], Sequence[Value]] | Sequence[Value] = build

    def built(self) -> Sequence[Value]:
        if callable(state := self._state):
            state = self._state = state()
        return state

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Any) -> Any:
        return self.built()[index]

    def __iter__(self) -> Iterator[Value]:
        return iter(self.built())


def built(column: Sequence[Any]) -> Sequence[Any]:
    return column.built() if isinstance(column, DeferredColumn) else column


def dictionary_values(column: Sequence[Any]) -> Sequence[Any]:
    """Every value of a column, with few repeats if it is coded."""
    column = built(column)
    return column.values if isinstance(column, CodedColumn) else column


def converted_column(
    column: Sequence[Any], convert: Callable[[Sequence[Any]], Sequence[Any]]
) -> Sequence[Any]:
    """The column after a function that maps a list of values, each on its own."""
    column = built(column)
    if isinstance(column, CodedColumn):
        return CodedColumn(column.codes, convert(column.values))
    return convert(column)
