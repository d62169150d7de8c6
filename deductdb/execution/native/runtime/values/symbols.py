"""Finds the numbers of texts in a symbol table, which is a dictionary that no longer changes."""

from deductdb.execution.native.jit.function import kernel
from deductdb.execution.native.jit.memory import Bytes, Ids, Struct, Words
from deductdb.execution.native.runtime.values.arithmetic import kind_at
from deductdb.execution.native.runtime.values.dictionary import (
    INTEGER,
    TEXT,
    Cell,
    Dictionary,
    digest_of_string,
    fill,
    find_value,
)
from deductdb.execution.native.runtime.values.text import size_at, text_at
from deductdb.execution.native.runtime.worker import Worker


class SymbolNumbers(Struct):
    dictionary: Dictionary
    places: Ids
    """For each id, one more than its number."""


@kernel
def number_of_string(symbols: SymbolNumbers, kind: int, start: Bytes, size: int) -> int:
    """Negative if it has none."""
    if not symbols.dictionary.table.slots:
        return -1
    digest = digest_of_string(start, size)
    found = find_value(symbols.dictionary, digest, kind, start.address, size)
    return symbols.places[found] - 1 if found > 0 else -1


@kernel
def symbol_number(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    """A fast path, for which the address of the numbers follows the operands."""
    if count != 1 or kind_at(operands, 0) != TEXT:
        return False
    symbols = SymbolNumbers(operands[count])
    size = size_at(worker, operands, 0)
    number = number_of_string(symbols, TEXT, text_at(worker, operands, 0), size)
    return number >= 0 and fill(out, INTEGER, number)
