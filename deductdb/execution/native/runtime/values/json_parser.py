"""`parse_json`, by recursive descent. Whatever it declines, Python reads or refuses."""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    as_bits,
    c_strtod,
    copy_bytes,
    on_stack,
    product_overflows,
    read_unaligned,
    sum_overflows,
    zero_bytes,
)
from deductdb.execution.native.jit.memory import EMBEDDED, Bytes, Ids, Struct, Words
from deductdb.execution.native.runtime.buffers import LOW_HALF, Buffer, free_buffer, reserve
from deductdb.execution.native.runtime.values.arithmetic import kind_at
from deductdb.execution.native.runtime.values.dictionary import (
    LIST,
    RECORD,
    TEXT,
    Cell,
    canonical_id,
    dictionary_of,
    intern_float,
    intern_integer,
    intern_string,
)
from deductdb.execution.native.runtime.values.encoding import (
    BACKSLASH,
    LETTER_U,
    MINUS,
    NINE,
    OPEN,
    QUOTE,
    ZERO,
    escaped_character,
    hexadecimal,
    unescape,
)
from deductdb.execution.native.runtime.values.list_functions import (
    gives_null,
    sort_fields,
    store_id,
)
from deductdb.execution.native.runtime.values.list_text import (
    CLOSE,
    CLOSE_BRACE,
    COLON,
    COMMA,
    OPEN_BRACE,
    POINT,
    empty_buffer,
    push_id,
)
from deductdb.execution.native.runtime.values.lists import pack_parts
from deductdb.execution.native.runtime.values.text import SMALL_A, size_at, text_at
from deductdb.execution.native.runtime.worker import Worker
from deductdb.values.kinds import MAX_JSON_DEPTH

DECLINED = -1
PLUS_SIGN, SLASH, LETTER_E = b"+/e"
WORD_NULL, WORD_TRUE, WORD_FALSE = (
    int.from_bytes(w, "little") for w in (b"null", b"true", b"false")
)


class JsonInput(Struct):
    next: Bytes
    """The text that is left. Eight zeros follow it."""
    spare: Bytes
    """Room for a string without its escapes."""
    parts: Annotated[Buffer, EMBEDDED]
    """The ids of the parts so far of every list and record that is open."""


@inlined
def next_token(source: JsonInput) -> int:
    """Skips white space, and gives the byte after it."""
    text = source.next
    while text[0] == 32 or text[0] == 10 or text[0] == 13 or text[0] == 9:
        text += 1
    source.next = text
    return text[0]


@inlined
def takes_token(source: JsonInput, byte: int) -> bool:
    if next_token(source) != byte:
        return False
    source.next += 1
    return True


@inlined
def is_digit(byte: int) -> bool:
    return byte >= ZERO and byte <= NINE


@kernel
def escaped_unit(text: Bytes) -> int:
    """The number of an escape such as \\u00e9 at the start of the text."""
    if text[0] != BACKSLASH or text[1] != LETTER_U:
        return DECLINED
    for at in range(2, 6):
        if not (is_digit(text[at]) or (text[at] | 32 >= SMALL_A and text[at] | 32 < SMALL_A + 6)):
            return DECLINED
    return hexadecimal(text + 2)


@inlined
def escape_size(text: Bytes) -> int:
    """Or 0 if it is no escape, or half of a surrogate pair."""
    letter = text[1]
    if letter != LETTER_U:
        plain = (letter == QUOTE) | (letter == BACKSLASH) | (letter == SLASH)
        return 2 if plain or escaped_character(letter) != letter else 0
    unit = escaped_unit(text)
    if unit >> 10 == 0xD800 >> 10:
        return 12 if escaped_unit(text + 6) >> 10 == 0xDC00 >> 10 else 0
    return 0 if unit == DECLINED or unit >> 10 == 0xDC00 >> 10 else 6


@kernel
def read_json_string(worker: Worker, source: JsonInput) -> int:
    if not takes_token(source, QUOTE):
        return DECLINED
    text = source.next
    size = 0
    plain = True
    while text[size] != QUOTE:
        step = 1 if text[size] >= 32 else 0
        if text[size] == BACKSLASH:
            plain = False
            step = escape_size(text + size)
        if not step:
            return DECLINED
        size += step
    source.next = text + (size + 1)
    if not plain:
        size = unescape(text, size, source.spare)
    found = intern_string(worker, TEXT, text if plain else source.spare, size)
    return found if found else DECLINED


@inlined
def after_digits(text: Bytes, at: int) -> int:
    while is_digit(text[at]):
        at += 1
    return at


@kernel
def read_json_number(worker: Worker, source: JsonInput) -> int:
    text = source.next
    first = 1 if text[0] == MINUS else 0
    whole_end = first + 1 if text[first] == ZERO else after_digits(text, first)
    end = whole_end
    if end == first:
        return DECLINED
    if text[end] == POINT and is_digit(text[end + 1]):
        end = after_digits(text, end + 1)
    if text[end] | 32 == LETTER_E:
        digits = end + 1 + (text[end + 1] == MINUS or text[end + 1] == PLUS_SIGN)
        end = after_digits(text, digits) if is_digit(text[digits]) else end
    source.next = text + end
    exact = end == whole_end
    number = 0
    for at in range(first, whole_end):
        digit = ZERO - text[at] if first else text[at] - ZERO
        exact = exact and not (product_overflows(number, 10) or sum_overflows(number * 10, digit))
        number = number * 10 + digit
    if exact:
        return intern_integer(worker, number)
    stop = on_stack(Words, 1)
    fraction = c_strtod(text.address, stop.address)
    # In a locale with a decimal comma, it stops early.
    if stop[0] != text.address + end:
        return DECLINED
    return canonical_id(worker, intern_float(worker, as_bits(fraction)))


@kernel
def read_json_parts(worker: Worker, source: JsonInput, kind: int, depth: int) -> int:
    parts = source.parts
    start = parts.size
    closing = CLOSE if kind == LIST else CLOSE_BRACE
    while not takes_token(source, closing):
        if parts.size > start and not takes_token(source, COMMA):
            return DECLINED
        if kind == RECORD:
            name = read_json_string(worker, source)
            if name == DECLINED or not (
                push_id(worker, parts, name) and takes_token(source, COLON)
            ):
                return DECLINED
        value = read_json_value(worker, source, depth)
        if value == DECLINED or not push_id(worker, parts, value):
            return DECLINED
    count = (parts.size - start) >> 2
    if not reserve(worker, parts, count * 4):
        return DECLINED
    own = Ids(parts.data + start)
    if kind == RECORD:
        count = sort_fields(dictionary_of(worker), own, count, own + count)
    parts.size = start
    return pack_parts(worker, kind, own, count, 1)


@kernel
def read_json_value(worker: Worker, source: JsonInput, depth: int) -> int:
    first = next_token(source)
    if first == QUOTE:
        return read_json_string(worker, source)
    if (first == OPEN) | (first == OPEN_BRACE):
        if depth == MAX_JSON_DEPTH:
            return DECLINED
        source.next += 1
        return read_json_parts(worker, source, LIST if first == OPEN else RECORD, depth + 1)
    word = read_unaligned(source.next.address)
    if word & LOW_HALF == WORD_NULL or word & LOW_HALF == WORD_TRUE:
        source.next += 4
        return intern_integer(worker, 1) if word & LOW_HALF == WORD_TRUE else 0
    if word & (1 << 40) - 1 == WORD_FALSE:
        source.next += 5
        return intern_integer(worker, 0)
    return read_json_number(worker, source)


@kernel
def read_json(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if kind_at(operands, 0) != TEXT:
        return gives_null(out, operands, 0)
    size = size_at(worker, operands, 0)
    # Adding values to the dictionary may move the text, so this reads a copy.
    copy = empty_buffer(on_stack(Buffer, 1))
    if not reserve(worker, copy, 2 * size + 8):
        return True
    copy_bytes(copy.data, text_at(worker, operands, 0).address, size)
    zero_bytes(copy.data + size, 8)
    source = on_stack(JsonInput, 1)
    source.next = Bytes(copy.data)
    source.spare = Bytes(copy.data + size + 8)
    empty_buffer(source.parts)
    value = read_json_value(worker, source, 0)
    next_token(source)
    whole = value != DECLINED and source.next.address == copy.data + size
    free_buffer(copy)
    free_buffer(source.parts)
    worker.fuel -= size >> 2
    return whole and store_id(worker, out, value)
