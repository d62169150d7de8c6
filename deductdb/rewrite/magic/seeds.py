"""Where bindings start: constants, parameters, and relations so short that they are as good."""

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import atoms_of
from deductdb.analysis.variables import walk_literals
from deductdb.syntax.tree import Atom, Condition
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable

_MOST_VALUES = 500
_MOST_WIDER_ROWS = 20


def find_seeds(core: CoreProgram) -> set[str]:
    """The data that is tiny beside the rest, and the columns that constants pick out of data."""
    data = {name: (len(table.columns), table.size) for name, table in core.tables.items()}
    for name, each in core.definitions.items():
        if not each.rules and not each.aggregates:
            data[name] = each.arity, len(each.facts)
    tiny = max((rows for _, rows in data.values()), default=0) // 100
    found = {
        name
        for name, (arity, rows) in data.items()
        if rows <= min(tiny, _MOST_VALUES if arity == 1 else _MOST_WIDER_ROWS)
    }
    for name, each in core.definitions.items():
        if each.arity == 1 and each.rules and len(each.facts) <= _MOST_VALUES:
            read = {atom.predicate for rule in each.rules for atom in atoms_of(rule.body)}
            if read <= data.keys() and all(map(_has_constants, each.rules)):
                found.add(name)
    return found


def has_constants(definition: Definition) -> bool:
    return any(map(_has_constants, definition.rules))


def _has_constants(rule: Rule) -> bool:
    for literal in walk_literals(rule.body):
        match literal:
            case Atom(_, parts) | Condition(Call("=", parts)):
                if any(isinstance(part, Constant | Parameter) for part in parts):
                    return True
            case Condition(test) if alternatives(test):
                return True
    return False


def alternatives(test: Expression) -> list[Expression]:
    """The constants of a test that only equates variables with them, in one alternative or more."""
    values: list[Expression] = []
    pending = [test]
    for each in pending:
        match each:
            case Call("or", parts):
                pending += parts
            case Call("=", (Variable(), Constant() | Parameter() as value)) | Call(
                "=", (Constant() | Parameter() as value, Variable())
            ):
                values.append(value)
            case _:
                return []
    return values
