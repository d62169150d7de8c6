"""Timestamps, times and UUIDs, which SQLite and files hold as text in more than one spelling.

The standard spelling is the one that `to_value` gives. Text of any other shape is left alone.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, time
from typing import TypeVar
from uuid import UUID

from deductdb.analysis.catalog import Column, ColumnType
from deductdb.storage.stored import StoredColumn
from deductdb.values.kinds import Value

_Column = TypeVar("_Column", bound=Column)

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_NANOSECONDS = re.compile(r"\.\d{6}(\d{1,3})")
_SHAPES: dict[ColumnType, re.Pattern[str]] = {
    "timestamp": _MOMENT,
    "timestamptz": _MOMENT,
    "date": re.compile(r"\d{4}-\d\d-\d\d[ T]00:00(:00(\.0+)?)?(Z|\+00:00)?"),
    "time": re.compile(r"\d\d:\d\d(:\d\d(\.\d+)?)?"),
    "uuid": re.compile(r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}"),
}
BEYOND_PYTHON = re.compile(r"-?infinity|\d{4,}-\d\d-\d\d.* BC|\d{5,}-\d\d-\d\d( .*)?")
"""How PostgreSQL spells the dates and timestamps that Python's types cannot hold."""
ZERO_DATE = re.compile(r"\d{4}-(00-\d\d|\d\d-00)( \d\d:\d\d:\d\d(\.\d+)?)?")
"""MariaDB and MySQL let a month or a day be zero."""
_LENGTH_IN_SECONDS: dict[ColumnType, int] = {"timestamp": 19, "time": 8}


def _fraction(start: int) -> str:
    """SQL for the fraction of a second, with nine digits, six or none.

    A `|` is appended for a moment, so that `replace` cuts only trailing zeros.
    """
    nanoseconds = f"CAST(round(CAST('0' || substr({{}}, {start}, 10) AS REAL) * 1e9) AS INTEGER)"
    digits = f"'.' || substr(1000000000 + {nanoseconds}, 2) || '|'"
    return f"rtrim(replace(replace({digits}, '.000000000|', ''), '000|', ''), '|')"


def _if_text(test: str, standard: str) -> str:
    return f"+coalesce(CASE WHEN typeof({{}}) = 'text' AND {test} THEN {standard} END, {{}})"


# SQLite's own functions would round the fraction to milliseconds.
_IN_UTC = (
    f"datetime(substr({{}}, 1, 19) || ltrim(substr({{}}, 20), '.0123456789')) || {_fraction(20)}"
)
_DATED = "{} GLOB '[0-9][0-9][0-9][0-9]-??-??*'"
_DIGITS = "replace(lower({}), '-', '')"
_DASHED = " || '-' || ".join(
    f"substr({_DIGITS}, {part})" for part in ("1, 8", "9, 4", "13, 4", "17, 4", "21")
)
_READINGS: dict[ColumnType, str] = {
    "timestamp": _if_text(_DATED, _IN_UTC),
    "timestamptz": _if_text(_DATED, f"{_IN_UTC} || '+00:00'"),
    "time": _if_text(
        "{} GLOB '[0-9][0-9]:*' AND {} NOT GLOB '*[^0-9:.]*'",
        f"time(substr({{}}, 1, 8)) || {_fraction(9)}",
    ),
    "uuid": _if_text(
        "(length({}) = 32 AND {} NOT GLOB '*[^0-9a-fA-F]*'"
        " OR {} GLOB '????????-????-????-????-????????????' AND {} NOT GLOB '*[^-0-9A-F]*')"
        " AND {} COLLATE BINARY IN (lower({}), upper({}))",
        _DASHED,
    ),
}
SPELLED_TYPES = frozenset(_READINGS)
UUID_SEARCH = "{0} IN ({1}, upper({1}), replace({1}, '-', ''), upper(replace({1}, '-', '')))"
"""Holds for each stored text {0} that is read as the UUID {1}, and an index can serve it."""


def uuid_spellings(text: Value) -> list[Value]:
    if not isinstance(text, str):
        return [text]
    digits = text.replace("-", "")
    return [text, text.upper(), digits, digits.upper()]


def parsed(text: str, kind: ColumnType) -> datetime | time | UUID | None:
    """What the text means as a value of this type, or None. A date gives its midnight."""
    with suppress(ValueError):
        if kind == "uuid":
            return UUID(text) if _SHAPES[kind].fullmatch(text) else None
        if kind == "time":
            return time.fromisoformat(text) if _SHAPES[kind].match(text) else None
        return datetime.fromisoformat(text) if _MOMENT.fullmatch(text) else None
    return None


def standard(value: Value, kind: ColumnType) -> Value:
    """A value in the standard spelling of a type. A timestamp with no zone counts as UTC."""
    if isinstance(value, str) and kind in _SHAPES and _SHAPES[kind].fullmatch(value):
        with suppress(ValueError, OverflowError):
            return _standard(value, kind)
    return value


def _standard(text: str, kind: ColumnType) -> str:
    if kind == "uuid":
        return str(UUID(text))
    if kind == "time":
        return time.fromisoformat(text).isoformat()
    if ZERO_DATE.fullmatch(text):
        return text[:10] + _standard("2000-01-01" + text[10:], kind)[10:]
    moment = datetime.fromisoformat(text)
    if kind == "date":
        return moment.date().isoformat()
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    beyond = _NANOSECONDS.search(text)
    nanoseconds = beyond[1].ljust(3, "0") if beyond and int(beyond[1]) else ""
    local = moment.replace(tzinfo=None).isoformat(" ", "microseconds" if nanoseconds else "auto")
    return local + nanoseconds + ("+00:00" if kind == "timestamptz" else "")


def standard_address(value: Value) -> Value:
    """An IP address as PostgreSQL shows it: compressed, and with no mask on a single host."""
    from ipaddress import ip_interface

    try:
        address = ip_interface(value if isinstance(value, str) else "")
    except ValueError:
        return value
    mapped = getattr(address.ip, "ipv4_mapped", None)
    host = f"::ffff:{mapped}" if mapped else str(address.ip)
    length = address.network.prefixlen
    return host if length == address.max_prefixlen else f"{host}/{length}"


def read_as(column: _Column, kind: ColumnType) -> _Column:
    """A column of SQLite or in memory, retyped so that reading it gives the standard spelling."""
    if not isinstance(column, StoredColumn) or kind not in SPELLED_TYPES:
        return replace(column, type=kind)
    return replace(
        column,
        type=kind,
        reading=f"{_READINGS[kind]} COLLATE BINARY",
        indexed=column.indexed and kind == "uuid",
        respelled=True,
    )


def spelled_like(
    values: Sequence[Value], kind: ColumnType, column: StoredColumn, sample: Sequence[Value]
) -> Sequence[Value]:
    """Converts values to SQLAlchemy's spelling, if a sample shows that the column uses it."""
    lengths = {len(each) for each in sample if isinstance(each, str)}
    if kind == "uuid" and (lengths == {32} if lengths else column.meant == "uuid"):
        return [each.replace("-", "") if isinstance(each, str) else each for each in values]
    whole = _LENGTH_IN_SECONDS.get(kind)
    if whole and whole + len(".000000") in lengths and whole not in lengths:
        return [f"{v}.000000" if isinstance(v, str) and len(v) == whole else v for v in values]
    return values
