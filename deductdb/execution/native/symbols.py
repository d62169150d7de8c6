"""A symbol table: each text of many files once, with a number for it if that is asked for."""

from array import array
from collections.abc import Iterable, Sequence

from deductdb.execution.context import Context
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.delimited import DelimitedLines
from deductdb.execution.native.dictionary import InternedColumn, ValueDictionary, column_at
from deductdb.execution.native.jit.memory import Bytes, Ids
from deductdb.execution.native.runtime.values.columns import encode_cells
from deductdb.execution.native.runtime.values.dictionary import BYTES, TEXT
from deductdb.execution.native.runtime.values.encoding import renumber
from deductdb.execution.native.runtime.values.symbols import (
    SymbolNumbers,
    number_of_string,
    symbol_number,
)
from deductdb.options import Options
from deductdb.values.kinds import Value

_LOADING = Context(Options(threads=1))


class SymbolTable:
    def __init__(self) -> None:
        self.dictionary = ValueDictionary(0)

    def intern_cells(self, lines: DelimitedLines, place: int) -> "array[int]":
        """The ids of a column of UTF-8."""
        ids = array("I", [0]) * lines.rows
        with self.dictionary.lock, ExecutionContext(self.dictionary, _LOADING) as execution:
            into = column_at(Ids(ids.buffer_info()[0]), 1, lines.rows)
            encode_cells(execution.worker, lines.text, lines.starts(place), 1, into)
            execution.check()
        return ids

    def column(self, ids: "array[int]") -> InternedColumn:
        return InternedColumn(self.dictionary, ids)

    def intern_rows(self, columns: Sequence[Sequence[Value]]) -> Ids:
        """The ids of texts and bytes, row by row."""
        width, rows = len(columns), len(columns[0])
        ids = Ids.new(width * rows)
        with self.dictionary.lock, ExecutionContext(self.dictionary, _LOADING) as execution:
            for place, column in enumerate(columns):
                self.dictionary.encode(
                    execution.worker, column, column_at(ids + place, width, rows)
                )
            execution.check()
        return ids


class NumberedSymbols:
    """Numbers from 0 for the symbols of some tables, as they first appear row by row."""

    def __init__(self, table: SymbolTable, tables: Iterable[Sequence[Sequence[Value]]]) -> None:
        filled = [columns for columns in tables if columns and columns[0]]
        rows = [(table.intern_rows(each), len(each) * len(each[0])) for each in filled]
        self._dictionary = dictionary = table.dictionary
        self._ids, places = Ids.new(dictionary.native.size), Ids.new(dictionary.native.size)
        self.count = 0
        for ids, count in rows:
            self.count = renumber(column_at(ids, 1, count), ids, self._ids, places, self.count)
        self._native = SymbolNumbers.new().keeping(places)
        self._native.dictionary, self._native.places = dictionary.native, places

    def number(self, symbol: str | bytes) -> int | None:
        kind, data = (TEXT, symbol.encode()) if isinstance(symbol, str) else (BYTES, symbol)
        number = number_of_string(self._native, kind, Bytes.inside(data), len(data))
        return None if number < 0 else number

    def symbol(self, number: int) -> Value:
        return self._dictionary.stored(self._ids[number])

    def fast_path(self) -> tuple[int, int]:
        """For `number` as a function in rules."""
        return symbol_number.address, self._native.address
