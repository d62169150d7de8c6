"""List patterns, `in` and `entry`, in terms of ranges and of functions that take values apart.

With L bound, `L = [X, 1 | T]` becomes

    list_length(L) >= 2, X = value_at(L, 0), same(1, value_at(L, 1)),
    T = without_first(without_first(L))

where `same` is the equality that holds inside a list, in which null equals null.
"""

from collections.abc import Iterable, Iterator
from typing import TypeGuard

from deductdb.analysis.variables import FreshNames
from deductdb.errors import Position
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal, Range
from deductdb.values.expressions import (
    CONS,
    LIST,
    PACKED,
    Call,
    Constant,
    Expression,
    Variable,
    walk,
)

_ZERO, _ONE = Constant(0), Constant(1)
_PARTS = ("value_at", "plain_at", "without_first")


def is_pattern(expression: Expression) -> TypeGuard[Call]:
    return isinstance(expression, Call) and expression.function in (LIST, CONS, PACKED)


def is_part(expression: Expression) -> bool:
    """Whether it takes a part out of a list."""
    return isinstance(expression, Call) and expression.function in _PARTS


def _sides(literal: Literal) -> Iterator[tuple[Expression, Call]]:
    """The patterns of an equation, each after the value that it must match."""
    match literal:
        case Condition(Call("=", (left, right))) if Constant(None) not in (left, right):
            for value, pattern in ((left, right), (right, left)):
                if is_pattern(pattern):
                    yield value, pattern


def _element(value: Expression, place: int, function: str) -> Expression:
    if is_pattern(value) and place < len(value.arguments) - (value.function == CONS):
        return value.arguments[place]
    return Call(function, (value, Constant(place)))


def _tail(value: Expression) -> Expression:
    if is_pattern(value) and len(value.arguments) > (value.function == CONS):
        rest = value.arguments[1:]
        return rest[0] if value.function == CONS and len(rest) == 1 else Call(value.function, rest)
    return Call("without_first", (value,))


def _requirements(value: Expression, pattern: Call) -> Iterator[Call]:
    """Comparisons that together say that the value matches. The pattern's part is on the left."""
    packed, open_ended = pattern.function == PACKED, pattern.function == CONS
    count = len(pattern.arguments) - open_ended
    yield Call("<=" if open_ended else "=", (Constant(count), Call("list_length", (value,))))
    for place, part in enumerate(pattern.arguments):
        source = _element(value, place, "plain_at" if packed else "value_at")
        if place == count:
            source = value
            for _ in range(count):
                source = _tail(source)
        if is_pattern(part):
            yield from _requirements(source, part)
        elif packed and isinstance(part, Call) and part.function == "to_float":
            yield Call("=", (part.arguments[0], Call("to_float", (source,))))
        else:
            yield Call("=" if packed else "same", (part, source))


def pattern_binders(literal: Literal) -> Iterator[Assignment]:
    """The ways in which an equation could bind the variables of its patterns."""
    for value, pattern in _sides(literal):
        for requirement in _requirements(value, pattern):
            part, source = requirement.arguments
            if isinstance(part, Variable):
                yield Assignment(part, source, literal.position)


def pattern_tests(literal: Literal, *bodies: Iterable[Literal]) -> list[Literal] | None:
    """The tests that an equation with a pattern comes to, or None for any other literal.

    Those that are in the bodies already, as tests or as assignments, are left out.
    """
    sides = list(_sides(literal))
    if not sides:
        return None
    present = [each for body in bodies for each in body]
    tests: list[Literal] = []
    takes_apart = False
    value, pattern = sides[0]
    for requirement in _requirements(value, pattern):
        part, source = requirement.arguments
        if isinstance(part, Variable) and Assignment(part, source) in present:
            takes_apart = True
        elif Condition(requirement) not in present:
            tests.append(Condition(requirement, literal.position))
    closed = not any(isinstance(each, Call) and each.function == CONS for each in walk(pattern))
    if isinstance(value, Variable) and closed and not takes_apart:
        tests.append(literal)  # The whole list can be looked up, once its elements are known.
    return tests


def membership(literal: Literal) -> tuple[Expression, Expression] | None:
    match literal:
        case Condition(Call("in", (element, items))):
            return element, items
    return None


def each_element(
    element: Variable, items: Expression, names: FreshNames, position: Position | None
) -> list[Literal]:
    """`X in L`, where it binds X."""
    literals: list[Literal] = []
    if isinstance(items, Call):
        literals.append(named := Assignment(names.temporary(), items, position))
        items = named.variable
    place = names.temporary()
    return [
        *literals,
        Range(place, _ZERO, Call("element_count", (items,), position), _ONE, position),
        Assignment(element, Call("value_at", (items, place)), position),
    ]


def entry_literals(atom: Atom, names: FreshNames) -> tuple[Literal, ...]:
    container, key, value = atom.arguments
    literals: list[Literal] = []

    def test(function: str, *operands: Expression) -> None:
        literals.append(Condition(Call(function, operands, atom.position), atom.position))

    if isinstance(container, Call):
        test("=", named := names.temporary(), container)
        container = named
    place, count = names.temporary(), Call("entry_count", (container,), atom.position)
    if isinstance(key, Constant):
        test("=", place, Call("place_of_key", (container, key)))
        test("<", place, count)
    else:
        literals.append(Range(place, _ZERO, count, _ONE, atom.position))
        test("=", key, Call("key_at", (container, place)))
    test("=", value, Call("value_at", (container, place)))
    return tuple(literals)
