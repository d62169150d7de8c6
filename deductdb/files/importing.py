"""Reads a file of any format as a table. Each format's reader is imported when it is needed."""

import os
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from deductdb.errors import DataError
from deductdb.files.options import FORMATS, FileOptions, format_of, setting
from deductdb.files.table import FileTable
from deductdb.spool import Spool
from deductdb.storage.coded import ColumnSpooler
from deductdb.storage.memory import MemoryTable
from deductdb.values.kinds import Value

if TYPE_CHECKING:
    from deductdb.files.inference.store import SplitterFactory

_OTHER_FORMATS = ("xls", "ods", "numbers", "zip", "bz2", "xz", "zst", "db", "sqlite", "sqlite3")


@contextmanager
def read_file(
    path: str | os.PathLike[str],
    options: FileOptions | None = None,
    keep_text: Collection[str] = (),
) -> Iterator[FileTable]:
    """Read and check all of a file, in memory that does not grow with it.

    `keep_text` is like the option `text`, but may name columns that the file lacks.
    """
    with closing(Spool()) as spool:
        with _read_errors(path):
            table = _read(Path(path), options or FileOptions(), keep_text, spool)
        yield table


def load_file(
    path: str | os.PathLike[str],
    options: FileOptions | None = None,
    make_splitter: "SplitterFactory | None" = None,
) -> MemoryTable:
    """With a splitter, a long file of text is dictionary-encoded as it is read."""
    options = options or FileOptions()
    with closing(Spool()) as spool, _read_errors(path):
        if (options.file_format or format_of(Path(path))) == "parquet":
            table = _read_parquet(Path(path), None)
        else:
            table = _read(Path(path), options, (), spool, make_splitter)
        columns = _whole_columns(table)
        return MemoryTable(table.names, columns, table.types, table.column_warnings, from_file=True)


def spool_file(path: str | os.PathLike[str], options: FileOptions | None = None) -> MemoryTable:
    """Like `load_file`, but a long file's rows are kept in a temporary file."""
    spool = Spool()
    with read_file(path, options) as table:
        spoolers = [ColumnSpooler(spool) for _ in table.names]
        for batch in table.batches():
            for spooler, values in zip(spoolers, batch, strict=True):
                spooler.append(values)
    columns = [spooler.column() for spooler in spoolers]
    return MemoryTable(table.names, columns, table.types, table.column_warnings, from_file=True)


def _read_parquet(path: Path, spool: Spool | None) -> FileTable:
    from deductdb.files.formats.parquet import read_parquet

    return read_parquet(path, spool)


def _whole_columns(table: FileTable) -> Sequence[Sequence[Value]]:
    columns: list[list[Value]] = [[] for _ in table.names]
    for batch in table.batches():
        if batch and len(batch[0]) == table.size:
            return batch
        for column, values in zip(columns, batch, strict=True):
            column.extend(values)
    return columns


@contextmanager
def _read_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"cannot read {path}: {cause}") from None


def _read(
    path: Path,
    options: FileOptions,
    keep_text: Collection[str],
    spool: Spool,
    make_splitter: "SplitterFactory | None" = None,
) -> FileTable:
    file_format = options.file_format or format_of(path)
    if file_format in _OTHER_FORMATS:
        raise DataError(
            f"{path}: .{file_format} files cannot be read as rows",
            hint=f"save it as one of {', '.join(FORMATS)}, or use {setting('file_format', 'csv')}",
        )
    if file_format in ("jsonl", "json"):
        from deductdb.files.formats.json_lines import read_json_lines

        return read_json_lines(path, options, spool, make_splitter)
    if file_format == "parquet":
        return _read_parquet(path, spool)
    from deductdb.files.inference.columns import read_grid

    with ExitStack() as resources:
        if file_format == "xlsx":
            from deductdb.files.formats.workbook import read_sheet

            grid = read_sheet(path, options, resources)
        else:
            from deductdb.files.csv.delimited import read_delimited

            grid = read_delimited(path, options, file_format)
        return read_grid(grid, options, keep_text, spool, make_splitter)
