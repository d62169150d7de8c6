"""JSON lines, an array of objects or one object. The columns are the keys, as they first appear."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from deductdb.analysis.catalog import PendingWarning
from deductdb.errors import DataError
from deductdb.files.decoding import read_pieces, with_line_feeds
from deductdb.files.inference.dates import instant, is_respelled
from deductdb.files.inference.lossless import fits_float
from deductdb.files.inference.numbers import DIGITS_TO_ZERO
from deductdb.files.inference.warnings import time_warning
from deductdb.files.options import FileOptions, setting, text_or_numbers_hint
from deductdb.files.table import FileTable, column_values, named_columns
from deductdb.spool import Spool
from deductdb.storage.memory import type_of_kinds
from deductdb.values.kinds import Value

_MOST_KEYS = 2000
_FORMS = "each line must be one whole JSON object, or the file one object or an array of them"
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")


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
            spool.append([len(records), *_columns(path, records, kinds, options)])
        size += len(records)
    if not kinds:
        raise DataError(
            f"{path}: there are no keys to name the columns",
            hint=f"use {setting('columns', ['a', 'b'])}",
        )

    named_columns(str(path), kinds, options.text + options.numbers)
    as_text = named_columns(str(path), kinds, options.text)
    types = [type_of_kinds(seen) for seen in kinds.values()]

    def texts(index: int) -> Iterator[str]:
        columns = (batch[index + 1] for batch in spool.batches() if index + 1 < len(batch))
        return (value for column in columns for value in column if isinstance(value, str))

    def chunks(index: int) -> Iterator[str]:
        cells = texts(index)
        return map("\n".join, iter(lambda: list(islice(cells, 1000)), []))

    mixed, warnings = [], {}
    for index, (key, seen) in enumerate(kinds.items()):
        is_text = seen == {str} and key not in as_text
        if is_text and all(map(instant, texts(index))):
            types[index] = "timestamptz"
        elif is_text and all(map(is_respelled, texts(index))):
            warnings[key] = PendingWarning(
                f"{path}: the key {key!r} holds text such as {next(texts(index))!r}, not dates",
                f"write ISO dates; if text is right, say so with {setting('text', [key])}",
            )
        elif is_text and (warning := time_warning(str(path), key, partial(chunks, index))):
            warnings[key] = warning
        elif seen & {int, float} and str in seen:
            mixed += [(key, text) for text in islice(filter(_NUMBER.fullmatch, texts(index)), 1)]
    for key, text in mixed:
        raise DataError(
            f'{path}: the key {key!r} has numbers, and "{text}" as text or too long for a float',
            hint=text_or_numbers_hint(options, [key for key, _ in mixed]),
        )

    def batches() -> Iterator[list[Sequence[Value]]]:
        for count, *columns in spool.batches():
            columns += [[None] * count] * (len(kinds) - len(columns))
            yield [
                [text and instant(text) for text in column] if kind == "timestamptz" else column
                for column, kind in zip(columns, types, strict=True)
            ]

    return FileTable(tuple(kinds), tuple(types), size, batches, column_warnings=warnings)


def _record_batches(path: Path, options: FileOptions) -> Iterator[list[dict[str, Any]]]:
    pieces = read_pieces(path, options.encoding)
    for text, line in pieces:
        if line == 1 and text.lstrip().startswith("["):
            listed = text + "".join(rest for rest, _ in pieces)
            records = _parsed(path, 1, listed)
            for number, record in enumerate(records, 1):
                if not isinstance(record, dict):
                    raise DataError(f"{path}: item {number:,} is not a JSON object", hint=_FORMS)
        elif line == 1 and _opens_long_object(text):
            whole = text + "".join(rest for rest, _ in pieces)
            listed, records = f"[{whole}]", [_parsed(path, 1, whole)]
        else:
            listed, records = _records(path, with_line_feeds(text).split("\n"), line)
        if as_text := set(map(str.casefold, options.text)):
            spelled = json.loads(listed, parse_int=str, parse_float=str)
            for record, written in zip(records, spelled, strict=True):
                for key in record:
                    if key.casefold() in as_text and type(record[key]) in (int, float):
                        record[key] = written[key]
        yield records


def _opens_long_object(text: str) -> bool:
    """Whether the first line begins an object that goes on in the next."""
    first, _, rest = with_line_feeds(text.lstrip()).partition("\n")
    if not first.startswith("{"):
        return False
    if rest.lstrip().startswith("{") and not first.rstrip().endswith(("[", ":", ",")):
        return False  # The first of several JSON lines has been cut short.
    try:
        json.loads(first)
    except json.JSONDecodeError as error:
        return error.pos >= len(first.rstrip())
    except (ValueError, RecursionError):
        pass
    return False


def _columns(
    path: Path, records: list[dict[str, Any]], kinds: dict[str, set[type]], options: FileOptions
) -> Iterator[Sequence[Value]]:
    for key, seen in kinds.items():
        objects = [record.get(key) for record in records]
        if key.casefold() in map(str.casefold, options.numbers):
            objects = [json.loads(str(o)) if _NUMBER.fullmatch(str(o)) else o for o in objects]
        place = f"{path}: under the key {key!r}"
        column_values([key], set(), place)
        yield column_values(objects, seen, place)


def _loads(text: str) -> Any:
    """A number whose digits a float would lose is kept as text."""
    form = text.encode(errors="replace").translate(DIGITS_TO_ZERO)
    if b"0" * 14 + b"." not in form and b"." + b"0" * 21 not in form:
        return json.loads(text)  # Checking each number is slow, and floats print shorter.
    return json.loads(text, parse_float=lambda text: float(text) if fits_float(text) else text)


def _records(path: Path, lines: list[str], first: int) -> tuple[str, list[dict[str, Any]]]:
    """The lines as one JSON array, and its objects. Only a fault is sought line by line."""
    filled = list(filter(str.strip, lines))
    listed = f"[{','.join(filled)}]"
    with suppress(ValueError, RecursionError):
        records: list[Any] = _loads(listed)
        if len(records) == len(filled) and set(map(type, records)) <= {dict}:
            return listed, records
    for line, text in enumerate(lines, first):
        if text.strip() and not isinstance(_parsed(path, line, text), dict):
            raise DataError(f"{path}:{line}: this is not a JSON object", hint=_FORMS)
    return listed, [_loads(text) for text in filled]


def _parsed(path: Path, line: int, text: str) -> Any:
    try:
        return _loads(text)
    except json.JSONDecodeError as error:
        place = f"{path}:{line + error.lineno - 1}:{error.colno}"
        raise DataError(f"{place}: bad JSON: {error.msg}", hint=_FORMS) from None
    except (ValueError, RecursionError):
        problem = "a number is too long, or brackets nest too deeply"
        raise DataError(f"{path}:{line}: {problem}") from None
