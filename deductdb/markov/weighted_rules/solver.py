"""What the library calls to infer and to learn.

A weighted rule is its own grounding query, which the library has run. Here its rows become the
ground network that the methods for any other model take.
"""

import numpy as np

from deductdb.analysis.weighted.networks import ClauseRelations
from deductdb.errors import DataError
from deductdb.library.weighted.solver import InferredColumns, SolverInput
from deductdb.markov.arguments import Settings
from deductdb.markov.grounding.size_estimates import room
from deductdb.markov.grounding.world import TRUE, UNKNOWN
from deductdb.markov.inference.solve import network_best_world, network_marginals
from deductdb.markov.inference.workers import Workers
from deductdb.markov.learning.weights import fit_network
from deductdb.markov.weighted_rules.atoms import CandidateAtoms
from deductdb.markov.weighted_rules.clauses import ground_network
from deductdb.markov.weighted_rules.lazy import LazyRules, too_large
from deductdb.syntax.readings import PROBABILITY
from deductdb.syntax.tree import Weight


class MarkovSolver:
    """See `deductdb.library.weighted.solver.Solver`."""

    def too_large(self, given: SolverInput, reading: str | None) -> list[ClauseRelations]:
        return too_large(given, reading, room(_workers(given).settings))

    def infer(self, given: SolverInput, reading: str) -> tuple[InferredColumns, list[str]]:
        workers = _workers(given)
        atoms = CandidateAtoms(given)
        workers.settings.report("grounding")
        network = ground_network(
            given, atoms, atoms.values, atoms.values == UNKNOWN, workers.settings
        )
        rest = None
        if given.deferred:
            rules = LazyRules(given, atoms, workers.settings, reading == PROBABILITY)
            rest = rules, rules.touched
        unknown = np.flatnonzero(atoms.values == UNKNOWN)
        solve = network_marginals if reading == PROBABILITY else network_best_world
        found = atoms.values.astype(float)
        found[unknown], notes = solve(network, unknown, atoms, workers, rest)
        columns: InferredColumns = {}
        for name, index in atoms.indexes.items():
            own = found[atoms.offsets[name] + index.ranks]
            if reading == PROBABILITY:
                columns[name] = [*index.columns(), own.tolist()]
            else:
                columns[name] = [*index.columns(own == TRUE), [TRUE] * int(own.sum())]
        return columns, notes

    def learn(self, given: SolverInput) -> tuple[dict[int, float], list[str]]:
        """Maximises the likelihood of the labelled atoms that the rules could derive."""
        workers, rules = _workers(given), given.network.rules
        atoms = CandidateAtoms(given)
        labels, derivable = atoms.labels()
        workers.settings.report("grounding")
        free = derivable & (labels != UNKNOWN)
        network = ground_network(given, atoms, labels, free, workers.settings)
        wanted = np.array([rule.weight == Weight(None) for rule in rules])
        unseen = wanted & (network.counts.sum(axis=0) == 0)
        if (unseen == wanted).all():
            raise DataError(
                "there is nothing to learn this weight from",
                rules[wanted.argmax()].position,
                "the rule must have matches whose uncertain atoms are known: true ones are the"
                " facts and rows of their predicate P, and false ones those of not_P",
            )
        weights = fit_network(network, labels[network.atoms] == TRUE, ~wanted, workers)
        notes = [
            f"{rules[place].position}: there is nothing to learn this weight from, so it is 0"
            for place in np.flatnonzero(unseen)
        ]
        return {place: float(weights[place]) for place in np.flatnonzero(wanted).tolist()}, notes


def _workers(given: SolverInput) -> Workers:
    options = given.options
    return Workers(
        Settings(threads=options.threads, max_memory=options.max_memory, progress=given.progress)
    )
