"""Finds the cells that reading a column as floats would merge or change."""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import islice

from deductdb.errors import DataError
from deductdb.files.cells import CellParser, FileColumn
from deductdb.files.inference.numbers import DIGITS_TO_ZERO
from deductdb.files.options import FileOptions, text_or_numbers_hint

_SAFE_DIGITS = 15
"""A float holds any decimal of so many digits."""
_PROOF = 1000
_MOST_PADDED = 100_000
_CODE = re.compile(r"^(?:[0-9]+E|[0-9]{2,}e)[0-9]+$", re.MULTILINE)
_PADDED = re.compile(r"^-?[0-9]*\.[0-9]+0$", re.MULTILINE)


def fits_float(text: str) -> bool:
    """Whether the nearest float, printed to as many digits, is this number again."""
    number = float(text)
    if repr(number) == text or abs(number) == float("inf"):
        return True
    if len(text.lower().partition("e")[2].lstrip("+-0")) > 3:
        return False
    written = Decimal(text)
    rounded = f"{number:.{len(written.as_tuple().digits) - 1}e}"
    return written in (Decimal(repr(number)), Decimal(rounded))


def refuse_lossy(parsers: Mapping[FileColumn, CellParser], options: FileOptions) -> None:
    floats = {c: parser for c, parser in parsers.items() if parser.type in ("float", "number")}
    if problems := list(_problems(floats)):
        column, plain, effect = problems[0]
        line, cell = column.find(lambda cell: floats[column].respell(cell) == plain)
        names = list(dict.fromkeys(problem[0].name for problem in problems))
        raise DataError(
            f"{column.place}{line}: as a number, {cell!r} in column {column.name} {effect}",
            hint=text_or_numbers_hint(options, names),
        )


def _problems(parsers: Mapping[FileColumn, CellParser]) -> Iterator[tuple[FileColumn, str, str]]:
    """A column, one of its cells in plain notation, and what reading it as a float would do."""
    padded: dict[str, tuple[FileColumn, str]] = {}
    for column, parser in parsers.items():
        for cell, problem in islice(_changed_cells(map(parser.respell, column.chunks())), 1):
            yield column, cell, problem
        for cell in _padded_cells(column, parser):
            whole, _, fraction = cell.partition(".")
            for end in range(max(len(fraction.rstrip("0")), 1), len(fraction)):
                padded[f"{whole}.{fraction[:end]}"] = column, cell
            if fraction == "10":
                padded.setdefault(f"{whole}.9", (column, cell))
    for column, parser in parsers.items() if padded else ():
        cells = (c for chunk in column.chunks() for c in parser.respell(chunk).split("\n"))
        for other in islice(filter(padded.__contains__, cells), 1):
            source, cell = padded[other]
            effect = "equal" if float(cell) == float(other) else "come before"
            yield source, cell, f"would {effect} {other}"
            yield column, other, ""


def _changed_cells(chunks: Iterable[str]) -> Iterator[tuple[str, str]]:
    safe = _SAFE_DIGITS
    for chunk in chunks:
        has_exponent = "e" in chunk or "E" in chunk
        form = chunk.encode().translate(DIGITS_TO_ZERO, b".")
        if has_exponent and (b"0E0" in form or b"0e0" in form):
            yield from ((cell, f"would become {float(cell)}") for cell in _CODE.findall(chunk))
        if b"0" * (safe + 1) not in form and not (has_exponent and b"-000" in form):
            continue
        long = [c for c in chunk.split("\n") if len(c) > _SAFE_DIGITS or "-" in c[1:]]
        for cell in long:
            if not cell.lstrip("-").isdigit() and not fits_float(cell):
                yield cell, "would lose digits"
        # So many long cells that all fit were printed from floats. Only longer ones may not be.
        while len(long) >= _PROOF and b"0" * (safe + 1) in form:
            safe += 1


def _padded_cells(column: FileColumn, parser: CellParser) -> set[str]:
    """Cells such as 3.10, unless every fraction of the column has one length, as prices have."""
    padded: set[str] = set()
    ending = b""
    for chunk in map(parser.respell, column.chunks()):
        form = f"{chunk}\n".encode().translate(DIGITS_TO_ZERO)
        ending = ending or b"".join(form.partition(b".")[1:]).partition(b"\n")[0]
        if form.count(ending + b"\n") != form.count(b".") and ending:
            break
    else:
        return padded
    for chunk in map(parser.respell, column.chunks()):
        zeros = f"{chunk}\n".count("0\n")
        if zeros and zeros > f"{chunk}\n".count(".0\n") and len(padded) < _MOST_PADDED:
            padded.update(_PADDED.findall(chunk))
    return padded
