"""A rule in its plainest spelling, so that two spellings of one rule can be seen to be alike."""

from dataclasses import replace

from deductdb.analysis.core import Rule
from deductdb.analysis.rules import atoms_of, call, may_fail, without
from deductdb.analysis.variables import binds, substitute_rule
from deductdb.syntax.tree import Assignment, Condition, Literal
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names

_MIRRORED = {">": "<", ">=": "<="}


def plainly(rule: Rule) -> Rule:
    """The rule without equalities that only name a value again, and with tests facing one way."""
    rule = replace(rule, body=tuple(map(facing_forward, rule.body)))
    while found := next(filter(None, (_renaming(rule, each) for each in rule.body)), None):
        literal, name, value = found
        rule = substitute_rule(replace(rule, body=without(rule.body, literal)), {name: value})
    return rule


def facing_forward(literal: Literal) -> Literal:
    match literal:
        case Condition(Call(">" | ">=" as symbol, (left, right))):
            return replace(literal, test=call(_MIRRORED[symbol], right, left))
        case Condition(Call("=" | "!=" as symbol, (Constant() as left, right))):
            return replace(literal, test=call(symbol, right, left))
    return literal


def _renaming(rule: Rule, literal: Literal) -> tuple[Literal, str, Expression] | None:
    match literal:
        case Assignment(Variable(name), Variable() as value):
            return literal, name, value
        case Assignment(Variable(name), Constant(known) as value) if known is not None:
            if name not in binds(*without(rule.body, literal)):
                return literal, name, value
        case Condition(Call("=", (Variable(name) as variable, Variable() | Constant() as value))):
            # 1 equals 1.0, so one may stand for the other only where nothing can tell them apart.
            computing = (each for each in rule.body if may_fail(each) or binds(each))
            hidden = set(binds(*atoms_of(rule.body))).difference(variable_names(*rule.head))
            if (
                value not in (variable, Constant(None))
                and hidden.issuperset(variable_names(variable, value))
                and list(computing) == atoms_of(rule.body)
            ):
                return literal, name, value
    return None
