"""JSON lines, an array of objects or one object. The columns are the keys, as they first appear."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from operator import add
from pathlib import Path
from typing import Any

from deductdb.analysis.catalog import ColumnType, PendingWarning
from deductdb.errors import DataError
from deductdb.files.decoding import read_pieces, with_line_feeds
from deductdb.files.formats.json_cells import CodedObjects, ObjectSplitter
from deductdb.files.inference.dates import instant, is_respelled
from deductdb.files.inference.lossless import fits_float
from deductdb.files.inference.numbers import DIGITS_TO_ZERO
from deductdb.files.inference.store import TEXT_BEFORE_SPLITTER, SplitterFactory
from deductdb.files.inference.warnings import has_long_integers, time_warning
from deductdb.files.options import FileOptions, setting, text_or_numbers_hint
from deductdb.files.table import FileTable, column_values, named_columns, overflow_warning
from deductdb.spool import Spool
from deductdb.storage.coded import coded_in_parts
from deductdb.storage.memory import type_of_kinds
from deductdb.values.kinds import Value

_MOST_KEYS = 2000
_FORMS = "each line must be one whole JSON object, or the file one object or an array of them"
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")


class _ObjectStore:
    """The values under each key. Of lines that a splitter takes, it keeps only the new ones."""

    def __init__(self, path: Path, options: FileOptions, spool: Spool) -> None:
        self._path, self._options, self._spool = path, options, spool
        self.kinds: dict[str, set[type]] = {name: set() for name in options.columns}
        self.size = 0
        self.next_codes: list[int] = []
        """For the keys that there were when coding began."""
        self._codes: list[Sequence[Sequence[int]]] = []
        """For each batch, the codes of those keys, or none."""

    def add(self, records: list[dict[str, Any]]) -> None:
        kinds = self.kinds
        if not self._options.columns:
            kinds |= {k: set() for k in chain.from_iterable(records) if k not in kinds}
        if len(kinds) > _MOST_KEYS:
            raise DataError(
                f"{self._path}: the objects have more than {_MOST_KEYS:,} different keys",
                hint=f"choose some with {setting('columns', ['a', 'b'])}",
            )
        if records:
            self._append(len(records), ([each.get(key) for each in records] for key in kinds), ())
            self.next_codes = [code + len(records) for code in self.next_codes]

    def add_coded(self, columns: Sequence[CodedObjects]) -> None:
        codes, objects = zip(*columns, strict=True)
        self._append(len(codes[0]), objects, codes)
        self.next_codes = list(map(add, self.next_codes, map(len, objects)))

    def _append(
        self, count: int, columns: Iterable[list[Any]], codes: Sequence[Sequence[int]]
    ) -> None:
        pairs = zip(self.kinds.items(), columns, strict=False)
        self._spool.append([count, *(self._values(*key, objects) for key, objects in pairs)])
        self._codes.append(codes)
        self.size += count

    def _values(self, key: str, kinds: set[type], objects: list[Any]) -> Sequence[Value]:
        if key.casefold() in map(str.casefold, self._options.numbers):
            objects = [json.loads(str(o)) if _NUMBER.fullmatch(str(o)) else o for o in objects]
        place = f"{self._path}: under the key {key!r}"
        column_values([key], set(), place)
        return column_values(objects, kinds, place)

    def texts(self, index: int) -> Iterator[str]:
        """Each text under a key, at least once."""
        columns = (batch[index + 1] for batch in self._spool.batches() if index + 1 < len(batch))
        return (value for column in columns for value in column if isinstance(value, str))

    def batches(self, types: Sequence[ColumnType]) -> Iterator[list[Sequence[Value]]]:
        """Coded columns come whole."""
        batches = (self._completed(types, *batch) for batch in self._spool.batches())
        if not any(self._codes):
            yield from batches
            return
        values: list[list[Value]] = [[] for _ in types]
        parts: list[list[Sequence[int]]] = [[] for _ in types]
        for columns, codes in zip(batches, self._codes, strict=True):
            for index, (column, known) in enumerate(zip(columns, values, strict=True)):
                in_order = range(len(known), len(known) + len(column))
                parts[index].append(codes[index] if index < len(codes) else in_order)
                known += column
        yield [coded_in_parts(each, known.copy) for each, known in zip(parts, values, strict=True)]

    def _completed(
        self, types: Sequence[ColumnType], count: int, *columns: list[Any]
    ) -> list[Sequence[Value]]:
        """A batch, with nulls for the keys that came later."""
        absent = [[None] * count] * (len(types) - len(columns))
        return [
            [text and instant(text) for text in column] if kind == "timestamptz" else column
            for column, kind in zip([*columns, *absent], types, strict=True)
        ]


def _stored(
    path: Path, options: FileOptions, spool: Spool, make_splitter: SplitterFactory | None
) -> _ObjectStore:
    store, splitter, read = _ObjectStore(path, options, spool), None, 0
    next_lines: dict[int, int] = {}
    pieces = read_pieces(path, options.encoding, next_lines)
    for text, line in pieces:
        if splitter and (columns := splitter.split(text, store.next_codes)):
            store.add_coded(columns)
            next_lines[line] = line + len(columns[0].codes)
            continue
        store.add(_piece_records(path, options, text, line, pieces))
        read += len(text)
        # Only JSON lines come to a second piece. The option `text` needs each number's spelling.
        can_split = not splitter and line > 1 and store.kinds and not options.text
        if make_splitter and can_split and max(read, path.stat().st_size) > TEXT_BEFORE_SPLITTER:
            splitter = ObjectSplitter(list(store.kinds), make_splitter, _loads)
            store.next_codes = [store.size] * len(store.kinds)
    return store


def read_json_lines(
    path: Path, options: FileOptions, spool: Spool, make_splitter: SplitterFactory | None = None
) -> FileTable:
    store = _stored(path, options, spool, make_splitter)
    kinds, texts = store.kinds, store.texts
    if not kinds:
        raise DataError(
            f"{path}: there are no keys to name the columns",
            hint=f"use {setting('columns', ['a', 'b'])}",
        )

    named_columns(str(path), kinds, options.text + options.numbers)
    as_text = named_columns(str(path), kinds, options.text)
    types = [type_of_kinds(seen) for seen in kinds.values()]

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
        may_overflow = str in seen and key not in as_text
        if may_overflow and has_long_integers(partial(chunks, index), len(seen) > 1):
            warnings[key] = overflow_warning(str(path), key)
    for key, text in mixed:
        raise DataError(
            f'{path}: the key {key!r} has numbers, and "{text}" as text or too long for a float',
            hint=text_or_numbers_hint(options, [key for key, _ in mixed]),
        )

    batches = partial(store.batches, types)
    return FileTable(tuple(kinds), tuple(types), store.size, batches, column_warnings=warnings)


def _piece_records(
    path: Path, options: FileOptions, text: str, line: int, rest: Iterator[tuple[str, int]]
) -> list[dict[str, Any]]:
    """An array or a long object at the start takes the rest of the pieces too."""
    if line == 1 and text.lstrip().startswith("["):
        listed = text + "".join(piece for piece, _ in rest)
        records: list[dict[str, Any]] = _parsed(path, 1, listed)
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise DataError(f"{path}: item {number:,} is not a JSON object", hint=_FORMS)
    elif line == 1 and _opens_long_object(text):
        whole = text + "".join(piece for piece, _ in rest)
        listed, records = f"[{whole}]", [_parsed(path, 1, whole)]
    else:
        listed, records = _records(path, with_line_feeds(text).split("\n"), line)
    if as_text := set(map(str.casefold, options.text)):
        spelled = json.loads(listed, parse_int=str, parse_float=str)
        for record, written in zip(records, spelled, strict=True):
            for key in record:
                if key.casefold() in as_text and type(record[key]) in (int, float):
                    record[key] = written[key]
    return records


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
