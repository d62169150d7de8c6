"""Splits delimited text into cells, for CSV files and Soufflé facts alike.

The csv module reads every line that has a quote. Text without quotes is split in bulk.
"""

import csv
import io
from collections.abc import Iterable, Iterator


class QuoteError(Exception):
    """Quotes that break RFC 4180, in the row that starts on `line` of the text."""

    def __init__(self, line: int, cause: csv.Error) -> None:
        super().__init__(str(cause))
        self.line = line
        self.unclosed = "end of data" in str(cause)


def csv_rows(text: str | Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, counted from 1, and its cells. The text may come line by line."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    lines = io.StringIO(text, newline="") if isinstance(text, str) else text
    reader = csv.reader(lines, delimiter=separator, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise QuoteError(line, error) from None


def split_columns(text: str, separator: str) -> list[list[str]]:
    """The columns of the lines, or none if their widths differ. The last line has no line feed."""
    if len(separator.encode()) > 1:
        return []
    outline = punctuation(text, separator + "\n") + b"\n"
    width = outline.index(b"\n") + 1
    if outline != outline[:width] * (len(outline) // width):
        return []
    flat = text.replace(separator, "\n").split("\n")
    return [flat[start::width] for start in range(width)]


def punctuation(text: str, marks: str) -> bytes:
    """The text with nothing but these ASCII marks."""
    others = bytes(range(128)).translate(None, marks.encode())
    return text.encode("ascii", "ignore").translate(None, others)
