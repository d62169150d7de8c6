"""Runs the steps of a plan on a cluster. Each is partitioned once its inputs' sizes are known."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

from deductdb.algebra import walk
from deductdb.algebra.partitioning.defines import over, partition_define
from deductdb.algebra.partitioning.exchange import (
    DEALT,
    GATHERED,
    Partitioning,
    describe,
    local_name,
)
from deductdb.algebra.partitioning.fixpoints import tcpo_fixpoint
from deductdb.algebra.partitioning.subqueries import hoist_subqueries
from deductdb.algebra.plan import (
    TCPO,
    Aggregate,
    Define,
    Fixpoint,
    Iteration,
    Plan,
    Project,
    RollUp,
    Step,
    Union,
    Values,
)
from deductdb.analysis.window import Window
from deductdb.execution.answer import Answer, ListedAnswer
from deductdb.execution.cluster import notes
from deductdb.execution.cluster.answer import ClientPartition, PartitionedAnswer, collected
from deductdb.execution.cluster.holdings import WorkerRelations
from deductdb.execution.cluster.partition import Partition
from deductdb.execution.cluster.placement import Placement, placement_of
from deductdb.execution.cluster.recursion import ClusterRecursion
from deductdb.execution.cluster.requests import Partitions, Traffic
from deductdb.execution.cluster.uploading import Uploader
from deductdb.execution.context import Context, StepStats
from deductdb.execution.limits import first_position, predicates_of
from deductdb.execution.polling import Poller
from deductdb.execution.steps import relations_used
from deductdb.storage.reader import TableReader
from deductdb.values.expressions import Constant
from deductdb.values.kinds import Row, Value
from deductdb.values.names import generated

_Step = TypeVar("_Step", Define, Fixpoint)

FEW_ROWS = 100_000
"""An answer of at most this many is fetched at once, which frees the workers."""


class ClusterBackend:
    def __init__(self, plan: Plan, partitions: Partitions, small: int, context: Context) -> None:
        self.is_answering = False
        """Some answer's rows are still on the workers."""
        self.uploader = Uploader(partitions, small, context)
        self._plan, self._partitions, self._small, self._context = plan, partitions, small, context
        self._relations = WorkerRelations(partitions)
        self._ordered = {goal.predicate for goal in plan.goals if goal.ordered}
        self._last_readers = {name: step for step in plan.steps for name in relations_used(step)}
        for goal in plan.goals:
            self._last_readers.pop(goal.predicate, None)
        self._activity, self._detail = "reading the tables", ""
        if context.progress:
            partitions.on_wait = partial(Poller(due_at_once=False).poll, self._report_progress)

    def _report_progress(self) -> None:
        assert self._context.progress
        self._context.progress(f"{self._activity} on the cluster{self._detail}")

    def _note(self, *lines: str) -> None:
        if self._context.stats:
            self._context.stats.notes += lines

    def load_tables(self, reader: TableReader) -> None:
        """The columns that the plan reads, all as of one snapshot."""
        names, columns = walk.tables_scanned(self._plan)
        needed = {table: sorted(own) for table, own in columns.items()}
        reader.synchronize(needed, list(needed))
        for table, own in needed.items():
            self._announce(f"reading {table.name}")
            spellings = [name for name, each in names.items() if each == table]
            self.uploader.table(spellings, own, reader.read(table, own))
            for name in spellings:
                self._relations.add_empty(name, own, is_table=True)
        if names:
            self._relations.record(dict.fromkeys(names, DEALT))

    def _announce(self, activity: str, step: Step | None = None) -> None:
        self._activity, self._detail = activity, ""
        self._partitions.post(Partition.announce, activity, step and first_position(step))

    def _begin(self, step: Step) -> Traffic:
        """Gives the traffic so far."""
        self._announce(f"deriving {predicates_of(step)}", step)
        for define in walk.defines(step):
            self._relations.add_empty(define.relation, range(define.arity))
        for scan in walk.scans(step):
            if scan.relation not in self._relations.holdings:
                self._relations.add_empty(scan.relation, range(len(scan.columns)))
        return self._partitions.traffic

    def _end(self, step: Step, before: Traffic, stats: StepStats | None) -> Traffic:
        """Gives the step's traffic."""
        for name in walk.relations(step):
            if name not in self._ordered:
                self._relations.rebalance(name)
        traffic = self._partitions.traffic - before
        if stats:
            stats.derived += traffic.derived
        return traffic

    def _pruned(self, define: Define, growing: Container[str] = ()) -> Define:
        """Without the branches that cannot match. Only the client knows what is empty on all."""

        def is_empty(name: str) -> bool:
            return name not in growing and self._relations.is_empty(name)

        branches = [
            branch
            for branch in walk.branches(define)
            if isinstance(branch, Values)
            or not any(is_empty(scan.relation) for scan in walk.required_scans(branch))
        ]
        return over(define, [] if any(map(self._relations.is_empty, define.guards)) else branches)

    def define(self, step: Define, stats: StepStats | None) -> int:
        before, name = self._begin(step), step.relation
        with self._subqueries_first(step) as step:
            home = self._derive(step, GATHERED if name in self._ordered else None)
        if home:
            self._relations.record({name: home})
            traffic, sizes = self._end(step, before, stats), self._relations.sizes(name)
            if stats:
                where = describe(self._relations.holdings[name].home)
                shares = ", ".join(notes.shares(sizes))
                self._note(f"{name}: {where}, {notes.sent(traffic)}, shares of {shares}")
        return sum(self._relations.sizes(name))

    @contextmanager
    def _subqueries_first(self, step: _Step) -> Iterator[_Step]:
        subqueries, step = hoist_subqueries(step, self._relations.holdings)
        for each in subqueries:
            self.define(each, None)
        yield step
        for each in subqueries:
            self.release(each.relation)

    def _derive(self, step: Define, home: Partitioning | None) -> Partitioning | None:
        """Gives where the rows will be after the next request, or None if there are none."""
        step = self._pruned(step)
        has_row = isinstance(step.source, Aggregate) and all(step.functions)
        if not walk.branches(step) and not has_row:
            return None
        plan = partition_define(step, self._relations.holdings, home)
        self._relations.provide(plan.reads)
        arrived: list[str] = []
        for superstep in plan.supersteps:
            self._partitions.post(Partition.run_superstep, superstep)
            if superstep.exchanges:
                self._partitions.flush()
                self._partitions.post(Partition.receive, superstep.exchanges)
                arrived += (each.target for each in superstep.exchanges)
        result = local_name(step.relation, plan.home)
        self._partitions.post(Partition.release, [name for name in arrived if name != result])
        return plan.home

    def close_over(self, step: Define, stats: StepStats | None) -> bool:
        if not isinstance(step.source, TCPO):
            return False
        fixpoint = tcpo_fixpoint(step.relation, step.source)
        self._recurse(fixpoint, self._spent_by(step), self._begin(step), stats, step.source)
        return True

    def fixpoint(self, step: Fixpoint, stats: StepStats | None) -> None:
        before, spent = self._begin(step), self._spent_by(step)
        with self._subqueries_first(step) as step:
            self._recurse(step, spent, before, stats, None)

    def _spent_by(self, step: Step) -> set[str]:
        """The inputs that neither a later step nor an audit of this one will read."""
        inputs = {scan.relation for scan in walk.scans(step)}.difference(walk.relations(step))
        spent = {name for name in inputs if self._last_readers.get(name) is step}
        return spent if spent and not any(each.audits() for each in walk.defines(step)) else set()

    def _recurse(
        self,
        step: Fixpoint,
        spent: set[str],
        before: Traffic,
        stats: StepStats | None,
        tcpo: TCPO | None,
    ) -> None:
        members = walk.relations(step)
        seeded = {seed.relation: DEALT for seed in step.seeds if self._derive(seed, DEALT)}
        if seeded:
            self._relations.record(seeded)
        if all(map(self._relations.is_empty, members)):
            if stats:
                stats.new_rows = [0]
            self._note(f"{self._heading(step, tcpo)}, with no rows to start from")
            return
        step = replace(
            step,
            seeds=tuple(over(each, []) for each in step.seeds),
            rounds=tuple(self._pruned(each, members) for each in step.rounds),
        )
        exchanges = bool(tcpo and tcpo.partitioned)
        options = self._context.options
        recursion = ClusterRecursion(step, self._relations, self._partitions, options, exchanges)
        if not recursion.run(spent, self._count_rows):
            self._finish_on_one(recursion, members)
        placing = self._end(step, before, stats) - sum(recursion.rounds, Traffic())
        if stats:
            stats.new_rows = recursion.new_rows
            self._note(*self._describe(step, recursion, tcpo, placing))

    def _count_rows(self, rows: int) -> None:
        self._detail = f": {rows:,} rows"

    def _finish_on_one(self, recursion: ClusterRecursion, members: Sequence[str]) -> None:
        seeds = {name: generated(name, "so_far") for name in members}
        renamed = {seed: name for name, seed in seeds.items()}
        recursion.count(self._run_on_first(recursion.resumed(seeds), renamed))
        place = Placement("the first site", "each round found only a few rows")
        recursion.remarks.append(f"after round {len(recursion.rounds)} {place}")

    def _heading(self, step: Fixpoint, tcpo: TCPO | None) -> str:
        sites = notes.on_sites(len(self._partitions))
        if tcpo:
            edges = "partitioned" if tcpo.partitioned else "copied"
            return f"{predicates_of(step)}: TCPO {sites}, edges {edges}"
        return f"{predicates_of(step)}: partitioned {sites}"

    def _describe(
        self, step: Fixpoint, recursion: ClusterRecursion, tcpo: TCPO | None, placing: Traffic
    ) -> Iterator[str]:
        heading, homes = self._heading(step, tcpo), recursion.plan.homes
        if recursion.plan.local and not recursion.rounds:
            heading += f"{'' if tcpo else ', by a pivot'}, {notes.sent(Traffic())}"
        yield heading
        yield from notes.round_lines(recursion.rounds)
        sizes = list(map(sum, zip(*map(self._relations.sizes, homes), strict=True)))
        yield from notes.site_lines(self._partitions.addresses, sizes)
        for name in homes:
            yield f"  {name} is {describe(self._relations.holdings[name].home)}"
        yield f"  placing rows outside the rounds took {placing.size:,} bytes"
        yield from (f"  {remark}" for remark in recursion.remarks)

    def run_unpartitioned(self, step: Step, stats: StepStats | None) -> bool:
        """Runs a step in one process, if it has to be."""
        if not (placement := placement_of(step)):
            return False
        before = self._begin(step)
        if isinstance(step, RollUp):
            for member in step.members:
                self._relations.add_empty(member.levels, range(member.width + 1))
        run = self._run_on_client if placement.where == "the client" else self._run_on_first
        new_rows = run(step)
        self._end(step, before, stats)
        if stats:
            stats.new_rows = new_rows
            self._note(f"{predicates_of(step)}: {placement}")
        return True

    def _inputs_and_outputs(self, step: Step) -> tuple[list[str], list[str]]:
        outputs = list(walk.relations(step))
        outputs += (each.levels for each in step.members) if isinstance(step, RollUp) else ()
        return [
            name for name in dict.fromkeys(relations_used(step)) if name not in outputs
        ], outputs

    def _run_on_first(self, step: Step, renamed: dict[str, str] | None = None) -> list[int]:
        """`renamed` gives the relations that the step reads under other names."""
        inputs, outputs = self._inputs_and_outputs(step)
        held = {name: (renamed or {}).get(name, name) for name in inputs}
        self._relations.provide([(name, GATHERED) for name in held.values()])
        sources = {name: local_name(own, GATHERED) for name, own in held.items()}
        targets = {name: local_name(name, GATHERED) for name in outputs}
        for name in (renamed or {}).values():
            home = self._relations.holdings[name].home
            self._partitions.post(Partition.release, [local_name(name, home)])
        request = {0: (_portable(step), sources, targets)}
        new_rows: list[int] = self._partitions.call_each(Partition.run_whole, request)[0]
        self._relations.record(dict.fromkeys(outputs, GATHERED))
        return new_rows

    def _run_on_client(self, step: Step) -> list[int]:
        inputs, outputs = self._inputs_and_outputs(step)
        client = ClientPartition(self._small, self._context)
        client.announce(self._activity, first_position(step))
        for name in inputs:
            if not self._relations.is_empty(name):
                holding, batches = self._relations.holdings[name], self._relations.batches(name)
                client.collect(
                    name, holding.columns, batches, "kept" if holding.is_table else "absent"
                )
        arguments = step, {name: name for name in inputs}, {name: name for name in outputs}
        reply = client.serve(client.mailbox.request + 1, [(Partition.run_whole, arguments)])
        self._partitions.failed |= reply.failed
        self._partitions.traffic += Traffic(reply.derived)
        homes = {name: GATHERED if name in self._ordered else DEALT for name in outputs}
        with client.working():
            for name, size in zip(outputs, client.sizes(outputs), strict=True):
                if size:
                    relation = client.relation(name)
                    self.uploader.derived(name, relation, client.mailbox.codec, homes[name])
        self._relations.record(homes)
        new_rows: list[int] = reply.results[0]
        return new_rows

    def set_parameter(self, name: str, value: Value) -> None:
        raise AssertionError("the steps that set parameters run unpartitioned")

    def rows(self, branch: Project, limit: int | None = None) -> Iterator[Row]:
        name, width = generated("", "rows"), len(branch.outputs)
        window = Window(width, limit=Constant(limit)) if limit else None
        step = Define(name, width, Union((branch,)), window=window)
        if not self.run_unpartitioned(step, None):
            self.define(step, None)
        found = collected(self._relations.batches(name), width, self._small)
        self.release(name)
        return iter(found)

    def take_failure(self) -> bool:
        failed, self._partitions.failed = self._partitions.failed, False
        return failed

    def release(self, relation: str) -> None:
        self._relations.release(relation)

    def answer(self, relation: str) -> Answer:
        if self._relations.is_empty(relation):
            return ListedAnswer([])
        holding = self._relations.holdings[relation]
        if holding.rows <= FEW_ROWS:
            return collected(self._relations.batches(relation), len(holding.columns), self._small)
        self.is_answering = True
        answer = PartitionedAnswer(self._relations, relation, self._small)
        self._partitions.keep_for(answer)
        return answer

    def keep_answers_only(self) -> None:
        goals = {goal.predicate for goal in self._plan.goals}
        for name in self._relations.holdings.keys() - goals:
            self.release(name)
        self._announce("reading the answer")
        self._partitions.flush()


def _portable(step: Step) -> Step:
    """A step without the means to plan its audits, which are the client's.

    An iteration's audits run in its midst, so those are planned now.
    """

    def bare(define: Define) -> Define:
        audits = partial(tuple, define.audits()) if isinstance(step, Iteration) else tuple
        return replace(define, audits=audits)

    match step:
        case Define():
            return bare(step)
        case Fixpoint():
            seeds, rounds = (tuple(map(bare, each)) for each in (step.seeds, step.rounds))
            return replace(step, seeds=seeds, rounds=rounds)
        case Iteration():
            return replace(step, defines=tuple(map(bare, step.defines)))
    members = (replace(each, define=bare(each.define)) for each in step.members)
    return replace(step, members=tuple(members))
