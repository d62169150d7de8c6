"""The form in which delimited text and sheets reach the code that finds rows and types.

Rows end with a line feed, and cells with the separator. Whatever must not be taken for either is
replaced by a lone surrogate, which no valid text holds. Whole blocks can then be split and
matched by single calls, with no Python step for each cell.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

EXACT = "\ud800"
"""Stands at both ends of a cell that is text as it is: never stripped, and never a number."""
EMPTY = "\ud801"
"""The empty text, as opposed to an empty cell."""
LINE_FEED = "\ud802"
RETURN = "\ud803"
SEPARATOR = "\ud804"

_ASCII_SPACES = " \t\v\f\x1c\x1d\x1e\x1f"
_SPACES = _ASCII_SPACES + "".join(filter(str.isspace, map(chr, range(0x80, 0x3001))))


@dataclass(frozen=True, slots=True)
class Block:
    """Whole rows, of which the first is on `line` of the file."""

    text: str
    line: int
    physical: bool = True
    """Whether a line feed inside a cell counts as a line, as it does not in a sheet."""
    separator: str | None = None
    """Where it is not the file's, which the cells may then hold as it is."""

    def rows(self) -> list[str]:
        return self.text.split("\n")[:-1]

    def lines(self, count: int | None = None) -> Sequence[int]:
        """The line on which each row starts, and then the next. `count` saves counting the rows."""
        if not self.physical or LINE_FEED not in self.text:
            return range(self.line, self.line + (count or self.text.count("\n")) + 1)
        heights = (row.count(LINE_FEED) + 1 for row in self.rows())
        return list(accumulate(heights, initial=self.line))

    def split(self, count: int) -> tuple["Block", "Block"]:
        """The first `count` rows, and the rest."""
        rest = self.text.split("\n", count)[-1]
        top = replace(self, text=self.text[: len(self.text) - len(rest)])
        return top, replace(self, text=rest, line=top.lines()[-1])


@dataclass(frozen=True, slots=True)
class Grid:
    """A file's rows. `place` and a line number make a place for messages."""

    place: str
    separator: str
    blocks: Iterator[Block]
    even: bool = True
    """Whether a short row is a mistake. In a sheet it only ends with empty cells."""


def spaces_in(text: str) -> list[str]:
    """The kinds of white space, line feeds aside, that the text holds."""
    return [space for space in (_ASCII_SPACES if text.isascii() else _SPACES) if space in text]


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
