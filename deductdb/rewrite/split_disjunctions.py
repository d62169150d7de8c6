"""OR-expansion: a join on either of several keys becomes one join on each.

Before:

    alike(P, Q) :- person(P, Mail, Phone), person(Q, M, N), (Mail = M ; Phone = N).

After:

    alike(P, Q) :- person(P, Mail, Phone), person(Q, M, N), Mail = M.
    alike(P, Q) :- person(P, Mail, Phone), person(Q, M, N), Phone = N.

Where matches are counted, each rule also leaves out those of the rules before it. A negation of
such a join becomes one negation for each key. A `count`, `min`, `max` or integer `sum` in a body
is combined from one for each. The cost model decides whether to split.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from functools import partial, reduce

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import call, counts_duplicates, fresh_variables, with_definitions
from deductdb.analysis.variables import Body, FreshNames, binds, substitute_body, variables_of
from deductdb.rewrite.computed_keys import KeyChooser
from deductdb.rewrite.context import PassContext
from deductdb.rewrite.rule_costs import is_clear_gain, negated_apart
from deductdb.syntax.tree import Assignment, Condition, Negation, Reduction
from deductdb.values.aggregates import COUNT, MAX, MIN, SUM
from deductdb.values.expressions import Call, Constant, Expression, variable_names
from deductdb.values.functions import is_fallible

_MOST_ALTERNATIVES = 16
_MOST_SPLITS = 4

_Combiner = Callable[[Sequence[Expression]], Expression]


def split_disjunctions(core: CoreProgram, context: PassContext) -> CoreProgram:
    if not context.options.magic:
        return core
    keys = KeyChooser(core, context)
    changed = {}
    for name, each in core.definitions.items():
        rules = tuple(part for rule in each.rules for part in _split(each, rule, keys, 0))
        if rules != each.rules:
            changed[name] = replace(each, rules=rules)
    return with_definitions(core, changed)


def _split(definition: Definition, rule: Rule, keys: KeyChooser, depth: int) -> list[Rule]:
    def cost(body: Body) -> float:
        """With its computed keys stored, as the next pass will leave it."""
        keyed = keys.best(definition, replace(rule, body=body))
        return keyed.cost if keyed else keys.costs.of(definition, replace(rule, body=body))

    bag = counts_duplicates(definition.aggregates)
    if depth == _MOST_SPLITS or not _has_choice_of_keys(rule.body):
        return [rule]
    whole = cost(rule.body)
    if not is_clear_gain(whole, 0):
        return [rule]
    for bodies in _expansions(rule.body, set(), bag, fresh_variables(rule), keys):
        # Of two negations that are both slow, splitting one only halves the cost.
        split = sum(map(cost, bodies))
        if is_clear_gain(whole, split) or (len(bodies) == 1 and split < 0.9 * whole):
            parts = (replace(rule, body=body) for body in bodies)
            return [each for part in parts for each in _split(definition, part, keys, depth + 1)]
    return [rule]


def _has_choice_of_keys(body: Body) -> bool:
    return any(
        _has_choice_of_keys(each.body)
        if isinstance(each, Negation | Reduction)
        else isinstance(each, Condition) and _alternatives(each.test)
        for each in body
    )


def _expansions(
    body: Body, outer: Set[str], bag: bool, fresh: FreshNames, keys: KeyChooser
) -> Iterator[list[Body]]:
    """For each disjunction of keys in turn, bodies that together have the matches of this one."""
    for place, literal in enumerate(body):
        before, after = body[:place], body[place + 1 :]
        if isinstance(literal, Condition) and (tests := _alternatives(literal.test)):
            cases = (_case(tests, index, bag) for index in range(len(tests)))
            yield [
                (*before, *(replace(literal, test=test) for test in case), *after) for case in cases
            ]
        elif isinstance(literal, Negation):
            visible = {*outer, *binds(*body)}
            for inner in _expansions(literal.body, visible, False, fresh, keys):
                yield [(*before, *negated_apart(inner, visible, fresh), *after)]
        elif isinstance(literal, Reduction) and (combine := _combiner(literal, keys)):
            visible = {*outer, *binds(*body)}
            for inner in _expansions(literal.body, visible, True, fresh, keys):
                parts = [_renamed(replace(literal, body=each), visible, fresh) for each in inner]
                total = combine([each.variable for each in parts])
                yield [(*before, *parts, Assignment(literal.variable, total), *after)]


def _renamed(reduction: Reduction, visible: Set[str], fresh: FreshNames) -> Reduction:
    local = (name for name in variables_of(reduction) if name not in visible)
    own = {name: fresh.variable(name) for name in (*local, reduction.variable.name)}
    (renamed,) = substitute_body([reduction], own)
    assert isinstance(renamed, Reduction)
    return renamed


def _combiner(reduction: Reduction, keys: KeyChooser) -> _Combiner | None:
    """What gives an aggregate from those of disjoint parts, where that is exact."""

    def added(parts: Sequence[Expression]) -> Expression:
        return reduce(partial(call, "+"), parts)

    def best(parts: Sequence[Expression]) -> Expression:
        # A part with no match is null, and any other part stands in for it.
        present = (call("coalesce", each, *parts) for each in parts)
        return call("least" if reduction.function == MIN.name else "greatest", *present)

    if reduction.function in (MIN.name, MAX.name):
        return best
    if reduction.function == SUM.name:
        columns = keys.types.arguments(reduction.body)
        summed = [types for argument, types, _ in columns if argument == reduction.value]
        return added if summed and not any(each.may_hold_fractions for each in summed) else None
    return added if reduction.function == COUNT.name else None


def _alternatives(test: Expression) -> list[Expression]:
    """The tests that an `or` joins, if one of them could be the key of a join."""
    tests = _operands("or", test)
    parts = (part for each in tests for part in _operands("and", each))
    return tests if 1 < len(tests) <= _MOST_ALTERNATIVES and any(map(_is_key, parts)) else []


def _is_key(test: Expression) -> bool:
    is_equality = isinstance(test, Call) and test.function == "="
    return is_equality and len(variable_names(test)) > 1


def _operands(connective: str, test: Expression) -> list[Expression]:
    if isinstance(test, Call) and test.function == connective:
        return [part for each in test.arguments for part in _operands(connective, each)]
    return [test]


def _case(tests: Sequence[Expression], index: int, bag: bool) -> list[Expression]:
    """The tests of one alternative. Its failure is an error only if no other alternative holds."""
    own = tests[index]
    case = _operands("and", own)
    if bag or is_fallible(own):
        case += (call("not", _holds(each)) for each in tests[:index])
    if is_fallible(own):
        later = (call("and", _holds(each), call("fails", own)) for each in tests[index + 1 :])
        case += (call("not", each) for each in later)
    return case


def _holds(test: Expression) -> Expression:
    return call("=", call("attempt", test), Constant(1)) if is_fallible(test) else test
