"""Passes bindings sideways through a body, from its constants and its guard to its atoms."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import Protocol

from deductdb.analysis.core import Rule
from deductdb.analysis.rules import atoms_of, connected, may_fail
from deductdb.analysis.variables import Body, binds, map_bodies, substitute_body, variables_of
from deductdb.rewrite.magic.demand import Binding, Demand, Mode, Pattern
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


class Demands(Protocol):
    def is_guard(self, predicate: str) -> bool:
        """Whether the rewrite made this predicate, to list the values that are asked for."""

    def is_seed(self, predicate: str) -> bool:
        """Whether this is a short list of values, as good as constants."""

    def has_rules(self, predicate: str) -> bool: ...

    def list_of(self, values: Sequence[Expression]) -> str:
        """The name of a predicate of one column that holds these constants."""

    def ask(self, predicate: str, pattern: Pattern) -> Demand | None:
        """The demand that covers a pattern, or None where the whole predicate must do."""

    def add_magic_rule(self, demand: Demand, rule: Rule) -> None: ...


class Sideways:
    """What is known so far in one body, and the literals that it is known from.

    Those are only atoms and tests that cannot fail. So they accept every binding that the whole
    body does, they invent no values, and the magic rules made of them need no audit.
    """

    def __init__(self, demands: Demands, given: Container[Binding], opaque: Container[str]) -> None:
        """`given` holds the constants of the head. Atoms of `opaque` pass nothing on."""
        self._demands, self._given, self._opaque = demands, given, opaque
        self._known: dict[str, Expression] = {}
        self._evidence: list[Literal] = []

    def rewrite(self, body: Body) -> Body:
        """The body with each atom reading only the part of its predicate that it needs."""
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
        inner = Sideways(self._demands, self._given, self._opaque)
        inner._known, inner._evidence = dict(self._known), list(self._evidence)
        return inner.rewrite(body)

    def _use_tests(self, tests: Iterable[Condition], joined: Container[str]) -> list[Condition]:
        """Learns from the tests that can be decided by now, and gives the others."""
        waiting = []
        for condition in tests:
            if self._is_known(condition.test):
                self._evidence += substitute_body([condition], self._known)
            elif not (self._equate(condition.test, joined) or self._list(condition.test, joined)):
                waiting.append(condition)
        return waiting

    def _list(self, test: Expression, joined: Container[str]) -> bool:
        """Learns from `X = a ; X = b`."""
        names, values = variable_names(test), alternatives(test)
        if len(names) != 1 or names[0] not in joined or not values:
            return False
        variable = self._known[names[0]] = Variable(names[0])
        self._evidence.append(Atom(self._demands.list_of(values), (variable,)))
        return True

    def _equate(self, test: Expression, joined: Container[str]) -> bool:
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
        """Follows the bindings that there are before it turns to an atom's own constants."""
        if self._demands.is_guard(atom.predicate):
            return 0, False
        bound = [argument for argument in atom.arguments if self._is_known(argument)]
        follows = any(isinstance(each, Variable) or each in self._given for each in bound)
        rank = 1 if follows else 2 if bound or self._demands.is_seed(atom.predicate) else 3
        return rank, self._demands.has_rules(atom.predicate)

    def _visit(self, atom: Atom) -> Atom:
        pattern = tuple(map(self._binding, atom.arguments))
        informs = self._rank(atom)[0] < 3 and atom.predicate not in self._opaque
        if demand := self._demands.ask(atom.predicate, pattern):
            if listed := demand.listed(atom.arguments):
                self._demands.add_magic_rule(demand, self._magic_rule(listed))
            atom = replace(atom, predicate=demand.name, arguments=demand.stored(atom.arguments))
        if informs:
            self._evidence += substitute_body([atom], self._known)
            for name in binds(atom):
                self._known.setdefault(name, Variable(name))
        return atom

    def _binding(self, argument: Expression) -> Binding:
        if isinstance(argument, Constant | Parameter):
            return argument
        return Mode.LISTED if self._is_known(argument) else Mode.FREE

    def _magic_rule(self, arguments: Iterable[Expression]) -> Rule:
        head = tuple(substitute(argument, self._known) for argument in arguments)
        wanted = set(variable_names(*head))
        groups = connected(self._evidence, variables_of)
        relevant = (group for group in groups if not wanted.isdisjoint(binds(*atoms_of(group))))
        return Rule(head, tuple(literal for group in relevant for literal in group))
