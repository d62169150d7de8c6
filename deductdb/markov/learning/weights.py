"""Weight learning: prepares the formulas and the data, and fits the weights."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from deductdb.errors import DataError, UsageError
from deductdb.markov.arguments import Names, Settings, as_evidence, as_model, as_predicates
from deductdb.markov.arrays import Array
from deductdb.markov.grounding.counts import CountDifferences, count_differences
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.network import Network
from deductdb.markov.grounding.world import World
from deductdb.markov.inference.graph import build_graph
from deductdb.markov.inference.workers import Workers
from deductdb.markov.language.clauses import expanded
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.formulas import (
    AtomicFormula,
    Comparison,
    Connective,
    Formula,
    Not,
    Var,
    show_ground,
)
from deductdb.markov.language.model import Model, WeightedFormula
from deductdb.markov.learning.discriminative import fit_conditional, network_differences
from deductdb.markov.learning.examples import (
    TrainingNetwork,
    can_ground,
    conditional_network,
    linking_literals,
)
from deductdb.markov.learning.optimizer import Prior, minimise
from deductdb.markov.learning.pseudolikelihood import PseudoLikelihood
from deductdb.markov.learning.rivals import GuardedPrior, RivalSearch
from deductdb.markov.learning.structure.given import GivenLogOdds
from deductdb.markov.learning.structure.joins import JoinedWorlds
from deductdb.markov.learning.structure.search import new_clauses
from deductdb.markov.learning.through_beliefs import fit_marginals, too_large_to_sample
from deductdb.markov.learning.validation import validated

_DECIMALS = 6
_DEFAULT_PRIOR = 2.0
_HELD_PRIOR = 1e-5


@dataclass(frozen=True, slots=True)
class TrainingStatistics:
    """All that fitting needs of one database."""

    search: RivalSearch
    changes: list[CountDifferences]
    conditional: TrainingNetwork | None


def learn(
    model: Model,
    databases: Evidence | Iterable[Evidence],
    *,
    discriminative: Names = (),
    candidates: Names = (),
    add_units: bool = False,
    clauses: bool = False,
    **settings: Any,
) -> Model:
    """The model with a weight for each soft formula. In a database, what is not listed is false.

    It maximises the pseudo-likelihood or, if `discriminative` names predicates, their likelihood
    given the others. Weights that the model has are the means of the prior. Of the
    `candidates` predicates, only the atoms that a database lists as true or false are variables.
    With `clauses`, it first adds unit formulas and the clauses that it finds in the data.
    """
    workers = Workers(Settings.of(settings, ("auto",)))
    model, databases = as_model(model), _as_databases(databases)
    queried = as_predicates("discriminative", discriminative, model)
    listed = _as_candidates(candidates, model, databases)
    bare = all(statement.hard for statement in model.statements)
    model = expanded(_with_units(model, queried) if add_units or clauses else model, databases)
    model = replace(model, statements=list(map(_as_one_feature, model.statements)))
    found = []
    if clauses:
        # The search has a bias for each predicate, so unit formulas alone need no fitting.
        given = replace(model, statements=[s for s in model.statements if s.hard or not bare])
        found = _found_clauses(given, databases, queried, listed, workers)
        model = replace(model, statements=[*model.statements, *found])
    if all(statement.hard for statement in model.statements):
        raise UsageError(
            "the model has no weights to learn, since it has no soft formulas",
            hint="the data supports no clause" if clauses else "write some, or learn clauses too",
        )
    counted = [statistics_of(model, each, queried, workers, listed) for each in databases]
    used = model.predicates if clauses else {*model.mentioned, *queried}
    _warn_if_never_true([name for name in model.predicates if name in used], databases)
    if clauses and not found:
        warnings.warn("the data supports no new clause, so only weights are learned", stacklevel=2)
    if queried and not all(each.conditional for each in counted):
        warnings.warn(
            f"the network of {', '.join(queried)} is too large to ground, so the weights maximise "
            "only their pseudo-likelihood; list candidate atoms to make it smaller",
            stacklevel=2,
        )
        counted = [replace(each, conditional=None) for each in counted]
    return fitted(model, counted, workers)


def _warn_if_never_true(names: Sequence[str], databases: Sequence[Evidence]) -> None:
    """The usual cause is a file that was left out, or a table with another name."""
    for name in names:
        if not any(any(evidence.atoms.get(name, {}).values()) for evidence in databases):
            warnings.warn(
                f"{name} has no true atom in the training data, so it counts as always false",
                stacklevel=3,
            )


def _found_clauses(
    model: Model,
    databases: Sequence[Evidence],
    queried: Sequence[str],
    candidates: Sequence[str],
    workers: Workers,
) -> list[WeightedFormula]:
    settings = workers.settings
    if not all(statement.hard for statement in model.statements):
        statistics = [
            statistics_of(model, each, queried, workers, candidates, grounded=False)
            for each in databases
        ]
        model = fitted(model, statistics, workers)
    worlds = JoinedWorlds([World(model, each, (), candidates) for each in databases])
    log_odds = GivenLogOdds(worlds, queried or model.predicates, settings)
    with threadpool_limits(1):
        found = new_clauses(worlds, queried, log_odds, settings.prior or _DEFAULT_PRIOR, settings)
    settings.report(f"clauses found: {len(found)}")
    return found


def statistics_of(
    model: Model,
    evidence: Evidence,
    queried: Sequence[str],
    workers: Workers,
    candidates: Sequence[str] = (),
    grounded: bool = True,
) -> TrainingStatistics:
    """Unless `grounded`, the queried predicates are fitted by their pseudo-likelihood."""
    settings = workers.settings
    settings.report(f"grounding {evidence.name}")
    with Grounder(World(model, evidence, (), candidates), settings) as grounder:
        grounder.check_hard()
        changes = count_differences(grounder, queried or model.predicates)
        grounded = grounded and bool(queried) and can_ground(grounder, queried)
        conditional = conditional_network(grounder, queried) if grounded else None
        networks = {tuple(queried): conditional} if conditional else {}
        clauses = zip(grounder.sources, grounder.statements.tolist(), strict=False)
        search = RivalSearch(clauses, networks, grounder.world, workers)
        return TrainingStatistics(search, changes, conditional)


def fitted(model: Model, databases: Sequence[TrainingStatistics], workers: Workers) -> Model:
    means = np.array([statement.weight or 0.0 for statement in model.statements])
    weights = _best_weights(databases, means, np.zeros(len(means), bool), workers)
    statements = [
        statement if statement.hard else replace(statement, weight=weight)
        for statement, weight in zip(model.statements, weights.tolist(), strict=True)
    ]
    return replace(model, statements=statements)


def fit_network(network: Network, values: Array, held: Array, workers: Workers) -> Array:
    """A weight for each source clause, under which these values of the atoms are most likely.

    The clauses' own weights are the means of the prior, and those that are `held` keep them.
    """
    sources, layout = network.sources, build_graph(network)
    shares = np.array([source.share * (not source.statement.hard) for source in sources], float)
    features = network.counts[layout.clauses].multiply(shares).tocsr()
    example = TrainingNetwork(layout, layout.state(values), features)
    hidden = {x.atom.name for source in sources for x in source.literals}
    clauses = ((source, index) for index, source in enumerate(sources))
    search = RivalSearch(clauses, {tuple(hidden): example}, None, workers)
    statistics = TrainingStatistics(search, [network_differences(example)], example)
    means = np.array([source.statement.weight or 0.0 for source in sources])
    return _best_weights([statistics], means, held, workers)


def _best_weights(
    databases: Sequence[TrainingStatistics], means: Array, held: Array, workers: Workers
) -> Array:
    prior = Prior(means, np.where(held, _HELD_PRIOR, workers.settings.prior or _DEFAULT_PRIOR))
    examples = [each.conditional for each in databases if each.conditional]
    # The matrices are too small for BLAS's threads, which would also change the last digits.
    with threadpool_limits(1):
        if examples:
            weights = _conditional_weights(databases, examples, prior, workers)
        else:
            loss, guarded = _guarded_objective(databases, prior, workers.settings)
            weights = guarded.minimise(loss, loss.curvature, means, "pseudo-likelihood")
    return np.where(held, means, weights.round(_DECIMALS) + 0.0)


def _conditional_weights(
    databases: Sequence[TrainingStatistics],
    examples: Sequence[TrainingNetwork],
    prior: Prior,
    workers: Workers,
) -> Array:
    settings, means = workers.settings, prior.means
    # Without the links, no hidden atom gives another away, and each fit is convex.
    alone = linking_literals(examples) == 0
    unlinked = [[part.of_formulas(alone) for part in each.changes] for each in databases]
    if not settings.prior and (narrower := validated(prior, unlinked)) is not prior:
        prior = narrower
        settings.report(
            "the training databases predict each other best with smaller weights, so the prior's "
            f"standard deviation is {np.max(prior.deviation):.2g}; give a prior to set it"
        )
    if too_large_to_sample(examples):
        loss = PseudoLikelihood([part for each in unlinked for part in each], len(means))
        start = alone * minimise(loss, loss.curvature, prior, means)
        return fit_marginals(examples, prior, start, workers)
    loss, guarded = _guarded_objective(databases, prior, settings)
    start = guarded.minimise(loss, loss.curvature, means, "pseudo-likelihood")
    return fit_conditional(examples, loss, guarded, start, workers)


def _guarded_objective(
    databases: Sequence[TrainingStatistics], prior: Prior, settings: Settings
) -> tuple[PseudoLikelihood, GuardedPrior]:
    """With a prior of the user's own, there is no search for rivals."""
    changes = [part for each in databases for part in each.changes]
    searches = [] if settings.prior else [each.search for each in databases]
    return PseudoLikelihood(changes, len(prior.means)), GuardedPrior(prior, searches, settings)


def _as_databases(given: Evidence | Iterable[Evidence]) -> list[Evidence]:
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    databases = list(map(as_evidence, listed))
    if not any(rows for evidence in databases for rows in evidence.atoms.values()):
        names = " or ".join(dict.fromkeys(evidence.name for evidence in databases))
        raise DataError("there are no atoms to learn from" + (f" in {names}" if names else ""))
    for evidence in databases:
        for name, rows in evidence.atoms.items():
            if unknown := [row for row, truth in rows.items() if truth is None]:
                raise DataError(
                    f"learning needs complete data, but {evidence.name} has "
                    f"?{show_ground(name, unknown[0])}"
                )
    return databases


def _as_candidates(given: Names, model: Model, databases: Sequence[Evidence]) -> list[str]:
    names = as_predicates("candidates", given, model)
    for name in names:
        if all(all(evidence.atoms.get(name, {}).values()) for evidence in databases):
            raise DataError(
                f"the candidates of {name} are its listed atoms, but none of them is false",
                hint=f"list the false candidates too, as !{name}(...) or in a table not_{name}",
            )
    return names


def _with_units(model: Model, queried: list[str]) -> Model:
    """Adds `P(x1, x2)` for each predicate that has no such formula."""
    bodies = (s.formula.body if isinstance(s.formula, Not) else s.formula for s in model.statements)
    covered = {
        atom.name
        for atom in bodies
        if isinstance(atom, AtomicFormula)
        and len({term for term in atom.arguments if isinstance(term, Var)}) == len(atom.arguments)
    }
    units = []
    for signature in map(model.predicate, queried or model.predicates):
        if signature.name not in covered and not signature.exclusive:
            types = {f"x{place}": kind for place, kind in enumerate(signature.types, 1)}
            atom = AtomicFormula(signature.name, tuple(map(Var, types)))
            units.append(WeightedFormula(atom, types, position=signature.position))
    return replace(model, statements=[*model.statements, *units])


def _as_one_feature(statement: WeightedFormula) -> WeightedFormula:
    """Negates a conjunction of literals and its weight, which makes it one clause.

    In CNF each literal would be a unit clause, and no weight could express their interaction.
    """
    formula = statement.formula
    if statement.hard or not isinstance(formula, Connective) or not _is_conjunction(formula):
        return statement
    return replace(statement, formula=Not(formula), weight=-(statement.weight or 0.0))


def _is_conjunction(formula: Formula) -> bool:
    if isinstance(formula, Connective):
        return formula.name == "^" and all(map(_is_conjunction, formula.parts))
    return isinstance(
        formula.body if isinstance(formula, Not) else formula, AtomicFormula | Comparison
    )
