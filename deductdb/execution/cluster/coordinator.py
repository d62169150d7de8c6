"""The client's handles on the partitions of a closure, and on the relations that they hold."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from time import monotonic
from typing import Any
from uuid import uuid4

from distributed import Future

from deductdb.errors import ClusterError, Error, LimitError
from deductdb.execution.answer import Answer
from deductdb.execution.cluster import server
from deductdb.execution.cluster.connection import ClusterConnection
from deductdb.execution.cluster.partition import EncodedRows
from deductdb.immutable import immutable
from deductdb.values.kinds import Row

SECONDS_TO_FIND_ROOM = 30
_AHEAD_OF_QUEUE = 10**6
"""The priority of making an actor, which takes no time but needs a free thread."""
_CURSORS = count()


class Partitions:
    """One partition on each worker. Each lives in a Dask actor, which is never moved or spilled.

    Dask drops an actor with its future, so the workers are freed even if this process is killed.
    """

    def __init__(self, connection: ClusterConnection) -> None:
        self.connection = connection
        self.addresses = connection.workers()
        self.on_wait: Callable[[], None] = lambda: None
        self._name = f"deductdb-{uuid4().hex}"
        self._actors: list[Future[Any]] = [
            connection.client.submit(
                dict,
                key=server.actor_key(self._name, address),
                workers=[address],
                actor=True,
                priority=_AHEAD_OF_QUEUE,
            )
            for address in self.addresses
        ]
        if late := connection.wait(connection.start(self._unplaced), self.addresses):
            self.close()
            raise ClusterError(
                f"the worker at {late} has taken no task for {SECONDS_TO_FIND_ROOM} s",
                hint="it may be busy with other tasks, or paused for lack of memory",
            )

    async def _unplaced(self) -> str | None:
        """The address of a worker that did not make its actor in time."""
        deadline = monotonic() + SECONDS_TO_FIND_ROOM
        for address, actor in zip(self.addresses, self._actors, strict=True):
            while not actor.done():
                if monotonic() > deadline:
                    return address
                await asyncio.sleep(0.002)
        return None

    def __len__(self) -> int:
        return len(self.addresses)

    def call(
        self, method: Callable[..., Any], *arguments: Any, partition: int | None = None
    ) -> list[Any]:
        """Runs a method of `Partition` or `PartitionServer` on all workers, or on one."""
        workers = self.addresses if partition is None else [self.addresses[partition]]
        self._poll()
        request = self.connection.send(workers, server.serve, self._name, method, arguments)
        replies = self.connection.wait(request, workers, self._poll)
        results = [replies[address] for address in workers]
        for address, result in zip(workers, results, strict=True):
            if isinstance(result, LimitError):
                hint = "use more workers, or give each more memory"
                message = f"{result.message}, on the worker at {address}"
                raise LimitError(message, result.position, hint)
            if isinstance(result, Error):
                raise result
            if isinstance(result, OSError):
                raise _lost(address)
            if isinstance(result, BaseException):
                raise ClusterError(f"the worker at {address} failed: {result!r}") from result
        return results

    def _poll(self) -> None:
        self.connection.check_open()
        for address, actor in zip(self.addresses, self._actors, strict=True):
            if actor.status != "finished":
                raise _lost(address)
        self.on_wait()

    def close(self) -> None:
        """Also stops what the partitions are doing."""
        for actor in self._actors:
            actor.release()


@immutable
class PartitionedRelation:
    """A relation that is hash-partitioned on `column`."""

    partitions: Partitions
    name: str
    width: int
    column: int | None
    """None for partial results, where several partitions may have the same row."""
    sizes: Sequence[int]

    def __len__(self) -> int:
        return sum(self.sizes)

    def pieces(self) -> Iterator[EncodedRows]:
        cursor = next(_CURSORS)
        for partition, left in enumerate(self.sizes):
            while left:
                (piece,) = self.partitions.call(
                    server.PartitionServer.read, self.name, cursor, left, partition=partition
                )
                left -= len(piece)
                yield piece


def _lost(address: str) -> ClusterError:
    return ClusterError(
        f"the worker at {address} was lost, and with it a part of the closure",
        hint="ask again, which uses the workers that are there now",
    )


class PartitionedAnswer(Answer):
    """An answer whose rows stay on the workers until they are read."""

    def __init__(self, relation: PartitionedRelation) -> None:
        self._relation = relation
        relation.partitions.connection.answers.add(self)

    def __len__(self) -> int:
        return len(self._relation)

    def batches(self) -> Iterator[Sequence[Row]]:
        for piece in self._relation.pieces():
            yield from piece.batches()
