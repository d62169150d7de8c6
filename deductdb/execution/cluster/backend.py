"""Runs the steps of a plan: closures and what can be computed beside them on the workers, and the
rest with the native executor on the client."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Self

from deductdb.algebra import walk
from deductdb.algebra.plan import TCPO, Aggregate, Define, Fixpoint, Plan, Project, Scan, Union
from deductdb.execution.answer import Answer
from deductdb.execution.cluster import tcpo
from deductdb.execution.cluster.connection import ClusterConnection
from deductdb.execution.cluster.coordinator import (
    PartitionedAnswer,
    PartitionedRelation,
    Partitions,
)
from deductdb.execution.cluster.partition import Partition, code_relation, load_pieces
from deductdb.execution.cluster.placement import (
    Placement,
    merging_functions,
    partial_step,
    place,
)
from deductdb.execution.context import Context, StepStats
from deductdb.execution.limits import predicates_of
from deductdb.execution.native.backend import NativeBackend
from deductdb.execution.native.layout import copy_of
from deductdb.execution.native.store import RelationStore
from deductdb.execution.native.tables import LoadedTable
from deductdb.values.kinds import Row, Value
from deductdb.values.names import generated

MOST_ROWS_TO_COPY = 5_000_000
FEW_ROWS = 100_000
"""An answer of at most this many is fetched at once, which frees the workers."""


class ClusterBackend:
    def __init__(
        self,
        plan: Plan,
        store: RelationStore,
        tables: Mapping[str, LoadedTable],
        connection: ClusterConnection,
        context: Context,
    ) -> None:
        self._native = NativeBackend(plan, store, context)
        self._store = store
        self._tables = tables
        self._connection = connection
        self._context = context
        self._partitioned: dict[str, PartitionedRelation] = {}
        self._copied: dict[Partitions, set[str]] = {}
        """The partitions of each closure, with the client's relations of which they have a copy."""
        self._answering: set[Partitions] = set()
        self._parts = count()
        self._failed = False
        self._rolled_up = set(store.derived)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for partitions in self._copied:
            partitions.on_wait = lambda: None
            if kind or partitions not in self._answering:
                partitions.close()

    def close_over(self, step: Define, stats: StepStats | None) -> bool:
        self._fetch(walk.scans(step))
        if not isinstance(step.source, TCPO):
            return self._native.close_over(step, stats)
        execution, closure_stats = self._store.execution, tcpo.ClosureStats()
        execution.activity = f"deriving {predicates_of(step)} on the cluster"
        execution.detail = lambda: (
            f": {sum(closure_stats.new_rows):,} rows" if closure_stats.new_rows else ""
        )
        edges = code_relation(execution, self._store.source(step.source.edges)[0])
        partitions = Partitions(self._connection)
        partitions.on_wait = execution.poll
        self._copied[partitions] = set()
        exchanges = step.source.partitioned
        closure = tcpo.close_over(
            partitions, step.relation, edges, exchanges, self._context.options, closure_stats
        )
        self._partitioned[step.relation] = closure
        if stats and self._context.stats:
            stats.new_rows, stats.derived = closure_stats.new_rows, closure_stats.derived
            self._context.stats.notes += tcpo.describe(
                predicates_of(step), closure, closure_stats, exchanges
            )
        return True

    def define(self, step: Define, stats: StepStats | None) -> int:
        """Runs a step on the workers as far as it can.

        If it keeps the partitioning column, its result stays there. Otherwise each partition
        computes a partial result, which the client merges.
        """
        if step.window:
            return self._on_client(step, [], stats)
        branches = walk.branches(step)
        repeated = step.relation in self._rolled_up
        places = [None if repeated else self._place(branch) for branch in branches]
        functions = step.functions
        placed = [each for each in places if each]
        if len(placed) == len(places) and len({each.relation.partitions for each in placed}) == 1:
            partitions = placed[0].relation.partitions
            owned = frozenset.intersection(*(each.owned for each in placed))
            if groups := [column for column in sorted(owned) if functions[column] is None]:
                self._partitioned[step.relation] = self._on_partitions(
                    partitions, step, groups[0], stats
                )
                return len(self._partitioned[step.relation])
            if any(functions) and (merging := merging_functions(functions, owned)):
                part = self._gather(
                    partitions, replace(step, relation=self._part_name(step)), stats
                )
                merge = Aggregate(Union((copy_of(part, step.arity),)), merging)
                return self._on_client(replace(step, source=merge), [part], stats)

        local, parts = list(branches), []
        for number, (branch, placement) in enumerate(zip(branches, places, strict=True)):
            if placement and isinstance(branch, Project):
                remote, local[number] = partial_step(self._part_name(step), branch, functions)
                parts.append(self._gather(placement.relation.partitions, remote, stats))
        if parts:
            union = Union(tuple(local))
            step = replace(
                step, source=Aggregate(union, tuple(functions)) if any(functions) else union
            )
        return self._on_client(step, parts, stats)

    def _place(self, branch: object) -> Placement | None:
        """Where a branch can run. A join moves the smaller side: the partitioned relation, or the
        others."""
        if not isinstance(branch, Project) or not (placement := place(branch, self._partitioned)):
            return None
        others = sum(len(self._store.source(scan)[0]) for scan in self._local_scans(branch))
        return placement if others <= max(MOST_ROWS_TO_COPY, len(placement.relation)) else None

    def _local_scans(self, part: Define | Project) -> list[Scan]:
        return [scan for scan in walk.scans(part) if scan.relation not in self._partitioned]

    def _part_name(self, step: Define) -> str:
        return generated(step.relation, f"part{next(self._parts)}")

    def _on_client(self, step: Define, parts: Sequence[str], stats: StepStats | None) -> int:
        self._fetch(walk.scans(step))
        added = self._native.define(step, stats)
        for name in parts:
            self._native.release(name)
        return added

    def _on_partitions(
        self, partitions: Partitions, step: Define, column: int | None, stats: StepStats | None
    ) -> PartitionedRelation:
        self._store.execution.activity = f"deriving {predicates_of(step)} on the cluster"
        self._store.execution.detail = str
        self._copy(partitions, self._local_scans(step))
        results = partitions.call(
            Partition.define, replace(step, audits=tuple), self._store.parameters
        )
        sizes, derived, failures = zip(*results, strict=True)
        self._failed |= any(failures)
        if stats:
            stats.derived += sum(derived)
        return PartitionedRelation(partitions, step.relation, step.arity, column, sizes)

    def _gather(self, partitions: Partitions, step: Define, stats: StepStats | None) -> str:
        """Runs a step on every partition, and collects their rows on the client under its name."""
        self._collect_rows(self._on_partitions(partitions, step, None, stats))
        partitions.call(Partition.release, step.relation)
        return step.relation

    def _copy(self, partitions: Partitions, scans: Iterable[Scan]) -> None:
        for scan in scans:
            if scan.relation not in self._copied[partitions]:
                rows = code_relation(self._store.execution, self._store.source(scan)[0])
                table = self._tables.get(scan.relation)
                partitions.call(
                    Partition.load, scan.relation, rows, table.columns if table else None
                )
                self._copied[partitions].add(scan.relation)

    def _fetch(self, scans: Iterable[Scan]) -> None:
        for scan in scans:
            if scan.relation in self._partitioned and scan.relation not in self._store.derived:
                self._collect_rows(self._partitioned[scan.relation])

    def _collect_rows(self, relation: PartitionedRelation) -> None:
        rows = load_pieces(self._store.execution, relation.width, relation.pieces())
        rows.is_set = relation.column is not None
        self._store.derived[relation.name] = rows

    def fixpoint(self, step: Fixpoint, stats: StepStats | None) -> None:
        self._fetch(walk.scans(step))
        self._native.fixpoint(step, stats)

    def set_parameter(self, name: str, value: Value) -> None:
        self._native.set_parameter(name, value)

    def rows(self, branch: Project, limit: int | None = None) -> Iterator[Row]:
        if limit and (placement := self._place(branch)):
            partitions = placement.relation.partitions
            self._copy(partitions, self._local_scans(branch))
            found = partitions.call(Partition.rows, branch, self._store.parameters, limit)
            return iter([row for rows in found for row in rows][:limit])
        self._fetch(walk.scans(branch))
        return self._native.rows(branch, limit)

    def take_failure(self) -> bool:
        failed, self._failed = self._failed, False
        return self._native.take_failure() or failed

    def release(self, relation: str) -> None:
        self._native.release(relation)
        holder = self._partitioned.pop(relation, None)
        for partitions, copies in self._copied.items():
            if relation in copies or (holder is not None and holder.partitions is partitions):
                partitions.call(Partition.release, relation)

    def answer(self, relation: str) -> Answer:
        found = self._partitioned.get(relation)
        if found is not None and relation not in self._store.derived:
            if len(found) > FEW_ROWS:
                self._answering.add(found.partitions)
                return PartitionedAnswer(found)
            self._collect_rows(found)
        return self._native.answer(relation)
