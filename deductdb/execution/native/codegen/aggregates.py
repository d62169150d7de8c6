"""Code that feeds one value to one aggregate."""

from collections.abc import Sequence

from deductdb.execution.native.codegen.scope import BoundValue, KernelScope
from deductdb.execution.native.codegen.writer import KernelWriter
from deductdb.execution.native.relations import RowRelation
from deductdb.execution.native.runtime.rows.totals import AVERAGE, COUNT, SUM
from deductdb.execution.native.runtime.values.comparison import GREATER, LESS
from deductdb.values.aggregates import AggregateFunction

IMPROVING_ORDER = {"<": LESS, ">": GREATER, None: 0}
"""By `AggregateFunction.better`: how a new input must compare with the best one to replace it."""


def finishing_method(function: AggregateFunction) -> int:
    """How the result of a function that keeps a `RunningTotal` is made from that."""
    return COUNT if function.counts else AVERAGE if function.divides else SUM


def new_seen_values() -> RowRelation:
    """For `count_distinct`: the pairs of a group's number and a value."""
    return RowRelation((False, False))


def count_matches(
    out: KernelWriter,
    scope: KernelScope,
    enumerated: Sequence[BoundValue],
    functions: Sequence[AggregateFunction],
) -> str:
    """Opens the loops that an aggregate needs to see every match.

    Gives code for the number of matches that one iteration stands for. A count needs no loop over
    the members of the last word, as it can count its bits.
    """
    counting = [function for function in functions if function.counts_duplicates]
    many = [binding for binding in enumerated if counting and binding.is_many]
    whole = many.pop() if many and all(function.counts for function in counting) else None
    for binding in many:
        scope.single(binding)
    return out.let("matches", f"count_bits({scope.word(whole)} & LOW_HALF)") if whole else "1"


def count_values(scope: KernelScope, value: BoundValue, matches: str) -> str:
    """Code for what `count` adds: the matches, unless the value is null."""
    known = f"{value.cell}.kind != NULL" if value.cell else f"{scope.id(value)} != 0"
    return f"{matches} * ({known})"
