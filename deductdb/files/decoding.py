"""Reads a text file, compressed or not, in pieces of whole lines."""

import codecs
import gzip
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from deductdb.errors import DataError
from deductdb.files.options import is_compressed, setting

PIECE = 2**17
LONGEST_ROW = 2**26

ENCODING_HINT = (
    f"name the file's encoding: {setting('encoding', 'cp1252')} for Latin-1 or Excel's CSV, "
    "--encoding utf-16 for its Unicode text"
)


def read_pieces(
    path: Path, encoding: str, next_lines: dict[int, int] | None = None
) -> Iterator[tuple[str, int]]:
    """Each piece, which ends with a line end, and the number of its first line.

    To save counting a piece's lines, the caller puts the next one in `next_lines`, under the first.
    """
    line, held = 1, list[str]()
    with gzip.open(path) if is_compressed(path) else path.open("rb") as file:
        try:
            for text in codecs.iterdecode(iter(partial(file.read, PIECE), b""), encoding):
                # A return at the very end may be the first half of a line end.
                end = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
                if end:
                    piece, held = "".join([*held, text[:end]]), []
                    yield piece, line
                    noted = next_lines.pop(line, None) if next_lines else None
                    line = noted or line + _count_lines(piece)
                held.append(text[end:])
                if len(held) * PIECE > LONGEST_ROW + PIECE:
                    raise too_long(path, line)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
            name = encoding.removesuffix("-sig").upper()
            raise DataError(f"{path}:{line}: this is not {name} text", hint=ENCODING_HINT) from None
    if rest := "".join(held):
        yield rest + "\n", line


def _count_lines(text: str) -> int:
    feeds = text.count("\n")
    return feeds + text.count("\r") - text.count("\r\n") if "\r" in text else feeds


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def too_long(path: Path, line: int) -> DataError:
    return DataError(f"{path}:{line}: a row is longer than {LONGEST_ROW // 2**20} MB")
