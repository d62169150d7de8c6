"""Gives reductions the meaning of Soufflé's aggregates, with helper predicates where needed."""

from collections.abc import Sequence, Set
from dataclasses import replace

from deductdb.analysis.variables import Body, FreshNames, variables_of
from deductdb.souffle.translation.scopes import is_wildcard, outer_variables
from deductdb.syntax.tree import Atom, Clause, Condition, Head, Literal, Range, Reduction
from deductdb.values.expressions import Call, Expression, Variable, walk

_NONE_WHEN_EMPTY = ("min", "max", "avg")


class Aggregates:
    """Rewrites the rules of one predicate, after which the helpers are named."""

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
        if aggregate.function not in ("min", "max") and _ignores_wildcards(body):
            body = tuple(self._projected(a) if isinstance(a, Atom) else a for a in body)
        literals: Body = (replace(aggregate, body=self.rewrite(body, [aggregate.value], visible)),)
        if aggregate.function in _NONE_WHEN_EMPTY:
            literals += (Condition(Call("not", (Call("is_null", (result,)),)), at),)
        if not visible.isdisjoint(variables_of(aggregate)[1:]):
            return literals
        # It has one value, which is computed once however often the rule runs.
        return (Atom(self._helper((result,), literals), (result,), None, at),)

    def _projected(self, atom: Atom) -> Atom:
        kept = [index for index, part in enumerate(atom.arguments) if not is_wildcard(part)]
        if len(kept) == len(atom.arguments):
            return atom
        columns = tuple(Variable(f"column#{index}") for index in range(len(atom.arguments)))
        name = self._helper(tuple(columns[i] for i in kept), (replace(atom, arguments=columns),))
        return Atom(name, tuple(atom.arguments[index] for index in kept), None, atom.position)

    def _helper(self, arguments: tuple[Variable, ...], body: Body) -> str:
        name, at = self._names.name(self._predicate), body[0].position
        self.helpers.append(Clause(Head(name, arguments, at), body, at))
        return name


def _ignores_wildcards(body: Body) -> bool:
    """Soufflé counts the rows of a lone, plain atom. Otherwise it counts the named variables."""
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
