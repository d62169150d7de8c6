"""Sends the client's requests to partitions that live on Dask workers."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from time import monotonic
from typing import Any
from uuid import uuid4

from distributed import Future

from deductdb.errors import ClusterError, Error
from deductdb.execution.cluster import server
from deductdb.execution.cluster.connection import ClusterConnection
from deductdb.execution.cluster.partition import Reply
from deductdb.execution.cluster.requests import Partitions
from deductdb.execution.context import Context

SECONDS_TO_FIND_ROOM = 30
_AHEAD_OF_QUEUE = 10**6
"""The priority of making an actor, which takes no time but needs a free thread."""


class DaskPartitions(Partitions):
    """Each partition lives in a Dask actor, which is never moved or spilled.

    Dask drops an actor with its future, so the workers are freed even if this process is killed.
    """

    def __init__(self, connection: ClusterConnection, small: int, context: Context) -> None:
        super().__init__(connection.workers())
        self._connection = connection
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
        try:
            if late := connection.wait(connection.start(self._unplaced), self.addresses):
                raise ClusterError(
                    f"the worker at {late} has taken no task for {SECONDS_TO_FIND_ROOM} s",
                    hint="it may be busy with other tasks, or paused for lack of memory",
                )
            settings = self.addresses, small, context.options, dict(context.parameters)
            opening = [(range(len(self)), settings)]
            for error in filter(None, self._run(server.open_partition, opening).values()):
                raise error
        except BaseException:
            self.close()
            raise

    async def _unplaced(self) -> str | None:
        """The address of a worker that did not make its actor in time."""
        deadline = monotonic() + SECONDS_TO_FIND_ROOM
        for address, actor in zip(self.addresses, self._actors, strict=True):
            while not actor.done():
                if monotonic() > deadline:
                    return address
                await asyncio.sleep(0.002)
        return None

    def _deliver(self, requests: Mapping[bytes, Sequence[int]]) -> dict[int, Reply | Error]:
        return self._run(server.serve, [(to, (request,)) for request, to in requests.items()])

    def _run(
        self, function: Callable[..., Any], calls: Sequence[tuple[Sequence[int], Sequence[Any]]]
    ) -> dict[int, Any]:
        """Runs a function on some workers, with the arguments that are listed beside them."""
        self._poll()
        connection, pending, results = self._connection, [], {}
        for workers, arguments in calls:
            addresses = [self.addresses[each] for each in workers]
            request = connection.send(addresses, function, self._name, *arguments)
            pending.append((workers, addresses, request))
        for workers, addresses, request in pending:
            replies = connection.wait(request, addresses, self._poll)
            for worker, address in zip(workers, addresses, strict=True):
                result = results[worker] = replies[address]
                if isinstance(result, OSError):
                    raise _lost(address)
                if isinstance(result, BaseException) and not isinstance(result, Error):
                    raise ClusterError(f"the worker at {address} failed: {result!r}") from result
        return results

    def _poll(self) -> None:
        self._connection.check_open()
        for address, actor in zip(self.addresses, self._actors, strict=True):
            if actor.status != "finished":
                raise _lost(address)
        self.on_wait()

    def keep_for(self, answer: object) -> None:
        self._connection.answers.add(answer)

    def close(self) -> None:
        for actor in self._actors:
            actor.release()


def _lost(address: str) -> ClusterError:
    return ClusterError(
        f"the worker at {address} was lost, and with it a part of the rows",
        hint="ask again, which uses the workers that are there now",
    )
