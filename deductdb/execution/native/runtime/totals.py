"""Aggregates. A sum is exact: what does not fit an integer and two floats goes to Python."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    as_bits,
    as_float,
    magnitude,
    on_stack,
    size_of,
    sum_overflows,
    to_float,
    zero_bytes,
)
from deductdb.execution.native.jit.memory import Ids, Struct
from deductdb.execution.native.runtime.arithmetic import fits_float
from deductdb.execution.native.runtime.comparing import order_cells
from deductdb.execution.native.runtime.dictionary import (
    FLOAT,
    INTEGER,
    NULL,
    Cell,
    fill,
    intern_cell,
    pool_of,
    unpack,
)
from deductdb.execution.native.runtime.rows import Rows, add_rows
from deductdb.execution.native.runtime.worker import SPILL, TOTAL, Worker, ask

COUNT, SUM, AVERAGE = range(3)
FAR_FROM_OVERFLOW = 1e280


class Total(Struct):
    count: int
    integers: int
    high: float
    low: float
    """What rounding has left out of `high`."""
    has_floats: int
    spilled: int
    """Python's number for the rest of this sum, or 0."""


@kernel
def clear_total(total: Total) -> None:
    zero_bytes(total.address, size_of(Total))


@inlined
def rounding_error(left: float, right: float) -> float:
    """What `left + right` lacks of the exact sum (Knuth's two-sum)."""
    total = left + right
    from_right = total - left
    return (left - (total - from_right)) + (right - from_right)


@kernel
def spill(worker: Worker, total: Total, kind: int, bits: int) -> None:
    cell = on_stack(Cell, 1)
    fill(cell, kind, bits)
    total.spilled = ask(worker, SPILL, total.spilled, cell.address, 0)


@kernel
def add_to_sum(worker: Worker, total: Total, cell: Cell) -> None:
    if cell.kind == NULL:
        return
    total.count += 1
    if cell.kind == INTEGER:
        if sum_overflows(total.integers, cell.bits):
            spill(worker, total, INTEGER, total.integers)
            total.integers = 0
        total.integers += cell.bits
    elif cell.kind == FLOAT and magnitude(as_float(cell.bits)) < FAR_FROM_OVERFLOW:
        total.has_floats = 1
        error = rounding_error(total.high, as_float(cell.bits))
        total.high += as_float(cell.bits)
        rest = rounding_error(total.low, error)
        total.low += error
        if rest != 0.0:
            spill(worker, total, FLOAT, as_bits(rest))
    else:
        spill(worker, total, cell.kind, cell.bits)


@kernel
def count_if_new(worker: Worker, total: Total, seen: Rows, group: int, value: int) -> None:
    pair = on_stack(Ids, 2)
    pair[0] = group
    pair[1] = value
    total.count -= seen.count
    add_rows(worker, seen, pair, value != 0)
    total.count += seen.count


@kernel
def improve(worker: Worker, best: Ids, cell: Cell, better: int) -> bool:
    if cell.kind == NULL:
        return False
    if best[0]:
        known = on_stack(Cell, 1)
        unpack(pool_of(worker), known, best[0])
        if order_cells(worker, cell, known) != better:
            return False
    best[0] = intern_cell(worker, cell)
    return True


@kernel
def finish_total(worker: Worker, total: Total, method: int, site: int, out: Cell) -> None:
    """`site` tells Python which aggregate this is."""
    fill(out, NULL, 0)
    whole = to_float(total.integers)
    rest = rounding_error(total.high, whole)
    exact = fits_float(total.integers) and rounding_error(total.low, rest) == 0.0
    number = (total.high + whole) + (total.low + rest)
    if method == COUNT:
        fill(out, INTEGER, total.count)
    elif method == SUM and not total.spilled and not total.has_floats:
        fill(out, INTEGER, total.integers)
    elif total.spilled or not exact:
        ask(worker, TOTAL, site, out.address, total.address)
    elif method == SUM:
        fill(out, FLOAT, as_bits(number))
    elif total.count:
        fill(out, FLOAT, as_bits(number / to_float(total.count)))
