"""Columns without a Python object for each row: dictionary-encoded, or deferred."""

from array import array
from collections.abc import Callable, Iterator, Sequence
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
