"""The client's connection to a Dask cluster. Every request has a timeout or a heartbeat."""

import asyncio
import os
import pkgutil
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from time import monotonic, sleep
from typing import Any

import distributed.utils
from distributed import Client, Security

from deductdb.errors import ClusterError
from deductdb.execution.cluster.local import LocalWorkers
from deductdb.forking import ForkAware

SECONDS_TO_CONNECT = 10
SECONDS_OF_SILENCE = 30
_SECONDS_BETWEEN_POLLS = 0.05
_SECONDS_BETWEEN_PINGS = 1
_VERSION = "deductdb:__version__"


class ClusterConnection(ForkAware):
    def __init__(self, target: Any, forked: bool) -> None:
        """A `Client` that came through a fork has lost its thread, so another is made like it."""
        self._local = LocalWorkers(target) if isinstance(target, int) else None
        self.client: Client
        if self._local:
            self.client, close = self._local.client, self._local.close
        elif isinstance(target, str):
            self.client = _reach(target)
            close = self.client.close
        elif forked:
            self.client = _reach(target.scheduler.address, target.security)
            close = self.client.close
        else:
            self.client, close = target, lambda: None
        self._closed_because = "is closed, or was lost"
        self._close = weakref.finalize(self, close)
        self.answers: weakref.WeakSet[object] = weakref.WeakSet()
        """Those whose rows are still on the workers."""
        super().__init__()

    def after_fork(self) -> None:
        """The sockets and workers stay the parent's, and the threads that served them are gone."""
        self._close.detach()
        self.client.status = "closed"
        self._closed_because = "belongs to the process that this one was forked from"
        if self._local:
            self._local.disown()
        # Dask serialises large messages on a thread that it never starts again.
        distributed.utils._offload_executor = ThreadPoolExecutor(1)

    @property
    def is_open(self) -> bool:
        return bool(self.client.status == "running")

    def close_when_unread(self) -> None:
        """Closes now, or else when the last answer whose rows are on the workers is dropped."""
        if not self.answers:
            self._close()

    def workers(self) -> list[str]:
        """The address of each worker, all of which have this version of deductdb."""
        self.check_open()
        if self._local:
            self._local.fill()
        deadline = monotonic() + SECONDS_TO_CONNECT
        while not (addresses := sorted(self.wait(self.start(self.client.nthreads)))):
            if monotonic() > deadline:
                raise ClusterError(
                    "the cluster has no workers", hint="start some with `dask worker ADDRESS`"
                )
            sleep(_SECONDS_BETWEEN_POLLS)
        versions = self.wait(self.send(addresses, pkgutil.resolve_name, _VERSION))
        for address in addresses:
            _check_version(address, versions[address])
        return addresses

    def check_open(self) -> None:
        if not self.is_open:
            raise ClusterError(f"the connection to the Dask scheduler {self._closed_because}")

    def start(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Future[Any]:
        """Begins an asynchronous method of the Dask client, on that client's event loop."""

        async def call() -> Any:
            return await method(*arguments, **options)

        self.check_open()
        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(call(), loop.asyncio_loop)

    def send(self, workers: Sequence[str], *call: Any) -> Future[Any]:
        """Begins a function on some workers. It gives each one's result or exception."""
        return self.start(self.client.run, *call, workers=list(workers), on_error="return")

    def wait(
        self,
        request: Future[Any],
        workers: Sequence[str] = (),
        poll: Callable[[], None] = lambda: None,
    ) -> Any:
        """Waits for as long as these workers answer pings; with no workers, for a limited time."""
        heard = monotonic()
        ping: Future[Any] | None = None
        try:
            while not wait([request], _SECONDS_BETWEEN_POLLS).done:
                self.check_open()
                poll()
                if ping and ping.done():
                    heard, ping = monotonic(), None
                elif workers and not ping and monotonic() > heard + _SECONDS_BETWEEN_PINGS:
                    ping = self.send(workers, os.getpid)
                if monotonic() > heard + SECONDS_OF_SILENCE:
                    raise ClusterError(
                        f"a worker or the scheduler has not answered for {SECONDS_OF_SILENCE} s"
                    )
            if request.cancelled() or request.exception():
                cause = "it was cancelled" if request.cancelled() else request.exception()
                raise ClusterError(f"a request to the Dask scheduler failed: {cause}")
            return request.result()
        finally:
            request.cancel()
            if ping:
                ping.cancel()


def _reach(address: str, security: Security | None = None) -> Client:
    try:
        return Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False, security=security)
    except Exception as error:  # Dask has no common class for a bad address, TLS and the network.
        raise ClusterError(
            f"cannot reach a Dask scheduler at {address}: {error}",
            hint="give an address such as tcp://host:8786, or a number of local workers",
        ) from error


def _check_version(address: str, theirs: object) -> None:
    ours = pkgutil.resolve_name(_VERSION)
    if theirs == ours:
        return
    if isinstance(theirs, OSError):
        raise ClusterError(f"the worker at {address} cannot be reached: {theirs}")
    if isinstance(theirs, ImportError):
        fault = f"cannot import deductdb ({theirs})"
    else:
        version = f"version {theirs}" if isinstance(theirs, str) else "another version"
        fault = f"has {version} of deductdb, and this process has version {ours}"
    raise ClusterError(
        f"the worker at {address} {fault}", hint=f"install deductdb {ours} on every worker"
    )
