"""Reads facts files, a column at a time."""

import codecs
import gzip
import io
import json
import sys
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

from deductdb.errors import DataError
from deductdb.files.csv.tokenizer import QuoteError, csv_rows, split_columns
from deductdb.souffle.io.channels import Channel
from deductdb.souffle.io.columns import BadCell, ColumnBuilder
from deductdb.souffle.io.terms import json_fields
from deductdb.souffle.translation.schema import KINDS, NUMBER, SYMBOL, UNSIGNED
from deductdb.values.kinds import Value
from deductdb.values.show import show_briefly

if TYPE_CHECKING:
    from deductdb.execution.native.symbols import SymbolTable

Block = tuple[Sequence[int], Sequence[Sequence[str]]]
"""The line of each row, and the cells of each attribute."""

_PIECE = 2**18
_ROWS_IN_BLOCK = 20_000
_FEWEST_BULK_BYTES = 2**16
_GZIP_MARK = b"\x1f\x8b"
"""The format is told by content, as Soufflé tells it."""


def read_facts(
    channel: Channel, columns: Sequence[ColumnBuilder], symbols: "Callable[[], SymbolTable]"
) -> int:
    """Adds the rows of a file to these columns, and says how many there were."""
    data = _read_bytes(channel)
    if whole := _bulk_columns(channel, data, symbols):
        for column, values in zip(columns, whole, strict=True):
            column.add_column(values)
        return len(whole[0])
    return _read_blocks(channel, columns, io.BytesIO(data))


def stream_facts(channel: Channel, columns: Sequence[ColumnBuilder]) -> int:
    """The same, with only a block of the file in memory at a time."""
    import shutil
    import tempfile

    with _read_errors(channel), ExitStack() as files:
        file: Any = sys.stdin.buffer
        if not channel.is_stream:
            file = files.enter_context(channel.path.open("rb"))
        if channel.is_stream or not file.seekable():
            pipe, file = file, files.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        if _starts_with(file, _GZIP_MARK):
            file = files.enter_context(gzip.open(file))
        if _starts_with(file, codecs.BOM_UTF8):
            file.seek(len(codecs.BOM_UTF8))
        return _read_blocks(channel, columns, file)


def _starts_with(file: IO[bytes], mark: bytes) -> bool:
    file.seek(0)
    start = file.read(len(mark))
    file.seek(0)
    return start == mark


def _read_blocks(channel: Channel, columns: Sequence[ColumnBuilder], file: IO[bytes]) -> int:
    blocks, newline = (_quoted_blocks, "") if channel.rfc4180 else (_plain_blocks, "\n")
    total = 0
    with io.TextIOWrapper(file, "utf-8", "surrogateescape", newline) as text:
        for lines, cells in blocks(channel, text):
            total += len(lines)
            add_block(channel, columns, (lines, cells))
    return total


def read_json(channel: Channel, columns: Sequence[ColumnBuilder]) -> int:
    """The same for an array of rows, each of which is an array or an object."""
    name = "<stdin>" if channel.is_stream else channel.path
    rows: list[list[Value]] = []
    try:
        text = _read_bytes(channel).decode(errors="surrogateescape")
        items = json.loads(text, parse_int=str.encode, parse_float=str.encode)
        if not isinstance(items, list):
            raise DataError(f"{name}: this must be a JSON array of rows")
        for item in items:
            fields = item if columns else []
            rows.append(json_fields(fields, channel.attributes, channel.kinds, channel.schema))
    except json.JSONDecodeError as error:
        raise _malformed(channel, error.lineno, f"this is not JSON: {error.msg}") from None
    except RecursionError:
        raise DataError(f"{name}: the JSON is nested too deeply") from None
    except (ValueError, OverflowError) as error:
        problem = f"this is not a row of {channel.relation}: {error}"
        raise DataError(f"{name}, row {len(rows) + 1}: {problem}") from None
    for place, column in enumerate(columns):
        column.add_values(row[place] for row in rows)
    return len(rows)


def _read_bytes(channel: Channel) -> bytes:
    with _read_errors(channel):
        data = sys.stdin.buffer.read() if channel.is_stream else channel.path.read_bytes()
        unpacked = gzip.decompress(data) if data.startswith(_GZIP_MARK) else data
        return unpacked.removeprefix(codecs.BOM_UTF8)


@contextmanager
def _read_errors(channel: Channel) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"cannot read {channel.path}: {cause}", channel.position) from None


def _bulk_columns(
    channel: Channel, data: bytes, symbols: "Callable[[], SymbolTable]"
) -> list[Sequence[Value]]:
    """The columns of a long, regular file of symbols and integers, split by machine code.

    For any other file there are none. It is then read block by block, which also finds mistakes.
    """
    separator = channel.delimiter.encode(errors="surrogateescape")
    if (
        len(data) < _FEWEST_BULK_BYTES
        or channel.rfc4180
        or len(separator) != 1
        or separator in b"\0\r\n"
        or (separator == b"," and b"[" in data)
        or not {SYMBOL, NUMBER, UNSIGNED}.issuperset(channel.kinds)
        or not _is_utf8(data)
    ):
        return []
    from deductdb.execution.native.delimited import DelimitedLines

    places = list(zip(channel.columns, channel.kinds, strict=False))
    found = [array("I" if kind == SYMBOL else "q") for _, kind in places]
    for piece in _pieces(data, channel.headers):
        if len(piece) >= 2**32:
            return []
        lines = DelimitedLines(piece, separator[0])
        if not lines.rows or lines.width <= max(channel.columns, default=0):
            return []
        for column, (place, kind) in zip(found, places, strict=True):
            if kind == SYMBOL:
                column += symbols().intern_cells(lines, place)
            elif numbers := lines.integers(place, signed=kind == NUMBER):
                column += numbers
            else:
                return []
    return [symbols().column(each) if each.typecode == "I" else each for each in found if each]


def _pieces(data: bytes, has_header: bool) -> Iterator[bytes]:
    """Whole lines that end with a line feed, few enough to stay in the processor's cache."""
    start = data.find(b"\n") + 1 or len(data) if has_header else 0
    while start < len(data):
        end = data.find(b"\n", start + _PIECE) + 1 or len(data)
        piece = data[start:end] if data[end - 1] == ord("\n") else data[start:] + b"\n"
        yield piece.replace(b"\r\n", b"\n") if b"\r" in piece else piece
        start = end


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _malformed(channel: Channel, line: int, problem: str, hint: str | None = None) -> DataError:
    name = "<stdin>" if channel.is_stream else channel.path
    place = f"{name}, row {line}" if channel.medium == "sqlite" else f"{name}:{line}"
    return DataError(f"{place}: {problem}", hint=hint)


def _plain_blocks(channel: Channel, text: IO[str]) -> Iterator[Block]:
    line = 2 if channel.headers and text.readline() else 1
    while piece := text.read(_PIECE) + text.readline():
        piece = piece.replace("\r\n", "\n").removesuffix("\n").removesuffix("\r")
        lines = range(line, line + piece.count("\n") + 1)
        yield lines, _split(channel, piece, lines)
        line = lines.stop


def _split(channel: Channel, piece: str, lines: range) -> list[Sequence[str]]:
    delimiter = channel.delimiter
    if "," in delimiter and "[" in piece:
        rows = [_outside_brackets(row, delimiter) for row in piece.split("\n")]
        return _chosen(channel, rows, lines)
    columns = split_columns(piece, delimiter)
    if len(columns) <= max(channel.columns, default=0):
        return _chosen(channel, [row.split(delimiter) for row in piece.split("\n")], lines)
    return [columns[column] for column in channel.columns]


def _outside_brackets(row: str, delimiter: str) -> list[str]:
    """Soufflé does not split at a comma between square brackets, where a record may have one."""
    cells: list[list[str]] = []
    depth = 0
    for part in row.split(delimiter):
        if depth <= 0:
            cells.append([])
        cells[-1].append(part)
        depth = max(depth, 0) + part.count("[") - part.count("]")
    return list(map(delimiter.join, cells))


def _quoted_blocks(channel: Channel, text: IO[str]) -> Iterator[Block]:
    records = islice(csv_rows(text, channel.delimiter), int(channel.headers), None)
    try:
        while block := list(islice(records, _ROWS_IN_BLOCK)):
            lines, rows = zip(*block, strict=True)
            yield lines, _chosen(channel, [row or [""] for row in rows], lines)
    except QuoteError as error:
        problem = f"the quotes do not follow RFC 4180: {error}"
        raise _malformed(channel, error.line, problem) from None


def _chosen(
    channel: Channel, rows: Sequence[list[str]], lines: Sequence[int]
) -> list[Sequence[str]]:
    needed = max(channel.columns, default=0) + 1
    for row, line in zip(rows, lines, strict=True):
        if len(row) < needed:
            found = "the line is empty" if row == [""] else f"the line has {len(row)}"
            hint = None if row == [""] else f"the delimiter is {show_briefly(channel.delimiter)}"
            problem = f"{channel.relation} needs {needed} values, but {found}"
            raise _malformed(channel, line, problem, hint)
    return [[row[column] for row in rows] for column in channel.columns]


def add_block(channel: Channel, columns: Sequence[ColumnBuilder], block: Block) -> None:
    lines, cells = block
    for index, column in enumerate(columns):
        try:
            column.extend(cells[index])
        except BadCell as bad:
            line, cell = lines[bad.index], show_briefly(cells[index][bad.index])
            place = f"{channel.attributes[index]} of {channel.relation}"
            kind = channel.kinds[index]
            problem = f"{cell} is not a {'64-bit ' * (kind in KINDS)}{kind}, as {place} must be"
            at_top = line == 1 and channel.medium != "sqlite"
            hint = "if it is a heading, give headers=true" if at_top else None
            raise _malformed(channel, line, problem, hint) from None
