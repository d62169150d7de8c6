"""Constant folding: computes the sides of an `=` or `!=` test that hold only constants.

Before:

    day(X) :- lasts(X, Seconds), Seconds = 24 * 60 * 60.

After:

    day(X) :- lasts(X, Seconds), Seconds = 86400.

Magic sets can then pass the constant on, and a scan can look it up in an index.
"""

from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Rule
from deductdb.analysis.rules import with_definitions
from deductdb.rewrite.context import PassContext
from deductdb.syntax.tree import Condition, Literal
from deductdb.values.evaluate import compile_expression
from deductdb.values.expressions import Call, Constant, Expression, walk
from deductdb.values.functions import USER_PREFIX
from deductdb.values.kinds import Failure


def fold_constants(core: CoreProgram, _: PassContext) -> CoreProgram:
    changed = {}
    for name, each in core.definitions.items():
        rules = tuple(map(_fold_rule, each.rules))
        if rules != each.rules:
            changed[name] = replace(each, rules=rules)
    return with_definitions(core, changed)


def _fold_rule(rule: Rule) -> Rule:
    return Rule(rule.head, tuple(map(_fold_literal, rule.body)), rule.position)


def _fold_literal(literal: Literal) -> Literal:
    match literal:
        case Condition(Call("=" | "!=" as symbol, sides, position)):
            return replace(literal, test=Call(symbol, tuple(map(folded, sides)), position))
    return literal


def folded(value: Expression) -> Expression:
    """An expression that fails stays, since it is an error only if the rest of the body matches."""
    if not isinstance(value, Call) or not all(map(_is_foldable, walk(value))):
        return value
    try:
        result = compile_expression(value, (), {}, {})(())
    except Failure:
        return value
    return value if result is None else Constant(result, value.position)


def _is_foldable(part: Expression) -> bool:
    built_in = isinstance(part, Call) and not part.function.startswith(USER_PREFIX)
    return built_in or isinstance(part, Constant)
