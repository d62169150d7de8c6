"""Numbers the values of an answer's columns, and writes its rows as text from those numbers."""

import ctypes
import mmap
from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate, repeat
from operator import add
from typing import TYPE_CHECKING, Any

from deductdb.execution.native.dictionary import ValueDictionary, column_at
from deductdb.execution.native.jit.memory import Bytes, Ids, Words
from deductdb.execution.native.relations import ROWS_AT_ONCE
from deductdb.execution.native.runtime.values.columns import (
    OVERRUN,
    ColumnTexts,
    has_null_row,
    join_lines,
    measure_plain,
    spell_plain,
)
from deductdb.execution.native.runtime.values.dictionary import INTEGER, TEXT
from deductdb.execution.native.runtime.values.encoding import IdColumn, renumber

if TYPE_CHECKING:
    from deductdb.files.formats.lines import LineLayout

_PIECE = 2**18
_MOST_TEXT_KEPT = 2**26


class Numbering:
    """Gives the ids of a column the codes from 0 up, as they first appear."""

    def __init__(self, dictionary: ValueDictionary) -> None:
        # Most ids are never met, and pages of a mapping cost nothing until they are touched.
        pages = mmap.mmap(-1, dictionary.native.size * Ids.item_size(), access=mmap.ACCESS_COPY)
        self._places = Ids(ctypes.addressof(ctypes.c_char.from_buffer(pages)), pages)
        self._new, self._found = Ids.new(ROWS_AT_ONCE), 0

    @property
    def has_null(self) -> bool:
        return bool(self._places[0])

    def add(self, column: IdColumn, codes: Ids) -> IdColumn:
        """Fills in the codes of a chunk of rows, and gives the new ids, valid until the next."""
        before = self._found
        self._found = renumber(column, codes, self._new + -before, self._places, before)
        return column_at(self._new, 1, self._found - before)


class _SpelledColumn:
    """The text of each value met so far, between the marks that stand round it on a line."""

    def __init__(self, dictionary: ValueDictionary, layout: "LineLayout", place: int) -> None:
        self._dictionary, self._spell = dictionary, layout.spellers[place]
        plain = {INTEGER: layout.plain_integers, TEXT: layout.plain_texts}
        self._plain_kinds = [kind for kind, places in plain.items() if place in places]
        self._before = b"" if place else _encoded(layout.marks[0])
        self._after = _encoded(layout.marks[place + 1])
        self._codes = Ids.new(ROWS_AT_ONCE)
        self._forget()

    def _forget(self) -> None:
        self.numbering = Numbering(self._dictionary)
        self._text, self._bounds = array("B", bytes(OVERRUN)), array("q", [0])
        self.longest = 0

    def add(self, column: IdColumn, into: ColumnTexts) -> None:
        if len(self._text) > _MOST_TEXT_KEPT:
            self._forget()
        new = self.numbering.add(column, self._codes)
        if new.count and not any(self._append_plain(new, kind) for kind in self._plain_kinds):
            self._append(self._spell(self._dictionary.decode(new)))
        into.codes = self._codes
        into.text = Bytes(self._text.buffer_info()[0])
        into.bounds = Words(self._bounds.buffer_info()[0])

    def _append_plain(self, ids: IdColumn, kind: int) -> bool:
        """Spells them in machine code, if they are all of this kind."""
        both, start, sizes = self._before + self._after, self._bounds[-1], Words.new(2)
        marks, out = ColumnTexts.new(), ColumnTexts.new()
        marks.text = Bytes.inside(both)
        marks.bounds = mark_bounds = Words.of([0, len(self._before), len(both)])
        with self._dictionary.lock:
            if not measure_plain(self._dictionary.native, ids, kind, sizes):
                return False
            text, bounds = Bytes.new(sizes[0] + len(both) * ids.count), Words.new(ids.count + 1)
            out.text, out.bounds, bounds[0] = text + -start, bounds, start
            spell_plain(self._dictionary.native, ids, marks.keeping(mark_bounds), out)
        del self._text[-OVERRUN:]
        self._text.frombytes(text.view(bounds[ids.count] - start))
        self._text.frombytes(bytes(OVERRUN))
        self._bounds.frombytes((bounds + 1).view(ids.count))
        self.longest = max(self.longest, sizes[1] + len(both))
        return True

    def _append(self, cells: Sequence[Any]) -> None:
        texts = list(map(str, cells))
        between = self._after + self._before
        if between.isascii() and (joined := between.decode().join(texts)).isascii():
            data, sizes = joined.encode(), list(map(len, texts))
        else:
            encoded = list(map(_encoded, texts))
            data, sizes = between.join(encoded), list(map(len, encoded))
        del self._text[-OVERRUN:]
        self._text.frombytes(b"".join((self._before, data, self._after, bytes(OVERRUN))))
        widths = map(add, sizes, repeat(len(between)))
        self._bounds.fromlist(list(accumulate(widths, initial=self._bounds.pop())))
        self.longest = max(self.longest, max(sizes) + len(between))


class LineWriter:
    """Python spells each value of a column once, and machine code puts the lines together."""

    def __init__(self, dictionary: ValueDictionary, layout: "LineLayout", stride: int) -> None:
        width = len(layout.spellers)
        self._columns = [_SpelledColumn(dictionary, layout, place) for place in range(width)]
        self._stride = stride
        self._texts = ColumnTexts.new(width)
        self._out, self._room = Bytes(0), 0

    def take(self, ids: Ids, count: int) -> None:
        """Makes these the rows to write."""
        for place, column in enumerate(self._columns):
            column.add(column_at(ids + place, self._stride, count), self._texts + place)
        self._ids, self._count = ids, count

    def has_null_row(self) -> bool:
        possible = all(column.numbering.has_null for column in self._columns)
        return possible and has_null_row(self._ids, self._stride, len(self._columns), self._count)

    def lines(self) -> Iterator[str]:
        needed = _PIECE + sum(column.longest for column in self._columns) + OVERRUN
        if needed > self._room:
            self._out, self._room = Bytes.new(needed), needed
        rows = Words.of([0, self._count])
        while rows[0] < self._count:
            size = join_lines(self._texts, len(self._columns), rows, self._out, _PIECE)
            yield str(self._out.view(size), "utf-8", "surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
