"""What runs on a Dask worker: one partition, and its exchange of tuples with the others."""

import asyncio
import ctypes
import gc
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import Any

from distributed import Worker
from distributed.protocol.serialize import to_serialize

from deductdb.errors import ClusterError, Error
from deductdb.execution.cluster.partition import (
    Codes,
    EncodedRows,
    ExchangeBatch,
    NodeOwners,
    Partition,
)
from deductdb.execution.context import Context
from deductdb.execution.memory import MemoryGuard
from deductdb.immutable import immutable
from deductdb.options import Options

_DELIVER = "deductdb_deliver"
_SECONDS_BEFORE_TRIMMING = 1
_SHARE_OF_LIMIT = 0.9
"""Dask kills a worker at 95% of its memory limit."""


@immutable
class TurnReport:
    """What a partition tells the client after one turn: a bounded part of a round."""

    new: int
    """The size of its delta, in a round's first turn."""
    has_more: bool
    derived: int
    tuples_sent: int
    bytes_sent: int


def actor_key(name: str, address: str) -> str:
    return f"{name}-{address}"


async def serve(
    name: str, method: Callable[..., Any], arguments: Sequence[Any], dask_worker: Worker
) -> Any:
    """Runs a request. Errors are returned, since Dask logs those that are raised."""
    dask_worker.handlers[_DELIVER] = MethodType(_deliver, dask_worker)
    try:
        server = _server_of(dask_worker, name)
        thread = dask_worker.executors["actor"]
        target = server if method in vars(PartitionServer).values() else server.partition
        return await server.loop.run_in_executor(thread, method, target, *arguments)
    except Error as error:
        # Its traceback holds the relations in a cycle, and an idle worker rarely collects.
        asyncio.get_running_loop().call_later(_SECONDS_BEFORE_TRIMMING, _collect)
        return type(error)(error.message, error.position, error.hint)


def _server_of(worker: Worker, name: str) -> "PartitionServer":
    actor: Any = worker.state.actors.get(actor_key(name, worker.address))
    if actor is None:
        raise ClusterError(f"the worker at {worker.address} has dropped its part of the closure")
    server: PartitionServer = actor.get("server") or actor.setdefault(
        "server", PartitionServer(worker, name)
    )
    return server


def _deliver(worker: Worker, name: str, number: int, keys: Any, words: Any) -> bool:
    with suppress(ClusterError):
        _server_of(worker, name).inbox[number].append(ExchangeBatch(keys, words))
        return True
    return False


def _check_not_cancelled(worker: Worker, name: str, activity: str) -> None:
    leaving = worker.status.name in ("closing", "closed")
    if leaving or actor_key(name, worker.address) not in worker.state.actors:
        raise ClusterError(f"the worker at {worker.address} was stopped while {activity}")


def _collect() -> None:
    gc.collect()
    _trim()


def _trim() -> None:
    """Freed memory that glibc keeps would count against the worker's limit."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def _trim_soon(loop: asyncio.AbstractEventLoop) -> None:
    if not loop.is_closed():
        loop.call_soon_threadsafe(loop.call_later, _SECONDS_BEFORE_TRIMMING, _trim)


class PartitionServer:
    """Holds a partition, and sends and receives its exchange batches."""

    def __init__(self, worker: Worker, name: str) -> None:
        self.loop = asyncio.get_running_loop()
        self.inbox: defaultdict[int, deque[ExchangeBatch]] = defaultdict(deque)
        """The batches received, by the round that sent them, as a peer may be a round ahead."""
        self._worker = worker
        self._name = name
        self._round = 0
        self._cursors: dict[int, Iterator[EncodedRows]] = {}
        weakref.finalize(self, _trim_soon, self.loop).atexit = False

    def open(
        self, relation: str, nodes: NodeOwners, peers: Sequence[str], options: Options
    ) -> None:
        self._peers = peers
        threads = options.threads or self._worker.state.nthreads
        options = replace(options, threads=threads, max_memory=self._allowance(options))
        context = Context(options, progress=partial(_check_not_cancelled, self._worker, self._name))
        self.partition = Partition(relation, nodes, peers.index(self._worker.address), context)

    def _allowance(self, options: Options) -> int | None:
        limits = [options.max_memory] if options.max_memory else []
        if limit := self._worker.memory_manager.memory_limit:
            held = MemoryGuard().resident()
            limits.append(max(int(limit * _SHARE_OF_LIMIT) - held, 1))
        return min(limits, default=None)

    def take_edges(self, seeds: Codes, steps: Codes) -> None:
        self.partition.take_edges(seeds, steps)
        _trim()

    def turn(self, number: int) -> TurnReport:
        """Joins a piece of the delta, and sends the tuples to their owners."""
        new = 0
        if number > self._round:
            self._drain_inbox()
            del self.inbox[self._round]
            self._round, new = number, self.partition.next_delta()
        self._drain_inbox()
        batches, derived, has_more = self.partition.derive(len(self._peers))
        own = batches.pop(self.partition.number, None)
        sending = asyncio.run_coroutine_threadsafe(self._send(batches), self.loop)
        if own:
            self.partition.accept(own)
        while not sending.done():
            _check_not_cancelled(self._worker, self._name, "sending tuples")
            with suppress(TimeoutError):
                sending.exception(0.1)
        sending.result()
        sent = batches.values()
        return TurnReport(
            new, has_more, derived, sum(p.tuples for p in sent), sum(p.size for p in sent)
        )

    def _drain_inbox(self) -> None:
        inbox = self.inbox[self._round]
        while inbox:
            self.partition.accept(inbox.popleft())

    async def _send(self, batches: Mapping[int, ExchangeBatch]) -> None:
        await asyncio.gather(
            *(self._send_batch(self._peers[to], each) for to, each in batches.items())
        )

    async def _send_batch(self, address: str, batch: ExchangeBatch) -> None:
        deliver = getattr(self._worker.rpc(address), _DELIVER)
        columns = {"keys": to_serialize(batch.keys), "words": to_serialize(batch.words)}
        with suppress(OSError):
            if await deliver(name=self._name, number=self._round, **columns):
                return
        raise ClusterError(
            f"the worker at {address} was lost, or cannot be reached from {self._worker.address}"
        )

    def read(self, name: str, cursor: int, rows_left: int) -> EncodedRows:
        """The next piece of a relation for this reader."""
        if cursor not in self._cursors:
            self._cursors[cursor] = self.partition.pieces(name)
        piece = next(self._cursors[cursor])
        if len(piece) == rows_left:
            del self._cursors[cursor]
        return piece
