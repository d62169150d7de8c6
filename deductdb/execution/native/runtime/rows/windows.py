"""Runs a window over an array of rows: sorts each partition, ranks its rows, and keeps some."""

from typing import Annotated

from deductdb.execution.native.jit.function import kernel
from deductdb.execution.native.jit.intrinsics import c_free, lesser, zero_bytes
from deductdb.execution.native.jit.memory import EMBEDDED, Ids, Struct, Words
from deductdb.execution.native.runtime.rows.arrays import (
    RowArray,
    append_blank_rows,
    row_at,
)
from deductdb.execution.native.runtime.rows.keys import KeyTable, digest_of_key, same_key
from deductdb.execution.native.runtime.rows.sorting import (
    SortEntry,
    Sorter,
    copy_sort_entry,
    list_entries,
    order_entries,
    prefetch_ahead,
    run_length,
    sort_entries,
)
from deductdb.execution.native.runtime.values.comparison import EQUAL, LESS
from deductdb.execution.native.runtime.values.dictionary import intern_integer
from deductdb.execution.native.runtime.worker import Worker, spend

FEWEST_CANDIDATES = 32


class WindowJob(Struct):
    sorter: Annotated[Sorter, EMBEDDED]
    partition_stop: int
    key_stop: int
    level_stop: int
    """The sorter's levels are the partition's columns, then the keys, then the rest of the row."""
    identity: Annotated[KeyTable, EMBEDDED]
    """The columns of the row proper, if the input may hold one row several times."""
    start: int
    stop: int
    rank_columns: Words
    """The columns of `rank`, `dense_rank` and `row_number`, each -1 if it is not wanted."""
    out: RowArray


@kernel
def keep_first_of_each_row(worker: Worker, job: WindowJob, entries: SortEntry, count: int) -> int:
    """Drops the later entries of each row, and says how many are left."""
    if not job.identity.column_count or count < 2:
        return count
    rows = job.sorter.rows
    bits = 1
    while 1 << bits < 2 * count:
        bits += 1
    # The spare entries have room for four slots each.
    slots = Ids(job.sorter.spare.address)
    zero_bytes(slots.address, 4 << bits)
    mask = (1 << bits) - 1
    for number in range(count):
        prefetch_ahead(job.sorter, entries, number, count)
        digest = digest_of_key(worker, job.identity, row_at(rows, (entries + number).row))
        (entries + number).key = digest
    kept = 0
    for number in range(count):
        entry = entries + number
        at = entry.key >> 64 - bits & mask
        while slots[at]:
            known = entries + (slots[at] - 1)
            if known.key == entry.key and same_key(
                worker, job.identity, row_at(rows, known.row), row_at(rows, entry.row)
            ):
                break
            at = (at + 1) & mask
        if not slots[at]:
            copy_sort_entry(entries + kept, entry)
            kept += 1
            slots[at] = kept
    return kept


@kernel
def sort_partition(worker: Worker, job: WindowJob, entries: SortEntry, count: int) -> int:
    """Moves the first `job.stop` rows to the front, in order, and says how many there are.

    Under a small limit only candidates are sorted, whenever enough have gathered. The last row
    that is kept then turns most others away with one comparison.
    """
    sorter = job.sorter
    level = job.partition_stop
    room = count if job.stop > count >> 3 else 2 * job.stop + FEWEST_CANDIDATES
    kept = 0
    bar = SortEntry(0)
    for number in range(count):
        entry = entries + number
        prefetch_ahead(sorter, entries, number, count)
        if not bar or order_entries(worker, sorter, entry, bar, level, job.level_stop) == LESS:
            copy_sort_entry(entries + kept, entry)
            kept += 1
        if kept == room or number == count - 1:
            sort_entries(worker, sorter, entries, kept, level, job.level_stop, 0)
            kept = lesser(keep_first_of_each_row(worker, job, entries, kept), job.stop)
            if kept == job.stop:
                bar = entries + (kept - 1)
        if not spend(worker, 1):
            return 0
    return kept


@kernel
def write_partition(worker: Worker, job: WindowJob, entries: SortEntry, count: int) -> None:
    if count <= job.start:
        return
    out = append_blank_rows(worker, job.out, count - job.start)
    if not out:
        return
    columns = job.rank_columns
    finds_ties = columns[0] >= 0 or columns[1] >= 0
    rank = 1
    dense_rank = 1
    for number in range(count):
        entry = entries + number
        prefetch_ahead(job.sorter, entries, number, count)
        if finds_ties and number:
            before = entries + (number - 1)
            order = order_entries(
                worker, job.sorter, before, entry, job.partition_stop, job.key_stop
            )
            if order != EQUAL:
                rank = number + 1
                dense_rank += 1
        if number < job.start:
            continue
        row = row_at(job.sorter.rows, entry.row)
        for column in range(job.out.width):
            out[column] = row[column]
        if columns[0] >= 0:
            out[columns[0]] = intern_integer(worker, rank)
        if columns[1] >= 0:
            out[columns[1]] = intern_integer(worker, dense_rank)
        if columns[2] >= 0:
            out[columns[2]] = intern_integer(worker, number + 1)
        out += job.out.width


@kernel
def run_window(worker: Worker, job: WindowJob) -> None:
    sorter = job.sorter
    if not job.stop or not list_entries(worker, sorter):
        return
    entries = sorter.entries
    left = sorter.rows.count
    sort_entries(worker, sorter, entries, left, 0, job.partition_stop, 0)
    while left and not worker.run.stop:
        size = run_length(worker, sorter, entries, left, job.partition_stop)
        kept = lesser(size, job.stop)
        if job.level_stop:
            kept = sort_partition(worker, job, entries, size)
        write_partition(worker, job, entries, kept)
        entries += size
        left -= size
    c_free(sorter.entries.address)
