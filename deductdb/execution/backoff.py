"""Learning, across a query's parameters, that one way to run it does not work."""

_LONGEST_PAUSE = 256


class Backoff:
    """One failure may be down to its parameters. From the second in a row, runs are skipped."""

    def __init__(self) -> None:
        self._pause = 0
        self._left = 0

    def skips(self) -> bool:
        """Whether to pass over this run. It is tried again later, since data changes."""
        if self._left <= 0:
            return False
        self._left -= 1
        return True

    def failed(self) -> None:
        self._left = self._pause
        self._pause = min(4 * self._pause or 4, _LONGEST_PAUSE)

    def succeeded(self) -> None:
        self._pause = 0
