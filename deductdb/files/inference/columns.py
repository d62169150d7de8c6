"""Choosing how each column of cells is read, and refusing to guess."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NoReturn

from deductdb.analysis.catalog import Doubt
from deductdb.errors import DataError
from deductdb.files import cells
from deductdb.files.cells import Grid
from deductdb.files.csv.layout import read_columns
from deductdb.files.inference.dates import date_readings, is_ambiguous_date, lacks_century
from deductdb.files.inference.numbers import number_readings
from deductdb.files.inference.totals import refuse_totals
from deductdb.files.inference.warnings import why_not_dates, why_not_numbers, why_not_truths
from deductdb.files.options import FileOptions, setting
from deductdb.files.reading import NO_VALUES, TEXT, Chunks, FileColumn, Reading, emptier
from deductdb.files.spool import Spool
from deductdb.files.table import FileTable
from deductdb.values.kinds import Value


def read_grid(
    grid: Grid, options: FileOptions, keep_text: Collection[str], spool: Spool
) -> FileTable:
    heading, batches = read_columns(grid, options)
    size, empty = 0, emptier(options.null)
    for chunks, lines in batches:
        spool.append([*(map(empty, chunks) if options.null else chunks), lines])
        size += len(lines)
    columns = _columns(heading.names, grid.place, spool)
    as_text = _text_columns(grid, columns, options, keep_text)
    choices = [
        [TEXT] if column in as_text else _readings(column, options, grid.separator)
        for column in columns
    ]
    settled = {each[0].assumes for each in choices if len(each) == 1 and each[0].assumes}
    readings = [
        _choose(each, settled, options, grid.separator) or _refuse(column, each)
        for column, each in zip(columns, choices, strict=True)
    ]
    if size > 2 and options.footer is None:
        refuse_totals(spool, columns, readings)
    texts = (c for c, r in zip(columns, readings, strict=True) if r is TEXT and c not in as_text)
    doubts = _doubts(texts, options, grid.separator)
    if heading.doubt and set(heading.names).isdisjoint(keep_text):
        heading.doubt.warn()

    def values() -> Iterator[list[Sequence[Value]]]:
        for batch in spool.batches():
            yield [r.convert(batch[c.index]) for c, r in zip(columns, readings, strict=True)]

    names = tuple(column.name for column in columns)
    types = tuple(reading.type for reading in readings)
    return FileTable(names, types, size, values, any(heading.names), doubts)


def _columns(names: Sequence[str], place: str, spool: Spool) -> list[FileColumn]:
    """All but the columns that have neither a name nor a value."""
    chunks = [partial(spool.column, index) for index in range(len(names))]
    kept = [index for index, name in enumerate(names) if name or _has_values(chunks[index])]
    if not any(names):  # An empty column still counts among those known by position.
        kept = list(range(max(kept, default=len(names) - 1) + 1))
    taken, lines = set(names), partial(spool.column, -1)
    return [
        FileColumn(
            index, names[index] or _unused(f"column{index + 1}", taken), place, chunks[index], lines
        )
        for index in kept
    ]


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(name + "_", taken) if name in taken else name


def _has_values(chunks: Chunks) -> bool:
    return any(chunk.strip("\n" + cells.EMPTY) for chunk in chunks())


def _text_columns(
    grid: Grid, columns: Sequence[FileColumn], options: FileOptions, keep_text: Collection[str]
) -> set[FileColumn]:
    known = {column.name.casefold() for column in columns}
    for name in options.text:
        if name.casefold() not in known:
            raise DataError(
                f"{grid.place}1: there is no column {name!r} to keep as text",
                hint=f"the columns are {', '.join(column.name for column in columns)}",
            )
    wanted = {name.casefold() for name in (*options.text, *keep_text)}
    return {column for column in columns if column.name.casefold() in wanted}


def _readings(column: FileColumn, options: FileOptions, separator: str) -> list[Reading]:
    if not _has_values(column.chunks):
        return [NO_VALUES]
    if numbers := number_readings(column.chunks, options.decimal, separator):
        return numbers
    dates = date_readings(column.chunks, options.dates)
    if dates and (found := next(column.search(lacks_century), None)):
        raise _unclear(
            column, *found, "is in the 1900s or the 2000s", "save it with four-digit years"
        )
    return dates or [TEXT]


def _choose(
    readings: list[Reading], settled: set[tuple[str, str]], options: FileOptions, separator: str
) -> Reading | None:
    """The one reading, or the one that agrees with the file's other columns."""
    decimal_comma = ("decimal", ",")
    if readings[0].may_be_code:
        return None
    if len(readings) == 1:
        may_be_list = readings[0].assumes == decimal_comma and separator == ","
        return None if may_be_list and not options.decimal else readings[0]
    agreeing = [reading for reading in readings if reading.assumes in settled]
    if not agreeing and readings[0].usual and separator != ";":
        return readings[0]
    if len(agreeing) != 1 or agreeing[0].assumes == decimal_comma and separator != ";":
        return None
    return agreeing[0]


def _refuse(column: FileColumn, readings: list[Reading]) -> NoReturn:
    assumed = [reading.assumes for reading in readings if reading.assumes]
    is_dated = assumed[0][0] == "dates"
    if readings[0].may_be_code:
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


def _doubts(
    columns: Iterable[FileColumn], options: FileOptions, separator: str
) -> dict[str, Doubt]:
    doubts = {}
    for column in columns:
        if doubt := why_not_numbers(column, options, separator) or why_not_dates(
            column, options.dates
        ):
            doubt.warn()
        if doubt := doubt or why_not_truths(column):
            doubts[column.name] = doubt
    return doubts
