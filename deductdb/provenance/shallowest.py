"""Picks the shallowest proof in an AND-OR graph, by Knuth's generalised Dijkstra algorithm."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from deductdb.provenance.tree import Proof

Proofs = tuple[Proof, ...]
"""The premises that one literal adds. A helper predicate is replaced by its own premises."""


@dataclass(eq=False, slots=True)
class Derivation:
    """An AND node: it proves a subgoal from all that it `needs`, and adds `levels` of depth."""

    needs: Sequence["Subgoal"]
    levels: int
    build: Callable[[list[Proofs]], Proofs]
    """Takes the proofs of what it needs."""
    suffices: Callable[[int], bool] | None = None
    """Is told the place of each need as it is proved. Once it is true, the rest are not needed."""


@dataclass(eq=False, slots=True)
class Subgoal:
    """An OR node: any one of its derivations proves it."""

    derivations: list[Derivation] = field(default_factory=list)


def prove(goal: Subgoal) -> Proofs | None:
    """Among equally shallow proofs it takes the smallest, and among those the first."""
    chosen = _choose(_under(goal, lambda subgoal: subgoal.derivations), goal)
    if goal not in chosen:
        return None
    used = set(_under(goal, lambda subgoal: [chosen[subgoal]]))
    proofs: dict[Subgoal, Proofs] = {}
    for subgoal, derivation in chosen.items():
        if subgoal in used:
            proofs[subgoal] = derivation.build([proofs[each] for each in derivation.needs])
    return proofs[goal]


def _under(goal: Subgoal, derivations_of: Callable[[Subgoal], list[Derivation]]) -> list[Subgoal]:
    subgoals, seen = [goal], {goal}
    for subgoal in subgoals:
        for needed in (
            needed for derivation in derivations_of(subgoal) for needed in derivation.needs
        ):
            if needed not in seen:
                seen.add(needed)
                subgoals.append(needed)
    return subgoals


def _choose(subgoals: list[Subgoal], goal: Subgoal) -> dict[Subgoal, Derivation]:
    """The best derivation of each subgoal, in an order that puts premises first."""
    derivations = [
        (subgoal, derivation) for subgoal in subgoals for derivation in subgoal.derivations
    ]
    missing = [len(derivation.needs) for _, derivation in derivations]
    waiting = defaultdict(list)
    proved: dict[int, list[Subgoal]] = defaultdict(list)
    for number, (_, derivation) in enumerate(derivations):
        for place, needed in enumerate(derivation.needs):
            waiting[needed].append((number, place))
    # A size is a float, since with shared proofs it can double at every level.
    ready = [
        (derivation.levels, 1.0, number)
        for number, (_, derivation) in enumerate(derivations)
        if not derivation.needs
    ]
    heapq.heapify(ready)
    chosen: dict[Subgoal, Derivation] = {}
    costs: dict[Subgoal, tuple[int, float]] = {}
    while ready and goal not in chosen:
        depth, size, number = heapq.heappop(ready)
        subgoal, derivation = derivations[number]
        if subgoal in chosen:
            continue
        chosen[subgoal], costs[subgoal] = derivation, (depth, size)
        for other, place in waiting[subgoal]:
            derivation = derivations[other][1]
            missing[other] -= 1
            if derivation.suffices and missing[other] > 0:
                proved[other].append(subgoal)
                if derivation.suffices(place):
                    derivation.needs, missing[other] = proved[other], 0
            if not missing[other]:
                depths, sizes = zip(*map(costs.__getitem__, derivation.needs), strict=True)
                heapq.heappush(ready, (max(depths) + derivation.levels, sum(sizes) + 1, other))
    return chosen
