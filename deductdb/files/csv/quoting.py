"""Removes the quotes from delimited text, and marks the cells that they make exact."""

import re
from contextlib import suppress
from itertools import compress, count, repeat
from operator import contains

from deductdb.files import cells
from deductdb.files.csv.tokenizer import QuoteError, csv_rows, punctuation

_OPEN, _PAD, _CELL, _ROW = "\ud810", "\ud811", "\ud812", "\ud813"
_SAMPLE = 4096
_NO_QUOTES = str.maketrans("", "", '"')
_QUOTED_CELL = re.compile(f"{_OPEN}{_CELL}([^{_CELL}{_ROW}]*)")
_STRAY_SPACE = re.compile(f"[{_CELL}{_ROW}] | [{_CELL}{_ROW}]")
_PLAIN_WORDS = re.compile(r"[^\W\d]\w*|[^\W\d]+( [^\W\d]+)+")


class Unquoter:
    """Rewrites the quoted cells of one file, piece by piece, in the form that `cells` defines.

    The csv module does not tell whether a cell was quoted, which is all that separates null from
    the empty text, or 12 from "12". So a marker cell is put before each quote that may open a
    cell. A marker that lands inside a quoted cell keeps its separator, and is removed again.
    """

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._quotes_words: bool | None = None
        """Whether the file quotes plain words too. Quotes then do not say that a cell is text."""
        self._has_stray_spaces = False

    def unquote(self, text: str) -> str:
        if text.count('"', 0, _SAMPLE) < 2 * text.count("\n", 0, _SAMPLE):
            # Few lines have quotes, so only those are parsed, unless a cell spans lines.
            lines = text.split("\n")
            quoted = list(compress(count(), map(contains, lines, repeat('"'))))
            with suppress(QuoteError):
                rows = self._parse("\n".join(map(lines.__getitem__, quoted)) + "\n")
                if rows.count("\n") == len(quoted) and cells.LINE_FEED not in rows:
                    for number, row in zip(quoted, rows.split("\n"), strict=False):
                        lines[number] = row
                    return "\n".join(lines)
        return self._parse(text)

    def _parse(self, text: str) -> str:
        separator = self._separator
        edges = (f'{space}"' in text or f'"{space}' in text for space in cells.spaces_in(text))
        needs_markers = not self._quotes_words or any(edges) or "#" in text or "%" in text
        if not needs_markers and self._only_enclose(text):
            return text.translate(_NO_QUOTES) if text.isascii() else text.replace('"', "")
        if needs_markers and self._quotes_words is not None and (done := self._at_quotes(text)):
            return done
        rows = csv_rows(self._with_markers(text) if needs_markers else text, separator)
        text = _ROW.join([_CELL.join(row) for _, row in rows])
        if needs_markers:
            text = text.replace(_OPEN + separator, "").replace(separator + _PAD, "")
            parts = _QUOTED_CELL.split(text)
            if self._quotes_words is None and len(parts) > 1:
                self._learn_style(parts[::2], parts[1::2])
            parts[1::2] = map(self._cell, parts[1::2])
            text = "".join(parts).replace(_CELL + _PAD, "")
        return cells.escape(text, separator).replace(_CELL, separator).replace(_ROW, "\n") + "\n"

    def _at_quotes(self, text: str) -> str | None:
        """Where every quote opens or closes a cell, splitting at them is all that it takes."""
        parts = text.split('"')
        if len(parts) % 2 == 0 or not self._at_edges('"'.join(parts[::2]), len(parts) // 2):
            return None
        quoted = cells.escape('"'.join(map(self._cell, parts[1::2])), self._separator)
        parts[1::2] = quoted.split('"') if parts[1:] else ()
        return "".join(parts)

    def _at_edges(self, text: str, count: int) -> bool:
        """Whether so many quotes stand at the start of a cell, and so many at the end."""
        edges = "\n" + text.replace(self._separator, "\n").replace("\r", "\n")
        return edges.count('\n"') == edges.count('"\n') == count

    def _only_enclose(self, text: str) -> bool:
        """Whether the quotes are pairs round cells that need none, which is quick to check."""
        separator = self._separator
        outline = punctuation(text, f'"{separator}\r\n')
        pairs = outline.count(b'""')
        if not separator.isascii() or 2 * pairs != outline.count(b'"'):
            return False
        return self._at_edges(text, pairs)

    def _with_markers(self, text: str) -> str:
        separator, text = self._separator, "\n" + text
        for start in (separator, "\n", "\r"):
            text = text.replace(f'{start}"', f'{start}{_OPEN}{separator}"')
        if separator != " " and (' "' in text or '" ' in text):
            # The csv module allows no spaces round the quotes, so these get cells of their own.
            ends = rf"[{re.escape(separator)}\r\n]"
            text = re.sub(f'(?<={ends}) +(?=")', lambda pad: pad[0] + _OPEN + separator, text)
            text = re.sub(f'"(?= +{ends})', lambda quote: quote[0] + separator + _PAD, text)
        return text[1:]

    def _learn_style(self, around: list[str], quoted: list[str]) -> None:
        first_row = "".join(around).partition(_ROW)[0]
        if first_row.strip(f"{_CELL}{_PAD} ") and not any(map(str.isdigit, first_row)):
            # A header that quotes only some names is no sign of how the rows are quoted.
            quoted = quoted[next((n for n, part in enumerate(around) if _ROW in part), 0) :]
        self._quotes_words = any(map(_PLAIN_WORDS.fullmatch, quoted))
        self._has_stray_spaces = any(map(_STRAY_SPACE.search, around))

    def _cell(self, cell: str) -> str:
        """A quoted cell is exact, unless the quotes are there out of habit or of need."""
        is_bare = cell == cell.strip()
        if cell.startswith(cells.COMMENT_MARKS):
            return cells.exact(cell)
        if self._quotes_words:
            return cell if is_bare else cells.exact(cell)
        is_needed = self._separator in cell and (is_bare or self._has_stray_spaces)
        return cell if is_needed else cells.exact(cell)
