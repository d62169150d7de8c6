"""Infers the type of each column of a grid, and stops where that is ambiguous."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NoReturn

from deductdb.errors import DataError
from deductdb.files import cells
from deductdb.files.cells import NO_VALUES, TEXT, CellParser, Chunks, FileColumn, Grid
from deductdb.files.csv.formulas import unguard
from deductdb.files.inference.dates import date_parsers, is_ambiguous_date, lacks_century
from deductdb.files.inference.lossless import refuse_lossy
from deductdb.files.inference.numbers import number_parsers
from deductdb.files.inference.rows import read_columns
from deductdb.files.inference.store import CellStore, SplitterFactory
from deductdb.files.inference.warnings import column_warnings
from deductdb.files.options import FileOptions, setting
from deductdb.files.table import FileTable, named_columns
from deductdb.spool import Spool

_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def read_grid(
    grid: Grid,
    options: FileOptions,
    keep_text: Collection[str],
    spool: Spool,
    make_splitter: SplitterFactory | None = None,
) -> FileTable:
    nulls = re.compile(rf"\n(?:{'|'.join(map(re.escape, options.null))})(?=\n|\Z)")

    def clean(chunk: str) -> str:
        chunk = nulls.sub("\n", "\n" + chunk)[1:] if options.null else chunk
        return chunk if grid.is_sheet else unguard(chunk)

    header, header_warning, store = read_columns(grid, options, clean, spool, make_splitter)
    names = [cells.text_of(name if grid.is_sheet else unguard(name)) for name in header.cells]
    columns = _columns(names, grid.place, store)
    known = [column.name for column in columns]
    as_text = named_columns(grid.place + "1", known, options.text, keep_text)
    if not grid.is_sheet:
        as_text |= {c.name for c in columns if _is_marked_text(c, header.cells[c.index])}
    as_numbers = named_columns(grid.place + "1", known, options.numbers)
    choices = {
        column: [TEXT] if column.name in as_text else _parsers(column, options, grid.separator)
        for column in columns
    }
    settled = {each[0].assumes for each in choices.values() if len(each) == 1 and each[0].assumes}
    parsers = {
        column: _choose(each, settled, options, grid.separator) or _refuse(column, each)
        for column, each in choices.items()
    }
    refuse_lossy({c: p for c, p in parsers.items() if c.name not in as_numbers}, options)
    if store.size > 2 and options.footer is None:
        _refuse_totals(store, parsers)
    inferred = {column: p for column, p in parsers.items() if column.name not in as_text}
    warnings = column_warnings(inferred, options)
    if header_warning and set(names).isdisjoint(keep_text):
        header_warning.warn()
    values = partial(store.batches, [(column.index, parser) for column, parser in parsers.items()])
    types = tuple(parser.type for parser in parsers.values())
    return FileTable(tuple(known), types, store.size, values, any(names), warnings)


def _columns(names: Sequence[str], place: str, store: CellStore) -> list[FileColumn]:
    """All but the columns that have neither a name nor a value."""
    chunks = [partial(store.chunks, index) for index in range(len(names))]
    kept = [index for index, name in enumerate(names) if name or _has_values(chunks[index])]
    if not any(names):  # An empty column still counts among those known by position.
        kept = list(range(max(kept, default=len(names) - 1) + 1))
    taken = set(names)
    return [
        FileColumn(
            index,
            names[index] or _unused(f"column{index + 1}", taken),
            place,
            chunks[index],
            partial(store.lines, index),
        )
        for index in kept
    ]


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(name + "_", taken) if name in taken else name


def _has_values(chunks: Chunks) -> bool:
    return any(chunk.strip("\n" + cells.EMPTY) for chunk in chunks())


def _is_marked_text(column: FileColumn, name: str) -> bool:
    """Cells such as `1,234.5` need quotes anyway, so quotes round their name mark them as text."""
    is_quoted = name == cells.exact(column.name) and column.name.isidentifier()
    return is_quoted and not any(column.search(lambda cell: "," not in cell))


def _parsers(column: FileColumn, options: FileOptions, separator: str) -> list[CellParser]:
    if not _has_values(column.chunks):
        return [NO_VALUES]
    if numbers := number_parsers(column.chunks, options.decimal, separator):
        return numbers
    dates = date_parsers(column.chunks, options.dates)
    if dates and (found := next(column.search(lacks_century), None)):
        raise _unclear(
            column, *found, "is in the 1900s or the 2000s", "save it with four-digit years"
        )
    return dates or [TEXT]


def _choose(
    parsers: list[CellParser], settled: set[tuple[str, str]], options: FileOptions, separator: str
) -> CellParser | None:
    """The one parser, or the one that agrees with the file's other columns."""
    decimal_comma = ("decimal", ",")
    if parsers[0].may_be_code:
        return None
    if len(parsers) == 1:
        may_be_list = parsers[0].assumes == decimal_comma and separator == ","
        return None if may_be_list and not options.decimal else parsers[0]
    agreeing = [parser for parser in parsers if parser.assumes in settled]
    if not agreeing and parsers[0].is_default and separator != ";":
        return parsers[0]
    if len(agreeing) != 1 or agreeing[0].assumes == decimal_comma and separator != ";":
        return None
    return agreeing[0]


def _refuse(column: FileColumn, parsers: list[CellParser]) -> NoReturn:
    assumed = [parser.assumes for parser in parsers if parser.assumes]
    is_dated = assumed[0][0] == "dates"
    if parsers[0].may_be_code:
        line, cell = column.find(bool)
        problem = f"is a {'date' if is_dated else 'number'} or a code"
    elif is_dated:
        line, cell = column.find(is_ambiguous_date)
        problem = "has the day or the month first"
    else:
        line, cell = column.find(lambda cell: "," in cell or "." in cell)
        problem = f"has a decimal mark or {'a thousands mark' if assumed[1:] else 'is a list'}"
    remedy = f"use {' or '.join(setting(*each) for each in assumed)}"
    raise _unclear(column, line, cell, problem, remedy)


def _unclear(column: FileColumn, line: int, cell: str, problem: str, remedy: str) -> DataError:
    return DataError(
        f"{column.place}{line}: cannot tell whether {cell!r} in column {column.name} {problem}",
        hint=f"{remedy}, or keep it as written with {setting('text', [column.name])}",
    )


def _refuse_totals(store: CellStore, parsers: Mapping[FileColumn, CellParser]) -> None:
    """A last row of totals would be counted as data."""
    last, line = store.last_row()
    if not _TOTAL.fullmatch(cells.text_of(next(filter(None, last), ""))):
        return
    for column, parser in parsers.items():
        if parser.type in ("integer", "float") and last[column.index]:
            numbers = (
                value for [part] in store.batches([(column.index, parser)]) for value in part
            )
            total = sum(value for value in numbers if isinstance(value, int | float))
            (stated,) = parser.convert(last[column.index])
            if isinstance(stated, int | float) and math.isclose(total, 2 * stated, rel_tol=1e-4):
                raise DataError(
                    f"{column.place}{line}: the last row is the total of column {column.name}",
                    hint=f"leave it out with {setting('footer', 1)}, "
                    f"or keep it with {setting('footer', 0)}",
                )
