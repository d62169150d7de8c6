"""Sparse bitmaps of ids, and maps from an id to a bitmap: their layout, and how to read them.

Ids fall into *blocks* of 32. A *word* is 64 bits: the number of a block (`id >> 5`) in the upper
half, and a bit for each of its ids in the lower. A `Bitmap` is a set of words, one for each block
that has members. A single word is stored inline; more go in a hash table by block, which has 2 **
*size class* buckets of eight words, each a cache line.

A `BitmapMap` holds a binary relation: for each value of the *key* column, the bitmap of the values
of the *member* column. It is an array by key, allocated in *pages* of 64 bitmaps. A unary relation
is one bitmap at key 0.
"""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    address_of,
    lowest_bit,
    matching_halves,
    unsigned_shift,
)
from deductdb.execution.native.jit.memory import CACHE_LINE, EMBEDDED, Struct, Words
from deductdb.execution.native.runtime.bitmaps.arena import Arena
from deductdb.execution.native.runtime.buffers import GOLDEN, LOW_HALF, Buffer, Extent

BUCKET = 8
PAGE_BITS = 6
PAGE_KEYS = 1 << PAGE_BITS


class Bitmap(Struct):
    head: int
    """The table's address plus log2 of its buckets, or 0 for no table."""
    body: int
    """The number of words in the table, or the only word."""


class BitmapMap(Struct):
    pages: Annotated[Extent, EMBEDDED]
    """For each 64 keys, the address of their sets or 0."""
    key_end: int
    """About one more than the greatest key. Threads may race to raise it."""
    lock_shift: int
    arenas: Arena
    arena_count: int
    logged: int
    """Additions go to the arenas' logs, which become `delta` between rounds."""
    delta: Annotated[Extent, EMBEDDED]
    unsorted: Annotated[Extent, EMBEDDED]
    """The arenas whose logs are yet to be sorted into `delta`."""
    bins: Annotated[Buffer, EMBEDDED]
    bin_count: int
    bin_shift: int


@inlined
def word_of(member: int) -> int:
    return member >> 5 << 32 | 1 << (member & 31)


@inlined
def first_member(word: int, bits: int) -> int:
    return word >> 32 << 5 | lowest_bit(bits)


@inlined
def set_at(sets: BitmapMap, key: int) -> Bitmap:
    """Null, or a set that has members."""
    if key >> PAGE_BITS >= sets.pages.stop:
        return Bitmap(0)
    page = Bitmap(Words(sets.pages.data)[key >> PAGE_BITS])
    if not page or not (page + (key & PAGE_KEYS - 1)).body:
        return Bitmap(0)
    return page + (key & PAGE_KEYS - 1)


@inlined
def table_of(head: int) -> Words:
    return Words(head & -CACHE_LINE)


@inlined
def size_class_of(head: int) -> int:
    return head & CACHE_LINE - 1


@inlined
def words_of(members: Bitmap) -> Words:
    return table_of(members.head) if members.head else Words(address_of(members.body))


@inlined
def span_of(members: Bitmap) -> int:
    """The length of the array `words_of(members)`, in which empty slots are 0."""
    if size_class_of(members.head):
        return BUCKET << size_class_of(members.head)
    return members.body if members.head else members.body != 0


@inlined
def home_of(block: int, size_class: int) -> int:
    # Each size has its own hash, or copying a set into a smaller one would pile its words up.
    spread = unsigned_shift(block * GOLDEN * (2 * size_class + 1), 1)
    return spread >> 63 - size_class


@inlined
def place_of(table: Words, size_class: int, block: int) -> Words:
    """The slot where a block's word is, or would go. Null if the only bucket is full."""
    bucket = home_of(block, size_class)
    while True:
        words = table + bucket * BUCKET
        # Buckets fill from the front, so for block 0 an empty place matches only after the word.
        found = matching_halves(words.address, block)
        if found:
            return words + lowest_bit(found)
        if not words[BUCKET - 1]:
            at = 0
            while words[at]:
                at += 1
            return words + at
        if not size_class:
            return Words(0)
        bucket = (bucket + 1) & (1 << size_class) - 1


@inlined
def bits_in(members: Bitmap, block: int) -> int:
    head = members.head
    if not head:
        return members.body & LOW_HALF if members.body >> 32 == block else 0
    size_class = size_class_of(head)
    bucket = home_of(block, size_class)
    while True:
        words = table_of(head) + bucket * BUCKET
        found = matching_halves(words.address, block)
        if found:
            return words[lowest_bit(found)] & LOW_HALF
        if not size_class or not words[BUCKET - 1]:
            return 0
        bucket = (bucket + 1) & (1 << size_class) - 1


@kernel
def joining_bits(members: Bitmap, word: int) -> int:
    """The bits of a word that are also in a bitmap, if there is one. Null never joins."""
    if not members:
        return 0
    return bits_in(members, word >> 32) & word & ~(word >> 32 == 0)
