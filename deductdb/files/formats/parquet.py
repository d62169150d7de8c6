"""Reading Parquet files."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from deductdb.analysis.catalog import ColumnType
from deductdb.errors import DataError
from deductdb.files.formats.arrow import (
    can_be_coded,
    coded_objects,
    is_streamable,
    plain_column,
    plain_pieces,
)
from deductdb.files.options import library_errors
from deductdb.files.table import FileTable, column_values, overflow_warning
from deductdb.spool import Spool
from deductdb.storage.coded import FEWEST_BULK_ROWS, CodedColumn, DeferredColumn, built
from deductdb.storage.memory import type_of_kinds
from deductdb.values.kinds import Value

_BATCH_ROWS = 2**14
_PIECE_ROWS = 2**18


def read_parquet(path: Path, spool: Spool | None) -> FileTable:
    """Without a spool the rows stay in memory, as one batch."""
    with library_errors(path, "parquet"), path.open("rb") as file:
        import pyarrow.parquet

        source = pyarrow.parquet.ParquetFile(file)
        fields, metadata = list(source.schema_arrow), source.metadata
        kinds = [set[type]() for _ in fields]
        places = [_place(path, field.name) for field in fields]
        batches: Callable[[], Iterator[list[Sequence[Value]]]]
        if spool:
            for batch in source.iter_batches(_BATCH_ROWS):
                columns = (pyarrow.chunked_array([column]) for column in batch.columns)
                spool.append(list(map(built, map(_values, columns, kinds, places))))
            batches = spool.batches
        elif metadata.num_rows >= FEWEST_BULK_ROWS and _can_be_selected(fields):
            file.seek(0)
            held = _HeldFile(path, file.read(), metadata)
            batches = [list(map(held.column, fields, kinds))].__iter__
        else:
            batches = [list(map(_values, source.read().columns, kinds, places))].__iter__
        types = tuple(
            _declared_type(field.type) or type_of_kinds(seen)
            for field, seen in zip(fields, kinds, strict=True)
        )
        warnings = {
            field.name: overflow_warning(str(path), field.name)
            for field, seen in zip(fields, kinds, strict=True)
            if pyarrow.types.is_uint64(field.type) and str in seen
        }
        names = tuple(field.name for field in fields)
        return FileTable(names, types, metadata.num_rows, batches, column_warnings=warnings)


def _place(path: Path, name: str) -> str:
    return f"{path}: in column {name}"


def _can_be_selected(fields: Sequence[Any]) -> bool:
    """Arrow selects columns by name, and takes `a.b` for a field of `a` too."""
    names = {field.name for field in fields}
    nested = {name[:at] for name in names for at, mark in enumerate(name) if mark == "."}
    return len(names) == len(fields) and names.isdisjoint(nested)


class _HeldFile:
    """A file's bytes, from which a column is decoded only when something reads it."""

    def __init__(self, path: Path, data: bytes, metadata: Any) -> None:
        self._path, self._data, self._metadata = path, data, metadata
        self._coded = _coded_texts(metadata)
        leaves = map(metadata.schema.column, range(metadata.num_columns))
        self._leaves = {leaf.path: index for index, leaf in enumerate(leaves)}

    def column(self, field: Any, kinds: set[type]) -> Sequence[Value]:
        """Adds the kinds of its values to `kinds`. Where the schema does not tell, it is read."""
        kind = _kind_of(field.type)
        if not (kind or _declared_type(field.type)) or self._is_all_null(field.name):
            return self._whole(field.name, kinds)
        kinds.update([kind] if kind else [])
        pieces = partial(self._pieces, field.name) if is_streamable(field.type) else None
        whole = partial(self._whole, field.name, set())
        return DeferredColumn(self._metadata.num_rows, whole, pieces)

    def _is_all_null(self, name: str) -> bool:
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        statistics = (group.column(self._leaves[name]).statistics for group in groups)
        return all(each and each.has_null_count and not each.num_values for each in statistics)

    def _opened(self) -> Any:
        from pyarrow import BufferReader, parquet

        data = BufferReader(self._data)
        return parquet.ParquetFile(data, metadata=self._metadata, read_dictionary=self._coded)

    def _whole(self, name: str, kinds: set[type]) -> Sequence[Value]:
        with library_errors(self._path, "parquet"):
            [column] = self._opened().read([name]).columns
            self._check_size(len(column), is_whole=True)
            return built(_values(column, kinds, _place(self._path, name)))

    def _pieces(self, name: str) -> Iterator[Sequence[Value]]:
        with library_errors(self._path, "parquet"):
            batches = self._opened().iter_batches(_PIECE_ROWS, None, [name], use_threads=False)
            size = 0
            for piece in plain_pieces(batch.column(0) for batch in batches):
                size += len(piece)
                self._check_size(size, is_whole=False)
                yield piece
            self._check_size(size, is_whole=True)

    def _check_size(self, size: int, is_whole: bool) -> None:
        stated = self._metadata.num_rows
        if size > stated or (is_whole and size < stated):
            raise DataError(f"{self._path}: a column does not have the file's {stated:,} rows")


def _kind_of(arrow_type: Any) -> type | None:
    """The kind of all its values, where that is certain."""
    from pyarrow import types

    plain = arrow_type.value_type if types.is_dictionary(arrow_type) else arrow_type
    if is_streamable(plain):
        return int if types.is_integer(plain) else str
    if types.is_float32(plain) or types.is_float64(plain):
        return float
    return bool if types.is_boolean(plain) else None


def _coded_texts(metadata: Any) -> list[int]:
    """The columns of text that the file holds dictionary-encoded."""
    columns = map(metadata.schema.column, range(metadata.num_columns))
    return [
        index
        for index, column in enumerate(columns)
        if column.logical_type.type == "STRING"
        and column.path == column.name
        and not column.max_repetition_level
        and metadata.row_group(0).column(index).has_dictionary_page
    ]


def _values(column: Any, kinds: set[type], place: str) -> Sequence[Value]:
    if len(column) >= FEWEST_BULK_ROWS:
        if plain := plain_column(column):
            kinds.add(plain[1])
            return plain[0]
        if can_be_coded(column):
            coded = coded_objects(column)
            return CodedColumn(coded.codes, column_values(list(coded.values), kinds, place))
    return column_values(column.to_pylist(), kinds, place)


def _declared_type(arrow_type: Any) -> ColumnType | None:
    """The types that the values alone do not show."""
    from pyarrow import types

    if types.is_timestamp(arrow_type):
        return "timestamptz" if arrow_type.tz else "timestamp"
    tests: dict[ColumnType, Any] = {
        "date": types.is_date,
        "time": types.is_time,
        "decimal": types.is_decimal,
        "bytes": types.is_binary,
    }
    return next((name for name, test in tests.items() if test(arrow_type)), None)
