"""The state of a REPL session: its database, its transaction and how answers are shown."""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

from deductdb.analysis.core import Goal
from deductdb.analysis.hints import counted
from deductdb.errors import Error, UsageError
from deductdb.execution.answer import ListedAnswer
from deductdb.files.exporting import ordered_batches
from deductdb.library.database import Database, connect
from deductdb.library.result import Result
from deductdb.shell import terminal
from deductdb.shell.arguments import is_same_file, sqlite_path
from deductdb.shell.batch import load_inputs
from deductdb.shell.flags import SETTINGS, connect_options
from deductdb.shell.output import Output, format_named_by
from deductdb.shell.progress import Progress
from deductdb.shell.repl.undo import UndoStack
from deductdb.shell.watching import Watch

ROWS_AT_PROMPT = 100


class _RolledBack(Exception):
    """Thrown into a transaction to undo it."""


class ReplSession:
    def __init__(
        self, arguments: argparse.Namespace, confirm: Callable[[str], bool] | None
    ) -> None:
        self.confirm = confirm
        """Asks a yes-or-no question. It is None in a script."""
        self.mode: str = arguments.format or "table"
        self.output = Output(formula_guard=arguments.formula_guard)
        self.timer = False
        self.watches: list[Watch] = []
        self.max_rows = ROWS_AT_PROMPT if confirm else None
        self.progress = Progress()
        self.finished = False
        self.errors = 0
        self.lines_given = 0
        self._errors_at_begin = 0
        self._transaction: AbstractContextManager[None] | None = None
        self._arguments = arguments
        self.target: str | None = arguments.db
        self.db = self._connect(arguments.db, arguments.readonly, connect_options(arguments))
        self.changes = UndoStack(self.db)
        self.loaded = [(load.name, load.path) for load in arguments.load]
        """The relations that are read from files, and those files."""

    def _connect(self, target: str | None, readonly: bool, options: dict[str, Any]) -> Database:
        db = connect(target, readonly=readonly, progress=self.progress, **options)
        try:
            load_inputs(db, self._arguments, self.progress)
        except BaseException:
            db.close()
            raise
        return db

    def open(self, target: str | None, readonly: bool) -> None:
        """The old database stays open if the new one cannot be opened."""
        options = connect_options(self._arguments)
        options |= {name: getattr(self.db.options, name) for name in (*SETTINGS, "magic")}
        db = self._connect(target, readonly or self._arguments.readonly, options)
        self.close()
        self.db, self.target = db, target
        self.changes = UndoStack(db)
        del self.loaded[len(self._arguments.load) :]

    def close(self) -> None:
        try:
            self.stop_watching()
            if self._transaction:
                self.rollback()
        finally:
            self.db.close()

    def stop_watching(self) -> None:
        while self.watches:
            self.watches.pop().view.close()

    def watched_changes(self) -> list[Callable[[], None]]:
        """Calls that print what has changed in the watched queries. A transaction's has to wait."""
        output, reports = self.output, list[Callable[[], None]]()
        for watch in () if self.in_transaction else self.watches:
            try:
                text = watch.changes(
                    format_named_by(output.path) or self.mode, output.formula_guard
                )
            except Error as error:
                reports.append(partial(self.fail, error))
                continue
            if text:
                heading = f"% {watch.label}\n" if len(self.watches) > 1 else ""
                reports.append(partial(output.text, heading + text))
        return reports

    def may_leave(self) -> bool:
        if self.confirm is None:
            if self._transaction:
                self.rollback()
                self.fail(UsageError("the transaction was not committed, and is rolled back"))
            return True
        losses = " ".join(self._losses())
        return not losses or self.confirm(f"{losses} Discard?")

    def _losses(self) -> Iterator[str]:
        if self._transaction:
            yield "A transaction is open."
        try:
            if self.db.unsaved:
                yield "There are unsaved clauses."
        except Error as error:  # A database that is locked or gone must not keep anyone here.
            yield f"Clauses may be unsaved ({error.message})."
        if self.in_memory and {*self.db.tables()} - {name for name, _ in self.loaded}:
            yield "There are unsaved tables in memory."

    def fail(self, error: Exception) -> None:
        self.errors += 1
        terminal.report(error)

    def refuse_after_error(self, command: str) -> None:
        """A script cannot react to an error, so it would destroy data on half of its plan."""
        if not self.confirm and self.errors:
            raise UsageError(
                f"{command} is not run after an error in a script, as data could be lost"
            )

    @contextmanager
    def ending_script_on_error(self) -> Iterator[None]:
        """Around a step that decides where later writes go, or whether they are atomic."""
        try:
            yield
        except Exception:
            if not self.confirm:
                self.finished = True
            raise

    def send_output_to(self, path: str | None) -> None:
        if path and is_same_file(path, self.target):
            raise UsageError(f"answers would overwrite {path}, which is the database")
        if path and any(is_same_file(path, file) for _, file in self.loaded):
            raise UsageError(f"answers would overwrite {path}, which is an input")
        self.output = Output(path, self.output.formula_guard)

    def tell(self, text: str) -> None:
        """Reports what a command did, at the prompt but not in a script."""
        if self.confirm:
            terminal.note(text)

    @property
    def in_memory(self) -> bool:
        return not sqlite_path(self.target or "")

    @property
    def in_transaction(self) -> bool:
        return self._transaction is not None

    def begin(self) -> None:
        if self._transaction:
            raise UsageError("a transaction is open already", hint="use .commit or .rollback")
        transaction = self.db.transaction()
        transaction.__enter__()
        self._transaction, self._errors_at_begin = transaction, self.errors

    def commit(self) -> None:
        if self._transaction and not self.confirm and self.errors > self._errors_at_begin:
            self.rollback()  # A script cannot react to an error, so it would commit half a change.
            raise UsageError("the transaction had an error, and is rolled back")
        with self.progress.working("committing"):
            self._end_transaction().__exit__(None, None, None)

    def rollback(self) -> None:
        self._end_transaction().__exit__(_RolledBack, _RolledBack(), None)

    def _end_transaction(self) -> AbstractContextManager[None]:
        transaction, self._transaction = self._transaction, None
        if transaction is None:
            raise UsageError("no transaction is open", hint="start one with .begin")
        self.changes.end_transaction()
        return transaction

    @contextmanager
    def working(self, doing: str = "working") -> Iterator[None]:
        started = time.perf_counter()
        with self.progress.working(doing):
            yield
        if self.timer:
            terminal.note(f"time: {time.perf_counter() - started:.3f} s")

    def show(self, results: Sequence[Result]) -> None:
        for result in results:
            count = counted(len(result), "row")
            if self.output.path:
                self.output.answers([result], format_named_by(self.output.path) or self.mode)
                self.tell(f"wrote {count} to {self.output.path}")
            elif self.max_rows and len(result) > self.max_rows:
                batches = ordered_batches(result).held.batches()
                rows = list(islice(chain.from_iterable(batches), self.max_rows))
                goal = Goal("", result.columns, result.types, ordered=True)
                self.output.answers([Result(goal, ListedAnswer([rows]))], self.mode)
                terminal.note(f"({len(rows):,} of {count}; see all with .set rows all or .output)")
            else:
                self.output.answers([result], self.mode)
                if result.columns:
                    self.tell(f"({count})")
