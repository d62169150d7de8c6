"""Titles and comments above a header."""

import re
from collections.abc import Sequence

from deductdb.errors import DataError
from deductdb.files import cells
from deductdb.files.cells import Grid
from deductdb.files.inference.top_rows import (
    Row,
    typed_columns,
)
from deductdb.files.options import setting

MOST_TITLES = 20

_COMMENT = re.compile(r"#[ #]")


def count_titles(rows: Sequence[Row]) -> int:
    """How many rows at the top are comments, or single cells above a wider table."""
    for count, row in enumerate(rows):
        if len(row.filled()) > 1 and not _is_comment(row, rows[-1]):
            start = min(other.filled()[0] for other in rows[count:])
            above = rows[count - 1]
            if count and above.filled() == [start + 1] and len(row.filled()) == 2:
                return count - 1  # The header of an unnamed index and one column.
            wide = sum(len(other.cells) > 1 for other in rows[count:])
            return count if 2 * wide >= len(rows) - count and count <= MOST_TITLES else 0
    return next((n for n, row in enumerate(rows) if not _COMMENT.match(row.cells[0])), 0)


def _is_comment(row: Row, last: Row) -> bool:
    """A row that starts with `# of parts` and fits the table belongs to it."""
    fits = len(row.filled()) == len(last.cells) and not row.padded
    return bool(_COMMENT.match(row.cells[0])) and not fits


def check_is_title(grid: Grid, title: Row, header: Row, data: Sequence[Row]) -> None:
    """A lone cell straight above rows of text may be the header of one column instead."""
    text = cells.text_of(title.cells[title.filled()[0]])
    plain_names = not header.padded and all(cell.isidentifier() for cell in header.cells if cell)
    if (
        (data and header.index > title.index + 1)
        or _COMMENT.match(text)
        or (" " in text and plain_names)
        or typed_columns(len(header.cells), data)
    ):
        return
    raise DataError(
        f"{grid.place}{header.line}: the row has {len(header.filled())} cells, "
        f"but the row above has only {text!r}",
        hint=f"use {setting('skip', header.line - 1)} if that is a title, {setting('skip', 0)} if "
        f"it is the header, or another separator for one column, as in {setting('separator', '|')}",
    )
