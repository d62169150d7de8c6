"""Range restriction: chooses the one literal that binds each variable, and makes the others tests.

In `q(X), Y = X + 1, Y = 2 * X`, the atom binds X, one equation binds Y, and the other checks it.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum

from deductdb.analysis import patterns
from deductdb.analysis.builtins import SOLVABLE_SUM, null_test
from deductdb.analysis.resolved import ResolvedClause
from deductdb.analysis.unbound import unbound_error
from deductdb.analysis.variables import Body, all_expressions, binds, expressions_of, variables_of
from deductdb.immutable import entity, immutable
from deductdb.syntax.tree import (
    Assignment,
    Atom,
    Condition,
    Disjunction,
    Literal,
    Range,
    Reduction,
)
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names
from deductdb.values.functions import is_fallible

_NULL = Constant(None)

Binder = Assignment | Range | Reduction


class _Rank(IntEnum):
    """Which binder is preferred, whatever the order of the literals."""

    PLAIN = 0
    FALLIBLE = 1
    PATTERN = 2
    RANGE = 3
    NULL = 4


@entity
class _Candidate:
    """One way in which the literal at `index` could bind a variable."""

    index: int
    binder: Binder
    rank: _Rank
    missing: set[str]
    is_part: bool = False
    """It binds one variable of a pattern, and the rest of the equation must still be tested."""


@immutable
class Binding:
    ready: Body
    """The literals that can run, in core form."""
    waiting: Body
    """The disjunctions, and the literals that need a variable which is not bound."""
    bound: set[str]


def bind(
    body: Body, outer: Collection[str], clause: ResolvedClause, *, null_binds: bool
) -> Binding:
    """`outer` holds the variables that enclosing bodies bind."""
    bound = {*outer, *binds(*(literal for literal in body if isinstance(literal, Atom)))}
    candidates = [
        _Candidate(index, binder, rank, set(_inputs(binder, clause)) - bound)
        for index, literal in enumerate(body)
        for binder in _binders(literal)
        if binder.variable.name not in bound
        and ((rank := _rank(binder)) != _Rank.NULL or null_binds)
    ]
    candidates += [
        _Candidate(index, binder, _Rank.PATTERN, set(_inputs(binder, clause)) - bound, True)
        for index, literal in enumerate(body)
        for binder in patterns.pattern_binders(literal)
        if binder.variable.name not in bound
    ]
    choices = _choose(candidates, bound)
    chosen = {each.index: each.binder for each in choices if not each.is_part}
    parts: defaultdict[int, list[Literal]] = defaultdict(list)
    for each in choices:
        parts[each.index] += [each.binder] * each.is_part
    ready: list[Literal] = []
    waiting = []
    for index, literal in enumerate(body):
        ready += parts[index]
        if index in chosen and (sides := patterns.membership(literal)):
            element = chosen[index].variable
            ready += patterns.each_element(element, sides[1], clause.names, literal.position)
        elif index in chosen or isinstance(literal, Atom):
            ready.append(chosen.get(index, literal))
        elif isinstance(literal, Disjunction) or not bound.issuperset(_free(literal, clause)):
            waiting.append(literal)
        elif (tests := patterns.pattern_tests(literal, parts[index], body)) is not None:
            ready += tests
        else:
            ready += _as_tests(literal, clause)
    return Binding(tuple(ready), tuple(waiting), bound)


def complete(
    body: Body, outer: Collection[str], wanted: Sequence[Expression], clause: ResolvedClause
) -> Body:
    """A conjunction in core form. It must bind all that it and the `wanted` expressions use."""
    binding = bind(body, outer, clause, null_binds=True)
    if binding.waiting or not binding.bound.issuperset(variable_names(*wanted)):
        blocked = {
            candidate.variable.name for each in binding.waiting for candidate in _binders(each)
        }
        used = [*wanted, *all_expressions(binding.waiting)]
        raise unbound_error(used, binding.bound | clause.locals, blocked, clause)
    return binding.ready


def _free(literal: Literal, clause: ResolvedClause) -> list[str]:
    return [name for name in variables_of(literal) if name not in clause.locals]


def _inputs(binder: Binder, clause: ResolvedClause) -> list[str]:
    inner = all_expressions(binder.body) if isinstance(binder, Reduction) else []
    names = variable_names(*expressions_of(binder)[1:], *inner)
    return [name for name in names if name not in clause.locals]


def _binders(literal: Literal) -> Iterator[Binder]:
    if isinstance(literal, Assignment | Range | Reduction):
        yield literal
    elif sides := patterns.membership(literal):
        if isinstance(sides[0], Variable):  # It stands for the loop over the elements.
            yield Range(sides[0], Constant(0), sides[1], Constant(1), literal.position)
    elif isinstance(literal, Condition) and isinstance(literal.test, Call):
        for target, value in _solutions(literal.test):
            if isinstance(target, Variable):
                yield Assignment(target, value, literal.position)


def _solutions(test: Call) -> list[tuple[Expression, Expression]]:
    """Each operand of an equation, with the expression that it equals."""
    if test.function == "=":
        left, right = test.arguments
        return [(left, right), (right, left)]
    if test.function == SOLVABLE_SUM:
        total, first, second = test.arguments
        return [
            (total, Call("+", (first, second), test.position)),
            (first, Call("-", (total, second), test.position)),
            (second, Call("-", (total, first), test.position)),
        ]
    return []


def _rank(binder: Binder) -> _Rank:
    if isinstance(binder, Range):
        return _Rank.RANGE
    if isinstance(binder, Assignment) and binder.value == _NULL:
        return _Rank.NULL
    if patterns.is_part(binder.value):
        return _Rank.PATTERN
    return _Rank.FALLIBLE if is_fallible(binder.value) else _Rank.PLAIN


def _choose(candidates: list[_Candidate], bound: set[str]) -> list[_Candidate]:
    """It adds the variables of those that it chooses to `bound`."""
    chosen: list[_Candidate] = []
    possible = [
        (candidate.rank, number)
        for number, candidate in enumerate(candidates)
        if not candidate.missing
    ]
    heapq.heapify(possible)
    blocked_by = defaultdict(list)
    for number, candidate in enumerate(candidates):
        for name in candidate.missing:
            blocked_by[name].append(number)
    nulls_bind = False
    while possible:
        candidate = candidates[heapq.heappop(possible)[1]]
        name = candidate.binder.variable.name
        if name in bound:
            continue
        if candidate.rank == _Rank.NULL and not nulls_bind:
            # All of them bind together, so that none is favoured by where it stands.
            nulls_bind = True
            possible = sorted((_Rank.PLAIN, number) for _, number in possible)
        chosen.append(candidate)
        bound.add(name)
        for number in blocked_by[name]:
            candidates[number].missing.remove(name)
            if not candidates[number].missing:
                heapq.heappush(
                    possible, (_Rank.NULL if nulls_bind else candidates[number].rank, number)
                )
    return chosen


def _as_tests(literal: Literal, clause: ResolvedClause) -> list[Literal]:
    """The core form of a literal whose variables are all bound elsewhere."""
    match literal:
        case Condition(test):
            return [Condition(core_test(test), literal.position)]
        case Assignment(variable, value) if patterns.is_part(value):
            return [Condition(Call("same", (variable, value)), literal.position)]
        case Assignment(variable, value):
            return [Condition(core_test(Call("=", (variable, value))), literal.position)]
        case Range(variable, start, stop, Constant(1)):
            whole = Call("attempt", (Call("floor", (variable,)),))
            tests = ("<=", (start, variable)), ("<", (variable, stop)), ("=", (variable, whole))
            return [Condition(Call(*test), literal.position) for test in tests]
        case Range() | Reduction():
            own = clause.names.temporary()
            same = Condition(Call("=", (literal.variable, own)), literal.position)
            return [replace(literal, variable=own), same]
    return [literal]


def core_test(test: Expression) -> Expression:
    """An equation that binds nothing. With the literal null on one side, it tests for null."""
    if not isinstance(test, Call):
        return test
    if test.function == SOLVABLE_SUM:
        test = Call("=", _solutions(test)[0], test.position)
    return null_test(test)
