"""Reads columns of dates, in any usual spelling, as ISO text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time
from functools import cache, lru_cache, partial
from itertools import filterfalse

from deductdb.files.cells import CellParser, Chunks, cells_matching, other_than
from deductdb.files.inference.numbers import DIGITS_TO_ZERO
from deductdb.files.options import DATE_ORDERS
from deductdb.values.convert import to_value
from deductdb.values.kinds import Value

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_ISO = "DDDD-DD-DD(?:[T ]DD:[-+0-9:.Z]+|)".replace("D", "[0-9]")  # Faster than counts.
_NOT_ISO = other_than(_ISO)
_ZONE = " ?(?:Z|UTC|[-+]DD(?::?DD)?)"
_ZONED = re.compile(f"DDDD-DD-DD[T ]DD:DD(?::DD(?:[.]D{{1,6}}0*)?)?{_ZONE}".replace("D", "[0-9]"))
_NOT_ZONED = other_than(_ZONED.pattern)
_NOT_UTC_SECONDS = other_than("DDDD-DD-DD[T ]DD:DD:DD(?:Z|[+]00:00)".replace("D", "[0-9]"))
_NOT_LIKE_CODE = other_than(r"\d\d[-.]\d\d[-.]\d\d")
_DAYS = "mon|tue|wed|thu|fri|sat|sun"
NAMED_DATE_START = f"(?i:{_DAYS}|{'|'.join(name[:3] for name in _MONTHS.split())})"
"""How every date starts that does not start with a digit."""
_WEEKDAY = f"(?:(?i:{_DAYS})[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = r"(?P<month>[A-Za-z]{3,9})\.?"
_TIME = r"(?:,? (?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?)(?: ?(?P<half>[AaPp])[Mm])?)?"
_SPELLINGS = [
    _WEEKDAY + spelling + _TIME
    for spelling in (
        r"(?P<first>\d\d?)(?P<mark>[-/])(?P<second>\d\d?)(?P=mark)(?P<year>[12]\d{3})",
        r"(?P<first>\d\d?)/(?P<second>\d\d?)/(?P<year>\d\d)",
        r"(?P<first>\d\d)-(?P<second>\d\d)-(?P<year>\d\d)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>[12]\d{3})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        r"(?P<year>[12]\d{3})(?P<mark>[-/])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"{_DAY}\.?[- /]{_MONTH},?[- /](?P<year>[12]\d{{3}}|\d\d)",
        rf"{_MONTH} {_DAY},? (?P<year>[12]\d{{3}})",
    )
]
_UNCLEAR_YEARS = range(30, 69)
"""Spreadsheets put these in the 1900s, and strptime in the 2000s."""
_LONGEST = 60


def is_date(cell: str) -> bool:
    return any(iso_date(cell, order) for order in DATE_ORDERS) or bool(_ZONED.fullmatch(cell))


def lacks_century(cell: str) -> bool:
    match = _spelled(cell)
    return bool(match and int(match["year"]) in _UNCLEAR_YEARS)


def is_respelled(cell: str) -> bool:
    """Whether a column of such cells would be read as other text, or as another type."""
    if not (_may_end_date(cell) and _any_spelling().fullmatch(cell) or _ZONED.fullmatch(cell)):
        return False
    return is_date(cell) and iso_date(cell, "dmy") != cell or instant(cell) is not None


@cache
def _any_spelling() -> re.Pattern[str]:
    """Rules out most text with one match."""
    unnamed = re.sub(r"\?P<\w+>", "?:", "|".join(_SPELLINGS)).replace("(?P=mark)", "[-/]")
    return re.compile(unnamed, re.ASCII)


def _may_end_date(cell: str) -> bool:
    return len(cell) <= _LONGEST and (cell[-1:].isdigit() or cell[-1:] in "Mm")


def instant(cell: str) -> Value:
    """A time with a zone as the text of that instant in UTC, which is how the engine holds it."""
    with suppress(ValueError, OverflowError):
        if _ZONED.fullmatch(cell):
            zoned = cell[:11] + cell[11:].replace("UTC", "Z").replace(" ", "")
            return to_value(datetime.fromisoformat(zoned))
    return None


def _instants(chunk: str) -> Sequence[Value]:
    if not _NOT_UTC_SECONDS.search("\n" + chunk):
        return [c or None for c in chunk.replace("T", " ").replace("Z", "+00:00").split("\n")]
    return [instant(cell) or cell or None for cell in chunk.split("\n")]


def date_parsers(chunks: Chunks, order: str | None) -> list[CellParser]:
    """The ways in which every cell is a date, if any cell is not in ISO form already."""
    if not any(cells_matching(_NOT_ZONED, chunks)):
        return [CellParser("timestamptz", _instants)]
    if not any(cells_matching(_NOT_ISO, lambda: filterfalse(_are_iso_days, chunks()))):
        return []
    orders = [
        each
        for each in ([order] if order else DATE_ORDERS)
        if all(iso_date(cell, each) for cell in cells_matching(_NOT_ISO, chunks))
    ]
    may_be_code = not order and not any(cells_matching(_NOT_LIKE_CODE, chunks))
    parsers = [
        CellParser("text", partial(_dates, order=each), ("dates", each), may_be_code=may_be_code)
        for each in orders
    ]
    if len(orders) == 2 and not any(map(is_ambiguous_date, cells_matching(_NOT_ISO, chunks))):
        return [parsers[0] if may_be_code else replace(parsers[0], assumes=None)]
    return parsers


def _are_iso_days(chunk: str) -> bool:
    """Several times faster than a pattern."""
    form = f"{chunk}\n".encode(errors="replace").translate(DIGITS_TO_ZERO)
    return form == b"0000-00-00\n" * (len(chunk) // 11 + 1)


def is_ambiguous_date(cell: str) -> bool:
    return iso_date(cell, "dmy") != iso_date(cell, "mdy")


def _dates(chunk: str, order: str) -> Sequence[Value]:
    return [iso_date(cell, order) for cell in chunk.split("\n")]


@lru_cache(2**14)
def iso_date(cell: str, order: str) -> str | None:
    if re.fullmatch(_ISO, cell):
        return cell
    if match := _spelled(cell):
        with suppress(ValueError):
            return _day(match.groupdict(), order) + _time(match)
    return None


@lru_cache(2**14)
def _spelled(cell: str) -> re.Match[str] | None:
    if not _may_end_date(cell):
        return None
    return next(filter(None, (re.fullmatch(each, cell, re.ASCII) for each in _SPELLINGS)), None)


def _day(parts: dict[str, str], order: str) -> str:
    if "first" in parts:
        names = ("day", "month") if order == "dmy" else ("month", "day")
        parts.update(zip(names, (parts["first"], parts["second"]), strict=True))
    year = int(parts["year"])
    if year < 100:
        year += 2000 if year < _UNCLEAR_YEARS.stop else 1900
    month = _MONTH_NUMBERS.get(parts["month"].lower()) or int(parts["month"])
    return date(year, month, int(parts["day"])).isoformat()


def _time(match: re.Match[str]) -> str:
    if not match["hour"]:
        return ""
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] in "Pp")
    text = f"{hour:02}{match['rest']}"
    time.fromisoformat(text)
    return f" {text}"
