"""Facts and literals in the user's own names, with values in place of variables."""

from collections.abc import Mapping

from deductdb.analysis.core import CoreProgram, Rule
from deductdb.analysis.rules import copied_by
from deductdb.analysis.variables import (
    Body,
    map_atoms,
    map_bodies,
    map_expressions,
    substitute_body,
)
from deductdb.provenance.lists import as_written
from deductdb.syntax.show import show_literal
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal, Range, Reduction
from deductdb.values.expressions import Call, Constant, Expression, Variable
from deductdb.values.functions import function_named
from deductdb.values.kinds import Row, Value
from deductdb.values.names import is_generated, is_part, is_temporary, reading_named, user_name
from deductdb.values.show import show_value

Binding = Mapping[str, Value]

_CHECKS = ("range_bound", "non_negative", "attempt", "date_if_midnight")


def is_helper(predicate: str, core: CoreProgram) -> bool:
    """Whether the compiler made the predicate for its own use, so that proofs leave it out."""
    return is_generated(predicate) and predicate not in core.tables and not is_part(predicate)


def is_copy(rule: Rule) -> bool:
    """Whether the compiler wrote the rule, only to pass on the rows of a table or a helper."""
    return copied_by(rule) is not None and rule.body[0].position == rule.position


def is_step(name: str, rule: Rule, core: CoreProgram) -> bool:
    """Whether a rule adds a level to a proof. Those that the compiler wrote do not."""
    return not is_copy(rule) and not is_helper(name, core)


def written_name(predicate: str, core: CoreProgram) -> str:
    table = core.tables.get(predicate)
    name = table.name if table else predicate
    return name if reading_named(name) else user_name(name)


def row_of(arguments: tuple[Expression, ...], binding: Binding) -> Row:
    return tuple(
        binding[part.name] if isinstance(part, Variable) else part.value
        for part in arguments
        if isinstance(part, Variable | Constant)
    )


def named(binding: Binding) -> dict[str, Value]:
    """The variables that the user wrote."""
    return {name: value for name, value in binding.items() if not is_generated(name)}


def show_fact(name: str, row: Row) -> str:
    return show_literal(Atom(name, tuple(map(Constant, row))))


def show_instance(literal: Literal, binding: Binding, core: CoreProgram) -> str:
    """A literal with the values that are known."""
    hidden = isinstance(literal, Atom) and is_helper(literal.predicate, core)
    if literal.position and (hidden or isinstance(literal, Reduction)):
        source = " ".join(literal.position.text.split())
        if isinstance(literal, Reduction) and literal.variable.name in binding:
            return f"{show_value(binding[literal.variable.name])} = {source}"
        return source
    renamed = map_atoms([literal], lambda a: Atom(written_name(a.predicate, core), a.arguments))
    return show_literal(_with_values(renamed[0], binding))


def show_written(literals: Body, binding: Binding, core: CoreProgram) -> str:
    """One literal as the user wrote it, from the core literals that it was flattened into."""
    arguments: dict[str, Expression] = {}
    rest = []
    literals = as_written(literals)
    for literal in literals:
        match literal, literals[0]:
            case Condition(Call("=", (Variable(name), value))), Atom() if is_temporary(name):
                arguments[name] = value
            case Condition(Call("is_null", (Variable(name),))), Atom() if is_temporary(name):
                arguments[name] = Constant(None)
            case _:
                rest.append(literal)
    texts = (show_instance(each, binding, core) for each in substitute_body(rest, arguments))
    return ", ".join(dict.fromkeys(texts))


def _with_values(literal: Literal, binding: Binding) -> Literal:
    match literal:
        case Assignment(variable, value):
            literal = Condition(Call("=", (variable, value)))
        case Range(variable, start, stop, step):
            literal = Atom("range", (variable, start, stop, *[step] * (step != Constant(1))))
    literal = map_expressions(literal, lambda part: _written(part, binding))
    return map_bodies(literal, lambda body: tuple(_with_values(each, binding) for each in body))


def _written(expression: Expression, binding: Binding) -> Expression:
    match expression:
        case Variable(name) if name in binding:
            return Constant(binding[name])
        case Variable(name):
            return Variable("_" if is_temporary(name) else user_name(name))
        case Call(function, (checked,)) if function in _CHECKS:
            return _written(checked, binding)
        case Call("entry", arguments):
            return Call("entry", tuple(_written(part, binding) for part in arguments))
        case Call(function, arguments):
            parts = tuple(_written(part, binding) for part in arguments)
            return Call(function_named(function).written or function, parts)
    return expression
