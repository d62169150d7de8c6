"""Numbers the rows of an answer, and finds them in others, without a Python object for each."""

from array import array
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import repeat
from typing import Any

import numpy as np

from deductdb.execution.answer import Answer
from deductdb.markov.arrays import Array, row_ids
from deductdb.storage.coded import CodedColumn
from deductdb.values.compare import canonical, sort_key
from deductdb.values.kinds import Row, Value

ABSENT = -1


class RowRanks:
    """On the first `width` columns, which must tell the rows apart. Null equals null."""

    def __init__(self, rows: Answer, width: int) -> None:
        self._columns = [CodedColumn(*rows.coded_column(place)) for place in range(width)]
        self._orders = [_order(column.values) for column in self._columns]
        self._ranked = list(map(_ranked, self._columns, self._orders))
        self.ranks = row_ids(self._ranked, len(rows))
        """The place of each row in their order, which no executor or thread changes."""

    def find(self, rows: Answer, places: Iterable[int]) -> Array:
        """For each row, the rank of the one that has the values in these columns, or `ABSENT`."""
        size = len(self.ranks)
        columns = (CodedColumn(*rows.coded_column(place)) for place in places)
        pairs = zip(self._ranked, map(_ranked, columns, self._orders), strict=True)
        ids = row_ids(list(map(np.concatenate, pairs)), size + len(rows))
        ranks = np.full(len(ids), ABSENT)
        ranks[ids[:size]] = self.ranks
        found: Array = ranks[ids[size:]]
        return found

    def row(self, rank: int) -> Row:
        place = int((self.ranks == rank).argmax())
        return tuple(column[place] for column in self._columns)

    def columns(self, chosen: Array | slice = slice(None)) -> list[Sequence[Value]]:
        return [
            CodedColumn(array("I", _codes(column)[chosen].tobytes()), column.values)
            for column in self._columns
        ]


def _codes(column: CodedColumn) -> Array:
    return np.frombuffer(column.codes, np.uint32)


def _hashable(values: Sequence[Value]) -> Iterable[Value]:
    """Python's numbers are equal as ours are, except that its 0.1 is not the decimal 0.1."""
    return map(canonical, values) if Decimal in set(map(type, values)) else values


def _order(values: Sequence[Value]) -> dict[Value, int]:
    distinct: list[Any] = list(set(_hashable(values)))
    try:
        distinct.sort()
    except TypeError:
        distinct.sort(key=sort_key)
    return dict(zip(distinct, range(len(distinct)), strict=True))


def _ranked(column: CodedColumn, order: dict[Value, int]) -> Array:
    """The place of each cell in the order. One that is not in it comes last."""
    places = map(order.get, _hashable(column.values), repeat(len(order)))
    ranked: Array = np.fromiter(places, np.int64, len(column.values))[_codes(column)]
    return ranked
