"""What runs on a Dask worker: it serves the client's requests, and carries batches to its peers."""

import asyncio
import gc
import pickle
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import Any

from distributed import Worker
from distributed.protocol.serialize import to_serialize

from deductdb.errors import ClusterError, Error
from deductdb.execution.cluster.batches import ExchangeBatch
from deductdb.execution.cluster.partition import Partition, Reply
from deductdb.execution.context import Context
from deductdb.execution.memory import MemoryGuard, trim_heap
from deductdb.options import Options
from deductdb.values.kinds import Value

_DELIVER = "deductdb_deliver"
_SECONDS_BEFORE_TRIMMING = 1
_MOST_IN_FLIGHT = 8
_SHARE_OF_LIMIT = 0.9
"""Dask kills a worker at 95% of its memory limit."""


def actor_key(name: str, address: str) -> str:
    return f"{name}-{address}"


async def open_partition(
    name: str,
    peers: Sequence[str],
    small: int,
    options: Options,
    parameters: Mapping[str, Value],
    dask_worker: Worker,
) -> Error | None:
    dask_worker.handlers[_DELIVER] = MethodType(_deliver, dask_worker)
    threads = options.threads or dask_worker.state.nthreads
    options = replace(options, threads=threads, max_memory=_allowance(dask_worker, options))
    context = Context(options, parameters, progress=partial(_check_wanted, dask_worker, name))
    transport = DaskTransport(dask_worker, name, peers)

    def make() -> None:
        partition = _actor(dask_worker, name)["partition"] = Partition(small, context, transport)
        weakref.finalize(partition, _trim_soon, transport.loop).atexit = False

    error: Error | None = await _off_loop(dask_worker, make)
    return error


async def serve(name: str, request: bytes, dask_worker: Worker) -> Reply | Error:
    def run() -> Reply:
        partition: Partition = _actor(dask_worker, name)["partition"]
        return partition.serve(*pickle.loads(request))

    reply: Reply | Error = await _off_loop(dask_worker, run)
    return reply


async def _off_loop(worker: Worker, function: Callable[[], Any]) -> Any:
    """Errors are returned, since Dask logs those that are raised."""
    loop = asyncio.get_running_loop()
    try:
        return await loop.run_in_executor(worker.executors["actor"], function)
    except Error as error:
        # Its traceback holds the relations in a cycle, and an idle worker rarely collects.
        loop.call_later(_SECONDS_BEFORE_TRIMMING, _collect)
        return type(error)(error.message, error.position, error.hint)


def _actor(worker: Worker, name: str) -> Any:
    actor = worker.state.actors.get(actor_key(name, worker.address))
    if actor is None:
        raise ClusterError(f"the worker at {worker.address} has dropped its part of the rows")
    return actor


def _allowance(worker: Worker, options: Options) -> int | None:
    limits = [options.max_memory] if options.max_memory else []
    if limit := worker.memory_manager.memory_limit:
        limits.append(max(int(limit * _SHARE_OF_LIMIT) - MemoryGuard().resident(), 1))
    return min(limits, default=None)


def _deliver(worker: Worker, name: str, parcel: tuple[str, int, ExchangeBatch]) -> bool:
    with suppress(ClusterError):
        _actor(worker, name)["partition"].mailbox.deliver(*parcel)
        return True
    return False


def _check_wanted(worker: Worker, name: str, activity: str) -> None:
    leaving = worker.status.name in ("closing", "closed")
    if leaving or actor_key(name, worker.address) not in worker.state.actors:
        raise ClusterError(f"the worker at {worker.address} was stopped while {activity}")


def _collect() -> None:
    gc.collect()
    trim_heap()


def _trim_soon(loop: asyncio.AbstractEventLoop) -> None:
    if not loop.is_closed():
        loop.call_soon_threadsafe(loop.call_later, _SECONDS_BEFORE_TRIMMING, trim_heap)


class DaskTransport:
    """Sends on the worker's event loop and over its connections, while the partition computes."""

    def __init__(self, worker: Worker, name: str, peers: Sequence[str]) -> None:
        self.loop = asyncio.get_running_loop()
        self.number, self.workers = peers.index(worker.address), len(peers)
        self._worker, self._name, self._peers = worker, name, peers
        self._in_flight: deque[Future[None]] = deque()

    def send(self, worker: int, target: str, request: int, batch: ExchangeBatch) -> None:
        sending = self._send(self._peers[worker], (target, request, batch))
        self._in_flight.append(asyncio.run_coroutine_threadsafe(sending, self.loop))
        self._wait(_MOST_IN_FLIGHT)

    def flush(self) -> None:
        self._wait(0)

    def _wait(self, most: int) -> None:
        while len(self._in_flight) > most:
            _check_wanted(self._worker, self._name, "sending rows")
            with suppress(TimeoutError):
                self._in_flight[0].result(0.1)
                self._in_flight.popleft()

    async def _send(self, address: str, parcel: tuple[str, int, ExchangeBatch]) -> None:
        deliver = getattr(self._worker.rpc(address), _DELIVER)
        with suppress(OSError):
            if await deliver(name=self._name, parcel=to_serialize(parcel)):
                return
        raise ClusterError(
            f"the worker at {address} was lost, or cannot be reached from {self._worker.address}"
        )
