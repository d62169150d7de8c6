"""The common form of delimited text and sheets, in which headers and types are inferred.

Rows end with a line feed, and cells with the separator. Whatever must not be taken for either is
replaced by a lone surrogate, which no valid text holds. Whole blocks can then be split and
matched by single calls, with no Python step for each cell.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from deductdb.analysis.catalog import ColumnType
from deductdb.immutable import immutable
from deductdb.values.kinds import Value

EXACT = "\ud800"
"""Stands at both ends of a cell that is text as it is: never stripped, and never a number."""
EMPTY = "\ud801"
"""The empty text, as opposed to an empty cell."""
LINE_FEED = "\ud802"
RETURN = "\ud803"
SEPARATOR = "\ud804"
COMMENT_MARKS = ("#", "%")
MISSING = re.compile(r"(?i:#?n/?a|nan|null|none|unknown|tbd|\\N|[-–?]*)")
"""Cells that stand for a missing value, and so say nothing of their column's type."""
ATTRIBUTES = re.compile(r"""\{(?<![^ \t]\{)(?:['"][^\n]{0,4000})?\}(?=[ \t\r]*$)""", re.MULTILINE)
"""The dictionary that ends each line of an edge list of networkx. It is one cell."""

Chunks = Callable[[], Iterator[str]]
"""Iterates over a column. A chunk is some thousands of cells, joined by line feeds."""

_ASCII_SPACES = " \t\v\f\x1c\x1d\x1e\x1f"
SPACES = _ASCII_SPACES + "".join(filter(str.isspace, map(chr, range(0x80, 0x3001))))


@immutable
class TextBlock:
    """Whole rows, of which the first is on `line` of the file."""

    text: str
    line: int
    physical: bool = True
    """Whether a line feed inside a cell counts as a line, as it does not in a sheet."""

    def rows(self) -> list[str]:
        return self.text.split("\n")[:-1]

    def lines(self, count: int = 0) -> Sequence[int]:
        """The line on which each row starts, and then the next. `count` saves counting rows."""
        if not self.physical or LINE_FEED not in self.text:
            return range(self.line, self.line + (count or self.text.count("\n")) + 1)
        heights = (row.count(LINE_FEED) + 1 for row in self.rows())
        return list(accumulate(heights, initial=self.line))

    def split(self, count: int) -> tuple["TextBlock", "TextBlock"]:
        """The first `count` rows, and the rest."""
        rest = self.text.split("\n", count)[-1]
        top = replace(self, text=self.text[: len(self.text) - len(rest)])
        return top, replace(self, text=rest, line=top.lines()[-1])


@immutable
class Grid:
    """A file's rows. `place` and a line number make a place for messages."""

    place: str
    separator: str
    blocks: Iterator[TextBlock]
    is_sheet: bool = False
    size: int = 0
    """The bytes of its file, if known."""
    next_lines: dict[int, int] | None = None
    """Where a reader that has counted a block's lines may note the next, under the first."""


@immutable
class FileColumn:
    index: int
    name: str
    place: str
    chunks: Chunks
    lines: Callable[[], Iterator[Sequence[int]]]
    """The line of each cell, chunk by chunk."""

    def search(self, test: Callable[[str], object]) -> Iterator[tuple[int, str]]:
        """The cells that are not empty and pass the test, each after its line."""
        for chunk, lines in zip(self.chunks(), self.lines(), strict=True):
            for line, cell in zip(lines, chunk.split("\n"), strict=True):
                if cell and test(cell):
                    yield line, cell

    def find(self, test: Callable[[str], object]) -> tuple[int, str]:
        return next(self.search(test))


@immutable
class CellParser:
    type: ColumnType
    convert: Callable[[str], Sequence[Value]]
    """The values of a chunk."""
    assumes: tuple[str, str] | None = None
    """The option, and its value, that this parser stands for."""
    is_default: bool = False
    """Taken where nothing in the file points to another parser."""
    may_be_code: bool = False
    """Digits in groups, of one length, as in 555 123 456 or 10.01.22."""
    respell: Callable[[str], str] = str
    """Rewrites a chunk of numbers in plain notation."""


def other_than(cell: str) -> re.Pattern[str]:
    """A pattern for `cells_matching`: the cells that are neither empty nor of this form."""
    return re.compile(rf"\n(?!(?:{cell})(?:\n|\Z))([^\n]+)")


def cells_matching(pattern: re.Pattern[str], chunks: Chunks) -> Iterator[str]:
    for chunk in chunks():
        for match in pattern.finditer("\n" + chunk):
            yield match[1]


def spaces_in(text: str) -> list[str]:
    """The kinds of white space, line feeds aside, that the text holds."""
    return [space for space in (_ASCII_SPACES if text.isascii() else SPACES) if space in text]


def escape(text: str, separator: str) -> str:
    return text.replace(separator, SEPARATOR).replace("\n", LINE_FEED).replace("\r", RETURN)


def restore(text: str, separator: str) -> str:
    """Undo `escape`, but for line feeds, which go on to divide the cells of a column."""
    return text.replace(SEPARATOR, separator).replace(RETURN, "\r")


def exact(cell: str) -> str:
    return f"{EXACT}{cell}{EXACT}" if cell else EMPTY


def text_of(cell: str) -> str:
    """The text that a restored cell stands for."""
    return "" if cell == EMPTY else cell.strip(EXACT).replace(LINE_FEED, "\n")


def _texts(chunk: str) -> Sequence[Value]:
    texts = chunk.split("\n")
    if EXACT in chunk or EMPTY in chunk or LINE_FEED in chunk:
        return [text_of(text) if text else None for text in texts]
    return texts if all(texts) else [text or None for text in texts]


TEXT = CellParser("text", _texts)
NO_VALUES = CellParser("any", _texts)
