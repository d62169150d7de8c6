"""Each worker's queue of words on their way into its target, a map of sets.

Most of what a recursive rule derives repeats what it has just derived. That is merged here, in the
fastest cache, and the rest is added in bulk.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import count_bits
from deductdb.execution.native.runtime.adding import QUEUE_SIZE, add_changes
from deductdb.execution.native.runtime.buffers import LOW_HALF
from deductdb.execution.native.runtime.changes import Change, hint_for, same_word
from deductdb.execution.native.runtime.sets import Set, Sets, first_member, span_of, words_of
from deductdb.execution.native.runtime.worker import Worker, spend


@inlined
def empty_queue(worker: Worker) -> None:
    if worker.queued:
        add_changes(worker, Sets(worker.target), Change(worker.queue), worker.queued)
        worker.queued = 0


@inlined
def queue_word(worker: Worker, key: int, word: int) -> None:
    hint = hint_for(worker, key, word)
    queue = Change(worker.queue)
    earlier = hint[0] & QUEUE_SIZE - 1
    count = worker.queued
    if same_word(queue + earlier, key, word) & (earlier < count):
        (queue + earlier).word |= word
        return
    hint[0] = count
    (queue + count).key = key
    (queue + count).word = word
    worker.queued = count + 1
    if count + 1 == QUEUE_SIZE:
        empty_queue(worker)


@inlined
def queue_for_each(worker: Worker, keys: int, word: int) -> None:
    """`keys` is a word too."""
    bits = keys & LOW_HALF
    worker.fuel -= count_bits(bits)
    while bits:
        queue_word(worker, first_member(keys, bits), word)
        bits &= bits - 1


@kernel
def add_word(worker: Worker, key: int, word: int) -> None:
    worker.derived += count_bits(word & LOW_HALF)
    queue_word(worker, key, word)


@kernel
def add_set(worker: Worker, key: int, members: Set) -> bool:
    """Says whether to go on."""
    words = words_of(members)
    span = span_of(members)
    derived = 0
    for at in range(span):
        if words[at]:
            derived += count_bits(words[at] & LOW_HALF)
            queue_word(worker, key, words[at])
    worker.derived += derived
    return spend(worker, span)


@kernel
def add_for_word(worker: Worker, keys: int, word: int) -> None:
    worker.derived += count_bits(keys & LOW_HALF) * count_bits(word & LOW_HALF)
    queue_for_each(worker, keys, word)


@kernel
def add_for_set(worker: Worker, keys: Set, word: int) -> bool:
    """Says whether to go on."""
    words = words_of(keys)
    count = 0
    for at in range(span_of(keys)):
        count += count_bits(words[at] & LOW_HALF)
        queue_for_each(worker, words[at], word)
    worker.derived += count * count_bits(word & LOW_HALF)
    return spend(worker, 1)
