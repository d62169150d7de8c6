"""Expands `+x` and `*P`, and converts formulas to conjunctive normal form (CNF)."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product

from deductdb.errors import LimitError
from deductdb.markov.language.evidence import Evidence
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
    free_variables,
    map_leaves,
    substitute,
    substitute_term,
    variables,
    walk,
)
from deductdb.markov.language.model import Model, Signature, WeightedFormula, domains_of
from deductdb.values.compare import COMPARISONS
from deductdb.values.kinds import Value

MAX_CLAUSES = 20_000
"""The most clauses that one formula may have."""
MAX_EXPANSIONS = 2_000_000
"""The most formulas that `+x` and `*P` may expand one formula into."""

Domains = Mapping[str, Sequence[Value]]


@dataclass(frozen=True, slots=True)
class CnfLiteral:
    atom: AtomicFormula | Comparison
    positive: bool
    existential: tuple[str, ...] = ()
    """Its existentially quantified variables. It stands for the disjunction over their values."""


@dataclass(frozen=True, slots=True)
class CnfClause:
    literals: tuple[CnfLiteral, ...]
    types: Mapping[str, str]
    statement: WeightedFormula
    share: float = 1.0
    """Its fraction of the formula's weight."""
    exclusive: bool = False
    """Whether it comes from `!`, so that exactly one literal of each grounding is true."""


def expanded(model: Model, databases: Iterable[Evidence]) -> Model:
    """The model with no `+x` and no `*P`."""
    domains = domains_of(model, databases)
    return replace(model, statements=[e for s in model.statements for e in _expand(s, domains)])


def _expand(statement: WeightedFormula, domains: Domains) -> Iterator[WeightedFormula]:
    """A statement for each constant of each `+x`, and for each sign of each `*P`."""
    nodes = list(walk(statement.formula))
    marked = {node.name for node in nodes if isinstance(node, Var) and node.per_constant}
    names = [name for name in free_variables(statement.formula) if name in marked]
    if statement.hard:
        names = []
    stars = sum(isinstance(node, AtomicFormula) and node.either_sign for node in nodes)
    if not names and not stars:
        yield statement
        return
    choices = [domains[statement.types[name]] for name in names]
    if (count := math.prod(map(len, choices)) * 2**stars) > MAX_EXPANSIONS:
        message = f"this stands for {count:,} formulas; the limit is {MAX_EXPANSIONS:,}"
        raise LimitError(message, statement.position)
    for signs in product((True, False), repeat=stars):
        signed = _with_signs(statement.formula, iter(signs))
        for values in product(*choices):
            constants: dict[str, Term] = dict(zip(names, map(Const, values), strict=True))
            yield replace(statement, formula=substitute(signed, constants))


def _with_signs(formula: Formula, signs: Iterator[bool]) -> Formula:
    def sign(leaf: AtomicFormula | Comparison, _: frozenset[str]) -> Formula:
        if not isinstance(leaf, AtomicFormula) or not leaf.either_sign:
            return leaf
        plain = replace(leaf, either_sign=False)
        return plain if next(signs) else Not(plain)

    return map_leaves(formula, sign)


def clauses_of(statement: WeightedFormula, domains: Domains) -> list[CnfClause]:
    """The distinct clauses that are not always true. They share the weight equally."""
    free = free_variables(statement.formula)
    if statement.hard and not all(domains[statement.types[name]] for name in free):
        return []
    converter = _CnfConverter(statement, domains)
    bodies = converter.convert(statement.formula, True, {})
    return [CnfClause(body, converter.types, statement, 1 / len(bodies)) for body in bodies]


def exactly_one(signature: Signature) -> CnfClause:
    """The hard clause that the `!` arguments of a declaration stand for."""
    types = {f"x{place + 1}": name for place, name in enumerate(signature.types)}
    atom = AtomicFormula(signature.name, tuple(map(Var, types)))
    names = tuple(f"x{place + 1}" for place in signature.exclusive)
    statement = WeightedFormula(
        Quantified(True, names, atom), types, None, True, signature.position
    )
    return CnfClause((CnfLiteral(atom, True, names),), types, statement, exclusive=True)


_Body = tuple[CnfLiteral, ...]


class _CnfConverter:
    """A CNF is a list of clauses: the empty list is true, and the empty clause is false."""

    def __init__(self, statement: WeightedFormula, domains: Domains) -> None:
        self.statement = statement
        self.domains = domains
        self.types = dict(statement.types)
        self.taken = set(free_variables(statement.formula))

    def convert(self, formula: Formula, positive: bool, values: dict[str, Term]) -> list[_Body]:
        match formula:
            case Not(body):
                return self.convert(body, not positive, values)
            case Quantified():
                return self._quantified(formula, positive, values)
            case Connective("<=>", (left, right)):
                return self._all(
                    self._any(
                        (self.convert(left, sign, values), self.convert(right, other, values))
                    )
                    for sign, other in ((False, positive), (True, not positive))
                )
            case Connective("=>", (left, right)):
                return self.convert(Connective("v", (Not(left), right)), positive, values)
            case Connective(name, parts):
                join = self._all if (name == "^") == positive else self._any
                return join(self.convert(part, positive, values) for part in parts)
        arguments = tuple(substitute_term(term, values) for term in formula.arguments)
        match formula, arguments:
            case Comparison(name), (Const(one), Const(other)):
                return [] if bool(COMPARISONS[name](one, other)) == positive else [()]
        return [(CnfLiteral(replace(formula, arguments=arguments), positive),)]

    def _quantified(
        self, formula: Quantified, positive: bool, values: dict[str, Term]
    ) -> list[_Body]:
        used = free_variables(formula.body)
        names = [name for name in dict.fromkeys(formula.variables) if name in used]
        fresh = {name: self._fresh(name) for name in names}
        outer = set(self.taken)
        bodies = self.convert(formula.body, positive, values | {n: Var(fresh[n]) for n in names})
        if formula.existential != positive:
            return bodies
        domains = [self.domains[self.types[name]] for name in names]
        if len(bodies) == 1 and all(domains) and outer.issuperset(universal_variables(bodies[0])):
            # The existential stays in the literal, and is expanded during grounding.
            return [tuple(_existential(literal, fresh.values()) for literal in bodies[0])]
        self._check_count(math.prod(map(len, domains)))
        return self._any(
            self.convert(formula.body, positive, values | dict(zip(names, row, strict=True)))
            for row in product(*([Const(value) for value in domain] for domain in domains))
        )

    def _fresh(self, name: str) -> str:
        fresh = f"{name}#{len(self.taken)}" if name in self.taken else name
        self.taken.add(fresh)
        self.types[fresh] = self.types[name]
        return fresh

    def _all(self, parts: Iterable[list[_Body]]) -> list[_Body]:
        distinct: dict[frozenset[CnfLiteral], _Body] = {}
        for body in chain.from_iterable(parts):
            distinct.setdefault(frozenset(body), body)
            self._check_count(len(distinct))
        return list(distinct.values())

    def _any(self, parts: Iterable[list[_Body]]) -> list[_Body]:
        factors, count = [], 1
        for part in parts:
            factors.append(part)
            self._check_count(count := count * len(part))
        joined = (dict.fromkeys(chain.from_iterable(choice)) for choice in product(*factors))
        return self._all(
            [tuple(body)]
            for body in joined
            if not any(
                not literal.existential and CnfLiteral(literal.atom, not literal.positive) in body
                for literal in body
            )
        )

    def _check_count(self, count: int) -> None:
        if count > MAX_CLAUSES:
            raise LimitError(
                f"this formula has more than {MAX_CLAUSES:,} clauses",
                self.statement.position,
                "define a predicate for each conjunction under v or EXIST, with a hard <=>",
            )


def universal_variables(body: _Body) -> list[str]:
    names = (name for x in body for name in variables(x.atom) if name not in x.existential)
    return list(dict.fromkeys(names))


def _existential(literal: CnfLiteral, names: Iterable[str]) -> CnfLiteral:
    used = variables(literal.atom)
    return replace(literal, existential=(*literal.existential, *(n for n in names if n in used)))
