"""Hash tables that find rows by the values of some columns."""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import atomic_read, prefetch
from deductdb.execution.native.jit.memory import EMBEDDED, Ids, Struct, Words
from deductdb.execution.native.runtime.buffers import (
    LOW_HALF,
    HashTable,
    mix,
    same_digest,
    table_home,
)
from deductdb.execution.native.runtime.values.dictionary import canonical_id
from deductdb.execution.native.runtime.worker import Worker

BATCH_ROWS = 128
CACHED_SLOTS = 1 << 13
KEY_STRIDE = 4
"""Keys are hashed and compared so many columns at a time, so that most need no loop."""


class KeyTable(Struct):
    """A hash table from the values of some columns to a row's number plus one."""

    table: Annotated[HashTable, EMBEDDED]
    columns: Words
    """The last is repeated, up to a multiple of KEY_STRIDE."""
    column_count: int
    may_hold_floats: int
    """Equal values may have different ids, so canonical ids are compared."""


@kernel
def digest_of_canonical_key(worker: Worker, lookup: KeyTable, row: Ids) -> int:
    digest = 0
    for at in range(lookup.column_count):
        digest = mix(digest, canonical_id(worker, row[lookup.columns[at]]))
    return mix(digest, 0)


@kernel
def same_canonical_key(worker: Worker, lookup: KeyTable, one: Ids, other: Ids) -> bool:
    for at in range(lookup.column_count):
        column = lookup.columns[at]
        if canonical_id(worker, one[column]) != canonical_id(worker, other[column]):
            return False
    return True


@inlined
def digest_of_key(worker: Worker, lookup: KeyTable, row: Ids) -> int:
    if lookup.may_hold_floats:
        return digest_of_canonical_key(worker, lookup, row)
    digest = 0
    at = 0
    while at < lookup.column_count:
        columns = lookup.columns + at
        digest = mix(digest, row[columns[0]] << 32 | row[columns[1]])
        digest = mix(digest, row[columns[2]] << 32 | row[columns[3]])
        at += KEY_STRIDE
    return mix(digest, 0)


@inlined
def same_key(worker: Worker, lookup: KeyTable, one: Ids, other: Ids) -> bool:
    at = 0
    while at < lookup.column_count:
        columns = lookup.columns + at
        differences = one[columns[0]] ^ other[columns[0]] | one[columns[1]] ^ other[columns[1]]
        differences |= one[columns[2]] ^ other[columns[2]] | one[columns[3]] ^ other[columns[3]]
        if differences:
            return lookup.may_hold_floats != 0 and same_canonical_key(worker, lookup, one, other)
        at += KEY_STRIDE
    return True


@inlined
def find_slot(worker: Worker, lookup: KeyTable, ids: Ids, width: int, row: Ids, digest: int) -> int:
    """The slot of a row with this one's key, or the empty slot where it belongs."""
    table = lookup.table
    at = table_home(table, digest)
    while True:
        slot = atomic_read((table.slots + at).address)
        if not slot:
            return at
        if same_digest(slot, digest):
            known = ids + ((slot & LOW_HALF) - 1) * width
            if same_key(worker, lookup, known, row):
                return at
        at = (at + 1) & table.mask


@kernel
def digest_rows(
    worker: Worker, lookup: KeyTable, ids: Ids, width: int, batch: Ids, count: int, out: Words
) -> None:
    """Also prefetches the keys' slots and then their likely rows, to overlap cache misses."""
    table = lookup.table
    for number in range(count):
        out[number] = digest_of_key(worker, lookup, batch + number * width)
        prefetch((table.slots + table_home(table, out[number])).address)
    if table.mask < CACHED_SLOTS:
        return
    for number in range(count):
        slot = table.slots[table_home(table, out[number])]
        row = (slot & LOW_HALF) - 1 if same_digest(slot, out[number]) else 0
        prefetch((ids + row * width).address)
