"""How a plan would be partitioned, for `explain`. A run decides again from the real sizes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.closure import expand_closure
from deductdb.algebra.outline import OutlineNode, outline
from deductdb.algebra.partitioning.defines import partition_define
from deductdb.algebra.partitioning.exchange import (
    DEALT,
    GATHERED,
    ColumnProfile,
    Copy,
    Exchange,
    Holding,
    Partitioning,
    Superstep,
    copying,
    describe,
)
from deductdb.algebra.partitioning.fixpoints import partition_fixpoint, tcpo_fixpoint
from deductdb.algebra.partitioning.subqueries import hoist_subqueries
from deductdb.algebra.plan import TCPO, Closure, Define, Fixpoint, Plan, Step
from deductdb.execution.cluster.placement import placement_of
from deductdb.syntax.show import show_name


def partitioning_outline(plan: Plan) -> list[OutlineNode]:
    outliner = _Outliner(plan)
    return [node for step in plan.steps for node in outliner.step(step)]


class _Outliner:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._ordered = {goal.predicate for goal in plan.goals if goal.ordered}
        self._holdings: dict[str, Holding] = {}
        self._made: set[Copy] = set()

    def _expect(self, name: str, width: int) -> None:
        known = self._plan.statistics.get(name)
        distinct = [each.distinct for each in known.columns] if known else [0] * width
        columns = {column: ColumnProfile(count, grain=0) for column, count in enumerate(distinct)}
        table = self._plan.tables.get(name)
        rows = table.size if table else known.rows if known else 0
        self._holdings.setdefault(name, Holding(rows, DEALT, columns, bool(table)))

    def _settle(self, name: str, home: Partitioning) -> None:
        self._holdings[name] = replace(self._holdings[name], home=home)

    def step(self, step: Step) -> Iterator[OutlineNode]:
        for define in walk.defines(step):
            self._expect(define.relation, define.arity)
        for scan in walk.scans(step):
            self._expect(scan.relation, len(scan.columns))
        names = ", ".join(map(show_name, walk.relations(step)))
        if placement := placement_of(step):
            yield OutlineNode(f"{names}: {placement}")
        elif isinstance(step, Define) and isinstance(step.source, TCPO):
            fixpoint = tcpo_fixpoint(step.relation, step.source)
            yield self._fixpoint(fixpoint, step.source.partitioned)
        elif isinstance(step, Define) and isinstance(step.source, Closure):
            yield from (node for part in expand_closure(step) for node in self.step(part))
        elif isinstance(step, Fixpoint):
            subqueries, fixpoint = hoist_subqueries(step, self._holdings)
            yield from (node for each in subqueries for node in self.step(each))
            yield self._fixpoint(fixpoint, exchanges=False)
        elif isinstance(step, Define):
            subqueries, define = hoist_subqueries(step, self._holdings)
            yield from (node for each in subqueries for node in self.step(each))
            parts = self._define(define, GATHERED if step.relation in self._ordered else None)
            yield OutlineNode(f"{names}: {describe(self._holdings[step.relation].home)}", parts)

    def _define(self, step: Define, home: Partitioning | None) -> list[OutlineNode]:
        found = partition_define(step, self._holdings, home)
        self._settle(step.relation, found.home)
        return [*self._inputs(found.reads), *_supersteps(found.supersteps)]

    def _fixpoint(self, step: Fixpoint, exchanges: bool) -> OutlineNode:
        seeds = (each for each in step.seeds if walk.branches(each))
        first = [node for seed in seeds for node in self._define(seed, DEALT)]
        found = partition_fixpoint(step, self._holdings, exchanges)
        first += *map(_exchange, found.seeding), *self._inputs(found.reads)
        if found.local:
            title = "each site alone, with no exchange, since a column is carried unchanged"
            rounds = OutlineNode(title, list(map(outline, found.local.rounds)))
        else:
            parts = [*map(_exchange, found.copying), *_supersteps(found.supersteps)]
            rounds = OutlineNode("each round, until nothing is new on any site", parts)
        for name, home in found.homes.items():
            self._settle(name, home)
        homes = "; ".join(f"{show_name(name)}: {describe(to)}" for name, to in found.homes.items())
        return OutlineNode(homes, (OutlineNode("first", first), rounds))

    def _inputs(self, copies: Iterable[Copy]) -> Iterator[OutlineNode]:
        for name, to in copies:
            if to != self._holdings[name].home and (name, to) not in self._made:
                self._made.add((name, to))
                yield _exchange(copying(name, self._holdings[name], to))


def _supersteps(supersteps: Sequence[Superstep]) -> Iterator[OutlineNode]:
    for superstep in supersteps:
        yield from map(outline, superstep.defines)
        yield from map(_exchange, superstep.exchanges)


def _exchange(exchange: Exchange) -> OutlineNode:
    source, target = show_name(exchange.source), show_name(exchange.target)
    return OutlineNode(f"{target} ← exchange of {source}, {describe(exchange.to)}")
