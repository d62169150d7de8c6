"""Lazy grounding of the clauses that have too many groundings, as in LazySAT.

Nearly all atoms are false, and a false atom satisfies every clause that negates it. So a clause is
grounded only where the atoms that it negates are *active*: true, or found by inference to be likely
enough. Transitivity then has groundings for the likely pairs, and not for every triple.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Protocol

import numpy as np

from deductdb.markov.arguments import Settings
from deductdb.markov.arrays import Array, contains, joined
from deductdb.markov.grounding.grounder import Grounder, Groundings
from deductdb.markov.grounding.network import Network
from deductdb.markov.grounding.rules import Body, GroundingRule, UnknownLiteral
from deductdb.markov.grounding.size_estimates import (
    BYTES_PER_LITERAL,
    GroundingSize,
    counted_sizes,
    rough_size,
    too_large,
)
from deductdb.values.expressions import Variable

MAX_LITERALS = 4_000_000
"""A densely linked network with more literals than this is too large to sample."""
_SMALL_SHARE = 16
"""A clause with less than this part of the literals that are allowed is never deferred."""
DENSE = 32
"""Literals for each atom. A sparser network may well have an exact solution."""
SLICE = 1_500_000
"""The literals that are grounded and merged at a time."""
BYTES_PER_KEPT_LITERAL = 14
_BYTES_PER_ATOM = 200


class GrowingGrounding(Protocol):
    """What inference asks of a lazy grounding. See `LazyGrounding`."""

    triggers: Array
    negligible: float

    def activate(self, atoms: Array) -> Iterator[Network]: ...


@dataclass(frozen=True, slots=True)
class DeferredClauses:
    templates: list[int]
    """Their places among the grounder's templates."""
    atoms: Array
    """All unknown atoms of their predicates, and those that other clauses link to them."""
    linked: Network
    """Those other clauses."""


def ground_or_defer(
    grounder: Grounder, query: Array, whole: Collection[str]
) -> tuple[Network, DeferredClauses | None]:
    """As `Grounder.blanket`, unless that is too large. Then the network is the part that is apart
    from the large clauses, and those are left for lazy grounding if the query needs them.
    """
    if network := grounder.blanket_if(query, whole, lambda rules: not oversized(grounder, rules)):
        return network, None
    world, rules = grounder.world, grounder.undecided_rules()
    large = oversized(grounder, rules)
    names = {x.predicate for size in large for x in size.rule.undecided}
    if (needed := sum(map(world.unknown_count, names)) * _BYTES_PER_ATOM) > grounder.room:
        raise too_large(max(large, key=lambda size: size.literals), needed, grounder.room)
    deferred = [size.rule for size in large]
    network = grounder.network(grounder.ground([rule for rule in rules if rule not in deferred]))
    touched = np.sort(joined(map(world.unknown_keys, names)))
    atoms, linked = linked_to(touched, network)
    if not contains(atoms, query).any():
        return network, None
    templates = [grounder.templates.index(rule.template) for rule in deferred]
    return network.over(~linked), DeferredClauses(templates, atoms, network.over(linked))


def linked_to(touched: Array, network: Network) -> tuple[Array, Array]:
    """These atoms with all that the network links to them, and a mask of those among its own."""
    linked = network.reached_from(contains(touched, network.atoms))
    return np.union1d(touched, network.atoms[linked]), linked


def oversized(
    grounder: Grounder, rules: Sequence[GroundingRule], scale: int = 1
) -> list[GroundingSize]:
    """The rules to defer, so that the others can be grounded in full.

    `scale` multiplies the number of literals that is allowed.
    """
    allowed = min(scale * MAX_LITERALS, grounder.room // BYTES_PER_LITERAL)
    sizes = counted_sizes(rules, grounder.relations, allowed * BYTES_PER_LITERAL)

    def degree(place: int) -> float:
        return _degree(sizes[place]) / _block_size(sizes[place].rule)

    places = to_defer([size.literals for size in sizes], degree, grounder.room, scale)
    return [sizes[place] for place in places]


def to_defer(
    literals: Sequence[int], degree: Callable[[int], float], room: int, scale: int = 1
) -> list[int]:
    """The places of the clauses to defer, given each one's literals in all and for an atom."""
    fitting = room // BYTES_PER_LITERAL
    allowed = min(scale * MAX_LITERALS, fitting)
    large = [place for place, count in enumerate(literals) if count > allowed // _SMALL_SHARE]
    if sum(literals) > fitting:
        return large
    dense = [place for place in large if degree(place) > DENSE]
    return dense if sum(literals[place] for place in dense) > allowed else []


def negligible_chance(weights: Array, degree: float, error: float) -> float:
    """The groundings that are left out should move no probability by more than the error.

    Each negates two inactive atoms. Its pull on a third is of the order of their product. It
    makes either of the two less probable still, unless its weight is negative.
    """
    pulls = np.expm1(-weights.clip(-30)) * max(degree, 1)
    if not pulls.any():
        return error
    return min(error, math.sqrt(error / np.abs(pulls).sum()), 0.1 / max(pulls.clip(0).sum(), 1))


def _degree(size: GroundingSize) -> float:
    """The mean number of an unknown atom's literals in each clause of the template."""
    rule = size.rule
    atoms = sum(map(rule.unknown_count, {x.predicate for x in rule.undecided}))
    return size.literals / max(atoms, 1) / len(rule.template.instances)


def _block_size(rule: GroundingRule) -> int:
    world = rule.relations.world
    return max(
        math.prod(world.shape(name)[place] for place in world.model.signatures[name].exclusive)
        for name in (x.predicate for x in rule.undecided)
    )


class LazyGrounding:
    """Gives each grounding of the deferred clauses once, when it first becomes needed.

    For marginals, that is when all but one of its negated atoms are active, so that the last one's
    probability is right too. For the best world it is when all are: the rest are true in it. A
    clause of negative weight gains by being false, so there it is grounded in full.
    """

    def __init__(
        self, grounder: Grounder, deferred: DeferredClauses, settings: Settings, marginal: bool
    ) -> None:
        self._grounder, self._settings, self._marginal = grounder, settings, marginal
        world, relations = grounder.world, grounder.relations
        templates = (grounder.templates[place] for place in deferred.templates)
        self._done: dict[GroundingRule, list[Body]] = {
            GroundingRule(template, relations, ()): [] for template in templates
        }
        """For each rule, the options that its earlier groundings met."""
        self._active = {
            x.predicate: world.true[x.predicate] for r in self._done for x in self._negated(r)
        }
        self.triggers = np.sort(joined(map(world.unknown_keys, self._active)))
        """The atoms that can be activated."""
        self.negligible = min(map(self._negligible, self._done))
        """An atom that is less probable than this need not be active."""
        self._used = 0
        self._clauses = 0

    def activate(self, atoms: Array) -> Iterator[Network]:
        """The groundings that these further atoms need, a slice at a time."""
        world, relations = self._grounder.world, self._grounder.relations
        grown = dict(world.split(atoms))
        for name, span in grown.items():
            self._active[name] = np.concatenate([self._active[name], world.rows(name, atoms[span])])
        tables = {name: relations.register(rows) for name, rows in self._active.items()}
        for rule, done in self._done.items():
            if done and not (all(done) and any(x.predicate in grown for x in self._negated(rule))):
                continue
            options = self._options(rule, tables)
            fresh = [option for option in options if option not in done]
            if all(options):
                rule.restrict([*done, *fresh])
                del rule.alternatives[: len(done)]
            self._done[rule] = options
            for part in self._in_slices(rule):
                self._clauses += len(part.counts)
                self._settings.report(f"grounding lazily: {self._clauses:,} clauses")
                if len(part.counts):
                    yield self._grounder.network([part])

    def _weights(self, rule: GroundingRule) -> Array:
        sources = (self._grounder.sources[index] for index, _ in rule.template.instances)
        return np.array(
            [np.inf if s.statement.hard else (s.statement.weight or 0) * s.share for s in sources]
        )

    def _negated(self, rule: GroundingRule) -> list[UnknownLiteral]:
        """The literals whose atoms must be active. With none, the rule is grounded in full."""
        negated = [x for x in rule.undecided if not x.positive and x.listing is None]
        lazy = len(negated) > 1 if self._marginal else self._weights(rule).min() >= 0
        return negated if lazy else []

    def _options(self, rule: GroundingRule, tables: dict[str, str]) -> list[Body]:
        relations, negated = rule.relations, self._negated(rule)
        active = [relations.atom(tables[x.predicate], x.arguments) for x in negated]
        if not self._marginal or not negated:
            return [[*active]]
        options: list[Body] = [
            [*active[:spared], *active[spared + 1 :]] for spared in range(len(active))
        ]
        # Two literals may be about one atom.
        for one, other in combinations(negated, 2):
            if one.predicate == other.predicate:
                kinds = relations.world.model.signatures[one.predicate].types
                pairs = zip(kinds, one.arguments, other.arguments, strict=True)
                options.append([relations.same(kind, a, b) for kind, a, b in pairs if a != b])
        return options

    def _negligible(self, rule: GroundingRule) -> float:
        if not self._negated(rule):
            return self._settings.error
        return negligible_chance(
            self._weights(rule), _degree(rough_size(rule)), self._settings.error
        )

    def _in_slices(self, rule: GroundingRule) -> Iterator[Groundings]:
        """Splits the groundings by the constants of one variable, to bound the peak memory."""
        grounder, relations = self._grounder, rule.relations
        cost = BYTES_PER_KEPT_LITERAL if self._marginal else BYTES_PER_LITERAL
        most = max(min(SLICE, grounder.room // (2 * BYTES_PER_LITERAL)), 1)
        [size] = counted_sizes([rule], relations, most * BYTES_PER_LITERAL)
        self._used += size.literals * cost
        if self._used > grounder.room or not size.quick:
            raise too_large(size, self._used, grounder.room)
        names = [name for name in rule.key if name in rule.types]
        if size.literals <= most or not names:
            yield from grounder.ground([rule])
            return
        sizes = {name: len(grounder.world.domains[rule.types[name]]) for name in names}
        name, alternatives = max(sizes, key=sizes.__getitem__), rule.alternatives
        count = min(math.ceil(size.literals / most), sizes[name])
        for first in range(count):
            codes = relations.register(np.arange(first, sizes[name], count)[:, np.newaxis])
            guard = relations.atom(codes, [Variable(name)])
            rule.alternatives = [[guard, *alternative] for alternative in alternatives]
            yield from grounder.ground([rule])
        rule.alternatives = alternatives
