"""Sets up the runtime's sorts, and runs a window with one."""

from collections.abc import Sequence

from deductdb.analysis.window import SortColumn, Window
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.relations import RowRelation
from deductdb.execution.native.runtime.rows.sorting import Sorter
from deductdb.execution.native.runtime.rows.windows import WindowJob, run_window
from deductdb.values.aggregates import RANKS


def describe_sort(sorter: Sorter, rows: RowRelation, order: Sequence[SortColumn]) -> object:
    """Fills in a sorter, and gives the memory that must be kept for it."""
    sorter.rows = rows.native
    sorter.columns = columns = Words.of([each.column for each in order])
    sorter.descending = directions = Words.of([int(each.descending) for each in order])
    return columns, directions


def apply_window(
    execution: ExecutionContext,
    rows: RowRelation,
    window: Window,
    span: tuple[int, int],
    *,
    nulls_first: bool = False,
) -> RowRelation:
    """The rows that a window keeps, in its order. Unless it sorts, `rows` must be a set."""
    result, job = RowRelation(rows.may_hold_floats), WindowJob.new()
    order = window.full_order if window.sorts else ()
    repeats = window.has_hidden_keys or not rows.is_set
    ranks = {function: column for column, function in window.ranks}
    job.rank_columns = rank_columns = Words.of([ranks.get(function, -1) for function in RANKS])
    kept = (
        rank_columns,
        describe_sort(job.sorter, rows, order),
        rows.describe(job.identity, range(window.width if repeats else 0)),
    )
    job.partition_stop = len(window.partition)
    job.key_stop, job.level_stop = job.partition_stop + len(window.keys), len(order)
    job.start, job.stop = span
    job.sorter.nulls_first = nulls_first
    job.out = result.native
    run_window(execution.worker, job.keeping(kept))
    execution.check()
    return result
