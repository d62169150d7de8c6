"""A cluster on this machine, which only this process can use."""

import json
import logging
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile, gettempdir
from time import sleep
from typing import Any
from uuid import uuid4

import dask
from distributed import Client, LocalCluster, Security, Status

from deductdb.errors import ClusterError
from deductdb.execution.cluster import local_worker
from deductdb.execution.cluster.local_worker import LOOPBACK


class LocalWorkers:
    """A scheduler in this process, and workers that run `local_worker`.

    Dask's own way to start workers would run the caller's script again, and pass Ctrl-C on.
    A worker runs any code that it is sent, and other users can reach loopback, so each connection
    needs a certificate that is made for this cluster.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._folders: dict[subprocess.Popen[bytes], Path] = {}
        """Each worker's process, and the scratch folder that Dask requires of it."""
        self._log = TemporaryFile("a+b")  # noqa: SIM115
        self._security = Security.temporary()
        self._cluster = _start_scheduler(self._security)
        self.client = Client(self._cluster, set_as_default=False)

    def fill(self) -> None:
        """Starts the workers that are missing, and waits for them."""
        for process in [each for each in self._folders if each.poll() is not None]:
            self._remove_worker(process)
        while len(self._folders) < self._count:
            self._start_worker()
        while len(self.client.nthreads()) != self._count:
            if any(each.poll() is not None for each in self._folders):
                self._log.seek(0)
                log = self._log.read().decode(errors="replace").strip()
                raise ClusterError(f"a local worker did not start: {log.rpartition(chr(10))[2]}")
            sleep(0.02)

    def _start_worker(self) -> None:
        folder = Path(gettempdir(), f"deductdb-cluster-{uuid4().hex}")
        environment = {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
            "OPENBLAS_NUM_THREADS": "1",
            # Left to itself, glibc keeps ever larger blocks in its heap, where batches that come
            # and go leave holes. Dask's own nanny stops that too.
            "MALLOC_MMAP_THRESHOLD_": str(5 * 2**19),
        }
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", local_worker.__name__],
            env=os.environ | environment,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )
        self._folders[process] = folder
        settings = {
            "scheduler": self._cluster.scheduler_address,
            "folder": str(folder),
            "certificate": self._security.tls_worker_cert,
            "key": self._security.tls_worker_key,
        }
        assert process.stdin
        process.stdin.write(json.dumps(settings).encode() + b"\n")

    def _remove_worker(self, process: "subprocess.Popen[bytes]") -> None:
        with process:
            process.kill()
        shutil.rmtree(self._folders.pop(process), ignore_errors=True)

    def close(self) -> None:
        try:
            self.client.close()
        finally:
            for process in list(self._folders):
                self._remove_worker(process)
            self._cluster.close()
            self._log.close()

    def disown(self) -> None:
        """In a forked child, which must neither stop its parent's workers nor keep them alive."""
        self._cluster.shutdown_on_close = False
        self._cluster.status = Status.closed
        for process in self._folders:
            assert process.stdin
            process.stdin.close()


def _start_scheduler(security: Security) -> LocalCluster:
    """Dask gives a scheduler a folder for uploaded code, under one that all users share, and puts
    it first in `sys.path`. Nothing is uploaded here, so it is made in private and removed at once.
    """
    with (
        TemporaryDirectory(prefix="deductdb-scheduler-") as folder,
        dask.config.set({"distributed.scheduler.http.routes": [], "temporary-directory": folder}),
    ):
        cluster = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            security=security,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        scheduler: Any = cluster.scheduler
        with suppress(ValueError):
            sys.path.remove(scheduler.local_directory)
        scheduler._workdir.release()
    return cluster
