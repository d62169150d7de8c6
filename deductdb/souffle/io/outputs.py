"""Writes a program's outputs. No file changes unless all of them could be written."""

import gzip
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from deductdb.errors import DataError, ProgramError
from deductdb.execution.answer import Answer
from deductdb.souffle.io.channels import Channel
from deductdb.souffle.io.sqlite import changing, write_view
from deductdb.souffle.translation.schema import FLOAT, NUMBER, SYMBOL
from deductdb.values.kinds import Value

_LINES_AT_ONCE = 20_000
_FORMATS = {NUMBER: "%d", FLOAT: "%.17g", SYMBOL: "%s"}
_THIN, _THICK = "-" * 15, "=" * 15


def check_targets(channels: Iterable[Channel]) -> None:
    """Refuses, before the work is done, outputs that have no folder or would erase each other."""
    taken: dict[tuple[Path, str], Channel] = {}
    for channel in channels:
        path = channel.path
        if channel.medium not in ("file", "sqlite") or path.is_char_device():
            continue
        if not path.parent.is_dir():
            raise DataError(f"the output folder {path.parent} does not exist", channel.position)
        view = channel.relation.lower() if channel.medium == "sqlite" else ""
        other = taken.setdefault((path.resolve(), view), channel)
        if other is not channel:
            message = f"this output would replace that of {other.relation} in {path}"
            raise ProgramError(message, channel.position)


def write_files(outputs: Sequence[tuple[Channel, Answer]]) -> None:
    with ExitStack() as files, ExitStack() as transactions:
        databases: dict[Path, sqlite3.Connection] = {}
        for channel, answer in outputs:
            if channel.medium == "file":
                _write_file(channel, answer, files)
            elif channel.medium == "sqlite":
                path = channel.path.resolve()
                if path not in databases:
                    databases[path] = transactions.enter_context(changing(path))
                write_view(databases[path], channel, answer.batches())


def printed(outputs: Sequence[tuple[Channel, Answer]]) -> Iterator[str]:
    """The text for standard output."""
    for channel, answer in outputs:
        if channel.medium == "stdoutprintsize":
            yield f"{channel.relation}\t{len(answer)}\n"
        elif channel.medium == "stdout":
            yield f"{_THIN}\n{channel.relation}\n{_header(channel)}{_THICK}\n"
            yield from _lines(channel, answer)
            yield f"{_THICK}\n"


def _write_file(channel: Channel, answer: Answer, files: ExitStack) -> None:
    from deductdb.files.exporting import output_file
    from deductdb.files.options import is_compressed

    with files.enter_context(output_file(channel.path)) as file:
        chunks = map(str.encode, chain([_header(channel)], _lines(channel, answer)))
        needs_packing = channel.compress and not is_compressed(channel.path)
        file.writelines(map(gzip.compress, chunks) if needs_packing else chunks)


def _header(channel: Channel) -> str:
    return channel.delimiter.join(channel.attributes) + "\n" if channel.headers else ""


def _lines(channel: Channel, answer: Answer) -> Iterator[str]:
    """Each distinct value is formatted once, with what follows it on a line."""
    width = len(channel.kinds)
    if not width or not len(answer):
        yield "()\n" * len(answer)
        return
    ends = [*[channel.delimiter] * (width - 1), "\n"]
    columns = [
        (codes, _texts(values, kind, channel.rfc4180, end))
        for (codes, values), kind, end in zip(
            _coded(answer, width), channel.kinds, ends, strict=True
        )
    ]
    for start in range(0, len(answer), _LINES_AT_ONCE):
        cells = [""] * (width * min(_LINES_AT_ONCE, len(answer) - start))
        for index, (codes, texts) in enumerate(columns):
            cells[index::width] = [texts[code] for code in codes[start : start + _LINES_AT_ONCE]]
        yield "".join(cells)


def _coded(answer: Answer, width: int) -> Iterable[tuple[Sequence[int], Sequence[Value]]]:
    from deductdb.files.exporting import MOST_SORTED

    if len(answer) > MOST_SORTED:
        return map(answer.coded_column, range(width))
    return ((range(len(answer)), values) for values in zip(*sorted(answer), strict=True))


def _texts(values: Sequence[Value], kind: str, quoted: bool, end: str) -> list[str]:
    if quoted and kind == SYMBOL:
        return ['"' + str(value).replace('"', '""') + '"' + end for value in values]
    return list(map((_FORMATS[kind] + end.replace("%", "%%")).__mod__, values))
