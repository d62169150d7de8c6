"""The helper predicates and the variables that desugaring makes."""

from itertools import count

from deductdb.analysis.predicates import Predicate
from deductdb.syntax.tree import Clause, Head
from deductdb.values.expressions import Variable
from deductdb.values.names import generated

HeadedClause = tuple[Head, Clause]


class HelperPredicates:
    def __init__(self) -> None:
        self.pending: list[Predicate] = []
        """Those whose own clauses are yet to be desugared."""
        self._numbers = count(1)

    def add(self, purpose: str, clauses: list[HeadedClause]) -> Predicate:
        """A predicate with these clauses, named after the one in their heads."""
        head = clauses[0][0]
        name = generated(head.predicate, f"{purpose}{self.number()}")
        self.pending.append(Predicate(name, len(head.arguments), head.position))
        self.pending[-1].rules = [(Head(name, h.arguments, h.position), c) for h, c in clauses]
        return self.pending[-1]

    def variable(self) -> Variable:
        return Variable(generated("V", f"s{self.number()}", "temporary"))

    def number(self) -> int:
        return next(self._numbers)
