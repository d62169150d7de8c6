"""Turns a grid's rows into columns, without its comments, blank rows, stray spaces and footer."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, islice, takewhile

from deductdb.analysis.catalog import PendingWarning
from deductdb.errors import DataError
from deductdb.files import cells
from deductdb.files.cells import Grid, TextBlock
from deductdb.files.csv.tokenizer import split_columns
from deductdb.files.decoding import ENCODING_HINT
from deductdb.files.inference.header import SampleRow, find_header, is_typed, typed_columns
from deductdb.files.inference.store import (
    TEXT_BEFORE_SPLITTER,
    CellStore,
    SplitColumn,
    Splitter,
    SplitterFactory,
)
from deductdb.files.options import FileOptions, columns_setting, setting
from deductdb.spool import Spool

ColumnBatch = tuple[list[str], Sequence[int]]
"""Each column's cells, joined by line feeds, and the line of each row."""

_SAMPLE_ROWS = 1000
_MARKED_LINE = re.compile(r"\n *[#%]")
_SPACED_MARK = re.compile(r"[#%]+\s|[#%]{2,}$")


class _Comments:
    """A line that starts with # or % is a comment, unless it fits the table as a row."""

    def __init__(self, rows: Sequence[SampleRow], grid: Grid, options: FileOptions) -> None:
        self._grid, self._options, self._warned = grid, options, False
        plain = [row for row in rows if not row.cells[0].startswith(cells.COMMENT_MARKS)] or rows
        data = plain[len(plain) // 2 :][:20]  # Clear of any title and header.
        widths = Counter(len(row.cells) for row in data)
        self._width = max(widths, key=lambda width: (widths[width], width), default=0)
        self._last = max((row.filled()[-1] for row in data), default=0)
        self._typed = typed_columns(self._width, data)

    def is_comment(self, row: SampleRow, at_top: bool) -> bool:
        first, is_spaced = row.cells[0], self._grid.separator == " "
        if not first.startswith(cells.COMMENT_MARKS) or cells.LINE_FEED in "".join(row.cells):
            return False
        if self._options.comments is not None:
            return self._options.comments
        fits = len(row.cells) == self._width or row.filled()[-1] == self._last
        if not _SPACED_MARK.match(first) and not (is_spaced and not first.strip("#%")):
            is_words = not any(map(str.isdigit, "".join(row.cells)))
            is_misfit = not fits and (at_top or is_spaced or len(row.cells) == 1)
            return is_misfit or is_words and len(self._typed) == self._width > 1
        fits &= all(is_typed(text) for text in map(row.text, self._typed) if text)
        if not fits or len(row.filled()) == 1 < self._width:
            return True
        if at_top and not self._options.headerless or (at_top or is_spaced) and not self._typed:
            return True
        if not self._warned:
            self._warned = True
            PendingWarning(
                f"{self._grid.place}{row.line}: this line starts with {first[0]}, "
                "but fits the table and is taken as a row",
                f"use {setting('comments', True)} if every such line is a comment, "
                f"or {setting('comments', False)} if none is",
            ).warn()
        return False


def read_columns(
    grid: Grid,
    options: FileOptions,
    clean: Callable[[str], str],
    spool: Spool,
    make_splitter: SplitterFactory | None,
) -> tuple[SampleRow, PendingWarning | None, CellStore]:
    """The header, any warning that it may be data, and the cells below it."""
    blocks = grid.blocks
    if options.footer:
        blocks = _without_footer(blocks, options.footer, grid.separator)
    top = next(blocks, TextBlock("", 1))
    while len(sample := _sample(top, grid.separator)) < 50 and (more := next(blocks, None)):
        top = replace(top, text=top.text + more.text) if sample else more
    comments = _Comments(sample, grid, options)
    above = list(takewhile(lambda row: comments.is_comment(row, True), sample))
    rows = [row for row in sample[len(above) :] if not comments.is_comment(row, False)]
    if not rows and options.columns:
        header = SampleRow(0, top.line, list(options.columns), False)
        return header, None, CellStore(len(header.cells), clean, spool)
    if not rows:
        raise DataError(
            f"{grid.place}{top.line}: there are no rows, and no header to name the columns",
            hint=f"add a header, or use {columns_setting(2)}",
        )
    if "\0" in "".join(rows[0].cells):
        raise DataError(f"{grid.place}{rows[0].line}: the row holds a NUL", hint=ENCODING_HINT)
    worded = (row for row in reversed(above) if any(map(str.isalnum, "".join(row.cells))))
    header, warning = find_header(rows, next(worded, None), grid, options)
    header = _renamed(header, rows[0], grid, options)
    store = CellStore(len(header.cells), clean, spool)
    splitter, read = None, 0
    for block in chain([top.split(header.index + 1)[1]], blocks):
        if splitter and _add_split(block, grid, splitter, store):
            continue
        if block.text and (batch := _columns(block, grid, header, comments))[1]:
            store.add(*batch)
        read += len(block.text)
        is_long = max(read, grid.size) > TEXT_BEFORE_SPLITTER
        can_split = store.size and is_long and "\0" < grid.separator <= "~"
        if make_splitter and not splitter and can_split:
            splitter = make_splitter(grid.separator, len(header.cells), _filling(grid.separator))
    return header, warning, store


def _filling(separator: str) -> bytes:
    """For each byte, whether a cell that starts with it in UTF-8 is sure to hold something."""
    blank = [*cells.SPACES, *"\r\n", separator, cells.EMPTY]
    first_bytes = {each.encode(errors="surrogatepass")[0] for each in blank}
    return bytes(byte not in first_bytes for byte in range(256))


def _add_split(block: TextBlock, grid: Grid, splitter: Splitter, store: CellStore) -> bool:
    """Adds the rows, unless one may be a comment, blank or of another width."""
    text, separator = block.text, grid.separator
    if _may_hold_comment(text) or not (columns := splitter.split(text, store.next_codes)):
        return False
    tidied = [SplitColumn(codes, _tidied(new, separator), rows) for codes, new, rows in columns]
    last = text[text.rfind("\n", 0, -1) + 1 : -1].replace(separator, "\n")
    lines = block.lines(len(columns[0].codes))
    store.add_split(tidied, lines[:-1], _tidied(last, separator).split("\n"))
    if grid.next_lines is not None:
        grid.next_lines[block.line] = lines[-1]
    return True


def _tidied(chunk: str, separator: str) -> str:
    return cells.restore(_stripped(chunk), separator)


def _may_hold_comment(text: str) -> bool:
    return ("#" in text or "%" in text) and bool(_MARKED_LINE.search("\n" + text))


def _renamed(header: SampleRow, first: SampleRow, grid: Grid, options: FileOptions) -> SampleRow:
    """The header with the names of the option `columns`, if given. Names must be distinct."""
    names, width = list(options.columns) or header.cells, len(header.cells)
    hint = f"use {columns_setting(width)}" + f" and {setting('header', True)}" * any(header.cells)
    place = f"{grid.place}{header.line}"
    if not (header.filled() or first.filled())[-1] < len(names) <= width:
        raise DataError(f"{place}: the row has {width} cells, not {len(names)}", hint=hint)
    for name, count in Counter(map(cells.text_of, filter(None, names))).items():
        if count > 1:
            raise DataError(f"{place}: {count} columns are named {name!r}", hint=hint)
    return replace(header, cells=names)


def _sample(top: TextBlock, separator: str) -> list[SampleRow]:
    """The first rows that are not blank."""
    numbered = enumerate(zip(top.lines(), top.rows(), strict=False))
    rows = (_row(index, line, text, separator) for index, (line, text) in numbered)
    return list(islice((row for row in rows if any(row.cells)), _SAMPLE_ROWS))


def _row(index: int, line: int, text: str, separator: str) -> SampleRow:
    stripped = "\n".join(map(str.strip, text.replace(cells.EMPTY, "").split(separator)))
    row = cells.restore(stripped, separator).split("\n")
    return SampleRow(index, line, row, is_prose=f"{separator} " in text)


def _is_blank(text: str, separator: str) -> bool:
    return not text.replace(separator, "").strip()


def _without_footer(blocks: Iterator[TextBlock], count: int, separator: str) -> Iterator[TextBlock]:
    held = None
    for block in blocks:
        held = replace(held, text=held.text + block.text) if held else block
        filled = [n for n, row in enumerate(held.rows()) if not _is_blank(row, separator)]
        if len(filled) > count:
            data, held = held.split(filled[-count])
            yield data


def _columns(block: TextBlock, grid: Grid, header: SampleRow, comments: _Comments) -> ColumnBatch:
    text = block.text
    columns = [] if _may_hold_comment(text) else split_columns(text[:-1], grid.separator)
    if len(columns) != len(header.cells):
        columns = list(map(list, zip(*_even_rows(block, grid, header, comments), strict=True)))
    chunks = [_stripped("\n".join(column)) for column in columns]
    lines = block.lines(len(columns[0]))[:-1]
    if cells.EMPTY in text or all("\n\n" in f"\n{chunk}\n" for chunk in chunks):
        rows = list(zip(*(chunk.split("\n") for chunk in chunks), strict=True))
        # A row of nulls is written as `""` in every cell, as it would otherwise be a blank row.
        marked, nulls = (cells.EMPTY,) * len(chunks), ("",) * len(chunks)
        kept = (nulls if row == marked else row for row in rows if any(row))
        chunks = list(map("\n".join, zip(*kept, strict=True)))
        lines = list(compress(lines, map(any, rows)))
    return [cells.restore(chunk, grid.separator) for chunk in chunks], lines


def _stripped(chunk: str) -> str:
    """Where there are no stray spaces, a search is faster than stripping."""
    framed = f"\n{chunk}\n"
    if any(f"\n{space}" in framed or f"{space}\n" in framed for space in cells.spaces_in(chunk)):
        return "\n".join(map(str.strip, chunk.split("\n")))
    return chunk


def _even_rows(
    block: TextBlock, grid: Grid, header: SampleRow, comments: _Comments
) -> Iterator[list[str]]:
    """Blanks out comments, and adds or removes empty cells at the ends of rows."""
    width = len(header.cells)
    needed = max(header.filled(), default=width - 1) + 1
    for index, (line, text) in enumerate(zip(block.lines(), block.rows(), strict=False)):
        is_marked = text.lstrip().startswith(cells.COMMENT_MARKS)
        if is_marked and comments.is_comment(_row(index, line, text, grid.separator), False):
            text = ""
        row = text.split(grid.separator)
        if len(row) != width:
            is_short = len(row) < needed and not grid.is_sheet
            if "".join(row[0 if is_short else width :]).strip():
                raise DataError(
                    f"{grid.place}{line}: the row has {len(row)} cell{'s' * (len(row) != 1)}, "
                    f"but line {header.line} has {needed}",
                    hint=_ragged_hint(block, index, grid, width),
                )
            row = row[:width] + [""] * (width - len(row))
        yield row


def _ragged_hint(block: TextBlock, index: int, grid: Grid, width: int) -> str:
    """Names an option only if the rows from `index` on show that it would help."""
    rest = [row for row in block.rows()[index:] if not _is_blank(row, grid.separator)]
    widths = {row.count(grid.separator) + 1 for row in rest}
    hint = f"give every row as many cells, and quote a cell that holds {grid.separator!r}"
    if cells.SEPARATOR in rest[0] and grid.separator == "\t":
        return f"{hint}, or use {setting('quotes', False)}"
    if width in widths:
        return hint
    # Below a single row, wider rows or rows of numbers are the table, and not its footer.
    is_table = min(widths) > width or sum(map(is_typed, rest[0].split(grid.separator))) > 1
    if len(widths) == 1 and (len(rest) > max(index, 2) or index < 2 and is_table):
        return f"{hint}, or use {setting('skip', block.lines()[index] - 1)} to start at this row"
    if len(rest) <= 20 and not next(grid.blocks, None):
        return f"{hint}, or use {setting('footer', len(rest))} to end above this row"
    return hint
