"""What the client knows of the relations that the workers hold, and how it rearranges them."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy

from deductdb.algebra.partitioning.exchange import (
    DEALT,
    GRAINS,
    ColumnProfile,
    Copy,
    Holding,
    Partitioning,
    copying,
    even_partitioning,
    local_name,
)
from deductdb.algebra.partitioning.fixpoints import FEWEST_HOT_ROWS
from deductdb.execution.cluster.batches import RowBatch
from deductdb.execution.cluster.partition import Partition, PartitionSample
from deductdb.execution.cluster.requests import Partitions

_TOLERATED_SHARE = 1.25
"""How many times an even share a worker, or one value, may have."""
_DOMINANT_SHARE = 4
_FEWEST_BLOCKS_PER_WORKER = 16
_CURSORS = count()


@dataclass(slots=True)
class _Held:
    sizes: Sequence[int]
    floats: Mapping[int, bool]
    copies: set[Partitioning] = field(default_factory=set)


class WorkerRelations:
    def __init__(self, partitions: Partitions) -> None:
        self.holdings: dict[str, Holding] = {}
        self._partitions = partitions
        self._held: dict[str, _Held] = {}

    def sizes(self, name: str) -> Sequence[int]:
        """Each worker's rows."""
        return self._held[name].sizes

    def floats(self, name: str) -> Mapping[int, bool]:
        return self._held[name].floats

    def is_empty(self, name: str) -> bool:
        return name not in self.holdings or not self.holdings[name].rows

    def add_empty(self, name: str, columns: Iterable[int], is_table: bool = False) -> None:
        profiles = dict.fromkeys(columns, ColumnProfile())
        self.holdings[name] = Holding(0, DEALT, profiles, is_table)
        self._held[name] = _Held([0] * len(self._partitions), dict.fromkeys(profiles, False))

    def record(self, homes: Mapping[str, Partitioning]) -> None:
        """Counts and samples relations that the workers have made, or are about to."""
        names = [local_name(*each) for each in homes.items()]
        by_relation = zip(*self._partitions.call(Partition.sample, names), strict=True)
        for (name, home), samples in zip(homes.items(), by_relation, strict=True):
            sizes = [each.rows if each else 0 for each in samples]
            filled: list[PartitionSample] = list(filter(None, samples))
            floats, profiles = {}, {}
            for place, column in enumerate(self.holdings[name].columns):
                floats[column] = any(each.may_hold_floats[place] for each in filled)
                profiles[column] = _profile(filled, place, len(sizes))
            self.holdings[name] = Holding(sum(sizes), home, profiles, self.holdings[name].is_table)
            self._held[name] = _Held(sizes, floats, {home})

    def provide(self, copies: Sequence[Copy]) -> None:
        """Makes those of these copies that are missing. They are there in the next request."""
        missing = [
            (name, to)
            for name, to in copies
            if not self.is_empty(name) and to not in self._held[name].copies
        ]
        exchanges = [copying(name, self.holdings[name], to) for name, to in missing]
        if exchanges:
            self._partitions.call(Partition.send, exchanges)
        for name, to in missing:
            self._held[name].copies.add(to)
            # A table needs no home but the first hashed copy that a step asks for.
            is_spare = self.holdings[name].home == DEALT and (name, DEALT) not in copies
            if is_spare and to.kind == "hashed" and not to.repeats_rows and to.index is None:
                self._move_home(name, to)
        if exchanges:
            self._partitions.post(Partition.receive, exchanges)

    def _move_home(self, name: str, to: Partitioning) -> None:
        old = self.holdings[name].home
        self._partitions.post(Partition.release, [local_name(name, old)])
        self._held[name].copies.discard(old)
        self.holdings[name] = replace(self.holdings[name], home=to)

    def rebalance(self, name: str) -> None:
        """Hashes a relation anew if one worker has too much of it, and another hash would not."""
        holding = self.holdings[name]
        home, profiles = holding.home, [holding.columns[each] for each in holding.home.columns]
        is_sound = bool(profiles) and not any(p.crowded or p.grain < home.grain for p in profiles)
        even = even_partitioning(holding.columns)
        if is_uneven(self.sizes(name)) and not is_sound and even != home:
            self.provide([(name, even)])
            if self.holdings[name].home != even:
                self._move_home(name, even)
            self.record({name: even})

    def release(self, name: str) -> None:
        self.holdings.pop(name, None)
        if (held := self._held.pop(name, None)) and held.copies:
            self._partitions.post(Partition.release, [local_name(name, to) for to in held.copies])

    def keep_only(self, name: str, copies: Container[Copy]) -> None:
        """For a relation that is read for the last time, and whose home may thus go too."""
        spare = {to for to in self._held[name].copies if (name, to) not in copies}
        self._held[name].copies -= spare
        self._partitions.post(Partition.release, [local_name(name, to) for to in spare])

    def batches(self, name: str) -> Iterator[RowBatch]:
        """The rows of a relation with their values, one worker after another."""
        if self.is_empty(name):
            return
        local, cursor = local_name(name, self.holdings[name].home), next(_CURSORS)
        # Its home may have moved since it was counted.
        for worker, (left,) in enumerate(self._partitions.call(Partition.sizes, [local])):
            while left:
                request = {worker: (local, cursor, left)}
                (batch,) = self._partitions.call_each(Partition.read, request)
                left -= len(batch)
                yield batch


def is_uneven(sizes: Sequence[int]) -> bool:
    return max(sizes) > max(FEWEST_HOT_ROWS, _TOLERATED_SHARE * sum(sizes) / len(sizes))


def _profile(samples: Sequence[PartitionSample], place: int, workers: int) -> ColumnProfile:
    if not samples:
        return ColumnProfile()
    counts = [len(each.keys[place]) for each in samples]
    rows = sum(each.rows for each in samples)
    weights = numpy.repeat([s.rows / n for s, n in zip(samples, counts, strict=True)], counts)
    keys = numpy.concatenate([each.keys[place] for each in samples])
    values, places = numpy.unique(keys, return_inverse=True)
    if workers == 1:
        return ColumnProfile(len(values))
    totals = numpy.bincount(places, weights)

    def is_even(grain: int) -> bool:
        blocks = numpy.bincount(numpy.unique(values >> grain, return_inverse=True)[1], totals)
        return bool(blocks.max() * workers * _FEWEST_BLOCKS_PER_WORKER <= rows)

    crowded = totals > rows * min(_TOLERATED_SHARE / workers, 1 / 2)
    hot = crowded & (totals >= FEWEST_HOT_ROWS)
    return ColumnProfile(
        len(values),
        next(filter(is_even, GRAINS[:-1]), 0),
        bool(crowded.any()),
        dict(zip(values[hot].tolist(), totals[hot].tolist(), strict=True)),
        bool(totals.max() > rows * min(_DOMINANT_SHARE / workers, 1 / 2)),
    )
