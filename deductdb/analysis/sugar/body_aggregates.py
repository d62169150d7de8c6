"""Brings aggregates in bodies to the core form, which has neither keys nor alternatives in one.

    V = arg_min { N, K : s(N, K) }    becomes    B = min { K : s(_, K) }, V = min { N : s(N, B) }

One that has alternatives, or needs all its inputs at once, becomes an aggregate in the head of a
helper predicate. That is grouped by the variables from outside the braces.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

from deductdb.analysis.builtins import BUILT_IN_PREDICATES
from deductdb.analysis.rules import call, without
from deductdb.analysis.sugar.helpers import HelperPredicates
from deductdb.analysis.variables import (
    Body,
    expressions_of,
    inner_bodies,
    map_bodies,
    substitute_body,
    variables_of,
    walk_literals,
)
from deductdb.syntax.tree import (
    PAIR,
    Assignment,
    Atom,
    Clause,
    Condition,
    Disjunction,
    Head,
    HeadAggregate,
    Literal,
    Negation,
    Reduction,
)
from deductdb.values.aggregates import AGGREGATES, MIN
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names
from deductdb.values.names import generated, is_temporary


class BodyAggregates:
    """Rewrites one clause of the predicate `owner`."""

    def __init__(
        self,
        owner: str,
        clause: Clause,
        helpers: HelperPredicates,
        extends_table: Callable[[str], bool],
    ) -> None:
        self._extends_table = extends_table
        self._owner, self._position, self._helpers = owner, clause.position, helpers
        self._locals: set[str] = set()

    def body(self, body: Body, outside: Collection[str], context: Body = ()) -> Body:
        """`context` holds the other literals of enclosing bodies."""
        outside = {*outside, *_outside_braces(body)}
        literals: list[Literal] = []
        for literal in body:
            others = (*context, *without(body, literal))
            if isinstance(literal, Reduction):
                # Without its position, the variable prints as itself and not as the braces.
                own = replace(literal, variable=Variable(literal.variable.name))
                literals += self._reduction(own, outside, others)
            else:
                inner = partial(self.body, outside=outside, context=others)
                literals.append(map_bodies(literal, inner))
        return tuple(literals)

    def _reduction(self, written: Reduction, outside: Collection[str], context: Body) -> Body:
        function, (value, key) = AGGREGATES[written.function], _value_and_key(written)
        if key is not None and function.key and not function.holistic:
            best = self._helpers.variable()
            attains = Condition(Call("=", (key, best)))
            tied = (*written.body, attains)
            pair = (
                replace(written, variable=best, function=function.key, value=key),
                replace(written, function=MIN.name, value=value, body=tied, breaks_ties=True),
            )
            return self.body(pair, outside, context)
        # A table that clauses add to is a set, except to an aggregate in a head.
        read = (atom.predicate for atom in written.body if isinstance(atom, Atom))
        loses_rows = function.counts_duplicates and any(map(self._extends_table, read))
        if function.holistic or loses_rows or _has_alternatives(written.body, outside):
            return self._through_helper(written, outside, context)
        own = self._with_own_locals(written, outside)
        inside = {*outside, *variable_names(own.value)}
        return (replace(own, body=self.body(own.body, inside, context)),)

    def _with_own_locals(self, reduction: Reduction, outside: Collection[str]) -> Reduction:
        """Two aggregates may use one name, each for a variable of its own."""
        suffix = self._helpers.number()
        own = set(variables_of(reduction)).difference(outside)
        renaming = {name: Variable(generated(name, f"in{suffix}")) for name in own & self._locals}
        self._locals |= own
        [renamed] = substitute_body([reduction], renaming)
        assert isinstance(renamed, Reduction)
        return renamed

    def _through_helper(self, written: Reduction, outside: Collection[str], context: Body) -> Body:
        names = [*variable_names(written.value), *variables_of(*written.body)]
        shared = tuple(Variable(name) for name in dict.fromkeys(names) if name in outside)
        body, joined = written.body, _in_every_alternative(written.body)
        loose = [each for each in shared if each.name not in joined]
        if loose:
            binding = _binding(context, variable_names(*loose), outside)
            outer = tuple(
                each for each in shared if each.name in variables_of(*binding) or each in loose
            )
            body = (self._define("outer", outer, binding, outer), *body)
        value, key = _value_and_key(written)
        total = HeadAggregate(written.function, value, written.position, key)
        totals = self._define("grouped", (*shared, total), body, shared)
        lookups = [self._lookup(totals, [], written)]
        if loose:
            lookups.append(self._lookup(totals, loose, written))
        empty = Constant(AGGREGATES[written.function].empty)
        found = Call("coalesce", (*(each.variable for each in lookups), empty))
        return (*lookups, Assignment(written.variable, found))

    def _lookup(self, group: Atom, nullable: list[Variable], written: Reduction) -> Reduction:
        """Finds a group's total, or null. With `nullable`, only where one of those is null.

        A join would miss such a group, and comparing alone would read them all.
        """
        result = self._helpers.variable()
        own: dict[Expression, Expression] = {each: self._helpers.variable() for each in nullable}
        atom = replace(group, arguments=(*(own.get(a, a) for a in group.arguments), result))
        tests = [call("or", *(call("is_null", each) for each in nullable))] if nullable else []
        for pair in own.items():
            nulls = call("and", *(call("is_null", each) for each in pair))
            tests.append(call("or", call("=", *pair), nulls))
        body: Body = (atom, *[Condition(test) for test in tests])
        return Reduction(self._helpers.variable(), MIN.name, result, body, written.position)

    def _define(
        self,
        purpose: str,
        head: tuple[Expression | HeadAggregate, ...],
        body: Body,
        arguments: tuple[Expression, ...],
    ) -> Atom:
        own = Head(self._owner, head, self._position)
        helper = self._helpers.add(purpose, [(own, Clause(own, body, self._position))])
        return Atom(helper.name, arguments, None, self._position)


def _value_and_key(reduction: Reduction) -> tuple[Expression, Expression | None]:
    value = reduction.value
    if isinstance(value, Call) and value.function == PAIR:
        return value.arguments[0], value.arguments[1]
    return value, None


def _outside_braces(body: Body) -> Iterator[str]:
    for literal in body:
        if isinstance(literal, Reduction):
            yield literal.variable.name
        elif not isinstance(literal, Negation):
            yield from variable_names(*expressions_of(literal))
            for inner in inner_bodies(literal):
                yield from _outside_braces(inner)


def _binding(context: Body, wanted: Collection[str], outside: Collection[str]) -> Body:
    """Literals that bind the wanted variables, with as few aggregates as will do."""
    chosen: list[Literal] = [each for each in context if not isinstance(each, Negation | Reduction)]
    results = {each.variable.name for each in walk_literals(context) if isinstance(each, Reduction)}
    results.update(name for name in variables_of(*context) if is_temporary(name))
    by_atoms = _in_every_alternative(context)
    while late := [each for each in chosen if not results.isdisjoint(variables_of(each))]:
        results.update(name for name in variables_of(*late) if name not in by_atoms)
        chosen = [each for each in chosen if each not in late]
    known = set(variables_of(*chosen))
    while not known.issuperset(wanted):
        steps = (
            (name, each)
            for each in sorted(context, key=lambda each: isinstance(each, Reduction))
            for name, needed in _solutions(each, outside)
            if name not in known and known.issuperset(needed)
        )
        if not (step := next(steps, None)):
            break
        known.add(step[0])
        chosen.append(step[1])
    return tuple(chosen)


def _solutions(literal: Literal, outside: Collection[str]) -> Iterator[tuple[str, list[str]]]:
    """Each variable that an equation or an aggregate can bind, with those that it then needs."""
    match literal:
        case Reduction(Variable(name)):
            yield name, [each for each in variables_of(literal) if each in outside and each != name]
        case Condition(Call("=", sides)):
            for target, value in (sides, sides[::-1]):
                if isinstance(target, Variable):
                    yield target.name, variable_names(value)


def _has_alternatives(body: Body, outside: Collection[str]) -> bool:
    """Alternatives that only compare bound variables are one test."""
    choices = [each for each in body if isinstance(each, Disjunction)]
    bound = _in_every_alternative(tuple(each for each in body if each not in choices))
    compare = all(isinstance(each, Condition | Disjunction) for each in walk_literals(choices))
    return not compare or not bound.union(outside).issuperset(variables_of(*choices))


def _in_every_alternative(body: Body) -> set[str]:
    """The variables that are whole arguments of an atom, whichever alternatives hold."""
    names: set[str] = set()
    for literal in body:
        if isinstance(literal, Atom) and literal.predicate not in BUILT_IN_PREDICATES:
            names.update(each.name for each in literal.arguments if isinstance(each, Variable))
        elif isinstance(literal, Disjunction):
            names |= set.intersection(*map(_in_every_alternative, literal.alternatives))
    return names
