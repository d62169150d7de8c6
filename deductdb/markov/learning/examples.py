"""Networks in which some predicates of a training database are hidden."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from deductdb.markov.arrays import Array, Matrix, matrix
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.network import Network
from deductdb.markov.grounding.rules import Body, Rule
from deductdb.markov.grounding.world import TRUE
from deductdb.markov.inference.graph import Layout, lay_out


@dataclass(frozen=True, slots=True)
class Example:
    layout: Layout
    state: Array
    """The one in the database."""
    features: Matrix
    """For each clause of the graph, how much of each statement's weight it has."""


def whole_example(grounder: Grounder, hidden: Sequence[str]) -> Example:
    return _example(grounder, grounder.network(grounder.ground(grounder.rules_hiding(hidden))))


def nearby_examples(grounder: Grounder, predicates: Sequence[str]) -> Iterator[Example]:
    """One for each predicate, with at least the clauses that a change of one variable affects."""
    rules = [rule for name in predicates for rule in grounder.rules_hiding([name])]
    for rule in rules:
        _keep_nearby(rule)
    parts = grounder.ground(rules)
    for name in predicates:
        if own := [part for part in parts if name in part.rule.hidden]:
            yield _example(grounder, grounder.network(own))


def _keep_nearby(rule: Rule) -> None:
    """Drops groundings that the negations of two variables' false atoms satisfy.

    Nearly all atoms are false, so this leaves few groundings of a formula such as transitivity.
    """
    relations = rule.relations
    denied = [x for x in rule.undecided if not x.positive and x.listing is None]
    if len(denied) < 2:
        return
    signature = relations.world.model.signatures[denied[0].predicate]
    places = [place for place in range(len(signature.types)) if place not in signature.exclusive]
    options: list[Body] = [
        [relations.true(x.predicate, x.arguments) for x in denied if x is not spared]
        for spared in denied
    ]
    options += [
        [
            relations.same(signature.types[place], one.arguments[place], other.arguments[place])
            for place in places
            if one.arguments[place] != other.arguments[place]
        ]
        for one, other in combinations(denied, 2)
    ]
    if all(options):
        rule.restrict(options)


def _example(grounder: Grounder, network: Network) -> Example:
    world, layout = grounder.world, lay_out(network)
    values = np.zeros(len(network.atoms), bool)
    for name, part in world.split(network.atoms):
        values[part] = world.truth(name, network.atoms[part]) == TRUE
    sources, statements = grounder.sources, grounder.statements
    shares = [source.share * (not source.statement.hard) for source in sources[: len(statements)]]
    shape = (len(sources), len(world.model.statements))
    owned = matrix(np.arange(len(statements)), statements, shape, np.array(shares, float))
    return Example(layout, layout.state(values), network.counts[layout.clauses] @ owned)
