"""Rows from Python: data frames, graphs, iterables and SQLAlchemy's selectables."""

import os
import sys
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import field, replace
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

from deductdb.analysis.catalog import Column, ColumnType
from deductdb.errors import DataError, UsageError
from deductdb.immutable import immutable
from deductdb.library.arguments import wrong_type
from deductdb.library.result import Result
from deductdb.storage.coded import (
    FEWEST_BULK_ROWS,
    CodedColumn,
    built,
    converted_column,
    dictionary_values,
)
from deductdb.storage.memory import MemoryTable, are_values, kinds_in
from deductdb.storage.spellings import standard
from deductdb.values.convert import to_value
from deductdb.values.json_text import as_json_text
from deductdb.values.kinds import Value
from deductdb.values.nested import is_flat

if TYPE_CHECKING:
    from sqlalchemy import SelectBase

    from deductdb.files.inference.store import Splitter
    from deductdb.storage.generic.selects import RegisteredSelect

_BATCH_ROWS = 20_000

_TYPES: Sequence[tuple[type, ColumnType]] = (
    (bool, "boolean"), (Decimal, "decimal"), (datetime, "timestamp"), (date, "date"),
    (time, "time"), (UUID, "uuid"),
)  # fmt: skip
"""Objects that are stored as plain values, and converted back by their column's type."""


@immutable
class InputBatch:
    """Rows that the caller gave, by column."""

    columns: Sequence[Sequence[Value]]
    types: Sequence[ColumnType]
    names: Sequence[str] | None = None
    by_name: bool = False
    """The order of the columns means nothing, so the names must be those of the target."""
    enums: Mapping[int, type[Enum]] = field(default_factory=dict)
    """The columns that were given as members of one enum."""

    def for_table(self) -> "InputBatch":
        """With lists and records as JSON text."""
        columns, types = list(self.columns), list(self.types)
        for index, column in enumerate(columns):
            if types[index] not in ("list", "record", "any") or isinstance(column, array):
                continue
            if types[index] != "any":
                types[index] = "text"
            if not is_flat(dictionary_values(column)):
                columns[index] = converted_column(column, lambda v: list(map(as_json_text, v)))
        return replace(self, columns=columns, types=types)

    def described(self) -> list[Column]:
        """The columns, with any name or type that is not known taken from the values."""
        names = self.names or default_names(len(self.columns))
        found = MemoryTable(names, self.columns).describe("").columns
        return [
            column if known == "any" else Column(column.name, known)
            for column, known in zip(found, self.types, strict=True)
        ]


def loaded_file(path: Path, file_options: Mapping[str, Any], spooled: bool) -> MemoryTable:
    from deductdb.files.importing import load_file, spool_file
    from deductdb.files.options import FileOptions

    options = FileOptions.of(**file_options)
    return spool_file(path, options) if spooled else load_file(path, options, _native_splitter)


def _native_splitter(separator: str, width: int, filling_bytes: bytes) -> "Splitter":
    from deductdb.execution.native.splitting import NativeSplitter

    return NativeSplitter(separator, width, filling_bytes)


def default_names(width: int) -> list[str]:
    return [f"column{number}" for number in range(1, width + 1)]


def relation(source: Any, names: Sequence[str] | None) -> "MemoryTable | RegisteredSelect":
    """A source of rows in a form that a store can attach."""
    if isinstance(source, MemoryTable) and names is None:
        return source
    if (select := _as_select(source)) is not None:
        from deductdb.storage.generic.selects import RegisteredSelect

        own = select.subquery().columns.keys()
        return RegisteredSelect(select, own if names is None else _checked_names(names, len(own)))
    batch = next(batches(source, names, size=None), None)
    if batch is None:
        raise UsageError("there are no rows to tell the columns from", hint="give columns=[...]")
    columns = batch.described()
    return MemoryTable([c.name for c in columns], batch.columns, [c.type for c in columns])


def _as_select(source: Any) -> "SelectBase | None":
    if "sqlalchemy" not in sys.modules:
        return None
    import sqlalchemy as sa

    entity = sa.inspect(source, raiseerr=False)
    if _is(entity, "sqlalchemy.orm", "Mapper") or getattr(entity, "is_aliased_class", False):
        keys = entity.mapper.column_attrs.keys()
        return sa.select(*(getattr(source, key).label(key) for key in keys))
    if _is(source, "sqlalchemy.orm", "Query"):
        source = source.enable_eagerloads(False).statement
    elif isinstance(source, sa.FromClause):
        source = sa.select(source)
    if not isinstance(source, sa.SelectBase):
        return None
    for part in sa.sql.visitors.iterate(source):
        if isinstance(part, sa.BindParameter) and part.required:
            hint = "give it one with .params(...)"
            raise UsageError(f"the select's parameter {part.key} has no value", hint=hint)
    return source


def batches(
    source: Any, names: Sequence[str] | None = None, size: int | None = _BATCH_ROWS
) -> Iterator[InputBatch]:
    """The rows by column. Only an iterator, which may not fit in memory, is cut to `size`."""
    if names is not None:
        _checked_names(names)
    if _is(source, "networkx", "Graph"):
        source, names = _edges(source, (names or ())[2:]), names or ("source", "target")
    frame = _frame(source)
    parts = [frame] if frame else _row_batches(source, names, size)
    for part in parts:
        if names is not None:
            part = replace(part, names=_checked_names(names, len(part.columns)), by_name=True)
        yield part


def _checked_names(names: object, width: int | None = None) -> Sequence[str]:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise wrong_type("columns", "a list of names", names)
    if width not in (None, len(names)):
        raise UsageError(f"columns has {len(names)} names, but the rows have {width} values")
    return names


def _is(source: object, package: str, *classes: str) -> bool:
    """Tests the type of an object without importing its package."""
    module = sys.modules.get(package)
    return module is not None and isinstance(source, tuple(getattr(module, c) for c in classes))


def is_tabular(source: object) -> bool:
    """Whether it is a data frame, a graph or an answer, and so can only be meant as a relation."""
    return (
        isinstance(source, Result)
        or _is(source, "pandas", "DataFrame", "Series")
        or _is(source, "polars", "DataFrame", "LazyFrame")
        or _is(source, "pyarrow", "Table", "RecordBatch")
        or _is(source, "networkx", "Graph")
    )


def _edges(graph: Any, attributes: Sequence[str]) -> list[tuple[Any, ...]]:
    edges = [(*ends, *map(data.get, attributes)) for *ends, data in graph.edges(data=True)]
    if not graph.is_directed():
        edges += [(second, first, *rest) for first, second, *rest in edges if first != second]
    return edges


def _frame(source: Any) -> InputBatch | None:
    if _is(source, "pandas", "Series"):
        source = source.to_frame()
    if _is(source, "pandas", "DataFrame"):
        frame = source.reset_index(allow_duplicates=True) if any(source.index.names) else source
        labels = list(frame.columns)
        names = None if labels == list(range(len(labels))) else list(map(str, labels))
        return _batch([_from_pandas(series) for _, series in frame.items()], names)
    if _is(source, "numpy", "ndarray") and source.dtype.names:
        return _batch([list(source[name]) for name in source.dtype.names], source.dtype.names)
    if _is(source, "polars", "LazyFrame"):
        try:
            source = source.collect()
        except sys.modules["polars"].exceptions.PolarsError as error:
            raise DataError(f"the lazy frame cannot be computed: {error}") from error
    if _is(source, "polars", "DataFrame"):
        return _from_polars(source)
    if _is(source, "pyarrow", "RecordBatchReader"):
        source = source.read_all()
    if _is(source, "pyarrow", "Table", "RecordBatch"):
        return _batch(list(map(_from_arrow, source.columns)), source.schema.names)
    return None


def _from_polars(frame: Any) -> InputBatch:
    batch = _batch(list(map(_from_polars_series, frame)), frame.columns)
    columns = list(batch.columns)
    for index, (series, kind) in enumerate(zip(frame, batch.types, strict=True)):
        if kind in ("timestamp", "timestamptz") and (series.dt.nanosecond() % 1000).max():
            # A datetime has no nanoseconds, and rows may differ in nothing else.
            in_utc = series.dt.convert_time_zone("UTC") if kind == "timestamptz" else series
            texts = in_utc.dt.to_string("%Y-%m-%d %H:%M:%S%.9f")
            columns[index] = [standard(text, kind) for text in texts]
    return replace(batch, columns=columns)


def _from_arrow(column: Any) -> Sequence[Any]:
    if len(column) >= FEWEST_BULK_ROWS:
        from deductdb.files.formats.arrow import can_be_coded, coded_objects, plain_column

        if _is(column, "pyarrow", "Array"):
            column = sys.modules["pyarrow"].chunked_array([column])
        if plain := plain_column(column):
            return built(plain[0])
        if can_be_coded(column):
            return coded_objects(column)
    objects: list[Any] = column.to_pylist()
    return objects


def _from_polars_series(series: Any) -> Sequence[Any]:
    """Values that have to be converted are coded, so that each is converted once."""
    if len(series) >= FEWEST_BULK_ROWS and series.dtype.is_temporal():
        nulls = [None] * bool(series.null_count())
        codes = series.rank("dense").fill_null(0) - (0 if nulls else 1)
        distinct = series.drop_nulls().unique().sort().to_list()
        return CodedColumn(array("I", codes.to_list()), nulls + distinct)
    objects: list[Any] = series.to_list()
    return objects


def _from_pandas(series: Any) -> Sequence[Any]:
    kind = series.dtype.kind
    if kind == "i" and not series.hasnans:
        return array("q", series.to_numpy("int64").tobytes())
    if len(series) >= FEWEST_BULK_ROWS:
        if kind == "f" and series.dtype.itemsize <= 8 and not series.hasnans:
            numbers = series.to_numpy("float64")
            if (numbers == numbers).all():
                return array("d", numbers.tobytes())
        # Factorizing Python objects would merge 1 with True, and texts that differ after a NUL.
        is_text = _is(series.array, "pandas.arrays", "ArrowStringArray")
        if kind in "Mb" or series.dtype.name == "category" or is_text:
            codes, distinct = series.factorize()
            nulls = [None] * bool(series.hasnans)
            places = array("I", (codes + len(nulls)).astype("uint32").tobytes())
            return CodedColumn(places, nulls + distinct.astype(object).tolist())
    objects = series.astype(object).to_numpy(copy=True)
    objects[series.isna().to_numpy()] = None
    values: list[Any] = objects.tolist()
    return values


def _row_batches(
    source: Any, names: Sequence[str] | None, size: int | None
) -> Iterator[InputBatch]:
    if isinstance(source, str | bytes | os.PathLike | Mapping) or not isinstance(source, Iterable):
        raise wrong_type("the rows", "a data frame, a graph or a list of rows", source)
    if isinstance(source, tuple) and not all(map(_is_row, source)):
        raise UsageError(
            "a tuple of values is one row, not a list of rows", hint="put it in a list"
        )
    rows = iter(source)
    labels = source.columns if isinstance(source, Result) else names
    first = list(islice(rows, 1))
    if not first:
        yield from () if labels is None else [_batch([[] for _ in labels], labels)]
        return
    by_name = isinstance(first[0], Mapping)
    labels = labels or (list(first[0]) if by_name else getattr(first[0], "_fields", None))
    width = len(labels if by_name else _cells(first[0]))  # type: ignore[arg-type]
    rows, done = chain(first, rows), 0
    while part := list(islice(rows, None if isinstance(source, Sized) else size)):
        if by_name or set(map(type, part)) != {tuple} or set(map(len, part)) != {width}:
            keys = labels if by_name else None
            part = [_row(row, number, width, keys) for number, row in enumerate(part, done + 1)]
        columns = [[row[index] for row in part] for index in range(width)]
        yield replace(_batch(columns, labels and list(map(str, labels)), done), by_name=by_name)
        done += len(part)


def _is_row(row: object) -> bool:
    if isinstance(row, str | bytes | bytearray | memoryview):
        return False
    return isinstance(row, Sequence | Mapping) or getattr(row, "ndim", 0) == 1


def _cells(row: Any) -> Sequence[object]:
    """A bare value is a row of one column."""
    return tuple(row) if _is_row(row) else (row,)


def _row(row: Any, number: int, width: int, keys: Sequence[str] | None) -> Sequence[object]:
    if isinstance(row, Mapping) != (keys is not None):
        raise DataError(f"row {number:,}: either every row is a dictionary, or none")
    if keys is None:
        cells = _cells(row)
        if len(cells) != width:
            raise DataError(f"row {number:,} has {len(cells)} values, but the first has {width}")
        return cells
    if row.keys() != set(keys):
        raise DataError(f"row {number:,} has the keys {list(row)}, not {list(keys)}")
    return [row[key] for key in keys]


def _batch(
    columns: Sequence[Sequence[Any]], names: Sequence[str] | None, done: int = 0
) -> InputBatch:
    if not columns:
        raise DataError("the rows have no columns")
    labels = names or default_names(len(columns))
    for label in labels:
        if "\0" in str(to_value(label)):
            raise DataError(f"{label!r} cannot be the name of a column")
    typed = [_column(column, label, done) for column, label in zip(columns, labels, strict=False)]
    enums = {index: kind for index, column in enumerate(columns) if (kind := _enum_of(column))}
    return InputBatch(
        [values for values, _ in typed], [kind for _, kind in typed], names, enums=enums
    )


def _enum_of(objects: Sequence[Any]) -> type[Enum] | None:
    first = next((each for each in objects if each is not None), None)
    if isinstance(first, Enum) and len(kinds_in(objects)) == 1:
        return type(first)
    return None


def _column(objects: Sequence[Any], name: str, done: int) -> tuple[Sequence[Value], ColumnType]:
    """A column's values, and its type if that is needed to convert them back, else `any`."""
    if isinstance(objects, array):
        return objects, "any"
    if isinstance(objects, CodedColumn):
        with suppress(DataError):  # The rows themselves then tell which is the first at fault.
            distinct, column_type = _column(objects.values, name, done)
            return CodedColumn(objects.codes, distinct), column_type
        objects = list(objects)
    kinds = kinds_in(objects)
    if are_values(objects, kinds):
        return objects, "any"
    if kinds == {bool}:
        return [None if each is None else int(each) for each in objects], "boolean"
    values: list[Value] = []
    try:
        values.extend(None if _is_missing(each) else to_value(each) for each in objects)
    except DataError as error:
        place = f"row {done + len(values) + 1:,}, column {name}"
        raise DataError(f"{place}: {error.message}", hint=error.hint) from None
    present = (each for each, value in zip(objects, values, strict=True) if value is not None)
    samples = {(type(each), bool(getattr(each, "tzinfo", None))): each for each in present}
    types = set(map(type_of, samples.values()))
    return values, types.pop() if len(types) == 1 else "any"


def _is_missing(obj: Any) -> bool:
    """Whether it is one of the ways in which numpy and pandas write a null."""
    if isinstance(obj, float | Decimal | datetime) or _is(obj, "numpy", "generic"):
        return obj.is_nan() if isinstance(obj, Decimal) else bool(obj != obj)
    return type(obj).__name__ == "NAType"


def type_of(obj: Any) -> ColumnType:
    if _is(obj, "numpy", "datetime64"):
        return "date" if obj.dtype.name.endswith("[D]") else "timestamp"
    obj = obj.item() if _is(obj, "numpy", "generic") else obj
    if isinstance(obj, datetime) and obj.tzinfo:
        return "timestamptz"
    return next((name for kind, name in _TYPES if isinstance(obj, kind)), "any")
