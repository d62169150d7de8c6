"""How each formula's count changes when one variable of the data takes another value.

That is all that pseudo-likelihood needs. With every other variable fixed, a ground clause is either
decided or a unit clause. So each literal gets an aggregate query, which counts for each of its
atoms the groundings that the atom decides. The result grows with the atoms, not the groundings.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import sparse

from deductdb.markov.arrays import Array, Matrix, distinct_rows, joined, matrix, ranks
from deductdb.markov.grounding.grounder import Grounder, Groundings
from deductdb.markov.grounding.rules import Body, GroundingRule, UnknownLiteral, negated
from deductdb.markov.grounding.world import TRUE, World
from deductdb.syntax import tree
from deductdb.values.expressions import Call, Expression, variable_names

_MAX_BODIES = 64
_Pair = tuple[str, Expression, Expression]
"""A type, and two arguments that have it."""


@dataclass(frozen=True, slots=True)
class FlipCounts:
    """Of one predicate. A variable that decides no grounding is left out."""

    atoms: Array
    """Their keys, ascending."""
    gains: Matrix
    """For each atom and soft formula: the count with the atom true, less that with it false.

    In a `!` block, only the difference between two atoms' rows has a meaning.
    """
    held: Array
    """The same for all hard formulas together."""


@dataclass(frozen=True, slots=True)
class CountDifferences:
    """How the formulas' counts change when one variable takes another value.

    Values that would break a hard clause are left out.
    """

    differences: Matrix
    """A row for each value, variable by variable: the change in each formula's count."""
    lengths: Array
    """The number of rows of each variable."""
    repeats: Array
    """How many variables with identical rows each one stands for."""

    def of_formulas(self, kept: Array) -> "CountDifferences":
        """As if the other formulas had no weight."""
        return replace(self, differences=sparse.csr_array(self.differences.multiply(kept)))


def count_differences(grounder: Grounder, predicates: Sequence[str]) -> list[CountDifferences]:
    counts = flip_counts(grounder, predicates)
    return [_differences(grounder.world, name, each) for name, each in counts.items()]


def flip_counts(grounder: Grounder, predicates: Sequence[str]) -> dict[str, FlipCounts]:
    rules = [
        pivoted
        for name in predicates
        for rule in grounder.rules_hiding([name])
        if not rule.template.example.exclusive
        for pivoted in _pivoted_rules(rule)
    ]
    parts = grounder.ground(rules)
    own = {name: [part for part in parts if name in part.rule.hidden] for name in predicates}
    return {name: _summed(grounder, name, each) for name, each in own.items() if each}


def _pivoted_rules(rule: GroundingRule) -> Iterator[GroundingRule]:
    """For each literal, the *pivot*, a rule for the groundings that its atom alone decides."""
    for place, literal in enumerate(rule.undecided):
        listing, arguments = rule.atoms_of_literal(literal)
        pivot = UnknownLiteral(literal.predicate, literal.positive, arguments)
        if literal.predicate in rule.relations.world.candidates:
            listing.append(rule.relations.candidate(literal.predicate, arguments))
        alternatives = [listing]
        for other_place, other in enumerate(rule.undecided):
            if other is not literal or literal.listing is not None:
                split = len(alternatives) < _MAX_BODIES
                cases = _leaves_it_to(rule, pivot, other, other_place < place, split)
                alternatives = [[*one, *case] for one, case in product(alternatives, cases)]
        if alternatives:
            pivoted = copy(rule)
            pivoted.alternatives, pivoted.undecided = alternatives, [pivot]
            pivoted.key = variable_names(rule.instance, *arguments)
            yield pivoted


def _leaves_it_to(
    rule: GroundingRule, pivot: UnknownLiteral, other: UnknownLiteral, earlier: bool, split: bool
) -> list[Body]:
    """The disjoint cases in which another literal of the same predicate lets the pivot decide.

    Either it is about another variable and false in the data, or it is about the pivot's variable
    and neither makes the clause a tautology nor is the literal that counts this grounding.
    """
    relations, name = rule.relations, pivot.predicate
    signature = relations.world.model.signatures[name]
    everywhere = range(len(signature.types))
    shared = [place for place in everywhere if place not in signature.exclusive]

    def pairs(arguments: Sequence[Expression], places: Sequence[int]) -> list[_Pair]:
        every = ((signature.types[p], pivot.arguments[p], arguments[p]) for p in places)
        return [(kind, one, two) for kind, one, two in every if one != two]

    def satisfied(arguments: Sequence[Expression]) -> tree.Literal:
        true = relations.true(name, arguments)
        return true if other.positive else tree.Negation((true,))

    def clashes(arguments: Sequence[Expression]) -> Body | None:
        """When the literal is about the pivot's variable, and rules out the grounding."""
        if other.positive:
            repeated = earlier or not pivot.positive
            return _equal(pairs(arguments, everywhere)) if repeated else None
        if earlier or pivot.positive:
            return _equal(pairs(arguments, shared))
        if differing := pairs(arguments, signature.exclusive):
            return [*_equal(pairs(arguments, shared)), _unequal(differing)]
        return None

    if other.listing is None and not other.positive and split:
        # Stated without negation, the true atoms bind the literal's variables.
        apart, cases = pairs(other.arguments, shared), []
        if apart:
            cases.append([relations.true(name, other.arguments), _unequal(apart)])
        if not earlier and not pivot.positive:
            cases.append([relations.same(*pair) for pair in pairs(other.arguments, everywhere)])
        return cases
    body: Body = []
    listing, arguments = rule.atoms_of_literal(other)
    if apart := pairs(arguments, shared):
        body.append(_none([*listing, satisfied(arguments), _unequal(apart)]))
    listing, arguments = rule.atoms_of_literal(other)
    if (clash := clashes(arguments)) is not None:
        if not listing and not clash:
            return []
        body.append(_none([*listing, *clash]))
    return [body]


def _equal(pairs: Sequence[_Pair]) -> Body:
    return [tree.Condition(Call("=", (one, other))) for _, one, other in pairs]


def _unequal(pairs: Sequence[_Pair]) -> tree.Literal:
    return _none(_equal(pairs))


def _none(body: Body) -> tree.Literal:
    return negated(body[0]) if len(body) == 1 else tree.Negation(tuple(body))


def _summed(grounder: Grounder, name: str, parts: Sequence[Groundings]) -> FlipCounts:
    literals = joined(part.literals for part in parts)
    atoms = grounder.world.whole_blocks(name, np.unique(literals >> 1))
    gains = matrix(
        np.searchsorted(atoms, literals >> 1),
        joined(part.sources for part in parts),
        (len(atoms), len(grounder.sources)),
        joined(part.counts for part in parts) * (2 * (literals & 1) - 1),
    )
    hard = np.array([source.statement.hard for source in grounder.sources], np.int64)
    return FlipCounts(atoms, sparse.csr_array(gains @ grounder.shares()), gains @ hard)


def _differences(world: World, name: str, counts: FlipCounts) -> CountDifferences:
    true = world.truth(name, counts.atoms) == TRUE
    if world.model.signatures[name].exclusive:
        variables = ranks(world.block_keys(name, counts.atoms))[1]
        current = np.flatnonzero(true)[np.argsort(variables[true])][variables]
        others = np.flatnonzero(~true & (counts.held >= counts.held[current]))
        others = others[np.argsort(variables[others], kind="stable")]
        differences = counts.gains[others] - counts.gains[current[others]]
    else:
        variables, signs = np.arange(len(true)), np.where(true, -1, 1)
        others = np.flatnonzero(signs * counts.held >= 0)
        differences = sparse.csr_array(counts.gains[others].multiply(signs[others, None]))
    differences.eliminate_zeros()

    # Most variables have one other value, and most of those the same row.
    lengths = np.bincount(variables[others])
    single = lengths[variables[others]] == 1
    singles, lengths = differences[single], lengths[lengths > 1]
    examples, kinds = distinct_rows(singles)
    return CountDifferences(
        sparse.vstack([singles[examples], differences[~single]], "csr"),
        joined([np.ones(len(examples), np.int64), lengths]),
        joined([np.bincount(kinds), np.ones(len(lengths), np.int64)]),
    )
