"""The program that magic sets cut down, and the forms that its predicates can take."""

from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Definition
from deductdb.analysis.rules import (
    atoms_of,
    counts_duplicates,
    facts_apart,
    group_columns,
    has_totals,
    weight_columns,
)
from deductdb.analysis.strata import Stratum, strata
from deductdb.rewrite.closures import (
    anchored,
    carried_columns,
    doubling_operator,
    is_closure,
    recursive_rules,
)
from deductdb.rewrite.exactness import holds_no_floats
from deductdb.rewrite.factoring.linear_recursion import Search, find_search
from deductdb.rewrite.factoring.path_constraints import unfence
from deductdb.rewrite.magic.demand import Demand, Pattern, bound_columns, is_fixed, only, unfixed
from deductdb.rewrite.views import is_view, unfold_views


class Subject:
    def __init__(self, core: CoreProgram) -> None:
        self.core = core
        self.definitions = dict(core.definitions)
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

    def add(self, definition: Definition) -> None:
        self.definitions[definition.name] = definition
        self.strata[definition.name] = Stratum(
            (definition.name,), bool(recursive_rules(definition))
        )

    def recurses_alone(self, name: str) -> bool:
        return self.strata[name] == Stratum((name,), True) and name not in self.roll_ups

    def may_round(self, definition: Definition, operator: str | None) -> bool:
        """Whether the weights of a path may give another result when combined in another order."""
        known = replace(self.core, definitions=self.definitions)
        weights = weight_columns(definition)
        return operator == "+" and not holds_no_floats(known, definition.name, *weights)

    def reversible(self, name: str) -> tuple[bool, str | None]:
        """Whether a predicate can be `anchored` at either end, and the operator for that."""
        definition = self.definitions[name]
        if not self.recurses_alone(name):
            return False, None
        if operator := doubling_operator(definition):
            return True, operator
        return is_closure(definition), None

    def search(self, definition: Definition, demand: Demand) -> Search | None:
        """For a definition as `rules_for` gives it."""
        return find_search(definition, demand) if self.recurses_alone(definition.name) else None

    def useful_part(self, name: str, pattern: Pattern) -> Pattern:
        """The bindings of a pattern that are sound and worthwhile to pass on."""
        definition = self.definitions[name]
        group = group_columns(definition)
        pattern = only(pattern, group)
        if len(group) == 2 == len(bound_columns(pattern)):
            ends = sorted(self._anchors(name), key=lambda end: not is_fixed(pattern[end]))
            pattern = only(pattern, ends[:1] or group)
        # An aggregate without a group would have a row even where it has no input.
        loses_group = definition.aggregates and all(is_fixed(pattern[index]) for index in group)
        return unfixed(pattern) if loses_group or name in self.roll_ups else pattern

    def _anchors(self, name: str) -> list[int]:
        """The ends of a path from which one search finds all that is asked, whatever the other."""
        definition = self.definitions[name]
        ends = group_columns(definition)
        if self.reversible(name)[0]:
            return ends
        for rule in recursive_rules(definition):
            for atom in atoms_of(rule.body, [name]):
                ends = [end for end in ends if end in carried_columns(rule, atom)]
        return ends if self.recurses_alone(name) else []

    def without_facts(self, name: str) -> Definition:
        definition, facts = facts_apart(self.definitions[name])
        if facts.facts:
            self.add(facts)
        return definition

    def rules_for(self, demand: Demand) -> Definition:
        """The predicate without facts, in the form that suits a demand."""
        name = demand.predicate
        definition = self.without_facts(name)
        own = name in self.core.definitions and self.recurses_alone(name)
        if unfenced := own and unfence(definition, demand):
            for helper in unfenced.helpers:
                self.add(helper)
            return unfenced.definition
        reversible, operator = self.reversible(name)
        if reversible and not self.may_round(definition, operator):
            definition = anchored(definition, bound_columns(demand.pattern)[0], operator)
        if not self.strata[name].recursive or counts_duplicates(definition.aggregates):
            return definition
        unfolded = (each for rule in definition.rules for each in unfold_views(rule, self.views))
        return replace(definition, rules=tuple(unfolded))
