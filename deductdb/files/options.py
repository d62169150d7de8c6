"""The options that settle how a file is read. Each field is also a flag of the command line."""

import io
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from deductdb.errors import DataError, Error, UsageError, install_hint

FORMATS = ("csv", "tsv", "jsonl", "xlsx", "parquet")
SEPARATORS = ",;\t|"
DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy")

_ALIASES = {"tab": "tsv", "ndjson": "jsonl", "xlsm": "xlsx", "pq": "parquet", "md": "markdown"}


@dataclass(frozen=True, slots=True)
class FileOptions:
    file_format: str | None = None
    encoding: str = "utf-8-sig"
    separator: str | None = None
    quotes: bool | None = None
    comments: bool | None = None
    """Whether every line that starts with # or % is a comment, or none is."""
    sheet: str | None = None
    skip: int | None = None
    """The lines above the header. Given, it turns off the search for a title."""
    footer: int | None = None
    """The rows below the data."""
    header: bool | None = None
    columns: tuple[str, ...] = ()
    """Names for the columns. The file then has no header, unless `header` says so."""
    decimal: str | None = None
    dates: str | None = None
    text: tuple[str, ...] = ()
    """The columns to keep as they are written."""
    numbers: tuple[str, ...] = ()
    """The columns to read as numbers even if that merges or rounds values."""
    null: tuple[str, ...] = ()
    """Words that stand for an empty cell."""

    @classmethod
    def of(cls, **options: Any) -> "FileOptions":
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise UsageError(f"there is no file option {name}", hint=f"use {', '.join(known)}")
        for name in options.keys() & {"columns", "text", "numbers", "null"}:
            options[name] = _names(name, options[name])
        return cls(**options)

    def __post_init__(self) -> None:
        for name, choices in (
            ("file_format", (None, *FORMATS)),
            ("decimal", (None, *DECIMAL_MARKS)),
            ("dates", (None, *DATE_ORDERS)),
            ("header", (None, True, False)),
            ("quotes", (None, True, False)),
            ("comments", (None, True, False)),
        ):
            listed = " or ".join(repr(choice) for choice in choices if choice is not None)
            given = getattr(self, name)
            self._require(name, isinstance(given, str | bool | None) and given in choices, listed)
        for name in ("skip", "footer"):
            count = getattr(self, name)
            is_count = count is None or isinstance(count, int) and 0 <= count <= 10**9
            self._require(name, is_count, "a whole number from 0 to a billion")
        self._require("sheet", isinstance(self.sheet, str | None), "the name of a sheet")
        self._require("separator", _is_separator(self.separator), "one character, such as ';'")
        self._require("encoding", _is_encoding(self.encoding), "an encoding, such as 'cp1252'")

    @property
    def headerless(self) -> bool:
        return self.header is False or bool(self.columns) and not self.header

    def _require(self, name: str, holds: bool, what: str) -> None:
        if not holds:
            raise UsageError(f"{name} must be {what}, not {getattr(self, name)!r}")


def _names(option: str, names: object) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    if isinstance(names, list | tuple) and all(isinstance(name, str) and name for name in names):
        return tuple(names)
    raise UsageError(f"{option} must be a list of words, not {names!r}")


def _is_separator(text: object) -> bool:
    return text is None or isinstance(text, str) and len(text) == 1 and text not in '"\r\n'


def _is_encoding(name: str) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, TypeError, ValueError):
        return False
    return name not in (None, "locale")


def setting(name: str, value: str | int | list[str]) -> str:
    """An option as the command line and the library spell it, for hints."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{'' if value else 'no-'}{flag} ({name}={value})"
    if isinstance(value, list):
        word = ",".join('"' + w.replace('"', '""') + '"' if "," in w else w for w in value)
    else:
        word = {"\t": "tab", " ": "space"}.get(str(value), str(value))
    return f"--{flag}{'=' if word.startswith('-') else ' '}{shlex.quote(word)} ({name}={value!r})"


def columns_setting(count: int) -> str:
    return setting("columns", [f"c{number + 1}" for number in range(count)])


def text_or_numbers_hint(options: FileOptions, names: list[str]) -> str:
    return (
        f"keep the values as written with {setting('text', [*options.text, *names])}, "
        f"or read them as numbers with {setting('numbers', [*options.numbers, *names])}"
    )


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_of(path: Path) -> str:
    """What the file's name says of its format: its ending, before any `.gz`."""
    ending = Path(path.stem if is_compressed(path) else path).suffix.lower().removeprefix(".")
    return _ALIASES.get(ending, ending)


@contextmanager
def library_errors(path: Path, extra: str) -> Iterator[None]:
    """Turns an optional library's absence, or whatever it raises for a file, into a DataError."""
    try:
        yield
    except ImportError as error:
        raise DataError(
            f"{path}: {extra} files need {error.name}, which is not installed",
            hint=install_hint(extra),
        ) from None
    except (Error, MemoryError):
        raise
    except Exception as error:
        # Arrow reports damage as an OSError too, but without the system's error number.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        cause = "".join(filter(str.isprintable, " ".join(str(error).split())))
        raise DataError(f"{path}: cannot use this as {extra}: {cause}") from error
