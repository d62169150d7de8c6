"""The rows that a run gives."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Sequence

from deductdb.values.kinds import Row, Value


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
        return _Rows([[row[:count] for row in batch] for batch in self.batches()])

    def __iter__(self) -> Iterator[Row]:
        for batch in self.batches():
            yield from batch

    def __reduce__(self) -> tuple[type["Answer"], tuple[list[Sequence[Row]]]]:
        """Native memory and temporary files cannot be pickled, but their rows can."""
        return _Rows, (list(self.batches()),)


class _Rows(Answer):
    def __init__(self, batches: list[Sequence[Row]]) -> None:
        self._batches = batches

    def __len__(self) -> int:
        return sum(map(len, self._batches))

    def batches(self) -> Iterator[Sequence[Row]]:
        return iter(self._batches)
