"""Streams rows from the client to the workers, a batch at a time, dealt out evenly."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

from deductdb.algebra.partitioning.exchange import DEALT, Exchange, Partitioning, local_name
from deductdb.execution.cluster.batches import row_batches
from deductdb.execution.cluster.partition import Partition
from deductdb.execution.cluster.requests import Partitions
from deductdb.execution.cluster.values import ValueCodec
from deductdb.execution.context import Context
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import ValueDictionary
from deductdb.execution.native.relations import Relation, load_rows
from deductdb.storage.reader import Batch
from deductdb.values.names import user_name

MOST_SHARED_BYTES = 2**27
"""Every worker holds so much of the inputs' distinct values. Others stay with their rows."""
_ROWS_ENCODED_AT_ONCE = 2**17


class Uploader:
    def __init__(self, partitions: Partitions, small: int, context: Context) -> None:
        self.bytes_sent = 0
        self._partitions, self._small, self._context = partitions, small, context
        self._shares = True

    def table(self, names: Sequence[str], columns: Sequence[int], batches: Iterable[Batch]) -> None:
        """Some rows at a time are encoded with a dictionary that lasts no longer than they do."""
        pending, targets = iter(batches), [local_name(name, DEALT) for name in names]
        for first in pending:
            with ExecutionContext(ValueDictionary(self._small), self._context) as execution:
                execution.activity = f"reading {user_name(names[0])}"
                rows = load_rows(execution, len(columns), _some(chain([first], pending)))
                self._deal(targets, rows, ValueCodec(execution), len(self._partitions))
        arrivals = [Exchange(each, each, DEALT, tuple(columns), "kept") for each in targets]
        self._partitions.post(Partition.receive, arrivals)

    def derived(self, name: str, relation: Relation, codec: ValueCodec, to: Partitioning) -> None:
        """Rows that are gathered on the first worker keep their order."""
        self._shares, target = False, local_name(name, to)
        self._deal([target], relation, codec, len(self._partitions) if to == DEALT else 1)
        columns = tuple(range(len(relation.may_hold_floats)))
        arrival = Exchange(target, target, to, columns, "absent" if to == DEALT else "kept")
        self._partitions.post(Partition.receive, [arrival])

    def _deal(
        self, targets: list[str], relation: Relation, codec: ValueCodec, workers: int
    ) -> None:
        for batch in row_batches(relation):
            shares = self._shares
            if shares:
                batch = batch.packed(codec, codec.unshared)
            bounds = [len(batch) * worker // workers for worker in range(workers + 1)]
            parts = [batch.take(slice(*span)) for span in pairwise(bounds)]
            if not shares:
                parts = [part.packed(codec, codec.unshared) for part in parts]
            self.bytes_sent += sum(part.size for part in parts)
            arguments = {worker: (targets, part, shares) for worker, part in enumerate(parts)}
            shared_bytes = max(self._partitions.call_each(Partition.load, arguments))
            self._shares &= shared_bytes < MOST_SHARED_BYTES


def _some(batches: Iterator[Batch]) -> Iterator[Batch]:
    rows = 0
    while rows < _ROWS_ENCODED_AT_ONCE and (batch := next(batches, None)):
        rows += batch.size
        yield batch
