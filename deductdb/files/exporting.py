"""Writing answers to files."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, cast

from deductdb.analysis.catalog import ColumnType
from deductdb.errors import DataError, UsageError
from deductdb.files.formats.text_writers import TEXT_WRITERS, UNGUARDED_WRITERS, TextWriter
from deductdb.files.options import format_of, library_errors
from deductdb.files.output_file import output_file
from deductdb.files.output_rows import HeldRows, OutputRows

FILE_FORMATS = ("xlsx", "parquet", "svg", "dot")
"""Those that are written only as a whole file."""

_MOST_SHEET_ROWS = 2**20 - 1


class Exportable(Protocol):
    """An answer. For Parquet it also needs `to_arrow`."""

    @property
    def columns(self) -> tuple[str, ...]: ...

    @property
    def ordered(self) -> bool:
        """Whether the query asked for the order that the rows are in."""

    def __len__(self) -> int: ...

    @property
    def types(self) -> tuple[ColumnType, ...]: ...

    @property
    def answer(self) -> HeldRows: ...


def ordered_batches(result: Exportable) -> OutputRows:
    return OutputRows(result.answer, result.types, result.ordered)


def answer_text(answer: Exportable, writer: TextWriter) -> Iterator[str]:
    if not answer.columns:
        return iter(["true\n" if len(answer) else "false\n"])
    return writer(answer.columns, ordered_batches(answer))


def write_file(
    path: str | os.PathLike[str],
    answer: Exportable,
    file_format: str | None = None,
    formula_guard: bool = True,
) -> None:
    """Write an answer in the format that is given, or else that the file's name ends with."""
    path = Path(path)
    file_format = file_format or format_of(path)
    if file_format not in (known := (*TEXT_WRITERS, *FILE_FORMATS)):
        raise UsageError(f"cannot write {path} as {file_format!r}", hint=f"use {', '.join(known)}")
    if file_format == "xlsx":
        write_workbook(path, [answer])
    elif file_format == "parquet":
        _require_columns(answer, file_format)
        with output_file(path) as file, library_errors(path, file_format):
            import pyarrow.parquet

            pyarrow.parquet.write_table(cast(Any, answer).to_arrow(), file)
    else:
        pieces = _text(answer, file_format, formula_guard)
        with output_file(path) as file:
            file.writelines(map(str.encode, pieces))


def write_workbook(path: Path, answers: Sequence[Exportable]) -> None:
    """An xlsx file with a sheet for each answer."""
    for answer in answers:
        _require_columns(answer, "xlsx")
        if len(answer) > _MOST_SHEET_ROWS:
            raise DataError(
                f"xlsx cannot hold {len(answer):,} rows: a sheet takes {_MOST_SHEET_ROWS:,}",
                hint="write CSV or Parquet",
            )
    with output_file(path) as file, library_errors(path, "xlsx"):
        from deductdb.files.formats.sheet_writer import write_sheets

        write_sheets(file, ((answer.columns, ordered_batches(answer)) for answer in answers))


def _require_columns(answer: Exportable, file_format: str) -> None:
    if not answer.columns:
        raise DataError(f"a query with no variables has no rows to write as {file_format}")


def _text(answer: Exportable, file_format: str, formula_guard: bool) -> Iterator[str]:
    if file_format in TEXT_WRITERS:
        writers = TEXT_WRITERS if formula_guard else {**TEXT_WRITERS, **UNGUARDED_WRITERS}
        return answer_text(answer, writers[file_format])
    from deductdb.files.formats.graphviz import dot_lines, draw

    if file_format == "dot":
        return dot_lines(answer.columns, ordered_batches(answer))
    return iter([draw(answer.columns, ordered_batches(answer)).svg])
