"""Batches of data that are written once and read many times, in bounded memory."""

import mmap
import pickle
import weakref
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO, Any

from deductdb.errors import DataError, Error

_BYTES_IN_MEMORY = 2**23


class Spool:
    """Holds pickled batches in memory at first, and later ones in a temporary file.

    A batch is a list of parts, such as columns, each of which can be read alone. Reading moves no
    file position, so threads and forked processes can share a spool. A full disk raises `error`.
    """

    def __init__(self, error: type[Error] = DataError) -> None:
        self._error = error
        self._memory = bytearray()
        self._file: IO[bytes] | None = None
        self._size = 0
        self._bounds: list[array[int]] = []
        """For each batch, the offset of each part and of the batch's end."""

    def append(self, parts: Sequence[object]) -> int:
        """Gives the batch's number."""
        bounds = array("q", [self._size])
        for part in parts:
            self._write(pickle.dumps(part))
            bounds.append(self._size)
        self._bounds.append(bounds)
        return len(self._bounds) - 1

    def _write(self, data: bytes) -> None:
        self._size += len(data)
        if self._size <= _BYTES_IN_MEMORY:
            self._memory += data
            return
        try:
            if self._file is None:
                self._file = TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, _close, self._file)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise self._error(
                f"cannot write a temporary file: {error.strerror}",
                hint="set TMPDIR to a folder with room for a copy of the rows",
            ) from None

    def column(self, index: int) -> Iterator[Any]:
        """One part of each batch."""
        for bounds in self._bounds:
            at = index % (len(bounds) - 1)
            yield self._load(bounds[at], bounds[at + 1])

    def batches(self) -> Iterator[list[Any]]:
        return map(self.batch, range(len(self._bounds)))

    def batch(self, number: int) -> list[Any]:
        bounds = self._bounds[number]
        return list(map(self._load, bounds[:-1], bounds[1:]))

    def _load(self, start: int, end: int) -> Any:
        if end <= len(self._memory):
            return pickle.loads(self._memory[start:end])
        assert self._file is not None
        offset = start - len(self._memory)
        padding = offset % mmap.ALLOCATIONGRANULARITY
        length, first = padding + end - start, offset - padding
        with mmap.mmap(self._file.fileno(), length, access=mmap.ACCESS_READ, offset=first) as pages:
            return pickle.loads(pages[padding:])

    def close(self) -> None:
        self._memory.clear()
        if self._file:
            _close(self._file)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # Closing tries again to write what could not be written.
        file.close()
