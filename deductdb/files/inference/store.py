"""The cells of a grid, kept by column while their types are inferred.

Past its top, a long file that is read into memory is dictionary-encoded: only the first appearance
of each cell is kept as text. Inference asks whether any cell has some form, and which is the first,
so it comes to the same result from those.
"""

from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Protocol

from deductdb.files.cells import CellParser
from deductdb.spool import Spool
from deductdb.storage.coded import DeferredColumn, coded_in_parts
from deductdb.values.kinds import Value


class SplitColumn(NamedTuple):
    codes: "array[int]"
    """For each row. New cells have the next codes, in order."""
    new_cells: str
    """Joined by line feeds."""
    first_rows: "array[int]"
    """Where each new cell first appears."""


class Splitter(Protocol):
    """Made from the separator, the number of columns, and a 0 or a 1 for each of the 256 bytes."""

    def split(self, text: str, next_codes: Sequence[int]) -> list[SplitColumn] | None:
        """None if a line has another width, or no cell whose first byte in UTF-8 has a 1."""


SplitterFactory = Callable[[str, int, bytes], Splitter]
TEXT_BEFORE_SPLITTER = 2**21
"""Less is not worth loading machine code for."""


class CellStore:
    def __init__(self, width: int, clean: Callable[[str], str], spool: Spool) -> None:
        """`clean` is applied to every chunk, and treats each cell on its own."""
        self._clean, self._spool = clean, spool
        self.size = 0
        self.next_codes = [0] * width
        self._codes: list[list[Sequence[int]]] = [[] for _ in range(width)]
        """For each column, the codes of each batch."""
        self._first_rows: list[list[array[int]] | None] = []
        self._last: tuple[Sequence[str], int] = (), 0

    def add(self, chunks: Sequence[str], lines: Sequence[int]) -> None:
        self._append(chunks, lines, None, chunks)
        for codes, start in zip(self._codes, self.next_codes, strict=True):
            codes.append(range(start, start + len(lines)))
        self.next_codes = [start + len(lines) for start in self.next_codes]

    def add_split(
        self, columns: Sequence[SplitColumn], lines: Sequence[int], last_row: Sequence[str]
    ) -> None:
        chunks = [each.new_cells if each.first_rows else None for each in columns]
        self._append(chunks, lines, [each.first_rows for each in columns], last_row)
        for index, column in enumerate(columns):
            self._codes[index].append(column.codes)
            self.next_codes[index] += len(column.first_rows)

    def _append(
        self,
        chunks: Sequence[str | None],
        lines: Sequence[int],
        first_rows: "list[array[int]] | None",
        last_row: Sequence[str],
    ) -> None:
        self._spool.append([*(chunk and self._clean(chunk) for chunk in chunks), lines])
        self._first_rows.append(first_rows)
        self._last = last_row, lines[-1]
        self.size += len(lines)

    def chunks(self, index: int) -> Iterator[str]:
        return (chunk for chunk in self._spool.column(index) if chunk is not None)

    def lines(self, index: int) -> Iterator[Sequence[int]]:
        """The line of each cell of `chunks`."""
        for lines, rows in zip(self._spool.column(-1), self._first_rows, strict=True):
            if rows is None:
                yield lines
            elif rows[index]:
                yield list(map(lines.__getitem__, rows[index]))

    def last_row(self) -> tuple[list[str], int]:
        """Its cells and its line."""
        chunks, line = self._last
        return [self._clean(chunk.rpartition("\n")[2]) for chunk in chunks], line

    def batches(self, parsers: Sequence[tuple[int, CellParser]]) -> Iterator[list[Sequence[Value]]]:
        """The values of some columns. Encoded ones come whole, and outlive the spool."""
        if any(self._first_rows):
            yield [self._whole(index, parser) for index, parser in parsers]
            return
        for batch in self._spool.batches():
            yield [parser.convert(batch[index]) for index, parser in parsers]

    def _whole(self, index: int, parser: CellParser) -> DeferredColumn:
        chunks = list(self.chunks(index))
        return coded_in_parts(
            self._codes[index], lambda: list(chain.from_iterable(map(parser.convert, chunks)))
        )
