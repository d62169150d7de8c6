"""A line on the terminal that says what long work is doing."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from deductdb.shell.terminal import CLEAR_LINE, CONTROL

_QUIET_SECONDS = 0.5
_REFRESH_SECONDS = 0.2


class Progress:
    """A `progress` callback for `connect`. It draws only inside `working`, and on a terminal."""

    def __init__(self) -> None:
        self._doing = ""

    def __call__(self, doing: str) -> None:
        self._doing = doing

    @contextmanager
    def working(self, doing: str = "working") -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        self._doing = doing
        done = threading.Event()
        painter = threading.Thread(target=self._paint, args=(done,), daemon=True)
        painter.start()
        try:
            yield
        finally:
            done.set()
            painter.join()

    def _paint(self, done: threading.Event) -> None:
        started = time.monotonic()
        if done.wait(_QUIET_SECONDS):
            return
        from wcwidth import wcswidth

        with suppress(OSError):
            while not done.is_set():
                line = CONTROL.sub(" ", f"{time.monotonic() - started:.1f} s  {self._doing}")
                room = shutil.get_terminal_size().columns - 1
                line = line[:room]
                while wcswidth(line) > room:
                    line = line[:-1]
                print(CLEAR_LINE + line, end="", file=sys.stderr, flush=True)
                done.wait(_REFRESH_SECONDS)
            print(CLEAR_LINE, end="", file=sys.stderr, flush=True)
