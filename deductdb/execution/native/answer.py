"""Answers that stay as dictionary ids until they are read."""

from array import array
from collections.abc import Iterator, Sequence

from deductdb.execution.answer import Answer
from deductdb.execution.context import Context
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import ValueDictionary, column_at
from deductdb.execution.native.jit.memory import Ids
from deductdb.execution.native.relations import Relation
from deductdb.execution.native.runtime.values.encoding import renumber
from deductdb.options import Options
from deductdb.values.kinds import Row, Value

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
        width = self._width
        for ids, count in self._chunks():
            columns = [
                self._dictionary.decode(column_at(ids + at, width, count))
                for at in range(self._shown)
            ]
            yield list(zip(*columns, strict=True)) if columns else [()] * count

    def coded_column(self, index: int) -> tuple["array[int]", Sequence[Value]]:
        codes = array("I", [0]) * len(self)
        id_count = self._dictionary.native.size
        distinct, places = Ids.new(min(len(self), id_count)), Ids.new(id_count)
        into = Ids(codes.buffer_info()[0])
        found = 0
        for ids, count in self._chunks():
            found = renumber(
                column_at(ids + index, self._width, count), into, distinct, places, found
            )
            into += count
        return codes, self._dictionary.decode(column_at(distinct, 1, found))
