"""The rows that a run gives."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from deductdb.values.compare import sort_key
from deductdb.values.kinds import Row, Value

if TYPE_CHECKING:
    from deductdb.files.formats.lines import LineLayout


class Answer(ABC):
    """A finished set of rows, kept compactly. They are in order only if the goal is ordered.

    It can be read any number of times, whatever happens to the database afterwards.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batches(self) -> Iterator[Sequence[Row]]:
        """The rows, some thousands at a time."""

    def coded_column(self, index: int) -> tuple["array[int]", Sequence[Value]]:
        """A column as unsigned 32-bit places in a list of values, in the order of the rows."""
        values = [row[index] for batch in self.batches() for row in batch]
        return array("I", range(len(values))), values

    def leading(self, count: int) -> "Answer":
        """The same rows with only their first columns."""
        return ListedAnswer([[row[:count] for row in batch] for batch in self.batches()])

    def sorted(self) -> "Answer":
        """The same rows in the order of `sort_key`, column by column."""
        rows = list(self)
        try:
            rows.sort()
        except TypeError:
            rows.sort(key=lambda row: list(map(sort_key, row)))
        return ListedAnswer([rows])

    def lines(self, layout: "LineLayout") -> Iterator[str]:
        """The rows as text, in pieces of whole lines. There must be a column."""
        return map(layout.lines, filter(None, self.batches()))

    def __iter__(self) -> Iterator[Row]:
        for batch in self.batches():
            yield from batch

    def __reduce__(self) -> tuple[type["Answer"], tuple[list[Sequence[Row]]]]:
        """Native memory and temporary files cannot be pickled, but their rows can."""
        return ListedAnswer, (list(self.batches()),)


class ListedAnswer(Answer):
    def __init__(self, batches: list[Sequence[Row]]) -> None:
        self._batches = batches

    def __len__(self) -> int:
        return sum(map(len, self._batches))

    def batches(self) -> Iterator[Sequence[Row]]:
        return iter(self._batches)
