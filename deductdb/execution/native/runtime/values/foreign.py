"""The fast path of a C function of integers, called as those of `arithmetic` are."""

from deductdb.execution.native.jit.function import kernel
from deductdb.execution.native.jit.intrinsics import call_address, on_stack
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.runtime.values.arithmetic import bits_at, kind_at
from deductdb.execution.native.runtime.values.dictionary import INTEGER, Cell, fill
from deductdb.execution.native.runtime.worker import Worker

MOST_FOREIGN_ARGUMENTS = 6


@kernel
def call_foreign(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    """Its address follows the operands. A C function ignores the arguments that it lacks."""
    if count > MOST_FOREIGN_ARGUMENTS:
        return False
    given = on_stack(Words, MOST_FOREIGN_ARGUMENTS)
    for at in range(MOST_FOREIGN_ARGUMENTS):
        if at < count and kind_at(operands, at) != INTEGER:
            return False
        given[at] = bits_at(operands, at) if at < count else 0
    result = call_address(
        operands[count], given[0], given[1], given[2], given[3], given[4], given[5]
    )
    return fill(out, INTEGER, result)
