"""A program whose predicates keep their names, but hold only the rows that its goals may use."""

from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import numbered, with_definitions
from deductdb.rewrite.factoring.linear_recursion import Search
from deductdb.rewrite.magic.context import Subject
from deductdb.rewrite.magic.demand import Demand, Mode
from deductdb.rewrite.magic.transformation import cut_down
from deductdb.syntax.tree import Atom


class _AsWritten(Subject):
    """Every premise of a row that is asked for is asked for too, as a search would not have it."""

    def rules_for(self, demand: Demand) -> Definition:
        return self.without_facts(demand.predicate)

    def search(self, definition: Definition, demand: Demand) -> Search | None:
        return None


def narrowed(core: CoreProgram) -> CoreProgram:
    program, demands = cut_down(_AsWritten(core), (), [])
    unions: dict[str, Definition] = {}
    for demand in demands:
        arity = len(demand.pattern)
        pairs = zip(numbered("X", arity), demand.pattern, strict=True)
        head = tuple(column if isinstance(binding, Mode) else binding for column, binding in pairs)
        union = unions.get(demand.predicate, Definition(demand.predicate, arity))
        part = Rule(head, (Atom(demand.name, demand.stored(head)),))
        unions[union.name] = replace(union, rules=(*union.rules, part))
    return with_definitions(program, unions)
