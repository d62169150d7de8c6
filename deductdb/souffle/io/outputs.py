"""Writes a program's outputs. No file changes unless all of them could be written."""

import gzip
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, repeat
from operator import add
from pathlib import Path

from deductdb.errors import DataError, ProgramError
from deductdb.execution.answer import Answer
from deductdb.files.formats.lines import LineLayout
from deductdb.files.options import is_compressed
from deductdb.files.output_file import output_file
from deductdb.files.output_rows import MOST_SORTED
from deductdb.souffle.functions import bytes_of
from deductdb.souffle.io.channels import Channel
from deductdb.souffle.io.sqlite import changing, write_view
from deductdb.souffle.io.terms import WRITERS, JsonWriter, TermWriter
from deductdb.souffle.translation.schema import KINDS, NUMBER, SYMBOL
from deductdb.values.kinds import Value

_THIN, _THICK = "-" * 15, "=" * 15


def check_targets(channels: Iterable[Channel]) -> None:
    """Refuses, before the work is done, outputs that have no folder or would erase each other."""
    taken: dict[tuple[Path, str], Channel] = {}
    for channel in channels:
        path = channel.path
        if channel.is_stream or path.is_char_device():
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
            if channel.medium in ("file", "jsonfile"):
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
        elif channel.medium == "json":
            yield from _json(channel, answer)
        elif channel.medium == "stdout":
            yield f"{_THIN}\n{channel.relation}\n{_header(channel)}{_THICK}\n"
            yield from _lines(channel, answer)
            yield f"{_THICK}\n"


def _write_file(channel: Channel, answer: Answer, files: ExitStack) -> None:
    with files.enter_context(output_file(channel.path)) as file:
        is_json = channel.medium == "jsonfile"
        text = (
            _json(channel, answer)
            if is_json
            else chain([_header(channel)], _lines(channel, answer))
        )
        chunks = map(bytes_of, text)
        needs_packing = channel.compress and not is_compressed(channel.path)
        file.writelines(map(gzip.compress, chunks) if needs_packing else chunks)


def _header(channel: Channel) -> str:
    return channel.delimiter.join(channel.attributes) + "\n" if channel.headers else ""


def _lines(channel: Channel, answer: Answer) -> Iterator[str]:
    width = len(channel.kinds)
    if not width:
        return iter(["()\n" * len(answer)])
    marks = ["", *[channel.delimiter] * (width - 1), "\n"]
    spellers = [partial(_texts, kind, channel) for kind in channel.kinds]
    numbers = [place for place, kind in enumerate(channel.kinds) if kind == NUMBER]
    symbols = [place for place, kind in enumerate(channel.kinds) if kind == SYMBOL]
    layout = LineLayout(marks, spellers, numbers, plain_texts=() if channel.rfc4180 else symbols)
    return _in_order(answer).lines(layout)


def _in_order(answer: Answer) -> Answer:
    return answer.sorted() if len(answer) <= MOST_SORTED else answer


def _texts(kind: str, channel: Channel, values: Sequence[Value]) -> list[str]:
    if kind == SYMBOL and bytes not in set(map(type, values)):
        texts: Iterable[str] = map(str, values)
    elif kind in KINDS:
        texts = map(WRITERS[kind], values)
    else:
        writer = TermWriter(channel.schema, quoted=channel.rfc4180)
        texts = map(writer.write, values, repeat(kind))
    if channel.rfc4180 and (kind == SYMBOL or kind not in KINDS):
        return ['"' + text.replace('"', '""') + '"' for text in texts]
    return list(texts)


def _json(channel: Channel, answer: Answer) -> Iterator[str]:
    writer = JsonWriter(channel.schema, channel.objects)
    opening, closing, labels = writer.record_marks(channel.attributes)
    yield "["
    for number, row in enumerate(_in_order(answer)):
        cells = map(add, labels, map(writer.write, row, channel.kinds))
        yield ",\n" * bool(number) + (opening + ", ".join(cells) + closing if row else "null\n")
    yield "]\n"
