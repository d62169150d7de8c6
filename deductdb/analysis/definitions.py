"""Turns the clauses of each predicate into its definition."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.disjunction import branches
from deductdb.analysis.draft import Definitions, Draft
from deductdb.analysis.matches import Duplicates, Matches
from deductdb.analysis.names import Resolver
from deductdb.analysis.nesting import flatten
from deductdb.analysis.predicates import Predicate
from deductdb.analysis.variables import user_name
from deductdb.errors import Position
from deductdb.syntax.tree import Atom
from deductdb.values.aggregates import aggregates_in
from deductdb.values.evaluate import compile_expression
from deductdb.values.expressions import Call, Variable, walk
from deductdb.values.functions import USER_PREFIX
from deductdb.values.kinds import Failure, Row
from deductdb.values.names import generated


class Definer:
    def __init__(
        self,
        predicates: Mapping[str, Predicate],
        resolver: Resolver,
        recursions: Mapping[str, frozenset[str]],
        goals: Sequence[str],
    ) -> None:
        self._predicates = predicates
        self._resolver = resolver
        self._recursions = recursions
        self._definitions = Definitions([*predicates, *resolver.tables, *goals])
        # Stored rows feed a recursive aggregate, and stand beside the results of any other.
        self._fed_by_table = {name for name in recursions if predicates[name].aggregates}
        self._duplicates = Duplicates(resolver, self._definitions, self._fed_by_table)

    def definitions(self) -> dict[str, Definition]:
        declarations = (each.declaration for each in self._predicates.values())
        unlimited = {each.predicate for each in declarations if each and each.unlimited}
        return {
            name: replace(each, unlimited=True) if {name, user_name(name)} & unlimited else each
            for name, each in self._definitions.by_name.items()
        }

    def define_goal(self, draft: Draft) -> None:
        rules = self.plain_rules(draft)
        self._definitions.add(Definition(draft.predicate, len(draft.head), tuple(rules)))

    def define(self, predicate: Predicate, drafts: Sequence[Draft]) -> None:
        name, arity = predicate.name, predicate.arity
        facts = dict.fromkeys(predicate.facts)
        rules: list[Rule] = []
        for draft in drafts:
            if (row := _computed_fact(draft)) is not None:
                facts[row] = None
            elif any(each.counts_duplicates for each in aggregates_in(predicate.aggregates)):
                rules += self._counted_rules(draft)
            else:
                rules += self.plain_rules(draft)
        definition = Definition(name, arity, tuple(rules), tuple(facts), predicate.aggregates)
        if table := self._resolver.stored.get(name):
            if predicate.aggregates and name not in self._fed_by_table:
                totals = generated(name, "totals", "part")
                self._definitions.add(replace(definition, name=totals))
                definition = Definition(name, arity, (_copy(totals, arity, predicate.position),))
            stored = _copy(table, arity, predicate.position)
            definition = replace(definition, rules=(stored, *definition.rules))
        self._definitions.add(definition)

    def plain_rules(self, draft: Draft) -> list[Rule]:
        bodies = branches(flatten(draft), draft, self._definitions)
        return [Rule(draft.head, body, draft.position) for body in bodies]

    def _counted_rules(self, draft: Draft) -> list[Rule]:
        if draft.aggregates:
            recursion = self._recursions.get(draft.predicate, ())
            matches = Matches(draft, self._definitions, self._duplicates, recursion)
            return matches.rules(flatten(draft))
        rows = self._definitions.add_helper(draft.predicate, self.plain_rules(draft))
        return [_copy(rows, len(draft.head), draft.position)]


def _copy(relation: str, arity: int, position: Position | None) -> Rule:
    row = tuple(Variable(f"C{index + 1}") for index in range(arity))
    return Rule(row, (Atom(relation, row, None, position),), position)


def _computed_fact(draft: Draft) -> Row | None:
    """The row of a fact such as `p(1 + 2)`. One that fails is left to fail where it is needed."""
    if draft.body or draft.aggregates:
        return None
    for part in (part for argument in draft.head for part in walk(argument)):
        if isinstance(part, Variable):
            return None
        if isinstance(part, Call) and part.function.startswith(USER_PREFIX):
            return None
    try:
        return tuple(compile_expression(argument, (), {}, {})(()) for argument in draft.head)
    except Failure:
        return None
