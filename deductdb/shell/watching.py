"""Printing a query's changes as they happen, for `--watch` and `.watch`."""

import os
import stat
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn

from deductdb.errors import Error
from deductdb.files.exporting import answer_text
from deductdb.files.formats.text_writers import UNGUARDED_WRITERS
from deductdb.library.result import Result
from deductdb.shell import terminal
from deductdb.shell.output import WRITERS, Output

if TYPE_CHECKING:
    from deductdb.library.views import View

POLL_SECONDS = 0.2

_LAYOUTS = {
    "table": (2, "{} {}\n"),
    "markdown": (2, "{} {}\n"),
    "csv": (1, "{},{}\n"),
    "tsv": (1, "{}\t{}\n"),
    "jsonl": (0, '{{"{}": {}}}\n'),
}
"""For each format, how many lines its header has, and how a sign goes with a row."""


class Watch:
    """A view whose changes are printed."""

    def __init__(self, view: "View", label: str = "") -> None:
        self.view = view
        self.label = label
        self._last_error = ""

    def changes(self, output_format: str, formula_guard: bool) -> str:
        """The `-` and `+` rows since the last call. An error that lasts is raised only once."""
        try:
            change = self.view.refresh()
        except Error as error:
            is_new, self._last_error = str(error) != self._last_error, str(error)
            if is_new:
                raise
            return ""
        self._last_error = ""
        if not self.view.columns:
            return "true\n" if change.added else "false\n" if change.removed else ""
        output_format = output_format if output_format in _LAYOUTS else "jsonl"
        return "".join(
            _LAYOUTS[output_format][1].format(sign, row)
            for sign, rows in (("-", change.removed), ("+", change.added))
            if rows
            for row in _row_texts(rows, output_format, formula_guard)
        )


def _row_texts(rows: Result, output_format: str, formula_guard: bool) -> Iterator[str]:
    writers = WRITERS if formula_guard else {**WRITERS, **UNGUARDED_WRITERS}
    lines = "".join(answer_text(rows, writers[output_format])).split("\n")
    parts, quotes = [], 0
    for line in lines[_LAYOUTS[output_format][0] : -1]:
        parts.append(line)
        quotes += line.count('"') if output_format in ("csv", "tsv") else 0
        if quotes % 2 == 0:  # Otherwise the line break is inside a cell.
            yield "\n".join(parts)
            parts = []


class FileWatch:
    """Reads some files again once they have changed, and then stood still from look to look."""

    def __init__(self, paths: Sequence[str], read: Callable[[], None]) -> None:
        self._paths = paths
        self._read = read
        self._read_at = self._seen = self._state()

    def _state(self) -> Hashable:
        """A pipe can be read only once, and a file that is missing may be about to come back."""
        try:
            files = [os.stat(path) for path in self._paths]
        except OSError:
            return None
        if not all(stat.S_ISREG(file.st_mode) for file in files):
            return None
        return tuple((f.st_ino, f.st_size, f.st_mtime_ns, f.st_ctime_ns) for f in files)

    def poll(self) -> None:
        earlier, self._seen = self._seen, self._state()
        if self._seen is not None and earlier == self._seen != self._read_at:
            self._read_at = self._seen
            self._read()


def follow(
    watch: Watch, files: Sequence[FileWatch], output: Output, output_format: str
) -> NoReturn:
    """Goes on until Ctrl-C. After an error it waits for the data or the rules to be mended."""
    busy = 0.0
    while True:
        time.sleep(max(POLL_SECONDS, busy))
        started = time.monotonic()
        for file in files:
            try:
                file.poll()
            except Error as error:
                terminal.report(error)
        try:
            text = watch.changes(output_format, output.formula_guard)
        except Error as error:
            terminal.report(error)
        else:
            if text:
                output.text(text)
        busy = time.monotonic() - started
