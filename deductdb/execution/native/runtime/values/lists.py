"""Lists and records in the dictionary, where equal content has one id.

A list is a *node*: a short string of ids, interned as text is. Up to 16 elements, the node is just
their canonical ids. A longer list is dealt out like cards into 16 *strands*: strand s has elements
s, s + 16, s + 32... Its node holds the strands, each as a list or, if it has only one element, as
that element, and then the length. This is a Braun tree with 16 branches.

The shape depends on nothing but the length, so equal lists are the same node however they were
built. Adding or removing an element at either end changes one strand, and at most rotates the
others, so it makes one new node for each power of 16 in the length and shares the rest.

A record is the list of its names and values, name first and in the order of the names, with a node
of the kind RECORD at the top. The kernels that give an id give 0 once memory has run out.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import lesser, on_stack
from deductdb.execution.native.jit.memory import Bytes, Ids
from deductdb.execution.native.runtime.values.dictionary import (
    INTEGER,
    LIST,
    NULL,
    RECORD,
    Dictionary,
    dictionary_of,
    entry_of,
    intern_string,
    string_of,
)
from deductdb.execution.native.runtime.worker import Worker

STRAND_BITS = 4
STRANDS = 1 << STRAND_BITS
NODE_IDS = STRANDS + 1


@inlined
def kind_of_id(dictionary: Dictionary, value: int) -> int:
    if value <= dictionary.small:
        return INTEGER if value else NULL
    return entry_of(dictionary, value).kind


@inlined
def node_of(dictionary: Dictionary, value: int) -> Ids:
    """It may move when a value is added to the dictionary."""
    return Ids(string_of(dictionary, entry_of(dictionary, value)).address)


@inlined
def part_count(dictionary: Dictionary, value: int) -> int:
    count = entry_of(dictionary, value).detail >> 2
    return count if count <= STRANDS else node_of(dictionary, value)[STRANDS]


@inlined
def strand_length(count: int, strand: int) -> int:
    return (count - strand + STRANDS - 1) >> STRAND_BITS


@kernel
def part_at(dictionary: Dictionary, value: int, place: int) -> int:
    while True:
        strand = place & STRANDS - 1
        found = node_of(dictionary, value)[strand]
        if strand + STRANDS >= part_count(dictionary, value):
            return found
        value = found
        place >>= STRAND_BITS


@inlined
def intern_node(worker: Worker, kind: int, node: Ids, count: int) -> int:
    node[STRANDS] = count
    return intern_string(worker, kind, Bytes(node.address), 4 * lesser(count, NODE_IDS))


@kernel
def pack_parts(worker: Worker, kind: int, parts: Ids, count: int, stride: int) -> int:
    node = on_stack(Ids, NODE_IDS)
    for strand in range(lesser(count, STRANDS)):
        node[strand] = parts[strand * stride]
        length = strand_length(count, strand)
        if length > 1:
            first = parts + strand * stride
            node[strand] = pack_parts(worker, LIST, first, length, stride * STRANDS)
            if not node[strand]:
                return 0
    return intern_node(worker, kind, node, count)


@kernel
def unpack_parts(dictionary: Dictionary, value: int, parts: Ids, stride: int) -> None:
    node = node_of(dictionary, value)
    count = part_count(dictionary, value)
    for strand in range(lesser(count, STRANDS)):
        if strand_length(count, strand) > 1:
            unpack_parts(dictionary, node[strand], parts + strand * stride, stride * STRANDS)
        else:
            parts[strand * stride] = node[strand]


@inlined
def pair_of(worker: Worker, first: int, second: int) -> int:
    node = on_stack(Ids, NODE_IDS)
    node[0] = first
    node[1] = second
    return intern_node(worker, LIST, node, 2)


@kernel
def with_last(worker: Worker, items: int, last: int) -> int:
    node = on_stack(Ids, NODE_IDS)
    old = node_of(dictionary_of(worker), items)
    count = part_count(dictionary_of(worker), items)
    for at in range(lesser(count, STRANDS)):
        node[at] = old[at]
    strand = count & STRANDS - 1
    if count >= STRANDS:
        if count < 2 * STRANDS:
            last = pair_of(worker, node[strand], last)
        else:
            last = with_last(worker, node[strand], last)
        if not last:
            return 0
    node[strand] = last
    return intern_node(worker, LIST, node, count + 1)


@kernel
def with_first(worker: Worker, items: int, first: int) -> int:
    node = on_stack(Ids, NODE_IDS)
    old = node_of(dictionary_of(worker), items)
    count = part_count(dictionary_of(worker), items)
    for at in range(lesser(count, STRANDS)):
        node[at + 1] = old[at]
    if count >= STRANDS:
        if count < 2 * STRANDS:
            first = pair_of(worker, first, node[STRANDS])
        else:
            first = with_first(worker, node[STRANDS], first)
        if not first:
            return 0
    node[0] = first
    return intern_node(worker, LIST, node, count + 1)


@kernel
def holds_part(dictionary: Dictionary, items: int, wanted: int) -> bool:
    node = node_of(dictionary, items)
    count = part_count(dictionary, items)
    for strand in range(lesser(count, STRANDS)):
        if strand_length(count, strand) > 1:
            if holds_part(dictionary, node[strand], wanted):
                return True
        elif node[strand] == wanted:
            return True
    return False


@kernel
def first_difference(dictionary: Dictionary, left: int, right: int) -> int:
    """The first place at which two lists or records differ, or else where the shorter one ends."""
    left_count = part_count(dictionary, left)
    right_count = part_count(dictionary, right)
    first = lesser(left_count, right_count)
    for strand in range(STRANDS if left != right else 0):
        if strand >= first:
            break
        if strand + STRANDS < lesser(left_count, right_count):
            one = node_of(dictionary, left)[strand]
            other = node_of(dictionary, right)[strand]
            first = lesser(first, first_difference(dictionary, one, other) * STRANDS + strand)
        elif part_at(dictionary, left, strand) != part_at(dictionary, right, strand):
            first = strand
    return first


# What patterns compile to. These take any id, and give null or -1 for a value of another shape.


@inlined
def length_of_list(worker: Worker, value: int) -> int:
    dictionary = dictionary_of(worker)
    return part_count(dictionary, value) if kind_of_id(dictionary, value) == LIST else -1


@kernel
def value_at_place(worker: Worker, value: int, place: int) -> int:
    dictionary = dictionary_of(worker)
    kind = kind_of_id(dictionary, value)
    if kind < LIST or place < 0:
        return 0
    if kind == RECORD:
        place = 2 * lesser(place, 1 << 32) + 1
    count = part_count(dictionary, value)
    if place >= count:
        return 0
    if count <= STRANDS:
        return node_of(dictionary, value)[place]
    return part_at(dictionary, value, place)


@kernel
def rest_of_list(worker: Worker, items: int) -> int:
    count = length_of_list(worker, items)
    if count < 1:
        return 0
    node = on_stack(Ids, NODE_IDS)
    old = node_of(dictionary_of(worker), items)
    for at in range(1, lesser(count, STRANDS)):
        node[at - 1] = old[at]
    if count > 2 * STRANDS:
        node[STRANDS - 1] = rest_of_list(worker, old[0])
        if not node[STRANDS - 1]:
            return 0
    elif count > STRANDS:
        node[STRANDS - 1] = node_of(dictionary_of(worker), old[0])[1]
    return intern_node(worker, LIST, node, count - 1)
