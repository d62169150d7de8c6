"""Weight learning: prepares the formulas and the data, and fits the weights."""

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
from deductdb.markov.grounding.world import World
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
from deductdb.markov.learning.discriminative import fit_conditional
from deductdb.markov.learning.examples import (
    TrainingNetwork,
    conditional_network,
)
from deductdb.markov.learning.optimizer import Prior, minimise
from deductdb.markov.learning.pseudolikelihood import PseudoLikelihood
from deductdb.markov.learning.rivals import RivalSearch

_DECIMALS = 6
_DEFAULT_PRIOR = 2.0
_HELD_PRIOR = 1e-4
_MAX_REFITS = 30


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
    **settings: Any,
) -> Model:
    """The model with a weight for each soft formula. In a database, what is not listed is false.

    It maximises the pseudo-likelihood or, if `discriminative` names predicates, their likelihood
    given the others. Weights that the model has are the means of the prior. Of the
    `candidates` predicates, only the atoms that a database lists as true or false are variables.
    """
    workers = Workers(Settings.of(settings, ("auto",)))
    model, databases = as_model(model), _as_databases(databases)
    queried = as_predicates("discriminative", discriminative, model)
    listed = _as_candidates(candidates, model, databases)
    model = expanded(_with_units(model, queried) if add_units else model, databases)
    model = replace(model, statements=list(map(_as_one_feature, model.statements)))
    if all(statement.hard for statement in model.statements):
        raise UsageError("the model has no weights to learn, since it has no soft formulas")
    counted = [statistics_of(model, each, queried, workers, listed) for each in databases]
    return fitted(model, counted, workers)


def statistics_of(
    model: Model,
    evidence: Evidence,
    queried: Sequence[str],
    workers: Workers,
    candidates: Sequence[str] = (),
) -> TrainingStatistics:
    settings = workers.settings
    settings.report(f"grounding {evidence.name}")
    with Grounder(World(model, evidence, (), candidates), settings) as grounder:
        grounder.check_hard()
        changes = count_differences(grounder, queried or model.predicates)
        conditional = conditional_network(grounder, queried) if queried else None
        networks = {tuple(queried): conditional} if conditional else {}
        return TrainingStatistics(RivalSearch(grounder, networks, workers), changes, conditional)


def fitted(model: Model, databases: Sequence[TrainingStatistics], workers: Workers) -> Model:
    means = np.array([statement.weight or 0.0 for statement in model.statements])
    prior = Prior(means, workers.settings.prior or _DEFAULT_PRIOR)
    # The matrices are too small for BLAS's threads, which would also change the last digits.
    with threadpool_limits(1):
        weights = _fit_against_rivals(databases, prior, means, workers)
        if any(each.conditional for each in databases):
            weights = _fit_discriminatively(databases, prior, weights, workers)
    statements = [
        statement if statement.hard else replace(statement, weight=round(weight, _DECIMALS) + 0.0)
        for statement, weight in zip(model.statements, weights.tolist(), strict=True)
    ]
    return replace(model, statements=statements)


def _pseudolikelihood(
    databases: Sequence[TrainingStatistics], rivals: list[CountDifferences], weight_count: int
) -> PseudoLikelihood:
    changes = [part for each in databases for part in each.changes]
    return PseudoLikelihood(changes + rivals, weight_count)


def _fit_against_rivals(
    databases: Sequence[TrainingStatistics], prior: Prior, weights: Array, workers: Workers
) -> Array:
    """Maximises the pseudo-likelihood, again with each rival that the result prefers to the data.

    With a prior of the user's own, there is no search for rivals.
    """
    settings = workers.settings
    rivals: list[CountDifferences] = []
    for _ in range(_MAX_REFITS):
        loss = _pseudolikelihood(databases, rivals, len(weights))
        weights = minimise(loss, loss.curvature, prior, weights, "pseudo-likelihood", settings)
        searches = [] if settings.prior else [each.search for each in databases]
        if not (found := [rival for search in searches for rival in search.rivals(weights)]):
            return weights
        rivals += found
        settings.report(f"refitting against {len(rivals)} worlds that beat the data")
    raise DataError(
        "every fit makes worlds that are unlike the training data far more probable than it",
        hint="remove formulas that reward pairs of true atoms, or give a narrow prior",
    )


def _fit_discriminatively(
    databases: Sequence[TrainingStatistics], prior: Prior, weights: Array, workers: Workers
) -> Array:
    """Maximises the conditional likelihood, with the weights that rivals corrected held fixed."""

    def culprits() -> Array:
        found = [formula for each in databases for formula in each.search.culprits]
        return np.isin(np.arange(len(weights)), found)

    examples = [each.conditional for each in databases if each.conditional]
    loss = _pseudolikelihood(databases, [], len(weights))
    while True:
        held = culprits()
        holding = Prior(
            np.where(held, weights, prior.means), np.where(held, _HELD_PRIOR, prior.deviation)
        )
        weights = fit_conditional(examples, loss.curvature, holding, weights, workers)
        # Under this prior the pseudo-likelihood has the same optimum, so it can stand in.
        centred = replace(prior, means=weights + prior.deviation**2 * loss(weights)[1])
        weights = _fit_against_rivals(databases, centred, weights, workers)
        if (culprits() == held).all():
            return weights


def _as_databases(given: Evidence | Iterable[Evidence]) -> list[Evidence]:
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    databases = list(map(as_evidence, listed))
    if not any(rows for evidence in databases for rows in evidence.atoms.values()):
        raise DataError("there are no atoms to learn from")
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
