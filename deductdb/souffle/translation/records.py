"""Records and the branches of algebraic data types, which are held as deductdb's lists.

`[1, 2]` is that list, `nil` is the empty list, and `$Node(1, 2)` is `["Node", 1, 2]`. A record with
no fields must differ from `nil`, so it is `[0]`.

Records that are only compared within a rule, as in `[x, y] = [1, z]`, are never built.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from itertools import zip_longest
from typing import TypeGuard

from deductdb.analysis.variables import Body, all_expressions, substitute_body
from deductdb.errors import Position, ProgramError
from deductdb.souffle.parser.statements import BRANCH_PREFIX, NIL, RECORD
from deductdb.souffle.translation.normal_form import alternatives
from deductdb.souffle.translation.schema import FLOAT, Type
from deductdb.syntax.tree import Atom, Condition, Disjunction, Literal, Reduction
from deductdb.values.expressions import (
    PACKED,
    Call,
    Constant,
    Expression,
    Variable,
    variable_names,
    walk,
)

MAX_FIELDS = 10_000

EMPTY_RECORD = (0,)


def constructed(call: Call, fields: Sequence[Expression], types: Sequence[Type]) -> Expression:
    """The list for a record, a branch or `nil`, from its translated fields."""
    # A list holds 2.0 as 2.
    parts = [
        Call("to_float", (part,))
        if isinstance(part, Variable) and own and own.kind == FLOAT
        else part
        for part, own in zip_longest(fields, types)
    ]
    if call.function.startswith(BRANCH_PREFIX):
        parts.insert(0, Constant(call.function[1:]))
    if not parts:
        return Constant(() if call.function == NIL else EMPTY_RECORD, call.position)
    return Call(PACKED, tuple(parts), call.position)


def is_constructor(expression: Expression) -> TypeGuard[Call]:
    """Whether it is a record or a branch, whose fields are known once it is."""
    return isinstance(expression, Call) and (
        expression.function == RECORD or expression.function.startswith(BRANCH_PREFIX)
    )


def without_comparisons_of_records(head: Atom, body: Body, position: Position) -> list[Body]:
    """The body, compared field by field. `!=` is a disjunction, so several bodies may result."""
    if not any(_compared_records(body)):
        return [body]
    return alternatives(_folded(body, set(variable_names(*head.arguments))), position)


def _compared_records(body: Body) -> Iterator[Call]:
    for literal in body:
        if isinstance(literal, Condition) and isinstance(literal.test, Call):
            yield from filter(is_constructor, literal.test.arguments)
        elif isinstance(literal, Reduction):
            yield from _compared_records(literal.body)


def _folded(body: Body, outside: Set[str]) -> Body:
    """Replaces each variable that only names a record, and that no other part of the rule has."""
    others = (each for each in body if not isinstance(each, Condition))
    kept = outside | set(variable_names(*all_expressions(others)))
    while alias := _alias(body := tuple(e for literal in body for e in _by_field(literal)), kept):
        name, record = alias
        body = substitute_body(body, {name: record})
        parts = (part for each in all_expressions(body) for part in walk(each))
        if sum(len(each.arguments) for each in parts if is_constructor(each)) > MAX_FIELDS:
            raise ProgramError(f"these records have over {MAX_FIELDS:,} fields", record.position)
    plain = (each for each in body if not isinstance(each, Reduction))
    visible = outside | set(variable_names(*all_expressions(plain)))
    return tuple(_inside(literal, visible) for literal in body)


def _inside(literal: Literal, outside: Set[str]) -> Literal:
    if not isinstance(literal, Reduction):
        return literal
    body = _folded(literal.body, outside | set(variable_names(literal.value)))
    return literal if any(isinstance(e, Disjunction) for e in body) else replace(literal, body=body)


def _alias(body: Body, kept: Set[str]) -> tuple[str, Call] | None:
    for literal in body:
        match literal:
            case Condition(Call("=", (Variable(name), value) | (value, Variable(name)))):
                if _is_record(value) and name not in kept and not _holds_itself(name, body):
                    return name, value
    return None


def _is_record(expression: Expression) -> TypeGuard[Call]:
    return isinstance(expression, Call) and expression.function == RECORD


def _holds_itself(name: str, body: Body) -> bool:
    """Whether a record that is equated with the variable holds it."""
    for literal in body:
        match literal:
            case Condition(Call("=", (Variable(own), value) | (value, Variable(own)))):
                if own == name and name in variable_names(value):
                    return True
    return False


def _by_field(literal: Literal) -> Body:
    at = literal.position
    match literal:
        case Condition(Call("=" | "!=" as test, (Call() as left, Call() as right))):
            if not all(is_constructor(each) or each.function == NIL for each in (left, right)):
                return (literal,)
            alike = left.function == right.function
            if alike and len(left.arguments) != len(right.arguments):
                raise ProgramError("type error: these records differ in length", at)
            if not alike or left.function != RECORD and test == "!=":
                return (literal,)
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
