"""Carries values from one dictionary to another, and hashes them alike in any dictionary.

Both go through a value's parts before the value, with a stack of their own, since lists may nest
to any depth. What several values share is visited once.
"""

from typing import Annotated

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import lesser, on_stack, unsigned_shift
from deductdb.execution.native.jit.memory import EMBEDDED, Bytes, Ids, Struct, Words
from deductdb.execution.native.runtime.buffers import Buffer, extend, free_buffer, mix
from deductdb.execution.native.runtime.values.dictionary import (
    DECIMAL,
    FLOAT,
    LIST,
    TEXT,
    Dictionary,
    canonical_id,
    digest_of_string,
    entry_of,
    intern_float,
    intern_number,
    intern_string,
    string_of,
)
from deductdb.execution.native.runtime.values.lists import NODE_IDS, STRANDS, node_of
from deductdb.execution.native.runtime.worker import Worker


class ValueTransfer(Struct):
    source: Dictionary
    first: int
    """Lower ids mean the same everywhere, and stand for themselves."""
    results: Ids
    """For each id from `first` on, its id in the worker's dictionary or its hash, or 0 as yet."""
    hashes: int
    """The results are hashes. Python has filled in those of decimals."""
    stack: Annotated[Buffer, EMBEDDED]


@inlined
def push_value(worker: Worker, stack: Buffer, value: int) -> None:
    place = Ids(extend(worker, stack, 4))
    if place:
        place[0] = value


@inlined
def transferred(worker: Worker, transfer: ValueTransfer, value: int, node: Ids) -> int:
    """The result for a value. If it is a list or a record, `node` has those for its parts."""
    entry = entry_of(transfer.source, value)
    start = Bytes(node.address) if entry.kind >= LIST else string_of(transfer.source, entry)
    if transfer.hashes:
        content = digest_of_string(start, entry.detail) if entry.kind >= TEXT else entry.bits
        return unsigned_shift(mix(mix(entry.kind, content), 0), 32) | 1
    if entry.kind >= TEXT:
        return intern_string(worker, entry.kind, start, entry.detail)
    if entry.kind == FLOAT:
        return intern_float(worker, entry.bits)
    # Only Python can read a decimal, for which it needs the id in the source.
    return intern_number(worker, entry.kind, value if entry.kind == DECIMAL else entry.bits, 0)


@kernel
def transfer_value(worker: Worker, transfer: ValueTransfer, wanted: int) -> int:
    results = transfer.results
    first = transfer.first
    stack = transfer.stack
    node = on_stack(Ids, NODE_IDS)
    stack.size = 0
    push_value(worker, stack, wanted)
    while stack.size and not worker.run.stop:
        height = stack.size
        value = Ids(stack.data + height)[-1]
        entry = entry_of(transfer.source, value)
        is_known = results[value - first] != 0
        for at in range(lesser(entry.detail >> 2, NODE_IDS) if entry.kind >= LIST else 0):
            part = node_of(transfer.source, value)[at]
            node[at] = results[part - first] if at < STRANDS and part >= first else part
            if part and not node[at] and not is_known:
                push_value(worker, stack, part)
        if stack.size == height:
            stack.size -= 4
            if not is_known:
                results[value - first] = transferred(worker, transfer, value, node)
    return results[wanted - first]


@inlined
def result_for(worker: Worker, transfer: ValueTransfer, value: int) -> int:
    known = transfer.results[value - transfer.first]
    return known if known else transfer_value(worker, transfer, value)


@kernel
def transfer_ids(worker: Worker, transfer: ValueTransfer, ids: Ids, count: int) -> None:
    """Replaces ids of the source by those of the worker's dictionary."""
    for at in range(count):
        if ids[at] >= transfer.first:
            ids[at] = result_for(worker, transfer, ids[at])
    free_buffer(transfer.stack)


@kernel
def partition_keys(worker: Worker, transfer: ValueTransfer, values: Words, count: int) -> None:
    """Replaces ids by numbers that are the same for equal values in every dictionary."""
    for at in range(count):
        value = canonical_id(worker, values[at])
        if value >= transfer.first:
            value = 1 << 32 | result_for(worker, transfer, value)
        values[at] = value
    free_buffer(transfer.stack)
