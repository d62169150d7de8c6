"""Estimates the size of a grounding before it is built, to refuse one that cannot fit.

Three upper bounds are tried in turn, each tighter and more costly than the last: from the sizes of
tables, from counting the joins of guards, and from counting the groundings.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from deductdb.analysis.rules import atoms_of
from deductdb.analysis.variables import binds
from deductdb.errors import LimitError
from deductdb.execution.memory import MemoryGuard
from deductdb.markov.arguments import Settings
from deductdb.markov.grounding.relations import COUNT_ROWS, Relations
from deductdb.markov.grounding.rules import Body, GroundingRule
from deductdb.syntax import tree
from deductdb.union_find import UnionFind
from deductdb.values.expressions import variable_names

BYTES_PER_LITERAL = 160
"""Peak memory, which is reached while equal ground clauses are merged."""
MAX_CANDIDATES = 10**10
"""The most groundings of one clause that the engine may have to enumerate."""

_MAX_COUNTED = 10**9


@dataclass(slots=True)
class GroundingSize:
    rule: GroundingRule
    candidates: int
    """An upper bound on the groundings that the engine enumerates."""
    groundings: int
    """An upper bound on those that the evidence does not satisfy."""

    @property
    def literals(self) -> int:
        rule = self.rule
        merged = len(rule.template.instances) * _combinations(rule, rule.key)
        width = sum(_listed(rule, literal.listing) for literal in rule.undecided)
        return min(self.groundings, merged) * width

    @property
    def bytes(self) -> int:
        return self.literals * BYTES_PER_LITERAL

    @property
    def quick(self) -> bool:
        return self.candidates <= MAX_CANDIDATES


def room(settings: Settings) -> int:
    return settings.max_memory or MemoryGuard().room()


def rough_size(rule: GroundingRule) -> GroundingSize:
    """An upper bound from the sizes of the tables alone."""
    total = 0
    for body in rule.bodies():
        product, bound = 1, set[str]()
        for atom in atoms_of(body):
            new = set(variable_names(*atom.arguments)) - bound
            most = rule.relations.sizes[atom.predicate]
            if "Instance" not in new:
                most = min(most, _combinations(rule, new))
            product, bound = product * most, bound | new
        total += product
    return GroundingSize(rule, total, total)


def counted_sizes(
    rules: Sequence[GroundingRule], relations: Relations, limit: int
) -> list[GroundingSize]:
    """Bounds that are tightened until they show that the rules fit, or as far as they can be."""
    sizes = [rough_size(rule) for rule in rules]
    for refine in (_count_guards, _count_groundings):
        if _fit(sizes, limit):
            break
        large = [size for size in sizes if not _fit([size], limit // len(sizes))]
        refine(large, relations)
    return sizes


def candidates_within(rules: Sequence[GroundingRule], relations: Relations, most: int) -> bool:
    """Whether grounding would look at no more bindings than this, found without looking at them."""
    sizes = [rough_size(rule) for rule in rules]
    _count_guards([size for size in sizes if size.candidates * len(sizes) > most], relations)
    return sum(size.candidates for size in sizes) <= most


def excess(
    rules: Sequence[GroundingRule], relations: Relations, limit: int
) -> GroundingSize | None:
    """The largest rule, if the rules together do not fit."""
    sizes = counted_sizes(rules, relations, limit)
    if _fit(sizes, limit):
        return None
    return max(sizes, key=lambda size: (not _fit([size], limit), size.bytes))


def check_fit(rules: Sequence[GroundingRule], relations: Relations, limit: int) -> None:
    if size := excess(rules, relations, limit):
        raise too_large(size, size.bytes, limit)


def too_large(size: GroundingSize, needed: int, limit: int) -> LimitError:
    count = f"{'up to ' * (size.groundings == size.candidates)}{size.groundings:,} groundings"
    if not size.quick:
        reason = f"at most {MAX_CANDIDATES:,} can be looked at"
    else:
        reason = f"they need {show_bytes(needed)}, and all formulas have {show_bytes(limit)}"
    return LimitError(
        f"the network is too large: this formula has {count}; {reason}",
        size.rule.template.example.statement.position,
        "put a closed predicate in its condition, close its predicates, or use fewer constants",
    )


def show_bytes(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"


def _fit(sizes: Sequence[GroundingSize], limit: int) -> bool:
    return all(size.quick for size in sizes) and sum(size.bytes for size in sizes) <= limit


def _combinations(rule: GroundingRule, names: Sequence[str] | set[str]) -> int:
    domains = rule.relations.world.domains
    return math.prod(len(domains[rule.types[name]]) for name in names if name in rule.types)


def _listed(rule: GroundingRule, listing: Body | None) -> int:
    return 1 if listing is None else _combinations(rule, set(binds(*listing)) - set(rule.key))


def _count_guards(sizes: Sequence[GroundingSize], relations: Relations) -> None:
    """Counts each join of guards, and multiplies instead of forming their product."""
    plans = [
        [
            (
                _combinations(size.rule, size.rule.unguarded(alternative)),
                [relations.define([COUNT_ROWS], [join]) for join in _joins(size.rule, alternative)],
            )
            for alternative in size.rule.alternatives
        ]
        for size in sizes
    ]
    counts = relations.solve([atom for plan in plans for _, atoms in plan for atom in atoms])
    for size, plan in zip(sizes, plans, strict=True):
        size.candidates = size.groundings = sum(
            free * math.prod(int(counts[atom.predicate][0][0]) for atom in atoms)
            for free, atoms in plan
        )


def _joins(rule: GroundingRule, alternative: Body) -> list[Body]:
    """The guards and their equations, in groups that share no variable."""
    literals: list[tree.Atom | tree.Condition] = [*rule.guards(alternative), *rule.equations]
    groups = UnionFind()
    for place, literal in enumerate(literals):
        terms = (literal.test,) if isinstance(literal, tree.Condition) else literal.arguments
        groups.union(place, *variable_names(*terms))
    joins: dict[Hashable, Body] = {}
    for place, literal in enumerate(literals):
        joins.setdefault(groups[place], []).append(literal)
    return list(joins.values())


def _count_groundings(sizes: Sequence[GroundingSize], relations: Relations) -> None:
    sizes = [size for size in sizes if size.candidates <= _MAX_COUNTED]
    atoms = [relations.define([COUNT_ROWS], size.rule.bodies()) for size in sizes]
    counts = relations.solve(atoms)
    for size, atom in zip(sizes, atoms, strict=True):
        size.groundings = int(counts[atom.predicate][0][0])
