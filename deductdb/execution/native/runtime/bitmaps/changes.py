"""Arrays of changes to a bitmap map, and how they are merged and sorted."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import unsigned_shift
from deductdb.execution.native.jit.memory import Ids, Struct, Words
from deductdb.execution.native.runtime.buffers import GOLDEN, LOW_HALF
from deductdb.execution.native.runtime.worker import Worker

HINT_BITS = 12


class Change(Struct):
    """A word of members to add to the bitmap of a key: up to 32 pairs."""

    key: int
    word: int


@inlined
def hint_for(worker: Worker, key: int, word: int) -> Ids:
    """The entry of a direct-mapped cache that says where a change to this key and block last went.

    Entries are never cleared, so the caller checks what it finds there.
    """
    spread = unsigned_shift(key * GOLDEN, 64 - HINT_BITS)
    return worker.hints + (spread + (word >> 32) & (1 << HINT_BITS) - 1)


@inlined
def same_word(change: Change, key: int, word: int) -> bool:
    return change.key ^ key | (change.word ^ word) >> 32 == 0


@inlined
def merge_changes(worker: Worker, changes: Change, count: int) -> None:
    """Moves the bits of a change to an earlier one of the same word, where a hint finds that."""
    for number in range(count):
        change = changes + number
        hint = hint_for(worker, change.key, change.word)
        if hint[0] < number and same_word(changes + hint[0], change.key, change.word):
            (changes + hint[0]).word |= change.word
            change.word &= ~LOW_HALF
        else:
            hint[0] = number


@kernel
def count_into_bins(bins: Words, bin_count: int, shift: int, changes: Change, count: int) -> None:
    """The first half of a counting sort by some bits of the key."""
    for number in range(bin_count):
        bins[number] = 0
    for number in range(count):
        bins[(changes + number).key >> shift & bin_count - 1] += 1


@kernel
def copy_into_bins(
    bins: Words, bin_count: int, shift: int, changes: Change, count: int, out: Change
) -> None:
    """The second half of the counting sort. `bins` holds the start of each bin."""
    for number in range(count):
        key = (changes + number).key
        word = (changes + number).word
        at = bins[key >> shift & bin_count - 1]
        bins[key >> shift & bin_count - 1] = at + 1
        (out + at).key = key
        (out + at).word = word
