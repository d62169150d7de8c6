"""How values travel between processes, each of which has a dictionary of its own.

Small integers have the same ids everywhere. So have the values of the inputs, which all workers
add to their dictionaries in the same order before anything else. Those ids are *shared*, and travel
as they are. Any other value travels with the rows that have it, and gets an id where it arrives.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy
from numpy.typing import NDArray

from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import ValueDictionary, column_at
from deductdb.execution.native.jit.memory import Bytes, Ids, Words, as_ctypes
from deductdb.execution.native.runtime.buffers import Buffer
from deductdb.execution.native.runtime.values.dictionary import DECIMAL, Dictionary, DictionaryEntry
from deductdb.execution.native.runtime.values.transfer import (
    ValueTransfer,
    partition_keys,
    transfer_ids,
)
from deductdb.immutable import immutable
from deductdb.values.kinds import Value

IdArray = NDArray[numpy.uint32]
Keys = NDArray[numpy.uint64]

_ENTRY: numpy.dtype[numpy.void] = numpy.dtype(as_ctypes(DictionaryEntry))


@immutable
class PackedValues:
    """The entries and strings of a dictionary whose ids begin at `first`."""

    first: int
    entries: NDArray[numpy.uint8]
    strings: NDArray[numpy.uint8]
    decimals: Mapping[int, Value]
    """By their places among the entries."""

    def __len__(self) -> int:
        return len(self.entries) // _ENTRY.itemsize

    @property
    def size(self) -> int:
        return self.entries.nbytes + self.strings.nbytes


def array_at(address: int, count: int, kind: Any) -> NDArray[Any]:
    """A view of native memory, valid only while that is."""
    size = count * numpy.dtype(kind).itemsize
    return numpy.frombuffer(Bytes(address).view(size) if size else b"", kind)


def _bytes_of(buffer: Buffer) -> NDArray[numpy.uint8]:
    return array_at(buffer.data, buffer.size, numpy.uint8)


class ValueCodec:
    def __init__(self, execution: ExecutionContext) -> None:
        self._execution, self._dictionary = execution, execution.dictionary
        self.unshared = self._dictionary.native.small + 1
        """The first id that is not shared."""
        self._hashes: IdArray = numpy.zeros(0, numpy.uint32)

    def share(self, values: PackedValues) -> None:
        """Every worker must be given the same values in the same order, before any others."""
        ids = numpy.arange(values.first, values.first + len(values), dtype=numpy.uint32)
        self.unpack(ids, values)
        self.unshared = self._dictionary.native.size

    def pack(self, ids: IdArray, first: int) -> PackedValues | None:
        """Packs the values whose ids are `first` or more, and puts in `ids` those of the pack."""
        if ids.max(initial=0) < first:
            return None
        own, pack, run = self._dictionary.native, ValueDictionary(first - 1), self._execution.run
        run.dictionary = pack.native.address
        try:
            self._transfer(own, first, numpy.zeros(own.size - first, numpy.uint32), ids)
        finally:
            run.dictionary = own.address
        entries = _bytes_of(pack.native.entries).copy()
        listed = entries.view(_ENTRY)
        places = numpy.flatnonzero(listed["kind"] == DECIMAL)
        decimals = dict(zip(places.tolist(), self._decode(listed["bits"][places]), strict=True))
        return PackedValues(first, entries, _bytes_of(pack.native.strings).copy(), decimals)

    def unpack(self, ids: IdArray, values: PackedValues) -> None:
        """Puts in `ids` the ids that the values have here."""
        source = Dictionary.new()
        source.small = values.first - 1
        source.entries.data = values.entries.ctypes.data
        source.strings.data = values.strings.ctypes.data
        results = numpy.zeros(len(values), numpy.uint32)
        for place, decimal in values.decimals.items():
            results[place] = self._execution.id_of(decimal)
        self._transfer(source, values.first, results, ids)

    def _transfer(self, source: Dictionary, first: int, results: IdArray, ids: IdArray) -> None:
        assert ids.flags.c_contiguous and ids.flags.writeable
        transfer = _new_transfer(source, first, results)
        transfer_ids(self._execution.worker, transfer, Ids(ids.ctypes.data), ids.size)
        self._execution.check()

    def keys(self, ids: NDArray[Any]) -> Keys:
        """Numbers to partition by, which are the same on every worker for equal values."""
        keys, own = ids.astype(numpy.uint64, order="C"), self._dictionary.native
        if keys.max(initial=0) <= own.small:
            return keys
        if (missing := own.size - self.unshared - len(self._hashes)) > 0:
            self._hashes = numpy.pad(self._hashes, (0, missing + len(self._hashes) // 2))
        if self._dictionary.has_decimals:
            self._hash_decimals()
        transfer = _new_transfer(own, self.unshared, self._hashes)
        transfer.hashes = 1
        partition_keys(self._execution.worker, transfer, Words(keys.ctypes.data), keys.size)
        self._execution.check()
        return keys

    def _hash_decimals(self) -> None:
        own = self._dictionary.native
        kinds = _bytes_of(own.entries).view(_ENTRY)["kind"][self.unshared - own.small - 1 :]
        places = numpy.flatnonzero((kinds == DECIMAL) & (self._hashes[: len(kinds)] == 0))
        spellings = map(str, self._decode(places + self.unshared))
        self._hashes[places] = [zlib.crc32(each.encode()) | 1 for each in spellings]

    def _decode(self, ids: NDArray[Any]) -> list[Value]:
        ids = ids.astype(numpy.uint32)
        column = column_at(Ids(ids.ctypes.data), 1, len(ids))
        return self._dictionary.decode(column) if len(ids) else []


def _new_transfer(source: Dictionary, first: int, results: IdArray) -> ValueTransfer:
    transfer = ValueTransfer.new()
    transfer.source, transfer.first, transfer.results = source, first, Ids(results.ctypes.data)
    return transfer
