"""Reads CSV, TSV and space-separated text as a grid: finds the separator and removes quotes."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from deductdb.errors import DataError
from deductdb.files import cells
from deductdb.files.cells import Grid, TextBlock
from deductdb.files.csv.quoting import Unquoter
from deductdb.files.csv.tokenizer import QuoteError
from deductdb.files.decoding import LONGEST_ROW, PIECE, read_pieces, too_long, with_line_feeds
from deductdb.files.inference.numbers import looks_numeric
from deductdb.files.options import SEPARATORS, FileOptions, setting

_SAMPLE_LINES = 100
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;]*(?=[\r\n])', re.IGNORECASE)
_TOP_COMMENTS = re.compile(r"(?:[#%] [^\r\n]*[\r\n]+)*")
_MATRIX_SIZE = re.compile(r"\A%%MatrixMarket.*(\n(?:%.*\n|\r?\n)*+)[0-9 \t]+", re.IGNORECASE)

Pieces = Iterator[tuple[str, int]]


def read_delimited(path: Path, options: FileOptions, file_format: str) -> Grid:
    next_lines: dict[int, int] = {}
    pieces = _skip(read_pieces(path, options.encoding, next_lines), options.skip or 0)
    text, line = next(pieces, ("", 1))
    text = _MATRIX_SIZE.sub(r"%\1", text.removeprefix("\ufeff"))
    separator = options.separator
    if named := _SEPARATOR_LINE.match(text):
        separator, text = separator or named[1], text[named.end() :]
    separator = separator or _find_separator(path, text, file_format, options)
    if options.comments is not False and (top := _TOP_COMMENTS.match(text)) and '"' in top[0]:
        text = _without_bad_quotes(top[0], separator) + text[top.end() :]
    blocks = _blocks(path, chain([(text, line)], pieces), separator, options)
    return Grid(f"{path}:", separator, blocks, size=path.stat().st_size, next_lines=next_lines)


def _skip(pieces: Pieces, count: int) -> Pieces:
    for text, line in pieces:
        if line > count:
            yield text, line
        elif rest := re.split(r"\r\n?|\n", text, maxsplit=count - line + 1)[-1]:
            yield rest, count + 1


def _without_bad_quotes(comments: str, separator: str) -> str:
    """Comments are prose, whose quotes need not enclose cells."""
    with suppress(QuoteError):
        if cells.LINE_FEED not in Unquoter(separator).unquote(comments):
            return comments
    return comments.replace('"', "'")


def _find_separator(path: Path, text: str, file_format: str, options: FileOptions) -> str:
    """The separator that gives the most lines one width."""
    lines = list(filter(str.strip, with_line_feeds(text[: PIECE // 2]).split("\n")))
    plain = [line for line in lines if not line.lstrip().startswith(cells.COMMENT_MARKS)]
    lines = [cells.ATTRIBUTES.sub("0", line) for line in (plain or lines)[:_SAMPLE_LINES]]
    if options.quotes is not False:
        quoted = re.compile(f'(?<![^{SEPARATORS} \n])"[^"]*(?:""[^"]*)*"(?![^{SEPARATORS} \n])')
        lines = quoted.sub("x", "\n".join(lines)).split("\n")
    shares = {mark: _regularity([line.count(mark) for line in lines]) for mark in SEPARATORS}
    best, usual = max(shares.values()), "\t" if file_format == "tsv" else ","
    found = [mark for mark, share in shares.items() if share == best]
    if best < 1 and _is_spaced(lines, best, file_format, options):
        return " "
    if not best or usual == "\t" and usual in found:
        return usual
    if len(found) > 1:
        raise DataError(
            f"{path}: cannot tell whether {found[0]!r} or {found[1]!r} separates the cells",
            hint=f"use {' or '.join(setting('separator', mark) for mark in found)}",
        )
    return found[0]


def _regularity(counts: list[int]) -> float:
    """The share of lines with the commonest count of a separator."""
    # A single column may hold anything, so a separator must be in the first line or in most.
    if not counts or not counts[0] and 2 * counts.count(0) > len(counts):
        return 0
    return max(Counter(filter(None, counts)).values()) / len(counts)


def _is_spaced(lines: list[str], rival: float, file_format: str, options: FileOptions) -> bool:
    """Whether spaces separate columns, as opposed to the words of a single column."""
    rows = [line.split() for line in lines]
    if not rows or len(rows[0]) < 2 or len(options.columns) == 1:
        return False
    if _regularity([len(row) - 1 for row in rows]) <= max(rival, 0.5):
        return False
    if rows[1:] and all(looks_numeric(cell) for row in rows[1:] for cell in row):
        return not any(mark in lines[-1] for mark in ",;|") or not rival
    return not rival and (file_format not in ("csv", "tsv") or bool(options.columns))


def _blocks(
    path: Path, pieces: Pieces, separator: str, options: FileOptions
) -> Iterator[TextBlock]:
    unquoter = Unquoter(separator)
    for text, line in pieces:
        if separator == " " and "{" in text:
            text = cells.ATTRIBUTES.sub(lambda cell: cell[0].replace(" ", cells.SEPARATOR), text)
        if options.quotes is not False and '"' in text:
            text = _unquoted(path, text, line, pieces, unquoter)
        text = with_line_feeds(text)
        block = TextBlock(_single_spaced(text) if separator == " " else text, line)
        if options.quotes is None and cells.LINE_FEED in text:
            _refuse_quoted_rows(path, block, separator)
        yield block


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").removeprefix(" ")


def _unquoted(path: Path, text: str, line: int, pieces: Pieces, unquoter: Unquoter) -> str:
    """The piece without its quotes, with as many more pieces as its last cell spans."""
    while True:
        try:
            return unquoter.unquote(text)
        except QuoteError as error:
            opened, unclosed = line + error.line - 1, error.unclosed
        if unclosed and len(text) > LONGEST_ROW:
            raise too_long(path, opened)
        more = "".join(piece for piece, _ in islice(pieces, len(text) // PIECE + 1))
        if not unclosed or not more:
            problem = "never closed" if unclosed else "not closed at the end of its cell"
            raise DataError(
                f"{path}:{opened}: a quote is {problem}",
                hint=f"double each quote inside a quoted cell, or use {setting('quotes', False)}",
            )
        text += more


def _refuse_quoted_rows(path: Path, block: TextBlock, separator: str) -> None:
    """Two stray quotes would turn the rows between them into one cell."""
    for line, row in zip(block.lines(), block.rows(), strict=False):
        if cells.LINE_FEED not in row or separator not in row:
            continue
        written = cells.restore(row, separator).replace(cells.EXACT, "").split(cells.LINE_FEED)
        rows = [text.split(separator) for text in written if text.strip()]
        if len(rows) < 2 or any(len(each) != row.count(separator) + 1 for each in rows):
            continue
        # Prose has commas but no tabs, so in CSV it takes a column of numbers to be sure.
        columns = zip(*rows, strict=True)
        if separator == "\t" or any(all(map(looks_numeric, column)) for column in columns):
            raise DataError(
                f"{path}:{line}: a quoted cell spans {len(rows)} lines that each look like a row",
                hint=f"use {setting('quotes', False)} if they are rows, "
                f"or {setting('quotes', True)} if they are one cell",
            )
