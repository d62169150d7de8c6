"""Ground networks for training, in which some predicates of a database count as unknown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from deductdb.markov.arrays import Array, Matrix, matrix
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.network import Network
from deductdb.markov.grounding.rules import Body, GroundingRule
from deductdb.markov.grounding.world import TRUE
from deductdb.markov.inference.graph import GraphLayout, build_graph


@dataclass(frozen=True, slots=True)
class TrainingNetwork:
    layout: GraphLayout
    state: Array
    """The state that the training database describes."""
    features: Matrix
    """For each clause of the graph, its share of each formula's weight."""


def conditional_network(grounder: Grounder, hidden: Sequence[str]) -> TrainingNetwork:
    return _example(grounder, grounder.network(grounder.ground(grounder.rules_hiding(hidden))))


def pseudolikelihood_networks(
    grounder: Grounder, predicates: Sequence[str]
) -> Iterator[TrainingNetwork]:
    """A network for each predicate, with every clause that flipping one variable can affect."""
    rules = [rule for name in predicates for rule in grounder.rules_hiding([name])]
    for rule in rules:
        _keep_pivotal(rule)
    parts = grounder.ground(rules)
    for name in predicates:
        if own := [part for part in parts if name in part.rule.hidden]:
            yield _example(grounder, grounder.network(own))


def _keep_pivotal(rule: GroundingRule) -> None:
    """Drops the groundings that the negations of two different false atoms satisfy.

    No single flip changes those. Nearly all atoms are false, so this leaves few groundings of a
    formula such as transitivity.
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


def _example(grounder: Grounder, network: Network) -> TrainingNetwork:
    world, layout = grounder.world, build_graph(network)
    values = np.zeros(len(network.atoms), bool)
    for name, part in world.split(network.atoms):
        values[part] = world.truth(name, network.atoms[part]) == TRUE
    sources, statements = grounder.sources, grounder.statements
    shares = [source.share * (not source.statement.hard) for source in sources[: len(statements)]]
    shape = (len(sources), len(world.model.statements))
    owned = matrix(np.arange(len(statements)), statements, shape, np.array(shares, float))
    return TrainingNetwork(layout, layout.state(values), network.counts[layout.clauses] @ owned)
