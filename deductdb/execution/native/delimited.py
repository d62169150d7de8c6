"""Finds the cells of delimited text, and leaves them where they are in its bytes."""

from array import array
from collections.abc import Sequence

from deductdb.execution.context import Context
from deductdb.execution.native import runtime
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import ValueDictionary, cell_starts, column_at
from deductdb.execution.native.jit.library import load_library
from deductdb.execution.native.jit.memory import Bytes, Ids, Words
from deductdb.execution.native.runtime.values.columns import (
    OVERRUN,
    count_cells,
    parse_integer_cells,
    split_cells,
)
from deductdb.execution.native.runtime.values.encoding import renumber
from deductdb.options import Options
from deductdb.storage.coded import DelimitedColumn
from deductdb.values.kinds import Value


def delimited_columns(lines: bytes, separator: int) -> list[DelimitedColumn]:
    """The columns of UTF-8 without quoting, or none if its lines differ in width or it is too long.

    Each line ends with a line feed. The separator is not zero.
    """
    if len(lines) >= 2**32:
        return []
    load_library(runtime)
    width = lines.count(separator, 0, lines.index(b"\n")) + 1
    text = lines + bytes(OVERRUN)
    padded = Bytes.inside(text)
    starts = array("I", [0]) * (count_cells(padded, len(lines), separator) + 1)
    if not split_cells(padded, len(lines), separator, width, Ids(starts.buffer_info()[0])):
        return []
    return [DelimitedColumn(text, starts, width, place) for place in range(width)]


def plain_integers(column: DelimitedColumn, signed: bool) -> "array[int] | None":
    """The cells as numbers, if each is a short decimal integer with no leading zero."""
    numbers = array("q", [0]) * len(column)
    text, out = Bytes.inside(column.text), Words(numbers.buffer_info()[0])
    return numbers if parse_integer_cells(text, cell_starts(column), signed, out) else None


def distinct_cells(columns: Sequence[DelimitedColumn]) -> list[Value]:
    """Each text of these columns once, in the order in which it first appears, row by row."""
    dictionary = ValueDictionary(0)
    width, rows = len(columns), len(columns[0])
    ids = Ids.new(width * rows)
    with ExecutionContext(dictionary, Context(Options(threads=1))) as execution:
        for place, column in enumerate(columns):
            dictionary.encode(execution.worker, column, column_at(ids + place, width, rows))
        execution.check()
    distinct, places = Ids.new(len(dictionary)), Ids.new(len(dictionary) + 1)
    count = renumber(column_at(ids, 1, width * rows), ids, distinct, places, 0)
    return dictionary.decode(column_at(distinct, 1, count))
