"""Plans recursion through a `sum` or a `count` that is only tested against a lower bound.

    share(X, Y, sum(S)) :- controls(X, Z), own(Z, Y, S).
    controls(X, Y) :- share(X, Y, S), S > 50.

With no negative input such a total only grows, so a test that it has passed stays passed, and the
rules have a least fixpoint even where the data has cycles (Ross and Sagiv's monotonic aggregation).
Each total becomes three members of an ordinary fixpoint:

- its *inputs*, a row for each match of its rules;
- its *changed* groups, each with a stamp that rises in any round that brings it inputs;
- the total itself, as the greatest of the sums that its changed groups have had.

So a group is added up once for each round in which it changes, and exactly, as any sum is.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.fixpoint import define, plan_fixpoint, plan_once
from deductdb.algebra.lowering import lower_rule
from deductdb.algebra.plan import Step
from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    call,
    facts_apart,
    fresh_variables,
    group_columns,
    numbered,
    occurrences,
    weight_columns,
)
from deductdb.analysis.variables import FreshNames, binds
from deductdb.cost.cardinality import Cardinalities
from deductdb.options import Strategy
from deductdb.syntax.tree import Assignment, Atom, Literal, Range, Reduction
from deductdb.values.aggregates import AGGREGATES, COUNT, MAX
from deductdb.values.expressions import Constant, Expression, Variable
from deductdb.values.names import generated

_ZERO, _ONE = Constant(0), Constant(1)


def plan_monotone_totals(
    stratum: Sequence[Definition],
    tables: Container[str],
    statistics: Cardinalities,
    strategy: Strategy,
) -> list[Step]:
    by_name = {each.name: each for each in stratum}
    totals = [_GrowingTotal(each, by_name, tables) for each in stratum if each.aggregates]
    steps: list[Step] = []
    for helper in (helper for each in totals for helper in each.helpers):
        statistics.add([helper])
        steps.append(plan_once(helper, statistics))
    members = [each for each in stratum if not each.aggregates]
    members += (member for each in totals for member in (each.inputs, each.changed(), each.total()))
    statistics.add(members, recursive=True)
    fixpoint = plan_fixpoint(members, statistics, strategy)
    if strategy == "naive":
        return [*steps, fixpoint]
    rounds = {each.relation: each for each in fixpoint.rounds}
    for each in totals:
        # Only new inputs may raise a stamp, or it would rise for ever.
        raising = lower_rule(each.raise_stamp(), statistics, first=0, parts={0: "delta"})
        changed = each.changed()
        rounds[changed.name] = define(changed, [*walk.branches(rounds[changed.name]), raising])
    return [*steps, replace(fixpoint, rounds=tuple(rounds.values()))]


class _GrowingTotal:
    """A group is keyed by two values for each column, so that a null joins like any other."""

    def __init__(
        self, definition: Definition, stratum: Mapping[str, Definition], tables: Container[str]
    ) -> None:
        self._definition, facts = facts_apart(definition)
        self._stratum, self._tables = stratum, tables
        self.helpers = [facts] if facts.facts else []
        self._group, self._totals = group_columns(definition), weight_columns(definition)
        self._key = numbered("K", 2 * len(self._group))
        self._changed = generated(definition.name, "changed")
        rules = [self._input_rule(*each) for each in enumerate(self._definition.rules)]
        width = max(len(rule.head) for rule in rules)
        padded = (replace(r, head=(*r.head, *[_ZERO] * (width - len(r.head)))) for r in rules)
        self.inputs = Definition(generated(definition.name, "inputs"), width, tuple(padded))
        self._rest = numbered("V", width - len(self._key))
        self._an_input = Atom(self.inputs.name, (*self._key, *self._rest))

    def _input_rule(self, number: int, rule: Rule) -> Rule:
        """The head is the key, the values, and then whatever tells this match from the others."""
        fresh = fresh_variables(rule)
        values: list[Expression] = []
        for place in self._group:
            values += call("is_null", rule.head[place]), call("coalesce", rule.head[place], _ZERO)
        for place in self._totals:
            adds = AGGREGATES[self._definition.functions[place] or ""].adds
            values.append(call("addend", rule.head[place]) if adds else rule.head[place])
        named = [Assignment(fresh.temporary(), value, rule.position) for value in values]
        body = [each for literal in rule.body for each in self._counted(literal, rule, fresh)]
        growing = {
            atom.arguments[place]
            for atom in atoms_of(body, self._stratum)
            for place in weight_columns(self._stratum[atom.predicate])
        }
        loops = binds(*(each for each in body if isinstance(each, Atom | Range)))
        match: list[Expression] = [
            Variable(name) for name in loops if Variable(name) not in growing
        ]
        head: tuple[Expression, ...] = (
            *(each.variable for each in named),
            Constant(number),
            *match,
        )
        return Rule(head, (*body, *named), rule.position)

    def _counted(self, literal: Literal, rule: Rule, fresh: FreshNames) -> list[Literal]:
        """A table may hold a row several times, so its copies are numbered."""
        if not isinstance(literal, Atom) or literal.predicate not in self._tables:
            return [literal]
        uses, columns = occurrences(rule), numbered("C", len(literal.arguments))
        used = {
            column: each
            for column, each in zip(columns, literal.arguments, strict=True)
            if not isinstance(each, Variable) or uses[each.name] > 1
        }
        name = generated(self._definition.name, f"copies{len(self.helpers)}")
        counting = Rule((*used, _ONE), (Atom(literal.predicate, columns),))
        functions = (*[None] * len(used), COUNT.name)
        self.helpers.append(Definition(name, len(functions), (counting,), (), functions))
        copies = fresh.temporary()
        return [Atom(name, (*used.values(), copies)), Range(fresh.temporary(), _ZERO, copies, _ONE)]

    def changed(self) -> Definition:
        functions = (*[None] * len(self._key), MAX.name)
        rule = Rule((*self._key, _ZERO), (self._an_input,))
        return Definition(self._changed, len(functions), (rule,), (), functions)

    def raise_stamp(self) -> Rule:
        old, new = numbered("Stamp", 2)
        stamped = Atom(self._changed, (*self._key, old))
        return Rule(
            (*self._key, new), (self._an_input, stamped, Assignment(new, call("+", old, _ONE)))
        )

    def total(self) -> Definition:
        own = self._definition
        head, position = numbered("X", own.arity), own.rules[-1].position
        body: list[Literal] = [Atom(self._changed, (*self._key, *numbered("Stamp", 1)))]
        for place, is_null, value in zip(self._group, self._key[::2], self._key[1::2], strict=True):
            column = call("if", call("=", is_null, _ONE), Constant(None), value)
            body.append(Assignment(head[place], column))
        for number, place in enumerate(self._totals):
            rest = numbered(f"V{number}", len(self._rest))
            inputs = (Atom(self.inputs.name, (*self._key, *rest)),)
            body.append(
                Reduction(head[place], own.functions[place] or "", rest[number], inputs, position)
            )
        functions = tuple(function and MAX.name for function in own.functions)
        always = () if self._group else ((0,) * own.arity,)
        return Definition(
            own.name, own.arity, (Rule(head, tuple(body), position),), always, functions
        )
