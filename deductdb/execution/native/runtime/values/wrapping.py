"""The fast paths of 64-bit wrapping arithmetic, called as those of `arithmetic` are."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    truncated_quotient,
    truncated_remainder,
    unsigned_shift,
)
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.runtime.values.arithmetic import (
    bits_at,
    both_are,
    can_divide,
    kind_at,
)
from deductdb.execution.native.runtime.values.dictionary import INTEGER, Cell, fill
from deductdb.execution.native.runtime.worker import Worker
from deductdb.values.kinds import MIN_INT


@kernel
def wrapping_add(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(
        out, INTEGER, bits_at(operands, 0) + bits_at(operands, 1)
    )


@kernel
def wrapping_sub(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(
        out, INTEGER, bits_at(operands, 0) - bits_at(operands, 1)
    )


@kernel
def wrapping_mul(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(
        out, INTEGER, bits_at(operands, 0) * bits_at(operands, 1)
    )


@kernel
def wrapping_neg(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return kind_at(operands, 0) == INTEGER and fill(out, INTEGER, -bits_at(operands, 0))


@kernel
def truncating_div(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return can_divide(operands) and fill(
        out, INTEGER, truncated_quotient(bits_at(operands, 0), bits_at(operands, 1))
    )


@kernel
def truncating_mod(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return can_divide(operands) and fill(
        out, INTEGER, truncated_remainder(bits_at(operands, 0), bits_at(operands, 1))
    )


@kernel
def unsigned_div(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return bits_at(operands, 0) | bits_at(operands, 1) >= 0 and truncating_div(
        worker, out, operands, count
    )


@kernel
def unsigned_mod(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return bits_at(operands, 0) | bits_at(operands, 1) >= 0 and truncating_mod(
        worker, out, operands, count
    )


@inlined
def is_below(operands: Words, left: int, right: int) -> int:
    """Compares as unsigned, since flipping the top bit turns that order into the signed one."""
    return 1 if bits_at(operands, left) ^ MIN_INT < bits_at(operands, right) ^ MIN_INT else 0


@kernel
def unsigned_less(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(out, INTEGER, is_below(operands, 0, 1))


@kernel
def unsigned_greater(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(out, INTEGER, is_below(operands, 1, 0))


@kernel
def unsigned_at_most(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(out, INTEGER, 1 - is_below(operands, 1, 0))


@kernel
def unsigned_at_least(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(out, INTEGER, 1 - is_below(operands, 0, 1))


@kernel
def bit_and(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(
        out, INTEGER, bits_at(operands, 0) & bits_at(operands, 1)
    )


@kernel
def bit_or(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(
        out, INTEGER, bits_at(operands, 0) | bits_at(operands, 1)
    )


@kernel
def bit_xor(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(
        out, INTEGER, bits_at(operands, 0) ^ bits_at(operands, 1)
    )


@kernel
def bit_not(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return kind_at(operands, 0) == INTEGER and fill(out, INTEGER, ~bits_at(operands, 0))


@kernel
def shift_left(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(
        out, INTEGER, bits_at(operands, 0) << (bits_at(operands, 1) & 63)
    )


@kernel
def shift_right(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(
        out, INTEGER, bits_at(operands, 0) >> (bits_at(operands, 1) & 63)
    )


@kernel
def shift_right_unsigned(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, INTEGER) and fill(
        out, INTEGER, unsigned_shift(bits_at(operands, 0), bits_at(operands, 1) & 63)
    )
