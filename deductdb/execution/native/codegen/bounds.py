"""Finds the inequalities that can narrow a scan."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from deductdb.algebra.plan import Operator, Select
from deductdb.values.expressions import Call, Expression, Variable, variable_names


class RangeBound(NamedTuple):
    column: str
    value: Expression


def lower_and_upper_bound(
    columns: Collection[str | None], known: Collection[str], later: Iterable[Operator]
) -> tuple[RangeBound | None, RangeBound | None]:
    """A lower and an upper bound that later tests put on the columns, in terms of known ones.

    Two bounds of one column are preferred.
    """
    lowers: list[RangeBound] = []
    uppers: list[RangeBound] = []
    tests = (stage.test for stage in later if isinstance(stage, Select))
    for lesser, greater in _inequalities(tests):
        for bounds, column, value in (lowers, greater, lesser), (uppers, lesser, greater):
            is_known = all(name in known for name in variable_names(value))
            if is_known and isinstance(column, Variable) and column.name in columns:
                bounds.append(RangeBound(column.name, value))
    pairs = ((lower, upper) for lower in lowers for upper in uppers if lower.column == upper.column)
    return next(pairs, (next(iter(lowers), None), next(iter(uppers), None)))


def _inequalities(tests: Iterable[Expression]) -> Iterator[tuple[Expression, Expression]]:
    for test in tests:
        match test:
            case Call("and", parts):
                yield from _inequalities(parts)
            case Call("<" | "<=", (lesser, greater)) | Call(">" | ">=", (greater, lesser)):
                yield lesser, greater
