"""The fast paths of the numeric functions.

Each takes the addresses of its operands' cells, none of them FAILED, and fills in `out`. It returns
False to leave the case to the function's definition in Python, as it does for every error.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    as_bits,
    as_float,
    call_address,
    difference_overflows,
    magnitude,
    product_overflows,
    sum_overflows,
    to_float,
)
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.runtime.values.comparison import GREATER, LESS, order_cells
from deductdb.execution.native.runtime.values.dictionary import (
    FAILED,
    FLOAT,
    INTEGER,
    NULL,
    Cell,
    fill,
)
from deductdb.execution.native.runtime.worker import (
    APPLY,
    Worker,
    call_python_in_turn,
    spend,
)
from deductdb.values.kinds import MIN_INT

INFINITY = float("inf")
EXACT_AS_FLOAT = 2**53


@kernel
def apply_function(
    worker: Worker, fast_path: int, function: int, out: Cell, operands: Words, count: int
) -> None:
    fill(out, FAILED, 0)
    for at in range(count):
        if Cell(operands[at]).kind == FAILED:
            return
    if spend(worker, 1) and not (
        fast_path and call_address(fast_path, worker, out, operands, count)
    ):
        call_python_in_turn(worker, APPLY, function, out.address, operands.address)


@inlined
def bits_at(operands: Words, at: int) -> int:
    return Cell(operands[at]).bits


@inlined
def kind_at(operands: Words, at: int) -> int:
    return Cell(operands[at]).kind


@inlined
def both_are(operands: Words, kind: int) -> bool:
    return kind_at(operands, 0) == kind and kind_at(operands, 1) == kind


@inlined
def float_at(operands: Words, at: int) -> float:
    """The operand as a float. Any other kind gives NaN, which sends the case to Python."""
    cell = Cell(operands[at])
    if cell.kind == INTEGER:
        return to_float(cell.bits)
    return as_float(cell.bits if cell.kind == FLOAT else -1)


@inlined
def store_float(out: Cell, operands: Words, number: float) -> bool:
    if magnitude(number) < INFINITY:
        return fill(out, FLOAT, as_bits(number))
    return (kind_at(operands, 0) == NULL or kind_at(operands, 1) == NULL) and fill(out, NULL, 0)


@kernel
def add_numbers(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if not both_are(operands, INTEGER):
        return store_float(out, operands, float_at(operands, 0) + float_at(operands, 1))
    left = bits_at(operands, 0)
    right = bits_at(operands, 1)
    return not sum_overflows(left, right) and fill(out, INTEGER, left + right)


@kernel
def subtract_numbers(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if not both_are(operands, INTEGER):
        return store_float(out, operands, float_at(operands, 0) - float_at(operands, 1))
    left = bits_at(operands, 0)
    right = bits_at(operands, 1)
    return not difference_overflows(left, right) and fill(out, INTEGER, left - right)


@kernel
def multiply_numbers(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if not both_are(operands, INTEGER):
        return store_float(out, operands, float_at(operands, 0) * float_at(operands, 1))
    left = bits_at(operands, 0)
    right = bits_at(operands, 1)
    return not product_overflows(left, right) and fill(out, INTEGER, left * right)


@inlined
def fits_float(number: int) -> bool:
    return number <= EXACT_AS_FLOAT and number >= -EXACT_AS_FLOAT


@kernel
def divide_numbers(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    exact = fits_float(bits_at(operands, 0)) and fits_float(bits_at(operands, 1))
    if both_are(operands, INTEGER) and not exact:
        return False
    return store_float(out, operands, float_at(operands, 0) / float_at(operands, 1))


@inlined
def can_divide(operands: Words) -> bool:
    return both_are(operands, INTEGER) and bits_at(operands, 1) != 0 and bits_at(operands, 1) != -1


@kernel
def floored_quotient(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    left = bits_at(operands, 0)
    right = bits_at(operands, 1)
    return can_divide(operands) and fill(out, INTEGER, left // right)


@kernel
def floored_remainder(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    left = bits_at(operands, 0)
    right = bits_at(operands, 1)
    return can_divide(operands) and fill(out, INTEGER, left % right)


@kernel
def negate_number(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    bits = bits_at(operands, 0)
    if kind_at(operands, 0) == FLOAT:
        return fill(out, FLOAT, bits ^ MIN_INT)
    return kind_at(operands, 0) == INTEGER and bits != MIN_INT and fill(out, INTEGER, -bits)


@kernel
def keep_non_negative(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    kind = kind_at(operands, 0)
    return kind <= FLOAT and bits_at(operands, 0) >= 0 and fill(out, kind, bits_at(operands, 0))


@kernel
def absolute_number(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    kept = keep_non_negative(worker, out, operands, count)
    return kept or negate_number(worker, out, operands, count)


@kernel
def keep_integer(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    kind = kind_at(operands, 0)
    return count == 1 and kind <= INTEGER and fill(out, kind, bits_at(operands, 0))


@kernel
def make_float(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    number = float_at(operands, 0)
    return magnitude(number) < INFINITY and fill(out, FLOAT, as_bits(number))


@inlined
def pick_extreme(worker: Worker, out: Cell, operands: Words, count: int, better: int) -> bool:
    best = Cell(operands[0])
    for at in range(count):
        cell = Cell(operands[at])
        if cell.kind == NULL:
            return fill(out, NULL, 0)
        if at and order_cells(worker, cell, best) == better:
            best = cell
    return fill(out, best.kind, best.bits)


@kernel
def pick_least(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return pick_extreme(worker, out, operands, count, LESS)


@kernel
def pick_greatest(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return pick_extreme(worker, out, operands, count, GREATER)


@kernel
def pick_first_known(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    for at in range(count):
        if kind_at(operands, at) != NULL:
            return fill(out, kind_at(operands, at), bits_at(operands, at))
    return fill(out, NULL, 0)
