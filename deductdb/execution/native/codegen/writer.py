"""The source text of one kernel."""

from collections.abc import Iterator
from contextlib import contextmanager

from deductdb.execution.native.jit.memory import Ids, Pointer, Words
from deductdb.execution.native.runtime.worker import Worker

PARAMETERS = {"worker": Worker, "arguments": Words, "data": Ids, "start": int, "stop": int}
_LONGEST_BLOCK = 64
"""LLVM takes quadratic time over code that has no branches."""
_DEEPEST = 50
"""Loops nested deeper are written with labels and jumps: Python's parser takes 100 indents."""


class KernelWriter:
    """Addresses and constants are arguments, so branches of one shape share their machine code."""

    def __init__(self) -> None:
        self.arguments: list[int] = []
        self.serial = False
        """The kernel calls Python for most rows or writes to unlocked state: one thread runs it."""
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._depth = 0
        self._flat_loops: list[tuple[str, str]] = []
        """The labels at the top and after the end of each open loop that is written with jumps."""
        self._names = 0

    def fresh(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def at_start(self, line: str) -> None:
        self._prologue.append(line)
        if len(self._prologue) % _LONGEST_BLOCK == 0:
            self._prologue.append(f"label({self.fresh('block')!r})")

    def declare(self, stem: str, value: str) -> str:
        name = self.fresh(stem)
        self.at_start(f"{name} = {value}")
        return name

    def argument(self, value: Pointer | int) -> str:
        item = f"arguments[{len(self.arguments)}]"
        if isinstance(value, int):
            self.arguments.append(value)
            return item
        self.arguments.append(value.address)
        return f"{type(value).__name__}({item})"

    def line(self, text: str) -> None:
        self._lines.append(" " * self._depth + text)

    def let(self, stem: str, value: str) -> str:
        name = self.fresh(stem)
        self.line(f"{name} = {value}")
        return name

    @property
    def next_row(self) -> str:
        """The statement that goes on with the innermost loop."""
        return f"goto({self._flat_loops[-1][0]!r})" if self._flat_loops else "continue"

    def require(self, test: str) -> None:
        """Drops the current row unless the test holds."""
        self.line(f"if not ({test}): {self.next_row}")

    def spend(self, steps: str = "1") -> None:
        self.line(f"if not spend_in_rule(worker, {steps}): return")

    def loop(self, test: str) -> None:
        """Starts a loop that holds all that follows, up to the end of the current `region`."""
        if self._depth < _DEEPEST:
            self._indent(f"while {test}")
        else:
            self._flat_loop(test, "")

    def count(self, start: str, stop: str) -> str:
        """Starts a loop over a range, and gives its counter."""
        counter = self.fresh("at")
        if self._depth < _DEEPEST:
            self._indent(f"for {counter} in range({start}, {stop})")
        else:
            limit = self.let("limit", stop)
            self.line(f"{counter} = ({start}) - 1")
            self._flat_loop(f"{counter} < {limit}", f"; {counter} += 1")
        return counter

    def _indent(self, header: str) -> None:
        self.line(f"{header}:")
        self._depth += 1

    def _flat_loop(self, test: str, step: str) -> None:
        top, end = self.fresh("top"), self.fresh("end")
        self.line(f"label({top!r}){step}")
        self.line(f"if not ({test}): goto({end!r})")
        self._flat_loops.append((top, end))

    def _close_flat_loops(self, kept: int) -> None:
        while len(self._flat_loops) > kept:
            top, end = self._flat_loops.pop()
            self.line(f"goto({top!r}); label({end!r})")

    @contextmanager
    def region(self) -> Iterator[None]:
        depth, flat = self._depth, len(self._flat_loops)
        yield
        self._close_flat_loops(flat)
        self._depth = depth

    def text(self) -> str:
        self._close_flat_loops(0)
        return "\n".join(self._prologue + self._lines)
