"""The client's side of TCPO (transitive closure with parallel operations).

It hash-partitions the edges, and then runs semi-naive rounds until every partition's delta is
empty.
"""

from dataclasses import dataclass, field
from itertools import count, zip_longest

import numpy

from deductdb.execution.cluster.coordinator import PartitionedRelation, Partitions
from deductdb.execution.cluster.partition import Codes, EncodedRows, NodeOwners, Partition
from deductdb.execution.cluster.server import PartitionServer
from deductdb.execution.native.runtime.buffers import GOLDEN
from deductdb.options import Options
from deductdb.values.compare import canonical
from deductdb.values.kinds import Value

_GOLDEN = numpy.uint64(GOLDEN)
_MOST_ROUNDS_SHOWN = 40


@dataclass(slots=True)
class ClosureStats:
    """The counts that `--stats` shows for a closure."""

    new_rows: list[int] = field(default_factory=list)
    derived: int = 0
    sent: list[tuple[int, int]] = field(default_factory=list)
    """The tuples and bytes that went from one partition to another in each round."""


def close_over(
    partitions: Partitions,
    name: str,
    edges: EncodedRows,
    partitioned: bool,
    options: Options,
    closure_stats: ClosureStats,
) -> PartitionedRelation:
    classes = _classes(edges.values, any(edges.may_hold_floats))
    owners = (classes.astype(numpy.uint64) * _GOLDEN >> numpy.uint64(40)) % len(partitions)
    nodes = NodeOwners(edges.values, owners.astype(numpy.uint16), edges.may_hold_floats)
    partitions.call(PartitionServer.open, name, nodes, partitions.addresses, options)
    if not partitioned:
        sizes, rounds, derived = zip(
            *partitions.call(Partition.close_locally, edges.codes), strict=True
        )
        closure_stats.new_rows = list(map(sum, zip_longest(*rounds, fillvalue=0)))
        closure_stats.derived = sum(derived)
        return PartitionedRelation(partitions, name, 2, 0, sizes)

    steps = _with_equal_ends(edges.codes, classes)
    for partition in range(len(partitions)):
        seeds = edges.codes[owners[edges.codes[:, 0]] == partition]
        partitions.call(
            PartitionServer.take_edges,
            seeds,
            steps[owners[steps[:, 1]] == partition],
            partition=partition,
        )
    for number in count(1):
        if not _run_round(partitions, number, closure_stats):
            break
    return PartitionedRelation(partitions, name, 2, 0, partitions.call(Partition.finish))


def _run_round(partitions: Partitions, number: int, closure_stats: ClosureStats) -> bool:
    """Says whether any partition had a delta. A large one takes turns, to keep inboxes small."""
    reports = partitions.call(PartitionServer.turn, number)
    while any(report.has_more for report in reports[-len(partitions) :]):
        reports += partitions.call(PartitionServer.turn, number)
    closure_stats.new_rows.append(sum(report.new for report in reports))
    if closure_stats.new_rows[-1]:
        closure_stats.derived += sum(report.derived for report in reports)
        closure_stats.sent.append(
            (sum(r.tuples_sent for r in reports), sum(r.bytes_sent for r in reports))
        )
    return bool(closure_stats.new_rows[-1])


def _classes(values: list[Value], may_hold_floats: bool) -> Codes:
    """For each value, the index of the first that equals it, so that 1 and 1.0 hash alike."""
    if not may_hold_floats:
        return numpy.arange(len(values), dtype=numpy.uint32)
    first: dict[Value, int] = {}
    places = [first.setdefault(canonical(value), place) for place, value in enumerate(values)]
    return numpy.array(places, numpy.uint32)


def _with_equal_ends(edges: Codes, classes: Codes) -> Codes:
    """Partitions join by id, so an edge to 1 is repeated as an edge to 1.0 where both occur."""
    order = numpy.argsort(classes, kind="stable").astype(numpy.uint32)
    sizes = numpy.bincount(classes)
    starts = numpy.cumsum(sizes) - sizes
    ends = classes[edges[:, 1]]
    parts = [edges[:0]]
    for rank in range(sizes.max(initial=0)):
        has = sizes[ends] > rank
        parts.append(numpy.column_stack((edges[has, 0], order[starts[ends[has]] + rank])))
    return numpy.concatenate(parts)


def describe(
    label: str, closure: PartitionedRelation, closure_stats: ClosureStats, partitioned: bool
) -> list[str]:
    """The lines that `--stats` shows."""
    form = "edges partitioned" if partitioned else "edges copied, 0 tuples and 0 bytes sent"
    partitions = closure.partitions
    lines = [f"{label}: TCPO on {len(partitions)} site{'s' * (len(partitions) > 1)}, {form}"]
    spans = [(f"round {number}", [sent]) for number, sent in enumerate(closure_stats.sent, 1)]
    if len(spans) > _MOST_ROUNDS_SHOWN:
        rest = f"rounds {_MOST_ROUNDS_SHOWN} to {len(spans)}"
        spans[_MOST_ROUNDS_SHOWN - 1 :] = [(rest, closure_stats.sent[_MOST_ROUNDS_SHOWN - 1 :])]
    for span, sent in spans:
        tuples, size = map(sum, zip(*sent, strict=True))
        lines.append(f"  {span}: {tuples:,} tuples and {size:,} bytes sent")
    for number, (address, size) in enumerate(
        zip(partitions.addresses, closure.sizes, strict=True), 1
    ):
        share = size / max(len(closure), 1)
        lines.append(f"  site {number} ({address}): {size:,} rows, a share of {share:.0%}")
    return lines
