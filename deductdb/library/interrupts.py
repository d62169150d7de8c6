"""Leaving nothing open after Ctrl-C."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from deductdb.forking import critical

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


def interruptible(method: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Ends the transactions of a call that is interrupted just as a `with` block begins or ends.

    Python then skips the block's exit, which runs only once the traceback lets go of it. A prompt
    or a notebook keeps the traceback, and later writes would join a transaction that never commits.

    The call is also a critical section, which a fork waits for.
    """

    @wraps(method)
    def guarded(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Returned:
        try:
            with critical():
                return method(*arguments, **keywords)
        except KeyboardInterrupt as interrupt:
            from traceback import clear_frames

            clear_frames(interrupt.__traceback__)
            raise

    return guarded
