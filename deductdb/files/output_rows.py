"""An answer on its way to a file: sorted if it is short, and with its values as Python's."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, Protocol

from deductdb.analysis.catalog import ColumnType
from deductdb.files.formats.lines import Column, LineLayout, Speller
from deductdb.values.convert import CONVERTED_TYPES, from_rows, from_value
from deductdb.values.kinds import Row, Value

MOST_SORTED = 100_000


class HeldRows(Protocol):
    """The rows as an executor holds them. `execution.answer` describes the methods."""

    def __len__(self) -> int: ...

    def batches(self) -> Iterator[Sequence[Row]]: ...

    def coded_column(self, index: int) -> tuple[Sequence[int], Sequence[Value]]: ...

    def sorted(self) -> "HeldRows": ...

    def lines(self, layout: LineLayout) -> Iterator[str]: ...


class OutputRows:
    """Iterating gives batches. Few rows are sorted, so that output is the same on every run."""

    def __init__(self, held: HeldRows, types: Sequence[ColumnType], ordered: bool) -> None:
        self._sorts = not ordered and len(held) <= MOST_SORTED
        self.held = held.sorted() if self._sorts else held
        self._types = types

    def __iter__(self) -> Iterator[Sequence[tuple[Any, ...]]]:
        batches = (from_rows(batch, self._types) for batch in self.held.batches())
        return iter([list(chain.from_iterable(batches))]) if self._sorts else batches

    def lines(self, layout: LineLayout) -> Iterator[str]:
        spellers = [
            partial(_spell_converted, spell, kind) if kind in CONVERTED_TYPES else spell
            for spell, kind in zip(layout.spellers, self._types, strict=True)
        ]
        plain = [at for at in layout.plain_integers if self._types[at] not in CONVERTED_TYPES]
        return self.held.lines(layout._replace(spellers=spellers, plain_integers=plain))


def _spell_converted(spell: Speller, kind: ColumnType, values: Column) -> Column:
    return spell([from_value(value, kind) for value in values])
