"""JSON lines, or one JSON array of objects. The columns are the keys, as they first appear."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from deductdb.errors import DataError
from deductdb.files.decoding import read_pieces
from deductdb.files.options import FileOptions, setting
from deductdb.files.records import column_type, column_values
from deductdb.files.spool import Spool
from deductdb.files.table import FileTable
from deductdb.values.kinds import Value

_MOST_KEYS = 2000
_FORMS = "each line must be one whole JSON object, or the file one array of objects"


def read_json_lines(path: Path, options: FileOptions, spool: Spool) -> FileTable:
    kinds: dict[str, set[type]] = {name: set() for name in options.columns}
    size = 0
    for records in _record_batches(path, options):
        if not options.columns:
            kinds |= {k: set() for k in chain.from_iterable(records) if k not in kinds}
        if len(kinds) > _MOST_KEYS:
            raise DataError(
                f"{path}: the objects have more than {_MOST_KEYS:,} different keys",
                hint=f"choose some with {setting('columns', ['a', 'b'])}",
            )
        if records:
            spool.append([len(records), *_columns(path, records, kinds)])
        size += len(records)
    if not kinds:
        raise DataError(
            f"{path}: there are no keys to name the columns",
            hint=f"use {setting('columns', ['a', 'b'])}",
        )

    def batches() -> Iterator[list[Sequence[Value]]]:
        for count, *columns in spool.batches():
            yield columns + [[None] * count] * (len(kinds) - len(columns))

    return FileTable(tuple(kinds), tuple(map(column_type, kinds.values())), size, batches)


def _record_batches(path: Path, options: FileOptions) -> Iterator[list[dict[str, Any]]]:
    pieces = read_pieces(path, options.encoding)
    for text, line in pieces:
        if line == 1 and text.lstrip().startswith("["):
            yield _array(path, text + "".join(rest for rest, _ in pieces))
        else:
            yield _records(path, text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), line)


def _array(path: Path, text: str) -> list[dict[str, Any]]:
    records: list[Any] = _parsed(path, 1, text)
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise DataError(f"{path}: item {number:,} is not a JSON object", hint=_FORMS)
    return records


def _columns(
    path: Path, records: list[dict[str, Any]], kinds: dict[str, set[type]]
) -> Iterator[Sequence[Value]]:
    for key, seen in kinds.items():
        try:
            column_values([key], set())
            yield column_values([record.get(key) for record in records], seen)
        except DataError as error:
            raise DataError(f"{path}: under the key {key!r}, {error.message}") from None


def _records(path: Path, lines: list[str], first: int) -> list[dict[str, Any]]:
    filled = list(filter(str.strip, lines))
    with suppress(ValueError, RecursionError):
        records: list[Any] = json.loads(f"[{','.join(filled)}]")
        if len(records) == len(filled) and set(map(type, records)) <= {dict}:
            return records
    return [_record(path, n, line) for n, line in enumerate(lines, first) if line.strip()]


def _record(path: Path, line: int, text: str) -> dict[str, Any]:
    record = _parsed(path, line, text)
    if not isinstance(record, dict):
        raise DataError(f"{path}:{line}: this is not a JSON object", hint=_FORMS)
    return record


def _parsed(path: Path, line: int, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{path}:{line + error.lineno - 1}:{error.colno}"
        raise DataError(f"{place}: bad JSON: {error.msg}", hint=_FORMS) from None
    except (ValueError, RecursionError):
        problem = "a number is too long, or brackets nest too deeply"
        raise DataError(f"{path}:{line}: {problem}") from None
