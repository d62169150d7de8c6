"""Transitive closure by condensing strongly connected components.

Tarjan's algorithm finishes a component after all those that it reaches, so the component's bitmap
of reachable nodes is a union of bitmaps that are already complete. All its nodes share that one
bitmap.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    c_free,
    count_bits,
    lesser,
    on_stack,
    size_of,
)
from deductdb.execution.native.jit.memory import Ids, Struct, Words
from deductdb.execution.native.runtime.bitmaps.arena import take_block
from deductdb.execution.native.runtime.bitmaps.insertion import FULL_BUCKET, set_for
from deductdb.execution.native.runtime.bitmaps.sets import (
    BUCKET,
    PAGE_BITS,
    Bitmap,
    BitmapMap,
    first_member,
    place_of,
    set_at,
    span_of,
    word_of,
    words_of,
)
from deductdb.execution.native.runtime.buffers import LOW_HALF, allocate
from deductdb.execution.native.runtime.values.dictionary import dictionary_of
from deductdb.execution.native.runtime.worker import Worker, spend

FINISHED = LOW_HALF


class Visit(Struct):
    """A frame of the depth-first search's explicit stack."""

    node: int
    number: int
    at: int
    """The next word of the node's successors to look at."""
    word: int
    """What is left of the word before it."""


class ComponentSearch(Struct):
    edges: BitmapMap
    closure: BitmapMap
    lowest: Ids
    """For each node, 0 before its visit, then its low-link, then FINISHED."""
    open: Ids
    """Tarjan's stack: the nodes of unfinished components, each at its visit number."""
    open_count: int
    visits: Visit
    bitmap: Ids
    """A dense bitmap, in which the union for one component is gathered."""
    blocks: Ids
    """The blocks of `bitmap` that are not empty."""
    block_count: int


@inlined
def gather(search: ComponentSearch, word: int) -> None:
    block = word >> 32
    before = search.bitmap[block]
    search.bitmap[block] = before | word
    search.blocks[search.block_count] = block
    search.block_count += (before == 0) & (word != 0)


@inlined
def gather_from(worker: Worker, search: ComponentSearch, node: int) -> None:
    successors = set_at(search.edges, node)
    for at in range(span_of(successors)):
        word = words_of(successors)[at]
        bits = word & LOW_HALF
        while bits:
            successor = first_member(word, bits)
            bits &= bits - 1
            # What is already there came with all that it reaches.
            if search.bitmap[successor >> 5] >> (successor & 31) & 1:
                continue
            gather(search, word_of(successor))
            worker.derived += 1
            beyond = set_at(search.closure, successor)
            if successor and beyond and spend(worker, span_of(beyond)):
                words = words_of(beyond)
                for place in range(span_of(beyond)):
                    gather(search, words[place])
                    worker.derived += count_bits(words[place] & LOW_HALF)


@inlined
def store_gathered(worker: Worker, search: ComponentSearch, members: Bitmap) -> int:
    """Empties the bitmap into a set, and counts the members."""
    count = search.block_count
    search.block_count = 0
    size_class = 0
    while count > BUCKET and count > FULL_BUCKET << size_class:
        size_class += 1
    table = take_block(worker, search.closure.arenas, size_class) if count > 1 else Words(0)
    members.head = table.address | size_class if table else 0
    members.body = count
    size = 0
    for at in range(count):
        block = search.blocks[at]
        word = block << 32 | search.bitmap[block]
        search.bitmap[block] = 0
        size += count_bits(word & LOW_HALF)
        if not table:
            members.body = word
        elif size_class:
            place_of(table, size_class, block)[0] = word
        else:
            table[at] = word
    return size


@kernel
def finish_component(worker: Worker, search: ComponentSearch, first: int) -> None:
    for number in range(first, search.open_count + 1):
        gather_from(worker, search, search.open[number])
    reached = on_stack(Bitmap, 1)
    size = store_gathered(worker, search, reached)
    for number in range(first, search.open_count + 1):
        search.lowest[search.open[number]] = FINISHED
        members = set_for(worker, search.closure, search.open[number])
        if members:
            members.head = reached.head
            members.body = reached.body
            search.closure.arenas.added += size
    search.open_count = first - 1


@inlined
def begin_visit(search: ComponentSearch, visit: Visit, node: int) -> None:
    search.open_count += 1
    search.open[search.open_count] = node
    search.lowest[node] = search.open_count
    visit.node = node
    visit.number = search.open_count
    visit.at = 0
    visit.word = 0


@inlined
def next_successor(search: ComponentSearch, visit: Visit) -> int:
    """The next successor that has successors itself, or 0. Null never joins, so it has none."""
    successors = set_at(search.edges, visit.node)
    while visit.word & LOW_HALF or visit.at < span_of(successors):
        if not visit.word & LOW_HALF:
            visit.word = words_of(successors)[visit.at]
            visit.at += 1
            continue
        successor = first_member(visit.word, visit.word)
        visit.word &= visit.word - 1
        if successor and set_at(search.edges, successor):
            return successor
    return 0


@kernel
def search_from(worker: Worker, search: ComponentSearch, root: int) -> None:
    lowest = search.lowest
    visit = search.visits
    begin_visit(search, visit, root)
    while spend(worker, 1):
        node = next_successor(search, visit)
        if node and not lowest[node]:
            visit += 1
            begin_visit(search, visit, node)
            continue
        if not node:
            node = visit.node
            if lowest[node] == visit.number:
                finish_component(worker, search, visit.number)
            if node == root:
                return
            visit += -1
        lowest[visit.node] = lesser(lowest[visit.node], lowest[node])


@kernel
def close_condensed(worker: Worker, edges: BitmapMap, closure: BitmapMap, edge_count: int) -> None:
    ids = dictionary_of(worker).size
    nodes = lesser(ids, edge_count) + 1
    search = on_stack(ComponentSearch, 1)
    search.edges = edges
    search.closure = closure
    search.open_count = 0
    search.block_count = 0
    search.lowest = Ids(allocate(worker, ids * 4))
    search.open = Ids(allocate(worker, nodes * 4))
    search.visits = Visit(allocate(worker, nodes * size_of(Visit)))
    search.bitmap = Ids(allocate(worker, (ids >> 3) + 8))
    search.blocks = Ids(allocate(worker, (ids >> 3) + 8))
    for node in range(edges.pages.stop << PAGE_BITS):
        if worker.run.stop:
            break
        if set_at(edges, node) and not search.lowest[node]:
            search_from(worker, search, node)
    c_free(search.lowest.address)
    c_free(search.open.address)
    c_free(search.visits.address)
    c_free(search.bitmap.address)
    c_free(search.blocks.address)
