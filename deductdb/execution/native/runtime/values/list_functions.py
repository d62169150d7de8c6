"""The functions of lists and records, called as those of `arithmetic` are."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import c_free, copy_bytes, on_stack
from deductdb.execution.native.jit.memory import Ids, Words
from deductdb.execution.native.runtime.buffers import allocate
from deductdb.execution.native.runtime.values.arithmetic import bits_at, kind_at
from deductdb.execution.native.runtime.values.comparison import LESS, order_strings
from deductdb.execution.native.runtime.values.dictionary import (
    INTEGER,
    LIST,
    NULL,
    RECORD,
    TEXT,
    Cell,
    Dictionary,
    canonical_id,
    dictionary_of,
    fill,
    intern_cell,
    unpack,
)
from deductdb.execution.native.runtime.values.lists import (
    STRANDS,
    holds_part,
    pack_parts,
    part_at,
    part_count,
    rest_of_list,
    unpack_parts,
    value_at_place,
    with_first,
    with_last,
)
from deductdb.execution.native.runtime.values.text import text_concat, text_length
from deductdb.execution.native.runtime.worker import Worker
from deductdb.values.kinds import MAX_LIST_LENGTH


@kernel
def key_of_cell(worker: Worker, cell: Cell) -> int:
    return canonical_id(worker, intern_cell(worker, cell))


@inlined
def key_of_operand(worker: Worker, operands: Words, at: int) -> int:
    return key_of_cell(worker, Cell(operands[at]))


@inlined
def store_id(worker: Worker, out: Cell, value: int) -> bool:
    unpack(dictionary_of(worker), out, value)
    return True


@inlined
def parts_in(worker: Worker, operands: Words, at: int) -> int:
    return part_count(dictionary_of(worker), bits_at(operands, at))


@inlined
def gives_null(out: Cell, operands: Words, at: int) -> bool:
    return kind_at(operands, at) == NULL and fill(out, NULL, 0)


@kernel
def store_parts(worker: Worker, out: Cell, kind: int, parts: Ids, count: int) -> bool:
    """Frees the parts."""
    # The square makes a list that keeps doubling meet the limit on work before that on length.
    worker.fuel -= count + (count >> 10) * (count >> 9)
    store_id(worker, out, pack_parts(worker, kind, parts, count, 1))
    c_free(parts.address)
    return True


@kernel
def sort_fields(dictionary: Dictionary, parts: Ids, count: int, spare: Ids) -> int:
    """Merge sorts pairs of a name and a value. Keeps the last of each name, and counts the rest."""
    if count <= 2:
        return count
    middle = count >> 2 << 1
    left_end = sort_fields(dictionary, parts, middle, spare)
    right_end = middle + sort_fields(dictionary, parts + middle, count - middle, spare)
    left = 0
    right = middle
    size = 0
    while left < left_end or right < right_end:
        if left < left_end and right < right_end and parts[left] == parts[right]:
            left += 2
        source = right
        if right == right_end or (
            left < left_end and order_strings(dictionary, parts[left], parts[right]) == LESS
        ):
            source = left
            left += 2
        else:
            right += 2
        spare[size] = parts[source]
        spare[size + 1] = parts[source + 1]
        size += 2
    copy_bytes(parts.address, spare.address, size * 4)
    return size


@inlined
def build_from(worker: Worker, out: Cell, operands: Words, count: int, kind: int) -> bool:
    parts = Ids(allocate(worker, count * 8))
    if not parts:
        return True
    for at in range(count):
        parts[at] = key_of_operand(worker, operands, at)
    if kind == RECORD:
        count = sort_fields(dictionary_of(worker), parts, count, parts + count)
    return store_parts(worker, out, kind, parts, count)


@kernel
def build_list(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return build_from(worker, out, operands, count, LIST)


@kernel
def build_record(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return build_from(worker, out, operands, count, RECORD)


@kernel
def list_prepend(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    last = count - 1
    if kind_at(operands, last) != LIST or parts_in(worker, operands, last) + last > MAX_LIST_LENGTH:
        return gives_null(out, operands, last)
    items = bits_at(operands, last)
    while last and items:
        last -= 1
        items = with_first(worker, items, key_of_operand(worker, operands, last))
    return store_id(worker, out, items)


@kernel
def list_append(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if kind_at(operands, 0) != LIST or parts_in(worker, operands, 0) >= MAX_LIST_LENGTH:
        return gives_null(out, operands, 0)
    last = key_of_operand(worker, operands, 1)
    return store_id(worker, out, with_last(worker, bits_at(operands, 0), last))


@kernel
def joined_lists(worker: Worker, left: int, right: int) -> int:
    """A few elements are added one by one to a long list, which is then not copied."""
    dictionary = dictionary_of(worker)
    left_count = part_count(dictionary, left)
    right_count = part_count(dictionary, right)
    if right_count * STRANDS <= left_count:
        for place in range(right_count):
            left = with_last(worker, left, part_at(dictionary, right, place)) if left else 0
        return left
    if left_count * STRANDS <= right_count:
        while left_count and right:
            left_count -= 1
            right = with_first(worker, right, part_at(dictionary, left, left_count))
        return right
    parts = Ids(allocate(worker, (left_count + right_count) * 4))
    if not parts:
        return 0
    unpack_parts(dictionary, left, parts, 1)
    unpack_parts(dictionary, right, parts + left_count, 1)
    result = on_stack(Cell, 1)
    store_parts(worker, result, LIST, parts, left_count + right_count)
    return result.bits if result.kind == LIST else 0


@kernel
def concat_values(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    lists = 0
    total = 0
    for at in range(count):
        if gives_null(out, operands, at):
            return True
        if kind_at(operands, at) == LIST:
            lists += 1
            total += parts_in(worker, operands, at)
    if lists < count or total > MAX_LIST_LENGTH:
        return text_concat(worker, out, operands, count)
    items = bits_at(operands, 0)
    for at in range(1, count):
        items = joined_lists(worker, items, bits_at(operands, at)) if items else 0
    return store_id(worker, out, items)


@kernel
def list_reverse(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if kind_at(operands, 0) != LIST:
        return gives_null(out, operands, 0)
    length = parts_in(worker, operands, 0)
    parts = Ids(allocate(worker, length * 4))
    if not parts:
        return True
    unpack_parts(dictionary_of(worker), bits_at(operands, 0), parts + (length - 1), -1)
    return store_parts(worker, out, LIST, parts, length)


@inlined
def entries_in(worker: Worker, operands: Words) -> int:
    """Of the first operand. Only lists and records have any."""
    if kind_at(operands, 0) < LIST:
        return 0
    return parts_in(worker, operands, 0) >> (kind_at(operands, 0) == RECORD)


@kernel
def length_of_value(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if kind_at(operands, 0) < LIST:
        return text_length(worker, out, operands, count) or gives_null(out, operands, 0)
    return fill(out, INTEGER, entries_in(worker, operands))


@kernel
def count_entries(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    kind = kind_at(operands, 0)
    return (kind == NULL or kind >= LIST) and fill(out, INTEGER, entries_in(worker, operands))


@kernel
def count_elements(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return kind_at(operands, 0) != RECORD and count_entries(worker, out, operands, count)


@kernel
def place_for(worker: Worker, operands: Words, from_end: bool) -> int:
    """Where the first operand has the second as a key, or a negative number."""
    dictionary = dictionary_of(worker)
    size = entries_in(worker, operands)
    if kind_at(operands, 0) == LIST:
        key = on_stack(Cell, 1)
        fill(key, kind_at(operands, 1), bits_at(operands, 1))
        if key.kind > INTEGER:
            unpack(dictionary, key, key_of_operand(worker, operands, 1))
        if key.kind != INTEGER or key.bits > size:
            return -1
        if key.bits < 0:
            return size + key.bits if from_end else -1
        return key.bits - 1
    low = 0
    while low < size and kind_at(operands, 1) == TEXT:
        middle = (low + size) >> 1
        name = part_at(dictionary, bits_at(operands, 0), 2 * middle)
        if name == bits_at(operands, 1):
            return middle
        if order_strings(dictionary, name, bits_at(operands, 1)) == LESS:
            low = middle + 1
        else:
            size = middle
    return -1


@kernel
def index_value(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if kind_at(operands, 0) < LIST:
        return gives_null(out, operands, 0)
    place = place_for(worker, operands, True)
    return store_id(worker, out, value_at_place(worker, bits_at(operands, 0), place))


@kernel
def find_place(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    place = place_for(worker, operands, False)
    return fill(out, INTEGER if place >= 0 else NULL, place)


@inlined
def has_place(worker: Worker, operands: Words) -> bool:
    place = bits_at(operands, 1)
    return kind_at(operands, 1) == INTEGER and place >= 0 and place < entries_in(worker, operands)


@kernel
def entry_key(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if not has_place(worker, operands):
        return fill(out, NULL, 0)
    if kind_at(operands, 0) == LIST:
        return fill(out, INTEGER, bits_at(operands, 1) + 1)
    name = part_at(dictionary_of(worker), bits_at(operands, 0), 2 * bits_at(operands, 1))
    return fill(out, TEXT, name)


@kernel
def entry_value(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if not has_place(worker, operands):
        return fill(out, NULL, 0)
    return store_id(worker, out, value_at_place(worker, bits_at(operands, 0), bits_at(operands, 1)))


@kernel
def list_rest(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    return store_id(worker, out, rest_of_list(worker, key_of_operand(worker, operands, 0)))


@kernel
def list_size(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    kind = INTEGER if kind_at(operands, 0) == LIST else NULL
    return fill(out, kind, entries_in(worker, operands))


@kernel
def list_member(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    if kind_at(operands, 1) != LIST:
        return kind_at(operands, 1) == NULL and fill(out, INTEGER, 0)
    wanted = key_of_operand(worker, operands, 0)
    worker.fuel -= parts_in(worker, operands, 1) >> 3
    found = wanted != 0 and holds_part(dictionary_of(worker), bits_at(operands, 1), wanted)
    return fill(out, INTEGER, found)


@kernel
def same_values(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    same = key_of_operand(worker, operands, 0) == key_of_operand(worker, operands, 1)
    return fill(out, INTEGER, same)
