"""`probability(p(X), P)` and `most_probable(p(X))`, the readings of an uncertain predicate.

A program may have a predicate of its own called `probability`, and a function called `p`. So the
inner atom is parsed as an expression, and analysis decides which of the two it is.
"""

from deductdb.syntax.tree import Atom
from deductdb.values.expressions import Call, Constant, Expression
from deductdb.values.functions import NAMED_FUNCTIONS, NAMED_TESTS, USER_PREFIX

PROBABILITY, MOST_PROBABLE = "probability", "most_probable"
READINGS = {PROBABILITY: 2, MOST_PROBABLE: 1}
"""The number of arguments of each."""

_NAMED_COLUMN = ":"


def false_atoms_name(predicate: str) -> str:
    return f"not_{predicate}"


def as_expression(atom: Atom) -> Call:
    built_in = atom.predicate in NAMED_FUNCTIONS or atom.predicate in NAMED_TESTS
    arguments = atom.arguments
    if atom.columns is not None:
        pairs = zip(map(Constant, atom.columns), arguments, strict=True)
        arguments = tuple(Call(_NAMED_COLUMN, pair) for pair in pairs)
    function = atom.predicate if built_in and not atom.columns else USER_PREFIX + atom.predicate
    return Call(function, arguments, atom.position)


def inner_atom(atom: Atom) -> Atom | None:
    """The atom that this one reads, if it has the form of a reading."""
    if READINGS.get(atom.predicate) != len(atom.arguments) or atom.columns is not None:
        return None
    match atom.arguments[0]:
        case Constant(str(name), position):
            return Atom(name, (), None, position)
        case Call(name, arguments, position) if (
            name.startswith(USER_PREFIX) or name in NAMED_FUNCTIONS or name in NAMED_TESTS
        ):
            columns, values = _columns_apart(arguments)
            return Atom(name.removeprefix(USER_PREFIX), values, columns or None, position)
    return None


def _columns_apart(
    arguments: tuple[Expression, ...],
) -> tuple[tuple[str, ...], tuple[Expression, ...]]:
    columns, values = [], []
    for argument in arguments:
        match argument:
            case Call(function, (Constant(str(column)), value)) if function == _NAMED_COLUMN:
                columns.append(column)
                values.append(value)
            case _:
                values.append(argument)
    return tuple(columns), tuple(values)
