"""Turns the clauses of each predicate into its definition."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.disjunction import branches
from deductdb.analysis.flattening import flatten
from deductdb.analysis.matches import Duplicates, Matches
from deductdb.analysis.names import Resolver
from deductdb.analysis.predicates import Predicate
from deductdb.analysis.resolved import Definitions, ResolvedClause
from deductdb.analysis.window import Window
from deductdb.errors import Position, ProgramError
from deductdb.syntax.tree import Atom
from deductdb.values.aggregates import WINDOWED, aggregates_in
from deductdb.values.evaluate import compile_expression
from deductdb.values.expressions import Call, Parameter, Variable, walk
from deductdb.values.functions import USER_PREFIX
from deductdb.values.kinds import Failure, Row
from deductdb.values.names import generated, user_name


class Definer:
    def __init__(
        self,
        predicates: Mapping[str, Predicate],
        resolver: Resolver,
        recursions: Mapping[str, frozenset[str]],
    ) -> None:
        self._predicates = predicates
        self._resolver = resolver
        self._recursions = recursions
        self._definitions = Definitions([*predicates, *resolver.tables])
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

    def _define_window(self, name: str, clause: ResolvedClause, window: Window) -> None:
        if name in self._recursions:
            raise ProgramError(
                f"an ordered rule of {user_name(name)} reads its own recursion",
                window.position,
                "rows can be ordered only once all are known; order them in a rule outside it",
            )
        columns = range(len(clause.head))
        marks = tuple(None if each in window.partition else WINDOWED.name for each in columns)
        rules = tuple(self.plain_rules(clause))
        self._definitions.add(Definition(name, len(marks), rules, (), marks, window=window))

    def define(self, predicate: Predicate, clauses: Sequence[ResolvedClause]) -> None:
        name, arity = predicate.name, predicate.arity
        if predicate.window:
            self._define_window(name, clauses[0], predicate.window)
            return
        facts = dict.fromkeys(predicate.facts)
        rules: list[Rule] = []
        for clause in clauses:
            if (row := _computed_fact(clause)) is not None:
                facts[row] = None
            elif any(each.counts_duplicates for each in aggregates_in(predicate.aggregates)):
                rules += self._counted_rules(clause)
            else:
                rules += self.plain_rules(clause)
        definition = Definition(name, arity, tuple(rules), tuple(facts), predicate.aggregates)
        if table := self._resolver.stored.get(name):
            if predicate.aggregates and name not in self._fed_by_table:
                totals = generated(name, "totals", "part")
                self._definitions.add(replace(definition, name=totals))
                definition = Definition(name, arity, (_copy(totals, arity, predicate.position),))
            stored = _copy(table, arity, predicate.position)
            definition = replace(definition, rules=(stored, *definition.rules))
        if predicate.declaration and predicate.declaration.retention:
            definition = replace(definition, retention=predicate.declaration.retention)
        self._definitions.add(definition)

    def plain_rules(self, clause: ResolvedClause) -> list[Rule]:
        bodies = branches(flatten(clause), clause, self._definitions)
        return [Rule(clause.head, body, clause.position) for body in bodies]

    def _counted_rules(self, clause: ResolvedClause) -> list[Rule]:
        if clause.aggregates:
            recursion = self._recursions.get(clause.predicate, ())
            matches = Matches(clause, self._definitions, self._duplicates, recursion)
            return matches.rules(flatten(clause))
        rows = self._definitions.add_helper(clause.predicate, self.plain_rules(clause))
        return [_copy(rows, len(clause.head), clause.position)]


def _copy(relation: str, arity: int, position: Position | None) -> Rule:
    row = tuple(Variable(f"C{index + 1}") for index in range(arity))
    return Rule(row, (Atom(relation, row, None, position),), position)


def _computed_fact(clause: ResolvedClause) -> Row | None:
    """The row of a fact such as `p(1 + 2)`. One that fails is left to fail where it is needed."""
    if clause.body or clause.aggregates:
        return None
    for part in (part for argument in clause.head for part in walk(argument)):
        if isinstance(part, Variable | Parameter):
            return None
        if isinstance(part, Call) and part.function.startswith(USER_PREFIX):
            return None
    try:
        return tuple(compile_expression(argument, (), {}, {})(()) for argument in clause.head)
    except Failure:
        return None
