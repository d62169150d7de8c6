"""Columns that the rules for files make text, though they may well be meant as something else."""

import re
from collections.abc import Iterator
from functools import partial

from deductdb.analysis.catalog import Doubt
from deductdb.files import cells
from deductdb.files.inference.dates import is_date, is_respelled, iso_date
from deductdb.files.inference.numbers import NUMERIC, number_readings
from deductdb.files.options import DATE_ORDERS, FileOptions, setting
from deductdb.files.reading import FileColumn, emptier, misfits, other_than

_MOST_STRAYS = 3
_SAMPLE = 50
_NOT_NUMERIC = other_than(f"{NUMERIC.pattern}|{cells.EMPTY}")
_NUMERIC_CELL = re.compile(rf"\n{NUMERIC.pattern}(?:\n|\Z)")
_CODE = re.compile(r"\n0[0-9]+\n")
_UNITS = "[$€£¥₹%]"
_NOT_AMOUNT = other_than(rf"[-(]?(?:{_UNITS} ?)?{NUMERIC.pattern}{_UNITS}?\)?|{cells.EMPTY}")
_UNIT = re.compile(_UNITS)
_NOT_TRUTH = other_than("(?i:true|false)")


def why_not_numbers(column: FileColumn, options: FileOptions, separator: str) -> Doubt | None:
    """Text sorts after every number, so `Price > 100` would hold for the whole column."""
    first = "\n" + next(column.chunks())
    if amounts := _amounts(first):
        line, cell = column.find(amounts.__contains__)
        remedy = "save it without the unit, or use replace and to_float in a rule"
    elif strays := _strays(column, first, options.decimal, separator):
        line, cell = column.find(strays.__contains__)
        remedy = _remedy(strays)
    else:
        return None
    return _doubt(column, line, cell, "numbers", remedy)


def why_not_dates(column: FileColumn, order: str | None) -> Doubt | None:
    """Dates that stay as they are written do not sort by time."""
    top = list(filter(None, next(column.chunks()).split("\n", _SAMPLE)[:_SAMPLE]))
    if not top or 2 * sum(map(is_respelled, top)) < len(top):
        return None
    for line, cell in column.search(lambda cell: not is_date(cell)):
        return _doubt(column, line, cell, "dates", _remedy({cell}))
    orders = [order] if order else DATE_ORDERS
    line, cell = max(column.find(partial(_is_no_date, order=each)) for each in orders)
    return _doubt(column, line, cell, "dates", "write every day and month in one order")


def _is_no_date(cell: str, order: str) -> bool:
    return iso_date(cell, order) is None


def why_not_truths(column: FileColumn) -> Doubt | None:
    """The literals true and false are numbers, so they match neither word."""
    if any(misfits(_NOT_TRUTH, column.chunks)):
        return None
    line, cell = column.find(bool)
    return Doubt(
        f"{column.place}{line}: column {column.name} holds the words true and false, as text",
        f'put the word in quotes, as in "{cell}"',
    )


def _amounts(chunk: str) -> set[str]:
    """The cells such as $5 or 12 %, if the chunk holds little else."""
    if not _UNIT.search(chunk) or len(others := set(_NOT_AMOUNT.findall(chunk))) > _MOST_STRAYS:
        return set()
    amounts = set(filter(_UNIT.search, chunk.split("\n"))) - others
    return amounts if len(amounts) > len(others) else set()


def _strays(column: FileColumn, first: str, decimal: str | None, separator: str) -> set[str]:
    """The few words, such as n/a, without which a column would be numeric."""
    if not _NUMERIC_CELL.search(first):
        return set()
    strays: set[str] = set()
    for chunk in column.chunks():
        strays.update(_NOT_NUMERIC.findall("\n" + chunk))
        if len(strays) > _MOST_STRAYS or cells.EXACT in chunk or _CODE.search(chunk):
            return set()
    empty = emptier(strays)

    def rest() -> Iterator[str]:
        return map(empty, column.chunks())

    return strays if strays and number_readings(rest, decimal, separator) else set()


def _remedy(strays: set[str]) -> str:
    """A cell with digits is a value in another spelling, which must not be made null."""
    words = sorted(map(cells.text_of, strays))
    if any(map(str.isdigit, "".join(words))):
        return "correct that cell"
    return f"use {setting('null', words)} for a missing value"


def _doubt(column: FileColumn, line: int, cell: str, meant: str, remedy: str) -> Doubt:
    return Doubt(
        f"{column.place}{line}: column {column.name} is text, not {meant}, "
        f"because of {cells.text_of(cell)!r}",
        f"{remedy}; if text is right, say so with {setting('text', [column.name])}",
    )
