"""Feeds the inputs of an aggregation to their groups, a batch at a time."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import on_stack, prefetch, size_of
from deductdb.execution.native.jit.memory import Ids, Struct, Words
from deductdb.execution.native.runtime.dictionary import Cell, canonical_id, intern_cell
from deductdb.execution.native.runtime.rows import (
    BATCH_ROWS,
    Rows,
    find_groups,
    mark_improved,
    notes_of,
    row_at,
)
from deductdb.execution.native.runtime.totals import (
    COUNT,
    Total,
    add_to_sum,
    count_if_new,
    finish_total,
    improve,
)
from deductdb.execution.native.runtime.worker import Worker, spend


class Summary(Struct):
    """One aggregated column."""

    column: int
    better: int
    """For a minimum or a maximum, which is kept in the row: the order that improves it."""
    method: int
    place: int
    """For the others: which of the totals in the row's notes it is."""
    seen: Rows


class Grouping(Struct):
    rows: Rows
    summaries: Summary
    summary_count: int


@inlined
def total_of(rows: Rows, group: int, summary: Summary) -> Total:
    return Total(notes_of(rows, group).address + summary.place * size_of(Total))


@inlined
def add_input(worker: Worker, rows: Rows, group: int, summary: Summary, cell: Cell) -> None:
    if summary.better:
        if improve(worker, row_at(rows, group) + summary.column, cell, summary.better):
            mark_improved(worker, rows, group)
    elif summary.seen:
        value = canonical_id(worker, intern_cell(worker, cell))
        count_if_new(worker, total_of(rows, group, summary), summary.seen, group, value)
    elif summary.method == COUNT:
        total_of(rows, group, summary).count += cell.bits
    else:
        add_to_sum(worker, total_of(rows, group, summary), cell)


@kernel
def add_to_groups(worker: Worker, grouping: Grouping, batch: Ids, cells: Cell, count: int) -> None:
    """Each row has its key, and a cell for each summary. That of a count says how many to add."""
    rows = grouping.rows
    groups = on_stack(Words, BATCH_ROWS)
    if not find_groups(worker, rows, batch, count, groups):
        return
    for number in range(count):
        prefetch(notes_of(rows, groups[number]).address)
    for number in range(count):
        for at in range(grouping.summary_count):
            add_input(worker, rows, groups[number], grouping.summaries + at, cells)
            cells += 1


@kernel
def finish_column(worker: Worker, rows: Rows, summary: Summary, site: int) -> None:
    """Writes the totals into the rows that are not yet visible."""
    cell = on_stack(Cell, 1)
    for group in range(rows.visible.stop, rows.count):
        if not spend(worker, 1):
            return
        finish_total(worker, total_of(rows, group, summary), summary.method, site, cell)
        row_at(rows, group)[summary.column] = intern_cell(worker, cell)
