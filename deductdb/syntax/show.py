"""The syntax tree as program text."""

from collections.abc import Iterable, Iterator, Mapping

from deductdb.syntax.aggregates import as_call
from deductdb.syntax.constants import KEYWORDS, is_variable
from deductdb.syntax.readings import READINGS, inner_atom
from deductdb.syntax.tree import (
    PAIR,
    Assignment,
    Atom,
    Clause,
    Condition,
    Disjunction,
    Head,
    HeadAggregate,
    Literal,
    Negation,
    Ordering,
    Query,
    Range,
    Reduction,
)
from deductdb.values.aggregates import COUNT
from deductdb.values.expressions import Call, Constant, Expression, Variable, substitute
from deductdb.values.names import is_temporary, reading_named, user_name
from deductdb.values.show import show_expression


def show_name(name: str) -> str:
    """A predicate or a column, in backticks where it needs them."""
    plain = user_name(name).isidentifier() and name != "not"
    return name if plain else f"`{name.replace('`', '``')}`"


_Braces = Mapping[str, Expression]
"""For the variable that stands for an aggregate in braces, one that is named by its text."""


def show_clause(clause: Clause | Query) -> str:
    braces = _braces(clause.body)
    order = f" {show_ordering(clause.ordering, braces)}" if clause.ordering else ""
    if isinstance(clause, Query):
        return f"?- {show_body(clause.body)}{order}."
    head = show_head(clause.head, braces) if clause.head else ""
    text = f"{head} :- {show_body(clause.body)}{order}.".lstrip() if clause.body else f"{head}."
    return f"{show_weight(clause.weight.value)}: {text}" if clause.weight else text


def show_weight(value: float | None) -> str:
    return "?" if value is None else repr(value).removesuffix(".0")


def show_head(head: Head, braces: _Braces | None = None) -> str:
    values = (as_call(each) if isinstance(each, HeadAggregate) else each for each in head.arguments)
    arguments = tuple(substitute(each, braces) if braces else each for each in values)
    return _show_atom(Atom(head.predicate, arguments, head.columns))


def show_ordering(ordering: Ordering, braces: _Braces | None = None) -> str:
    def shown(value: Expression) -> str:
        return show_expression(substitute(value, braces or {}))

    parts = {
        "per": ", ".join(map(shown, ordering.per)),
        "order by": ", ".join(shown(key.value) + " desc" * key.descending for key in ordering.keys),
        "limit": ordering.limit and shown(ordering.limit),
        "offset": ordering.offset and shown(ordering.offset),
    }
    return " ".join(f"{word} {text}" for word, text in parts.items() if text)


def _braces(body: Iterable[Literal]) -> _Braces:
    return {
        each.variable.name: Variable(_show_braces(each))
        for each in body
        if isinstance(each, Reduction) and _stands_in_place(each)
    }


def _stands_in_place(reduction: Reduction) -> bool:
    """Whether the reader took it out of an expression, and left its variable there."""
    variable = reduction.variable
    return is_temporary(variable.name) and variable.position == reduction.position is not None


def _show_braces(reduction: Reduction) -> str:
    value, function = substitute(reduction.value, _braces(reduction.body)), reduction.function
    values = value.arguments if isinstance(value, Call) and value.function == PAIR else (value,)
    counts = function == COUNT.name and value == Constant(1)
    given = "" if counts else f"{', '.join(map(show_expression, values))} : "
    return f"{function} {{ {given}{show_body(reduction.body)} }}"


def _application(predicate: str, arguments: list[str]) -> str:
    name = show_name(predicate)
    if arguments or is_variable(name) or name in KEYWORDS:
        return f"{name}({', '.join(arguments)})"
    return name


def show_body(body: Iterable[Literal]) -> str:
    return ", ".join(map(show_literal, _with_braces_in_place(tuple(body)))) or "true"


def _with_braces_in_place(body: tuple[Literal, ...]) -> Iterator[Literal]:
    braces = _braces(body)
    for literal in body:
        if braces and isinstance(literal, Atom):
            arguments = tuple(substitute(each, braces) for each in literal.arguments)
            yield Atom(literal.predicate, arguments, literal.columns)
        elif braces and isinstance(literal, Condition):
            yield Condition(substitute(literal.test, braces))
        elif not (isinstance(literal, Reduction) and literal.variable.name in braces):
            yield literal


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
        case Negation((Condition(Call("in") as test),)):
            return f"not {show_expression(test)}"
        case Negation(body):
            return f"not ({show_body(body)})"
        case Disjunction(alternatives):
            return f"({' ; '.join(map(show_body, alternatives))})"
    return f"{show_expression(literal.variable)} = {_show_braces(literal)}"


def _show_atom(atom: Atom) -> str:
    if reading := reading_named(atom.predicate):
        *own, last = atom.arguments
        read = _show_atom(Atom(user_name(atom.predicate), tuple(own)))
        return _application(reading, [read, show_expression(last)][: READINGS[reading]])
    arguments = list(map(show_expression, atom.arguments))
    if (inner := inner_atom(atom)) and isinstance(atom.arguments[0], Call):
        arguments[0] = _show_atom(inner) + "()" * (_show_atom(inner)[-1] != ")")
    if atom.columns is not None:
        named = zip(atom.columns, arguments, strict=True)
        arguments = [f"{show_name(column)}: {argument}" for column, argument in named]
    return _application(atom.predicate, arguments)
