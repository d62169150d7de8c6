"""Translates a clause template to the Datalog rule that grounds it.

The rule finds the groundings that the evidence does not already satisfy. Its positive atoms are
called *guards*: a variable that no guard binds ranges over its whole type.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from deductdb.analysis.rules import atoms_of
from deductdb.analysis.variables import binds
from deductdb.errors import DataError
from deductdb.markov.grounding.relations import Relations
from deductdb.markov.grounding.templates import Template
from deductdb.markov.language.clauses import CnfLiteral
from deductdb.markov.language.formulas import (
    ARITHMETIC,
    Apply,
    AtomicFormula,
    Comparison,
    Const,
    Term,
    Var,
)
from deductdb.syntax import tree
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names

Body = list[tree.Literal]

_OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


@dataclass(frozen=True, slots=True)
class UnknownLiteral:
    """A literal whose atom may be unknown."""

    predicate: str
    positive: bool
    arguments: tuple[Expression, ...]
    listing: Body | None = None
    """For an existential literal: a body that enumerates its quantified variables."""


def negated(literal: tree.Literal) -> tree.Literal:
    if isinstance(literal, tree.Negation):
        [body] = literal.body
        return body
    if isinstance(literal, tree.Condition) and isinstance(test := literal.test, Call):
        return tree.Condition(Call(_OPPOSITES[test.function], test.arguments))
    return tree.Negation((literal,))


class GroundingRule:
    """The rule for one template. Every atom of the `hidden` predicates counts as unknown."""

    def __init__(self, template: Template, relations: Relations, hidden: Collection[str]) -> None:
        self.template = template
        self.relations = relations
        self.hidden = hidden
        self.types: dict[str, str] = {}
        """The type of each Datalog variable that holds the code of a constant."""
        self.undecided: list[UnknownLiteral] = []
        self.alternatives: list[Body] = [[]]
        """Disjoint extra conditions. Only the groundings that meet one of them are wanted."""
        self._world = relations.world
        self._serials = count()
        self.equations: list[tree.Condition] = []
        """The conditions that compute an arithmetic argument."""
        self._conditions: Body = []
        self.terms: dict[Term, Expression] = {}
        self.instance = self._bind_instances()
        for name in template.variables:
            self.terms[Var(name)] = self._variable(template.types[name])
        self.key = variable_names(self.instance)
        """The variables that tell ground clauses apart."""
        self._universal = list(self.types)
        for literal in template.literals:
            if literal.existential:
                self._add_existential(literal)
            else:
                self._add_universal(literal)
        self.key = list(dict.fromkeys(self.key))
        self.unrestrict()

    def guards(self, alternative: Body) -> list[tree.Atom]:
        return atoms_of([*alternative, *self._conditions])

    def unguarded(self, alternative: Body) -> list[str]:
        """The variables that range over the whole of their types."""
        bound = binds(*self.guards(alternative))
        return [name for name in self._universal if name not in bound]

    def bodies(self) -> list[Body]:
        return [
            [*alternative, *self._conditions, *self._domains(self.unguarded(alternative))]
            for alternative in self.alternatives
        ]

    def restrict(self, options: Sequence[Body]) -> None:
        """Keeps the groundings that meet any of the options."""
        self.alternatives = [
            [*option, *(tree.Negation(tuple(earlier)) for earlier in options[:place])]
            for place, option in enumerate(options)
        ]

    def unrestrict(self) -> None:
        """Keeps all groundings, except those of a soft clause that can have no unknown atom."""
        self.alternatives = [[]]
        if self.template.hard or any(not x.positive or x.listing for x in self.undecided):
            return
        guards = [self._listed(x.predicate, x.arguments) for x in self.undecided]
        if guards and all(guards) and self.unguarded([]):
            self.restrict([[guard] for guard in guards if guard])

    def unknown_count(self, name: str) -> int:
        """At most this many atoms of a predicate are unknown to this rule."""
        world = self._world
        if name not in self.hidden:
            return world.unknown_count(name)
        listed = world.candidates.get(name)
        return math.prod(world.shape(name)) if listed is None else len(listed)

    def atoms_of_literal(self, literal: UnknownLiteral) -> tuple[Body, tuple[Expression, ...]]:
        """A body with one match for each atom of the literal, and that atom's arguments.

        For an existential the variables are new, so one rule can range over it several times.
        """
        if literal.listing is None:
            return [], literal.arguments
        mentioned = {*binds(*literal.listing), *variable_names(*literal.arguments)}
        for test in literal.listing:
            if isinstance(test, tree.Condition):
                mentioned.update(variable_names(test.test))
        outer = [name for name in variable_names(*self.terms.values()) if name in mentioned]
        kinds = self._world.model.signatures[literal.predicate].types
        own: dict[Expression, Expression] = {
            term: self._variable(kind)
            for term, kind in zip(literal.arguments, kinds, strict=True)
            if isinstance(term, Variable) and term.name not in outer
        }
        head = [*map(Variable, outer), *own]
        table = self.relations.define(head, [[*literal.listing, *self._domains(outer)]]).predicate
        sizes = (len(self._world.domains[self.types[name]]) for name in variable_names(*head))
        self.relations.sizes[table] = math.prod(sizes)
        atom = tree.Atom(table, tuple(own.get(term, term) for term in head))
        return [atom], tuple(own.get(term, term) for term in literal.arguments)

    def _bind_instances(self) -> Expression:
        template, codes = self.template, self._world.codes
        types = [template.types[name] for name in template.parameters]
        rows = [
            [index, *(codes[kind][value] for kind, value in zip(types, values, strict=True))]
            for index, values in template.instances
        ]
        columns: list[Expression] = list(map(Constant, rows[0]))
        # One instance is written into the rule, unless that would leave it with no atom.
        if len(rows) > 1 or not template.variables:
            columns = [Variable("Instance"), *map(self._variable, types)]
            table = self.relations.register(np.array(rows))
            self._conditions.append(self.relations.atom(table, columns))
        self.terms.update(zip(map(Var, template.parameters), columns[1:], strict=True))
        return columns[0]

    def _add_universal(self, literal: CnfLiteral) -> None:
        atom = literal.atom
        if isinstance(atom, Comparison):
            test = self._compare(atom, self.terms, self._conditions)
            self._conditions.append(negated(test) if literal.positive else test)
            return
        arguments = self._arguments(atom, self.terms, self._conditions)
        if satisfied := self._satisfied(atom.name, literal.positive, arguments):
            self._conditions.append(negated(satisfied))
        if self._may_be_unknown(atom.name):
            self.undecided.append(UnknownLiteral(atom.name, literal.positive, arguments))
            self.key += variable_names(*arguments)

    def _add_existential(self, literal: CnfLiteral) -> None:
        atom = literal.atom
        own = {Var(name): self._variable(self.template.types[name]) for name in literal.existential}
        terms: dict[Term, Expression] = dict([*self.terms.items(), *own.items()])
        lookups: Body = []

        def search(*tests: tree.Literal) -> Body:
            bound = binds(*lookups, *tests)
            free = (each.name for each in own.values() if each.name not in bound)
            return [*lookups, *tests, *self._domains(free)]

        if isinstance(atom, Comparison):
            test = self._compare(atom, terms, lookups)
            found = search(test if literal.positive else negated(test))
            self._conditions.append(tree.Negation(tuple(found)))
            return
        arguments = self._arguments(atom, terms, lookups)
        if satisfied := self._satisfied(atom.name, literal.positive, arguments):
            self._conditions.append(tree.Negation(tuple(search(satisfied))))
        if self._may_be_unknown(atom.name):
            listed = self._listed(atom.name, arguments)
            listing = search(listed) if listed else search()
            self.undecided.append(UnknownLiteral(atom.name, literal.positive, arguments, listing))
            mentioned = {*binds(*listing), *variable_names(*arguments)}
            self.key += [name for name in variable_names(*self.terms.values()) if name in mentioned]

    def _listed(self, name: str, arguments: Sequence[Expression]) -> tree.Atom | None:
        """Matches the atoms that may be true, or is None if any may be."""
        if name in self.hidden:
            few = name in self._world.candidates
            return self.relations.candidate(name, arguments) if few else None
        return None if name in self._world.open else self.relations.possible(name, arguments)

    def _may_be_unknown(self, name: str) -> bool:
        return name in self.hidden or self._world.has_unknown(name)

    def _satisfied(
        self, name: str, positive: bool, arguments: Sequence[Expression]
    ) -> tree.Literal | None:
        """A test that the evidence makes the literal true, or None if it never does."""
        world, relations = self._world, self.relations
        if name in self.hidden:
            if positive or name not in world.candidates:
                return None
            return negated(relations.candidate(name, arguments))
        if positive:
            return relations.true(name, arguments) if len(world.true[name]) else None
        if name not in world.open:
            return negated(relations.possible(name, arguments))
        return relations.false(name, arguments) if len(world.exceptions[name]) else None

    def _arguments(
        self, call: AtomicFormula | Apply, terms: dict[Term, Expression], lookups: Body
    ) -> tuple[Expression, ...]:
        typed = zip(call.arguments, self._world.model.signatures[call.name].types, strict=False)
        return tuple(self._code(term, kind, terms, lookups) for term, kind in typed)

    def _code(
        self, term: Term, kind: str, terms: dict[Term, Expression], lookups: Body
    ) -> Expression:
        if isinstance(term, Const):
            return Constant(self._world.codes[kind][term.value])
        if isinstance(term, Var):
            return terms[term]
        code = self._variable(kind)
        if term.name in ARITHMETIC:
            value = self._variable()
            lookups.append(self.relations.value(kind, code, value))
            equation = tree.Condition(Call("=", (value, self._value(term, terms, lookups))))
            lookups.append(equation)
            if lookups is self._conditions:
                self.equations.append(equation)
            return code
        if term in terms:
            return terms[term]
        if not len(self._world.true[term.name]):
            hint = f"give them as evidence, as in B = {term.name}(A)"
            raise DataError(f"the function {term.name} has no values", term.position, hint)
        lookups.append(
            self.relations.true(term.name, [*self._arguments(term, terms, lookups), code])
        )
        terms[term] = code
        return code

    def _value(self, term: Term, terms: dict[Term, Expression], lookups: Body) -> Expression:
        if isinstance(term, Const):
            return Constant(term.value)
        if isinstance(term, Apply) and term.name in ARITHMETIC:
            operands = tuple(self._value(operand, terms, lookups) for operand in term.arguments)
            return Call(ARITHMETIC[term.name], operands, term.position)
        kind, value = self._type_of(term) or "", self._variable()
        lookups.append(self.relations.value(kind, self._code(term, kind, terms, lookups), value))
        return value

    def _compare(
        self, comparison: Comparison, terms: dict[Term, Expression], lookups: Body
    ) -> tree.Condition:
        kind, other = map(self._type_of, comparison.arguments)
        if kind and kind == other:
            # Codes are in the order of the constants.
            sides = [self._code(term, kind, terms, lookups) for term in comparison.arguments]
        else:
            sides = [self._value(term, terms, lookups) for term in comparison.arguments]
        return tree.Condition(Call(comparison.name, tuple(sides)))

    def _type_of(self, term: Term) -> str | None:
        if isinstance(term, Apply) and term.name not in ARITHMETIC:
            return self._world.model.signatures[term.name].types[-1]
        return self.template.types[term.name] if isinstance(term, Var) else None

    def _variable(self, kind: str | None = None) -> Variable:
        name = f"V{next(self._serials)}"
        if kind:
            self.types[name] = kind
        return Variable(name)

    def _domains(self, names: Iterable[str]) -> list[tree.Atom]:
        return [self.relations.domain(self.types[name], Variable(name)) for name in names]
