"""A linear recursion that is bound at the end which its rules move, as a search from there.

For `p(X, Z) :- e(X, Y), p(Y, Z)` and `?- p(a, Z)`, magic sets would still find `p(Y, Z)` for every
Y on the way. But Z passes through unchanged, so it is enough to find what `a` reaches and to apply
the base rules there. A `min` or `max` over paths carries its weight along the search.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    call,
    fresh_variables,
    group_columns,
    may_fail,
    occurrences,
    weight_columns,
    without,
)
from deductdb.analysis.variables import binds
from deductdb.rewrite.closures import (
    ASSOCIATIVE,
    anchored,
    base_rules,
    carried_columns,
    doubling_operator,
    recursive_rules,
    shape,
)
from deductdb.rewrite.magic.demand import Demand, Mode, bound_columns, guarded
from deductdb.rewrite.plainness import plainly
from deductdb.syntax.tree import Assignment, Atom
from deductdb.values.expressions import Call, Expression, variable_names


@dataclass(frozen=True, slots=True)
class Step:
    """What a recursive rule adds to a path: its other literals, under the rule's own head."""

    rule: Rule
    onward: tuple[Expression, ...]
    """The bound columns of the recursive atom."""
    operator: str | None = None
    weight: Expression | None = None
    regroups: bool = False
    """Its own weight is several terms, which the rule combines with the path's one by one."""


class Search:
    def __init__(self, definition: Definition, demand: Demand, steps: Sequence[Step]) -> None:
        self._definition, self._demand, self.steps = definition, demand, steps
        self._bound = bound_columns(demand.pattern)
        self._weights = weight_columns(definition)
        self.operator = steps[0].operator
        self.reached = f"{demand.name}#reached"
        self._useful = f"{demand.name}#useful"
        self._may_stray = bool(self.operator) and not self.steps_are_base_rules

    @property
    def steps_are_base_rules(self) -> bool:
        """Then each path that the search follows is a row that was asked for."""
        free = sorted(set(group_columns(self._definition)).difference(self._bound))
        if len(free) != len(self._bound):
            return False
        base = {shape(plainly(rule)) for rule in base_rules(self._definition)}
        for step in self.steps:
            ends = dict(zip(free, step.onward, strict=True))
            head = tuple(ends.get(index, each) for index, each in enumerate(step.rule.head))
            if shape(plainly(replace(step.rule, head=head))) not in base:
                return False
        return True

    def answer_rules(self) -> list[Rule]:
        """The base rules, at the start and at all that it reaches."""
        base = base_rules(self._definition)
        onward = (
            replace(rule, head=self._demand.stored(rule.head)) for rule in map(self._onward, base)
        )
        return [*map(self._demand.restrict, base), *onward]

    def reached_definition(self) -> Definition:
        """Holds each listed start, what it reaches in one step or more, and the best weight."""
        rules = [rule for step in self.steps for rule in self._step_rules(step)]
        arity = len(rules[0].head)
        functions = [(self._definition.aggregates or ())[index] for index in self._weights]
        aggregates = (*[None] * (arity - 1), *functions) if functions else None
        return Definition(
            self.reached, arity, tuple(rules), (), aggregates, self._definition.unlimited
        )

    def helpers(self) -> list[Definition]:
        """Weights are added only on the way to a base row: elsewhere, a failure is no error."""
        if not self._may_stray:
            return []
        rules = [*base_rules(self._definition), *map(self._towards_base, self.steps)]
        heads = (replace(rule, head=tuple(rule.head[i] for i in self._bound)) for rule in rules)
        return [Definition(self._useful, len(self._bound), tuple(heads))]

    def _towards_base(self, step: Step) -> Rule:
        return replace(step.rule, body=(*step.rule.body, Atom(self._useful, step.onward)))

    def _step_rules(self, step: Step) -> list[Rule]:
        rule = self._towards_base(step) if self._may_stray else step.rule
        later = self._onward(rule)
        starts = [rule.head[index] for index in self._bound]
        gained = (*step.onward, *(rule.head[index] for index in self._weights))
        pattern = (*(self._demand.pattern[i] for i in self._bound), *[Mode.FREE] * len(gained))
        first = replace(self._demand, pattern=pattern).restrict(
            replace(rule, head=(*starts, *gained))
        )
        totals = (later.head[index] for index in self._weights)
        return [
            first,
            replace(later, head=(*self._demand.listed(later.head), *step.onward, *totals)),
        ]

    def _onward(self, rule: Rule) -> Rule:
        """The rule applied where the search has got to, with the start in its bound columns."""
        fresh = fresh_variables(rule)
        head = list(rule.head)
        for index in self._bound:
            head[index] = fresh.variable("Start")
        so_far = [fresh.variable("W") for _ in self._weights]
        here = [rule.head[index] for index in self._bound]
        body = guarded(rule, self.reached, here, fresh, self._demand.listed(head), so_far).body
        if self.operator:
            index, total = self._weights[0], fresh.variable("W")
            body += (Assignment(total, call(self.operator, *so_far, head[index])),)
            head[index] = total
        return Rule(tuple(head), body, rule.position)


def find_search(definition: Definition, demand: Demand) -> Search | None:
    """For a predicate that is alone in its recursion."""
    bound, weights = bound_columns(demand.pattern), weight_columns(definition)
    far = set(group_columns(definition)).difference(bound)
    if far and (operator := doubling_operator(definition)):
        definition = anchored(definition, far.pop(), operator)
    if definition.aggregates:
        # Where the whole group is bound, magic sets already derive one row for each place.
        worthwhile = len(weights) == 1 and len(bound) < definition.arity - 1
    else:
        # From many starts, searching could take longer than sharing what lies beyond them.
        worthwhile = Mode.LISTED not in demand.pattern
    if not worthwhile or not base_rules(definition):
        return None
    found = [_step(definition, rule, bound) for rule in recursive_rules(definition)]
    steps = [step for step in found if step]
    if len(steps) < len(found) or len({step.operator for step in steps}) != 1:
        return None
    return Search(definition, demand, steps)


def _step(definition: Definition, rule: Rule, bound: Sequence[int]) -> Step | None:
    atom, *others = atoms_of(rule.body, [definition.name])
    free = set(group_columns(definition)).difference(bound)
    if others or not free.issubset(carried_columns(rule, atom)):
        return None
    rest = replace(rule, body=without(rule.body, atom))
    onward = tuple(atom.arguments[index] for index in bound)
    ends = variable_names(*onward, *(rule.head[index] for index in bound))
    if not set(binds(*atoms_of(rest.body))).issuperset(ends):
        return None
    if definition.aggregates:
        return _weighted_step(rule, atom, weight_columns(definition)[0], onward)
    return None if any(map(may_fail, rest.body)) else Step(rest, onward)


def _weighted_step(
    rule: Rule, atom: Atom, weight: int, onward: tuple[Expression, ...]
) -> Step | None:
    """The rule must combine the weight that it reads with one of its own, and do no more."""
    taken, given, uses = atom.arguments[weight], rule.head[weight], occurrences(rule)
    if any(uses[name] != 2 for name in variable_names(taken, given)):
        return None
    for literal in rule.body:
        match literal:
            case Assignment(total, Call(operator) as value) if (
                total == given and operator in ASSOCIATIVE
            ):
                terms = _terms(value, operator)
                if taken not in terms or len(terms) < 2:
                    return None
                terms.remove(taken)
                own = reduce(lambda left, right: call(operator, left, right), terms)
                body = (*without(rule.body, atom, literal), Assignment(total, own))
                return Step(replace(rule, body=body), onward, operator, own, len(terms) > 1)
    return None


def _terms(value: Expression, operator: str) -> list[Expression]:
    if isinstance(value, Call) and value.function == operator:
        return [term for argument in value.arguments for term in _terms(argument, operator)]
    return [value]
