"""The first rows of a file, among which its header is looked for."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from deductdb.files import cells
from deductdb.files.cells import Block
from deductdb.files.inference.dates import is_date
from deductdb.files.inference.numbers import looks_numeric

SAMPLE_ROWS = 1000

_MISSING = re.compile(r"(?i)#?n/?a|nan|null|none|unknown|tbd|\\N|[-–?]+")


@dataclass(frozen=True, slots=True)
class Row:
    index: int
    line: int
    cells: list[str]
    padded: bool

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell]


def sample_rows(top: Block, separator: str) -> list[Row]:
    """The first rows that are not blank."""
    rows: list[Row] = []
    for index, (line, text) in enumerate(zip(top.lines(), top.rows(), strict=False)):
        row = [cells.restore(cell.strip(), separator) for cell in text.split(separator)]
        row = ["" if cell == cells.EMPTY else cell for cell in row]
        if any(row):
            rows.append(Row(index, line, row, padded=f"{separator} " in text))
        if len(rows) == SAMPLE_ROWS:
            break
    return rows


def is_typed(cell: str) -> bool:
    return looks_numeric(cell) or is_date(cell)


def typed_columns(width: int, data: Sequence[Row]) -> list[int]:
    """The columns that hold numbers or dates, and nothing else."""
    return [column for column in range(width) if _are_typed(row.cell(column) for row in data)]


def _are_typed(column: Iterable[str]) -> bool:
    values = (cell for cell in column if cell and not _MISSING.fullmatch(cell))
    return is_typed(next(values, "")) and all(map(is_typed, values))


def names_typed_column(header: Row, data: Sequence[Row]) -> bool:
    names = map(header.cell, typed_columns(len(header.cells), data))
    return any(name and not is_typed(name) and not _MISSING.fullmatch(name) for name in names)
