"""The fast path of Soufflé's `match`, for patterns of plain characters, `.` and `.*`."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.memory import Bytes, Words
from deductdb.execution.native.runtime.values.arithmetic import both_are
from deductdb.execution.native.runtime.values.dictionary import INTEGER, TEXT, Cell, fill
from deductdb.execution.native.runtime.values.text import LONGEST_RESULT, size_at, text_at
from deductdb.execution.native.runtime.worker import Worker

ANY_BYTE, ANY_NUMBER, QUOTING, LINE_FEED, CARRIAGE_RETURN = b".*\\\n\r"


@inlined
def is_wildcard_at(pattern: Bytes, size: int, at: int) -> bool:
    return at + 1 < size and pattern[at] == ANY_BYTE and pattern[at + 1] == ANY_NUMBER


@kernel
def fits_wildcards(pattern: Bytes, size: int, text: Bytes, length: int) -> bool:
    """After a mismatch, only the latest `.*` need take one byte more."""
    at = 0
    done = 0
    retry_at = -1
    retry_done = 0
    while done < length:
        quoted = at < size and pattern[at] == QUOTING
        if is_wildcard_at(pattern, size, at):
            at += 2
            retry_at = at
            retry_done = done
        elif at < size and (pattern[at] == ANY_BYTE or pattern[at + quoted] == text[done]):
            at += 1 + quoted
            done += 1
        elif retry_at < 0:
            return False
        else:
            retry_done += 1
            done = retry_done
            at = retry_at
    while is_wildcard_at(pattern, size, at):
        at += 2
    return at == size


@inlined
def apply_wildcards(worker: Worker, out: Cell, operands: Words, wanted: bool) -> bool:
    """Python takes a text with a line break, which `.` does not match."""
    if not both_are(operands, TEXT) or size_at(worker, operands, 1) > LONGEST_RESULT:
        return False
    text = text_at(worker, operands, 1)
    length = size_at(worker, operands, 1)
    for at in range(length):
        if text[at] == LINE_FEED or text[at] == CARRIAGE_RETURN:
            return False
    worker.fuel -= length >> 3
    fits = fits_wildcards(text_at(worker, operands, 0), size_at(worker, operands, 0), text, length)
    return fill(out, INTEGER, fits == wanted)


@kernel
def wildcard_match(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return apply_wildcards(worker, out, operands, True)


@kernel
def wildcard_mismatch(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return apply_wildcards(worker, out, operands, False)
