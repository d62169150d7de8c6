"""The syntax tree as program text."""

from collections.abc import Iterable

from deductdb.syntax.constants import KEYWORDS, is_variable
from deductdb.syntax.tree import (
    Assignment,
    Atom,
    Clause,
    Condition,
    Disjunction,
    Head,
    HeadAggregate,
    Literal,
    Negation,
    Query,
    Range,
)
from deductdb.values.aggregates import COUNT
from deductdb.values.expressions import Call, Constant, Expression
from deductdb.values.names import user_name
from deductdb.values.show import show_expression


def show_name(name: str) -> str:
    """A predicate or a column, in backticks where it needs them."""
    plain = user_name(name).isidentifier() and name != "not"
    return name if plain else f"`{name.replace('`', '``')}`"


def show_clause(clause: Clause | Query) -> str:
    if isinstance(clause, Query):
        return f"?- {show_body(clause.body)}."
    head = show_head(clause.head) if clause.head else ""
    return f"{head} :- {show_body(clause.body)}.".lstrip() if clause.body else f"{head}."


def show_head(head: Head) -> str:
    return _application(head.predicate, list(map(_show_argument, head.arguments)))


def _show_argument(argument: Expression | HeadAggregate) -> str:
    if not isinstance(argument, HeadAggregate):
        return show_expression(argument)
    if argument.function == COUNT.name and argument.value == Constant(1):
        return "count()"
    return f"{argument.function}({show_expression(argument.value)})"


def _application(predicate: str, arguments: list[str]) -> str:
    name = show_name(predicate)
    if arguments or is_variable(name) or name in KEYWORDS:
        return f"{name}({', '.join(arguments)})"
    return name


def show_body(body: Iterable[Literal]) -> str:
    return ", ".join(map(show_literal, body)) or "true"


def show_literal(literal: Literal) -> str:
    match literal:
        case Atom():
            return _show_atom(literal)
        case Condition(test):
            return show_expression(test)
        case Assignment(variable, value):
            return show_expression(Call("=", (variable, value)))
        case Range(variable, start, stop, step):
            bounds = (start, stop) if step == Constant(1) else (start, stop, step)
            return _application("range", list(map(show_expression, (variable, *bounds))))
        case Negation((Atom() | Disjunction() | Negation() as only,)):
            return f"not {show_literal(only)}"
        case Negation(body):
            return f"not ({show_body(body)})"
        case Disjunction(alternatives):
            return f"({' ; '.join(map(show_body, alternatives))})"
    total = _show_argument(HeadAggregate(literal.function, literal.value))
    return f"{show_expression(literal.variable)} = {total} : {{ {show_body(literal.body)} }}"


def _show_atom(atom: Atom) -> str:
    arguments = list(map(show_expression, atom.arguments))
    if atom.columns is not None:
        named = zip(atom.columns, arguments, strict=True)
        arguments = [f"{show_name(column)}: {argument}" for column, argument in named]
    return _application(atom.predicate, arguments)
