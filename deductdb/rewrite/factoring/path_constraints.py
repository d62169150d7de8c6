"""Paths whose rules test the whole path, by `X != Z` or `D < 100`, in a form that can be searched.

Such a fence reads the far end or the weight so far, so a search from the other end cannot apply
it. But a shortest path visits no place twice and only gets longer, unless a weight is negative. So
it is enough to search without the fences and to test the results.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    call,
    copy_rule,
    fresh_variables,
    group_columns,
    may_fail,
    numbered,
    rename_predicates,
    weight_columns,
    without,
)
from deductdb.rewrite.closures import base_rules, is_closure, recursive_rules
from deductdb.rewrite.factoring.linear_recursion import Search, find_search
from deductdb.rewrite.magic.demand import Demand, bound_columns, only
from deductdb.rewrite.plainness import facing_forward
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable

_HEAVIEST_STEP = 2**32
"""No path of such steps overflows, even where no fence stops it."""


@dataclass(frozen=True, slots=True)
class Unfenced:
    """A predicate with the rows that a demand asks for, and no recursion of its own."""

    definition: Definition
    helpers: Sequence[Definition]


def unfence(written: Definition, demand: Demand) -> Unfenced | None:
    """For a predicate without facts that is alone in its recursion."""
    functions = [each for each in written.aggregates or () if each]
    if len(group_columns(written)) != 2 or functions not in ([], ["min"]):
        return None
    if any(_is_kept(written, column) for column in bound_columns(demand.pattern)):
        return None
    found = [_fences(written, rule) for rule in recursive_rules(written)]
    fences = list(found[0].values())
    if not fences or any(set(each.values()) != set(fences) for each in found):
        return None
    steps = tuple(map(_without, recursive_rules(written), found))
    one_end = replace(demand, pattern=only(demand.pattern, bound_columns(demand.pattern)[:1]))
    avoids_loops = _ends_differ(written) in fences
    bases = [base_rules(written)]
    if avoids_loops:
        bases.append(tuple(_with_loops(written, rule) for rule in bases[0]))
    for base in bases:
        free = replace(written, rules=(*base, *steps))
        if not free.aggregates:
            if is_closure(free) and not _may_fail(free.rules):
                return _tested_afterwards(written, free, fences, demand)
        elif (search := find_search(free, one_end)) and _suits(free, search, avoids_loops):
            return _tested_if_safe(written, free, fences, one_end, search)
    return None


def _is_kept(definition: Definition, column: int) -> bool:
    """Whether every path keeps this end, so that magic sets alone ask for nothing more."""
    return all(
        atom.arguments[column] == rule.head[column]
        for rule in definition.rules
        for atom in atoms_of(rule.body, [definition.name])
    )


def _columns(definition: Definition) -> tuple[Variable, ...]:
    return numbered("X", definition.arity)


def _ends_differ(definition: Definition) -> Condition:
    return Condition(call("!=", *(_columns(definition)[i] for i in group_columns(definition))))


def _fences(definition: Definition, rule: Rule) -> dict[Literal, Condition]:
    """The fences of a rule, and each as a test on the predicate's columns."""
    ends = {rule.head[index] for index in group_columns(definition)}
    totals: dict[Expression, Variable] = {
        rule.head[index]: _columns(definition)[index] for index in weight_columns(definition)
    }
    for literal in rule.body:
        if isinstance(literal, Assignment) and literal.variable in totals:
            totals[literal.value] = totals[literal.variable]
    found: dict[Literal, Condition] = {}
    for literal in rule.body:
        match facing_forward(literal):
            case Condition(Call("!=", sides)) if len(ends) == 2 and set(sides) == ends:
                found[literal] = _ends_differ(definition)
            case Condition(Call("<" | "<=" as symbol, (total, Constant() | Parameter() as most))):
                if total in totals:
                    found[literal] = Condition(call(symbol, totals[total], most))
    return found


def _without(rule: Rule, fences: dict[Literal, Condition]) -> Rule:
    return replace(rule, body=without(rule.body, *fences))


def _with_loops(definition: Definition, rule: Rule) -> Rule:
    found = _fences(definition, rule).items()
    return _without(rule, {own: each for own, each in found if each == _ends_differ(definition)})


def _may_fail(rules: Iterable[Rule]) -> bool:
    """The search goes past the fences, where a failure would be no error."""
    return any(may_fail(literal) for rule in rules for literal in rule.body)


def _suits(free: Definition, search: Search, avoids_loops: bool) -> bool:
    if search.operator != "+" or any(step.regroups for step in search.steps):
        return False
    # What is left of a path when its loops are cut out must be a path too.
    if avoids_loops and not search.steps_are_base_rules:
        return False
    return not _may_fail(_edges(free, search))


def _edges(free: Definition, search: Search) -> tuple[Rule, ...]:
    return (*base_rules(free), *(step.rule for step in search.steps))


def _tested_afterwards(
    written: Definition, free: Definition, fences: Sequence[Condition], demand: Demand
) -> Unfenced:
    free = _renamed(free, f"{demand.name}#unfenced")
    tested = _with(copy_rule(free.name, free.arity), *fences)
    return Unfenced(replace(written, rules=(*base_rules(written), tested)), [free])


def _tested_if_safe(
    written: Definition,
    free: Definition,
    fences: Sequence[Condition],
    demand: Demand,
    search: Search,
) -> Unfenced:
    safe = _tested_afterwards(written, _over_safe_weights(free, search), fences, demand)
    unsafe = _unsafe_places(free, demand, search, f"{demand.name}#unsafe")
    fenced = _renamed(_if_unsafe(written, demand, unsafe.name), f"{demand.name}#fenced")
    rules = (*safe.definition.rules, copy_rule(fenced.name, fenced.arity))
    return Unfenced(replace(written, rules=rules), [*safe.helpers, unsafe, fenced])


def _renamed(definition: Definition, name: str) -> Definition:
    return rename_predicates(replace(definition, name=name), {definition.name: name})


def _is_safe(weight: Expression) -> Call:
    return call(
        "and", call("<=", Constant(0), weight), call("<=", weight, Constant(_HEAVIEST_STEP))
    )


def _with(rule: Rule, *literals: Literal) -> Rule:
    return replace(rule, body=(*rule.body, *literals))


def _over_safe_weights(free: Definition, search: Search) -> Definition:
    (weight,) = weight_columns(free)
    base = [_with(rule, Condition(_is_safe(rule.head[weight]))) for rule in base_rules(free)]
    steps = list(recursive_rules(free))
    if len(atoms_of(steps[0].body, [free.name])) == 1:
        weights = (step.weight for step in search.steps if step.weight)
        steps = [_with(r, Condition(_is_safe(own))) for r, own in zip(steps, weights, strict=True)]
    return replace(free, rules=(*base, *steps))


def _unsafe_places(free: Definition, demand: Demand, search: Search, name: str) -> Definition:
    """The bound ends from which a search meets a weight that is negative, huge or no number."""
    (end,), (weight,) = bound_columns(demand.pattern), weight_columns(free)
    edges = _edges(free, search)
    rules = [_with(rule, Condition(call("not", _is_safe(rule.head[weight])))) for rule in edges]
    rules += (_with(step.rule, Atom(name, step.onward)) for step in search.steps)
    return Definition(name, 1, tuple(replace(rule, head=(rule.head[end],)) for rule in rules))


def _if_unsafe(written: Definition, demand: Demand, unsafe: str) -> Definition:
    """The rules as written, which start only where the search is not enough."""
    start = demand.pattern[bound_columns(demand.pattern)[0]]
    base = []
    for rule in base_rules(written):
        place = (
            start if isinstance(start, Constant | Parameter) else fresh_variables(rule).temporary()
        )
        base.append(_with(rule, Atom(unsafe, (place,))))
    return replace(written, rules=(*base, *recursive_rules(written)))
