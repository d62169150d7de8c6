"""Control of Python's garbage collector."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_paused_by: set[int] = set()
"""The threads that have turned the collector off, and will turn it on again."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """While a large tree is built, collections only walk it again and again."""
    if not gc.isenabled():
        yield
        return
    _paused_by.add(threading.get_ident())
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _paused_by.discard(threading.get_ident())


def _resume_in_child() -> None:
    """A child that is forked during another thread's pause would never collect again."""
    if _paused_by:
        _paused_by.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_in_child)
