"""Statistics for the planner, from the relations that a run holds."""

from collections.abc import Hashable
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.plan import Project, Scan
from deductdb.cost.join_order import StatisticsOf
from deductdb.cost.statistics import Distribution, Statistics, from_sample, sample_places
from deductdb.execution.native.dictionary import column_at
from deductdb.execution.native.jit.memory import Ids
from deductdb.execution.native.relations import Relation
from deductdb.execution.native.store import RelationStore

_GROWTH_TO_SAMPLE_AGAIN = 1.5


class RelationProfiler:
    def __init__(self, store: RelationStore) -> None:
        self._store = store
        self._sampled: dict[str, tuple[int, list[Distribution]]] = {}

    def inputs_of(self, branch: Project) -> StatisticsOf:
        """The statistics of what a branch reads, as it is now."""
        return {scan.relation: self._statistics(scan) for scan in walk.scans(branch)}.__getitem__

    def _statistics(self, scan: Scan) -> Statistics:
        relation, _ = self._store.source(scan)
        rows = len(relation)
        known = self._sampled.get(scan.relation)
        if known is None or not known[0] <= rows <= known[0] * _GROWTH_TO_SAMPLE_AGAIN:
            known = self._sampled[scan.relation] = rows, self._sample(relation)
        places = self._store.held_columns(scan)
        held = dict(zip(places, known[1], strict=False))
        columns = (held.get(place) or Distribution.uniform(1) for place in range(len(scan.columns)))
        return Statistics(max(rows, 1), tuple(columns), {places[each] for each in relation.indexed})

    def _sample(self, relation: Relation) -> list[Distribution]:
        rows = len(relation)
        found = []
        for ids in relation.pick(sample_places(rows)) if rows else ():
            # The id of null is 0.
            column = from_sample((each or None for each in ids), rows)
            common = {self._value(each): share for each, share in column.common.items()}
            found.append(replace(column, common=common))
        return found

    def _value(self, value_id: Hashable) -> Hashable:
        if not isinstance(value_id, int):
            return None
        ids = Ids.of([value_id])
        return self._store.execution.dictionary.decode(column_at(ids, 1, 1))[0]
