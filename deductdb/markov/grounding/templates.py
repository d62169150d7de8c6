"""Clauses that differ only in their constants, so that one rule grounds them all.

A model with a weight for each word has a formula for each word, but only one template.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from deductdb.markov.language.clauses import CnfClause, CnfLiteral, universal_variables
from deductdb.markov.language.formulas import AtomicFormula, Const, Term, Var, variables
from deductdb.markov.language.model import Model
from deductdb.values.kinds import Row, Value


@dataclass(slots=True)
class Template:
    literals: tuple[CnfLiteral, ...]
    types: dict[str, str]
    parameters: tuple[str, ...]
    """The variables that stand for the constants."""
    example: CnfClause
    instances: list[tuple[int, Row]] = field(default_factory=list)
    """For each clause of this shape: its index among all clauses, and its constants."""

    @property
    def hard(self) -> bool:
        return self.example.statement.hard

    @property
    def variables(self) -> list[str]:
        """The universally quantified variables."""
        return [name for name in universal_variables(self.literals) if name not in self.parameters]

    @property
    def predicates(self) -> list[str]:
        return list(
            dict.fromkeys(x.atom.name for x in self.literals if isinstance(x.atom, AtomicFormula))
        )


def templates_of(clauses: Sequence[CnfClause], model: Model) -> list[Template]:
    templates: dict[object, Template] = {}
    for index, clause in enumerate(clauses):
        constants: dict[tuple[Value, str], str] = {}
        literals = tuple(_abstracted(literal, model, constants) for literal in clause.literals)
        known = {**clause.types, **{name: kind for (_, kind), name in constants.items()}}
        types = {name: known[name] for literal in literals for name in variables(literal.atom)}
        key = (literals, tuple(types.values()), clause.statement.hard, clause.exclusive)
        if key not in templates:
            templates[key] = Template(literals, types, tuple(constants.values()), clause)
        templates[key].instances.append((index, tuple(value for value, _ in constants)))
    return list(templates.values())


def _abstracted(
    literal: CnfLiteral, model: Model, constants: dict[tuple[Value, str], str]
) -> CnfLiteral:
    if not isinstance(literal.atom, AtomicFormula):
        return literal

    def abstracted(term: Term, kind: str) -> Term:
        if not isinstance(term, Const):
            return term
        return Var(constants.setdefault((term.value, kind), f"#{len(constants)}"))

    types = model.signatures[literal.atom.name].types
    arguments = tuple(map(abstracted, literal.atom.arguments, types))
    return replace(literal, atom=replace(literal.atom, arguments=arguments))
