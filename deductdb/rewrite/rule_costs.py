"""What a rule costs in full, for the passes that give a join a key that it did not have."""

from collections.abc import Container, Iterable, Iterator
from functools import cached_property

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import atoms_of
from deductdb.analysis.strata import strata
from deductdb.analysis.variables import (
    Body,
    FreshNames,
    inner_bodies,
    substitute_body,
    variables_of,
)
from deductdb.cost.cardinality import Cardinalities
from deductdb.cost.join_order import order_joins
from deductdb.cost.selectivity import Bindings
from deductdb.cost.statistics import Distribution, Statistics
from deductdb.rewrite.context import PassContext
from deductdb.syntax.tree import Atom, Negation

_COST_OF_MORE_RULES = 5000
_CLEAR_GAIN = 3


def is_clear_gain(before: float, after: float) -> bool:
    return before > _CLEAR_GAIN * after + _COST_OF_MORE_RULES


def negated_apart(
    bodies: Iterable[Body], visible: Container[str], fresh: FreshNames
) -> Iterator[Negation]:
    """A negation of each body, with local variables of its own."""
    for body in bodies:
        own = {name: fresh.variable(name) for name in variables_of(*body) if name not in visible}
        yield Negation(substitute_body(body, own))


class RuleCosts:
    """Nothing is estimated until it is asked for, since most programs have no such join."""

    def __init__(self, core: CoreProgram, context: PassContext) -> None:
        self._core, self._tables = core, context.tables

    @cached_property
    def _recursions(self) -> dict[str, set[str]]:
        found = (set(each.names) for each in strata(self._core) if each.recursive)
        return {name: members for members in found for name in members}

    def recursion(self, name: str) -> set[str]:
        """The predicates that recurse with this one."""
        return self._recursions.get(name, set()) & self._core.definitions.keys()

    @cached_property
    def statistics(self) -> Cardinalities:
        """A recursion is taken to reach all that it reads: a guess too low would hide a square."""
        statistics = self._tables.copy()
        for stratum in strata(self._core):
            members = [self._core.definitions[name] for name in stratum.names]
            statistics.add(members, stratum.recursive)
            for each in members if stratum.recursive else ():
                read = (atom.predicate for rule in each.rules for atom in atoms_of(rule.body))
                rows = max((statistics(name).rows for name in read), default=0)
                if rows > statistics(each.name).rows:
                    columns = (Distribution.uniform(rows),) * each.arity
                    statistics.known[each.name] = Statistics(rows, columns)
        return statistics

    def add(self, helper: Definition, reader: Definition) -> None:
        """Estimates a new predicate of one rule, which joins the reader's recursion if it must."""
        self.statistics.add([helper])
        members = self._recursions.get(reader.name, set())
        if atoms_of(helper.rules[0].body, members):
            members.add(helper.name)

    def of(self, definition: Definition, rule: Rule) -> float:
        """A recursive rule runs once from the new rows of each of its recursive atoms."""
        leaders = atoms_of(rule.body, self._recursions.get(definition.name, ()))
        if not leaders:
            return self._body(rule.body, Bindings(), None)
        return sum(self._body(rule.body, Bindings(), each) for each in leaders)

    def _body(self, body: Body, start: Bindings, first: Atom | None) -> float:
        order = order_joins(body, self.statistics, start, first=first)
        inner = (each for literal in body for each in inner_bodies(literal))
        return order.cost + sum(self._body(each, order.result, None) for each in inner)
