"""Refuses constants and parameters that the columns they are compared with cannot hold.

On an integer column, `not banned(U)` would otherwise hold for `U="5"`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from deductdb.analysis.catalog import ColumnType
from deductdb.analysis.column_types import Types
from deductdb.analysis.mismatches import DATES, Alternatives, Kind, TypedComparison, kind_of
from deductdb.errors import DataError, ProgramError
from deductdb.immutable import immutable
from deductdb.library.coercion.contents import is_numeral
from deductdb.storage.spellings import BEYOND_PYTHON, ZERO_DATE, parsed
from deductdb.syntax.hints import DATE_OF_TIMESTAMP
from deductdb.values.expressions import Parameter
from deductdb.values.kinds import Value
from deductdb.values.show import show_value

_Test = Callable[[Value], bool]

_YEAR_OR_MONTH = re.compile(r"\d{4}(-(0[1-9]|1[0-2]))?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d")
_LIKE_DATE = re.compile(r"\d{1,4}[-/.: ]|\d{8}$|\d\d? ?[AaPp][Mm]|[A-Za-z]{3,9}[.,]? \d")
_ISO = re.compile(r"\d{4}-(0\d|1[0-2])(-\d\d([ T]\d\d.*)?)?$|\d\d:\d\d[\d:.]*$")
_EXPECTED: dict[ColumnType, tuple[str, str]] = {
    **dict.fromkeys(DATES, ("dates", 'ISO text such as "2024-02-29" or "2024-02-29 10:00"')),
    "time": ("times", 'text such as "09:30"'),
    "uuid": ("UUIDs", "32 hexadecimal digits, with or without hyphens"),
}
"""The types that are held as text: what they are called, and how they are written."""
_CONVERSIONS = {
    ("numbers", True): "convert it with int() or float() first, or with to_int or to_float",
    ("numbers", False): "write a number without quotes, or convert with to_int or to_text",
    ("text", True): "convert it with str() first, or with to_text",
    ("text", False): "put text in quotes, or convert the column with to_int or to_float",
}
"""By the kind of the column, and whether the operand is a parameter."""


@immutable
class OperandCheck:
    """What is left to test of an operand's value, once its kind is known."""

    alternatives: list[list[tuple[_Test, TypedComparison]]]

    def passes(self, value: Value) -> bool:
        return any(all(test(value) for test, _ in tests) for tests in self.alternatives)

    def check(self, value: Value) -> None:
        if not self.passes(value):
            raise mismatch(
                value, next(each for test, each in self.alternatives[0] if not test(value))
            )


def operand_check(
    alternatives: Alternatives, value: Value, is_held: Callable[[Kind], bool], dialect: str
) -> OperandCheck | None:
    """The check for every value of this one's kind, or None if they all suit.

    `is_held` says whether the columns hold a kind against their declared type, as SQLite's may.
    """
    if value is None:
        return None
    kind = kind_of_value(value)
    tests = [
        [(test, each) for each in comparisons if (test := _test(each, kind, is_held, dialect))]
        for comparisons in alternatives
    ]
    return OperandCheck(tests) if all(tests) else None


def kind_of_value(value: Value) -> Kind:
    return "text" if isinstance(value, str) else "bytes" if isinstance(value, bytes) else "numbers"


def untyped_check(
    alternatives: Alternatives, value: Value, holds_other_kind: Callable[[Kind], bool]
) -> OperandCheck | None:
    """Refuses "5" where SQLite declares no type and the rows have only numbers, and the reverse."""
    kind = kind_of_value(value)
    if value is None or kind == "bytes":
        return None
    held: ColumnType = "number" if kind == "text" else "text"

    def suits(given: Value) -> bool:
        return (kind == "text" and not is_numeral(given)) or not holds_other_kind(kind)

    tests: list[list[tuple[_Test, TypedComparison]]] = [
        [(suits, _as_type(each, held)) for each in comparisons if _is_untyped(each.other, kind)]
        for comparisons in alternatives
    ]
    return OperandCheck(tests) if all(tests) else None


def _is_untyped(types: Types, kind: Kind) -> bool:
    """Whether only the rows of an untyped column can say if there are values of this kind."""
    others = Types(types.members - {"any"})
    lack_kind = not others.members or kind_of(others) not in (None, kind)
    return bool(types.stored) and "any" in types.members and lack_kind


def date_check(alternatives: Alternatives, value: Value) -> OperandCheck | None:
    """Refuses text that is no date, where it is ordered against a parameter that is one."""
    if not isinstance(value, str):
        return None
    is_date = partial(_is_spelled, "timestamp", True)
    tests: list[list[tuple[_Test, TypedComparison]]] = [
        [(is_date, _as_type(each, "timestamp")) for each in comparisons if each.orders]
        for comparisons in alternatives
    ]
    return OperandCheck(tests) if all(tests) else None


@immutable
class SpellingCheck:
    """Refuses a date or a time that is spelled otherwise than the stored text that it meets.

    As text, "01/02/2024" sorts before every ISO date, "9:30" after "10:00", and every time with a
    `T` after every time of that day with a space.
    """

    comparison: TypedComparison
    sample: Callable[[], Sequence[Value]]

    def check(self, value: Value) -> None:
        if self._misses_midnight(value):
            raise DataError(
                f"{show_value(value)} is compared as text with date_trunc of the column "
                f"{self.comparison.other.truncated}, which gives a time of day too",
                self.comparison.position,
                f"add the midnight to it, give a date from Python, or compare {DATE_OF_TIMESTAMP}",
            )
        if self.comparison.other.stored and (other := self._other_spelling(value)):
            raise DataError(
                f"{show_value(value):.80} is compared as text with the column "
                f"{self.comparison.other.stored}, which spells "
                f"{'times' if ':' in str(other) else 'dates'} {show_value(other):.80}",
                self.comparison.position,
                "spell the text as the column does, or give a date or a time as a parameter",
            )

    def _misses_midnight(self, value: Value) -> bool:
        """As text a date is less than its own midnight, which only `<` and `>=` do not mind."""
        if not self.comparison.other.truncated or self.comparison.operator in ("<", ">="):
            return False
        if not isinstance(value, str) or not _DATE.fullmatch(value):
            return False
        sample = self.sample()
        return bool(sample) and all(map(_separator, sample))

    def _other_spelling(self, value: Value) -> Value:
        if given := _separator(value):
            held = {_separator(each): each for each in self.sample()}
            return None if given in held else held.get(" " if given == "T" else "T")
        if self.comparison.orders and _LIKE_DATE.match(text := str(value)) and not _ISO.match(text):
            sample = [each for each in self.sample() if any(map(str.isdigit, str(each)))]
            if sample and all(_ISO.match(str(each)) for each in sample):
                return sample[0]
        return None


def _separator(value: Value) -> str | None:
    found = _TIMESTAMP.match(value) if isinstance(value, str) else None
    return found[1] if found else None


def _as_type(comparison: TypedComparison, member: ColumnType) -> TypedComparison:
    return replace(comparison, other=replace(comparison.other, members=frozenset({member})))


def _test(
    comparison: TypedComparison, kind: Kind, is_held: Callable[[Kind], bool], dialect: str
) -> _Test | None:
    other = comparison.other
    expected = kind_of(other)
    if not other.stored:
        if other.date_part and (expected, kind) == ("numbers", "text"):
            return lambda _: False  # Neither "01" nor "January" is a month.
        # Facts may hold any kind, but a count or a sum is not meant to be compared with "5".
        is_condition = comparison.operator and isinstance(comparison.operand, Parameter)
        return _is_no_numeral if is_condition and (expected, kind) == ("numbers", "text") else None
    if expected == kind == "text" and (spelled := _spelled_type(comparison)):
        is_spelled = partial(_is_spelled, spelled, comparison.orders)
        if dialect == "generic" and spelled in DATES:
            return lambda value: is_spelled(value) or bool(ZERO_DATE.fullmatch(str(value)))
        return is_spelled
    if expected in (None, kind):
        return None
    # SQLite may hold other kinds than a column declares, but never a numeral as text. The rows
    # can change while a plan is kept, so they are asked about as each value is checked.
    return lambda value: _is_no_numeral(value) and is_held(kind)


def _spelled_type(comparison: TypedComparison) -> ColumnType | None:
    kind = "timestamp" if comparison.other.within(DATES) else comparison.other.summary()
    return kind if kind in _EXPECTED and not (kind == "uuid" and comparison.orders) else None


def _is_no_numeral(value: Value) -> bool:
    return not is_numeral(value)


def _is_spelled(kind: ColumnType, orders: bool, value: Value) -> bool:
    """A year or a month is a bound for dates, as in `D >= "2024"`, but equals none."""
    text = str(value)
    if parsed(text, kind) is not None:
        return True
    is_bound = orders and _YEAR_OR_MONTH.fullmatch(text)
    return kind in DATES and bool(is_bound or BEYOND_PYTHON.fullmatch(text))


def refuse_compound(alternatives: Alternatives, value: Value) -> None:
    """Refuses a list or a record that stands where a column holds only single values."""
    unsuited = [
        [
            each
            for each in part
            if each.operator != "in" and each.other.stored and kind_of(each.other)
        ]
        for part in alternatives
    ]
    if all(unsuited):
        first = unsuited[0][0]
        raise ProgramError(
            f"this compares {show_value(value):.80} with the column {first.other.stored}, "
            f"which holds {kind_of(first.other)}",
            first.position,
            "write X in List to match any element; parse_json reads a column of JSON text",
        )


def mismatch(value: Value, comparison: TypedComparison) -> DataError | ProgramError:
    operand, other = comparison.operand, comparison.other
    is_parameter = isinstance(operand, Parameter)
    held = str(kind_of(other))
    hint = _CONVERSIONS.get((held, is_parameter), "give bytes")
    if spelled := _spelled_type(comparison):
        held, written = _EXPECTED[spelled]
        hint = f"give {written}"
    given = {"text": "the text ", "numbers": "the number ", "bytes": ""}[kind_of_value(value)]
    given += f"{show_value(value):.80}"
    target = f"the column {other.stored}, which holds {held}" if other.stored else held
    if other.date_part and not other.stored:
        target = f"{other.date_part}(...), which gives numbers"
    if isinstance(operand, Parameter):
        message = f"parameter {operand.name} is {given}, but is compared with {target}"
        return DataError(message, comparison.position, hint)
    return ProgramError(f"this compares {given} with {target}", comparison.position, hint)
