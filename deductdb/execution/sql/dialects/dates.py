"""The date functions in SQL, written once over a few primitives that each database spells.

Dates are ISO text on both. In a template, `@` stands for the text of one date.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from deductdb.execution.sql.refusals import Unsupported
from deductdb.execution.sql.terms import Kind, Term, beyond, formula
from deductdb.immutable import immutable
from deductdb.values.dates import MONTHS_IN, SECONDS_IN, TIME_UNITS, UNITS

TAIL = "substr(@, 20)"
ZONE = f"ltrim({TAIL}, '.0123456789')"
FRACTION = f"substr({TAIL}, 1, length({TAIL}) - length({ZONE}))"

_YEAR, _MONTH, _DAY = (f"(CAST(substr(@, {at}) AS bigint) + 0)" for at in ("1, 4", "6, 2", "9, 2"))
_MICROSECONDS = f"CAST(substr('.' || substr({FRACTION}, 2) || '000000', 2, 6) AS bigint)"
_DAY_IN_MICROSECONDS = 86_400_000_000
_LONGEST_SHIFT = 2**31 // 12 - 1
_KEPT_BY_TRUNCATION = {"year": 4, "month": 7, "day": 10, "hour": 13, "minute": 16, "second": 19}
_START = "0001-01-01 00:00:00"


@immutable
class DateSpelling:
    """A *clock* is text of the form `2024-01-31 10:00:00`."""

    invalid: Callable[[Term], Sequence[str]]
    """Guards for an operand `@` that is no date, or one in a rare spelling."""
    not_whole: Callable[[Term], Sequence[str]]
    """Guards for an operand `@` that is no integer."""
    clock: str
    epoch: str
    """The seconds of its clock since 1970."""
    weekday: str
    days_in_month: str
    seconds_later: str
    """The clock `#` seconds later. Past the year 9999 it is null or longer."""
    months_later: str
    lesser: str


def date_functions(spelling: DateSpelling) -> Mapping[str, Callable[..., Term]]:
    fields = {"year": _YEAR, "month": _MONTH, "day": _DAY, "weekday": spelling.weekday}
    return {
        **{name: partial(_field, spelling, template) for name, template in fields.items()},
        "date_add": partial(_add, spelling),
        "date_diff": partial(_diff, spelling),
        "date_trunc": partial(_trunc, spelling),
    }


def _of(template: str, place: int) -> str:
    return template.replace("@", f"{{{place}}}")


def _invalid(spelling: DateSpelling, *dates: Term) -> list[str]:
    return [_of(each, place) for place, date in enumerate(dates) for each in spelling.invalid(date)]


def _unit(unit: Term) -> str:
    if not isinstance(unit.constant, str) or unit.constant not in UNITS:
        raise Unsupported("in SQL, the unit of a date function must be written in the rule")
    return unit.constant


def _field(spelling: DateSpelling, template: str, date: Term) -> Term:
    return formula(_of(template, 0), Kind.INTEGER, date, unless=_invalid(spelling, date))


def _spelled_alike(clock: str, tail: str, *, keeps_dates: bool = True) -> str:
    """A clock in the spelling of the date `@`."""
    timestamp = f"replace({clock}, ' ', substr(@ || ' ', 11, 1)) || {tail}"
    if not keeps_dates:
        return f"({timestamp})"
    return f"CASE WHEN length(@) = 10 THEN substr({clock}, 1, 10) ELSE {timestamp} END"


def _add(spelling: DateSpelling, date: Term, count: Term, unit: Term) -> Term:
    name = _unit(unit)
    later = spelling.months_later if name in MONTHS_IN else spelling.seconds_later
    clock = later.replace("#", f"({{1}} * {(MONTHS_IN | SECONDS_IN)[name]})")
    outside = f"coalesce(length({clock}) != 19 OR substr({clock}, 1, 4) = '0000', @ || {{1}} != '')"
    guards = [
        *_invalid(spelling, date),
        *(_of(each, 1) for each in spelling.not_whole(count)),
        beyond("{1}", _LONGEST_SHIFT),
        _of(outside, 0),
    ]
    result = _spelled_alike(clock, TAIL, keeps_dates=name not in TIME_UNITS)
    return formula(_of(result, 0), Kind.TEXT, date, count, unless=guards)


def _trunc(spelling: DateSpelling, date: Term, unit: Term) -> Term:
    name, clock = _unit(unit), spelling.clock
    if name == "week":
        name, clock = (
            "day",
            spelling.seconds_later.replace("#", f"((1 - {spelling.weekday}) * 86400)"),
        )
    kept = _KEPT_BY_TRUNCATION[name]
    result = _spelled_alike(f"(substr({clock}, 1, {kept}) || '{_START[kept:]}')", ZONE)
    return formula(_of(result, 0), Kind.TEXT, date, unless=_invalid(spelling, date))


def _diff(spelling: DateSpelling, start: Term, end: Term, unit: Term) -> Term:
    name = _unit(unit)
    instant = f"({spelling.epoch} * 1000000 + {_MICROSECONDS})"
    passed = f"({_of(instant, 1)} - {_of(instant, 0)})"

    def months(first: int, last: int) -> str:
        """The day of the first date is cut to the length of the last one's month."""
        index = f"({_YEAR} * 12 + {_MONTH})"
        cut = f"{spelling.lesser}({_of(_DAY, first)}, {_of(spelling.days_in_month, last)})"
        day = _DAY_IN_MICROSECONDS
        time = f"({instant} % {day} + {day}) % {day}"
        short = f"({cut} - {_of(_DAY, last)}) * {day} + {_of(time, first)} > {_of(time, last)}"
        return f"({_of(index, last)} - {_of(index, first)} - CASE WHEN {short} THEN 1 ELSE 0 END)"

    if name in MONTHS_IN:
        whole = f"CASE WHEN {passed} < 0 THEN -{months(1, 0)} ELSE {months(0, 1)} END"
        template = f"({whole} / {MONTHS_IN[name]})"
    else:
        template = f"({passed} / {SECONDS_IN[name] * 1_000_000})"
    zones = [_of(f"replace(replace({ZONE}, 'Z', ''), '+00:00', '')", place) for place in (0, 1)]
    guards = [*_invalid(spelling, start, end), " != ".join(zones)]
    return formula(template, Kind.INTEGER, start, end, unless=guards)
