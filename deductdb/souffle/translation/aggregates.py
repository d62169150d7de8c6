"""Rewrites aggregates to have Soufflé's semantics, with helper predicates where needed."""

from collections.abc import Sequence, Set
from dataclasses import replace

from deductdb.analysis.variables import Body, FreshNames, variables_of
from deductdb.souffle.translation.scopes import is_anonymous, outer_variables
from deductdb.syntax.tree import Atom, Clause, Condition, Head, Literal, Range, Reduction
from deductdb.values.aggregates import AGGREGATES
from deductdb.values.expressions import Call, Expression, Variable, walk
from deductdb.values.names import generated


class AggregateRewriter:
    """Rewrites the aggregates in the rules of one predicate, and names the helpers after it."""

    def __init__(self, predicate: str, names: FreshNames) -> None:
        self._predicate = predicate
        self._names = names
        self.helpers: list[Clause] = []

    def rewrite(self, body: Body, results: Sequence[Expression], outside: Set[str]) -> Body:
        visible = outer_variables(body, results) | outside
        literals: list[Literal] = []
        for literal in body:
            if isinstance(literal, Reduction):
                literals += self._aggregate(literal, visible)
            else:
                literals.append(literal)
        return tuple(literals)

    def _aggregate(self, aggregate: Reduction, visible: Set[str]) -> Body:
        body, result, at = aggregate.body, aggregate.variable, aggregate.position
        function = AGGREGATES[aggregate.function]
        if function.counts_duplicates and _ignores_wildcards(body):
            body = tuple(self._projected(a) if isinstance(a, Atom) else a for a in body)
        literals: Body = (replace(aggregate, body=self.rewrite(body, [aggregate.value], visible)),)
        if function.empty is None:  # Soufflé then has no row, where a reduction gives null.
            literals += (Condition(Call("not", (Call("is_null", (result,)),)), at),)
        if not visible.isdisjoint(variables_of(aggregate)[1:]):
            return literals
        # An uncorrelated aggregate has one value, so a helper computes it once.
        return (Atom(self._helper((result,), literals), (result,), None, at),)

    def _projected(self, atom: Atom) -> Atom:
        """An atom of a helper that projects away the `_` columns, so that they add no matches."""
        kept = [index for index, part in enumerate(atom.arguments) if not is_anonymous(part)]
        if len(kept) == len(atom.arguments):
            return atom
        columns = tuple(
            Variable(generated("column", index)) for index in range(len(atom.arguments))
        )
        name = self._helper(tuple(columns[i] for i in kept), (replace(atom, arguments=columns),))
        return Atom(name, tuple(atom.arguments[index] for index in kept), None, atom.position)

    def _helper(self, arguments: tuple[Variable, ...], body: Body) -> str:
        name, at = self._names.name(self._predicate), body[0].position
        self.helpers.append(Clause(Head(name, arguments, at), body, at))
        return name


def _ignores_wildcards(body: Body) -> bool:
    """Whether the aggregate ranges over the distinct bindings of its named variables.

    In Soufflé it does, unless the body is one atom without repeated or equated variables. Then it
    ranges over the rows of that atom.
    """
    atoms = [each for each in body if isinstance(each, Atom)]
    if len(atoms) != 1 or any(isinstance(each, Range | Reduction) for each in body):
        return True
    parts = (part for argument in atoms[0].arguments for part in walk(argument))
    variables = [part for part in parts if isinstance(part, Variable)]
    equations = (each.test for each in body if isinstance(each, Condition))
    return len(set(variables)) < len(variables) or any(
        isinstance(test, Call)
        and test.function == "="
        and len(set(variables).intersection(test.arguments)) == 2
        for test in equations
    )
