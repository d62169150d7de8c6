"""Reading Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deductdb.analysis.catalog import ColumnType
from deductdb.errors import DataError
from deductdb.files.options import library_errors
from deductdb.files.table import FileTable, column_type, column_values
from deductdb.spool import Spool
from deductdb.values.kinds import Value

_BATCH_ROWS = 2**14


def read_parquet(path: Path, spool: Spool) -> FileTable:
    with library_errors(path, "parquet"), path.open("rb") as file:
        import pyarrow.parquet

        source = pyarrow.parquet.ParquetFile(file)
        fields = list(source.schema_arrow)
        kinds = [set[type]() for _ in fields]
        for batch in source.iter_batches(_BATCH_ROWS):
            parts = zip(fields, batch.columns, kinds, strict=True)
            spool.append([_values(path, field.name, *part) for field, *part in parts])
        types = tuple(
            _declared_type(field.type) or column_type(seen)
            for field, seen in zip(fields, kinds, strict=True)
        )
        names = tuple(field.name for field in fields)
        return FileTable(names, types, source.metadata.num_rows, spool.batches)


def _values(path: Path, name: str, column: Any, kinds: set[type]) -> Sequence[Value]:
    try:
        return column_values(column.to_pylist(), kinds)
    except DataError as error:
        raise DataError(f"{path}: in column {name}, {error.message}") from None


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
