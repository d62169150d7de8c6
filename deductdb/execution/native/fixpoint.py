"""Hands a fixpoint's compiled rules to the runtime's loop."""

from collections.abc import Sequence
from itertools import zip_longest

from deductdb.execution.native.context import Machine
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.relations import PairRelation, Relation, RowRelation
from deductdb.execution.native.runtime.buffers import Buffer, free_buffer
from deductdb.execution.native.runtime.deltas import count_logs, sort_logs
from deductdb.execution.native.runtime.jobs import run_job
from deductdb.execution.native.runtime.rounds import Rounds, close_pages, run_rounds
from deductdb.execution.native.tasks import ALONE, Schedule, Work


class Loop:
    def __init__(
        self, machine: Machine, relations: Sequence[Relation], rules: Sequence[Work], timed: bool
    ) -> None:
        self._machine = machine
        self._pairs = [each for each in relations if isinstance(each, PairRelation)]
        rows = [each for each in relations if isinstance(each, RowRelation)]
        self._alone = any(rule.grain == ALONE for rule in rules)
        self._rounds = rounds = Rounds.new()
        self._sets = Words.of([relation.store.native.address for relation in self._pairs])
        self._rows = Words.of([relation.native.address for relation in rows])
        rounds.sets, rounds.sets_count = self._sets, len(self._pairs)
        rounds.rows, rounds.rows_count = self._rows, len(rows)

        maps = [relation.store.native for relation in self._pairs]
        self._counting = Schedule([Work(count_logs.address, m, m.unsorted, 1) for m in maps])
        self._sorting = Schedule([Work(sort_logs.address, m, m.unsorted, 1) for m in maps])
        rounds.counting, rounds.sorting = self._counting.job, self._sorting.job
        self._viewing = Schedule([work for relation in relations for work in relation.updates()])
        self.deriving = Schedule(rules, timed=timed)
        rounds.viewing, rounds.deriving = self._viewing.job, self.deriving.job
        self._tallies = Buffer.new(machine.threads)
        rounds.tallies = self._tallies if timed else Buffer(0)

    def run(self) -> list[int]:
        """Gives the rows that the seeds and each round added, if timed."""
        run_rounds(self._machine.worker, self._rounds)
        return self._take_tallies()

    def run_by_page(self) -> list[int]:
        """As `run`, for one map of sets whose key every rule carries."""
        (relation,) = self._pairs
        seeded = len(relation)
        sets = relation.store.native
        sets.logged = 1
        grain = ALONE if self._alone else 1
        pages = Schedule([Work(close_pages.address, self._rounds, sets.pages, grain)])
        pages.job.disjoint = 1
        run_job(self._machine.worker, pages.job, self._machine.run.steps_alone)
        return [seeded, *self._take_tallies()]

    def _take_tallies(self) -> list[int]:
        counts = []
        for tally in (self._tallies + number for number in range(self._machine.threads)):
            if tally.size:
                counts.append(Words(tally.data).view(tally.size // 8).cast("q").tolist())
            free_buffer(tally)
        self._machine.check()
        return list(map(sum, zip_longest(*counts, fillvalue=0)))
