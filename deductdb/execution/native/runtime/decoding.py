"""Ids back into columns of values."""

from deductdb.execution.native.jit.function import kernel
from deductdb.execution.native.jit.intrinsics import copy_bytes, on_stack
from deductdb.execution.native.jit.memory import Bytes, Ids, Words
from deductdb.execution.native.runtime.dictionary import (
    TEXT,
    Cell,
    Pool,
    entry_of,
    string_of,
    unpack,
)
from deductdb.execution.native.runtime.encoding import Target

SEPARATOR = 0xFF
"""UTF-8 never holds this byte."""


@kernel
def decode_cells(pool: Pool, column: Target, kinds: Bytes, bits: Words) -> int:
    """Fills in each value's kind and bits, and gives the room that `join_texts` needs."""
    cell = on_stack(Cell, 1)
    room = 0
    for row in range(column.count):
        unpack(pool, cell, column.ids[row * column.stride])
        kinds[row] = cell.kind
        bits[row] = cell.bits
        if cell.kind == TEXT:
            room += entry_of(pool, cell.bits).detail + 1
    return room


@kernel
def join_texts(pool: Pool, count: int, kinds: Bytes, bits: Words, out: Bytes) -> None:
    for row in range(count):
        if kinds[row] == TEXT:
            entry = entry_of(pool, bits[row])
            copy_bytes(out.address, string_of(pool, entry).address, entry.detail)
            out[entry.detail] = SEPARATOR
            out += entry.detail + 1


@kernel
def renumber(column: Target, codes: Ids, distinct: Ids, places: Ids, found: int) -> int:
    """Numbers new ids from `found` on, and lists them. `places` begins as a zero for each id."""
    for row in range(column.count):
        value = column.ids[row * column.stride]
        if not places[value]:
            distinct[found] = value
            found += 1
            places[value] = found
        codes[row] = places[value] - 1
    return found
