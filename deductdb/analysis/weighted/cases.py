"""Splits the body of a weighted rule or a hard formula into cases, each of which is one clause.

    1: sick(X) :- smokes(X) ; drinks(X).

with `smokes` and `drinks` uncertain, has the cases `smokes(X)` and `not smokes(X), drinks(X)`. No
world satisfies two cases of a weighted rule, so a binding that breaks the rule loses its weight
once. In a case, an uncertain atom stands at the top level, or is the only one at the top level of
a `not`.
"""

from collections.abc import Callable, Collection, Iterable

from deductdb.analysis.rules import without
from deductdb.analysis.variables import (
    Body,
    FreshNames,
    expressions_of,
    signed_atoms,
    substitute_body,
    variables_of,
)
from deductdb.errors import Position, ProgramError
from deductdb.immutable import immutable
from deductdb.syntax.tree import Atom, Clause, Disjunction, Literal, Negation, Reduction
from deductdb.values.expressions import variable_names
from deductdb.values.names import user_name

MAX_CASES = 100


@immutable
class BodyCase:
    body: Body
    variables: tuple[str, ...]
    """It gives one ground clause for each binding of these."""


def cases_of(clause: Clause, uncertain: Collection[str]) -> list[BodyCase]:
    """The uncertain atoms of the clause must have their arguments by position."""

    def uncertain_atoms(literal: Literal) -> list[Atom]:
        return [atom for atom, _ in signed_atoms([literal]) if atom.predicate in uncertain]

    bodies = _CaseSplitter(clause, uncertain_atoms).conjunction(clause.body, set())
    if clause.weight is None:
        return [_hard_case(body, filter(uncertain_atoms, body)) for body in bodies]
    variables = _bound_by(clause.body)
    for body in bodies:
        local = set(_bound_by(body)).difference(variables)
        for literal in filter(uncertain_atoms, body):
            if name := next((each for each in variables_of(literal) if each in local), None):
                raise ProgramError(
                    f"this makes the rule more than one clause, since {user_name(name)} is bound"
                    " only in one alternative or under a not",
                    literal.position or clause.position,
                    "write a weighted rule for each alternative",
                )
    return [BodyCase(body, variables) for body in bodies]


def _hard_case(body: Body, uncertain: Iterable[Literal]) -> BodyCase:
    """Repeats of a hard clause add nothing, so a `_` that no uncertain atom has is left out."""
    needed = variables_of(*uncertain)
    names = (name for name in _bound_by(body) if name[0] != "_" or name in needed)
    return BodyCase(body, tuple(names))


def _bound_by(body: Body) -> tuple[str, ...]:
    """The variables of a body but those local to a `not`, to braces or to some alternatives."""
    names: list[str] = []
    for literal in body:
        if isinstance(literal, Disjunction):
            first, *others = map(_bound_by, literal.alternatives)
            names += (name for name in first if all(name in other for other in others))
        elif isinstance(literal, Reduction):
            names.append(literal.variable.name)
        else:
            names += variable_names(*expressions_of(literal))
    return tuple(dict.fromkeys(names))


class _CaseSplitter:
    def __init__(self, clause: Clause, uncertain_atoms: Callable[[Literal], list[Atom]]) -> None:
        self._clause = clause
        self._uncertain_atoms = uncertain_atoms
        self._disjoint = clause.weight is not None
        """A hard formula forbids every case, so its cases may overlap."""
        self._names = FreshNames(variables_of(*clause.body))

    def conjunction(self, body: Body, outer: set[str]) -> list[Body]:
        bound = outer.union(_bound_by(body))
        cases: list[Body] = [()]
        for literal in body:
            options = self._literal(literal, bound)
            cases = self._limited([(*case, *option) for case in cases for option in options])
        return cases

    def _literal(self, literal: Literal, bound: set[str]) -> list[Body]:
        if isinstance(literal, Atom) or not self._uncertain_atoms(literal):
            return [(literal,)]
        if isinstance(literal, Negation):
            return self._negation(literal.body, bound, literal.position)
        if not isinstance(literal, Disjunction):
            raise self._in_braces(literal)
        cases: list[Body] = []
        for place, alternative in enumerate(literal.alternatives):
            earlier = literal.alternatives[:place] if self._disjoint else ()
            failed = (self._negated_copy(each, bound, literal.position) for each in earlier)
            cases = self._limited(cases + self.conjunction((*failed, *alternative), bound))
        return cases

    def _negation(self, body: Body, bound: set[str], position: Position | None) -> list[Body]:
        unsure = list(filter(self._uncertain_atoms, body))
        if len(unsure) == 1 and isinstance(unsure[0], Atom):
            return [(Negation(body, position),)]
        if braces := next((each for each in unsure if isinstance(each, Reduction)), None):
            raise self._in_braces(braces)
        if len(body) == 1 and isinstance(body[0], Negation):
            return self.conjunction(body[0].body, bound)
        for literal in unsure:
            rest = without(body, literal)
            if rest and set(variables_of(literal)).intersection(variables_of(*rest)) <= bound:
                # Either this literal fails, or it holds and the rest fails.
                holds = (literal,) if self._disjoint else ()
                return self._limited(
                    self._negation((literal,), bound, position)
                    + self.conjunction((*holds, Negation(rest, position)), bound)
                )
        for literal in unsure:
            if isinstance(literal, Disjunction):
                bodies = [(*without(body, literal), *each) for each in literal.alternatives]
                parts = tuple(self._negated_copy(each, bound, position) for each in bodies)
                return self.conjunction(parts, bound)
        raise ProgramError(
            "this is no clause, since the uncertain atoms under the not share a local variable",
            position or self._clause.position,
            "bind the variable outside the not, or keep one uncertain atom under it",
        )

    def _negated_copy(self, body: Body, bound: set[str], position: Position | None) -> Negation:
        """A variable is local to a `not` only if no other has it, so each copy gets new ones."""
        local = [name for name in variables_of(*body) if name not in bound]
        renaming = {name: self._names.variable(name) for name in local}
        return Negation(substitute_body(body, renaming), position)

    def _in_braces(self, literal: Literal) -> ProgramError:
        name = self._uncertain_atoms(literal)[0].predicate
        return ProgramError(
            f"an aggregate over the uncertain predicate {name} is no clause",
            literal.position or self._clause.position,
            f"write at most one as :- {name}(X), {name}(Y), X != Y."
            f" and at least one as :- not {name}(_).",
        )

    def _limited(self, cases: list[Body]) -> list[Body]:
        if len(cases) > MAX_CASES:
            raise ProgramError(
                f"the alternatives over uncertain atoms make more than {MAX_CASES} clauses",
                self._clause.position,
                "write a rule for each alternative",
            )
        return cases
