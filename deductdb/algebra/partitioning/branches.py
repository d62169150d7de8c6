"""Partitions the joins of one branch.

    alias(X, W) :- load(X, Y), points(Y, Z), holds(Z, W).

A worker can join `load` with `points` if both are hashed on Y. The result must then be hashed on Z
to meet `holds`. So the pipeline is cut into two *segments*, with an exchange between them. Were
`holds` small, every worker would get a copy of it, and there would be one segment.

The first scan that is not tiny is the *anchor*. It is never copied, so that each match is found by
one worker.
"""

import math
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import TypeVar, cast

from deductdb.algebra import walk
from deductdb.algebra.partitioning.exchange import (
    COPIED,
    GRAINS,
    ColumnProfile,
    Copy,
    Exchange,
    Holding,
    Partitioning,
    local_name,
)
from deductdb.algebra.partitioning.pipelines import (
    Variables,
    chain,
    columns_added,
    columns_read,
    outer_scan,
    own_scans,
    rescanned,
    with_scans,
)
from deductdb.algebra.plan import (
    Aggregate,
    Define,
    Expand,
    Join,
    Operator,
    Part,
    Project,
    Reduce,
    Replan,
    Scan,
    Union,
    Values,
)
from deductdb.cost.join_order import StatisticsOf
from deductdb.immutable import immutable
from deductdb.values.aggregates import COUNT
from deductdb.values.expressions import Constant, Variable, variable_names
from deductdb.values.names import generated

FEW_ROWS = 10_000
"""A relation of at most so many is copied, even where a partition of it would do."""
MOST_ROWS_TO_COPY = 500_000
"""Up to so many, a relation is copied if that saves an exchange."""

_COUNT = generated("", "count")
_Made = TypeVar("_Made")


@immutable
class Transit:
    """A segment but the last: the step that gives its rows, and the exchange that follows."""

    define: Define
    exchange: Exchange


@immutable
class SplitBranch:
    transits: tuple[Transit, ...]
    last: Project
    outputs: Sequence[str | None]
    """The variable of each output."""
    profiles: Sequence[ColumnProfile]
    key: tuple[str, ...]
    """The variables whose owner finds a match of the last segment, if that is known."""
    grain: int

    def delivers(self, partitioning: Partitioning) -> bool:
        """Whether each row arises on the worker that is to hold it."""
        key = tuple(self.outputs[column] for column in partitioning.columns)
        plain = partitioning.kind == "hashed" and not partitioning.hot
        return plain and key == self.key and partitioning.grain == self.grain


@dataclass(slots=True)
class _Segment:
    start: int
    choices: list[str]
    """The variables on any of which its large scans can all be hashed."""
    joins: bool = False
    """It joins large relations, so the anchor cannot simply be read where it is."""
    key: tuple[str, ...] = ()
    grain: int = 0
    has_hot_values: bool = False
    scans: dict[int, Partitioning] = field(default_factory=dict)
    """The scans that are not copied, by their ids."""


class BranchPartitioner:
    """Partitions the branches of one step, and collects the copies that they read."""

    def __init__(
        self,
        holdings: Mapping[str, Holding],
        grain: int,
        growing: Collection[str] = (),
        most_to_copy: float | None = None,
    ) -> None:
        self.holdings, self.grain, self.growing = holdings, grain, growing
        self.most_to_copy = MOST_ROWS_TO_COPY if most_to_copy is None else most_to_copy
        self.reads: dict[Copy, None] = {}
        self.joined: list[Copy] = []
        """For each join of large relations, the copies that it reads."""
        self.even_grain = grain
        """The coarsest grain that would partition all that has been hashed evenly."""
        self._numbers = count(1)

    def split(
        self, relation: str, branch: Project, counted: bool = False, pivot: str | None = None
    ) -> SplitBranch:
        """With `counted`, duplicates matter. With a `pivot`, it is one segment, hashed on that."""
        return _BranchSplit(self, relation, branch, counted).run(pivot)

    def transit_name(self, relation: str) -> str:
        return generated(relation, f"join{next(self._numbers)}")


def at_even_grain(make: Callable[[int], tuple[_Made, BranchPartitioner]]) -> _Made:
    """Partitions a step at the coarsest grain that is even for all of it."""
    made, partitioner = make(GRAINS[0])
    while partitioner.even_grain < partitioner.grain:
        made, partitioner = make(partitioner.even_grain)
    return made


def with_counts(name: str, branches: Sequence[Project | Values], width: int) -> Define:
    """Each row of these branches once, with the number of times that they give it."""
    union = Union(tuple(map(_with_one, branches)))
    return Define(name, width + 1, Aggregate(union, (*[None] * width, COUNT.name)))


def _with_one(branch: Project | Values) -> Project | Values:
    if isinstance(branch, Values):
        return Values([(*row, 1) for row in branch.rows])
    replan = branch.replan and partial(_replan_with_one, branch.replan)
    return replace(branch, outputs=(*branch.outputs, Constant(1)), replan=replan)


def _replan_with_one(
    replan: Replan, statistics: StatisticsOf, *, avoided: Container[int] = ()
) -> Project:
    return cast(Project, _with_one(replan(statistics, avoided=avoided)))


def repeated(name: str, columns: Sequence[str]) -> list[Operator]:
    """The pipeline that undoes `with_counts`."""
    scan = Scan(name, (*columns, _COUNT))
    return [scan, Expand(scan, generated("", "repeat"), Constant(0), Variable(_COUNT), Constant(1))]


class _BranchSplit:
    def __init__(
        self, partitioner: BranchPartitioner, relation: str, branch: Project, counted: bool
    ) -> None:
        self._partitioner, self._relation = partitioner, relation
        self._branch, self._counted = branch, counted
        self._holdings = partitioner.holdings
        self._stages = walk.pipeline(branch.input)
        self._variables = Variables(branch)
        self._anchor = self._choose_anchor()

    def run(self, pivot: str | None) -> SplitBranch:
        segments = [_Segment(0, [pivot], joins=True)] if pivot else self._cut()
        stops = [*(each.start for each in segments[1:]), len(self._stages)]
        transits = []
        lead: Sequence[Operator] = ()
        last = replace(self._branch, input=self._stages[0], replan=None, prefixes=())
        for segment, stop in zip(segments, stops, strict=True):
            stages = self._stages[segment.start : stop]
            incoming = self._place(segment, stages, may_spread=not pivot)
            if segment.start:
                transit, lead = self._transit(last, segment, incoming)
                transits.append(transit)

            def name_for(scan: Scan, segment: _Segment = segment) -> str:
                copy = scan.relation, self._indexed(scan, segment.scans.get(id(scan), COPIED))
                self._partitioner.reads[copy] = None
                return local_name(*copy)

            if len(segments) == 1:
                last = with_scans(self._branch, name_for)
            else:
                own = walk.pipeline(rescanned(stages, name_for))[bool(segment.start) :]
                last = replace(last, input=chain([*lead, *own]))
        outputs = self._variables.of_outputs(self._branch.outputs)
        profiles = [self._output_profile(each) for each in outputs]
        key = () if segment.has_hot_values else segment.key
        return SplitBranch(tuple(transits), last, outputs, profiles, key, segment.grain)

    def _indexed(self, scan: Scan, to: Partitioning) -> Partitioning:
        """A large binary input of a recursion is held only as the index that its join needs."""
        holding, operators = self._holdings[scan.relation], list(walk.operators(self._branch.input))
        is_input = bool(self._partitioner.growing) and self._rows(scan) < math.inf
        is_new = to != holding.home and len(holding.columns) == 2 and self._is_large(scan)
        # An aggregate in the body may count a table's duplicates.
        if not is_input or not is_new or any(isinstance(each, Reduce) for each in operators):
            return to
        joins = (each for each in operators if isinstance(each, Join) and outer_scan(each) is scan)
        keys = [scan.columns.index(right) for join in joins for _, right in join.keys]
        hashed = [column for column in keys if column in to.columns]
        return replace(to, index=next(iter(hashed or keys), None))

    def _rows(self, scan: Scan) -> float:
        growing = scan.relation in self._partitioner.growing
        return math.inf if growing else self._holdings[scan.relation].rows

    def _is_large(self, scan: Scan) -> bool:
        return self._rows(scan) > self._partitioner.most_to_copy

    def _choose_anchor(self) -> Scan | None:
        outer = [scan for scan in map(outer_scan, self._stages) if scan]
        enough = min(max(map(self._rows, outer), default=0), FEW_ROWS)
        for stage in self._stages if outer else ():
            if (scan := outer_scan(stage)) and self._rows(scan) >= enough:
                return scan
            if any(map(self._is_large, own_scans(stage))):
                return outer[0]
        return None

    def _columns(self, scan: Scan) -> dict[str, int]:
        """The variables on which a scan can be hashed, and the column of each."""
        names = self._variables.of_columns(scan.columns)
        found: dict[str, int] = {}
        for column in self._holdings[scan.relation].columns:
            if name := names[column]:
                found.setdefault(name, column)
        return found

    def _cut(self) -> list[_Segment]:
        segments = [_Segment(0, list(self._columns(self._anchor)) if self._anchor else [])]
        bound: set[str | None] = set()
        anchored = self._anchor is None
        for place, stage in enumerate(self._stages):
            large = [scan for scan in own_scans(stage) if anchored and self._is_large(scan)]
            for scan in sorted(large, key=self._rows, reverse=True):
                if keys := [name for name in self._columns(scan) if name in bound]:
                    if shared := [name for name in segments[-1].choices if name in keys]:
                        segments[-1].choices, segments[-1].joins = shared, True
                    else:
                        segments.append(_Segment(place, keys, joins=True))
                    break
            anchored |= outer_scan(stage) is self._anchor
            bound.update(self._variables.of_columns(columns_added(stage)))
        return segments

    def _profiles(self, variable: str | None, scans: Sequence[Scan] = ()) -> list[ColumnProfile]:
        """Those of the columns that hold a variable, in some scans or else in all."""
        return [
            self._holdings[scan.relation].columns[columns[variable]]
            for scan in scans or walk.scans(self._branch)
            if variable in (columns := self._columns(scan))
        ]

    def _output_profile(self, variable: str | None) -> ColumnProfile:
        """Nothing is known of a constant or a computed value, so it is taken to be crowded."""
        profiles = self._profiles(variable) if variable else []
        return ColumnProfile(
            min((each.distinct for each in profiles), default=0),
            min((each.grain for each in profiles), default=0),
            not profiles or any(each.crowded for each in profiles),
        )

    def _place(
        self, segment: _Segment, stages: Sequence[Operator], may_spread: bool
    ) -> Partitioning:
        """Decides which copy each scan reads. Gives how the rows that come in must be hashed."""
        scans = [scan for stage in stages for scan in own_scans(stage)]
        least = min(FEW_ROWS, self._partitioner.most_to_copy)
        scans = [each for each in scans if each is self._anchor or self._rows(each) > least]
        if not segment.joins:
            self._stay(segment, scans)
            return COPIED
        key = self._choose_key(segment, may_spread)
        scans = [each for each in scans if self._columns(each).keys() >= set(key)]
        grain = self._partitioner.grain if len(key) == 1 else 0
        hot, spreader = self._hot_values(segment, key, scans) if may_spread else (frozenset(), None)
        for scan in scans:
            columns = tuple(self._columns(scan)[name] for name in key)
            spread = tuple(self._holdings[scan.relation].columns) if scan is spreader else ()
            segment.scans[id(scan)] = Partitioning("hashed", columns, grain, hot, spread)
            self._partitioner.joined.append((scan.relation, segment.scans[id(scan)]))
        if len(key) == 1:
            grains = [each.grain for each in self._profiles(key[0], scans)] or [0]
            self._partitioner.even_grain = min(self._partitioner.even_grain, *grains)
        segment.key, segment.grain, segment.has_hot_values = key, grain, bool(hot)
        return Partitioning("hashed", (), grain, hot, () if spreader or not hot else (0,))

    def _stay(self, segment: _Segment, scans: Sequence[Scan]) -> None:
        """Reads the anchor where it is, and hashes alike what can be."""
        if not (anchor := self._anchor):
            return
        home = segment.scans[id(anchor)] = self._holdings[anchor.relation].home
        names = self._variables.of_columns(anchor.columns)
        key = tuple(filter(None, (names[column] for column in home.columns)))
        if not key or len(key) < len(home.columns) or home.hot:
            return
        segment.key, segment.grain = key, home.grain
        for scan in scans:
            columns = self._columns(scan)
            if scan is not anchor and columns.keys() >= set(key):
                profiles = (each for name in key for each in self._profiles(name, [scan]))
                if self._is_large(scan) or not any(each.hot for each in profiles):
                    own = tuple(columns[name] for name in key)
                    segment.scans[id(scan)] = replace(home, columns=own)

    def _choose_key(self, segment: _Segment, may_spread: bool) -> tuple[str, ...]:
        at_home: list[str | None] = []
        if self._anchor and not segment.start:
            names = self._variables.of_columns(self._anchor.columns)
            at_home = [names[each] for each in self._holdings[self._anchor.relation].home.columns]

        def rank(name: str) -> tuple[bool, bool, float]:
            profiles = self._profiles(name)
            is_even = not any(each.hot for each in profiles)
            return is_even, at_home == [name], max((p.distinct for p in profiles), default=0)

        best = max(segment.choices, key=rank)
        return (best,) if rank(best)[0] or not may_spread else tuple(segment.choices)

    def _hot_values(
        self, segment: _Segment, key: Sequence[str], scans: Sequence[Scan]
    ) -> tuple[frozenset[int], Scan | None]:
        """The hot values of a join, and the scan that has most of their rows, or None for the rows
        that come in. Those rows are spread out, and the other scans' rows of them are copied."""
        if len(key) > 1:
            return frozenset(), None
        earlier = [scan for stage in self._stages[: segment.start] for scan in own_scans(stage)]

        def weight(scan: Scan | None) -> float:
            profiles = self._profiles(key[0], [scan] if scan else earlier)
            return sum(sum(each.hot.values()) for each in profiles)

        inputs: list[Scan | None] = [*scans, *[None] * bool(earlier)]
        heaviest = max(inputs, key=weight, default=None)
        # A nested plan must see all the rows of its value.
        is_nested = heaviest and not any(outer_scan(each) is heaviest for each in self._stages)
        if not inputs or is_nested or not weight(heaviest):
            return frozenset(), None
        profiles = self._profiles(key[0], [*scans, *earlier])
        return frozenset(value for each in profiles for value in each.hot), heaviest

    def _transit(
        self, before: Project, segment: _Segment, incoming: Partitioning
    ) -> tuple[Transit, Sequence[Operator]]:
        """Ends the segment before this one. Also gives the operators that read its rows."""
        needed = columns_read(self._stages[segment.start :])
        needed.update(variable_names(*self._branch.outputs))
        columns = [name for name in walk.columns(self._stages[segment.start - 1]) if name in needed]
        branch = replace(before, outputs=tuple(map(Variable, columns)))
        name = self._partitioner.transit_name(self._relation)
        names = self._variables.of_columns(columns)
        spread = tuple(range(len(columns))) if incoming.spread else ()
        to = replace(incoming, columns=tuple(map(names.index, segment.key)), spread=spread)
        target = local_name(name, to)
        if self._counted:
            define, lead = with_counts(name, [branch], len(columns)), repeated(target, columns)
        else:
            part: Part = "delta" if self._partitioner.growing else "all"
            define = Define(name, len(columns), Union((branch,)))
            lead = [Scan(target, tuple(columns), part)]
        held = tuple(range(define.arity))
        exchange = Exchange(name, target, to, held, "kept" if self._counted else "harmless")
        return Transit(define, exchange), lead
