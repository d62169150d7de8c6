"""Answers as data frames and graphs.

Each column is dictionary-encoded. Only the dictionary entries in use are converted, once each, and
the frame's own library then expands the codes.
"""

import re
from collections.abc import Sequence
from datetime import datetime, time
from decimal import Decimal
from importlib import import_module
from types import ModuleType, NoneType
from typing import Any

from deductdb.analysis.catalog import ColumnType
from deductdb.errors import DataError, UsageError
from deductdb.execution.answer import Answer
from deductdb.library.nested_frames import NestedTypes, typed_nested
from deductdb.values.compare import UNROUNDED, as_decimal
from deductdb.values.convert import CONVERTED_TYPES, from_value
from deductdb.values.nested import COMPOUND_TYPES

_EMPTY_KINDS: dict[ColumnType, type] = {
    "integer": int, "float": float, "boolean": bool, "text": str, "bytes": bytes,
}  # fmt: skip
"""The kind of a column that has no value to go by."""

_ARROW_DIGITS, _POLARS_DIGITS = 76, 38
_FEWEST_DIGITS = 18
"""A decimal is never rounded to fewer significant digits. A float has 17."""
_NANOSECONDS = re.compile(r"[^.]*\.\d{9}(\+00:00)?")


def to_pandas(answer: Answer, columns: Sequence[str], types: Sequence[ColumnType]) -> Any:
    pandas = _require("pandas", "to_pandas")
    data = {}
    for index, name in enumerate(columns):
        codes, values, kind = _coded(answer, index, types[index])
        if kind is _Nanoseconds:
            series = pandas.Series(_nanoseconds(values))
            series = series.dt.tz_localize(_zone(types[index]))
        else:
            series = pandas.Series(values, dtype=_pandas_type(values, kind))
        data[name] = pandas.Series(series.array.take(codes), dtype=series.dtype, copy=False)
    return pandas.DataFrame(data, index=pandas.RangeIndex(len(answer)), copy=False)


def _pandas_type(values: Sequence[object], kind: type) -> object:
    if kind in (int, bool):
        nullable = "Int64" if kind is int else "boolean"
        return nullable if None in values else kind
    if kind is float:
        return float
    # pandas picks its own type for text and timestamps, which varies with its version.
    return None if kind in (str, datetime) else object


def to_arrow(answer: Answer, columns: Sequence[str], types: Sequence[ColumnType]) -> Any:
    arrow = _require("pyarrow", "to_arrow")
    known = {
        int: arrow.int64(),
        float: arrow.float64(),
        bool: arrow.bool_(),
        str: arrow.large_string(),
        bytes: arrow.large_binary(),
    }
    nested = NestedTypes({**known, NoneType: arrow.null()}, arrow.large_list, arrow.struct)
    data = {}
    for index, name in enumerate(columns):
        codes, values, kind = _coded(answer, index, types[index])
        values, kind = _for_typed_frame(name, values, kind, _ARROW_DIGITS)
        try:
            if kind is _Nanoseconds:
                zoned = arrow.timestamp("ns", _zone(types[index]))
                array = arrow.array(_nanoseconds(values)).cast(zoned)
            elif kind is _ListsOrRecords:
                array = arrow.array(*typed_nested(name, values, nested))
            else:
                array = arrow.array(values, known.get(kind))
            data[name] = array.take(codes)
        except arrow.ArrowException as error:
            raise DataError(f"Arrow cannot hold column {name}: {error}") from None
    return arrow.table(data)


def to_polars(answer: Answer, columns: Sequence[str], types: Sequence[ColumnType]) -> Any:
    polars = _require("polars", "to_polars")
    scalars = {int: polars.Int64, float: polars.Float64, str: polars.String, bytes: polars.Binary}
    nested = NestedTypes({**scalars, NoneType: polars.Null}, polars.List, polars.Struct)
    data = []
    for index, name in enumerate(columns):
        # Polars has no type for UUIDs.
        codes, values, kind = _coded(
            answer, index, "text" if types[index] == "uuid" else types[index]
        )
        values, kind = _for_typed_frame(name, values, kind, _POLARS_DIGITS)
        dtype = kind if kind in _EMPTY_KINDS.values() else None
        try:
            if kind is _Nanoseconds:
                series = polars.Series(name, _nanoseconds(values))
                series = series.dt.replace_time_zone(_zone(types[index]))
            elif kind is _ListsOrRecords:
                series = polars.Series(name, *typed_nested(name, values, nested))
            elif kind is Decimal:
                series = polars.Series(name, values, polars.Decimal(_POLARS_DIGITS, _scale(values)))
            else:
                series = polars.Series(name, values, dtype)
        except (polars.exceptions.PolarsError, RuntimeError, TypeError) as error:
            raise DataError(f"Polars cannot hold column {name}: {error}") from None
        data.append(series.gather(codes))
    return polars.DataFrame(data)


def to_networkx(
    answer: Answer,
    columns: Sequence[str],
    types: Sequence[ColumnType],
    source: str | None,
    target: str | None,
) -> Any:
    import networkx

    from deductdb.files.formats.graphviz import edge_columns

    ends = [columns[place] for place in edge_columns(columns, source, target)]
    others = [name for name in columns if name not in ends]
    data = {}
    for index, name in enumerate(columns):
        codes, values = answer.coded_column(index)
        data[name] = _as_python([values[code] for code in codes], types[index])
    if any(None in data[end] for end in ends):
        raise DataError("null cannot be a node", hint=f"add {ends[0]} != null, {ends[1]} != null")
    edges = [data[end] for end in ends]
    if others:
        rows = zip(*(data[name] for name in others), strict=True)
        edges.append([dict(zip(others, row, strict=True)) for row in rows])
    graph = networkx.MultiDiGraph() if others else networkx.DiGraph()
    graph.add_edges_from(zip(*edges, strict=True))
    return graph


def _coded(answer: Answer, index: int, column_type: ColumnType) -> tuple[Any, list[Any], type]:
    """A column's codes, the values that they stand for, and the kind of those."""
    numpy = _require("numpy", "a data frame")
    places, dictionary = answer.coded_column(index)
    codes = numpy.frombuffer(places, numpy.uint32)
    used = numpy.zeros(len(dictionary), bool)
    used[codes] = True
    if used.all():
        values = list(dictionary)
    else:
        values = [dictionary[place] for place in numpy.flatnonzero(used).tolist()]
        codes = (numpy.cumsum(used) - 1).take(codes)
    converted, kind = _of_one_kind(_as_python(values, column_type), column_type)
    if kind is datetime and any(_NANOSECONDS.fullmatch(str(each)) for each in values):
        if all(each is None or 1677 < each.year < 2262 for each in converted):
            return codes, values, _Nanoseconds
        return codes, values, str
    return codes, converted, kind


class _ListsOrRecords:
    """The kind of a column that has lists or records."""


class _Nanoseconds:
    """The kind of timestamps that are too fine for `datetime`, and are still text."""


def _nanoseconds(texts: Sequence[str | None]) -> Any:
    import numpy

    return numpy.array([text and text.removesuffix("+00:00") for text in texts], "datetime64[ns]")


def _zone(column_type: ColumnType) -> str | None:
    return "UTC" if column_type == "timestamptz" else None


def _as_python(values: list[Any], column_type: ColumnType) -> list[Any]:
    if column_type not in CONVERTED_TYPES:
        return values
    return [from_value(value, column_type) for value in values]


def _of_one_kind(values: list[Any], column_type: ColumnType) -> tuple[list[Any], type]:
    """Widens numbers where that changes no value. The kind is `object` if they stay mixed."""
    kinds = set(map(type, values)) - {NoneType}
    if not kinds.isdisjoint(COMPOUND_TYPES):
        return values, _ListsOrRecords
    if kinds == {datetime} and len({each.tzinfo is None for each in values if each}) > 1:
        return values, object
    if len(kinds) <= 1:
        return values, kinds.pop() if kinds else _EMPTY_KINDS.get(column_type, NoneType)
    if kinds == {int, float} and all(value is None or float(value) == value for value in values):
        return [None if value is None else float(value) for value in values], float
    if Decimal in kinds and kinds <= {int, float, Decimal}:
        return [None if value is None else as_decimal(value) for value in values], Decimal
    return values, object


def _for_typed_frame(
    name: str, values: list[Any], kind: type, digits: int
) -> tuple[list[Any], type]:
    """Values that Arrow or Polars holds as they are. Either may change others without a word."""
    if kind is object:
        present = (value for value in values if value is not None)
        samples = {(type(each), bool(getattr(each, "tzinfo", None))): each for each in present}
        raise DataError(
            f"no one type holds all of column {name}, which has "
            + " and ".join(map(repr, samples.values())),
            hint="convert it with to_text or to_float, or use to_pandas",
        )
    if kind is time and any(each and each.tzinfo for each in values):
        return [each and each.isoformat() for each in values], str
    return _at_one_scale(name, values, digits) if kind is Decimal else values, kind


def _at_one_scale(name: str, values: list[Any], digits: int) -> list[Any]:
    """A column of decimals has one scale, so a long quotient may have to lose its last digits."""
    hint = "convert it with round, to_float or to_text, or use to_pandas"
    error = DataError(f"the decimals of column {name} need more than {digits} digits", hint=hint)
    numbers = [each for each in values if each is not None]
    if not all(each.is_finite() for each in numbers):
        raise error
    largest, needed = max(map(Decimal.copy_abs, numbers)), _scale(numbers)
    scale = min(needed, digits - max(largest.adjusted() + 1, 0))
    if scale < needed and UNROUNDED.quantize(largest, _unit(scale)).adjusted() > largest.adjusted():
        scale -= 1  # Rounding carries into a new digit.
    unit = _unit(scale)
    results = [None if each is None else UNROUNDED.quantize(each, unit) for each in values]
    pairs = zip(values, results, strict=True)
    if scale < 0 or any(a != b and a.adjusted() + 1 + scale < _FEWEST_DIGITS for a, b in pairs):
        raise error
    return results


def _unit(scale: int) -> Decimal:
    return Decimal((0, (1,), -scale))


def _scale(values: Sequence[Any]) -> int:
    return max([0, *(-each.as_tuple().exponent for each in values if each is not None)])


def _require(package: str, purpose: str) -> ModuleType:
    try:
        return import_module(package)
    except ImportError:
        raise UsageError(f"{purpose} needs {package}", hint=f"pip install {package}") from None
