"""Picks the shallowest of many ways to prove something, by Knuth's form of Dijkstra's algorithm."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from deductdb.provenance.tree import Proof

Proofs = tuple[Proof, ...]
"""What stands among a rule's premises for one literal: several proofs, where it is a helper."""


@dataclass(eq=False, slots=True)
class Way:
    needs: Sequence["Claim"]
    levels: int
    build: Callable[[list[Proofs]], Proofs]
    """Takes the proofs of what it needs."""


@dataclass(eq=False, slots=True)
class Claim:
    ways: list[Way] = field(default_factory=list)


def prove(goal: Claim) -> Proofs | None:
    """Among equally shallow proofs it takes the smallest, and among those the first."""
    chosen = _choose(_under(goal, lambda claim: claim.ways), goal)
    if goal not in chosen:
        return None
    used = set(_under(goal, lambda claim: [chosen[claim]]))
    proofs: dict[Claim, Proofs] = {}
    for claim, way in chosen.items():
        if claim in used:
            proofs[claim] = way.build([proofs[each] for each in way.needs])
    return proofs[goal]


def _under(goal: Claim, ways_of: Callable[[Claim], list[Way]]) -> list[Claim]:
    claims, seen = [goal], {goal}
    for claim in claims:
        for needed in (needed for way in ways_of(claim) for needed in way.needs):
            if needed not in seen:
                seen.add(needed)
                claims.append(needed)
    return claims


def _choose(claims: list[Claim], goal: Claim) -> dict[Claim, Way]:
    """Each claim comes after those that its way needs."""
    ways = [(claim, way) for claim in claims for way in claim.ways]
    missing = [len(way.needs) for _, way in ways]
    waiting = defaultdict(list)
    for number, (_, way) in enumerate(ways):
        for needed in way.needs:
            waiting[needed].append(number)
    # A size is a float, since with shared proofs it can double at every level.
    ready = [(way.levels, 1.0, number) for number, (_, way) in enumerate(ways) if not way.needs]
    heapq.heapify(ready)
    chosen: dict[Claim, Way] = {}
    costs: dict[Claim, tuple[int, float]] = {}
    while ready and goal not in chosen:
        depth, size, number = heapq.heappop(ready)
        claim, way = ways[number]
        if claim in chosen:
            continue
        chosen[claim], costs[claim] = way, (depth, size)
        for other in waiting[claim]:
            missing[other] -= 1
            if not missing[other]:
                way = ways[other][1]
                depths, sizes = zip(*map(costs.__getitem__, way.needs), strict=True)
                heapq.heappush(ready, (max(depths) + way.levels, sum(sizes) + 1, other))
    return chosen
