"""Contrastive estimation against distant worlds that learned weights prefer to the data.

Pseudo-likelihood compares the data only with worlds one flip away, and so in effect do chains that
start at the data. Either may reward pairs of true atoms slightly, without seeing that pairs
outnumber atoms in a world where most are true. As in a cutting-plane method, such a *rival* world
is searched for and added to those that the data must beat, and the weights are fitted again.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from deductdb.errors import DataError, LimitError
from deductdb.markov.arguments import Settings
from deductdb.markov.arrays import Array, Matrix, owners
from deductdb.markov.grounding.counts import CountDifferences
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.size_estimates import candidates_within
from deductdb.markov.grounding.world import World
from deductdb.markov.inference.graph import support
from deductdb.markov.inference.local_search import extreme_start, settle
from deductdb.markov.inference.modes import local_fit
from deductdb.markov.inference.workers import Workers
from deductdb.markov.language.clauses import CnfClause
from deductdb.markov.language.formulas import AtomicFormula, variables
from deductdb.markov.learning.examples import TrainingNetwork, conditional_network
from deductdb.markov.learning.optimizer import Curvature, Loss, Prior, minimise
from deductdb.markov.learning.pseudolikelihood import PseudoLikelihood
from deductdb.union_find import UnionFind

_GROWTH = 4.0
"""The weights should also hold in a world with this many times the constants."""
_SLACK = 10.0
"""The margin, in log probability, by which a rival beats what chance would explain."""
_SWEEPS = 8
_MOST_MEMORY = 2**30
_MOST_CANDIDATES = 10**8
_MAX_REFITS = 30


class RivalSearch:
    """Looks for rivals of one training database."""

    def __init__(
        self,
        clauses: Iterable[tuple[CnfClause, int]],
        networks: dict[tuple[str, ...], TrainingNetwork],
        world: World | None,
        workers: Workers,
    ) -> None:
        """Each clause comes with the index of its weight.

        `networks` are keyed by the predicates that they hide. If there are none, they are grounded
        from the world as they are needed.
        """
        self._clauses, self._world, self._workers = list(clauses), world, workers
        self._networks: dict[tuple[str, ...], TrainingNetwork | None] = dict(networks)
        self._hidden = list(networks)

    def rivals(self, weights: Array) -> Iterator[CountDifferences]:
        for hidden in self._hidden or self._rewarded_in_pairs(weights):
            example = self._network(hidden)
            if example and len(example.layout.clauses):
                scales = np.where(weights < 0, self._scales(hidden, len(weights)), 1.0)
                for counts in _rival_counts(example, weights, scales, self._workers):
                    # Scaling again puts the correction on the pairs, and spares the base rates.
                    row = sparse.csr_array([np.where(counts < 0, counts * scales, counts)])
                    yield CountDifferences(row, np.ones(1, np.int64), np.ones(1, np.int64))

    def _rewarded_in_pairs(self, weights: Array) -> list[tuple[str, ...]]:
        counts = (
            Counter(atom.name for atom in _denied(clause))
            for clause, statement in self._clauses
            if weights[statement] < 0
        )
        return sorted({(name,) for count in counts for name in count if count[name] > 1})

    def _scales(self, hidden: Collection[str], count: int) -> Array:
        """How much more each formula counts, against a unit formula, in the larger world."""
        scales = np.ones(count)
        for clause, statement in self._clauses:
            scales[statement] = max(scales[statement], _GROWTH ** _excess_degree(clause, hidden))
        return scales

    def _network(self, hidden: tuple[str, ...]) -> TrainingNetwork | None:
        if hidden not in self._networks and self._world:
            self._networks[hidden] = _grounded_if_small(self._world, hidden, self._workers)
        return self._networks.get(hidden)


class GuardedPrior:
    """The prior, and a loss for each rival found so far that is large unless the data beats it."""

    def __init__(self, prior: Prior, searches: Sequence[RivalSearch], settings: Settings) -> None:
        self._prior, self._searches, self._settings = prior, searches, settings
        self._rivals: list[CountDifferences] = []
        self._contrast = PseudoLikelihood([], len(prior.means))

    def __call__(self, weights: Array) -> tuple[float, Array]:
        (penalty, pull), (value, gradient) = self._prior(weights), self._contrast(weights)
        return penalty + value, pull + gradient

    def minimise(
        self, loss: Loss, curvature: Curvature, weights: Array, name: str | None = None
    ) -> Array:
        """Minimises the loss plus this prior, again with each rival that the result prefers.

        With a name, it reports progress.
        """

        def guarded(weights: Array) -> tuple[float, Array]:
            (value, gradient), (extra, pull) = loss(weights), self._contrast(weights)
            return value + extra, gradient + pull

        def root(weights: Array) -> Matrix:
            return sparse.vstack([curvature(weights), self._contrast.curvature(weights)], "csr")

        def report(line: str) -> None:
            if name:
                self._settings.report(f"{name}: {line}")

        for _ in range(_MAX_REFITS):
            weights = minimise(guarded, root, self._prior, weights, report)
            if not (
                found := [each for search in self._searches for each in search.rivals(weights)]
            ):
                return weights
            self._rivals += found
            self._contrast = PseudoLikelihood(self._rivals, len(weights))
            report(f"refitting against {len(self._rivals)} worlds that beat the data")
        raise DataError(
            "every fit makes worlds that are unlike the training data far more probable than it",
            hint="remove formulas that reward pairs of true atoms, or give a narrow prior",
        )


def _grounded_if_small(
    world: World, hidden: Sequence[str], workers: Workers
) -> TrainingNetwork | None:
    memory = min(workers.settings.max_memory or _MOST_MEMORY, _MOST_MEMORY)
    settings = replace(workers.settings, max_memory=memory)
    with suppress(LimitError), Grounder(world, settings) as grounder:
        if candidates_within(grounder.rules_hiding(hidden), grounder.relations, _MOST_CANDIDATES):
            return conditional_network(grounder, hidden)
    return None


def _denied(clause: CnfClause) -> list[AtomicFormula]:
    """The atoms that must all be true for the clause to be false."""
    atoms = (literal.atom for literal in clause.literals if not literal.positive)
    return [atom for atom in atoms if isinstance(atom, AtomicFormula)]


def _excess_degree(clause: CnfClause, hidden: Collection[str]) -> int:
    """The groundings for each hidden atom grow as the number of constants to this power.

    Evidence is taken to be sparse, so variables that it links count as one.
    """
    linked, unknown = UnionFind(), []
    for atom in _denied(clause):
        if atom.name in hidden:
            unknown.append(variables(atom))
        else:
            linked.union(*variables(atom))
    free = {linked[name] for names in unknown for name in names}
    return max(len(free) - max(map(len, unknown), default=0), 0)


def _rival_counts(
    example: TrainingNetwork, weights: Array, scales: Array, workers: Workers
) -> Iterator[Array]:
    """Runs a chain from the world where all is true. Gives its counts less those of the data.

    If the weights were right, a component could beat the data by about the data's own log loss.
    Those that beat it by more make one rival, and the rest stay as in the data.
    """
    graph = example.layout.weighted(example.features @ (weights * scales))
    components = np.arange(example.layout.component_count)
    workers.seed(0)
    state = extreme_start(graph, example.state, components, True, workers)
    settle(graph, state, _SWEEPS, workers)
    data, found = (local_fit(graph, each, workers) for each in (example.state, state))
    beaten = found.scores - data.scores > data.losses + _SLACK
    if beaten.any():
        false, false_in_data = (support(graph, each) == 0 for each in (state, example.state))
        change = (1.0 * false_in_data - false) * beaten[owners(graph.first_clause)]
        yield change @ example.features * scales
