import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

import pytest
from distributed import Client

from deductdb.algebra.partitioning import branches
from tests.execution.cluster.simulation import simulate

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
FRUGAL = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "10s",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "10s",
    "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
    "OPENBLAS_NUM_THREADS": "1",
}
"""Keeps idle processes from spending time on watching themselves."""
CLOSURE = "path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def kill(process):
    process.kill()
    process.wait()


@contextmanager
def dask_command(*arguments, env=None):
    command = [Path(sys.executable).with_name("dask"), *arguments, *LOOPBACK]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | FRUGAL | (env or {}), **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


class Cluster:
    """A scheduler and workers, each started by Dask's own command, and only when missing."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self._workers = {}
        self.scheduler = None

    def _start_scheduler(self):
        self._stack.close()
        file = self._folder / f"{uuid4()}.json"
        self.scheduler = self._stack.enter_context(
            dask_command("scheduler", "--port", "0", "--scheduler-file", file)
        )
        eventually(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = self._stack.enter_context(Client(self.address, set_as_default=False))

    def resize(self, least, most=None, env=None):
        """Gives the workers' processes."""
        if self.scheduler is None or self.scheduler.poll() is not None:
            self._start_scheduler()
        workers = {name: each for name, each in self._workers.items() if each.poll() is None}
        self._workers = workers
        while len(workers) > (most or least):
            kill(workers.popitem()[1])
        command = ["worker", self.address, "--no-nanny", "--local-directory", self._folder]
        while len(workers) < least:
            name = f"worker-{uuid4()}"
            worker = dask_command(*command, "--nthreads=2", "--name", name, env=env)
            workers[name] = self._stack.enter_context(worker)
        eventually(lambda: self._names() == workers.keys())
        return list(workers.values())

    def _names(self):
        """A count would not tell a new worker from a dead one that is still listed."""
        workers = self.client.sync(self.client.scheduler.identity)["workers"]
        return {worker["name"] for worker in workers.values()}

    def partitions_held(self):
        return sum(self.client.run(lambda dask_worker: len(dask_worker.state.actors)).values())


@pytest.fixture
def simulated(monkeypatch):
    simulate(monkeypatch)


@pytest.fixture
def all_large(monkeypatch):
    """No relation is small enough to be copied in place of an exchange."""
    monkeypatch.setattr(branches, "MOST_ROWS_TO_COPY", 0)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Starting a worker is most of what these tests cost, so their order reuses workers."""
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("dask"), stack)
