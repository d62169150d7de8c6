"""A range whose variable something else binds is a test."""

from collections.abc import Iterable

from deductdb.analysis.rules import call
from deductdb.analysis.variables import Body, binds
from deductdb.syntax.tree import Condition, Literal, Range
from deductdb.values.expressions import Constant


def ranges_as_tests(body: Body, outer: Iterable[str]) -> Body:
    bound = {*outer, *binds(*(each for each in body if not isinstance(each, Range)))}
    changed: list[Literal] = []
    for literal in body:
        if isinstance(literal, Range) and literal.variable.name in bound:
            literal = _membership(literal)
        elif isinstance(literal, Range):
            bound.add(literal.variable.name)
        changed.append(literal)
    return tuple(changed)


def _membership(span: Range) -> Condition:
    value, start, stop, step = span.variable, span.start, span.stop, span.step
    rising = call("<=", start, value), call("<", value, stop)
    if step == Constant(1):
        whole = call("=", call("attempt", call("floor", value)), value)
        return Condition(call("and", *rising, whole), span.position)
    falling = call(">=", start, value), call(">", value, stop)
    between = call(
        "or",
        call("and", call(">", step, Constant(0)), *rising),
        call("and", call("<", step, Constant(0)), *falling),
    )
    offsets = (call("attempt", call("mod", each, step)) for each in (value, start))
    return Condition(call("and", between, call("=", *offsets)), span.position)
