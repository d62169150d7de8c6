"""How the columns of any database become values, and which selections it can be trusted with.

A selection only has to keep every row that the query may need, since the executor tests each row
again. So a collation that equates more text does no harm, and text is never compared by order.
"""

import math
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from sqlalchemy import String, and_, cast, literal, literal_column, or_, types

from deductdb.algebra.selections import Selection
from deductdb.analysis.catalog import ColumnType
from deductdb.errors import DataError
from deductdb.storage.spellings import SPELLED_TYPES, standard
from deductdb.storage.stored import StoredColumn
from deductdb.values.convert import to_value
from deductdb.values.kinds import Value

# What `StoredColumn.declared` says of such a column. Any other is read as its driver gives it.
EXACT_NUMBER = "exact number"
SINGLE = "single precision"
PLAIN_TEXT = "plain text"
CALENDAR = "calendar"
CAST_CALENDAR = "calendar as text"
CAST_TEXT = "as text"

_LARGEST_EXACT = 2**53
_WIDEST_SCALE = 18
_MOST_LISTED = 500
_ORDINARY_DAYS = date(1900, 1, 1), date(9000, 1, 1)


def column_of(name: str, declared: types.TypeEngine[Any], *, mysql: bool) -> StoredColumn:
    """A column of the type that SQLAlchemy reflected."""
    kind, trait = _classify(declared, mysql)
    return StoredColumn(name, kind, declared=trait)


def _classify(declared: types.TypeEngine[Any], mysql: bool) -> tuple[ColumnType, str]:
    match declared:
        case types.Boolean():
            return "boolean", ""
        case types.Integer():
            return "integer", EXACT_NUMBER
        case types.Float():
            single = isinstance(declared, types.FLOAT if mysql else types.REAL)
            return "float", SINGLE if single else EXACT_NUMBER if mysql else ""
        case types.Numeric():
            return "decimal", decimal_trait(declared.scale or 0)
        case types.DateTime():
            return ("timestamptz", "") if declared.timezone else ("timestamp", CALENDAR)
        case types.Date():
            return "date", CALENDAR
        case types.Time():
            return "time", ""
        case types.Uuid():
            return "uuid", ""
        case types.String():
            # An enum takes "1" for its first label, and some databases cannot compare long text.
            plain = isinstance(declared, types.VARCHAR | types.NVARCHAR) or (
                mysql and type(declared).__name__.endswith(("CHAR", "TEXT"))
            )
            return "text", PLAIN_TEXT if plain else ""
    name = type(declared).__name__
    if name in ("YEAR", "BIT"):
        return "integer", ""
    return "bytes" if name.endswith(("BINARY", "BLOB", "BYTEA")) else "any", ""


def decimal_trait(scale: int) -> str:
    """With many decimal places, a large integer may not fit the type that they are compared in."""
    return EXACT_NUMBER if scale <= _WIDEST_SCALE else ""


def reading(column: StoredColumn, stored: Any) -> Any:
    """The expression to select. MariaDB would round a single-precision float to six digits."""
    if column.declared in (CAST_TEXT, CAST_CALENDAR):
        return cast(stored, String())
    return stored.op("*")(literal_column("1e0")) if column.declared == SINGLE else stored


def converted(column: StoredColumn, table: str, objects: Sequence[Any]) -> list[Value]:
    convert: Callable[[Any], Value] = _CONVERTERS.get(column.type, _value)
    if column.declared == SINGLE:
        convert = _single
    try:
        values = [None if each is None else convert(each) for each in objects]
    except DataError as error:
        raise DataError(f"{table}.{column.name}: {error.message}", hint=error.hint) from None
    if column.type in SPELLED_TYPES:
        return [standard(value, column.type) for value in values]
    return values


def _value(given: Any) -> Value:
    if given != given:
        return None
    if isinstance(given, timedelta):
        return _duration(given)
    return str(given) if isinstance(given, list | dict | set) else to_value(given)


def _integer(given: Any) -> Value:
    return to_value(int.from_bytes(given) if isinstance(given, bytes) else given)


def _single(given: float) -> Value:
    """The shortest decimal that stands for it, so that a stored 0.1 is 0.1."""
    if math.isnan(given):
        return None
    for digits in range(6, 10):
        short = float(f"{given:.{digits}g}")
        with suppress(OverflowError):
            if struct.pack("f", short) == struct.pack("f", given):
                return short
    return given


def _duration(span: timedelta) -> str:
    """MariaDB's TIME, which may be negative or longer than a day."""
    seconds, fraction = divmod(abs(span) // timedelta(microseconds=1), 10**6)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return "-" * (span < timedelta()) + clock + (f".{fraction:06}" if fraction else "")


_CONVERTERS: dict[ColumnType, Callable[[Any], Value]] = {"integer": _integer}


def condition(column: StoredColumn, stored: Any, selection: Selection) -> Any:
    """A test that every row which satisfies the selection passes, or None."""
    operator, values = selection.operator, selection.values
    if column.respelled or not 0 < len(values) <= _MOST_LISTED:
        return None
    if column.declared == PLAIN_TEXT and operator == "=" and all(map(_is_portable, values)):
        return stored.in_([literal(value) for value in values])
    if column.declared == EXACT_NUMBER:
        return _numbers(stored, operator, values)
    if column.declared in (CALENDAR, CAST_CALENDAR):
        return _days(stored, operator, values)
    return None


def _is_portable(value: Value) -> bool:
    """Other characters may be an error in the column's character set, and "" is null in Oracle."""
    return isinstance(value, str) and value.isascii() and value.isprintable() and bool(value)


def _numbers(stored: Any, operator: str, values: Sequence[Value]) -> Any:
    """Only integers are sent, as databases differ in how they compare other numbers."""
    numbers: list[Any] = [each for each in values if isinstance(each, int | float | Decimal)]
    if len(numbers) < len(values) or any(abs(each) >= _LARGEST_EXACT for each in numbers):
        return None
    if operator == "=" and all(each == int(each) for each in numbers):
        return stored.in_([literal_column(str(int(each))) for each in numbers])
    low: Any = literal_column(str(math.floor(min(numbers))))
    high: Any = literal_column(str(math.ceil(max(numbers))))
    return _within(operator, stored >= low, stored <= high)


def _days(stored: Any, operator: str, values: Sequence[Value]) -> Any:
    """Whole days. Dates such as 0000-00-00 and infinity sort otherwise as text, so they pass."""
    try:
        days = [date.fromisoformat(str(each)[:10]) for each in values]
    except ValueError:
        return None
    first, last = _ORDINARY_DAYS
    for day, value in zip(days, values, strict=True):
        if not (first < day < last and str(value).startswith(day.isoformat())):
            return None
    test = _within(operator, stored >= min(days), stored < max(days) + timedelta(days=1))
    return test if operator == "=" else or_(test, stored < first, stored > last)


def _within(operator: str, above: Any, below: Any) -> Any:
    return and_(above, below) if operator == "=" else above if ">" in operator else below
