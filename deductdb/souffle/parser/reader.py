"""Reads a Soufflé program and the files that it includes."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from lark import Lark, UnexpectedInput

from deductdb.errors import Position, ProgramError, Source
from deductdb.souffle.parser.building import SouffleBuilder
from deductdb.souffle.parser.refusals import refusal_at
from deductdb.souffle.parser.statements import (
    Directive,
    Include,
    Name,
    Once,
    Pragma,
    Relation,
    SouffleProgram,
    SouffleRule,
    Statement,
    TypeDefinition,
)
from deductdb.syntax.parsers import NodeMaker, load_parser
from deductdb.syntax.reader import read_source

MAX_INCLUDES = 10_000


def read_program(
    path: str | os.PathLike[str], include_folders: Sequence[Path] = (), legacy: bool = False
) -> SouffleProgram:
    """`legacy` has the effect of the pragma of that name: subtypes are not checked."""
    program = SouffleProgram(pragmas={"legacy": ""} if legacy else {})
    for statement in _statements(Path(path), include_folders):
        match statement:
            case SouffleRule():
                program.rules.append(statement)
            case TypeDefinition():
                program.types.append(statement)
            case Relation():
                program.relations.append(statement)
            case Directive():
                program.directives.append(statement)
            case Pragma(key, value):
                program.pragmas[key] = value
    return program


def _statements(path: Path, folders: Sequence[Path]) -> Iterator[Statement]:
    """The statements of a file, with each include replaced by those of the included file."""
    reading = [(path, _parse(read_source(path)))]
    only_once: set[Path] = set()
    includes = 0
    while reading:
        path, statements = reading[-1]
        match next(statements, None):
            case None:
                reading.pop()
            case Once():
                only_once.add(path.resolve())
            case Include(file):
                included = _find(file, [path.parent, Path(), *folders])
                if included.resolve() in only_once:
                    continue
                if any(included.samefile(other) for other, _ in reading):
                    raise ProgramError(f"{file.text} includes itself", file.position)
                if (includes := includes + 1) > MAX_INCLUDES:
                    raise ProgramError(f"over {MAX_INCLUDES:,} files are included", file.position)
                reading.append((included, _parse(read_source(included))))
            case statement:
                yield statement


def _find(file: Name, folders: Sequence[Path]) -> Path:
    for folder in folders:
        if os.path.isfile(folder / file.text):
            return folder / file.text
    hint = "it is looked for beside this file, in the current folder, and in each folder of -I"
    raise ProgramError(f"cannot find {file.text} to include", file.position, hint)


@cache
def _parser() -> Lark:
    return load_parser(
        "souffle.lark", start="program", keep_all_tokens=True, transformer=NodeMaker()
    )


def _parse(source: Source) -> Iterator[Statement]:
    try:
        nodes = _parser().parse(source.text)
    except UnexpectedInput as error:
        raise _syntax_error(source, error) from None
    builder = SouffleBuilder(source)
    return (statement for node in nodes for statement in builder.statements(node))  # type: ignore[attr-defined]


def _syntax_error(source: Source, error: UnexpectedInput) -> ProgramError:
    if getattr(getattr(error, "token", None), "type", None) == "$END":
        end = len(source.text.rstrip())
        hint = "each clause ends with a period"
        return ProgramError(
            "syntax error: unexpected end of text", Position(source, end, end), hint
        )
    start = error.pos_in_stream or 0
    if refused := refusal_at(source, start):
        return refused
    word = next(re.compile(r"(?s)\.?\w{1,40}|:-|/\*|.").finditer(source.text, start))
    unclosed = {'"': "this string is not closed on its line", "/*": "this comment is never closed"}
    message = unclosed.get(word[0], f"unexpected {word[0]!r}")
    return ProgramError(f"syntax error: {message}", Position(source, *word.span()))
