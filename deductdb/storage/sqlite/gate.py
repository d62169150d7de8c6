"""Keeps this process's overlapping reads of a SQLite file from starving another's writer.

A process's connections share one lock on the file. While they hold it, SQLite lets further reads
begin without checking whether a writer is waiting to commit.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from deductdb.forking import ForkAware

_LONGEST_WAIT_SECONDS = 1.0
_SECONDS_OPEN_AFTER_A_TIMEOUT = 3.0


class ReaderGate(ForkAware):
    """Admits this process's readers to one file."""

    def __init__(self, path: str) -> None:
        self._journal = f"{path}-journal"
        self._readers: set[object] = set()
        self._drained = threading.Condition()
        self._open_until = 0.0
        super().__init__()

    def after_fork(self) -> None:
        self._readers, self._drained = set(), threading.Condition()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """If somebody is writing, it first lets the reads under way end."""
        reader = object()
        try:
            with self._drained:
                if self._readers and self._has_writer():
                    self._wait()
                self._readers.add(reader)
            yield
        finally:
            with self._drained:
                self._readers.discard(reader)
                if not self._readers:
                    self._drained.notify_all()

    def _has_writer(self) -> bool:
        return time.monotonic() > self._open_until and os.path.exists(self._journal)

    def _wait(self) -> None:
        if not self._drained.wait(_LONGEST_WAIT_SECONDS):
            self._open_until = time.monotonic() + _SECONDS_OPEN_AFTER_A_TIMEOUT


_gates: WeakValueDictionary[str, ReaderGate] = WeakValueDictionary()


def gate_of(path: str) -> ReaderGate:
    real = os.path.realpath(path)
    return _gates.setdefault(real, ReaderGate(real))
