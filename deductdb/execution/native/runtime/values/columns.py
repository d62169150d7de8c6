"""Loops over dictionary-encoded columns: splitting text into them, and joining lines."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    compare_bytes,
    copy_32_bytes,
    copy_bytes,
    greater,
    lesser,
    lowest_bit,
    matching_bytes,
    on_stack,
    prefetch,
    read_unaligned,
)
from deductdb.execution.native.jit.memory import Bytes, Ids, Struct, Words
from deductdb.execution.native.runtime.buffers import LOW_HALF, table_home
from deductdb.execution.native.runtime.values.dictionary import (
    TEXT,
    Cell,
    Dictionary,
    dictionary_of,
    digest_of_string,
    entry_of,
    intern_string,
    string_of,
    unpack,
)
from deductdb.execution.native.runtime.values.encoding import MINUS, ZERO, IdColumn
from deductdb.execution.native.runtime.values.text import LONGEST_INTEGER, SMALL_A, write_integer
from deductdb.execution.native.runtime.worker import Worker
from deductdb.values.kinds import MIN_INT

OVERRUN = 32
"""Text is read and written in pieces of this size, so its memory must be that much longer."""
LINE_END = 10
PREFETCHED_CELLS = 32
CELLS_IN_CACHE = 1 << 14
SAFE_DIGITS = 18
SMALL_X = ord("x")


class ColumnTexts(Struct):
    """The text of code n is from `bounds[n]` up to `bounds[n + 1]`."""

    codes: Ids
    text: Bytes
    bounds: Words


class CellCodes(Struct):
    """The code of each cell in some rows of a column, and the rows where new cells first appear."""

    codes: Ids
    code_of_id: Ids
    next_code: int
    first_rows: Ids
    new_count: int


@kernel
def expand_codes(target: IdColumn, codes: Ids, ids: Ids) -> None:
    """Without `ids`, each code is its own id."""
    for row in range(target.count):
        target.ids[row * target.stride] = ids[codes[row]] if ids else codes[row]


@kernel
def import_texts(worker: Worker, source: Dictionary, ids: Ids, own: Ids, target: IdColumn) -> None:
    """Fills in the ids of another dictionary's texts. `own` has the result for each id, or 0."""
    for row in range(target.count):
        value = ids[row]
        if not own[value]:
            entry = entry_of(source, value)
            own[value] = intern_string(worker, TEXT, string_of(source, entry), entry.detail)
        target.ids[row * target.stride] = own[value]


@kernel
def has_null_row(ids: Ids, stride: int, width: int, count: int) -> bool:
    for row in range(count):
        present = 0
        for column in range(width):
            present |= ids[row * stride + column]
        if not present:
            return True
    return False


@kernel
def measure_plain(dictionary: Dictionary, ids: IdColumn, kind: int, sizes: Words) -> bool:
    """If all are of one kind, integer or text, bounds their size in all and that of the longest."""
    cell = on_stack(Cell, 1)
    for row in range(ids.count):
        unpack(dictionary, cell, ids.ids[row])
        if cell.kind != kind or cell.bits == MIN_INT:
            return False
        size = entry_of(dictionary, cell.bits).detail if kind == TEXT else LONGEST_INTEGER
        sizes[0] += size
        sizes[1] = greater(sizes[1], size)
    return True


@kernel
def spell_plain(
    dictionary: Dictionary, ids: IdColumn, marks: ColumnTexts, out: ColumnTexts
) -> None:
    """Appends each integer or text between the two marks."""
    cell = on_stack(Cell, 1)
    before = marks.bounds[1]
    after = marks.bounds[2] - before
    for row in range(ids.count):
        unpack(dictionary, cell, ids.ids[row])
        end = out.bounds[row] + before
        copy_bytes(out.text.address + out.bounds[row], marks.text.address, before)
        if cell.kind == TEXT:
            entry = entry_of(dictionary, cell.bits)
            copy_bytes(out.text.address + end, string_of(dictionary, entry).address, entry.detail)
            end += entry.detail
        else:
            end += write_integer(out.text + end, cell.bits)
        copy_bytes(out.text.address + end, marks.text.address + before, after)
        out.bounds[row + 1] = end + after


@kernel
def join_lines(columns: ColumnTexts, width: int, rows: Words, out: Bytes, enough: int) -> int:
    """Writes rows from `rows[0]`, which it moves on, to `rows[1]` or until it has enough bytes."""
    size = 0
    row = rows[0]
    stop = rows[1]
    while row < stop and size < enough:
        for place in range(width):
            column = columns + place
            code = column.codes[row]
            source = column.text.address + column.bounds[code]
            length = column.bounds[code + 1] - column.bounds[code]
            copy_32_bytes(out.address + size, source)
            done = OVERRUN
            while done < length:
                copy_32_bytes(out.address + size + done, source + done)
                done += OVERRUN
            size += length
        row += 1
    rows[0] = row
    return size


@kernel
def count_cells(text: Bytes, size: int, separator: int) -> int:
    count = 0
    at = 0
    while at < size:
        marks = matching_bytes(text.address + at, LINE_END)
        marks |= matching_bytes(text.address + at, separator)
        while marks:
            marks &= marks - 1
            count += 1
        at += OVERRUN
    return count


@kernel
def split_cells(text: Bytes, size: int, separator: int, width: int, starts: Ids) -> int:
    """Notes where each cell starts, and gives the number of lines, or 0 if one has another width.

    The text ends with a line feed, and is followed by zeros.
    """
    count = 0
    left = width
    lines = 0
    at = 0
    starts[0] = 0
    while at < size:
        ends = matching_bytes(text.address + at, LINE_END)
        marks = ends | matching_bytes(text.address + at, separator)
        while marks:
            bit = lowest_bit(marks)
            marks &= marks - 1
            count += 1
            starts[count] = at + bit + 1
            left -= 1
            if (ends >> bit & 1) != (left == 0):
                return 0
            lines += left == 0
            left = left if left else width
        at += OVERRUN
    return lines


@kernel
def all_lines_filled(text: Bytes, starts: Ids, width: int, lines: int, fills: Bytes) -> bool:
    """Whether each line has a cell whose first byte has a 1 in the table `fills`."""
    for line in range(lines):
        column = 0
        while not fills[text[starts[line * width + column]]]:
            column += 1
            if column == width:
                return False
    return True


@inlined
def same_bytes(one: Bytes, other: Bytes, size: int) -> bool:
    differing = read_unaligned(one.address) ^ read_unaligned(other.address)
    if size < 8:
        return differing & (1 << size * 8) - 1 == 0
    return not differing and not compare_bytes(one.address, other.address, size)


@kernel
def prefetch_cells(
    dictionary: Dictionary, text: Bytes, starts: IdColumn, first: int, trim: int
) -> None:
    """Finding a cell reads its slot, its entry and its text. For a group, those waits overlap.

    A cell is looked up without its last `trim` bytes.
    """
    table = dictionary.table
    count = lesser(starts.count - first, PREFETCHED_CELLS)
    found = on_stack(Words, PREFETCHED_CELLS)
    for at in range(count):
        bounds = starts.ids + (first + at) * starts.stride
        size = bounds[1] - bounds[0] - trim
        found[at] = table_home(table, digest_of_string(text + bounds[0], size))
        prefetch((table.slots + found[at]).address)
    for at in range(count):
        found[at] = table.slots[found[at]] & LOW_HALF
        prefetch(entry_of(dictionary, found[at]).address)
    for at in range(count):
        if found[at]:
            prefetch(string_of(dictionary, entry_of(dictionary, found[at])).address)


@kernel
def encode_cells(
    worker: Worker, text: Bytes, starts: IdColumn, trim: int, target: IdColumn
) -> None:
    """Fills in the id of each cell's text, without its last `trim` bytes."""
    dictionary = dictionary_of(worker)
    above = text
    above_size = -1
    value = 0
    for row in range(starts.count):
        if row % PREFETCHED_CELLS == 0 and dictionary.size - dictionary.small > CELLS_IN_CACHE:
            prefetch_cells(dictionary, text, starts, row, trim)
        bounds = starts.ids + row * starts.stride
        cell = text + bounds[0]
        size = bounds[1] - bounds[0] - trim
        if size != above_size or not same_bytes(cell, above, size):
            value = intern_string(worker, TEXT, cell, size)
        target.ids[row * target.stride] = value
        above = cell
        above_size = size


@inlined
def parse_hexadecimal(text: Bytes, first: int, end: int, out: Words) -> bool:
    number = 0
    for at in range(first, end):
        digit = text[at] - ZERO
        letter = (text[at] | 0x20) - SMALL_A
        if not (digit >= 0 and digit <= 9) and not (letter >= 0 and letter <= 5):
            return False
        number = number << 4 | (digit if digit <= 9 else letter + 10)
    out[0] = number
    return end > first and end - first <= 16


@kernel
def parse_integer_cells(text: Bytes, starts: IdColumn, signed: bool, out: Words) -> bool:
    """Fills in the numbers, if each cell is a short decimal integer with no leading zero.

    An unsigned one may also be hexadecimal, after `0x`.
    """
    for row in range(starts.count):
        bounds = starts.ids + row * starts.stride
        first = bounds[0]
        end = bounds[1] - 1
        if not signed and end > first and text[first] == ZERO and text[first + 1] == SMALL_X:
            if not parse_hexadecimal(text, first + 2, end, out + row):
                return False
            continue
        negative = signed and text[first] == MINUS
        first += negative
        digits = end - first
        if digits < 1 or digits > SAFE_DIGITS or (digits > 1 and text[first] == ZERO):
            return False
        number = 0
        for at in range(first, end):
            digit = text[at] - ZERO
            if digit < 0 or digit > 9:
                return False
            number = number * 10 + digit
        out[row] = -number if negative else number
    return True


@kernel
def copy_cells(text: Bytes, starts: IdColumn, column: CellCodes, out: Bytes) -> int:
    """Takes every cell as new, and gives the size of their text."""
    size = 0
    for row in range(starts.count):
        bounds = starts.ids + row * starts.stride
        copy_bytes(out.address + size, text.address + bounds[0], bounds[1] - bounds[0])
        size += bounds[1] - bounds[0]
        column.codes[row] = column.next_code + row
        column.first_rows[row] = row
    return size


@kernel
def intern_cells(worker: Worker, text: Bytes, starts: IdColumn, column: CellCodes) -> None:
    """Adds the cells of a column to the dictionary, each with the separator that ends it."""
    above = text
    above_size = 0
    code = 0
    column.new_count = 0
    for row in range(starts.count):
        if row % PREFETCHED_CELLS == 0 and dictionary_of(worker).size > CELLS_IN_CACHE:
            prefetch_cells(dictionary_of(worker), text, starts, row, 0)
        bounds = starts.ids + row * starts.stride
        cell = text + bounds[0]
        size = bounds[1] - bounds[0]
        if size != above_size or not same_bytes(cell, above, size):
            known = dictionary_of(worker).size
            value = intern_string(worker, TEXT, cell, size)
            if value == known:
                column.code_of_id[value] = column.next_code + column.new_count
                column.first_rows[column.new_count] = row
                column.new_count += 1
            code = column.code_of_id[value]
        column.codes[row] = code
        above = cell
        above_size = size
