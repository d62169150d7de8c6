"""Rows to columns: blank rows, stray spaces, ragged rows and footers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress

from deductdb.errors import DataError
from deductdb.files import cells
from deductdb.files.cells import Block, Grid
from deductdb.files.inference.heading import Heading, find_heading
from deductdb.files.options import FileOptions, setting

Batch = tuple[list[str], Sequence[int]]
"""Each column's cells, joined by line feeds, and the line of each row."""


def read_columns(grid: Grid, options: FileOptions) -> tuple[Heading, Iterator[Batch]]:
    blocks = grid.blocks
    if options.footer:
        blocks = _without_footer(blocks, options.footer, grid.separator)
    top = next(blocks, Block("", 1))
    while _is_blank(top.text, grid.separator) and (later := next(blocks, None)):
        top = later
    heading = find_heading(top, grid, options)
    data = chain([top.split(heading.rows)[1]] if heading.rows else [top], blocks)
    batches = (_columns(block, grid, heading) for block in data if block.text)
    return heading, (batch for batch in batches if batch[1])


def _is_blank(text: str, separator: str) -> bool:
    return not text.replace(separator, "").strip()


def _without_footer(blocks: Iterator[Block], count: int, separator: str) -> Iterator[Block]:
    held = None
    for block in blocks:
        held = replace(held, text=held.text + block.text) if held else block
        filled = [n for n, row in enumerate(held.rows()) if not _is_blank(row, separator)]
        if len(filled) > count:
            data, held = held.split(filled[-count])
            yield data


def _columns(block: Block, grid: Grid, heading: Heading) -> Batch:
    width, separator = len(heading.names), block.separator or grid.separator
    # Each line end becomes a cell, so the rows are even if those cells are evenly spaced.
    spread = block.text.replace("\n", f"{separator}\n{separator}")
    lines = block.lines(count=(len(spread) - len(block.text)) // 2)[:-1]
    flat = spread.split(separator)
    flat.pop()
    if len(flat) != len(lines) * (width + 1) or flat[width :: width + 1].count("\n") != len(lines):
        flat = _even_rows(block, grid, heading)
    chunks = [_stripped(flat[start :: width + 1]) for start in range(width)]
    if cells.EMPTY in block.text or all("\n\n" in f"\n{chunk}\n" for chunk in chunks):
        columns = [chunk.split("\n") for chunk in chunks]
        filled = list(map(any, zip(*columns, strict=True)))
        _clear_null_rows(columns)
        chunks = ["\n".join(compress(column, filled)) for column in columns]
        lines = list(compress(lines, filled))
    return [cells.restore(chunk, grid.separator) for chunk in chunks], lines


def _stripped(column: list[str]) -> str:
    """Looking for spaces in bulk is faster than stripping, where there are none."""
    chunk = "\n".join(column)
    framed = f"\n{chunk}\n"
    if any(f"\n{space}" in framed or f"{space}\n" in framed for space in cells.spaces_in(chunk)):
        return "\n".join(map(str.strip, column))
    return chunk


def _even_rows(block: Block, grid: Grid, heading: Heading) -> list[str]:
    """Add or remove empty cells at the ends of rows, where that can lose nothing."""
    width = len(heading.names)
    needed = max((n + 1 for n, name in enumerate(heading.names) if name), default=width)
    flat: list[str] = []
    for line, text in zip(block.lines(), block.rows(), strict=False):
        row = text.split(block.separator or grid.separator)
        if len(row) != width:
            if "".join(row[0 if grid.even and len(row) < needed else width :]).strip():
                raise _ragged(grid, heading, line, len(row), needed)
            row = row[:width] + [""] * (width - len(row))
        flat += row
        flat.append("\n")
    return flat


def _ragged(grid: Grid, heading: Heading, line: int, found: int, needed: int) -> DataError:
    return DataError(
        f"{grid.place}{line}: the row has {found} cell{'s' * (found != 1)}, "
        f"but line {heading.line} has {needed}",
        hint=f"quote a cell that holds {grid.separator!r}; leave out notes above or below the "
        f"table with {setting('skip', 1)} or {setting('footer', 1)}",
    )


def _clear_null_rows(columns: list[list[str]]) -> None:
    """A row of nulls is written as `""` in every cell, as it would otherwise be a blank row."""
    for index, cell in enumerate(columns[0]):
        if cell == cells.EMPTY and all(column[index] == cell for column in columns):
            for column in columns:
                column[index] = ""
