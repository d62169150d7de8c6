"""Factoring of a linear recursion that is bound at the end which its rules change.

Before:

    p(X, Z) :- exit(X, Z).
    p(X, Z) :- e(X, Y), p(Y, Z).
    ?- p("a", Z).

After:

    p#1#reached(Y) :- e("a", Y).
    p#1#reached(Y) :- p#1#reached(X), e(X, Y).
    p#1(Z) :- exit("a", Z).
    p#1(Z) :- p#1#reached(X), exit(X, Z).

Magic sets alone would derive `p(Y, Z)` for every Y that "a" reaches, which is quadratic. But the
recursive rule passes Z through unchanged. So it is enough to find the nodes that "a" reaches, and
to apply the base rules at each. For a `min` or `max` over paths, `reached` also holds the best
weight so far, which turns all-pairs shortest paths into single-source.
`fallback` checks such a search where the order of its weights can matter.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    base_rules,
    call,
    carried_columns,
    fresh_variables,
    group_columns,
    guarded,
    may_fail,
    occurrences,
    recursive_rules,
    weight_columns,
    with_literals,
    without,
)
from deductdb.analysis.variables import binds, substitute_body
from deductdb.immutable import immutable
from deductdb.rewrite.closures import (
    ASSOCIATIVE,
    canonical_form,
    is_closure,
    linearize,
    path_operator,
    terms_of,
)
from deductdb.rewrite.factoring.path_constraints import columns_of, ends_differ, relaxations
from deductdb.rewrite.keys_first import dropping, keys_only, value_columns
from deductdb.rewrite.magic.adornment import Demand, Mode, bound_columns
from deductdb.rewrite.normalize_closures import normalize_rule
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal
from deductdb.values.expressions import Call, Constant, Expression, variable_names
from deductdb.values.names import generated

_WORSENING: Mapping[tuple[str | None, str | None], tuple[int | None, int | None]] = {
    ("min", "+"): (0, 2**32),
    ("max", "+"): (-(2**32), 0),
    ("min", "*"): (1, None),
    ("max", "*"): (0, 1),
    ("min", "greatest"): (None, None),
    ("max", "least"): (None, None),
}
"""The least and greatest weight that makes no path better, and lets no sum overflow."""


@immutable
class Step:
    """One edge of a path: a recursive rule without its recursive atom."""

    rule: Rule
    onward: tuple[Expression, ...]
    """Where the step leads: the recursive atom's arguments in the bound columns."""
    operator: str | None = None
    terms: tuple[Expression, ...] = ()
    """What `operator` combines with the weight of the path. The head has them all combined."""


class Factoring:
    """The factored rules of one demand."""

    def __init__(
        self,
        written: Definition,
        relaxed: Definition,
        demand: Demand,
        steps: Sequence[Step],
        constraints: Sequence[Condition],
    ) -> None:
        """`relaxed` has the linear rules that the steps come from, without the path constraints."""
        self.written, self._definition, self.demand = written, relaxed, demand
        self.steps, self.constraints = steps, constraints
        self._bound = bound_columns(demand.adornment)
        self._weights = weight_columns(relaxed)
        self.operator = steps[0].operator
        self._kind = next(filter(None, relaxed.functions), None), self.operator
        self.reached = generated(demand.name, "reached")
        self._useful = generated(demand.name, "useful")
        self._has_dead_ends = bool(self.operator) and not self.steps_are_base_rules

    @property
    def steps_are_base_rules(self) -> bool:
        """Whether each step is a base rule too, so that every prefix of a path is an answer."""
        free = sorted(set(group_columns(self._definition)).difference(self._bound))
        if len(free) != len(self._bound):
            return False
        base = {canonical_form(normalize_rule(rule)) for rule in base_rules(self._definition)}
        for step in self.steps:
            ends = dict(zip(free, step.onward, strict=True))
            head = tuple(ends.get(index, each) for index, each in enumerate(step.rule.head))
            if canonical_form(normalize_rule(replace(step.rule, head=head))) not in base:
                return False
        return True

    @property
    def can_test_last(self) -> bool:
        """Whether the path constraints, if any, can wait until a path is whole."""
        if not self.constraints:
            return True
        # What is left of a path when its loops are cut out must be a path too.
        if ends_differ(self._definition) in self.constraints and not self.steps_are_base_rules:
            return False
        # The search meets rows that the written rules never do, so it must raise no errors.
        edges = (*base_rules(self._definition), *(step.rule for step in self.steps))
        fails = any(may_fail(literal) for rule in edges for literal in rule.body)
        return not fails and (not self.operator or self._kind in _WORSENING)

    @property
    def needs_safe_weights(self) -> bool:
        return self.safe(Constant(0)) is not None

    def safe(self, weight: Expression) -> Expression | None:
        """The test that every weight must pass for the search to be right, if there is one."""
        if self.constraints and self.operator:
            least, most = _WORSENING[self._kind]
            tests = [] if least is None else [call("<=", Constant(least), weight)]
            tests += [] if most is None else [call("<=", weight, Constant(most))]
            known = call("not", call("is_null", weight))
            return reduce(lambda left, right: call("and", left, right), tests, known)
        return call("not", call("<", weight, Constant(0))) if self.operator == "*" else None

    def answer_rules(self, *conditions: Literal) -> list[Rule]:
        """The base rules, at the start and, on these conditions, at each node that it reaches."""
        rules = list(map(self.demand.restrict, base_rules(self.written)))
        for rule in map(self._from_reached, base_rules(self._definition)):
            columns = zip(columns_of(self.written), rule.head, self.demand.adornment, strict=True)
            row = {c.name: own if isinstance(given, Mode) else given for c, own, given in columns}
            rule = with_literals(rule, *substitute_body(self.constraints, row), *conditions)
            rules.append(replace(rule, head=self.demand.stored(rule.head)))
        return rules

    def reached_definition(self) -> Definition:
        """The nodes reached in one step or more, after any listed start and before any weight."""
        rules = [rule for step in self.steps for rule in self._step_rules(step)]
        arity = len(rules[0].head)
        functions = [self._definition.functions[index] for index in self._weights]
        aggregates = (*[None] * (arity - 1), *functions) if functions else None
        return Definition(
            self.reached, arity, tuple(rules), (), aggregates, self._definition.unlimited
        )

    def helpers(self) -> list[Definition]:
        """The nodes from which a base rule can be reached, if the steps must keep to those.

        The original rules never add up the weights on the way to a dead end, so an overflow or a
        weight that is no number must not be an error there.
        """
        if not self._has_dead_ends:
            return []
        rules = [*base_rules(self._definition), *map(self._towards_base, self.steps)]
        heads = (replace(rule, head=tuple(rule.head[i] for i in self._bound)) for rule in rules)
        return [Definition(self._useful, len(self._bound), tuple(heads))]

    def _towards_base(self, step: Step) -> Rule:
        return with_literals(step.rule, Atom(self._useful, step.onward))

    def _step_rules(self, step: Step) -> list[Rule]:
        rule = self._towards_base(step) if self._has_dead_ends else step.rule
        if self._weights and (safe := self.safe(rule.head[self._weights[0]])):
            rule = with_literals(rule, Condition(safe))
        later = self._from_reached(rule)
        starts = [rule.head[index] for index in self._bound]
        gained = (*step.onward, *(rule.head[index] for index in self._weights))
        adornment = (*(self.demand.adornment[i] for i in self._bound), *[Mode.FREE] * len(gained))
        first = replace(self.demand, adornment=adornment).restrict(
            replace(rule, head=(*starts, *gained))
        )
        totals = (later.head[index] for index in self._weights)
        return [
            first,
            replace(later, head=(*self.demand.listed(later.head), *step.onward, *totals)),
        ]

    def _from_reached(self, rule: Rule) -> Rule:
        """The rule applied at a reached node, with the start of the path in its bound columns."""
        fresh = fresh_variables(rule)
        head = list(rule.head)
        for index in self._bound:
            head[index] = fresh.variable("Start")
        so_far = [fresh.variable("W") for _ in self._weights]
        here = [rule.head[index] for index in self._bound]
        body = guarded(rule, self.reached, here, fresh, self.demand.listed(head), so_far).body
        if self.operator:
            index, total = self._weights[0], fresh.variable("W")
            value = call(self.operator, *so_far, head[index])
            # Where a product overflows, the written rules decide whether that is an error.
            body += (Assignment(total, call("attempt", value) if self.operator == "*" else value),)
            head[index] = total
        return Rule(tuple(head), body, rule.position)


def factor(written: Definition, demand: Demand) -> Factoring | None:
    """Factors a predicate that is alone in its recursion, if that is possible.

    Beside an `arg_min` or `arg_max` the search is for the keys alone, and needs its fallback.
    """
    if values := value_columns(written):
        keys = factor(
            keys_only(written), replace(demand, adornment=dropping(demand.adornment, values))
        )
        return keys if keys and keys.operator in ("+", "*") else None
    bound = bound_columns(demand.adornment)
    far = set(group_columns(written)).difference(bound)
    for relaxed, constraints in relaxations(written):
        operator = path_operator(relaxed)
        if far and (operator or (constraints and is_closure(relaxed))):
            relaxed = linearize(relaxed, min(far), operator)
        if (far or not constraints) and (steps := _steps(relaxed, bound)):
            factoring = Factoring(written, relaxed, demand, steps, constraints)
            if factoring.can_test_last:
                return factoring
    return None


def _steps(definition: Definition, bound: Sequence[int]) -> list[Step]:
    """The recursive rules as steps, or none unless all are steps of one operator."""
    weights = weight_columns(definition)
    # Where the whole group is bound, magic sets already derive one row for each node.
    suits = not definition.aggregates or (len(weights) == 1 and len(bound) < definition.arity - 1)
    if not suits or not base_rules(definition):
        return []
    found = [_step(definition, rule, bound) for rule in recursive_rules(definition)]
    steps = [step for step in found if step]
    if len(steps) < len(found) or len({step.operator for step in steps}) != 1:
        return []
    return steps


def _step(definition: Definition, rule: Rule, bound: Sequence[int]) -> Step | None:
    """The rule as a step, if it is linear and passes every free column through unchanged."""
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
    """The rule as a step, if it only combines the path's weight with a weight of its own."""
    taken, given, uses = atom.arguments[weight], rule.head[weight], occurrences(rule)
    if any(uses[name] != 2 for name in variable_names(taken, given)):
        return None
    for literal in rule.body:
        match literal:
            case Assignment(total, Call(operator) as value) if (
                total == given and operator in ASSOCIATIVE
            ):
                terms = terms_of(value, operator)
                if taken not in terms or len(terms) < 2:
                    return None
                terms.remove(taken)
                own = reduce(lambda left, right: call(operator, left, right), terms)
                body = (*without(rule.body, atom, literal), Assignment(total, own))
                return Step(replace(rule, body=body), onward, operator, tuple(terms))
    return None
