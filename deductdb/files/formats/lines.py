"""How rows become lines of text, described so that an executor can assemble them by itself."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple

Column = list[Any]
Speller = Callable[[Column], Column]
"""Gives the text of each value, whatever its neighbours are. A number may stand for its `str`."""


class LineLayout(NamedTuple):
    marks: Sequence[str]
    """The text before each cell, and then that after the last."""
    spellers: Sequence[Speller]
    plain_integers: Collection[int] = ()
    """The columns whose spellers write an integer as `str` does, and need not be asked."""
    null_line: str | None = None
    """The line for a row of nothing but nulls, if it is not like the others."""
    plain_texts: Collection[int] = ()
    """The columns whose spellers leave a text as it is."""

    def lines(self, rows: Sequence[tuple[Any, ...]]) -> str:
        nulls = (None,) * len(self.spellers)
        pieces, start = list[str](), 0
        if self.null_line is not None and nulls in rows:
            for place in (place for place, row in enumerate(rows) if row == nulls):
                pieces += self._filled(rows[start:place]), self.null_line
                start = place + 1
        return "".join([*pieces, self._filled(rows[start:])])

    def _filled(self, rows: Sequence[tuple[Any, ...]]) -> str:
        if not rows:
            return ""
        template = "%s".join(mark.replace("%", "%%") for mark in self.marks)
        pairs = zip(self.spellers, columns_of_rows(rows), strict=True)
        return filled(template, [spell(column) for spell, column in pairs])


def columns_of_rows(rows: Sequence[tuple[Any, ...]]) -> list[Column]:
    flat, width = list(chain.from_iterable(rows)), len(rows[0])
    return [flat[start::width] for start in range(width)]


def filled(template: str, columns: Sequence[Column]) -> str:
    """The template once for each row, with a `%s` for each column."""
    flat: list[object] = [None] * (len(columns) * len(columns[0]))
    for start, column in enumerate(columns):
        flat[start :: len(columns)] = column
    return (template * len(columns[0])) % tuple(flat)
