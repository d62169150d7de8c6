"""The source text of one kernel."""

from collections.abc import Iterator
from contextlib import contextmanager

from deductdb.errors import LimitError, Position
from deductdb.execution.native.jit.memory import Ids, Pointer, Words
from deductdb.execution.native.runtime.worker import Worker

PARAMETERS = {"worker": Worker, "arguments": Words, "data": Ids, "start": int, "stop": int}
_LONGEST_BLOCK = 64
"""LLVM takes quadratic time over code that has no branches."""
_DEEPEST = 95
"""Python's parser takes no more levels."""


class KernelWriter:
    """Addresses and constants are arguments, so branches of one shape share their machine code."""

    def __init__(self, position: Position | None) -> None:
        self.arguments: list[int] = []
        self.serial = False
        """The kernel writes to the dictionary or other unlocked state, so one thread runs it."""
        self._position = position
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._depth = 0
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

    def require(self, test: str) -> None:
        """Drops the current row unless the test holds."""
        self.line(f"if not ({test}): continue")

    def spend(self, steps: str = "1") -> None:
        self.line(f"if not spend(worker, {steps}): return")

    def open(self, header: str) -> None:
        """Starts a block that holds all that follows, up to the end of the current `region`."""
        self.line(f"{header}:")
        self._depth += 1
        if self._depth > _DEEPEST:
            raise LimitError(
                "this rule is nested too deeply to compile",
                self._position,
                "give a part of its body a predicate of its own",
            )

    def count(self, start: str, stop: str) -> str:
        counter = self.fresh("at")
        self.open(f"for {counter} in range({start}, {stop})")
        return counter

    @contextmanager
    def region(self) -> Iterator[None]:
        depth = self._depth
        yield
        self._depth = depth

    def text(self) -> str:
        return "\n".join(self._prologue + self._lines)
