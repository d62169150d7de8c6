"""Warnings for columns that are read as text, but were probably meant as something else."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import filterfalse, islice

from deductdb.analysis.catalog import PendingWarning
from deductdb.files.cells import (
    COMMENT_MARKS,
    EMPTY,
    EXACT,
    MISSING,
    TEXT,
    CellParser,
    Chunks,
    FileColumn,
    cells_matching,
    other_than,
    text_of,
)
from deductdb.files.inference.dates import instant, is_date, is_respelled, iso_date
from deductdb.files.inference.numbers import NUMERIC, looks_numeric, number_parsers
from deductdb.files.options import DATE_ORDERS, FileOptions, setting
from deductdb.files.table import overflow_warning
from deductdb.values.kinds import MAX_INT, MIN_INT

_SAMPLE = 200
_MOST_WORDS = 3
_NOT_NUMERIC = other_than(f"{NUMERIC.pattern}|{EMPTY}")
_AMOUNT = re.compile(rf"(?=.*[$€£¥₹%])[-(]?[$€£¥₹]? ?{NUMERIC.pattern}[$€£¥₹%]?\)?")
_SHORT_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")
_NOT_NUMERAL = other_than(rf"[-+]?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|{EMPTY}")
_LONG_INTEGER = re.compile(r"\n([-+]?[0-9]{19,})(?=\n|\Z)")
_NOT_TRUTH = other_than("(?i:true|false)")
_CLOCK = rf"{EXACT}?\d{{1,3}}:[0-5]\d[\d:.]*(?i: ?[ap]\.?m\.?)?{EXACT}?"
_NOT_CLOCK = other_than(f"{_CLOCK}|{MISSING.pattern}")
_NOT_ISO_CLOCK = other_than(rf"{EXACT}?\d\d:[\d:.]+{EXACT}?|{MISSING.pattern}")


def column_warnings(
    parsers: Mapping[FileColumn, CellParser], options: FileOptions
) -> dict[str, PendingWarning]:
    """Issues the warnings for text columns, and returns them for the analysis of queries."""
    integers = [column for column, parser in parsers.items() if parser.type == "integer"]
    warnings = {}
    for column in (column for column, parser in parsers.items() if parser is TEXT):
        if warning := _text_warning(column, integers, options):
            warning.warn()
        warning = warning or time_warning(f"{column.place}1", column.name, column.chunks)
        if not warning and has_long_integers(column.chunks):
            warning = overflow_warning(f"{column.place}1", column.name)
        if warning := warning or _truth_warning(column):
            warnings[column.name] = warning
    return warnings


def _text_warning(
    column: FileColumn, integers: Sequence[FileColumn], options: FileOptions
) -> PendingWarning | None:
    """Such text sorts after every number, and not by time, so comparing it would mislead."""
    top = list(islice(filterfalse(MISSING.fullmatch, next(column.chunks()).split("\n")), _SAMPLE))
    amounts, numbers = list(filter(_AMOUNT.fullmatch, top)), list(filter(looks_numeric, top))
    if amounts and len(set(top) - {*amounts, *numbers}) < min(len(amounts), _MOST_WORDS + 1):
        cell, meant = amounts[0], "numbers"
        remedy = "save it without the unit, or use replace and to_float in a rule"
    elif words := _words_among(column, numbers, options):
        cell, meant, remedy = min(words), "numbers", _remedy(words)
    elif top and 2 * sum(map(is_respelled, top)) >= len(top):
        cell, meant, remedy = _odd_date(column, any(map(instant, top)), options)
    elif other := next((other for other in integers if numbers and _shares(column, other)), None):
        _, cell = column.find(lambda cell: not _SHORT_INTEGER.fullmatch(cell))
        meant = f"numbers like the same ids in column {other.name}"
        remedy = f"use {setting('text', [column.name, other.name])} to match them"
    else:
        return None
    return PendingWarning(
        f"{column.place}{column.find(cell.__eq__)[0]}: column {column.name} is text, "
        f"not {meant}, because of {text_of(cell)!r}",
        f"{remedy}; if text is right, say so with {setting('text', [column.name])}",
    )


def time_warning(place: str, name: str, chunks: Chunks) -> PendingWarning | None:
    """Times such as 9:30 or 01:05 PM can be shown and matched, but not ordered."""
    time = next(cells_matching(_NOT_ISO_CLOCK, chunks), None)
    if not time or any(cells_matching(_NOT_CLOCK, chunks)):
        return None
    return PendingWarning(
        f"{place}: column {name} holds times such as {text_of(time)!r}, which do not sort as text",
        f"write them from 00:00 to 23:59; if text is right, say so with {setting('text', [name])}",
    )


def has_long_integers(chunks: Chunks, beside_numbers: bool = False) -> bool:
    """Whether numerals are text because some exceed 64 bits, and so sort in the wrong order."""
    if any(cells_matching(_NOT_NUMERAL, chunks)):
        return False
    long = cells_matching(_LONG_INTEGER, chunks)
    cell = next(
        (each for each in long if len(each) > 20 or not MIN_INT <= int(each) <= MAX_INT), ""
    )
    if not cell:
        return False
    # Codes of one width sort alike as text and as numbers.
    return beside_numbers or any(cells_matching(other_than(f"[0-9]{{{len(cell)}}}"), chunks))


def _truth_warning(column: FileColumn) -> PendingWarning | None:
    """The literals true and false are numbers, so they match neither word."""
    if any(cells_matching(_NOT_TRUTH, column.chunks)):
        return None
    line, cell = column.find(bool)
    return PendingWarning(
        f"{column.place}{line}: column {column.name} holds the words true and false, as text",
        f'put the word in quotes, as in "{cell}"',
    )


def _words_among(column: FileColumn, numbers: list[str], options: FileOptions) -> set[str]:
    """The few words, such as n/a, without which the column would be numeric."""
    if not numbers or not number_parsers(partial(iter, ["\n".join(numbers)]), options.decimal, ";"):
        return set()
    words = set()
    for word in cells_matching(_NOT_NUMERIC, column.chunks):
        words.add(word)
        if len(words) > _MOST_WORDS or text_of(word) != word:
            return set()
    return words


def _odd_date(column: FileColumn, is_zoned: bool, options: FileOptions) -> tuple[str, str, str]:
    for _, cell in column.search(lambda cell: not is_date(cell)):
        return cell, "dates", _remedy({cell})
    if is_zoned:
        _, cell = column.find(lambda cell: not instant(cell))
        return cell, "times", "give every time a zone, and at most 6 decimals"
    orders = [options.dates] if options.dates else DATE_ORDERS
    _, cell = max(column.find(lambda cell: not iso_date(cell, order)) for order in orders)  # noqa: B023
    return cell, "dates", "write every day and month in one order"


def _shares(column: FileColumn, other: FileColumn) -> bool:
    """Whether most of the other column's first values are in this one too."""
    ours, theirs = (set(next(each.chunks()).split("\n")) - {""} for each in (column, other))
    return 2 * len(ours & theirs) > len(theirs)


def _remedy(cells: set[str]) -> str:
    """A cell with digits is a value in another spelling, which must not be made null."""
    words = sorted(map(text_of, cells))
    if any(map(str.isdigit, "".join(words))):
        is_marked = words[0].startswith(COMMENT_MARKS) and words[0][1:2].isdigit()
        return (
            f"use {setting('comments', True)} for a comment" if is_marked else "correct that cell"
        )
    return f"use {setting('null', words)} for a missing value"
