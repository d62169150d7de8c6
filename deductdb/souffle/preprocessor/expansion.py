"""Follows a program's directives, and gives its text with the origin of every part.

Text in which no macro is used is copied in long pieces, so the work is mostly that of one regular
expression.
"""

import os
import re
import shlex
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from deductdb.errors import Position, ProgramError, Source, UsageError
from deductdb.souffle.preprocessor.conditions import holds
from deductdb.souffle.preprocessor.macros import (
    COMMENT,
    IDENTIFIER,
    NUMBER,
    STRING,
    TOKEN,
    Macros,
    joined,
    tokens_of,
)
from deductdb.syntax.reader import read_source

MAX_INCLUDES = 10_000
MAX_INCLUDE_DEPTH = 200

_WORD = re.compile(IDENTIFIER, re.ASCII)
_LANDMARK = re.compile(
    rf"(?P<directive>#(?:{STRING}|<[^>\n]*>|{COMMENT}|\\\r?\n|[^\n])*)|{COMMENT}|{STRING}|{NUMBER}"
    rf"|(?P<name>{IDENTIFIER})|(?P<once>\.once\b)|\.include\s*(?P<include>{STRING})",
    re.ASCII,
)
_DIRECTIVE = re.compile(rf"#(?:\s|{COMMENT})*(\w*)(.*)", re.DOTALL)
_LINE_START = re.compile(r"(?:[ \t\f\v]|/\*.*?\*/)*|.*\*/[ \t]*")
_SPLICE = re.compile(r"\\\r?\n")


class ExpandedText:
    """The text to parse, in pieces that were copied from a file or that a macro gave."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._starts: list[int] = []
        self._origins: list[tuple[Position, bool]] = []
        self._size = 0
        self.warnings: list[str] = []

    def add(self, text: str, origin: Position, copied: bool) -> None:
        self._pieces.append(text)
        self._starts.append(self._size)
        self._origins.append((origin, copied))
        self._size += len(text)

    def text(self) -> str:
        return "".join(self._pieces)

    def sources(self) -> list[Source]:
        return list(dict.fromkeys(origin.source for origin, _ in self._origins))

    def position(self, start: int, end: int) -> Position:
        """Where the user wrote these characters, or the use of the macro that gave them."""
        starts = self._starts
        first = bisect_right(starts, start) - 1
        origin, copied = self._origins[first]
        begins = origin.start + (start - starts[first] if copied else 0)
        last = bisect_right(starts, end - 1, first + 1) - 1
        ending, copied = self._origins[last]
        if ending.source is not origin.source:
            return Position(origin.source, begins, origin.end)
        ends = ending.start + end - starts[last] if copied else ending.end
        return Position(origin.source, begins, ends)


def preprocess(
    path: Path, folders: Sequence[Path] = (), definitions: Sequence[str] | None = ()
) -> ExpandedText:
    """`folders` are those of `-I`. `definitions` are those of `-M`, such as `DEBUG DEPTH=2`.

    With None for them, only Soufflé's own `.include` and `.once` have an effect.
    """
    macros = Macros()
    try:
        listed = [each for text in definitions or () for each in shlex.split(text)]
    except ValueError as error:
        raise UsageError(f"cannot read the macros of -M: {error}") from None
    for definition in ("RAM_DOMAIN_SIZE=64", *listed):
        name, has_value, value = definition.partition("=")
        at = Position(Source("-M", definition), 0, len(definition))
        macros.define(f"{name} {value if has_value else 1}", at)
    preprocessor = _Preprocessor(folders, definitions is not None)
    preprocessor.read(path, macros)
    return preprocessor.output


@dataclass(slots=True)
class _Conditional:
    position: Position
    active: bool
    settled: bool
    """No later branch can be taken."""
    has_else: bool = False


class _Preprocessor:
    def __init__(self, folders: Sequence[Path], has_directives: bool) -> None:
        self._has_directives = has_directives
        self.output = ExpandedText()
        self._folders = folders
        self._reading: list[Path] = []
        self._only_once: set[Path] = set()
        self._includes = 0

    def read(self, path: Path, macros: Macros) -> None:
        source = read_source(path, errors="surrogateescape")
        text = source.text
        macros.allow_for(text)
        has_directives = any(mark in text for mark in ("#", ".include", ".once"))
        if has_directives or any(name in text for name in macros.defined):
            self._reading.append(path)
            self._scan(source, macros)
            self._reading.pop()
        else:
            self._copy(source, 0, len(text))
        self.output.add("\n", Position(source, len(text), len(text)), copied=False)

    def _copy(self, source: Source, start: int, end: int) -> None:
        if start < end:
            self.output.add(source.text[start:end], Position(source, start, end), copied=True)

    def _scan(self, source: Source, macros: Macros) -> None:
        text, defined, search = source.text, macros.defined, _LANDMARK.search
        conditionals: list[_Conditional] = []
        active = True
        copied = offset = 0
        while found := search(text, offset):
            start, offset = found.span()
            kind = found.lastgroup
            if kind == "directive":
                if not _LINE_START.fullmatch(text, text.rfind("\n", 0, start) + 1, start):
                    offset = start + 1
                    continue
            elif not kind or not active or (kind == "name" and found[0] not in defined):
                continue
            if active:
                self._copy(source, copied, start)
            at = Position(source, start, offset)
            if kind == "name":
                offset = self._use(macros, at)
            elif kind == "once":
                self._only_once.add(self._reading[-1].resolve())
            elif kind == "include":
                # Soufflé reads such a file after its preprocessor has run, so no macro reaches it.
                self._include(found["include"][1:-1], Macros(), at)
            elif self._has_directives:
                self._directive(macros, conditionals, at)
                active = not conditionals or conditionals[-1].active
            copied = offset
        if conditionals:
            raise ProgramError("this conditional has no #endif", conditionals[-1].position)
        self._copy(source, copied, len(text))

    def _use(self, macros: Macros, name: Position) -> int:
        """Expands the macro of this name, and gives the offset at which its arguments end."""
        end = name.end

        def following() -> Iterator[str]:
            nonlocal end
            for token in TOKEN.finditer(name.source.text, name.end):
                if token[0] == "#":  # The next directive is not part of this use.
                    return
                end = token.end()
                yield " " if token.lastgroup else token[0]

        text = joined(macros.expand([name.text], following(), name))
        if _WORD.match(name.source.text, end):
            text += " "
        if text:
            self.output.add(text, Position(name.source, name.start, end), copied=False)
        return end

    def _directive(self, macros: Macros, conditionals: list[_Conditional], at: Position) -> None:
        parts = _DIRECTIVE.match(_SPLICE.sub("", at.text))
        assert parts
        word, rest = parts.groups()
        active = not conditionals or conditionals[-1].active
        if word in ("if", "ifdef", "ifndef"):
            taken = active and _test(word, rest, macros, at)
            conditionals.append(_Conditional(at, taken, taken or not active))
        elif word in ("elif", "elifdef", "elifndef", "else", "endif"):
            if not conditionals or (conditionals[-1].has_else and word != "endif"):
                raise ProgramError(f"this #{word} belongs to no #if", at)
            current = conditionals[-1]
            if word == "endif":
                conditionals.pop()
                return
            current.has_else = word == "else"
            current.active = not current.settled and (
                current.has_else or _test(word[2:], rest, macros, at)
            )
            current.settled |= current.active
        elif active:
            self._carry_out(word, rest, macros, at)

    def _carry_out(self, word: str, rest: str, macros: Macros, at: Position) -> None:
        if word == "define":
            macros.define(rest, at)
        elif word == "undef":
            macros.defined.pop(_macro_name(rest, at), None)
        elif word == "include":
            self._include(_file_name(rest, macros, at), macros, at)
        elif word == "pragma":
            if "once" in tokens_of(rest)[:2]:
                self._only_once.add(self._reading[-1].resolve())
        elif word == "error":
            raise ProgramError(f"#error {rest.strip()}", at)
        elif word == "warning":
            self.output.warnings.append(f"{at}: {rest.strip()}")
        elif word not in ("", "line") and not word.isdigit():
            raise ProgramError(f"there is no directive #{word}", at)

    def _include(self, name: str, macros: Macros, at: Position) -> None:
        places = (folder / name for folder in (self._reading[-1].parent, Path(), *self._folders))
        path = next(filter(os.path.isfile, places), None)
        if path is None:
            hint = "it is looked for beside this file, in the current folder, and in those of -I"
            raise ProgramError(f"cannot find {name} to include", at, hint)
        if self._only_once and path.resolve() in self._only_once:
            return
        if len(self._reading) >= MAX_INCLUDE_DEPTH:
            if any(map(path.samefile, self._reading)):
                raise ProgramError(f"{name} includes itself without end", at)
            raise ProgramError(f"includes are nested more than {MAX_INCLUDE_DEPTH} deep", at)
        self._includes += 1
        if self._includes > MAX_INCLUDES:
            raise ProgramError(f"over {MAX_INCLUDES:,} files are included", at)
        self.read(path, macros)


def _test(word: str, rest: str, macros: Macros, at: Position) -> bool:
    if word == "if":
        return holds(rest, macros, at)
    return (_macro_name(rest, at) in macros.defined) == (word == "ifdef")


def _macro_name(rest: str, at: Position) -> str:
    name = _WORD.match("".join(tokens_of(rest)).lstrip())
    if not name:
        raise ProgramError("the name of a macro must follow", at)
    return name[0]


def _file_name(rest: str, macros: Macros, at: Position) -> str:
    if not rest.lstrip().startswith(("<", '"')):
        rest = "".join(macros.expand(tokens_of(rest), iter(()), at))
    name = re.match(r'\s*(?:"([^"]+)"|<([^>]+)>)', rest)
    if not name:
        raise ProgramError('#include needs a file, as in #include "types.dl"', at)
    return name[1] or name[2]
