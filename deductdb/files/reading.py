"""The cells of a column, and a way to read them as values."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from deductdb.analysis.catalog import ColumnType
from deductdb.files import cells
from deductdb.values.kinds import Value

Chunks = Callable[[], Iterator[str]]
"""Goes through a column. A chunk is some thousands of cells, joined by line feeds."""


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class Reading:
    type: ColumnType
    convert: Callable[[str], Sequence[Value]]
    """The values of a chunk."""
    assumes: tuple[str, str] | None = None
    """The option, and its value, that this reading stands for."""
    usual: bool = False
    """Taken where nothing in the file points to another reading."""
    may_be_code: bool = False
    """Digits in groups, of one length, as in 555 123 456 or 10.01.22."""


def other_than(cell: str) -> re.Pattern[str]:
    """A pattern for `misfits`, which finds the cells that are neither empty nor of this form."""
    return re.compile(rf"\n(?!(?:{cell})(?:\n|\Z))([^\n]+)")


def misfits(pattern: re.Pattern[str], chunks: Chunks) -> Iterator[str]:
    for chunk in chunks():
        for match in pattern.finditer("\n" + chunk):
            yield match[1]


def emptier(words: Collection[str]) -> Callable[[str], str]:
    """Empties those cells of a chunk that are one of the words."""
    pattern = re.compile(rf"\n(?:{'|'.join(map(re.escape, words))})(?=\n|\Z)")
    return lambda chunk: pattern.sub("\n", "\n" + chunk)[1:]


def _texts(chunk: str) -> Sequence[Value]:
    texts = chunk.split("\n")
    if cells.EXACT in chunk or cells.EMPTY in chunk or cells.LINE_FEED in chunk:
        return [cells.text_of(text) if text else None for text in texts]
    return texts if all(texts) else [text or None for text in texts]


TEXT = Reading("text", _texts)
NO_VALUES = Reading("any", _texts)
