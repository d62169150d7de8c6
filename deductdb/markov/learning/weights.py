"""Weight learning: prepares the formulas and the data, and fits the weights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from deductdb.errors import DataError, UsageError
from deductdb.markov.arguments import Names, Settings, as_evidence, as_model, as_predicates
from deductdb.markov.arrays import Array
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
    pseudolikelihood_networks,
)
from deductdb.markov.learning.optimizer import Prior, minimise
from deductdb.markov.learning.pseudolikelihood import (
    CountDifferences,
    PseudoLikelihood,
    count_differences,
)
from deductdb.markov.learning.runaway import RunawayCheck

_DECIMALS = 6
_WIDEST_PRIOR = 2.0
_NARROWEST_PRIOR = 0.02


@dataclass(frozen=True, slots=True)
class TrainingStatistics:
    """All that fitting needs of one database."""

    evidence: Evidence
    changes: list[CountDifferences]
    conditional: TrainingNetwork | None


def learn(
    model: Model,
    databases: Evidence | Iterable[Evidence],
    *,
    discriminative: Names = (),
    add_units: bool = False,
    **settings: Any,
) -> Model:
    """The model with a weight for each soft formula. In a database, what is not listed is false.

    It maximises the pseudo-likelihood or, if `discriminative` names predicates, their likelihood
    given the others. Weights that the model has are the means of the prior.
    """
    workers = Workers(Settings.of(settings, ("auto",)))
    model, databases = as_model(model), _as_databases(databases)
    queried = as_predicates("discriminative", discriminative, model)
    model = expanded(_with_units(model, queried) if add_units else model, databases)
    model = replace(model, statements=list(map(_as_one_feature, model.statements)))
    if all(statement.hard for statement in model.statements):
        raise UsageError("the model has no weights to learn, since it has no soft formulas")
    counted = [statistics_of(model, evidence, queried, workers.settings) for evidence in databases]
    return fitted(model, counted, workers)


def statistics_of(
    model: Model, evidence: Evidence, queried: Sequence[str], settings: Settings
) -> TrainingStatistics:
    settings.report(f"grounding {evidence.name}")
    with Grounder(World(model, evidence, ()), settings) as grounder:
        grounder.check_hard()
        changes = list(
            map(count_differences, pseudolikelihood_networks(grounder, queried or model.predicates))
        )
        return TrainingStatistics(
            evidence, changes, conditional_network(grounder, queried) if queried else None
        )


def fitted(model: Model, databases: Sequence[TrainingStatistics], workers: Workers) -> Model:
    means = np.array([statement.weight or 0.0 for statement in model.statements])
    loss = PseudoLikelihood([part for each in databases for part in each.changes], len(means))
    # The matrices are too small for BLAS's threads, which would also change the last digits.
    with threadpool_limits(1):
        largest = max(databases, key=lambda each: sum(c.repeats.sum() for c in each.changes))
        prior, weights = _prior_and_weights(model, loss, means, largest.evidence, workers)
        if examples := [each.conditional for each in databases if each.conditional]:
            weights = fit_conditional(examples, loss.curvature, prior, weights, workers)
    statements = [
        statement if statement.hard else replace(statement, weight=round(weight, _DECIMALS) + 0.0)
        for statement, weight in zip(model.statements, weights.tolist(), strict=True)
    ]
    return replace(model, statements=statements)


def _prior_and_weights(
    model: Model, loss: PseudoLikelihood, means: Array, evidence: Evidence, workers: Workers
) -> tuple[Prior, Array]:
    """A prior that was not given is halved until the weights are safe, and then once more.

    The last halving is for worlds that are larger than the one that was looked at.
    """
    settings = workers.settings

    def fit(deviation: float, start: Array) -> tuple[Prior, Array]:
        prior = Prior(means, deviation)
        return prior, minimise(loss, loss.curvature, prior, start, "pseudo-likelihood", settings)

    prior, weights = fit(settings.prior or _WIDEST_PRIOR, means)
    if settings.prior:
        return prior, weights
    check = RunawayCheck(model, evidence, workers)
    with check.grounder:
        while prior.deviation > _NARROWEST_PRIOR and (name := check.culprit(weights)):
            settings.report(f"a prior of {prior.deviation:g} makes {name} true nearly everywhere")
            prior, weights = fit(prior.deviation / 2, weights)
    if prior.deviation < _WIDEST_PRIOR:
        prior, weights = fit(prior.deviation / 2, weights)
        settings.report(f"the prior's standard deviation is {prior.deviation:g}")
    return prior, weights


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
