"""Taking back changes to a session's clauses and registered relations."""

from collections.abc import Iterable

from deductdb.errors import UsageError
from deductdb.library.session import Session


class Checkpoint:
    """What a session holds now: all its unsaved clauses, or only those of some groups."""

    def __init__(self, session: Session, groups: Iterable[str] | None = None) -> None:
        self._session = session
        self._groups = None if groups is None else set(groups)
        with session.lock:
            self._clauses = session.clauses.excerpt(self._groups)
        self._attached = session.store.attached

    def restore(self, session: Session) -> None:
        if session is not self._session:
            raise UsageError("the checkpoint is of another Database")
        with session.lock:
            session.clauses.revert(self._clauses, self._groups)
        store = session.store
        for name in store.attached.keys() - self._attached.keys():
            store.detach(name)
        for name, source in self._attached.items():
            if store.attached.get(name) is not source:
                store.attach(name, source)
