"""Splits delimited text without quoting into columns, with no Python object for a cell."""

from array import array

from deductdb.execution.native import runtime
from deductdb.execution.native.dictionary import column_at
from deductdb.execution.native.jit.library import load_library
from deductdb.execution.native.jit.memory import Bytes, Ids, Words
from deductdb.execution.native.runtime.values.columns import (
    OVERRUN,
    count_cells,
    parse_integer_cells,
    split_cells,
)
from deductdb.execution.native.runtime.values.encoding import IdColumn


class DelimitedLines:
    """Lines that each end with a line feed, under 4 GB in all. The separator is not zero."""

    def __init__(self, lines: bytes, separator: int) -> None:
        load_library(runtime)
        data = lines + bytes(OVERRUN)
        self.text = Bytes.inside(data)
        self.width = data.count(separator, 0, data.index(b"\n")) + 1
        self._starts = Ids.new(count_cells(self.text, len(lines), separator) + 1)
        self.rows = split_cells(self.text, len(lines), separator, self.width, self._starts)
        """0 if the lines differ in width."""

    def starts(self, place: int) -> IdColumn:
        """Where each cell of a column starts. The next item of each is where the next cell does."""
        return column_at(self._starts + place, self.width, self.rows)

    def integers(self, place: int, signed: bool) -> "array[int] | None":
        """The cells as numbers, if `parse_integer_cells` takes them all."""
        numbers = array("q", [0]) * self.rows
        out = Words(numbers.buffer_info()[0])
        return numbers if parse_integer_cells(self.text, self.starts(place), signed, out) else None
