"""Partitions a step without recursion.

    out_degree(X, count()) :- edge(X, Y).

If `edge` is hashed on X, each worker has whole groups, and counts them. If not, each counts what it
has, the counts are hashed on X, and their owners add them up. Sets and windows go the same way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

from deductdb.algebra import walk
from deductdb.algebra.partitioning.branches import (
    BranchPartitioner,
    SplitBranch,
    at_even_grain,
    repeated,
    with_counts,
)
from deductdb.algebra.partitioning.exchange import (
    GATHERED,
    ColumnProfile,
    Copy,
    Exchange,
    Holding,
    Partitioning,
    Superstep,
    even_partitioning,
    local_name,
)
from deductdb.algebra.partitioning.pipelines import chain
from deductdb.algebra.plan import Aggregate, Define, Project, Scan, Union, Values
from deductdb.immutable import immutable
from deductdb.values.aggregates import AGGREGATES, aggregates_in
from deductdb.values.expressions import Variable
from deductdb.values.names import generated


@immutable
class PartitionedDefine:
    reads: tuple[Copy, ...]
    supersteps: tuple[Superstep, ...]
    home: Partitioning
    """Where the supersteps leave the relation."""


def partition_define(
    step: Define, holdings: Mapping[str, Holding], home: Partitioning | None = None
) -> PartitionedDefine:
    """`home` may be `GATHERED`, or `DEALT` to leave each worker's rows and partial groups be."""
    counted = any(each.counts_duplicates for each in aggregates_in(step.functions))
    facts = [each for each in walk.branches(step) if isinstance(each, Values)]
    rules = [each for each in walk.branches(step) if isinstance(each, Project)]

    def make(grain: int) -> tuple[PartitionedDefine, BranchPartitioner]:
        partitioner = BranchPartitioner(holdings, grain)
        splits = [partitioner.split(step.relation, each, counted) for each in rules]
        supersteps = []
        for level in zip_longest(*(each.transits for each in splits)):
            transits = list(filter(None, level))
            defines = tuple(each.define for each in transits)
            supersteps.append(Superstep(defines, tuple(each.exchange for each in transits)))
        local = over(step, [*facts, *(each.last for each in splits)])
        to = home if home or facts else _delivered(step, splits)
        if to and to != GATHERED:
            supersteps.append(Superstep((replace(local, relation=local_name(step.relation, to)),)))
        else:
            to = home or _even(step, splits)
            supersteps += _merging(local, to, counted)
        return PartitionedDefine(tuple(partitioner.reads), tuple(supersteps), to), partitioner

    return at_even_grain(make)


def over(step: Define, branches: Sequence[Project | Values]) -> Define:
    """The same union, aggregate or window over other branches, with no audit and no guard."""
    union = Union(tuple(branches))
    source = Aggregate(union, step.functions) if isinstance(step.source, Aggregate) else union
    return Define(step.relation, step.arity, source, window=step.window)


def all_rows(name: str, width: int) -> Project:
    columns = tuple(map(str, range(width)))
    return Project(Scan(name, columns), tuple(map(Variable, columns)))


def grouping_columns(step: Define) -> Sequence[int]:
    """Rows that agree on these must meet on one worker."""
    if step.window:
        return step.window.partition
    return [column for column, function in enumerate(step.functions) if function is None]


def _delivered(step: Define, splits: Sequence[SplitBranch]) -> Partitioning | None:
    """A partitioning of the result that needs no exchange."""
    if not splits or not splits[0].key:
        return None
    places = {splits[0].outputs[column]: column for column in reversed(grouping_columns(step))}
    if not places.keys() >= set(splits[0].key):
        return None
    found = Partitioning("hashed", tuple(places[name] for name in splits[0].key), splits[0].grain)
    return found if all(each.delivers(found) for each in splits) else None


def _even(step: Define, splits: Sequence[SplitBranch]) -> Partitioning:
    def profile(column: int) -> ColumnProfile:
        profiles = [each.profiles[column] for each in splits]
        return ColumnProfile(
            max((each.distinct for each in profiles), default=0),
            min((each.grain for each in profiles), default=0),
            not profiles or any(each.crowded for each in profiles),
        )

    return even_partitioning({column: profile(column) for column in grouping_columns(step)})


def _merging(step: Define, to: Partitioning, counted: bool) -> list[Superstep]:
    """Each worker shrinks its rows as far as it can alone, and their owners finish the work."""
    name, home = generated(step.relation, "part"), local_name(step.relation, to)
    branches, inbox = walk.branches(step), local_name(name, to)
    functions, window = aggregates_in(step.functions), step.window
    part = Define(name, step.arity, Union(branches))
    if not functions and not window:
        return [
            Superstep((part,), (Exchange(name, home, to, tuple(range(step.arity)), "dropped"),))
        ]
    position = next((b.position for b in branches if isinstance(b, Project) and b.position), None)
    received = replace(all_rows(inbox, step.arity), position=position)
    if window:
        if window.limit and not window.offset and not window.ranks:
            part = replace(part, window=window)
    elif all(each.merge and not each.distinct for each in functions):
        part = replace(step, relation=name)
        merges = tuple(each and AGGREGATES[each].merge for each in step.functions)
        step = replace(step, source=Aggregate(Union(()), merges))
    elif counted:
        part = with_counts(name, branches, step.arity)
        received = replace(received, input=chain(repeated(inbox, walk.columns(received.input))))
    exchange = Exchange(name, inbox, to, tuple(range(part.arity)), "kept")
    last = replace(over(step, [received]), relation=home)
    return [Superstep((part,), (exchange,)), Superstep((last,), first_only=to == GATHERED)]
