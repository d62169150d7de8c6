"""How long work in machine code or in a database gives Python a turn, and is stopped by it."""

from collections.abc import Callable, Generator
from time import monotonic

_SECONDS_BETWEEN_POLLS = 0.02


class Poller:
    """Spaces out what is too slow for every turn, such as a report of progress."""

    def __init__(self, *, due_at_once: bool) -> None:
        self._next = 0.0 if due_at_once else monotonic() + _SECONDS_BETWEEN_POLLS

    def poll(self, action: Callable[[], None]) -> None:
        if monotonic() >= self._next:
            action()
            self._next = monotonic() + _SECONDS_BETWEEN_POLLS


def catching(
    function: Callable[[int], int], on_error: Callable[[BaseException], int]
) -> Callable[[int], int]:
    """A callback for C code that loses no exception, not even that of Ctrl-C.

    ctypes and SQLite's driver drop what a callback raises. A plain function would run signal
    handlers on entry, before its `try`; a generator resumes inside it.
    """

    def answers() -> Generator[int, int, None]:
        answer = 0
        while True:
            try:
                while True:
                    answer = function((yield answer))
            except GeneratorExit:
                raise
            except BaseException as error:
                answer = on_error(error)

    generator = answers()
    next(generator)
    return generator.send
