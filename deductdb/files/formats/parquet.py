"""Reading Parquet files."""

from pathlib import Path
from typing import Any

from deductdb.analysis.catalog import ColumnType
from deductdb.files.options import library_errors
from deductdb.files.table import FileTable, column_values
from deductdb.spool import Spool
from deductdb.storage.memory import type_of_kinds

_BATCH_ROWS = 2**14


def read_parquet(path: Path, spool: Spool) -> FileTable:
    with library_errors(path, "parquet"), path.open("rb") as file:
        import pyarrow.parquet

        source = pyarrow.parquet.ParquetFile(file)
        fields = list(source.schema_arrow)
        kinds = [set[type]() for _ in fields]
        places = [f"{path}: in column {field.name}" for field in fields]
        for batch in source.iter_batches(_BATCH_ROWS):
            objects = (column.to_pylist() for column in batch.columns)
            spool.append(list(map(column_values, objects, kinds, places)))
        types = tuple(
            _declared_type(field.type) or type_of_kinds(seen)
            for field, seen in zip(fields, kinds, strict=True)
        )
        names = tuple(field.name for field in fields)
        return FileTable(names, types, source.metadata.num_rows, spool.batches)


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
