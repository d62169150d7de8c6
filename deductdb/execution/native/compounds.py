"""Turns lists and records of the dictionary into Python objects, without recursion."""

import ctypes
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from deductdb.execution.native.jit.memory import Ids, layout
from deductdb.execution.native.runtime.values.dictionary import (
    LIST,
    RECORD,
    Dictionary,
    DictionaryEntry,
)
from deductdb.execution.native.runtime.values.lists import STRANDS, unpack_parts
from deductdb.values.kinds import Value
from deductdb.values.nested import Record, list_of

_ENTRY_SIZE = DictionaryEntry.item_size()
_FIELDS = layout(DictionaryEntry)[0]


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


def decode_compounds(
    dictionary: Dictionary,
    ids: Sequence[int],
    decode_scalars: Callable[["array[int]"], Sequence[Value]],
) -> list[Value]:
    """What several of them share is decoded once."""
    # Sizes are read before addresses, since another thread may move a buffer to make it larger.
    entries, strings = dictionary.entries, dictionary.strings
    entries_size, strings_size = entries.size, strings.size
    table = _memory(entries.data, entries_size)
    words = _memory(strings.data, strings_size & -4).cast("I")
    kinds = table[_FIELDS["kind"].offset :: _ENTRY_SIZE]
    starts = table.cast("q")[:: _ENTRY_SIZE // 8]
    sizes = table.cast("I")[_FIELDS["detail"].offset // 4 :: _ENTRY_SIZE // 4]
    first = dictionary.small + 1

    parts: dict[int, Sequence[int]] = {}
    scalars = array("I")
    pending = list(set(ids))
    seen = set(pending)
    while pending:
        value = pending.pop()
        if value < first or kinds[value - first] < LIST:
            scalars.append(value)
            continue
        start, count = starts[value - first] // 4, sizes[value - first] // 4
        if count <= STRANDS:
            parts[value] = words[start : start + count].tolist()
        else:
            parts[value] = unpacked = array("I", [0]) * words[start + STRANDS]
            unpack_parts(dictionary, value, Ids(unpacked.buffer_info()[0]), 1)
        new = set(parts[value]) - seen
        seen |= new
        pending += new

    decoded: dict[int, Any] = dict(zip(scalars, decode_scalars(scalars), strict=True))
    # The parts of a value have lower ids than it has, unless several threads made them.
    pending = sorted(parts, reverse=True)
    while pending:
        value = pending.pop()
        if value in decoded:
            continue
        try:
            items = list(map(decoded.__getitem__, parts[value]))
        except KeyError:
            pending += value, *(part for part in parts[value] if part not in decoded)
        else:
            decoded[value] = Record(items) if kinds[value - first] == RECORD else list_of(items)
    return list(map(decoded.__getitem__, ids))
