"""A worker's end of every exchange: it sends batches to its peers, and keeps those that arrive."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Protocol

from deductdb.algebra.partitioning.exchange import Exchange
from deductdb.execution.cluster.batches import ExchangeBatch, RowBatch
from deductdb.execution.cluster.routing import Router
from deductdb.execution.cluster.values import ValueCodec
from deductdb.execution.native.context import ExecutionContext


class Transport(Protocol):
    number: int
    """This worker's place among its peers."""
    workers: int

    def send(self, worker: int, target: str, request: int, batch: ExchangeBatch) -> None:
        """Has `Mailbox.deliver` called on another worker."""

    def flush(self) -> None:
        """Waits until all that was sent has been delivered."""


class Mailbox:
    """The client's requests are barriers: all that one sends has arrived when the next begins.

    A peer may be ahead within a request, so each batch carries the number of the one that sent it.
    """

    def __init__(self, execution: ExecutionContext, transport: Transport) -> None:
        self.codec = ValueCodec(execution)
        self.is_first = transport.number == 0
        self.request = 0
        self.tuples_sent = self.bytes_sent = 0
        self._execution, self._transport = execution, transport
        self._inboxes: defaultdict[str, deque[tuple[int, ExchangeBatch]]] = defaultdict(deque)

    def deliver(self, target: str, request: int, batch: ExchangeBatch) -> None:
        """Any thread may call this."""
        self._inboxes[target].append((request, batch))

    def send(self, exchange: Exchange, batches: Iterable[ExchangeBatch]) -> None:
        router, own = Router(exchange, self._transport.workers, self.codec), self._transport.number
        for batch in batches:
            for workers, part in router.route(batch):
                if own in workers:
                    self.deliver(exchange.target, self.request, part)
                if peers := [each for each in workers if each != own]:
                    self._send_part(exchange.target, peers, part)
            self._execution.poll()

    def _send_part(self, target: str, peers: list[int], part: ExchangeBatch) -> None:
        if isinstance(part, RowBatch):
            part = part.packed(self.codec, self.codec.unshared)
        for peer in peers:
            self._transport.send(peer, target, self.request, part)
        self.tuples_sent += len(part) * len(peers)
        self.bytes_sent += part.size * len(peers)

    def waiting(self, target: str) -> list[ExchangeBatch]:
        """The batches that `take` would give, as they arrived."""
        arrived = self._inboxes[target].copy()
        return [batch for request, batch in arrived if request < self.request]

    def take(self, target: str, so_far: bool = False) -> Iterator[ExchangeBatch]:
        """The batches of earlier requests, or with `so_far` all that have arrived."""
        inbox = self._inboxes[target]
        while inbox and (so_far or inbox[0][0] < self.request):
            _, batch = inbox.popleft()
            yield batch.unpacked(self.codec) if isinstance(batch, RowBatch) else batch
            self._execution.poll()

    def discard(self) -> None:
        """Drops what earlier requests have sent."""
        for inbox in list(self._inboxes.values()):
            while inbox and inbox[0][0] < self.request:
                inbox.popleft()
