"""Reading Parquet files."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from deductdb.analysis.catalog import ColumnType
from deductdb.files.formats.arrow import can_be_coded, coded_objects, plain_column
from deductdb.files.options import library_errors
from deductdb.files.table import FileTable, column_values
from deductdb.spool import Spool
from deductdb.storage.coded import FEWEST_BULK_ROWS, CodedColumn, built
from deductdb.storage.memory import type_of_kinds
from deductdb.values.kinds import Value

_BATCH_ROWS = 2**14


def read_parquet(path: Path, spool: Spool | None) -> FileTable:
    """Without a spool the rows stay in memory, as one batch."""
    with library_errors(path, "parquet"), path.open("rb") as file:
        import pyarrow.parquet

        source = pyarrow.parquet.ParquetFile(file)
        fields, metadata = list(source.schema_arrow), source.metadata
        kinds = [set[type]() for _ in fields]
        places = [f"{path}: in column {field.name}" for field in fields]
        batches: Callable[[], Iterator[list[Sequence[Value]]]]
        if spool:
            for batch in source.iter_batches(_BATCH_ROWS):
                columns = (pyarrow.chunked_array([column]) for column in batch.columns)
                spool.append(list(map(built, map(_values, columns, kinds, places))))
            batches = spool.batches
        else:
            coded = _coded_texts(metadata) if metadata.num_rows >= FEWEST_BULK_ROWS else None
            source = pyarrow.parquet.ParquetFile(file, metadata=metadata, read_dictionary=coded)
            batches = [list(map(_values, source.read().columns, kinds, places))].__iter__
        types = tuple(
            _declared_type(field.type) or type_of_kinds(seen)
            for field, seen in zip(fields, kinds, strict=True)
        )
        return FileTable(tuple(field.name for field in fields), types, metadata.num_rows, batches)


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
