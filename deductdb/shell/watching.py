"""Printing a query's changes as they happen, for `--watch` and `.watch`."""

import os
import stat
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from deductdb.errors import Error
from deductdb.files.exporting import answer_text
from deductdb.files.formats.text_writers import UNGUARDED_WRITERS
from deductdb.library.database import Database
from deductdb.library.result import Result
from deductdb.library.writes.constraints import violation_error
from deductdb.shell import terminal
from deductdb.shell.output import WRITERS, Output
from deductdb.syntax.tree import Clause, Query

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


class Follower:
    """What `run --watch` prints: a query's changes, and new violations of the constraints."""

    def __init__(self, db: Database, query: Query, output: Output, output_format: str) -> None:
        self.query = query
        """Once this is replaced, the new query's answer is printed whole."""
        self._db = db
        self._output = output
        self._format = output_format
        self._shown: tuple[Query, Watch] | None = None
        self._violations: dict[Clause, View | None] = {}

    def show_answer(self, view: "View") -> None:
        if self._shown:
            self._shown[1].view.close()
            self._output.text("\n")
        self._shown = self.query, Watch(view)
        self._output.answers([view.result()], self._format)

    def follow(self, files: Sequence[FileWatch]) -> NoReturn:
        """Goes on until Ctrl-C. After an error it waits for the data or the rules to be mended."""
        busy = 0.0
        reported: set[str] = set()
        while True:
            time.sleep(max(POLL_SECONDS, busy))
            started = time.monotonic()
            earlier, reported = reported, set()
            for step in self._steps(files):
                try:
                    step()
                except Error as error:
                    if str(error) not in earlier | reported:
                        terminal.report(error)
                    reported.add(str(error))
            busy = time.monotonic() - started

    def _steps(self, files: Sequence[FileWatch]) -> Iterator[Callable[[], None]]:
        """Each may fail without stopping the others."""
        yield from (file.poll for file in files)
        yield self._show_changes
        yield self._list_constraints
        yield from (partial(self._check, each) for each in self._violations)

    def _show_changes(self) -> None:
        if self._shown is None or self._shown[0] != self.query:
            self.show_answer(self._db.watch(self.query))
        elif text := self._shown[1].changes(self._format, self._output.formula_guard):
            self._output.text(text)

    def _list_constraints(self) -> None:
        earlier = self._violations
        constraints = (clause for clause in self._db.clauses() if clause.head is None)
        self._violations = {each: earlier.get(each) for each in constraints}
        for constraint, view in earlier.items():
            if view is not None and constraint not in self._violations:
                view.close()

    def _check(self, constraint: Clause) -> None:
        view = self._violations[constraint]
        if view is None:
            view = self._db.watch(Query(constraint.body, constraint.position))
            self._violations[constraint] = view
        elif not view.refresh().added:
            return
        if view:
            raise violation_error(constraint, view.columns, view.result().answer, len(view))
