"""Finds the header among a file's first rows.

The first row below any comments and titles is the header. It is taken in silence if it stands out
from the rows below, refused if it looks like one of them, and otherwise taken with a warning.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from deductdb.analysis.catalog import PendingWarning
from deductdb.errors import DataError
from deductdb.files import cells
from deductdb.files.cells import MISSING, Grid
from deductdb.files.inference.dates import is_date
from deductdb.files.inference.numbers import looks_numeric
from deductdb.files.options import FileOptions, columns_setting, setting
from deductdb.immutable import immutable

_MOST_TITLES = 20
_MANY_ROWS = 10
_TYPED_ROWS = 100
_DIGITS = re.compile("[0-9]+")
_ONE_WORD = re.compile(r"[^\W\d][\w.-]*")


@immutable
class SampleRow:
    index: int
    line: int
    cells: list[str]
    is_prose: bool
    """A space follows a separator."""

    def text(self, column: int) -> str:
        return cells.text_of(self.cells[column]) if column < len(self.cells) else ""

    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell]


Sample = Sequence[SampleRow]


def find_header(
    rows: Sample, comment: SampleRow | None, grid: Grid, options: FileOptions
) -> tuple[SampleRow, PendingWarning | None]:
    """The row of names, which are empty if the file has none. The data starts after its index."""
    nameless = replace(rows[0], index=rows[0].index - 1, cells=[""] * len(rows[0].cells))
    if options.headerless:
        return nameless, None
    titles = _count_titles(rows) if options.skip is None else 0
    first, data = rows[titles], rows[titles + 1 :]
    reason = _why_data(first, data)
    is_certain = not reason and _stands_out(first, data)
    header = replace(first, cells=_without_mark(first.cells))
    as_data = setting("header", False)
    if len(rows[0].cells) != len(first.cells):
        as_data += f" and {setting('skip', first.line - 1)}"
    hint = f"use {as_data} if it is data, or {setting('header', True)} if it names the columns"

    if comment and not is_certain and (names := _names_in(comment, first, grid, bool(reason))):
        header, is_certain = replace(nameless, line=comment.line, cells=names), bool(reason)
        hint = f"use {setting('header', True)} if it does, or else {setting('skip', comment.line)}"
    elif not options.header:
        is_edge_list = grid.separator == " " or grid.separator == "\t" and comment
        has_attributes = cells.ATTRIBUTES.fullmatch(rows[0].cells[-1])
        if is_edge_list and (has_attributes or all(map(looks_numeric, rows[0].cells))):
            return nameless, None
        _refuse_later_header(grid, first, data)
        if reason:
            problem = f"the first row looks like data, not a header: {reason}"
            raise DataError(f"{grid.place}{first.line}: {problem}", hint=hint)
        if titles and not is_certain:
            _refuse_unclear_title(grid, rows[titles - 1], first)
    if is_certain or options.header:
        return header, None
    shown = ", ".join(map(cells.text_of, header.cells))
    message = f"{grid.place}{header.line}: the first row ({shown}) is taken to name the columns"
    return header, PendingWarning(message, hint)


def is_typed(cell: str) -> bool:
    return looks_numeric(cell) or is_date(cell)


def typed_columns(width: int, rows: Sample) -> list[int]:
    """The columns that hold numbers or dates, and nothing else but missing values."""

    def holds(column: int) -> bool:
        values = (text for row in rows if not MISSING.fullmatch(text := row.text(column)))
        return is_typed(next(values, "")) and all(map(is_typed, values))

    return list(filter(holds, range(width)))


def _words_above_numbers(row: SampleRow, below: Sample) -> int:
    names = map(row.text, typed_columns(len(row.cells), below[:_TYPED_ROWS]))
    words = (name for name in names if any(map(str.isalpha, name)) or name in cells.COMMENT_MARKS)
    return sum(not is_typed(word) and not MISSING.fullmatch(word) for word in words)


def _stands_out(first: SampleRow, data: Sample) -> bool:
    def is_unique(column: int) -> bool:
        name, below = first.text(column), [text for row in data if (text := row.text(column))]
        lacks_digit = not _DIGITS.search(name) and all(map(_DIGITS.search, below))
        has_capital = name[0].isupper() and not any(text[0].isupper() for text in below)
        return (
            has_capital and name.casefold() not in values or lacks_digit and len(data) >= _MANY_ROWS
        )

    values = {cell.casefold() for row in data for cell in row.cells}
    filled = first.filled()
    is_table = bool(data) and len(filled) > 1
    return is_table and all(map(is_unique, filled)) or _words_above_numbers(first, data) > 0


def _why_data(first: SampleRow, data: Sample) -> str | None:
    for cell in filter(is_typed, first.cells):
        return f"{cell!r} is a number or a date"
    if _words_above_numbers(first, data):
        return None
    values = _DIGITS.sub("0", "\n".join(cell for row in data for cell in row.cells)).split("\n")
    for column, cell in enumerate(first.cells):
        if cell and _DIGITS.sub("0", cell) in values:
            return f"{cells.text_of(cell)!r} is like a value further down"
        if column and MISSING.fullmatch(cell) and any(row.text(column) for row in data):
            return f"column {column + 1} has values but no name"
    return None


def _names_in(comment: SampleRow, first: SampleRow, grid: Grid, above_data: bool) -> list[str]:
    """The names in a comment that has one for each column."""
    names, may_be_prose = comment.cells, comment.is_prose or len(comment.cells) == 1
    if grid.separator == " " or grid.separator == "\t" and len(names) == 1:
        names, may_be_prose = " ".join(names).lstrip("#%").split(), True
    names = _without_mark(names)
    if may_be_prose and not (above_data and all(map(_ONE_WORD.fullmatch, names))):
        return []
    fits = len(set(names) - {""}) == len(names) == len(first.cells)
    return names if fits and not any(map(is_typed, names)) else []


def _without_mark(names: list[str]) -> list[str]:
    """`# source` names the column `source`, but `# of parts` is a name as it stands."""
    word = names[0].lstrip("#% ")
    return [word, *names[1:]] if _ONE_WORD.fullmatch(word) and word not in names else names


def _count_titles(rows: Sample) -> int:
    """How many rows at the top are single cells above a wider table."""
    count = next((n for n, row in enumerate(rows) if len(row.filled()) > 1), 0)
    start = min(row.filled()[0] for row in rows[count:]) if count else 0
    if count and rows[count - 1].filled() == [start + 1] and len(rows[count].filled()) == 2:
        return count - 1  # The header of an unnamed index and one column.
    wide = sum(len(row.cells) > 1 for row in rows[count:])
    return count if 2 * wide >= len(rows) - count and count <= _MOST_TITLES else 0


def _refuse_unclear_title(grid: Grid, title: SampleRow, first: SampleRow) -> None:
    """A lone cell straight above rows of text may be the header of one column instead."""
    if first.index == title.index + 1 and len(title.cells) == 1 and first.is_prose:
        raise DataError(
            f"{grid.place}{first.line}: the row has more cells than {title.text(0)!r} above it",
            hint=f"use {setting('skip', title.line)} if that is a title, or "
            f"{setting('separator', ';' if grid.separator == '|' else '|')} for one column",
        )


def _refuse_later_header(grid: Grid, first: SampleRow, data: Sample) -> None:
    """Joined files repeat the header. A title with commas, or a row of groups, may be above it."""
    for row in data:
        if row.cells == first.cells and len(row.cells) > 1 and not all(map(is_typed, row.cells)):
            raise DataError(
                f"{grid.place}{row.line}: this row repeats the first, which may be a header",
                hint=f"remove it, or use {setting('header', False)} if both rows are data",
            )
    if len(data) < 2 or any(map(is_typed, first.cells + data[0].cells)):
        return
    second, words = data[0], _words_above_numbers(data[0], data[1:])
    is_apart = second.index > first.index + 1 and data[1].index == second.index + 1
    is_unlike = len(data) > 2 and (words > 1 or first.filled() != second.filled())
    follows_prose = first.is_prose and not second.is_prose and not data[1].is_prose
    if words and (is_apart or is_unlike) or follows_prose:
        raise DataError(
            f"{grid.place}{second.line}: this row looks like a header, below line {first.line}",
            hint=f"use {setting('skip', second.line - 1)} if it names the columns, "
            f"{setting('header', True)} if it is data, or {setting('skip', second.line)} and "
            f"{columns_setting(len(second.cells))} to leave out both rows",
        )
