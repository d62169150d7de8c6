"""Running counts, sums and averages.

A sum is exact. It is kept as an integer and two floats, and what those cannot hold is *spilled* to
a list in Python. So it does not depend on the order of its addends, or on how threads divide them.
"""

from typing import Annotated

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
from deductdb.execution.native.jit.memory import U32, Struct
from deductdb.execution.native.runtime.values.arithmetic import fits_float
from deductdb.execution.native.runtime.values.dictionary import (
    FLOAT,
    INTEGER,
    NULL,
    Cell,
    fill,
)
from deductdb.execution.native.runtime.worker import (
    SPILL,
    TOTAL,
    Worker,
    call_python,
)

COUNT, SUM, AVERAGE = range(3)
FAR_FROM_OVERFLOW = 1e280
COUNT_BYTES, INTEGER_BYTES = 8, 24
"""A group keeps only so much of a `RunningTotal` for a count, and for a sum of integers."""


class RunningTotal(Struct):
    """The state of a count, sum or average."""

    count: int
    integers: int
    spilled: Annotated[int, U32]
    """The number of Python's list of further addends, or 0."""
    has_floats: Annotated[int, U32]
    high: float
    low: float
    """What rounding has left out of `high`."""


@kernel
def clear_total(total: RunningTotal) -> None:
    zero_bytes(total.address, size_of(RunningTotal))


@inlined
def rounding_error(left: float, right: float) -> float:
    """What `left + right` lacks of the exact sum (Knuth's two-sum)."""
    total = left + right
    from_right = total - left
    return (left - (total - from_right)) + (right - from_right)


@kernel
def spill(worker: Worker, total: RunningTotal, kind: int, bits: int) -> None:
    cell = on_stack(Cell, 1)
    fill(cell, kind, bits)
    total.spilled = call_python(worker, SPILL, total.spilled, cell.address, 0)


@kernel
def add_to_sum(worker: Worker, total: RunningTotal, cell: Cell) -> None:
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
def merge_totals(worker: Worker, total: RunningTotal, part: RunningTotal) -> None:
    count = total.count + part.count
    cell = on_stack(Cell, 1)
    fill(cell, INTEGER, part.integers)
    add_to_sum(worker, total, cell)
    for at in range(2 * part.has_floats):
        fill(cell, FLOAT, as_bits(part.low if at else part.high))
        add_to_sum(worker, total, cell)
    if part.spilled:
        fill(cell, INTEGER, 0)
        total.spilled = call_python(worker, SPILL, total.spilled, cell.address, part.spilled)
    total.count = count


@kernel
def finish_total(
    worker: Worker, total: RunningTotal, method: int, aggregate: int, out: Cell
) -> None:
    """Computes the result. Hard cases go to Python, which knows them by `aggregate`."""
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
        call_python(worker, TOTAL, aggregate, out.address, total.address)
    elif method == SUM:
        fill(out, FLOAT, as_bits(number))
    elif total.count:
        fill(out, FLOAT, as_bits(number / to_float(total.count)))
