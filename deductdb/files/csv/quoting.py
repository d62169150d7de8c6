"""Quoted cells, as in RFC 4180.

The csv module does not tell whether a cell was quoted, and that is the only difference between
null and the empty text, or between the number 12 and the text "12".
"""

import re
from dataclasses import dataclass
from itertools import repeat
from operator import contains

from deductdb.files import cells

BULK_SEPARATOR = "\x01"

_BETWEEN = "\ud8ff"
_PLAIN_WORDS = re.compile(r"[^\W\d]\w*|[^\W\d]+( [^\W\d]+)+")


@dataclass(frozen=True, slots=True)
class _Habits:
    """What the first quoted cells show of the program that wrote a file."""

    quotes_anything: bool
    """It quotes plain words too, so quotes do not say that a cell is text."""
    strays: bool
    """It leaves stray spaces, so those in a cell that needs its quotes anyway are stray too."""


class Unquoter:
    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._habits: _Habits | None = None
        ends = re.escape(separator) + r"\r\n"
        spaces = "" if separator == " " else " *"
        cell = rf'(?:([^"]*(?:""[^"]*)*)"{spaces}(?=[{ends}])|(.*))'
        # A pattern that starts with a literal is several times faster, so spaces get their own.
        self._tight = re.compile(rf'"(?<![^{ends}]"){cell}', re.DOTALL)
        self._padded = re.compile(rf'(?<![^{ends}]){spaces}"{cell}', re.DOTALL)
        self._stray = re.compile(rf"[{ends}] | [{ends}]")

    def in_bulk(self, text: str) -> str | None:
        """The rows with BULK_SEPARATOR between cells, where the quotes do no more than enclose.

        That is most of a file whose writer quotes every cell, or all text.
        """
        if not (self._habits and self._habits.quotes_anything) or BULK_SEPARATOR in text:
            return None
        end = "\r\n" if text.endswith("\r\n") else "\n"
        rows = self._all_quoted(text, end) or self._some_quoted(text, end)
        if rows is None or "\r" in rows:
            return None
        for space in cells.spaces_in(rows):
            if f'"{space}' in text or f'{space}"' in text:
                return None
        return rows

    def _all_quoted(self, text: str, end: str) -> str | None:
        if not text.startswith('"') or not text.endswith(f'"{end}', 1):
            return None
        lines = text[1 : -len(end) - 1].split(f'"{end}"')
        rows = "\n".join(lines).replace(f'"{self._separator}"', BULK_SEPARATOR)
        return f"{rows}\n" if '"' not in rows and len(lines) == text.count("\n") else None

    def _some_quoted(self, text: str, end: str) -> str | None:
        parts = text.split('"')
        outside = '"'.join(parts[::2])
        if not len(parts) % 2 or outside.count("\n") != text.count("\n"):
            return None
        outside = outside.replace(self._separator, BULK_SEPARATOR).replace(end, "\n")
        ends = f"\n{outside}".replace("\n", BULK_SEPARATOR)
        opened, closed = ends.count(f'{BULK_SEPARATOR}"'), ends.count(f'"{BULK_SEPARATOR}')
        if not opened == closed == len(parts) // 2:
            return None
        parts[::2] = outside.split('"')
        return "".join(parts)

    def split(self, text: str) -> tuple[list[str], list[str], str | None]:
        """The text around quoted cells, those cells, and all after a quote that opens none."""
        parts = text.split('"')
        if len(parts) % 2 and self._only_enclose(parts[::2]):
            return parts[::2], parts[1::2], None
        parts = (self._padded if ' "' in text else self._tight).split(text)
        if len(parts) > 1 and parts[-2] is not None:
            return parts[:-3:3], parts[1:-3:3], parts[-2]
        return parts[::3], parts[1::3], None

    def _only_enclose(self, around: list[str]) -> bool:
        """Whether each pair of quotes is a whole cell, as is usual. It then needs no pattern."""
        inner = set(around[1:-1])
        before = {part[-1:] for part in (f"\n{around[0]}", *inner)}
        after = {part[:1] for part in (*inner, around[-1])}
        return before | after <= {self._separator, "\r", "\n"}

    def join(self, around: list[str], quoted: list[str]) -> str:
        """Rows in the form of `cells`."""
        parts = around
        if quoted:
            self._habits = self._habits or _Habits(
                quotes_anything=any(map(_PLAIN_WORDS.fullmatch, quoted)),
                strays=any(map(self._stray.search, around)),
            )
            parts = [""] * (len(around) + len(quoted))
            parts[::2], parts[1::2] = around, self._escaped(self._marked(quoted, self._habits))
        text = "".join(parts)
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def _marked(self, quoted: list[str], habits: _Habits) -> list[str]:
        """Quotes that are there on purpose make a cell exact."""
        are_bare = list(map(str.strip, quoted)) == quoted
        need_quotes = map(contains, quoted, repeat(self._separator))
        if are_bare and (habits.quotes_anything or all(need_quotes)):
            return quoted
        if not habits.quotes_anything:
            return [
                cell
                if self._separator in cell and (habits.strays or cell == cell.strip())
                else cells.exact(cell)
                for cell in quoted
            ]
        return [cell if cell == cell.strip() else cells.exact(cell) for cell in quoted]

    def _escaped(self, quoted: list[str]) -> list[str]:
        inside = "".join(quoted)
        if not any(character in inside for character in self._separator + '"\r\n'):
            return quoted
        inside = _BETWEEN.join(quoted).replace('""', '"')
        return cells.escape(inside, self._separator).split(_BETWEEN)


def is_unclosed(rest: str) -> bool:
    return '"' not in rest.replace('""', "")
