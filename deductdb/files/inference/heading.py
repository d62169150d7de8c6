"""Finding the header among the first rows, without ever taking data for it in silence."""

from collections import Counter
from dataclasses import dataclass, replace

from deductdb.analysis.catalog import Doubt
from deductdb.errors import DataError
from deductdb.files import cells
from deductdb.files.cells import Block, Grid
from deductdb.files.decoding import ENCODING_HINT
from deductdb.files.inference.header_checks import HEADER_HINT, check_is_header
from deductdb.files.inference.header_signs import stands_apart
from deductdb.files.inference.titles import check_is_title, count_titles
from deductdb.files.inference.top_rows import (
    Row,
    names_typed_column,
    sample_rows,
)
from deductdb.files.options import FileOptions, setting


@dataclass(frozen=True, slots=True)
class Heading:
    names: tuple[str, ...]
    """One for each cell of a row. A column with no name has the empty one."""
    line: int
    rows: int
    """How many rows are above the data."""
    doubt: Doubt | None = None
    """The header may be data."""


def find_heading(top: Block, grid: Grid, options: FileOptions) -> Heading:
    rows = sample_rows(top, grid.separator)
    if not rows and options.columns:
        return Heading(options.columns, top.line, 0)
    if not rows:
        raise DataError(
            f"{grid.place}{top.line}: there are no rows, and no header to name the columns",
            hint=f"add a header, or use {setting('columns', ['a', 'b'])}",
        )
    if "\0" in "".join(rows[0].cells):
        raise DataError(
            f"{grid.place}{rows[0].line}: the first row holds a NUL character", hint=ENCODING_HINT
        )
    if options.header is False or options.columns and not options.header:
        return Heading(
            _given(options, grid, rows[0]) or ("",) * len(rows[0].cells), rows[0].line, 0
        )
    titles = count_titles(rows) if options.skip is None else 0
    header, data = rows[titles], rows[titles + 1 :]
    if options.header is None:
        check_is_header(grid, header, data)
    if titles and not options.header:
        check_is_title(grid, rows[titles - 1], header, data)
    names = _given(options, grid, header) or tuple(map(cells.text_of, header.cells))
    for name, count in Counter(names).items():
        if name and count > 1:
            raise DataError(
                f"{grid.place}{header.line}: {count} columns are named {name!r}",
                hint=f"name them with {setting('columns', ['a', 'b'])}, and add "
                f"{setting('header', True)} if that row is a header",
            )
    heading = Heading(names, header.line, header.index + 1)
    if options.header or names_typed_column(header, data):
        return heading
    if stands_apart(header.cells, [row.cells for row in data]):
        return heading
    doubt = Doubt(
        f"{grid.place}{header.line}: the first row ({', '.join(names)}) looks like the rows below "
        "it, but is taken to name the columns",
        HEADER_HINT,
    )
    return replace(heading, doubt=doubt)


def _given(options: FileOptions, grid: Grid, row: Row) -> tuple[str, ...]:
    count = len(options.columns)
    if count and not row.filled()[-1] < count <= len(row.cells):
        raise DataError(
            f"{grid.place}{row.line}: the row has {len(row.cells)} cells, "
            f"but {count} columns are named",
            hint=f"name every column in {setting('columns', list(options.columns))}",
        )
    return options.columns
