"""Seeds: where bindings start.

Constants and parameters are seeds wherever they stand. So is a relation that is expected to be
very small, such as `start` in `?- start(X), path(X, Y)`: its rows bind X as a few constants would.
"""

from deductdb.analysis.core import CoreProgram, Rule
from deductdb.analysis.rules import atoms_of
from deductdb.analysis.variables import walk_literals
from deductdb.syntax.tree import Atom, Condition
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable

_MOST_VALUES = 500
_MOST_WIDER_ROWS = 20


def find_seeds(core: CoreProgram) -> set[str]:
    """The relations that count as seeds.

    They are the tables and lists of facts that are tiny beside the largest, and the unary
    predicates that select from those by constants, such as `start(X) :- city(X, "Paris")`.
    """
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
            if read <= data.keys() and all(map(has_constants, each.rules)):
                found.add(name)
    return found


def has_constants(rule: Rule) -> bool:
    """Whether a rule matches an argument or a variable with a constant or a parameter."""
    for literal in walk_literals(rule.body):
        match literal:
            case Atom(_, parts) | Condition(Call("=", parts)):
                if any(isinstance(part, Constant | Parameter) for part in parts):
                    return True
            case Condition(test) if alternatives(test):
                return True
    return False


def alternatives(test: Expression) -> list[Expression]:
    """The values a and b of a test such as `X = a ; X = b`, or none for any other kind of test."""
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
