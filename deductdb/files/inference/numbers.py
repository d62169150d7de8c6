"""Columns of numbers, with a decimal point or comma and with or without thousands marks."""

import json
import math
import re
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace

from deductdb.files.cells import EMPTY, CellParser, Chunks, cells_matching, other_than
from deductdb.values.kinds import MAX_INT, MIN_INT, Value

INFINITY = "1e999"
"""The one spelling of infinity that is a number, in CSV and in JSON."""

_WHOLE = "(?:0|[1-9][0-9]*)"
_EXPONENT = "[eE][-+]?[0-9]"
_INTEGER = re.compile(f"-?{_WHOLE}")
_FLOAT = re.compile(rf"-?(?:{_WHOLE}?\.[0-9]+(?:{_EXPONENT}+)?|{_WHOLE}{_EXPONENT}+)")
# These two pass the usual cells in bulk. Only the rest have their range checked one by one.
_NOT_SHORT_INTEGER = other_than("-?[1-9][0-9]{0,17}|-?0")
_NOT_SHORT_FLOAT = other_than(
    rf"-?(?:[1-9][0-9]{{0,14}}|0|(?=\.))(?:\.[0-9]+)?(?:{_EXPONENT}[0-9]?)?"
)
_SAMPLE = 200
_DIGITS = b"0123456789"
DIGITS_TO_ZERO = bytes.maketrans(_DIGITS, b"0" * 10)
_LEADING_ZERO = re.compile(b"\n0[0-9]")
_SPACES = "'’\u00a0\u202f "
_PHONE = r"\+(?:[0-9] ?){7,}(?![0-9.,])"
_PLUS = re.compile(r"^\+(?=[0-9.,])", re.MULTILINE)
_NOT_IP_ADDRESS = other_than(r"\.".join(["(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])"] * 4))
_UNSIGNED = re.compile(r"\n([^+\n])")
NUMERIC = re.compile(f"(?!{_PHONE})[-−+]?[.,]?[0-9][0-9.,{_SPACES}]*(?:{_EXPONENT}+)?")


def looks_numeric(cell: str) -> bool:
    """True of every number in any notation, and of codes such as 007."""
    return bool(NUMERIC.fullmatch(cell))


def number_parsers(chunks: Chunks, decimal: str | None, separator: str) -> list[CellParser]:
    """The ways in which every cell is a number: none, one, or one for each decimal mark."""
    if integers := _plain(chunks, _bare, only_integers=True):
        return [] if _are_phone_numbers(chunks) else [integers]
    if not any(cells_matching(_NOT_IP_ADDRESS, chunks)):
        return []
    parsers: list[CellParser] = []
    for mark in decimal or ".,":
        expected = bool(decimal or parsers) or separator == ";"
        if parser := _with_mark(chunks, mark, expected):
            parsers.append(replace(parser, assumes=("decimal", mark)))
    if parsers and parsers[0].type == "integer":
        if _are_phone_numbers(chunks):
            return []
        if not decimal and _are_codes(chunks):
            return [replace(parsers[0], may_be_code=True)]
    if parsers and not _holds(chunks, ".,"):
        return [replace(parsers[0], assumes=None)]
    return parsers


def _with_mark(chunks: Chunks, mark: str, expected: bool) -> CellParser | None:
    if mark == "." and (plain := _plain(chunks, _bare)):
        return replace(plain, is_default=True)
    thousands = ("," if mark == "." else ".") + _SPACES
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+"
    number = rf"[-−+]?(?:{grouped}|{_WHOLE}?)(?:[{mark}][0-9]+)?(?<=[0-9])(?:{_EXPONENT}+)?|{EMPTY}"
    if any(cells_matching(other_than(number), chunks)):
        return None
    # Without a fraction, 555 123 456 is more likely a code.
    if not expected and not _holds(chunks, mark) and _holds(chunks, " ."):
        return None
    table = str.maketrans(f"{mark}−", ".-", thousands)
    return _plain(chunks, lambda chunk: _bare(chunk).translate(table))


def _bare(chunk: str) -> str:
    return (_PLUS.sub("", chunk) if "+" in chunk else chunk).replace(EMPTY, "")


def _are_phone_numbers(chunks: Chunks) -> bool:
    """Whole numbers with a plus are, if one is long or all have it, unless some are negative."""
    if not _holds(chunks, "+") or _holds(chunks, "-−"):
        return False
    is_long = any(re.search(_PHONE, chunk) for chunk in chunks())
    return is_long or not any(cells_matching(_UNSIGNED, chunks))


def _are_codes(chunks: Chunks) -> bool:
    lengths = {len(cell) for chunk in chunks() for cell in chunk.split("\n") if cell}
    return len(lengths) == 1 and _holds(chunks, " .")


def _holds(chunks: Chunks, characters: str) -> bool:
    return any(character in chunk for chunk in chunks() for character in characters)


def _plain(
    chunks: Chunks, respell: Callable[[str], str], only_integers: bool = False
) -> CellParser | None:
    def all_cells(usual: re.Pattern[str], fits: Callable[[str], bool]) -> bool:
        points = usual is _NOT_SHORT_FLOAT
        unusual = (chunk for chunk in map(respell, chunks()) if not _is_digits(chunk, points))
        return all(map(fits, cells_matching(usual, lambda: unusual)))

    if all_cells(_NOT_SHORT_INTEGER, _is_integer):
        return CellParser("integer", lambda chunk: _integers(respell(chunk)))
    if only_integers:
        return None
    if all_cells(_NOT_SHORT_FLOAT, _is_float):
        return CellParser("float", lambda chunk: _floats(respell(chunk)), respell=respell)
    if all_cells(_NOT_SHORT_FLOAT, lambda cell: _is_float(cell) or _is_integer(cell)):
        return CellParser("number", lambda chunk: _numbers(respell(chunk)), respell=respell)
    return None


def _is_digits(chunk: str, points: bool) -> bool:
    """Passes a chunk of short unsigned numbers several times faster than a pattern does."""
    if not chunk.isascii():
        return False
    text = f"\n{chunk}\n".encode()
    marks = text.translate(None, _DIGITS)
    return not (
        marks.translate(None, b"\n." if points else b"\n")
        or (points and (b".." in marks or b".\n" in text))
        or b"\n" + b"0" * 16 in text.translate(DIGITS_TO_ZERO)
        or _LEADING_ZERO.search(text)
    )


def _is_integer(cell: str) -> bool:
    return len(cell) <= 20 and bool(_INTEGER.fullmatch(cell)) and MIN_INT <= int(cell) <= MAX_INT


def _is_float(cell: str) -> bool:
    if not _FLOAT.fullmatch(cell):
        return False
    return math.isfinite(float(cell)) or cell.removeprefix("-") == INFINITY


def _integers(chunk: str) -> Sequence[Value]:
    listed = f",{chunk},".replace("\n", ",")
    if ",," in listed:
        listed = listed.replace(",,", ",null,").replace(",,", ",null,")
    values: list[Value] = json.loads(f"[{listed[1:-1]}]")  # Much faster than int() on each.
    return values


def _floats(chunk: str) -> Sequence[Value]:
    texts = chunk.split("\n")
    if len(set(texts[:_SAMPLE])) < _SAMPLE // 2:  # Looking a cell up is faster than parsing it.
        known = {text: float(text) if text else None for text in set(texts)}
        return list(map(known.__getitem__, texts))
    if all(texts):
        return array("d", map(float, texts))
    return [float(text) if text else None for text in texts]


def _numbers(chunk: str) -> Sequence[Value]:
    cells = chunk.split("\n")
    return [(int(c) if _INTEGER.fullmatch(c) else float(c)) if c else None for c in cells]
