"""Makes `os.fork` safe while other threads are using deductdb.

A child has only the thread that forked, so whatever the others were doing stays half done in it.
A fork therefore waits until they have left their `critical` sections, and holds back new ones.
Objects that own connections or locks then repair themselves: see `ForkAware`.

Compiling and importing cannot be repaired, and also go on outside such sections and in those that
take too long. So a fork lastly takes the compilers' locks, at a moment when no import is under way.
"""

import _imp

# Hooks run last to first. These modules' hooks take locks that an import may need, so they must be
# registered before the one here, which waits for imports.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import sys
import threading
import time
from contextlib import ExitStack
from types import FrameType
from weakref import WeakSet

_LONGEST_WAIT_SECONDS = 10.0
_POLL_SECONDS = 0.002
_SECONDS_PER_LOCK = 0.05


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
_compiler_locks: "list[threading.RLock]" = []
_held = ExitStack()
"""The locks that the forking thread has taken, besides `_entry`."""


def hold_during_fork(lock: "threading.RLock") -> None:
    """Has every fork take a compiler's lock, however long it must wait for that."""
    _compiler_locks.append(lock)


class critical:
    """A `with` block that a fork on another thread waits for, for up to ten seconds."""

    _thread = 0
    overdue = False
    """A fork has waited for it in vain, so later forks do not wait again."""

    def __enter__(self) -> None:
        thread = threading.get_ident()
        if thread not in _sections:
            with _entry:
                self._thread = thread
                _sections[thread] = self

    def __exit__(self, *exception: object) -> None:
        if self._thread and _sections.get(self._thread) is self:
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
    # An import may be waiting for the very thread that forks, so that wait has a limit too.
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while not _take_locks() or (_others_are_importing() and time.monotonic() < deadline):
        _held.close()  # All or none, so the order in which others take them does not matter.
        time.sleep(_POLL_SECONDS)


def _take_locks() -> bool:
    locks = list(_compiler_locks)
    for lock in locks:
        if not lock.acquire(timeout=_SECONDS_PER_LOCK):
            return False
        _held.callback(lock.release)
    _imp.acquire_lock()  # No import can begin without it.
    _held.callback(_imp.release_lock)
    return locks == _compiler_locks


def _others_are_importing() -> bool:
    stacks = sys._current_frames()
    del stacks[threading.get_ident()]
    return any(map(_is_importing_for_deductdb, stacks.values()))


def _is_importing_for_deductdb(frame: FrameType | None) -> bool:
    importing = False
    while frame:
        importing |= frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        if importing and str(frame.f_globals.get("__name__")).partition(".")[0] == "deductdb":
            return True
        frame = frame.f_back
    return False


def _release() -> None:
    _held.close()
    _entry.release()


def _after_in_child() -> None:
    _sections.clear()
    _release()
    for each in list(_objects):
        each.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_after_in_child)
