"""Disjunctive normal form. Soufflé types and scopes each disjunct as a rule of its own."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, product
from math import prod

from deductdb.analysis.variables import Body, all_expressions
from deductdb.errors import Position, ProgramError
from deductdb.syntax.tree import Condition, Disjunction, Literal, Negation, Reduction
from deductdb.values.expressions import Call, Expression, variable_names

MAX_ALTERNATIVES = 4096

_PAIRS = (
    ("=", "!="), ("<", ">="), (">", "<="), ("true", "false"),
    ("match", "!match"), ("contains", "!contains"),
)  # fmt: skip
_OPPOSITES = dict(_PAIRS) | {second: first for first, second in _PAIRS}


def alternatives(body: Body, position: Position | None, negated: bool = False) -> list[Body]:
    """The disjuncts of a body: conjunctions of atoms, negated atoms and conditions."""
    return _combined([_options(each, position, negated) for each in body], not negated, position)


def _options(literal: Literal, position: Position | None, negated: bool) -> list[Body]:
    match literal:
        case Negation(body):
            options = alternatives(body, position, not negated)
            if len(options) == len(options[0]) == 1:
                return [(replace(options[0][0], position=literal.position),)]
            return options
        case Disjunction(bodies):
            parts = [alternatives(body, position, negated) for body in bodies]
            return _combined(parts, negated, position)
        case Condition(Call() as test) if negated:
            opposite = replace(test, function=_OPPOSITES[test.function])
            return [(Condition(opposite, literal.position),)]
    return [(Negation((literal,), literal.position) if negated else literal,)]


def _combined(parts: list[list[Body]], all_hold: bool, position: Position | None) -> list[Body]:
    if (prod if all_hold else sum)(map(len, parts)) > MAX_ALTERNATIVES:
        raise ProgramError(
            f"the disjunctions of this rule make over {MAX_ALTERNATIVES:,} alternatives",
            position,
            "give some of them a relation of their own",
        )
    if all_hold:
        return [tuple(chain.from_iterable(choice)) for choice in product(*parts)]
    return list(chain.from_iterable(parts))


def with_aggregates(
    body: Body, results: Iterable[Expression], aggregates: Mapping[str, Reduction]
) -> Body:
    """The conjunction, with a reduction for each aggregate that it or its results use."""
    used = variable_names(*all_expressions(body), *results)
    return (*body, *(_complete(aggregates[n], aggregates) for n in used if n in aggregates))


def _complete(aggregate: Reduction, aggregates: Mapping[str, Reduction]) -> Reduction:
    body, *others = alternatives(aggregate.body, aggregate.position)
    if others:
        hint = "give the alternatives a relation of their own"
        raise ProgramError("an aggregate cannot hold a disjunction", aggregate.position, hint)
    return replace(aggregate, body=with_aggregates(body, [aggregate.value], aggregates))
