"""Ground networks for training, in which some predicates of a database count as unknown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deductdb.markov.arrays import Array, Matrix
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.lazy import oversized
from deductdb.markov.grounding.world import TRUE
from deductdb.markov.inference.graph import GraphLayout, build_graph

_LARGEST = 3
"""Belief propagation learns from networks up to this many times too large to sample."""


@dataclass(frozen=True, slots=True)
class TrainingNetwork:
    layout: GraphLayout
    state: Array
    """The state that the training database describes."""
    features: Matrix
    """For each clause of the graph, its share of each formula's weight."""


def can_ground(grounder: Grounder, hidden: Sequence[str]) -> bool:
    """Whether `conditional_network` would be of a size to learn from."""
    return not oversized(grounder, grounder.rules_hiding(hidden), _LARGEST)


def conditional_network(grounder: Grounder, hidden: Sequence[str]) -> TrainingNetwork:
    network = grounder.network(grounder.ground(grounder.rules_hiding(hidden)))
    world, layout = grounder.world, build_graph(network)
    values = np.zeros(len(network.atoms), bool)
    for name, part in world.split(network.atoms):
        values[part] = world.truth(name, network.atoms[part]) == TRUE
    features = network.counts[layout.clauses] @ grounder.shares()
    return TrainingNetwork(layout, layout.state(values), features)


def linking_literals(examples: Sequence[TrainingNetwork]) -> Array:
    """For each formula, the literals of its ground clauses that have several hidden atoms."""
    lengths = (np.diff(example.layout.graph.first_literal) for example in examples)
    pairs = zip(lengths, examples, strict=True)
    counts: Array = np.sum([(each * (each > 1)) @ (e.features != 0) for each, e in pairs], axis=0)
    return counts
