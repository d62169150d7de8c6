"""Columns without a Python object for each row: dictionary-encoded, deferred or spooled."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from deductdb.values.kinds import Value

if TYPE_CHECKING:
    from deductdb.spool import Spool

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


class PackedTexts(Sequence[Value]):
    """Texts as one string of UTF-8, in which text n is from `bounds[n]` up to `bounds[n + 1]`.

    At least eight bytes follow the last. With `ends_with_null`, a null follows the texts.
    """

    def __init__(self, data: bytes, bounds: "array[int]", ends_with_null: bool = False) -> None:
        self.data = data
        self.bounds = bounds
        self.ends_with_null = ends_with_null

    def __len__(self) -> int:
        return len(self.bounds) - 1 + self.ends_with_null

    def __getitem__(self, index: Any) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[each] for each in place]
        if place == len(self.bounds) - 1:
            return None
        return self.data[self.bounds[place] : self.bounds[place + 1]].decode()


Pieces = Callable[[], Iterator[Sequence[Value]]]


class DeferredColumn(Sequence[Value]):
    """A column whose values are built only if something reads them.

    `pieces` gives the same rows a part at a time, which is cheaper for one pass over them.
    """

    def __init__(
        self, size: int, build: Callable[[], Sequence[Value]], pieces: Pieces | None = None
    ) -> None:
        self._size = size
        self._state: Callable[[], Sequence[Value]] | Sequence[Value] = build
        self._pieces = pieces

    def built(self) -> Sequence[Value]:
        if callable(state := self._state):
            state = self._state = state()
            self._pieces = None
        return state

    def pieces(self) -> Iterator[Sequence[Value]]:
        pieces = self._pieces
        return pieces() if pieces else iter([self.built()])

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Any) -> Any:
        return self.built()[index]

    def __iter__(self) -> Iterator[Value]:
        return iter(self.built())


class StreamedColumn(DeferredColumn):
    """A column that is read a piece at a time. Only indexing it brings all of it into memory.

    `sizes` has the length of each piece. The columns of one table have the same sizes.
    """

    def __init__(self, sizes: Sequence[int], pieces: Pieces) -> None:
        super().__init__(sum(sizes), lambda: list(chain.from_iterable(pieces())))
        self.sizes, self._stream = sizes, pieces

    def pieces(self) -> Iterator[Sequence[Value]]:
        return self._stream()

    def __iter__(self) -> Iterator[Value]:
        return chain.from_iterable(self._stream())


class ColumnSpooler:
    """Writes the pieces of a column to a spool, which other columns may share."""

    def __init__(self, spool: "Spool") -> None:
        self._spool = spool
        self._numbers: list[int] = []
        self._sizes: list[int] = []

    def append(self, piece: Sequence[Value]) -> None:
        if piece:
            self._numbers.append(self._spool.append([piece]))
            self._sizes.append(len(piece))

    def column(self) -> StreamedColumn:
        return StreamedColumn(self._sizes, lambda: (self._spool.batch(n)[0] for n in self._numbers))


def coded_in_parts(
    parts: Sequence[Sequence[int]], make_values: Callable[[], Sequence[Value]]
) -> DeferredColumn:
    """A column whose codes come in parts. All of them are places in one list of values."""
    values = cache(make_values)

    def pieces() -> Iterator[CodedColumn]:
        for part in parts:
            yield CodedColumn(part if isinstance(part, array) else array("I", part), values())

    def whole() -> CodedColumn:
        codes = array("I")
        for piece in pieces():
            codes += piece.codes
        return CodedColumn(codes, values())

    return DeferredColumn(sum(map(len, parts)), whole, pieces)


def picked(column: Sequence[Value], rows: Sequence[int]) -> list[Value]:
    """The values in some rows, which are in ascending order."""
    values: list[Value] = []
    start = 0
    for piece in column.pieces() if isinstance(column, DeferredColumn) else [column]:
        end = start + len(piece)
        values += (piece[row - start] for row in rows[len(values) : bisect_left(rows, end)])
        if len(values) == len(rows):
            break
        start = end
    return values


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
    if isinstance(column, StreamedColumn):
        pieces = column.pieces
        return StreamedColumn(
            column.sizes, lambda: (converted_column(piece, convert) for piece in pieces())
        )
    column = built(column)
    if isinstance(column, CodedColumn):
        return CodedColumn(column.codes, convert(column.values))
    return convert(column)
