"""Answers for people to read: aligned tables, and Markdown."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain

from deductdb.files.formats.lines import Column, LineLayout, filled
from deductdb.files.formats.text_writers import (
    Batches,
    column_batches,
    plain_text,
    spelled,
)
from deductdb.files.output_rows import OutputRows
from deductdb.shell.terminal import CONTROL, escape_controls
from deductdb.values.show import show_value

_WIDEST_PADDING = 200
_NUMBERS = {int, float, Decimal}
_MARKUP = re.compile(r"[\\|*`<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])")


def aligned_table(names: Sequence[str], batches: Batches) -> Iterator[str]:
    """Widths come from the first batch. A wider cell further down pushes its row out."""
    rest = column_batches(batches)
    first: list[Column] = next(rest, [[] for _ in names])
    widths = [
        min(max(map(_width, [name, *map(str, _shown(column))])), _WIDEST_PADDING)
        for name, column in zip(names, first, strict=True)
    ]
    rights = list(map(_is_numeric, first))
    rule = "-+-".join("-" * width for width in widths)
    if not rights[-1]:
        widths[-1] = 0

    def lines(columns: Sequence[Column]) -> str:
        fields, cells = zip(*map(_padded, map(_shown, columns), widths, rights), strict=True)
        return filled(" | ".join(fields) + "\n", cells)

    yield f"{lines([[name] for name in names])}{rule}\n"
    yield from map(lines, chain([first], rest))


def _is_numeric(column: Column) -> bool:
    kinds = set(map(type, column)) - {type(None)}
    return bool(kinds) and kinds <= _NUMBERS


def _shown(column: Column) -> Column:
    return column if _are_plain(column) else spelled(column, _cell)


def _are_plain(column: Column) -> bool:
    try:
        printable = "".join(column).isprintable()
    except TypeError:
        return False
    distinct = set(column)
    return printable and not distinct & {"", "null"} and set(map(str.strip, distinct)) == distinct


def _cell(obj: object) -> str:
    """Text is put in quotes where it would be invisible, pass for null or upset the terminal."""
    if not isinstance(obj, str):
        return "null" if obj is None else str(obj) if isinstance(obj, float) else plain_text(obj)
    if obj in ("", "null") or obj != obj.strip() or CONTROL.search(obj):
        return show_value(obj)
    return obj


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return wcswidth(text)


def _padded(cells: Column, width: int, right: bool) -> tuple[str, Column]:
    """A `%` format for a column, and the cells to fill it with.

    `%` pads by length and not by display width, so text that is not ASCII is padded here.
    """
    try:
        is_narrow = not width or "".join(cells).isascii()
    except TypeError:  # Numbers, and perhaps nulls.
        is_narrow = True
    if is_narrow:
        return f"%{'' if right else '-'}{width or ''}s", cells
    pad = str.rjust if right else str.ljust
    return "%s", spelled(cells, lambda text: pad(text, width + len(text) - _width(text)))


def markdown_table(names: Sequence[str], rows: OutputRows) -> Iterator[str]:
    template = f"|{' %s |' * len(names)}\n"
    yield template % tuple(map(_markdown_cell, names)) + f"|{' --- |' * len(names)}\n"
    spellers = [partial(spelled, spell=_markdown_cell)] * len(names)
    yield from rows.lines(LineLayout(template.split("%s"), spellers))


def _markdown_cell(obj: object) -> str:
    if obj is None:
        return "*null*"
    text = _MARKUP.sub(r"\\\g<0>", plain_text(obj))
    return escape_controls(text.replace("\r\n", "\n")).replace("\n", "<br>")
