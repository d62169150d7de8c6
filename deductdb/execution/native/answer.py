"""Answers that stay as dictionary ids until they are read."""

from array import array
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from deductdb.analysis.window import SortColumn, Window
from deductdb.execution.answer import Answer
from deductdb.execution.context import Context
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import ValueDictionary, column_at
from deductdb.execution.native.jit.memory import Ids
from deductdb.execution.native.relations import Relation
from deductdb.execution.native.sorting import apply_window
from deductdb.options import Options
from deductdb.values.kinds import Row, Value

if TYPE_CHECKING:
    from deductdb.files.formats.lines import LineLayout

_FEWEST_FOR_BULK = 500
"""Fewer rows are sorted and written sooner as Python objects."""
_READING = Context(Options(threads=1))


class NativeAnswer(Answer):
    def __init__(self, relation: Relation, dictionary: ValueDictionary) -> None:
        self._relation = relation
        self._dictionary = dictionary
        self._width = self._shown = len(relation.may_hold_floats)

    def __len__(self) -> int:
        return len(self._relation)

    def leading(self, count: int) -> Answer:
        narrower = NativeAnswer(self._relation, self._dictionary)
        narrower._shown = count
        return narrower

    def _chunks(self) -> Iterator[tuple[Ids, int]]:
        with ExecutionContext(self._dictionary, _READING) as execution:
            yield from self._relation.chunks(execution)

    def batches(self) -> Iterator[Sequence[Row]]:
        return (self._rows(ids, count) for ids, count in self._chunks())

    def _rows(self, ids: Ids, count: int) -> Sequence[Row]:
        columns = [
            self._dictionary.decode(column_at(ids + at, self._width, count))
            for at in range(self._shown)
        ]
        return list(zip(*columns, strict=True)) if columns else [()] * count

    def coded_column(self, index: int) -> tuple["array[int]", Sequence[Value]]:
        from deductdb.execution.native.coding import Numbering

        codes, values = array("I", [0]) * len(self), list[Value]()
        numbering, into = Numbering(self._dictionary), Ids(codes.buffer_info()[0])
        for ids, count in self._chunks():
            new = numbering.add(column_at(ids + index, self._width, count), into)
            values += self._dictionary.decode(new) if new.count else ()
            into += count
        return codes, values

    def sorted(self) -> Answer:
        # Machine code would call Python for every comparison of decimals.
        has_decimals = self._dictionary.has_decimals and any(self._relation.may_hold_floats)
        if len(self) < _FEWEST_FOR_BULK or has_decimals:
            return super().sorted()
        window = Window(self._width, keys=tuple(map(SortColumn, range(self._width))))
        with self._dictionary.lock, ExecutionContext(self._dictionary, _READING) as execution:
            rows = self._relation.as_rows(execution)
            result = apply_window(execution, rows, window, (0, len(self)), nulls_first=True)
        return NativeAnswer(result, self._dictionary).leading(self._shown)

    def lines(self, layout: "LineLayout") -> Iterator[str]:
        if len(self) < _FEWEST_FOR_BULK:
            yield from super().lines(layout)
            return
        from deductdb.execution.native.coding import LineWriter

        writer = LineWriter(self._dictionary, layout, self._width)
        for ids, count in self._chunks():
            writer.take(ids, count)
            if layout.null_line is not None and writer.has_null_row():
                yield layout.lines(self._rows(ids, count))
            else:
                yield from writer.lines()
