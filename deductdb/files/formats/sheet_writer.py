"""Rows as an xlsx workbook. Text is always a text cell, and nothing is rounded or cut."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import IO, Any

from deductdb.errors import DataError
from deductdb.files.formats.text_writers import Batches, needs_protection, plain_text
from deductdb.values.convert import to_value
from deductdb.values.show import show_briefly

_MOST_UTF16_UNITS = 32_767
_LARGEST_EXACT = 2**53
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NEEDS_ESCAPE = re.compile("\r|_(?=x[0-9A-Fa-f]{4}_)")


def write_sheets(file: IO[bytes], tables: Iterable[tuple[Sequence[str], Batches]]) -> None:
    """Each table is the names of its columns, and its rows."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)

    def append(sheet: Any, row: Sequence[object]) -> None:
        if all(obj is None for obj in row):
            row = [""] * len(row)  # A blank row would be skipped on reading.
        sheet.append([_fill(WriteOnlyCell(sheet), obj) for obj in row])

    try:
        for number, (names, batches) in enumerate(tables, 1):
            sheet = book.create_sheet("Answer" if number == 1 else f"Answer {number}")
            append(sheet, names)
            for batch in batches:
                for row in batch:
                    append(sheet, row)
            sheet.close()  # Each open sheet holds a file.
    finally:
        book.save(file)  # Only saving removes openpyxl's temporary files.


def _fill(cell: Any, obj: Any) -> Any:
    if obj is None or isinstance(obj, bool) or _is_sheet_date(obj):
        cell.value = obj
    elif isinstance(obj, int | float | Decimal):
        if not _is_exact_double(obj):
            raise _cannot_hold(obj, "its numbers are 64-bit floats")
        cell.value = plain_text(obj)  # Given a float, openpyxl would write only 16 digits.
        cell.data_type = "n"
    elif isinstance(obj, bytes):
        raise _cannot_hold(obj, "it has no cells for bytes")
    else:
        _fill_text(cell, plain_text(obj))
        if isinstance(obj, date):
            cell.quotePrefix = False  # So that it is read back as a date.
    return cell


def _fill_text(cell: Any, text: str) -> None:
    if _NOT_IN_XML.search(text):
        raise _cannot_hold(text, "it has a control character")
    escaped = _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(escaped.encode("utf-16-le")) > 2 * _MOST_UTF16_UNITS:
        raise _cannot_hold(text, f"a cell takes {_MOST_UTF16_UNITS:,} characters")
    cell.value = escaped
    cell.data_type = "s"
    if needs_protection(text) or text.startswith(("=", "+", "-", "@")):
        cell.quotePrefix = True  # As if typed after an apostrophe, so editing keeps it text.


def _is_sheet_date(obj: object) -> bool:
    if isinstance(obj, datetime) and (obj.tzinfo or obj.microsecond):
        return False
    return isinstance(obj, date) and obj.year > 1900


def _is_exact_double(number: int | float | Decimal) -> bool:
    if isinstance(number, int):
        return abs(number) <= _LARGEST_EXACT
    return math.isfinite(number) and Decimal(repr(float(number))) == Decimal(str(number))


def _cannot_hold(obj: object, why: str) -> DataError:
    return DataError(
        f"xlsx cannot hold {show_briefly(to_value(obj))}: {why}",
        hint="write CSV or Parquet, or convert the value with to_text",
    )
