"""Makes `os.fork` safe while other threads are using deductdb.

A child has only the thread that forked, so whatever the others were doing stays half done in it.
A fork therefore waits until they have left their `critical` sections, and holds back new ones.
Objects that own connections or locks then repair themselves: see `ForkAware`.
"""

import os
import threading
import time
from weakref import WeakSet

_LONGEST_WAIT_SECONDS = 10.0
_POLL_SECONDS = 0.002


class ForkAware:
    """A base class for objects that must act at a fork."""

    def __init__(self) -> None:
        with critical():
            _objects.add(self)

    def before_fork(self) -> None:
        """Runs in the parent, once the other threads have left their critical sections."""

    def after_fork(self) -> None:
        """Runs in the child."""


_objects: WeakSet[ForkAware] = WeakSet()
_entry = threading.RLock()
"""Held by the forking thread, from before the wait until after the fork."""
_sections: dict[int, "critical"] = {}
"""The outermost open section of each thread."""


class critical:
    """A `with` block that a fork on another thread waits for, for up to ten seconds."""

    overdue = False
    """A fork has waited for it in vain, so later forks do not wait again."""

    def __enter__(self) -> None:
        self._thread = threading.get_ident()
        if self._thread not in _sections:
            with _entry:
                _sections[self._thread] = self

    def __exit__(self, *exception: object) -> None:
        if _sections.get(self._thread) is self:
            del _sections[self._thread]


def _before() -> None:
    _entry.acquire()
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    for thread, section in _sections.copy().items():
        while thread != threading.get_ident() and thread in _sections and not section.overdue:
            time.sleep(_POLL_SECONDS)
            section.overdue = time.monotonic() > deadline
    for each in list(_objects):
        each.before_fork()


def _after_in_child() -> None:
    _sections.clear()
    _entry.release()
    for each in list(_objects):
        each.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=_entry.release, after_in_child=_after_in_child
    )
