"""Bag semantics for aggregates that count duplicates: each match of a body is met exactly once.

A match that satisfies several alternatives of a `;` is one match, but a table's identical rows are
several. Helper predicates are sets, so multiplicities pass through them in an extra column.
"""

from collections import defaultdict
from collections.abc import Container, Iterable

from deductdb.analysis.binding import bind, complete
from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.disjunction import FEW_BRANCHES, branches, multiply_out
from deductdb.analysis.names import Resolver
from deductdb.analysis.resolved import Definitions, ResolvedClause
from deductdb.analysis.strata import dependencies, reachable
from deductdb.analysis.variables import Body, binds, signed_atoms, variables_of
from deductdb.syntax.tree import Assignment, Atom, Disjunction, Literal, Negation, Range
from deductdb.values.aggregates import COUNT
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names
from deductdb.values.names import generated, is_generated, is_temporary

_ZERO, _ONE = Constant(0), Constant(1)

Shape = frozenset[str]
"""The variables that an alternative binds."""


def _shape(body: Body) -> Shape:
    return frozenset(name for name in binds(*body) if not is_temporary(name))


class Duplicates:
    """Defines the helpers that give the multiplicity of each stored row as a column."""

    def __init__(self, resolver: Resolver, definitions: Definitions, sets: Container[str]) -> None:
        """`sets` names predicates that have no duplicates though they extend a table."""
        self._resolver = resolver
        self._definitions = definitions
        self._sets = sets

    def extends_table(self, name: str) -> bool:
        return self._resolver.extends_table(name) and name not in self._sets

    def may_be_in(self, name: str) -> bool:
        return name in self._resolver.tables or self.extends_table(name)

    def weights(self, name: str) -> str:
        """The relation's rows with a number each; a row's greatest is how often it occurs."""
        if name not in self._resolver.tables:
            return self._with_added_rows(name, "weights", _ONE, Variable("Count"), ())
        row = self._row(name)
        rule = Rule((*row, _ONE), (Atom(name, row),))
        functions = (*(None for _ in row), COUNT.name)
        return self._definitions.add(
            Definition(generated(name, "count"), len(row) + 1, (rule,), (), functions)
        )

    def copies(self, name: str) -> str:
        """The rows of an extended table, with a number that tells identical ones apart."""
        copy = Variable("Copy")
        each = Range(copy, _ONE, Variable("Count"), _ONE)
        return self._with_added_rows(name, "copies", _ZERO, copy, (each,))

    def _row(self, table: str) -> tuple[Variable, ...]:
        width = len(self._resolver.tables[table].columns)
        return tuple(Variable(f"C{index + 1}") for index in range(width))

    def _with_added_rows(
        self, name: str, suffix: str, of_any: Constant, of_stored: Variable, binder: Body
    ) -> str:
        table = self._resolver.stored[name]
        row = self._row(table)
        stored = Atom(self.weights(table), (*row, Variable("Count")))
        rules = Rule((*row, of_any), (Atom(name, row),)), Rule((*row, of_stored), (stored, *binder))
        return self._definitions.add(Definition(generated(name, suffix), len(row) + 1, rules))


class Matches:
    """Makes the core rules of one clause whose aggregates count duplicates."""

    def __init__(
        self,
        clause: ResolvedClause,
        definitions: Definitions,
        duplicates: Duplicates,
        recursion: Container[str],
    ) -> None:
        self._clause = clause
        self._definitions = definitions
        self._duplicates = duplicates
        self._recursion = recursion

    def rules(self, body: Body) -> list[Rule]:
        by_shape = self._apart(body) or self._merged(body)
        return [
            Rule(
                self._clause.head,
                (*each, *self._unextended(shape, self._wider(shape, body, by_shape))),
                self._clause.position,
            )
            for shape, each in by_shape.items()
        ]

    def _apart(self, body: Body) -> dict[Shape, Body] | None:
        """The alternatives as they are, if no two can give the same match."""
        found = multiply_out(body, (), self._clause, FEW_BRANCHES) or []
        bodies = [complete(each, (), self._clause.head, self._clause) for each in found]
        if len(set(map(_shape, bodies))) < len(bodies):
            return None
        return {_shape(each): tuple(map(self._with_copies, each)) for each in bodies}

    def _with_copies(self, literal: Literal) -> Literal:
        if isinstance(literal, Atom) and self._duplicates.extends_table(literal.predicate):
            copy = self._clause.names.temporary()
            return _widened(literal, self._duplicates.copies(literal.predicate), copy)
        return literal

    def _merged(self, body: Body) -> dict[Shape, Body]:
        """For each shape, a helper that holds its matches, with repeated ones numbered."""
        clause = self._clause
        kept = [name for name in variables_of(*body) if not is_temporary(name)]
        extra = variable_names(*clause.head)
        body, weight = self._weighed(body, _ONE)
        if weight != _ONE:
            copy = clause.names.temporary()
            body += (Range(copy, _ZERO, weight, _ONE, clause.position),)
            extra.append(copy.name)
        grouped = defaultdict(list)
        for branch in branches(body, clause, self._definitions, [*kept, *extra]):
            grouped[_shape(branch)].append(branch)
        merged: dict[Shape, Body] = {}
        for shape, bodies in grouped.items():
            columns = sorted(shape.union(extra))
            rules = [clause.rule(columns, each) for each in bodies]
            helper = self._definitions.add_helper(clause.predicate, rules)
            merged[shape] = (clause.atom(helper, columns),)
        return merged

    def _weighed(self, body: Body, weight: Expression) -> tuple[Body, Expression]:
        """The body, and `weight` times the number of ways in which stored rows give a match."""
        literals: list[Literal] = []
        for literal in body:
            if not self._has_duplicates(literal):
                literals.append(literal)
                continue
            product = self._clause.names.temporary()
            if isinstance(literal, Disjunction):
                weighed = [self._weighed(each, weight) for each in literal.alternatives]
                alternatives = [(*each, Assignment(product, last)) for each, last in weighed]
                literals.append(Disjunction(tuple(alternatives), literal.position))
            elif isinstance(literal, Atom):
                count = product if weight == _ONE else self._clause.names.temporary()
                literals.append(
                    _widened(literal, self._duplicates.weights(literal.predicate), count)
                )
                if count != product:
                    literals.append(
                        Assignment(product, Call("*", (weight, count), literal.position))
                    )
            weight = product
        return tuple(literals), weight

    def _has_duplicates(self, literal: Literal) -> bool:
        return any(
            not negative and self._duplicates.may_be_in(atom.predicate)
            for atom, negative in signed_atoms([literal])
        )

    def _wider(self, shape: Shape, body: Body, by_shape: dict[Shape, Body]) -> list[Body]:
        """The alternatives that may extend a match, as far as that is known before recursing."""
        wider = [each for other, each in by_shape.items() if shape < other]
        if all(map(self._is_final, wider)):
            return wider
        # The narrower match has satisfied the literals outside the `;` already.
        common = [each for each in body if not isinstance(each, Disjunction)]
        rest = tuple(each for each in body if each not in common or self._is_final((each,)))
        found = []
        for each in multiply_out(rest, (), self._clause, FEW_BRANCHES) or []:
            binding = bind(each, (), self._clause, null_binds=True)
            extends = shape < _shape(binding.ready).union(shape.intersection(variables_of(*common)))
            if extends and self._is_final(each) and all(n in common for n in binding.waiting):
                found.append(binding.ready)
        return found

    def _unextended(self, shape: Shape, wider: list[Body]) -> Body:
        """Holds unless another alternative extends this match with further variables."""
        if not wider:
            return ()
        keys = tuple(self._null_safe_keys(sorted(shape.intersection(*map(_shape, wider)))))
        columns = [key.variable.name for key in keys]
        rules = [self._clause.rule(columns, (*body, *keys)) for body in wider]
        helper = self._definitions.add_helper(self._clause.predicate, rules)
        return (*keys, Negation((self._clause.atom(helper, columns),), self._clause.position))

    def _is_final(self, body: Body) -> bool:
        """Whether it reads nothing of the recursion, by itself or through helpers."""
        if not self._recursion:
            return True
        known = self._definitions.by_name
        helpers = {name: dependencies(each) for name, each in known.items() if is_generated(name)}
        read = reachable(helpers, (atom.predicate for atom, _ in signed_atoms(body)))
        return not any(name in self._recursion for name in read)

    def _null_safe_keys(self, names: list[str]) -> Iterable[Assignment]:
        """Join keys that are equal where the variables are equal or both null."""
        for name in names:
            yield Assignment(self._clause.names.temporary(), Call("is_null", (Variable(name),)))
            yield Assignment(
                self._clause.names.temporary(), Call("coalesce", (Variable(name), _ZERO))
            )


def _widened(atom: Atom, predicate: str, last: Variable) -> Atom:
    return Atom(predicate, (*atom.arguments, last), None, atom.position)
