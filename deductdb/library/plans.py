"""Plans kept for queries that are asked again."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

from deductdb.algebra.plan import Plan
from deductdb.analysis.catalog import Catalog
from deductdb.library.coercion import Group

_CAPACITY = 128
_SECONDS_BETWEEN_SIZE_CHECKS = 0.25
_GROWTH = 8
_SMALL_TABLE = 16


@dataclass(slots=True)
class Planned:
    plan: Plan
    groups: Mapping[str, Group]
    """What the parameters meet, where that decides their spelling."""
    checked: float = field(default_factory=time.monotonic)


class PlanCache:
    """The most recently used plans. Executors keep compiled code for as long as its plan lives."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._entries: OrderedDict[Hashable, Planned] = OrderedDict()
        self._version: Hashable = None

    def get(self, version: Hashable, key: Hashable, make: Callable[[], Planned]) -> Planned:
        """A change of `version` drops every plan."""
        if version != self._version:
            self._entries.clear()
            self._version = version
        entry = self._entries.pop(key, None)
        if entry is None or self._outgrown(entry):
            entry = make()
        self._entries[key] = entry
        if len(self._entries) > _CAPACITY:
            self._entries.popitem(last=False)
        return entry

    def _outgrown(self, entry: Planned) -> bool:
        """Whether a table has grown so much that another order of joins may be better."""
        now = time.monotonic()
        if now - entry.checked < _SECONDS_BETWEEN_SIZE_CHECKS:
            return False
        entry.checked = now
        return any(
            (current := self._catalog.find(table.name)) is not None
            and current.size > _GROWTH * max(table.size, _SMALL_TABLE)
            for table in entry.plan.tables.values()
        )
