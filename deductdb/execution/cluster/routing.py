"""Splits a batch of rows among the workers that are to hold them."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy
from numpy.typing import NDArray

from deductdb.algebra.partitioning.exchange import Exchange
from deductdb.execution.cluster.batches import ExchangeBatch, RowBatch, WordBatch
from deductdb.execution.cluster.values import Keys, ValueCodec
from deductdb.execution.native.runtime.buffers import GOLDEN, LOW_HALF

_GOLDEN = numpy.uint64(GOLDEN)
_WORD_BITS = 5

_Batch = TypeVar("_Batch", RowBatch, WordBatch)
_Owners = NDArray[numpy.uint16]
_Routed = Iterator[tuple[Sequence[int], ExchangeBatch]]


class Router:
    def __init__(self, exchange: Exchange, workers: int, codec: ValueCodec) -> None:
        self._to, self._workers, self._codec = exchange.to, workers, codec
        self._columns = [exchange.columns.index(each) for each in exchange.to.columns]
        self._spread = [exchange.columns.index(each) for each in exchange.to.spread]
        self._hot = numpy.array(sorted(exchange.to.hot), numpy.uint64)

    def route(self, batch: ExchangeBatch) -> _Routed:
        """Parts of the batch, each with the workers that get it."""
        if isinstance(batch, RowBatch):
            yield from self._rows(batch)
        elif self._keeps_words(batch):
            yield from self._words(batch)
        else:
            for rows in batch.as_rows():
                yield from self._rows(rows)

    def _keeps_words(self, batch: WordBatch) -> bool:
        """A word means the same on another worker only if all its ids are shared."""
        if len(self._columns) > 1 or self._to.hot or not len(batch.words):
            return False
        block, bit = divmod(self._codec.unshared, 1 << _WORD_BITS)
        blocks = batch.words >> 32
        beyond = (blocks > block) | (blocks == block) & ((batch.words & LOW_HALF) >> bit != 0)
        return bool(batch.keys.max() < self._codec.unshared and not beyond.any())

    def _whole(self, batch: ExchangeBatch) -> _Routed:
        yield range(self._workers if self._to.kind == "copied" else 1), batch

    def _rows(self, batch: RowBatch) -> _Routed:
        if self._to.kind != "hashed":
            yield from self._whole(batch)
            return
        keys = [self._codec.keys(batch.ids[:, column]) for column in self._columns]
        owners = self._owners(keys, self._to.grain)
        if self._to.hot and len(hot := numpy.flatnonzero(numpy.isin(keys[0], self._hot))):
            if self._spread:
                rest = [self._codec.keys(batch.ids[hot, column]) for column in self._spread]
                owners[hot] = self._owners(rest, 0)
            else:
                owners[hot] = self._workers
                yield range(self._workers), batch.take(hot)
        yield from self._by_owner(batch, owners)

    def _words(self, batch: WordBatch) -> _Routed:
        """Bitmaps hold no floats, so a shared id is its own key."""
        grain = self._to.grain
        if self._to.kind != "hashed":
            yield from self._whole(batch)
        elif self._columns[0] == batch.arrangement[0]:
            yield from self._by_owner(batch, self._owners([batch.keys], grain))
        elif grain >= _WORD_BITS:
            yield from self._by_owner(batch, self._owners([batch.words >> 32], grain - _WORD_BITS))
        else:
            blocks, places = numpy.unique(batch.words >> 32, return_inverse=True)
            members = blocks[:, None] << _WORD_BITS | numpy.arange(1 << _WORD_BITS)
            owners = self._owners([members], grain)
            for worker in range(self._workers):
                masks = numpy.packbits(owners == worker, axis=1, bitorder="little").view("<u4")
                words = batch.words & (masks[places, 0].astype(numpy.int64) | ~LOW_HALF)
                if len(kept := numpy.flatnonzero(words & LOW_HALF)):
                    yield [worker], WordBatch(batch.keys[kept], words[kept], batch.arrangement)

    def _owners(self, columns: Sequence[NDArray[Any]], grain: int) -> _Owners:
        """Fibonacci hashing, which deals consecutive keys out almost exactly evenly."""
        first, *others = (each.astype(numpy.uint64, copy=False) for each in columns)
        mixed: Keys = (first >> grain) * _GOLDEN
        for keys in others:
            mixed = (mixed ^ mixed >> 29 ^ keys) * _GOLDEN
        return ((mixed >> 32) * self._workers >> 32).astype(numpy.uint16)

    def _by_owner(self, batch: _Batch, owners: _Owners) -> _Routed:
        order = numpy.argsort(owners, kind="stable")
        bounds = numpy.searchsorted(owners[order], numpy.arange(self._workers + 1)).tolist()
        for worker in range(self._workers):
            if bounds[worker] < bounds[worker + 1]:
                yield [worker], batch.take(order[bounds[worker] : bounds[worker + 1]])
