"""Writes the rules that ground one Markov network.

    1.5: smokes(Y) :- smokes(X), friends(X, Y).

becomes, with `smokes` left to hold the true atoms,

    smokes#possible(X) :- smokes(X).
    smokes#possible(Y) :- smokes#possible(X), friends(X, Y), not not_smokes(Y).
    smokes#clause1(X, Y) :- smokes#possible(X), friends(X, Y).

Each row of the last is a ground clause. For learning, the candidates ignore what is known of them.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from deductdb.analysis.rules import atoms_of, numbered, variables, without
from deductdb.analysis.variables import Body
from deductdb.analysis.weighted.cases import BodyCase, cases_of
from deductdb.analysis.weighted.networks import (
    AtomRelations,
    ClauseRelations,
    LiteralColumns,
    NetworkRelations,
)
from deductdb.analysis.weighted.templates import RuleTemplate, templates_of
from deductdb.analysis.weighted.uncertain import UncertainPredicates
from deductdb.errors import Position
from deductdb.syntax.tree import Atom, Clause, Head, HeadAggregate, Literal, Negation
from deductdb.values.expressions import Constant, Expression, Variable
from deductdb.values.names import generated


def possible_atom(atom: Atom) -> Atom:
    return replace(atom, predicate=generated(atom.predicate, "possible"))


class GroundingWriter:
    """`clauses` collects the plain rules of all the networks that it is given."""

    def __init__(self, uncertain: UncertainPredicates) -> None:
        self.clauses: list[Clause] = []
        self._uncertain = uncertain
        self._numbers = count(1)

    def network(
        self, predicates: Sequence[str], rules: Sequence[Clause], learning: bool
    ) -> NetworkRelations:
        """The rules must have the arguments of uncertain atoms by position."""
        atoms = tuple(self._atoms(name, learning) for name in predicates)
        clauses = []
        for template in templates_of(rules):
            rule, places = self._rule_of(template), tuple(template.instances)
            for case in cases_of(rule, self._uncertain.heads):
                clauses.append(self._case(places, rule, case, learning))
        return NetworkRelations(atoms, tuple(rules), tuple(clauses))

    def _rule_of(self, template: RuleTemplate) -> Clause:
        rule = template.rule
        if len(template.instances) == 1:
            return rule
        name = self._new_name(rule, "instances")
        for place, constants in template.instances.items():
            self._add(Atom(name, (Constant(place), *constants)), (), rule.position)
        row = (Variable(generated("R", "rule")), *template.parameters)
        return replace(rule, body=(Atom(name, row, None, rule.position), *rule.body))

    def _new_name(self, rule: Clause, role: str) -> str:
        stem = rule.head.predicate if rule.head else "constraint"
        return generated(stem, f"{role}{next(self._numbers)}")

    def _atoms(self, name: str, learning: bool) -> AtomRelations:
        position, arity = self._uncertain.heads[name].position, self._uncertain.arity(name)
        true = Atom(name, numbered("X", arity), None, position)
        possible = possible_atom(true)
        self._add(possible, (true,), position)
        denied = derivable = None
        if false := self._uncertain.denial(true):
            denied = generated(name, "denied")
            self._add(Atom(denied, true.arguments), (possible, false), position)
        if learning:
            derivable = generated(name, "derivable")
            self._add(possible, (replace(true, predicate=derivable),), position)
        return AtomRelations(name, arity, possible.predicate, denied, derivable)

    def _case(
        self, places: tuple[int, ...], rule: Clause, case: BodyCase, learning: bool
    ) -> ClauseRelations:
        uncertain, position = self._uncertain.heads, rule.position
        asserted = atoms_of(case.body, uncertain)
        negations = [
            each
            for each in case.body
            if isinstance(each, Negation) and atoms_of(each.body, uncertain)
        ]
        # As they stand, the negations fail only where a true atom decides them.
        body = self._as_possible(without(case.body, *negations) if learning else case.body)
        signed = [(atom, False) for atom in asserted]
        if rule.head:
            values = (each for each in rule.head.arguments if not isinstance(each, HeadAggregate))
            head = Atom(rule.head.predicate, tuple(values), None, rule.head.position)
            self._derive(head, body, position, learning)
            signed.append((head, True))
            if self._uncertain.has_table(head.predicate):
                # This join is never run. It is refused if the table has text for numbers.
                self._add(Atom(generated(head.predicate, "checked"), ()), (*body, head), position)

        name = self._new_name(rule, "clause")
        bound = variables(case.variables)
        row: list[Expression] = [*bound, *(part for atom, _ in signed for part in atom.arguments)]
        row = list(dict.fromkeys(row))
        self._add(Atom(name, tuple(row)), body, position)
        literals = [
            LiteralColumns(atom.predicate, positive, name, tuple(map(row.index, atom.arguments)))
            for atom, positive in signed
        ]
        binding = Atom(name, (*bound, *numbered("argument", len(row) - len(bound))))
        for negation in negations:
            [atom] = atoms_of(negation.body, uncertain)
            listing = Atom(self._new_name(rule, "literal"), (*bound, *atom.arguments))
            self._add(listing, (binding, *self._as_possible(negation.body)), position)
            columns = tuple(range(len(bound), len(listing.arguments)))
            literals.append(LiteralColumns(atom.predicate, True, listing.predicate, columns))
        return ClauseRelations(places, case.body, name, len(row), case.variables, tuple(literals))

    def _derive(self, head: Atom, body: Body, position: Position | None, learning: bool) -> None:
        if learning:
            self._add(
                replace(head, predicate=generated(head.predicate, "derivable")), body, position
            )
            return
        false = self._uncertain.denial(head)
        unrefuted: list[Literal] = [Negation((false,), position)] if false else []
        self._add(possible_atom(head), (*body, *unrefuted), position)

    def _as_possible(self, body: Body) -> Body:
        uncertain = self._uncertain.heads
        return tuple(
            possible_atom(each) if isinstance(each, Atom) and each.predicate in uncertain else each
            for each in body
        )

    def _add(self, head: Atom, body: Body, position: Position | None) -> None:
        place = head.position or position
        self.clauses.append(Clause(Head(head.predicate, head.arguments, place), body, position))
