"""Marginal and MAP inference, which choose a method for each connected component."""

import math
from collections import Counter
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
from deductdb.markov.arrays import Array, contains
from deductdb.markov.grounding import lazy
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.lazy import GrowingGrounding, LazyGrounding
from deductdb.markov.grounding.network import Network, union
from deductdb.markov.grounding.world import TRUE, UNKNOWN, AtomNames
from deductdb.markov.inference.answers import Estimate, Marginals, MostProbable
from deductdb.markov.inference.beliefs import Beliefs, beliefs_of, lazy_beliefs
from deductdb.markov.inference.exact import LARGEST, QUICK, Elimination
from deductdb.markov.inference.graph import has_hard_clauses
from deductdb.markov.inference.local_search import best_state, variables_of
from deductdb.markov.inference.problem import (
    GroundProblem,
    Problem,
    build_problem,
    ground_problem,
    open_predicates,
)
from deductdb.markov.inference.sampling import needs_walks, sample
from deductdb.markov.inference.satisfiability import satisfy
from deductdb.markov.inference.workers import Workers
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.model import Model
from deductdb.markov.language.reader import parse_queries

LazyRest = tuple[GrowingGrounding, Array]
"""The clauses that a network still lacks, and all the unknown atoms that they may hold."""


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
    true, methods = _best_world(problem.ground, workers)
    if deferred := problem.deferred:
        with Grounder(problem.world, workers.settings) as grounder:
            grounding = LazyGrounding(grounder, deferred, workers.settings, marginal=False)
            found, searched = _best_world_lazily(
                grounding, deferred.atoms, deferred.linked, problem.world, workers
            )
        true |= contains(found, problem.ground.atoms)
        methods = dict(Counter(methods) + Counter(searched))
    return MostProbable(problem, true, methods)


def marginals(problem: Problem, workers: Workers) -> Marginals:
    estimate = _estimate(problem.ground, workers)
    if deferred := problem.deferred:
        forced = satisfy(deferred.linked, problem.world, workers)[0]
        with Grounder(problem.world, workers.settings) as grounder:
            grounding = LazyGrounding(grounder, deferred, workers.settings, marginal=True)
            beliefs = lazy_beliefs(
                grounding, deferred.atoms, deferred.linked, forced, workers.settings
            )
        _take_beliefs(estimate, beliefs, 1, problem.ground, workers.settings)
    return Marginals(problem, estimate)


def network_marginals(
    network: Network, atoms: Array, names: AtomNames, workers: Workers, rest: LazyRest | None = None
) -> tuple[Array, list[str]]:
    """The probabilities of these ascending unknown atoms, and the warnings about them."""
    if not rest:
        problem = _problem_of(network, atoms, names, workers)
        return _estimate(problem, workers).probabilities, problem.notes
    grounding, touched = rest
    reached, mask = lazy.linked_to(touched, network)
    problem, linked = _problem_of(network.over(~mask), atoms, names, workers), network.over(mask)
    estimate, forced = _estimate(problem, workers), satisfy(linked, names, workers)[0]
    beliefs = lazy_beliefs(grounding, reached, linked, forced, workers.settings)
    _take_beliefs(estimate, beliefs, 1, problem, workers.settings)
    return estimate.probabilities, problem.notes


def network_best_world(
    network: Network, atoms: Array, names: AtomNames, workers: Workers, rest: LazyRest | None = None
) -> tuple[Array, list[str]]:
    """Which of these ascending unknown atoms are true in the best world found, and warnings."""
    if rest:
        return contains(_best_world_lazily(rest[0], atoms, network, names, workers)[0], atoms), []
    problem = _problem_of(network, atoms, names, workers)
    return _best_world(problem, workers)[0], problem.notes


def _problem_of(
    network: Network, atoms: Array, names: AtomNames, workers: Workers
) -> GroundProblem:
    return ground_problem(network, atoms, np.full(len(atoms), UNKNOWN), names, workers)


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


def _best_world_lazily(
    grounding: GrowingGrounding, atoms: Array, network: Network, names: AtomNames, workers: Workers
) -> tuple[Array, dict[str, int]]:
    """The true atoms, by cutting planes: grounds what each best world may break, and repeats."""
    waiting, network = grounding.triggers, union([network, *grounding.activate(atoms[:0])])
    while True:
        true, methods = _best_world(_problem_of(network, atoms, names, workers), workers)
        fresh = contains(atoms[true], waiting)
        if not (more := list(grounding.activate(waiting[fresh]))):
            return atoms[true], methods
        waiting, network = waiting[~fresh], union([network, *more])


def _estimate(problem: GroundProblem, workers: Workers) -> Estimate:
    layout, settings = problem.layout, workers.settings
    graph, (present, slots) = layout.graph, problem.slots()
    exact, elimination = _exact_components(problem, settings)
    propagated = _propagated_components(problem, ~exact, settings)
    sampled = ~exact & ~propagated
    chances = elimination.solve(graph, workers).slots if elimination else 0.0 * graph.variable
    walks, error = np.zeros(len(exact), bool), 0.0
    if sampled.any():
        settings.report("sampling")
        walks = _walked_components(problem, settings) & sampled
        wanted = np.zeros(len(chances), bool)
        wanted[slots] = True
        samples = sample(graph, problem.solution, np.flatnonzero(sampled), walks, wanted, workers)
        chances += samples.slots
        errors = samples.errors[slots]
        if (error := float(errors.max())) > settings.error:
            problem.notes.append(
                f"the chains disagree after {samples.samples:,} samples: "
                f"{(errors > settings.error).sum():,} of the probabilities may be off by more than "
                f"{settings.error:g}, and that of "
                f"{problem.names.show(problem.atoms[present][errors.argmax()])} by {error:.2g}"
            )
    # An atom that is in no clause is as likely true as false.
    probabilities = np.where(problem.decided == UNKNOWN, 0.5, problem.decided)
    probabilities[present] = chances[slots].clip(0, 1)
    methods = _counted(exact=exact, gibbs=sampled & ~walks, mcsat=walks)
    estimate = Estimate(probabilities, methods, error, error <= settings.error)
    if propagated.any():
        beliefs = beliefs_of(layout.network.over(propagated[layout.atom_components()]), settings)
        _take_beliefs(estimate, beliefs, int(propagated.sum()), problem, settings)
    return estimate


def _take_beliefs(
    estimate: Estimate, beliefs: Beliefs, count: int, problem: GroundProblem, settings: Settings
) -> None:
    """Puts the beliefs about `count` components into the estimate, with their warnings."""
    covered = contains(beliefs.atoms, problem.atoms)
    places = np.searchsorted(beliefs.atoms, problem.atoms[covered])
    estimate.probabilities[covered] = beliefs.probabilities[places]
    estimate.methods["bp"] = estimate.methods.get("bp", 0) + count
    estimate.error = math.inf
    reason = "the network is too large to sample, so " if settings.method == "auto" else ""
    problem.notes.append(
        f"{reason}{len(places):,} of the probabilities are approximate: they come from belief "
        "propagation, which has no bound on its error"
    )
    swings = beliefs.swings[places]
    if swings.max(initial=0) > settings.error:
        estimate.converged = False
        problem.notes.append(
            f"belief propagation did not converge: {(swings > settings.error).sum():,} of the "
            f"probabilities still move by more than {settings.error:g}, and that of "
            f"{problem.names.show(problem.atoms[covered][swings.argmax()])} by {swings.max():.2g}"
        )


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


def _propagated_components(problem: GroundProblem, inexact: Array, settings: Settings) -> Array:
    """Those too large to sample. The limit is lower for dense ones that have no hard clauses."""
    graph = problem.layout.graph
    literals = np.diff(graph.first_literal[graph.first_clause])
    dense = literals > lazy.DENSE * np.diff(graph.first_variable)
    dense &= inexact & ~has_hard_clauses(graph) & (literals > lazy.MAX_LITERALS // 100)
    large = (literals > lazy.MAX_LITERALS) | (
        dense & (literals[dense].sum() > lazy.MAX_LITERALS // 4)
    )
    chosen: Array = inexact & ((large & (settings.method == "auto")) | (settings.method == "bp"))
    return chosen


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
