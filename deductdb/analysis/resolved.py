"""A clause whose names are resolved, and the definitions that such clauses are turned into."""

from collections.abc import Iterable
from dataclasses import field

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.variables import Body, FreshNames
from deductdb.errors import Position
from deductdb.immutable import entity
from deductdb.syntax.tree import Atom
from deductdb.values.expressions import Expression, Variable


@entity
class ResolvedClause:
    predicate: str
    head: tuple[Expression, ...]
    """An aggregate is represented by its argument."""
    body: Body
    position: Position | None
    names: FreshNames
    aggregates: bool
    """Its head has an aggregate."""
    locals: set[str] = field(default_factory=set)
    """The variables of the negations and reductions that are already in core form."""

    def atom(self, predicate: str, variables: Iterable[str]) -> Atom:
        return Atom(predicate, tuple(map(Variable, variables)), None, self.position)

    def rule(self, variables: Iterable[str], body: Body) -> Rule:
        return Rule(tuple(map(Variable, variables)), body, self.position)


class Definitions:
    """The definitions made so far."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.names = FreshNames(taken)
        self.by_name: dict[str, Definition] = {}

    def add(self, definition: Definition) -> str:
        self.by_name[definition.name] = definition
        return definition.name

    def add_helper(self, stem: str, rules: list[Rule]) -> str:
        """Defines a helper predicate without aggregates, and gives its new name."""
        return self.add(Definition(self.names.name(stem), len(rules[0].head), tuple(rules)))
