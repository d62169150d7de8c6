"""Sideways information passing: which columns of each atom the rest of its body binds.

The atoms of a body are visited one by one, starting from the magic predicate and the seeds. Each
is adorned by the variables that are known by then, and makes its own variables known. In

    ?- parent("ann", P), ancestor(P, A).

`parent` has a constant, so it comes first and binds P. That adorns `ancestor(?, _)`, and the
literals visited so far, the prefix, become the body of a magic rule:

    ancestor#1#magic(P) :- parent("ann", P).
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import Protocol

from deductdb.analysis.core import Rule
from deductdb.analysis.rules import atoms_of, connected, may_fail
from deductdb.analysis.variables import Body, binds, map_bodies, substitute_body, variables_of
from deductdb.rewrite.magic.adornment import Adornment, ColumnBinding, Demand, Mode
from deductdb.rewrite.magic.seeds import alternatives
from deductdb.syntax.tree import Atom, Condition, Literal
from deductdb.values.expressions import (
    Call,
    Constant,
    Expression,
    Parameter,
    Variable,
    substitute,
    variable_names,
)


class DemandRegistry(Protocol):
    """What the visit of one body needs from the transformation of the whole program."""

    def is_guard(self, predicate: str) -> bool:
        """Whether the transformation made this predicate, so that it is restricted already."""

    def is_seed(self, predicate: str) -> bool:
        """Whether this relation is small enough to bind variables as constants do."""

    def has_rules(self, predicate: str) -> bool: ...

    def list_of(self, values: Sequence[Expression]) -> str:
        """The name of a predicate of one column that holds these constants."""

    def ask(self, predicate: str, adornment: Adornment) -> Demand | None:
        """The demand that covers an adornment, or None if the predicate is needed in full."""

    def add_magic_rule(self, demand: Demand, rule: Rule) -> None: ...


class SidewaysPassing:
    """The visit of one body: the variables that are known so far, and the prefix that binds them.

    The prefix holds only atoms, and tests that cannot fail. So a magic rule accepts every binding
    that the whole body does, computes no new values, and raises no errors.
    """

    def __init__(
        self, demands: DemandRegistry, given: Container[ColumnBinding], opaque: Container[str]
    ) -> None:
        """`given` is the adornment of the head. Atoms of `opaque` bind nothing for other atoms."""
        self._demands, self._given, self._opaque = demands, given, opaque
        self._known: dict[str, Expression] = {}
        self._prefix: list[Literal] = []

    def rewrite(self, body: Body) -> Body:
        """The body with its atoms reading adorned predicates."""
        atoms = {index: each for index, each in enumerate(body) if isinstance(each, Atom)}
        tests = [each for each in body if isinstance(each, Condition) and not may_fail(each)]
        joined = set(binds(*atoms.values()))
        rewritten: dict[int, Literal] = {}
        while atoms:
            tests = self._use_tests(tests, joined)
            index = min(atoms, key=lambda place: self._rank(atoms[place]))
            rewritten[index] = self._visit(atoms.pop(index))
        self._use_tests(tests, joined)
        return tuple(
            rewritten.get(index) or map_bodies(literal, self._rewrite_inner)
            for index, literal in enumerate(body)
        )

    def _rewrite_inner(self, body: Body) -> Body:
        """Bindings pass into a negation or an aggregate, but not out of it."""
        inner = SidewaysPassing(self._demands, self._given, self._opaque)
        inner._known, inner._prefix = dict(self._known), list(self._prefix)
        return inner.rewrite(body)

    def _use_tests(self, tests: Iterable[Condition], joined: Container[str]) -> list[Condition]:
        """Adds to the prefix or binds a variable by each test that allows it. Gives the others."""
        waiting = []
        for condition in tests:
            if self._is_known(condition.test):
                self._prefix += substitute_body([condition], self._known)
            elif not (
                self._equate(condition.test, joined)
                or self._list_alternatives(condition.test, joined)
            ):
                waiting.append(condition)
        return waiting

    def _list_alternatives(self, test: Expression, joined: Container[str]) -> bool:
        """Binds X by a test such as `X = a ; X = b`."""
        names, values = variable_names(test), alternatives(test)
        if len(names) != 1 or names[0] not in joined or not values:
            return False
        variable = self._known[names[0]] = Variable(names[0])
        self._prefix.append(Atom(self._demands.list_of(values), (variable,)))
        return True

    def _equate(self, test: Expression, joined: Container[str]) -> bool:
        """Binds X by a test `X = Y`, where Y is a constant or a known variable."""
        if not isinstance(test, Call) or test.function != "=":
            return False
        for variable, value in (test.arguments, test.arguments[::-1]):
            simple = not isinstance(value, Call) and self._is_known(value)
            if simple and isinstance(variable, Variable) and variable.name in joined:
                self._known[variable.name] = substitute(value, self._known)
                return True
        return False

    def _is_known(self, expression: Expression) -> bool:
        return all(name in self._known for name in variable_names(expression))

    def _rank(self, atom: Atom) -> tuple[int, bool]:
        """The order of the visit, lowest first.

        Guards come first, then atoms that join with what is known, then those with constants of
        their own and seeds, then the unbound. Among equals, stored data comes before rules.
        """
        if self._demands.is_guard(atom.predicate):
            return 0, False
        bound = [argument for argument in atom.arguments if self._is_known(argument)]
        follows = any(isinstance(each, Variable) or each in self._given for each in bound)
        rank = 1 if follows else 2 if bound or self._demands.is_seed(atom.predicate) else 3
        return rank, self._demands.has_rules(atom.predicate)

    def _visit(self, atom: Atom) -> Atom:
        adornment = tuple(map(self._binding, atom.arguments))
        informs = self._rank(atom)[0] < 3 and atom.predicate not in self._opaque
        if demand := self._demands.ask(atom.predicate, adornment):
            if listed := demand.listed(atom.arguments):
                self._demands.add_magic_rule(demand, self._magic_rule(listed))
            atom = replace(atom, predicate=demand.name, arguments=demand.stored(atom.arguments))
        if informs:
            self._prefix += substitute_body([atom], self._known)
            for name in binds(atom):
                self._known.setdefault(name, Variable(name))
        return atom

    def _binding(self, argument: Expression) -> ColumnBinding:
        if isinstance(argument, Constant | Parameter):
            return argument
        return Mode.LISTED if self._is_known(argument) else Mode.FREE

    def _magic_rule(self, arguments: Iterable[Expression]) -> Rule:
        """The rule that lists these arguments, from the part of the prefix connected to them."""
        head = tuple(substitute(argument, self._known) for argument in arguments)
        wanted = set(variable_names(*head))
        groups = connected(self._prefix, variables_of)
        relevant = (group for group in groups if not wanted.isdisjoint(binds(*atoms_of(group))))
        return Rule(head, tuple(literal for group in relevant for literal in group))
