"""Flattens a clause: expressions in atoms and heads become variables of their own.

    p(X + 1) :- q(X * 2), r(X).    becomes    p(V1) :- q(V2), V2 = X * 2, r(X), V1 = X + 1.

The bodies of negations and reductions are brought to core form on the way.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from deductdb.analysis.binding import bind, complete
from deductdb.analysis.disjunction import (
    FEW_BRANCHES,
    MAX_BRANCHES,
    joined,
    multiply_out,
    too_many_cases,
)
from deductdb.analysis.patterns import is_pattern
from deductdb.analysis.resolved import ResolvedClause
from deductdb.analysis.variables import Body, all_expressions, substitute_body, variables_of
from deductdb.errors import ProgramError
from deductdb.syntax.tree import (
    Assignment,
    Atom,
    Condition,
    Disjunction,
    Literal,
    Negation,
    Range,
    Reduction,
)
from deductdb.values.expressions import (
    Call,
    Constant,
    Expression,
    Variable,
    substitute,
    variable_names,
    walk,
)


def flatten(clause: ResolvedClause) -> Body:
    """The flat body. Its top level may still hold disjunctions, and equations that bind.

    The head is left with variables, constants and parameters.
    """
    body = _Flattener(clause).body(clause.body, set(variable_names(*clause.head)))
    clause.head, assignments = _name_calls(clause.head, clause)
    return (*body, *assignments)


def _name_calls(
    expressions: Iterable[Expression], clause: ResolvedClause
) -> tuple[tuple[Expression, ...], list[Assignment]]:
    named: list[Expression] = []
    assignments = []
    for expression in expressions:
        if isinstance(expression, Call):
            assignments.append(
                Assignment(clause.names.temporary(), expression, expression.position)
            )
        named.append(assignments[-1].variable if isinstance(expression, Call) else expression)
    return tuple(named), assignments


def _occurrences(expressions: Iterable[Expression]) -> Counter[str]:
    parts = (part for expression in expressions for part in walk(expression))
    return Counter(part.name for part in parts if isinstance(part, Variable))


def _shared_variables(body: Body, outside: set[str]) -> list[set[str]]:
    """For each literal, its variables that also occur in another, or outside the body."""
    own = [variables_of(literal) for literal in body]
    literals_with = Counter(name for names in own for name in names)
    return [{name for name in names if name in outside or literals_with[name] > 1} for names in own]


def _without_double_negations(negation: Negation) -> Negation:
    """`not not not p` is `not p`."""
    match negation.body:
        case (Negation((Negation() as inner,)),):
            return _without_double_negations(inner)
    return negation


def _integer_bound(bound: Expression) -> Expression:
    if isinstance(bound, Constant) and isinstance(bound.value, int):
        return bound
    if isinstance(bound, Call) and bound.function == "entry_count":
        return bound
    return Call("range_bound", (bound,), getattr(bound, "position", None))


class _Flattener:
    """Works from the innermost body outward."""

    def __init__(self, clause: ResolvedClause) -> None:
        self._clause = clause
        self._in_clause = _occurrences([*clause.head, *all_expressions(clause.body)])

    def body(self, body: Body, outside: set[str]) -> Body:
        literals = zip(body, _shared_variables(body, outside), strict=True)
        return tuple([each for pair in literals for each in self._literal(*pair)])

    def _literal(self, literal: Literal, shared: set[str]) -> Iterable[Literal]:
        match literal:
            case Atom():
                return self._atom(literal)
            case Condition(Call("in", (element, items), position)) if is_pattern(element):
                whole = self._clause.names.temporary()
                tests = Call("in", (whole, items), position), Call("=", (whole, element), position)
                return [Condition(test, literal.position) for test in tests]
            case Range(variable, start, stop, step):
                start, stop, step = map(_integer_bound, (start, stop, step))
                return [Range(variable, start, stop, step, literal.position)]
            case Disjunction(alternatives):
                flat = [self.body(alternative, shared) for alternative in alternatives]
                return [Disjunction(tuple(flat), literal.position)]
            case Negation():
                return list(self._negation(literal, shared))
            case Reduction():
                return [self._reduction(literal, shared)]
        return [literal]

    def _atom(self, atom: Atom) -> list[Literal]:
        arguments = list(atom.arguments)
        tests: list[Literal] = []
        for index, argument in enumerate(atom.arguments):
            if isinstance(argument, Call) or argument == Constant(None):
                arguments[index] = self._clause.names.temporary()
                tests.append(Condition(Call("=", (arguments[index], argument)), atom.position))
        return [replace(atom, arguments=tuple(arguments)), *tests] if tests else [atom]

    def _negation(self, negation: Negation, shared: set[str]) -> Iterator[Literal]:
        body = _without_double_negations(negation).body
        if len(body) == 1 and isinstance(atom := body[0], Atom):
            # Computed outside, `not p(X + 1)` is a plain look-up.
            calls = [argument for argument in atom.arguments if isinstance(argument, Call)]
            if calls and shared.issuperset(variable_names(*calls)):
                arguments, assignments = _name_calls(atom.arguments, self._clause)
                yield from assignments
                shared = shared | {assignment.variable.name for assignment in assignments}
                body = (replace(atom, arguments=arguments),)
        conjunctions = self._conjunctions(body, shared)
        for conjunction in conjunctions:
            inner = complete(conjunction, shared, (), self._clause)
            tests = [literal.test for literal in inner if isinstance(literal, Condition)]
            if len(tests) == len(inner):
                yield Condition(Call("not", (joined("and", tests),)), negation.position)
            else:
                whole = negation if len(conjunctions) == 1 else None
                renaming = self._make_local(variables_of(*inner), shared, whole)
                yield Negation(substitute_body(inner, renaming), negation.position)

    def _conjunctions(self, body: Body, shared: set[str]) -> list[Body]:
        flat = self.body(body, shared)
        found = multiply_out(flat, shared, self._clause, FEW_BRANCHES)
        if found is None:
            found = multiply_out(
                self._with_filters(flat, shared), shared, self._clause, MAX_BRANCHES
            )
        if found is None:
            raise too_many_cases(self._clause)
        return found

    def _with_filters(self, body: Body, outer: set[str]) -> Body:
        """A disjunction that binds nothing for its neighbours becomes `not (not a, not b)`."""
        bound = bind(body, outer, self._clause, null_binds=False).bound
        literals: list[Literal] = []
        for literal, shared in zip(body, _shared_variables(body, outer), strict=True):
            if isinstance(literal, Disjunction) and shared <= bound:
                neither = self._refutations(literal, shared)
                literals.append(Negation(tuple(neither), literal.position))
            else:
                literals.append(literal)
        return tuple(literals)

    def _refutations(self, disjunction: Disjunction, shared: set[str]) -> Iterator[Negation]:
        conjunctions = multiply_out((disjunction,), shared, self._clause, MAX_BRANCHES)
        if conjunctions is None:
            raise too_many_cases(self._clause)
        for conjunction in conjunctions:
            inner = complete(conjunction, shared, (), self._clause)
            renaming = self._make_local(variables_of(*inner), shared, None)
            yield Negation(substitute_body(inner, renaming), disjunction.position)

    def _reduction(self, reduction: Reduction, shared: set[str]) -> Reduction:
        flat = self.body(reduction.body, shared | set(variable_names(reduction.value)))
        conjunctions = multiply_out(flat, shared, self._clause, 1)
        if conjunctions is None or len(conjunctions) != 1:
            hint = "define a predicate with a rule for each alternative"
            raise ProgramError("an aggregate in a body cannot hold a ;", reduction.position, hint)
        inner = complete(conjunctions[0], shared, [reduction.value], self._clause)
        names = variable_names(reduction.value, *all_expressions(inner))
        renaming = self._make_local(names, shared, reduction)
        value = substitute(reduction.value, renaming)
        return replace(reduction, value=value, body=substitute_body(inner, renaming))

    def _make_local(
        self, names: list[str], shared: set[str], whole: Literal | None
    ) -> dict[str, Expression]:
        """New names for the variables that are not shared.

        One keeps its name if it occurs only in `whole`, a literal that was not split up.
        """
        inside = _occurrences(all_expressions([whole] if whole else []))
        renaming: dict[str, Expression] = {}
        for name in names:
            if name in shared:
                continue
            if whole is None or inside[name] < self._in_clause[name]:
                renaming[name] = variable = self._clause.names.variable(name)
                name = variable.name
            self._clause.locals.add(name)
        return renaming
