"""What inference needs to know of a Markov network: which relations hold its parts."""

from deductdb.immutable import immutable
from deductdb.syntax.tree import Clause, Literal


@immutable
class AtomRelations:
    """The relations that hold the atoms of one uncertain predicate."""

    name: str
    """The predicate. The relation of this name has its true atoms."""
    arity: int
    possible: str
    """The true atoms and the unknown ones. All others are false."""
    denied: str | None
    """The possible atoms that `not_P` has too, if there is a `not_P`."""
    derivable: str | None
    """For learning: the atoms that weighted rules could derive, be they true, false or unknown."""


@immutable
class LiteralColumns:
    """Where the arguments of one literal of a clause are."""

    predicate: str
    positive: bool
    relation: str
    """Its rows start with a binding, and each adds one atom to the clause of that binding."""
    columns: tuple[int, ...]


@immutable
class ClauseRelations:
    """The ground clauses of one case of a rule, or of the rules of a template."""

    rules: tuple[int, ...]
    """Places among the rules of the network. Of several, the first variable says which."""
    body: tuple[Literal, ...]
    bindings: str
    """It has a row for each ground clause, which starts with the values of the variables."""
    width: int
    variables: tuple[str, ...]
    literals: tuple[LiteralColumns, ...]
    """The premises come first."""

    @property
    def premises(self) -> list[str]:
        """The predicate of each uncertain atom that the body asserts."""
        return [each.predicate for each in self.literals if not each.positive]

    @property
    def relations(self) -> list[str]:
        return list(dict.fromkeys([self.bindings, *(each.relation for each in self.literals)]))


@immutable
class NetworkRelations:
    """Uncertain predicates that depend on one another, with their rules and hard formulas."""

    predicates: tuple[AtomRelations, ...]
    rules: tuple[Clause, ...]
    clauses: tuple[ClauseRelations, ...]

    def widths(self) -> dict[str, int]:
        """The number of columns of each of its relations."""
        widths: dict[str, int] = {}
        for each in self.predicates:
            names = (each.name, each.possible, each.denied, each.derivable)
            widths |= {name: each.arity for name in names if name}
        for clause in self.clauses:
            widths[clause.bindings] = clause.width
            for literal in clause.literals:
                widths.setdefault(literal.relation, len(clause.variables) + len(literal.columns))
        return widths
