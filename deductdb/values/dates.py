"""Date functions. Every executor holds dates and timestamps as ISO text, so they work on that.

A result is spelled like its argument: a date stays a date, and a timestamp keeps its separator and
its zone. Fields are those of the clock in that zone.
"""

import re
from calendar import monthrange
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from deductdb.values.kinds import Value
from deductdb.values.show import failure

MONTHS_IN = {"year": 12, "month": 1}
SECONDS_IN = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
UNITS = (*MONTHS_IN, *SECONDS_IN)
TIME_UNITS = ("hour", "minute", "second")

_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:([ T])((?:[01]\d|2[0-3]):\d\d)(?:(:\d\d)(\.\d+)?)?"
    r"(Z|[-+](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?)?",
    re.ASCII,
)
_MIDNIGHT = re.compile(r".{4}-..-..[ T]00:00[0:.+Z]*", re.DOTALL)


class _Moment(NamedTuple):
    clock: datetime
    """To the second, and without its zone."""
    separator: str
    """Empty for a date."""
    fraction: str
    zone: str

    def spelled(self, clock: datetime, fraction: str = "") -> str:
        if not self.separator:
            return clock.date().isoformat()
        return clock.isoformat(self.separator) + fraction + self.zone

    def in_utc(self) -> datetime:
        exact = datetime.fromisoformat(self.clock.isoformat() + self.fraction + self.zone)
        return exact.astimezone(UTC).replace(tzinfo=None) if self.zone else exact


class _Unusable(Exception):
    """Says what is wrong with an argument."""


def _moment(value: Value) -> _Moment:
    if isinstance(value, str) and (found := _ISO.fullmatch(value)):
        day, separator, minutes, seconds, fraction, zone = found.groups("")
        try:
            clock = datetime.fromisoformat(day + separator + minutes + seconds)
            return _Moment(clock, separator, fraction, zone)
        except ValueError:
            pass
    raise _Unusable("a value that is no ISO date, such as 2024-01-31,")


def _unit(value: Value) -> str:
    if not isinstance(value, str) or value not in UNITS:
        raise _Unusable(f"a unit that is none of {', '.join(UNITS)}")
    return value


def _function(name: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Makes a function give null for null, and fail in its own name."""

    def decorate(compute: Callable[..., Value]) -> Callable[..., Value]:
        def apply(*values: Value) -> Value:
            try:
                return None if None in values else compute(*values)
            except _Unusable as cause:
                raise failure(str(cause), name, *values) from None
            except (OverflowError, ValueError):
                raise failure("a date outside the years 1 to 9999", name, *values) from None

        return apply

    return decorate


year = _function("year")(lambda date: _moment(date).clock.year)
month = _function("month")(lambda date: _moment(date).clock.month)
day = _function("day")(lambda date: _moment(date).clock.day)
weekday = _function("weekday")(lambda date: _moment(date).clock.isoweekday())


def _add_months(clock: datetime, months: int) -> datetime:
    years, index = divmod(clock.year * 12 + clock.month - 1 + months, 12)
    return clock.replace(years, index + 1, min(clock.day, monthrange(years, index + 1)[1]))


@_function("date_add")
def date_add(date: Value, count: Value, unit: Value) -> Value:
    moment, unit = _moment(date), _unit(unit)
    if not isinstance(count, int):
        raise _Unusable("a count that is not an integer")
    if unit in MONTHS_IN:
        return moment.spelled(_add_months(moment.clock, count * MONTHS_IN[unit]), moment.fraction)
    if unit in TIME_UNITS and not moment.separator:
        moment = moment._replace(separator=" ")
    later = moment.clock + timedelta(seconds=count * SECONDS_IN[unit])
    return moment.spelled(later, moment.fraction)


@_function("date_diff")
def date_diff(start: Value, end: Value, unit: Value) -> Value:
    """Months are counted as `date_add` adds them. A time without a zone counts as UTC."""
    moments, unit = [_moment(start), _moment(end)], _unit(unit)
    if moments[0].zone == moments[1].zone:
        moments = [each._replace(zone="") for each in moments]
    first, last = (each.in_utc() for each in moments)
    sign = 1 if first <= last else -1
    first, last = sorted((first, last))
    if unit in SECONDS_IN:
        return sign * ((last - first) // timedelta(seconds=SECONDS_IN[unit]))
    months = (last.year - first.year) * 12 + last.month - first.month
    months -= _add_months(first, months) > last
    return sign * (months // MONTHS_IN[unit])


@_function("date_trunc")
def date_trunc(date: Value, unit: Value) -> Value:
    moment, unit = _moment(date), _unit(unit)
    clock = moment.clock
    if unit in MONTHS_IN:
        return moment.spelled(datetime(clock.year, 1 if unit == "year" else clock.month, 1))
    # The first of January of the year 1 is a Monday.
    return moment.spelled(clock - (clock - datetime.min) % timedelta(seconds=SECONDS_IN[unit]))


def date_if_midnight(value: Value) -> Value:
    """The date of a midnight in UTC or in no zone. Any other value stays as it is."""
    return value[:10] if isinstance(value, str) and _MIDNIGHT.fullmatch(value) else value
