"""Checks a rule against the declared subtypes and unions, which have no effect at run time."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain

from deductdb.analysis.variables import Body, walk_literals
from deductdb.errors import ProgramError
from deductdb.souffle.translation.schema import Schema, Type
from deductdb.syntax.tree import Atom, Condition, Reduction
from deductdb.union_find import UnionFind
from deductdb.values.expressions import Call, Constant, Expression, Variable
from deductdb.values.names import user_name

FieldTypes = Callable[[Call], Sequence[Type]]


def check_subtypes(head: Atom, body: Body, schema: Schema, field_types: FieldTypes) -> None:
    """Constants and the results of functors fit every subtype of their primitive type."""
    representatives = _representatives(body)
    types: defaultdict[Hashable, list[Type]] = defaultdict(list)
    records = (each for each in head.arguments if isinstance(each, Call))
    fields = (_declared(each.arguments, field_types(each), field_types) for each in records)
    for variable, given in chain(_constraints(body, schema, field_types), *fields):
        earlier = types[representatives[variable.name]]
        if given in earlier:
            continue
        if earlier and not _common([*earlier, given]):
            name = user_name(variable.name)
            message = f"type error: {name} cannot be both {_named(earlier)} and {given.name}"
            raise ProgramError(message, variable.position)
        earlier.append(given)
    for argument, needed in zip(head.arguments, schema.types_of(head), strict=True):
        found = _cast(argument, schema)
        if isinstance(argument, Variable):
            found = types[representatives[argument.name]]
        if found and needed not in found and not _fits(found, needed):
            raise ProgramError(
                f"type error: {_named(found)} is not a subtype of {needed.name}",
                getattr(argument, "position", None),
                f"as(..., {needed.name}) converts",
            )


def _representatives(body: Body) -> UnionFind:
    """Variables that are compared have one type."""
    classes = UnionFind()
    for literal in walk_literals(body):
        match literal:
            case Condition(Call("match" | "!match" | "contains" | "!contains")):
                pass
            case Condition(Call(_, (Variable(first), Variable(second)))) | Reduction(
                Variable(first), _, Variable(second)
            ):
                classes.union(first, second)
    return classes


def _constraints(
    body: Body, schema: Schema, field_types: FieldTypes
) -> Iterator[tuple[Variable, Type]]:
    for literal in body:
        match literal:
            case Atom(_, arguments):
                yield from _declared(arguments, schema.types_of(literal), field_types)
            case Reduction():
                yield from _constraints(literal.body, schema, field_types)
            case Condition(Call("=", sides) as test):
                yield from _equal_to_cast(test, schema)
                for side in sides:
                    if isinstance(side, Call):
                        yield from _declared(side.arguments, field_types(side), field_types)


def _declared(
    parts: Sequence[Expression], types: Sequence[Type], field_types: FieldTypes
) -> Iterator[tuple[Variable, Type]]:
    for part, given in zip(parts, types, strict=False):
        if isinstance(part, Variable):
            yield part, given
        elif isinstance(part, Call):
            yield from _declared(part.arguments, field_types(part), field_types)


def _equal_to_cast(test: Expression, schema: Schema) -> list[tuple[Variable, Type]]:
    match test:
        case Call("=", (Variable() as variable, other) | (other, Variable() as variable)):
            return [(variable, given) for given in _cast(other, schema)]
    return []


def _cast(expression: Expression, schema: Schema) -> list[Type]:
    match expression:
        case Call("as", (_, Constant(str(name)))):
            return [schema.type(name, None)]
    return []


def _common(types: list[Type]) -> frozenset[str]:
    return frozenset.intersection(*(each.covers for each in types))


def _fits(found: list[Type], needed: Type) -> bool:
    common = _common(found)
    if any(each.covers == common for each in found):
        return common <= needed.covers
    # Where unions only overlap, Soufflé accepts any of the members that they share.
    return not common.isdisjoint(needed.covers)


def _named(types: list[Type]) -> str:
    return min(types, key=lambda each: len(each.covers)).name
