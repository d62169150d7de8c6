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
    copy_cells,
    intern_cells,
    split_cells,
)
from deductdb.execution.native.runtime.values.encoding import IdColumn
from deductdb.files.inference.store import SplitColumn
from deductdb.options import Options

_MOST_CELLS_KEPT = 2**22
"""Over all columns. A cell that has been forgotten only counts as new again."""
_TRIAL_CELLS = 2**18
_MOSTLY_NEW = 0.9
"""A column with this share of new cells, after so many of them, is not searched for repeats."""


class _KnownCells:
    def __init__(self) -> None:
        self.dictionary = ValueDictionary(0)
        self.code_of_id = array("I", [0])
        self.count = 1
        """The ids in use, with that of null."""
        self.rows = 0

    @property
    def is_futile(self) -> bool:
        return self.count > max(_TRIAL_CELLS, _MOSTLY_NEW * self.rows)


class NativeSplitter:
    """The `Splitter` that `files.inference.store` describes."""

    def __init__(self, separator: str, width: int, filling_bytes: bytes) -> None:
        self._separator = separator
        self._known = [_KnownCells() for _ in range(width)]
        self._filling = Bytes.inside(filling_bytes)
        self._execution = ExecutionContext(self._known[0].dictionary, Context(Options(threads=1)))
        self._starts, self._copied, self._room = Ids(0), Bytes(0), 0
        self._cells = CellCodes.new()

    def split(self, text: str, next_codes: Sequence[int]) -> list[SplitColumn] | None:
        data = text.encode(errors="surrogatepass")
        size, width, padded = len(data), len(self._known), Bytes.inside(data + bytes(OVERRUN))
        if size >= self._room:
            self._room = 2 * size
            self._starts, self._copied = Ids.new(self._room), Bytes.new(self._room)
        count = split_cells(padded, size, ord(self._separator), width, self._starts)
        if not count or not all_lines_filled(padded, self._starts, width, count, self._filling):
            return None
        return [self._column(padded, place, count, code) for place, code in enumerate(next_codes)]

    def _column(self, text: Bytes, place: int, count: int, next_code: int) -> SplitColumn:
        width, cells = len(self._known), self._cells
        starts = column_at(self._starts + place, width, count)
        codes, first_rows = array("I", [0]) * count, array("I", [0]) * count
        cells.codes, cells.first_rows = (
            Ids(codes.buffer_info()[0]),
            Ids(first_rows.buffer_info()[0]),
        )
        cells.next_code = next_code
        if self._known[place].is_futile:
            new = bytes(self._copied.view(copy_cells(text, starts, cells, self._copied)))
        else:
            if self._known[place].count * width > _MOST_CELLS_KEPT:
                self._known[place] = _KnownCells()
            new = self._intern(text, starts, self._known[place])
            first_rows = first_rows[: cells.new_count]
        chunk = new.decode(errors="surrogatepass").replace(self._separator, "\n")[:-1]
        return SplitColumn(codes, chunk, first_rows)

    def _intern(self, text: Bytes, starts: IdColumn, known: _KnownCells) -> bytes:
        """The text of the new cells. On one thread, a dictionary adds ids and strings in order."""
        strings = known.dictionary.native.strings
        start = strings.size
        known.rows += starts.count
        if (lacking := known.count + starts.count - len(known.code_of_id)) > 0:
            known.code_of_id += array("I", [0]) * max(lacking, known.count)
        self._cells.code_of_id = Ids(known.code_of_id.buffer_info()[0])
        self._execution.run.dictionary = known.dictionary.native.address
        intern_cells(self._execution.worker, text, starts, self._cells)
        self._execution.check()
        known.count += self._cells.new_count
        return ctypes.string_at(strings.data + start, strings.size - start)
