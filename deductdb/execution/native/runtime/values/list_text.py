"""Between lists and text: `split`, `join` and `to_json`, called as those of `arithmetic` are."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    as_float,
    compare_bytes,
    copy_bytes,
    magnitude,
    on_stack,
    to_float,
    to_int,
)
from deductdb.execution.native.jit.memory import Bytes, Ids, Words
from deductdb.execution.native.runtime.buffers import Buffer, extend, free_buffer, reserve
from deductdb.execution.native.runtime.values.arithmetic import bits_at, both_are, kind_at
from deductdb.execution.native.runtime.values.dictionary import (
    FLOAT,
    INTEGER,
    LIST,
    NULL,
    RECORD,
    TEXT,
    Cell,
    dictionary_of,
    entry_of,
    intern_string,
    string_of,
    unpack,
)
from deductdb.execution.native.runtime.values.encoding import (
    BACKSLASH,
    LETTER_B,
    LETTER_F,
    LETTER_N,
    LETTER_R,
    LETTER_T,
    LETTER_U,
    MINUS,
    OPEN,
    QUOTE,
    ZERO,
)
from deductdb.execution.native.runtime.values.list_functions import (
    gives_null,
    key_of_operand,
    store_parts,
)
from deductdb.execution.native.runtime.values.lists import kind_of_id, part_at, part_count
from deductdb.execution.native.runtime.values.text import (
    LONGEST_INTEGER,
    SMALL_A,
    size_at,
    starts_character,
    store_text,
    text_at,
    write_integer,
)
from deductdb.execution.native.runtime.worker import Worker
from deductdb.values.kinds import MAX_JSON_DEPTH, MAX_LIST_LENGTH, MAX_VALUE_BYTES, MIN_INT

CLOSE, OPEN_BRACE, CLOSE_BRACE, COMMA, COLON, POINT, LETTER_L = b"]{},:.l"


@inlined
def empty_buffer(buffer: Buffer) -> Buffer:
    buffer.data = 0
    buffer.size = 0
    buffer.capacity = 0
    return buffer


@kernel
def push_id(worker: Worker, ids: Buffer, value: int) -> bool:
    place = Ids(extend(worker, ids, 4))
    if not place:
        return False
    place[0] = value
    return True


@kernel
def put_bytes(worker: Worker, text: Buffer, start: Bytes, size: int) -> bool:
    if text.size + size > MAX_VALUE_BYTES or not reserve(worker, text, size):
        return False
    copy_bytes(text.data + text.size, start.address, size)
    text.size += size
    return True


@inlined
def put_byte(worker: Worker, text: Buffer, byte: int) -> bool:
    one = on_stack(Bytes, 1)
    one[0] = byte
    return put_bytes(worker, text, one, 1)


@kernel
def split_text(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if not both_are(operands, TEXT):
        return gives_null(out, operands, 0) or gives_null(out, operands, 1)
    size = size_at(worker, operands, 0)
    gap = size_at(worker, operands, 1)
    # Adding the parts to the dictionary may move the text, so this reads a copy.
    copy = empty_buffer(on_stack(Buffer, 1))
    parts = empty_buffer(on_stack(Buffer, 1))
    fits = put_bytes(worker, copy, text_at(worker, operands, 0), size)
    fits = fits and put_bytes(worker, copy, text_at(worker, operands, 1), gap)
    text = Bytes(copy.data)
    start = 0
    at = 0
    while fits and at <= size:
        if at == size:
            ends = gap > 0 or at > 0
        elif gap:
            ends = text[at] == text[size] and at + gap <= size
            ends = ends and compare_bytes(text.address + at, text.address + size, gap) == 0
        else:
            ends = at > start and starts_character(text[at])
        if ends:
            fits = push_id(worker, parts, intern_string(worker, TEXT, text + start, at - start))
            fits = fits and parts.size <= 4 * MAX_LIST_LENGTH
            start = at + gap
        at += gap if ends and gap else 1
    free_buffer(copy)
    worker.fuel -= size >> 3
    if fits:
        return store_parts(worker, out, LIST, Ids(parts.data), parts.size >> 2)
    free_buffer(parts)
    return False


@kernel
def put_number(worker: Worker, text: Buffer, cell: Cell) -> bool:
    """A canonical number, as Python prints it. Declines floats of more than 15 digits."""
    digits = on_stack(Bytes, LONGEST_INTEGER)
    if cell.kind == INTEGER:
        if cell.bits == MIN_INT:
            return False
        return put_bytes(worker, text, digits, write_integer(digits, cell.bits))
    size = magnitude(as_float(cell.bits))
    scale = 1
    while cell.kind == FLOAT and size >= 0.0001 and size * to_float(scale) < 1e14:
        scale *= 10
        scaled = to_int(size * to_float(scale) + 0.5)
        if to_float(scaled) / to_float(scale) == size:
            if cell.bits < 0 and not put_byte(worker, text, MINUS):
                return False
            if not put_bytes(worker, text, digits, write_integer(digits, scaled // scale)):
                return False
            length = write_integer(digits, scale + scaled % scale)
            digits[0] = POINT
            return put_bytes(worker, text, digits, length)
    return False


@inlined
def store_buffer(worker: Worker, out: Cell, text: Buffer, whole: bool) -> bool:
    worker.fuel -= text.size >> 2
    stored = whole and store_text(worker, out, Bytes(text.data), text.size)
    free_buffer(text)
    return stored


@kernel
def join_list(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if kind_at(operands, 0) != LIST or kind_at(operands, 1) != TEXT:
        return gives_null(out, operands, 0) or gives_null(out, operands, 1)
    dictionary = dictionary_of(worker)
    text = empty_buffer(on_stack(Buffer, 1))
    cell = on_stack(Cell, 1)
    gap = 0
    whole = True
    for place in range(part_count(dictionary, bits_at(operands, 0))):
        unpack(dictionary, cell, part_at(dictionary, bits_at(operands, 0), place))
        if cell.kind != NULL and whole:
            whole = put_bytes(worker, text, text_at(worker, operands, 1), gap)
            gap = size_at(worker, operands, 1)
            if cell.kind == TEXT:
                entry = entry_of(dictionary, cell.bits)
                whole = whole and put_bytes(
                    worker, text, string_of(dictionary, entry), entry.detail
                )
            else:
                whole = whole and put_number(worker, text, cell)
    return store_buffer(worker, out, text, whole)


@inlined
def escape_letter(byte: int) -> int:
    if byte == 10:
        return LETTER_N
    if byte == 9:
        return LETTER_T
    if byte == 13:
        return LETTER_R
    return LETTER_B if byte == 8 else LETTER_F if byte == 12 else LETTER_U if byte < 32 else byte


@kernel
def put_quoted(worker: Worker, text: Buffer, source: Bytes, size: int) -> bool:
    escape = on_stack(Bytes, 6)
    escape[0] = BACKSLASH
    escape[2] = ZERO
    escape[3] = ZERO
    whole = put_byte(worker, text, QUOTE)
    start = 0
    for at in range(size):
        byte = source[at]
        if byte < 32 or (byte == QUOTE) | (byte == BACKSLASH):
            escape[1] = escape_letter(byte)
            escape[4] = ZERO + (byte >> 4)
            escape[5] = (byte & 15) + (ZERO if byte & 15 < 10 else SMALL_A - 10)
            whole = whole and put_bytes(worker, text, source + start, at - start)
            whole = whole and put_bytes(worker, text, escape, 6 if escape[1] == LETTER_U else 2)
            start = at + 1
    whole = whole and put_bytes(worker, text, source + start, size - start)
    return whole and put_byte(worker, text, QUOTE)


@kernel
def put_json(worker: Worker, text: Buffer, value: int, depth: int) -> bool:
    dictionary = dictionary_of(worker)
    kind = kind_of_id(dictionary, value)
    if kind == NULL:
        whole = put_byte(worker, text, LETTER_N) and put_byte(worker, text, LETTER_U)
        return whole and put_byte(worker, text, LETTER_L) and put_byte(worker, text, LETTER_L)
    if kind == TEXT:
        entry = entry_of(dictionary, value)
        return put_quoted(worker, text, string_of(dictionary, entry), entry.detail)
    if kind < LIST:
        cell = on_stack(Cell, 1)
        unpack(dictionary, cell, value)
        return put_number(worker, text, cell)
    if depth == MAX_JSON_DEPTH or not put_byte(worker, text, OPEN if kind == LIST else OPEN_BRACE):
        return False
    for place in range(part_count(dictionary, value)):
        if place and not put_byte(worker, text, COLON if kind == RECORD and place & 1 else COMMA):
            return False
        if not put_json(worker, text, part_at(dictionary, value, place), depth + 1):
            return False
    return put_byte(worker, text, CLOSE if kind == LIST else CLOSE_BRACE)


@kernel
def write_json(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if gives_null(out, operands, 0):
        return True
    text = empty_buffer(on_stack(Buffer, 1))
    whole = put_json(worker, text, key_of_operand(worker, operands, 0), 0)
    return store_buffer(worker, out, text, whole)
