"""The probability of one formula given another.

Each becomes a new atom, which a hard formula makes equivalent to it. That leaves the weight of
every world as it was.
"""

import warnings
from dataclasses import replace
from typing import Any

from deductdb.errors import ConstraintError, ProgramError
from deductdb.library.arguments import as_text
from deductdb.markov.arguments import MARGINAL_METHODS, Names, Settings, as_evidence, as_model
from deductdb.markov.inference.problem import build_problem, open_predicates, with_constants_of
from deductdb.markov.inference.solve import marginals
from deductdb.markov.inference.workers import Workers
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.formulas import (
    AtomicFormula,
    Connective,
    Formula,
    Not,
    Quantified,
    Var,
    free_variables,
    walk,
)
from deductdb.markov.language.model import Model, Signature, WeightedFormula
from deductdb.markov.language.reader import parse_formula


def probability(
    model: Model,
    evidence: Evidence | None,
    formula: str,
    given: str | None = None,
    *,
    open: Names = (),
    closed: Names = (),
    **settings: Any,
) -> float:
    """P(formula | given), for formulas with no free variables. Their predicates count as queried.

    It issues each of the answer's notes as a warning.
    """
    workers = Workers(Settings.of(settings, MARGINAL_METHODS))
    model, evidence = as_model(model), as_evidence(evidence)
    texts = {"formula": formula} | ({} if given is None else {"condition": given})
    statements = [_ground_statement(what, text, model) for what, text in texts.items()]
    atoms = [
        node for s in statements for node in walk(s.formula) if isinstance(node, AtomicFormula)
    ]
    opened = open_predicates(model, evidence, [atom.name for atom in atoms], open, closed)
    model, notes = with_constants_of(atoms, model, evidence)
    encoder = _TseitinEncoder(model)
    asked, *conditions = (encoder.atom_for(s.formula, s) for s in statements)
    opened += [name for name in encoder.signatures if name not in model.signatures]
    model = replace(model, signatures=encoder.signatures, statements=encoder.statements)
    assumed = [WeightedFormula(atom, {}, hard=True) for atom in conditions]
    try:
        conditioned = replace(model, statements=[*model.statements, *assumed])
        answer = marginals(
            build_problem(conditioned, evidence, [asked], opened, True, workers), workers
        )
    except ConstraintError:
        # This raises the contradiction if it is there without the condition.
        build_problem(model, evidence, [asked], opened, True, workers)
        message = "the condition has probability 0: the evidence and the hard formulas exclude it"
        raise ConstraintError(message, statements[-1].position) from None
    for note in (*notes, *answer.notes):
        warnings.warn(note, stacklevel=2)
    return float(answer.probabilities[0])


def _ground_statement(what: str, text: str, model: Model) -> WeightedFormula:
    formula, position = parse_formula(as_text(f"the {what}", text), f"<{what}>")
    if free := free_variables(formula):
        hint = "give a constant, which starts with a capital, or use EXIST or FORALL"
        raise ProgramError(f"the variable {free[0]} is free", position, hint)
    if any(isinstance(node, AtomicFormula) and node.either_sign for node in walk(formula)):
        raise ProgramError("* stands for two formulas, and this must be one", position)
    return WeightedFormula(formula, model.variable_types(formula), hard=True, position=position)


class _TseitinEncoder:
    """Defines an atom for each subformula, so that the CNF is linear in the size of a formula."""

    def __init__(self, model: Model) -> None:
        self.signatures = dict(model.signatures)
        self.statements = list(model.statements)

    def atom_for(self, formula: Formula, whole: WeightedFormula) -> AtomicFormula:
        if isinstance(formula, Connective):
            formula = replace(formula, parts=tuple(self._literal(p, whole) for p in formula.parts))
        elif isinstance(formula, Quantified | Not):
            formula = replace(formula, body=self._literal(formula.body, whole))
        names = free_variables(formula)
        atom = AtomicFormula(f"formula#{len(self.signatures)}", tuple(map(Var, names)))
        self.signatures[atom.name] = Signature(atom.name, tuple(whole.types[n] for n in names))
        self.statements.append(replace(whole, formula=Connective("<=>", (atom, formula))))
        return atom

    def _literal(self, formula: Formula, whole: WeightedFormula) -> Formula:
        if isinstance(formula, Not):
            return Not(self._literal(formula.body, whole))
        compound = isinstance(formula, Connective | Quantified)
        return self.atom_for(formula, whole) if compound else formula
