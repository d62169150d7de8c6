"""Columns kept aside, because a column's type is known only once the whole file is read."""

import pickle
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import Any

from deductdb.errors import DataError

_IN_MEMORY = 2**23


class Spool:
    """Batches of columns, in memory while they are small and then in a temporary file."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._offsets: list[array[int]] = []

    def append(self, columns: Sequence[object]) -> None:
        offsets = array("q")
        try:
            for column in columns:
                offsets.append(self._file.tell())
                self._file.write(pickle.dumps(column))
            self._file.flush()
        except OSError as error:
            raise DataError(
                f"cannot write a temporary file: {error.strerror}",
                hint="set TMPDIR to a folder with room for a copy of the rows",
            ) from None
        self._offsets.append(offsets)

    def column(self, index: int) -> Iterator[Any]:
        """One column's part of each batch."""
        return (self._load(offsets[index]) for offsets in self._offsets)

    def batches(self) -> Iterator[list[Any]]:
        return (list(map(self._load, offsets)) for offsets in self._offsets)

    def last_batch(self) -> list[Any]:
        return list(map(self._load, self._offsets[-1]))

    def _load(self, offset: int) -> Any:
        self._file.seek(offset)
        return pickle.load(self._file)

    def close(self) -> None:
        with suppress(OSError):  # Closing tries again to write what could not be written.
            self._file.close()
