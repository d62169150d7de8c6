"""CSV and TSV: the separator, and rows without their quotes."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from deductdb.errors import DataError
from deductdb.files.cells import Block, Grid
from deductdb.files.csv.quoting import BULK_SEPARATOR, Unquoter, is_unclosed
from deductdb.files.decoding import LONGEST_ROW, PIECE, count_lines, read_pieces, too_long
from deductdb.files.options import SEPARATORS, FileOptions, setting

_SAMPLE_ROWS = 100
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;]*(?=[\r\n])', re.IGNORECASE)

Pieces = Iterator[tuple[str, int]]


def read_delimited(path: Path, options: FileOptions, usual_separator: str) -> Grid:
    pieces = _skip(read_pieces(path, options.encoding), options.skip or 0)
    text, line = next(pieces, ("", 1))
    text = text.removeprefix("\ufeff")
    separator = options.separator
    if named := _SEPARATOR_LINE.match(text):
        separator, text = separator or named[1], text[named.end() :]
    separator = separator or _find_separator(path, text, usual_separator, options.quotes)
    blocks = _blocks(path, chain([(text, line)], pieces), Unquoter(separator), options)
    return Grid(f"{path}:", separator, blocks)


def _skip(pieces: Pieces, count: int) -> Pieces:
    for text, line in pieces:
        if line > count:
            yield text, line
        elif rest := re.split(r"\r\n?|\n", text, maxsplit=count - line + 1)[-1]:
            yield rest, count + 1


def _find_separator(path: Path, text: str, usual: str, quotes: bool) -> str:
    """The separator that gives the most rows one width."""
    shares = {mark: _regularity(text, mark, quotes) for mark in SEPARATORS if mark in text}
    best = max(shares.values(), default=0)
    found = [mark for mark, share in shares.items() if share == best]
    if not best or usual == "\t" and usual in found:
        return usual
    if len(found) > 1:
        raise DataError(
            f"{path}: cannot tell whether {found[0]!r} or {found[1]!r} separates the cells",
            hint=f"say which, as in {setting('separator', found[0])}",
        )
    return found[0]


def _regularity(text: str, separator: str, quotes: bool) -> float:
    unquoter = Unquoter(separator)
    around, _, rest = unquoter.split(text[: PIECE // 4] + "\n") if quotes else ([text], [], None)
    rows = re.split(r"[\r\n]+", "x".join(around), maxsplit=_SAMPLE_ROWS)[:-1]
    if rest is not None and not is_unclosed(rest):
        rows += ["x"] * min(count_lines(rest), _SAMPLE_ROWS - len(rows))
    counts = [row.count(separator) for row in rows if row.strip() and not row.startswith("# ")]
    # One column may hold anything, so a separator must be in the first row or in most rows.
    if not counts or not counts[0] and 2 * counts.count(0) > len(counts):
        return 0
    return max(Counter(filter(None, counts)).values()) / len(counts)


def _blocks(
    path: Path, pieces: Pieces, unquoter: Unquoter, options: FileOptions
) -> Iterator[Block]:
    for text, line in pieces:
        around, quoted = [text], list[str]()
        if options.quotes and '"' in text:
            # A footer is cut from several blocks together, which need one separator for that.
            if not options.footer and (plain := unquoter.in_bulk(text)):
                yield Block(plain, line, separator=BULK_SEPARATOR)
                continue
            around, quoted = _split_whole_rows(path, text, line, pieces, unquoter)
        yield Block(unquoter.join(around, quoted), line)


def _split_whole_rows(
    path: Path, text: str, line: int, pieces: Pieces, unquoter: Unquoter
) -> tuple[list[str], list[str]]:
    """Split the text at its quoted cells, after adding the pieces that close the last one."""
    while True:
        around, quoted, rest = unquoter.split(text)
        if rest is None:
            return around, quoted
        opened = line + count_lines(text[: len(text) - len(rest)])
        if not is_unclosed(rest):
            raise _bad_quote(path, opened, "a quote is not closed at the end of its cell")
        if len(rest) > LONGEST_ROW:
            raise too_long(path, opened)
        more = "".join(piece for piece, _ in islice(pieces, len(rest) // PIECE + 1))
        if not more:
            raise _bad_quote(path, opened, "a quote is never closed")
        text += more


def _bad_quote(path: Path, line: int, problem: str) -> DataError:
    return DataError(
        f"{path}:{line}: {problem}",
        hint=f"double each quote inside a quoted cell, or use {setting('quotes', False)}",
    )
