"""Transactions: every write is in one, and the outermost checks the constraints."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import wraps
from typing import ParamSpec, TypeVar

from deductdb.errors import DatabaseError
from deductdb.forking import ForkAware, critical
from deductdb.library.rules.groups import group_of
from deductdb.library.session import Session
from deductdb.library.writes import constraints
from deductdb.storage import rule_store
from deductdb.storage.connection import Connection, WrittenRows

Action = Callable[[], None]

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")

_LONGEST_WAIT_SECONDS = 60


@dataclass(slots=True)
class _TransactionLevel:
    on_commit: list[Action] = field(default_factory=list)
    on_rollback: list[Action] = field(default_factory=list)
    redefined: set[str] = field(default_factory=set)
    """The groups of rules that it has saved."""
    log: WrittenRows | None = None


class Transactions(threading.local, ForkAware):
    """Each thread has its own. An inner transaction is a savepoint."""

    def __init__(self, session: Session) -> None:
        ForkAware.__init__(self)
        self._session = session
        self._levels: list[_TransactionLevel] = []

    def after_fork(self) -> None:
        """A child is outside its parent's transaction."""
        self._levels = []

    @property
    def active(self) -> bool:
        return bool(self._levels)

    @contextmanager
    def begin(self) -> Iterator[Connection]:
        self._session.check_open()
        level, outer = _TransactionLevel(), self._levels[-1] if self._levels else None
        depth = len(self._levels)
        try:
            self._levels.append(level)
            queues = outer is None and self._session.store.dialect == "sqlite"
            if queues and self._session.has_live_tables:
                self._session.executor.load_runtime()  # Before other writers have to wait for it.
            with (
                self._turn() if queues else nullcontext(),
                self._session.journal.transaction() as connection,
            ):
                self._session.catch_up()
                if outer is None:
                    logged = constraints.tables_to_log(self._session, connection)
                    with connection.logging_rows(logged) if logged else nullcontext() as log:
                        level.log = log
                        yield connection
                        _finish(self._session, connection, level)
                else:
                    log = self._levels[0].log
                    with log.savepoint() if log else nullcontext():
                        yield connection
        except BaseException:
            self._run(level.on_rollback[::-1])
            raise
        finally:
            del self._levels[depth:]
        if outer is None:
            self._run(level.on_commit)
            self._session.notify()
        else:
            outer.redefined |= level.redefined
            outer.on_commit += level.on_commit
            outer.on_rollback += level.on_rollback

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Queues this process's writers. SQLite's own waiting polls, which can starve a thread."""
        turn = self._session.write_turn
        try:
            if not turn.acquire(timeout=_LONGEST_WAIT_SECONDS):
                raise DatabaseError("another thread has been writing for too long to wait for")
            yield
        finally:
            with suppress(RuntimeError):  # It was not acquired.
                turn.release()

    def on_commit(self, action: Action) -> None:
        """Runs an action, under the session's lock, once the outermost transaction commits."""
        self._levels[-1].on_commit.append(action)

    def on_rollback(self, action: Action) -> None:
        self._levels[-1].on_rollback.append(action)

    def note_saved(self, groups: Iterable[str]) -> None:
        self._levels[-1].redefined.update(groups)

    def _run(self, actions: list[Action]) -> None:
        with self._session.lock:
            for action in actions:
                action()


def _finish(session: Session, connection: Connection, level: _TransactionLevel) -> None:
    """Updates the live tables, then checks the constraints.

    On PostgreSQL, the writes that need either take turns from here to their commit.
    """
    rule_store.lock_constraints(connection, adding=False)
    with session.locked():
        is_live, checked = session.has_live_tables, session.clauses.constraints()
        saved = [each for each in checked if group_of(each) in session.clauses.saved]
    if saved and session.store.attached:
        constraints.refuse_hidden_tables(session, saved, "the saved constraints cannot be checked")
    written = level.log.certain_changes() if level.log and not is_live else {}
    if connection.dialect == "postgresql":
        takes_turn = is_live or bool(
            checked and (level.redefined or constraints.is_affected(session, connection, written))
        )
        if takes_turn:
            rule_store.exclude_other_writers(connection)
        rule_store.prevent_write_skew(
            connection, constrained=is_live or (takes_turn and bool(saved))
        )
    if is_live:
        from deductdb.library.writes.live_tables import update_all

        update_all(session, connection)
        written = level.log.certain_changes() if level.log else {}
    else:
        session.live_tables.clear()
    if checked:
        constraints.check_write(session, connection, written, level.redefined)


def interruptible(method: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Ends the transactions of a call that is interrupted just as a `with` block begins or ends.

    Python then skips the block's exit, which runs only once the traceback lets go of it. A prompt
    or a notebook keeps the traceback, and later writes would join a transaction that never commits.

    The call is also a critical section, which a fork waits for.
    """

    @wraps(method)
    def guarded(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Returned:
        try:
            with critical():
                return method(*arguments, **keywords)
        except KeyboardInterrupt as interrupt:
            from traceback import clear_frames

            clear_frames(interrupt.__traceback__)
            raise

    return guarded
