"""Sessions that keep a program's plans from one request to the next.

A request has a session to itself, and a session serves only one Engine. Between tenants of one
Engine, every query checks the schema, the saved rules and the cached rows, as it always does.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable

from deductdb.forking import ForkAware, critical
from deductdb.library.session import Session
from deductdb.storage.connectors import origin_of
from deductdb.storage.store import Store

_MOST_IDLE = 128


class SessionPool(ForkAware):
    """Copies of one session's program. It drops those that have been idle the longest."""

    def __init__(self, template: Session) -> None:
        self._template = template
        self._lock = threading.RLock()
        self._idle: OrderedDict[Hashable, list[Session]] = OrderedDict()
        self._count = 0
        self._program: object = None
        """The state of the template that the idle sessions were copied from."""
        super().__init__()

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def take(self, target: object) -> "Lease | None":
        """An idle session, if there is one. It never waits for a database."""
        origin, program = origin_of(target), _program_of(self._template)
        with critical(), self._lock:
            if program != self._program:
                self.clear()
                self._program = program
            if not (idle := self._idle.get(origin)):
                return None
            session = idle.pop()
            self._count -= 1
            if not idle:
                del self._idle[origin]
        session.store.lend(target)
        return self._lease(session, origin, program)

    def open(self, target: object) -> "Lease":
        template = self._template
        origin, program = origin_of(target), _program_of(template)
        store = Store(target, readonly=template.store.readonly)
        store.attached = template.store.attached
        session = Session(store, template.options, None, template.progress)
        session.functions = template.functions
        with template.lock:
            session.clauses = template.clauses.without_saved()
        return self._lease(session, origin, program)

    def _lease(self, session: Session, origin: Hashable, program: object) -> "Lease":
        session.options = self._template.options
        session.parameters = dict(self._template.parameters)
        return Lease(self, session, origin, program)

    def give_back(self, session: Session, origin: Hashable, program: object) -> None:
        with critical(), self._lock:
            if program != self._program or self._template.closed:
                return
            self._idle.setdefault(origin, []).append(session)
            self._idle.move_to_end(origin)
            self._count += 1
            if self._count > _MOST_IDLE:
                oldest, idle = next(iter(self._idle.items()))
                del idle[0]
                self._count -= 1
                if not idle:
                    del self._idle[oldest]

    def clear(self) -> None:
        with critical(), self._lock:
            self._idle, self._count = OrderedDict(), 0


class Lease:
    """One request's use of a session."""

    def __init__(
        self, pool: SessionPool, session: Session, origin: Hashable, program: object
    ) -> None:
        self.session = session
        self.reusable = True
        """False once something that may outlive the request, such as a view, has the session."""
        self._pool = pool
        self._origin = origin
        self._program = program
        self._as_taken = _program_of(session)

    def can_end(self) -> bool:
        """A session that the request has added to serves no other."""
        session = self.session
        return self.reusable and not session.store.in_use and _program_of(session) == self._as_taken

    def end(self) -> None:
        self.session.store.lend(None)
        self.session.live_tables.clear()
        self._pool.give_back(self.session, self._origin, self._program)


def _program_of(session: Session) -> object:
    clauses = session.clauses
    return clauses.version - clauses.reloads, session.functions, session.store.attached
