"""Marginal and MAP inference, which choose a method for each connected component."""

from typing import Any

import numpy as np

from deductdb.errors import LimitError
from deductdb.markov.arguments import (
    MARGINAL_METHODS,
    SEARCH_METHODS,
    Names,
    Settings,
    as_evidence,
    as_list_text,
    as_model,
)
from deductdb.markov.arrays import Array
from deductdb.markov.grounding.network import Network
from deductdb.markov.grounding.world import TRUE, UNKNOWN, AtomNames
from deductdb.markov.inference.answers import Marginals, MostProbable
from deductdb.markov.inference.exact import LARGEST, QUICK, Elimination
from deductdb.markov.inference.local_search import best_state, variables_of
from deductdb.markov.inference.problem import (
    GroundProblem,
    Problem,
    build_problem,
    ground_problem,
    open_predicates,
)
from deductdb.markov.inference.sampling import has_hard_clauses, needs_walks, sample
from deductdb.markov.inference.workers import Workers
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.model import Model
from deductdb.markov.language.reader import parse_queries


def infer(
    model: Model,
    evidence: Evidence | None,
    query: Names,
    *,
    open: Names = (),
    closed: Names = (),
    known: bool = False,
    **settings: Any,
) -> Marginals:
    """The probability of each atom of the query, which names predicates or atoms.

    Atoms that the evidence decides are left out, unless they are named in full or `known` is true.
    """
    workers = Workers(Settings.of(settings, MARGINAL_METHODS))
    return marginals(
        _checked_problem(model, evidence, query, open, closed, known, workers), workers
    )


def most_probable(
    model: Model,
    evidence: Evidence | None,
    query: Names,
    *,
    open: Names = (),
    closed: Names = (),
    known: bool = False,
    **settings: Any,
) -> MostProbable:
    """The atoms of the query that are true in the most probable world that was found."""
    workers = Workers(Settings.of(settings, SEARCH_METHODS))
    problem = _checked_problem(model, evidence, query, open, closed, known, workers)
    return MostProbable(problem, *_best_world(problem.ground, workers))


def marginals(problem: Problem, workers: Workers) -> Marginals:
    probabilities, methods, error = _probabilities(problem.ground, workers)
    return Marginals(problem, probabilities, methods, error, error <= workers.settings.error)


def network_marginals(
    network: Network, atoms: Array, names: AtomNames, workers: Workers
) -> tuple[Array, list[str]]:
    """The probabilities of these ascending unknown atoms, and the warnings about them."""
    problem = ground_problem(network, atoms, np.full(len(atoms), UNKNOWN), names, workers)
    return _probabilities(problem, workers)[0], problem.notes


def network_best_world(
    network: Network, atoms: Array, names: AtomNames, workers: Workers
) -> tuple[Array, list[str]]:
    """Which of these ascending unknown atoms are true in the best world found, and warnings."""
    problem = ground_problem(network, atoms, np.full(len(atoms), UNKNOWN), names, workers)
    return _best_world(problem, workers)[0], problem.notes


def _best_world(problem: GroundProblem, workers: Workers) -> tuple[Array, dict[str, int]]:
    graph, state = problem.layout.graph, problem.solution
    exact, elimination = _exact_components(problem, workers.settings)
    if elimination:
        state = elimination.solve(graph, workers, maximise=True).state
    if len(searched := np.flatnonzero(~exact)):
        workers.settings.report("searching")
        found = best_state(graph, problem.solution, searched, workers)
        state = np.where(variables_of(graph, searched), found, state)
    true = problem.decided == TRUE
    present, slots = problem.slots()
    true[present] = state[graph.variable[slots]] == slots
    return true, _counted(exact=exact, walksat=~exact)


def _probabilities(problem: GroundProblem, workers: Workers) -> tuple[Array, dict[str, int], float]:
    """With the number of components that each method took, and the largest sampling error."""
    graph, settings = problem.layout.graph, workers.settings
    present, slots = problem.slots()
    exact, elimination = _exact_components(problem, settings)
    chances = elimination.solve(graph, workers).slots if elimination else 0.0 * graph.variable
    walks, error = np.zeros(len(exact), bool), 0.0
    if not exact.all():
        settings.report("sampling")
        walks = _walked_components(problem, settings) & ~exact
        wanted = np.zeros(len(chances), bool)
        wanted[slots] = True
        estimate = sample(graph, problem.solution, np.flatnonzero(~exact), walks, wanted, workers)
        chances += estimate.slots
        errors = estimate.errors[slots]
        if (error := float(errors.max())) > settings.error:
            problem.notes.append(
                f"the chains disagree after {estimate.samples:,} samples: "
                f"{(errors > settings.error).sum():,} of the probabilities may be off by more than "
                f"{settings.error:g}, and that of "
                f"{problem.names.show(problem.atoms[present][errors.argmax()])} by {error:.2g}"
            )
    # An atom that is in no clause is as likely true as false.
    probabilities = np.where(problem.decided == UNKNOWN, 0.5, problem.decided)
    probabilities[present] = chances[slots].clip(0, 1)
    methods = _counted(exact=exact, gibbs=~exact & ~walks, mcsat=walks)
    return probabilities, methods, error


def _checked_problem(
    model: Model,
    evidence: Evidence | None,
    query: Names,
    open: Names,
    closed: Names,
    known: bool,
    workers: Workers,
) -> Problem:
    model, evidence = as_model(model), as_evidence(evidence)
    queries = parse_queries(as_list_text("the query", query), model)
    names = open_predicates(model, evidence, [atom.name for atom in queries], open, closed)
    return build_problem(model, evidence, queries, names, known, workers)


def _exact_components(
    problem: GroundProblem, settings: Settings
) -> tuple[Array, Elimination | None]:
    layout = problem.layout
    if settings.method not in ("auto", "exact") or not layout.component_count:
        return np.zeros(layout.component_count, bool), None
    settings.report("solving")
    elimination = Elimination(layout.graph, QUICK if settings.method == "auto" else LARGEST)
    exact = elimination.possible
    if settings.method == "exact" and not exact.all():
        atoms = layout.network.atoms[layout.atom_components() == exact.argmin()]
        raise LimitError(
            f"{problem.names.show(atoms[0])} is one of {len(atoms):,} atoms that are too closely "
            "linked for the exact method",
            hint="use the method auto",
        )
    return exact, elimination if exact.any() else None


def _walked_components(problem: GroundProblem, settings: Settings) -> Array:
    graph = problem.layout.graph
    if settings.method == "auto":
        return needs_walks(graph)
    hard = has_hard_clauses(graph)
    if settings.method == "gibbs" and hard.any():
        problem.notes.append("Gibbs sampling is unsound with hard clauses, so MC-SAT took those")
    return hard | (settings.method == "mcsat")


def _counted(**components: Array) -> dict[str, int]:
    return {method: int(mask.sum()) for method, mask in components.items() if mask.any()}
