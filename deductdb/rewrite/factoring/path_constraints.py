"""Relaxes path constraints, such as `X != Z` or `D < 100`, so that a recursion can be factored.

Before:

    p(X, Y) :- e(X, Y).
    p(X, Z) :- e(X, Y), p(Y, Z), X != Z.

After, for a demand that binds X:

    relaxed(X, Y) :- e(X, Y).
    relaxed(X, Z) :- e(X, Y), relaxed(Y, Z).
    p(X, Y) :- e(X, Y).
    p(X, Z) :- relaxed(X, Z), X != Z.

A path constraint reads the far end of a path or its total weight. A factored recursion builds the
path from the near end, and knows neither until it is done. But a shortest path visits no node
twice, and no part of it weighs more than the whole. So it is enough to recurse without the
constraints, and to test the results.

That fails for negative weights, which only the data can show. So a weighted recursion becomes two:
the relaxed rules over safe weights, and the original rules, which run only if an unsafe weight can
be reached from the start.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    base_rules,
    call,
    copy_rule,
    fresh_variables,
    group_columns,
    may_fail,
    numbered,
    recursive_rules,
    rename_predicates,
    weight_columns,
    with_literals,
    without,
)
from deductdb.rewrite.closures import is_closure
from deductdb.rewrite.factoring.linear_recursion import Factoring, factor
from deductdb.rewrite.magic.adornment import Demand, bound_columns, bound_only_at
from deductdb.rewrite.normalize_closures import normalize_comparison
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal
from deductdb.values.aggregates import MIN, aggregates_in
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable
from deductdb.values.names import generated

_HEAVIEST_STEP = 2**32
"""No path of such steps overflows, even with no constraint to end it."""


@dataclass(frozen=True, slots=True)
class Relaxation:
    """A predicate that is no longer recursive, and the helpers that now hold its recursion."""

    definition: Definition
    helpers: Sequence[Definition]


def relax_constraints(written: Definition, demand: Demand) -> Relaxation | None:
    """Relaxes a predicate that has no facts and is alone in its recursion, if that is sound."""
    if len(group_columns(written)) != 2 or aggregates_in(written.aggregates) not in ([], [MIN]):
        return None
    if any(_is_kept(written, column) for column in bound_columns(demand.adornment)):
        return None
    found = [_path_constraints(written, rule) for rule in recursive_rules(written)]
    constraints = list(found[0].values())
    if not constraints or any(set(each.values()) != set(constraints) for each in found):
        return None
    steps = tuple(map(_without, recursive_rules(written), found))
    one_end = replace(
        demand, adornment=bound_only_at(demand.adornment, bound_columns(demand.adornment)[:1])
    )
    avoids_loops = _ends_differ(written) in constraints
    bases = [base_rules(written)]
    if avoids_loops:
        bases.append(tuple(_with_loops(written, rule) for rule in bases[0]))
    for base in bases:
        relaxed = replace(written, rules=(*base, *steps))
        if not relaxed.aggregates:
            if is_closure(relaxed) and not _may_fail(relaxed.rules):
                return _tested_afterwards(written, relaxed, constraints, demand)
        elif (factoring := factor(relaxed, one_end)) and _can_relax(
            relaxed, factoring, avoids_loops
        ):
            return _tested_if_safe(written, relaxed, constraints, one_end, factoring)
    return None


def _is_kept(definition: Definition, column: int) -> bool:
    """Whether every rule keeps this end of the path, so that magic sets need no factoring."""
    return all(
        atom.arguments[column] == rule.head[column]
        for rule in definition.rules
        for atom in atoms_of(rule.body, [definition.name])
    )


def _columns(definition: Definition) -> tuple[Variable, ...]:
    return numbered("X", definition.arity)


def _ends_differ(definition: Definition) -> Condition:
    return Condition(call("!=", *(_columns(definition)[i] for i in group_columns(definition))))


def _path_constraints(definition: Definition, rule: Rule) -> dict[Literal, Condition]:
    """Maps each path constraint of a rule to the same test on the predicate's columns."""
    ends = {rule.head[index] for index in group_columns(definition)}
    totals: dict[Expression, Variable] = {
        rule.head[index]: _columns(definition)[index] for index in weight_columns(definition)
    }
    for literal in rule.body:
        if isinstance(literal, Assignment) and literal.variable in totals:
            totals[literal.value] = totals[literal.variable]
    found: dict[Literal, Condition] = {}
    for literal in rule.body:
        match normalize_comparison(literal):
            case Condition(Call("!=", sides)) if len(ends) == 2 and set(sides) == ends:
                found[literal] = _ends_differ(definition)
            case Condition(Call("<" | "<=" as symbol, (total, Constant() | Parameter() as most))):
                if total in totals:
                    found[literal] = Condition(call(symbol, totals[total], most))
    return found


def _without(rule: Rule, constraints: dict[Literal, Condition]) -> Rule:
    return replace(rule, body=without(rule.body, *constraints))


def _with_loops(definition: Definition, rule: Rule) -> Rule:
    """The rule without its test that the two ends differ."""
    found = _path_constraints(definition, rule).items()
    return _without(rule, {own: each for own, each in found if each == _ends_differ(definition)})


def _may_fail(rules: Iterable[Rule]) -> bool:
    """Relaxed rules meet rows that the original never does, so they must raise no errors."""
    return any(may_fail(literal) for rule in rules for literal in rule.body)


def _can_relax(relaxed: Definition, factoring: Factoring, avoids_loops: bool) -> bool:
    if factoring.operator != "+" or any(step.regroups for step in factoring.steps):
        return False
    # What is left of a path when its loops are cut out must be a path too.
    if avoids_loops and not factoring.steps_are_base_rules:
        return False
    return not _may_fail(_edges(relaxed, factoring))


def _edges(relaxed: Definition, factoring: Factoring) -> tuple[Rule, ...]:
    return (*base_rules(relaxed), *(step.rule for step in factoring.steps))


def _tested_afterwards(
    written: Definition, relaxed: Definition, constraints: Sequence[Condition], demand: Demand
) -> Relaxation:
    """The base rules, and the rows of the relaxed recursion that meet the constraints."""
    relaxed = _renamed(relaxed, generated(demand.name, "relaxed"))
    tested = with_literals(copy_rule(relaxed.name, relaxed.arity), *constraints)
    return Relaxation(replace(written, rules=(*base_rules(written), tested)), [relaxed])


def _tested_if_safe(
    written: Definition,
    relaxed: Definition,
    constraints: Sequence[Condition],
    demand: Demand,
    factoring: Factoring,
) -> Relaxation:
    """The same over safe weights, together with the original rules for any other weights."""
    safe = _tested_afterwards(written, _over_safe_weights(relaxed, factoring), constraints, demand)
    unsafe = _unsafe_starts(relaxed, demand, factoring, generated(demand.name, "unsafe"))
    constrained = _renamed(
        _if_unsafe(written, demand, unsafe.name), generated(demand.name, "constrained")
    )
    rules = (*safe.definition.rules, copy_rule(constrained.name, constrained.arity))
    return Relaxation(replace(written, rules=rules), [*safe.helpers, unsafe, constrained])


def _renamed(definition: Definition, name: str) -> Definition:
    return rename_predicates(replace(definition, name=name), {definition.name: name})


def _is_safe(weight: Expression) -> Call:
    return call(
        "and", call("<=", Constant(0), weight), call("<=", weight, Constant(_HEAVIEST_STEP))
    )


def _over_safe_weights(relaxed: Definition, factoring: Factoring) -> Definition:
    (weight,) = weight_columns(relaxed)
    base = [
        with_literals(rule, Condition(_is_safe(rule.head[weight]))) for rule in base_rules(relaxed)
    ]
    steps = list(recursive_rules(relaxed))
    if len(atoms_of(steps[0].body, [relaxed.name])) == 1:
        weights = (step.weight for step in factoring.steps if step.weight)
        steps = [
            with_literals(r, Condition(_is_safe(own)))
            for r, own in zip(steps, weights, strict=True)
        ]
    return replace(relaxed, rules=(*base, *steps))


def _unsafe_starts(
    relaxed: Definition, demand: Demand, factoring: Factoring, name: str
) -> Definition:
    """The nodes from which a path meets a weight that is negative, huge or no number."""
    (end,), (weight,) = bound_columns(demand.adornment), weight_columns(relaxed)
    edges = _edges(relaxed, factoring)
    rules = [
        with_literals(rule, Condition(call("not", _is_safe(rule.head[weight])))) for rule in edges
    ]
    rules += (with_literals(step.rule, Atom(name, step.onward)) for step in factoring.steps)
    return Definition(name, 1, tuple(replace(rule, head=(rule.head[end],)) for rule in rules))


def _if_unsafe(written: Definition, demand: Demand, unsafe: str) -> Definition:
    """The original rules, made to derive nothing unless a start is unsafe."""
    start = demand.adornment[bound_columns(demand.adornment)[0]]
    base = []
    for rule in base_rules(written):
        node = (
            start if isinstance(start, Constant | Parameter) else fresh_variables(rule).temporary()
        )
        base.append(with_literals(rule, Atom(unsafe, (node,))))
    return replace(written, rules=(*base, *recursive_rules(written)))
