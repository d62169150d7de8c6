"""The context of magic sets: the original program, and the best form of a predicate for a demand.

Magic sets work on any rules, but how much they save depends on how the rules are written. Before a
predicate is adorned, a closure is linearised to keep the bound column, and views are inlined into
its recursion. Each depends on which columns are bound, and decides what the rules ask for in turn,
so neither can run as a pass of its own.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

from deductdb.analysis.column_types import Columns, ColumnTypes
from deductdb.analysis.core import CoreProgram, Definition
from deductdb.analysis.rules import (
    atoms_of,
    carried_columns,
    counts_duplicates,
    facts_apart,
    group_columns,
    has_totals,
    may_fail,
    recursive_rules,
    weight_columns,
)
from deductdb.analysis.strata import Stratum, dependencies, strata
from deductdb.analysis.variables import signed_atoms
from deductdb.cost.cardinality import Cardinalities
from deductdb.cost.statistics import Distribution, Statistics
from deductdb.rewrite.closures import (
    is_closure,
    linearize,
    path_operator,
)
from deductdb.rewrite.factoring.linear_recursion import Factoring, factor
from deductdb.rewrite.factoring.path_constraints import relaxations
from deductdb.rewrite.inline import is_view, unfold
from deductdb.rewrite.magic.adornment import (
    Adornment,
    Demand,
    all_listed,
    bound_columns,
    bound_only_at,
    is_fixed,
)

_MOST_TRIED_APART = 3
_SMALL_BESIDE = 100


class MagicContext:
    def __init__(
        self, core: CoreProgram, tables: Cardinalities, *, as_written: bool = False
    ) -> None:
        """With `as_written`, no rule is reshaped or factored."""
        self.core, self._as_written = core, as_written
        self.definitions = dict(core.definitions)
        self._tables = tables
        sizes = [len(each.facts) for each in core.definitions.values()]
        self._largest_input = max(
            [*sizes, *(table.size for table in core.tables.values())], default=0
        )
        self.own_costs: dict[str, float] = {}
        """What the rules of each predicate cost in full, once that has been estimated."""
        self._types: Columns = {}
        found = strata(core)
        self.strata = {name: stratum for stratum in found for name in stratum.names}
        self.roll_ups = {
            name: each.names
            for each in found
            if each.recursive and has_totals(map(core.definitions.__getitem__, each.names))
            for name in each.names
        }
        flat = (core.definitions[each.names[0]] for each in found if not each.recursive)
        self.views = {each.name: each for each in flat if is_view(each)}

    @cached_property
    def statistics(self) -> Cardinalities:
        """Of the predicates in full, and of those that the transformation has made so far."""
        statistics = self._tables.copy()
        statistics.add_program(self.core)
        return statistics

    def estimate(self, definition: Definition) -> None:
        """Adds the statistics of a new predicate. It may read others that are yet to be made."""
        for atom, _ in (each for rule in definition.rules for each in signed_atoms(rule.body)):
            unknown = Statistics(1, (Distribution.uniform(1),) * len(atom.arguments))
            self.statistics.known.setdefault(atom.predicate, unknown)
        self.statistics.add([definition], bool(recursive_rules(definition)))

    def is_small(self, relation: str) -> bool:
        """Whether it is so small beside the largest input that its rows bind as constants do."""
        return self.statistics(relation).rows * _SMALL_BESIDE <= self._largest_input

    def read_by(self, names: Collection[str]) -> set[str]:
        """The other relations that these predicates read."""
        return {n for name in names for n in dependencies(self.definitions[name])}.difference(names)

    @cached_property
    def fallible(self) -> set[str]:
        """The predicates that may raise an error or never end, for rows that nobody asked for."""
        found = set(self.roll_ups)
        for stratum in strata(self.core):
            members = (self.definitions[name] for name in stratum.names)
            rules = (rule for each in members if not each.unlimited for rule in each.rules)
            fails = any(may_fail(literal) for rule in rules for literal in rule.body)
            if fails or not found.isdisjoint(self.read_by(stratum.names)):
                found.update(stratum.names)
        return found

    def add(self, definition: Definition) -> None:
        """Adds a helper predicate, which can then be adorned like any of the program's."""
        self.definitions[definition.name] = definition
        self.estimate(definition)
        self.strata[definition.name] = Stratum(
            (definition.name,), bool(recursive_rules(definition))
        )

    def recurses_alone(self, name: str) -> bool:
        return self.strata[name] == Stratum((name,), True) and name not in self.roll_ups

    def may_round(self, definition: Definition, operator: str | None) -> bool:
        """Whether path weights may be fractions, whose total depends on their order."""
        if operator not in ("+", "*"):
            return False
        if definition.name not in self._types:
            self._types = ColumnTypes(replace(self.core, definitions=self.definitions)).columns
        (weight,) = weight_columns(definition)
        types = self._types[definition.name][weight]
        return types.may_hold_floats if operator == "+" else types.may_hold_fractions

    def linearizable(self, name: str) -> tuple[bool, str | None]:
        """Whether `linearize` applies to a predicate, and the operator for its weights."""
        definition = self.definitions[name]
        if not self.recurses_alone(name):
            return False, None
        if operator := path_operator(definition):
            return True, operator
        return is_closure(definition), None

    def factoring(self, definition: Definition, demand: Demand) -> Factoring | None:
        """The factored form, if there is one, of a definition that `rules_for` gave."""
        allowed = not self._as_written and self.recurses_alone(definition.name)
        return factor(definition, demand) if allowed else None

    def useful_adornments(self, name: str, adornment: Adornment) -> Iterator[Adornment]:
        """The adornments to choose from, given all that an atom binds.

        An aggregated column is never bound. A path that is bound at both ends keeps one binding,
        if its recursion keeps that end: the other would only multiply the magic predicate's rows.
        """
        definition = self.definitions[name]
        group = group_columns(definition)
        bound = tuple(place for place in bound_columns(adornment) if place in group)
        fixed = tuple(place for place in bound if is_fixed(adornment[place]))
        choices = [fixed, bound]
        if len(group) == 2 == len(bound) and (ends := self._kept_ends(name)):
            choices = [(end,) for end in sorted(ends, key=lambda end: end not in fixed)]
        elif len(bound) - len(fixed) <= _MOST_TRIED_APART:
            choices += (tuple(sorted({*fixed, place})) for place in bound)
            if self.strata[name].recursive and name not in self.fallible:
                choices += ((place,) for place in fixed[:_MOST_TRIED_APART])
        for columns in filter(None, dict.fromkeys(choices)):
            chosen = bound_only_at(adornment, columns)
            # An aggregate without a group would have a row even where it has no input.
            loses_group = definition.aggregates and all(is_fixed(chosen[place]) for place in group)
            loses_group = loses_group and not definition.window
            yield all_listed(chosen) if loses_group or name in self.roll_ups else chosen

    def _kept_ends(self, name: str) -> list[int]:
        """The ends of a path that its recursion keeps unchanged, as written or once linearised."""
        definition = self.definitions[name]
        ends = group_columns(definition)
        forms = (relaxed for relaxed, _ in relaxations(definition))
        if self.recurses_alone(name) and any(path_operator(f) or is_closure(f) for f in forms):
            return ends
        for rule in recursive_rules(definition):
            for atom in atoms_of(rule.body, [name]):
                ends = [end for end in ends if end in carried_columns(rule, atom)]
        return ends if self.recurses_alone(name) else []

    def rules_for(self, demand: Demand) -> Definition:
        """The predicate with rules in place of its facts, in the form that suits a demand."""
        name = demand.predicate
        definition, facts = facts_apart(self.definitions[name])
        if facts.facts:
            self.add(facts)
        if self._as_written:
            return definition
        linearizable, operator = self.linearizable(name)
        # A product stays as written, with its checks on the signs of the factors.
        if linearizable and operator != "*" and not self.may_round(definition, operator):
            definition = linearize(definition, bound_columns(demand.adornment)[0], operator)
        if not self.strata[name].recursive or counts_duplicates(definition.aggregates):
            return definition
        return unfold(definition, self.views)
