"""Reading a sheet of an xlsx workbook, as the rows that its CSV export would have."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from deductdb.errors import DataError
from deductdb.files import cells
from deductdb.files.cells import Grid, TextBlock
from deductdb.files.options import FileOptions, library_errors, setting

_SEPARATOR = "\t"
_BLOCK_ROWS = 1000
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)["']""")
_PADDED_CODE = re.compile("00+")
_ESCAPED = re.compile("_x(00[0-9A-F]{2})_")


def read_sheet(path: Path, options: FileOptions, resources: ExitStack) -> Grid:
    resources.enter_context(library_errors(path, "xlsx"))
    resources.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module="openpyxl")
    sheet = _choose_sheet(path, _open(path, resources, formulas=False), options.sheet)
    place = f"{path}: sheet {sheet.title}, row "
    formulas = _formula_rows(path, sheet.title, resources)
    rows = (_row(row, options.decimal or ".", formulas, place) for row in _rows(sheet))
    lines = islice(_fill_merged(rows, _merged_ranges(sheet)), options.skip, None)
    return Grid(place, _SEPARATOR, _blocks(lines, (options.skip or 0) + 1), is_sheet=True)


def _open(path: Path, resources: ExitStack, formulas: bool) -> Any:
    import openpyxl

    file = resources.enter_context(path.open("rb"))
    book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
    return resources.enter_context(closing(book))


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # The size that a sheet states is often wrong.
    yield from sheet.iter_rows()


def _width(sheet: Any) -> int:
    top = islice(_rows(sheet), 100)
    return max((sum(cell.value is not None for cell in row) for row in top), default=0)


def _choose_sheet(path: Path, book: Any, name: str | None) -> Any:
    """The first sheet that shows anything, unless it looks like notes before the table."""
    sheets = book.worksheets
    hint = f"choose among {', '.join(sheet.title for sheet in sheets)}, as in "
    hint += setting("sheet", max(sheets, key=_width).title)
    if name is not None:
        for sheet in sheets:
            if sheet.title.casefold() == name.casefold():
                return sheet
        raise DataError(f"{path}: there is no sheet {name!r}", hint=hint)
    shown = (sheet for sheet in sheets if sheet.sheet_state == "visible" and _width(sheet))
    first = next(shown, sheets[0])
    if _width(first) == 1 and any(_width(sheet) > 1 for sheet in shown):
        raise DataError(f"{path}: cannot tell which sheet holds the table", hint=hint)
    return first


def _formula_rows(path: Path, title: str, resources: ExitStack) -> Iterator[tuple[int, Any]]:
    """The sheet once more, with formulas for values. It is opened only if it is read."""
    yield from enumerate(_rows(_open(path, resources, formulas=True)[title]), 1)


def _row(row: Any, decimal: str, formulas: Iterator[tuple[int, Any]], place: str) -> list[str]:
    unsaved = [c for c in row if c.value is None and c.data_type == "n" and hasattr(c, "row")]
    if unsaved:
        written = next(again for number, again in formulas if number == unsaved[0].row)
        for cell in unsaved:
            if written[cell.column - 1].data_type == "f":
                raise DataError(
                    f"{place}{cell.row}: the formula in {cell.coordinate} has no saved value",
                    hint="open the workbook in a spreadsheet program and save it",
                )
    return [cells.escape(_cell_text(cell, decimal), _SEPARATOR) for cell in row]


def _merged_ranges(sheet: Any) -> list[tuple[int, int, int, int]]:
    """The first column and row of each, then the last. A streamed sheet does not list them."""
    from openpyxl.utils import range_boundaries

    found, text = set(), b""
    with sheet._get_source() as source:
        while piece := source.read(2**20):
            text = text[-100:] + piece
            found.update(_MERGED.findall(text))
    return [range_boundaries(cell_range.decode()) for cell_range in found]


def _fill_merged(
    rows: Iterator[list[str]], ranges: list[tuple[int, int, int, int]]
) -> Iterator[str]:
    """Each row as text, with a merged cell's value in every row and column that it covers."""
    waiting = sorted(ranges, key=lambda bounds: -bounds[1])
    active: list[tuple[int, int, int, str]] = []
    for number, row in enumerate(rows, 1):
        active = [merged for merged in active if merged[2] >= number]
        while waiting and waiting[-1][1] <= number:
            left, _, right, bottom = waiting.pop()
            active.append((left - 1, right, bottom, "".join(row[left - 1 : left])))
        # A cell that is alone in its row is a title, which stays one cell.
        is_title = len(active) == 1 and not any(row[: active[0][0]] + row[active[0][1] :])
        for start, end, _, value in () if is_title else active:
            row += [""] * (end - len(row))
            row[start:end] = [value] * (end - start)
        yield _SEPARATOR.join(row).rstrip(_SEPARATOR)


def _cell_text(cell: Any, decimal: str) -> str:
    value = cell.value
    if value is None and not hasattr(cell, "row"):
        return ""
    if value is None or isinstance(value, str):
        text = _ESCAPED.sub(lambda code: chr(int(code[1], 16)), value or "")
        if cell.style_array.quotePrefix:
            return cells.exact(text)
        return cells.exact(text.strip()) if cell.number_format == "@" and text.strip() else text
    if cell.number_format == "@" and type(value) in (int, float):
        return cells.exact(str(value))
    if isinstance(value, int) and _PADDED_CODE.fullmatch(cell.number_format or ""):
        return f"{value:0{len(cell.number_format)}}"
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float):
        return repr(value).replace(".", decimal)
    is_day = isinstance(value, datetime) and value.time() == time()
    return str(value.date() if is_day and "h" not in cell.number_format.lower() else value)


def _blocks(rows: Iterator[str], line: int) -> Iterator[TextBlock]:
    while batch := list(islice(rows, _BLOCK_ROWS)):
        marks = max(row.count(_SEPARATOR) for row in batch)
        padded = (row + _SEPARATOR * (marks - row.count(_SEPARATOR)) + "\n" for row in batch)
        yield TextBlock("".join(padded), line, physical=False)
        line += len(batch)
