"""Resolves the scopes of variables in aggregates, and checks that rules are range-restricted.

A variable of an aggregate is one of three things:

- shared (correlated), if the rule binds it without the aggregate. The exception is a variable of
  the aggregated value that the aggregate's own body binds, as `x` in `max x : p(x)`.
- a witness, if the rule uses it and does not bind it. It takes the values at the `min` or `max`.
- local. It is renamed apart here.
"""

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from deductdb.analysis.variables import (
    Body,
    FreshNames,
    all_expressions,
    substitute_body,
    variables_of,
)
from deductdb.errors import ProgramError
from deductdb.souffle.parser.refusals import refusal
from deductdb.souffle.translation.records import is_constructor
from deductdb.syntax.tree import Atom, Condition, Literal, Negation, Reduction
from deductdb.values.aggregates import MAX, MIN
from deductdb.values.expressions import Call, Expression, Variable, substitute, variable_names, walk
from deductdb.values.names import is_wildcard, user_name


def resolve_scopes(
    body: Body, results: Sequence[Expression], given: Set[str], fresh: FreshNames
) -> Body:
    """`results` are the head's arguments or the aggregated value; `given` are bound outside."""
    if not any(isinstance(each, Reduction) for each in body):
        _check_bound(body, results, _bound(body, given))
        return body
    while (grounded := _with_witnesses(body, results, given, fresh)) != body:
        body = grounded
    _check_bound(body, results, _bound(body, given))
    return tuple(
        _localised(each, _shared(each, body, given), fresh) if isinstance(each, Reduction) else each
        for each in body
    )


def uncast(expression: Expression) -> Expression:
    while isinstance(expression, Call) and expression.function == "as":
        expression = expression.arguments[0]
    return expression


def outer_variables(body: Body, results: Iterable[Expression]) -> set[str]:
    """The variables that occur in the results, or in the body outside its aggregates."""
    plain = [each for each in body if not isinstance(each, Reduction)]
    return set(variable_names(*all_expressions(plain), *results))


def bindable(expressions: Iterable[Expression]) -> list[str]:
    """The variables that get their values when these do: themselves, and the fields of records."""
    names = []
    for expression in expressions:
        part = expression if isinstance(expression, Variable) else uncast(expression)
        if isinstance(part, Variable):
            names.append(part.name)
        elif is_constructor(part):
            names += bindable(part.arguments)
    return names


def _bound(body: Iterable[Literal], given: Set[str]) -> set[str]:
    bound = set(given)
    equations: list[tuple[list[str], list[str]]] = []
    for literal in body:
        match literal:
            case Atom(_, arguments):
                bound.update(bindable(arguments))
            case Reduction(variable):
                bound.add(variable.name)
            case Condition(Call("=", sides)):
                for target, value in (sides, sides[::-1]):
                    if names := bindable([target]):
                        equations.append((names, variable_names(value)))
    while solved := [
        name
        for names, needs in equations
        if not bound.issuperset(names) and bound.issuperset(needs)
        for name in names
    ]:
        bound.update(solved)
    return bound


def _shared(aggregate: Reduction, body: Body, given: Set[str]) -> set[str]:
    outside = _bound((each for each in body if each is not aggregate), given)
    own = _bound(aggregate.body, outside.difference(variable_names(aggregate.value)))
    return outside - own.intersection(variable_names(aggregate.value))


def _renamed(aggregate: Reduction, names: Iterable[str], fresh: FreshNames) -> Reduction:
    """The aggregate with new names for these variables inside it."""
    renaming = {name: fresh.variable(name) for name in names}
    value, body = substitute(aggregate.value, renaming), substitute_body(aggregate.body, renaming)
    return replace(aggregate, value=value, body=body)


def _inner_variables(aggregate: Reduction) -> list[str]:
    return variable_names(aggregate.value, *all_expressions(aggregate.body))


def _localised(aggregate: Reduction, shared: Set[str], fresh: FreshNames) -> Reduction:
    local = [name for name in _inner_variables(aggregate) if name not in shared]
    aggregate = _renamed(aggregate, local, fresh)
    return replace(aggregate, body=resolve_scopes(aggregate.body, [aggregate.value], shared, fresh))


def _with_witnesses(
    body: Body, results: Sequence[Expression], given: Set[str], fresh: FreshNames
) -> Body:
    """Binds witnesses: adds a copy of the aggregate's body, restricted to the min or max."""
    unbound = outer_variables(body, results) - _bound(body, given)
    literals: list[Literal] = []
    for literal in body:
        if not isinstance(literal, Reduction) or unbound.isdisjoint(variables_of(literal)):
            literals.append(literal)
            continue
        shared = _shared(literal, body, given)
        sources = _witness_sources(literal, unbound, shared)
        witnesses = [name for name in variables_of(*sources) if name in unbound]
        literals.append(_renamed(literal, witnesses, fresh))
        for source in sources:
            if source is not literal:
                source = replace(source, variable=fresh.variable(source.variable.name))
                local = [name for name in _inner_variables(source) if name not in shared]
                literals.append(_renamed(source, local, fresh))
            literals += _attaining(source, shared | unbound, fresh)
    return tuple(literals)


def _witness_sources(aggregate: Reduction, unbound: Set[str], shared: Set[str]) -> list[Reduction]:
    """The aggregate itself, or else those within it, that can give values to unbound variables."""
    own = outer_variables(aggregate.body, [aggregate.value])
    if not own.isdisjoint(unbound):
        return [aggregate] if aggregate.function in (MIN.name, MAX.name) else []
    nested = [each for each in aggregate.body if isinstance(each, Reduction)]
    sources = [source for each in nested for source in _witness_sources(each, unbound, shared)]
    for source in sources:
        if (_shared(source, aggregate.body, shared) - shared).intersection(variables_of(source)):
            construct = "witnesses of an aggregate that depends on the aggregate around it"
            raise refusal(construct, source.position)
    return sources


def _attaining(aggregate: Reduction, kept: Set[str], fresh: FreshNames) -> Body:
    copy = _renamed(aggregate, [n for n in _inner_variables(aggregate) if n not in kept], fresh)
    attains = Call("=", (copy.value, aggregate.variable), aggregate.position)
    return (*copy.body, Condition(attains, aggregate.position))


def _check_bound(body: Body, results: Sequence[Expression], bound: Set[str]) -> None:
    expressions = list(results)
    free: set[str] = set()
    for literal in body:
        if isinstance(literal, Atom):
            expressions += [each for each in literal.arguments if isinstance(each, Call)]
        elif not isinstance(literal, Reduction):
            expressions += all_expressions([literal])
        if isinstance(literal, Negation):
            free.update(filter(is_wildcard, bindable(all_expressions([literal]))))
    for part in (part for expression in expressions for part in walk(expression)):
        if isinstance(part, Variable) and part.name not in bound and part.name not in free:
            inside = variables_of(*(each for each in body if isinstance(each, Reduction)))
            hint = (
                "only min and max have witnesses; bind it outside the aggregate"
                if part.name in inside
                else "it must be an argument of a positive atom, or equal something that is bound"
            )
            message = f"nothing binds the variable {user_name(part.name)}"
            raise ProgramError(message, part.position, hint)


def is_anonymous(expression: Expression) -> bool:
    return isinstance(expression, Variable) and is_wildcard(expression.name)
