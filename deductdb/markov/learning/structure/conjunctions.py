"""The features that the search considers, which are conjunctions of literals, and their clauses.

A clause is false just where the conjunction of its negated literals is true. So the two are one
feature, with opposite weights.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import combinations, count
from typing import NamedTuple

from deductdb.markov.language.formulas import (
    AtomicFormula,
    Comparison,
    Connective,
    Const,
    Formula,
    Not,
    Quantified,
    Term,
    Var,
)
from deductdb.markov.language.model import Model, WeightedFormula

Argument = int | Const | None
"""A variable's number, a constant, or in negated evidence a wildcard: no value makes it true."""


class Conjunct(NamedTuple):
    predicate: str
    """One of the model's, or `=` followed by the name of a type."""
    arguments: tuple[Argument, ...]
    positive: bool = True

    @property
    def variables(self) -> list[int]:
        return [argument for argument in self.arguments if isinstance(argument, int)]

    @property
    def is_equality(self) -> bool:
        return self.predicate.startswith("=")

    def negated(self) -> "Conjunct":
        return self._replace(positive=not self.positive)

    def without_wildcards(self) -> "Conjunct":
        """The atom, with a variable of its own for each wildcard."""
        spare = count(-1, -1)
        arguments = (next(spare) if each is None else each for each in self.arguments)
        return Conjunct(self.predicate, tuple(arguments))

    def renamed(self, names: Mapping[int, Argument]) -> "Conjunct":
        arguments = (names.get(a, a) if isinstance(a, int) else a for a in self.arguments)
        return Conjunct(self.predicate, tuple(arguments), self.positive)


Conjunction = tuple[Conjunct, ...]


def equality(kind: str, one: Argument, other: Argument, positive: bool = True) -> Conjunct:
    return Conjunct(f"={kind}", (one, other), positive)


def types_of(conjunct: Conjunct, model: Model) -> tuple[str, ...]:
    if conjunct.is_equality:
        return (conjunct.predicate[1:],) * 2
    return model.signatures[conjunct.predicate].types


def variables_in(conjuncts: Iterable[Conjunct]) -> list[int]:
    return list(dict.fromkeys(variable for each in conjuncts for variable in each.variables))


def renumbered(
    conjuncts: Collection[Conjunct], names: Mapping[int, int], first: int
) -> Conjunction:
    """Renames some variables, and numbers the others from `first` in order of appearance."""
    others = (variable for variable in variables_in(conjuncts) if variable not in names)
    every = {**names, **{variable: number for number, variable in enumerate(others, first)}}
    return tuple(each.renamed(every) for each in conjuncts)


def product_of(conditions: Iterable[Conjunction], arity: int) -> Conjunction:
    """Joins conditions that share only the variables below `arity`."""
    shared, body = {place: place for place in range(arity)}, list[Conjunct]()
    for condition in conditions:
        body += renumbered(condition, shared, max([arity - 1, *variables_in(body)]) + 1)
    return tuple(body)


def simplified(conjuncts: Conjunction, targets: Collection[str], model: Model) -> Conjunction:
    """Substitutes equalities away, and keeps apart the target atoms that differ in one place."""
    while equal := next((x for x in conjuncts if x.is_equality and x.positive), None):
        one, other = (
            equal.arguments if isinstance(equal.arguments[0], int) else equal.arguments[::-1]
        )
        names = {one: other} if isinstance(one, int) else {}
        conjuncts = tuple(each.renamed(names) for each in conjuncts if each is not equal)
    apart = []
    for first, second in combinations(conjuncts, 2):
        if first.predicate == second.predicate in targets and first.positive and second.positive:
            triples = zip(types_of(first, model), first.arguments, second.arguments, strict=True)
            match [(kind, one, other) for kind, one, other in triples if one != other]:
                case [(kind, int(one), int(other))]:
                    apart.append(equality(kind, min(one, other), max(one, other), False))
                case [(kind, int(one), Const() as value)] | [(kind, Const() as value, int(one))]:
                    apart.append(equality(kind, one, value, False))
    return tuple(dict.fromkeys([*conjuncts, *apart]))


def as_clause(
    conjuncts: Conjunction, weight: float, targets: Collection[str], model: Model
) -> WeightedFormula:
    """The clause for a conjunction, written so that its weight is positive if it can be."""
    *others, last = sorted(conjuncts, key=lambda x: (x.predicate in targets, not x.positive))
    if any(each.predicate in targets for each in others):
        plain = weight > 0 and last.positive
    else:
        # Given the evidence, to reward the atom is to punish its negation.
        plain, last = False, last.negated() if weight > 0 else last
    others.sort(key=lambda x: (x.is_equality, not x.positive))
    names = _VariableNames([last, *others], model)
    body = tuple(map(names.formula, others))
    formula: Formula
    if plain:
        formula = Not(Connective("^", (*body, names.formula(last))))
    elif body:
        premise = body[0] if len(body) == 1 else Connective("^", body)
        formula = Connective("=>", (premise, names.formula(last.negated())))
    else:
        formula = names.formula(last.negated())
    return WeightedFormula(formula, model.variable_types(formula))


class _VariableNames:
    """Names each variable by the start of its type's name, with a number if it has several."""

    def __init__(self, conjuncts: list[Conjunct], model: Model) -> None:
        members: dict[str, dict[object, None]] = {}
        for conjunct in conjuncts:
            for place, kind in enumerate(types_of(conjunct, model)):
                if not isinstance(conjunct.arguments[place], Const):
                    members.setdefault(kind, {})[self._key(conjunct, place)] = None
        # A bare v is the disjunction.
        taken, self._names = {"v"}, {}
        for kind, keys in members.items():
            letters = re.sub("[^a-z]", "", kind.lower()) + "x" * len(taken)
            prefixes = (letters[:length] for length in count(1))
            taken.add(stem := next(prefix for prefix in prefixes if prefix not in taken))
            for number, key in enumerate(keys, 1):
                self._names[key] = f"{stem}{number}" if len(keys) > 1 else stem

    def formula(self, conjunct: Conjunct) -> Formula:
        terms: list[Term] = []
        wildcards = []
        for place, argument in enumerate(conjunct.arguments):
            if isinstance(argument, Const):
                terms.append(argument)
            else:
                terms.append(Var(name := self._names[self._key(conjunct, place)]))
                wildcards += [name] * (argument is None)
        if conjunct.is_equality:
            return Comparison("=" if conjunct.positive else "!=", tuple(terms))
        atom: Formula = AtomicFormula(conjunct.predicate, tuple(terms))
        if wildcards:
            atom = Quantified(True, tuple(wildcards), atom)
        return atom if conjunct.positive else Not(atom)

    @staticmethod
    def _key(conjunct: Conjunct, place: int) -> object:
        argument = conjunct.arguments[place]
        return (conjunct.predicate, conjunct.arguments, place) if argument is None else argument
