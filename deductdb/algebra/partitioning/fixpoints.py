"""Partitions a recursion.

    live(V, P) :- live(V, Q), flow(P, Q), not def(V, P).

Here V is a *pivot*: every rule carries it unchanged from the body to the head. Each worker takes
the rows of its own values of V to their fixpoint, and no row is exchanged.

Any other recursion runs in rounds. Each relation has a *home* copy, hashed as most of its joins
need it, which drops the rows that are not new. The new ones go on to its other copies before the
next round begins, so that all copies have the same delta, as semi-naive evaluation requires.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.partitioning.branches import BranchPartitioner, at_even_grain
from deductdb.algebra.partitioning.defines import all_rows, grouping_columns, over
from deductdb.algebra.partitioning.exchange import (
    Copy,
    Exchange,
    Holding,
    Partitioning,
    Superstep,
    even_partitioning,
    local_name,
)
from deductdb.algebra.partitioning.pipelines import Variables, outer_scan
from deductdb.algebra.plan import TCPO, Define, Fixpoint, Join, Project, Scan, Union
from deductdb.immutable import immutable
from deductdb.values.expressions import Variable
from deductdb.values.names import generated

MOST_ROWS_FOR_PIVOT = 20_000_000
"""A pivot is worth copying relations of up to so many rows."""
FEWEST_HOT_ROWS = 500
"""Fewer rows than this are no burden to one worker."""

_Rules = Sequence[tuple[str, Project]]
_Pivots = dict[str, set[int]]


@immutable
class PartitionedFixpoint:
    reads: tuple[Copy, ...]
    """The copies of earlier relations."""
    homes: Mapping[str, Partitioning]
    seeding: tuple[Exchange, ...]
    """Bring each relation's first rows from where they are."""
    local: Fixpoint | None = None
    """With a pivot, what each worker runs alone."""
    copying: tuple[Exchange, ...] = ()
    """Begin each round, by sending each home's delta to the relation's other copies."""
    supersteps: tuple[Superstep, ...] = ()
    """The rest of a round."""


def partition_fixpoint(
    step: Fixpoint, holdings: Mapping[str, Holding], exchanges: bool = False
) -> PartitionedFixpoint:
    """The holdings of its own relations are those of their seeds, and each has a group column.

    With `exchanges`, no relation is copied, and no pivot is used.
    """
    seeds = {each.relation: each for each in step.seeds}
    # Naive evaluation repeats the rules of the seeds, to no effect.
    rules = [
        (define.relation, branch)
        for define in step.rounds
        for branch in walk.branches(define)
        if isinstance(branch, Project) and any(s.relation in seeds for s in walk.scans(branch))
    ]
    # A best value changes, so it cannot say where its row belongs.
    own = {
        name: replace(holdings[name], columns={c: holdings[name].columns[c] for c in columns})
        for name, columns in zip(seeds, map(grouping_columns, step.seeds), strict=True)
    }
    known = {**holdings, **own}
    if not exchanges and (pivots := _pivots(rules, known, seeds)):
        found = at_even_grain(lambda grain: _with_pivots(step, rules, known, pivots, grain))
        copied = (holdings[name].rows for name, to in found.reads if to.repeats_rows)
        if max(copied, default=0) <= MOST_ROWS_FOR_PIVOT:
            return found
    most_to_copy = 0 if exchanges else None
    return at_even_grain(lambda grain: _in_rounds(step, rules, known, grain, most_to_copy))


def tcpo_fixpoint(name: str, closure: TCPO) -> Fixpoint:
    """With copied edges, paths grow at their ends and their first column is a pivot. With
    partitioned edges they grow at their starts, where the edges into each value are."""
    edges, delta = closure.edges.relation, ("M", "Y") if closure.partitioned else ("X", "M")
    other = Scan(edges, ("X", "N") if closure.partitioned else ("N", "Y"))
    join = Join(Scan(name, delta, "delta"), other, (("M", "N"),))
    rule = Project(join, (Variable("X"), Variable("Y")))
    seed = Define(name, 2, Union((all_rows(edges, 2),)))
    return Fixpoint((seed,), (Define(name, 2, Union((rule,))),))


def _pivots(
    rules: _Rules, holdings: Mapping[str, Holding], members: Mapping[str, Define]
) -> dict[str, int] | None:
    """A column of each relation, such that every rule has one variable in all of those columns."""
    scans = (scan for _, branch in rules for scan in walk.scans(branch))
    inputs = {scan.relation for scan in scans} | members.keys()
    may_grow = sum(holdings[name].rows for name in inputs) >= FEWEST_HOT_ROWS
    atoms = []
    for head, branch in rules:
        variables = Variables(branch)
        outer = filter(None, map(outer_scan, walk.pipeline(branch.input)))
        if not any(scan.relation in members for scan in outer):
            return None
        own = (scan for scan in walk.scans(branch) if scan.relation in members)
        body = [(scan.relation, variables.of_columns(scan.columns)) for scan in own]
        atoms.append([(head, variables.of_outputs(branch.outputs)), *body])

    def narrowed(choices: _Pivots) -> _Pivots | None:
        before = None
        while before != choices:
            before, choices = choices, dict(choices)
            for rule in atoms:
                shared = set.intersection(*({names[c] for c in choices[r]} for r, names in rule))
                for relation, names in rule:
                    kept = (c for c in choices[relation] if names[c] and names[c] in shared)
                    choices[relation] = set(kept)
        return choices if all(choices.values()) else None

    choices = narrowed(
        {
            name: {c for c, p in holdings[name].columns.items() if not (p.dominated and may_grow)}
            for name in members
        }
    )
    for name in members:
        if choices and len(choices[name]) > 1:
            columns = holdings[name].columns
            ranked = sorted(choices[name], key=lambda column: (-columns[column].distinct, column))
            choices = next(filter(None, (narrowed(choices | {name: {c}}) for c in ranked)), None)
    return {name: min(columns) for name, columns in choices.items()} if choices else None


def _with_pivots(
    step: Fixpoint,
    rules: _Rules,
    holdings: Mapping[str, Holding],
    pivots: Mapping[str, int],
    grain: int,
) -> tuple[PartitionedFixpoint, BranchPartitioner]:
    own = {
        name: replace(holdings[name], columns={column: holdings[name].columns[column]})
        for name, column in pivots.items()
    }
    partitioner = BranchPartitioner({**holdings, **own}, grain, pivots)
    homes = {name: Partitioning("hashed", (column,), grain) for name, column in pivots.items()}
    branches = defaultdict(list)
    for head, branch in rules:
        pivot = Variables(branch).of_outputs(branch.outputs)[pivots[head]]
        branches[head].append(partitioner.split(head, branch, pivot=pivot).last)
    seeding, seeds, rounds = [], [], []
    for seed in step.seeds:
        name, home = seed.relation, local_name(seed.relation, homes[seed.relation])
        target = local_name(generated(name, "seeds"), homes[name])
        seeding.append(_seeding(seed, holdings[name], homes[name], target))
        seeds.append(replace(over(seed, [all_rows(target, seed.arity)]), relation=home))
        if branches[name]:
            rounds.append(replace(over(seed, branches[name]), relation=home))
    local = replace(step, seeds=tuple(seeds), rounds=tuple(rounds))
    reads = tuple(copy for copy in partitioner.reads if copy[0] not in homes)
    return PartitionedFixpoint(reads, homes, tuple(seeding), local), partitioner


def _seeding(seed: Define, holding: Holding, home: Partitioning, target: str) -> Exchange:
    source = local_name(seed.relation, holding.home)
    return Exchange(source, target, home, tuple(range(seed.arity)), "kept")


def _homes(
    rules: _Rules, partitioner: BranchPartitioner, members: Sequence[str]
) -> dict[str, Partitioning]:
    for head, branch in rules:
        partitioner.split(head, branch)
    votes = Counter(copy for copy in partitioner.joined if not copy[1].repeats_rows)
    homes: dict[str, Partitioning] = {}
    for (name, partitioning), _ in votes.most_common():
        homes.setdefault(name, partitioning)
    for name in members:
        even = even_partitioning(partitioner.holdings[name].columns)
        homes.setdefault(name, replace(even, grain=min(even.grain, partitioner.grain)))
    return {name: homes[name] for name in members}


def _in_rounds(
    step: Fixpoint,
    rules: _Rules,
    holdings: Mapping[str, Holding],
    grain: int,
    most_to_copy: int | None,
) -> tuple[PartitionedFixpoint, BranchPartitioner]:
    seeds = {each.relation: each for each in step.seeds}
    homes = _homes(rules, BranchPartitioner(holdings, grain, seeds, most_to_copy), list(seeds))
    at_home = {name: replace(holdings[name], home=home) for name, home in homes.items()}
    partitioner = BranchPartitioner({**holdings, **at_home}, grain, seeds, most_to_copy)
    defines: defaultdict[int, list[Define]] = defaultdict(list)
    exchanges: defaultdict[int, list[Exchange]] = defaultdict(list)
    ends: defaultdict[tuple[int, str, bool], list[Project]] = defaultdict(list)
    for head, branch in rules:
        split = partitioner.split(head, branch)
        for number, transit in enumerate(split.transits):
            defines[number].append(transit.define)
            exchanges[number].append(transit.exchange)
        ends[len(split.transits), head, split.delivers(homes[head])].append(split.last)

    def exchange(name: str, source: str, to: Partitioning) -> Exchange:
        columns = tuple(range(seeds[name].arity))
        return Exchange(source, local_name(name, to), to, columns, "dropped")

    for (number, name, is_delivered), branches in ends.items():
        target = local_name(name, homes[name]) if is_delivered else generated(name, "outbox")
        defines[number].append(replace(over(seeds[name], branches), relation=target))
        if not is_delivered:
            exchanges[number].append(exchange(name, target, homes[name]))
    found = PartitionedFixpoint(
        tuple(copy for copy in partitioner.reads if copy[0] not in homes),
        homes,
        tuple(
            _seeding(seeds[name], holdings[name], home, local_name(name, home))
            for name, home in homes.items()
        ),
        copying=tuple(
            exchange(name, local_name(name, homes[name]), to)
            for name, to in partitioner.reads
            if name in homes and to != homes[name]
        ),
        supersteps=tuple(
            Superstep(tuple(defines[n]), tuple(exchanges[n])) for n in sorted(defines)
        ),
    )
    return found, partitioner
