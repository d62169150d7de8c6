"""The client's side of a recursion: it drives the rounds, and watches how the rows are spread."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.partitioning.defines import all_rows, over
from deductdb.algebra.partitioning.exchange import Partitioning, local_name
from deductdb.algebra.partitioning.fixpoints import PartitionedFixpoint, partition_fixpoint
from deductdb.algebra.plan import Fixpoint
from deductdb.execution.cluster.holdings import WorkerRelations, is_uneven
from deductdb.execution.cluster.partition import Partition
from deductdb.execution.cluster.requests import Partitions, Traffic
from deductdb.execution.limits import endless
from deductdb.options import Options

MOST_THIN_ROUNDS = 200
"""After so many rounds in a row with few new rows, the barriers are all the work that there is."""
_THIN_ROUND = 1000
_MOST_ROWS_FOR_ONE_WORKER = 5_000_000
_WORK_OF_A_ROUND = 2500


class ClusterRecursion:
    """Takes relations that hold their seeds to their fixpoint.

    A fixpoint can begin again from the rows that it has. So it can be partitioned anew, once a
    value has turned out to be hot, or be left for one worker to finish.
    """

    def __init__(
        self,
        step: Fixpoint,
        relations: WorkerRelations,
        partitions: Partitions,
        options: Options,
        exchanges: bool,
    ) -> None:
        """With `exchanges`, it copies no relation, and runs in rounds to its end."""
        self.new_rows: list[int] = []
        self.rounds: list[Traffic] = []
        self.remarks: list[str] = []
        self.plan = partition_fixpoint(step, relations.holdings, exchanges)
        self._step, self._options, self._exchanges = step, options, exchanges
        self._relations, self._partitions = relations, partitions
        self._members = walk.relations(step)
        scanned = {scan.relation for define in step.rounds for scan in walk.scans(define)}
        self._inputs = scanned.difference(self._members)
        self._input_rows = int(sum(relations.holdings[name].rows for name in self._inputs))
        self._rows = self._thin_rounds = 0
        self._checked = dict.fromkeys(self._members, 0)
        """The rows that each relation had when its values were last sampled."""

    def run(self, spent: Iterable[str], on_round: Callable[[int], None]) -> bool:
        """False if it has stopped early, for one worker to finish. Nothing reads `spent` later."""
        while True:
            self._send_seeds()
            if self.plan.local:
                for name in spent:
                    self._relations.keep_only(name, self.plan.reads)
                self._run_locally(self.plan.local)
                return True
            self._begin()
            ended = self._run_rounds(on_round)
            self._partitions.post(Partition.end_rounds)
            self._relations.record(self.plan.homes)
            if ended or self._is_for_one_worker():
                return ended
            self.plan = partition_fixpoint(self._step, self._relations.holdings, self._exchanges)
            self.remarks.append(f"partitioned anew after round {len(self.rounds)}, to even it out")

    def resumed(self, names: Mapping[str, str]) -> Fixpoint:
        """The fixpoint, with the rows of these relations for its seeds."""
        seeds = (over(s, [all_rows(names[s.relation], s.arity)]) for s in self._step.seeds)
        return replace(self._step, seeds=tuple(seeds))

    def count(self, new_rows: list[int]) -> None:
        """Adds the rounds of a run. Its first count has the rows that were known before it."""
        first, *later = new_rows
        if self.new_rows:
            self.new_rows += [first - self._rows] * (first > self._rows) + later
        else:
            self.new_rows = [first, *later]

    def _send_seeds(self) -> None:
        self._relations.provide(self.plan.reads)
        self._partitions.post(Partition.send, self.plan.seeding)
        self._partitions.call(Partition.release, [each.source for each in self.plan.seeding])

    def _run_locally(self, local: Fixpoint) -> None:
        partitions, seeding = self._partitions, self.plan.seeding
        partitions.post(Partition.receive, seeding)
        counts = partitions.call(Partition.run_fixpoint, local)
        longest = max(map(len, counts))
        self.count([sum(each[at] for each in counts if at < len(each)) for at in range(longest)])
        partitions.post(Partition.release, [each.target for each in seeding])
        self._relations.record(self.plan.homes)

    def _begin(self) -> None:
        relations, plan = self._relations, self.plan
        seeds = dict(zip(plan.homes, (each.source for each in plan.seeding), strict=True))
        floats = {name: relations.floats(name) for name in self._inputs}
        floats |= {local_name(*copy): relations.floats(copy[0]) for copy in plan.reads}
        floats |= {source: relations.floats(name) for name, source in seeds.items()}
        self._partitions.post(Partition.begin_rounds, plan, self.resumed(seeds), floats)
        if self._step.invents != "nothing":
            groups = int(sum(relations.holdings[name].rows for name in self._members))
            self._partitions.post(Partition.limit_rounds, self._step, groups, self._input_rows)

    def _run_rounds(self, on_round: Callable[[int], None]) -> bool:
        """True at the fixpoint, and False if it should go on in another way."""
        plan, partitions = self.plan, self._partitions
        copies = [(name, home) for name, home in plan.homes.items()]
        owners = {local_name(*each): each[0] for each in copies}
        copies += ((owners[e.source], e.to) for e in plan.copying if not e.to.repeats_rows)
        names = [local_name(*each) for each in copies]
        is_first = True
        while True:
            before = partitions.traffic
            new, sizes = self._round(plan, names)
            if is_first:
                self.count([new])
            else:
                self.new_rows.append(new)
            if not new:
                return True
            is_first, self._rows = False, sum(map(sum, sizes[: len(plan.homes)]))
            self.rounds.append(partitions.traffic - before)
            on_round(self._rows)
            self._thin_rounds = self._thin_rounds + 1 if new < _THIN_ROUND else 0
            if self._is_for_one_worker():
                return False
            self._check_limit()
            uneven = {c[0]: sum(s) for c, s in zip(copies, sizes, strict=True) if is_uneven(s)}
            if self._has_better_plan(uneven):
                return False

    def _round(self, plan: PartitionedFixpoint, names: list[str]) -> tuple[int, list[list[int]]]:
        """Gives the rows that the round began with, and each worker's rows of these copies."""
        partitions, supersteps = self._partitions, range(len(plan.supersteps))
        partitions.post(Partition.publish, names)
        if supersteps and not plan.copying:
            # No delta has to travel, so the first superstep needs no barrier before it.
            partitions.post(Partition.run_round_superstep, 0)
            published = [results[-2] for results in partitions.flush()]
            supersteps = supersteps[1:]
        else:
            published = [results[-1] for results in partitions.flush()]
        new = sum(count for count, _ in published)
        for number in supersteps if new else ():
            partitions.call(Partition.run_round_superstep, number)
        return new, [list(each) for each in zip(*(sizes for _, sizes in published), strict=True)]

    def _is_for_one_worker(self) -> bool:
        fits = self._rows + self._input_rows <= _MOST_ROWS_FOR_ONE_WORKER
        return self._thin_rounds > MOST_THIN_ROUNDS and fits and not self._exchanges

    def _check_limit(self) -> None:
        """Thin rounds would take days to use up the workers' limit on work."""
        work = (self._thin_rounds - MOST_THIN_ROUNDS) * _WORK_OF_A_ROUND
        if self._step.invents != "nothing" and work > self._options.max_work:
            raise endless(self._step, self._options)

    def _has_better_plan(self, uneven: Mapping[str, int]) -> bool:
        """Looks again only at relations that have doubled, so that restarts are few."""
        grown = {name: rows for name, rows in uneven.items() if rows > 2 * self._checked[name]}
        if not grown:
            return False
        self._checked |= grown
        self._relations.record(self.plan.homes)
        other = partition_fixpoint(self._step, self._relations.holdings, self._exchanges)
        return any(_copies(other, name) != _copies(self.plan, name) for name in grown)


def _copies(plan: PartitionedFixpoint, name: str) -> set[Partitioning]:
    home = local_name(name, plan.homes[name])
    return {plan.homes[name], *(each.to for each in plan.copying if each.source == home)}
