"""Finds the inequalities that can narrow a scan."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from deductdb.algebra.plan import Operator, Select
from deductdb.values.expressions import Call, Expression, Variable, variable_names


class RangeBound(NamedTuple):
    column: str
    value: Expression


def floor_and_cap(
    columns: Collection[str | None], known: Collection[str], later: Iterable[Operator]
) -> tuple[RangeBound | None, RangeBound | None]:
    """What later tests require a column to reach and not to pass, from the known columns.

    They are of the same column where that can be had.
    """
    floors: list[RangeBound] = []
    caps: list[RangeBound] = []
    tests = (stage.test for stage in later if isinstance(stage, Select))
    for lesser, greater in _inequalities(tests):
        for bounds, column, value in (floors, greater, lesser), (caps, lesser, greater):
            is_known = all(name in known for name in variable_names(value))
            if is_known and isinstance(column, Variable) and column.name in columns:
                bounds.append(RangeBound(column.name, value))
    pairs = ((floor, cap) for floor in floors for cap in caps if floor.column == cap.column)
    return next(pairs, (next(iter(floors), None), next(iter(caps), None)))


def _inequalities(tests: Iterable[Expression]) -> Iterator[tuple[Expression, Expression]]:
    for test in tests:
        match test:
            case Call("and", parts):
                yield from _inequalities(parts)
            case Call("<" | "<=", (lesser, greater)) | Call(">" | ">=", (greater, lesser)):
                yield lesser, greater
