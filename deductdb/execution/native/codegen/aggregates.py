"""Code that feeds one value to one aggregate."""

from collections.abc import Sequence

from deductdb.execution.native.codegen.scope import BoundValue, KernelScope
from deductdb.execution.native.codegen.writer import KernelWriter
from deductdb.execution.native.relations import RowRelation
from deductdb.execution.native.runtime.rows.aggregation import AVERAGE, COUNT, SUM
from deductdb.execution.native.runtime.values.comparison import GREATER, LESS
from deductdb.values.aggregates import COUNTING_AGGREGATES

IMPROVING_ORDER = {"min": LESS, "max": GREATER}
METHODS = {
    "count": COUNT,
    "count_distinct": COUNT,
    "sum": SUM,
    "wrapping_sum": SUM,
    "avg": AVERAGE,
}
"""The functions that keep a `Accumulator`, and how it is finished."""


def new_seen_values() -> RowRelation:
    """For `count_distinct`: the pairs of a group's number and a value."""
    return RowRelation((False, False))


def count_matches(
    out: KernelWriter,
    scope: KernelScope,
    enumerated: Sequence[BoundValue],
    functions: Sequence[str | None],
) -> str:
    """Goes through all matches, and says how many each pass stands for: a count takes a word."""
    counting = COUNTING_AGGREGATES.intersection(functions)
    many = [binding for binding in enumerated if counting and binding.is_many]
    whole = many.pop() if many and counting == {"count"} else None
    for binding in many:
        scope.single(binding)
    return out.let("matches", f"count_bits({scope.word(whole)} & LOW_HALF)") if whole else "1"


def count_values(scope: KernelScope, value: BoundValue, matches: str) -> str:
    known = f"{value.cell}.kind != NULL" if value.cell else f"{scope.id(value)} != 0"
    return f"{matches} * ({known})"
