"""Rows on their way from the workers to the client."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from deductdb.algebra.partitioning.exchange import GATHERED, Duplicates, Exchange
from deductdb.execution.answer import Answer
from deductdb.execution.cluster.batches import ExchangeBatch, RowBatch
from deductdb.execution.cluster.holdings import WorkerRelations
from deductdb.execution.cluster.partition import Partition
from deductdb.execution.context import Context
from deductdb.execution.native.answer import NativeAnswer
from deductdb.options import Options
from deductdb.values.kinds import Row, Value

if TYPE_CHECKING:
    from deductdb.files.formats.lines import LineLayout

_READING = Context(Options(threads=1))


class _NoPeers:
    number, workers = 0, 1

    def send(self, worker: int, target: str, request: int, batch: ExchangeBatch) -> None:
        raise AssertionError("the client's partition has no peer")

    def flush(self) -> None:
        pass


class ClientPartition(Partition):
    """Holds whole relations in this process."""

    def __init__(self, small: int, context: Context) -> None:
        super().__init__(small, context, _NoPeers())

    def collect(
        self, name: str, columns: Iterable[int], batches: Iterable[RowBatch], duplicates: Duplicates
    ) -> None:
        with self.working():
            for batch in batches:
                self.load([name], batch, shares=False)
            self.mailbox.request += 1
            self.receive([Exchange(name, name, GATHERED, tuple(columns), duplicates)])


def collected(batches: Iterable[RowBatch], width: int, small: int) -> Answer:
    """Keeps the rows in their order."""
    partition = ClientPartition(small, _READING)
    partition.collect("answer", range(width), batches, "kept")
    return NativeAnswer(partition.relation("answer"), partition.execution.dictionary)


class PartitionedAnswer(Answer):
    """An answer whose rows stay on the workers, and come a batch at a time as they are read."""

    def __init__(self, relations: WorkerRelations, name: str, small: int) -> None:
        self._relations, self._name, self._small = relations, name, small
        self._width = self._shown = len(relations.holdings[name].columns)
        self._whole: Answer | None = None
        """The answer that this one shows the first columns of, which keeps the workers."""

    def __len__(self) -> int:
        return sum(self._relations.sizes(self._name))

    def _collected(self, batches: Iterable[RowBatch]) -> Answer:
        return collected(batches, self._width, self._small).leading(self._shown)

    def _pieces(self) -> Iterator[Answer]:
        return (self._collected([batch]) for batch in self._relations.batches(self._name))

    def batches(self) -> Iterator[Sequence[Row]]:
        for piece in self._pieces():
            yield from piece.batches()

    def lines(self, layout: "LineLayout") -> Iterator[str]:
        for piece in self._pieces():
            yield from piece.lines(layout)

    def coded_column(self, index: int) -> tuple["array[int]", Sequence[Value]]:
        batches = (each.column(index) for each in self._relations.batches(self._name))
        return collected(batches, 1, self._small).coded_column(0)

    def leading(self, count: int) -> Answer:
        narrower = PartitionedAnswer(self._relations, self._name, self._small)
        narrower._shown, narrower._whole = count, self
        return narrower

    def sorted(self) -> Answer:
        return self._collected(self._relations.batches(self._name)).sorted()
