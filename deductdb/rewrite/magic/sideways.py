"""Sideways information passing: which columns of each atom the rest of its body binds.

The atoms of a body are visited in the order that the cost model finds cheapest, counting what it
costs to derive their rows. Each is adorned by the variables that are known by then, and makes its
own variables known. In

    ?- parent("ann", P), ancestor(P, A).

`parent` has a constant, so it comes first and binds P. That adorns `ancestor(?, _)`, and the
literals visited so far, the prefix, become the body of a magic rule:

    ancestor#1#magic(P) :- parent("ann", P).
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from typing import Protocol

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import atoms_of, connected, may_fail
from deductdb.analysis.variables import (
    Body,
    all_expressions,
    binds,
    expressions_of,
    map_bodies,
    signed_atoms,
    substitute_body,
    variables_of,
)
from deductdb.cost.join_order import JoinStep, order_joins
from deductdb.cost.selectivity import Bindings
from deductdb.immutable import immutable
from deductdb.rewrite.inline import unfold
from deductdb.rewrite.magic.adornment import Adornment, Demand, adornment_of
from deductdb.rewrite.magic.context import MagicContext
from deductdb.rewrite.magic.costs import RELUCTANCE, DemandCosts
from deductdb.syntax.tree import Atom, Condition, Literal, Range
from deductdb.values.expressions import (
    Call,
    Constant,
    Expression,
    Parameter,
    Variable,
    substitute,
    variable_names,
)


@immutable
class AdornedCall:
    """An atom at its place in the visit."""

    atom: Atom
    adornment: Adornment
    """All that it could pass on."""
    before: Bindings
    magic_rule: Callable[[Demand], Rule]
    """Lists the values that the atom asks of a demand."""
    seeded: bool
    """Its body starts from a constant, a parameter, a magic predicate or a very small relation."""
    eager: bool
    """That start comes from the query."""


class DemandRegistry(Protocol):
    """What the visit of one body needs from the transformation of the whole program."""

    context: MagicContext
    costs: DemandCosts

    def is_guard(self, predicate: str) -> bool:
        """Whether the transformation made this predicate, so that it is restricted already."""

    def list_of(self, values: Sequence[Expression]) -> str:
        """The name of a predicate of one column that holds these constants."""

    def ask(self, call: AdornedCall) -> Demand | None:
        """The demand that has the atom's rows, or None if its predicate is read in full."""


class SidewaysPassing:
    """The visit of one body: the variables that are known so far, and the prefix that binds them.

    The prefix holds only atoms, constant ranges, and tests that cannot fail. So a magic rule
    accepts every binding that the whole body does, invents no values, and raises no errors.
    """

    def __init__(
        self, demands: DemandRegistry, own: Demand | None, opaque: Container[str], eager: bool
    ) -> None:
        """`own` is the demand of the head. Atoms of `opaque` bind nothing for other atoms."""
        self._demands, self._own, self._opaque, self._eager = demands, own, opaque, eager
        self._known: dict[str, Expression] = {}
        self._prefix: list[Literal] = []
        self._matches = Bindings()
        self._seeded = own is not None

    def rewrite(self, body: Body) -> Body:
        """The body with its atoms reading adorned predicates."""
        atoms = atoms_of(body)
        joined = set(binds(*atoms))
        tests = [each for each in body if isinstance(each, Condition) and not may_fail(each)]
        rewritten: dict[int, Literal] = {}
        for step in self._order(body, tests):
            tests = self._use_tests(tests, joined)
            if isinstance(step.literal, Atom):
                rewritten[id(step.literal)] = self._visit(step.literal, step.before)
            else:
                self._learn(step.literal)
        self._use_tests(tests, joined)
        for atom in atoms:
            if id(atom) not in rewritten:
                rewritten[id(atom)] = self._visit(atom, self._matches)
        return tuple(
            rewritten.get(id(literal)) or map_bodies(literal, self._rewrite_inner)
            for literal in body
        )

    def _order(self, body: Body, tests: Sequence[Condition]) -> Sequence[JoinStep]:
        """The literals that bind variables for others. There are none if no atom has a choice."""
        demands = self._demands
        if all(demands.costs.is_free(atom.predicate) for atom, _ in signed_atoms(body)):
            return ()
        atoms = [atom for atom in atoms_of(body) if atom.predicate not in self._opaque]
        ranges = [each for each in body if isinstance(each, Range) and _is_constant(each)]
        joined = set(binds(*atoms_of(body)))
        lists = [
            Atom(demands.list_of(values), (Variable(names[0]),))
            for each in tests
            if len(values := _alternatives(each.test)) > 1
            and len(names := variable_names(each.test)) == 1
            and names[0] in joined
        ]
        arguments = all_expressions(atom for atom, _ in signed_atoms(body))
        self._seeded |= any(isinstance(each, Constant | Parameter) for each in arguments)
        self._seeded |= bool(ranges) or any(_alternatives(each.test) for each in tests)
        self._seeded |= any(demands.context.is_small(atom.predicate) for atom in atoms)
        guard = next((atom for atom in atoms if demands.is_guard(atom.predicate)), None)
        order = order_joins(
            (*atoms, *ranges, *lists, *tests),
            demands.costs.statistics_of,
            self._matches,
            first=guard,
            extra=self._cost,
        )
        self._matches = order.result
        return order.steps

    def _cost(self, atom: Atom, before: Bindings) -> float:
        if self._own and self._own.covers(atom.predicate, adornment_of(atom, before.values)):
            return 0
        return self._demands.costs.access(atom, before, RELUCTANCE if self._seeded else 0)

    def _rewrite_inner(self, body: Body) -> Body:
        """Bindings pass into a negation or an aggregate, but not out of it."""
        inner = SidewaysPassing(self._demands, self._own, self._opaque, self._eager)
        inner._known, inner._prefix = dict(self._known), list(self._prefix)
        inner._matches, inner._seeded = self._matches, self._seeded
        return inner.rewrite(body)

    def _use_tests(self, tests: Iterable[Condition], joined: Container[str]) -> list[Condition]:
        """Adds to the prefix or binds a variable by each test that allows it. Gives the others."""
        waiting = []
        for condition in tests:
            if self._is_known(condition.test):
                self._prefix += substitute_body([condition], self._known)
            elif not self._equate(condition.test, joined):
                waiting.append(condition)
        return waiting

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

    def _visit(self, atom: Atom, before: Bindings) -> Atom:
        def magic_rule(demand: Demand) -> Rule:
            return self._magic_rule(demand.listed(atom.arguments))

        adornment = adornment_of(atom, self._known)
        eager = (self._eager and self._seeded) or any(isinstance(b, Parameter) for b in adornment)
        adorned = atom
        if demand := self._demands.ask(
            AdornedCall(atom, adornment, before, magic_rule, self._seeded, eager)
        ):
            adorned = replace(atom, predicate=demand.name, arguments=demand.stored(atom.arguments))
        if atom.predicate not in self._opaque:
            # Reading a view's own rules keeps its magic predicate out of the caller's recursion.
            self._learn(atom if self._plain_view(atom.predicate) and demand else adorned)
        return adorned

    def _plain_view(self, predicate: str) -> Definition | None:
        """The definition of a predicate that selects, by one rule, from a table or from facts."""
        context = self._demands.context
        view = context.views.get(predicate)
        if not view or len(view.rules) > 1:
            return None
        source = atoms_of(view.rules[0].body)[0].predicate
        return view if source not in context.definitions else None

    def _learn(self, literal: Atom | Range) -> None:
        if isinstance(literal, Range) and literal.variable.name in self._known:
            return
        self._prefix += substitute_body([literal], self._known)
        for name in binds(literal):
            self._known.setdefault(name, Variable(name))

    def _magic_rule(self, arguments: Iterable[Expression]) -> Rule:
        """The rule that lists these arguments, from the part of the prefix connected to them."""
        head = tuple(substitute(argument, self._known) for argument in arguments)
        wanted = set(variable_names(*head))
        groups = connected(self._prefix, variables_of)
        relevant = (group for group in groups if not wanted.isdisjoint(binds(*group)))
        rule = Rule(head, tuple(literal for group in relevant for literal in group))
        names = (atom.predicate for atom in atoms_of(rule.body))
        views = {name: view for name in names if (view := self._plain_view(name))}
        while atoms_of(rule.body, views):
            (rule,) = unfold(Definition("", len(head), (rule,)), views).rules
        return rule


def _is_constant(span: Range) -> bool:
    return all(isinstance(each, Constant) for each in expressions_of(span)[1:])


def _alternatives(test: Expression) -> list[Expression]:
    """The values a and b of a test such as `X = a ; X = b`, or none for any other kind of test."""
    values: list[Expression] = []
    pending = [test]
    for each in pending:
        match each:
            case Call("or", parts):
                pending += parts
            case Call("=", (Variable(), Constant() | Parameter() as value)) | Call(
                "=", (Constant() | Parameter() as value, Variable())
            ):
                values.append(value)
            case _:
                return []
    return values
