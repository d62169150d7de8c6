"""Refusing a first row that is data, or only the first of two headers."""

import re
from collections.abc import Sequence
from itertools import pairwise

from deductdb.errors import DataError
from deductdb.files import cells
from deductdb.files.cells import Grid
from deductdb.files.inference.header_signs import has_usual_names, is_only_a_name
from deductdb.files.inference.titles import MOST_TITLES
from deductdb.files.inference.top_rows import (
    Row,
    is_typed,
    names_typed_column,
    typed_columns,
)
from deductdb.files.options import setting

HEADER_HINT = (
    f"use {setting('header', False)} if it is data, "
    f"or {setting('header', True)} if it names the columns"
)

_CODE = re.compile(r"(?=.*[0-9@/])\w*[^\w\s]\S*")
_NUMBERED = re.compile(r"(\D+)\d+")


def check_is_header(grid: Grid, header: Row, data: Sequence[Row]) -> None:
    _check_no_later_header(grid, header, data)
    if len(data) > 2 and not any(map(is_typed, header.cells)):
        _check_no_second_header(grid, header, data[0], data[1:])
    if reason := _why_data(header, data):
        raise DataError(
            f"{grid.place}{header.line}: the first row looks like data, not a header: {reason}",
            hint=HEADER_HINT,
        )


def _check_no_later_header(grid: Grid, header: Row, data: Sequence[Row]) -> None:
    """Files that were joined repeat the header, and a title with commas may be as wide as it."""
    for row in data:
        if row.cells == header.cells and (len(row.cells) > 1 or has_usual_names(row.cells)):
            raise DataError(
                f"{grid.place}{row.line}: this row repeats the first, which may be a header",
                hint=f"remove it, or use {setting('header', False)} if both rows are data",
            )
    if has_usual_names(header.cells):
        return
    for count, (above, row) in enumerate(pairwise([header, *data[:MOST_TITLES]]), 1):
        below = data[count:]
        if not below or any(map(is_typed, row.cells)) or len(row.filled()) < len(below[0].filled()):
            continue
        starts_table = row.index > above.index + 1 and below[0].index == row.index + 1
        follows_prose = count == 1 and header.padded and not row.padded
        if (starts_table or follows_prose) and (
            has_usual_names(row.cells) or names_typed_column(row, below)
        ):
            raise DataError(
                f"{grid.place}{row.line}: this row looks like the header, below a title",
                hint=f"use {setting('skip', row.line - 1)} if it is, "
                f"or {setting('header', True)} if line {header.line} names the columns",
            )


def _check_no_second_header(grid: Grid, header: Row, second: Row, data: Sequence[Row]) -> None:
    """Names under a row of groups, or units under the names, would turn numbers into text."""
    typed, filled = typed_columns(len(header.cells), data), second.filled()
    above_typed = [column for column in filled if column in typed]
    if not above_typed or any(map(is_typed, second.cells)):
        return
    has_groups = any(column and not header.cell(column) for column in filled)
    has_units = filled == above_typed and len(filled) < len(data[0].filled())
    if has_groups or has_units:
        raise DataError(
            f"{grid.place}{second.line}: this row looks like a second header, "
            f"with {cells.text_of(second.cells[above_typed[0]])!r} above numbers",
            hint=f"use {setting('header', True)} if it is data, "
            f"{setting('skip', second.line - 1)} if it names the columns, or "
            f"{setting('skip', second.line)} and {setting('columns', ['a', 'b'])} to leave it out",
        )


def _why_data(header: Row, data: Sequence[Row]) -> str | None:
    for cell in filter(is_typed, header.cells):
        return f"{cell!r} is a number or a date"
    if names_typed_column(header, data):
        return None
    if len(header.filled()) > 1 and all(map(is_only_a_name, header.cells)):
        return None
    for cell in filter(None, map(header.cell, typed_columns(len(header.cells), data))):
        return f"{cell!r} stands for a missing value"
    below = {cell for row in data for cell in row.cells}
    for column, cell in enumerate(header.cells):
        if cell and cell in below and cells.EXACT not in cell:
            return f"{cell!r} is also a value further down"
        if (shape := _shape(cell)) and any(shape == _shape(row.cell(column)) for row in data):
            return f"{cells.text_of(cell)!r} has the form of the values below it"
        if column and not cell and any(row.cell(column) for row in data):
            return f"column {column + 1} has values but no name"
    return None


def _shape(cell: str) -> str | None:
    """What a code such as A-1 or u17 has in common with others of its kind."""
    if _CODE.fullmatch(cell):
        return re.sub(r"\w+", "w", cell)
    numbered = _NUMBERED.fullmatch(cell)
    return numbered[1] if numbered else None
