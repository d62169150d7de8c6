"""Rows as CSV, TSV, JSON and JSON lines, written a column of a batch at a time."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache, partial
from types import NoneType
from typing import Any

from deductdb.files import cells
from deductdb.files.csv.formulas import is_formula, needs_quotes
from deductdb.files.formats.lines import Column, LineLayout, columns_of_rows
from deductdb.files.inference.dates import NAMED_DATE_START, is_respelled
from deductdb.files.inference.numbers import INFINITY, looks_numeric
from deductdb.files.options import SEPARATORS
from deductdb.files.output_rows import OutputRows
from deductdb.values.convert import to_value
from deductdb.values.json_text import as_json_text
from deductdb.values.nested import COMPOUND_TYPES

Batches = Iterable[Sequence[tuple[Any, ...]]]
TextWriter = Callable[[Sequence[str], OutputRows], Iterator[str]]

_MAY_NEED_CARE = re.compile(
    rf"\n(?:[-−+=@'#%.,0-9\n]|{NAMED_DATE_START}[A-Za-z]*[.,]? (?:[A-Za-z]{{3,9}}[.,]? )?[0-9])"
)
_json_string = json.encoder.encode_basestring


def plain_text(obj: object) -> str:
    """A value that is not null, as the text that every format starts from."""
    if isinstance(obj, bool):
        return "true" if obj else "false"
    if isinstance(obj, bytes):
        return f"\\x{obj.hex()}"
    if isinstance(obj, datetime):
        return obj.isoformat(" ")
    if isinstance(obj, Decimal):
        return format(obj, "f")
    if isinstance(obj, float) and math.isinf(obj):
        return INFINITY if obj > 0 else f"-{INFINITY}"
    return str(as_json_text(to_value(obj)))


def needs_protection(text: str) -> bool:
    """Whether reading this text back would strip it, or take it for anything but text."""
    if not text or text != text.strip() or text.startswith(cells.COMMENT_MARKS):
        return True
    return looks_numeric(text) or is_respelled(text)


def column_batches(batches: Batches) -> Iterator[list[Column]]:
    return map(columns_of_rows, filter(None, batches))


def spelled(column: Column, spell: Callable[[Any], str]) -> Column:
    """Spells each text once. Plain numbers are left as they are, for `filled` to spell in bulk."""
    kinds = set(map(type, column))
    if kinds == {int} or kinds <= {int, float} and math.isfinite(sum(column)):
        return column
    if kinds <= {int, NoneType}:
        null = spell(None)
        return [null if number is None else number for number in column]
    if not kinds <= {str, NoneType}:
        return list(map(spell, column))
    distinct = set(column)
    spellings = dict(zip(distinct, map(spell, distinct), strict=True))
    return list(map(spellings.__getitem__, column))


def _delimited(
    separator: str, names: Sequence[str], rows: OutputRows, formula_guard: bool = True
) -> Iterator[str]:
    header = [_csv_cell(SEPARATORS, formula_guard, name) for name in names]
    first = next(column_batches(rows.held.batches()), []) if separator == "," else []
    for index, column in enumerate(first):
        is_null = all(value is None for value in column)
        values = rows.held.coded_column(index)[1] if is_null else column
        # The quotes round `1,234.5` cannot say that it is text, so quotes round its name do.
        if header[index].isidentifier() and _has_only_comma_values(values):
            header[index] = f'"{header[index]}"'
    yield separator.join(header) + "\n"
    # With no separator in the header, any of them could be taken for it.
    specials = separator if len(names) > 1 else SEPARATORS
    spellers = [partial(_csv_column, specials, formula_guard)] * len(names)
    marks = ["", *[separator] * (len(names) - 1), "\n"]
    # A row of nulls would otherwise be a blank row, which readers skip.
    yield from rows.lines(LineLayout(marks, spellers, range(len(names)), '""'.join(marks)))


def _has_only_comma_values(column: Sequence[Any]) -> bool:
    values = (obj for obj in column if obj is not None)
    tests = (isinstance(obj, str) and "," in obj and needs_protection(obj) for obj in values)
    return next(tests, False) and all(tests)


def _csv_column(specials: str, formula_guard: bool, column: Column) -> Column:
    if _is_plain(column, specials):
        return column
    return spelled(column, partial(_csv_cell, specials, formula_guard))


def _is_plain(column: Column, specials: str) -> bool:
    try:
        joined = "\n".join(column)
    except TypeError:
        return False
    return (
        joined.count("\n") == len(column) - 1
        and not any(character in joined for character in specials + '"\r')
        and not _MAY_NEED_CARE.search(f"\n{joined}\n")
        and list(map(str.strip, column)) == column
    )


def _csv_cell(specials: str, formula_guard: bool, obj: object) -> str:
    if obj is None:
        return ""
    if isinstance(obj, str):
        return _csv_text(obj, specials, formula_guard)
    if type(obj) in COMPOUND_TYPES:
        text = plain_text(obj)
        return '"' + text.replace('"', '""') + '"' if needs_quotes(text, specials) else text
    return plain_text(int(obj) if isinstance(obj, bool) else obj)


@lru_cache(2**14)
def _csv_text(text: str, specials: str, formula_guard: bool) -> str:
    looks_guarded = False
    if is_formula(text):
        looks_guarded = not formula_guard and text.startswith("'")
        text = "'" * formula_guard + text
    if looks_guarded or needs_quotes(text, specials) or needs_protection(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def _objects(names: Sequence[str], rows: OutputRows, before: str, after: str) -> Iterator[str]:
    first, *others = (f"{_json_string(name)}: " for name in names)
    marks = [f"{before}{{{first}", *(f", {key}" for key in others), f"}}{after}"]
    return rows.lines(LineLayout(marks, [_json_column] * len(names), range(len(names))))


def _json_column(column: Column) -> Column:
    try:
        return list(map(_json_string, column))
    except TypeError:
        return spelled(column, _json_value)


def _json_value(obj: Any) -> str:
    if obj is None:
        return "null"
    text = plain_text(obj)
    is_json = isinstance(obj, int | float | Decimal) or type(obj) in COMPOUND_TYPES
    return text if is_json else _json_string(text)


def _json_array(names: Sequence[str], rows: OutputRows) -> Iterator[str]:
    pieces = _objects(names, rows, before=", ", after="")
    yield "[" + next(pieces, "").removeprefix(", ")
    yield from pieces
    yield "]\n"


TEXT_WRITERS: Mapping[str, TextWriter] = {
    "csv": partial(_delimited, ","),
    "tsv": partial(_delimited, "\t"),
    "json": _json_array,
    "jsonl": partial(_objects, before="", after="\n"),
}
UNGUARDED_WRITERS: Mapping[str, TextWriter] = {
    "csv": partial(_delimited, ",", formula_guard=False),
    "tsv": partial(_delimited, "\t", formula_guard=False),
}
