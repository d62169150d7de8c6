"""Sets up the runtime's semi-naive loop for the compiled rules of one fixpoint."""

from collections.abc import Sequence
from itertools import zip_longest

from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.relations import PairRelation, Relation, RowRelation
from deductdb.execution.native.runtime.bitmaps.deltas import count_logs, sort_logs
from deductdb.execution.native.runtime.buffers import Buffer, free_buffer
from deductdb.execution.native.runtime.evaluation.fixpoint import (
    FixpointState,
    close_pages,
    run_rounds,
)
from deductdb.execution.native.runtime.evaluation.jobs import run_job
from deductdb.execution.native.tasks import SERIAL, Schedule, TaskSpec


class FixpointLoop:
    def __init__(
        self,
        execution: ExecutionContext,
        relations: Sequence[Relation],
        rules: Sequence[TaskSpec],
        timed: bool,
    ) -> None:
        self._execution = execution
        self._pairs = [each for each in relations if isinstance(each, PairRelation)]
        rows = [each for each in relations if isinstance(each, RowRelation)]
        self._serial = any(rule.grain == SERIAL for rule in rules)
        self._rounds = rounds = FixpointState.new()
        self._sets = Words.of([relation.store.native.address for relation in self._pairs])
        self._rows = Words.of([relation.native.address for relation in rows])
        rounds.sets, rounds.sets_count = self._sets, len(self._pairs)
        rounds.rows, rounds.rows_count = self._rows, len(rows)

        maps = [relation.store.native for relation in self._pairs]
        self._counting = Schedule([TaskSpec(count_logs.address, m, m.unsorted, 1) for m in maps])
        self._sorting = Schedule([TaskSpec(sort_logs.address, m, m.unsorted, 1) for m in maps])
        rounds.counting, rounds.sorting = self._counting.job, self._sorting.job
        self._arranging = Schedule([work for relation in relations for work in relation.updates()])
        self.deriving = Schedule(rules, timed=timed)
        rounds.arranging, rounds.deriving = self._arranging.job, self.deriving.job
        self._round_sizes = Buffer.new(execution.threads)
        rounds.round_sizes = self._round_sizes if timed else Buffer(0)

    def run(self) -> list[int]:
        """Gives the rows that the seeds and each round added, if timed."""
        run_rounds(self._execution.worker, self._rounds)
        return self._take_round_sizes()

    def run_by_page(self) -> list[int]:
        """As `run`, for one bitmap map whose key column every rule copies unchanged."""
        (relation,) = self._pairs
        seeded = len(relation)
        sets = relation.store.native
        sets.logged = 1
        grain = SERIAL if self._serial else 1
        pages = Schedule([TaskSpec(close_pages.address, self._rounds, sets.pages, grain)])
        pages.job.disjoint = 1
        run_job(self._execution.worker, pages.job, self._execution.run.serial_steps)
        return [seeded, *self._take_round_sizes()]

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
