"""Walks over literals: the variables that they hold, need and bind, and their renaming."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import replace

from deductdb.analysis.core import Rule
from deductdb.syntax.tree import (
    Assignment,
    Atom,
    Clause,
    Condition,
    Disjunction,
    HeadAggregate,
    Literal,
    Negation,
    Ordering,
    Query,
    Range,
    Reduction,
    SortKey,
)
from deductdb.values.expressions import Expression, Variable, substitute, variable_names
from deductdb.values.names import Role, generated, is_temporary, user_name

Body = tuple[Literal, ...]

QUERY = "query"
"""The stem of the relations that hold answers."""


def inner_bodies(literal: Literal) -> tuple[Body, ...]:
    if isinstance(literal, Negation | Reduction):
        return (literal.body,)
    return literal.alternatives if isinstance(literal, Disjunction) else ()


def walk_literals(body: Iterable[Literal]) -> Iterator[Literal]:
    """Each literal, followed by those nested in it."""
    # With nested generators, each literal would pass through one for every level above it.
    pending = list(body)[::-1]
    while pending:
        yield (literal := pending.pop())
        if not isinstance(literal, Atom):
            for inner in reversed(inner_bodies(literal)):
                pending += reversed(inner)


def signed_atoms(body: Iterable[Literal], negative: bool = False) -> Iterator[tuple[Atom, bool]]:
    """Each atom at any depth, and whether it stands in a negation or a reduction."""
    for literal in body:
        if isinstance(literal, Atom):
            yield literal, negative
        for inner in inner_bodies(literal):
            yield from signed_atoms(inner, negative or not isinstance(literal, Disjunction))


def expressions_of(literal: Literal) -> tuple[Expression, ...]:
    """A literal's own expressions, without those of the literals nested in it."""
    match literal:
        case Atom():
            return literal.arguments
        case Condition():
            return (literal.test,)
        case Assignment() | Reduction():
            return literal.variable, literal.value
        case Range():
            return literal.variable, literal.start, literal.stop, literal.step
    return ()


def all_expressions(body: Iterable[Literal]) -> list[Expression]:
    return [part for literal in walk_literals(body) for part in expressions_of(literal)]


def outer_expressions(clause: Clause | Query) -> list[Expression]:
    """Those outside the body: in the head, with an aggregate's arguments, and in the ordering."""
    found: list[Expression | None] = []
    for each in clause.head.arguments if isinstance(clause, Clause) and clause.head else ():
        found += (each.value, each.key) if isinstance(each, HeadAggregate) else (each,)
    if order := clause.ordering:
        found += *order.per, *(key.value for key in order.keys), order.limit, order.offset
    return [each for each in found if each is not None]


def variables_of(*literals: Literal) -> list[str]:
    """Each variable's name once, at any depth, in order of appearance."""
    return variable_names(*all_expressions(literals))


def binds(*literals: Literal) -> list[str]:
    """The variables that these literals of a core rule bind for their neighbours."""
    names: dict[str, None] = {}
    for literal in literals:
        if isinstance(literal, Atom):
            for part in literal.arguments:
                if isinstance(part, Variable):
                    names[part.name] = None
        elif isinstance(literal, Assignment | Range | Reduction):
            names[literal.variable.name] = None
    return list(names)


def needs(literal: Literal, visible: Container[str]) -> list[str]:
    """The variables that must be bound before a literal of a core rule can run.

    `visible` holds those that its body and the enclosing bodies bind. Any other variable of a
    negation or a reduction is local to it.
    """
    match literal:
        case Atom():
            return []
        case Condition():
            return variable_names(literal.test)
        case Assignment() | Range():
            return variable_names(*expressions_of(literal)[1:])
        case Reduction():
            names = variable_names(literal.value, *all_expressions(literal.body))
        case _:
            names = variables_of(literal)
    return [name for name in names if name in visible]


def map_bodies(literal: Literal, change: Callable[[Body], Body]) -> Literal:
    """The literal with each body directly inside it changed."""
    if isinstance(literal, Negation | Reduction):
        return replace(literal, body=change(literal.body))
    if isinstance(literal, Disjunction):
        return Disjunction(tuple(map(change, literal.alternatives)), literal.position)
    return literal


def map_atoms(body: Iterable[Literal], change: Callable[[Atom], Literal]) -> Body:
    """The body with each atom, at any depth, changed."""
    return tuple(
        change(literal)
        if isinstance(literal, Atom)
        else map_bodies(literal, lambda inner: map_atoms(inner, change))
        for literal in body
    )


def map_expressions(literal: Literal, change: Callable[[Expression], Expression]) -> Literal:
    """The literal with its own expressions changed. What it binds must stay a variable."""
    parts = tuple(map(change, expressions_of(literal)))
    match literal, parts:
        case Atom(), _:
            return Atom(literal.predicate, parts, literal.columns, literal.position)
        case Condition(), (test,):
            return Condition(test, literal.position)
        case Assignment() | Reduction(), (Variable() as variable, value):
            return replace(literal, variable=variable, value=value)
        case Range(), (Variable() as variable, start, stop, step):
            return Range(variable, start, stop, step, literal.position)
        case Negation() | Disjunction(), _:
            return literal
    raise ValueError(f"{parts[0]} cannot be bound")


def substitute_body(body: Iterable[Literal], replacements: Mapping[str, Expression]) -> Body:
    """Replaces variables at any depth."""
    return tuple(
        map_bodies(
            map_expressions(literal, lambda part: substitute(part, replacements)),
            lambda inner: substitute_body(inner, replacements),
        )
        for literal in body
    )


def map_ordering(
    ordering: Ordering | None, change: Callable[[Expression], Expression]
) -> Ordering | None:
    return ordering and Ordering(
        tuple(map(change, ordering.per)),
        tuple(SortKey(change(key.value), key.descending) for key in ordering.keys),
        ordering.limit and change(ordering.limit),
        ordering.offset and change(ordering.offset),
        ordering.position,
    )


def substitute_rule(rule: Rule, replacements: Mapping[str, Expression]) -> Rule:
    head = tuple(substitute(argument, replacements) for argument in rule.head)
    return Rule(head, substitute_body(rule.body, replacements), rule.position)


class FreshNames:
    """Gives names `STEM#N` that are not yet taken, for variables or for predicates."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def name(self, stem: str, role: Role = "helper") -> str:
        while True:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = generated(stem, self._counts[stem], role)
            if name not in self._taken:
                self._taken.add(name)
                return name

    def variable(self, stem: str) -> Variable:
        return self.temporary() if is_temporary(stem) else Variable(self.name(user_name(stem)))

    def temporary(self) -> Variable:
        return Variable(self.name("V", "temporary"))
