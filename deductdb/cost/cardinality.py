"""Estimates the statistics of derived relations from those of the relations that they read."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import atoms_of, group_columns, occurrences
from deductdb.analysis.strata import dependencies, strata
from deductdb.analysis.variables import signed_atoms
from deductdb.cost.join_order import order_joins
from deductdb.cost.selectivity import MOST_ROWS
from deductdb.cost.statistics import (
    Distribution,
    Profiler,
    Statistics,
    from_sample,
    sample_places,
    table_statistics,
)
from deductdb.values.expressions import Constant, Expression, Variable

ROUNDS = 8
"""The depth that a recursion is taken to have. Most hierarchies are about this deep."""
_MOST_GROWTH = 50
"""Errors multiply from round to round, and real recursions seldom outgrow their input further."""
_RULES_TO_ITERATE = 400
_PAGE = 100


class Cardinalities:
    """Gives the statistics of any relation that has been added. It is a `StatisticsOf`."""

    def __init__(self, tables: dict[str, Statistics]) -> None:
        self.known = tables

    def __call__(self, relation: str) -> Statistics:
        return self.known[relation]

    def copy(self) -> "Cardinalities":
        return Cardinalities(dict(self.known))

    def add_program(self, core: CoreProgram) -> None:
        for stratum in strata(core):
            self.add([core.definitions[name] for name in stratum.names], stratum.recursive)

    def add(self, stratum: Sequence[Definition], recursive: bool = False) -> None:
        """A recursion is estimated as it is evaluated naively, for a fixed number of rounds."""
        facts = {each.name: [_of_facts(each)] if each.facts else [] for each in stratum}
        members = set(facts) if recursive else set()
        empty = set(members)
        for each in stratum:
            self.known[each.name] = _union(each, [])
        rules = sum(len(each.rules) for each in stratum)
        rounds = min(max(_RULES_TO_ITERATE // max(rules, 1), 2), ROUNDS) if recursive else 1
        most = MOST_ROWS
        for number in range(rounds):
            for each in stratum:
                ready = (rule for rule in each.rules if not atoms_of(rule.body, empty))
                if parts := [*facts[each.name], *map(self.of_rule, ready)]:
                    self.known[each.name] = _union(each, parts, most)
                    empty.discard(each.name)
            if recursive and not number:
                read = {name for each in stratum for name in dependencies(each)}
                most = _MOST_GROWTH * max(self.known[name].rows for name in read)

    def of_rule(self, rule: Rule) -> Statistics:
        matches = order_joins(rule.body, self, greedy=True).result
        return Statistics(matches.distinct(rule.head), tuple(map(matches.of, rule.head)))


def used_columns(core: CoreProgram) -> dict[str, set[int]]:
    """For each table, the columns whose values matter to some rule."""
    used: dict[str, set[int]] = {name: set() for name in core.tables}
    for rule in (rule for each in core.definitions.values() for rule in each.rules):
        atoms = [atom for atom, _ in signed_atoms(rule.body) if atom.predicate in used]
        uses = occurrences(rule) if atoms else {}
        for atom in atoms:
            used[atom.predicate].update(
                place
                for place, argument in enumerate(atom.arguments)
                if not isinstance(argument, Variable) or uses[argument.name] > 1
            )
    return used


def stored_cardinalities(core: CoreProgram, profiler: Profiler | None) -> Cardinalities:
    """For the tables of a program. Only the columns that it uses are looked at."""
    used = used_columns(core)
    known = {}
    for name, table in core.tables.items():
        columns = sorted(used[name])
        known[name] = table_statistics(
            table, profiler(table, columns) if profiler and columns else {}
        )
    return Cardinalities(known)


def expected_count(count: Expression | None) -> int:
    """Of a limit or an offset. One that is a parameter is taken to be a page."""
    if isinstance(count, Constant) and isinstance(count.value, int):
        return count.value
    return _PAGE if count else 0


def _of_facts(definition: Definition) -> Statistics:
    facts = definition.facts
    columns = zip(*(facts[place] for place in sample_places(len(facts))), strict=True)
    return Statistics(len(facts), tuple(from_sample(each, len(facts)) for each in columns))


def _union(
    definition: Definition, parts: Sequence[Statistics], most: float = MOST_ROWS
) -> Statistics:
    if not parts:
        return Statistics(1, (Distribution.uniform(1),) * definition.arity)
    columns = [_merged(part.columns[place] for part in parts) for place in range(definition.arity)]
    if window := definition.window:
        rows = sum(part.rows for part in parts)
        for place, _ in window.ranks:
            columns[place] = Distribution.uniform(max(rows, 2))
        if window.limit:
            partitions = prod(columns[place].distinct for place in window.partition)
            rows = min(rows, max(partitions * expected_count(window.limit), 1))
        return Statistics(rows, tuple(each.at_most(rows) for each in columns))
    group = group_columns(definition)
    combinations = prod(columns[place].distinct for place in group)
    rows = min(sum(part.rows for part in parts), combinations, most)
    for place in set(range(definition.arity)).difference(group):
        columns[place] = Distribution.uniform(max(rows, 2))
    return Statistics(rows, tuple(each.at_most(rows) for each in columns))


def _merged(columns: Iterable[Distribution]) -> Distribution:
    """The parts of a union are taken to draw on one domain, the largest of theirs."""
    parts = list(columns)
    constants = {tuple(each.common) for each in parts if each.domain <= 1}
    widest = max(parts, key=lambda each: each.domain)
    if len(constants) > widest.domain:
        return Distribution.uniform(len(constants))
    return replace(widest, distinct=min(sum(each.distinct for each in parts), widest.domain))
