"""Encodes whole columns of values as ids, and decodes them."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import copy_bytes, on_stack
from deductdb.execution.native.jit.memory import Bytes, Ids, Struct, Words
from deductdb.execution.native.runtime.values.dictionary import (
    TEXT,
    Cell,
    Dictionary,
    entry_of,
    intern_float,
    intern_integer,
    intern_string,
    string_of,
    unpack,
)
from deductdb.execution.native.runtime.worker import Worker

QUOTE, BACKSLASH, MINUS, OPEN, ZERO, NINE = b'"\\-[09'
LETTER_B, LETTER_F, LETTER_N, LETTER_R, LETTER_T, LETTER_U = b"bfnrtu"


class IdColumn(Struct):
    """One column of a row-major array of ids."""

    ids: Ids
    stride: int
    count: int


@kernel
def encode_integers(worker: Worker, target: IdColumn, numbers: Words) -> None:
    for row in range(target.count):
        target.ids[row * target.stride] = intern_integer(worker, numbers[row])


@kernel
def encode_floats(worker: Worker, target: IdColumn, bits: Words) -> None:
    for row in range(target.count):
        target.ids[row * target.stride] = intern_float(worker, bits[row])


@inlined
def hexadecimal(digits: Bytes) -> int:
    number = 0
    for at in range(4):
        number = number << 4 | (digits[at] & 15) + (9 if digits[at] > NINE else 0)
    return number


@inlined
def write_utf8(out: Bytes, point: int) -> int:
    if point < 0x80:
        out[0] = point
        return 1
    size = 2 if point < 0x800 else 3 if point < 0x10000 else 4
    out[0] = 0xFF00 >> size | point >> 6 * (size - 1)
    for at in range(1, size):
        out[at] = 0x80 | point >> 6 * (size - 1 - at) & 0x3F
    return size


@inlined
def escaped_character(letter: int) -> int:
    if letter == LETTER_N:
        return 10
    if letter == LETTER_T:
        return 9
    if letter == LETTER_R:
        return 13
    return 8 if letter == LETTER_B else 12 if letter == LETTER_F else letter


@kernel
def unescape(text: Bytes, end: int, out: Bytes) -> int:
    at = 0
    size = 0
    while at < end:
        if text[at] != BACKSLASH:
            out[size] = text[at]
            size += 1
            at += 1
        elif text[at + 1] != LETTER_U:
            out[size] = escaped_character(text[at + 1])
            size += 1
            at += 2
        else:
            point = hexadecimal(text + (at + 2))
            at += 6
            if point & 0xFC00 == 0xD800 and at + 6 <= end:
                point = 0x10000 + ((point & 0x3FF) << 10 | hexadecimal(text + (at + 2)) & 0x3FF)
                at += 6
            size += write_utf8(out + size, point)
    return size


@kernel
def encode_json(worker: Worker, target: IdColumn, text: Bytes, floats: Words, spare: Bytes) -> None:
    """Reads a well-formed array of integers, strings and nulls.

    `true` stands for the next of `floats`, and `[n]` for the id n. `spare` is as long as the text.
    """
    at = 1
    for row in range(target.count):
        while text[at] <= 32:
            at += 1
        first = text[at]
        value = 0
        if first == QUOTE:
            start = at + 1
            at = start
            plain = True
            while text[at] != QUOTE:
                if text[at] == BACKSLASH:
                    plain = False
                    at += 1
                at += 1
            if plain:
                value = intern_string(worker, TEXT, text + start, at - start)
            else:
                size = unescape(text + start, at - start, spare)
                value = intern_string(worker, TEXT, spare, size)
            at += 1
        elif first == LETTER_N:
            at += 4
        elif first == LETTER_T:
            value = intern_float(worker, floats[0])
            floats += 1
            at += 4
        else:
            at += (first == MINUS) | (first == OPEN)
            while text[at] >= ZERO and text[at] <= NINE:
                value = value * 10 + text[at] - ZERO
                at += 1
            if first == OPEN:
                at += 1
            else:
                value = intern_integer(worker, -value if first == MINUS else value)
        target.ids[row * target.stride] = value
        at += 1


SEPARATOR = 0xFF
"""UTF-8 never holds this byte."""


@kernel
def decode_cells(dictionary: Dictionary, column: IdColumn, kinds: Bytes, bits: Words) -> int:
    """Fills in each value's kind and bits, and gives the room that `join_texts` needs."""
    cell = on_stack(Cell, 1)
    room = 0
    for row in range(column.count):
        unpack(dictionary, cell, column.ids[row * column.stride])
        kinds[row] = cell.kind
        bits[row] = cell.bits
        if cell.kind == TEXT:
            room += entry_of(dictionary, cell.bits).detail + 1
    return room


@kernel
def join_texts(dictionary: Dictionary, count: int, kinds: Bytes, bits: Words, out: Bytes) -> None:
    for row in range(count):
        if kinds[row] == TEXT:
            entry = entry_of(dictionary, bits[row])
            copy_bytes(out.address, string_of(dictionary, entry).address, entry.detail)
            out[entry.detail] = SEPARATOR
            out += entry.detail + 1


@kernel
def renumber(column: IdColumn, codes: Ids, distinct: Ids, places: Ids, found: int) -> int:
    """Numbers new ids from `found` on, and lists them. `places` begins as a zero for each id."""
    for row in range(column.count):
        value = column.ids[row * column.stride]
        if not places[value]:
            distinct[found] = value
            found += 1
            places[value] = found
        codes[row] = places[value] - 1
    return found
