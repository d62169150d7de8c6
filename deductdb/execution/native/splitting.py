"""Splits delimited text into dictionary-encoded columns, with no Python object for a cell."""

import ctypes
from array import array
from collections.abc import Sequence

from deductdb.execution.context import Context
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import ValueDictionary, column_at
from deductdb.execution.native.jit.memory import Bytes, Ids
from deductdb.execution.native.runtime.values.columns import (
    OVERRUN,
    CellCodes,
    all_lines_filled,
    intern_cells,
    split_cells,
)
from deductdb.files.inference.store import SplitColumn
from deductdb.options import Options

_MOST_CELLS_KEPT = 2**22
"""Over all columns. A cell that has been forgotten only counts as new again."""


class _KnownCells:
    def __init__(self) -> None:
        self.dictionary = ValueDictionary(0)
        self.code_of_id = array("I", [0])


class NativeSplitter:
    """The `Splitter` that `files.inference.store` describes."""

    def __init__(self, separator: str, width: int, filling_bytes: bytes) -> None:
        self._separator = separator
        self._known = [_KnownCells() for _ in range(width)]
        self._filling = Bytes.inside(filling_bytes)
        self._execution = ExecutionContext(self._known[0].dictionary, Context(Options(threads=1)))
        self._starts, self._room = Ids(0), 0
        self._cells = CellCodes.new()

    def split(self, text: str, next_codes: Sequence[int]) -> list[SplitColumn] | None:
        data = text.encode(errors="surrogatepass")
        size, width, padded = len(data), len(self._known), Bytes.inside(data + bytes(OVERRUN))
        if size >= self._room:
            self._starts, self._room = Ids.new(2 * size), 2 * size
        count = split_cells(padded, size, ord(self._separator), width, self._starts)
        if not count or not all_lines_filled(padded, self._starts, width, count, self._filling):
            return None
        return [self._column(padded, place, count, code) for place, code in enumerate(next_codes)]

    def _column(self, text: Bytes, place: int, count: int, next_code: int) -> SplitColumn:
        width, cells = len(self._known), self._cells
        if len(self._known[place].code_of_id) * width > _MOST_CELLS_KEPT:
            self._known[place] = _KnownCells()
        known = self._known[place]
        codes, first_rows = array("I", [0]) * count, array("I", [0]) * count
        ids_before, strings = len(known.code_of_id), known.dictionary.native.strings
        known.code_of_id += codes
        cells.codes, cells.first_rows, cells.code_of_id = (
            Ids(each.buffer_info()[0]) for each in (codes, first_rows, known.code_of_id)
        )
        cells.next_code, start = next_code, strings.size
        self._execution.run.dictionary = known.dictionary.native.address
        starts = column_at(self._starts + place, width, count)
        intern_cells(self._execution.worker, text, starts, cells)
        self._execution.check()
        del known.code_of_id[ids_before + cells.new_count :]
        new = ctypes.string_at(strings.data + start, strings.size - start)
        chunk = new.decode(errors="surrogatepass").replace(self._separator, "\n")[:-1]
        return SplitColumn(codes, chunk, first_rows[: cells.new_count])
