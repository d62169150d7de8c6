"""The fast paths of the text functions, called as those of `arithmetic` are."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    compare_bytes,
    copy_bytes,
    lesser,
    on_stack,
    truncated_quotient,
    truncated_remainder,
)
from deductdb.execution.native.jit.memory import Bytes, Words
from deductdb.execution.native.runtime.values.arithmetic import bits_at, both_are, kind_at
from deductdb.execution.native.runtime.values.dictionary import (
    INTEGER,
    TEXT,
    Cell,
    dictionary_of,
    entry_of,
    fill,
    intern_string,
    string_of,
)
from deductdb.execution.native.runtime.values.encoding import MINUS, ZERO
from deductdb.execution.native.runtime.worker import Worker
from deductdb.values.kinds import MIN_INT

LONGEST_RESULT = 4096
"""Python builds longer texts, for little more per byte."""
LONGEST_INTEGER = 20
CAPITAL_A, SMALL_A = b"Aa"


@inlined
def text_at(worker: Worker, operands: Words, at: int) -> Bytes:
    return string_of(dictionary_of(worker), entry_of(dictionary_of(worker), bits_at(operands, at)))


@inlined
def size_at(worker: Worker, operands: Words, at: int) -> int:
    return entry_of(dictionary_of(worker), bits_at(operands, at)).detail


@inlined
def store_text(worker: Worker, out: Cell, text: Bytes, size: int) -> bool:
    value = intern_string(worker, TEXT, text, size)
    return value == 0 or fill(out, TEXT, value)


@inlined
def starts_character(byte: int) -> bool:
    return byte & 0xC0 != 0x80


@kernel
def text_length(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if kind_at(operands, 0) != TEXT:
        return False
    text = text_at(worker, operands, 0)
    length = 0
    for at in range(size_at(worker, operands, 0)):
        length += starts_character(text[at])
    worker.fuel -= length >> 4
    return fill(out, INTEGER, length)


@inlined
def holds_at(worker: Worker, operands: Words, offset: int) -> bool:
    size = size_at(worker, operands, 1)
    if offset < 0 or offset + size > size_at(worker, operands, 0):
        return False
    text = text_at(worker, operands, 0) + offset
    return not compare_bytes(text.address, text_at(worker, operands, 1).address, size)


@kernel
def text_starts_with(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return both_are(operands, TEXT) and fill(out, INTEGER, holds_at(worker, operands, 0))


@kernel
def text_ends_with(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if not both_are(operands, TEXT):
        return False
    offset = size_at(worker, operands, 0) - size_at(worker, operands, 1)
    return fill(out, INTEGER, holds_at(worker, operands, offset))


@kernel
def text_contains(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if not both_are(operands, TEXT) or size_at(worker, operands, 0) > LONGEST_RESULT:
        return False
    if not size_at(worker, operands, 1):
        return fill(out, INTEGER, 1)
    text = text_at(worker, operands, 0)
    first = text_at(worker, operands, 1)[0]
    for offset in range(size_at(worker, operands, 0)):
        if text[offset] == first and holds_at(worker, operands, offset):
            return fill(out, INTEGER, 1)
    return fill(out, INTEGER, 0)


@inlined
def write_integer(out: Bytes, number: int) -> int:
    sign = number < 0
    out[0] = MINUS
    rest = -number if sign else number
    size = sign + 1
    remaining = truncated_quotient(rest, 10)
    while remaining:
        remaining = truncated_quotient(remaining, 10)
        size += 1
    for digit in range(size - sign):
        out[size - 1 - digit] = ZERO + truncated_remainder(rest, 10)
        rest = truncated_quotient(rest, 10)
    return size


@kernel
def text_concat(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    result = on_stack(Bytes, LONGEST_RESULT)
    size = 0
    for at in range(count):
        if kind_at(operands, at) == TEXT and size + size_at(worker, operands, at) <= LONGEST_RESULT:
            part = text_at(worker, operands, at)
            copy_bytes(result.address + size, part.address, size_at(worker, operands, at))
            size += size_at(worker, operands, at)
        elif kind_at(operands, at) == INTEGER and size + LONGEST_INTEGER <= LONGEST_RESULT:
            if bits_at(operands, at) == MIN_INT:
                return False
            size += write_integer(result + size, bits_at(operands, at))
        else:
            return False
    return store_text(worker, out, result, size)


@kernel
def text_substr(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if kind_at(operands, 0) != TEXT or size_at(worker, operands, 0) > LONGEST_RESULT:
        return False
    if kind_at(operands, 1) != INTEGER or (count == 3 and kind_at(operands, 2) != INTEGER):
        return False
    first = bits_at(operands, 1)
    length = bits_at(operands, 2) if count == 3 else LONGEST_RESULT
    if first < 1 or length < 0:
        return False
    text = text_at(worker, operands, 0)
    result = on_stack(Bytes, LONGEST_RESULT)
    size = 0
    place = 0
    for at in range(size_at(worker, operands, 0)):
        place += starts_character(text[at])
        if place - first >= length:
            break
        if place >= first:
            result[size] = text[at]
            size += 1
    return store_text(worker, out, result, size)


@kernel
def byte_length(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return kind_at(operands, 0) == TEXT and fill(out, INTEGER, size_at(worker, operands, 0))


@kernel
def byte_substr(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if kind_at(operands, 0) != TEXT or not both_are(operands + 1, INTEGER):
        return False
    text = text_at(worker, operands, 0)
    start = bits_at(operands, 1)
    left = size_at(worker, operands, 0) - start
    size = lesser(bits_at(operands, 2), left)
    if start < 0 or size <= 0 or size > LONGEST_RESULT or not starts_character(text[start]):
        return False
    if size < left and not starts_character(text[start + size]):
        return False
    result = on_stack(Bytes, LONGEST_RESULT)
    copy_bytes(result.address, text.address + start, size)
    return store_text(worker, out, result, size)


@inlined
def change_case(worker: Worker, out: Cell, operands: Words, first_letter: int) -> bool:
    if kind_at(operands, 0) != TEXT or size_at(worker, operands, 0) > LONGEST_RESULT:
        return False
    text = text_at(worker, operands, 0)
    result = on_stack(Bytes, LONGEST_RESULT)
    for at in range(size_at(worker, operands, 0)):
        if text[at] >= 0x80:
            return False
        changes = text[at] >= first_letter and text[at] < first_letter + 26
        result[at] = text[at] ^ 0x20 if changes else text[at]
    return store_text(worker, out, result, size_at(worker, operands, 0))


@kernel
def text_lower(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return change_case(worker, out, operands, CAPITAL_A)


@kernel
def text_upper(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return change_case(worker, out, operands, SMALL_A)
