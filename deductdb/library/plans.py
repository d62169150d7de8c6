"""Plans kept for queries that are asked again."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from deductdb.algebra.plan import Plan
from deductdb.library.coercion.coercer import Coercions
from deductdb.library.weighted.tables import tables_under
from deductdb.storage.memory import MemoryTable
from deductdb.storage.store import Store

_CAPACITY = 128
_SECONDS_BETWEEN_SIZE_CHECKS = 0.25
_GROWTH = 8
_SMALL_TABLE = 16


@dataclass(slots=True)
class Planned:
    plan: Plan
    coercions: Coercions
    clock: Sequence[str]
    """The parameters that each run reads from the clock."""
    checked: float = field(default_factory=time.monotonic)


class PlanCache:
    """The most recently used plans. Executors keep compiled code for as long as its plan lives."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._selects: dict[Hashable, list[str]] = {}
        """For each query that reads registered selects, their names."""
        self._entries: OrderedDict[Hashable, Planned] = OrderedDict()
        self._version: object = None

    def get(self, version: object, key: Hashable, make: Callable[[], Planned]) -> Planned:
        """A change of `version` drops every plan.

        The caller's Session can change the SQL of a registered select, as with a filter for each
        tenant. A query has a plan for each such SQL.
        """
        if version != self._version or len(self._selects) > _CAPACITY:
            self._entries.clear()
            self._selects.clear()
            self._version = version
        resolved = self._resolved(key) if self._selects else ()
        entry = self._entries.pop((key, resolved), None)
        if entry is None or self._outgrown(entry):
            entry = make()
            if names := self._store.selects_among(tables_under(entry.plan.tables.values())):
                self._selects[key] = names
            resolved = self._resolved(key)
        # The rows of a select on another database are read afresh, and may be written in the SQL.
        if MemoryTable not in map(type, resolved):
            self._entries[key, resolved] = entry
        if len(self._entries) > _CAPACITY:
            self._entries.popitem(last=False)
        return entry

    def _resolved(self, key: Hashable) -> tuple[Hashable, ...]:
        names = self._selects.get(key, ())
        return tuple(self._store.resolve(self._store.attached[name]) for name in names)

    def _outgrown(self, entry: Planned) -> bool:
        """Whether a table has grown so much that another order of joins may be better."""
        now = time.monotonic()
        if now - entry.checked < _SECONDS_BETWEEN_SIZE_CHECKS:
            return False
        entry.checked = now
        return any(
            (current := self._store.find(table.name)) is not None
            and current.size > _GROWTH * max(table.size, _SMALL_TABLE)
            for table in tables_under(entry.plan.tables.values())
        )
