"""Drives the runtime's semi-naive loop for one fixpoint.

A rule is compiled only in the first round in which it could match. Until then its task watches the
delta of one input that keeps it from matching, and the loop pauses when that has rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from deductdb.algebra import walk
from deductdb.algebra.plan import Fixpoint
from deductdb.execution.context import StepStats
from deductdb.execution.native.adaptive import AdaptiveJoins, RunningRule
from deductdb.execution.native.agenda import new_agenda
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.jit.memory import Bytes, Words
from deductdb.execution.native.relations import PairRelation, Relation, RowRelation
from deductdb.execution.native.runtime.bitmaps.deltas import count_logs, sort_logs
from deductdb.execution.native.runtime.buffers import Buffer, Extent, free_buffer
from deductdb.execution.native.runtime.evaluation.fixpoint import (
    FixpointState,
    close_pages,
    make_open_page_delta,
    run_rounds,
)
from deductdb.execution.native.runtime.evaluation.jobs import run_job
from deductdb.execution.native.tasks import SERIAL, Schedule, TaskSpec

_AT_ONCE = Extent.new()
_AT_ONCE.stop = 1


class FixpointLoop:
    def __init__(
        self,
        execution: ExecutionContext,
        relations: Mapping[str, Relation],
        rules: Sequence[RunningRule],
        joins: AdaptiveJoins,
        stats: StepStats | None,
    ) -> None:
        self._execution, self._relations, self._rules = execution, relations, rules
        self._joins, self._stats = joins, stats
        self._pairs = [each for each in relations.values() if isinstance(each, PairRelation)]
        rows = [each for each in relations.values() if isinstance(each, RowRelation)]
        self._rounds = rounds = FixpointState.new()
        self._sets = Words.of([relation.store.native.address for relation in self._pairs])
        self._rows = Words.of([relation.native.address for relation in rows])
        rounds.sets, rounds.sets_count = self._sets, len(self._pairs)
        rounds.rows, rounds.rows_count = self._rows, len(rows)

        maps = [relation.store.native for relation in self._pairs]
        self._counting = Schedule([TaskSpec(count_logs.address, m, m.unsorted, 1) for m in maps])
        self._sorting = Schedule([TaskSpec(sort_logs.address, m, m.unsorted, 1) for m in maps])
        rounds.counting, rounds.sorting = self._counting.job, self._sorting.job
        self._clear_updates()
        self.deriving = Schedule([_waiting_for(_AT_ONCE)] * len(rules), timed=stats is not None)
        rounds.deriving, rounds.waiting = self.deriving.job, len(rules)
        self._round_sizes = Buffer.new(execution.threads)
        rounds.round_sizes = self._round_sizes if stats else Buffer(0)

    def order_groups(self, step: Fixpoint) -> None:
        """Lets the groups of a min or max wait for their turn, instead of going round by round."""
        self._rounds.agenda = self._agenda = new_agenda(self, step, self._relations)

    def run(self) -> list[int]:
        """Gives the rows that the seeds and each round added, if there are statistics."""
        while run_rounds(self._execution.worker, self._rounds):
            self._execution.check()
            numbers = self.deriving.to_attend()
            if self._rounds.published:
                self._start([number for number in numbers if self._is_ready(number)])
            else:
                self._finish([number for number in numbers if self._rules[number].compiled])
        return self._take_round_sizes()

    def run_by_page(self) -> list[int]:
        """As `run`, for one bitmap map whose key column every rule copies unchanged."""
        (relation,) = self._pairs
        if not (seeded := len(relation)):
            return [0]
        execution, sets = self._execution, relation.store.native
        sets.logged = 1
        self._rounds.closed = self._closed = Bytes.new(sets.pages.stop)
        self._start(range(len(self._rules)))
        while True:
            grain = SERIAL if any(rule.task.grain == SERIAL for rule in self._rules) else 1
            pages = Schedule([TaskSpec(close_pages.address, self._rounds, sets.pages, grain)])
            pages.job.disjoint = 1
            run_job(execution.worker, pages.job, execution.run.serial_steps)
            execution.check()
            if not execution.run.overdrawn:
                break
            make_open_page_delta(execution.worker, self._rounds)
            self._finish(self.deriving.to_attend())
        first, *later = self._take_round_sizes() or [0]
        # What trials added belongs to no round.
        return [seeded, len(relation) - seeded - sum(later) if self._stats else first, *later]

    def _is_ready(self, number: int) -> bool:
        """If the rule cannot match in this round, its task is set to wait."""
        for scan in walk.required_scans(self._rules[number].branch):
            relation = self._relations.get(scan.relation)
            if relation is None:
                continue
            delta = relation.delta
            if delta.start == delta.stop if scan.part == "delta" else not relation:
                self.deriving.put({number: _waiting_for(delta)})
                return False
        return True

    def _start(self, numbers: Sequence[int]) -> None:
        rules = [self._rules[number] for number in numbers]
        self._joins.start(rules, self._stats)
        self._rounds.waiting -= len(rules)
        self.deriving.put({number: self._rules[number].task for number in numbers})
        self._keep_updated({scan.relation for rule in rules for scan in walk.scans(rule.branch)})

    def _finish(self, numbers: Sequence[int]) -> None:
        """Finishes the round of overdrawn rules, and drops what only losing orders have read."""
        for number in numbers:
            rule = self._rules[number]
            self._joins.finish(rule, self.deriving.work_done(number), self._stats)
            self.deriving.put({number: rule.task})
        self._execution.run.overdrawn = 0
        read = {each for rule in self._rules if rule.compiled for each in rule.compiled.addresses}
        for relation in self._relations.values():
            relation.drop_arrangements(but=read)
        self._clear_updates()
        self._keep_updated(self._relations)

    def _clear_updates(self) -> None:
        self._arranging = Schedule([])
        self._rounds.arranging = self._arranging.job
        self._updates: dict[tuple[str, int], int] = {}
        """The number of the task for each update of each relation."""

    def _keep_updated(self, names: Iterable[str]) -> None:
        """Has each round bring the present arrangements of these relations up to date."""
        tasks = {}
        for name in sorted(filter(self._relations.__contains__, names)):
            for place, task in enumerate(self._relations[name].updates()):
                tasks[self._updates.setdefault((name, place), len(self._updates))] = task
        self._arranging.put(tasks)

    def _take_round_sizes(self) -> list[int]:
        counts = []
        for count_new_rows in (
            self._round_sizes + number for number in range(self._execution.threads)
        ):
            if count_new_rows.size:
                counts.append(
                    Words(count_new_rows.data).view(count_new_rows.size // 8).cast("q").tolist()
                )
            free_buffer(count_new_rows)
        self._execution.check()
        return list(map(sum, zip_longest(*counts, fillvalue=0)))


def _waiting_for(extent: Extent) -> TaskSpec:
    return TaskSpec(0, extent, extent, SERIAL)
