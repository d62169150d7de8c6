"""The changes that `.undo` can take back."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from deductdb.analysis.hints import counted
from deductdb.errors import UsageError
from deductdb.immutable import immutable
from deductdb.library.checkpoints import Checkpoint
from deductdb.library.database import Database
from deductdb.library.rules.groups import group_of
from deductdb.syntax.show import show_clause
from deductdb.syntax.tree import Clause, Program

_MOST_CHANGES = 100


@immutable
class _Undoable:
    before: Checkpoint
    command: str
    statements: Sequence[Sequence[Clause]] = ()
    """The clauses of each line, if it added typed ones."""


class UndoStack:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._changes: deque[_Undoable] = deque(maxlen=_MOST_CHANGES)
        self._write: str | None = None
        """The last command that wrote to the database."""

    @contextmanager
    def recording(self, command: str, groups: Iterable[str] | None = None) -> Iterator[None]:
        """Around a command that changes these groups of clauses, or any. A failure changes none."""
        before = self._db.checkpoint(groups)
        try:
            yield
        except BaseException:
            self._db.restore(before)
            raise
        self._push(_Undoable(before, command))

    def add(self, statements: Sequence[Sequence[Clause]]) -> None:
        """Adds the clauses of several lines at once. They are taken back a line at a time."""
        if clauses := tuple(chain.from_iterable(statements)):
            before = self._db.checkpoint(map(group_of, clauses))
            self._db.add(Program(clauses))
            self._push(_Undoable(before, "", statements))

    def wrote(self, command: str) -> None:
        """Nothing reaches back past a write, so that `.undo` never seems to have undone one."""
        self._changes.clear()
        self._write = command

    def end_transaction(self) -> None:
        """Rolling back a save returns clauses to the session, which no checkpoint knows of."""
        if self._write:
            self._changes.clear()
            self._write = None

    def undo(self) -> str:
        """Takes back the latest change, and describes it."""
        if not self._changes and self._write:
            raise UsageError(
                f"{self._write} wrote to the database, which .undo cannot take back",
                hint=".rollback undoes the writes since .begin",
            )
        if not self._changes:
            raise UsageError("there is nothing to undo")
        change = self._changes.pop()
        self._db.restore(change.before)
        if not change.statements:
            return change.command
        *earlier, last = change.statements
        self.add(earlier)
        return show_clause(last[0]) if len(last) == 1 else counted(len(last), "clause")

    def _push(self, change: _Undoable) -> None:
        if len(self._changes) == _MOST_CHANGES:
            self._write = None
        self._changes.append(change)
