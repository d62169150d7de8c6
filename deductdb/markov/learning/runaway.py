"""Detects degenerate weights, under which a predicate is true nearly everywhere.

Pseudo-likelihood sees only worlds one flip away from the data. So it may reward pairs of true atoms
slightly, without seeing that pairs outnumber atoms in a world where most are true.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from deductdb.errors import LimitError
from deductdb.markov.arrays import Array
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.world import World
from deductdb.markov.inference.graph import support
from deductdb.markov.inference.kernels.chain import new_chain
from deductdb.markov.inference.kernels.mcsat import new_scratch
from deductdb.markov.inference.kernels.sweeps import sample_features
from deductdb.markov.inference.workers import Workers
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.formulas import AtomicFormula
from deductdb.markov.language.model import Model
from deductdb.markov.learning.examples import TrainingNetwork, conditional_network
from deductdb.markov.learning.pseudolikelihood import PseudoLikelihood, count_differences

_MOST_MEMORY = 2**30
_SWEEPS = 8
_SLACK = 20.0
"""The margin, in log probability, by which such a world must beat the data."""


class RunawayCheck:
    def __init__(self, model: Model, evidence: Evidence, workers: Workers) -> None:
        memory = min(workers.settings.max_memory or _MOST_MEMORY, _MOST_MEMORY)
        settings = replace(workers.settings, max_memory=memory)
        self.grounder = Grounder(World(model, evidence, ()), settings)
        self._workers = workers
        self._examples: dict[str, tuple[TrainingNetwork, PseudoLikelihood] | None] = {}

    def culprit(self, weights: Array) -> str | None:
        return next(
            (name for name in self._paired(weights) if self._runs_away(name, weights)), None
        )

    def _paired(self, weights: Array) -> list[str]:
        """The predicates of which some clause rewards two true atoms."""
        names: list[str] = []
        for clause, statement in zip(self.grounder.sources, self.grounder.statements, strict=False):
            denied = (each.atom for each in clause.literals if not each.positive)
            counts = Counter(atom.name for atom in denied if isinstance(atom, AtomicFormula))
            names += (name for name in counts if counts[name] > 1 and weights[statement] < 0)
        return list(dict.fromkeys(names))

    def _runs_away(self, name: str, weights: Array) -> bool:
        """Whether a world near "all true" is so much likelier than the data as to refute a fit."""
        if name not in self._examples:
            self._examples[name] = self._example(name, len(weights))
        if not (found := self._examples[name]):
            return False
        example, loss = found
        graph = example.layout.weighted(example.features @ weights)
        is_plain = np.diff(graph.first_slot) == 2
        state = np.where(is_plain, graph.first_slot[:-1] + 1, example.state).astype(np.int32)
        no_features = np.zeros(len(graph.weight) + 1, np.int64)
        features = no_features, no_features, np.zeros(0)
        self._workers.seed(0)
        memory = new_chain(graph, state), new_scratch(graph)
        sample_features(
            graph, *memory, features, False, _SWEEPS, np.zeros((1, 1)), self._workers.stop
        )
        false, false_in_data = (support(graph, each) == 0 for each in (state, example.state))
        gain = graph.weight[false_in_data].sum() - graph.weight[false].sum()
        return not graph.hard[false].any() and bool(gain > loss(weights)[0] + _SLACK)

    def _example(
        self, name: str, weight_count: int
    ) -> tuple[TrainingNetwork, PseudoLikelihood] | None:
        try:
            example = conditional_network(self.grounder, [name])
        except LimitError:
            return None
        if not len(example.layout.clauses):
            return None
        return example, PseudoLikelihood([count_differences(example)], weight_count)
