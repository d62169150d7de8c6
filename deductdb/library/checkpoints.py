"""Taking back changes to a session's clauses and registered relations."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from deductdb.library.database import Database
from deductdb.library.rules.clauses import Rules
from deductdb.library.rules.facts import Facts

_Entry = TypeVar("_Entry")


class Checkpoint:
    """What a session holds now. Restore checkpoints latest first, and none from before a save.

    A caller that knows which groups of clauses it will change names them, so that only those
    are copied.
    """

    def __init__(self, db: Database, groups: Iterable[str] | None = None) -> None:
        self._db, session = db, db._session
        self._groups = None if groups is None else set(groups)
        with session.lock:
            clauses = session.clauses
            self._own = {name: list(each) for name, each in self._part(clauses.own).items()}
            self._facts = {name: list(each) for name, each in self._part(clauses.facts).items()}
            self._replaced = self._part(clauses.replaced)
            self._origins = self._part(clauses._origins)
            self._declarations = self._part(clauses.declarations)
        self._attached = session.store.attached

    def restore(self) -> None:
        session = self._db._session
        with self._db._notifying():
            with session.lock:
                clauses = session.clauses
                clauses.version += 1
                self._put(clauses.own, {name: Rules(each) for name, each in self._own.items()})
                self._put(clauses.facts, {name: Facts(each) for name, each in self._facts.items()})
                self._put(clauses.replaced, self._replaced)
                self._put(clauses._origins, self._origins)
                self._put(clauses.declarations, self._declarations)
            for name in session.store.attached.keys() - self._attached.keys():
                session.store.detach(name)
            for name, source in self._attached.items():
                if session.store.attached.get(name) is not source:
                    session.store.attach(name, source)

    def _part(self, entries: Mapping[str, _Entry]) -> dict[str, _Entry]:
        if self._groups is None:
            return dict(entries)
        return {name: entries[name] for name in self._groups if name in entries}

    def _put(self, entries: dict[str, _Entry], earlier: Mapping[str, _Entry]) -> None:
        for name in self._part(entries).keys() - earlier.keys():
            del entries[name]
        entries.update(earlier)
