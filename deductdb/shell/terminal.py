"""The standard streams: answers go to standard output, and messages to standard error."""

import io
import os
import re
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress

from deductdb.errors import DataError, Error, Source

CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
"""Characters that would move the cursor or reorder a line."""

CLEAR_LINE = "\r\x1b[K"

_PASSWORD = re.compile(
    r"(://[^:/\s]*:)\S*(?=@)|(\b(?:ssl)?(?:password|pwd)=)[^\s&]+", re.IGNORECASE
)


def prepare_streams() -> None:
    """Output is UTF-8 whatever the locale, except on a terminal, which keeps its encoding."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        if sys.stdout.isatty():
            sys.stdout.reconfigure(errors="backslashreplace")
        else:
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def input_lines() -> Iterable[str]:
    """Standard input as UTF-8. Bad bytes become surrogates, which the parser reports in place."""
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape", newline=None)
    return sys.stdin


def input_source() -> Source:
    return Source("<stdin>", "".join(input_lines()))


def write(pieces: Iterable[str]) -> None:
    try:
        sys.stdout.writelines(map(escape_controls, pieces) if sys.stdout.isatty() else pieces)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"cannot write to standard output: {error.strerror}") from None


def writes_to_file() -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    return False


def warn(message: Warning | str, *_: object, **__: object) -> None:
    """Stands in for `warnings.showwarning`."""
    if sys.stderr.isatty():
        print(CLEAR_LINE, end="", file=sys.stderr)
    note(f"warning: {message}")


def note(text: str) -> None:
    with suppress(OSError):
        print(escape_controls(text), file=sys.stderr, flush=True)


def report(error: Exception) -> None:
    if os.environ.get("DEDUCTDB_TRACEBACK"):
        import traceback

        traceback.print_exception(error)
    if isinstance(error, Error):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = "out of memory"
    elif isinstance(error, OSError):
        message = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    else:
        message = (
            f"deductdb has a bug: {type(error).__name__}: {error}\n"
            "hint: set DEDUCTDB_TRACEBACK=1 to see where"
        )
    note(f"error: {without_passwords(message)}")


def escape_controls(text: str) -> str:
    """The text with its control characters escaped, except line feeds and tabs."""
    return CONTROL.sub(lambda c: c[0] if c[0] in "\n\t" else ascii(c[0])[1:-1], text)


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", text)


def sql_statement(sql: str) -> str:
    return sql.rstrip().removesuffix(";") + ";"
