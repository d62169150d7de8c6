"""Cuts a rule's body into stages, one for each written literal, for `why_not` to try in turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from deductdb.analysis.core import Rule
from deductdb.analysis.rules import atoms_of, call, equality
from deductdb.analysis.variables import (
    Body,
    binds,
    expressions_of,
    map_bodies,
    needs,
    substitute_body,
)
from deductdb.syntax.tree import Atom, Condition, Literal, Reduction
from deductdb.values.expressions import Constant, Expression, Variable
from deductdb.values.functions import is_fallible
from deductdb.values.kinds import Value


@dataclass(frozen=True, slots=True)
class Stage:
    written: Body
    """The core literals that one written literal became."""
    body: Body
    """Those literals with the wanted values put in. A computation that fails gives no match."""
    wanted: Mapping[str, Value]
    """The wanted values, for display."""


def stages_of(rule: Rule, wanted: Mapping[str, Value]) -> list[Stage]:
    matched = set(binds(*atoms_of(rule.body)))
    known = {name: value for name, value in wanted.items() if name in matched and value is not None}
    constants = {name: Constant(value) for name, value in known.items()}
    untested = {name: value for name, value in wanted.items() if name not in known}
    shown: dict[str, Value] = dict(known)
    stages: list[Stage] = []
    for written in _in_order(rule.body, set(known)):
        body = _without_failures(substitute_body(written, constants))
        tested = {name: untested.pop(name) for name in binds(*written) if name in untested}
        tests = tuple(_has_value(Variable(name), value) for name, value in tested.items())
        if tests and isinstance(written[0], Reduction):
            # The total is shown as it is, and then set against the one that was wanted.
            stages += Stage(written, body, dict(shown)), Stage(tests, tests, {})
        else:
            shown |= tested
            stages.append(Stage(written, (*body, *tests), dict(shown)))
    return stages


def _has_value(variable: Variable, value: Value) -> Literal:
    if value is None:
        return Condition(call("is_null", variable))
    return equality(variable, Constant(value))


def _in_order(body: Body, known: set[str]) -> list[Body]:
    """In written order, but with no unbound input and, where possible, no cross product."""
    visible, bound = set(binds(*body)), set(known)
    pending = [tuple(same) for _, same in groupby(body, lambda each: each.position or id(each))]
    ordered = []
    while pending:
        ready = [each for each in pending if _needs(each, visible) <= bound]
        if not ready:
            # The parts of one literal may need a later one that needs them, as in p(X, Y + 1).
            pending = [(literal,) for each in pending for literal in each]
            continue
        chosen = next((each for each in ready if _is_joined(each, bound)), ready[0])
        pending.remove(chosen)
        ordered.append(chosen)
        bound.update(binds(*chosen))
    return ordered


def _needs(literals: Body, visible: set[str]) -> set[str]:
    return {name for each in literals for name in needs(each, visible)} - set(binds(*literals))


def _is_joined(literals: Body, bound: set[str]) -> bool:
    def is_given(arguments: Sequence[Expression]) -> bool:
        return any(not isinstance(each, Variable) or each.name in bound for each in arguments)

    first = literals[0]
    return (
        len(literals) > 1
        or not isinstance(first, Atom)
        or not first.arguments
        or is_given(first.arguments)
    )


def _without_failures(body: Body) -> Body:
    """Drops rows on which an expression fails, since its guard may be in a later stage."""
    literals = [map_bodies(literal, _without_failures) for literal in body]
    parts = (
        part for each in body if not isinstance(each, Reduction) for part in expressions_of(each)
    )
    guards = (Condition(call("not", call("fails", part))) for part in parts if is_fallible(part))
    return (*literals, *guards)
