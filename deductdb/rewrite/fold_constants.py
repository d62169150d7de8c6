"""Computes what depends only on constants, so that it can bind a goal or look up an index."""

from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Rule
from deductdb.analysis.rules import with_definitions
from deductdb.syntax.tree import Condition, Literal
from deductdb.values.evaluate import compile_expression
from deductdb.values.expressions import Call, Constant, Expression, walk
from deductdb.values.functions import USER_PREFIX
from deductdb.values.kinds import Failure


def fold_constants(core: CoreProgram) -> CoreProgram:
    changed = {}
    for name, each in core.definitions.items():
        rules = tuple(map(_rule, each.rules))
        if rules != each.rules:
            changed[name] = replace(each, rules=rules)
    return with_definitions(core, changed)


def _rule(rule: Rule) -> Rule:
    return Rule(rule.head, tuple(map(_literal, rule.body)), rule.position)


def _literal(literal: Literal) -> Literal:
    match literal:
        case Condition(Call("=" | "!=" as symbol, sides, position)):
            return replace(literal, test=Call(symbol, tuple(map(_folded, sides)), position))
    return literal


def _folded(value: Expression) -> Expression:
    """A failure is left for the run, which knows whether it counts."""
    if not isinstance(value, Call) or not all(map(_is_fixed, walk(value))):
        return value
    try:
        result = compile_expression(value, (), {}, {})(())
    except Failure:
        return value
    return value if result is None else Constant(result, value.position)


def _is_fixed(part: Expression) -> bool:
    built_in = isinstance(part, Call) and not part.function.startswith(USER_PREFIX)
    return built_in or isinstance(part, Constant)
