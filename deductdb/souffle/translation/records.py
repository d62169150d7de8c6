"""Eliminates records that are only compared, as in `[x, y] = [1, 2]`, and refuses others."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeGuard

from deductdb.analysis.variables import Body, all_expressions, substitute_body
from deductdb.errors import Position, ProgramError
from deductdb.souffle.parser.refusals import RECORDS, refusal
from deductdb.souffle.parser.statements import RECORD
from deductdb.souffle.translation.normal_form import alternatives
from deductdb.syntax.tree import Atom, Condition, Disjunction, Literal, Reduction
from deductdb.values.expressions import Call, Expression, Variable, variable_names, walk

MAX_FIELDS = 10_000


def without_records(head: Atom, body: Body, position: Position) -> list[Body]:
    """The body, compared field by field. `!=` is a disjunction, so several bodies may result."""
    if not any(_records((head, *body))):
        return [body]
    folded = alternatives(_folded(body, variable_names(*head.arguments)), position)
    for record in _records((head, *(literal for each in folded for literal in each))):
        raise refusal(RECORDS, record.position)
    return folded


def _is_record(expression: Expression) -> TypeGuard[Call]:
    return isinstance(expression, Call) and expression.function == RECORD


def _records(body: Body) -> Iterator[Call]:
    return filter(_is_record, (part for each in all_expressions(body) for part in walk(each)))


def _folded(body: Body, results: list[str]) -> Body:
    while alias := _alias(body := tuple(e for literal in body for e in _by_field(literal))):
        name, record = alias
        if name in results or name in variable_names(record):
            raise refusal(RECORDS, record.position)
        body = substitute_body(body, {name: record})
        if sum(len(each.arguments) for each in _records(body)) > MAX_FIELDS:
            raise ProgramError(f"these records have over {MAX_FIELDS:,} fields", record.position)
    return tuple(map(_inside, body))


def _inside(literal: Literal) -> Literal:
    if not isinstance(literal, Reduction):
        return literal
    body = _folded(literal.body, variable_names(literal.value))
    return literal if any(isinstance(e, Disjunction) for e in body) else replace(literal, body=body)


def _alias(body: Body) -> tuple[str, Call] | None:
    for literal in body:
        match literal:
            case Condition(Call("=", (Variable(name), value) | (value, Variable(name)))):
                if _is_record(value):
                    return name, value
    return None


def _by_field(literal: Literal) -> Body:
    at = literal.position
    match literal:
        case Condition(Call("=" | "!=" as test, (left, right))) if _is_record(left) and _is_record(
            right
        ):
            if len(left.arguments) != len(right.arguments):
                raise ProgramError("type error: these records differ in length", at)
            pairs = zip(left.arguments, right.arguments, strict=True)
            fields = [
                _by_field(Condition(Call(test, pair, at), at))
                for pair in pairs
                if pair[0] != pair[1]
            ]
            if not fields:
                return (Condition(Call("true" if test == "=" else "false", (), at), at),)
            return sum(fields, ()) if test == "=" else (Disjunction(tuple(fields), at),)
        case Disjunction(bodies):
            return (Disjunction(tuple(sum(map(_by_field, each), ()) for each in bodies), at),)
    return (literal,)
