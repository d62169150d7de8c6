"""The executor that runs plans on a cluster. It imports Dask on first use."""

import sys
import threading
from importlib.util import find_spec
from time import perf_counter
from typing import TYPE_CHECKING

from deductdb.algebra.plan import Plan
from deductdb.errors import ClusterError, UsageError, install_hint
from deductdb.execution.answer import Answer
from deductdb.execution.context import Context
from deductdb.execution.steps import run_steps
from deductdb.forking import ForkAware
from deductdb.storage.reader import TableReader

if TYPE_CHECKING:
    from deductdb.execution.cluster.connection import ClusterConnection
    from deductdb.execution.cluster.requests import Partitions

MOST_LOCAL_WORKERS = 256


class ClusterExecutor(ForkAware):
    """`target` is a number of local workers, a scheduler's address or a `distributed.Client`."""

    def __init__(self, reader: TableReader, target: object) -> None:
        _check_target(target)
        self._reader = reader
        self._target = target
        self._connection: ClusterConnection | None = None
        self._lock = threading.Lock()
        self._forked = False
        super().__init__()

    def after_fork(self) -> None:
        self._lock, self._connection, self._forked = threading.Lock(), None, True

    def run(self, plan: Plan, context: Context) -> list[Answer]:
        from deductdb.execution.cluster.backend import ClusterBackend
        from deductdb.execution.native.tables import small_integers

        small, stats = small_integers(plan), context.stats
        partitions = self._open(small, context)
        try:
            backend, began = ClusterBackend(plan, partitions, small, context), perf_counter()
            backend.load_tables(self._reader)
            if stats:
                stats.load_seconds += perf_counter() - began
            answers = run_steps(plan, backend, context, backend.run_unpartitioned)
            if backend.is_answering:
                backend.keep_answers_only()
        except BaseException:
            partitions.close()
            raise
        finally:
            partitions.on_wait = lambda: None
        if not backend.is_answering:
            partitions.close()
        if stats:
            stats.bytes_sent, stats.barriers = partitions.traffic.size, partitions.barriers
            stats.compile_seconds += partitions.compile_seconds
            stats.notes.append(
                f"the client sent {backend.uploader.bytes_sent:,} bytes of rows, and the sites "
                f"{stats.bytes_sent:,} to each other, with {stats.barriers:,} barriers"
            )
        return answers

    def _open(self, small: int, context: Context) -> "Partitions":
        from deductdb.execution.cluster.coordinator import DaskPartitions

        return DaskPartitions(self._connect(context), small, context)

    def _connect(self, context: Context) -> "ClusterConnection":
        from deductdb.execution.cluster.connection import ClusterConnection

        with self._lock:
            if context.progress:
                context.progress("reaching the cluster")
            if self._connection is None or not self._connection.is_open:
                self._connection = ClusterConnection(self._target, self._forked)
            return self._connection

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close_when_unread()


def _check_target(target: object) -> None:
    distributed = sys.modules.get("distributed")
    if distributed and isinstance(target, distributed.Client):
        if target.asynchronous:
            raise UsageError("cluster must not be an asynchronous distributed.Client")
        return
    counts = type(target) is int and 1 <= target <= MOST_LOCAL_WORKERS
    if not counts and not (isinstance(target, str) and target.strip()):
        raise UsageError(
            f"cluster must be a number of workers from 1 to {MOST_LOCAL_WORKERS}, "
            f"a scheduler's address or a distributed.Client, not {target!r}"
        )
    needed = ("distributed", "numpy", "cryptography") if counts else ("distributed", "numpy")
    for package in needed:
        if find_spec(package) is None:
            raise ClusterError(
                f"a cluster needs the package {package}, which is not installed",
                hint=install_hint("cluster"),
            )
