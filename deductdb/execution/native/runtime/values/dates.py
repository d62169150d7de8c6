"""The fast paths of the date functions, called as those of `arithmetic` are.

They take a date, or a timestamp with seconds and with no zone but `+00:00`. Python has the other
spellings, and all errors.
"""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import copy_bytes, lesser, on_stack
from deductdb.execution.native.jit.memory import Bytes, Struct, Words
from deductdb.execution.native.runtime.values.arithmetic import bits_at, kind_at
from deductdb.execution.native.runtime.values.dictionary import INTEGER, TEXT, Cell, fill
from deductdb.execution.native.runtime.values.encoding import MINUS, ZERO
from deductdb.execution.native.runtime.values.text import size_at, store_text, text_at
from deductdb.execution.native.runtime.worker import Worker

DATE_SIZE, TIMESTAMP_SIZE, LONGEST_MOMENT = 10, 19, 40
BLANK, CAPITAL_T, COLON, FULL_STOP = b" T:."
DAY_SECONDS = 86_400
LAST_DAY = 3_652_058
LONGEST_SHIFT = 2**39

UTC_ZONE = int.from_bytes(b"+00:00", "little")
YEAR_UNIT, MONTH_UNIT, WEEK_UNIT, DAY_UNIT, HOUR_UNIT, MINUTE_UNIT, SECOND_UNIT = (
    int.from_bytes(word, "little")
    for word in (b"year", b"month", b"week", b"day", b"hour", b"minute", b"second")
)


class CivilTime(Struct):
    year: int
    month: int
    day: int
    second: int
    """Of the day."""
    zone_at: int
    """Where the text has its zone, or else its end."""


@inlined
def packed_text(text: Bytes, size: int) -> int:
    """Up to seven bytes as one number, or 0 for more or for a NUL among them."""
    word = 0
    for at in range(size if size < 8 else 0):
        if not text[at]:
            return 0
        word |= text[at] << 8 * at
    return word


@inlined
def two_digits(text: Bytes, at: int) -> int:
    """A large number if either is no digit."""
    high = text[at] - ZERO
    low = text[at + 1] - ZERO
    return high * 10 + low if high >= 0 and high < 10 and low >= 0 and low < 10 else 10_000


@inlined
def days_of_month(year: int, month: int) -> int:
    if month == 2:
        return 29 if year % 4 == 0 and (year % 100 != 0 or year % 400 == 0) else 28
    return 30 + (month + month // 8) % 2


@kernel
def read_moment(worker: Worker, operands: Words, at: int, time: CivilTime) -> bool:
    if kind_at(operands, at) != TEXT:
        return False
    text = text_at(worker, operands, at)
    size = size_at(worker, operands, at)
    if (size != DATE_SIZE and size < TIMESTAMP_SIZE) or size > LONGEST_MOMENT:
        return False
    time.year = two_digits(text, 0) * 100 + two_digits(text, 2)
    time.month = two_digits(text, 5)
    time.day = two_digits(text, 8)
    time.second = 0
    time.zone_at = size
    if text[4] != MINUS or text[7] != MINUS or time.year < 1 or time.year > 9999:
        return False
    if time.month < 1 or time.month > 12 or time.day < 1:
        return False
    if time.day > days_of_month(time.year, time.month):
        return False
    return size == DATE_SIZE or read_clock(text, size, time)


@inlined
def read_clock(text: Bytes, size: int, time: CivilTime) -> bool:
    if (text[10] != BLANK and text[10] != CAPITAL_T) or text[13] != COLON or text[16] != COLON:
        return False
    if two_digits(text, 11) > 23 or two_digits(text, 14) > 59 or two_digits(text, 17) > 59:
        return False
    time.second = two_digits(text, 11) * 3600 + two_digits(text, 14) * 60 + two_digits(text, 17)
    end = TIMESTAMP_SIZE
    if size > end + 1 and text[end] == FULL_STOP:
        end += 1
        while end < size and text[end] >= ZERO and text[end] < ZERO + 10:
            end += 1
    time.zone_at = end
    has_zone = packed_text(text + end, size - end) == UTC_ZONE
    return end != TIMESTAMP_SIZE + 1 and (end == size or has_zone)


@inlined
def day_number(time: CivilTime) -> int:
    """Days since 0001-01-01. Years are counted from March, so that a leap day ends one."""
    year = time.year - (time.month < 3)
    in_year = (153 * ((time.month + 9) % 12) + 2) // 5 + time.day - 1
    return year * 365 + year // 4 - year // 100 + year // 400 + in_year - 306


@inlined
def second_number(time: CivilTime) -> int:
    return day_number(time) * DAY_SECONDS + time.second


@kernel
def set_second_number(time: CivilTime, seconds: int) -> bool:
    """The inverse of `second_number`, within the years 1 to 9999."""
    days = seconds // DAY_SECONDS
    time.second = seconds % DAY_SECONDS
    in_era = (days + 306) % 146_097
    year = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (year * 365 + year // 4 - year // 100)
    from_march = (5 * in_year + 2) // 153
    time.day = in_year - (153 * from_march + 2) // 5 + 1
    time.month = (from_march + 2) % 12 + 1
    time.year = (days + 306) // 146_097 * 400 + year + (time.month < 3)
    return days >= 0 and days <= LAST_DAY


@inlined
def add_months(time: CivilTime, months: int) -> bool:
    index = time.year * 12 + time.month - 1 + months
    time.year = index // 12
    time.month = index % 12 + 1
    time.day = lesser(time.day, days_of_month(time.year, time.month))
    return time.year >= 1 and time.year <= 9999


@kernel
def unit_length(worker: Worker, operands: Words, at: int) -> int:
    """In seconds, or if negative in months. It is 0 for what is no unit."""
    if kind_at(operands, at) != TEXT:
        return 0
    word = packed_text(text_at(worker, operands, at), size_at(worker, operands, at))
    if (word == YEAR_UNIT) | (word == MONTH_UNIT):
        return -12 if word == YEAR_UNIT else -1
    if (word == WEEK_UNIT) | (word == DAY_UNIT):
        return 7 * DAY_SECONDS if word == WEEK_UNIT else DAY_SECONDS
    return 3600 * (word == HOUR_UNIT) + 60 * (word == MINUTE_UNIT) + (word == SECOND_UNIT)


@inlined
def write_two_digits(text: Bytes, at: int, number: int) -> None:
    text[at] = ZERO + number // 10
    text[at + 1] = ZERO + number % 10


@kernel
def store_moment(worker: Worker, out: Cell, operands: Words, time: CivilTime, tail: int) -> bool:
    """Spelled like the first operand, with its text from `tail` on after the seconds."""
    size = size_at(worker, operands, 0)
    given = text_at(worker, operands, 0)
    text = on_stack(Bytes, LONGEST_MOMENT)
    copy_bytes(text.address, given.address, size)
    write_two_digits(text, 0, time.year // 100)
    write_two_digits(text, 2, time.year % 100)
    write_two_digits(text, 5, time.month)
    write_two_digits(text, 8, time.day)
    if size > DATE_SIZE:
        write_two_digits(text, 11, time.second // 3600)
        write_two_digits(text, 14, time.second // 60 % 60)
        write_two_digits(text, 17, time.second % 60)
        copy_bytes(text.address + TIMESTAMP_SIZE, given.address + tail, size - tail)
        size += TIMESTAMP_SIZE - tail
    return store_text(worker, out, text, size)


@kernel
def date_year(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    time = on_stack(CivilTime, 1)
    return read_moment(worker, operands, 0, time) and fill(out, INTEGER, time.year)


@kernel
def date_month(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    time = on_stack(CivilTime, 1)
    return read_moment(worker, operands, 0, time) and fill(out, INTEGER, time.month)


@kernel
def date_day(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    time = on_stack(CivilTime, 1)
    return read_moment(worker, operands, 0, time) and fill(out, INTEGER, time.day)


@kernel
def date_weekday(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    time = on_stack(CivilTime, 1)
    return read_moment(worker, operands, 0, time) and fill(out, INTEGER, day_number(time) % 7 + 1)


@kernel
def date_add(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    time = on_stack(CivilTime, 1)
    unit = unit_length(worker, operands, 2)
    shift = bits_at(operands, 1)
    if not unit or kind_at(operands, 1) != INTEGER or not read_moment(worker, operands, 0, time):
        return False
    if shift > LONGEST_SHIFT or shift < -LONGEST_SHIFT:
        return False
    if unit < 0:
        fits = add_months(time, -unit * shift)
    else:
        keeps_kind = unit >= DAY_SECONDS or time.zone_at > DATE_SIZE
        fits = keeps_kind and set_second_number(time, second_number(time) + unit * shift)
    return fits and store_moment(worker, out, operands, time, TIMESTAMP_SIZE)


@kernel
def date_trunc(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    time = on_stack(CivilTime, 1)
    unit = unit_length(worker, operands, 1)
    if not unit or not read_moment(worker, operands, 0, time):
        return False
    if unit < 0:
        time.month -= (time.month - 1) % -unit
        time.day = 1
        time.second = 0
    else:
        set_second_number(time, second_number(time) // unit * unit)
    return store_moment(worker, out, operands, time, time.zone_at)


@inlined
def microseconds_of(worker: Worker, operands: Words, at: int, time: CivilTime) -> int:
    text = text_at(worker, operands, at)
    fraction = 0
    for place in range(TIMESTAMP_SIZE + 1, TIMESTAMP_SIZE + 7):
        fraction = fraction * 10 + (text[place] - ZERO if place < time.zone_at else 0)
    return second_number(time) * 1_000_000 + fraction


@kernel
def date_diff(worker: Worker, out: Cell, operands: Words, count: int) -> bool:
    times = on_stack(CivilTime, 2)
    unit = unit_length(worker, operands, 2)
    if not unit or not read_moment(worker, operands, 0, times):
        return False
    if not read_moment(worker, operands, 1, times + 1):
        return False
    end = microseconds_of(worker, operands, 1, times + 1)
    passed = end - microseconds_of(worker, operands, 0, times)
    sign = -1 if passed < 0 else 1
    if unit > 0:
        return fill(out, INTEGER, sign * (sign * passed // (unit * 1_000_000)))
    earlier = 1 if passed < 0 else 0
    first = times + earlier
    last = times + (1 - earlier)
    months = (last.year - first.year) * 12 + last.month - first.month
    add_months(first, months)
    end = microseconds_of(worker, operands, 1 - earlier, last)
    months -= microseconds_of(worker, operands, earlier, first) > end
    return fill(out, INTEGER, sign * (months // -unit))
